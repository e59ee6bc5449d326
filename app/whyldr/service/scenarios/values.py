"""The history of the items' value properties, since a conversion is worth what its item was worth at that time."""

import time
from collections.abc import Iterable

import numpy as np
import polars as pl

from whyldr.experiments import attribution
from whyldr.graph.overlay import GraphOverlay
from whyldr.service.scenarios import log
from whyldr.service.scenarios.buffer import LogBuffer
from whyldr.store.connection.database import Database

MAX_GRAPH_LAG_SECONDS = 2


class ValueRecorder:
    """HTTP writes log their own changes. This finds those of loads, and of graphs that others write."""

    def __init__(self, database: Database, buffer: LogBuffer) -> None:
        self._database, self._buffer = database, buffer
        self._recorded: dict[str, np.ndarray] = {}  # by property: each item's value when the history last agreed

    def record_values(self, graph: GraphOverlay, names: Iterable[str]) -> None:
        for name in names:
            values = attribution.list_item_values(graph, name)
            if name in self._recorded and np.array_equal(values, self._recorded[name]):
                continue
            history = log.read_tables(self._database, "values")["values"].filter(property=name)
            changes = attribution.find_changed_values(graph, name, history)
            # A recent row may be from a write that this process has not followed yet.
            certain = changes.filter(pl.col("time").fill_null(0) < time.time() - MAX_GRAPH_LAG_SECONDS)
            if len(certain):
                self._buffer.flush({"values": certain.with_columns(time=time.time(), property=pl.lit(name))})
            if len(certain) == len(changes):
                self._recorded[name] = values
