"""Neighbor components on weighted profiles."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, vstack

from whyldr import limits
from whyldr.components.base import Component, Trail, read_decayed_step
from whyldr.components.profiles import ProfileSpec, build_postings, build_profile, compute_profiles
from whyldr.components.walks import read_relative_weights
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.linalg import sparse
from whyldr.metapath.path import Metapath, Step, reverse_metapath
from whyldr.schema.schema import Schema
from whyldr.scoring.expressions import Add, Expression, Function, Multiply, Ridge, Transform, Weighting
from whyldr.scoring.program import evaluate_all_rows
from whyldr.scoring.scorers import SparseScorer
from whyldr.tasks import SIMILAR, Task


class NeighborComponent(Component, frozen=True):
    """Finds the `k` nearest nodes by the cosine of their profiles."""

    k: int = Field(100, ge=1, le=limits.NEIGHBOURS)
    direct_limit: int = 500  # entries in a profile of one step
    summed_limit: int = 100  # in a longer one
    posting_limit: int = 1_000  # nodes for each feature
    row_limit: int = 200  # items for each node of the evidence

    def get_profile_spec(self, schema: Schema, half_life: str | None = None) -> ProfileSpec:
        paths = self.parse_profiles(schema) if self.is_joint else (self.parse_path(schema),)
        return ProfileSpec(paths, self.direct_limit, self.summed_limit, half_life)

    def build_neighbors(self, graph: Graph, spec: ProfileSpec) -> Expression:
        postings = build_postings(graph, spec, self.posting_limit, self.get_task(graph.schema).lists_new_items)
        return Multiply(build_profile(graph, spec), postings, self.k, excludes_own_row=True)

    def list_round_trips(self, schema: Schema) -> list[Metapath]:
        return [path + reverse_metapath(path) for path in self.get_profile_spec(schema).paths]


class ItemNeighborComponent(NeighborComponent, frozen=True):
    """score(u, i) = Σ over u's items j of the weight that i gives its neighbor j. Shape: items × items."""

    def build_item_evidence(self, graph: Graph) -> Expression:
        raise NotImplementedError

    def get_first_step(self, schema: Schema) -> Step:
        return self.parse_path(schema)[0] if self.is_joint else self.get_task(schema).target

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        step = self.get_first_step(graph.schema)
        # The matrix does not depend on which of the user's items are read, so those variants share it.
        shared: dict[str, Any] = {"half_life": None, "feedback": "liked"} | ({"path": ""} if self.is_joint else {})
        return SparseScorer(self.read_evidence(graph, step), *_fit_item_matrix(graph, self.model_copy(update=shared)))

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [((self.get_first_step(schema),), path) for path in self.list_round_trips(schema)]


class RidgeSettings(NeighborComponent, frozen=True):
    """Regresses a profile on its neighbors' by ridge, so that neighbors who are alike share one weight."""

    is_joint = True

    penalty: float = 1.0
    iteration_count: int = 5

    def build_ridge(self, graph: Graph, spec: ProfileSpec) -> Expression:
        profile, neighbors = build_profile(graph, spec), self.build_neighbors(graph, spec)
        return Ridge(profile, neighbors, compute_profiles(graph, spec), self.penalty, self.iteration_count)


class Peers(NeighborComponent, frozen=True):
    """score(u, i) = Σ over u's neighbors v who have i of cosine(u, v) ^ `exponent`. Shape: users × items.

    With a `vote_half_life`, v's events are decayed by their age.
    """

    method = "peers"
    description = "The people most like you along one metapath have it."

    exponent: float = 4
    vote_half_life: str | None = None
    direct_limit: int = 100
    summed_limit: int = 50
    posting_limit: int = 200

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return path[0].start == task.query_label == task.target.start

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        neighbors = self.build_neighbors(graph, self.get_profile_spec(graph.schema, self.half_life))
        votes = _compute_votes(graph, self.get_task(graph.schema).target, self.vote_half_life)
        return SparseScorer(Transform(neighbors, Function.POWER, self.exponent), votes)

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [(path, (self.get_task(schema).target,)) for path in self.list_round_trips(schema)]


class ItemPeers(ItemNeighborComponent, frozen=True):
    """An item weighs each neighbor by their cosine ^ `exponent`. After Deshpande and Karypis (2004)."""

    method = "item-peers"
    description = "It is among the nearest to your own items, by one relation."

    exponent: float = 2

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return path[0].start == task.target.end and not task.compares_items

    def build_item_evidence(self, graph: Graph) -> Expression:
        return Transform(
            self.build_neighbors(graph, self.get_profile_spec(graph.schema)), Function.POWER, self.exponent
        )


class ItemRidge(ItemNeighborComponent, RidgeSettings, frozen=True):
    """An item weighs its neighbors by ridge regression: a local form of EASE (Steck, 2019) that also sees content."""

    method = "item-ridge"
    description = "Your own items, taken together, resemble it."

    penalty: float = 3.0

    def build_item_evidence(self, graph: Graph) -> Expression:
        return self.build_ridge(graph, self.get_profile_spec(graph.schema))


class UserRidge(RidgeSettings, frozen=True):
    """score(u, i) = Σ over u's neighbors v of v's ridge weight × v's vote for i. Shape: users × items.

    A vote is log(1 + weight / v's mean weight) / √(v's number of items).
    """

    method = "user-ridge"
    description = "The people who together best match your tastes have it."

    k: int = Field(50, ge=1, le=limits.NEIGHBOURS)
    direct_limit: int = 100
    summed_limit: int = 20
    posting_limit: int = 100
    iteration_count: int = 3

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        (step,) = self.parse_path(graph.schema)
        votes = evaluate_all_rows(read_relative_weights(graph, step), graph, step.start)
        votes = sparse.scale_rows(votes, sparse.invert_values(np.sqrt(np.diff(votes.indptr))))
        ridge = self.build_ridge(graph, self.get_profile_spec(graph.schema, self.half_life))
        return SparseScorer(ridge, sparse.keep_largest_magnitudes(votes, self.row_limit).sorted_indices())

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [(path, self.parse_path(schema)) for path in self.list_round_trips(schema)]


class Similarity(NeighborComponent, frozen=True):
    """score(i, j) = cosine(i, j) · n / (n + `shrinkage`), where j's profile has n entries. Shape: features × items.

    With a `centered_count`, the score of that many of the most popular items is less `centering` · (i · m)(j · m),
    where m is the direction of the mean profile. That takes out what any two hits have in common.
    """

    method = "similarity"
    description = "It has much in common with this item, by one relation."

    task: str = SIMILAR
    shrinkage: float = 0
    centered_count: int = 0
    centering: float = 0.6  # all of it would leave only the era in which two items were popular
    direct_limit: int = 200
    posting_limit: int = 500

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return task.compares_items and path[0].start == task.query_label

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        spec = self.get_profile_spec(graph.schema)
        profile, profiles = build_profile(graph, spec), compute_profiles(graph, spec)
        postings, sizes = build_postings(graph, spec, self.posting_limit), np.diff(profiles.indptr)
        if self.centered_count:
            mean = sizes @ profiles
            mean /= np.linalg.norm(mean) or 1
            shares = csr_array(self.centering * (profiles @ mean)[None], dtype=np.float32)
            postings = vstack([postings, -sparse.keep_largest(shares, self.centered_count)], format="csr")
            profile = Add(profile, Multiply(profile, csr_array(mean[:, None], dtype=np.float32)), offset=len(mean))
        reliabilities = sizes / (sizes + self.shrinkage + 1e-9)
        postings = sparse.replace_data(postings, postings.data * reliabilities[postings.indices])
        return SparseScorer(
            profile, postings.sorted_indices(), None if self.shrinkage or self.centered_count else profile
        )

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [(path := self.parse_path(schema), reverse_metapath(path))]


@cache_on_graph
def _fit_item_matrix(graph: Graph, component: ItemNeighborComponent) -> tuple[csr_array, Expression]:
    item_evidence, item = component.build_item_evidence(graph), component.get_task(graph.schema).target.end
    if (matrix := component.get_empty_matrix(graph, item)) is None:
        matrix = evaluate_all_rows(item_evidence, graph, item).T.tocsr()
        matrix = sparse.keep_largest_magnitudes(matrix, component.row_limit).sorted_indices()
    return matrix, item_evidence


@cache_on_graph
def _compute_votes(graph: Graph, target: Step, half_life: str | None) -> csr_array:
    if half_life is None:
        return graph.get_step_matrix(target)
    events = read_decayed_step(graph, target, half_life, age_weighting=Weighting.AGE)
    return evaluate_all_rows(events, graph, target.start).sorted_indices()
