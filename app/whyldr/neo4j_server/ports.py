"""Choosing the server's two ports."""

import json
import socket
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import IO, NamedTuple

from whyldr.errors import UnavailableError
from whyldr.neo4j_server.locks import lock


class Ports(NamedTuple):
    bolt: int = 7687
    http: int = 7474


def reserve_ports(ports_path: Path, lock_directory: Path) -> tuple[Ports, list[IO[str]]]:
    """The recorded ports, else Neo4j's usual ones, else any, with locks that keep other homes off them.

    A port looks free for the seconds that a JVM takes to bind it, hence the locks.
    """
    previous = Ports()
    with suppress(FileNotFoundError, ValueError):
        previous = Ports(*json.loads(ports_path.read_text()))
    lock_directory.mkdir(parents=True, exist_ok=True)
    (bolt, bolt_lock), (http, http_lock) = (
        _reserve_first_free(pair, lock_directory) for pair in zip(previous, Ports(), strict=True)
    )
    ports_path.write_text(json.dumps([bolt, http]))
    return Ports(bolt, http), [bolt_lock, http_lock]


def _reserve_first_free(preferred: tuple[int, ...], lock_directory: Path) -> tuple[int, IO[str]]:
    for requested_port in chain(preferred, repeat(0, 20)):
        with suppress(OSError), socket.create_server(("127.0.0.1", requested_port)) as probe:
            port = probe.getsockname()[1]
            return port, lock(lock_directory / str(port), wait=False)
    raise UnavailableError(f"Cannot reserve a port on 127.0.0.1 for Neo4j. Check that {lock_directory} is writable.")
