"""Starting the workers."""

import os
import socket
import sys
from contextlib import suppress
from tempfile import TemporaryDirectory
from urllib.parse import quote

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from whyldr.errors import UnavailableError
from whyldr.service import logs

SHUTDOWN_TIMEOUT_SECONDS = 20


def find_free_port(host: str, port: int) -> int:
    """The port, if it can be used. 0 finds one."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UnavailableError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None


def normalize_prefix(path_prefix: str) -> str:
    """Either "" or a percent-encoded path with a leading slash and no trailing one."""
    return quote(f"/{path_prefix.strip('/')}".rstrip("/"), safe="/%")


def format_base_url(host: str, port: int, path_prefix: str) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{normalize_prefix(path_prefix)}"


def serve(host: str, port: int, workers: int = 1, access_log: bool = False) -> None:
    """Workers are new processes, so they take their settings from the environment."""
    logs.configure_logging()
    os.environ["WHYLDR_HOST"] = host
    with TemporaryDirectory(prefix="whyldr-metrics-") as counters:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        config = uvicorn.Config(
            "whyldr.api.app:create_worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=None,
            access_log=access_log,
            server_header=False,
            proxy_headers=False,
            http="whyldr.api.transport:CoalescingProtocol",
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            timeout_worker_healthcheck=60,  # compiling kernels or opening a model can hold the interpreter
        )
        with suppress(KeyboardInterrupt):
            _run_workers(config)


class _Supervisor(Multiprocess):
    """Stops if a worker exits before all have started. uvicorn would restart it for ever, for most exit codes."""

    has_started = start_failed = False

    def keep_subprocess_alive(self) -> None:
        if self.has_started or self.should_exit.is_set():
            super().keep_subprocess_alive()
        elif any(process.exitcode is not None for process in self.processes):
            self.start_failed = True
            self.should_exit.set()
        else:
            self.has_started = all(process.is_ready(timeout=1) for process in self.processes)


def _run_workers(config: uvicorn.Config) -> None:
    """`uvicorn.run` exits with 0 when one of several workers fails to start."""
    if config.workers == 1:
        return uvicorn.Server(config).run()
    supervisor = _Supervisor(config, sockets=[config.bind_socket()])
    supervisor.run()
    if supervisor.start_failed or any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
        sys.exit(STARTUP_FAILURE)
