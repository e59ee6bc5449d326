"""Upkeep of the impression log: summing new segments, removing erased users, and merging small segments."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, takewhile
from typing import Any

import numpy as np
import orjson
import polars as pl

from whyldr.experiments import attribution, metrics, results
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.records import identities, impressions
from whyldr.store.records.impressions import SCHEMAS, Segment, SegmentState
from whyldr.store.records.metadata import State

STEP_BYTES = 50_000_000  # of segments that one transaction replaces, before compression
MIN_COMPACTED_COUNT = 8
FULL_SEGMENT_BYTES = impressions.MAX_SEGMENT_BYTES // 3
_USER_COLUMNS = {table: sorted(schema.keys() & {"user", "list_user", "new_user"}) for table, schema in SCHEMAS.items()}
_REDUCERS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "clicks": attribution.deduplicate_clicks,
    "counts": metrics.sum_counts,
    "participants": results.sum_participants,
}


def fold_log(database: Database, min_age: float = 0) -> None:
    """Sums the segments that were appended at least `min_age` seconds ago, and applies the erasures among them."""
    now, _, segments = database.transact(
        partial(impressions.list_segments, states=[SegmentState.NEW, SegmentState.DIRTY])
    )
    has_work = bool(segments)
    while has_work:
        has_work = impressions.transact_log(database, partial(_run_fold_step, end_time=now - min_age))


def read_tables(database: Database, *tables: str) -> dict[str, pl.DataFrame]:
    """All at one instant."""

    def read(transaction: Transaction) -> dict[str, pl.DataFrame]:
        segments = list_locked_segments(transaction)
        return {table: impressions.read_table(transaction, table, segments) for table in tables}

    return impressions.transact_log(database, read)


def list_locked_segments(transaction: Transaction) -> list[Segment]:
    impressions.lock_log(transaction)
    return impressions.list_segments(transaction).segments


def replace_segments(transaction: Transaction, segments: Sequence[Segment], frame: pl.DataFrame) -> None:
    """The `segments` are of one table."""
    impressions.delete_segments(transaction, segments)
    impressions.write_segments(transaction, segments[0].table, frame, max(segment.appended for segment in segments))


def list_logged_users(database: Database) -> list[str]:
    def read(transaction: Transaction) -> list[str]:
        frames = _iterate_personal_frames(transaction, list_locked_segments(transaction))
        return list({user for segment, frame in frames for user in _iterate_users(segment.table, frame)})

    return impressions.transact_log(database, read)


def export_logged_user(database: Database, id: str) -> dict[str, list[Any]]:
    """What the log holds about a user, also under the ids that were merged into theirs."""

    def read(transaction: Transaction) -> dict[str, list[Any]]:
        segments = list_locked_segments(transaction)
        ids = _list_aliases(transaction, segments, pl.Series([id]))
        frames = {table: [impressions.build_frame(table)] for table in SCHEMAS}
        for segment, frame in _iterate_personal_frames(transaction, segments):
            frames[segment.table].append(frame.filter(pl.col("user").is_in(ids)))
        tables = {
            table: pl.concat(parts).rename({"id": "recommendation_id"}, strict=False) for table, parts in frames.items()
        }
        lists = tables["lists"].drop("length").sort("time").to_dicts()
        clicks = pl.concat([tables["clicks"], tables["pending_clicks"]], how="diagonal").sort("click_time")
        clicks = clicks.unique(["recommendation_id", "item"], keep="first", maintain_order=True)
        return {
            "lists": [row | {"items": orjson.loads(row["items"])} for row in lists],
            "clicks": clicks.select("recommendation_id", "user", "item", time="click_time").to_dicts(),
            "experiments": results.sum_participants(tables["participants"]).sort("time").to_dicts(),
        }

    fold_log(database)
    return impressions.transact_log(database, read)


def _run_fold_step(transaction: Transaction, end_time: float) -> bool:
    """Whether another step is needed."""
    state = impressions.lock_log(transaction)
    segments = impressions.list_segments(transaction).segments
    new = [segment for segment in segments if segment.state == SegmentState.NEW and segment.appended <= end_time]
    folded = [segment for segment in segments if segment.state != SegmentState.NEW]
    if new:
        _fold_segments(transaction, _limit_size(new), folded, state)
    elif erasure_segments := [segment for segment in folded if segment.table == "erasures"]:
        _remove_erased_users(transaction, erasure_segments, segments)
    else:
        return any(_compact_table(transaction, table, folded) for table in SCHEMAS)
    return True


def _fold_segments(transaction: Transaction, new: list[Segment], folded: list[Segment], state: State) -> None:
    def resolve_users(table: str, frame: pl.DataFrame) -> pl.DataFrame:
        """Without the rows of erased users, and with the current id in place of a merged one."""
        if not (users := identities.resolve_users(transaction, state, _iterate_users(table, frame))):
            return frame
        frame = frame.remove(_has_user(table, [id for id, user in users.items() if user is None]))
        return frame.with_columns(pl.col(_USER_COLUMNS[table]).replace(users))

    tables = {table: impressions.read_table(transaction, table, new) for table in SCHEMAS}
    tables |= {table: resolve_users(table, tables[table]) for table in ("lists", "pending_clicks", "writes")}
    lists, new_clicks = tables["lists"], tables["pending_clicks"]
    tables["counts"] = metrics.count_lists(lists)
    participants = lists.filter(pl.col("experiment").is_not_null()).with_columns(list_count=1)
    tables["participants"] = results.sum_participants(participants)

    # A click and its list arrive in either order.
    early_clicks = impressions.read_table(transaction, "pending_clicks", _select_covering(folded, lists["time"]))
    clicks = [attribution.match_clicks(pl.concat([early_clicks, new_clicks]), lists)]
    list_segments = [segment for segment in _select_covering(folded, new_clicks["time"]) if segment.table == "lists"]
    for frame in impressions.iterate_frames(transaction, list_segments):
        clicks.append(attribution.match_clicks(new_clicks, frame))
    tables["clicks"] = resolve_users("clicks", pl.concat(clicks))
    tables["pending_clicks"] = new_clicks.join(tables["clicks"], ["id", "item"], "anti")

    impressions.delete_segments(transaction, new)
    for table, frame in tables.items():
        impressions.write_segments(transaction, table, frame, new[-1].appended)
    if len(tables["erasures"]):
        segments = impressions.list_segments(transaction, [SegmentState.FOLDED]).segments
        # The segments of erasures too, so that `fold_log` resumes until they are deleted.
        dirty = (segment for segment in segments if _USER_COLUMNS[segment.table] or segment.table == "erasures")
        impressions.set_state(transaction, dirty, SegmentState.DIRTY)


def _remove_erased_users(transaction: Transaction, erasure_segments: list[Segment], segments: list[Segment]) -> None:
    """From some of the dirty segments. The merges go last, as they name the other ids of those users."""
    erased_users = impressions.read_table(transaction, "erasures", erasure_segments)["erased_user"]
    ids = _list_aliases(transaction, segments, erased_users)
    dirty = [segment for segment in segments if segment.state == SegmentState.DIRTY and _USER_COLUMNS[segment.table]]
    batch = _limit_size([segment for segment in dirty if segment.table != "merges"])
    impressions.set_state(transaction, batch or dirty, SegmentState.FOLDED)
    for segment, frame in _iterate_personal_frames(transaction, batch or dirty):
        if len(removed := frame.filter(is_erased := _has_user(segment.table, ids))):
            replace_segments(transaction, [segment], frame.remove(is_erased))
            if segment.table == "lists":
                impressions.write_segments(transaction, "counts", metrics.count_lists(removed, -1), segment.appended)
    if not batch:
        impressions.delete_segments(transaction, erasure_segments)
        impressions.change_revision(transaction)


def _compact_table(transaction: Transaction, table: str, folded: list[Segment]) -> bool:
    """Merges the smaller segments, until each is larger than all smaller ones together. Returns whether it did."""
    segments = sorted((segment for segment in folded if segment.table == table), key=lambda segment: segment.size)
    segments = [segment for segment in segments if table != "lists" or segment.size < FULL_SEGMENT_BYTES]
    totals = list(accumulate(segment.size for segment in segments))
    count = max((index + 1 for index, segment in enumerate(segments) if totals[index] >= 2 * segment.size), default=0)
    # Few segments are merged only where that shrinks a large table.
    if count < MIN_COMPACTED_COUNT and not (count and table in _REDUCERS and totals[count - 1] > FULL_SEGMENT_BYTES):
        return False
    frame = impressions.read_table(transaction, table, segments[:count])
    replace_segments(transaction, segments[:count], _REDUCERS.get(table, lambda rows: rows.sort("time"))(frame))
    return True


def _limit_size(segments: list[Segment]) -> list[Segment]:
    sizes = accumulate(segment.size for segment in segments)
    return segments[: 1 + len(list(takewhile(lambda size: size < STEP_BYTES, sizes)))]


def _select_covering(segments: list[Segment], times: pl.Series) -> list[Segment]:
    """Those whose range has any of the `times`, which a list's id rounds to a millisecond."""
    sorted_times = np.sort(times.to_numpy())
    return [
        segment
        for segment in segments
        if sorted_times.searchsorted(segment.start - 0.002) < sorted_times.searchsorted(segment.end + 0.002)
    ]


def _iterate_personal_frames(
    transaction: Transaction, segments: Iterable[Segment]
) -> Iterator[tuple[Segment, pl.DataFrame]]:
    for segment in segments:
        if _USER_COLUMNS[segment.table]:
            yield segment, impressions.read_table(transaction, segment.table, [segment])


def _list_aliases(transaction: Transaction, segments: list[Segment], users: pl.Series) -> list[str]:
    merges = attribution.resolve_merges(impressions.read_table(transaction, "merges", segments))
    return attribution.list_aliases(users, merges)


def _iterate_users(table: str, frame: pl.DataFrame) -> Iterator[str]:
    for column in _USER_COLUMNS[table]:
        yield from frame[column].drop_nulls().unique().to_list()


def _has_user(table: str, users: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(_USER_COLUMNS[table]).is_in(users))
