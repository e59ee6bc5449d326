import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from support.processes import Store
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

# The tests empty their server, so they must never meet the developer's.
for name in os.environ.keys() - {"WHYLDR_CACHE", "WHYLDR_MAVEN_MIRROR"}:
    if name.upper().startswith(("NEO4J_", "WHYLDR_")):
        del os.environ[name]
os.environ["WHYLDR_IDLE_SECONDS"] = "0"  # so that no server outlives its test
# The tests start many short-lived JVMs, whose optimising compiler would take most of the time.
os.environ["JAVA_TOOL_OPTIONS"] = (
    "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)


SLOW_FIXTURES = {"database", "own_server", "chromium"}


def pytest_configure(config):
    config.addinivalue_line("markers", "server: uses one of SLOW_FIXTURES, so `make test-fast` leaves it out")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")
    # Workers take whole files in order, so quick files at the end let them finish together.
    slow_paths = {item.path for item in items if item.get_closest_marker("server")}
    items.sort(key=lambda item: item.path not in slow_paths)


@pytest.fixture(scope="session")
def own_server():
    """For a test that starts Neo4j or a Dask cluster by itself."""


@pytest.fixture(scope="session")
def neo4j_home(tmp_path_factory):
    return tmp_path_factory.mktemp("neo4j")


@pytest.fixture(scope="session")
def database(neo4j_home):
    """It defaults to Cypher 25. Tests that start a server of their own get Cypher 5."""
    with connect_database(Settings(home=neo4j_home)) as connection:
        connection.query("ALTER DATABASE neo4j SET DEFAULT LANGUAGE CYPHER 25")
        yield connection


@pytest.fixture
def store(database, tmp_path):
    """Empty. The server has one database, so a module uses either this or `sample`."""
    store = Store(tmp_path, database)
    store.clear()
    return store


@pytest.fixture(scope="module")
def sample(database, tmp_path_factory):
    """The synthetic sample, loaded and trained."""
    store = Store(tmp_path_factory.mktemp("home"), database)
    store.clear()
    store.run("load", "sample")
    store.run("train")
    return store


@pytest.fixture(scope="module")
def served(sample):
    with sample.serve() as client:
        yield client


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()
