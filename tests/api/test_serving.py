"""The service stays responsive under expensive requests and a frozen Neo4j, and reports a failed start."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.processes import serving

USER_LIST = "/recommend/listener-12"
USERS = [f"listener-{index}" for index in range(400)]
EXPANDING_TEXTS = [f"{index}" + "\ufdfa" * 1_900 for index in range(1_700)]  # NFKC makes 18 characters of each
MIN_USUAL_SECONDS = 0.001  # decoding the largest body takes 30 ms, however fast a stored list is
POST = {"user": "listener-1", "resource": "Björk"}


def build_unknown_keys(count):
    return {f"{index:x}": 0 for index in range(count)}


# Each is a method, a URL, a function that builds the body, and the expected status.
EXPENSIVE_REQUESTS = {
    "expanding tags": ("POST", "/recommend", lambda: {"tags": EXPANDING_TEXTS}, 200),
    "expanding tags in a write": ("POST", "/annotations", lambda: [POST | {"tags": EXPANDING_TEXTS[:999]}], 422),
    "most unknown keys": ("POST", "/recommend", lambda: build_unknown_keys(700_000), 413),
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
    "explained batch": ("POST", "/batch/recommend", lambda: {"users": USERS[:8], "n": 1000, "explain": True}, 200),
    "longest batch": ("POST", "/batch/recommend", lambda: {"users": USERS * 2, "n": 1000}, 200),
}


def measure_seconds(function, *arguments, **options):
    start_time = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start_time


@pytest.mark.parametrize("name", EXPENSIVE_REQUESTS)
def test_expensive_request_does_not_delay_other_clients(served, name):
    method, url, build_body, expected_status = EXPENSIVE_REQUESTS[name]
    content = build_body and json.dumps(build_body(), ensure_ascii=False, separators=(",", ":")).encode()

    def measure_latency():
        response, seconds = measure_seconds(served.get, USER_LIST)
        assert response.status_code == 200, response.text
        return seconds

    def measure_worst_latency():
        with ThreadPoolExecutor(1) as pool:
            headers = {"Content-Type": "application/json"}
            future = pool.submit(served.admin.request, method, url, content=content, headers=headers)
            latencies = [measure_latency()]
            while not future.done():
                latencies.append(measure_latency())
        assert future.result().status_code == expected_status, future.result().text[:200]
        print(f"{name}: {max(latencies) * 1000:.1f} ms, usually {usual_latency * 1000:.1f} ms")
        return max(latencies)

    usual_latency = sorted(measure_latency() for _ in range(51))[25]
    # A busy machine adds delays at random, while a blocked event loop adds them in every attempt.
    assert any(measure_worst_latency() < 50 * max(usual_latency, MIN_USUAL_SECONDS) for _ in range(4))


def test_every_route_answers_while_neo4j_is_frozen(served, tmp_path_factory):
    home_option = f"--home-dir={tmp_path_factory.getbasetemp()}/neo4j0/neo4j"  # the `database` fixture's own JVM
    (jvm,) = [process for process in psutil.process_iter(["cmdline"]) if home_option in (process.info["cmdline"] or [])]
    requests = [("GET", "/", None), ("GET", "/console/app.js", None), ("GET", "/docs", None)]
    requests += [("POST", "/annotations", [POST]), *[("GET", "/admin/jobs", None)] * 45]  # more than the thread pool
    for path, methods in served.get("/openapi.json").json()["paths"].items():
        requests += [(method.upper(), re.sub(r"{\w+}", "0", path), None) for method in methods if "train" not in path]

    def send_request(request):
        return served.admin.request(*request[:2], json=request[2], timeout=15)

    jvm.suspend()
    try:
        with ThreadPoolExecutor(len(requests)) as pool:
            responses, seconds = measure_seconds(lambda: list(pool.map(send_request, requests)))
        assert seconds < 10 and {response.status_code for response in responses} <= {200, 401, 404, 422, 503}
        assert [response.status_code for response in responses[:5]] == [200, 200, 200, 503, 503]
        assert served.get("/readyz").json()["neo4j"] is False
        assert "whyldr_neo4j_up 0" in served.get("/metrics").text
        assert served.ids(USER_LIST, explain=True) and served.ids("/similar/Artist/Björk")
    finally:
        jvm.resume()
    deadline = time.monotonic() + 30
    while not served.admin.get("/admin/jobs").is_success:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert served.get("/readyz").json()["neo4j"] is True


def test_serves_with_256_file_descriptors(sample):
    with serving(sample.env, "serve", launcher=["prlimit", "--nofile=256"]) as server:
        server.admin.put("/admin/weights", json={"weights": {}}).raise_for_status()  # two models are open at once
        assert server.ids(USER_LIST, explain=True)


@pytest.mark.parametrize("worker_count", [1, 2])
@pytest.mark.parametrize(
    "setting", [{"WHYLDR_KEEP_VERSIONS": "0"}, {"NEO4J_URI": "invalid://"}], ids=["app", "lifespan"]
)
def test_failed_start_exits_with_an_error(sample, worker_count, setting):
    script = f"from whyldr.api.serving import serve; serve('127.0.0.1', 0, {worker_count})"
    env = os.environ | sample.env | setting
    process = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=60)
    assert process.returncode > 0 and "Error" in process.stderr, process.stderr
