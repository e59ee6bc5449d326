"""The components of the visit task. Their evidence is the query's context nodes, newest first."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from whyldr import limits
from whyldr.components import item_pairs
from whyldr.components.base import HALF_LIFE_PATTERN, Component, Trail, parse_half_life
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.metapath.path import Metapath
from whyldr.schema.schema import Schema
from whyldr.scoring.expressions import Evidence, Expression, Function, Multiply, Transform, Weighting
from whyldr.scoring.program import evaluate_query
from whyldr.scoring.scorers import PriorScorer, SparseScorer
from whyldr.tasks import VISIT, Task

MAX_VISIT_HALF_LIFE = 4  # in items
MAX_EVIDENCE_SUM = 4.0  # of a visit's weights, with an L2 norm of 1 and at most that half-life
WHOLE_VISIT, LAST_ITEMS = f"{MAX_VISIT_HALF_LIFE}visits", "0.6visits"
COUNT_FLOOR = 0.05  # in visits


class VisitComponent(Component, frozen=True):
    """With the `source` "visit", `half_life` counts the visit's items. With "history" it decays the user's events."""

    task: str = VISIT
    source: Literal["visit", "history"] = "visit"

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return task.reads_visit and path[0] == task.target and path[-1].end == task.target.end

    @property
    def reads_history(self) -> bool:
        return self.source == "history"

    @property
    def name(self) -> str:
        details = [*self.list_details(), *["from history"] * self.reads_history]
        return super().name + f" ({', '.join(details)})" * bool(details)

    def list_details(self) -> list[str]:
        """What tells it from the components of the same method, path and half-life."""
        return []

    def get_initial_weight(self, schema: Schema) -> float:
        """α where there are too few examples to learn it, and for retrieving the candidates of the first fit."""
        return 0.5 if self.reads_history else 1

    def needs_times(self, schema: Schema) -> bool:
        return self.is_temporal

    def list_trails(self, schema: Schema) -> list[Trail]:
        path = self.parse_path(schema)
        return [(path[:1], path[1:])]

    def read_items(self, graph: Graph) -> Expression:
        return read_history(graph, self.half_life) if self.reads_history else read_visit(graph, self.half_life)


class PairComponent(VisitComponent, frozen=True):
    """score(i) = Σ over the evidence's items j of j's weight × value(j, i) ^ `exponent`. Shape: items × items.

    A value is from 0 to 1, and exists only for the pairs of `item_pairs.get_item_pairs`. The term is linear, so a
    blend can sum these matrices.
    """

    max_score = MAX_EVIDENCE_SUM
    is_summable = True

    exponent: float = 1

    @abstractmethod
    def compute_values(self, graph: Graph) -> np.ndarray: ...

    def list_details(self) -> list[str]:
        return [f"^{self.exponent:g}"] * (self.exponent != 1)

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        shared = self.model_copy(update={"half_life": None, "source": "visit"})
        return SparseScorer(self.read_items(graph), _fit_pair_matrix(graph, shared))


class Links(PairComponent, frozen=True):
    """value(j, i) = the walks from j to i, over the sum of j's most walks and half of a typical item's most.

    With `is_recent`, recent visits weigh more. After the sequential rules of Ludewig and Jannach, "Evaluation of
    session-based recommendation algorithms" (2018).
    """

    method = "links"
    description = "People who look at your items often go on to it."

    is_recent: bool = False

    def list_details(self) -> list[str]:
        return ["recent"] * self.is_recent + super().list_details()

    def get_initial_weight(self, schema: Schema) -> float:
        weight = 1 if self.parse_path(schema)[1].is_item_link else item_pairs.CONTENT_WEIGHT
        return super().get_initial_weight(schema) * weight * (self.exponent < 1)

    def compute_values(self, graph: Graph) -> np.ndarray:
        walks = item_pairs.compute_walks(graph, self.parse_path(graph.schema)[1:], self.is_recent)
        maxima = sparse.sum_rows(sparse.keep_largest(walks, 1))
        units = maxima + (np.median(maxima[maxima > 0]) / 2 if maxima.any() else 0)
        return item_pairs.gather_pairs(graph, sparse.scale_rows(walks, sparse.invert_values(units)))


class Match(PairComponent, frozen=True):
    """value(j, i) = the product, over the `profiles`, of the cosine of the two items' profiles."""

    method = "match"
    description = "It is described like your items."

    def list_details(self) -> list[str]:
        return [" and ".join(self.profiles), *super().list_details()]

    def get_initial_weight(self, schema: Schema) -> float:
        return item_pairs.CONTENT_WEIGHT

    def compute_values(self, graph: Graph) -> np.ndarray:
        cosines = (item_pairs.compute_cosines(graph, step) for (step,) in self.parse_profiles(graph.schema))
        return reduce(np.multiply, cosines).clip(max=1)

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [(self.parse_path(schema), (step, step.reversed())) for (step,) in self.parse_profiles(schema)]


class VisitFactors(PairComponent, frozen=True):
    """value(j, i) = the cosine of the two items' `rank` factors, from the links of the path's last step, if positive.

    The factors are the leading eigenvectors of the normalized links, by subspace iteration (Halko and others, 2011).
    """

    method = "visit-factors"
    description = "It belongs to the same kinds of visit as your items."

    rank: int = 48

    def get_initial_weight(self, schema: Schema) -> float:
        return 0

    def compute_values(self, graph: Graph) -> np.ndarray:
        return item_pairs.compute_factor_cosines(graph, self.parse_path(graph.schema)[-1], self.rank).clip(0, 1)


class Closeness(PairComponent, frozen=True):
    """value(j, i) = the smaller of the two items' `property_name` over the larger, or 0 unless both are positive."""

    method = "closeness"
    description = "It is close to your items in a number such as the price."

    property_name: str

    def list_details(self) -> list[str]:
        return [self.property_name, *super().list_details()]

    def get_initial_weight(self, schema: Schema) -> float:
        return 0

    def compute_values(self, graph: Graph) -> np.ndarray:
        pairs, label = item_pairs.get_item_pairs(graph), parser.get_target(graph.schema).end
        if (column := graph.nodes[label].properties.get(self.property_name)) is None or column.type != "number":
            return np.zeros(pairs.nnz)
        logarithms = np.log(np.where(np.isfinite(column.values) & (column.values > 0), column.values, np.nan))
        logarithms = logarithms.astype(np.float32)
        return np.nan_to_num(np.exp(-abs(np.repeat(logarithms, np.diff(pairs.indptr)) - logarithms[pairs.indices])))


class OwnHistory(VisitComponent, frozen=True):
    """score(i) = i's share of the user's own target items, for a schema that lets those be listed again."""

    method = "own-history"
    description = "You have taken it before."
    max_score = 1
    power = 0.5

    source: Literal["visit", "history"] = "history"

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        return SparseScorer(self.read_items(graph), None)


@dataclass(frozen=True, eq=False)
class VisitNeighborScorer(SparseScorer):
    """Its `evidence` is the whole score. The other fields trace that back to the query's own items."""

    own_items: Expression | None = None
    neighbors: Expression | None = None
    visit_items: csr_array | None = None

    def explain_score(self, query: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.own_items and self.neighbors and self.visit_items is not None
        own, neighbors = evaluate_query(self.own_items, query), evaluate_query(self.neighbors, query)
        overlaps = sparse.gather_block(self.visit_items, neighbors.indices, own.indices) * own.data
        shares = (overlaps.T * neighbors.data) @ sparse.gather_block(self.visit_items, neighbors.indices, items)
        return own.indices, shares * self.score_candidates(query, items) * sparse.invert_values(shares.sum(axis=0))


class SessionKnn(VisitComponent, frozen=True):
    """score(i) = Σ similarity ^ `exponent`, over the `k` most similar past visits that have i, with an L2 norm of 1.

    A similarity sums the weight × rarity of the common items, over √(the past visit's size), and is halved for every
    `vote_half_life` of its age. Shape: visits × items. After STAN (Garg and others, 2019).
    """

    method = "session-knn"
    description = "The past visits most like yours had it."
    max_score = 1
    power = 0.5

    k: int = Field(200, ge=1, le=limits.NEIGHBOURS)
    exponent: float = 2
    posting_limit: int = 500  # visits for each item
    vote_half_life: str | None = Field(None, pattern=HALF_LIFE_PATTERN)

    def list_details(self) -> list[str]:
        return [f"^{self.exponent:g}"]

    def fit_scorer(self, graph: Graph) -> SparseScorer:
        own_items = self.read_items(graph)
        postings, visit_items = _index_visits(graph, self.vote_half_life, self.posting_limit)
        neighbors = Multiply(own_items, postings, self.k)
        votes = Multiply(Transform(neighbors, Function.POWER, self.exponent), visit_items)
        scores = Transform(votes, Function.NORMALIZE, 2)
        return VisitNeighborScorer(scores, None, None, own_items, neighbors, visit_items)


class VisitCount(VisitComponent, frozen=True):
    """score(i) = log(1 + i's visits / COUNT_FLOOR), over the largest such value. Shape: items."""

    method = "visit-count"
    description = "How many visits it has had, which is the same for everyone."

    def get_initial_weight(self, schema: Schema) -> float:
        return 0.05

    def fit_scorer(self, graph: Graph) -> PriorScorer:
        counts = item_pairs.weigh_visits(graph, self.half_life) @ _count_users_once(graph)
        scores = np.log1p(counts / COUNT_FLOOR)
        return PriorScorer((scores / (scores.max(initial=0) or 1)).astype(np.float32), is_gated=False)

    def list_trails(self, schema: Schema) -> list[Trail]:
        return []


class VisitTrend(VisitCount, frozen=True):
    """A visit count in which each visit is halved for every `half_life` of its age."""

    method = "visit-trend"
    description = "How many visits it has had lately, which is the same for everyone."
    is_temporal = True


@cache_on_graph
def read_visit(graph: Graph, half_life: str | None) -> Expression:
    """The context's items, halved for every `half_life` later items, with an L2 norm of 1."""
    label, amount = parser.get_target(graph.schema).end, parse_half_life(half_life or WHOLE_VISIT, graph)[0]
    amount, label_index = min(amount, MAX_VISIT_HALF_LIFE), list(graph.schema.labels).index(label)
    items = Evidence((), graph.count_nodes(label), Weighting.VISITS, amount, picked_label_index=label_index)
    return Transform(items, Function.NORMALIZE, 2)


@cache_on_graph
def read_history(graph: Graph, half_life: str | None) -> Expression:
    """The user's target items without the context's, with a sum of 1."""
    target = parser.get_target(graph.schema)
    decay = (Weighting.RECENCY, parse_half_life(half_life, graph)[0]) if half_life else (Weighting.PAIR, 0)
    return Transform(Evidence(target.routes, graph.count_nodes(target.end), *decay), Function.NORMALIZE, 1)


@cache_on_graph
def _compute_pair_values(graph: Graph, component: PairComponent) -> np.ndarray:
    return component.compute_values(graph).astype(np.float32, copy=False)


@cache_on_graph
def _fit_pair_matrix(graph: Graph, component: PairComponent) -> csr_array:
    values = _compute_pair_values(graph, component.model_copy(update={"exponent": 1}))
    return sparse.replace_data(item_pairs.get_item_pairs(graph), values**component.exponent)


@cache_on_graph
def _count_users_once(graph: Graph) -> csr_array:
    """visits × items, with an item only in each user's last visit that has it."""
    visits = graph.visits
    order = np.argsort(-visits.times, kind="stable")
    _, firsts = np.unique(sparse.encode_pairs(visits.users, visits.items)[order], return_index=True)
    rows, items = visits.indices[order[firsts]], visits.items[order[firsts]]
    return visits.matrix.multiply(sparse.build_matrix(rows, items, np.ones(len(rows)), visits.matrix.shape))


@cache_on_graph
def _index_visits(graph: Graph, half_life: str | None, limit: int) -> tuple[csr_array, csr_array]:
    """items × visits with each item's strongest visits, and 0/1 visits × items. A visit of one item is in neither."""
    matrix = sparse.binarize(graph.visits.matrix)
    sizes, rarities = np.diff(matrix.indptr), np.log1p(matrix.shape[0] / (1 + matrix.sum(axis=0)))
    visit_items, weights = matrix[sizes > 1], item_pairs.weigh_visits(graph, half_life).clip(min=1e-3) / np.sqrt(sizes)
    postings = sparse.scale_rows(sparse.scale_rows(visit_items, weights[sizes > 1]).T.tocsr(), rarities)
    return sparse.keep_largest(postings, limit), visit_items
