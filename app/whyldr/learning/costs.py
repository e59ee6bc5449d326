"""What a component adds to the time of one list, counted in matrix entries so that training stays deterministic."""

import numpy as np

from whyldr.graph.query import Query
from whyldr.scoring.expressions import Expression, FoldIn, Multiply, Ridge
from whyldr.scoring.program import evaluate_query
from whyldr.scoring.scorers import FactorScorer, Scorer, SparseScorer

DENSE_ENTRY_COST = 1 / 8  # a vectorized product, where a sparse entry costs 1
SCORE_COST = 3  # for each item that a term scores, as it is compared, scaled and added


def measure_cost(scorer: Scorer, query: Query) -> float:
    """The mean over the query's rows. A prior costs nothing."""
    if isinstance(scorer, SparseScorer):
        expression = scorer.get_expression()
        total = _count_entries(expression, query) + SCORE_COST * evaluate_query(expression, query).nnz
    elif isinstance(scorer, FactorScorer):
        item_count, rank = scorer.item_factors.shape
        row_cost = DENSE_ENTRY_COST * rank * scorer.leading_items.nnz + min(item_count, 10 * scorer.leading_items.nnz)
        total = _count_entries(scorer.evidence, query) + row_cost * len(query.rows)
    else:
        total = 0
    return total / max(len(query.rows), 1)


def _count_entries(expression: Expression, query: Query) -> float:
    count = sum(_count_entries(operand, query) for operand in expression.encode().inputs)
    match expression:
        case Multiply(vector=vector, matrix=matrix):
            count += np.diff(matrix.indptr)[evaluate_query(vector, query).indices].sum()
        case Ridge(neighbors=neighbors, profiles=profiles, iteration_count=iteration_count):
            count += (iteration_count + 2) * np.diff(profiles.indptr)[evaluate_query(neighbors, query).indices].sum()
        case FoldIn(vector=vector, basis=basis, iteration_count=iteration_count):
            count += DENSE_ENTRY_COST * 2 * iteration_count * basis.shape[1] * evaluate_query(vector, query).nnz
    return float(count)
