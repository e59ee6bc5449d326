"""Small regressions, one for each query, solved by conjugate gradients."""

import numpy as np

from whyldr.linalg.compiled import Kernel
from whyldr.linalg.kernels import CsrArrays, prefetch_rows

TOLERANCE = 1e-11  # on the squared residual


@Kernel
def _step_conjugate_gradient(solution: np.ndarray, state: np.ndarray) -> bool:
    """One iteration for A·solution = b. Returns whether it has converged.

    The rows of `state` are the residual, the search direction, and A times that direction.
    """
    error, curvature, next_error = np.float32(0), np.float32(0), np.float32(0)
    for index in range(state.shape[1]):
        error += state[0, index] * state[0, index]
        curvature += state[1, index] * state[2, index]
    if error < TOLERANCE:
        return True
    stride = error / curvature
    for index in range(state.shape[1]):
        solution[index] += stride * state[1, index]
        state[0, index] -= stride * state[2, index]
        next_error += state[0, index] * state[0, index]
    for index in range(state.shape[1]):
        state[1, index] = state[0, index] + next_error / error * state[1, index]
    return bool(next_error < TOLERANCE)


@Kernel
def solve_ridge(
    query: np.ndarray,
    neighbors: np.ndarray,
    profiles: CsrArrays,
    penalty: float,
    iteration_count: int,
    sums: np.ndarray,
    solution: np.ndarray,
) -> None:
    """Solves (P·Pᵀ + penalty·I)·solution = P·query, where P is the rows `neighbors` of `profiles`.

    `sums` has an element for each column of `profiles`, and is all zeros before and after.
    """
    profile_data, profile_columns, offsets = profiles
    use_counts, size = sums.view(np.int32), 0
    prefetch_rows(neighbors, profiles)
    for neighbor in neighbors:
        size += offsets[neighbor + 1] - offsets[neighbor]
        for entry in range(np.uint32(offsets[neighbor]), np.uint32(offsets[neighbor + 1])):
            use_counts[np.uint32(profile_columns[entry])] += 1
    # Columns are renumbered compactly, and one that a single neighbor has only adds to the diagonal.
    data, columns, shared_columns = np.empty(size, np.float32), np.empty(size, np.uint32), np.empty(size, np.int32)
    ends, diagonal = np.zeros(len(neighbors) + 1, np.uint32), np.full(len(neighbors), penalty, np.float32)
    state, kept_count, shared_count = np.empty((3, len(neighbors)), np.float32), 0, 0
    for index, neighbor in enumerate(neighbors):
        similarity = np.float32(0)
        for entry in range(np.uint32(offsets[neighbor]), np.uint32(offsets[neighbor + 1])):
            column = np.uint32(profile_columns[entry])
            similarity += profile_data[entry] * query[column]
            if use_counts[column] == 1:
                use_counts[column] = 0
                diagonal[index] += profile_data[entry] ** 2
                continue
            if use_counts[column] > 0:
                shared_columns[shared_count], use_counts[column] = column, -1 - shared_count
                shared_count += 1
            data[kept_count], columns[kept_count] = profile_data[entry], -1 - use_counts[column]
            kept_count += 1
        ends[index + 1], solution[index] = kept_count, 0
        state[0, index] = state[1, index] = similarity
    for index in range(shared_count):
        use_counts[shared_columns[index]] = 0
    for _ in range(iteration_count):
        for index in range(len(neighbors)):
            weight = state[1, index]
            for entry in range(ends[index], ends[index + 1]):
                sums[columns[entry]] += weight * data[entry]
        for index in range(len(neighbors)):
            total = diagonal[index] * state[1, index]
            for entry in range(ends[index], ends[index + 1]):
                total += sums[columns[entry]] * data[entry]
            state[2, index] = total
        sums[:shared_count] = 0
        if _step_conjugate_gradient(solution, state):
            break


@Kernel
def solve_fold_in(
    rows: np.ndarray, weights: np.ndarray, basis: np.ndarray, iteration_count: int, solution: np.ndarray
) -> None:
    """The x with the least |x|² + Σ weight·(1 - x·b)², over the rows b of `basis` that `rows` names."""
    rank = basis.shape[1]
    state = np.zeros((3, rank), np.float32)
    solution[:rank] = 0
    for iteration in range(iteration_count + 1):
        for index in range(rank):
            state[2, index] = state[1, index]
        for position in range(len(rows)):
            row, product = rows[position], np.float32(iteration == 0)  # the first pass sums the right-hand side
            for index in range(rank):
                product += basis[row, index] * state[1, index]
            product *= weights[position]
            for index in range(rank):
                state[2, index] += product * basis[row, index]
        if iteration == 0:
            for index in range(rank):
                state[0, index] = state[1, index] = state[2, index]
        elif _step_conjugate_gradient(solution, state):
            break


@Kernel
def fold_in_rows(matrix: CsrArrays, basis: np.ndarray, iteration_count: int) -> np.ndarray:
    data, columns, offsets = matrix
    factors = np.empty((len(offsets) - 1, basis.shape[1]), np.float32)
    for row in range(len(factors)):
        span = slice(offsets[row], offsets[row + 1])
        solve_fold_in(columns[span], data[span], basis, iteration_count, factors[row])
    return factors
