"""Rows of the impression log on their way to Neo4j."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl
import prometheus_client as prometheus

from whyldr.store.connection.database import Database
from whyldr.store.records import impressions

MAX_BUFFER_BYTES = 50_000_000
ROW_BYTES = 350  # of Python's objects, besides the text that callers count

DROPPED_ROWS = prometheus.Counter(
    "whyldr_log_dropped", "Rows that the log's full buffer dropped", ["table"], registry=None
)
DROPPED_ROWS.labels("lists")


class LogBuffer:
    """Thread safe. `append` does no I/O, and drops a row if the buffer is full."""

    def __init__(self, database: Database) -> None:
        self.writer_id, self._database = uuid.uuid4().hex, database
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._size = self._sequence = 0
        self._batch: Mapping[str, pl.DataFrame] = {}  # kept until its commit is acknowledged
        self._rows_lock, self._flush_lock = threading.Lock(), threading.Lock()

    def append(self, table: str, row: tuple[Any, ...], text_bytes: int = 0) -> None:
        with self._rows_lock:
            if self._size < MAX_BUFFER_BYTES:
                self._size += ROW_BYTES + text_bytes
                return self._rows[table].append(row)
        DROPPED_ROWS.labels(table).inc()

    def flush(self, frames: Mapping[str, pl.DataFrame] | None = None) -> None:
        """Stores the appended rows, and then any `frames`, by table."""
        with self._flush_lock:
            self._store_batch(self._batch)
            with self._rows_lock:
                rows, self._rows, self._size = self._rows, defaultdict(list), 0
            self._store_batch({table: impressions.build_frame(table, rows[table]) for table in rows})
            self._store_batch(frames or {})

    def _store_batch(self, batch: Mapping[str, pl.DataFrame]) -> None:
        if batch:
            self._batch = batch
            self._database.transact(
                partial(impressions.append_batch, writer=self.writer_id, sequence=self._sequence, frames=batch)
            )
            self._batch, self._sequence = {}, self._sequence + 1
