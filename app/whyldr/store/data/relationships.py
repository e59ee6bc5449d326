"""Events as Neo4j holds them: one relationship a pair.

Its weight is the sum of its events (or the rating), and its time is the latest. A pair with several events or a
basket also has them in parallel arrays. In a graph that others made, parallel relationships are events too.
"""

from typing import Any

import polars as pl

from whyldr.events.merging import EVENT_KEY, EVENT_SCHEMA, PAIR, merge_events
from whyldr.metapath.cypher import id_of, quote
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
        THEN datetime({{datetime: {time}}}).epochSeconds ELSE toFloatOrNull({time}) END"""


def format_row(schema: Schema, relation: Relation) -> str:
    """Cypher for `edge` as a list, in the order of `RELATIONSHIP_SCHEMA`."""
    ends = id_of("startNode(edge)", schema.node(relation.source)), id_of("endNode(edge)", schema.node(relation.target))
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
        pl.col("weight").fill_nan(None), pl.col("time").cast(pl.Int64, strict=False), pl.col("basket").replace("", None)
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


def plan_relationships(
    relation: Relation, rows: pl.DataFrame, relationships: pl.DataFrame, arrival_time: int | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All events of the pairs that `rows` change, and the relationships to write. A new one has no `number`."""
    if relationships.is_empty():
        events = merge_events(relation, rows, EVENT_SCHEMA.to_frame(), arrival_time)
        return events, encode_relationships(events).with_columns(number=pl.lit(None, pl.Int64))
    decoded = decode_relationships(relationships)
    stored = merge_parallel_events(relation, decoded.drop("number"))
    events = merge_events(relation, rows, stored, arrival_time)
    if events.is_empty():
        return events, events
    if relation.symmetric:
        decoded = decoded.with_columns(source=pl.min_horizontal(PAIR), target=pl.max_horizontal(PAIR))
    decoded = decoded.join(events, PAIR, "semi")
    numbers = decoded.unique("number").select("number", *PAIR)
    if not numbers.select(PAIR).is_duplicated().any():
        return events, encode_relationships(events).join(numbers, PAIR, "left", maintain_order="left")
    return events, _plan_parallel_relationships(relation, decoded, stored, events)


def merge_parallel_events(relation: Relation, events: pl.DataFrame) -> pl.DataFrame:
    """Among parallel relationships, one with no weight counts 1."""
    if not relation.rating:
        weight = pl.col("weight")
        events = events.with_columns(pl.when(pl.len().over(PAIR) > 1).then(weight.fill_null(1)).otherwise(weight))
    return merge_events(relation, events, are_stored=True)


def _plan_parallel_relationships(
    relation: Relation, decoded: pl.DataFrame, stored: pl.DataFrame, events: pl.DataFrame
) -> pl.DataFrame:
    """Others made these, so none is deleted, and those whose events still hold are left as they are."""
    replaced = stored.join(events, list(EVENT_SCHEMA), "anti", nulls_equal=True)
    is_alone = pl.col("number").n_unique().over(PAIR) == 1
    affected = pl.concat([decoded.join(replaced, EVENT_KEY, "semi", nulls_equal=True), decoded.filter(is_alone)])
    numbers = affected.select("number", *PAIR).unique().sort("number")
    intact = decoded.join(numbers, "number", "anti")
    if relation.rating:  # an older rating stays, and the latest one is overwritten
        return encode_relationships(events).join(numbers, PAIR, "left")
    moved = events.join(intact, EVENT_KEY, "anti", nulls_equal=True)
    written = encode_relationships(moved).join(numbers.unique(PAIR, keep="first"), PAIR, "left")
    emptied = affected.join(written, "number", "anti").group_by("number").agg(pl.col("time").max(), weight=pl.lit(0.0))
    return pl.concat([written, emptied], how="diagonal")
