"""CR3 cluster-robust standard errors, with Satterthwaite degrees of freedom.

H is the Hessian of the cost, and H_g and s_g are cluster g's parts of H and of the score. For a
coefficient, which is a contrast c of the parameters:

    u_g = (H − H_g)⁻¹·c        variance = Σ (u_g·s_g)²        v_g = H_g·u_g
    B = diag(u_g·v_g) − [v_gᵀ·H⁻¹·v_h]        df = (tr B)² / tr B²

All the vectors here are *whitened*: multiplied by L⁻¹, where H = L·Lᵀ, so that H becomes I. Then
v_g = u_g − c, and B has c·v_g on its diagonal and −v_g·v_h elsewhere. No matrix is inverted for a
cluster: (I − H_g)⁻¹ is kept as I + Σ w·wᵀ, with at most one w for each of a binary fit's rows.

A cluster's *support* is the unknowns on which H_g is not 0. It is small if most terms are levels of
a factor. Whitening fills in those zeros, so `_SparseDeletion` undoes it to shorten the products.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import compress, count, repeat
from operator import mul

from purelr.linalg.columns import to_dense
from purelr.linalg.linear_solvers import cholesky, get_factor_columns, invert_factor
from purelr.linalg.matrix import LowerTriangle, Matrix, add_scaled, compute_pairwise_dots, dot, norm
from purelr.solver.hessian import Hessian, assemble_hessian
from purelr.solver.results import MIN_LEVERAGE_COMPLEMENT, JackknifeUncertainty, Optimum
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector

# A contrast of norm 1 depends on a null vector of norm 1 if their dot product exceeds this. It is
# above √MIN_LEVERAGE_COMPLEMENT, which bounds the error of a null vector.
MAX_NULL_COMPONENT = 1e-4
# ‖v_g‖² / c·v_g is about 1 / (1 − leverage). Up to this ratio, subtracting ‖v_g‖⁴ from a sum that
# includes it loses at most four digits of tr B².
MAX_VARIANCE_INFLATION = 100
# A multiplication on a support costs about as much as this many in `compute_pairwise_dots`.
SPARSE_COST_RATIO = 4


class _Deletion(NamedTuple):
    """The pseudo-inverse of I − H_g. On vectors orthogonal to `null_vectors` it is I + Σ w·wᵀ."""

    updates: list[Vector]  # the vectors w
    update_columns: Sequence[Vector]  # the transpose of `updates`
    null_vectors: list[Vector]  # an orthonormal basis of what only this cluster determines

    def multiply_updates(self, vector: Vector) -> list[float]:
        """Return Σ w·wᵀ·`vector`."""
        if not self.updates:
            return [0.0] * len(vector)
        return _multiply_rows(self.update_columns, _multiply_rows(self.updates, vector))


class _SparseDeletion:
    """The updates w of `deletion` before whitening: L·w, which is 0 outside `support`.

    `L` is the Cholesky factor of H, and `inverse_hessian` is H⁻¹.
    """

    def __init__(
        self,
        deletion: _Deletion,
        support: list[int],
        L: LowerTriangle,
        inverse_hessian: Sequence[Vector],
    ) -> None:
        self.support = support
        updates = deletion.updates or [[0.0] * len(L)]
        self._updates = [[dot(L[j], w[: j + 1]) for j in support] for w in updates]
        self._update_columns = list(zip(*self._updates))
        self.inverse_hessian_rows = _transpose_subset(inverse_hessian, support)

    def multiply_updates(self, direction: Vector) -> tuple[float, list[float]]:
        """Return c·v_g, and L·v_g on the support, for the contrast c with L⁻ᵀ·c = `direction`."""
        components = _multiply_rows(self._updates, [direction[j] for j in self.support])
        return dot(components, components), _multiply_rows(self._update_columns, components)


def compute_cluster_jackknife(
    optimum: Optimum, cluster_indices: Sequence[int]
) -> JackknifeUncertainty:
    """Return the CR3 standard errors, correlations and degrees of freedom at `optimum`.

    Row i belongs to the cluster `cluster_indices[i]`, and the clusters are numbered from 0. A
    coefficient that cannot be estimated without some one cluster has 0 degrees of freedom.
    """
    _, L = optimum.factorization
    whitening_rows = invert_factor(L)  # the rows of L⁻¹
    whitening_columns = list(zip(*whitening_rows))
    clusters = _ClusterDerivatives(optimum, cluster_indices)

    deletions = []
    supports = []
    steps = []  # (I − H_g)⁻¹·s_g, which approximates the change in the fit without cluster g
    for rows in clusters.rows_by_cluster:
        factors = clusters.factorize_hessian(rows)
        # A support has at least one index, so that no matrix on it loses its shape.
        support = list(compress(count(), map(any, zip(*factors)))) or [0]
        support_rows: Sequence[Vector] = whitening_rows
        if len(support) < len(L):
            support_rows = _transpose_subset(whitening_columns, support)
            factors = [[a[j] for j in support] for a in factors]
        deletion = _invert_complement([_multiply_rows(support_rows, a) for a in factors])
        score = _multiply_rows(whitening_rows, clusters.sum_scores(rows))
        deletions.append(deletion)
        supports.append(support)
        steps.append(add_scaled(score, 1.0, deletion.multiply_updates(score)))

    sparse_deletions = []
    if _is_sparse_faster(supports, len(L)):
        inverse_hessian = [_multiply_rows(whitening_columns, f) for f in whitening_columns]
        sparse_deletions = [
            _SparseDeletion(deletion, support, L, inverse_hessian)
            for deletion, support in zip(deletions, supports)
        ]

    null_vectors = [n for deletion in deletions for n in deletion.null_vectors]
    degrees_of_freedom = []
    for contrast in map(_normalize_vector, optimum.transform_to_theta(whitening_rows)):
        if any(abs(dot(contrast, n)) > MAX_NULL_COMPONENT for n in null_vectors):
            degrees_of_freedom.append(0.0)
            continue
        if sparse_deletions:
            direction = _multiply_rows(whitening_columns, contrast)
            diagonal, cross_sum = _summarize_sparse_products(direction, sparse_deletions)
        else:
            vectors = [deletion.multiply_updates(contrast) for deletion in deletions]  # the v_g
            diagonal = _multiply_rows(vectors, contrast)
            cross_sum = _sum_squared_cross_products(vectors, diagonal)
        degrees_of_freedom.append(_compute_degrees_of_freedom(diagonal, cross_sum))

    phi_steps = [_multiply_rows(whitening_columns, step) for step in steps]
    return JackknifeUncertainty(*optimum.summarize_covariance(phi_steps), degrees_of_freedom)


class _ClusterDerivatives:
    """Each cluster's part of the score and of the Hessian at `optimum`, before whitening."""

    def __init__(self, optimum: Optimum, cluster_indices: Sequence[int]) -> None:
        iterate, _ = optimum.factorization
        problem = iterate.problem
        U = problem.basis.U
        self._problem = problem
        self._U_rows = list(zip(*(to_dense(column, U.row_count) for column in U.columns)))
        self._residual_blocks = problem.split_blocks(iterate.residuals)
        self._curvatures_by_pair = Hessian(problem, iterate.scores).compute_pair_curvatures()
        self.rows_by_cluster: list[list[int]] = [[] for _ in range(max(cluster_indices) + 1)]
        for row_index, cluster_index in enumerate(cluster_indices):
            self.rows_by_cluster[cluster_index].append(row_index)

    def sum_scores(self, rows: list[int]) -> list[float]:
        """Return s_g for the cluster of `rows`."""
        columns = _transpose_subset(self._U_rows, rows)
        score = []
        for residuals in self._residual_blocks:
            score += _multiply_rows(columns, [residuals[i] for i in rows])
        return score

    def factorize_hessian(self, rows: list[int]) -> Sequence[Vector]:
        """Return vectors a with H_g = Σ a·aᵀ for the cluster of `rows`: at most one per unknown."""
        problem = self._problem
        if len(rows) * len(self._curvatures_by_pair) > problem.unknown_count:
            U = Matrix(_transpose_subset(self._U_rows, rows), len(rows))
            grams = {
                pair: U.compute_gram([curvatures[i] for i in rows])
                for pair, curvatures in self._curvatures_by_pair.items()
            }
            L = cholesky(assemble_hessian(grams, problem.tree))
            return [column for j, column in enumerate(get_factor_columns(L)) if column[j]]

        factors = []
        for (first_class, second_class), curvatures in self._curvatures_by_pair.items():
            # The derivative of the difference of the two classes' scores, for each block.
            signs = [
                (second_class in subtree) - (first_class in subtree)
                for subtree in problem.tree.subtrees
            ]
            for i in rows:
                scales = [sign * math.sqrt(curvatures[i]) for sign in signs]
                factors.append([scale * x for scale in scales for x in self._U_rows[i]])
        return factors


def _invert_complement(factors: Sequence[Vector]) -> _Deletion:
    """Return the pseudo-inverse of I − Σ a·aᵀ over `factors`, by Sherman–Morrison updates."""
    deletion = _Deletion(updates=[], update_columns=(), null_vectors=[])
    for a in factors:
        y = add_scaled(a, 1.0, deletion.multiply_updates(a))
        pivot = 1 - dot(a, y)
        # pivot / ‖y‖² is about the eigenvalue along y. Unlike the pivot alone, its rounding error
        # does not grow when an earlier pivot was small.
        if pivot > MIN_LEVERAGE_COMPLEMENT * dot(y, y):
            updates = [*deletion.updates, _scale_vector(y, 1 / math.sqrt(pivot))]
            deletion = _Deletion(updates, list(zip(*updates)), deletion.null_vectors)
        else:  # Skipping `a` leaves a generalized inverse.
            null_vector = _remove_components(y, deletion.null_vectors)
            deletion.null_vectors.append(_normalize_vector(null_vector))
    if not deletion.null_vectors:
        return deletion

    # The projection gives the pseudo-inverse, which does not depend on the order of the rows.
    updates = [_remove_components(w, deletion.null_vectors) for w in deletion.updates]
    return _Deletion(updates, list(zip(*updates)), deletion.null_vectors)


def _compute_degrees_of_freedom(diagonal: Vector, cross_sum: float) -> float:
    """Return (tr B)² / tr B² from B's `diagonal`, and `cross_sum` of its other entries' squares."""
    square_sum = dot(diagonal, diagonal) + cross_sum
    if not square_sum:
        return 0.0
    return max(1.0, math.fsum(diagonal) ** 2 / square_sum)  # Only rounding can give less than 1.


def _sum_squared_cross_products(vectors: Sequence[Vector], diagonal: Vector) -> float:
    """Return Σ (v_g·v_h)² over all g ≠ h of `vectors`, where `diagonal` holds each c·v_g.

    With g = h included, the sum is the squared norm of Σ v·vᵀ, which takes time linear in the
    number of clusters. Pairs are multiplied directly where that is faster, or more accurate.
    """
    has_few_clusters = len(vectors) <= len(vectors[0])
    direct_vectors = []
    pooled_vectors = []
    pooled_squared_norms = []
    for v, entry in zip(vectors, diagonal):
        squared_norm = dot(v, v)
        if has_few_clusters or squared_norm > MAX_VARIANCE_INFLATION * entry:
            direct_vectors.append(v)
        else:
            pooled_vectors.append(v)
            pooled_squared_norms.append(squared_norm)

    total = -dot(pooled_squared_norms, pooled_squared_norms)
    for row in compute_pairwise_dots(list(zip(*pooled_vectors))):
        total += 2 * dot(row, row) - row[-1] ** 2
    for v, row in zip(direct_vectors, compute_pairwise_dots(list(map(tuple, direct_vectors)))):
        products = row[:-1] + _multiply_rows(pooled_vectors, v)
        total += 2 * dot(products, products)
    return total


def _is_sparse_faster(supports: Sequence[list[int]], unknown_count: int) -> bool:
    """Return whether the products v_g·v_h cost less on `supports` than on all the unknowns."""
    dense_cost = unknown_count * min(len(supports), unknown_count)
    return SPARSE_COST_RATIO * sum(map(len, supports)) < dense_cost


def _summarize_sparse_products(
    direction: Vector, deletions: Sequence[_SparseDeletion]
) -> tuple[list[float], float]:
    """Return each c·v_g of `deletions`, and Σ (v_g·v_h)² over g ≠ h, if L⁻ᵀ·c is `direction`."""
    diagonal = []
    cross_sum = 0.0
    solution_columns: list[list[float]] = [[] for _ in direction]  # of L⁻ᵀ·v_h, for each h < g
    for deletion in deletions:
        entry, v = deletion.multiply_updates(direction)
        diagonal.append(entry)
        solutions = zip(*[solution_columns[j] for j in deletion.support])
        products = _multiply_rows(solutions, v)
        cross_sum += 2 * dot(products, products)
        for column, x in zip(solution_columns, _multiply_rows(deletion.inverse_hessian_rows, v)):
            column.append(x)
    return diagonal, cross_sum


def _transpose_subset(vectors: Sequence[Vector], indices: Sequence[int]) -> list[Vector]:
    """Return the transpose of the matrix that consists of the `vectors` at `indices`."""
    return list(zip(*[vectors[j] for j in indices]))


def _multiply_rows(rows: Iterable[Vector], vector: Vector) -> list[float]:
    """Return the dot product of each of `rows` with `vector`."""
    return list(map(dot, rows, repeat(vector)))


def _scale_vector(vector: Vector, scale: float) -> Vector:
    """Return `scale`·`vector`."""
    return list(map(mul, vector, repeat(scale)))


def _normalize_vector(vector: Vector) -> Vector:
    """Return `vector` divided by its norm."""
    vector_norm = norm(vector)
    return [x / vector_norm for x in vector]


def _remove_components(vector: Vector, unit_vectors: Sequence[Vector]) -> Vector:
    """Return the part of `vector` that is orthogonal to the orthonormal `unit_vectors`."""
    for unit_vector in unit_vectors:
        vector = add_scaled(vector, -dot(vector, unit_vector), unit_vector)
    return vector
