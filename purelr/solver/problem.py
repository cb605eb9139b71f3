"""An objective reparameterized for the solver, as a function of one flat vector φ.

The *cost* is m·J, for m rows whose weights are normalized to a mean of 1. φ is θ in the basis of
`change_of_basis.py`. φ, the scores and the residuals are each a concatenation of K − 1 *blocks*,
one for each edge of the tree in `class_tree.py`. A binary problem has one block.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain
from math import exp
from operator import add, mul, sub

from purelr.linalg.matrix import LinearOperator, Matrix, dot, make_identity_matrix, norm
from purelr.solver.change_of_basis import Basis, build_design_matrix, build_standard_basis
from purelr.solver.class_tree import ClassTree, add_reference_class, make_star_tree
from purelr.solver.objective import Objective, center_across_classes
from purelr.utils.class_shape import get_scored_classes
from purelr.vectors import Vector

FULL_PRECISION_TOLERANCE = 1e-12  # The error in z that a fit may leave. Refits allow more.
SUBSAMPLE_TOLERANCE = 0.1  # A subsample's optimum is only a starting point.
# Below this |z|, no residual is so small that it needs componentwise accurate matrix products.
MAX_FAST_SCORE = 20


class Problem:
    """The cost as a function of φ. `make_iterate` evaluates it at a point.

    objective       the data, with the weights already divided by `mean_weight`
    basis, tree     the parameterization of θ by φ
    tolerance       the error in z at which Newton's method may stop
    fixed_indices   the indices, in each block of φ, of the unknowns that are held constant
    """

    def __init__(
        self,
        objective: Objective,
        basis: Basis,
        tree: ClassTree,
        mean_weight: float,
        tolerance: float = FULL_PRECISION_TOLERANCE,
        fixed_indices: Collection[int] = (),
    ) -> None:
        self.objective = objective
        self.basis = basis
        self.tree = tree
        self.mean_weight = mean_weight
        self.tolerance = tolerance
        self.fixed_indices = fixed_indices
        self.is_approximate = tolerance > FULL_PRECISION_TOLERANCE
        self.block_count = objective.class_count - 1
        self.unknown_count = basis.U.column_count * self.block_count
        self.l2_by_column = _scale_penalties(objective, objective.l2)  # for each column of X

    def replace_fields(
        self,
        *,
        objective: Objective | None = None,
        basis: Basis | None = None,
        tree: ClassTree | None = None,
        tolerance: float | None = None,
        fixed_indices: Collection[int] | None = None,
    ) -> Problem:
        """Return a copy, in which each argument that is not None replaces that attribute."""
        return Problem(
            objective=self.objective if objective is None else objective,
            basis=self.basis if basis is None else basis,
            tree=self.tree if tree is None else tree,
            mean_weight=self.mean_weight,
            tolerance=self.tolerance if tolerance is None else tolerance,
            fixed_indices=self.fixed_indices if fixed_indices is None else fixed_indices,
        )

    def replace_design(self, objective: Objective, X: Matrix, l2_by_column: Vector) -> Problem:
        """Return a problem on the rows of `objective` with the design matrix `X`, and T = I.

        `l2_by_column` is the cost's L2 penalty on each column of `X`.
        """
        first_term = objective.intercept_count
        objective = objective._replace(columns=X.columns[first_term:])
        if objective.l2:
            l2 = [penalty / X.row_count for penalty in l2_by_column[first_term:]]
            objective = objective._replace(l2=l2)
        basis = Basis(
            X=X,
            U=X,
            T=make_identity_matrix(X.column_count),
            scales=[(j, 1.0) for j in range(X.column_count)],
        )
        return self.replace_fields(objective=objective, basis=basis)

    def sample_rows(self, stride: int) -> Problem:
        """Return an approximate problem on every `stride`-th row, at `stride` times its weight."""
        U = self.basis.U
        row_indices = range(0, U.row_count, stride)
        sample = self.objective._replace(columns=U.columns).select_rows(row_indices)
        weights = sample.weights or [1.0] * len(row_indices)
        sample = sample._replace(weights=[weight * stride for weight in weights])
        X = Matrix(sample.columns, len(row_indices))
        problem = self.replace_design(sample, X, self.l2_diagonal)
        return problem.replace_fields(tolerance=SUBSAMPLE_TOLERANCE)

    @cached_property
    def l1_penalties(self) -> list[float]:
        """The cost's L1 penalty on each φⱼ. With an L1 penalty, the basis is the standard one."""
        l1_by_column = _scale_penalties(self.objective, self.objective.l1)
        return [l1_by_column[j] * scale for j, scale in self.basis.scales]

    @cached_property
    def l2_diagonal(self) -> list[float]:
        """The diagonal of the L2 penalty's Hessian in φ: all of it, in the standard basis."""
        if self.basis.is_standard:
            return [self.l2_by_column[j] * scale * scale for j, scale in self.basis.scales]
        T_squared = self.basis.T.map_entries(lambda x: x * x)
        return T_squared.multiply_transposed(self.l2_by_column)

    def split_blocks(self, vector: Vector) -> list[Vector]:
        """Return the K − 1 blocks of `vector`."""
        block_size = len(vector) // self.block_count
        starts = range(0, len(vector), block_size or 1)
        return [vector[start : start + block_size] for start in starts]

    def map_blocks(self, function: LinearOperator, vector: Vector) -> list[float]:
        """Return the concatenated results of `function` on each block of `vector`."""
        if self.block_count == 1:
            return function(vector)
        return list(chain.from_iterable(map(function, self.split_blocks(vector))))

    def expand_to_classes(self, vector: Vector) -> list[Vector]:
        """Return one vector per class, from the blocks of `vector`. Class 0's is 0."""
        return self.tree.expand_blocks(self.split_blocks(vector))

    def compute_class_coefficients(self, phi: Vector) -> list[Vector]:
        """Return each class's coefficients on the columns of X, at `phi`. Class 0's are 0."""
        return self.expand_to_classes(self.map_blocks(self.basis.T.multiply_vector, phi))

    def compute_l2_gradient(self, phi: Vector) -> list[float]:
        """Return the gradient of the L2 penalty at `phi`, which is also its Hessian times `phi`."""
        if not self.objective.l2:
            return [0.0] * len(phi)
        if self.objective.class_count > 2:
            # φ determines θ only up to a shift of all classes. The penalty is on the centered θ.
            centered = center_across_classes(self.expand_to_classes(phi))
            phi = self.tree.sum_gradients_by_edge(centered)
        return self.map_blocks(self._multiply_l2_block, phi)

    def _multiply_l2_block(self, block: Vector) -> list[float]:
        """Return Tᵀ·diag(l2)·T·`block`."""
        if self.basis.is_standard:
            return list(map(mul, self.l2_diagonal, block))
        coefficients = self.basis.T.multiply_vector(block)
        return self.basis.T.multiply_transposed(list(map(mul, self.l2_by_column, coefficients)))

    def decouple_blocks(self, gradient: Vector) -> Vector:
        """Return `gradient` with the coupling of blocks in `compute_l2_gradient` inverted.

        The tree must be a star. The coupling is then I − 11ᵀ/K, whose inverse is I + 11ᵀ.
        """
        if self.block_count == 1:
            return gradient
        block_sum = list(map(sum, zip(*self.split_blocks(gradient))))
        return self.map_blocks(lambda block: list(map(add, block, block_sum)), gradient)

    def compute_residuals(self, scores: Vector) -> list[float]:
        """Return the negative derivative of the weighted loss with respect to each of `scores`."""
        objective = self.objective
        if objective.class_count > 2:
            class_residuals = objective.compute_residuals(self.expand_to_classes(scores))
            return self.tree.sum_residuals_by_edge(class_residuals, objective.y)
        try:  # This inlines `core.residual`, whose calls would take a quarter of a refit's time.
            residuals = [
                1.0 / (1.0 + exp(z)) if y else -1.0 / (1.0 + exp(-z))
                for z, y in zip(scores, objective.y)
            ]
        except OverflowError:
            return objective.compute_residuals([scores])[0]
        return list(map(mul, objective.weights, residuals)) if objective.weights else residuals

    def make_iterate(self, phi: list[float]) -> Iterate:
        """Return the iterate at `phi`."""
        U = self.basis.U
        # The direct product skips zero coefficients, so it is faster at the null model.
        if U.has_fast_rows and len(phi) - phi.count(0) > self.block_count:
            products = list(chain.from_iterable(U.multiply_vectors_fast(self.split_blocks(phi))))
            iterate = Iterate(self, phi, self._add_offsets(products))
            if iterate.allows_fast_products:
                return iterate
        products = self.map_blocks(U.multiply_vector, phi)
        return Iterate(self, phi, self._add_offsets(products))

    def _add_offsets(self, scores: list[float]) -> list[float]:
        """Return `scores` plus the objective's offsets, if it has any."""
        offsets = self.objective.offsets
        return list(map(add, scores, offsets)) if offsets else scores

    def make_iterate_from_theta(self, theta: Sequence[Vector]) -> Iterate:
        """Return the iterate at `theta`. The basis must be the standard one."""
        if not self.objective.has_intercept:
            theta = [block[1:] for block in theta]
        differences = self.tree.compute_differences(add_reference_class(theta))
        return self.make_iterate(self.map_blocks(self.basis.to_phi, differences))


class Iterate:
    """A point `phi` of a `problem`, with its `scores` and lazily computed derivatives.

    `theta` and `z` are the same point and scores, in the shapes of `objective.py`.
    """

    def __init__(self, problem: Problem, phi: list[float], scores: list[float]) -> None:
        self.problem = problem
        self.phi = phi
        self.scores = scores
        self.max_abs_score = max(map(abs, scores))
        self.allows_fast_products = (
            problem.basis.is_standard and self.max_abs_score < MAX_FAST_SCORE
        )

    @cached_property
    def residuals(self) -> list[float]:
        """The negative derivative of the weighted loss with respect to each score."""
        return self.problem.compute_residuals(self.scores)

    @cached_property
    def negative_gradient(self) -> list[float]:
        """The negative gradient in φ of the cost's smooth part: the loss and the L2 penalty."""
        U = self.problem.basis.U
        residual_blocks = self.problem.split_blocks(self.residuals)
        if self.allows_fast_products:
            products = U.multiply_transposed_fast(residual_blocks)
        else:
            products = list(map(U.multiply_transposed, residual_blocks))
        l2_gradient = self.problem.compute_l2_gradient(self.phi)
        return list(map(sub, chain.from_iterable(products), l2_gradient))

    def is_residual_negligible(self, residual: Vector, tolerance: float) -> bool:
        """Return whether this `residual` of the Newton system changes a step by under `tolerance`.

        The Hessian is at least the L2 penalty's Hessian P. The error in the score of a row u is
        therefore at most ‖u‖·‖residual‖, with both norms weighted by P⁻¹.
        """
        scales, reference_norm = self._inverse_penalty_metric
        return math.hypot(*map(mul, residual, scales)) <= tolerance * reference_norm

    @cached_property
    def _inverse_penalty_metric(self) -> tuple[list[float], float]:
        """The diagonal of P^(−½), and the norm of a residual that changes φ or z by about 1."""
        problem = self.problem
        U = problem.basis.U
        # The intercept has no penalty, so it is given the smallest one.
        min_penalty = min(filter(None, problem.l2_diagonal), default=1.0)
        scales = [1 / math.sqrt(penalty or min_penalty) for penalty in problem.l2_diagonal]
        typical_row_norm = norm(list(map(mul, U.column_norms, scales))) / math.sqrt(U.row_count)
        phi_norm = math.sqrt(max(dot(self.phi, problem.compute_l2_gradient(self.phi)), 0.0))
        reference_norm = min(phi_norm, 1 / (typical_row_norm or 1))
        return scales * problem.block_count, reference_norm

    @cached_property
    def theta(self) -> list[list[float]]:
        """The coefficients, in the shape of `objective.py`."""
        theta = self._to_objective_shape(self.problem.compute_class_coefficients(self.phi))
        if self.problem.objective.has_intercept:
            return theta
        return [[0.0, *beta] for beta in theta]

    @cached_property
    def z(self) -> list[list[float]]:
        """The scores, in the shape of `objective.py`."""
        return self._to_objective_shape(self.problem.expand_to_classes(self.scores))

    def _to_objective_shape(self, by_class: Sequence[Vector]) -> list[list[float]]:
        """Return the scored classes' vectors in `by_class`, centered if K > 2 and penalized."""
        objective = self.problem.objective
        if objective.class_count > 2 and objective.is_penalized:
            return center_across_classes(by_class)
        return [list(map(float, by_class[k])) for k in get_scored_classes(objective.class_count)]


def make_initial_iterate(objective: Objective, theta: Sequence[Vector] | None = None) -> Iterate:
    """Return the iterate of `objective` at `theta`, or at the null model, in the standard basis."""
    objective, mean_weight = normalize_weights(objective)
    basis = build_standard_basis(
        build_design_matrix(objective),
        has_intercept=objective.has_intercept,
        l2_by_column=_scale_penalties(objective, objective.l2),
        drop_empty_columns=bool(objective.l2) and not objective.l1,
    )
    problem = Problem(objective, basis, make_star_tree(objective.class_count), mean_weight)
    return problem.make_iterate_from_theta(theta or objective.compute_null_theta())


def normalize_weights(objective: Objective) -> tuple[Objective, float]:
    """Return `objective` with its weights divided by their mean, and that mean."""
    mean_weight = objective.total_weight / len(objective.y)
    weights = objective.weights
    if weights:
        weights = [weight / mean_weight for weight in weights]
    return objective._replace(weights=weights), mean_weight


def compute_score_distance(scores: Vector, reference: Vector) -> float:
    """Return the maximum over the rows of |`scores` − `reference`| / max(1, |`reference`|)."""
    # The comparisons are faster than calls to max and abs.
    differences = [
        abs((a - b) / b if b > 1.0 or b < -1.0 else a - b) for a, b in zip(scores, reference)
    ]
    return max(differences)


def _scale_penalties(objective: Objective, penalties: Vector | None) -> list[float]:
    """Return the cost's penalty on each column of X: m times the `penalties` of `objective`."""
    row_count = len(objective.y)
    if penalties:
        term_penalties = [row_count * penalty for penalty in penalties]
    else:
        term_penalties = [0.0] * len(objective.columns)
    return [0.0, *term_penalties] if objective.has_intercept else term_penalties
