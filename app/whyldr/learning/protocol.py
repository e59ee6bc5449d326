"""The paper's evaluation protocol: a p-core, and five parts dealt at random or by time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from whyldr.errors import InvalidError
from whyldr.graph.events import EventTable
from whyldr.graph.graph import Graph
from whyldr.learning import splits
from whyldr.learning.splits import Split
from whyldr.metapath.path import Hop, list_annotation_hops
from whyldr.tasks import Task

PART_COUNT = 5
LEARNING_TIME_PART = 2  # by time, this part learns α, and the later ones are the folds


@dataclass(frozen=True)
class Folds:
    graph: Graph
    task: Task
    events: EventTable  # the target's
    parts: np.ndarray  # of each event, from 0; -1 for one that has no time
    starts: np.ndarray | None = None  # when each part begins, if they are by time

    @classmethod
    def deal_at_random(cls, graph: Graph, task: Task, seed: int) -> Folds:
        pairs = graph.get_step_matrix(task.target)
        events = EventTable(pairs.indptr.astype(np.int64), pairs.indices, {})
        return cls(graph, task, events, splits.assign_parts(pairs, task, PART_COUNT, seed))

    @classmethod
    def deal_by_time(cls, graph: Graph, task: Task) -> Folds:
        events = splits.get_target_events(graph, task)
        is_dated = ~np.isnan(times := events["time"])
        starts = (
            np.quantile(times[is_dated], np.arange(PART_COUNT) / PART_COUNT, method="higher") if is_dated.any() else []
        )
        if len(set(starts)) < PART_COUNT:
            raise InvalidError(
                "Too few of the target's events have different times to split by. "
                "Load a `time` column, or split at random."
            )
        return cls(
            graph, task, events, np.where(is_dated, np.searchsorted(starts, times, "right") - 1, -1), np.array(starts)
        )

    def get_learning_split(self) -> tuple[Graph, Split]:
        """The graph with the events that α is learned from, and its split."""
        if self.starts is None:
            return self.graph, self._hold_out_parts(0)
        return splits.cut_events(self.graph, self.starts[LEARNING_TIME_PART + 1]), self._cut_at_part(LEARNING_TIME_PART)

    def generate_test_splits(self) -> Iterator[Split]:
        """At random, the first part is discarded. By time, each fold knows all that came before it."""
        if self.starts is None:
            return (self._hold_out_parts(part, 0) for part in range(1, PART_COUNT))
        return map(self._cut_at_part, range(LEARNING_TIME_PART + 1, PART_COUNT))

    def _get_pairs(self, *parts: int) -> csr_array:
        return splits.convert_to_pairs(self.graph, self.task, self.events, np.isin(self.parts, parts))

    def _hold_out_parts(self, part: int, *discarded_parts: int) -> Split:
        return Split(
            splits.hold_out_pairs(self.graph, self.task, self._get_pairs(part, *discarded_parts)), self._get_pairs(part)
        )

    def _cut_at_part(self, part: int) -> Split:
        assert self.starts is not None
        return Split(splits.cut_events(self.graph, self.starts[part]), self._get_pairs(part), "date")


def extract_core(graph: Graph, task: Task, min_count: int) -> Graph:
    """Drops users and items with fewer than `min_count` pairs, and tags with fewer uses, until none is left."""
    schema, target = graph.schema, task.target
    while True:
        pairs = graph.get_step_matrix(target)
        is_kept = {label: np.ones(graph.count_nodes(label), np.bool_) for label in schema.labels}
        is_kept[target.start] &= np.diff(pairs.indptr) >= min_count
        is_kept[target.end] &= np.bincount(pairs.indices, minlength=pairs.shape[1]) >= min_count
        uses = [
            graph.get_hop_events(Hop(relation, forward=False))
            for relation in schema.relations
            if relation.target == schema.tag
        ]
        if schema.tag and uses:
            is_kept[schema.tag] &= sum(np.diff(table.offsets) for table in uses) >= min_count
        for label in (target.start, target.end):
            for hop in list_annotation_hops(schema, label):
                is_kept[hop.end][graph.get_hop_rows(hop, np.flatnonzero(~is_kept[label])).nodes] = False
        if all(mask.all() for mask in is_kept.values()):
            return graph
        graph = _keep_nodes(graph, is_kept)


def _keep_nodes(graph: Graph, is_kept: dict[str, np.ndarray]) -> Graph:
    events = {}
    for relation in graph.schema.relations:
        table = graph.events[relation.name].select_rows(np.flatnonzero(is_kept[relation.source]))
        table = table.filter_events(is_kept[relation.target][table.nodes])
        events[relation.name] = replace(table, nodes=(is_kept[relation.target].cumsum(dtype=np.int32) - 1)[table.nodes])
    nodes = {label: table.filter_rows(is_kept[label]) for label, table in graph.nodes.items()}
    return replace(graph, nodes=nodes, events=events, views={})
