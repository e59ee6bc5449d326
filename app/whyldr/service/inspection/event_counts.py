"""Each relation's number of events over time."""

from typing import Any

import numpy as np

from whyldr.graph.overlay import GraphOverlay
from whyldr.metapath.path import Hop
from whyldr.schema.schema import Relation

MAX_BUCKET_COUNT = 300
BUCKET_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}  # numpy's codes, finest first
MAX_OUTLIER_SHARE = 0.02  # of a relation's events, at each end
MIN_COUNT_FOR_OUTLIERS = 10


def count_events_by_time(graph: GraphOverlay) -> dict[str, Any]:
    """A histogram for each relation that has times, over shared calendar buckets in UTC. Outliers are counted apart."""
    all_relations = *graph.schema.relations, *graph.added_relations
    all_times = {relation: times for relation in all_relations if len(times := _read_times(graph, relation))}
    if not all_times:
        return {"unit": None, "starts": [], "relations": []}
    firsts, lasts = zip(*map(find_inlier_range, all_times.values()), strict=True)
    first, last = min(firsts), max(lasts)
    ranges = {
        unit: np.array([first, last], "datetime64[s]").astype(f"datetime64[{code}]")
        for unit, code in BUCKET_UNITS.items()
    }
    unit = next((unit for unit, ends in ranges.items() if np.ptp(ends.astype(np.int64)) < MAX_BUCKET_COUNT), "year")
    step = np.timedelta64(1, BUCKET_UNITS[unit])  # type: ignore[call-overload]
    edges = np.arange(ranges[unit][0], ranges[unit][1] + 2 * step, step).astype("datetime64[s]").astype(np.int64)
    relations = []
    for relation, times in all_times.items():
        earlier_count, *counts, later_count = np.diff(times.searchsorted(edges), prepend=0, append=len(times)).tolist()
        relations.append(
            {"type": relation.type, "source": relation.source, "target": relation.target}
            | {"counts": counts, "earlier_count": earlier_count, "later_count": later_count}
        )
    return {"unit": unit, "starts": edges[:-1].tolist(), "relations": relations}


def find_inlier_range(times: np.ndarray) -> tuple[int, int]:
    """The first and last of the sorted `times`, except for those further from the central ones than these span."""
    trimmed_count = int(MAX_OUTLIER_SHARE * len(times)) + (len(times) >= MIN_COUNT_FOR_OUTLIERS)
    low, high = times[trimmed_count], times[-1 - trimmed_count]
    inliers = times[(times >= low - (high - low)) & (times <= high + (high - low))]
    return int(inliers[0]), int(inliers[-1])


def _read_times(graph: GraphOverlay, relation: Relation) -> np.ndarray:
    """Sorted, in whole seconds, without the events that have no time."""
    table = graph.get_hop_rows(Hop(relation), np.arange(graph.count_nodes(relation.source)))
    if relation.symmetric:  # its table holds each event in both directions
        table = table.filter_events(table.get_rows() <= table.nodes)
    times = table["time"]
    return np.sort(np.floor(times[~np.isnan(times)]).astype(np.int64))
