"""The transcendental terms of logistic regression, to any number of decimal places.

A class's deficit a ≥ 0 is the largest score of its row minus the class's score. With S = Σ e⁻ᵃ
over the row's classes, the only irrational numbers that occur are

    e⁻ᵃ/S    a probability
    e⁻ᵃ/S²   a curvature
    log S    a loss
"""

from __future__ import annotations

import decimal
import math
from functools import cache, lru_cache

# These extra decimal places absorb the few units of error in intermediate results.
GUARD_DECIMALS = 4
# e⁻ᵃ is tabulated at multiples of 2⁻⁸, and a Taylor series covers the remainder.
TABLE_BITS = 8
# The table falls by more than a factor of 10 over this many entries: e^(600/256) = 10.4.
ENTRIES_PER_DECADE = 600
# This precision holds index/256 exactly, for any index of up to 12 digits.
ARGUMENT_DIGITS = 20

# The term e⁻ᵃ / S**power is (a, the row's deficits in ascending order, power). Equal terms have
# equal tuples, so they can be merged in a dict.
Term = tuple[int, tuple[int, ...], int]
# A linear combination, as (term, coefficient) pairs.
Combination = list[tuple[Term, int]]


@cache
def _get_context(digits: int) -> decimal.Context:
    """Return a context of `digits` digits. Every setting is explicit, so none is inherited."""
    return decimal.Context(
        prec=digits,
        rounding=decimal.ROUND_HALF_EVEN,
        Emin=decimal.MIN_EMIN,
        Emax=decimal.MAX_EMAX,
        capitals=1,
        clamp=0,
        flags=[],
        traps=[],
    )


@lru_cache(maxsize=1 << 14)
def _compute_table_entry(index: int, decimals: int) -> int:
    """Return e^(−`index`/256) in fixed point, with `decimals` + GUARD_DECIMALS decimal places.

    The `decimal` module documents that its exp is correctly rounded.
    """
    leading_zeros = min(decimals, index // ENTRIES_PER_DECADE)
    context = _get_context(decimals + 2 * GUARD_DECIMALS - leading_zeros)
    argument = _get_context(ARGUMENT_DIGITS).divide(-index, 1 << TABLE_BITS)
    return int(context.scaleb(context.exp(argument), decimals + GUARD_DECIMALS))


@cache
def _compute_taylor_coefficients(decimals: int) -> tuple[int, list[int]]:
    """Return the number of bits that `decimals` requires, and exp's coefficients 2**bits / j!.

    They run from the last j that matters for an argument below 1/256 down to j = 0.
    """
    bits = (10 ** (decimals + GUARD_DECIMALS)).bit_length()
    coefficients: list[int] = []
    while True:
        j = len(coefficients)
        coefficient = (1 << bits) // math.factorial(j)
        max_contribution = coefficient >> (TABLE_BITS * j)
        if max_contribution == 0:
            return bits, coefficients[::-1]
        coefficients.append(coefficient)


class FixedPointExp:
    """Evaluates the terms for rows of `class_count` classes, to `decimals` decimal places.

    Arguments and results are integers. A deficit represents a = deficit / 2**`shift`, and a result
    represents result / `one`.

    No term has an error of more than `max_error` units: slightly over 1 for each e⁻ᵃ in it,
    counting S twice where it is squared, and 1 for the final division.
    """

    def __init__(self, shift: int, class_count: int, decimals: int) -> None:
        self.shift = shift
        self.decimals = decimals
        self.one: int = 10**decimals
        self.max_error = 3 * class_count + 3
        self._exp_by_deficit: dict[int, int] = {0: self.one}

    def compute_exp_negative(self, deficit: int) -> int:
        """Return e⁻ᵃ for `deficit`, with an error of less than 1.01 units."""
        if deficit in self._exp_by_deficit:
            return self._exp_by_deficit[deficit]

        # With a = index/256 + r, e⁻ᵃ is the table entry e^(−index/256) times e⁻ʳ.
        index, remainder = divmod(deficit << TABLE_BITS, 1 << self.shift)
        if index > ENTRIES_PER_DECADE * self.decimals:
            return 0  # e⁻ᵃ is less than one unit.

        # Evaluate the Taylor series of e⁻ʳ by Horner's rule, with `bits` fractional bits.
        bits, coefficients = _compute_taylor_coefficients(self.decimals)
        scaled_remainder = (remainder << bits) >> (self.shift + TABLE_BITS)
        series = 0
        for coefficient in coefficients:
            series = coefficient - ((series * scaled_remainder) >> bits)

        with_guard_decimals = (series * _compute_table_entry(index, self.decimals)) >> bits
        result: int = with_guard_decimals // 10**GUARD_DECIMALS
        self._exp_by_deficit[deficit] = result
        return result

    def softmax(self, deficits: tuple[int, ...]) -> list[int]:
        """Return e⁻ᵃ/S for each of a row's `deficits`."""
        exponentials = list(map(self.compute_exp_negative, deficits))
        total = sum(exponentials)
        return [exponential * self.one // total for exponential in exponentials]

    def compute_ratio(self, deficit: int, row_deficits: tuple[int, ...], power: int) -> int:
        """Return e⁻ᵃ / S**`power`, where a is `deficit` and S is the sum over `row_deficits`."""
        total = sum(map(self.compute_exp_negative, row_deficits))
        ratio: int = self.compute_exp_negative(deficit) * self.one**power // total**power
        return ratio

    def sum_ratios(self, terms: Combination, common_deficit: int = 0) -> int:
        """Return Σ coefficient·e⁻ᵃ/S**power over `terms`.

        `common_deficit` is subtracted from each numerator's a. That scales the sum by a positive
        factor, so that a sum far below one unit keeps its sign.
        """
        return sum(
            coefficient * self.compute_ratio(deficit - common_deficit, row_deficits, power)
            for (deficit, row_deficits, power), coefficient in terms
        )

    def sum_logs(self, terms: Combination) -> int:
        """Return Σ coefficient·log S over `terms`."""
        # Each multiplication is rounded, so the number of terms requires further digits.
        context = _get_context(self.decimals + GUARD_DECIMALS + len(str(len(terms))))

        # Terms with the same coefficient need only one logarithm, that of the product of their S.
        products: dict[int, decimal.Decimal] = {}
        for (_, row_deficits, _), coefficient in terms:
            total = sum(map(self.compute_exp_negative, row_deficits))
            factor = context.scaleb(total, -self.decimals)
            products[coefficient] = context.multiply(products.get(coefficient, 1), factor)

        return sum(
            coefficient * int(context.scaleb(context.ln(product), self.decimals))
            for coefficient, product in products.items()
        )
