"""Reading data in Python. Only `read_neo4j` needs a server."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from whyldr.errors import InvalidError
from whyldr.events.contents import Contents
from whyldr.events.graph_builder import build_graph
from whyldr.graph.graph import Graph
from whyldr.ingest.single import read_frame_contents
from whyldr.ingest.sources import read_source
from whyldr.settings import Settings

_log = logging.getLogger("whyldr")


def read_frame(
    frame: Any,
    *,
    items: Any = None,
    users: Any = None,
    user: str | None = None,
    item: str | None = None,
    tag: str | None = None,
    rating: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    **settings: Any,
) -> Graph:
    """From a pandas or polars frame. A column that is not named is found as `whyldr load` finds it; "" leaves it out.

    `items` and `users` are frames with a row for each: its id, name, properties, text and categories.
    `settings` are a table's other keys, such as `like_threshold` or `basket_id`. Raises InvalidError.
    """
    columns = {"user": user, "item": item, "tag": tag, "rating": rating, "weight": weight, "time": time}
    return _build_graph(read_frame_contents(frame, items=items, users=users, **columns, **settings))


def read_dataset(
    source: str | PathLike[str],
    directory: str | PathLike[str] | None = None,
    *,
    tables: Mapping[str, Any] | None = None,
) -> Graph:
    """From whatever `whyldr load` takes. `tables` are frames that stand in for files, by name. Raises InvalidError."""
    if not isinstance(source, str | PathLike):
        raise InvalidError(f"source must be a path, not a {type(source).__name__}. Pass a frame to read_frame().")
    contents = read_source(str(source), Path(directory) if directory else None, None, Settings().cache, tables=tables)
    if contents.in_place:
        raise InvalidError(f"{source} describes a graph in Neo4j. Run `whyldr load` on it, and then call read_neo4j().")
    return _build_graph(contents)


def read_neo4j() -> Graph:
    """From the store that the command line would use. Raises UnavailableError, or ConflictError if it is empty."""
    from whyldr.service.startup import prepare_store
    from whyldr.store.connection.database import connect_database
    from whyldr.store.data import reads
    from whyldr.store.records import metadata

    with connect_database(settings := Settings()) as database:
        prepare_store(database, settings)
        metadata.read_state(database).require_loaded()
        return reads.read_graph(database)


def _build_graph(contents: Contents) -> Graph:
    for note in contents.notes:
        _log.info(note)
    return replace(build_graph(contents), notes=tuple(contents.notes))
