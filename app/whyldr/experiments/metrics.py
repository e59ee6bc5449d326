"""A scenario's lists, clicks, conversions and value. A click and its conversions count on the day of its list."""

from typing import Any

import polars as pl

from whyldr.experiments.attribution import DAY_SECONDS

SUMS = ("list_count", "click_count", "conversion_count", "value")
_RATES = {"click_rate": "click_count", "conversion_rate": "conversion_count", "value_per_list": "value"}
_DAY_START = pl.col("time") // DAY_SECONDS * DAY_SECONDS


def count_lists(lists: pl.DataFrame, sign: int = 1) -> pl.DataFrame:
    """As rows of the table `counts`. A `sign` of -1 takes them back."""
    return sum_counts(lists.with_columns(list_count=sign, click_count=0, conversion_count=0, value=0.0))


def count_clicks(clicks: pl.DataFrame) -> pl.DataFrame:
    """The result of `add_conversions`, as rows of the table `counts`."""
    return sum_counts(clicks.with_columns(offset=pl.col("position") - 1, length=1, list_count=0, click_count=1))


def sum_counts(counts: pl.DataFrame) -> pl.DataFrame:
    sums = counts.group_by(_DAY_START, "scenario", "offset", "length").agg(pl.col(SUMS).sum())
    return sums.filter(pl.any_horizontal(pl.col(SUMS) != 0)).cast({pl.Int32: pl.Int64})


def summarize_counts(counts: pl.DataFrame) -> dict[str, Any]:
    """The sums and their rates: in all, `by_day` and `by_position`."""
    counts, sums = sum_counts(counts), pl.col(SUMS).sum()
    rates = {name: (pl.col(column) / pl.col("list_count")).fill_nan(0) for name, column in _RATES.items()}
    pages = counts.filter(pl.col("length") > 0).group_by("offset", "length").agg(sums)
    positions = pages.with_columns(position=pl.col("offset") + pl.int_ranges(1, pl.col("length") + 1))
    groups = {"day": counts.with_columns(day=format_day(pl.col("time"))), "position": positions.explode("position")}
    return counts.select(sums).with_columns(**rates).row(0, named=True) | {
        f"by_{key}": frame.group_by(key).agg(sums).sort(key).with_columns(**rates).to_dicts()
        for key, frame in groups.items()
    }


def format_day(time: pl.Expr) -> pl.Expr:
    return (time // DAY_SECONDS).cast(pl.Int32).cast(pl.Date).cast(pl.String)
