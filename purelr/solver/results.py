"""The three results of a fit. A term is identified by its index from 0, and the intercept by −1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from purelr.errors import InputError, NotConverged
from purelr.linalg.columns import Column, compress_column, get_row_indices, get_stored_values
from purelr.linalg.linear_solvers import (
    cholesky,
    count_singular_pivots,
    expand_symmetric,
    get_factor_columns,
    invert_factor,
    solve_cholesky,
)
from purelr.linalg.matrix import LowerTriangle, Matrix, compute_pairwise_dots, norm
from purelr.solver.hessian import CachedHessian, factorize_hessian
from purelr.solver.problem import Iterate
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

Uncertainty = tuple[list[float], list[list[float]]]  # standard errors, and the correlation matrix

# A partial derivative within this relative tolerance of ±l1 may differ from it only by rounding.
L1_TIE_TOLERANCE = 1e-10
# A leverage within this distance of 1 is 1, up to the rounding error of the Hessian's factor.
MIN_LEVERAGE_COMPLEMENT = 1e-10


class JackknifeUncertainty(NamedTuple):
    """The uncertainty of each coefficient of every class but class 0, by a linearized jackknife."""

    std_errors: list[float]
    correlations: list[list[float]]
    degrees_of_freedom: list[float]  # 0 for a coefficient that has no valid test


class Optimum:
    """A minimizer `theta` and its scores `z`, in the shapes of `objective.py`.

    `z` is computed from φ, so it is unaffected by the rounding of `theta`. `iterate` and `hessian`
    are internal to the solver.
    """

    def __init__(self, iterate: Iterate, hessian: CachedHessian | None = None) -> None:
        self.iterate = iterate
        self.hessian = hessian
        self.theta = iterate.theta
        self.z = iterate.z
        if not all(map(math.isfinite, chain.from_iterable(self.theta))):
            raise InputError("a coefficient is too large for float64; rescale the columns.")

    def compute_uncertainty(self) -> Uncertainty:
        """Return the standard errors and correlations from H⁻¹, for every class but class 0."""
        errors, correlations = self._normalized_uncertainty
        root_mean_weight = math.sqrt(self.iterate.problem.mean_weight)
        return [error / root_mean_weight for error in errors], correlations

    def compute_robust_uncertainty(
        self,
        group_indices: Sequence[int],
        copy_counts: Vector,
        residual_blocks: Sequence[Vector] = (),
    ) -> Uncertainty:
        """Return the standard errors and correlations from the HC0 sandwich, H⁻¹·(Σ s·sᵀ)·H⁻¹.

        Row i belongs to the group `group_indices[i]`, which is an observation or a cluster, and s
        is the sum of the gradients of a group's rows. Group g represents `copy_counts[g]`
        independent copies, among which that sum is divided equally. Any `residual_blocks` replace
        the optimum's residuals.
        """
        iterate, L = self.factorization
        group_count = len(copy_counts)
        group_gradients = [
            _sum_products_by_group(column, residuals, group_indices, group_count)
            for residuals in residual_blocks or iterate.problem.split_blocks(iterate.residuals)
            for column in iterate.problem.basis.U.columns
        ]
        group_weights = [1 / copy_count for copy_count in copy_counts]
        gradient_covariance = Matrix(group_gradients, group_count).compute_gram(group_weights)
        factor_columns = get_factor_columns(cholesky(gradient_covariance))
        return self.summarize_covariance([solve_cholesky(L, column) for column in factor_columns])

    def find_equicorrelation_terms(self) -> list[int]:
        """Return the lasso's equicorrelation set: the terms whose smooth derivative is ±l1.

        It includes every term whose coefficient is not 0.
        """
        problem = self.iterate.problem
        first_term = problem.objective.intercept_count
        beta = self.theta[0][1:]
        negative_gradient = self.iterate.negative_gradient[first_term:]
        l1 = problem.l1_penalties[first_term:]
        # The tolerance is wider than in the lasso step, whose test a term may have just failed.
        min_ratio = 1 - 10 * L1_TIE_TOLERANCE
        return [
            j
            for j, coefficient in enumerate(beta)
            if coefficient or abs(negative_gradient[j]) >= min_ratio * l1[j]
        ]

    @cached_property
    def factorization(self) -> tuple[Iterate, LowerTriangle]:
        """The optimum in a well-conditioned basis, and the Hessian's Cholesky factor in it."""
        iterate, L, _ = factorize_hessian(self.iterate)
        if count_singular_pivots(L):
            raise NotConverged("the Hessian at the optimum is singular to working precision.")
        return iterate, L

    def transform_to_theta(self, phi_vectors: Sequence[Vector]) -> list[tuple[float, ...]]:
        """Return the rows of T·F, where the columns of F are `phi_vectors`.

        The vectors are in the basis of `factorization`. There is one row for each coefficient of
        every class but class 0.
        """
        iterate, _ = self.factorization
        columns = [
            chain.from_iterable(iterate.problem.compute_class_coefficients(phi)[1:])
            for phi in phi_vectors
        ]
        return list(zip(*columns))

    @cached_property
    def _normalized_uncertainty(self) -> Uncertainty:
        """The uncertainty from H⁻¹, for weights that are normalized to a mean of 1."""
        _, L = self.factorization
        return self.summarize_covariance(invert_factor(L))

    def summarize_covariance(self, factor_columns: Sequence[Vector]) -> Uncertainty:
        """Return the uncertainty of θ, if φ has the covariance Σ f·fᵀ over `factor_columns`."""
        # The dot products of these rows are θ's covariances. They could overflow, so the rows are
        # normalized first.
        rows = self.transform_to_theta(factor_columns)
        errors = list(map(norm, rows))
        unit_rows = [tuple([x / (error or 1) for x in row]) for row, error in zip(rows, errors)]
        correlations = compute_pairwise_dots(unit_rows)
        for row in correlations:
            row[-1] = 1.0
        return errors, expand_symmetric(correlations)


def _sum_products_by_group(
    column: Column, vector: Vector, group_indices: Sequence[int], group_count: int
) -> Column:
    """Return Σ `column[i]`·`vector[i]` over the rows i of each of `group_count` groups.

    Row i belongs to the group `group_indices[i]`.
    """
    sums = [0.0] * group_count
    for i, x in zip(get_row_indices(column), get_stored_values(column)):
        sums[group_indices[i]] += x * vector[i]
    return compress_column(sums, group_count)


class Separation(NamedTuple):
    """Evidence that no optimum exists, because the classes are separated."""

    direction: list[list[int]]  # shaped as θ; along it no row's margin falls, and some margin rises
    terms: list[int]  # those with a non-zero entry in `direction`


class Collinearity(NamedTuple):
    """Evidence that the optimum is not unique, because some columns are linearly dependent."""

    null_vector: list[float]  # c such that X·c = 0; its first entry is the intercept's
    terms: list[int]  # those with a non-zero entry in `null_vector`
    redundant_terms: list[int]  # every term that is a linear combination of earlier ones
    optimum: Optimum | None = None  # Under L1, `null_vector` leads from this optimum to others.
