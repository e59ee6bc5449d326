"""The usual scales of ratings, and their thresholds."""

import polars as pl

from whyldr.schema.schema import RatingScale

DEFAULT_BOUNDS = 0, 5
USUAL_MAXIMUMS = (1, 5, 10, 20, 100)
MIN_COVERED_SHARE = 0.9  # so that a mistyped 50 is refused, and does not stretch a scale of 5
UNRATED = -1


def infer_bounds(ratings: pl.Series) -> tuple[float, float]:
    """The smallest usual scale that covers nearly all of the `ratings`."""
    ratings = ratings.drop_nulls()
    if ratings.is_empty():
        return DEFAULT_BOUNDS
    fitting = (top for top in USUAL_MAXIMUMS if (ratings.abs() <= top).sum() >= MIN_COVERED_SHARE * len(ratings))
    maximum = next(fitting, USUAL_MAXIMUMS[-1])
    is_signed = ((ratings < 0) & ((ratings != UNRATED) | (maximum == 1))).any()
    return -maximum if is_signed else 0, maximum


def build_default_scale(minimum: float, maximum: float) -> RatingScale:
    """4 of 5 is a like, and 2 of 5 a dislike."""
    origin = min(minimum, 0)
    like, dislike = (origin + (maximum - origin) * fifths / 5 for fifths in (4, 2))
    return RatingScale(float(minimum), float(maximum), like, dislike)
