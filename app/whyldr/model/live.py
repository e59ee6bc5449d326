"""A model's rankers, kept in step with the changes that are laid over its graph."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from whyldr.graph.overlay import GraphOverlay, PublishedChanges
from whyldr.metapath import parser
from whyldr.model.live_fallback import LiveFallback
from whyldr.model.model import Model
from whyldr.model.rankers import build_rankers
from whyldr.model.ranking import Ranker

MAX_DEFERRED_ITEM_COUNT = 1_000  # of one batch of changes; a list should not wait for a bulk load to be scored


class LiveRankers(Mapping[str, Ranker]):
    """By task. A write only notes the new nodes, and they are scored when their ranker is next read.

    One thread applies changes, and any may read.
    """

    def __init__(self, model: Model, graph: GraphOverlay, fallbacks: dict[object, LiveFallback] | None = None) -> None:
        self._graph, self._target = graph, parser.get_target(graph.schema)
        self._cold_items = set(model.cold_items.tolist())
        self._rankers, self._fallbacks = build_rankers(model), {} if fallbacks is None else fallbacks
        for name, ranker in self._rankers.items():
            if (term := ranker.blend.fallback) and ranker.blend.task.target.start == self._target.start:
                fallback = self._fallbacks.setdefault(term.component.name, LiveFallback(model.graph, term))
                self._rankers[name] = replace(ranker, live_fallback=fallback)
        extended = {name: ranker for name, ranker in self._rankers.items() if not ranker.blend.task.lists_own_items}
        self._node_counts = {name: ranker.blend.width for name, ranker in extended.items()}
        self._linked_labels = {name: _list_linked_labels(ranker) for name, ranker in extended.items()}
        self._pending_rows: dict[str, set[int]] = {name: set() for name in extended}
        self._revisions, self._scored_revisions = Counter[str](), Counter[str]()
        self._scoring_lock = threading.Lock()

    def __getitem__(self, task: str) -> Ranker:
        if self._scored_revisions.get(task) != self._revisions.get(task):
            self._score_pending_rows(task)
        return self._rankers[task]

    def __contains__(self, task: object) -> bool:
        return task in self._rankers

    def __iter__(self) -> Iterator[str]:
        return iter(self._rankers)

    def __len__(self) -> int:
        return len(self._rankers)

    def apply_changes(self, changes: PublishedChanges) -> None:
        for fallback in self._fallbacks.values() if changes.previous or len(changes.current.nodes) else ():
            fallback.apply_changes(changes.previous, changes.current)
        for task, known_count in self._node_counts.items():
            blend = self._rankers[task].blend
            self._node_counts[task] = node_count = self._graph.count_nodes(blend.task.target.end)
            rows = set(range(known_count, node_count))
            for route, items in changes.items.items() if blend.task.target.end == self._target.end else ():
                if blend.task.compares_items or route[-1].end in self._linked_labels[task]:
                    rows.update(row for row in items if row >= blend.width or row in self._cold_items)
            self._defer_rows(task, rows)

    def replace_model(self, model: Model) -> LiveRankers:
        """For a model of the same graph with other α. Apply no changes to the result."""
        rankers = LiveRankers(model, self._graph, self._fallbacks)
        for task, pending_rows in self._pending_rows.items():
            with self._scoring_lock:
                rows, segments = pending_rows.copy(), self._rankers[task].live_segments
            rankers._pending_rows[task] = rows.union(*(segment.list_items().tolist() for segment in segments))
            rankers._revisions[task] += 1
        return rankers

    def _defer_rows(self, task: str, rows: set[int]) -> None:
        if rows:
            self._pending_rows[task] |= rows
            self._revisions[task] += 1
        if len(rows) > MAX_DEFERRED_ITEM_COUNT:
            self._score_pending_rows(task)

    def _score_pending_rows(self, task: str) -> None:
        with self._scoring_lock:
            revision, pending_rows = self._revisions[task], self._pending_rows[task]
            # A row that is noted again between these two lines is read from the graph after its change.
            rows = pending_rows.copy()
            pending_rows -= rows
            if rows:
                self._rankers[task] = self._rankers[task].add_new_items(self._graph, rows)
            self._scored_revisions[task] = revision


def _list_linked_labels(ranker: Ranker) -> set[str]:
    """The types of the nodes whose links to a new item its score depends on."""
    terms = (ranker.new_item_blend or ranker.blend).terms
    expressions = filter(None, (getattr(term.scorer, "item_evidence", None) for term in terms))
    return {route[-1].end for expression in expressions for route in expression.list_routes()}
