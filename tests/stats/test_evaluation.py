"""Properties of `Evaluation`: expanded counts, degenerate scores, and its intervals' coverage."""

import json
import random
import runpy

import pytest
from helpers import BREAST_CANCER_CSV, ROOT, generate_sample, run_command, write_csv
from reading import read_dataset

import purelr
from purelr.core import sigmoid
from purelr.stats.calibration import MIN_SUBSAMPLE_ROWS, SUBSAMPLE_STRIDE
from purelr.stats.evaluation import Evaluation, format_metrics

BINARY_DATA = read_dataset({"y": [0, 1]}, label="y")


def evaluate_scores(z, y, weights=None):
    """Return the evaluation of the log-odds `z`, for rows with the labels `y`."""
    data = BINARY_DATA._replace(line_numbers=range(len(y)), y=y, weights=weights)
    return Evaluation(data, [z], threshold=0.5, title="t", is_training=None)


def assert_same_metrics(actual, expected):
    """Assert that two evaluations of the same observations agree, in values and in intervals."""
    expected_values = expected.as_dict()
    for name in ("rows_used", "weight", "intervals"):
        del expected_values[name]
    for name, expected_value in expected_values.items():
        assert getattr(actual, name) == pytest.approx(expected_value, abs=1e-9), name
    for name, interval in expected.intervals.items():
        assert actual.intervals[name] == pytest.approx(interval, abs=1e-7), name


@pytest.mark.parametrize("uses_weights", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_counts_and_trials_equal_their_expanded_table(seed, uses_weights):
    rng = random.Random(seed)
    table = {"x": [], "o": [], "w": [], "n": [], "y": []}
    expanded = {"x": [], "o": [], "y": []}
    for _ in range(20):
        x = rng.randint(-2, 2)
        offset = rng.choice([0, 0.5])
        weight = rng.randint(0, 3) if uses_weights else 1
        labels = [int(rng.random() < sigmoid(x / 2)) for _ in range(rng.randint(1, 5))]
        for name, value in zip("xowny", (x, offset, weight, len(labels), sum(labels))):
            table[name].append(value)
        expanded["x"] += [x] * len(labels) * weight
        expanded["o"] += [offset] * len(labels) * weight
        expanded["y"] += labels * weight
    keywords = {"label": "y", "features": ["x"], "offset": "o", "l2": 0.1}
    weight_keywords = {"weight": "w", "weights_are": "counts"} if uses_weights else {}
    actual = purelr.fit(table, trials="n", **keywords, **weight_keywords).evaluate(table)
    expected = purelr.fit(expanded, **keywords).evaluate(expanded)
    assert expected.intervals["auc"] is not None
    assert_same_metrics(actual, expected)


@pytest.mark.parametrize("scale", [1e-9, 1, 5, 60, 1e3, 1e4, 1e100])
@pytest.mark.parametrize("shift", [0, 30])
def test_calibration_fits_solve_score_equations_at_any_scale(scale, shift):
    rng = random.Random(0)
    x = [rng.gauss(0, 1) for _ in range(60)]
    y = [int(rng.random() < sigmoid(value)) for value in x]
    z = [scale * (value + shift) for value in x]
    evaluation = evaluate_scores(z, y)
    expected = purelr.fit({"x": x}, y)
    assert evaluation.calibration_slope * scale == pytest.approx(expected.coefficients[0], 1e-9)
    low, high = evaluation.intervals["calibration_slope"]
    expected_row = expected.table()[1]
    assert [low * scale, high * scale] == pytest.approx([expected_row["low"], expected_row["high"]])
    # From 1e4, the curvature at the intercept is below the gradient's rounding error. Whether the
    # fit converges then depends on the interpreter's `sum`, and the intercept may be None.
    if scale < 1e4 or (scale == 1e4 and evaluation.calibration_intercept is not None):
        expected_positives = sum(sigmoid(score + evaluation.calibration_intercept) for score in z)
        assert expected_positives == pytest.approx(sum(y), abs=1e-8)


@pytest.mark.parametrize("subsample_label", [None, 0, 1])
def test_calibration_slope_of_many_rows_is_independent_of_subsample(subsample_label):
    rng = random.Random(0)
    z = [rng.gauss(0, 2) for _ in range(MIN_SUBSAMPLE_ROWS * SUBSAMPLE_STRIDE)]
    y = [int(rng.random() < sigmoid(score / 2 - 1)) for score in z]
    if subsample_label is not None:
        y[::SUBSAMPLE_STRIDE] = [subsample_label] * MIN_SUBSAMPLE_ROWS
    expected_slope = purelr.fit({"z": z}, y).coefficients[0]
    assert evaluate_scores(z, y).calibration_slope == pytest.approx(expected_slope, rel=1e-10)


@pytest.mark.parametrize(
    ("z", "y", "undefined_names"),
    [
        ([-1, 1], [1, 1], "specificity auc calibration_slope calibration_intercept"),
        (
            [-1, -2],
            [0, 0],
            "precision recall f1 auc average_precision calibration_slope calibration_intercept",
        ),
        ([1, 1, 1], [0, 1, 1], "calibration_slope"),
        ([-1, 1, 2], [0, 1, 1], "calibration_slope"),
        ([-1, 1, 2], [1, 0, 0], "calibration_slope"),
        ([-1, 1, 1, 2], [0, 0, 1, 1], "calibration_slope"),
        ([-900, -901, -902], [0, 1, 0], "precision observed_expected_ratio"),
    ],
)
def test_degenerate_rows_have_none_for_exactly_the_undefined_metrics(z, y, undefined_names):
    values = evaluate_scores(z, y).as_dict()
    expected_names = {"weight", *undefined_names.split()}
    assert {name for name, value in values.items() if value is None} == expected_names
    for name, interval in values["intervals"].items():
        is_unreliable = name in ("auc", "calibration_intercept")  # There are too few rows.
        assert (interval is None) == (name in expected_names or is_unreliable), name


@pytest.mark.parametrize("seed", range(40))
def test_extreme_scores_and_weights_give_finite_json(seed):
    rng = random.Random(seed)
    row_count = rng.randint(1, 8)
    z = [rng.choice([0, 1e-300, 1, 40, 720, 1e299]) * rng.gauss(0, 1) for _ in range(row_count)]
    y = [rng.randint(0, 1) for _ in z]
    weights = [rng.choice([1e-30, 1, 1e6]) for _ in z]
    evaluation = evaluate_scores(z, y, weights)
    values = json.loads(json.dumps(evaluation.as_dict(), allow_nan=False))
    assert format_metrics(values, "t", 0.5) == evaluation.format_sections()


def test_format_metrics_of_multiclass_json_equals_evaluation_text():
    rows = [[i % 5] for i in range(30)]
    labels = [i % 3 for i in range(30)]
    evaluation = purelr.fit(rows, labels, l2=1, multiclass=True).evaluate(rows, labels)
    values = json.loads(json.dumps(evaluation.as_dict()))
    assert "intervals" not in values
    assert list(values["f1"]) == ["0", "1", "2"]
    assert format_metrics(values, evaluation.title) == evaluation.format_sections()


def test_threshold_rates_equal_evaluation_at_each_threshold():
    rows = [[i % 4] for i in range(24)]
    labels = [int(i % 7 < i % 4 + 1) for i in range(24)]
    model = purelr.fit(rows, labels)
    thresholds = [0.001, 0.3, 0.5, 0.999, *model.predict_proba(rows[:4])]
    ranking = model.evaluate(rows, labels).rankings[1]
    for threshold, rates in zip(thresholds, ranking.compute_threshold_rates(thresholds)):
        expected = model.evaluate(rows, labels, threshold=threshold)
        assert rates == {name: getattr(expected, name) for name in rates}


@pytest.mark.parametrize(
    ("fit_keywords", "evaluate_keywords", "has_intervals"),
    [
        ({"weight": "w", "weights_are": "counts"}, {}, True),
        ({"weight": "w", "weights_are": "counts"}, {"weight": "v"}, False),
        ({"weight": "w", "weights_are": "sampling"}, {}, False),
        ({"weight": "w"}, {}, False),
        ({}, {"weight": "w"}, False),
        ({"cluster": "v"}, {}, False),
        ({"cluster": "v", "l2": "cv"}, {}, False),
        ({"class_weight": "balanced"}, {}, True),
    ],
)
def test_intervals_require_independent_counted_rows(fit_keywords, evaluate_keywords, has_intervals):
    X, y = generate_sample(0, 60, 1)
    table = {"x": [x for (x,) in X], "y": y, "w": [1, 2, 3] * 20, "v": [*range(1, 21)] * 3}
    model = purelr.fit(table, formula="y ~ x", **fit_keywords)
    evaluation = model.evaluate(table, **evaluate_keywords)
    assert (evaluation.intervals is not None) == has_intervals
    assert ("No confidence intervals" in str(evaluation)) != has_intervals


def test_evaluate_weighted_model_without_weights_says_unweighted(tmp_path):
    rows = [[i % 4, i % 3 // 2, 1.5 + i % 2] for i in range(24)]
    training_path = write_csv(tmp_path / "a.csv", ["x", "y", "w"], rows)
    test_path = write_csv(tmp_path / "b.csv", ["x", "y"], [row[:2] for row in rows])
    model = purelr.fit(training_path, weight="w")
    assert "24 rows, weighted by w." in str(model.evaluate(training_path))
    assert "24 rows, unweighted." in str(model.evaluate(test_path))


def test_evaluate_json_on_training_file_prints_note(tmp_path):
    model_path = tmp_path / "model.json"
    run_command("fit", BREAST_CANCER_CSV, "--features", "mean_radius", "--out", model_path)
    assert "optimistic" in run_command("evaluate", model_path, BREAST_CANCER_CSV).stdout
    assert "optimistic" in run_command("evaluate", model_path, BREAST_CANCER_CSV, "--json").stderr


@pytest.mark.slow
@pytest.mark.parametrize(("auc", "factor"), [(0.6, 1), (0.85, 1), (0.85, 3), (0.97, 1)])
@pytest.mark.parametrize(("row_count", "prevalence"), [(20, 0.5), (100, 0.05), (200, 0.3)])
def test_intervals_rarely_exclude_true_values(row_count, prevalence, auc, factor):
    simulate = runpy.run_path(str(ROOT / "benchmarks/metric_coverage.py"))["simulate_miss_rates"]
    miss_rates = simulate(row_count, prevalence, auc, factor, repetition_count=600)
    # A true rate of 5% exceeds this with a probability below 1e-4.
    assert 0 < max(miss_rates.values()) < 0.09, miss_rates


@pytest.mark.parametrize(("row_count", "has_interval"), [(3, False), (5, True)])
def test_intercept_interval_requires_unit_information(row_count, has_interval):
    """Σp(1 − p) is 2/3 for 3 rows, and 6/5 for 5."""
    evaluation = evaluate_scores([0.0] * row_count, [i % 2 for i in range(row_count)])
    assert (evaluation.intervals["calibration_intercept"] is not None) == has_interval
