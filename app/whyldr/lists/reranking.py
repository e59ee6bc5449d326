"""A site's rules on the order of a list: variety, and positions that are reserved for new items."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from whyldr.graph.query import Query
from whyldr.scoring.blend import Blend
from whyldr.scoring.program import evaluate_query
from whyldr.scoring.scorers import SparseScorer

DIVERSITY_POOL_SIZE = 100  # each run of this many is reordered by itself, so that pages stay disjoint

type Entries = list[tuple[int, float]]  # rows with their scores


def compute_similarities(similar: Blend, items: Query) -> np.ndarray:
    """items × items, by the profiles behind /similar. The most alike pair has 1."""
    matrix = np.zeros((len(items.rows), len(items.rows)))
    for term in similar.terms:
        assert isinstance(term.scorer, SparseScorer)
        profiles = evaluate_query(term.scorer.evidence, items)
        matrix += term.alpha * (profiles @ profiles.T).toarray()
    np.fill_diagonal(matrix, 0)
    return matrix / (matrix.max(initial=0) or 1)


def diversify_entries(
    entries: Entries, diversity: float, start: int, get_similarities: Callable[[list[int]], np.ndarray]
) -> Entries:
    """Maximal marginal relevance (Carbonell and Goldstein, 1998), in each pool that reaches position `start`."""
    first = start - start % DIVERSITY_POOL_SIZE
    result = entries[:first]
    for pool in (
        entries[index : index + DIVERSITY_POOL_SIZE] for index in range(first, len(entries), DIVERSITY_POOL_SIZE)
    ):
        similarities, scores = get_similarities([row for row, _ in pool]), np.array([score for _, score in pool])
        gains, redundancies = (1 - diversity) * scores / (abs(scores).max() or 1), np.zeros(len(pool))
        for _ in pool:
            best = int(np.argmax(gains - diversity * redundancies))
            result.append(pool[best])
            gains[best], redundancies = -np.inf, np.maximum(redundancies, similarities[best])
    return result


def reserve_positions(entries: Entries, new_entries: Entries, page_length: int, count: int) -> Entries:
    """Each page holds the next `count` of `new_entries`. One that did not earn its position comes last."""
    used: set[int] = set()
    positions = {row: index for index, (row, _) in enumerate(entries)}
    others, reserved = ((entry for entry in source if entry[0] not in used) for source in (entries, new_entries))
    result: Entries = []
    while len(result) < len(entries):
        page = list(islice(reserved, min(count, page_length)))
        used.update(row for row, _ in page)
        page += islice(others, page_length - len(page))
        used.update(row for row, _ in page)
        result += sorted(page, key=lambda entry: positions.get(entry[0], len(entries)))
    return result
