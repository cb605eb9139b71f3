"""The accuracy of binary fits, on ill-conditioned data and with each linear solver."""

import copy
import math
import random
from unittest import mock

import pytest
from helpers import HARD_TABLE_RESULTS, generate_sample, load_hard_table

import purelr
from purelr.solver import minimize_objective, newton
from purelr.solver.objective import Objective
from purelr.solver.problem import Problem


def match_relative(expected, tolerance=1e-10):
    """Return a matcher for `expected` with a relative `tolerance`, and no absolute one."""
    return pytest.approx(expected, rel=tolerance, abs=0)


def get_theta(model):
    return [model.intercept, *model.coefficients]


def fit_and_verify(X, y, **options):
    """Return the fitted model, after proving that it is optimal."""
    model = purelr.fit(X, y, **options)
    intercept = model.intercept if options.pop("intercept", True) else None
    result = purelr.verify(X, y, intercept, model.coefficients, tolerance=1e-9, **options)
    assert result.verdict == "optimal"
    return model


def generate_integer_sample(seed, row_count):
    """Return labels and two integer features, whose scaled sums are exact in floats."""
    X, y = generate_sample(seed, row_count, 2)
    return [[round(10 * x1), round(10 * x2)] for x1, x2 in X], y


@pytest.mark.parametrize("name", HARD_TABLE_RESULTS)
def test_fit_on_hard_table_matches_expected_result(name):
    X, y, weights = load_hard_table(name)
    expected = HARD_TABLE_RESULTS[name]
    if expected["outcome"] != "optimum":
        with pytest.raises(purelr.NoOptimum) as error:
            purelr.fit(X, y, weights=weights)
        assert error.value.reason == expected["outcome"]
        assert error.value.columns == expected.get("columns", [])
        return

    model = purelr.fit(X, y, expected["l2"], weights, weights_are="counts" if weights else None)
    assert model.intercept == match_relative(expected["intercept"])
    assert dict(zip(model.names, model.coefficients)) == match_relative(expected["coefficients"])
    if expected["l2"]:
        assert model.std_errors is None
    else:
        assert model.std_errors == match_relative(expected["std_errors"])

    # The log-likelihood uses z as `predict` computes it, with every term and partial sum rounded.
    term_bounds = [abs(b) * max(map(abs, X[term])) for term, b in expected["coefficients"].items()]
    total_weight = sum(weights) if weights else len(y)
    rounding_error = total_weight * len(term_bounds) * math.ulp(sum(term_bounds))
    assert model.log_likelihood == pytest.approx(
        expected["log_likelihood"], rel=1e-10, abs=rounding_error
    )


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**-40, 2.0**40, 2.0**600])
def test_fit_with_scaled_column_scales_only_its_coefficient(scale):
    X, y = generate_sample(0, 50, 2)
    reference = purelr.fit(X, y)
    model = purelr.fit([[x1 * scale, x2] for x1, x2 in X], y)
    beta1, beta2 = reference.coefficients
    assert model.coefficients == match_relative([beta1 / scale, beta2])
    assert model.std_errors["x1"] == match_relative(reference.std_errors["x1"] / scale)


@pytest.mark.parametrize("shift", [1e3, 1e9])
def test_fit_with_shifted_column_changes_only_intercept(shift):
    X, y = generate_sample(1, 50, 2)
    X = [[round(10 * x1), x2] for x1, x2 in X]
    reference = purelr.fit(X, y)
    model = purelr.fit([[x1 + shift, x2] for x1, x2 in X], y)
    assert model.coefficients == match_relative(reference.coefficients)
    expected_intercept = reference.intercept - shift * reference.coefficients[0]
    assert model.intercept == match_relative(expected_intercept)


@pytest.mark.parametrize(
    "shift, error_type, pattern",
    [(1e12, purelr.NotConverged, "Subtract"), (1e14, purelr.NoOptimum, "collinear")],
)
def test_fit_with_shift_beyond_float_precision_raises_error(shift, error_type, pattern):
    X, y = generate_sample(1, 50, 2)
    with pytest.raises(error_type, match=pattern):
        purelr.fit([[round(10 * x1) + shift, x2] for x1, x2 in X], y)


@pytest.mark.parametrize("bit_count", [10, 25])
def test_fit_with_nearly_collinear_columns_loses_no_precision(bit_count):
    X, y = generate_integer_sample(2, 60)
    scale = 2**bit_count
    reference = purelr.fit(X, y)
    model = purelr.fit([[x1, x1 + x2 / scale] for x1, x2 in X], y)
    assert model.coefficients[1] == match_relative(reference.coefficients[1] * scale)
    assert model.std_errors["x2"] == match_relative(reference.std_errors["x2"] * scale)


def test_optimum_beyond_float_precision_is_proved_while_fit_raises():
    X, y = generate_integer_sample(2, 60)
    scale = 2**38
    nearly_collinear_X = [[x1, x1 + x2 / scale] for x1, x2 in X]
    optimum = purelr.verify(nearly_collinear_X, y, 0, [0, 0]).optimum
    assert optimum["coefficients"]["x2"] == match_relative(purelr.fit(X, y).coefficients[1] * scale)
    with pytest.raises(purelr.NotConverged, match="cancel"):
        purelr.fit(nearly_collinear_X, y)


@pytest.mark.parametrize("overlap", [1e-3, 1e-9, 1e-13])
def test_fit_with_nearly_separated_classes_is_proved_optimal(overlap):
    column = [*range(1, 10), 10 + overlap, *range(10, 17)]
    fit_and_verify([[x] for x in column], [0] * 10 + [1] * 7)


@pytest.mark.parametrize("outlier", [1e4, -1e4, 1e15, -1e15, 1e28, -1e28])
def test_fit_with_extreme_outlier_is_proved_optimal(outlier):
    X, y = generate_sample(3, 30, 2)
    X[0][0] = outlier
    fit_and_verify(X, y)


@pytest.mark.parametrize("l2", [0, 0.1])
def test_fit_with_frequency_weights_matches_repeated_rows(l2):
    X, y = generate_sample(4, 30, 2)
    rng = random.Random(4)
    weights = [rng.randint(0, 4) for _ in y]
    row_indices = [i for i, weight in enumerate(weights) for _ in range(weight)]

    weighted = purelr.fit(X, y, l2, weights, weights_are="counts")
    repeated = purelr.fit([X[i] for i in row_indices], [y[i] for i in row_indices], l2)
    assert get_theta(weighted) == match_relative(get_theta(repeated))
    assert weighted.log_likelihood == match_relative(repeated.log_likelihood)
    if l2:
        assert weighted.std_errors is None
    else:
        assert weighted.std_errors == match_relative(repeated.std_errors)


@pytest.mark.parametrize("seed", range(25))
def test_fit_on_random_data_is_proved_optimal(seed):
    rng = random.Random(seed)
    X, y = generate_sample(seed, 80, rng.randint(1, 5))
    for j in range(len(X[0])):
        scale = 10 ** rng.uniform(-9, 9)
        shift = rng.choice([0, 0, 1e4])
        for row in X:
            row[j] = (row[j] + shift) * scale
    weights = rng.choice([None, [10 ** rng.uniform(-2, 2) for _ in y]])
    fit_and_verify(X, y, l2=rng.choice([0, 1e-6, 1]), weights=weights, intercept=rng.random() < 0.7)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_fit_with_subsample_warm_start_matches_cold_start(l2, monkeypatch):
    X, y = generate_sample(5, 3000, 5)
    X = [[*row, "abc"[i % 3], int(i % 500 < 4)] for i, row in enumerate(X)]
    warm_theta = get_theta(purelr.fit(X, y, l2))
    assert warm_theta == get_theta(purelr.fit(X, y, l2))  # The subsample is deterministic.
    monkeypatch.setattr(newton, "compute_initial_state", newton.NewtonState)
    assert warm_theta == match_relative(get_theta(purelr.fit(X, y, l2)))


@pytest.mark.parametrize("intercept", [True, False])
def test_fit_with_conjugate_gradients_matches_cholesky(intercept, monkeypatch):
    X, y = generate_sample(6, 25, 40)
    for row in X:
        row[0] = 1e5 + 100 * row[0]
        row[1:20] = [x if x > 1 else 0.0 for x in row[1:20]]
    expected = get_theta(purelr.fit(X, y, 0.01, intercept=intercept))
    monkeypatch.setattr(newton, "MAX_CHOLESKY_UNKNOWNS", 10)
    monkeypatch.setattr(newton, "MAX_FACTORIZED_UNKNOWNS", 10)
    model = fit_and_verify(X, y, l2=0.01, intercept=intercept)
    assert get_theta(model) == match_relative(expected, tolerance=1e-8)


def test_fit_with_slow_conjugate_gradients_falls_back_to_cholesky(monkeypatch):
    X, y = generate_sample(7, 30, 24)
    X = [[x * 3.0**j for j, x in enumerate(row)] for row in X]
    cholesky_step = mock.Mock(wraps=newton.compute_cholesky_step)
    monkeypatch.setattr(newton, "MAX_CHOLESKY_UNKNOWNS", 10)
    monkeypatch.setattr(newton, "compute_cholesky_step", cholesky_step)

    trace = []
    purelr.fit(X, y, l2=1e-6, trace=trace.append)
    assert 0 < cholesky_step.call_count < len(trace) - 1
    fit_and_verify(X, y, l2=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("class_count", [2, 3])
def test_fit_on_wide_data_with_mixed_scales_is_proved_optimal(intercept, class_count):
    rng = random.Random(class_count)
    log_means = [rng.gauss(4, 2) for _ in range(200)]
    counts = [[round(math.exp(mean + rng.gauss(0, 0.6))) for mean in log_means] for _ in range(11)]
    counts.append(counts[0])
    X = [[1e7 * rng.random(), *row] for row in counts]
    y = [i % class_count for i in range(12)]
    fit_and_verify(X, y, l2=0.1, intercept=intercept, multiclass=True, numeric=["x1"])


@pytest.mark.slow
def test_fit_with_sentinel_values_in_many_columns_is_proved_optimal():
    X, y = generate_sample(8, 300, 34, coefficient_scale=0.1)
    rng = random.Random(8)
    X = [[999999999 if rng.random() < 0.005 else x for x in row] for row in X]
    model = purelr.fit(X, y)
    assert purelr.verify(X, y, model.intercept, model.coefficients)


def test_minimize_objective_with_mutable_arguments_leaves_them_unchanged():
    X, y = generate_sample(9, 40, 3)
    columns = [list(column) for column in zip(*X)]
    objective = Objective(columns, y, weights=[2.0] * 40, offsets=[0.5] * 40)
    objective = objective.apply_penalties(l2=0.1, l1=0.01)
    initial_theta = [[0.1, 0.2, 0.3, 0.4]]
    original_arguments = copy.deepcopy((objective, initial_theta))

    (warm_theta,) = minimize_objective(objective, initial_theta).theta
    (cold_theta,) = minimize_objective(objective).theta
    assert warm_theta == match_relative(cold_theta)
    assert (objective, initial_theta) == original_arguments


def test_unpenalized_fit_with_too_many_terms_raises_input_error():
    X, y = generate_sample(7, 6, 501)
    with pytest.raises(purelr.InputError, match="501 terms are too many"):
        purelr.fit(X, y)


def test_fit_at_iteration_limit_raises_not_converged(monkeypatch):
    monkeypatch.setattr(newton, "MAX_NEWTON_STEPS", 2)
    with pytest.raises(purelr.NotConverged, match="in 2 iterations"):
        purelr.fit(*generate_sample(8, 50, 2))


def test_fit_with_noisy_residuals_raises_not_converged(monkeypatch):
    rng = random.Random(0)
    compute_residuals = Problem.compute_residuals

    def compute_noisy_residuals(problem, scores):
        return [residual + rng.gauss(0, 1e-6) for residual in compute_residuals(problem, scores)]

    monkeypatch.setattr(Problem, "compute_residuals", compute_noisy_residuals)
    with pytest.raises(purelr.NotConverged, match="rounding"):
        purelr.fit(*generate_sample(0, 60, 2))


def test_fit_with_C_matches_equivalent_l2():
    X, y = generate_sample(9, 40, 2)
    model = purelr.fit(X, y, C=0.5, weights=[2] * 40)
    assert get_theta(model) == match_relative(get_theta(purelr.fit(X, y, l2=1 / 40)))


def test_fit_without_features_returns_log_odds():
    assert purelr.fit([[]] * 4, [1, 1, 1, 0]).intercept == match_relative(math.log(3))


@pytest.mark.parametrize(
    "options", [{"l2": -1}, {"l2": math.nan}, {"l2": "x"}, {"C": 0}, {"l2": 1, "C": 1}]
)
def test_fit_with_invalid_penalty_raises_input_error(options):
    with pytest.raises(purelr.InputError):
        purelr.fit(*generate_sample(0, 20, 1), **options)
