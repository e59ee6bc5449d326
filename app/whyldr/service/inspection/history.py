"""A user's events, as the served graph holds them."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from whyldr.graph.events import Feedback
from whyldr.graph.history import list_history_routes
from whyldr.lists.recommender import Recommender
from whyldr.metapath.path import Hop

MISSING_SORT_VALUE = np.finfo(np.float64).max  # sorts last, and unlike infinity it has a JSON form


class Cursor(NamedTuple):
    """A position in a history that stays valid when events are added or deleted."""

    key: tuple[float, float, int, str]  # of the last event of a page: -time, -value, route index and item id
    duplicate_count: int  # events with that key, up to the end of the page


def list_user_events(
    recommender: Recommender, user: str, item: str | None, cursor: Cursor | None, offset: int, count: int
) -> dict[str, Any]:
    """A page of the user's events on items, or on one `item`. Newest first, then the untimed by descending value."""
    graph, catalog, item_label = recommender.graph, recommender.catalog, recommender.item_label
    user_rows = np.array([catalog.require_row(recommender.user_label, user)], np.int32)
    routes = [
        route
        for route in list_history_routes(graph.schema, recommender.user_label)
        if route[-1].end == item_label and not any(hop.relation.derived for hop in route)
    ]
    # Events of a type that is newer than the model. Its dislikes are part of the target's first route already.
    routes += [(hop,) for hop in map(Hop, graph.added_relations) if hop not in graph.list_added_dislike_hops()]
    tables = [graph.follow_route(route, user_rows) for route in routes]
    if item is not None:
        item_row = catalog.require_row(item_label, item)
        tables = [table.filter_events(table.nodes == item_row) for table in tables]
    route_indices = np.repeat(np.arange(len(routes)), [len(table.nodes) for table in tables]).tolist()
    nodes = np.concatenate([table.nodes for table in tables]).tolist()
    times, values, feedback = (
        np.concatenate([table[name] for table in tables]) for name in ("time", "value", "feedback")
    )

    def describe_event(index: int) -> dict[str, Any]:
        route = routes[route_indices[index]]
        value = None if np.isnan(values[index]) else float(str(values[index]))  # the float32's shortest decimal
        return graph.describe_node(item_label, nodes[index]) | {
            "relations": [hop.relation.type for hop in route],
            "time": None if np.isnan(times[index]) else float(times[index]),
            "rating" if len(route) == 1 and route[0].relation.rating else "weight": value,
            "feedback": Feedback(feedback[index]).name.lower(),
        }

    descending_columns = np.nan_to_num(-np.array([times, values], np.float64), nan=MISSING_SORT_VALUE).tolist()
    item_ids = [graph.get_id(item_label, node) for node in nodes]
    keys = list(zip(*descending_columns, route_indices, item_ids, strict=True))
    order = sorted(range(len(keys)), key=keys.__getitem__)
    keys.sort()
    start = offset
    if cursor:
        start += bisect_left(keys, cursor.key) + min(max(cursor.duplicate_count, 0), keys.count(cursor.key))
    end = start + count
    return {
        "count": len(keys),
        "events": list(map(describe_event, order[start:end])),
        "next": Cursor(keys[end - 1], end - bisect_left(keys, keys[end - 1])) if end < len(keys) else None,
    }
