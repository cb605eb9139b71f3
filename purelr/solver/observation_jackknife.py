"""HC3 robust standard errors, with degrees of freedom from the observations' influences.

HC3 is the CR3 of `cluster_jackknife.py` with one observation in each cluster. The rows of an
observation have the same terms, so deleting it only replaces its residuals r by (I − M)⁻¹·r. M is
its leverage, which for K > 2 classes is a matrix of size K − 1.

The degrees of freedom differ from CR3's, which assume that a weight is an inverse variance and that
residuals are normal. Sampling weights and rare events violate both. If e is each observation's
influence on a coefficient, the variance is Σ e², and df = 2·(Σ e²)² / Σ e⁴ − 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from operator import add, mul, truediv

from purelr.errors import InputError
from purelr.linalg.linear_solvers import invert_factor, substitute_backward
from purelr.linalg.matrix import dot, norm
from purelr.solver.hessian import Hessian
from purelr.solver.results import MIN_LEVERAGE_COMPLEMENT, JackknifeUncertainty, Optimum
from purelr.vectors import Vector, solve_linear

# A coefficient depends on an observation that has more than this fraction of its model-based
# variance. Rounding error gives far less.
MAX_NEGLIGIBLE_VARIANCE_FRACTION = 1e-8
# Here Student's t is the normal distribution to six digits. Beyond it, its p-value loses accuracy.
MAX_DEGREES_OF_FREEDOM = 1e6


def compute_observation_jackknife(
    optimum: Optimum, group_indices: Sequence[int], copy_counts: Vector
) -> JackknifeUncertainty:
    """Return the HC3 standard errors, correlations and degrees of freedom at `optimum`.

    `group_indices` and `copy_counts` are as in `Optimum.compute_robust_uncertainty`, and the rows
    of a group must have the same terms. A coefficient that cannot be estimated without some one
    observation has 0 degrees of freedom.
    """
    iterate, L = optimum.factorization
    problem = iterate.problem
    hessian = Hessian(problem, iterate.scores)
    whitening_rows = invert_factor(L)
    groups = _Groups(group_indices, copy_counts)

    leverages = [
        [groups.average_copies(block) for block in problem.split_blocks(column)]
        for column in _compute_leverages(hessian, whitening_rows)
    ]
    residuals, essential_rows = _adjust_residuals(
        problem.split_blocks(iterate.residuals), leverages, group_indices
    )

    degrees_of_freedom = []
    for contrast in optimum.transform_to_theta(whitening_rows):
        contrast_norm = norm(contrast)
        direction = substitute_backward(L, [x / contrast_norm for x in contrast])
        score_changes = problem.basis.U.multiply_vectors_fast(problem.split_blocks(direction))
        essential_variance = sum(
            hessian.curvatures[i] * block[i] ** 2 for i in essential_rows for block in score_changes
        )
        if essential_variance > MAX_NEGLIGIBLE_VARIANCE_FRACTION:
            degrees_of_freedom.append(0.0)
        else:
            influences = groups.average_copies(_sum_products(score_changes, residuals))
            degrees_of_freedom.append(_compute_degrees_of_freedom(influences, copy_counts))

    uncertainty = optimum.compute_robust_uncertainty(group_indices, copy_counts, residuals)
    return JackknifeUncertainty(*uncertainty, degrees_of_freedom)


class _Groups:
    """The rows' `group_indices`, where group g is `copy_counts[g]` identical observations."""

    def __init__(self, group_indices: Sequence[int], copy_counts: Vector) -> None:
        self._group_indices = group_indices
        self._copy_counts = copy_counts

    def average_copies(self, row_values: Vector) -> list[float]:
        """Return one observation's part of the sum of `row_values`, for each group."""
        sums = [0.0] * len(self._copy_counts)
        for group_index, value in zip(self._group_indices, row_values):
            sums[group_index] += value
        return list(map(truediv, sums, self._copy_counts))


def _compute_leverages(hessian: Hessian, whitening_rows: Sequence[Vector]) -> list[list[float]]:
    """Return each column of the rows' leverage matrices, in the shape of the scores.

    A row's leverage is its Hessian in z times the covariance of its scores, where φ has the
    covariance Σ f·fᵀ over `whitening_rows`.
    """
    problem = hessian.problem
    U = problem.basis.U
    covariances = [[0.0] * (U.row_count * problem.block_count) for _ in range(problem.block_count)]
    for f in whitening_rows:
        blocks = U.multiply_vectors_fast(problem.split_blocks(f))
        for k, block in enumerate(blocks):
            products = map(mul, chain.from_iterable(blocks), block * problem.block_count)
            covariances[k] = list(map(add, covariances[k], products))
    return list(map(hessian.multiply_row_hessians, covariances))


def _adjust_residuals(
    residual_blocks: Sequence[Vector],
    leverages: Sequence[Sequence[Vector]],
    group_indices: Sequence[int],
) -> tuple[Sequence[Vector], list[int]]:
    """Return the blocks of (I − M)⁻¹·r, and the rows of leverage 1, whose result is set to 0.

    Row i has the residuals `residual_blocks[k][i]`, and M[k][j] is `leverages[j][k][g]` for its
    group g in `group_indices`.
    """
    block_indices = range(len(residual_blocks))
    adjusted_rows = []
    essential_rows = []
    for i, (g, residuals) in enumerate(zip(group_indices, zip(*residual_blocks))):
        complement = [[(j == k) - leverages[j][k][g] for j in block_indices] for k in block_indices]
        adjusted_row = _solve_complement(complement, residuals)
        if adjusted_row is None:
            essential_rows.append(i)
        adjusted_rows.append(adjusted_row or [0.0] * len(residuals))
    return list(zip(*adjusted_rows)), essential_rows


def _solve_complement(complement: list[list[float]], residuals: Vector) -> Vector | None:
    """Return `complement`⁻¹·`residuals`, or None if that matrix, I − M, is singular."""
    if len(residuals) == 1:
        pivot = complement[0][0]
        return [residuals[0] / pivot] if pivot > MIN_LEVERAGE_COMPLEMENT else None
    try:
        solution = solve_linear(complement, residuals)
    except InputError:
        return None
    return solution if MIN_LEVERAGE_COMPLEMENT * norm(solution) <= norm(residuals) else None


def _sum_products(blocks: Sequence[Vector], other_blocks: Sequence[Vector]) -> Vector:
    """Return, for each row, the sum over the blocks of `blocks` times `other_blocks`."""
    total = list(map(mul, blocks[0], other_blocks[0]))
    for block, other_block in zip(blocks[1:], other_blocks[1:]):
        total = list(map(add, total, map(mul, block, other_block)))
    return total


def _compute_degrees_of_freedom(influences: Vector, copy_counts: Vector) -> float:
    """Return 2·(Σ e²)² / Σ e⁴ − 1, where each e of `influences` occurs `copy_counts` times."""
    scale = norm(influences)  # Dividing by it prevents underflow.
    if not scale:
        return 0.0
    squares = [(e / scale) ** 2 for e in influences]
    weighted_squares = list(map(mul, squares, copy_counts))
    effective_count = math.fsum(weighted_squares) ** 2 / dot(weighted_squares, squares)
    return min(max(1.0, 2 * effective_count - 1), MAX_DEGREES_OF_FREEDOM)
