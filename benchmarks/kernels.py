"""whyldr's arithmetic against what libraries give for the same job."""

from functools import partial

import numpy as np
import similaripy
from implicit.nearest_neighbours import all_pairs_knn
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn
from whyldr.graph.projection import project_metapath
from whyldr.graph.query import Query
from whyldr.learning import presets
from whyldr.linalg import sparse
from whyldr.linalg.blocks import limit_blas_threads, map_blocks
from whyldr.linalg.correlation import CorrelationIndex
from whyldr.machine import CORES
from whyldr.scoring.program import evaluate_query
from whyldr.scoring.scorers import SparseScorer
from whyldr.tasks import ITEMS, get_tasks

from benchmarks.common import print_ratio, time_interleaved

NEIGHBOR_COUNT = 50


def compare_neighbor_searches(graph):
    """The libraries take plain cosines of rows that are already normalized; whyldr centers them too."""
    total_times = np.zeros(2)
    for component in presets.list_preset_components("hm", graph.schema):
        for path in component.list_projections(graph.schema):
            profiles = project_metapath(graph, path).sorted_indices().astype(np.float32)
            norms = np.sqrt(sparse.sum_rows(profiles.power(2)))
            unit_rows = csr_matrix(sparse.scale_rows(profiles, sparse.invert_values(norms)))
            searches = [
                partial(_search_neighbors, profiles, component.method == "item-knn"),
                *_list_searches(unit_rows),
            ]
            own_time, *library_times = time_interleaved(searches, 5 if profiles.nnz < 10**6 else 1)
            print_ratio(f"Neighbors for {component.name}, against the fastest library", min(library_times), own_time, 1)
            total_times += min(library_times), own_time
    print_ratio("HM's neighbor searches together", *total_times, 3)


def _list_searches(unit_rows):
    return [
        partial(similaripy.dot_product, unit_rows, k=NEIGHBOR_COUNT, verbose=False, num_threads=CORES),
        lambda: all_pairs_knn(unit_rows.T.tocsr().astype(np.float64), NEIGHBOR_COUNT, CORES, show_progress=False),
        lambda: sp_matmul_topn(unit_rows, unit_rows.T.tocsr(), NEIGHBOR_COUNT, n_threads=CORES),
    ]


def _search_neighbors(profiles, centers_columns):
    with limit_blas_threads():
        index, row_count = CorrelationIndex.build(profiles, centers_columns), profiles.shape[0]
        return map_blocks(lambda rows: index.find_neighbors(profiles[rows], NEIGHBOR_COUNT, rows), row_count, row_count)


def rank_with_scipy(model):
    """Each component's evidence is whyldr's own; the products, the blend and the selection are scipy's and numpy's."""
    graph, task = model.graph, get_tasks(model.graph.schema)[ITEMS]
    users, items = (
        np.arange(graph.count_nodes(label), dtype=np.int32) for label in (task.target.start, task.target.end)
    )
    query, totals = Query(graph, task.query_label, users), np.zeros((len(users), len(items)), np.float32)
    for term in model.terms[ITEMS]:
        if isinstance(scorer := term.scorer, SparseScorer) and scorer.item_matrix is not None:
            scores = (evaluate_query(scorer.evidence, query) @ scorer.item_matrix).toarray()
        else:
            scores = scorer.score_candidates(query, items)
        totals += scores * (term.alpha / np.maximum(scores.max(axis=1, keepdims=True), 1e-9))
    totals[graph.get_step_matrix(task.seen).nonzero()] = -np.inf
    return np.argpartition(-totals, 10, axis=1)[:, :10]
