"""Ways to use whyldr as people do: its commands, and its service in a process of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from typer.testing import CliRunner
from whyldr.api.serving import find_free_port
from whyldr.cli.commands import app
from whyldr.neo4j_server import use_server, use_stopped_server
from whyldr.neo4j_server.admin import run_admin_tool
from whyldr.store.connection.database import Database

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
ADMIN_KEY, API_KEY = "admin-key-for-tests", "api-key-for-tests"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data is not beside the checkout")

# The paper's Figure 4.
WORKED_EXAMPLE = "user,item,tag\nCarol,Track1,upbeat\nCarol,Track2,upbeat\nBob,Track2,relaxing\nAlice,Track3,relaxing\n"


@dataclass
class Store:
    """A home of its own, on the tests' one Neo4j."""

    home: Path
    database: Database

    @property
    def env(self):
        address = self.database.address
        return {
            "WHYLDR_HOME": str(self.home),
            "WHYLDR_ADMIN_KEY": ADMIN_KEY,
            "WHYLDR_API_KEY": API_KEY,
            "NEO4J_URI": address.uri,
            "NEO4J_PASSWORD": address.password,
        }

    def run(self, *arguments, **env):
        """A command's output. It runs in this process, so a refusal is raised."""
        result = CliRunner().invoke(app, list(map(str, arguments)), env=self.env | env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def run_json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def load(self, table):
        (file := self.home / "table.csv").write_text(table)
        return self.run_json("load", file)

    def clear(self):
        while self.database.query("MATCH (n) WITH n LIMIT 20000 DETACH DELETE n RETURN count(*) AS gone")[0]["gone"]:
            pass

    def serve(self, *options, **env):
        return start_service(self.env | env, "serve", *options)


def run_process(env, *arguments, **options):
    """whyldr in a process of its own."""
    line = [sys.executable, "-m", "whyldr", *map(str, arguments)]
    return subprocess.run(line, env=os.environ | env, capture_output=True, text=True, check=False, **options)


class ServiceClient(httpx.Client):
    """A client with the API key, as `site` is. `admin` sends the admin key, and `anonymous` sends none."""

    def __init__(self, url, process, log):
        options = {"base_url": url, "timeout": 60, "trust_env": False}
        super().__init__(**options, headers={"Authorization": f"Bearer {API_KEY}"})
        self.url, self.process, self.log = url, process, log
        self.admin = httpx.Client(**options, headers={"Authorization": f"Bearer {ADMIN_KEY}"})
        self.site, self.anonymous = self, httpx.Client(**options)

    def get_ids(self, path, **params):
        response = self.get(path, params=params)
        assert response.status_code == 200, response.text
        return [item["id"] for item in response.json()["items"]]

    def wait_for_job(self, response, seconds=180):
        """Waits for the job that a request queued."""
        assert response.status_code == 202, response.text
        path = f"/admin/jobs/{response.json()['job']}"

        def ended():
            job = self.admin.get(path).json()
            assert "state" in job, f"{job}\n{self.log.read_text()[-3000:]}"
            return job["state"] in ("done", "failed", "cancelled") and job

        return wait_until(ended, seconds)


@contextmanager
def start_service(env, *arguments, port=None, launcher=()):
    if port is None:
        port = find_free_port("127.0.0.1", 0)
    log = Path(env["WHYLDR_HOME"], f"serve-{port}.log")
    with log.open("a") as out:
        line = [*launcher, sys.executable, "-m", "whyldr", *map(str, arguments), "--port", str(port)]
        process = subprocess.Popen(line, env=os.environ | env, stdout=out, stderr=out)
    served = ServiceClient(f"http://127.0.0.1:{port}", process, log)

    def is_up():
        assert process.poll() is None, log.read_text()
        try:
            return served.get("/healthz").is_success
        except httpx.TransportError:
            return False

    try:
        wait_until(is_up, 240)
        yield served
    finally:
        process.terminate()
        process.wait(60)
        for client in (served, served.admin, served.anonymous):
            client.close()


@contextmanager
def start_dask_cluster(directory):
    """A scheduler and two workers, each in a directory of its own. Gives the address, a client and one worker."""
    from distributed import Client

    port = find_free_port("127.0.0.1", 0)
    address, scheduler = f"tcp://127.0.0.1:{port}", ["scheduler", "--port", str(port)]
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for place, words in enumerate([scheduler, *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]):
            (own := directory / str(place)).mkdir()
            line = [sys.executable, "-m", "dask", *words, *quiet]
            process = stack.enter_context(subprocess.Popen(line, cwd=own, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2)
        yield address, client, process


def find_jvm(home):
    """The Neo4j process of a home that the test started."""
    return psutil.Process(int((home / "run" / "jvm.lock").read_text()))


def write_dump(settings, file):
    """As the backups of whyldr 0.1 hold it. A start recovers a server that was killed."""
    with use_stopped_server(settings):  # waits for the killed server's supervisor, which `running` would join
        pass
    with use_server(settings):
        pass
    with use_stopped_server(settings) as directory:
        error_text = run_admin_tool(settings, directory, "dump", "--to-stdout", stdout=file)
    assert error_text is None, error_text


def approximate_scores(answer):
    return answer | {"items": [item | {"score": pytest.approx(item["score"], abs=1e-5)} for item in answer["items"]]}


def list_events(graph):
    """By relation name, each event's source row, target row, value and time. A missing time is -1."""
    return {
        name: list(zip(each.get_rows(), each.nodes, each["value"], np.nan_to_num(each["time"], nan=-1), strict=True))
        for name, each in graph.events.items()
    }


def wait_until(get_result, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := get_result()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} seconds"
        time.sleep(0.05)
    return result
