"""Matrix products and linear solvers, compared with the list-based ones in `purelr.vectors`."""

import random

import pytest

from purelr import InputError
from purelr.linalg.bit_matrix import BitMatrix, multiply_packed
from purelr.linalg.columns import (
    SparseColumn,
    compress_column,
    get_column_value,
    take_rows,
    to_dense,
)
from purelr.linalg.linear_solvers import cholesky, solve_cholesky
from purelr.linalg.matrix import Matrix
from purelr.vectors import dot, multiply_transposed, multiply_vector


def generate_mixed_rows(rng, row_count, column_count):
    """Return integer rows whose columns are a random mix of small, large, binary and sparse."""

    def draw_sparse_value():
        value = rng.randint(2, 9)
        return value if rng.random() < 0.1 else 0

    distributions = [
        lambda: rng.randint(-9, 9),
        lambda: rng.randint(-9, 9) * 1000,
        lambda: rng.randint(0, 1),
        draw_sparse_value,
    ]
    columns = [
        [draw_value() for _ in range(row_count)]
        for draw_value in rng.choices(distributions, k=column_count)
    ]
    return list(zip(*columns))


def build_matrix(rows):
    """Return `rows` as a Matrix of compressed columns."""
    return Matrix([compress_column(column, len(rows)) for column in zip(*rows)], len(rows))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("row_count, column_count", [(1, 1), (3, 9), (40, 100), (1030, 7)])
def test_matrix_with_mixed_columns_matches_list_products(row_count, column_count, seed):
    rng = random.Random(seed)
    rows = generate_mixed_rows(rng, row_count, column_count)
    X = build_matrix(rows)
    vector = [rng.randint(-9, 9) for _ in range(column_count)]
    weights = [rng.randint(0, 9) for _ in range(row_count)]

    assert [tuple(to_dense(column, row_count)) for column in X.columns] == list(zip(*rows))
    assert X.multiply_vector(vector) == multiply_vector(rows, vector)
    assert X.multiply_vector(vector) == [dot(row, vector) for row in rows]
    assert X.multiply_transposed(weights) == multiply_transposed(rows, weights)
    assert X.transpose().multiply_vector(weights) == multiply_transposed(rows, weights)

    row_indices = range(0, row_count, 3)
    submatrix = Matrix(take_rows(X.columns, row_indices), len(row_indices))
    assert submatrix.multiply_vector(vector) == multiply_vector(rows[::3], vector)

    gram = X.compute_gram(weights)
    for j in range(column_count):
        weighted_column = [weight * row[j] for weight, row in zip(weights, rows)]
        expected = multiply_transposed(rows, weighted_column)
        for k in range(j + 1):
            assert abs(gram[j][k] - expected[k]) <= 1e-14 * (gram[j][j] * gram[k][k]) ** 0.5


@pytest.mark.parametrize(
    "draw_value",
    [lambda rng: rng.randint(0, 1), lambda rng: rng.gauss(0, 1)],
    ids=["binary", "continuous"],
)
def test_fast_products_of_vector_batch_match_list_products(draw_value):
    rng = random.Random(0)
    rows = [[draw_value(rng) for _ in range(101)] for _ in range(50)]
    X = build_matrix(rows)
    for multiply_batch, multiply_reference, length in (
        (X.multiply_vectors_fast, multiply_vector, X.column_count),
        (X.multiply_transposed_fast, multiply_transposed, X.row_count),
    ):
        vectors = [[rng.gauss(0, 1e9) for _ in range(length)] for _ in range(5)]
        for actual, vector in zip(multiply_batch(vectors), vectors):
            expected = multiply_reference(rows, vector)
            assert actual == pytest.approx(expected, abs=1e-13 * 1e9 * length)


@pytest.mark.parametrize("draw_value", [lambda rng: 1, lambda rng: rng.randint(2, 9)])
def test_gram_of_very_sparse_columns_matches_list_products(draw_value):
    rng = random.Random(0)
    rows = [[draw_value(rng) if rng.random() < 0.05 else 0 for _ in range(30)] for _ in range(200)]
    weights = [rng.randint(0, 9) for _ in rows]
    expected = [
        multiply_transposed(rows, [weight * row[j] for weight, row in zip(weights, rows)])[: j + 1]
        for j in range(30)
    ]
    assert build_matrix(rows).compute_gram(weights) == expected


def test_packed_products_with_extreme_fields_of_both_signs_are_exact():
    X = BitMatrix([bytes([1, 1]), bytes([0, 1]), bytes([0, 0])])
    vectors = [[-2.0, -2.0], [2.0, 2.0], [0.0, 0.0], [3.0, -1.0], [0.0, -4.0]]
    assert multiply_packed(X.multiply_vector, vectors) == list(map(X.multiply_vector, vectors))


def test_bit_matrix_with_integer_vectors_matches_list_products():
    rng = random.Random(0)
    rows = [bytes(rng.random() < 0.3 for _ in range(21)) for _ in range(30)]
    vector = [rng.randint(-9, 9) for _ in range(21)]
    weights = [rng.randint(-9, 9) for _ in range(30)]
    assert multiply_vector(BitMatrix(rows), vector) == multiply_vector(rows, vector)
    assert multiply_transposed(BitMatrix(rows), weights) == multiply_transposed(rows, weights)


def test_cholesky_with_several_panels_solves_normal_equations():
    rng = random.Random(0)
    columns = [[rng.gauss(0, 10.0 ** (j % 7)) for _ in range(400)] for j in range(150)]
    X = Matrix(columns, 400)
    expected = [10.0 ** -(j % 7) for j in range(150)]
    L = cholesky(X.compute_gram([1] * 400))
    b = X.multiply_transposed(X.multiply_vector(expected))
    assert solve_cholesky(L, b) == pytest.approx(expected, rel=1e-11, abs=0)


def test_get_column_value_of_sparse_column_includes_zeros():
    column = SparseColumn([1, 3], [5, 7])
    assert [get_column_value(column, i) for i in range(5)] == [0, 5, 0, 7, 0]


def test_list_products_with_mismatched_lengths_raise_input_error():
    with pytest.raises(InputError):
        dot([1, 2], [1])
    with pytest.raises(InputError):
        multiply_vector([[1]], [1, 2])
    with pytest.raises(InputError):
        multiply_transposed([[1, 2], [3]], [1, 1])
