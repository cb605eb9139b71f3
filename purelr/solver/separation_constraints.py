"""The inequalities A·v ≥ 0 that a separating direction v satisfies.

A direction has a block for each class but class 0. Each data row gives one constraint a for each
class other than its label. The *margin* a·v is the score of the label minus the score of that other
class. For exact arithmetic, each float is replaced by its shortest decimal representation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import repeat
from operator import eq, floordiv, truediv

from purelr.linalg.columns import get_column_value
from purelr.linalg.matrix import Matrix
from purelr.vectors import Vector

MAX_UNIQUE_DIGITS = 15  # No two decimals with this many significant digits round to the same float.
MAX_EXACT_POWER_OF_TEN = 22  # 10**22 is the largest power of ten that is exactly a float.


class ConstraintMatrix:
    """The matrix A for the design matrix `X` and the labels `y`. It is never formed explicitly.

    With m data rows, constraint (d − 1)·m + i compares the label y[i] with the class
    (y[i] + d) mod K, for d = 1 … K − 1, where K is `class_count`.
    """

    def __init__(self, X: Matrix, y: Sequence[int], class_count: int) -> None:
        self.X = X
        self._y = y
        self._class_count = class_count
        self.row_count = (class_count - 1) * X.row_count
        self.column_count = (class_count - 1) * X.column_count

    def multiply_vector(self, v: Vector) -> list[float]:
        """Return the margins A·`v`."""
        block_size = self.X.column_count
        scores_by_class: list[Vector] = [[0] * self.X.row_count]
        for start in range(0, self.column_count, block_size):
            scores_by_class.append(self.X.multiply_vector(v[start : start + block_size]))
        return compute_margins(scores_by_class, self._y)

    def build_row(self, constraint_index: int) -> list[float]:
        """Return row `constraint_index` of A."""
        block_index, i = divmod(constraint_index, self.X.row_count)
        label = self._y[i]
        other_class = (label + block_index + 1) % self._class_count
        signs = [0] * self._class_count
        signs[label] = 1
        signs[other_class] = -1
        data_row = [get_column_value(column, i) for column in self.X.columns]
        return [sign * x for sign in signs[1:] for x in data_row]

    def sum_rows(self) -> list[float]:
        """Return the sum of the rows of A."""
        sums = []
        for k in range(1, self._class_count):
            # Class k has the sign +1 in all K − 1 constraints of a data row with the label k, and
            # −1 in one constraint of any other data row.
            sign_sums = [self._class_count - 1 if label == k else -1 for label in self._y]
            sums += self.X.multiply_transposed(sign_sums)
        return sums


def compute_margins(scores_by_class: Sequence[Vector], y: Sequence[int]) -> list[float]:
    """Return each constraint's margin, from the K lists `scores_by_class` and the labels `y`."""
    class_count = len(scores_by_class)
    return [
        scores_by_class[label][i] - scores_by_class[(label + offset) % class_count][i]
        for offset in range(1, class_count)
        for i, label in enumerate(y)
    ]


def to_decimal_integers(values: Vector) -> tuple[list[int], int]:
    """Return integers and an exponent: the shortest decimals of `values` are integer·10**exponent.

    >>> to_decimal_integers([0.1, -2.25, 3e-05])
    ([10000, -225000, 3], -5)
    """
    return _convert_by_scaling(values) or _convert_by_repr(values)


def _convert_by_scaling(values: Vector) -> tuple[list[int], int] | None:
    """Return `to_decimal_integers(values)` quickly, or None if it needs more than 15 digits."""
    max_magnitude = max(map(abs, values), default=0) or 1
    fraction_digits = MAX_UNIQUE_DIGITS - 1 - math.floor(math.log10(max_magnitude))
    if not 0 <= fraction_digits <= MAX_EXACT_POWER_OF_TEN:
        return None
    scale = 10.0**fraction_digits
    integers = [round(value * scale) for value in values]
    # A decimal of this length that rounds to the value is unique, and so is the shortest one.
    round_trips = map(truediv, integers, repeat(scale))
    if not all(map(eq, round_trips, values)):
        return None
    divisor = math.gcd(*integers)
    trailing_zeros = max(k for k in range(MAX_UNIQUE_DIGITS + 1) if divisor % 10**k == 0)
    reduced_integers = list(map(floordiv, integers, repeat(10**trailing_zeros)))
    return reduced_integers, trailing_zeros - fraction_digits


def _convert_by_repr(values: Vector) -> tuple[list[int], int]:
    """Return `to_decimal_integers(values)` by parsing the repr of each distinct value."""
    decimals = {}
    for value in set(values):
        mantissa, _, exponent_text = repr(value).partition("e")
        integer_part, _, fraction_part = mantissa.removesuffix(".0").partition(".")
        significand = int(integer_part + fraction_part)
        exponent = int(exponent_text or 0) - len(fraction_part)
        decimals[value] = (significand, exponent)
    min_exponent = min((exponent for _, exponent in decimals.values()), default=0)
    integer_by_value = {
        value: significand * 10 ** (exponent - min_exponent)
        for value, (significand, exponent) in decimals.items()
    }
    return list(map(integer_by_value.__getitem__, values)), min_exponent
