"""Trending, or popularity, with the events since training counted in."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from whyldr.components.popularity import Popular, list_links, merge_events
from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph
from whyldr.graph.history import History, list_history_routes
from whyldr.linalg import sparse
from whyldr.linalg.compiled import Kernel
from whyldr.metapath import parser
from whyldr.scoring.blend import Blend, Term
from whyldr.scoring.blend_kernel import Prior
from whyldr.scoring.scorers import PriorScorer


class LiveFallback:
    """A changed user's links are counted out and in again, so each pair counts once whatever its number of events.

    One thread writes, and readers take no lock.
    """

    def __init__(self, graph: Graph, term: Term) -> None:
        assert isinstance(term.component, Popular) and isinstance(term.scorer, PriorScorer)
        self._graph, self._component, self._scorer = graph, term.component, term.scorer
        (self._step,) = self._component.parse_path(graph.schema)
        user_routes = list_history_routes(graph.schema, parser.get_target(graph.schema).start)
        self._route_indices = np.flatnonzero([route in self._step.routes for route in user_routes])
        self.revision = 0  # how many times the counts have changed
        self._cached_term = 0, term
        self._cached_prior: tuple[np.ndarray, Prior] | None = None

    def apply_changes(self, previous: list[tuple[History, np.ndarray]], current: History) -> None:
        """`previous` has histories with the rows that the changed users had there, and `current` only those users."""
        old_items, old_weights = self._weigh_links(previous)
        new_items, new_weights = self._weigh_links([(current, np.arange(current.offsets.shape[1] - 1, dtype=np.int32))])
        changes = np.bincount(np.append(old_items, new_items), np.append(-old_weights, new_weights))
        if changes.any():
            if len(changes) > len(self._counts):
                self._counts = np.pad(self._counts, (0, len(changes) - len(self._counts)))
            self._counts[: len(changes)] += changes
            self.revision += 1

    def get_term(self) -> Term:
        """Its scores are for the fitted items and for those added since."""
        (revision, term), current_revision = self._cached_term, self.revision
        if revision != current_revision:
            scores = self._counts.astype(np.float32).clip(min=0)
            term = replace(term, scorer=replace(self._scorer, item_scores=scores / (scores.max() or 1)))
            self._cached_term = current_revision, term
        return term

    def get_scores(self) -> np.ndarray:
        return self.get_term().scorer.item_scores  # type: ignore[attr-defined]

    def get_prior(self, blend: Blend) -> Prior:
        """For a blend of all of the fitted items."""
        scores, cached = self.get_scores(), self._cached_prior
        if cached is None or cached[0] is not scores:
            cached = self._cached_prior = scores, blend.build_prior(scores)
        return cached[1]

    @cached_property
    def _counts(self) -> np.ndarray:
        """The fitted scores are counts over the largest count, which one item's links give back."""
        scores = self._scorer.item_scores
        _, ages = list_links(self._graph, self._step, np.array([scores.argmax()]))
        return scores.astype(np.float64) * self._component.weigh_links(self._graph, ages).sum()

    def _weigh_links(self, groups: list[tuple[History, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """The item and the weight of each link of these rows of these histories."""
        parts = [_gather_likes(history.arrays, rows, self._route_indices) for history, rows in groups]
        if not parts:
            return sparse.NO_INDICES, np.empty(0)
        counts, items, ages = map(np.concatenate, zip(*parts, strict=True))
        items, ages = merge_events(items, np.repeat(np.arange(len(counts)), counts), ages)
        return items, self._component.weigh_links(self._graph, ages)


@Kernel
def _gather_likes(history: tuple, rows: np.ndarray, routes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's number of positive events over the `routes`, and their nodes and ages. An undated one's is NaN."""
    offsets, nodes, values, feedback, ages, visits = history
    size = 0
    for row in rows:
        for route in routes:
            size += offsets[route, row + 1] - offsets[route, row]
    counts, items, item_ages, size = np.zeros(len(rows), np.int64), np.empty(size, np.int32), np.empty(size), 0
    for index, row in enumerate(rows):
        for route in routes:
            for event in range(offsets[route, row], offsets[route, row + 1]):
                if feedback[event] == Feedback.LIKED and values[event] > 0:
                    items[size], item_ages[size] = nodes[event], np.nan if visits[event] < 0 else ages[event]
                    counts[index] += 1
                    size += 1
    return counts, items[:size], item_ages[:size]
