"""A backup's graph through Neo4j's offline importer. The values that CSV cannot hold are set afterwards."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from whyldr.errors import ConflictError
from whyldr.store.backup.chunks import Chunk, Kind, Rows, read_chunks, write_chunks
from whyldr.store.backup.scope import QUERIES
from whyldr.store.backup.values import decode_properties
from whyldr.store.backup.writing import create_key_constraints
from whyldr.store.connection.database import Database
from whyldr.store.data.import_files import ImportWriter, NotImportableError
from whyldr.store.records import metadata

_DTYPES = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}


def append_graph(writer: ImportWriter, file: IO[bytes], deferred_file: IO[bytes]) -> None:
    """Writes to `deferred_file` the relationships that it leaves out, and the nodes that lack their properties."""
    numbers: dict[int, int] = {}  # by a node's id in the backup

    def append_rows(kind: Kind, rows: Rows) -> Iterator[Chunk]:
        for row in rows:
            if kind == "nodes":
                numbers[row[0]] = row[0] = len(numbers)
            else:
                row[2:4] = numbers[row[2]], numbers[row[3]]
        try:
            properties = [_build_column(name, [row[-1][name] for row in rows]) for name in sorted(rows[0][-1])]
            if kind == "nodes":
                writer.append_nodes(rows[0][1], len(rows), properties)
            else:
                sources, targets = (pl.Series([row[column] for row in rows]) for column in (2, 3))
                writer.append_relationships(rows[0][1], sources, targets, properties)
        except NotImportableError:
            if kind == "nodes":
                writer.append_nodes(rows[0][1], len(rows), [])
            yield kind, rows

    groups = ((kind, group) for kind, rows in read_chunks(file) for group in _group_rows(rows))
    write_chunks(deferred_file, (chunk for kind, group in groups for chunk in append_rows(kind, group)))


def complete_import(database: Database, writer: ImportWriter, deferred_file: IO[bytes]) -> None:
    expected_count = writer.edge_count
    for kind, rows in read_chunks(deferred_file):
        query = QUERIES["set node properties" if kind == "nodes" else "create relationships"]
        database.query(query, rows=decode_properties(rows))
        expected_count += len(rows) if kind == "relationships" else 0
    if database.query("MATCH ()-->() RETURN count(*) AS count") != [{"count": expected_count}]:
        raise ConflictError("The restore lost its connection during a commit. The data is unchanged. Run it again.")
    database.query(metadata.QUERIES["update"], values={"restored": time.time()})
    for row in database.query(metadata.QUERIES["read"]):
        metadata.create_store(database)
        create_key_constraints(database, row["store"])


def _group_rows(rows: Rows) -> list[Rows]:
    """By labels or type, and by the names and types of the properties."""
    groups: dict[Any, Rows] = defaultdict(list)
    for row in rows:
        name, properties = row[1] if isinstance(row[1], str) else tuple(row[1]), row[-1]
        groups[name, *properties, *map(type, properties.values())].append(row)
    return list(groups.values())


def _build_column(name: str, values: list[Any]) -> pl.Series:
    """The `values` are of one type. CSV cannot tell `[]` or `[""]` from no value."""
    if dtype := _DTYPES.get(type(values[0])):
        return pl.Series(name, values, dtype)
    types = {type(value[0]) if isinstance(value, list) and value not in ([], [""]) else object for value in values}
    if len(types) > 1 or not (dtype := _DTYPES.get(types.pop())):
        raise NotImportableError(f"CSV cannot hold the values of {name!r}")
    return pl.Series(name, values, pl.List(dtype))
