"""Keeping one process's exposures in step with the impression log."""

import time
from collections import defaultdict
from typing import Any

import polars as pl

from whyldr.experiments import exposures
from whyldr.experiments.attribution import DAY_SECONDS
from whyldr.experiments.exposures import ExposureIndex
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.records import impressions
from whyldr.store.records.impressions import Segment, SegmentState

COMMIT_DELAY_SECONDS = 3  # from a segment's time of appending until every reader sees it
_EVENT_COLUMNS = "click_time", "user", "item"
_READERS = {  # by table: the method of `ExposureIndex`, and the columns that it takes
    "lists": (ExposureIndex.add_list, ("time", "id", "user", "scenario", "offset", "items")),
    "clicks": (ExposureIndex.add_event, _EVENT_COLUMNS),
    "pending_clicks": (ExposureIndex.add_event, _EVENT_COLUMNS),
    "writes": (ExposureIndex.add_event, ("time", "user", "item")),
    "merges": (ExposureIndex.add_merge, ("user", "new_user")),
}


class ExposureFollower:
    """The process adds its own rows to `index` itself, so segments of `writer_id` are skipped."""

    def __init__(self, database: Database, writer_id: str) -> None:
        self.index, self._database, self._writer_id = ExposureIndex(), database, writer_id
        self._revision: list[Any] | None = None
        self._seen_ids: set[str] = set()
        self._load_time = self._read_time = 0.0  # by Neo4j's clock

    @property
    def is_loaded(self) -> bool:
        return self._revision is not None

    def refresh(self) -> None:
        """Call it from one thread at a time."""
        self._database.read(self._read_segments)

    def _read_segments(self, transaction: Transaction) -> None:
        start_time = time.monotonic()
        now, revision, segments = impressions.list_segments(transaction)
        segments = [
            segment
            for segment in segments
            if segment.table in _READERS and segment.end > now - exposures.WINDOW_SECONDS
        ]
        if revision != self._revision or now - self._load_time > DAY_SECONDS:  # the reload drops what has expired
            self.index = _load_index(transaction, segments)
            self._revision, self._load_time = revision, now + time.monotonic() - start_time
        else:
            for segment in filter(self._is_unread, segments):
                _add_rows(self.index, segment.table, impressions.read_table(transaction, segment.table, [segment]))
        self._seen_ids, self._read_time = {segment.id for segment in segments}, now

    def _is_unread(self, segment: Segment) -> bool:
        if segment.id in self._seen_ids:
            return False
        if segment.id.startswith(self._writer_id):  # rows from before a reload went to the replaced index
            return segment.appended < self._load_time + COMMIT_DELAY_SECONDS
        return segment.state == SegmentState.NEW or segment.appended > self._read_time - COMMIT_DELAY_SECONDS


def _load_index(transaction: Transaction, segments: list[Segment]) -> ExposureIndex:
    """From each table's newest segments, as many as the index can hold."""
    index, sizes, selected = ExposureIndex(), defaultdict[str, int](int), []
    for segment in sorted(segments, key=lambda segment: -segment.end):
        if sizes[segment.table] < exposures.MAX_BYTES:
            frame = impressions.read_table(transaction, segment.table, [segment]).drop_nulls("user")
            sizes[segment.table] += len(frame) * exposures.ENTRY_BYTES + int(frame.estimated_size())
            selected.append((segment.table, frame))
    for table, frame in reversed(selected):
        _add_rows(index, table, frame)
    return index


def _add_rows(index: ExposureIndex, table: str, frame: pl.DataFrame) -> None:
    add_row, columns = _READERS[table]
    for row in frame.drop_nulls("user").select(columns).iter_rows():
        add_row(index, *row)  # type: ignore[operator]
