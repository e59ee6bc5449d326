"""Summing a blend's item × item terms, so that a list reads a few rows for each item of its evidence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from whyldr.linalg import sparse
from whyldr.scoring.blend import Term
from whyldr.scoring.expressions import Expression
from whyldr.scoring.scorers import SparseScorer


def sum_terms(terms: Sequence[Term]) -> list[Term]:
    """Terms that give the same scores, with one matrix for each evidence and sign of α.

    The signs stay apart because a blend falls back where no positive term has a score.
    """
    summed_terms = [term for term in terms if not term.component.is_summable]
    groups = defaultdict[tuple[Expression, bool], list[tuple[Term, csr_array]]](list)
    for term in (term for term in terms if term.component.is_summable and term.alpha):
        assert isinstance(term.scorer, SparseScorer) and term.scorer.item_matrix is not None
        groups[term.scorer.evidence, term.alpha > 0].append((term, term.scorer.item_matrix))
    for (evidence, _), group in groups.items():
        (first_term, matrix), alpha = group[0], sum(term.alpha for term, _ in group)
        if len(group) > 1:
            values = reduce(np.add, (np.float32(term.alpha / alpha) * own.data for term, own in group))
            matrix = sparse.replace_data(matrix, values)
        summed_terms.append(replace(first_term, scorer=SparseScorer(evidence, matrix), alpha=alpha))
    return summed_terms
