"""Tests of the causes that `verify` reports. purelr itself simulates the other libraries."""

import json
import random
import statistics
import struct
from array import array

import pytest
from helpers import ROOT, generate_sample, run_command, run_json, write_csv

import purelr
from purelr import core
from purelr.linalg.columns import SparseColumn
from purelr.solver import minimize_objective
from purelr.solver.objective import Objective
from purelr.verification import diagnosis, summary

L2 = 0.05
ANSWERS_DIRECTORY = ROOT / "tests/answers"


def list_seeds(quick_count, total_count):
    """Return `total_count` seeds, of which all but the first `quick_count` are marked slow."""
    slow_seeds = range(quick_count, total_count)
    slow_parameters = [pytest.param(seed, marks=pytest.mark.slow) for seed in slow_seeds]
    return [*range(quick_count), *slow_parameters]


def prepend_ones(X):
    return [[1, *row] for row in X]


def divide_columns(X, scales):
    return [[value / scale for value, scale in zip(row, scales)] for row in X]


@pytest.mark.parametrize(
    "model_name, data_name, flags, verdict, causes",
    [
        ("tiny_column_wrong", "tiny_column", "--l2 0.05", "not-optimal", ["unknown"]),
        ("pounds_and_kilos_shifted", "pounds_and_kilos", "", "no-optimum", []),
        ("probit", "probit", "", "not-optimal", ["unknown"]),
        ("balanced", "balanced", "--C 1", "not-optimal", ["class-weights"]),
        ("units_liblinear", "units", "--ignore w --C 1", "not-optimal", ["penalised-intercept"]),
        (
            "units_liblinear_l1",
            "units",
            "--ignore w --l1 0.0125",
            "not-optimal",
            ["penalised-intercept"],
        ),
    ],
)
def test_verify_on_regression_fixture_reports_known_causes(
    model_name, data_name, flags, verdict, causes
):
    model_path = ANSWERS_DIRECTORY / f"{model_name}.json"
    data_path = ANSWERS_DIRECTORY / f"{data_name}.csv"
    result = run_json("verify", model_path, data_path, *flags.split(), status=1)
    assert result["verdict"] == verdict
    assert result["causes"] == causes


def simulate_library(X, y, weights, causes, penalty_factor):
    """Return the intercept and the coefficients of a library with the conventions `causes`."""
    l2 = L2 * penalty_factor if "penalty-scale" in causes else L2
    if "weights-ignored" in causes:
        weights = None

    scales = [1] * len(X[0])
    if "standardised-penalty" in causes:
        counts = weights or [1] * len(y)
        repeated_rows = [row for row, count in zip(X, counts) for _ in range(count)]
        scales = [statistics.stdev(column) for column in zip(*repeated_rows)]
    X = divide_columns(X, scales)

    penalizes_intercept = "penalised-intercept" in causes
    if penalizes_intercept:
        X = [[*row, 1] for row in X]
    model = purelr.fit(
        X,
        y,
        l2=l2,
        weights=weights,
        intercept=not penalizes_intercept and "no-intercept" not in causes,
        positive=0 if "labels-swapped" in causes else 1,
    )
    intercept = model.coefficients[-1] if penalizes_intercept else model.intercept
    return intercept, [value / scale for value, scale in zip(model.coefficients, scales)]


@pytest.mark.parametrize("seed", list_seeds(2, 6))
@pytest.mark.parametrize(
    "causes",
    [
        ["penalty-scale"],
        ["penalised-intercept"],
        ["standardised-penalty"],
        ["labels-swapped"],
        ["weights-ignored"],
        ["no-intercept"],
        ["labels-swapped", "penalised-intercept"],
        ["penalty-scale", "no-intercept"],
        ["labels-swapped", "weights-ignored", "penalty-scale"],
    ],
)
def test_verify_on_simulated_library_reproduces_its_conventions(causes, seed):
    penalty_factor = [3.7, 0, 2, 0.5, 80, 1 / 80][seed]
    X, y = generate_sample(seed, 80, 3)
    X = [[a, 5 * b, 2 + c / 3] for a, b, c in X]
    weights = [i % 4 for i in range(80)]
    intercept, coefficients = simulate_library(X, y, weights, causes, penalty_factor)

    result = purelr.verify(X, y, intercept, coefficients, l2=L2, weights=weights)
    assert result.verdict == "not-optimal"
    assert sorted(result.causes) == sorted(causes)
    assert result.reproduced
    if "penalty-scale" in causes:
        assert result.fitting_l2 == pytest.approx(L2 * penalty_factor)
    else:
        assert result.fitting_l2 is None


@pytest.mark.parametrize("seed", list_seeds(4, 12))
def test_verify_on_early_stop_or_random_coefficients_reproduces_no_convention(seed):
    rng = random.Random(seed)
    feature_count = 1 + seed % 4
    l2 = rng.choice([0, L2])
    X, y = generate_sample(seed, 100, feature_count)

    initial_theta = [0] * (feature_count + 1)
    stopped_theta = core.gradient_ascent(initial_theta, prepend_ones(X), y, 0.01, 5 + seed)
    assert not purelr.verify(X, y, stopped_theta[0], stopped_theta[1:]).reproduced

    optimum = purelr.fit(X, y)
    edited_intercept = optimum.intercept / 2 - 0.2
    assert purelr.verify(X, y, edited_intercept, optimum.coefficients).causes == ["unknown"]

    random_coefficients = [rng.gauss(0, 5) for _ in range(feature_count)]
    assert purelr.verify(X, y, rng.gauss(0, 5), random_coefficients, l2).causes == ["unknown"]


@pytest.mark.parametrize("seed", list_seeds(12, 100))
def test_describe_causes_without_true_convention_qualifies_every_cause(seed):
    """The true cause is dropped rows or an early stop, so the text must allow for both."""
    rng = random.Random(seed)
    row_count = rng.choice([40, 200])
    l2 = rng.choice([0, 0.001, L2])
    X, y = generate_sample(seed, row_count, rng.randint(1, 3))
    subset_size = row_count - rng.randint(1, 3)
    subset_theta = purelr.fit(X[:subset_size], y[:subset_size], l2).theta[0]
    step_count = rng.randint(3, 30)
    initial_theta = [0] * len(subset_theta)
    alpha = 1 / row_count
    stopped_theta = core.gradient_ascent(initial_theta, prepend_ones(X), y, alpha, step_count)

    for theta, penalty in [(subset_theta, l2), (stopped_theta, 0)]:
        result = purelr.verify(X, y, theta[0], theta[1:], penalty)
        assert not result
        assert not result.reproduced
        sentences = summary.describe_causes(result)
        assert "early" in " ".join(sentences)
        assert " rows" in " ".join(sentences)
        for sentence in sentences[: len(result.causes)]:
            assert " may " in sentence or ": perhaps " in sentence


def test_describe_causes_says_perhaps_only_if_not_reproduced():
    X, y = generate_sample(0, 80, 3)
    swapped = purelr.fit(X, y, positive=0)

    exact_result = purelr.verify(X, y, swapped.intercept, swapped.coefficients)
    description = diagnosis.CAUSE_DESCRIPTIONS["labels-swapped"]
    assert summary.describe_causes(exact_result) == [f"labels-swapped: {description}."]

    inexact_result = purelr.verify(X, y, swapped.intercept + 0.01, swapped.coefficients)
    sentence, note = summary.describe_causes(inexact_result)
    assert sentence.startswith("labels-swapped: perhaps ")
    assert "different rows" in note


@pytest.mark.slow
def test_describe_causes_for_three_dropped_rows_of_many_mentions_different_rows():
    X, y = generate_sample(0, 10_003, 3)
    model = purelr.fit(X[:-3], y[:-3])
    result = purelr.verify(X, y, model.intercept, model.coefficients)
    (sentence,) = summary.describe_causes(result)
    assert sentence.startswith("not-converged: ")
    assert "early, or a few training rows" in sentence


def test_verify_reports_other_rows_only_if_row_counts_are_known_to_differ(tmp_path):
    X, y = generate_sample(0, 62, 2)
    model = purelr.fit(X[:60], y[:60], names=["a", "b"])
    model_path = tmp_path / "model.json"
    model.save(model_path)
    data_path = write_csv(tmp_path / "data.csv", "aby", [[*row, label] for row, label in zip(X, y)])

    result = run_json("verify", model_path, data_path, status=1)
    assert result["causes"] == ["other-rows"]
    assert result["fitted_rows"] == 60
    assert result["rows"] == 62
    output = run_command("verify", model_path, data_path, status=1).stdout
    assert "on 60 rows, but this data has 62" in output

    assert "other-rows" not in model.verify(X[2:], y[2:]).causes
    # Duplicating every row does not change the optimum, so here the penalty is the cause.
    assert model.verify(X[:60] * 2, y[:60] * 2, l2=L2).causes == ["penalty-scale"]

    # These coefficients are fitted on 62 rows, and imported with 60.
    external = purelr.fit(X, y)
    intercept = external.intercept + 1
    imported = purelr.from_coefficients(X[:60], y[:60], intercept, external.coefficients)
    imported_result = imported.verify(X, y)
    assert imported_result.causes == ["unknown"]
    assert imported_result.fitted_rows is None


@pytest.mark.parametrize("seed", list_seeds(1, 4))
def test_verify_identifies_class_weights_lasso_scalers_bias_and_rounding(seed):
    row_count = 120
    X, y = generate_sample(seed, row_count, 4)
    X = [[a, 5 * b, 2 + c / 3, d / 9] for a, b, c, d in X]

    def diagnose_coefficients(intercept, coefficients, **keywords):
        return purelr.verify(X, y, intercept, coefficients, L2, **keywords).causes

    def diagnose_model(model):
        return diagnose_coefficients(model.intercept, model.coefficients)

    balanced_weights = [row_count / 2 / (row_count - sum(y)), row_count / 2 / sum(y)]
    for class_weights in (balanced_weights, [1, 3.3]):
        weights = [class_weights[label] for label in y]
        weighted_model = purelr.fit(X, y, weights=weights, C=1 / L2 / row_count)
        assert diagnose_model(weighted_model) == ["class-weights"]

    assert diagnose_model(purelr.fit(X, y, l1=0.03)) == ["l1"]
    assert diagnose_model(purelr.fit(X, y, L2, standardize=True)) == ["standardised-penalty"]

    means = [statistics.mean(column) for column in zip(*X)]
    deviations = [statistics.pstdev(column) for column in zip(*X)]
    centered = [[value - mean for value, mean in zip(row, means)] for row in X]
    standardized = divide_columns(centered, deviations)
    assert diagnose_model(purelr.fit(standardized, y, L2)) == ["standardised-columns"]

    for bias in (10, 2.7):
        with_bias = [[*row, bias] for row in X]
        *beta, bias_coefficient = purelr.fit(with_bias, y, L2, intercept=False).coefficients
        assert diagnose_coefficients(bias * bias_coefficient, beta) == ["penalised-intercept"]

    (optimal_theta,) = purelr.fit(X, y, L2).theta
    intercept, *beta = (float(f"{value:.3g}") for value in optimal_theta)
    assert diagnose_coefficients(intercept, beta) == ["rounded"]
    intercept, *beta = array("f", optimal_theta)
    assert diagnose_coefficients(intercept, beta, tolerance=1e-10) == ["rounded"]

    # An omitted term must not be attributed to the lasso.
    submodel = purelr.fit([row[:3] for row in X], y, L2)
    assert diagnose_coefficients(submodel.intercept, [*submodel.coefficients, 0]) == ["unknown"]


def fit_probit(X, y):
    """Return the θ of a probit model, from 200 steps of gradient ascent."""
    rows = prepend_ones(X)
    normal = statistics.NormalDist()
    theta = [0] * len(rows[0])
    for _ in range(200):
        derivatives = []
        for row, label in zip(rows, y):
            sign = 2 * label - 1
            margin = sign * core.dot(row, theta)
            derivatives.append(sign * normal.pdf(margin) / normal.cdf(margin))
        gradient = [core.dot(column, derivatives) / len(rows) for column in zip(*rows)]
        theta = [value + step for value, step in zip(theta, gradient)]
    return theta


def test_verify_on_probit_model_reports_unknown():
    X, y = generate_sample(5, 200, 2)
    intercept, *beta = fit_probit(X, y)
    assert purelr.verify(X, y, intercept, beta).causes == ["unknown"]


def test_verify_on_diverged_solver_reports_unknown():
    result = purelr.verify([[0], [1], [2], [3]], [0, 1, 0, 1], 1e15, [0.908], weights=[1000] * 4)
    assert result.causes == ["unknown"]


@pytest.mark.parametrize("compute_deviation", [statistics.pstdev, statistics.stdev])
def test_verify_on_pipeline_scaling_only_numeric_columns_identifies_scaler(compute_deviation):
    X, y = generate_sample(6, 150, 4)
    # The 0/1 column `flag` may be scaled as a number, but the indicator of `g` is not.
    table = {
        "a": [40 + 9 * row[0] for row in X],
        "flag": [float(row[1] > 0) for row in X],
        "g": ["no" if row[2] < 0.4 else "yes" for row in X],
    }
    for scaled_names in (["a"], ["a", "flag"]):
        scales = {name: compute_deviation(table[name]) for name in scaled_names}
        scaled_columns = {
            name: [value / scale for value in table[name]] for name, scale in scales.items()
        }
        model = purelr.fit({**table, **scaled_columns}, y, L2)
        coefficients = {
            name: value / scales.get(name, 1)
            for name, value in zip(model.names, model.coefficients)
        }
        result = purelr.verify(table, y, model.intercept, coefficients, L2)
        assert result.causes == ["standardised-penalty"]


def test_verify_on_converged_fit_with_unlisted_scaler_reports_unknown():
    X, y = generate_sample(7, 300, 3)
    X = [[900 + 30 * a, 20 * b, c / 50] for a, b, c in X]
    scales = [300, 4, 0.05]
    model = purelr.fit(divide_columns(X, scales), y, C=1)
    coefficients = [value / scale for value, scale in zip(model.coefficients, scales)]
    assert purelr.verify(X, y, model.intercept, coefficients, C=1).causes == ["unknown"]


@pytest.mark.parametrize(
    "l2, library_penalty, expected_causes",
    [
        (0, {}, ["one-vs-rest"]),
        (L2, {"l2": L2}, ["one-vs-rest"]),
        (0, {"C": 1}, ["one-vs-rest", "penalty-scale"]),
    ],
)
def test_verify_on_binary_fit_per_class_reports_one_vs_rest(l2, library_penalty, expected_causes):
    X, y = generate_sample(8, 120, 3)
    y = [label + int(row[0] > 0.3) for row, label in zip(X, y)]
    X = [[a + i % 3, b, c] for i, (a, b, c) in enumerate(X)]
    models = [purelr.fit(X, [int(label == k) for label in y], **library_penalty) for k in range(3)]
    intercepts = [model.intercept for model in models]
    coefficients = [model.coefficients for model in models]
    result = purelr.verify(X, y, intercepts, coefficients, l2, multiclass=True)
    assert result.causes == expected_causes


def round_to_float16(value):
    return struct.unpack("e", struct.pack("e", value))[0]


def round_to_printed_float16(value):
    return float(f"{round_to_float16(value):.5g}")


def truncate_to_bfloat16(value):
    high_bytes = struct.pack("<f", value)[2:]
    return struct.unpack("<f", bytes(2) + high_bytes)[0]


def round_to_three_decimals(value):
    return round(value, 3)


@pytest.mark.parametrize(
    "reduce_precision",
    [round_to_float16, round_to_printed_float16, truncate_to_bfloat16, round_to_three_decimals],
)
def test_verify_reports_rounded_only_for_low_precision_optimum(reduce_precision):
    X, y = generate_sample(9, 80, 3)
    X = [[a, b, c * 40_000] for a, b, c in X]  # The last coefficient is subnormal in float16.
    intercept, *beta = map(reduce_precision, purelr.fit(X, y).theta[0])
    assert purelr.verify(X, y, intercept, beta).causes == ["rounded"]
    assert purelr.verify(X, y, reduce_precision(1.02 * intercept), beta).causes != ["rounded"]


@pytest.mark.parametrize("magnitude", [1e308, 1e200, 1e140])
@pytest.mark.parametrize("penalty", [{}, {"l2": L2}, {"l1": L2}])
def test_verify_on_huge_coefficients_returns_not_optimal(magnitude, penalty):
    X, y = generate_sample(10, 30, 2)
    X = [[a * 1e20, b * 1e20] for a, b in X]
    result = purelr.verify(X, y, magnitude, [magnitude, -magnitude], **penalty)
    assert result.verdict == "not-optimal"
    assert result.causes == ["unknown"]
    assert 0.1 < result.max_probability_change <= 1
    assert 0 < result.changed_predictions < 30


@pytest.mark.parametrize("second_intercept, status", [(1e308, 2), (0, 1)])
def test_verify_on_huge_multiclass_coefficients_exits_cleanly(second_intercept, status, tmp_path):
    X, _ = generate_sample(10, 30, 2)
    rows = [[*row, "pqr"[i % 3]] for i, row in enumerate(X)]
    data_path = write_csv(tmp_path / "data.csv", "aby", rows)
    document = {
        "intercept": [1e308, second_intercept, 0],
        "coefficients": [[1e308, 0], [0, -1e308], [0, 0]],
    }
    model_path = tmp_path / "model.json"
    model_path.write_text(json.dumps(document))
    run_command("verify", model_path, data_path, "--multiclass", "--l2", L2, status=status)


def test_find_causes_on_large_table_refits_only_if_gradient_shows_gain(monkeypatch):
    rng = random.Random(0)
    row_count = 300
    term_count = 400
    columns = [SparseColumn(sorted(rng.sample(range(row_count), 4))) for _ in range(term_count)]
    objective = Objective(columns, [int(rng.random() < 0.4) for _ in range(row_count)])
    optimum = minimize_objective(objective.apply_penalties(0.01))
    other_optimum = minimize_objective(objective.apply_penalties(0.033))
    refit_calls = []

    def record_refit(*arguments):
        refit_calls.append(arguments)
        return minimize_objective(*arguments)

    monkeypatch.setattr(diagnosis, "minimize_objective", record_refit)

    def diagnose_theta(theta):
        return diagnosis.find_causes(
            objective,
            optimum,
            theta,
            l2=0.01,
            l1=0,
            standardize=False,
            penalty_scales=[1.0] * len(objective.columns),
            is_numeric_term=[True] * term_count,
            unweighted_objective=None,
        )

    noisy_theta = [[value * rng.gauss(1, 0.1) for value in optimum.theta[0]]]
    assert diagnose_theta(noisy_theta).causes == ["unknown"]
    assert not refit_calls

    result = diagnose_theta(other_optimum.theta)
    assert result.causes == ["penalty-scale"]
    assert result.fitting_l2 == pytest.approx(0.033)
    assert result.reproduced


@pytest.mark.parametrize("penalty, cause", [({"l1": 0.03}, "l1"), ({"l2": 0.03}, "penalty-scale")])
def test_verify_with_one_term_distinguishes_l1_from_l2_by_round_value(penalty, cause):
    X, y = generate_sample(11, 80, 1)
    model = purelr.fit(X, y, **penalty)
    assert purelr.verify(X, y, model.intercept, model.coefficients).causes == [cause]
