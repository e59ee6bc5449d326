"""Events as Neo4j holds them: one relationship a pair.

Its weight is the sum of its events (or the rating), and its time is the latest. A pair with several events or a
basket also has them in parallel arrays. In a graph that others made, parallel relationships are events too.
These functions convert whole frames, for bulk reads and imports. `edge_writes.py` writes single pairs.
"""

from typing import Any

import polars as pl

from whyldr.events.merging import PAIR, merge_events
from whyldr.metapath.cypher import format_id, quote
from whyldr.schema.schema import Relation, Schema

ARRAY_PROPERTIES = {"weight": "event_weights", "time": "event_times", "basket": "event_baskets"}
# `number` is Neo4j's own for the relationship. `source` and `target` are in its own direction.
RELATIONSHIP_SCHEMA = pl.Schema(
    {
        "number": pl.Int64(),
        "source": pl.String(),
        "target": pl.String(),
        "weight": pl.Float64(),
        "time": pl.Float64(),
        "event_weights": pl.List(pl.Float64),
        "event_times": pl.List(pl.Float64),
        "event_baskets": pl.List(pl.String),
    }
)


def format_seconds(relation: Relation) -> str:
    """Cypher for the time of `edge` in seconds since 1970, from a number or a temporal value."""
    time = f"edge.{quote(relation.time)}"
    return f"""CASE WHEN {time} IS :: DATE NOT NULL THEN datetime({{date: {time}}}).epochSeconds
        WHEN {time} IS :: ZONED DATETIME NOT NULL | LOCAL DATETIME NOT NULL
        THEN datetime({{datetime: {time}}}).epochMillis / 1000.0 ELSE toFloatOrNull({time}) END"""


def format_row(schema: Schema, relation: Relation) -> str:
    """Cypher for `edge` as a list, in the order of `RELATIONSHIP_SCHEMA`."""
    ends = (
        format_id("startNode(edge)", schema.get_type(relation.source)),
        format_id("endNode(edge)", schema.get_type(relation.target)),
    )
    values = ["id(edge)", *ends, f"toFloatOrNull(edge.{quote(relation.weight)})", format_seconds(relation)]
    return f"[{', '.join(values + [f'edge.{array}' for array in ARRAY_PROPERTIES.values()])}]"


def build_frame(rows: list[list[Any]]) -> pl.DataFrame:
    """From the lists of `format_row`."""
    columns = dict(zip(RELATIONSHIP_SCHEMA, zip(*rows, strict=True), strict=False))
    return pl.DataFrame(columns or None, RELATIONSHIP_SCHEMA, strict=False)


def decode_relationships(relationships: pl.DataFrame) -> pl.DataFrame:
    """A row an event, with the `number` of its relationship."""
    has_arrays = pl.col("event_weights").is_not_null()
    parts = [
        relationships.filter(~has_arrays).select("number", *PAIR, "weight", "time", basket=pl.lit(None, pl.String))
    ]
    for (has_baskets,), part in relationships.filter(has_arrays).group_by(pl.col("event_baskets").is_not_null()):
        arrays = {name: array for name, array in ARRAY_PROPERTIES.items() if has_baskets or name != "basket"}
        parts.append(part.select("number", *PAIR, **arrays).explode(*arrays))
    return pl.concat(parts, how="diagonal").with_columns(
        pl.col("weight", "time").fill_nan(None), pl.col("basket").replace("", None)
    )


def encode_relationships(events: pl.DataFrame) -> pl.DataFrame:
    """A row a pair, with `weight`, `time` and the arrays, which are null where the pair needs none."""
    has_baskets = pl.col("basket").count() > 0
    has_arrays = (pl.len() > 1) | has_baskets
    weights = pl.col("weight").fill_null(1)
    return events.group_by(PAIR, maintain_order=True).agg(
        pl.when(has_arrays).then(weights.sum()).otherwise(pl.col("weight").first()),
        pl.col("time").max(),
        event_weights=pl.when(has_arrays).then(weights.implode()),
        event_times=pl.when(has_arrays).then(pl.col("time").cast(pl.Float64).fill_null(float("nan")).implode()),
        event_baskets=pl.when(has_baskets).then(pl.col("basket").fill_null("").implode()),
    )


def merge_parallel_events(relation: Relation, events: pl.DataFrame) -> pl.DataFrame:
    """Among parallel relationships, one with no weight counts 1."""
    if not relation.rating:
        weight = pl.col("weight")
        events = events.with_columns(pl.when(pl.len().over(PAIR) > 1).then(weight.fill_null(1)).otherwise(weight))
    return merge_events(relation, events, are_stored=True)
