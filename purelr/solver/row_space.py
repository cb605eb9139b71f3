"""The reduction of a ridge problem with fewer rows than terms to its row space (the kernel trick).

Under an L2 penalty with the Hessian P, the optimum is φ = P⁻¹·Uᵀ·a for some dual vector a. Let
U·P⁻¹·Uᵀ = L·Lᵀ and γ = Lᵀ·a. Then the scores are L·γ and the penalty is ‖γ‖²/2, which is an
equivalent ridge problem whose terms are the m columns of L. On 100 × 5,000 gene counts, this is
over twelve times as fast.
"""

from __future__ import annotations

import math
from operator import add, mul, sub

from purelr.linalg.linear_solvers import (
    cholesky,
    get_factor_columns,
    solve_cholesky,
    substitute_backward,
)
from purelr.linalg.matrix import LinearOperator, Matrix
from purelr.solver.hessian import Hessian, add_penalty, assemble_hessian
from purelr.solver.problem import Iterate, Problem
from purelr.vectors import Vector

MIN_COLUMNS_PER_ROW = 1.2  # With fewer, the reduced problem is hardly smaller.
# A column whose norm is this many times the m-th largest would dominate the others in U·P⁻¹·Uᵀ.
MAX_KERNEL_NORM_RATIO = 100


def can_reduce_to_row_space(problem: Problem) -> bool:
    """Return whether `RowSpace` applies to `problem`, and makes it smaller."""
    U = problem.basis.U
    is_ridge = bool(problem.objective.l2) and not problem.objective.l1
    is_wide = U.column_count > MIN_COLUMNS_PER_ROW * U.row_count
    is_star = all(len(subtree) == 1 for subtree in problem.tree.subtrees)
    return is_ridge and is_wide and is_star and problem.basis.is_standard


class RowSpace:
    """The reduction of `problem`. Its columns are the *explicit* columns of U, then those of L.

    The explicit columns are excluded from the kernel U·P⁻¹·Uᵀ. They are the intercept, and any
    column that would dominate the kernel.
    """

    def __init__(self, problem: Problem) -> None:
        U = problem.basis.U
        penalties = problem.l2_diagonal
        weighted_norms = [
            column_norm / math.sqrt(penalty) if penalty else math.inf
            for column_norm, penalty in zip(U.column_norms, penalties)
        ]
        largest_norms = sorted(filter(math.isfinite, weighted_norms), reverse=True)[: U.row_count]
        max_norm = MAX_KERNEL_NORM_RATIO * largest_norms[-1]

        self._problem = problem
        self._explicit_indices = [j for j, value in enumerate(weighted_norms) if value > max_norm]
        self._inverse_penalties = [
            0.0 if value > max_norm else 1 / penalty
            for value, penalty in zip(weighted_norms, penalties)
        ]
        self._kernel_factor = cholesky(U.transpose().compute_gram(self._inverse_penalties))

        explicit_columns = [U.columns[j] for j in self._explicit_indices]
        explicit_penalties = [penalties[j] for j in self._explicit_indices]
        self._reduced_problem = problem.replace_design(
            problem.objective,
            X=Matrix([*explicit_columns, *get_factor_columns(self._kernel_factor)], U.row_count),
            l2_by_column=explicit_penalties + [1.0] * U.row_count,
        )

    def make_zero_iterate(self) -> Iterate:
        """Return the reduced problem's iterate at γ = 0."""
        return self._reduced_problem.make_iterate([0.0] * self._reduced_problem.unknown_count)

    def expand_iterate(self, reduced_iterate: Iterate) -> Iterate:
        """Return the full problem's iterate that corresponds to `reduced_iterate`."""
        problem = self._problem
        gamma_by_class = reduced_iterate.problem.compute_class_coefficients(reduced_iterate.phi)
        gamma = problem.tree.compute_differences(gamma_by_class)
        return problem.make_iterate(problem.map_blocks(self._expand_block, gamma))

    def make_inverse_hessian(self, scores: Vector) -> LinearOperator:
        """Return the full problem's H⁻¹ at `scores`, by the Woodbury identity.

        It solves for the penalty alone, and adds a correction in the row space. The two parts
        cancel, which loses digits, so the result is only suitable as a preconditioner.
        """
        problem = self._problem
        U = problem.basis.U
        reduced_U = self._reduced_problem.basis.U
        reduced_hessian = Hessian(self._reduced_problem, scores)
        reduced_grams = add_penalty(self._reduced_problem, reduced_hessian.compute_grams())
        L = cholesky(assemble_hessian(reduced_grams, problem.tree))
        inverse_penalties = self._inverse_penalties * problem.block_count

        def multiply_inverse(g: Vector) -> list[float]:
            penalty_solution = list(map(mul, inverse_penalties, problem.decouple_blocks(g)))

            # That solution ignores the explicit columns and the curvature of the loss.
            explicit_part = problem.map_blocks(self._select_explicit_entries, g)
            score_changes = problem.map_blocks(U.multiply_vector, penalty_solution)
            weighted_changes = reduced_hessian.multiply_row_hessians(score_changes)
            loss_part = problem.map_blocks(reduced_U.multiply_transposed, weighted_changes)
            reduced_residual = list(map(sub, explicit_part, loss_part))

            correction = problem.map_blocks(self._expand_block, solve_cholesky(L, reduced_residual))
            return list(map(add, penalty_solution, correction))

        return multiply_inverse

    def _select_explicit_entries(self, block: Vector) -> list[float]:
        """Return the explicit entries of `block`, padded with 0s to a reduced problem's block."""
        return [block[j] for j in self._explicit_indices] + [0.0] * self._problem.basis.U.row_count

    def _expand_block(self, gamma: Vector) -> list[float]:
        """Return the block of φ that corresponds to the reduced problem's block `gamma`."""
        dual = substitute_backward(self._kernel_factor, gamma[len(self._explicit_indices) :])
        phi = list(
            map(mul, self._inverse_penalties, self._problem.basis.U.multiply_transposed(dual))
        )
        for j, value in zip(self._explicit_indices, gamma):
            phi[j] = value
        return phi
