"""The nodes that are asked about, and their histories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, repeat

import numpy as np

from whyldr.graph.graph import Graph
from whyldr.graph.history import History, build_history, list_history_routes
from whyldr.graph.overlay import GraphOverlay
from whyldr.metapath.path import Route

VISITOR_ROW = -1
_NO_ENTRIES = np.empty((0, 3), np.int32)

type ContextNodes = Mapping[str, Sequence[int]]  # by label, oldest first


@dataclass(eq=False)
class Query:
    """A batch of rows of one type. Every row also has the `context_nodes`, as its newest events.

    A stored user is a row, a visitor is VISITOR_ROW with context nodes, and a user who is browsing has both.
    """

    graph: Graph | GraphOverlay
    label: str
    rows: np.ndarray  # int32
    context_nodes: ContextNodes = field(default_factory=dict)
    row_contexts: Sequence[ContextNodes] = ()  # in place of `context_nodes`, one for each row

    @cached_property
    def context_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's offset, and for each context node: its type's index, its row, and how many nodes are later."""
        if not (self.context_nodes or self.row_contexts):
            return np.zeros(len(self.rows) + 1, np.int32), _NO_ENTRIES
        labels, offsets, entries = list(self.graph.schema.labels), [0], list[tuple[int, int, int]]()
        for context in self.row_contexts or [self.context_nodes] * len(self.rows):
            for label, nodes in context.items():
                entries += zip(repeat(labels.index(label)), dict.fromkeys(reversed(nodes)), count())
            offsets.append(len(entries))
        return np.array(offsets, np.int32), np.array(entries, np.int32).reshape(-1, 3)

    def get_history(self, routes: tuple[Route, ...]) -> tuple[History, np.ndarray]:
        """A history over `routes`, and each row's index in it. A user's routes are `list_history_routes`."""
        graph, rows = self.graph, self.rows
        base, changed = (graph, {}) if isinstance(graph, Graph) else (graph.base, graph.user_histories)
        is_user = bool(list_history_routes(graph.schema, self.label))
        if is_user and len(rows) == 1 and (entry := changed.get(rows.item())):
            return entry[0], np.array([entry[1]], np.int32)
        if is_user and (not changed or changed.keys().isdisjoint(rows.tolist())):
            return base.user_history, rows
        history = build_history(graph, routes, rows, base.timeline.now if is_user else None)
        return history, np.arange(len(rows), dtype=np.int32)
