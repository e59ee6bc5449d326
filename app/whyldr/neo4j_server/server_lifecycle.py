"""Joining, starting and excluding the home's own server."""

import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from whyldr.errors import ConflictError, UnavailableError
from whyldr.neo4j_server import Address
from whyldr.neo4j_server.configuration import write_configuration
from whyldr.neo4j_server.data import finish_replacement, has_database
from whyldr.neo4j_server.locks import is_free, lock
from whyldr.neo4j_server.ports import Ports, reserve_ports
from whyldr.neo4j_server.supervisor import RunFiles
from whyldr.settings import Settings, ensure_secret

START_TIMEOUT_SECONDS = 600  # recovering a large graph is slow, and a failure shows at once anyway
HOLDER_EXIT_TIMEOUT_SECONDS = 1


@contextmanager
def acquire_server(settings: Settings) -> Iterator[Address]:
    """The address of the home's server, which runs at least until the context ends."""
    with ExitStack() as stack:
        with _translate_os_errors():
            run, neo4j_directory = _create_directories(settings.home)
            with lock(run.gate):
                stack.enter_context(lock(run.holders, shared=True))  # waits out a server that is stopping
                with suppress(OSError):  # a full disk must not block reads
                    run.idle_timeout.write_text(str(settings.idle_seconds))
                address = _connect_server(run, neo4j_directory, settings)
        ended = threading.Event()
        watcher = threading.Thread(target=_watch_supervisor, args=(run, ended), daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(ended.set)
        yield address


@contextmanager
def lock_stopped_server(settings: Settings, check_database: Callable[[Address], None] | None) -> Iterator[Path]:
    """Neo4j's directory, with no server on it until the context ends, and any child that inherits files too."""
    with _translate_os_errors():
        run, neo4j_directory = _create_directories(settings.home)
        with lock(run.gate) as gate:
            os.set_inheritable(gate.fileno(), True)
            deadline = time.monotonic() + HOLDER_EXIT_TIMEOUT_SECONDS
            while not is_free(run.holders, shared=False) and is_free(run.holders):
                if time.monotonic() > deadline:
                    raise ConflictError(
                        f"Another command is using the Neo4j in {settings.home}. "
                        "Stop `whyldr serve`, `whyldr db up` and any load or training there, then try again."
                    )
                time.sleep(0.05)
            if check_database and has_database(neo4j_directory):
                with lock(run.holders, shared=True):
                    check_database(_connect_server(run, neo4j_directory, settings))
            run.idle_timeout.unlink(missing_ok=True)
            lock(run.supervisor).close()
            run.stop_jvm()  # one that has outlived its supervisor
            finish_replacement(neo4j_directory)
            yield neo4j_directory


def is_server_running(settings: Settings) -> bool:
    run = RunFiles(settings.home.expanduser() / "run")
    return any(path.exists() and not is_free(path) for path in (run.supervisor, run.jvm))


def _create_directories(home: Path) -> tuple[RunFiles, Path]:
    """The home's locks, and its Neo4j directory."""
    home = home.expanduser().resolve()
    for private in (home, home / "run", home / "neo4j"):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    return RunFiles(home / "run"), home / "neo4j"


def _connect_server(run: RunFiles, neo4j_directory: Path, settings: Settings) -> Address:
    """Starts it if necessary. Call it holding the gate and the holders' lock."""
    password = ensure_secret(run.password)
    _ensure_started(run, neo4j_directory, settings, password)
    ports = Ports(*json.loads(run.ports.read_text()))
    browser = f"http://127.0.0.1:{ports.http}/browser/"
    return Address(f"bolt://127.0.0.1:{ports.bolt}", "neo4j", password, "neo4j", browser, is_managed=True)


def _ensure_started(run: RunFiles, neo4j_directory: Path, settings: Settings, password: str) -> None:
    for retries_left in (2, 1, 0):
        if is_free(run.supervisor):
            _start_server(run, neo4j_directory, settings, password)
        if not (cause := _wait_for_start(run)):
            return
        # Another program can take a port in the seconds before the JVM binds it.
        if not retries_left or "already in use" not in cause:
            raise UnavailableError(f"Neo4j did not start: {cause}. See {run.log}, or set NEO4J_URI.")


def _start_server(run: RunFiles, neo4j_directory: Path, settings: Settings, password: str) -> None:
    with ExitStack() as stack:
        reservations: list[IO[str]] = []
        if is_free(run.jvm):
            from whyldr.neo4j_server.java import build_server_command

            run.command.write_text(json.dumps(build_server_command(settings, neo4j_directory)))
            ports, reservations = reserve_ports(run.ports, settings.cache.expanduser() / "ports")
            for reservation in reservations:
                stack.enter_context(reservation)
            finish_replacement(neo4j_directory)
            write_configuration(neo4j_directory, ports, password)
        run.spawn_supervisor(*reservations)


def _wait_for_start(run: RunFiles) -> str | None:
    """Waits until the server has started, or returns why it has not."""
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while is_free(run.jvm) or not run.has_started():
        if is_free(run.supervisor) or time.monotonic() > deadline:
            log = run.log.read_text(errors="replace")
            causes = re.findall(r"(?m)^Caused by: (.+)", log) or re.findall(r"(?m)^\S.*", log)
            return causes[-1].rstrip(".") if causes else "it gave no reason"
        time.sleep(0.02)
    return None


def _watch_supervisor(run: RunFiles, ended: threading.Event) -> None:
    """Replaces a supervisor that was killed, or nobody would restart or stop the JVM."""
    is_last_check = False
    while not is_last_check:
        is_last_check = ended.wait(1)
        with suppress(OSError), lock(run.gate, wait=False):
            if is_free(run.supervisor):
                run.spawn_supervisor()


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"Cannot set up Neo4j: {error}. Check that WHYLDR_HOME and WHYLDR_CACHE are writable and have room."
        ) from error
