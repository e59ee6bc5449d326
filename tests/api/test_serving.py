"""Expensive requests leave the event loop, routes answer while Neo4j is frozen, and a failed start is reported."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from starlette.requests import Request
from starlette.testclient import TestClient
from support.processes import ADMIN_KEY, start_service, wait_until
from whyldr.api.app import build_app
from whyldr.api.direct_routes import DirectRoute
from whyldr.api.guard import Guard
from whyldr.api.large_requests import INLINE_BODY_BYTES
from whyldr.lists.recommender import Recommender
from whyldr.settings import Settings

USER_LIST = "/recommend/listener-12"
USERS = [f"listener-{index}" for index in range(400)]
EXPANDING_TEXTS = [f"{index}" + "\ufdfa" * 1_900 for index in range(20)]  # NFKC makes 18 characters of each
POST = {"user": "listener-1", "resource": "Björk"}


def build_unknown_keys(count):
    return {f"{index:x}": 0 for index in range(count)}


# Each is a method, a URL, a function that builds the body, and the expected status.
EXPENSIVE_REQUESTS = {
    "expanding tags": ("POST", "/recommend", lambda: {"tags": EXPANDING_TEXTS}, 200),
    "expanding tags in a write": ("POST", "/annotations", lambda: [POST | {"tags": EXPANDING_TEXTS}], 422),
    "most unknown keys": ("POST", "/recommend", lambda: build_unknown_keys(400_000), 413),
    "many unknown keys": ("POST", "/signin", lambda: build_unknown_keys(290_000), 422),
    "unknown keys in rows": ("POST", "/edges", lambda: [build_unknown_keys(25)] * 10_000, 422),
    "many properties": ("PUT", "/nodes/Artist/x", lambda: {"properties": build_unknown_keys(290_000)}, 422),
    "empty arrays": ("POST", "/recommend", lambda: {"items": [[]] * 140_000}, 422),
    "many ids": ("POST", "/recommend", lambda: dict.fromkeys(("items", "exclude", "tags"), USERS * 25), 200),
    "many parameters": ("GET", f"{USER_LIST}/tags?{'&'.join(build_unknown_keys(5_000))}", None, 422),
    "explained list": ("GET", f"{USER_LIST}?n=1000&explain=true", None, 200),
    "list with reasons": ("GET", f"{USER_LIST}?n=1000&reason=true", None, 200),
    "diverse list": ("GET", f"{USER_LIST}?n=1000&diversity=0.5", None, 200),
    "explained people": ("GET", f"{USER_LIST}/users?n=1000&explain=true", None, 200),
    "explained batch": ("POST", "/batch/recommend", lambda: {"users": USERS[:2], "n": 1000, "explain": True}, 200),
    "longest batch": ("POST", "/batch/recommend", lambda: {"users": USERS[:20], "n": 1000}, 200),
}


@pytest.fixture(scope="module")
def client(sample):
    """The service in this process, so that a test can see which thread does the work."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in sample.env.items():
            patch.setenv(name, value)
        app = build_app()
        app.state.settings = Settings()
    headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}
    with TestClient(Guard(app, app.state.settings), "http://localhost", headers=headers) as client:
        yield client


@pytest.fixture
def calls_on_loop(client, monkeypatch):
    """Whether the event loop ran each call that computes a list, and a function that records other calls too."""
    loop_thread, calls = client.portal.call(threading.current_thread), []

    def record_calls(owner, name):
        function = getattr(owner, name)

        def call(*arguments, **options):
            calls.append(threading.current_thread() is loop_thread)
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, call)

    record_calls(Recommender, "answer")
    return calls, record_calls


@pytest.mark.parametrize("name", EXPENSIVE_REQUESTS)
def test_expensive_request_is_refused_or_runs_off_the_event_loop(client, calls_on_loop, name):
    (method, url, build_body, expected_status), (calls, record_calls) = EXPENSIVE_REQUESTS[name], calls_on_loop
    content = build_body and json.dumps(build_body(), ensure_ascii=False, separators=(",", ":")).encode()
    if len(content or url) > INLINE_BODY_BYTES:
        record_calls(DirectRoute, "_parse")
        record_calls(Request, "json")
    response = client.request(method, url, content=content)
    assert response.status_code == expected_status, response.text[:200]
    assert set(calls) == (set() if expected_status == 413 else {False})


def test_short_list_runs_on_the_event_loop_and_a_failed_one_only_once(client, calls_on_loop):
    assert [client.get(url).status_code for url in (USER_LIST, f"{USER_LIST}?tag=unknown")] == [200, 404]
    assert calls_on_loop[0] == [True, True]


def test_every_route_answers_while_neo4j_is_frozen(served, tmp_path_factory):
    home_option = f"--home-dir={tmp_path_factory.getbasetemp()}/neo4j0/neo4j"  # the `database` fixture's own JVM
    (jvm,) = [process for process in psutil.process_iter(["cmdline"]) if home_option in (process.info["cmdline"] or [])]
    requests = [("GET", "/", None), ("GET", "/console/app.js", None), ("GET", "/docs", None)]
    requests += [("POST", "/annotations", [POST]), *[("GET", "/admin/jobs", None)] * 45]  # more than the thread pool
    for path, methods in served.get("/openapi.json").json()["paths"].items():
        requests += [(method.upper(), re.sub(r"{\w+}", "0", path), None) for method in methods if "train" not in path]

    def send_request(request):
        return served.admin.request(*request[:2], json=request[2], timeout=60)

    jvm.suspend()
    try:
        with ThreadPoolExecutor(len(requests)) as pool:
            responses = list(pool.map(send_request, requests))
        assert {response.status_code for response in responses} <= {200, 401, 404, 422, 503}
        assert [response.status_code for response in responses[:5]] == [200, 200, 200, 503, 503]
        assert served.get("/readyz").json()["neo4j"] is False
        assert "whyldr_neo4j_up 0" in served.get("/metrics").text
        assert served.get_ids(USER_LIST, explain=True) and served.get_ids("/similar/Artist/Björk")
    finally:
        jvm.resume()
    wait_until(lambda: served.admin.get("/admin/jobs").is_success)
    assert served.get("/readyz").json()["neo4j"] is True


def test_serves_with_256_file_descriptors(sample):
    with start_service(sample.env, "serve", launcher=["prlimit", "--nofile=256"]) as server:
        server.admin.put("/admin/weights", json={"weights": {}}).raise_for_status()  # two models are open at once
        assert server.get_ids(USER_LIST, explain=True)


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize(
    "setting", [{"WHYLDR_KEEP_VERSIONS": "0"}, {"NEO4J_URI": "invalid://"}], ids=["app", "lifespan"]
)
def test_failed_start_exits_with_an_error(sample, worker_count, setting):
    script = f"from whyldr.api.serving import serve; serve('127.0.0.1', 0, {worker_count})"
    env = os.environ | sample.env | setting
    process = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=60)
    assert process.returncode > 0 and "Error" in process.stderr, process.stderr
