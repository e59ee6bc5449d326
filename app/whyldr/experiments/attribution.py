"""From lists and events to clicks, conversions and their value. store/records/impressions.py has the columns."""

from collections import defaultdict
from collections.abc import Set
from random import Random

import numpy as np
import polars as pl

from whyldr.graph.changes import Change
from whyldr.graph.events import Feedback
from whyldr.graph.nodes import get_property_type
from whyldr.graph.overlay import GraphOverlay
from whyldr.metapath import parser
from whyldr.schema.schema import Schema

DAY_SECONDS = 86_400
CONVERSION_WINDOW_SECONDS = 7 * DAY_SECONDS
MAX_MERGE_ROUNDS = 8  # each doubles the length of the chains that are resolved
_RANDOM_BITS = 52
_get_random_bits = Random().getrandbits
_time = pl.col("time")


def create_list_id(time: float) -> str:
    """24 hex digits that sort by `time`, so that a click tells which segment holds its list."""
    return (int(time * 1000) << _RANDOM_BITS | _get_random_bits(_RANDOM_BITS)).to_bytes(12).hex()


def parse_list_time(list_id: str) -> float | None:
    """To the millisecond before. None for text that cannot be a list's id."""
    try:
        return (int(list_id, 16) >> _RANDOM_BITS) / 1000 if len(list_id) == 24 else None
    except ValueError:
        return None


def match_clicks(pending_clicks: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """The clicks whose list is among `lists` and has their item."""
    clicked = lists.join(pending_clicks, "id", "semi").with_columns(
        item=pl.col("items").cast(pl.String).str.json_decode(pl.List(pl.String)),
        position=pl.col("offset") + pl.int_ranges(1, pl.col("length") + 1),
    )
    entries = clicked.select("time", "id", "item", "scenario", "position", "experiment", list_user="user")
    return pending_clicks.drop("time").join(entries.explode("item", "position"), ["id", "item"])


def deduplicate_clicks(clicks: pl.DataFrame) -> pl.DataFrame:
    """The first click of each list and item, in the order of `click_time`."""
    return clicks.sort("click_time").filter((pl.col("id").hash(0) ^ pl.col("item").hash(1)).is_first_distinct())


def resolve_merges(merges: pl.DataFrame) -> pl.DataFrame:
    """Each merged `user`, with the `new_user` at the end of their chain of merges."""
    merges = merges.sort("time").unique("user", keep="last").drop("time")
    for _ in range(MAX_MERGE_ROUNDS):
        resolved = apply_merges(merges, merges, "new_user")
        if resolved.equals(merges):
            break
        merges = resolved
    return merges


def apply_merges(frame: pl.DataFrame, resolved_merges: pl.DataFrame, *columns: str) -> pl.DataFrame:
    if resolved_merges.is_empty():
        return frame
    return frame.with_columns(pl.col(columns).replace(resolved_merges["user"], resolved_merges["new_user"]))


def list_aliases(users: pl.Series, resolved_merges: pl.DataFrame) -> list[str]:
    """The `users`, and every other id of the same people."""
    current_ids = apply_merges(users.to_frame("user"), resolved_merges, "user")["user"]
    old_ids = resolved_merges.filter(pl.col("new_user").is_in(current_ids.implode()))["user"]
    return list({*users, *current_ids, *old_ids})


def list_target_events(graph: GraphOverlay, start_time: float) -> pl.DataFrame:
    """The `time`, `user`, `item` and `weight` of positive target events from `start_time` on. A rating weighs 1."""
    target, frames = parser.get_target(graph.schema), []
    for route in target.routes:
        table = graph.follow_route(route, np.arange(graph.count_nodes(target.start), dtype=np.int32))
        is_positive = (table["feedback"] == Feedback.LIKED) & (table["value"] > 0)
        table = table.filter_events(is_positive & (table["time"] > start_time - 1))
        weights = np.ones(len(table.nodes)) if route[0].relation.rating else table["value"]
        users, items = _get_ids(graph, target.start, table.get_rows()), _get_ids(graph, target.end, table.nodes)
        # Through text, as the float32 0.1 is 0.10000000149.
        weight = pl.Series(weights).cast(pl.String).cast(pl.Float64)
        frames.append(pl.DataFrame({"time": table["time"], "user": users, "item": items, "weight": weight}))
    # A time in whole seconds may be any moment of that second, so it follows a click in the same second.
    return pl.concat(frames).with_columns(_time + 0.999 * (_time % 1 == 0))


def list_written_events(schema: Schema, change: Change) -> list[tuple[str, str, float | None]]:
    """The user and item of each positive target pair in a logged change, and its weight if it has no time."""
    routes = [
        route for route in parser.get_target(schema).routes if change.name in (route[0].relation.name, route[0].end)
    ]
    if not routes or change.action not in ("edges", "annotations"):
        return []
    hop, missing, pairs = routes[0][0], [None] * len(change), defaultdict(list)
    ends = ("user", "resource") if change.action == "annotations" else ("source", "target")[:: 1 if hop.forward else -1]
    columns = (change.columns.get(name, missing) for name in (*ends, "weight", "time"))
    for user, item, weight, time in zip(*columns, strict=True):
        if scale := hop.relation.rating:
            weight = float(weight is not None and weight >= scale.like_threshold)
        pairs[user, item].append((1.0 if weight is None else weight, time))
    totals = {pair: sum(weight for weight, _ in events) for pair, events in pairs.items()}
    return [
        (*pair, total if all(time is None for _, time in pairs[pair]) else None)
        for pair, total in totals.items()
        if total > 0
    ]


def list_written_values(schema: Schema, change: Change, names: Set[str | None]) -> list[tuple[str, str, float]]:
    """The property, item and value wherever a logged change sets one of the `names` on an item."""
    if change.action != "nodes" or change.name != parser.get_target(schema).end:
        return []
    return [
        (name, item, float(properties[name]) if get_property_type(properties[name]) == "number" else 0.0)
        for item, properties in zip(change.columns["id"], change.columns["properties"], strict=True)
        for name in properties.keys() & names
    ]


def list_item_values(graph: GraphOverlay, name: str) -> np.ndarray:
    """The number property `name` of each item, and 0 where it has none."""
    return np.nan_to_num(graph.read_numbers(parser.get_target(graph.schema).end, name, "number")[:-1])


def find_changed_values(graph: GraphOverlay, name: str, history: pl.DataFrame) -> pl.DataFrame:
    """The `item` and `value` where the graph differs from the property's `history`, and the `time` of its last row."""
    values, label = list_item_values(graph, name), parser.get_target(graph.schema).end
    rows = np.setdiff1d(np.arange(len(values)), list(graph.deleted_rows[label].copy()))
    current = pl.DataFrame({"item": _get_ids(graph, label, rows), "value": values[rows]})
    latest = history.sort("time").unique("item", keep="last").select("item", "time", recorded="value")
    return current.join(latest, "item", "left").filter(pl.col("value") != pl.col("recorded").fill_null(0))


def add_values(events: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    """With `value`: the weight times the item's value at that time, or else its first known value."""
    history = history.select("item", "time", "value").sort("time")
    first_values = history.unique("item", keep="first").select("item", first_value="value")
    events = events.sort("time").join_asof(history, on="time", by="item", check_sortedness=False)
    events = events.join(first_values, "item", "left", maintain_order="left")
    return events.with_columns(value=pl.col("weight") * pl.coalesce("value", "first_value", 0)).drop("first_value")


def add_conversions(clicks: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Each click with its `conversion_count` and `value`. `clicks` and `events` are sorted by their own times."""
    clicks = clicks.with_row_index()
    conversions = events.join_asof(
        clicks.select("index", "user", "item", "click_time"),
        left_on="time",
        right_on="click_time",
        by=["user", "item"],
        tolerance=CONVERSION_WINDOW_SECONDS,
        check_sortedness=False,
    )
    sums = conversions.group_by("index").agg(pl.col("value").sum(), conversion_count=pl.len().cast(pl.Int64))
    return clicks.join(sums, "index", "left").with_columns(pl.col("value", "conversion_count").fill_null(0))


def _get_ids(graph: GraphOverlay, label: str, rows: np.ndarray) -> pl.Series:
    distinct_rows, indices = np.unique(rows, return_inverse=True)
    return pl.Series([graph.get_id(label, row) for row in distinct_rows.tolist()], dtype=pl.String)[indices]
