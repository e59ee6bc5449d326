"""The compiled sparse operations, against dense numpy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array
from whyldr.linalg import sparse

SEEDS = st.integers(0, 10**6)


def generate_matrix(random, shape, density):
    """Small integers, so that sums are exact and ties are common."""
    return (random.integers(-1, 4, shape) * (random.random(shape) < density)).astype(np.float32)


@given(
    arrays(np.float32, st.integers(0, 300), elements=st.sampled_from([-np.inf, -2, -0.0, 0, 0.5, 3])),
    st.integers(1, 310),
    SEEDS,
)
def test_top_k_skips_negative_infinity_and_breaks_ties_by_index(values, count, seed):
    order = np.random.default_rng(seed).permutation(len(values))
    indices, top_values = sparse.rank_entries(order, values[order], count)
    expected = sorted(np.flatnonzero(values > -np.inf), key=lambda index: -values[index])[:count]
    assert indices.tolist() == expected and (top_values == values[expected]).all()


@given(SEEDS, st.integers(1, 5_000), st.integers(1, 200), st.sampled_from(["random", "ascending", "descending"]))
def test_top_k_equals_sorting(seed, size, count, order):
    values = np.random.default_rng(seed).standard_normal(size, np.float32)
    values = {"random": values, "ascending": np.sort(values), "descending": np.sort(values)[::-1]}[order]
    indices, _ = sparse.rank_entries(np.arange(size), values, count)
    assert indices.tolist() == np.argsort(-values, kind="stable")[:count].tolist()


@given(
    SEEDS,
    st.sampled_from([5, 700, 3_000]),
    st.sampled_from([0, 1, 10, 200]),
    st.sampled_from([0.01, 0.6]),
    st.booleans(),
)
def test_product_keeps_largest_entries_and_breaks_ties_by_column(seed, width, limit, density, has_exclusions):
    random = np.random.default_rng(seed)
    left, right = generate_matrix(random, (5, 8), 0.5), generate_matrix(random, (8, width), density)
    expected = left @ right
    excluded = expected.argmax(axis=1).astype(np.int32) if has_exclusions else sparse.NO_INDICES
    expected[np.arange(len(excluded)), excluded] = 0
    for row in expected if limit else ():
        row[np.argsort(-row, kind="stable")[limit:]] = 0
        row[row < 0] = 0
    product = sparse.multiply(csr_array(left), csr_array(right), limit, excluded)
    assert (product.toarray() == expected).all() and product.nnz == np.count_nonzero(expected)


@given(SEEDS, st.sampled_from([0, 0.1, 0.9]))
def test_entry_lookups_equal_dense_indexing(seed, density):
    random = np.random.default_rng(seed)
    matrix = csr_array(dense := generate_matrix(random, (6, 40), density))
    rows, columns = random.integers(6, size=9), random.integers(40, size=9)
    assert (sparse.gather_block(matrix, rows, columns) == dense[np.ix_(rows, columns)]).all()
    assert (sparse.contains_pairs(matrix, rows, columns) == (dense[rows, columns] != 0)).all()
    own_columns = random.integers(-1, 40, size=(6, 5))
    expected = np.take_along_axis(dense, own_columns, axis=1) * (own_columns >= 0)
    assert (sparse.gather_entries(matrix, own_columns) == expected).all()


@given(SEEDS, st.integers(1, 30))
def test_largest_magnitudes_keep_their_signs(seed, limit):
    dense = np.random.default_rng(seed).standard_normal((4, 20), np.float32)
    expected = dense * (np.argsort(np.argsort(-abs(dense))) < limit)
    assert (sparse.keep_largest_magnitudes(csr_array(dense), limit).toarray() == expected).all()
