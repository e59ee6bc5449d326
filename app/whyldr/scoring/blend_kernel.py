"""The compiled pass behind every list: run the program, scale and sum its terms, and select the best items.

Training, export and requests all call `rank_items`. Sparse terms are summed over all of their entries, and a factor
term is computed only for the items whose upper bound reaches the list. That is exact, unless the blend has leading
items and there are no offsets: then it considers only those, and the items that a sparse term reaches.
"""

from typing import NamedTuple

import numpy as np

from whyldr.linalg import kernels
from whyldr.linalg.compiled import Kernel
from whyldr.scoring.interpreter import run_instructions
from whyldr.scoring.layout import ProgramArrays, QueryArrays, Workspace

# The index into a term's `weights`. Where no positive term has evidence, the fallback's weights and prior apply.
PERSONAL, FALLBACK = range(2)
# `factors`, `norms` and `leading_items` are operand indices, and -1 for a sparse term.
TERM_DTYPE = np.dtype(
    [(name, np.int64) for name in ("register", "factors", "norms", "leading_items")]
    + [("weights", np.float32, 2), ("power", np.float32), ("typical_best", np.float32)],
    align=True,
)
SEED_MARGIN = 30  # more items are scored first, for a higher threshold
FACTOR_CHUNK_SIZE = 128
BOUND_SLACK = 1e-5  # for rounding


class Prior(NamedTuple):
    """The part of each item's score that is the same for every query."""

    scores: np.ndarray
    leading_items: np.ndarray  # those that can rank high with no sparse term; empty to consider every item


class BlendArrays(NamedTuple):
    terms: np.ndarray  # of TERM_DTYPE
    prior: Prior
    gated_scores: np.ndarray  # a prior that is multiplied by the strength of the query's evidence
    seen_register: int
    candidate_register: int  # -1 unless the query's own evidence names its candidates
    is_relative: bool  # whether a term's unit depends on the query's best score


class Selection(NamedTuple):
    item_count: int
    allowed: np.ndarray
    candidates: np.ndarray
    has_candidates: bool
    excluded_register: int
    offsets: np.ndarray  # added to the scores; empty for none
    fallback: Prior
    extra_items: np.ndarray  # rows × items whose terms are returned after those of the best items
    has_terms: bool


class RowState(NamedTuple):
    program: ProgramArrays
    workspace: Workspace
    starts: np.ndarray
    terms: np.ndarray
    bests: np.ndarray  # each term's best unseen score


class RowScoring(NamedTuple):
    mode: int  # PERSONAL or FALLBACK
    prior_scores: np.ndarray
    gated_scores: np.ndarray
    gate: float
    allowed: np.ndarray
    offsets: np.ndarray


@Kernel
def scale_score(score: float, best: float, typical_best: float, power: float) -> float:
    """(score / unit) ^ power with its sign, where the unit is halfway between `best` and `typical_best`."""
    magnitude = abs(score)
    share = np.float32(2) * magnitude / (max(magnitude, best) + typical_best + np.float32(1e-30))
    return np.copysign(np.sqrt(share) if power < 1 else share * share if power > 1 else share, score)


@Kernel
def rank_items(
    program: ProgramArrays, query: QueryArrays, workspace: Workspace, blend: BlendArrays, selection: Selection
) -> tuple:
    """For each row: the best items and their scores, the strength of its evidence, and the terms if requested.

    -1 pads a list that runs out.
    """
    terms, totals, count = blend.terms, workspace.totals, selection.item_count
    row_count, width = len(query.own_rows), len(blend.prior.scores)
    items, scores = np.full((row_count, count), -1, np.int32), np.zeros((row_count, count), np.float32)
    term_shape = row_count * selection.has_terms, len(terms), count + selection.extra_items.shape[1]
    term_values, gates = np.zeros(term_shape, np.float32), np.zeros(row_count, np.float32)
    starts = np.zeros(len(program.instructions) + 1, np.int64)
    state = RowState(program, workspace, starts, terms, np.empty(len(terms), np.float32))
    for row in range(row_count):
        run_instructions(program, query, row, workspace, starts)
        gates[row] = _find_best_scores(state, blend.seen_register, blend.is_relative)
        mode, prior = (PERSONAL, blend.prior) if gates[row] else (FALLBACK, selection.fallback)
        scoring = RowScoring(mode, prior.scores, blend.gated_scores, gates[row], selection.allowed, selection.offsets)
        _add_sparse_terms(state, scoring.mode)
        for item in _get_register(state, selection.excluded_register)[0]:
            totals[item] = -np.inf
        pool, pool_scores = workspace.indices[starts[-1] :], workspace.values[starts[-1] :]
        if blend.candidate_register >= 0:
            candidates = _get_register(state, blend.candidate_register)[0]
        elif selection.has_candidates:
            candidates = selection.candidates
        else:
            size = 0
            if len(prior.leading_items) and not len(selection.offsets):
                reached_count = _list_reached_items(state, scoring.mode, prior.leading_items, pool[width:])
                size = _retrieve_candidates(state, scoring, count, pool[width:][:reached_count], pool, pool_scores)
            if size < count:  # a deep page or a narrow filter must still fill
                size = _retrieve_candidates(state, scoring, count, None, pool, pool_scores)
            candidates = pool[:size]
        _score_candidates(state, scoring, candidates, pool_scores)
        keys = kernels.select_largest(candidates, pool_scores[: len(candidates)], count, -np.inf)
        keys.sort()
        kernels.decode_keys(keys, items[row], scores[row])
        if selection.has_terms:
            _gather_terms(state, np.concatenate((items[row], selection.extra_items[row])), term_values[row])
        if starts[-1] > width // 8:
            totals[:width] = 0
        else:  # the registers name every element that was written
            for item in workspace.indices[: starts[-1]]:
                totals[item] = 0
    return items, scores, gates, term_values


@Kernel
def _get_register(state: RowState, register: int) -> tuple[np.ndarray, np.ndarray]:
    span = slice(state.starts[register], state.starts[register + 1])
    return state.workspace.indices[span], state.workspace.values[span]


@Kernel
def _multiply_factors(user_factors: np.ndarray, item_factors: np.ndarray, item: int) -> float:
    product = np.float32(0)
    for index in range(np.uint64(len(user_factors))):
        product += user_factors[index] * item_factors[np.uint64(item), index]
    return max(product, np.float32(0))  # type: ignore[return-value]


@Kernel
def _compute_norm(vector: np.ndarray) -> float:
    total = np.float32(0)
    for value in vector:
        total += value * value
    return np.sqrt(total)


@Kernel
def _find_best_scores(state: RowState, seen_register: int, is_relative: bool) -> float:
    """Writes each term's best unseen score to `bests`, and returns the strength of the evidence, from 0 to 1.

    That is the weighted mean of the scaled best scores, over the terms with a positive weight.
    """
    seen_items, is_seen = _get_register(state, seen_register)[0], state.workspace.sums
    strength, total_weight = 0.0, 1e-30
    for item in seen_items:
        is_seen[item] = 1
    for index, term in enumerate(state.terms):
        (items, scores), best = _get_register(state, term.register), np.float32(0)
        if term.factors < 0:
            for start in range(0, len(items), kernels.SCAN_CHUNK_SIZE):
                first, end = np.uint64(start), np.uint64(min(start + kernels.SCAN_CHUNK_SIZE, len(items)))
                larger_count = np.int32(0)
                for position in range(first, end):  # vectorized, and rejects most chunks
                    larger_count += np.int32(abs(scores[position]) > best)
                for position in range(first, end if larger_count else first):
                    if abs(scores[position]) > best and not is_seen[np.uint32(items[position])]:
                        best = abs(scores[position])
        else:
            norms, leading_items, _ = state.program.sparse_operands[term.leading_items]
            factors, norm = state.program.dense_operands[term.factors], _compute_norm(scores)
            for position, item in enumerate(leading_items):
                if norm * norms[position] <= best:
                    break
                if not is_seen[item]:
                    best = max(best, _multiply_factors(scores, factors, item))
        weight = max(term.weights[PERSONAL], 0)
        strength += weight * scale_score(best, best, term.typical_best, term.power)
        total_weight += weight
        state.bests[index] = best if is_relative else term.typical_best
    for item in seen_items:
        is_seen[item] = 0
    return min(strength / total_weight, 1)


@Kernel
def _add_sparse_terms(state: RowState, mode: int) -> None:
    buffer, totals = state.workspace.values[state.starts[-1] :], state.workspace.totals
    for index, term in enumerate(state.terms):
        weight, power, typical_best = term.weights[mode], term.power, term.typical_best
        if weight and term.factors < 0:
            (items, scores), best = _get_register(state, term.register), state.bests[index]
            for position in range(len(items)):  # apart from the scatter, so that it is vectorized
                buffer[position] = weight * scale_score(scores[position], best, typical_best, power)
            for position in range(len(items)):
                totals[np.uint32(items[position])] += buffer[position]


@Kernel
def _list_reached_items(state: RowState, mode: int, leading_items: np.ndarray, reached: np.ndarray) -> int:
    """Writes the distinct items of `leading_items` and of the positive sparse terms, and returns their count."""
    is_listed = state.workspace.sums
    size = _append_distinct(leading_items, is_listed, reached, 0)
    for term in state.terms:
        if term.weights[mode] > 0 and term.factors < 0:
            size = _append_distinct(_get_register(state, term.register)[0], is_listed, reached, size)
    for item in reached[:size]:
        is_listed[item] = 0
    return size


@Kernel
def _append_distinct(items: np.ndarray, is_listed: np.ndarray, target: np.ndarray, size: int) -> int:
    for item in items:
        target[size] = item
        size += is_listed[item] == 0
        is_listed[item] = 1
    return size


@Kernel
def _retrieve_candidates(
    state: RowState, scoring: RowScoring, count: int, items: np.ndarray | None, pool: np.ndarray, buffer: np.ndarray
) -> int:
    """Writes a superset of the `count` best of `items`, or of all, to `pool`, and returns its size.

    numba compiles it apart for None, and those loops are vectorized. There are `offsets` only with None.
    """
    mode, prior_scores, gated_scores, gate, allowed, offsets = scoring
    totals = state.workspace.totals
    columns = state.workspace.all_columns[: len(gated_scores)] if items is None else items
    bounds, seed_scores = buffer[: len(columns)], buffer[len(columns) :]
    for position in range(len(columns)):
        item = position if items is None else items[position]
        total = totals[item] + prior_scores[item] + gate * gated_scores[item]
        bounds[position] = total if allowed[item] else np.float32(-np.inf)
    for item in range(len(offsets)):
        bounds[item] += offsets[item]
    has_factors = False
    for term in state.terms:
        is_active = term.weights[mode] and len(_get_register(state, term.register)[1])
        has_factors |= bool(term.factors >= 0 and is_active)
    seed_count = 2 * count + SEED_MARGIN if has_factors else count
    size = kernels.decode_keys(kernels.select_largest(columns, bounds, seed_count, -np.inf), pool, seed_scores)
    if size < seed_count or not count or not has_factors:
        return size
    for index, term in enumerate(state.terms):
        weight, power, typical_best = term.weights[mode], term.power, term.typical_best
        if weight > 0 and term.factors >= 0:
            norm, best = _compute_norm(_get_register(state, term.register)[1]), state.bests[index]
            norms = state.program.dense_operands[term.norms][0]
            for position in range(len(columns)):  # by the Cauchy-Schwarz inequality
                item = position if items is None else items[position]
                bounds[position] += weight * scale_score(norm * norms[item], best, typical_best, power)
    _score_candidates(state, scoring, pool[:size], seed_scores)
    kernels.decode_keys(kernels.select_largest(pool, seed_scores[:size], count, -np.inf), pool, seed_scores)
    threshold = seed_scores[:count].min()
    threshold, size = threshold - BOUND_SLACK * (1 + abs(threshold)), 0
    for position in range(len(columns)):
        pool[size] = columns[position]
        size += bounds[position] >= threshold
    return size


@Kernel
def _score_candidates(state: RowState, scoring: RowScoring, candidates: np.ndarray, scores: np.ndarray) -> None:
    mode, prior_scores, gated_scores, gate, allowed, offsets = scoring
    totals, products = state.workspace.totals, np.empty(FACTOR_CHUNK_SIZE, np.float32)
    for position, item in enumerate(candidates):
        total = totals[item] + prior_scores[item] + gate * gated_scores[item]
        scores[position] = total if allowed[item] else np.float32(-np.inf)
    # By chunks, so that the terms that share a matrix find its rows in the cache.
    for start in range(0, len(candidates), FACTOR_CHUNK_SIZE):
        items, chunk_scores = candidates[start : start + FACTOR_CHUNK_SIZE], scores[start:]
        for index, term in enumerate(state.terms):
            weight, power, typical_best, best = term.weights[mode], term.power, term.typical_best, state.bests[index]
            if weight and term.factors >= 0:
                user_factors = _get_register(state, term.register)[1]
                factors = state.program.dense_operands[term.factors]
                for position in range(len(items)):
                    products[position] = _multiply_factors(user_factors, factors, items[position])
                for position in range(len(items)):
                    chunk_scores[position] += weight * scale_score(products[position], best, typical_best, power)
    for position in range(len(candidates) if len(offsets) else 0):  # last, so it rounds as a stored score does
        scores[position] += offsets[candidates[position]]


@Kernel
def _gather_terms(state: RowState, items: np.ndarray, term_values: np.ndarray) -> None:
    sums, dense_operands = state.workspace.sums, state.program.dense_operands
    for index, term in enumerate(state.terms):
        (indices, values), is_sparse = _get_register(state, term.register), term.factors < 0
        for position in range(len(indices) * is_sparse):
            sums[indices[position]] = values[position]
        for position, item in enumerate(items):
            if item >= 0:
                score = sums[item] if is_sparse else _multiply_factors(values, dense_operands[term.factors], item)
                term_values[index, position] = scale_score(score, state.bests[index], term.typical_best, term.power)
        for position in range(len(indices) * is_sparse):
            sums[indices[position]] = 0
