"""How the rows of a table become events, for whole frames. `pairs.py` then merges those with the stored ones."""

from collections.abc import Iterator

import polars as pl

from whyldr.schema.schema import Relation

PAIR = ["source", "target"]
EVENT_KEY = [*PAIR, "time", "basket"]
EVENT_SCHEMA = pl.Schema(
    {"source": pl.String, "target": pl.String, "weight": pl.Float64, "time": pl.Float64, "basket": pl.String}
)
PARTITION_ROWS = 500_000  # grouping takes several times the memory of its rows

_weight, _time, _basket = pl.col("weight"), pl.col("time"), pl.col("basket")


def merge_events(relation: Relation, rows: pl.DataFrame, *, are_stored: bool = False) -> pl.DataFrame:
    """A row an event, with the columns of `rows`: `source`, `target`, and any of `weight`, `time` and `basket`.

    A missing value is null, never NaN. `are_stored` says that `rows` were read from the graph, where an event with no
    time stays one of its own.
    """
    return pl.concat(_merge_rows(relation, part, fill_times=not are_stored) for part in partition_by_pair(rows))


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
