"""Components that score the user's own items by how they are taken again."""

import numpy as np

from whyldr.components.base import Component, parse_half_life
from whyldr.graph.graph import Graph
from whyldr.linalg import sparse
from whyldr.metapath.path import Metapath
from whyldr.schema.schema import Schema
from whyldr.scoring.evidence import read_step
from whyldr.scoring.expressions import Weighting
from whyldr.scoring.program import evaluate_all_rows
from whyldr.scoring.scorers import SparseScorer
from whyldr.tasks import Task


class OwnItemComponent(Component, frozen=True):
    """Scores only the items that the user reaches in one step."""

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return super().accepts_path(path, task) and len(path) == 1

    def list_trails(self, schema: Schema) -> list[tuple[Metapath, Metapath]]:
        return [(self.parse_path(schema), ())]


class Repeat(OwnItemComponent, frozen=True):
    """score(u, i) = u's events on i, decayed if there is a half-life, × the share of i's events that are repeats.

    The share is smoothed toward that of all items with `prior_count` events. Shape: a diagonal of items × items.
    """

    method = "repeat"
    description = "You have taken it before, and people tend to take it again."
    is_temporal = True

    prior_count: float = 20

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        (step,) = self.parse_path(graph.schema)
        counts = read_step(graph, step, Weighting.COUNT)
        matrix = evaluate_all_rows(counts, graph, step.start)
        events, pairs = (np.bincount(matrix.indices, values, matrix.shape[1]) for values in (matrix.data, None))
        overall_share = 1 - float(pairs.sum()) / max(float(events.sum()), 1)
        shares = (events - pairs + self.prior_count * overall_share) / (events + self.prior_count)
        evidence = self.read_evidence(graph, step, Weighting.AGE) if self.half_life else counts
        return SparseScorer(evidence, sparse.build_diagonal(shares))


class Due(OwnItemComponent, frozen=True):
    """score(u, i) = (n − 1) / (n + 1) · min(r, 1 / r), for u's n events on i.

    r is the time since the last event over their mean interval, with `tolerance` added to both. It holds no arrays.
    """

    method = "due"
    description = "You take it regularly, and its usual interval has about passed."
    is_temporal = True

    tolerance: str = "4%"

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        tolerance, _ = parse_half_life(self.tolerance, graph)
        return SparseScorer(read_step(graph, self.parse_path(graph.schema)[0], Weighting.DUE, tolerance), None)
