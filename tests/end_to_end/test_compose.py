"""docker-compose.yml and the Dockerfile, as far as they can be checked without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from whyldr.api.serving import find_free_port

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SECRETS = {"NEO4J_PASSWORD": "password1", "WHYLDR_ADMIN_KEY": "admin" * 8, "WHYLDR_API_KEY": "reader" * 8}
DATASET = """
types = { User = "U", Track = "R", Tag = "T" }
recommend = { target = ["User-Annotation-Track"] }
annotations = [{ file = "tagged.csv", user = "User:user", resource = "Track:track", tag = "Tag:tag" }]
"""
TAGGED = "user,track,tag\nCarol,1,upbeat\nCarol,2,upbeat\nBob,2,relaxing\nAlice,3,relaxing\n"


@pytest.fixture(scope="module")
def config():
    """Runs Compose's `config` with these variables and no .env file."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            break
    else:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose is not installed")
    arguments = [*command, "--env-file", os.devnull, "config", "--format", "json"]
    others = {name: value for name, value in os.environ.items() if name not in SECRETS}
    return lambda secrets: subprocess.run(arguments, cwd=ROOT, env=others | secrets, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(config):
    result = config(SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(config, missing):
    result = config({name: value for name, value in SECRETS.items() if name != missing})
    assert result.returncode != 0
    assert missing in result.stderr


def test_the_service_waits_for_neo4j_and_shares_its_password(services):
    assert services["whyldr"]["depends_on"]["neo4j"]["condition"] == "service_healthy"
    assert services["neo4j"]["healthcheck"]["test"]
    assert services["neo4j"]["environment"]["NEO4J_AUTH"] == "neo4j/password1"
    assert services["whyldr"]["environment"] == SECRETS | {"NEO4J_URI": "bolt://neo4j:7687"}


def test_state_is_on_volumes_and_ports_are_on_loopback(services):
    home = re.search(r"WHYLDR_HOME=(\S+)", DOCKERFILE)[1]
    for name, directory in (("neo4j", "/data"), ("whyldr", home)):
        assert [(volume["type"], volume["target"]) for volume in services[name]["volumes"]] == [("volume", directory)]
        assert {port["host_ip"] for port in services[name]["ports"]} == {"127.0.0.1"}


def test_page_cache_stop_timeouts_and_health_check(services):
    assert services["neo4j"]["environment"]["NEO4J_server_memory_pagecache_size"]
    assert "--no-proxy" in services["neo4j"]["healthcheck"]["test"]
    assert all(service["stop_grace_period"] for service in services.values())


def test_the_image_does_not_run_as_root():
    assert int(re.findall(r"^USER (\d+)$", DOCKERFILE, re.MULTILINE)[-1]) > 0


def test_the_documented_commands_work_against_a_given_server(services, store, tmp_path):
    """What the containers would run, with a local server, directory and port in place of theirs."""
    (tmp_path / "dataset.toml").write_text(DATASET)
    (tmp_path / "tagged.csv").write_text(TAGGED)
    port = str(find_free_port("127.0.0.1", 0))
    manual = (ROOT / "docs/neo4j.md").read_text()
    load, train = re.findall(r"^docker compose run .* whyldr (whyldr .+)", manual, re.MULTILINE)
    health, serve = (json.loads(words.replace("8000", port)) for words in re.findall(r"CMD (\[.+)", DOCKERFILE))

    address = store.database.address
    env = services["whyldr"]["environment"] | {
        "NEO4J_URI": address.uri,
        "NEO4J_PASSWORD": address.password,
        "WHYLDR_HOME": str(tmp_path / "volume"),
        "PATH": str(Path(sys.executable).parent),
    }
    for command in (load, train):
        subprocess.run(command.replace("/data/", "").split(), cwd=tmp_path, env=env, check=True)
    dead_proxy = {"http_proxy": f"http://127.0.0.1:{find_free_port('127.0.0.1', 0)}"}
    with subprocess.Popen(serve, env=env) as service:
        try:
            deadline = time.monotonic() + 60
            while subprocess.run(health, env=env | dead_proxy, capture_output=True).returncode:
                assert service.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            url = f"http://127.0.0.1:{port}/recommend/Bob"
            assert httpx.get(url, trust_env=False).status_code == 401
            key = {"Authorization": f"Bearer {SECRETS['WHYLDR_API_KEY']}"}
            answer = httpx.get(url, headers=key, trust_env=False, timeout=60)
            assert {item["id"] for item in answer.json()["items"]} == {"1", "3"}
        finally:
            service.terminate()

    assert not (tmp_path / "volume/neo4j").exists()
