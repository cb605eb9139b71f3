"""The proof checker: `python3 proof.py CERTIFICATE`.

The exit status is 0 if the model is proved optimal, 3 if another claim is proved, and 1 if nothing
is proved.

It imports nothing from purelr. A certificate holds the data, the objective, a claim, and a witness
from the solver. The witness is not trusted: a wrong one can make a proof fail, but never succeed.
docs/reference/certificate.md specifies the file format, and docs/theory/proofs.md derives the
proofs.

Start at `check_certificate`, which selects the proof:

    claim                   proved by
    optimal, not-optimal    `measure_distance`, which rests on the theorem in `compute_radius`
    separated               `check_separation`
    collinear               `check_collinearity`, and also `check_l1_tie` under an L1 penalty
    one-class               counting the distinct labels

Notation. The index i is a row, j a term, and k or l a class.

    n, K    the number of terms, not counting the intercept, and the number of classes
    xᵢ      row i, with the constant 1 as term 0 if there is an intercept
    θ       K lists of n + 1 coefficients. With two classes, those of class 0 are all 0.
    zᵢₖ     the score θₖ·xᵢ, plus the row's offset if k = 1
    pᵢₖ     exp(zᵢₖ) / Σₗ exp(zᵢₗ), which for two classes is the sigmoid
    wᵢ      row i's fraction of the total weight
    J(θ)    −Σᵢ wᵢ·log p(i, yᵢ) + Σₖⱼ (l2ⱼ/2)·θₖⱼ² + Σₖⱼ l1ⱼ·|θₖⱼ|, with no penalty on term 0
    θ̂, θ*   the witness's approximate optimum, and the true optimum
    H       the Hessian of J at θ̂. It defines the norm ‖v‖² = vᵀHv.
    dⱼ      a lower bound on the curvature along term j: ‖v‖² ≥ Σₖⱼ dⱼ·vₖⱼ² for every v
    |a|     the dual norm of a row or a gradient: |a|² = Σ aⱼ²/dⱼ, over the terms with dⱼ > 0

Rounding. Sums and products in the context EXACT are not rounded at all, and every z is computed
there. Every other operation, including exp and sqrt, is rounded to the nearest number with
`digits` significant digits. No result here takes 10¹⁰ roundings. So, with a margin, the error of
each result is less than

    slack × (the sum of the absolute values of its summands),   where slack = 10^(12 − digits).
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import lt, mul
from typing import NamedTuple, TypedDict

try:
    import decimal
    import json
    from decimal import Decimal, localcontext
except ModuleNotFoundError as error:  # Debian's python3-minimal has neither module.
    if __name__ == "__main__":
        sys.exit(f"NOT PROVED: the standard module {error.name} is missing from this Python.")
    raise

Vector = list[Decimal]
Matrix = list[Vector]

EXIT_NOT_OPTIMAL = 3

ZERO = Decimal(0)
ONE = Decimal(1)

# The relative residual up to which terms are collinear. R and spreadsheets save 15 digits, and
# sums lose a few more.
COLLINEARITY_TOLERANCE = Decimal("1e-12")
# Under L1, collinear terms tie if their penalties differ by at most this fraction.
TIE_TOLERANCE = Decimal("1e-9")
# The slack gives up this many digits: 10 for the number of roundings, and 2 as a margin.
SLACK_DIGITS = 12
# The margin covers products of rounding errors only if the slack is small. This makes it ≤ 10⁻⁸.
MIN_DIGITS = 20
# The argument of exp is computed with this many extra digits. `softmax` gives the reason.
EXP_GUARD_DIGITS = 20


class ProofError(Exception):
    """The certificate does not establish its claim."""


def require(condition: object, message: str) -> None:
    """Raise ProofError with `message` unless `condition` is true."""
    if not condition:
        raise ProofError(message)


def make_context(digits: int) -> decimal.Context:
    """Return a context that rounds to `digits` digits, with exponents up to about ±10¹⁸.

    Overflow, invalid operations and division by zero raise exceptions.
    """
    return decimal.Context(
        prec=digits,
        rounding=decimal.ROUND_HALF_EVEN,
        Emin=decimal.MIN_EMIN,
        Emax=decimal.MAX_EMAX,
        traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow],
    )


EXACT = make_context(decimal.MAX_PREC)


def dot(a: Iterable[Decimal], b: Iterable[Decimal]) -> Decimal:
    """Return the dot product of `a` and `b`, in the current context."""
    return sum(map(mul, a, b), ZERO)


def select_terms(vector: Vector, terms: Iterable[int]) -> Vector:
    """Return the entries of `vector` at the indices `terms`."""
    return [vector[j] for j in terms]


# The file format


class Witness(TypedDict, total=False):
    """The solver's untrusted input to the proof. Which keys it has depends on the claim."""

    digits: int  # The working precision.
    theta: list[list[str]]  # θ̂, shaped like the certificate's "coefficients".
    floor: list[str]  # Without L2: the curvature bounds d₀ … dₙ.
    rows: list[int]  # Without L2: the indices of some rows whose Hessian is above those bounds.
    direction: list[list[str]]  # For "separated": a direction, shaped like "coefficients".
    relation: list[float]  # For "collinear": the null vector c₀ … cₙ.


class Certificate(TypedDict, total=False):
    """The keys of the JSON file that this checker reads."""

    claim: str  # One of the values of `Verdict.claim`.

    classes: int  # K
    terms: int  # n
    intercept: bool
    rows: Sequence[Sequence[float]]  # The values of each row.
    row_terms: list[list[int]] | None  # For sparse rows: the term of each value, counted from 1.
    y: list[int]  # The class of each row, counted from 0.
    weights: list[float] | None  # None means that every weight is 1.
    offsets: list[float] | None  # None means that every offset is 0.

    l2: float
    l1: float
    standardize: bool
    penalty_scales: list[float] | None  # Optional. The scale of each term in the penalty.

    coefficients: Sequence[Sequence[float]]  # The model: one list [b, β₁ … βₙ], or K such lists.
    tolerance: float  # The model is optimal if its distance from θ* is less than this.

    certificate: Witness

    # These are optional. They are printed, and have no part in the proof.
    names: list[str]
    label: str | None
    class_names: Sequence[object]


# The data and the objective


class Row(NamedTuple):
    """One row of the data. Every term that is not in `terms` has the value 0."""

    terms: Sequence[int]  # Strictly increasing.
    x: Vector  # The value of each of `terms`.
    y: int
    weight: Decimal
    offset: Decimal


class Problem:
    """The rows and the penalty of `certificate`, which together define J.

    `to_decimal` converts each float in the rows. By default a float is its exact binary value.
    """

    def __init__(
        self,
        certificate: Certificate,
        to_decimal: Callable[[float], Decimal] = Decimal.from_float,
    ) -> None:
        self.to_decimal = to_decimal
        self.K = certificate["classes"]
        self.n = certificate["terms"]
        self.has_intercept = certificate["intercept"]

        self.X = certificate["rows"]
        self.y = certificate["y"]
        self.row_count = len(self.X)
        all_terms = list(range(1, self.n + 1))
        self.row_terms = certificate["row_terms"] or [all_terms] * self.row_count
        self.weights = certificate["weights"] or [1] * self.row_count
        self.offsets = certificate["offsets"] or [0] * self.row_count
        for values in (self.y, self.row_terms, self.weights, self.offsets):
            require(
                len(values) == self.row_count,
                "the lengths of rows, y, row_terms, weights and offsets differ",
            )
        for terms in certificate["row_terms"] or []:
            # 0 < first term < … < last term < n + 1
            require(
                all(map(lt, [0, *terms], [*terms, self.n + 1])),
                f"a list in row_terms is not strictly increasing within 1 to {self.n}",
            )
        require(set(self.y) <= set(range(self.K)), "a label in y is not a class index")
        require(min(self.weights) > 0, f"the weight {min(self.weights)} is not positive")

        self.l2 = Decimal.from_float(certificate["l2"])
        self.l1 = Decimal.from_float(certificate["l1"])
        require(min(self.l2, self.l1) >= 0, "a penalty is negative")
        if self.l1 or any(self.offsets):
            require(self.K == 2, f"l1 and offsets require two classes, got {self.K}")

        self.standardize = certificate["standardize"]
        self.scales = certificate.get("penalty_scales") or [1] * self.n
        require(len(self.scales) == self.n, "penalty_scales has the wrong length")
        for scale in self.scales:
            require(0 < scale < math.inf, f"the penalty scale {scale} is not positive and finite")
            require(scale == 1 or not self.standardize, "standardize excludes penalty_scales")

    def parse_row(self, i: int) -> Row:
        """Validate row `i`, and return it in decimals. No row is stored, to save memory."""
        terms = self.row_terms[i]
        x = self.X[i]
        require(len(x) == len(terms), f"rows[{i}] has the wrong length")
        require(
            all(map(math.isfinite, [*x, self.weights[i], self.offsets[i]])),
            f"a value, weight or offset in row {i} is not finite",
        )
        if self.has_intercept:
            terms = [0, *terms]
            x = [1, *x]
        return Row(
            terms=terms,
            x=list(map(self.to_decimal, x)),
            y=self.y[i],
            weight=self.to_decimal(self.weights[i]),
            offset=self.to_decimal(self.offsets[i]),
        )

    def iterate_rows(self) -> Iterator[Row]:
        """Yield every row, as `parse_row` returns it."""
        return map(self.parse_row, range(self.row_count))

    def parse_theta(self, coefficients: Sequence[Sequence[float | str | Decimal]]) -> Matrix:
        """Validate `coefficients`, or a direction of the same shape, and return them as K lists.

        For two classes the input is the single list [b, β₁ … βₙ], and class 0 gets zeros.
        """
        width = self.n + 1
        theta = [list(map(Decimal, values)) for values in coefficients]
        if self.K == 2:
            theta = [[ZERO] * width, *theta]
        require(len(theta) == self.K, "θ has the wrong shape: the number of lists is wrong")
        for theta_k in theta:
            require(len(theta_k) == width, f"θ has the wrong shape: expected {width} per list")
            require(all(value.is_finite() for value in theta_k), "θ is not finite")
            if not self.has_intercept:
                require(theta_k[0] == 0, f"there is no intercept, but θ begins with {theta_k[0]}")
        return theta

    def compute_variances(self) -> Vector:
        """Return the weighted variance of each term, or 1 for a constant term."""
        sums = [ZERO] * (self.n + 1)
        sums_of_squares = [ZERO] * (self.n + 1)
        # With the total weight W, the variance is (W·Σ weight·x² − (Σ weight·x)²) / W².
        # The numerator is exact, so its cancellation loses nothing.
        with localcontext(EXACT):
            total_weight = ZERO
            for row in self.iterate_rows():
                total_weight += row.weight
                for j, x in zip(row.terms, row.x):
                    weighted_x = row.weight * x
                    sums[j] += weighted_x
                    sums_of_squares[j] += weighted_x * x
            numerators = [
                total_weight * sum_of_squares - total * total
                for total, sum_of_squares in zip(sums, sums_of_squares)
            ]
        denominator = total_weight * total_weight
        variances = [numerator / denominator for numerator in numerators]
        return [variance if variance else ONE for variance in variances]

    def compute_penalties(self) -> tuple[Vector, Vector]:
        """Return the penalties l2ⱼ = l2·sⱼ² and l1ⱼ = l1·sⱼ of each term.

        The scale sⱼ is the term's standard deviation if `standardize` is set. Otherwise it is the
        term's entry in `penalty_scales`, which defaults to 1.
        """
        if self.standardize:
            squared_scales = self.compute_variances()
        else:
            squared_scales = [ONE, *(Decimal.from_float(scale) ** 2 for scale in self.scales)]
        squared_scales[0] = ZERO  # The intercept is not penalized.
        l2 = [self.l2 * squared_scale for squared_scale in squared_scales]
        l1 = [self.l1 * squared_scale.sqrt() for squared_scale in squared_scales]
        return l2, l1


def compute_products(row: Row, theta: Matrix) -> Vector:
    """Return the exact product θₖ·x of `theta` and `row`, for each class k."""
    products = []
    for theta_k in theta:
        product = ZERO
        if any(theta_k):
            for j, x in zip(row.terms, row.x):
                product = EXACT.fma(theta_k[j], x, product)  # θₖⱼ·xⱼ + product
        products.append(product)
    return products


def compute_scores(row: Row, theta: Matrix) -> Vector:
    """Return the exact scores z of `row` at `theta`."""
    z = compute_products(row, theta)
    z[1] = EXACT.add(z[1], row.offset)
    return z


# One pass over the rows at θ̂


class Point:
    """The point `theta` of `problem`, with the quantities that every row shares.

    Construct it inside a context from `make_context`, whose precision determines `slack`.
    """

    def __init__(self, problem: Problem, theta: Matrix) -> None:
        digits = decimal.getcontext().prec
        self.problem = problem
        self.theta = theta
        self.slack = Decimal(10) ** (SLACK_DIGITS - digits)
        self.guard_context = make_context(digits + EXP_GUARD_DIGITS)
        self.l2, self.l1 = problem.compute_penalties()
        self.total_weight = sum(map(problem.to_decimal, problem.weights), ZERO)

        # Adding the same vector to every θₖ changes no probability. So class 0 can be held fixed,
        # unless a penalty on all K classes distinguishes such points.
        if problem.K > 2 and problem.l2:
            self.free_classes = range(problem.K)
        else:
            self.free_classes = range(1, problem.K)


class RowSummary(NamedTuple):
    """Everything that the proof of an optimum needs from all the rows."""

    smooth_gradient: dict[int, Vector]  # Without the L1 penalty, indexed as [k][j].
    gradient: dict[int, Vector]  # The shortest subgradient, indexed as [k][j].
    max_squared_norm: Decimal  # The largest |xᵢ|², not counting term 0.
    max_pair_curvatures: Vector  # Under L2, for each class k, the largest wᵢ·pᵢ₀·pᵢₖ.
    max_abs_values: Vector  # Under L1, for each term j with dⱼ = 0, the largest |xᵢⱼ|.
    score_distance: Decimal  # The largest result of `compute_score_distance`.


def summarize_rows(point: Point, curvature_bounds: Vector, coefficients: Matrix) -> RowSummary:
    """Return the summary of the rows at `point`, in a single pass.

    `curvature_bounds` is d, and `coefficients` is the model whose distance is measured.
    """
    problem = point.problem
    reciprocals = invert_bounds(curvature_bounds)
    reciprocals[0] = ZERO  # Term 0 is the same in every row, so `compute_radius` adds it.

    smooth_gradient = {k: list(map(mul, point.l2, point.theta[k])) for k in point.free_classes}
    max_squared_norm = ZERO
    max_pair_curvatures = [ZERO] * problem.K
    max_abs_values = [ZERO] * len(curvature_bounds)
    score_distance = ZERO
    for row in problem.iterate_rows():
        w = row.weight / point.total_weight
        z = compute_scores(row, point.theta)
        p = softmax(z, point.guard_context)

        # ∂J/∂θₖⱼ = l2ⱼ·θₖⱼ + Σᵢ wᵢ·(pᵢₖ − [yᵢ = k])·xᵢⱼ
        for k, class_gradient in smooth_gradient.items():
            indicator = ONE if row.y == k else ZERO
            weighted_residual = w * (p[k] - indicator)
            for j, x in zip(row.terms, row.x):
                class_gradient[j] += weighted_residual * x

        squared_norm = compute_squared_norm(row.x, select_terms(reciprocals, row.terms))
        max_squared_norm = max(max_squared_norm, squared_norm)
        if problem.l2:  # Only `derive_intercept_bound` reads these.
            for k, p_k in enumerate(p):
                max_pair_curvatures[k] = max(max_pair_curvatures[k], w * p[0] * p_k)
        if problem.l1:  # Otherwise no term can be fixed, and `check_fixed_terms` fails anyway.
            for j, x in zip(row.terms, row.x):
                if not curvature_bounds[j]:
                    max_abs_values[j] = max(max_abs_values[j], abs(x))
        model_z = compute_scores(row, coefficients)
        score_distance = max(score_distance, compute_score_distance(model_z, z))

    gradient = {
        k: list(map(subgradient, class_gradient, point.l1, point.theta[k]))
        for k, class_gradient in smooth_gradient.items()
    }
    return RowSummary(
        smooth_gradient=smooth_gradient,
        gradient=gradient,
        max_squared_norm=max_squared_norm,
        max_pair_curvatures=max_pair_curvatures,
        max_abs_values=max_abs_values,
        score_distance=score_distance,
    )


def invert_bounds(curvature_bounds: Vector) -> Vector:
    """Return 1/dⱼ for each of `curvature_bounds`, or 0 for a term that is fixed by dⱼ = 0."""
    return [1 / bound if bound else ZERO for bound in curvature_bounds]


def compute_squared_norm(a: Vector, reciprocals: Iterable[Decimal]) -> Decimal:
    """Return the squared dual norm Σ aⱼ²/dⱼ of `a`, where `reciprocals` has each 1/dⱼ."""
    return dot(map(mul, a, a), reciprocals)


def softmax(z: Vector, guard_context: decimal.Context) -> Vector:
    """Return the probabilities for one row's scores `z`.

    exp multiplies the relative error of its argument by the argument's magnitude. That is under
    10¹⁹, or else exp underflows to 0. So the argument is computed in `guard_context`, which has
    20 extra digits.
    """
    max_score = max(z)
    exponentials = [guard_context.subtract(score, max_score).exp() for score in z]
    total = sum(exponentials)
    return [exponential / total for exponential in exponentials]


def subgradient(smooth_derivative: Decimal, l1: Decimal, coefficient: Decimal) -> Decimal:
    """Return `smooth_derivative` plus the derivative of the penalty `l1`·|`coefficient`|."""
    if coefficient:
        l1_derivative = l1.copy_sign(coefficient)
    else:
        # At 0, every value from −l1 to l1 is valid. Take the one that brings the sum nearest to 0.
        l1_derivative = max(-l1, min(-smooth_derivative, l1))
    return smooth_derivative + l1_derivative


# Lower bounds on the curvature: two ways to prove that ‖v‖² ≥ Σ dⱼ·vₖⱼ² for every v


def derive_intercept_bound(point: Point, summary: RowSummary) -> Decimal:
    """Return a bound d₀ that holds at `point` under L2, together with dⱼ = l2ⱼ/2 for j ≥ 1.

    `summary` was computed with those dⱼ. No Hessian is needed.

    The intercept of class 0 is held fixed. Let Δzₖ be the change that v makes in a row's score.

    1. A row's curvature is Σ w·pₖ·pₗ·(Δzₖ − Δzₗ)², summed over the pairs of classes.
    2. Each class k has a row with w·p₀·pₖ ≥ c. In that row, (Δzₖ − Δz₀)² ≤ ‖v‖²/c.
    3. The penalty gives Σ l2ⱼ·vₖⱼ² ≤ ‖v‖².
    4. So the part of Δzₖ − Δz₀ that is due to the penalized terms has a square of at most 2Q·‖v‖²,
       where Q ≥ Σ xⱼ²/l2ⱼ in every row.
    5. The remainder is the intercept vₖ₀. By steps 2 and 4, vₖ₀² ≤ 2·(1/c + 2Q)·‖v‖².
    6. Add 1/2 of inequality 3, and 1/(2K) of inequality 5 for each k ≥ 1. These fractions sum to
       less than 1, which leaves a margin for rounding.
    """
    c = min(summary.max_pair_curvatures[1:])  # Step 2.
    Q = summary.max_squared_norm / 2  # Step 4: Σ xⱼ²/l2ⱼ is half of Σ xⱼ²/dⱼ.
    intercept_curvature = 1 / (2 * (1 / c + 2 * Q))  # Step 5.
    return intercept_curvature / (2 * point.problem.K)  # Step 6.


def check_curvature_bounds(
    point: Point, row_indices: Iterable[int], curvature_bounds: Vector
) -> None:
    """Prove the witness's `curvature_bounds` at `point`, from the rows at `row_indices`.

    No row has negative curvature, so bounds that hold for a subset of the rows hold for all rows.
    A term whose bound is 0 is held fixed, and is left to `check_fixed_terms`.
    """
    problem = point.problem
    require(
        len(curvature_bounds) == problem.n + 1,
        "floor is malformed: expected one bound for the intercept and one for each term",
    )
    require(min(curvature_bounds) >= 0, "floor is malformed: a bound is negative")

    # A repeated index must not count its row twice, and an index out of range is ignored.
    distinct_indices = set(row_indices) & set(range(problem.row_count))
    free_terms = [j for j, bound in enumerate(curvature_bounds) if bound]
    unknowns = [(k, j) for k in point.free_classes for j in free_terms]
    H = compute_hessian(point, distinct_indices, unknowns)
    diagonal = [curvature_bounds[j] for _, j in unknowns]
    check_positive_definite(H, diagonal, point.slack)


def compute_hessian(
    point: Point, row_indices: Iterable[int], unknowns: list[tuple[int, int]]
) -> Matrix:
    """Return the lower triangle of the Hessian at `point` of the rows at `row_indices`.

    `unknowns` lists the free coefficients as (class, term) pairs, in increasing order, and H has
    one row and one column for each. If unknowns[a] is class k and a term with the value xₐ, and
    unknowns[b] is class l and a term with the value x_b, then each data row contributes

        H[a][b] += w·xₐ·pₖ·([k = l] − pₗ)·x_b
    """
    index_by_unknown = {unknown: a for a, unknown in enumerate(unknowns)}
    H = [[ZERO] * (a + 1) for a in range(len(unknowns))]
    for i in row_indices:
        row = point.problem.parse_row(i)
        w = row.weight / point.total_weight
        p = softmax(compute_scores(row, point.theta), point.guard_context)

        # One (index in H, class, value) for each unknown whose term this row lists.
        entries = [
            (index_by_unknown[k, j], k, x)
            for k in point.free_classes
            for j, x in zip(row.terms, row.x)
            if (k, j) in index_by_unknown
        ]
        for position, (a, class_a, x_a) in enumerate(entries):
            # factors[l] = w·xₐ·pₖ·([k = l] − pₗ), where k = class_a. For l = k, 1 − pₖ would
            # cancel. It equals the sum of the other classes' p, so their factors are summed.
            factors = [-w * x_a * p[class_a] * p_l for p_l in p]
            other_factors = factors[:class_a] + factors[class_a + 1 :]
            factors[class_a] = -sum(other_factors, ZERO)

            # The entries are in increasing order of index, so these are the ones with b ≤ a.
            for b, class_b, x_b in entries[: position + 1]:
                H[a][b] += factors[class_b] * x_b
    return H


def check_positive_definite(H: Matrix, diagonal: Vector, slack: Decimal) -> None:
    """Prove that `H` − diag(`diagonal`) is positive definite. `H` is a lower triangle.

    The Cholesky factorization finds an L for which L·Lᵀ is that matrix, or else meets a pivot that
    is not positive. Rounding is allowed for as follows, where N is the size of H.

    1. Each entry (a, b) of H and of L·Lᵀ has an error of less than `slack`·√(H[a][a]·H[b][b]).
    2. So by Cauchy–Schwarz, vᵀHv has an error of less than `slack`·N·Σ H[a][a]·v[a]².
    3. Multiplying the diagonal of H by 1 − `slack`·N subtracts exactly that amount from vᵀHv.
    """
    size = len(H)
    rounding_factor = 1 - slack * size
    L: Matrix = []
    for a in range(size):
        L_a: Vector = []  # Row a of L.
        for b in range(a):
            remainder = H[a][b] - dot(L[b][:b], L_a)
            L_a.append(remainder / L[b][b])
        shifted_diagonal = H[a][a] * rounding_factor - diagonal[a]
        pivot = shifted_diagonal - dot(L_a, L_a)
        require(pivot > 0, "the Hessian is not above the curvature bounds in floor")
        L_a.append(pivot.sqrt())
        L.append(L_a)


# The proof that an optimum exists near θ̂


def compute_radius(
    point: Point, summary: RowSummary, curvature_bounds: Vector
) -> tuple[Decimal, Decimal]:
    """Prove that J has a unique minimum θ* near `point`, and return (radius, R).

    Then ‖θ* − θ̂‖ ≤ radius, and from θ̂ to θ* no difference between two scores of a row changes by
    more than R·radius. The minimum is over the terms with dⱼ > 0, where d is `curvature_bounds`,
    which the caller has proved.

    Follow any ray θ̂ + t·v with ‖v‖ = 1. Primes are derivatives with respect to t, so J″(0) = 1.

    1. By Cauchy–Schwarz, each score zᵢₖ changes at a rate of at most |xᵢ|.
    2. So the range of a row's K rates is at most R = 2·max |xᵢ|.
    3. The row's loss″ and loss‴ are the second and third central moments of its rates under pᵢ.
    4. So |loss‴| ≤ R·loss″, and loss″(t) ≥ e^(−Rt)·loss″(0).
    5. The L2 penalty's curvature is constant, and the L1 penalty's derivative never decreases.
       So J″(t) ≥ e^(−Rt).
    6. By Cauchy–Schwarz, J′(0) ≥ −ν for any ν ≥ |gradient|.
    7. So J′(t) ≥ −ν + (1 − e^(−Rt))/R.
    8. If Rν ≤ ½, that is positive at t = 2ν, because 1 − e^(−s) > s/2 for 0 < s ≤ 1.
    9. J is strictly convex and increasing on every ray at t = 2ν, so its minimum is within 2ν.
    """
    problem = point.problem
    slack = point.slack
    reciprocals = invert_bounds(curvature_bounds)

    # Step 2. The factor 1 + slack covers the rounding of the norm, whose summands are positive.
    max_squared_norm = summary.max_squared_norm
    if problem.has_intercept:
        max_squared_norm += reciprocals[0]
    R = 2 * max_squared_norm.sqrt() * (1 + slack)

    # Step 6. g is the computed gradient, over all the free classes.
    squared_gradient_norm = ZERO
    for class_gradient in summary.gradient.values():
        squared_gradient_norm += compute_squared_norm(class_gradient, reciprocals)
    gradient_norm = squared_gradient_norm.sqrt()

    # ν must bound the true gradient, so it includes the rounding error of g. Each entry of g has an
    # error below slack times the sum of its summands' absolute values. In class k, those sums form
    # a vector with two parts:
    #
    #   a. The rows' summands are wᵢ·(pᵢₖ − [yᵢ = k])·xᵢ. The weights sum to 1 and each residual is
    #      within ±1, so this part has a norm of at most max |xᵢ| ≤ R/2.
    #   b. The penalty's summands equal gₖ minus the rows' sum, so this part has a norm of at most
    #      |gₖ| + R/2.
    #
    # So the error is below slack·(|gₖ| + R) in class k, and below slack·(|g| + K·R) in all classes
    # together. Adding that to |g| gives:
    nu = gradient_norm * (1 + slack) + slack * problem.K * R

    # Steps 8 and 9.
    require(R * nu <= Decimal("0.5"), f"θ̂ is not near enough to an optimum: R·ν = {R * nu:.3g}")
    radius = 2 * nu
    return radius, R


def check_fixed_terms(
    point: Point,
    summary: RowSummary,
    curvature_bounds: Vector,
    max_score_change: Decimal,
    tie_tolerance: Decimal,
) -> None:
    """Prove that it is optimal to leave at 0 each term whose entry in `curvature_bounds` is 0.

    `compute_radius` holds those terms fixed. Its θ* is also the minimum over all terms if each of
    them is 0 and, at θ*, has a smooth derivative of magnitude less than l1ⱼ. `tie_tolerance`
    relaxes that limit by a fraction of l1ⱼ.

    From `point` to θ*, no probability changes by more than `max_score_change`. So the derivative
    for term j changes by at most max |xᵢⱼ| times that.

    Only class 1 is read. More classes have no L1 penalty, so there any fixed term fails.
    """
    fixed_terms = [j for j, bound in enumerate(curvature_bounds) if not bound]
    if not point.problem.has_intercept:
        fixed_terms = [j for j in fixed_terms if j != 0]  # Term 0 is then not in the model.

    for j in fixed_terms:
        message = f"term {j} is not proved to be 0"
        require(point.theta[1][j] == 0, message)
        # The slack covers the rounding of the derivative here, and of l1ⱼ in the limit.
        max_derivative_change = summary.max_abs_values[j] * (max_score_change + point.slack)
        max_derivative = abs(summary.smooth_gradient[1][j]) + max_derivative_change
        limit = point.l1[j] * (1 + tie_tolerance - point.slack)
        require(max_derivative < limit, message)


def prove_optimum(
    point: Point, witness: Witness, coefficients: Matrix, tie_tolerance: Decimal = ZERO
) -> tuple[Decimal, RowSummary]:
    """Prove from `witness` that an optimum θ* exists, and bound its distance from `point`.

    Return a bound on each of the three parts in `compute_distance`, and the summary of the rows for
    the model `coefficients`. `tie_tolerance` is passed to `check_fixed_terms`.
    """
    if point.problem.l2:
        curvature_bounds = [l2 / 2 for l2 in point.l2]
        summary = summarize_rows(point, curvature_bounds, coefficients)
        if point.problem.has_intercept:
            curvature_bounds[0] = derive_intercept_bound(point, summary)
    else:
        curvature_bounds = list(map(Decimal, witness["floor"]))
        check_curvature_bounds(point, witness["rows"], curvature_bounds)
        summary = summarize_rows(point, curvature_bounds, coefficients)

    # Let v = θ* − θ̂. This proves that ‖v‖ ≤ radius.
    radius, R = compute_radius(point, summary, curvature_bounds)

    # The score part. A difference between two scores changes at a rate of at most R.
    score_bound = R * radius
    check_fixed_terms(point, summary, curvature_bounds, score_bound, tie_tolerance)

    # The L2 part. The penalty is one summand of H, so Σ l2ⱼ·vₖⱼ² ≤ ‖v‖² ≤ radius².
    l2_bound = radius

    # The L1 part. dⱼ·vⱼ² ≤ ‖v‖² gives |vⱼ| ≤ radius/√dⱼ, so Σ l1ⱼ·|vⱼ| ≤ radius·Σ l1ⱼ/√dⱼ.
    # A fixed term has vⱼ = 0.
    l1_per_radius = ZERO
    for l1, curvature_bound in zip(point.l1, curvature_bounds):
        if curvature_bound:
            l1_per_radius += l1 / curvature_bound.sqrt()
    l1_bound = radius * l1_per_radius

    return max(score_bound, l2_bound, l1_bound), summary


# The distance of a model from the optimum


def compute_score_distance(z: Vector, reference_z: Vector) -> Decimal:
    """Return the largest |z − ẑ| / max(1, |ẑ|) in one row, where ẑ is `reference_z`.

    With two classes z is the log-odds. With more, it is each score minus the row's mean score,
    because a shift of all the scores changes no probability.
    """
    K = len(z)
    if K == 2:
        return abs(EXACT.subtract(z[1], reference_z[1])) / max(ONE, abs(reference_z[1]))

    # Every centered score, and the 1, is multiplied by K, which avoids an inexact division.
    with localcontext(EXACT):
        total = sum(z)
        reference_total = sum(reference_z)
        references = [K * score - reference_total for score in reference_z]
        differences = [K * score - total - reference for score, reference in zip(z, references)]
    return max(
        abs(difference) / max(Decimal(K), abs(reference))
        for difference, reference in zip(differences, references)
    )


def compute_distance(point: Point, coefficients: Matrix, score_part: Decimal) -> Decimal:
    """Return the distance of θ = `coefficients` from θ̂ = `point`: the largest of three parts.

    score part   the largest result of `compute_score_distance` in any row
    L2 part      √Σ l2ⱼ·(θₖⱼ − θ̂ₖⱼ)²
    L1 part      Σ l1ⱼ·|θₖⱼ − θ̂ₖⱼ|
    """
    squared_l2_part = ZERO
    l1_part = ZERO
    for model_k, reference_k in zip(coefficients, point.theta):
        differences = map(EXACT.subtract, model_k, reference_k)
        for l2, l1, difference in zip(point.l2, point.l1, differences):
            squared_l2_part += l2 * difference * difference
            l1_part += l1 * abs(difference)
    return max(score_part, squared_l2_part.sqrt(), l1_part)


def measure_distance(
    problem: Problem, witness: Witness, coefficients: Matrix
) -> tuple[Decimal, Decimal, RowSummary]:
    """Return the distance of `coefficients` from the optimum, its maximum error, and the summary.

    The distance is measured from the θ̂ in `witness`, so its error comes from θ̂ ≠ θ* and rounding.
    """
    point = Point(problem, problem.parse_theta(witness["theta"]))
    optimum_error, summary = prove_optimum(point, witness, coefficients)
    distance = compute_distance(point, coefficients, summary.score_distance)
    # Changing ẑ by e changes the ratio |z − ẑ| / max(1, |ẑ|) by at most e·(1 + that ratio).
    # The first slack covers the rounding of the distance, and the second that of this bound.
    distance_error = (optimum_error + point.slack) * (1 + distance) * (1 + point.slack)
    return distance, distance_error, summary


# The proofs that there is no unique optimum


def check_separation(problem: Problem, direction: Matrix) -> None:
    """Prove that `problem` has no minimum, because J decreases along `direction` from any point.

    That holds if, along `direction`, the score of each row's class grows at least as fast as the
    row's other scores, and in some row strictly faster than one of them.
    """
    require(not (problem.l2 or problem.l1), "with a penalty, J cannot decrease indefinitely")
    has_improving_row = False
    for i, row in enumerate(problem.iterate_rows()):
        rates = compute_products(row, direction)
        label_rate = rates[row.y]
        require(label_rate == max(rates), f"row {i} violates the separating direction")
        if label_rate > min(rates):
            has_improving_row = True
    require(has_improving_row, "the direction improves no row")


def check_collinearity(problem: Problem, null_vector: Vector) -> None:
    """Prove that adding c = `null_vector` to θ changes the scores of `problem` only by rounding.

    That is, |Σ cⱼ·xᵢⱼ| ≤ 10⁻¹²·Σ |cⱼ·xᵢⱼ| in every row, and c involves a term besides term 0.
    """
    require(not problem.l2, "with an L2 penalty, the optimum is unique")
    require(len(null_vector) == problem.n + 1, "relation has the wrong length")
    require(all(entry.is_finite() for entry in null_vector), "relation is not finite")
    require(any(null_vector[1:]), "relation is 0 for every term")
    with localcontext(EXACT):
        for i, row in enumerate(problem.iterate_rows()):
            products = list(map(mul, row.x, select_terms(null_vector, row.terms)))
            residual = abs(sum(products))
            magnitude = sum(map(abs, products))
            require(residual <= COLLINEARITY_TOLERANCE * magnitude, f"row {i} violates relation")


def check_l1_tie(problem: Problem, witness: Witness, null_vector: Vector) -> None:
    """Prove that `problem` has more than one optimum in spite of its L1 penalty.

    Collinearity is not enough. If x₂ = 2·x₁, the penalty prefers x₂, which needs half the
    coefficient, and the optimum is unique. If x₂ = x₁, the terms tie. The proof has three steps,
    of which the first two hold to within TIE_TOLERANCE.

    1. The θ̂ in `witness` is an optimum.
    2. A short step from θ̂ along c = `null_vector` does not increase the L1 penalty.
    3. `check_collinearity` has shown that the step changes no score, and hence no loss. So it does
       not increase J, and it ends at a second optimum.
    """
    # Step 1. In a tie, a term that is fixed at 0 has a derivative of magnitude exactly l1ⱼ, so
    # the strict limit in `check_fixed_terms` has to be relaxed.
    point = Point(problem, problem.parse_theta(witness["theta"]))
    optimum_error, _ = prove_optimum(point, witness, point.theta, tie_tolerance=TIE_TOLERANCE)
    require(optimum_error <= TIE_TOLERANCE, "θ̂ is not near enough to an optimum to prove a tie")

    # Step 2. Sum the derivatives of l1ⱼ·|θ̂ⱼ + t·cⱼ| as t increases from 0. L1 implies two
    # classes, so the coefficients are those of class 1.
    penalty_derivative = ZERO
    magnitude = ZERO
    for l1, coefficient, step in zip(point.l1, point.theta[1], null_vector):
        rate = l1 * step
        if coefficient > 0:
            penalty_derivative += rate
        elif coefficient < 0:
            penalty_derivative -= rate
        else:
            penalty_derivative += abs(rate)  # Leaving 0 in either direction adds to the penalty.
        magnitude += abs(rate)
    require(penalty_derivative <= TIE_TOLERANCE * magnitude, "relation increases the L1 penalty")


# The verdict


class Verdict(NamedTuple):
    """What a certificate proves. Only "optimal" and "not-optimal" have the last three fields."""

    claim: str  # "optimal", "not-optimal", "separated", "collinear" or "one-class"
    distance: Decimal | None = None
    error: Decimal | None = None  # The true distance is within this of `distance`.
    gradient: dict[int, Vector] | None = None  # At θ̂. With it, a solver can improve its witness.


def to_shortest_decimal(value: float) -> Decimal:
    """Return the shortest decimal that rounds to `value`, such as exactly 1/10 for 0.1."""
    return Decimal(repr(value))


def check_certificate(certificate: Certificate) -> Verdict:
    """Return the verdict that `certificate` proves, or raise ProofError.

    The "claim" key is not read here: `main` compares it with the verdict.
    """
    witness = certificate["certificate"]
    digits = witness["digits"]
    require(digits >= MIN_DIGITS, f"the proof requires at least {MIN_DIGITS} digits, got {digits}")
    tolerance = certificate["tolerance"]
    require(0 < tolerance < 1, f"tolerance must be between 0 and 1, got {tolerance}")

    with localcontext(make_context(digits)):
        if len(set(certificate["y"])) == 1:
            return Verdict("one-class")

        if "direction" in witness:
            # Separation is decided on the numbers as they were typed, so 0.1 + 0.2 equals 0.3.
            decimal_problem = Problem(certificate, to_shortest_decimal)
            direction = decimal_problem.parse_theta(witness["direction"])
            check_separation(decimal_problem, direction)
            return Verdict("separated")

        problem = Problem(certificate)
        if "relation" in witness:
            null_vector = list(map(Decimal, witness["relation"]))
            check_collinearity(problem, null_vector)
            if problem.l1:
                check_l1_tie(problem, witness, null_vector)
            return Verdict("collinear")

        coefficients = problem.parse_theta(certificate["coefficients"])
        distance, error, summary = measure_distance(problem, witness, coefficients)
        require(
            abs(distance - Decimal(tolerance)) > error,
            f"the distance {distance:.3g} +/- {error:.1g} is too near the tolerance to decide",
        )
        claim = "optimal" if distance < Decimal(tolerance) else "not-optimal"
        return Verdict(claim, distance, error, summary.gradient)


def format_verdict(certificate: Certificate, verdict: Verdict) -> str:
    """Return a description of `verdict`, and of the problem in `certificate` that it applies to.

    Values from the file are printed as ASCII JSON, so that none can forge a line of the output.
    """
    escape = json.dumps
    term_names = certificate.get("names")
    if term_names is not None:
        require(len(term_names) == certificate["terms"], "the names do not match the terms")

    lines = [f"Proved: {verdict.claim}."]
    if verdict.distance is not None:
        lines.append(f"The distance is {verdict.distance:.3g} +/- {verdict.error:.1g}.")
        lines.append(f"The tolerance is {escape(certificate['tolerance'])}.")
        lines.append(f"Coefficients: {escape(certificate['coefficients'])}.")

    lines.append(f"Rows: {len(certificate['rows'])}. Label: {escape(certificate.get('label'))}.")
    lines.append(
        f"Terms: {escape(certificate['terms'])}, named {escape(term_names)}. "
        f"Intercept: {bool(certificate['intercept'])}."
    )
    class_names = certificate.get("class_names")
    lines.append(f"Classes: {escape(certificate['classes'])}, named {escape(class_names)}.")
    lines.append(
        f"Penalty: l2 = {escape(certificate['l2'])}, l1 = {escape(certificate['l1'])}. "
        f"On standardized terms: {bool(certificate['standardize'])}."
    )
    if certificate.get("penalty_scales"):
        lines.append(f"Penalty scales: {escape(certificate['penalty_scales'])}.")

    weights = certificate["weights"]
    offsets = certificate["offsets"]
    weights_summary = f"{math.fsum(weights)} in total" if weights else "none"
    offsets_summary = "present" if offsets and any(offsets) else "none"
    lines.append(f"Weights: {weights_summary}. Offsets: {offsets_summary}.")
    return "\n".join(lines)


def main(certificate_path: str) -> None:
    """Print what the file at `certificate_path` proves. Return only if that is "optimal"."""
    try:
        with open(certificate_path, encoding="utf-8") as file:
            certificate: Certificate = json.load(file)
        verdict = check_certificate(certificate)
        claim = certificate["claim"]
        require(verdict.claim == claim, f"the verdict is {verdict.claim}, but claim is {claim}")
        verdict_text = format_verdict(certificate, verdict)
    except (ProofError, OSError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        # repr escapes any control character that a message took from the file.
        sys.exit(f"NOT PROVED: {error!r}")
    print(verdict_text)
    if verdict.claim != "optimal":
        sys.exit(EXIT_NOT_OPTIMAL)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python3 proof.py CERTIFICATE")
    main(sys.argv[1])
