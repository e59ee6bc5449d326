"""The three forms that a fitted component takes. They are saved with a model, as the expressions are."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.scoring.expressions import Expression, FoldIn, Multiply
from whyldr.scoring.program import evaluate_query

LEADING_ITEM_COUNT = 2_048


class Scorer(ABC):
    """Gives raw scores. A `Blend` stacks several into one program, and scales and sums them."""

    @abstractmethod
    def retrieve_candidates(self, query: Query) -> csr_array:
        """queries × items, with an entry for each item that can have the query's best score."""

    @abstractmethod
    def explain_score(self, query: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a query of one row: the evidence's nodes, and nodes × `items` shares that sum to the scores."""

    @abstractmethod
    def score_candidates(self, query: Query, items: np.ndarray) -> np.ndarray:
        """queries × `items`."""

    def extend_to_items(self, items: Query, keeps_empty: bool = False) -> Self | None:
        """A scorer whose columns are the rows of `items`, from their current relations, if it can score them."""
        return None


@dataclass(frozen=True, eq=False)
class PriorScorer(Scorer):
    """The same score for every query."""

    item_scores: np.ndarray  # from 0 to 1, as fitted
    is_gated: bool = True  # a negative weight on it shrinks with the strength of the query's evidence

    def retrieve_candidates(self, query: Query) -> csr_array:
        return csr_array(self.item_scores[None])[np.zeros(len(query.rows), np.int32)]

    def score_candidates(self, query: Query, items: np.ndarray) -> np.ndarray:
        """An item that is newer than `item_scores` gets 0."""
        scores = self.item_scores.take(items, mode="clip") * (items < len(self.item_scores))
        return np.tile(scores, (len(query.rows), 1))

    def explain_score(self, query: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.array([-1]), self.item_scores[items][None]


@dataclass(frozen=True, eq=False)
class SparseScorer(Scorer):
    """evidence @ item_matrix."""

    evidence: Expression
    item_matrix: csr_array | None  # evidence nodes × items; None where the evidence is the score
    item_evidence: Expression | None = None  # an item's column of `item_matrix`, from its own relations

    def get_expression(self) -> Expression:
        return self.evidence if self.item_matrix is None else Multiply(self.evidence, self.item_matrix)

    def retrieve_candidates(self, query: Query) -> csr_array:
        return evaluate_query(self.get_expression(), query)

    def score_candidates(self, query: Query, items: np.ndarray) -> np.ndarray:
        return sparse.gather_entries(self.retrieve_candidates(query), np.tile(items, (len(query.rows), 1)))

    def explain_score(self, query: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        evidence = evaluate_query(self.evidence, query)
        if self.item_matrix is None:
            return evidence.indices, (evidence.indices[:, None] == items) * evidence.data[:, None]
        entries = sparse.gather_block(self.item_matrix, evidence.indices, items)
        return evidence.indices, entries * evidence.data[:, None]

    def extend_to_items(self, items: Query, keeps_empty: bool = False) -> Self | None:
        if self.item_evidence is None or not (
            (columns := evaluate_query(self.item_evidence, items)).nnz or keeps_empty
        ):
            return None
        return replace(self, item_matrix=columns.T.tocsr())


@dataclass(frozen=True, eq=False)
class FactorScorer(Scorer):
    """max(0, evidence · item_factors)."""

    evidence: FoldIn
    item_factors: np.ndarray  # items × rank
    item_norms: np.ndarray  # 1 × items, which bound the scores
    leading_items: csr_array  # 1 × items: the largest norms in descending order, among which the best is sought
    item_evidence: Expression | None = None

    @classmethod
    def build(cls, evidence: FoldIn, item_factors: np.ndarray, item_evidence: Expression | None) -> Self:
        norms = np.linalg.norm(item_factors, axis=1)
        items, leading_norms = sparse.rank_entries(np.arange(len(norms)), norms, LEADING_ITEM_COUNT)
        leading = sparse.wrap_row(items, leading_norms, len(norms))
        return cls(evidence, item_factors, norms[None], leading, item_evidence)

    def retrieve_candidates(self, query: Query) -> csr_array:
        items = self.leading_items.indices
        scores = self.score_candidates(query, items)
        rows, positions = scores.nonzero()
        return sparse.build_matrix(
            rows, items[positions], scores[rows, positions], (len(scores), len(self.item_factors))
        )

    def score_candidates(self, query: Query, items: np.ndarray) -> np.ndarray:
        return np.maximum(evaluate_query(self.evidence, query).toarray() @ self.item_factors[items].T, 0)

    def explain_score(self, query: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factors are A⁻¹·Σ weight·b, so each of the query's own nodes has the share weight·b·A⁻¹·item."""
        history = evaluate_query(self.evidence.vector, query)
        rows = self.evidence.basis[history.indices]
        weighted = rows * history.data[:, None]
        shares = weighted @ np.linalg.solve(np.eye(rows.shape[1]) + rows.T @ weighted, self.item_factors[items].T)
        # The kernel stops after a few iterations, so its score differs slightly from the exact one.
        return history.indices, shares * self.score_candidates(query, items) * sparse.invert_values(shares.sum(axis=0))

    def extend_to_items(self, items: Query, keeps_empty: bool = False) -> Self | None:
        if self.item_evidence is None or not (
            (factors := evaluate_query(self.item_evidence, items)).nnz or keeps_empty
        ):
            return None
        return self.build(self.evidence, factors.toarray(), self.item_evidence)
