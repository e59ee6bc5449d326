"""Users' positive events of every type, grouped into visits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.events import Feedback
from whyldr.graph.traversal import GraphView
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.schema.event_types import get_event_meaning

VISIT_GAP_SECONDS = 30 * 60
MAX_VISIT_SIZE = 1_000  # a larger one is a crawler or a bulk import, and says nothing about any pair
# Data has visits if this share of its events are in a visit of several items.
MIN_SHARED_EVENT_SHARE = 0.05
MIN_ORDERED_SHARE = 0.1  # of the events that follow another in their visit


@dataclass(frozen=True, eq=False)
class Visits:
    """Each array has an element for each event. A visit's events are adjacent, oldest first."""

    indices: np.ndarray  # of the visit, ascending from 0 with no gaps
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray  # -inf for an event with no time
    weights: np.ndarray  # by the strength of the event's type
    item_count: int

    @classmethod
    def build(cls, graph: GraphView) -> Visits:
        """A visit is a user's events of one basket, or else with no long gap. If the data has none, a user is one."""
        step = parser.get_visit_step(graph.schema)
        rows, parts = np.arange(graph.count_nodes(step.start)), []
        for route in step.routes:
            table = graph.follow_route(route, rows).filter_feedback(Feedback.LIKED)
            table = table.filter_events(table["value"] > 0)
            weights = np.full(
                len(table.nodes), max(get_event_meaning(route[0].relation).strength, 1) ** 0.5, np.float32
            )
            parts.append((table.get_rows(), table.nodes, np.fmax(table["time"], -np.inf), weights, table["basket"]))
        users, items, times, weights, baskets = map(np.concatenate, zip(*parts, strict=True))
        events = cls(users, users, items, times, weights, graph.count_nodes(step.end))
        order = np.lexsort((times, baskets, users))
        ordered, baskets = events.select_events(order), baskets[order]
        is_continued = np.append(False, ordered.times[1:] < ordered.times[:-1] + VISIT_GAP_SECONDS) | (baskets >= 0)
        visits = ordered._group_events(_mark_changes(ordered.users) | _mark_changes(baskets) | ~is_continued)
        sizes = np.diff(visits.matrix.indptr)
        if np.count_nonzero(sizes[visits.indices] > 1) > MIN_SHARED_EVENT_SHARE * len(users):
            return visits
        ordered = events.select_events(np.lexsort((times, users)))
        return ordered._group_events(_mark_changes(ordered.users))

    def select_events(self, selector: np.ndarray) -> Visits:
        indices, users, items, times, weights = (
            array[selector] for array in (self.indices, self.users, self.items, self.times, self.weights)
        )
        return Visits(_mark_changes(indices).cumsum() - 1, users, items, times, weights, self.item_count)

    @cached_property
    def matrix(self) -> csr_array:
        """visits × items, with the weight of each pair's strongest event."""
        return self.build_matrix(self.indices)

    @cached_property
    def end_times(self) -> np.ndarray:
        """Of each visit."""
        return self.times[np.roll(_mark_changes(self.indices), -1)]

    @cached_property
    def step_indices(self) -> np.ndarray:
        """Of each event's step, which is the events of one visit at one time."""
        return (_mark_changes(self.indices) | _mark_changes(self.times)).cumsum() - 1

    @property
    def has_order(self) -> bool:
        """Whether events within a visit often differ in time, as views do and the lines of an order do not."""
        visit_count, step_count = self.indices.max(initial=-1) + 1, self.step_indices.max(initial=-1) + 1
        return bool(step_count - visit_count > MIN_ORDERED_SHARE * (len(self.indices) - visit_count))

    @property
    def user_indices(self) -> np.ndarray:
        """Of each event's user, among the users who have events."""
        return _mark_changes(self.users).cumsum() - 1

    def build_matrix(self, rows: np.ndarray) -> csr_array:
        """The largest weight of each pair of a row and an item, given each event's row in ascending order."""
        order = np.lexsort((-self.weights, sparse.encode_pairs(rows, self.items)))
        order = order[_mark_changes(rows[order]) | _mark_changes(self.items[order])]
        shape = int(rows.max(initial=-1)) + 1, self.item_count
        return sparse.build_matrix(rows[order], self.items[order], self.weights[order], shape)

    def _group_events(self, is_start: np.ndarray) -> Visits:
        visits = replace(self, indices=is_start.cumsum() - 1)
        return visits.select_events(np.bincount(visits.indices)[visits.indices] <= MAX_VISIT_SIZE)


def _mark_changes(values: np.ndarray) -> np.ndarray:
    """Whether each element differs from the one before it. The first does."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]
