"""A metapath's exact matrix of walks over all of the stored edges, and its size before it is computed."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import add, matmul
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from whyldr import limits, machine
from whyldr.errors import InvalidError
from whyldr.graph.traversal import GraphView
from whyldr.linalg.blocks import stack_blocks
from whyldr.linalg.kernels import compute_row_minima
from whyldr.metapath.path import Hop, Metapath, Step

SKETCH_SIZE = 16
MIN_PARALLEL_WALK_COUNT = 2_000_000  # in one product
BYTES_PER_ENTRY = 80  # about twice what a projection and its copies take, as the rest needs memory too


class Projection(NamedTuple):
    matrix: csr_array
    sources: list[str] | list[int]  # the id of each row
    targets: list[str] | list[int]  # the id of each column


def count_walks(factors: Sequence[csr_array]) -> np.ndarray:
    """The row sums of the product of `factors`."""
    return reduce(lambda counts, factor: factor @ counts, reversed(factors), np.ones(factors[-1].shape[1], np.float32))


def estimate_entry_count(factors: Sequence[csr_array]) -> float:
    """Of the product of `factors`, by Cohen's estimate: the minimum of n exponential draws is about 1 / n."""
    draws = np.random.default_rng(0).exponential(size=(factors[-1].shape[1], SKETCH_SIZE)).astype(np.float32)
    for factor in reversed(factors):
        draws = compute_row_minima(factor.indices, factor.indptr, draws)
    return float(
        np.minimum((SKETCH_SIZE - 1) / draws.sum(axis=1), count_walks(factors).clip(max=factors[-1].shape[1])).sum()
    )


def get_entry_limit() -> int:
    return min(limits.PROJECTION_ENTRIES, machine.get_memory_limit() // BYTES_PER_ENTRY)


def check_projection_size(factors: Sequence[csr_array]) -> None:
    limit = get_entry_limit()
    if factors[0].shape[0] * factors[-1].shape[1] > limit and (entry_count := estimate_entry_count(factors)) > limit:
        memory = f" with {machine.get_memory_limit() / 2**30:.1f} GiB of memory" * (limit < limits.PROJECTION_ENTRIES)
        raise InvalidError(
            f"This metapath's projection would hold about {entry_count:,.0f} entries, and the limit is {limit:,}"
            f"{memory}. Try a shorter path, one that avoids hubs such as tags, "
            "or the method `walk`, `peers` or `item-peers`, which keep only the strongest walks.",
            entries=round(entry_count),
        )


def project_metapath(graph: GraphView, path: Metapath) -> csr_array:
    """Exact up to 2^53. It counts every edge whatever its feedback, as the metapath's Cypher does."""
    return _multiply_chain([_project_step(graph, step) for step in path])


def _project_step(graph: GraphView, step: Step) -> csr_array:
    def build_adjacency(hop: Hop) -> csr_array:
        if not hop.forward:
            return build_adjacency(hop.reversed()).T.tocsr()
        events = graph.get_hop_rows(hop, np.arange(graph.count_nodes(hop.start)))
        pairs = events.sum_pairs(graph.count_nodes(hop.end))
        return csr_array((np.ones(pairs.nnz), pairs.indices, pairs.indptr), pairs.shape)

    walks = reduce(add, (_multiply_chain(list(map(build_adjacency, route))) for route in step.routes))
    return walks.sign() if step.union else walks


def _multiply_chain(factors: list[csr_array]) -> csr_array:
    """The cheapest adjacent pair first. If even that may be too large to hold, by blocks of rows."""
    if len(factors) > 1:
        check_projection_size(factors)
    while len(factors) > 1:
        costs = [np.diff(right.indptr)[left.indices].sum(dtype=float) for left, right in pairwise(factors)]
        index = int(np.argmin(costs))
        if len(factors) > 2 and costs[index] > get_entry_limit():
            first, *rest = factors
            size = max(1, get_entry_limit() // 10 // max(factor.shape[1] for factor in factors))
            blocks = [reduce(matmul, rest, first[row : row + size]) for row in range(0, first.shape[0], size)]
            return vstack(blocks, format="csr")
        left, right = factors[index : index + 2]
        is_large = costs[index] > MIN_PARALLEL_WALK_COUNT
        product = stack_blocks(partial(_multiply_rows, left, right), left.shape[0]) if is_large else left @ right
        factors[index : index + 2] = [product]
    return factors[0]


def _multiply_rows(left: csr_array, right: csr_array, rows: np.ndarray) -> csr_array:
    return left[rows] @ right
