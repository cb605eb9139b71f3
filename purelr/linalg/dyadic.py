"""Floats as dyadic rationals: integers over a power of two, whose sums and products are exact."""

from __future__ import annotations

import math
from itertools import repeat
from operator import mul

from purelr.vectors import Vector

SIGNIFICAND_BITS = 53  # of a float64


def to_scaled_integers(values: Vector) -> tuple[list[int], int]:
    """Return integers and a shift, such that each of `values` is its integer / 2**shift.

    >>> integers, shift = to_scaled_integers([0.75, -2.0])
    >>> [n / 2**shift for n in integers]
    [0.75, -2.0]
    """
    min_magnitude = min(filter(None, map(abs, values)), default=1.0)
    _, min_exponent = math.frexp(min_magnitude)
    shift = max(0, SIGNIFICAND_BITS - min_exponent)
    try:
        scaled_values = map(mul, values, repeat(2.0**shift))
        return list(map(math.trunc, scaled_values)), shift
    except OverflowError:  # The scaled values are beyond the range of floats.
        ratios = [value.as_integer_ratio() for value in map(float, values)]
        return [(numerator << shift) // denominator for numerator, denominator in ratios], shift


def divide_to_float(numerator: int, denominator: int) -> float:
    """Return `numerator` / `denominator`, correctly rounded, or ±∞ on overflow.

    `denominator` must be positive.
    """
    try:
        return numerator / denominator  # Python rounds a quotient of integers correctly.
    except OverflowError:
        return math.inf if numerator > 0 else -math.inf
