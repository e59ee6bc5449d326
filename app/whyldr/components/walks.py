"""Components that score a metapath from the user to the item directly."""

import numpy as np
from scipy.sparse import csr_array

from whyldr.components.base import Component, Trail, is_content_step
from whyldr.components.repeats import OwnItemComponent
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.linalg import sparse
from whyldr.metapath.path import Step
from whyldr.schema.schema import Schema
from whyldr.scoring.evidence import add_context_tags, read_step
from whyldr.scoring.expressions import Expression, Function, Multiply, Transform, Weighting
from whyldr.scoring.scorers import SparseScorer


class Walk(Component, frozen=True):
    """score = e · P₂ ⋯ Pₙ, where e is the first step's walks and Pₖ is step k's matrix with rows that sum to 1.

    A relation derived from events keeps its own weights. Each P keeps `row_limit` entries a row, and each product but
    the last `frontier_limit` nodes. After Lao and Cohen, "Relational retrieval using a combination of
    path-constrained random walks" (2010).
    """

    method = "walk"
    description = "Random walks from you along a metapath often end at it."

    row_limit: int = 200
    frontier_limit: int = 50

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        path = self.parse_path(graph.schema)
        vector: Expression = self.read_evidence(graph, path[0])
        if len(path) == 1:
            return SparseScorer(vector, None)
        for index, step in enumerate(path[1:-1], 2):
            vector = Multiply(vector, _build_transitions(graph, step, self.row_limit), self.frontier_limit)
            vector = add_context_tags(graph, vector, path[:index])
        last, item_evidence = path[-1], None
        if is_content_step(last.reversed(), graph.schema):
            item_evidence = Multiply(read_step(graph, last.reversed()), _build_row_scales(graph, last))
        matrix = self.get_empty_matrix(graph, last.start)
        matrix = _build_transitions(graph, last, self.row_limit) if matrix is None else matrix
        return SparseScorer(vector, matrix, item_evidence)

    def list_trails(self, schema: Schema) -> list[Trail]:
        path = self.parse_path(schema)
        return [(path[:-1], path[-1:]) if path[1:] else (path, ())]


class Strength(OwnItemComponent, frozen=True):
    """score(u, i) = log(1 + the pair's weight / u's mean weight). It holds no arrays."""

    method = "strength"
    description = "The weight of your own link to it, beside that of your others."

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        return SparseScorer(read_relative_weights(graph, self.parse_path(graph.schema)[0]), None)


def read_relative_weights(graph: Graph, step: Step) -> Expression:
    weights = read_step(graph, step, Weighting.VALUE if step.hop else None)
    return Transform(Transform(weights, Function.DIVIDE_BY_MEAN), Function.LOG)


@cache_on_graph
def _build_row_scales(graph: Graph, step: Step) -> csr_array:
    return sparse.build_diagonal(1 / np.maximum(sparse.sum_rows(graph.get_step_matrix(step)), 1))


@cache_on_graph
def _build_transitions(graph: Graph, step: Step, row_limit: int) -> csr_array:
    matrix = graph.get_step_matrix(step)
    if not step.is_item_link:
        matrix = sparse.scale_rows(matrix, _build_row_scales(graph, step).data)
    if np.diff(matrix.indptr).max(initial=0) <= row_limit:  # no copy
        return matrix
    return sparse.keep_largest_magnitudes(matrix, row_limit).sorted_indices()
