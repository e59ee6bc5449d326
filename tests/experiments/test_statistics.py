"""Seeded simulations of experiments that are looked at every day."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from whyldr.experiments.definitions import Experiment
from whyldr.experiments.statistics import Moments, bound_lift, compare_variants, has_ratio_mismatch

DAY_COUNT = 30


def simulate_variant(random, daily_user_count, lift=0.0, has_prices=False):
    """Moments after each day. Users' rates are log-normal, and earlier users keep coming back."""
    rates = 0.1 * (1 + lift) * random.lognormal(0, 1.5, DAY_COUNT * daily_user_count)
    arrival_days = np.arange(len(rates)) // daily_user_count
    users = np.repeat(np.arange(len(rates)), random.poisson(rates))
    days = arrival_days[users] + random.geometric(0.2, len(users)) - 1
    amounts = random.lognormal(3, 1, len(users)) if has_prices else np.ones(len(users))
    indices = np.unique(users, return_inverse=True)[1]
    totals = np.zeros((max(days.max(initial=0) + 1, DAY_COUNT), len(users) and indices.max() + 1))
    np.add.at(totals, (days, indices), amounts)
    totals = totals[:DAY_COUNT].cumsum(axis=0)
    user_counts = daily_user_count * np.arange(1, DAY_COUNT + 1)
    columns = user_counts, totals.sum(axis=1), (totals**2).sum(axis=1)
    return [Moments(*row) for row in np.transpose(columns).tolist()]


def simulate_looks(random, daily_user_counts, lifts=None, has_prices=False):
    lifts, shares = lifts or [0] * len(daily_user_counts), np.divide(daily_user_counts, sum(daily_user_counts)).tolist()
    variants = [simulate_variant(random, *pair, has_prices) for pair in zip(daily_user_counts, lifts, strict=True)]
    return [compare_variants(moments, shares) for moments in zip(*variants, strict=True)]


@pytest.mark.parametrize(
    ("daily_user_counts", "has_prices", "run_count"),
    [((100, 100), False, 1000), ((180, 20), True, 300), ((50, 50, 50, 50), True, 200)],
)
def test_equal_variants_rarely_get_a_winner(daily_user_counts, has_prices, run_count):
    random = np.random.default_rng(0)
    runs = (simulate_looks(random, daily_user_counts, has_prices=has_prices) for _ in range(run_count))
    false_count = sum(any(look.winner is not None for look in looks) for looks in runs)
    print(f"{false_count} of {run_count} runs named a winner")
    assert false_count <= 0.05 * run_count


def test_a_planted_lift_is_found_and_stays_inside_its_interval():
    random = np.random.default_rng(1)
    runs = [simulate_looks(random, (3000, 3000), (0, 0.1)) for _ in range(20)]
    found_count = sum(looks[-1].winner == 1 for looks in runs)
    covered_count = sum(all(look.intervals[1][0] < 0.1 < look.intervals[1][1] for look in looks) for looks in runs)
    print(f"found in {found_count}, and covered at every look in {covered_count}, of {len(runs)} runs")
    assert found_count >= 16 and covered_count >= 19
    assert np.mean([looks[-1].lifts[1] for looks in runs]) == pytest.approx(0.1, abs=0.015)


def test_the_control_wins_only_if_it_beats_every_variant():
    good, bad = Moments(1000, 400, 400), Moments(1000, 100, 100)
    assert compare_variants([good, bad, bad], [1 / 3] * 3).winner == 0
    assert compare_variants([good, bad, good], [1 / 3] * 3).winner is None
    assert compare_variants([bad, Moments(1000, 300, 300), good], [1 / 3] * 3).winner == 2


def test_a_control_with_no_events_loses_without_a_lift():
    comparison = compare_variants([Moments(200, 0, 0), Moments(200, 100, 100)], [0.5, 0.5])
    assert comparison == ([None, None], [None, None], 1, False)


@given(st.lists(st.lists(st.integers(0, 1000), max_size=20), min_size=2, max_size=2))
def test_a_small_sample_has_no_winner_and_its_interval_holds_its_lift(samples):
    moments = [Moments(len(sample), sum(sample), sum(value**2 for value in sample)) for sample in samples]
    comparison = compare_variants(moments, [0.5, 0.5])
    assert comparison.winner is None
    if interval := comparison.intervals[1]:
        assert interval[0] - 1e-9 <= comparison.lifts[1] <= interval[1]


def test_swapping_the_variants_inverts_the_interval():
    first, second = Moments(9000, 2000, 7000), Moments(1000, 260, 800)
    (low, high), (inverse_low, inverse_high) = bound_lift(first, second, 0.05), bound_lift(second, first, 0.05)
    assert ((1 + low) * (1 + inverse_high), (1 + high) * (1 + inverse_low)) == pytest.approx((1, 1))


@pytest.mark.parametrize("counts", [(0, 0), (900, 100), (870, 130), (840, 160), (9000, 1300), (500, 500)])
def test_a_mismatch_follows_the_bayes_factor(counts):
    alternative = stats.dirichlet_multinomial.logpmf(counts, [90, 10], sum(counts))
    factor = np.exp(alternative - stats.multinomial.logpmf(counts, sum(counts), [0.9, 0.1]))
    assert has_ratio_mismatch(counts, [0.9, 0.1]) == (factor > 1000)


def test_a_mismatch_has_no_winner():
    comparison = compare_variants([Moments(1000, 100, 100), Moments(700, 500, 500)], [0.5, 0.5])
    assert comparison.has_mismatch and comparison.winner is None


def test_assignment_follows_the_shares_and_differs_between_experiments():
    variants, users = {"a": {}, "b": {"share": 0.1}, "c": {}}, [f"user-{index}" for index in range(20_000)]
    first, second = (Experiment(name=name, scenario="home", variants=variants, started=0) for name in "xy")
    assigned = [list(map(experiment.assign_variant, users)) for experiment in (first, second)]
    assert [assigned[0].count(name) / len(users) for name in variants] == pytest.approx([0.45, 0.1, 0.45], abs=0.01)
    assert stats.chi2_contingency(stats.contingency.crosstab(*assigned).count).pvalue > 0.01
    assert first.assign_variant(None) == "a"
