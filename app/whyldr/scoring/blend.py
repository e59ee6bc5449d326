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
from whyldr.scoring.evidence import read_excluded, read_step
from whyldr.scoring.expressions import Expression, Multiply
from whyldr.scoring.program import Program, evaluate_query
from whyldr.scoring.scorers import FactorScorer, PriorScorer, Scorer, SparseScorer
from whyldr.tasks import NEW_ITEMS, REPEAT, Task

SAMPLE_ROW_COUNT = 128
MAX_EXACT_WIDTH = 30_000  # in a larger catalog, a pass over every item would take most of a list's time
LEADING_PRIOR_COUNT = 1_000
MAX_SCALED_SCORE = 2  # of s / unit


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
        personal_terms = [terms[index] for index in self._personal_indices]
        table = np.array([self._add_scorer(term.scorer) for term in personal_terms], np.int64).reshape(-1, 4)
        alphas = np.array([term.alpha for term in terms], np.float32)
        # With no likes to go by, dislikes must outweigh the fallback.
        negative_alphas = np.minimum(alphas, 0) * [not isinstance(term.scorer, PriorScorer) for term in terms]
        self.weights = np.array([alphas, negative_alphas / (-negative_alphas.sum() or 1)], np.float32)
        settings = np.array([(term.power, term.typical_best) for term in terms]).reshape(-1, 2).T
        parameters = np.ascontiguousarray(np.vstack([self.weights, settings])[:, self._personal_indices], np.float32)
        priors = np.zeros((3, width), np.float32)
        for index, values in self._prior_values.items():
            priors[blend_kernel.GATED_PRIOR * self._is_gated(index)] += alphas[index] * values[:-1]
        if fallback and isinstance(fallback.scorer, PriorScorer):
            priors[1] = fallback.scorer.item_scores
        candidate_register = add_items(read_step(graph, task.target)) if task.name == REPEAT else -1
        # These have no best item to compare with, or a score would depend on which other items are new.
        is_relative = item_rows is None and task.name not in (NEW_ITEMS, REPEAT)
        leading_items = _list_leading_items(personal_terms, priors) if width > MAX_EXACT_WIDTH else sparse.NO_INDICES
        seen_register = self._excluded_registers[None]
        self._arguments = table, parameters, priors, seen_register, candidate_register, is_relative, leading_items
        self._all_allowed = np.ones(width, np.bool_)
        program.reserve_width(width)

    @cached_property
    def max_score(self) -> float:
        return sum(max(term.alpha, 0) * MAX_SCALED_SCORE**term.power for term in self.terms)

    def rank_items(
        self,
        query: Query,
        count: int,
        allowed: np.ndarray | None = None,
        candidates: np.ndarray | None = None,
        exclude_seen: bool | None = None,
        extras: np.ndarray | None = None,
    ) -> Ranking:
        """The best `count` of the `allowed` columns, or of `candidates`. Neither changes a score.

        With `extras`, which has columns for each row, it also gives the terms of the best items and of those.
        """
        program, has_terms, count = self._program, extras is not None, min(count, self.width)
        selection = (
            count,
            self._all_allowed if allowed is None else allowed,
            sparse.NO_INDICES if candidates is None else candidates,
            candidates is not None,
            self._excluded_registers[exclude_seen],
            extras if extras is not None else _NO_EXTRAS,
            has_terms,
        )
        arguments = program.kernel_arguments, program.prepare_query(query), program.get_workspace(), self._arguments
        items, scores, gates, personal_values = blend_kernel.rank_items(*arguments, selection)
        if extras is None:
            return Ranking(items, scores, gates > 0, personal_values)
        columns = np.concatenate((items, extras), axis=1)
        values = np.zeros((len(items), len(self.terms), columns.shape[1]), np.float32)
        values[:, self._personal_indices] = personal_values
        for index, prior_values in self._prior_values.items():
            values[:, index] = prior_values[columns] * (gates[:, None] if self._is_gated(index) else 1)
        return Ranking(items, scores, gates > 0, values)

    def get_item_rows(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.item_rows is None else np.where(columns < 0, -1, self.item_rows[columns])

    def extend_to_items(self, items: Query) -> Blend:
        """A blend of only the rows of `items`, scored from their current relations."""
        scorers = ((term, term.scorer.extend_to_items(items)) for term in self.terms)
        terms = [replace(term, scorer=scorer) for term, scorer in scorers if scorer]
        return Blend(items.graph, self.task, terms, item_rows=items.rows)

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


_NO_EXTRAS = np.empty((0, 0), np.int32)


def _list_leading_items(terms: Sequence[Term], priors: np.ndarray) -> np.ndarray:
    """Those that can rank high with no sparse term: by a prior, or by the norm of their factors."""
    columns = np.arange(priors.shape[1])
    parts = [sparse.rank_entries(columns, row, LEADING_PRIOR_COUNT)[0] for row in (*priors[:2], priors[0] + priors[2])]
    parts += [term.scorer.leading_items.indices for term in terms if isinstance(term.scorer, FactorScorer)]
    return np.unique(np.concatenate(parts)).astype(np.int32)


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
