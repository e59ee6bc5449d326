"""How the rows of a pair become its events. Files, frames, HTTP writes and parallel relationships all use this."""

from collections.abc import Iterator

import polars as pl

from whyldr.schema.schema import Relation

PAIR = ["source", "target"]
EVENT_KEY = [*PAIR, "time", "basket"]
EVENT_SCHEMA = pl.Schema(
    {"source": pl.String, "target": pl.String, "weight": pl.Float64, "time": pl.Int64, "basket": pl.String}
)
PARTITION_ROWS = 500_000  # grouping takes several times the memory of its rows

_weight, _time, _basket = pl.col("weight"), pl.col("time"), pl.col("basket")
_stored_weight, _stored_time = pl.col("weight_stored"), pl.col("time_stored")


def merge_events(
    relation: Relation,
    rows: pl.DataFrame,
    stored: pl.DataFrame | None = None,
    arrival_time: int | None = None,
    *,
    are_stored: bool = False,
) -> pl.DataFrame:
    """The events of the pairs in `rows`, which are one load or batch. A missing value is null, never NaN.

    With no `stored`, the result has the columns of `rows`: `source`, `target`, and any of `weight`, `time` and
    `basket`. `stored` is an earlier result with every column of `EVENT_SCHEMA`. The result is then all events of
    the pairs that `rows` change. `arrival_time` marks a live write, as opposed to a load. `are_stored` says
    that `rows` were read from the graph, where an event with no time stays one of its own.
    """
    events = pl.concat(_merge_rows(relation, part, fill_times=not are_stored) for part in partition_by_pair(rows))
    if stored is None:
        return events
    events = pl.concat([EVENT_SCHEMA.to_frame(), events], how="diagonal_relaxed")
    default_time = pl.lit(arrival_time if relation.timed else None, pl.Int64)
    if stored.is_empty():
        return events.with_columns(_time.fill_null(default_time))
    stored = stored.join(events, PAIR, "semi")
    if relation.rating:
        return _replace_ratings(events, stored, default_time)
    is_total = (_time.is_null() & _basket.is_null()).all().over(PAIR)
    results = [EVENT_SCHEMA.to_frame()]
    for (are_totals,), part in events.group_by(is_total.alias("is_total"), maintain_order=True):
        if are_totals:
            results.append(_replace_totals(part, stored, default_time))
        else:
            results.append(_upsert_events(part, stored.join(part, PAIR, "semi"), default_time, arrival_time is None))
    return pl.concat(results)


def partition_by_pair(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Parts of about `PARTITION_ROWS`. A pair's rows, in either direction, stay in one part and keep their order."""
    if len(rows) <= PARTITION_ROWS:
        yield rows
        return
    source, target = (rows[end].hash() // 2 for end in PAIR)
    parts = ((source + target) % (len(rows) // PARTITION_ROWS + 1)).cast(pl.UInt32).to_frame("part")
    for indices in parts.with_row_index().group_by("part").agg("index").sort("part")["index"]:
        yield rows[indices]


def sort_into_batches(events: pl.DataFrame, row_count: int) -> Iterator[pl.DataFrame]:
    """Sorted by `EVENT_KEY`. A batch exceeds `row_count` only to keep a pair's events together."""
    events = events.sort(pl.selectors.by_name(EVENT_KEY, require_all=False))
    is_new_pair = pl.any_horizontal(pl.col(PAIR) != pl.col(PAIR).shift()).fill_null(True)
    pair_numbers, start = events.select(is_new_pair.cum_sum()).to_series(), 0
    while start < len(events):
        end = pair_numbers.search_sorted(pair_numbers[min(start + row_count, len(events)) - 1], "right")
        yield events[start:end]
        start = end


def _merge_rows(relation: Relation, rows: pl.DataFrame, fill_times: bool) -> pl.DataFrame:
    columns, is_reversed = rows.columns, pl.col("source") > pl.col("target")
    if relation.symmetric:
        rows = rows.with_columns(
            source=pl.min_horizontal(PAIR), target=pl.max_horizontal(PAIR), is_reversed=is_reversed
        )
    if len(rows) < 2 or rows.select(pl.struct(PAIR).n_unique()).item() == len(rows):
        return rows.select(columns)
    # A row with no time joins the latest of its basket, or else of its pair.
    if fill_times and "time" in columns and rows["time"].has_nulls():
        groups = [[*PAIR, "basket"], PAIR] if "basket" in columns else [PAIR]
        rows = rows.with_columns(pl.coalesce(_time, *(_time.max().over(group) for group in groups)))
    if relation.rating:
        order = [key for name, key in (("weight", _weight.is_not_null()), ("time", _time)) if name in columns]
        rows = rows.with_row_index().sort(*order, "index").unique(PAIR, keep="last")
        return rows.sort("index").select(columns)
    key = [name for name in EVENT_KEY if name in columns]
    if "weight" not in columns:
        return rows.select(columns).unique(maintain_order=True)
    # Summed as a list, in the rows' order: threads would round differently from run to run.
    total: pl.Expr = pl.when(_weight.count() > 0).then(_weight.implode().list.sum())
    if relation.symmetric:  # rows in both directions state one event twice
        rows, total = rows.group_by(*key, "is_reversed", maintain_order=True).agg(total), _weight.max()
    return rows.group_by(key, maintain_order=True).agg(total).select(columns)


def _replace_ratings(ratings: pl.DataFrame, stored: pl.DataFrame, default_time: pl.Expr) -> pl.DataFrame:
    """The latest holds. A row with no rating only marks a new pair as seen."""
    is_stale = (_time < _stored_time).fill_null(False) & _stored_weight.is_not_null()
    differs = _weight.ne_missing(_stored_weight) | (_time.is_not_null() & _time.ne_missing(_stored_time))
    return _replace_pairs(ratings, stored, _weight.is_not_null() & differs & ~is_stale, default_time)


def _replace_totals(totals: pl.DataFrame, stored: pl.DataFrame, default_time: pl.Expr) -> pl.DataFrame:
    """A weight with no time or basket is the pair's total, so another total replaces all of its events."""
    stored_totals = stored.group_by(PAIR).agg(_weight.fill_null(1).sum(), _time.max())
    return _replace_pairs(totals, stored_totals, ~_weight.is_close(_stored_weight, rel_tol=1e-12), default_time)


def _replace_pairs(
    events: pl.DataFrame, stored: pl.DataFrame, is_changed: pl.Expr, default_time: pl.Expr
) -> pl.DataFrame:
    """Both frames have one row a pair."""
    joined = events.join(stored.with_columns(is_stored=True), PAIR, "left", suffix="_stored", maintain_order="left")
    changed = joined.filter(pl.col("is_stored").is_null() | is_changed)
    return changed.with_columns(_time.fill_null(pl.max_horizontal(_stored_time, default_time))).select(*EVENT_SCHEMA)


def _upsert_events(events: pl.DataFrame, stored: pl.DataFrame, default_time: pl.Expr, is_load: bool) -> pl.DataFrame:
    """Each event replaces the stored one with its time and basket, or else is added."""
    retained = _drop_reloaded(stored, events) if is_load else stored
    if events["time"].has_nulls():  # the basket identifies the event, so that a retry is harmless
        baskets = stored.group_by(*PAIR, "basket").agg(_time.max(), is_stored=True)
        events = events.join(baskets, [*PAIR, "basket"], "left", suffix="_stored", nulls_equal=True)
        events = events.with_columns(_time.fill_null(pl.when("is_stored").then(_stored_time).otherwise(default_time)))
    events = events.join(stored, EVENT_KEY, "left", suffix="_stored", nulls_equal=True)
    events = events.with_columns(_weight.fill_null(_stored_weight)).select(*EVENT_SCHEMA)
    events = pl.concat([retained.join(events, EVENT_KEY, "anti", nulls_equal=True), events])
    both = pl.concat([events, stored])
    return events.join(both.filter(both.is_unique()), PAIR, "semi").sort(EVENT_KEY)


def _drop_reloaded(stored: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Without what `events` state again, as when a table is reloaded with `time` or `basket_id` added or removed."""
    # An event with no basket stands for all baskets of its time.
    times = events.group_by(*PAIR, "time").agg(has_no_basket=_basket.has_nulls())
    is_restated = pl.col("has_no_basket").is_not_null() & (pl.col("has_no_basket") | _basket.is_null())
    # A total is replaced by events that add up to it, and a pair with no weight by any positive event.
    totals = events.group_by(PAIR).agg(total=_weight.sum(), is_positive=(_weight.fill_null(1) > 0).any())
    is_itemized = (
        _time.is_null() & _basket.is_null() & _weight.is_close(pl.col("total")).fill_null(pl.col("is_positive"))
    )
    joined = stored.join(times, [*PAIR, "time"], "left").join(totals, PAIR)
    return joined.filter(~is_restated & ~is_itemized).select(*EVENT_SCHEMA)
