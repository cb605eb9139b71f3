"""The linear program that decides whether a separating direction exists.

For the constraints aᵢ, a separating direction v has every aᵢ·v ≥ 0 and c·v > 0, where c = Σ aᵢ. By
Farkas's lemma, none exists if and only if c = −Σ λᵢaᵢ for some λ ≥ 0. Phase I of the revised
simplex method searches for that λ. If it is infeasible, the final simplex multipliers are v.

In floating point the result is fast but unverified. On integers every pivot is exact, and so is
the result.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cmp_to_key
from heapq import nsmallest
from itertools import compress, count

from purelr.linalg.matrix import dot
from purelr.solver.separation_constraints import ConstraintMatrix
from purelr.vectors import Vector

ZERO_TOLERANCE = 1e-9  # Among floats of about unit magnitude, a smaller value counts as 0.
MAX_PIVOTS_PER_UNKNOWN = 50  # Only rounding can cause cycling, so this applies only to floats.
NEW_CANDIDATES_PER_UNKNOWN = 2  # The violated constraints that one full pricing pass adds.
TIGHT_CONSTRAINTS_PER_UNKNOWN = 8  # The constraints that are returned to seed the next search.


def find_separating_direction(
    A: ConstraintMatrix, is_exact: bool, initial_candidates: Iterable[int]
) -> tuple[list[float], list[int]] | None:
    """Return a separating direction for `A` and the constraints of least margin, or None.

    If `is_exact` is true, `A` must contain integers. The constraints at the indices
    `initial_candidates` are priced first.
    """
    tableau = _Tableau(A.sum_rows(), is_exact)
    candidates = {i: A.build_row(i) for i in initial_candidates}
    iterations = count(1) if is_exact else range(1, MAX_PIVOTS_PER_UNKNOWN * A.column_count)
    for _ in iterations:
        infeasibility, v = tableau.compute_multipliers()
        if infeasibility <= tableau.tolerance:
            return None

        # Partial pricing: evaluate all the constraints only if v satisfies every candidate.
        min_allowed_margin = -tableau.tolerance * max(map(abs, v))
        candidate_margins = ((dot(row, v), i) for i, row in candidates.items())
        min_margin, entering_index = min(candidate_margins, default=(0, 0))
        if min_margin >= min_allowed_margin:
            margins = A.multiply_vector(v)
            violated = [i for i, margin in enumerate(margins) if margin < min_allowed_margin]
            if not violated:
                tight_count = TIGHT_CONSTRAINTS_PER_UNKNOWN * A.column_count
                return v, nsmallest(tight_count, range(A.row_count), key=margins.__getitem__)
            new_count = NEW_CANDIDATES_PER_UNKNOWN * A.column_count
            most_violated = nsmallest(new_count, violated, key=margins.__getitem__)
            for i in reversed(most_violated):
                candidates[i] = A.build_row(i)
            entering_index = most_violated[0]

        if not tableau.enter_basis(candidates[entering_index]):
            return None
    return None


class _Tableau:
    """The phase I tableau for the right-hand side `c`, starting from an all-artificial basis.

    Row k holds the value of basic variable k, followed by row k of the inverse basis matrix. If
    `is_exact` is true, the entries are integer numerators over a common denominator.
    """

    def __init__(self, c: Vector, is_exact: bool) -> None:
        self.tolerance = 0 if is_exact else ZERO_TOLERANCE
        self._is_exact = is_exact
        self._denominator: float = 1
        self._is_artificial = [True] * len(c)
        self._rows: list[list[float]] = []
        for k, entry in enumerate(c):
            inverse_row = [0] * len(c)
            inverse_row[k] = -1 if entry < 0 else 1
            self._rows.append([abs(entry), *inverse_row])

    def compute_multipliers(self) -> tuple[float, list[float]]:
        """Return the sum of the artificial variables, and the simplex multipliers v."""
        artificial_rows = list(compress(self._rows, self._is_artificial))
        if not artificial_rows:
            return 0, []
        column_sums: list[float] = list(map(sum, zip(*artificial_rows)))
        return column_sums[0], column_sums[1:]

    def enter_basis(self, constraint: Vector) -> bool:
        """Pivot the variable of `constraint` into the basis. Return False if none can leave."""
        entering_column = [-dot(row[1:], constraint) for row in self._rows]
        pivot_index = self._find_leaving_row(entering_column)
        if pivot_index is None:
            return False
        if self._is_exact:
            self._apply_integer_pivot(entering_column, pivot_index)
        else:
            self._apply_float_pivot(entering_column, pivot_index)
        self._is_artificial[pivot_index] = False
        return True

    def _find_leaving_row(self, entering_column: Vector) -> int | None:
        """Run the lexicographic ratio test for `entering_column`, which prevents cycling."""

        def compare_ratios(i: int, k: int) -> int:
            for x, y in zip(self._rows[i], self._rows[k]):
                difference = x * entering_column[k] - y * entering_column[i]
                if difference:
                    return -1 if difference < 0 else 1
            return 1

        eligible_rows = [k for k, entry in enumerate(entering_column) if entry > self.tolerance]
        if not eligible_rows:
            return None
        return min(eligible_rows, key=cmp_to_key(compare_ratios))

    def _apply_float_pivot(self, entering_column: Vector, pivot_index: int) -> None:
        """Eliminate `entering_column` with row `pivot_index`, by a Gauss–Jordan step."""
        pivot = entering_column[pivot_index]
        pivot_row = [x / pivot for x in self._rows[pivot_index]]
        self._rows[pivot_index] = pivot_row
        for k, entry in enumerate(entering_column):
            if k != pivot_index and entry != 0:
                self._rows[k] = [x - entry * y for x, y in zip(self._rows[k], pivot_row)]

    def _apply_integer_pivot(self, entering_column: Vector, pivot_index: int) -> None:
        """Eliminate `entering_column` with row `pivot_index`, by a fraction-free Bareiss step."""
        pivot = entering_column[pivot_index]
        pivot_row = self._rows[pivot_index]
        old_denominator = self._denominator
        for k, entry in enumerate(entering_column):
            is_unchanged = k == pivot_index or (entry == 0 and pivot == old_denominator)
            if not is_unchanged:  # The division leaves no remainder.
                self._rows[k] = [
                    (x * pivot - entry * y) // old_denominator
                    for x, y in zip(self._rows[k], pivot_row)
                ]
        self._denominator = pivot
