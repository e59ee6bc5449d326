"""The blend: score = Σ α · (s / unit) ^ power, over a task's scorers.

The unit is halfway between the query's own best unseen score and a typical query's. So components weigh alike,
and evidence that is strong for anyone still counts for more than the best of a weak lot.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyldr.graph.graph import Graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.scoring import blend_kernel
from whyldr.scoring.blend_kernel import TERM_DTYPE, BlendArrays, Prior, Selection
from whyldr.scoring.evidence import read_excluded, read_step
from whyldr.scoring.expressions import Expression, Multiply
from whyldr.scoring.program import Program, evaluate_query
from whyldr.scoring.scorers import FactorScorer, PriorScorer, Scorer, SparseScorer
from whyldr.tasks import Task

SAMPLE_ROW_COUNT = 128
MAX_EXACT_WIDTH = 30_000  # in a larger catalog, a pass over every item would take most of a list's time
LEADING_PRIOR_COUNT = 1_000
MIN_EVIDENCE_SHARE = 1 / 3  # of what a score exceeds the median prior by
MAX_SCALED_SCORE = 2  # of s / unit
_NO_EXTRAS, _NO_OFFSETS = np.empty((0, 0), np.int32), np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Term:
    component: Any  # its config, from a higher layer
    scorer: Scorer
    typical_best: float
    alpha: float = 1
    power: float = 1  # ½, 1 or 2

    @property
    def name(self) -> str:
        return self.component.name


class Ranking(NamedTuple):
    items: np.ndarray  # queries × count; -1 pads a list that runs out
    scores: np.ndarray
    is_personal: np.ndarray  # False where no term knows anything of the query, and the fallback ranks
    term_values: np.ndarray  # queries × terms × (count + extras), before α; empty unless requested


class Blend:
    """`item_rows` makes it a blend of only those items: its columns are then positions in that array."""

    def __init__(
        self,
        graph: Graph | GraphOverlay,
        task: Task,
        terms: Sequence[Term],
        fallback: Term | None = None,
        item_rows: np.ndarray | None = None,
    ) -> None:
        self.task, self.terms, self.fallback, self.item_rows = task, terms, fallback, item_rows
        item_count = graph.count_nodes(task.target.end)
        self.width = width = item_count if item_rows is None else len(item_rows)
        self._program = program = Program(graph.schema, task.query_label)
        if item_rows is not None:
            to_columns = sparse.build_matrix(item_rows, np.arange(width), np.ones(width), (item_count, width))

        def add_items(expression: Expression) -> int:
            return program.add_expression(expression if item_rows is None else Multiply(expression, to_columns))

        self._excluded_registers = {
            choice: add_items(read_excluded(graph, task, seen))
            for choice, seen in ((None, task.seen), (True, task.seen or task.target), (False, None))
        }
        self._personal_indices = [i for i, term in enumerate(terms) if not isinstance(term.scorer, PriorScorer)]
        alphas = np.array([term.alpha for term in terms], np.float32)
        # With no likes to go by, dislikes must outweigh the fallback.
        negative_alphas = np.minimum(alphas, 0) * [not isinstance(term.scorer, PriorScorer) for term in terms]
        self.weights = np.array([alphas, negative_alphas / (-negative_alphas.sum() or 1)], np.float32)
        term_table = [
            (*self._add_scorer(terms[i].scorer), self.weights[:, i], terms[i].power, terms[i].typical_best)
            for i in self._personal_indices
        ]
        prior_scores, gated_scores = np.zeros((2, width), np.float32)
        for index, values in self._prior_values.items():
            (gated_scores if self._is_gated(index) else prior_scores)[:] += alphas[index] * values[:-1]
        has_prior = fallback and isinstance(fallback.scorer, PriorScorer)
        fallback_scores = fallback.scorer.item_scores if has_prior else np.zeros(width)  # type: ignore[union-attr]
        self._fallback_prior = self.build_prior(fallback_scores)
        leading_items = [
            *(self.build_prior(scores).leading_items for scores in (prior_scores, prior_scores + gated_scores)),
            *(term.scorer.leading_items.indices for term in terms if isinstance(term.scorer, FactorScorer)),
        ]
        leading_items = [self._fallback_prior.leading_items, *leading_items * (width > MAX_EXACT_WIDTH)]
        self._arrays = BlendArrays(
            terms=np.array(term_table, TERM_DTYPE),
            prior=Prior(prior_scores, np.unique(np.concatenate(leading_items)).astype(np.int32)),
            gated_scores=gated_scores,
            seen_register=self._excluded_registers[None],
            candidate_register=add_items(read_step(graph, task.target)) if task.lists_own_items else -1,
            is_relative=task.is_relative and item_rows is None,  # or a score would depend on the other new items
        )
        self._all_allowed = np.ones(width, np.bool_)
        program.reserve_width(width)

    @cached_property
    def max_score(self) -> float:
        return sum(max(term.alpha, 0) * MAX_SCALED_SCORE**term.power for term in self.terms)

    def is_ranked_by_evidence(self, column: int, score: float) -> bool:
        """Whether the query's own evidence is a real part of what sets an item above a typical one."""
        evidence = score - self._arrays.prior.scores.item(column)
        return evidence > max(MIN_EVIDENCE_SHARE * abs(score - self._median_prior), 1e-6)

    def build_prior(self, scores: np.ndarray) -> Prior:
        """From a score for each column. Further `scores` are ignored."""
        scores = np.array(scores[: self.width], np.float32)
        if self.width <= MAX_EXACT_WIDTH:
            return Prior(scores, sparse.NO_INDICES)
        return Prior(scores, sparse.rank_entries(np.arange(self.width), scores, LEADING_PRIOR_COUNT)[0])

    def rank_items(
        self,
        query: Query,
        count: int,
        allowed: np.ndarray | None = None,
        candidates: np.ndarray | None = None,
        exclude_seen: bool | None = None,
        extras: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
        fallback: Prior | None = None,
    ) -> Ranking:
        """The best `count` of the `allowed` columns, or of `candidates`. Neither changes a score.

        With `extras`, which has columns for each row, it also gives the terms of the best items and of those.
        `offsets` has a float32 for each column, which is added to its score. `fallback` replaces the fitted one.
        """
        program = self._program
        selection = Selection(
            min(count, self.width),
            self._all_allowed if allowed is None else allowed,
            sparse.NO_INDICES if candidates is None else candidates,
            candidates is not None,
            self._excluded_registers[exclude_seen],
            _NO_OFFSETS if offsets is None else offsets,
            fallback or self._fallback_prior,
            _NO_EXTRAS if extras is None else extras,
            extras is not None,
        )
        arguments = program.kernel_arguments, program.prepare_query(query), program.get_workspace(), self._arrays
        items, scores, gates, personal_values = blend_kernel.rank_items(*arguments, selection)
        if extras is None:
            return Ranking(items, scores, gates > 0, personal_values)
        columns = np.concatenate((items, extras), axis=1)
        values = np.zeros((len(items), len(self.terms), columns.shape[1]), np.float32)
        values[:, self._personal_indices] = personal_values
        for index, prior_values in self._prior_values.items():
            values[:, index] = prior_values[columns] * (gates[:, None] if self._is_gated(index) else 1)
        return Ranking(items, scores, gates > 0, values)

    def compute_evidence(self, query: Query, columns: np.ndarray) -> np.ndarray:
        """For a query of one row, the part of each column's score that is no prior."""
        values = self.rank_items(query, 0, candidates=sparse.NO_INDICES, extras=columns[None].copy()).term_values[0]
        return self.weights[blend_kernel.PERSONAL, self._personal_indices] @ values[self._personal_indices]

    def get_item_rows(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.item_rows is None else np.where(columns < 0, -1, self.item_rows[columns])

    def extend_to_items(self, items: Query) -> Blend:
        """A blend of only the rows of `items`, scored from their current relations."""
        scorers = ((term, term.scorer.extend_to_items(items)) for term in self.terms)
        terms = [replace(term, scorer=scorer) for term, scorer in scorers if scorer]
        return Blend(items.graph, self.task, terms, item_rows=items.rows)

    @cached_property
    def _median_prior(self) -> float:
        return float(np.median(self._arrays.prior.scores))

    @cached_property
    def _prior_values(self) -> dict[int, np.ndarray]:
        """Each ends with a 0, for column -1."""
        return {
            index: np.append(term.scorer.item_scores ** np.float32(term.power), np.float32(0))
            for index, term in enumerate(self.terms)
            if isinstance(term.scorer, PriorScorer)
        }

    def _is_gated(self, index: int) -> bool:
        term = self.terms[index]
        return term.alpha < 0 and isinstance(term.scorer, PriorScorer) and term.scorer.is_gated

    def _add_scorer(self, scorer: Scorer) -> tuple[int, ...]:
        if isinstance(scorer, SparseScorer):
            return self._program.add_expression(scorer.get_expression()), -1, -1, -1
        assert isinstance(scorer, FactorScorer)
        operands = scorer.item_factors, scorer.item_norms, scorer.leading_items
        return self._program.add_expression(scorer.evidence), *map(self._program.add_operand, operands)


def isolate_term(graph: Graph, task: Task, term: Term, fallback: Term | None = None) -> Blend:
    """A blend of one term. With only a prior, no query has evidence, so that prior is also the fallback."""
    is_prior = isinstance(term.scorer, PriorScorer)
    return Blend(graph, task, [replace(term, alpha=1)], term if is_prior else fallback)


def sample_query(graph: Graph, label: str) -> Query:
    count = graph.count_nodes(label)
    rows = np.random.default_rng(0).choice(count, min(count, SAMPLE_ROW_COUNT), replace=False)
    return Query(graph, label, np.sort(rows).astype(np.int32))


def measure_typical_best(scorer: Scorer, graph: Graph, task: Task | None = None) -> float:
    """The median, over a sample of queries, of the best score that `task` does not count as seen."""
    if isinstance(scorer, PriorScorer):
        return 1
    query = sample_query(graph, task.query_label if task else parser.get_target(graph.schema).start)
    scores = scorer.retrieve_candidates(query)
    if task:
        seen = evaluate_query(read_excluded(graph, task, task.seen), query)
        scores = sparse.filter_entries(
            scores, ~sparse.contains_pairs(seen, sparse.get_entry_rows(scores.indptr), scores.indices)
        )
    bests = sparse.keep_largest(sparse.replace_data(scores, abs(scores.data)), 1).data
    return float(np.median(bests)) if len(bests) else 0.0
