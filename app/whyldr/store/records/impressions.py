"""The impression log in the graph: tables, each stored as immutable segments of Parquet."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from io import BytesIO
from itertools import batched
from typing import Any, NamedTuple

import polars as pl

from whyldr.errors import UnavailableError
from whyldr.store.connection.database import Database, Transaction, load_queries
from whyldr.store.records.metadata import State

QUERIES = load_queries("impressions")
MAX_SEGMENT_BYTES = 12_000_000  # before compression
READ_BATCH_SIZE = 8
WRITER_RETENTION_SECONDS = 7 * 86_400
_NO_STORE = "The store is empty or being restored, so the log of shown lists is unavailable."

_TEXT, _TIME, _COUNT, _AMOUNT = pl.String, pl.Float64, pl.Int64, pl.Float64
_PAGE = {"scenario": _TEXT, "offset": _COUNT, "length": _COUNT}
_CLICK = {"time": _TIME, "id": _TEXT, "user": _TEXT, "item": _TEXT, "click_time": _TIME}  # `time` is the list's
# These names are stored. Times are seconds since 1970.
SCHEMAS: dict[str, dict[str, Any]] = {
    # `items` is a JSON array. `experiment` is null for a list with no user, which is not counted in it.
    "lists": {"time": _TIME, "id": _TEXT, "user": _TEXT, **_PAGE, "items": pl.Binary}
    | {"model": _COUNT, "experiment": _TEXT, "variant": _TEXT},
    "pending_clicks": _CLICK,  # not yet matched with a list
    "clicks": _CLICK | {"scenario": _TEXT, "position": _COUNT, "list_user": _TEXT, "experiment": _TEXT},
    # Target events that came over HTTP. `weight` is null unless the graph holds no time for the event.
    "writes": {"time": _TIME, "user": _TEXT, "item": _TEXT, "weight": _AMOUNT},
    "values": {"time": _TIME, "property": _TEXT, "item": _TEXT, "value": _AMOUNT},
    "merges": {"time": _TIME, "user": _TEXT, "new_user": _TEXT},
    "erasures": {"time": _TIME, "erased_user": _TEXT},  # only until the other tables are rid of them
    # `time` is the start of a day. Clicks and conversions are added here when they expire.
    "counts": {"time": _TIME, **_PAGE}
    | {"list_count": _COUNT, "click_count": _COUNT, "conversion_count": _COUNT, "value": _AMOUNT},
    "participants": {"time": _TIME, "experiment": _TEXT, "user": _TEXT, "variant": _TEXT, "list_count": _COUNT},
}


class SegmentState(StrEnum):
    NEW = "new"  # appended, and not yet summed
    FOLDED = "folded"
    DIRTY = "dirty"  # folded, and may hold rows of an erased user


class Segment(NamedTuple):
    id: str
    table: str
    state: str
    size: int  # bytes before compression
    start: float  # the range of its column `time`
    end: float
    appended: float  # when its latest row reached Neo4j, by Neo4j's clock


class Listing(NamedTuple):
    now: float  # by Neo4j's clock
    revision: list[Any]  # changes with each erasure and restore
    segments: list[Segment]  # in the order of `appended`


def build_frame(table: str, rows: Sequence[Sequence[Any]] = ()) -> pl.DataFrame:
    return pl.DataFrame(list(zip(*rows, strict=True)) or None, SCHEMAS[table], orient="col")


def lock_log(transaction: Transaction) -> State:
    """Keeps others from replacing segments until the transaction ends. Returns what `resolve_users` needs."""
    if not (rows := transaction.run(QUERIES["lock"]).value()):
        transaction.run(QUERIES["create lock"])
        rows = transaction.run(QUERIES["lock"]).value()
    if not rows:
        raise UnavailableError(_NO_STORE)
    return State(**rows[0])


def transact_log[Result](database: Database, work: Callable[[Transaction], Result]) -> Result:
    """For `work` that calls `lock_log`. The first call ever also takes the store's lock, so it is made apart."""
    database.transact(lock_log)
    return database.transact(work)


def append_batch(transaction: Transaction, writer: str, sequence: int, frames: Mapping[str, pl.DataFrame]) -> None:
    """Idempotent for one `writer` and `sequence`. The ids of the segments start with `writer`."""
    if not (claims := transaction.run(QUERIES["claim sequence"], writer=writer, sequence=sequence).value()):
        raise UnavailableError(_NO_STORE)
    for table, frame in frames.items() if claims[0] else ():
        write_segments(transaction, table, frame, id_prefix=writer)


def queue_merge(transaction: Transaction, old_id: str, new_id: str) -> None:
    write_segments(transaction, "merges", build_frame("merges", [(time.time(), old_id, new_id)]))


def queue_erasure(transaction: Transaction, ids: Iterable[str]) -> None:
    write_segments(transaction, "erasures", build_frame("erasures", [(time.time(), id) for id in ids]))


def write_segments(
    transaction: Transaction, table: str, frame: pl.DataFrame, appended: float | None = None, id_prefix: str = ""
) -> None:
    """Rows with an `appended` time come from other segments, and are folded. Any others are new."""
    if frame.is_empty():
        return
    frame = frame.select(SCHEMAS[table].keys()).cast(SCHEMAS[table])  # type: ignore[arg-type]
    state = SegmentState.NEW if appended is None else SegmentState.FOLDED
    part_count = 1 + int(frame.estimated_size()) // MAX_SEGMENT_BYTES if table == "lists" else 1
    for part in frame.iter_slices(-(-len(frame) // part_count)):
        part.write_parquet(file := BytesIO(), statistics=False)
        properties = {"id": id_prefix + uuid.uuid4().hex, "table": table, "state": state.value, "appended": appended}
        summary = {"size": frame.estimated_size() // part_count, "start": part["time"].min(), "end": part["time"].max()}
        transaction.run(QUERIES["create segment"], properties=properties | summary | {"data": file.getvalue()})


def list_segments(transaction: Transaction, states: Sequence[str] | None = None) -> Listing:
    now, revision, rows = transaction.run(QUERIES["list segments"], states=states).values()[0]
    return Listing(now, revision, [Segment(*row) for row in rows])


def iterate_frames(transaction: Transaction, segments: Iterable[Segment]) -> Iterator[pl.DataFrame]:
    """Without the log's lock, it skips a segment that was replaced since the listing."""
    for ids in batched((segment.id for segment in segments), READ_BATCH_SIZE, strict=False):
        for data in filter(None, transaction.run(QUERIES["read segments"], ids=list(ids)).value()):
            yield pl.read_parquet(BytesIO(data))


def read_table(transaction: Transaction, table: str, segments: Iterable[Segment]) -> pl.DataFrame:
    """The rows of those `segments` that belong to `table`."""
    frames = iterate_frames(transaction, (segment for segment in segments if segment.table == table))
    return pl.concat([build_frame(table), *frames])


def delete_segments(transaction: Transaction, segments: Iterable[Segment]) -> None:
    transaction.run(QUERIES["delete segments"], ids=[segment.id for segment in segments])


def set_state(transaction: Transaction, segments: Iterable[Segment], state: SegmentState) -> None:
    transaction.run(QUERIES["set state"], ids=[segment.id for segment in segments], state=state.value)


def change_revision(transaction: Transaction) -> None:
    transaction.run(QUERIES["change revision"])


def delete_idle_writers(transaction: Transaction) -> None:
    transaction.run(QUERIES["delete writers"], age=WRITER_RETENTION_SECONDS)
