"""The graph file: zstd-compressed JSON lines, each a chunk of nodes or of relationships.

A node is `[id, labels, properties]`, and a relationship `[id, type, source id, target id, properties]`.
Each relationship comes after its nodes.
"""

import json
from collections.abc import Iterable, Iterator
from compression import zstd
from typing import IO, Any, Literal

from pydantic import BaseModel

type Kind = Literal["nodes", "relationships"]
type Rows = list[list[Any]]
type Chunk = tuple[Kind, Rows]
KINDS: tuple[Kind, ...] = ("nodes", "relationships")


class GraphSummary(BaseModel, frozen=True):
    """Its field names are stored."""

    store_format: int
    position: int  # in the change log
    labels: list[str]
    has_data: bool  # False if it holds only whyldr's records, beside a graph that others made
    index_statements: list[str]  # of a whole database: its constraints and indexes


def write_chunks(file: IO[bytes], chunks: Iterable[Chunk], offset: int = 0) -> None:
    """Replaces the content of `file` from `offset` on."""
    file.seek(offset)
    file.truncate()
    with zstd.open(file, "wt", encoding="ascii") as text:
        text.writelines(json.dumps(chunk, separators=(",", ":")) + "\n" for chunk in chunks if chunk[1])


def read_chunks(file: IO[bytes]) -> Iterator[Chunk]:
    file.seek(0)
    with zstd.open(file, "rt", encoding="ascii") as text:
        yield from map(json.loads, text)
