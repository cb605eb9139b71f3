"""Solvers for H·x = b, where H is symmetric positive definite: Cholesky and conjugate gradients.

A column's *pivot ratio* is its Cholesky pivot divided by its diagonal entry in H. If H is a Gram
matrix, that is 1 − R² for the regression of the column on the earlier ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from operator import mul, sub

from purelr.linalg.matrix import (
    LinearOperator,
    LowerTriangle,
    add_scaled,
    compute_pairwise_dots,
    dot,
)
from purelr.vectors import Vector

SMALL_PIVOT_RATIO = 1e-4  # A pivot with a smaller ratio has lost four digits to cancellation.
SINGULAR_PIVOT_RATIO = 1e-13  # A pivot with a smaller ratio is mostly rounding error.
MIN_PIVOT = 1e-300  # Products with a smaller pivot underflow.
PANEL_WIDTH = 64  # L is computed in panels, so that `compute_pairwise_dots` does most of the work.
MIN_RELATIVE_RESIDUAL = 1e-10  # At this ‖residual‖ / ‖b‖, conjugate gradients have converged.
MAX_CG_ITERATIONS = 5000  # Conjugate gradients that need more are not going to converge.


def cholesky(H: LowerTriangle, min_pivot_ratio: float = SINGULAR_PIVOT_RATIO) -> LowerTriangle:
    """Return L such that `H` = L·Lᵀ, by the blocked right-looking algorithm.

    A pivot whose ratio is at most `min_pivot_ratio` is *singular*. Its diagonal entry in L is ∞,
    so the corresponding unknown is 0 in every solution.
    """
    L: LowerTriangle = [[] for _ in H]
    schur_complement = H
    for start in range(0, len(H), PANEL_WIDTH):
        panel_rows = schur_complement[:PANEL_WIDTH]
        trailing_rows = schur_complement[PANEL_WIDTH:]

        # Factorize the panel's diagonal block.
        diagonal_block: LowerTriangle = []
        for schur_row, original_row in zip(panel_rows, H[start:]):
            row = substitute_forward(diagonal_block, schur_row)
            pivot = schur_row[-1] - dot(row, row)
            is_valid_pivot = pivot > max(min_pivot_ratio * original_row[-1], MIN_PIVOT)
            row.append(math.sqrt(pivot) if is_valid_pivot else math.inf)
            diagonal_block.append(row)

        # Solve for the block below it, and append both to L.
        lower_block = [tuple(substitute_forward(diagonal_block, row)) for row in trailing_rows]
        for factor_row, panel_entries in zip(L[start:], [*diagonal_block, *lower_block]):
            factor_row.extend(panel_entries)

        # Subtract the panel's contribution from the trailing submatrix.
        schur_complement = [
            list(map(sub, row[PANEL_WIDTH:], update))
            for row, update in zip(trailing_rows, compute_pairwise_dots(lower_block))
        ]
    return L


def count_singular_pivots(L: LowerTriangle) -> int:
    """Return the number of singular pivots in the Cholesky factor `L`."""
    return sum(row[-1] == math.inf for row in L)


def find_small_pivots(
    H: LowerTriangle, L: LowerTriangle, min_pivot_ratio: float = SMALL_PIVOT_RATIO
) -> list[int]:
    """Return the non-zero columns of `H` whose pivot is singular or below `min_pivot_ratio`.

    `L` is the Cholesky factor of `H`.
    """
    return [
        j
        for j, row in enumerate(H)
        if row[j] > 0 and not min_pivot_ratio * row[j] <= L[j][j] ** 2 < math.inf
    ]


def get_factor_columns(L: LowerTriangle) -> list[tuple[float, ...]]:
    """Return the columns of the Cholesky factor `L` at full length, with singular pivots as 0."""
    columns = []
    for j in range(len(L)):
        lower_entries = [row[j] if row[j] < math.inf else 0.0 for row in L[j:]]
        columns.append((0.0,) * j + tuple(lower_entries))
    return columns


def expand_symmetric(H: LowerTriangle) -> list[list[float]]:
    """Return the full symmetric matrix whose lower triangle is `H`."""
    return [[*row, *(later_row[j] for later_row in H[j + 1 :])] for j, row in enumerate(H)]


def substitute_forward(L: LowerTriangle, b: Vector) -> list[float]:
    """Return `L`⁻¹·`b`. If `b` is longer than `L`, its extra entries are ignored."""
    x: list[float] = []
    for row, right_side in zip(L, b):
        x.append((right_side - sum(map(mul, row, x))) / row[-1])
    return x


def substitute_backward(L: LowerTriangle, b: Vector) -> list[float]:
    """Return `L`⁻ᵀ·`b`. If `L` is longer than `b`, its extra rows are ignored."""
    right_side = list(b)
    x_reversed = []
    for row in reversed(L[: len(b)]):
        unknown = right_side.pop() / row[-1]
        x_reversed.append(unknown)
        right_side = add_scaled(right_side, -unknown, row)
    return x_reversed[::-1]


def solve_cholesky(L: LowerTriangle, b: Vector) -> list[float]:
    """Return H⁻¹·`b`, where `L` is the Cholesky factor of H."""
    return substitute_backward(L, substitute_forward(L, b))


def invert_factor(L: LowerTriangle) -> list[list[float]]:
    """Return the columns f of `L`⁻ᵀ. They satisfy H⁻¹ = Σ f·fᵀ, where H = L·Lᵀ."""
    columns = []
    for j in range(len(L)):
        unit_vector = [0.0] * j + [1.0]
        padding = [0.0] * (len(L) - j - 1)
        columns.append(substitute_backward(L, unit_vector) + padding)
    return columns


def compute_residual_combination(L: LowerTriangle, column_index: int) -> list[float]:
    """Return c such that X·c is the residual of column `column_index` on the earlier columns.

    `L` is the Cholesky factor of a Gram matrix of X, whose weights the regression uses.
    """
    regression_coefficients = substitute_backward(L, L[column_index][:-1])
    padding = [0.0] * (len(L) - column_index - 1)
    return [-coefficient for coefficient in regression_coefficients] + [1.0] + padding


def apply_bfgs_update(
    inverse_hessian: LinearOperator, step: Vector, gradient_change: Vector
) -> LinearOperator:
    """Return the BFGS update of `inverse_hessian`, which maps `gradient_change` to `step`.

    The update is skipped unless the curvature along `step` is positive.
    """
    curvature = dot(step, gradient_change)

    def multiply_updated(g: Vector) -> list[float]:
        # One level of the L-BFGS two-loop recursion.
        alpha = dot(step, g) / curvature
        product = inverse_hessian(add_scaled(g, -alpha, gradient_change))
        beta = dot(gradient_change, product) / curvature
        return add_scaled(product, alpha - beta, step)

    return multiply_updated if curvature > 0 else inverse_hessian


def iterate_conjugate_gradients(
    multiply_hessian: LinearOperator, b: Vector, preconditioner: LinearOperator
) -> Iterator[tuple[list[float], Vector, float]]:
    """Yield the iterates of preconditioned conjugate gradients for H·x = `b`, from x = 0.

    `multiply_hessian` applies H, and `preconditioner` approximates H⁻¹. Each item is x, its
    residual b − H·x, and the relative residual ‖b − H·x‖ / ‖b‖ in the preconditioner's norm.
    The iteration ends only if the residual is 0 or the curvature is not positive and finite.
    """
    x = [0.0] * len(b)
    residual = b
    direction = [0.0] * len(b)
    initial_squared_norm = 0.0
    previous_squared_norm = 1.0
    while True:
        preconditioned_residual = preconditioner(residual)
        squared_norm = max(dot(residual, preconditioned_residual), 0.0)
        if not initial_squared_norm:
            initial_squared_norm = squared_norm
        relative_residual = math.sqrt(squared_norm / (initial_squared_norm or 1))
        yield x, residual, relative_residual

        beta = squared_norm / previous_squared_norm
        direction = add_scaled(preconditioned_residual, beta, direction)
        product = multiply_hessian(direction)
        curvature = dot(direction, product)
        if not (0 < curvature < math.inf and squared_norm > 0):
            return
        alpha = squared_norm / curvature
        x = add_scaled(x, alpha, direction)
        residual = add_scaled(residual, -alpha, product)
        previous_squared_norm = squared_norm


def solve_conjugate_gradients(
    multiply_hessian: LinearOperator,
    b: Vector,
    preconditioner: LinearOperator,
    tolerance: float,
    max_iterations: int,
) -> list[float]:
    """Return the first x with a relative residual of at most `tolerance`, or else the last x.

    At most `max_iterations` iterates are computed. `multiply_hessian`, `b` and `preconditioner`
    are as in `iterate_conjugate_gradients`.
    """
    iterates = iterate_conjugate_gradients(multiply_hessian, b, preconditioner)
    for x, _, relative_residual in islice(iterates, max_iterations):
        if relative_residual <= tolerance:
            return x
    return x
