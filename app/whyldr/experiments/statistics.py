"""Intervals and tests that hold however often they are looked at. The unit of every sample is a user."""

from collections.abc import Sequence
from math import inf, lgamma, log, sqrt
from typing import NamedTuple

ERROR_RATE = 0.05  # over all looks and variants
TIGHTEST_USER_COUNT = 5_000  # the sample size for which the confidence sequence is tuned
MISMATCH_ERROR_RATE = 0.001
MISMATCH_CONCENTRATION = 100  # of the Dirichlet prior


class Moments(NamedTuple):
    """Of one variant's metric."""

    user_count: int
    total: float
    square_total: float  # the sum of each user's total, squared

    def compute_dispersion(self) -> float:
        """The variance over the mean."""
        return self.square_total / self.total - self.total / self.user_count if self.total else 0


class Comparison(NamedTuple):
    lifts: list[float | None]  # by variant. None for the control, and while its mean is 0.
    intervals: list[tuple[float, float] | None]
    winner: int | None
    has_mismatch: bool


def compare_variants(variants: Sequence[Moments], shares: Sequence[float]) -> Comparison:
    """The first is the control, which wins if it beats all others. Else the best of those that beat it wins."""
    control, *others = variants
    error_rate = ERROR_RATE / len(others)  # Bonferroni
    bounds = [bound_lift(control, variant, error_rate) for variant in others]
    means = [variant.total / max(variant.user_count, 1) for variant in variants]
    better = [index for index, (low, _) in enumerate(bounds, 1) if low > 0]
    winner = max(better, key=means.__getitem__, default=0 if all(high < 0 for _, high in bounds) else None)
    has_mismatch = has_ratio_mismatch([variant.user_count for variant in variants], shares)
    lifts = [
        means[index] / means[0] - 1 if index and means[0] > 0 and variant.user_count else None
        for index, variant in enumerate(variants)
    ]
    intervals = [None, *(interval if interval[1] < inf else None for interval in bounds)]
    return Comparison(lifts, intervals, None if has_mismatch else winner, has_mismatch)


def bound_lift(control: Moments, variant: Moments, error_rate: float) -> tuple[float, float]:
    """A confidence sequence for the ratio of the means, minus 1.

    It is Wilson's score interval for the variant's fraction of the two totals, whose effective count is their sum
    over the dispersion. The pooled dispersion is a floor, since a small variant may not have met its heavy users yet.
    """
    pooled = Moments(*map(sum, zip(control, variant, strict=True)))  # type: ignore[arg-type]
    if not (control.user_count and variant.user_count and pooled.total) or min(control.total, variant.total) < 0:
        return -1, inf
    fraction = variant.total / pooled.total
    unpooled_dispersion = fraction * control.compute_dispersion() + (1 - fraction) * variant.compute_dispersion()
    dispersion = max(pooled.compute_dispersion(), unpooled_dispersion)
    if dispersion * pooled.user_count < 1e-9 * pooled.total:  # all users are alike, so no variance is known
        return -1, inf
    spread = compute_critical_value(pooled.user_count, error_rate) ** 2 * dispersion / pooled.total
    radius = sqrt(spread * fraction * (1 - fraction) + spread**2 / 4)
    low, high = ((fraction + spread / 2 + sign * radius) / (1 + spread) for sign in (-1, 1))
    scale = control.user_count / variant.user_count
    return max(low, 0) / (1 - low) * scale - 1, high / (1 - high) * scale - 1 if control.total and high < 1 else inf


def compute_critical_value(user_count: int, error_rate: float) -> float:
    """In standard errors: the Gaussian mixture boundary of an asymptotic confidence sequence.

    Waudby-Smith et al., "Time-uniform central limit theory and asymptotic confidence sequences".
    """
    rho_squared = (-2 * log(error_rate) + log(1 - 2 * log(error_rate))) / TIGHTEST_USER_COUNT
    information = user_count * rho_squared
    return sqrt(2 * (information + 1) / information * log(sqrt(information + 1) / error_rate))


def has_ratio_mismatch(user_counts: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether the counts contradict the shares, by the Bayes factor of a Dirichlet-multinomial.

    Lindon and Malek, "Anytime-valid inference for multinomial count data".
    """
    log_factor = lgamma(MISMATCH_CONCENTRATION) - lgamma(MISMATCH_CONCENTRATION + sum(user_counts))
    for count, share in zip(user_counts, shares, strict=True):
        prior_count = MISMATCH_CONCENTRATION * share
        log_factor += lgamma(prior_count + count) - lgamma(prior_count) - count * log(share)
    return log_factor > -log(MISMATCH_ERROR_RATE)
