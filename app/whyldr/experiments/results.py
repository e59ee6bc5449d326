"""An experiment's result, from its participants, their clicks and their target events."""

from typing import Any

import polars as pl

from whyldr.experiments.attribution import DAY_SECONDS
from whyldr.experiments.definitions import Experiment
from whyldr.experiments.metrics import format_day
from whyldr.experiments.statistics import ERROR_RATE, Moments, compare_variants

METRIC_COLUMNS = {"clicks": "click_count", "conversions": "conversion_count", "value": "value"}
_DAY = (pl.col("time") // DAY_SECONDS).cast(pl.Int64).alias("day")
_PARTICIPANT_SUMS = pl.col("time").min(), pl.col("variant").min_by("time"), pl.col("list_count").sum()


def sum_participants(participants: pl.DataFrame) -> pl.DataFrame:
    """A row for each experiment and user, with the time and variant of their first list."""
    return participants.group_by("experiment", "user").agg(_PARTICIPANT_SUMS)


def compute_result(
    experiment: Experiment, participants: pl.DataFrame, clicks: pl.DataFrame, events: pl.DataFrame, end_time: float
) -> dict[str, Any]:
    """`participants` and `clicks` are the experiment's own. `events` are anyone's target events, with their values."""
    # Sorted 64-bit hashes group several times faster than text, and a million users collide once in 30 million runs.
    user_hash = pl.col("user").hash()
    participants = participants.select(user_hash, "time", "variant", "list_count").sort("user")
    participants = participants.group_by("user").agg(_PARTICIPANT_SUMS)
    outcomes = pl.concat(
        [
            clicks.select(time=pl.max_horizontal("time", "click_time"), user="list_user", click_count=1),
            events.select("time", "user", "value", conversion_count=1),
        ],
        how="diagonal",
    ).with_columns(user_hash)
    outcomes = outcomes.join(participants.select("user", "variant", first_time="time"), "user")
    outcomes = outcomes.filter(pl.col("time").is_between("first_time", end_time)).fill_null(0)
    user_sums = participants.group_by("variant").agg(pl.col("list_count").sum(), user_count=pl.len())
    outcome_sums = outcomes.group_by("variant").agg(pl.col(METRIC_COLUMNS.values()).sum())
    sums = pl.DataFrame({"variant": list(experiment.variants)})
    for frame in (user_sums, outcome_sums):
        sums = sums.join(frame, "variant", "left", maintain_order="left").fill_null(0)
    rates = {f"{name}_per_user": pl.col(column) / pl.col("user_count") for name, column in METRIC_COLUMNS.items()}
    variants = sums.with_columns(**rates).fill_nan(0).rows_by_key("variant", named=True, unique=True)

    outcomes = outcomes.select(_DAY, "user", "variant", amount=pl.col(METRIC_COLUMNS[experiment.metric]))
    for day, moments in _accumulate_moments(experiment, participants, outcomes, end_time).items():
        comparison = compare_variants(moments, experiment.shares)
        for index, variant in enumerate(variants.values()):
            variant |= (estimate := {"lift": comparison.lifts[index], "interval": comparison.intervals[index]})
            variant.setdefault("by_day", []).append({"day": day, "user_count": moments[index].user_count} | estimate)
    winner = None if comparison.winner is None else list(variants)[comparison.winner]
    result = {"variants": variants, "winner": winner, "sample_ratio_mismatch": comparison.has_mismatch}
    return result | {"summary": _write_summary(experiment, variants, winner, comparison.has_mismatch)}


def _accumulate_moments(
    experiment: Experiment, participants: pl.DataFrame, outcomes: pl.DataFrame, end_time: float
) -> dict[str, list[Moments]]:
    """Each variant's moments up to the end of each day."""
    amount = pl.col("amount").cast(pl.Float64)
    by_user = outcomes.filter(amount != 0).group_by("user", "variant", "day").agg(amount.sum()).sort("day")
    by_user = by_user.with_columns(user_total=amount.cum_sum().over("user"))
    # A user's squared total grows by t² − (t − a)² on a day that adds a to it and ends at t.
    increments = by_user.group_by("variant", "day").agg(
        total=amount.sum(), square_total=(amount * (2 * pl.col("user_total") - amount)).sum()
    )
    arrivals = participants.group_by("variant", _DAY).agg(user_count=pl.len())
    first_day, last_day = int(experiment.started // DAY_SECONDS), int(end_time // DAY_SECONDS)
    days = pl.DataFrame({"day": range(first_day, max(first_day, last_day) + 1)})
    grid = days.join(pl.DataFrame({"variant": list(experiment.variants)}), how="cross", maintain_order="left_right")
    changes = pl.concat([arrivals, increments], how="diagonal")
    changes = changes.group_by("variant", pl.col("day").clip(first_day, max(first_day, last_day))).sum()
    grid = grid.join(changes, ["variant", "day"], "left", maintain_order="left").fill_null(0)
    grid = grid.select(format_day(pl.col("day") * DAY_SECONDS), pl.col(Moments._fields).cum_sum().over("variant"))
    return {day: [Moments(*row) for row in rows] for day, rows in grid.rows_by_key("day").items()}


def _write_summary(experiment: Experiment, variants: dict[str, Any], winner: str | None, has_mismatch: bool) -> str:
    if has_mismatch:
        counts = ", ".join(f"{variant['user_count']:,} in {name}" for name, variant in variants.items())
        return f"The numbers of users ({counts}) do not fit the variants' shares, so this result cannot be trusted."
    if not (user_count := sum(variant["user_count"] for variant in variants.values())):
        return "Nothing is known yet, as no user has been shown a list."
    control, *others = variants
    name = winner if winner in others else max(others, key=lambda name: variants[name][f"{experiment.metric}_per_user"])
    verdict = f"{winner} wins" if winner else "No variant wins so far" if not experiment.stopped else "No variant won"
    verdict += f", with {user_count:,} {'user' if user_count == 1 else 'users'}"
    if not variants[name]["interval"]:
        return f"{verdict}: there is too little data to estimate the lift in {experiment.metric} per user."
    lifts, baseline = [variants[name]["lift"], *variants[name]["interval"]], control
    if experiment.variants[name].holdout and lifts[1] > -1:  # what matters is the gain over the holdout
        name, baseline, lifts = control, name, [1 / (1 + lifts[index]) - 1 for index in (0, 2, 1)]
    lift, low, high = lifts
    direction = "more" if lift >= 0 else "less" if experiment.metric == "value" else "fewer"
    return (
        f"{verdict}: {name} gets {abs(lift):,.1%} {direction} {experiment.metric} per user than {baseline}, "
        f"and the true difference is between {low:+,.1%} and {high:+,.1%} with {1 - ERROR_RATE:.0%} confidence."
    )
