"""The one traversal engine. It reads a stored graph and one with live changes alike."""

from abc import ABC, abstractmethod
from functools import reduce
from operator import add

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.events import EventTable, Feedback
from whyldr.linalg import sparse
from whyldr.metapath.path import Hop, Metapath, Route, Step
from whyldr.schema.schema import Schema


class GraphView(ABC):
    schema: Schema

    @abstractmethod
    def count_nodes(self, label: str) -> int: ...

    @abstractmethod
    def get_hop_rows(self, hop: Hop, rows: np.ndarray) -> EventTable:
        """The events that leave each of the `rows`."""

    @abstractmethod
    def get_step_rows(self, step: Step, rows: np.ndarray) -> csr_array:
        """The result of `count_step_walks`, from precomputed rows where there are any."""

    def follow_route(self, route: Route, rows: np.ndarray) -> EventTable:
        """A single hop's events, or an event for each walk: as late as its latest edge, as negative as its worst."""
        table = self.get_hop_rows(route[0], rows)
        for index, hop in enumerate(route[1:]):
            table = table if index else _keep_latest_events(table)
            onward = _keep_latest_events(self.get_hop_rows(hop, table.nodes))
            counts, columns = np.diff(onward.offsets), {}
            for name, combine in (("time", np.fmax), ("feedback", np.minimum)):
                if name in table.columns or name in onward.columns:
                    columns[name] = combine(np.repeat(table[name], counts), onward[name])
            table = EventTable(onward.offsets[table.offsets], onward.nodes, columns)
        return table

    def count_step_walks(self, step: Step, rows: np.ndarray, feedback: Feedback = Feedback.LIKED) -> csr_array:
        """From each of the `rows`. A pair's events are one walk, and a step between items has its derived weights."""
        tables = [self.follow_route(route, rows).filter_feedback(feedback) for route in step.routes]
        width = self.count_nodes(step.end)  # read last, as a concurrent write may add nodes
        walks = reduce(add, (table.sum_pairs(width, weighted=step.is_derived) for table in tables))
        return sparse.binarize(walks) if (step.union or step.hop) and not step.is_derived else walks

    def follow_metapath(self, path: Metapath, rows: np.ndarray) -> csr_array:
        """The number of walks from each of the `rows` to each end."""
        walks = self.get_step_rows(path[0], rows)
        for step in path[1:]:
            nodes, positions = np.unique(walks.indices, return_inverse=True)
            compact = sparse.wrap_arrays((walks.data, positions.astype(np.int32), walks.indptr), len(nodes))
            walks = sparse.multiply(compact, self.get_step_rows(step, nodes))
        return walks


def _keep_latest_events(table: EventTable) -> EventTable:
    return table.filter_events(table.mark_pair_ends()) if "time" in table.columns else table
