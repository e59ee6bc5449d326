"""Events as the served graph holds them: one user's history, and each relation's counts over time."""

from typing import Any

import numpy as np

from whyldr.graph.events import Feedback
from whyldr.graph.history import list_history_routes
from whyldr.graph.overlay import GraphOverlay
from whyldr.lists.recommender import Recommender
from whyldr.metapath.path import Hop
from whyldr.schema.schema import Relation

MAX_BUCKET_COUNT = 300
BUCKET_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}  # numpy's codes, finest first


def list_user_events(recommender: Recommender, user: str, item: str | None, offset: int, count: int) -> dict[str, Any]:
    """A page of the user's events on items, or on one `item`. Newest first, then the untimed by descending value."""
    graph, catalog, item_label = recommender.graph, recommender.catalog, recommender.item_label
    user_rows = np.array([catalog.require_row(recommender.user_label, user)], np.int32)
    routes = [
        route
        for route in list_history_routes(graph.schema, recommender.user_label)
        if route[-1].end == item_label and not any(hop.relation.derived for hop in route)
    ]
    tables = [graph.follow_route(route, user_rows) for route in routes]
    if item is not None:
        item_row = catalog.require_row(item_label, item)
        tables = [table.filter_events(table.nodes == item_row) for table in tables]
    route_indices = np.repeat(np.arange(len(routes)), [len(table.nodes) for table in tables])
    nodes = np.concatenate([table.nodes for table in tables])
    times, values, feedback = (
        np.concatenate([each[name] for each in tables]) for name in ("time", "value", "feedback")
    )

    def describe_event(index: int) -> dict[str, Any]:
        route = routes[route_indices[index]]
        value = None if np.isnan(values[index]) else float(str(values[index]))  # the float32's shortest decimal
        return catalog.graph.describe_node(item_label, int(nodes[index])) | {
            "relations": [hop.relation.type for hop in route],
            "time": None if np.isnan(times[index]) else float(times[index]),
            "rating" if len(route) == 1 and route[0].relation.rating else "weight": value,
            "feedback": Feedback(feedback[index]).name.lower(),
        }

    page = np.lexsort((-values, -times))[offset : offset + count]  # NaN sorts last
    return {"count": len(nodes), "events": list(map(describe_event, page.tolist()))}


def count_events_by_time(graph: GraphOverlay) -> dict[str, Any]:
    """A histogram for each relation that has times, over shared calendar buckets in UTC."""
    times = {relation: each for relation in graph.schema.relations if len(each := _read_times(graph, relation)) > 0}
    if not times:
        return {"unit": None, "starts": [], "relations": []}
    bounds = np.array([min(map(np.min, times.values())), max(map(np.max, times.values()))]).astype("datetime64[s]")
    ranges = {unit: bounds.astype(f"datetime64[{code}]") for unit, code in BUCKET_UNITS.items()}
    unit = next((unit for unit, each in ranges.items() if np.ptp(each.astype(np.int64)) < MAX_BUCKET_COUNT), "year")
    starts = np.arange(ranges[unit][0], ranges[unit][1] + 1).astype("datetime64[s]").astype(np.int64)
    return {
        "unit": unit,
        "starts": starts.tolist(),
        "relations": [
            {
                "type": relation.type,
                "source": relation.source,
                "target": relation.target,
                "counts": np.bincount(starts.searchsorted(each, "right") - 1, minlength=len(starts)).tolist(),
            }
            for relation, each in times.items()
        ],
    }


def _read_times(graph: GraphOverlay, relation: Relation) -> np.ndarray:
    """In whole seconds, without the events that have no time."""
    table = graph.get_hop_rows(Hop(relation), np.arange(graph.count_nodes(relation.source)))
    if relation.symmetric:  # its table holds each event in both directions
        table = table.filter_events(table.get_rows() <= table.nodes)
    times = table["time"]
    return np.floor(times[~np.isnan(times)]).astype(np.int64)
