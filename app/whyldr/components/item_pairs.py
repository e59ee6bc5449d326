"""The pairs of items that a visit's components score: for each item, the others that it most likely leads to.

Every component holds one value for each of these pairs, so their matrices sum without growing.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from whyldr.components.base import is_content_step, list_item_steps, parse_half_life
from whyldr.components.profiles import ProfileSpec, compute_profiles
from whyldr.graph import derived
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.linalg import sparse
from whyldr.linalg.blocks import stack_blocks
from whyldr.linalg.compiled import Kernel
from whyldr.linalg.kernels import CsrArrays
from whyldr.metapath import parser
from whyldr.metapath.path import Metapath, Step

MAX_PAIR_COUNT = 4_000_000
MIN_ROW_LENGTH, MAX_ROW_LENGTH = 16, 300
FRONTIER_LIMIT = 40  # nodes that a walk goes on from, at each step
RECENT_HALF_LIFE = "8%"
MIN_RECENCY_WEIGHT = 0.05  # so that an item with only old visits keeps its links
SUBSPACE_ITERATION_COUNT = 4
CONTENT_WEIGHT = 0.3  # of a path over content in choosing the pairs, where one over visits has 1

type ItemWalk = tuple[Metapath, bool]  # a path from item to item, and whether recent visits weigh more along it


def list_content_steps(graph: Graph) -> list[Step]:
    steps = list_item_steps(graph)
    return [step for step in steps if is_content_step(step, graph.schema) and graph.get_step_matrix(step).nnz]


@cache_on_graph
def list_item_walks(graph: Graph) -> list[ItemWalk]:
    """Those that the graph's events and content support."""
    following, together, same_user = (
        parser.find_derived_step(graph.schema, name) for name in parser.VISIT_RELATION_TYPES
    )
    walks: list[ItemWalk] = []
    is_timed, visits = graph.timeline.span > 0, graph.visits
    if following and visits.has_order:
        walks += [((following,), False), ((following,), is_timed), ((following.reversed(),), False)]
    if together:
        walks += [((together,), False), *(((together,) * length, is_timed) for length in (1, 2, 3))]
    if same_user and (visits.user_indices != visits.indices).any():
        walks.append(((same_user,), False))
    for step in list_content_steps(graph):
        walks.append(((step,) if step.start == step.end else (step, step.reversed()), is_timed))
    return list(dict.fromkeys(walks))


@cache_on_graph
def get_item_pairs(graph: Graph) -> csr_array:
    """items × items, with sorted indices. An item is never paired with itself."""
    item_count = graph.visits.item_count
    total = csr_array((item_count, item_count), dtype=np.float32)
    for path, is_recent in list_item_walks(graph):
        weight = np.float32(1 if path[0].is_item_link else CONTENT_WEIGHT)
        total += _normalize_rows(compute_walks(graph, path, is_recent)) * weight
    return sparse.keep_largest(total, _get_row_length(graph)).sorted_indices()


@cache_on_graph
def compute_walks(graph: Graph, path: Metapath, is_recent: bool) -> csr_array:
    """items × items: the strongest walks from each item to the others."""
    last = _get_step_weights(graph, path[-1], is_recent)
    if len(path) == 1:
        return last
    first = sparse.keep_largest(compute_walks(graph, path[:-1], is_recent), FRONTIER_LIMIT)
    last = sparse.keep_largest(_normalize_rows(last), FRONTIER_LIMIT if path[-1].is_item_link else MAX_ROW_LENGTH)
    return stack_blocks(partial(_multiply_block, _normalize_rows(first), last, _get_row_length(graph)), first.shape[0])


@cache_on_graph
def compute_cosines(graph: Graph, step: Step) -> np.ndarray:
    """For each pair, of the two items' profiles over `step`."""
    profiles = _get_profiles(graph, step)
    return _multiply_pairs(graph, profiles, profiles)


def compute_factor_cosines(graph: Graph, step: Step, rank: int) -> np.ndarray:
    """For each pair, of the two items' centered rows in the leading eigenspace of the links over `step`."""
    links = graph.get_step_matrix(step)
    links = links + links.T
    scales = sparse.invert_values(np.sqrt(links.sum(axis=1)))[:, None]
    factors = np.random.default_rng(0).standard_normal((links.shape[0], rank), np.float32)
    for _ in range(SUBSPACE_ITERATION_COUNT):
        factors = scales * (links @ (scales * np.linalg.qr(factors)[0]))
    factors = (factors - factors.mean(axis=0)) * (scales > 0)
    factors *= sparse.invert_values(np.linalg.norm(factors, axis=1, keepdims=True))
    rows = csr_array(factors, dtype=np.float32)
    return _multiply_pairs(graph, rows, rows)


def gather_pairs(graph: Graph, matrix: csr_array) -> np.ndarray:
    """The entry of `matrix` for each pair."""
    return _multiply_pairs(graph, matrix, sparse.build_diagonal(np.ones(matrix.shape[1])))


def weigh_visits(graph: Graph, half_life: str | None) -> np.ndarray:
    """1 for each visit, halved for every `half_life` since it ended. One with no time gets 0."""
    end_times = graph.visits.end_times
    if half_life is None:
        return np.ones(len(end_times))
    return np.exp2(np.minimum(end_times - graph.timeline.now, 0) / parse_half_life(half_life, graph)[0])


def _get_row_length(graph: Graph) -> int:
    return int(np.clip(MAX_PAIR_COUNT // max(graph.visits.item_count, 1), MIN_ROW_LENGTH, MAX_ROW_LENGTH))


def _get_profiles(graph: Graph, step: Step) -> csr_array:
    return compute_profiles(graph, ProfileSpec(((step,),), direct_limit=500, summed_limit=100))


@cache_on_graph
def _get_step_weights(graph: Graph, step: Step, is_recent: bool) -> csr_array:
    """A step over content prefers rare nodes on its way out, and items with many visits on its way back."""
    visit_weights = weigh_visits(graph, RECENT_HALF_LIFE if is_recent else None) + MIN_RECENCY_WEIGHT
    if step.is_item_link and is_recent:
        return derived.link_visits(graph.visits, step.routes[0][0].relation.type, visit_weights)
    if step.is_item_link:
        return graph.get_step_matrix(step)
    if step.end != parser.get_target(graph.schema).end:
        return _get_profiles(graph, step)
    matrix, counts = graph.get_step_matrix(step), visit_weights @ graph.visits.matrix
    return sparse.replace_data(matrix, matrix.data * np.sqrt(counts + MIN_RECENCY_WEIGHT)[matrix.indices])


def _normalize_rows(matrix: csr_array) -> csr_array:
    return sparse.scale_rows(matrix, sparse.invert_values(sparse.sum_rows(matrix)))


def _multiply_block(left: csr_array, right: csr_array, limit: int, rows: np.ndarray) -> csr_array:
    return sparse.multiply(left[rows], right, limit, excluded=rows)


def _multiply_pairs(graph: Graph, left: csr_array, right: csr_array) -> np.ndarray:
    """For each pair, the dot product of its first item's row of `left` and its second's of `right`."""
    operands = map(sparse.get_arrays, (left, right.sorted_indices(), get_item_pairs(graph)))
    return _compute_dot_products(*operands, left.shape[1])


@Kernel
def _compute_dot_products(left: CsrArrays, right: CsrArrays, pairs: CsrArrays, width: int) -> np.ndarray:
    (data, columns, offsets), (right_data, right_columns, right_offsets), (_, others, pair_offsets) = left, right, pairs
    values, dense_row = np.zeros(len(others), np.float32), np.zeros(width, np.float32)
    for item in range(len(pair_offsets) - 1):
        for entry in range(offsets[item], offsets[item + 1]):
            dense_row[columns[entry]] = data[entry]
        for pair in range(pair_offsets[item], pair_offsets[item + 1]):
            start, end = np.uint32(right_offsets[others[pair]]), np.uint32(right_offsets[others[pair] + 1])
            total = np.float32(0)
            if end - start == width:  # a dense row, whose loop is vectorized
                for column in range(np.uint32(width)):
                    total += dense_row[column] * right_data[start + column]
            else:
                for entry in range(start, end):
                    total += dense_row[np.uint32(right_columns[entry])] * right_data[entry]
            values[pair] = total
        for entry in range(offsets[item], offsets[item + 1]):
            dense_row[columns[entry]] = 0
    return values
