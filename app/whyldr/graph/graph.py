"""The graph at one moment: nodes, and each relation's events. Matrices are views of those."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from typing import Any, Concatenate

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph import derived, projection
from whyldr.graph.events import EventTable
from whyldr.graph.history import History, build_history, list_history_routes
from whyldr.graph.nodes import NodeTable
from whyldr.graph.timeline import Timeline
from whyldr.graph.traversal import GraphView
from whyldr.graph.visits import Visits
from whyldr.linalg import sparse
from whyldr.linalg.blocks import stack_blocks
from whyldr.metapath import parser
from whyldr.metapath.path import Hop, Step
from whyldr.schema.schema import HAS_WORD, Schema

MIN_BASKET_SHARE = 0.3  # of the pairs, in baskets of several items


@dataclass(frozen=True, eq=False, repr=False)
class Graph(GraphView):
    """What a model is trained from. A symmetric relation's table holds each event in both directions.

    Its nodes and events never change. `views` and `fit_cache` only memoize values that are derived from them.
    """

    schema: Schema
    nodes: dict[str, NodeTable]  # by label
    events: dict[str, EventTable]  # by relation name
    position: int = 0  # in the store's change log
    logged_row_count: int = 0  # in that log, up to `position`
    integer_labels: tuple[str, ...] = ()  # the types whose ids were given as integers, and are returned so
    notes: tuple[str, ...] = ()  # how its tables were read, and what was skipped
    views: dict[str, Any] = field(default_factory=dict)  # computed on demand, and saved so that workers share them

    def __repr__(self) -> str:
        counts = [f"{label}: {len(table.ids):,}" for label, table in self.nodes.items()]
        counts += [f"{name}: {len(table.nodes):,}" for name, table in self.events.items()]
        return f"Graph({', '.join(counts)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "fit_cache"}

    @cached_property
    def fit_cache(self) -> dict[Any, Any]:
        return {}

    @property
    def timeline(self) -> Timeline:
        return self.get_view("timeline", lambda: Timeline.measure(self))

    @property
    def user_history(self) -> History:
        return self.get_view("user history", self._build_user_history)

    def _build_user_history(self) -> History:
        user = parser.get_target(self.schema).start
        routes, rows = list_history_routes(self.schema, user), np.arange(self.count_nodes(user))
        return build_history(self, routes, rows, self.timeline.now)

    @property
    def baskets(self) -> tuple[csr_array, csr_array]:
        """items × baskets, and its transpose. Where few events share a basket, each user's items are one."""

        def build_matrices() -> tuple[csr_array, csr_array]:
            baskets, target = derived.build_baskets(self, by_basket_id=True)[0], parser.get_target(self.schema)
            sizes = np.diff(baskets.indptr)
            if sizes[sizes > 1].sum() <= MIN_BASKET_SHARE * self.get_step_matrix(target).nnz:
                return self.get_step_matrix(target.reversed()), self.get_step_matrix(target)
            return baskets.T.tocsr(), baskets

        return self.get_view("baskets", build_matrices)

    @property
    def visits(self) -> Visits:
        if Visits not in self.fit_cache:
            self.fit_cache[Visits] = Visits.build(self)
        return self.fit_cache[Visits]

    def copy(self) -> Graph:
        """It shares the arrays, and keeps what it computes to itself."""
        return replace(self, views=dict(self.views))

    def get_view[T](self, name: str, compute: Callable[[], T]) -> T:
        if name not in self.views:
            self.views[name] = compute()
        return self.views[name]

    def get_nodes(self, label: str) -> NodeTable:
        return self.nodes[label] if label in self.nodes else self._get_words()[0]

    def list_ids(self, label: str) -> list[Any]:
        """By row. They are integers if they were given so."""
        return list(map(int if label in self.integer_labels else str, self.get_nodes(label).ids))

    def count_nodes(self, label: str) -> int:
        return len(self.get_nodes(label).ids)

    def get_hop_events(self, hop: Hop) -> EventTable:
        if not hop.forward:
            forward = self.get_hop_events(hop.reversed())
            return self.get_view(f"events {hop.key}", lambda: forward.transpose(self.count_nodes(hop.start)))
        if not hop.relation.derived:
            return self.events[hop.relation.name]
        if hop.relation.type == HAS_WORD:
            return self._get_words()[1]
        return self.get_view(f"events {hop.key}", partial(self._link_items, hop.relation.type))

    def _link_items(self, relation_type: str) -> EventTable:
        is_from_visits = relation_type in parser.VISIT_RELATION_TYPES
        links = (
            derived.link_visits(self.visits, relation_type)
            if is_from_visits
            else derived.link_items(self, relation_type)
        )
        links.sort_indices()
        return EventTable(links.indptr.astype(np.int64), links.indices.astype(np.int32), {"value": links.data})

    def get_hop_rows(self, hop: Hop, rows: np.ndarray) -> EventTable:
        return self.get_hop_events(hop).select_rows(rows)

    def get_step_matrix(self, step: Step) -> csr_array:
        """The walks over positive feedback, with sorted indices."""
        return self.get_view(f"walks {step.key}", partial(self._build_step_matrix, step))

    def _build_step_matrix(self, step: Step) -> csr_array:
        if step.hop and step.is_item_link:
            table = self.get_hop_events(step.hop)  # one event for each pair, so the matrix can share its arrays
            arrays = table["value"], table.nodes, table.offsets.astype(np.int32)
            return sparse.wrap_arrays(arrays, self.count_nodes(step.end))
        return stack_blocks(partial(self.count_step_walks, step), self.count_nodes(step.start))

    def get_step_rows(self, step: Step, rows: np.ndarray) -> csr_array:
        matrix = self.get_step_matrix(step)
        table = EventTable(matrix.indptr, matrix.indices, {"value": matrix.data}).select_rows(rows)
        return sparse.wrap_arrays((table["value"], table.nodes, table.offsets.astype(np.int32)), matrix.shape[1])

    def get_degrees(self, step: Step) -> np.ndarray:
        """How many nodes each row reaches."""
        return self.get_view(f"degrees {step.key}", lambda: np.diff(self.get_step_matrix(step).indptr))

    def filter_events(self, masks: Mapping[str, np.ndarray]) -> Graph:
        """With only the events where a relation's mask is true. Feedback is classified again from those."""
        events, dismissals = dict(self.events), parser.get_dislike_relations(self.schema)
        for name, mask in masks.items():
            relation = self.schema.get_relation(name)
            events[name] = events[name].filter_events(mask).classify_pairs(relation, relation in dismissals)
        words = {name: view for name, view in self.views.items() if name == "words"}  # no event affects them
        return replace(self, events=events, views=words)

    def project_metapath(self, metapath: str) -> projection.Projection:
        """The number of walks along `metapath`, as a scipy matrix with the ids of its rows and columns."""
        path = parser.parse_metapath(str(metapath), self.schema)
        sources, targets = map(self.list_ids, (path[0].start, path[-1].end))
        return projection.Projection(projection.project_metapath(self, path), sources, targets)

    def _get_words(self) -> tuple[NodeTable, EventTable]:
        return self.get_view("words", lambda: derived.link_words(self.schema, self.nodes))


def cache_on_graph[**P, T](function: Callable[Concatenate[Graph, P], T]) -> Callable[Concatenate[Graph, P], T]:
    """Shares an intermediate result among the components that are fitted on one graph. It is never saved."""

    @wraps(function)
    def get_or_compute(graph: Graph, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        key = function, arguments, tuple(keywords.items())
        if key not in graph.fit_cache:
            graph.fit_cache[key] = function(graph, *arguments, **keywords)
        return graph.fit_cache[key]

    return get_or_compute
