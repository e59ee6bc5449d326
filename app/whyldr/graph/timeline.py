"""The period that a graph's target events cover."""

from dataclasses import dataclass

import numpy as np

from whyldr.graph.traversal import GraphView
from whyldr.metapath import parser

SECONDS_PER_DAY = 86_400
OUTLIER_SHARE = 0.02  # of the events, and of the users, at each end, which may be misdated
OUTLIER_GAP = 0.01  # as a share of the span: outliers after such a gap do not move `now`
MIN_EVENT_COUNT, MIN_USER_COUNT = 20, 5  # for any of them to be an outlier
MIN_TIMED_SHARE = 0.1
MIN_DISTINCT_TIMES = 3


@dataclass(frozen=True)
class Timeline:
    """Both are seconds. Without usable times, `span` is 0. An event after `now` counts as one at `now`."""

    now: float = 0
    span: float = 0

    @classmethod
    def measure(cls, graph: GraphView) -> Timeline:
        """No single event or user moves `now` past a gap, so none can make all others look old."""
        target = parser.get_target(graph.schema)
        rows = np.arange(graph.count_nodes(target.start))
        tables = [graph.follow_route(route, rows) for route in target.routes]
        times = np.concatenate([table["time"] for table in tables])
        is_dated = ~np.isnan(times)
        users, times = np.concatenate([table.get_rows() for table in tables])[is_dated], times[is_dated]
        if (
            len(times) <= MIN_TIMED_SHARE * len(is_dated)
            or (distinct_count := len(np.unique(times))) < MIN_DISTINCT_TIMES
        ):
            return cls()
        if len(times) < MIN_EVENT_COUNT:
            return cls(float(times.max()), float(np.ptp(times)))
        start_samples, end_samples, event_counts = [times], [times], np.bincount(users)
        if np.count_nonzero(event_counts) >= MIN_USER_COUNT:
            first_times, last_times = np.full((2, len(rows)), np.nan)
            np.fmin.at(first_times, users, times)
            np.fmax.at(last_times, users, times)
            times = times[event_counts[users] <= len(times) / 2]  # or one user's flood would be the whole period
            start_samples, end_samples = [times, first_times], [times, last_times]
        start = max(-_list_outliers(-sample)[0] for sample in start_samples)
        gap_share = max(OUTLIER_GAP, 2 / distinct_count)  # where times are coarse, one step is no gap
        now = max(start, min(_find_end(_list_outliers(sample), start, gap_share) for sample in end_samples))
        return cls(float(now), float(now - start))


def _list_outliers(times: np.ndarray) -> np.ndarray:
    """The latest time that is no outlier, and then those that may be, in order."""
    times = np.sort(times[~np.isnan(times)])
    return times[-2 - int(OUTLIER_SHARE * len(times)) :]


def _find_end(tail: np.ndarray, start: float, gap_share: float) -> float:
    gaps = np.flatnonzero(np.diff(tail) > gap_share * (tail[0] - start))
    return tail[gaps[0] if len(gaps) else -1]
