"""Tests of core.py against 60-digit arithmetic, finite differences and the solver."""

import math
import random
from decimal import Decimal, localcontext
from functools import partial

import pytest
from helpers import generate_sample

import purelr
from purelr import InputError, core, vectors
from purelr.oracle import check_gradient

UNIT_ROUNDOFF = 2.0**-53
SEED_COUNT = 20
PROBLEM_TYPES = ["ordinary", "saturated", "badly scaled", "one row", "one column"]


@pytest.fixture(autouse=True)
def decimal_precision():
    with localcontext() as context:
        context.prec = 60
        yield


def compute_exact_sigmoid(z):
    return 1 / (1 + (-Decimal(z)).exp())


def compute_exact_log_sigmoid(z):
    odds = (-abs(Decimal(z))).exp()
    # For tiny odds, 1 + odds would lose their digits, so the Taylor series is used.
    log1p_odds = odds - odds * odds / 2 if odds < 1e-25 else (1 + odds).ln()
    return min(Decimal(z), 0) - log1p_odds


def compute_ulp_error(actual, expected):
    return abs(Decimal(actual) - expected) / Decimal(math.ulp(float(expected)))


def generate_scores():
    """Return values of z of both signs, including those where exp overflows or underflows."""
    rng = random.Random(0)
    magnitudes = [0.0, 5e-324, 1e-17, 36.7, 40.0, 708.0, 710.0, 744.0, 746.0, 1000.0, 1e5]
    magnitudes += [10 ** rng.uniform(-6, 2.9) for _ in range(400)]
    return magnitudes + [-z for z in magnitudes]


def generate_problem(problem_type, seed):
    """Return random (theta, X, y) for one of PROBLEM_TYPES."""
    rng = random.Random(f"{problem_type} {seed}")
    m = 1 if problem_type == "one row" else rng.randint(2, 30)
    n = 1 if problem_type == "one column" else rng.randint(2, 6)
    scales = [1] * n
    if problem_type == "badly scaled":
        scales = [10 ** rng.uniform(-8, 8) for _ in range(n)]
    theta_scale = 100 if problem_type == "saturated" else 1
    X = [[rng.gauss(0, scale) for scale in scales] for _ in range(m)]
    theta = [rng.gauss(0, theta_scale) / scale for scale in scales]
    y = [rng.randint(0, 1) for _ in range(m)]
    return theta, X, y


@pytest.mark.parametrize("problem_type", PROBLEM_TYPES)
def test_gradient_matches_finite_differences(problem_type):
    for seed in range(SEED_COUNT):
        theta, X, y = generate_problem(problem_type, seed)
        log_likelihood = partial(core.log_likelihood, X=X, y=y)
        check_gradient(log_likelihood, partial(core.gradient, X=X, y=y), theta)


@pytest.mark.parametrize("problem_type", PROBLEM_TYPES)
def test_finite_differences_detect_gradient_error_of_one_in_a_million(problem_type):
    for seed in range(SEED_COUNT):
        theta, X, y = generate_problem(problem_type, seed)
        gradient = core.gradient(theta, X, y)
        gradient[-1] += 1e-6 * sum(abs(row[-1]) for row in X)
        with pytest.raises(AssertionError, match=rf"\[{len(theta) - 1}\] is"):
            check_gradient(partial(core.log_likelihood, X=X, y=y), lambda _, g=gradient: g, theta)


def check_hessian_row(row, k, theta, X, y):
    """Assert that `row` is the gradient of the log-likelihood's partial derivative `k`."""
    check_gradient(lambda point: core.gradient(point, X, y)[k], lambda _: row, theta)


@pytest.mark.parametrize("problem_type", PROBLEM_TYPES)
def test_hessian_matches_finite_differences(problem_type):
    for seed in range(SEED_COUNT // 4):
        theta, X, y = generate_problem(problem_type, seed)
        hessian = core.hessian(theta, X)
        for k, row in enumerate(hessian):
            check_hessian_row(row, k, theta, X, y)
        hessian[-1][0] += 1e-6 * sum(abs(row[-1] * row[0]) for row in X)
        with pytest.raises(AssertionError):
            check_hessian_row(hessian[-1], -1, theta, X, y)


def test_solve_linear_with_tiny_first_pivot_is_accurate():
    rng = random.Random(0)
    for n in range(1, 8):
        A = [[rng.gauss(0, 1) for _ in range(n)] for _ in range(n)]
        A[0][0] = 1e-20
        x = list(range(1, n + 1))
        b = vectors.multiply_vector(A, x)
        assert vectors.solve_linear(A, b) == pytest.approx(x, rel=1e-10)


@pytest.mark.parametrize("A", [[[1, 2], [2, 4]], [[1, 2]], [[1], [2]]])
def test_solve_linear_with_singular_or_nonsquare_matrix_raises(A):
    with pytest.raises(InputError):
        vectors.solve_linear(A, [1, 1])


@pytest.mark.parametrize("seed", range(20))
def test_fit_matches_core_newton(seed):
    rng = random.Random(seed)
    X, y = generate_sample(seed, rng.choice([80, 300]), rng.randint(1, 6))
    transforms = [(rng.uniform(-3, 3), 10 ** rng.uniform(-3, 3)) for _ in X[0]]
    X = [[(x + shift) * scale for x, (shift, scale) in zip(row, transforms)] for row in X]
    model = purelr.fit(X, y)

    design = [[1.0, *row] for row in X]
    theta = core.newton([0.0] * len(design[0]), design, y, 10)
    assert [model.intercept, *model.coefficients] == pytest.approx(theta, rel=1e-10, abs=0)

    H = core.hessian(theta, design)
    for j, std_error in enumerate(model.std_errors.values()):
        unit_vector = [1 if k == j else 0 for k in range(len(H))]
        variance = -vectors.solve_linear(H, unit_vector)[j]
        assert std_error == pytest.approx(math.sqrt(variance), rel=1e-10)


def test_newton_converges_quadratically():
    X = [[1.0]] * 4
    y = [1, 1, 1, 0]
    errors = [abs(core.newton([0.0], X, y, steps)[0] - math.log(3)) for steps in range(5)]
    assert all(0 < after < before**2 for before, after in zip(errors, errors[1:]))


def test_newton_from_distant_start_diverges():
    """From θ = 3, each step ends further from the optimum, which is 0."""
    errors = [abs(core.newton([3.0], [[1.0], [1.0]], [0, 1], steps)[0]) for steps in range(3)]
    assert errors[0] < errors[1] < 100 < errors[2]


def test_sigmoid_is_within_4_ulps():
    for z in generate_scores():
        assert compute_ulp_error(core.sigmoid(z), compute_exact_sigmoid(z)) <= 4
    assert core.sigmoid(-1.7e308) == 0
    assert core.sigmoid(1.7e308) == 1


def test_log_sigmoid_is_within_4_ulps():
    for z in generate_scores():
        assert compute_ulp_error(core.log_sigmoid(z), compute_exact_log_sigmoid(z)) <= 4
    assert core.log_sigmoid(-1.7e308) == -1.7e308
    assert core.log_sigmoid(1.7e308) == 0


def test_logit_is_within_4_ulps():
    for p in {core.sigmoid(z) for z in generate_scores()} - {0, 1}:
        expected = (Decimal(p) / (1 - Decimal(p))).ln()
        assert compute_ulp_error(core.logit(p), expected) <= 4


def test_residual_and_curvature_are_accurate_at_extreme_scores():
    for z in generate_scores():
        p = compute_exact_sigmoid(z)
        complement = compute_exact_sigmoid(-z)
        assert compute_ulp_error(core.residual(z, 1), complement) <= 4
        assert compute_ulp_error(core.residual(z, 0), -p) <= 4
        assert compute_ulp_error(core.curvature(z), p * complement) <= 6


@pytest.mark.parametrize("problem_type", PROBLEM_TYPES)
def test_log_likelihood_matches_decimal(problem_type):
    for seed in range(10):
        theta, X, y = generate_problem(problem_type, seed)
        expected = 0
        score_error = 0  # The effect of rounding each z, in units of UNIT_ROUNDOFF.
        for row, label in zip(X, y):
            sign = 1 if label else -1
            products = [Decimal(t) * Decimal(x) * sign for t, x in zip(theta, row)]
            margin = sum(products)
            expected += compute_exact_log_sigmoid(margin)
            score_error += len(theta) * sum(map(abs, products)) * compute_exact_sigmoid(-margin)
        error = abs(Decimal(core.log_likelihood(theta, X, y)) - expected)
        assert error <= Decimal(UNIT_ROUNDOFF) * (score_error + 9 * abs(expected))


def test_classify_on_decision_boundary_returns_0():
    assert core.classify([1, -1], [[2, 2], [2, 1], [1, 2]]) == [0, 1, 0]


def test_cost_is_convex_and_squared_error_is_not():
    rng = random.Random(1)
    for seed in range(100):
        start, X, y = generate_problem("ordinary", seed)
        end = [rng.gauss(0, 3) for _ in start]
        midpoint = [(a + b) / 2 for a, b in zip(start, end)]
        assert core.cost(midpoint, X, y) < (core.cost(start, X, y) + core.cost(end, X, y)) / 2
    left, middle, right = ((1 - core.sigmoid(z)) ** 2 for z in (-6, -3, 0))
    assert middle > (left + right) / 2


def test_gradient_step_scales_with_row_count():
    theta, X, y = generate_problem("ordinary", 0)
    with_duplicated_rows = core.gradient_step(theta, X + X, y + y, alpha=0.035)
    expected = core.gradient_step(theta, X, y, alpha=0.07)
    assert with_duplicated_rows == pytest.approx(expected, rel=1e-13)


def test_gradient_ascent_on_separable_rows_diverges():
    def compute_coefficient(steps):
        return core.gradient_ascent([0.0], [[-1.0], [1.0]], [0, 1], alpha=1.0, steps=steps)[0]

    assert compute_coefficient(0) == 0
    assert compute_coefficient(1) == 1
    growth = compute_coefficient(1000) - compute_coefficient(100)
    assert growth == pytest.approx(math.log(10), abs=0.02)


@pytest.mark.parametrize("function", [core.log_likelihood, core.cost, core.gradient])
@pytest.mark.parametrize(
    "theta, X, y",
    [
        ([1], [[1, 2]], [1]),
        ([1, 2], [[1, 2], [1]], [1, 0]),
        ([1], [[1], [2]], [1]),
        ([1], [[1]], [1, 0]),
        ([1], [[1], [2]], [1, -1]),
        ([1], [], []),
    ],
)
def test_mismatched_shapes_or_invalid_labels_raise(function, theta, X, y):
    with pytest.raises(InputError):
        function(theta, X, y)
