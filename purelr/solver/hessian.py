"""The Hessian H of the cost: as an operator, as a matrix, and as a Cholesky factor.

The loss's part of H is a sum over the pairs of classes k < l. Each pair contributes the Gram matrix
Uᵀ·diag(w·pₖ·pₗ)·U, which acts on the difference between the two classes' coefficients. A binary
problem has one pair, whose Gram matrix is the loss's Hessian.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import accumulate, chain, combinations, repeat
from operator import add, getitem, mul, sub, truediv

from purelr import core, softmax
from purelr.errors import NotConverged
from purelr.linalg.linear_solvers import (
    SMALL_PIVOT_RATIO,
    cholesky,
    count_singular_pivots,
    find_small_pivots,
    solve_cholesky,
)
from purelr.linalg.matrix import LinearOperator, LowerTriangle, add_scaled, dot
from purelr.solver.change_of_basis import MAX_ORTHOGONALIZATION_PASSES, to_orthogonalized_basis
from purelr.solver.class_tree import ClassPair, ClassTree, find_maximum_spanning_tree
from purelr.solver.problem import Iterate, Problem
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

PairGrams = dict[ClassPair, LowerTriangle]  # the Gram matrix of each pair of classes k < l

# An approximate fit can afford to lose ten digits, and so rarely orthogonalizes a column.
APPROXIMATE_PIVOT_RATIO = 1e-10
# A column with a larger pivot ratio is already practically orthogonal to the earlier ones.
ORTHOGONAL_PIVOT_RATIO = 0.99
# The diagonal preconditioner includes only this fraction of the loss's curvature. All of it would
# spread the cluster of equal eigenvalues that the penalty alone produces.
PRECONDITIONER_LOSS_FRACTION = 0.3


class Hessian:
    """The Hessian in φ of the cost of `problem`, at the point whose scores are `scores`.

    `curvatures` holds each row's weighted second derivative of the loss. With K > 2 classes, it is
    the mean over the K − 1 directions in which the row's scores can vary.
    """

    def __init__(self, problem: Problem, scores: Vector) -> None:
        self.problem = problem
        self._class_count = problem.objective.class_count
        weights = problem.objective.weights
        if self._class_count == 2:
            curvatures = list(map(core.curvature, scores))
            self.curvatures = list(map(mul, weights, curvatures)) if weights else curvatures
            return

        scores_by_row = zip(*problem.expand_to_classes(scores))
        self._probabilities_by_row = list(map(softmax.softmax, scores_by_row))
        self._probabilities = list(zip(*self._probabilities_by_row))  # by class
        self._argmax_classes = list(map(softmax.winner, self._probabilities_by_row))
        self._weighted_probabilities = (
            [list(map(mul, weights, p)) for p in self._probabilities]
            if weights
            else self._probabilities
        )
        # The mean curvature is 2·Σ pₖ·pₗ / (K − 1), summed over the pairs k < l.
        pair_sums = (dot(p[1:], accumulate(p[:-1])) for p in self._probabilities_by_row)
        self.curvatures = [
            2 * weight * pair_sum / problem.block_count
            for weight, pair_sum in zip(weights or repeat(1), pair_sums)
        ]

    def multiply_vector(self, v: Vector) -> list[float]:
        """Return H·`v`."""
        problem = self.problem
        U = problem.basis.U
        score_changes = list(chain.from_iterable(U.multiply_vectors_fast(problem.split_blocks(v))))
        weighted_changes = self.multiply_row_hessians(score_changes)
        loss_blocks = U.multiply_transposed_fast(problem.split_blocks(weighted_changes))
        return list(map(add, chain.from_iterable(loss_blocks), problem.compute_l2_gradient(v)))

    def multiply_row_hessians(self, score_changes: Vector) -> list[float]:
        """Return each row's Hessian in z, w·(diag(p) − p·pᵀ), times its `score_changes`."""
        if self._class_count == 2:
            return list(map(mul, self.curvatures, score_changes))
        # Relative to the change of the most probable class, the mean change suffers no cancellation
        # where that probability is nearly 1.
        changes_by_class = self.problem.expand_to_classes(score_changes)
        argmax_changes = list(map(getitem, zip(*changes_by_class), self._argmax_classes))
        relative_changes = [list(map(sub, changes, argmax_changes)) for changes in changes_by_class]
        mean_changes = list(map(dot, self._probabilities_by_row, zip(*relative_changes)))
        products = [
            [p * (change - mean) for p, change, mean in zip(weighted_p, changes, mean_changes)]
            for weighted_p, changes in zip(self._weighted_probabilities, relative_changes)
        ]
        return self.problem.tree.sum_residuals_by_edge(products, self._argmax_classes)

    def compute_pair_curvatures(self) -> dict[ClassPair, list[float]]:
        """Return each row's w·pₖ·pₗ, for each pair of classes k < l.

        A row's second derivative along Δz is the sum over the pairs of w·pₖ·pₗ·(Δzₖ − Δzₗ)².
        """
        if self._class_count == 2:
            return {(0, 1): self.curvatures}
        return {
            (a, b): list(map(mul, self._weighted_probabilities[a], self._probabilities[b]))
            for a, b in combinations(range(self._class_count), 2)
        }

    def compute_grams(self) -> PairGrams:
        """Return the Gram matrix of each pair of classes. They exclude the penalty."""
        U = self.problem.basis.U
        return {
            pair: U.compute_gram(curvatures)
            for pair, curvatures in self.compute_pair_curvatures().items()
        }

    def make_diagonal_preconditioner(self) -> LinearOperator:
        """Return an approximate H⁻¹ that treats the centered columns as uncorrelated.

        Raises NotConverged if the curvature has underflowed or overflowed.
        """
        problem = self.problem
        has_intercept = problem.objective.has_intercept
        total_curvature = sum(self.curvatures)
        square_sums = problem.basis.U_squared.multiply_transposed(self.curvatures)
        if not (total_curvature > 0 and math.isfinite(sum(square_sums))):
            raise NotConverged(
                "Newton's method did not converge: the Hessian is outside the range of float64."
            )

        if has_intercept:
            column_sums = problem.basis.U.multiply_transposed(self.curvatures)
            means = [column_sum / total_curvature for column_sum in column_sums]
        else:
            means = [0.0] * len(square_sums)
        diagonal = []
        for penalty, square_sum, mean in zip(problem.l2_diagonal, square_sums, means):
            centered_square_sum = max(square_sum - total_curvature * mean * mean, 0.0)
            entry = penalty + PRECONDITIONER_LOSS_FRACTION * centered_square_sum
            diagonal.append(entry or total_curvature)

        def solve_block(g: Vector) -> list[float]:
            if not has_intercept:
                return list(map(truediv, g, diagonal))
            # Eliminate the intercept, solve for the other unknowns, and back-substitute.
            centered_g = add_scaled(g, -g[0], means)
            x = [0.0, *map(truediv, centered_g[1:], diagonal[1:])]
            x[0] = g[0] / total_curvature - dot(means, x)
            return x

        return lambda g: problem.map_blocks(solve_block, problem.decouple_blocks(g))


class CachedHessian(NamedTuple):
    """A Hessian that is reused by later steps, and by refits in the same basis."""

    grams: PairGrams  # empty if the matrix was never formed
    inverse: LinearOperator | None = None  # includes the penalty, and gives 0 for fixed unknowns
    distance_since_update: float = 0.0  # how far the scores have moved since it was computed
    is_singular: bool = False  # If true, `inverse` omits some directions.

    @classmethod
    def from_cholesky(cls, problem: Problem, L: LowerTriangle, grams: PairGrams) -> CachedHessian:
        """Return the up-to-date Hessian of `problem`, from its `grams` and Cholesky factor `L`."""
        fixed_count = len(problem.fixed_indices) * problem.block_count  # Their pivots are 0.
        is_singular = count_singular_pivots(L) > fixed_count
        return cls(grams, inverse=partial(solve_cholesky, L), is_singular=is_singular)

    def mark_stale(self) -> CachedHessian:
        """Return a copy for other rows or weights, whose steps may have a relative error of 1."""
        return self._replace(distance_since_update=1.0)

    @property
    def relative_error(self) -> float:
        """The estimated relative error of a step from it. Curvature changes at most as e^|Δz|."""
        return min(1.0, self.distance_since_update)


class NewtonState(NamedTuple):
    """The state of Newton's method between two steps."""

    iterate: Iterate
    hessian: CachedHessian | None = None
    previous_iterate: Iterate | None = None  # where the last step started
    step_norm: float = math.inf  # of the last step, before the line search
    is_slow: bool = False  # whether the line search scaled that step, or it contracted too little
    stall_count: int = 0  # the number of slow, small steps since the last large step


def factorize_hessian(
    iterate: Iterate, orthogonalize_all: bool = False
) -> tuple[Iterate, LowerTriangle, PairGrams]:
    """Factorize the Hessian at `iterate`, in a basis with no small pivot if there is one.

    Returns the iterate in that basis, the Cholesky factor and the Gram matrices. If
    `orthogonalize_all` is true, a pivot is small unless its column is practically orthogonal to the
    earlier ones.
    """
    if orthogonalize_all:
        min_pivot_ratio = ORTHOGONAL_PIVOT_RATIO
    elif iterate.problem.is_approximate:
        min_pivot_ratio = APPROXIMATE_PIVOT_RATIO
    else:
        min_pivot_ratio = SMALL_PIVOT_RATIO

    # 1. Choose the basis. All classes share it, so it is chosen for the sum of the Gram matrices.
    for pass_index in range(MAX_ORTHOGONALIZATION_PASSES + 1):
        problem = iterate.problem
        grams = Hessian(problem, iterate.scores).compute_grams()
        penalized_grams = add_penalty(problem, grams)
        pooled_gram = _sum_triangles(list(penalized_grams.values()))
        L = cholesky(pooled_gram)
        small_pivots = find_small_pivots(pooled_gram, L, min_pivot_ratio)
        if not small_pivots or pass_index == MAX_ORTHOGONALIZATION_PASSES:
            break
        iterate = _orthogonalize_iterate(iterate, L, small_pivots)
    if problem.block_count == 1:
        return iterate, L, grams

    # 2. With several blocks, factorize the full Hessian.
    H = assemble_hessian(penalized_grams, problem.tree)
    L = cholesky(H)
    if not find_small_pivots(H, L, min(min_pivot_ratio, SMALL_PIVOT_RATIO)):
        return iterate, L, grams

    # 3. Some classes are nearly separated from the rest, so connect those that overlap most.
    overlaps = {pair: _compute_overlap(gram, pooled_gram) for pair, gram in penalized_grams.items()}
    tree = find_maximum_spanning_tree(overlaps, problem.objective.class_count)
    phi = tree.compute_differences(problem.expand_to_classes(iterate.phi))
    iterate = problem.replace_fields(tree=tree).make_iterate(phi)
    return iterate, cholesky(assemble_hessian(penalized_grams, tree)), grams


def _orthogonalize_iterate(
    iterate: Iterate, L: LowerTriangle, column_indices: list[int]
) -> Iterate:
    """Return `iterate` in the basis from `Basis.orthogonalize_columns(L, column_indices)`."""
    problem = iterate.problem
    convert_block = partial(to_orthogonalized_basis, L=L, column_indices=column_indices)
    phi = problem.map_blocks(convert_block, iterate.phi)
    basis = problem.basis.orthogonalize_columns(L, column_indices)
    return problem.replace_fields(basis=basis).make_iterate(phi)


def _compute_overlap(gram: LowerTriangle, pooled_gram: LowerTriangle) -> float:
    """Return the sum of the diagonal entries of `gram`, each as a fraction of `pooled_gram`'s."""
    return sum(row[-1] / (pooled_row[-1] or 1) for row, pooled_row in zip(gram, pooled_gram))


def add_penalty(problem: Problem, grams: PairGrams) -> PairGrams:
    """Return `grams` with the L2 penalty of `problem` distributed among them.

    The diagonal entry of each fixed unknown becomes 0, so that `cholesky` excludes it.
    """
    if problem.objective.l2:
        # For K centered coefficients, Σ θₖ² is the sum over the pairs of (θₖ − θₗ)² / K.
        divisor = problem.objective.class_count if len(grams) > 1 else 1
        penalty = problem.basis.T.compute_gram([l2 / divisor for l2 in problem.l2_by_column])
        grams = {pair: _sum_triangles([gram, penalty]) for pair, gram in grams.items()}
    fixed_indices = problem.fixed_indices
    return {
        pair: [[*row[:-1], 0.0] if j in fixed_indices else row for j, row in enumerate(gram)]
        for pair, gram in grams.items()
    }


def assemble_hessian(grams: PairGrams, tree: ClassTree) -> LowerTriangle:
    """Return H as one matrix, with a block row and a block column for each edge of `tree`.

    The block of two edges is ± the sum of `grams` over the pairs of classes that both edges split.
    """
    signs_by_edge = [_find_split_pairs(grams, subtree) for subtree in tree.subtrees]
    block_size = len(grams[0, 1])
    H = []
    for edge_index, row_signs in enumerate(signs_by_edge):
        left_blocks = [
            _sum_shared_pairs(grams, row_signs, column_signs)
            for column_signs in signs_by_edge[:edge_index]
        ]
        _, diagonal_block = _sum_shared_pairs(grams, row_signs, row_signs)
        for j in range(block_size):
            # Each block is symmetric, and only its lower triangle is stored.
            row = [
                sign * block[max(j, k)][min(j, k)]
                for sign, block in left_blocks
                for k in range(block_size)
            ]
            H.append(row + diagonal_block[j])
    return H


def _find_split_pairs(grams: PairGrams, subtree: set[int]) -> dict[ClassPair, int]:
    """Return the pairs (a, b) of `grams` with one class in `subtree`: +1 if it is a, else −1."""
    return {(a, b): 1 if a in subtree else -1 for a, b in grams if (a in subtree) != (b in subtree)}


def _sum_shared_pairs(
    grams: PairGrams, row_signs: dict[ClassPair, int], column_signs: dict[ClassPair, int]
) -> tuple[int, LowerTriangle]:
    """Return the sign and sum of `grams` over the pairs in both `row_signs` and `column_signs`."""
    shared_pairs = sorted(row_signs.keys() & column_signs.keys())
    # The product of the two signs is the same for every shared pair.
    sign = row_signs[shared_pairs[0]] * column_signs[shared_pairs[0]]
    return sign, _sum_triangles([grams[pair] for pair in shared_pairs])


def _sum_triangles(triangles: list[LowerTriangle]) -> LowerTriangle:
    """Return the elementwise sum of `triangles`."""
    if len(triangles) == 1:
        return triangles[0]
    return [list(map(sum, zip(*rows))) for rows in zip(*triangles)]
