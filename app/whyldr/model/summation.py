"""Summing a blend's item × item terms, so that a list reads a few rows for each item of its evidence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whyldr.linalg import sparse
from whyldr.scoring.blend import Term
from whyldr.scoring.expressions import Expression
from whyldr.scoring.scorers import SparseScorer


def sum_terms(terms: Sequence[Term]) -> list[Term]:
    """Terms that give the same scores, with one matrix for each evidence and sign of α.

    The signs stay apart because a blend falls back where no positive term has a score.
    """
    others, groups = list[Term](), defaultdict[tuple[Expression, bool], list[tuple[Term, np.ndarray]]](list)
    for term in terms:
        if not term.component.is_summable:
            others.append(term)
        elif term.alpha and isinstance(scorer := term.scorer, SparseScorer) and scorer.item_matrix is not None:
            groups[scorer.evidence, term.alpha > 0].append((term, scorer.item_matrix.data))
            pairs = scorer.item_matrix
    for (evidence, _), group in groups.items():
        alpha, values = sum(term.alpha for term, _ in group), np.zeros(pairs.nnz, np.float32)
        for term, term_values in group:
            values += np.float32(term.alpha / alpha) * term_values
        matrix = sparse.replace_data(pairs, values if group[1:] else group[0][1])
        others.append(replace(group[0][0], scorer=SparseScorer(evidence, matrix), alpha=alpha))
    return others
