"""The neighbor and cosine components of Burke and Vahedian, "Social Web Recommendation using Metapaths" (2013)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from whyldr import limits
from whyldr.components.base import Component, Trail
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.graph.projection import check_projection_size
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.linalg.blocks import stack_blocks
from whyldr.linalg.correlation import CorrelationIndex
from whyldr.metapath import parser
from whyldr.metapath.path import Metapath, Step, reverse_metapath
from whyldr.schema.schema import Schema
from whyldr.scoring.evidence import add_context_tags, read_step
from whyldr.scoring.expressions import BatchExpression, Expression, Function, Instruction, Multiply, Opcode, Transform
from whyldr.scoring.program import evaluate_all_rows, evaluate_query
from whyldr.scoring.scorers import SparseScorer
from whyldr.tasks import Task


@dataclass(frozen=True, eq=False)
class CorrelatedNeighbors(BatchExpression):
    """A search that BLAS does far faster for a block than the kernel could for each row."""

    profile: Expression
    divisor_step: Step | None  # a profile is divided by the number of edges that leave its node over this step
    index: CorrelationIndex
    count: int

    def encode(self) -> Instruction:
        return Instruction(Opcode.INPUT, self.index.dense_features.shape[1], operand=self)

    def evaluate(self, query: Query) -> csr_array:
        return self.index.find_neighbors(
            _compute_shares(self.profile, self.divisor_step, query), self.count, query.rows
        )


class KnnComponent(Component, frozen=True):
    """Holds the whole projection of its path, and searches it exactly."""

    k: int = Field(50, ge=1, le=limits.NEIGHBOURS)

    def list_projections(self, schema: Schema) -> list[Metapath]:
        return [self.parse_path(schema)]


class UserKnn(KnnComponent, frozen=True):
    """score(u, i) = Σ Pearson(u, v), over u's `k` most correlated users v who have i. Shape: users × items."""

    method = "user-knn"
    description = "The people whose profiles correlate best with yours have it."

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return path[0].start == task.query_label == task.target.start

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        neighbors = build_correlated_neighbors(graph, self.parse_path(graph.schema), self.k, False)
        return SparseScorer(neighbors, graph.get_step_matrix(self.get_task(graph.schema).target))

    def list_trails(self, schema: Schema) -> list[Trail]:
        path = self.parse_path(schema)
        return [(path + reverse_metapath(path), (self.get_task(schema).target,))]


class ItemKnn(KnnComponent, frozen=True):
    """score(u, i) = Σ adjusted cosine(i, j), over i's `k` nearest items j that u has. Shape: items × items."""

    method = "item-knn"
    description = "You have some of its nearest neighbors."

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return path[0].start == task.target.end and not task.compares_items

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        path, target = self.parse_path(graph.schema), self.get_task(graph.schema).target
        neighbors = build_correlated_neighbors(graph, path, self.k, True)
        matrix = evaluate_all_rows(neighbors, graph, target.end, graph.count_nodes(target.end)).T.tocsr()
        return SparseScorer(self.read_evidence(graph, target), matrix, neighbors)

    def list_trails(self, schema: Schema) -> list[Trail]:
        path = self.parse_path(schema)
        return [((self.get_task(schema).target,), path + reverse_metapath(path))]


class Cosine(Component, frozen=True):
    """score(u, i) = the cosine of u's and i's profiles over the path's last type but one. Shape: that type × items."""

    method = "cosine"
    description = "Its profile resembles yours."

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return super().accepts_path(path, task) and len(path) > 1

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        path = self.parse_path(graph.schema)
        user_profile, item_profile = (
            Transform(_build_walk_counts(graph, half), Function.NORMALIZE, 2)
            for half in (path[:-1], reverse_metapath(path[-1:]))
        )
        return SparseScorer(user_profile, evaluate_all_rows(item_profile, graph, path[-1].end).T.tocsr(), item_profile)


@cache_on_graph
def build_correlated_neighbors(graph: Graph, path: Metapath, count: int, centers_columns: bool) -> CorrelatedNeighbors:
    """A profile is 0/1 over users or items. Over other types it is walks for each edge that its node starts on."""
    check_projection_size([graph.get_step_matrix(step) for step in path])
    target, profile = parser.get_target(graph.schema), _build_walk_counts(graph, path)
    is_share = centers_columns and path[-1].end not in (target.start, target.end)  # Pearson's ignores a row's scale
    divisor_step = Step(tuple(route[:1] for route in path[0].routes)) if is_share else None
    compute_block = partial(_compute_block, profile, divisor_step, graph, path[0].start)
    profiles = stack_blocks(compute_block, graph.count_nodes(path[0].start))
    return CorrelatedNeighbors(profile, divisor_step, CorrelationIndex.build(profiles, centers_columns), count)


def _build_walk_counts(graph: Graph, path: Metapath) -> Expression:
    vector: Expression = read_step(graph, path[0])
    for index, step in enumerate(path[1:], 2):
        vector = add_context_tags(graph, Multiply(vector, graph.get_step_matrix(step)), path[:index])
    target = parser.get_target(graph.schema)
    return Transform(vector, Function.POWER, 0) if path[-1].end in (target.start, target.end) else vector


def _compute_block(
    profile: Expression, divisor_step: Step | None, graph: Graph, label: str, rows: np.ndarray
) -> csr_array:
    return _compute_shares(profile, divisor_step, Query(graph, label, rows))


def _compute_shares(profile: Expression, divisor_step: Step | None, query: Query) -> csr_array:
    walks = evaluate_query(profile, query)
    if divisor_step is None:
        return walks
    edge_counts = sum(
        np.diff(query.graph.count_step_walks(part, query.rows).indptr) for part in Step(divisor_step.routes, True).parts
    )
    return sparse.scale_rows(walks, 1 / np.maximum(edge_counts, 1))
