"""What users see when things are missing, wrong or killed."""

import itertools
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import httpx
import psutil
from support.processes import ADMIN_KEY, API_KEY, WORKED_EXAMPLE, find_jvm, run_process, start_service, wait_until
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database


def test_help_imports_no_numeric_stack():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "whyldr", "--help"], capture_output=True, text=True
    )
    assert "recommend" in done.stdout
    assert not {"numpy", "scipy", "polars", "neo4j", "fastapi"} & {
        line.split()[-1] for line in done.stderr.splitlines()
    }


def test_expected_failures_print_one_line_with_the_next_step(store):
    def refusal(*arguments, **env):
        done = run_process(store.env | env, *arguments)
        assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    assert "whyldr train" in refusal("recommend", "1")
    assert "whyldr load" in refusal("train")
    assert "NEO4J_PASSWORD" in refusal("status", NEO4J_PASSWORD="wrong")
    assert "WHYLDR_KEEP_VERSIONS" in refusal("status", WHYLDR_KEEP_VERSIONS="some")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "NEO4J_URI" in refusal("status", NEO4J_URI=f"bolt://127.0.0.1:{closed.getsockname()[1]}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", "--port", taken.getsockname()[1])
    store.load(WORKED_EXAMPLE)
    assert "end its name with" in refusal("project", "UR", "--out", store.home / "ur.txt")


def test_with_no_model_the_service_starts_and_says_what_to_do(store):
    with store.serve() as served:
        for path in ("/recommend/Bob", "/readyz"):
            assert served.get(path).status_code == 503 and "whyldr train" in served.get(path).json()["detail"]
        assert served.admin.post("/admin/train").status_code == 409
        store.load(WORKED_EXAMPLE)
        assert served.wait_for_job(served.admin.post("/admin/train", json={"preset": "h"}))["state"] == "done"
        assert served.get_ids("/recommend/Carol") == ["Track3"]


class Traffic:
    """A writer and a reader. Each acknowledged post must be in the graph, and none may be recommended to its user."""

    def __init__(self, url):
        self.url, self.ended, self.service_is_up = url, threading.Event(), True
        self.acknowledged, self.faults, self.refusals, self.reads = [], [], [], 0
        self.threads = [threading.Thread(target=self._repeat, args=(work,)) for work in (self._write, self._read)]

    def _repeat(self, work):
        headers = {"Authorization": f"Bearer {API_KEY}", "Connection": "close"}
        with httpx.Client(base_url=self.url, headers=headers, timeout=20, trust_env=False) as client:
            for turn in itertools.takewhile(lambda _: not self.ended.wait(0.02), itertools.count()):
                was_up = self.service_is_up
                try:
                    work(client, turn)
                except (httpx.TransportError, AssertionError) as error:
                    self.faults += [error] * (was_up and self.service_is_up)

    def _write(self, client, turn):
        response = client.post("/annotations", json=[{"user": f"w{turn}", "resource": "Track1", "tags": ["upbeat"]}])
        assert response.status_code in (200, 503), response.text
        if response.is_success:
            self.acknowledged.append(f"w{turn}")
        else:
            self.refusals.append(turn)

    def _read(self, client, turn):
        user = self.acknowledged[turn % len(self.acknowledged) // 2] if len(self.acknowledged) > 100 else "Carol"
        answer = client.get(f"/recommend/{user}").json()
        # A stranger's list would start with Track1. A model of this traffic may rightly rank by popularity alone.
        assert answer.get("items") and "Track1" not in [item["id"] for item in answer["items"]], answer
        self.reads += 1

    def flows(self):
        writes, reads = len(self.acknowledged), self.reads
        wait_until(lambda: len(self.acknowledged) > writes + 40 and self.reads > reads + 40, 240)


def test_kills_under_load_lose_no_write_and_fail_no_read(own_server, tmp_path):
    env = {"WHYLDR_HOME": str(tmp_path), "WHYLDR_ADMIN_KEY": ADMIN_KEY, "WHYLDR_API_KEY": API_KEY}
    (tmp_path / "table.csv").write_text(WORKED_EXAMPLE)
    with ExitStack() as stack:
        database = stack.enter_context(connect_database(Settings(home=tmp_path)))
        assert run_process(env, "load", tmp_path / "table.csv").returncode == run_process(env, "train").returncode == 0
        served = stack.enter_context(start_service(env, "serve", "--workers", 2))
        traffic = Traffic(served.url)
        for thread in traffic.threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(traffic.ended.set)
        traffic.flows()
        assert served.wait_for_job(served.admin.post("/admin/train"))["state"] == "done"
        assert served.admin.post("/admin/models/1/activate").is_success

        find_jvm(tmp_path).kill()
        wait_until(lambda: traffic.refusals)
        traffic.flows()

        traffic.service_is_up, workers = False, psutil.Process(served.process.pid).children()
        served.process.kill()
        wait_until(lambda: not any(map(_runs, workers)))
        with start_service(env, "serve", "--workers", 2, port=httpx.URL(served.url).port):
            traffic.service_is_up = True
            traffic.flows()
            traffic.ended.set()
            for thread in traffic.threads:
                thread.join()
        stored = {row["id"] for row in database.query("MATCH (u:User)-[:MADE]->()-[:WITH]->() RETURN u.id AS id")}
    assert traffic.faults == [] and set(traffic.acknowledged) <= stored


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
