"""Attribution, metrics and results, on frames."""

import numpy as np
import orjson
import polars as pl
import pytest
from whyldr.experiments import attribution, metrics, results
from whyldr.experiments.attribution import DAY_SECONDS
from whyldr.experiments.definitions import Experiment
from whyldr.experiments.statistics import Moments, compare_variants
from whyldr.store.records.impressions import build_frame

START = 20_000.0 * DAY_SECONDS  # 2024-10-04


def build_lists(*pages):
    """Each page is its day, id, offset and items."""
    rows = [
        (START + day * DAY_SECONDS, id, "ann", "home", offset, len(items), orjson.dumps(items), 1, None, None)
        for day, id, offset, items in pages
    ]
    return build_frame("lists", rows)


def build_clicks(lists, *clicks):
    """Each click is its day, list id and item."""
    pending = build_frame(
        "pending_clicks", [(0, id, "ann", item, START + day * DAY_SECONDS) for day, id, item in clicks]
    )
    return attribution.deduplicate_clicks(attribution.match_clicks(pending, lists))


def build_events(*events, prices=()):
    """Each event is its day, user, item and weight. Each price is its day, item and value."""
    frame = build_frame("writes", [(START + day * DAY_SECONDS, *rest) for day, *rest in events])
    history = build_frame("values", [(START + day * DAY_SECONDS, "price", *rest) for day, *rest in prices])
    return attribution.add_values(frame, history)


def test_a_list_id_holds_its_time():
    assert attribution.parse_list_time(attribution.create_list_id(START + 0.1234)) == pytest.approx(
        START + 0.123, abs=1e-6
    )
    assert [attribution.parse_list_time(text) for text in ("", "abc", "z" * 24)] == [None] * 3


def test_a_click_needs_its_item_in_its_list_and_counts_once():
    lists = build_lists((0, "first", 0, ["a", 'b"\n']), (0, "second", 2, ["c"]), (0, "empty", 0, []))
    clicks = [(2, "first", 'b"\n'), (1, "first", 'b"\n'), (1, "first", "c"), (3, "second", "c"), (1, "unknown", "a")]
    matched = build_clicks(lists, *clicks, (1, "empty", "a"))
    expected = [("first", 2, START + DAY_SECONDS), ("second", 3, START + 3 * DAY_SECONDS)]
    assert matched.select("id", "position", "click_time").rows() == expected


def test_a_conversion_goes_to_the_last_click_of_seven_days_at_the_price_of_its_time():
    lists = build_lists((0, "old", 0, ["a", "b"]), (2, "new", 0, ["b", "a"]))
    clicks = build_clicks(lists, (0.5, "old", "a"), (2.5, "new", "a"), (0.5, "old", "b"))
    events = build_events(
        (0.2, "ann", "a", 1),  # before any click
        (1, "ann", "a", 2),
        (9.4, "ann", "a", 1),
        (7.6, "ann", "b", 1),  # too late
        (1, "bo", "a", 1),
        prices=[(1.5, "a", 10), (5, "a", 15), (10, "a", 99)],
    )
    counts = pl.concat([metrics.count_lists(lists), metrics.count_clicks(attribution.add_conversions(clicks, events))])
    summary = metrics.summarize_counts(counts)
    assert [summary[name] for name in (*metrics.SUMS, "click_rate")] == [2, 3, 2, 35, 1.5]
    assert [(row["day"], row["click_count"], row["value"]) for row in summary["by_day"]] == [
        ("2024-10-04", 2, 20),
        ("2024-10-06", 1, 15),
    ]
    assert [(row["position"], row["list_count"], row["click_count"]) for row in summary["by_position"]] == [
        (1, 2, 1),
        (2, 2, 2),
    ]


def test_no_lists_give_zeros():
    summary = metrics.summarize_counts(build_frame("counts"))
    assert not any(summary.values()) and len(summary) == 9


def test_merges_follow_chains():
    merges = attribution.resolve_merges(
        build_frame("merges", [(1, "a", "b"), (2, "b", "c"), (3, "c", "d"), (4, "x", "y")])
    )
    assert dict(merges.rows()) == {"a": "d", "b": "d", "c": "d", "x": "y"}
    assert sorted(attribution.list_aliases(pl.Series(["b"]), merges)) == ["a", "b", "c", "d"]


def simulate_traffic(experiment, user_count, click_probabilities):
    """Users buy alike in every variant. A variant's probability is that of a click just before a purchase."""
    random, users = np.random.default_rng(0), pl.Series([f"user-{index}" for index in range(user_count)])
    participants = pl.DataFrame({"time": START + random.uniform(0, 5 * DAY_SECONDS, user_count), "user": users})
    variants = pl.Series(map(experiment.assign_variant, users))
    participants = participants.with_columns(experiment=pl.lit(experiment.name), variant=variants, list_count=1)
    purchases = participants[np.repeat(np.arange(user_count), random.poisson(random.lognormal(-1, 1, user_count)))]
    times = START + random.uniform(0, 10 * DAY_SECONDS, len(purchases))
    purchases = purchases.with_columns(first_time="time", time=times, value=random.integers(1, 50, len(times)) * 1.0)
    is_clicked = random.random(len(purchases)) < purchases["variant"].replace_strict(click_probabilities).to_numpy()
    clicks = purchases.filter(is_clicked, pl.col("time") > pl.col("first_time"))
    return participants, clicks.select("time", click_time="time", list_user="user"), purchases


def compute_result(metric, variants, click_probabilities, user_count=5_000):
    experiment = Experiment(name="test", scenario="home", metric=metric, variants=variants, started=START)
    participants, clicks, purchases = simulate_traffic(experiment, user_count, click_probabilities)
    result = results.compute_result(experiment, participants, clicks, purchases, START + 9.99999 * DAY_SECONDS)
    return result, participants, purchases


def test_taking_credit_for_purchases_wins_on_clicks_and_not_on_conversions():
    arguments = {"a": {}, "b": {}}, {"a": 0.1, "b": 0.9}
    assert compute_result("clicks", *arguments)[0]["winner"] == "b"
    result = compute_result("conversions", *arguments)[0]
    low, high = result["variants"]["b"]["interval"]
    assert result["winner"] is None and low < 0 < high
    assert result["summary"].startswith("No variant wins so far, with 5,000 users: b gets ")


def test_each_day_equals_a_count_of_the_data_up_to_its_end():
    result, participants, purchases = compute_result("value", {"a": {}, "b": {}}, {"a": 0.1, "b": 0.1})
    days = result["variants"]["b"]["by_day"]
    assert len(days) == 10
    for index, day in enumerate(days):
        is_past, moments = pl.col("time") < START + (index + 1) * DAY_SECONDS, []
        for name in "ab":
            counted = purchases.filter(is_past, pl.col("time") >= pl.col("first_time"), variant=name)
            totals = counted.group_by("user").agg(pl.col("value").sum())["value"]
            moments.append(Moments(len(participants.filter(is_past, variant=name)), totals.sum(), (totals**2).sum()))
        expected = compare_variants(moments, [0.5, 0.5])
        assert day["user_count"] == moments[1].user_count
        assert (day["lift"], *day["interval"]) == pytest.approx((expected.lifts[1], *expected.intervals[1]))
    assert result["variants"]["b"]["value_per_user"] == pytest.approx(moments[1].total / moments[1].user_count)


def test_the_summary_of_a_holdout_gives_the_gain_over_it():
    variants = {"whyldr": {}, "bestsellers": {"holdout": True}}
    result = compute_result("clicks", variants, {"whyldr": 0.8, "bestsellers": 0.4})[0]
    gain = result["variants"]["whyldr"]["clicks_per_user"] / result["variants"]["bestsellers"]["clicks_per_user"] - 1
    assert (
        f"whyldr wins, with 5,000 users: whyldr gets {gain:.1%} more clicks per user than bestsellers"
        in result["summary"]
    )


def test_an_experiment_with_no_users_says_so():
    experiment = Experiment(name="test", scenario="home", variants={"a": {}, "b": {}}, started=START)
    result = results.compute_result(
        experiment, build_frame("participants"), build_frame("clicks"), build_events(), START
    )
    assert result["summary"].startswith("Nothing is known yet") and result["winner"] is None
    assert result["variants"]["b"]["by_day"] == [{"day": "2024-10-04", "user_count": 0, "lift": None, "interval": None}]
