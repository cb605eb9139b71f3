"""Dense and sparse column storage."""

import random
import statistics

import pytest

from purelr.linalg.columns import SparseColumn, compress_column, take_rows, to_dense
from purelr.solver.objective import Objective


def get_representation(column):
    """Return the indices and values of a sparse `column`, or the values of a dense one."""
    if isinstance(column, SparseColumn):
        return column.indices, column.values
    return list(column)


def test_take_rows_with_repeated_indices_copies_rows():
    columns = [
        [5, 6, 7, 8],
        SparseColumn([1, 3], [2.0, 4.0]),
        SparseColumn([0, 1]),
        SparseColumn([], []),
    ]
    actual = [to_dense(column, 4) for column in take_rows(columns, [1, 1, 2, 3])]
    assert actual == [[6, 6, 7, 8], [2, 2, 0, 4], [1, 1, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    "values, expected",
    [
        ([0, 1, 1, 1], ([1, 2, 3], None)),
        ([0, 0, 0, 5], ([3], [5])),
        ([0, 0, 0, 0], ([], None)),
        ([0, 2, 3, 4], [0, 2, 3, 4]),
    ],
)
def test_compress_column_dense_or_sparse_input_gives_same_representation(values, expected):
    assert get_representation(compress_column(values, 4)) == expected
    assert get_representation(compress_column(SparseColumn(range(4), values), 4)) == expected


@pytest.mark.parametrize("weight_choices", [[1], [3], [0, 1], [0, 1, 2, 5]])
def test_standard_deviations_with_weights_match_repeated_rows(weight_choices):
    row_count = 60
    rng = random.Random(0)
    weights = [rng.choice(weight_choices) for _ in range(row_count)]
    noise = [rng.gauss(0, 1) for _ in weights]
    tiny_column = [1e-200 * x for x in noise]
    columns = [
        noise,
        [1e12 + x for x in noise],
        tiny_column,
        [x if x > 1 else 0.0 for x in noise],
        [float(x > 0) for x in noise],
        [0.1 if weight else 7.0 for weight in weights],
        [0.0] * row_count,
    ]
    objective = Objective(
        columns=[compress_column(column, row_count) for column in columns],
        y=[0] * row_count,
        weights=weights,
    )

    for column, actual in zip(columns, objective.compute_standard_deviations()):
        scale = 2.0**600 if column is tiny_column else 1  # Its variance would underflow.
        repeated = [x * scale for x, weight in zip(column, weights) for _ in range(weight)]
        shifted = [x - repeated[0] for x in repeated]
        expected = statistics.pstdev(shifted) / scale
        assert actual == pytest.approx(expected or 1, rel=1e-14, abs=0)
