"""Exact neighbor search by centered cosine. Centering is a rank-2 correction, so no row is made dense."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from whyldr.linalg import kernels, sparse
from whyldr.linalg.compiled import Kernel

# A feature that this share of the rows have is cheaper in a dense product than in a sparse one.
DENSE_FEATURE_SHARE = 0.1
MAX_USEFUL_BOUND = 0.3  # few rows have enough neighbors with a higher similarity
BOUND_SLACK = np.float32(1.0001)  # for rounding
MAX_DENSE_FEATURE_CELLS = 50_000_000


@dataclass(frozen=True, eq=False)
class CorrelationIndex:
    column_means: np.ndarray  # empty for Pearson's correlation, which centers rows
    dense_positions: np.ndarray  # for each feature, its row in `dense_features`, or -1
    dense_features: np.ndarray  # (frequent features + correction terms) × rows
    postings: csr_array  # the other features × rows

    @classmethod
    def build(cls, profiles: csr_array, centers_columns: bool) -> CorrelationIndex:
        row_count, feature_count = profiles.shape
        means = np.bincount(profiles.indices, profiles.data, feature_count) / max(row_count, 1)
        means = means if centers_columns else np.empty(0)
        scaled, _, corrections = _center_rows(profiles, means)
        frequencies = np.bincount(profiles.indices, minlength=feature_count)
        count = min((frequencies > DENSE_FEATURE_SHARE * row_count).sum(), MAX_DENSE_FEATURE_CELLS // max(row_count, 1))
        positions = np.full(feature_count, -1, np.int32)
        positions[np.argsort(-frequencies, kind="stable")[:count]] = np.arange(count)
        dense, rest = _split_features(scaled, positions, count, corrections)
        return cls(means, positions, np.ascontiguousarray(dense.T), rest.T.tocsr())

    def find_neighbors(self, profiles: csr_array, count: int, own_rows: np.ndarray) -> csr_array:
        """Each profile's `count` largest positive similarities, leaving out its `own_rows` entry."""
        scaled, corrections, _ = _center_rows(profiles, self.column_means)
        dense_count = len(self.dense_features) - corrections.shape[1]
        weights, rest = _split_features(scaled, self.dense_positions, dense_count, corrections)
        features, (minima, maxima) = self.dense_features, self._feature_ranges
        bounds = np.maximum(weights * minima, weights * maxima).sum(axis=1) * BOUND_SLACK
        # BLAS is about six times faster than the kernel, but skips no zeros and writes the whole block.
        if np.count_nonzero(weights) > weights.size / 6 + 4 * len(weights):
            weights, features = np.eye(len(weights), dtype=np.float32), weights @ features
        arrays = sparse.get_arrays(rest), sparse.get_arrays(self.postings)
        neighbors = _select_neighbors(*arrays, weights, features, bounds, count, own_rows)
        return sparse.wrap_arrays(neighbors, features.shape[1])

    @cached_property
    def _feature_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return self.dense_features.min(axis=1, initial=0), self.dense_features.max(axis=1, initial=0)


def _center_rows(profiles: csr_array, means: np.ndarray) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """Scaled rows x and corrections such that x·y + left(x)·right(y) is the similarity. A constant row gets 0."""
    sums, squares, overlaps = _compute_moments(sparse.get_arrays(profiles), means)
    if len(means):
        lengths = np.where(sums > 0, squares - 2 * overlaps + means @ means, 0)
        shift = means @ means / 2 - overlaps
        left, right = np.c_[shift, np.ones(len(sums))], np.c_[np.ones(len(sums)), shift]
    else:
        right = sums[:, None] / np.sqrt(max(profiles.shape[1], 1))
        left, lengths = -right, squares - right[:, 0] ** 2
    scales = sparse.invert_values(np.sqrt(np.where(lengths > 1e-6 * squares, lengths, 0)))
    return sparse.scale_rows(profiles, scales), left * scales[:, None], right * scales[:, None]


def _split_features(
    profiles: csr_array, positions: np.ndarray, dense_count: int, corrections: np.ndarray
) -> tuple[np.ndarray, csr_array]:
    dense = np.zeros((profiles.shape[0], dense_count + corrections.shape[1]), np.float32)
    dense[:, dense_count:] = corrections
    return dense, sparse.wrap_arrays(_move_entries(sparse.get_arrays(profiles), positions, dense), profiles.shape[1])


@Kernel
def _compute_moments(matrix: kernels.CsrArrays, vector: np.ndarray) -> np.ndarray:
    """Each row's sum, its sum of squares, and its product with `vector` (0 if that is empty)."""
    data, columns, offsets = matrix
    moments = np.zeros((3, len(offsets) - 1))
    for row in range(len(offsets) - 1):
        total, squares, overlap = 0.0, 0.0, 0.0
        for entry in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
            total += data[entry]
            squares += np.float64(data[entry]) ** 2
            if len(vector):
                overlap += data[entry] * vector[columns[entry]]
        moments[0, row], moments[1, row], moments[2, row] = total, squares, overlap
    return moments


@Kernel
def _move_entries(matrix: kernels.CsrArrays, positions: np.ndarray, dense: np.ndarray) -> kernels.CsrArrays:
    """Writes each column whose position is not -1 into `dense`, and returns the other entries."""
    data, columns, offsets = matrix
    kept_data, kept_columns, kept_offsets = np.empty_like(data), np.empty_like(columns), np.zeros_like(offsets)
    size = 0
    for row in range(len(offsets) - 1):
        for entry in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
            position = positions[np.uint32(columns[entry])]
            if position >= 0:
                dense[row, position] = data[entry]
            else:
                kept_data[size], kept_columns[size] = data[entry], columns[entry]
                size += 1
        kept_offsets[row + 1] = size
    return kept_data[:size], kept_columns[:size], kept_offsets


@Kernel
def _select_neighbors(
    profiles: kernels.CsrArrays,
    postings: kernels.CsrArrays,
    weights: np.ndarray,
    features: np.ndarray,
    bounds: np.ndarray,
    count: int,
    own_rows: np.ndarray,
) -> kernels.CsrArrays:
    """The `count` largest positive entries in each row of `profiles @ postings + weights @ features`.

    `bounds` has an upper bound for each row of the second product. Where enough of the columns that the first product
    reaches exceed it, no other column is computed.
    """
    (data, columns, offsets), width = profiles, features.shape[1]
    sums, all_columns = np.zeros(width, np.float32), np.arange(width, dtype=np.int32)
    reached, scores = np.empty(width + 1, np.int32), np.empty(width + 1, np.float32)
    capacity = len(weights) * min(count, width)
    values, indices, ends = np.empty(capacity, np.float32), np.empty(capacity, np.int32), np.zeros_like(offsets)
    for row in range(len(weights)):
        row_columns, row_data = columns[offsets[row] : offsets[row + 1]], data[offsets[row] :]
        own_row, keys = own_rows[row], np.empty(0, np.int64)
        if bounds[row] < MAX_USEFUL_BOUND:
            size = kernels.multiply_row(row_columns, row_data, postings, 0, own_row, sums, all_columns, reached, scores)
            for feature in range(len(features)):
                weight = weights[row, feature]
                for position in range(size if weight else 0):
                    scores[position] += weight * features[feature, np.uint32(reached[position])]
            keys = kernels.select_largest(reached, scores[:size], count, np.float64(bounds[row]))
        if len(keys) < count and bounds[row] > 0:
            for feature in range(len(features)):
                weight = weights[row, feature]
                if weight != 0:
                    for column in range(width):
                        sums[column] += weight * features[feature, column]
            kernels.add_rows(row_columns, row_data, postings, sums)
            if 0 <= own_row < width:
                sums[own_row] = 0
            keys = kernels.select_largest(all_columns, sums, count, 0.0)
            sums[:] = 0
        ends[row + 1] = ends[row] + kernels.decode_keys(keys, indices[ends[row] :], values[ends[row] :])
    return values[: ends[-1]], indices[: ends[-1]], ends
