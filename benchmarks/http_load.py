"""An HTTP load generator that sends each request exactly once, and servers to compare with. Loopback only."""

import os
import selectors
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import httptools
import numpy as np
import orjson
from fastapi import FastAPI
from whyldr.api.serving import find_free_port

from tests.support.processes import ADMIN_KEY, API_KEY, wait_until

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 120
empty_app = FastAPI()


@empty_app.get("/healthz")
async def get_nothing():
    return None


class LoadResult(NamedTuple):
    seconds_per_request: float  # the inverse of the throughput
    latencies: np.ndarray  # seconds, in the order of the requests


def encode_request(path, body=None, method=None):
    """Encoded beforehand, so that the client costs far less than either server."""
    content, key = b"" if body is None else orjson.dumps(body), ADMIN_KEY if path.startswith("/admin/") else API_KEY
    lines = [
        f"{method or ('POST' if content else 'GET')} {path} HTTP/1.1",
        f"Host: {HOST}",
        f"Authorization: Bearer {key}",
    ]
    lines += ["Content-Type: application/json", f"Content-Length: {len(content)}"] * bool(content)
    return "\r\n".join([*lines, "", ""]).encode() + content


def encode_requests(path_template, ids):
    return [encode_request(path_template.format(quote(str(id), safe=""))) for id in ids]


def send_requests(url, requests, connection_count=1):
    """Each connection sends its next request when its last is answered. Any failure raises."""
    pending, latencies = enumerate(requests), np.zeros(len(requests))
    with ExitStack() as stack, selectors.DefaultSelector() as selector:

        def send_next(connection, state):
            state.index, request = next(pending, (None, None))
            if request is None:
                selector.unregister(connection)
            else:
                state.is_complete, state.start_time = False, time.perf_counter()
                connection.sendall(request)

        for _ in range(connection_count):
            connection = stack.enter_context(socket.create_connection((HOST, urlsplit(url).port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            state = SimpleNamespace()
            state.on_message_complete = lambda state=state: setattr(state, "is_complete", True)
            state.parser = httptools.HttpResponseParser(state)
            selector.register(connection, selectors.EVENT_READ, state)
        start_time = time.perf_counter()
        for key in list(selector.get_map().values()):
            send_next(key.fileobj, key.data)
        while selector.get_map():
            if not (ready := selector.select(TIMEOUT_SECONDS)):
                raise TimeoutError(f"{url} sent no response in {TIMEOUT_SECONDS} seconds.")
            for (connection, _, _, state), _ in ready:
                state.parser.feed_data(data := connection.recv(1 << 16))
                if not data or (state.is_complete and state.parser.get_status_code() >= 300):
                    raise RuntimeError(f"{requests[state.index][:100]} got {data[:500]}")
                if state.is_complete:
                    latencies[state.index] = time.perf_counter() - state.start_time
                    send_next(connection, state)
        return LoadResult((time.perf_counter() - start_time) / len(requests), latencies)


def measure_latency(url, requests):
    """The median on one connection, after a pass that warms the server."""
    send_requests(url, requests[:20])
    return float(np.median(send_requests(url, requests).latencies))


def measure_inverse_throughput(url, requests, connection_count):
    return send_requests(url, requests, connection_count).seconds_per_request


@contextmanager
def serve_app(app_name, **environment):
    """One uvicorn worker, in a process of its own. Yields its URL."""
    port = find_free_port(HOST, 0)
    command = [sys.executable, "-m", "uvicorn", app_name, "--host", HOST, "--port", str(port), "--log-level", "error"]

    def is_listening():
        assert server.poll() is None, f"{app_name} exited with the code {server.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with subprocess.Popen([*command, "--no-access-log"], env=os.environ | environment) as server:
        try:
            wait_until(is_listening, TIMEOUT_SECONDS)
            yield f"http://{HOST}:{port}"
        finally:
            server.terminate()
