"""Trading score for variety, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np

from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.lists.candidates import Entry
from whyldr.scoring.blend import Blend
from whyldr.scoring.program import evaluate_query
from whyldr.scoring.scorers import SparseScorer

POOL_SIZE = 100  # each run of this many is reordered by itself, so that pages stay disjoint


def diversify_entries(
    graph: GraphOverlay, similar: Blend, entries: Iterable[Entry], diversity: float, start: int
) -> Iterator[Entry]:
    """Pools that end before the position `start` keep their order."""
    for index, pool in enumerate(batched(entries, POOL_SIZE, strict=False)):
        if (index + 1) * POOL_SIZE <= start:
            yield from pool
            continue
        rows, scores = map(np.array, zip(*pool, strict=True))
        similarities = _compute_similarities(similar, Query(graph, similar.task.query_label, rows.astype(np.int32)))
        gains, redundancies = (1 - diversity) * scores / (abs(scores).max() or 1), np.zeros(len(pool))
        for _ in pool:
            best = int(np.argmax(gains - diversity * redundancies))
            yield pool[best]
            gains[best], redundancies = -np.inf, np.maximum(redundancies, similarities[best])


def _compute_similarities(similar: Blend, items: Query) -> np.ndarray:
    """items × items, by the profiles behind /similar. The most alike pair has 1."""
    matrix = np.zeros((len(items.rows), len(items.rows)))
    for term in similar.terms:
        assert isinstance(term.scorer, SparseScorer)
        profiles = evaluate_query(term.scorer.evidence, items)
        matrix += term.alpha * (profiles @ profiles.T).toarray()
    np.fill_diagonal(matrix, 0)
    return matrix / (matrix.max(initial=0) or 1)
