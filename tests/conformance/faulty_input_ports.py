"""Ports whose arithmetic is correct, but which read the table incorrectly or modify it.

A *reader* is a function that takes the table (X, y, w), and returns the table that the port uses.
"""

import math
import struct
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

from conformance.faulty_ports import REFERENCE, fit_with_purelr, to_float32
from conformance.faulty_solvers import Solver, merge_duplicate_rows


def make_port_with_reader(read_table, operation):
    """Return a port with the single `operation`, which it computes on `read_table(X, y, w)`."""
    compute_reply = getattr(REFERENCE, operation)

    def run_operation(X, y, b, beta, l2=0, weights=None, **keywords):
        row_count = len(X)
        X, y, w = read_table(X, y, weights or [1] * row_count)
        if operation.endswith(("predict", "classify")):
            # Repeat the rows if some were dropped, so that the reply has the expected length.
            return compute_reply([X[i % len(X)] for i in range(row_count)], y, b, beta)
        X, y, w = merge_duplicate_rows(X, y, w)
        if operation == "softmax_fit":
            return fit_with_purelr(X, y, len(b), l2, w)
        if operation == "fit":
            return Solver().fit(X, y, b, beta, l2, w, l1=0)
        return compute_reply(X, y, b, beta, l2, w, **keywords)

    return SimpleNamespace(**{operation: run_operation})


def to_float16(x):
    return struct.unpack("e", struct.pack("e", x))[0]


def is_binary(values):
    return set(values) <= {0, 1}


def is_integer_table(X, low=-(2**63), high=2**63):
    """Return whether every entry of `X` is an integer between `low` and `high`."""
    return all(x == int(x) and low <= x <= high for row in X for x in row)


def are_integers(values):
    return is_integer_table([values])


def make_integer_cast(bits, *, signed):
    """Return a function that wraps a value around to an integer of `bits` bits."""
    offset = 2 ** (bits - 1) if signed else 0
    return lambda x: (int(x) + offset) % 2**bits - offset


def make_row_reader(get_row_indices):
    """Return a reader of the rows at `get_row_indices(row_count)`."""

    def read_table(X, y, w):
        indices = get_row_indices(len(X))
        return [X[i] for i in indices], [y[i] for i in indices], [w[i] for i in indices]

    return read_table


def make_cell_reader(convert_value, condition=lambda X: True):
    """Return a reader that applies `convert_value` to each entry, if `condition(X)` holds."""

    def read_table(X, y, w):
        if condition(X):
            X = [list(map(convert_value, row)) for row in X]
        return X, y, w

    return read_table


def make_weight_reader(convert_weights):
    """Return a reader that replaces w with `convert_weights(w)`."""
    return lambda X, y, w: (X, y, convert_weights(w))


def make_integer_reader(bits, *, signed, above_cell_count=0, **value_range):
    """Return a reader that stores large tables of integers within `value_range` in `bits` bits."""

    def is_applicable(X):
        return len(X) * len(X[0]) > above_cell_count and is_integer_table(X, **value_range)

    return make_cell_reader(make_integer_cast(bits, signed=signed), is_applicable)


def make_inferring_reader(get_sample, matches_type, convert_value):
    """Return a reader that infers each column's type from a sample, above 1,000 rows.

    If `matches_type(get_sample(column))`, it applies `convert_value` to the entire column.
    """

    def read_table(X, y, w):
        if len(X) <= 1000:
            return X, y, w
        columns = [
            list(map(convert_value, column)) if matches_type(get_sample(column)) else column
            for column in zip(*X)
        ]
        return list(zip(*columns)), y, w

    return read_table


def make_prefix_reader(row_count, matches_type, convert_value):
    """Return a reader that infers each column's type from its first `row_count` rows."""
    return make_inferring_reader(lambda column: column[:row_count], matches_type, convert_value)


def make_zero_imputer(sentinel):
    return lambda x: 0.0 if x == sentinel else x


def make_row_dropping_reader(sentinel):
    """Return a reader that gives a weight of 0 to the rows that contain `sentinel`."""
    return lambda X, y, w: (X, y, [0 if sentinel in row else weight for row, weight in zip(X, w)])


def make_caching_reader(get_key):
    """Return a reader that reuses the previous table if its shape and `get_key` are unchanged."""
    cache = {}

    def read_table(X, y, w):
        key = (len(X), len(X[0]), get_key(X, y, w))
        if key not in cache:
            cache.clear()
            cache[key] = (X, y, w)
        return cache[key]

    return read_table


def normalize_chunks(w, chunk_size):
    """Return `w` normalized in each chunk, so that a mean becomes a mean of chunk means."""
    totals = [sum(w[start : start + chunk_size]) for start in range(0, len(w), chunk_size)]
    return [weight / totals[i // chunk_size] for i, weight in enumerate(w)]


def read_in_four_threads(X, y, w):
    """Average the means of four threads, above 50,000 rows."""
    chunk_size = math.ceil(len(w) / 4) if len(w) > 50_000 else len(w)
    return X, y, normalize_chunks(w, chunk_size)


def read_classes_from_prefix(X, y, w):
    max_label = max(y[:1000])
    return X, [min(label, max_label) for label in y], w


def drop_small_weights(w):
    threshold = 1e-8 * max(w)
    return [weight if weight > threshold else 0.0 for weight in w]


FITS = ("fit", "softmax_fit")
LABELED_OPERATIONS = ("cost", "gradient", "descend", "softmax_cost", "softmax_gradient", *FITS)
WEIGHTED_OPERATIONS = (*LABELED_OPERATIONS, "hessian")
ALL_OPERATIONS = (*WEIGHTED_OPERATIONS, "predict", "classify", "softmax_predict")
# These detect a small change in z, unlike a label or a fit with its tolerance.
SENSITIVE_OPERATIONS = tuple(op for op in ALL_OPERATIONS if op not in ("classify", *FITS))
SENSITIVE_AND_FITS = (*SENSITIVE_OPERATIONS, *FITS)
# The tallest table is slow. One defect shows that it reaches every operation, and others use these.
SAMPLE_OPERATIONS = ("predict", "softmax_gradient")
SAMPLE_AND_FIT = (*SAMPLE_OPERATIONS, "fit")


class InputDefect(NamedTuple):
    read_table: Callable
    case_glob: str  # the cases that must detect it
    operations: tuple  # It must be detected in each of these.


INPUT_DEFECTS = {
    "16-bit row count": InputDefect(
        make_row_reader(lambda m: range(m % 2**16)), "very-tall", ALL_OPERATIONS
    ),
    "16-bit row index": InputDefect(
        make_row_reader(lambda m: [i % 2**16 for i in range(m)]), "very-tall", SAMPLE_AND_FIT
    ),
    "at most 100,000 rows": InputDefect(
        make_row_reader(lambda m: range(min(m, 100_000))), "very-tall", SAMPLE_OPERATIONS
    ),
    "every other row above 50,000 rows": InputDefect(
        make_row_reader(lambda m: range(0, m, 1 + m // 50_001)), "very-tall", SAMPLE_AND_FIT
    ),
    "mean of chunks of 65,536": InputDefect(
        make_weight_reader(partial(normalize_chunks, chunk_size=2**16)),
        "very-tall",
        ("cost", "fit"),
    ),
    "weights ignored above 65,536 rows": InputDefect(
        make_weight_reader(lambda w: w if len(w) <= 2**16 else [1] * len(w)),
        "full-very-tall",
        ("cost", "gradient", "fit"),
    ),
    "float32 above 65,536 rows": InputDefect(
        make_cell_reader(to_float32, lambda X: len(X) > 2**16), "very-tall", SAMPLE_OPERATIONS
    ),
    "float16 above 5,000 rows": InputDefect(
        make_cell_reader(to_float16, lambda X: len(X) > 5000), "tall", SENSITIVE_OPERATIONS
    ),
    **{
        f"0/1 inferred from the first {row_count} rows": InputDefect(
            make_prefix_reader(row_count, is_binary, bool), "*-then-*", SENSITIVE_AND_FITS
        )
        for row_count in (100, 1024, 10_000)
    },
    "0/1 inferred from the first 65536 rows": InputDefect(
        make_prefix_reader(2**16, is_binary, bool), "very-tall", SAMPLE_AND_FIT
    ),
    **{
        f"integers inferred from the first {row_count} rows": InputDefect(
            make_prefix_reader(row_count, are_integers, int), "*-then-*", SENSITIVE_AND_FITS
        )
        for row_count in (200, 1000, 10_000)
    },
    "0/1 inferred from every 10th row": InputDefect(
        make_inferring_reader(lambda column: column[::10], is_binary, bool),
        "one-odd-row",
        SENSITIVE_AND_FITS,
    ),
    "0/1 inferred from both ends": InputDefect(
        make_inferring_reader(lambda column: column[:50] + column[-50:], is_binary, bool),
        "one-odd-row",
        SENSITIVE_AND_FITS,
    ),
    "zeros inferred from the first rows": InputDefect(
        make_prefix_reader(500, lambda sample: not any(sample), lambda x: 0),
        "zeros-then-real",
        SENSITIVE_OPERATIONS,
    ),
    "signs inferred from the first rows": InputDefect(
        make_prefix_reader(
            500, lambda sample: set(sample) == {-1, 1}, lambda x: 1 if x > 0 else -1
        ),
        "signs-then-real",
        SENSITIVE_AND_FITS,
    ),
    "uint8 inferred from the first rows": InputDefect(
        make_prefix_reader(
            500,
            lambda sample: 1 < max(sample) < 256 and are_integers(sample),
            make_integer_cast(8, signed=False),
        ),
        "whole-then-hundreds",
        SENSITIVE_AND_FITS,
    ),
    "unit weights inferred from the first rows": InputDefect(
        make_weight_reader(lambda w: [1] * len(w) if set(w[:1000]) == {1} else w),
        "late-weights",
        WEIGHTED_OPERATIONS,
    ),
    "classes inferred from the first rows": InputDefect(
        read_classes_from_prefix, "late-classes", LABELED_OPERATIONS
    ),
    **{
        f"int{bits} above {cell_count} cells": InputDefect(
            make_integer_reader(bits, signed=True, above_cell_count=cell_count),
            "*257x40",
            SENSITIVE_OPERATIONS,
        )
        for bits, cell_count in ((8, 1000), (8, 10_000), (16, 4096), (32, 4096))
    },
    "int16 above 65,536 cells": InputDefect(
        make_integer_reader(16, signed=True, above_cell_count=2**16), "very-tall", SAMPLE_OPERATIONS
    ),
    "int8 in a tall fit": InputDefect(
        make_integer_reader(8, signed=True, above_cell_count=1000), "*-then-*", FITS
    ),
    "uint8 in a very tall fit": InputDefect(
        make_integer_reader(8, signed=False, above_cell_count=50_000), "very-tall", FITS
    ),
    "int8 for an image": InputDefect(
        make_integer_reader(8, signed=True, above_cell_count=10_000, low=0, high=255),
        "*257x40",
        SENSITIVE_OPERATIONS,
    ),
    "uint8 for small signed integers": InputDefect(
        make_integer_reader(8, signed=False, above_cell_count=5000, high=127),
        "*257x40",
        SENSITIVE_OPERATIONS,
    ),
    "uint8 for integers below 1000": InputDefect(
        make_integer_reader(8, signed=False, above_cell_count=5000, low=0, high=999),
        "*257x40",
        SENSITIVE_OPERATIONS,
    ),
    "int16 for the range of uint16": InputDefect(
        make_integer_reader(16, signed=True, above_cell_count=5000, low=0, high=65_535),
        "*257x40",
        SENSITIVE_OPERATIONS,
    ),
    "int8 up to 128": InputDefect(
        make_integer_reader(8, signed=True, low=-128, high=128), "x=*", SENSITIVE_OPERATIONS
    ),
    "uint8 up to 256": InputDefect(
        make_integer_reader(8, signed=False, low=0, high=256), "x=*", SENSITIVE_OPERATIONS
    ),
    "uint16 up to 65,536": InputDefect(
        make_integer_reader(16, signed=False, low=0, high=2**16), "x=*", SENSITIVE_OPERATIONS
    ),
    "float32 for the range of int32": InputDefect(
        make_cell_reader(to_float32, partial(is_integer_table, low=0, high=2**30)),
        "x=*",
        SENSITIVE_OPERATIONS,
    ),
    **{
        f"{sentinel} imputed as 0": InputDefect(
            make_cell_reader(make_zero_imputer(sentinel)), "x=*", SENSITIVE_OPERATIONS
        )
        for sentinel in (-999, -9999, 999, -99, 9999, -32768, 65535, -(2**31), -999_999)
    },
    **{
        f"rows with {sentinel} dropped": InputDefect(
            make_row_dropping_reader(sentinel), "x=*", WEIGHTED_OPERATIONS
        )
        for sentinel in (-999, 9999, -99)
    },
    "-999 imputed among non-integers": InputDefect(
        make_cell_reader(make_zero_imputer(-999), lambda X: not is_integer_table(X)),
        "codes",
        SENSITIVE_OPERATIONS,
    ),
    "-999 imputed above 1,000 rows": InputDefect(
        make_cell_reader(make_zero_imputer(-999), lambda X: len(X) > 1000),
        "codes-then-real",
        ("cost", "gradient", "softmax_cost", "softmax_gradient", *FITS),
    ),
    "relatively small weights dropped": InputDefect(
        make_weight_reader(drop_small_weights),
        "uneven-weights",
        ("cost", "gradient", "hessian", "softmax_cost", "softmax_gradient"),
    ),
    "1e30 and above imputed as 0": InputDefect(
        make_cell_reader(lambda x: x if abs(x) < 1e30 else 0.0), "large-scale", SENSITIVE_OPERATIONS
    ),
    "8-bit weights": InputDefect(
        make_weight_reader(lambda w: [weight % 256 for weight in w] if are_integers(w) else w),
        "whole-weights",
        WEIGHTED_OPERATIONS,
    ),
    "float32 weights": InputDefect(
        make_weight_reader(lambda w: list(map(to_float32, w))), "*weights", ("cost", "gradient")
    ),
    "cached by the first and last rows": InputDefect(
        make_caching_reader(lambda X, y, w: repr((X[0], X[-1], y, w))),
        "again-*",
        WEIGHTED_OPERATIONS,
    ),
    "cached by the sum of X": InputDefect(
        make_caching_reader(lambda X, y, w: (round(sum(map(sum, X)), 9), repr((y, w)))),
        "again-*",
        LABELED_OPERATIONS,
    ),
    "cached by the sum of y": InputDefect(
        make_caching_reader(lambda X, y, w: (repr((X, w)), sum(y))), "again-*", LABELED_OPERATIONS
    ),
    "cached by the total weight": InputDefect(
        make_caching_reader(lambda X, y, w: (repr((X, y)), sum(w))), "again-*", WEIGHTED_OPERATIONS
    ),
    "weights of the first block": InputDefect(
        make_weight_reader(lambda w: [w[i % 2**14] for i in range(len(w))]),
        "drifting-tall",
        WEIGHTED_OPERATIONS,
    ),
}


def prepend_ones(X, y, b, beta, weights):
    for row in X:
        row.insert(0, 1.0)


def convert_labels_to_signs(X, y, b, beta, weights):
    y[:] = [2 * label - 1 for label in y]


def normalize_weights(X, y, b, beta, weights):
    weights[:] = [weight / sum(weights) for weight in weights]


def prepend_intercept(X, y, b, beta, weights):
    beta.insert(0, b)


def sort_rows(X, y, b, beta, weights):
    X.sort()


# Functions that modify an argument in place, each with the name that `check` must report.
ARGUMENT_MUTATIONS = {
    prepend_ones: "X",
    convert_labels_to_signs: "y",
    normalize_weights: "weights",
    prepend_intercept: "coefficients",
    sort_rows: "X",
}
