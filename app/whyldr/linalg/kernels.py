"""Compiled loops on sparse rows. A sparse vector is a pair of arrays, indices and values, in no particular order."""

import numpy as np

from whyldr.linalg.compiled import Kernel, prefetch

type CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # data, indices, indptr
SCAN_CHUNK_SIZE = 32
CACHE_LINE_ENTRIES = 16
MAX_INDEX = 0x7FFFFFFF


@Kernel
def _partition_keys(keys: np.ndarray, size: int, count: int) -> None:
    """Moves the `count` lowest of `size` distinct keys to the front. np.partition copies, and is slow to compile."""
    low, high = 0, size
    while low < count < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high - 1]
        split = low
        for position in range(low, high - 1):
            key = keys[position]
            keys[position], keys[split] = keys[split], key
            split += key < pivot
        keys[high - 1], keys[split] = keys[split], pivot
        low, high = (split + 1, high) if split < count else (low, split)


@Kernel
def select_largest(indices: np.ndarray, values: np.ndarray, count: int, minimum: float) -> np.ndarray:
    """Sort keys of the `count` largest `values` above `minimum`, unordered. Ties go to the lower index.

    A key's high half is the negated value and its low half the index, so ascending keys rank the entries.
    """
    bits, keys = values.view(np.int32), np.empty(2 * min(count, len(values)) + 2 * SCAN_CHUNK_SIZE, np.int64)
    size, threshold, worst_key = 0, np.float32(minimum), np.int64(2**63 - 1)
    threshold_bits = np.empty(1, np.int32)
    for start in range(0, len(values) if count else 0, SCAN_CHUNK_SIZE):
        first, end = np.uint64(start), np.uint64(min(start + SCAN_CHUNK_SIZE, len(values)))
        passing_count = np.int32(0)
        for position in range(first, end):  # vectorized, and rejects most chunks
            passing_count += np.int32(values[position] >= threshold)
        for position in range(first, end if passing_count else first):
            magnitude = np.int64(bits[position] & MAX_INDEX)
            key = ((magnitude if bits[position] < 0 else -magnitude) << 32) | indices[position]
            keys[size] = key
            size += (key < worst_key) & (values[position] > minimum)
        if size + SCAN_CHUNK_SIZE > len(keys):
            _partition_keys(keys, size, count)
            size, worst_key = count, keys[:count].max()
            threshold_bits[0] = _decode_bits(worst_key)
            threshold = threshold_bits.view(np.float32)[0]
    _partition_keys(keys, size, count)
    return keys[: min(size, count)]


@Kernel
def _decode_bits(key: int) -> int:
    negated = key >> 32
    return negated - 2**31 if negated > 0 else -negated


@Kernel
def decode_keys(keys: np.ndarray, indices: np.ndarray, values: np.ndarray) -> int:
    """Writes the entries of `select_largest` to the front of `indices` and `values`, and returns their count."""
    bits = values.view(np.int32)
    for position in range(len(keys)):
        indices[position], bits[position] = keys[position] & MAX_INDEX, _decode_bits(keys[position])
    return len(keys)


@Kernel
def prefetch_rows(rows: np.ndarray, matrix: CsrArrays) -> None:
    """Asks for every cache line of the rows at once. Read in turn, each row would wait for memory."""
    data, columns, offsets = matrix
    for row in rows:
        if row < len(offsets) - 1:
            for entry in range(offsets[row], offsets[row + 1], CACHE_LINE_ENTRIES):
                prefetch(data, entry)
                prefetch(columns, entry)


@Kernel
def add_rows(indices: np.ndarray, weights: np.ndarray, matrix: CsrArrays, sums: np.ndarray) -> int:
    """Adds the weighted rows `indices` of `matrix` to `sums`, and returns the number of entries read."""
    data, columns, offsets = matrix
    entry_count = 0
    prefetch_rows(indices, matrix)
    for position in range(len(indices)):
        row, weight = indices[position], weights[position]
        if row < len(offsets) - 1:  # a node that is newer than the matrix has no row
            entry_count += offsets[row + 1] - offsets[row]
            for entry in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
                sums[np.uint32(columns[entry])] += weight * data[entry]
    return entry_count


@Kernel
def extract_sums(columns: np.ndarray, sums: np.ndarray, indices: np.ndarray, values: np.ndarray, count: int) -> int:
    """Moves the nonzero `sums` at `columns` behind the `count` entries of a sparse vector. Returns its new size."""
    size = np.uint64(count)
    for position in range(len(columns)):
        column = np.uint32(columns[position])
        indices[size], values[size] = column, sums[column]
        size += np.uint64(sums[column] != 0)
        sums[column] = 0
    return np.int64(size).item()


@Kernel
def multiply_row(
    rows: np.ndarray,
    weights: np.ndarray,
    matrix: CsrArrays,
    limit: int,
    excluded_column: int,
    sums: np.ndarray,
    all_columns: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> int:
    """Writes a sparse vector times `matrix` to `indices` and `values`, and returns the number of entries.

    With a `limit`, only that many positive entries are kept. `sums` is all zeros before and after.
    """
    entry_count = add_rows(rows, weights, matrix, sums)
    if 0 <= excluded_column < len(sums):
        sums[excluded_column] = 0
    if limit and 2 * entry_count > len(sums):
        keys = select_largest(all_columns, sums, limit, 0.0)
        sums[:] = 0
        return decode_keys(keys, indices, values)
    size = 0
    if entry_count > len(sums):
        size = extract_sums(all_columns[: len(sums)], sums, indices, values, size)
    else:  # reading the entries again is cheaper than scanning every column
        _, columns, offsets = matrix
        for row in rows:
            if row < len(offsets) - 1:
                size = extract_sums(columns[offsets[row] : offsets[row + 1]], sums, indices, values, size)
    return decode_keys(select_largest(indices, values[:size], limit, 0.0), indices, values) if limit else size


@Kernel
def append_entries(target: np.ndarray, size: int, source: np.ndarray) -> np.ndarray:
    """`target` with `source` written at `size`, in a larger copy if it does not fit."""
    if size + len(source) > len(target):
        larger = np.empty(2 * (size + len(source)), target.dtype)
        for position in range(size):
            larger[position] = target[position]
        target = larger
    for position in range(len(source)):
        target[size + position] = source[position]
    return target


@Kernel
def multiply_matrices(left: CsrArrays, right: CsrArrays, width: int, limit: int, excluded: np.ndarray) -> CsrArrays:
    """`multiply_row` for each row of `left`. `excluded` has a column for each row, or is empty."""
    left_data, left_columns, left_offsets = left
    sums, all_columns = np.zeros(width, np.float32), np.arange(width, dtype=np.int32)
    indices, values = np.empty(width + 1, np.int32), np.empty(width + 1, np.float32)
    data, columns, offsets = np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(len(left_offsets), np.int32)
    for row in range(len(left_offsets) - 1):
        span, column = slice(left_offsets[row], left_offsets[row + 1]), excluded[row] if len(excluded) else -1
        size = multiply_row(
            left_columns[span], left_data[span], right, limit, column, sums, all_columns, indices, values
        )
        data = append_entries(data, np.int64(offsets[row]), values[:size])
        columns = append_entries(columns, np.int64(offsets[row]), indices[:size])
        offsets[row + 1] = offsets[row] + size
    return data[: offsets[-1]], columns[: offsets[-1]], offsets


@Kernel
def gather_entries(matrix: CsrArrays, width: int, requested: np.ndarray) -> np.ndarray:
    """Each row's entries at its own `requested` columns. Column -1 gives 0."""
    data, columns, offsets = matrix
    result, dense_row = np.empty(requested.shape, np.float32), np.zeros(width + 1, np.float32)
    for row in range(len(requested)):
        for entry in range(offsets[row], offsets[row + 1]):
            dense_row[columns[entry]] = data[entry]
        for position in range(requested.shape[1]):
            result[row, position] = dense_row[min(requested[row, position], width)]
        for entry in range(offsets[row], offsets[row + 1]):
            dense_row[columns[entry]] = 0
    return result


@Kernel
def compute_row_minima(columns: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row of a sparse pattern, the elementwise minimum of the `values` rows that it points to."""
    minima = np.full((len(offsets) - 1, values.shape[1]), np.inf, np.float32)
    for row in range(len(offsets) - 1):
        for column in columns[offsets[row] : offsets[row + 1]]:
            for position in range(values.shape[1]):
                minima[row, position] = min(minima[row, position], values[column, position])
    return minima


@Kernel
def find_entry(matrix: CsrArrays, row: int, column: int) -> float:
    """By binary search. A row past the end of the matrix is empty."""
    data, columns, offsets = matrix
    if row >= len(offsets) - 1:
        return 0
    low, high = offsets[row], offsets[row + 1]
    while low < high:
        middle = low + (high - low) // 2
        low, high = (middle + 1, high) if columns[middle] < column else (low, middle)
    return data[low] if low < offsets[row + 1] and columns[low] == column else 0


@Kernel
def gather_block(matrix: CsrArrays, rows: np.ndarray, requested: np.ndarray) -> np.ndarray:
    block = np.empty((len(rows), len(requested)), np.float32)
    for index, row in enumerate(rows):
        for position, column in enumerate(requested):
            block[index, position] = find_entry(matrix, row, column)
    return block
