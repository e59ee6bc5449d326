"""The scale of a column of ratings, and the check against it."""

import polars as pl

from whyldr.errors import InvalidError
from whyldr.events.ratings import MIN_COVERED_SHARE, UNRATED, infer_bounds
from whyldr.ingest.dataset import Edges
from whyldr.ingest.errors import FileSettingError
from whyldr.ingest.readers.tables import Table
from whyldr.ingest.values import conversion as values
from whyldr.schema.schema import RatingScale


def parse_ratings(table: Table, column: str, edges: Edges, known: RatingScale | None) -> tuple[pl.Series, RatingScale]:
    """`known` is the relation's scale in the store, or from an earlier table."""
    ratings = values.parse_amounts(table, column)
    try:
        scale = edges.build_scale(known, infer_bounds(ratings))
    except InvalidError as error:
        raise FileSettingError(table.path, None, str(error)) from None
    if not edges.scale and scale.minimum >= 0 and (is_unrated := (ratings == UNRATED).fill_null(False)).any():
        table.note_rows(is_unrated, f"rows whose {column!r} is {UNRATED}, kept as seen and not rated")
        ratings = ratings.set(is_unrated, None)
    # Where 0 outnumbers all other dislikes, it is how the source writes that there is no rating.
    is_zero, other_dislikes = (ratings == 0).fill_null(False), ratings.is_between(0, scale.dislike_threshold, "right")
    if not edges.scale and scale.minimum == 0 and scale.maximum >= 5 and is_zero.sum() > max(other_dislikes.sum(), 1):
        description = f"rows whose {column!r} is 0, kept as seen and not rated (a `scale` from 0 makes it a rating)"
        table.note_rows(is_zero, description)
        ratings = ratings.set(is_zero, None)
    bounds = f"{scale.minimum:g} to {scale.maximum:g}"
    cause = f"the rating {{}} in {column!r} is outside the scale of {bounds}. Correct it, or set `scale`."
    is_outside, full_range = ~ratings.is_between(scale.minimum, scale.maximum), f"{ratings.min()!s},{ratings.max()!s}"
    # A few such ratings are mistakes, and many are another scale.
    options = {"scale": full_range} if is_outside.sum() > (1 - MIN_COVERED_SHARE) * ratings.count() else {}
    table.reject_rows(is_outside, cause, table.rows[column], FileSettingError, **options)
    table.notes.append(
        f"{table.path.name}: {column!r} has a `scale` of {bounds}, a `like_threshold` of {scale.like_threshold:g} "
        f"and a `dislike_threshold` of {scale.dislike_threshold:g}."
    )
    return ratings, scale
