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


def reserve(record: Path, reservations: Path) -> tuple[Ports, list[IO[str]]]:
    """The recorded ports, else Neo4j's usual ones, else any, with locks that keep other homes off them.

    A port looks free for the seconds that a JVM takes to bind it, hence the locks.
    """
    previous = Ports()
    with suppress(FileNotFoundError, ValueError):
        previous = Ports(*json.loads(record.read_text()))
    reservations.mkdir(parents=True, exist_ok=True)
    (bolt, first), (http, second) = (_first_free(pair, reservations) for pair in zip(previous, Ports(), strict=True))
    record.write_text(json.dumps([bolt, http]))
    return Ports(bolt, http), [first, second]


def _first_free(preferred: tuple[int, ...], reservations: Path) -> tuple[int, IO[str]]:
    for wanted in chain(preferred, repeat(0, 20)):
        with suppress(OSError), socket.create_server(("127.0.0.1", wanted)) as probe:
            port = probe.getsockname()[1]
            return port, lock(reservations / str(port), wait=False)
    raise UnavailableError(f"Cannot reserve a port on 127.0.0.1 for Neo4j. Check that {reservations} is writable.")
