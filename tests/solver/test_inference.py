"""Inference at an optimum and by refitting, compared with separate fits and textbook formulas."""

import math
import random
from unittest import mock

import pytest
from helpers import generate_sample

import purelr
from purelr import core, softmax, vectors
from purelr.linalg.matrix import Matrix
from purelr.solver import WarmStart, fit_firth, minimize_objective
from purelr.solver.objective import Objective
from purelr.training import likelihood_ratio
from purelr.training.likelihood_ratio import compute_profile_intervals, run_likelihood_ratio_tests

CHI2_95TH_PERCENTILE = 3.841458820694124  # with one degree of freedom
ROW_TRANSFORMS = {
    "normal": lambda x1, x2, x3: [x1, x2, x3],
    "timestamp": lambda x1, x2, x3: [1e9 + round(1000 * x1), 1e-7 * x2, x3],
    "nearly collinear": lambda x1, x2, x3: [x1, x1 + x2 / 2**20, x3],
    "outlier": lambda x1, x2, x3: [1e9 if x1 > 2 else x1, x2, x3],
    "sparse": lambda x1, x2, x3: [x1 if x1 > 1 else 0.0, float(x2 > 0), x3],
}


def ignore_progress(status):
    pass


def make_objective(transform_name="normal", class_count=2, row_count=150):
    """Return a random objective with three terms, transformed by one of `ROW_TRANSFORMS`."""
    X, y = generate_sample(0, row_count, 3)
    if class_count > 2:
        rng = random.Random(0)
        y = [label if rng.random() < 0.5 else rng.randrange(class_count) for label in y]
    rows = [ROW_TRANSFORMS[transform_name](*row) for row in X]
    return Objective(list(zip(*rows)), y, class_count)


def compute_max_log_likelihood(objective):
    return objective.log_likelihood(minimize_objective(objective).z)


def compute_likelihood_ratio(full_objective, reduced_objective):
    """Return the likelihood-ratio statistic of two nested objectives, from separate fits."""
    full_value = compute_max_log_likelihood(full_objective)
    reduced_value = compute_max_log_likelihood(reduced_objective)
    return 2 * (full_value - reduced_value)


def patch_with_spy(owner, method_name):
    """Return a patch that counts the calls of a method of the class `owner`."""
    method = getattr(owner, method_name)
    return mock.patch.object(owner, method_name, autospec=True, side_effect=method)


@pytest.mark.parametrize("transform_name", ROW_TRANSFORMS)
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.slow
def test_likelihood_ratio_tests_with_warm_starts_match_separate_fits(transform_name, class_count):
    objective = make_objective(transform_name, class_count)
    groups = {"a": [0], "b": [1], "bc": [1, 2], "all": [0, 1, 2]}
    optimum = minimize_objective(objective)
    results = run_likelihood_ratio_tests(objective, groups, objective, optimum, ignore_progress)

    for name, terms in groups.items():
        reduced_objective = objective.select_terms([j for j in range(3) if j not in terms])
        expected_chi2 = compute_likelihood_ratio(objective, reduced_objective)
        assert results[name]["chi2"] == pytest.approx(expected_chi2, abs=1e-8)
        assert results[name]["df"] == len(terms) * (class_count - 1)

    # With 2k degrees of freedom, the upper tail of χ² is a Poisson sum of k terms.
    rate = results["bc"]["chi2"] / 2
    expected_p = sum(rate**k / math.factorial(k) for k in range(class_count - 1)) / math.exp(rate)
    assert results["bc"]["p"] == pytest.approx(expected_p, rel=1e-9)


def test_likelihood_ratio_test_of_duplicated_term_has_zero_df():
    fitted_objective = make_objective()
    columns = fitted_objective.columns
    full_objective = fitted_objective._replace(columns=[*columns, columns[0]])
    optimum = minimize_objective(fitted_objective)
    results = run_likelihood_ratio_tests(
        full_objective, {"a": [0], "b": [1]}, fitted_objective, optimum, ignore_progress
    )
    assert results["a"] == {"df": 0, "chi2": 0.0, "p": None}
    expected = compute_likelihood_ratio(fitted_objective, fitted_objective.select_terms([0, 2]))
    assert results["b"]["chi2"] == pytest.approx(expected)


def test_refits_near_optimum_reuse_hessian():
    X, y = generate_sample(1, 600, 12, coefficient_scale=0.2)
    objective = Objective(list(zip(*X)), y)
    optimum = minimize_objective(objective)
    optimum.compute_uncertainty()
    groups = {str(j): [j] for j in range(12)}

    with patch_with_spy(Matrix, "compute_gram") as compute_gram:
        run_likelihood_ratio_tests(objective, groups, objective, optimum, ignore_progress)
        assert compute_gram.call_count == 1
        compute_profile_intervals(objective, optimum, ignore_progress)
        assert compute_gram.call_count == 3  # The intercept has a separate warm start.


def test_profile_intervals_on_regular_data_need_few_refits():
    with patch_with_spy(WarmStart, "refit_with_fixed_terms") as refit:
        purelr.fit(*generate_sample(0, 200, 4), profile=True)
    assert 10 <= refit.call_count <= 25


def compute_deviance_increase(objective, index, value):
    """Return the increase in deviance when θ[`index`] is fixed at `value`, by using an offset."""
    is_intercept = index == 0
    column = [1.0] * len(objective.y) if is_intercept else objective.columns[index - 1]
    other_terms = [j for j in range(len(objective.columns)) if j != index - 1]
    constrained_objective = objective.select_terms(other_terms)._replace(
        has_intercept=not is_intercept, offsets=[value * x for x in column]
    )

    # The other coefficients start at their conditional means under the normal approximation.
    optimum = minimize_objective(objective)
    (theta,) = optimum.theta
    errors, correlations = optimum.compute_uncertainty()
    z_score = (value - theta[index]) / errors[index]
    initial_theta = [
        estimate + z_score * error * correlation
        for estimate, error, correlation in zip(theta, errors, correlations[index])
    ]
    if is_intercept:
        initial_theta[0] = 0.0
    else:
        del initial_theta[index]

    z = minimize_objective(constrained_objective, [initial_theta]).z
    return 2 * (objective.log_likelihood(optimum.z) - constrained_objective.log_likelihood(z))


def assert_profile_interval(objective, index, interval):
    """Assert that `interval` is the 95% profile likelihood interval of θ[`index`]."""
    increases = [compute_deviance_increase(objective, index, bound) for bound in interval]
    assert increases == pytest.approx([CHI2_95TH_PERCENTILE] * 2, abs=1e-5)


@pytest.mark.parametrize("transform_name", ["normal", "timestamp", "nearly collinear", "sparse"])
def test_profile_intervals_with_ill_conditioned_columns_reach_critical_value(transform_name):
    objective = make_objective(transform_name)
    intervals = compute_profile_intervals(objective, minimize_objective(objective), ignore_progress)
    for index, interval in enumerate(intervals):
        assert_profile_interval(objective, index, interval)


def test_profile_intervals_with_misleading_standard_errors_reach_critical_value():
    """All but two groups have one class, so the Wald intervals are far too wide on one side."""
    groups = [  # x, age, successes, failures
        (1.13, 43, 198, 0),
        (1.27, 33, 870, 0),
        (-0.21, 66, 18, 925),
        (2.18, 69, 149, 0),
        (-0.4, 29, 0, 927),
        (0.17, 61, 615, 16),
        (0.91, 70, 759, 0),
        (-1.01, 50, 0, 383),
    ]
    rows = []
    for x, age, successes, failures in groups:
        if successes:
            rows.append((x, age, 1, successes))
        if failures:
            rows.append((x, age, 0, failures))
    *columns, y, weights = zip(*rows)
    objective = Objective(columns, y, weights=weights)
    optimum = minimize_objective(objective)

    intervals = compute_profile_intervals(objective, optimum, ignore_progress)
    for index, (lower, upper) in enumerate(intervals):
        assert lower < optimum.theta[0][index] < upper
        assert_profile_interval(objective, index, (lower, upper))


def test_profile_interval_with_failing_refits_has_no_lower_bound(monkeypatch):
    original_refit = WarmStart.refit_with_fixed_terms

    def fail_below_estimate(self, terms, value):
        if value < self.theta[0][terms[0] + 1] - 0.1:
            raise purelr.NotConverged("simulated failure")
        return original_refit(self, terms, value)

    objective = make_objective(row_count=40)._replace(has_intercept=False).select_terms([0])
    optimum = minimize_objective(objective)
    ((_, upper),) = compute_profile_intervals(objective, optimum, ignore_progress)

    monkeypatch.setattr(WarmStart, "refit_with_fixed_terms", fail_below_estimate)
    monkeypatch.setattr(likelihood_ratio, "MAX_FAILURES", 2)
    assert compute_profile_intervals(objective, optimum, ignore_progress) == [(None, upper)]


def compute_reference_sandwich(objective, theta, group_indices):
    """Return sandwich standard errors and correlations at `theta`, by the textbook formula."""
    X = [[1.0, *row] for row in zip(*objective.columns)]
    column_count = len(X[0])
    if objective.class_count == 2:
        theta = [[0.0] * column_count, *theta]
    unknowns = [(k, j) for k in range(1, objective.class_count) for j in range(column_count)]

    H = [[0.0] * len(unknowns) for _ in unknowns]
    group_gradients = [[0.0] * len(unknowns) for _ in set(group_indices)]
    rows = zip(X, softmax.probabilities(theta, X), objective.y, objective.weights, group_indices)
    for x, p, label, weight, group in rows:
        for row_index, (k, j) in enumerate(unknowns):
            residual = float(k == label) - p[k]
            group_gradients[group][row_index] += weight * residual * x[j]
            for column_index, (other_k, other_j) in enumerate(unknowns):
                curvature = p[k] * (float(k == other_k) - p[other_k])
                H[row_index][column_index] += weight * curvature * x[j] * x[other_j]

    influences_by_group = [vectors.solve_linear(H, gradient) for gradient in group_gradients]
    influences = list(zip(*influences_by_group))
    errors = [math.hypot(*row) for row in influences]
    unit_rows = [[x / error for x in row] for row, error in zip(influences, errors)]
    correlations = [[vectors.dot(row, other_row) for other_row in unit_rows] for row in unit_rows]
    return errors, correlations


@pytest.mark.parametrize("transform_name", ["normal", "sparse"])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("cluster_count", [150, 20, 3])
def test_robust_uncertainty_with_clusters_matches_sandwich_formula(
    transform_name, class_count, cluster_count
):
    weights = [0.5 + i % 7 for i in range(150)]
    cluster_indices = [i % cluster_count for i in range(150)]
    objective = make_objective(transform_name, class_count)._replace(weights=weights)
    optimum = minimize_objective(objective)

    errors, correlations = optimum.compute_robust_uncertainty(cluster_indices, [1] * cluster_count)
    expected_errors, expected_correlations = compute_reference_sandwich(
        objective, optimum.theta, cluster_indices
    )
    assert errors == pytest.approx(expected_errors, rel=1e-10)
    assert correlations == [pytest.approx(row, abs=1e-10) for row in expected_correlations]


def test_robust_uncertainty_with_timestamp_column_loses_no_precision():
    def compute_term_errors(objective):
        errors, _ = minimize_objective(objective).compute_robust_uncertainty(range(150), [1] * 150)
        return errors[1:]

    objective = make_objective("timestamp")
    timestamps, *other_columns = objective.columns
    centered_timestamps = [x - 1e9 for x in timestamps]
    expected = compute_term_errors(
        objective._replace(columns=[centered_timestamps, *other_columns])
    )
    assert compute_term_errors(objective) == pytest.approx(expected, rel=1e-12)


def test_robust_uncertainty_with_zero_cluster_gradients_is_zero():
    optimum = minimize_objective(Objective([], [0, 1, 0, 1]))
    assert optimum.compute_robust_uncertainty([0, 0, 1, 1], [1, 1]) == ([0.0], [[1.0]])


def compute_firth_likelihood(theta, X, y):
    """Return the log-likelihood at `theta` plus half the log-determinant of the information."""
    H = core.hessian(theta, X)
    determinant = 1.0
    for j in range(len(H)):  # The determinant is the product of Gaussian elimination's pivots.
        determinant *= -H[j][j]
        for i in range(j + 1, len(H)):
            multiplier = H[i][j] / H[j][j]
            H[i] = [entry - multiplier * pivot_entry for entry, pivot_entry in zip(H[i], H[j])]
    return core.log_likelihood(theta, X, y) + math.log(determinant) / 2


@pytest.mark.parametrize("seed", range(8))
def test_firth_on_random_data_returns_local_maximum(seed):
    X, y = generate_sample(seed, 20, 3, coefficient_scale=1 + seed)
    (theta,) = fit_firth(Objective(list(zip(*X)), y)).theta
    design_rows = [[1.0, *row] for row in X]

    def evaluate_perturbed(index, change):
        perturbed_theta = list(theta)
        perturbed_theta[index] += change
        return compute_firth_likelihood(perturbed_theta, design_rows, y)

    maximum = compute_firth_likelihood(theta, design_rows, y)
    for j in range(4):
        left_value = evaluate_perturbed(j, -1e-4)
        right_value = evaluate_perturbed(j, 1e-4)
        assert maximum > max(left_value, right_value)
        assert abs(right_value - left_value) < 1e-10


def test_firth_with_two_maxima_returns_one_nearer_zero():
    x = [0, 1, 1, 2, 3, 3, 3, 4, 5, 5, 18, 35, 73]
    y = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    model = purelr.fit({"x": x}, y, firth=True)
    assert model.coefficients == pytest.approx([0.196], abs=5e-4)


def test_firth_without_coefficients_raises_input_error():
    with pytest.raises(purelr.InputError, match="nothing to fit"):
        fit_firth(Objective([], [0, 1], has_intercept=False))
