"""The visit blend's term for a visit's items that were added after training, and so have no row in any matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from whyldr.components.base import Trail
from whyldr.components.visits import MAX_EVIDENCE_SUM, MAX_VISIT_HALF_LIFE, VisitComponent
from whyldr.graph.graph import Graph
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.schema.schema import Schema
from whyldr.scoring.blend import Blend, Term
from whyldr.scoring.expressions import BatchExpression, Instruction, Opcode
from whyldr.scoring.scorers import PriorScorer, Scorer, SparseScorer

SIMILAR_ITEM_COUNT = 100
MAX_NEW_ITEM_COUNT = 8  # the latest of a visit


class NewItemLinks(VisitComponent, frozen=True):
    """score(i) = Σ over the visit's new items j of j's weight × i's similarity to j, over j's best similarity."""

    method = "new-item-links"
    description = "It has much in common with a new item that you looked at."

    def fit_scorer(self, graph: Graph) -> Scorer:
        raise NotImplementedError("its scorer reads the blend of similar items, so build_new_item_term makes it")

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [(self.parse_path(schema), (step, step.reversed())) for (step,) in self.parse_profiles(schema)]


@dataclass(frozen=True, eq=False)
class NewItemScores(BatchExpression):
    similar: Blend

    def encode(self) -> Instruction:
        return Instruction(Opcode.INPUT, self.similar.width, operand=self)

    def evaluate(self, query: Query) -> csr_array:
        """Every row gets the scores of `context_nodes`."""
        if len(query.rows) == 1 and not self._weigh_new_items(query):
            return self._empty_row
        _, shares = self.compute_shares(query)
        return csr_array(np.ones((len(query.rows), shares.shape[0]), np.float32)) @ shares

    def compute_shares(self, query: Query) -> tuple[np.ndarray, csr_array]:
        """The visit's new items, and what each gives every item."""
        weights = self._weigh_new_items(query)
        items, item_weights = np.fromiter(weights, np.int32), np.fromiter(weights.values(), np.float32)
        if not weights:
            return items, self._empty_row[:0]
        ranking = self.similar.rank_items(Query(query.graph, self.similar.task.query_label, items), SIMILAR_ITEM_COUNT)
        rows, ranks = np.nonzero((ranking.items >= 0) & (ranking.scores > 0) & ranking.is_personal[:, None])
        values = ranking.scores[rows, ranks] / ranking.scores[rows, 0] * item_weights[rows]
        return items, sparse.build_matrix(rows, ranking.items[rows, ranks], values, (len(items), self.similar.width))

    def _weigh_new_items(self, query: Query) -> dict[int, float]:
        items = query.context_nodes.get(self.similar.task.query_label, ())
        if max(items, default=-1) < self.similar.width:
            return {}
        latest = list(dict.fromkeys(reversed(items)))
        weights = 0.5 ** (np.arange(len(latest)) / MAX_VISIT_HALF_LIFE)
        pairs = zip(latest, (weights / np.linalg.norm(weights)).tolist(), strict=True)
        return dict([pair for pair in pairs if pair[0] >= self.similar.width][:MAX_NEW_ITEM_COUNT])

    @cached_property
    def _empty_row(self) -> csr_array:
        return csr_array((1, self.similar.width), dtype=np.float32)


@dataclass(frozen=True, eq=False)
class NewItemScorer(SparseScorer):
    evidence: NewItemScores

    def explain_score(self, query: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        new_items, shares = self.evidence.compute_shares(query)
        return new_items, shares[:, items].toarray()


def build_new_item_term(schema: Schema, similar: Blend, visit_terms: Sequence[Term]) -> Term:
    """Its α lets the most similar item score like a strong link, and at least outweigh the priors."""
    link_weight = sum(term.alpha for term in visit_terms if term.alpha > 0 and term.component.is_summable)
    prior_weight = sum(abs(term.alpha) for term in visit_terms if isinstance(term.scorer, PriorScorer))
    profiles = tuple(term.component.parse_path(schema) for term in similar.terms)
    component = NewItemLinks.create(schema, (similar.task.target,), profiles)
    alpha = max(link_weight, 2 * MAX_EVIDENCE_SUM * prior_weight) or 1
    return Term(component, NewItemScorer(NewItemScores(similar), None), MAX_EVIDENCE_SUM, alpha)
