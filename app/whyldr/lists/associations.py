"""Lists about one node or one cart that no blend ranks: PathSim, complements and audiences."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.projection import count_walks
from whyldr.graph.query import Query
from whyldr.graph.traversal import GraphView
from whyldr.linalg import sparse
from whyldr.linalg.blocks import map_blocks
from whyldr.metapath.path import Metapath, reverse_metapath
from whyldr.model.ranking import STORED_LIST_LENGTH, Ranker
from whyldr.schema.schema import WORD
from whyldr.scoring.blend import Term
from whyldr.tasks import ITEMS, SIMILAR

RECOUNTED_NODE_COUNT = 2_000
MIN_SHARED_BASKET_COUNT = 2
VARIANT_PENALTY = 0.7  # a strong complement with a like name still ranks above chance pairs
AUDIENCE_CANDIDATE_FACTOR = 25  # users that are scored for each one that is listed
MIN_AUDIENCE_CANDIDATES, MAX_AUDIENCE_CANDIDATES = 500, 5_000

type SparseVector = tuple[np.ndarray, np.ndarray]  # nodes and scores


def score_metapath(graph: GraphOverlay, row: int, path: Metapath, diagonal: np.ndarray | None) -> SparseVector:
    """PathSim (Sun and others, 2011) given a `diagonal`, and else each node's share of the walks."""
    reached = graph.follow_metapath(path, np.array([row]))
    nodes, walks = reached.indices, reached.data
    if diagonal is None:
        return nodes, walks / max(walks.sum(), 1)
    own_count, round_trips = walks[nodes == row].sum(), np.append(diagonal, np.float32(0)).take(nodes, mode="clip")

    def compute_scores() -> np.ndarray:
        return 2 * walks / np.maximum(own_count + round_trips, 1)

    # The round trips of two steps depend on the first alone. Those of a longer path can change with any edge.
    changed = [graph.changed_rows[route] for step in (path[:1] if len(path) <= 2 else path) for route in step.routes]
    if any(changed):
        leaders, _ = sparse.rank_entries(np.arange(len(nodes)), compute_scores(), RECOUNTED_NODE_COUNT)
        if len(path) <= 2:
            leaders = leaders[[any(node in rows for rows in changed) for node in nodes[leaders].tolist()]]
        if len(leaders):
            round_trips[leaders] = _count_round_trips(graph, path, nodes[leaders])
    return nodes, compute_scores()


def compute_diagonal(graph: Graph, path: Metapath) -> np.ndarray | None:
    """The walks from each node back to itself, if the path is symmetric."""
    if path != reverse_metapath(path):
        return None
    half = [graph.get_step_matrix(step) for step in path[: (len(path) + 1) // 2]]
    if len(half) > 1 and (walk_count := count_walks(half).sum()) > limits.PATHSIM_WALKS:
        raise InvalidError(
            f"The first half of this metapath has {walk_count:,.0f} walks, and PathSim's limit is "
            f"{limits.PATHSIM_WALKS:,}. Try a shorter path, or one that avoids hubs such as tags."
        )
    return np.concatenate(map_blocks(partial(_count_round_trips, graph, path), graph.count_nodes(path[0].start)))


def score_complements(graph: Graph, cart: list[int]) -> csr_array:
    """cart × items: (observed − expected shared baskets) / √(the product of the two items' basket counts)."""
    item_baskets, baskets = graph.baskets
    rows, counts = np.array(cart, np.int32), np.diff(item_baskets.indptr).astype(np.float64)
    indices = np.flatnonzero(rows < len(counts))  # an item that is newer than the model has no baskets
    shared = sparse.multiply(item_baskets[rows[indices]], baskets).tocoo()
    products = counts[rows[indices[shared.row]]] * counts[shared.col]
    scores = (shared.data - products / baskets.shape[0]) / np.sqrt(products)
    is_reliable = (shared.data >= MIN_SHARED_BASKET_COUNT) & (scores > 0)
    coordinates = indices[shared.row[is_reliable]], shared.col[is_reliable]
    return csr_array((scores[is_reliable], coordinates), (len(cart), len(counts)))


def demote_variants(scores: csr_array, items: Query, similar_terms: Sequence[Term]) -> csr_array:
    """Each score × (1 − VARIANT_PENALTY · the squared cosine of the two names' words).

    People buy a product's other colors with it too, but those are substitutes, which the similar list shows.
    """
    for term in similar_terms:
        if scores.nnz and term.component.parse_path(items.graph.schema)[0].end == WORD:
            cosines = term.scorer.retrieve_candidates(items)
            return scores - VARIANT_PENALTY * scores.multiply(cosines[:, : scores.shape[1]].power(2))
    return scores


def score_audience(
    graph: GraphOverlay,
    rankers: Mapping[str, Ranker],
    item: int,
    count: int,
    mask: np.ndarray | None,
    exclude_seen: bool | None,
) -> SparseVector:
    """The item's score in the own lists of enough users to fill a list of `count`.

    They are those of `mask` who are nearest to the item in the graph, and those whose stored lists rank it best.
    """
    ranker, target = rankers[ITEMS], rankers[ITEMS].blend.task.target
    user_count, size = graph.count_nodes(target.start), max(MIN_AUDIENCE_CANDIDATES, AUDIENCE_CANDIDATE_FACTOR * count)
    is_allowed = np.ones(user_count, np.bool_) if mask is None else mask.take(np.arange(user_count), mode="clip")
    users = np.flatnonzero(is_allowed).astype(np.int32)
    if len(users) > size and SIMILAR in rankers:
        query = Query(graph, target.end, np.array([item], np.int32))
        similar = rankers[SIMILAR].rank_items(query, STORED_LIST_LENGTH, None)
        takers = graph.get_step_rows(target.reversed(), np.append(item, similar.items[similar.items >= 0]))
        closeness = np.append(1, similar.scores[similar.items >= 0]) @ takers
        if exclude_seen or (exclude_seen is None and ranker.blend.task.seen):
            closeness[takers[[0]].indices] = -1  # they have the item, so they would not be listed
        nearest = sparse.rank_entries(users, closeness[users], min(size, MAX_AUDIENCE_CANDIDATES))[0]
        users = np.union1d(nearest, _find_stored_takers(ranker, item, is_allowed, count))
    lists = ranker.rank_rows(graph, users, 1, np.arange(graph.count_nodes(target.end) + 1) == item, exclude_seen)
    is_listed = (lists.items[:, 0] >= 0) & lists.is_personal
    return users[is_listed], lists.scores[is_listed, 0]


def _find_stored_takers(ranker: Ranker, item: int, is_allowed: np.ndarray, count: int) -> np.ndarray:
    """Twice `count`, as some may have taken the item since."""
    if not (stored := ranker.stored_lists):
        return sparse.NO_INDICES
    users, positions = np.nonzero(stored.items == item)
    scores = np.where(is_allowed[users] & stored.is_personal[users], stored.scores[users, positions], -np.inf)
    return sparse.rank_entries(users[scores > -np.inf].astype(np.int32), scores[scores > -np.inf], 2 * count)[0]


def _count_round_trips(graph: GraphView, path: Metapath, rows: np.ndarray) -> np.ndarray:
    outward = graph.follow_metapath(path[: (len(path) + 1) // 2], rows)
    if len(path) == 1:
        return sparse.gather_entries(outward, rows[:, None])[:, 0]
    back = graph.follow_metapath(path[: len(path) // 2], rows) if len(path) % 2 else outward
    return sparse.sum_rows(outward.multiply(back)).astype(np.float32)
