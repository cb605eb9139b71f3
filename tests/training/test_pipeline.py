"""`purelr.fit` end to end: precision checks, likelihood statistics, multiclass fits and options."""

import math
import random
from functools import reduce
from operator import add

import pytest
from fixtures import run_fit_json
from helpers import ROOT, generate_sample

import purelr
from purelr.linalg.columns import to_dense
from purelr.training import estimation

FILL_VALUE_CSV = ROOT / "tests/training/fill_value.csv"
CHI_SQUARED_95 = 3.8414588207  # the 95% quantile with one degree of freedom


def log_sigmoid(z):
    return -math.log1p(math.exp(-z))


def generate_three_classes():
    """Return 120 rows of two features, and their labels "a", "b" or "c"."""
    rng = random.Random(0)
    X = [[rng.gauss(0, 1), rng.gauss(0, 1)] for _ in range(120)]
    y = [rng.choices("abc", [1, math.exp(u), math.exp(u - v)])[0] for u, v in X]
    return X, y


# Precision checks


@pytest.mark.parametrize("class_count", [2, 3])
def test_precision_check_with_solver_using_wrong_columns_raises(monkeypatch, class_count):
    minimize_objective = estimation.minimize_objective

    def minimize_with_doubled_column(objective, *arguments):
        first_column, *other_columns = objective.columns
        doubled_column = [2 * x for x in to_dense(first_column, len(objective.y))]
        objective = objective._replace(columns=[doubled_column, *other_columns])
        return minimize_objective(objective, *arguments)

    monkeypatch.setattr(estimation, "minimize_objective", minimize_with_doubled_column)
    X, y = generate_sample(0, 50, 2) if class_count == 2 else generate_three_classes()
    with pytest.raises(purelr.NotConverged, match="bug in purelr"):
        purelr.fit(X, y, multiclass=True)


@pytest.mark.parametrize("shift, is_rejected", [(5e-7, False), (2e-6, True), (math.nan, True)])
def test_precision_check_with_shifted_intercept_raises_above_tolerance(
    monkeypatch, shift, is_rejected
):
    minimize_objective = estimation.minimize_objective

    def minimize_and_shift_intercept(*arguments):
        optimum = minimize_objective(*arguments)
        intercept, *coefficients = optimum.theta[0]
        optimum.theta = [[intercept + shift, *coefficients]]
        return optimum

    X, y = generate_sample(0, 50, 2)
    exact_model = purelr.fit(X, y)
    monkeypatch.setattr(estimation, "minimize_objective", minimize_and_shift_intercept)
    if is_rejected:
        with pytest.raises(purelr.NotConverged):
            purelr.fit(X, y)
    else:  # The statistics are computed from the coefficients that are returned.
        assert purelr.fit(X, y).log_likelihood < exact_model.log_likelihood


def test_precision_error_with_fill_value_names_its_row():
    with pytest.raises(purelr.NotConverged, match=r"(?s)line 2: .*1e\+20.*remove the row"):
        purelr.fit(FILL_VALUE_CSV)


def test_precision_error_with_uncentered_column_gives_working_fix():
    X, y = generate_sample(1, 60, 2)
    columns = {"a": [row[0] for row in X], "t": [3e11 + 3 * row[1] for row in X]}
    with pytest.raises(purelr.NotConverged, match=r'Subtract .* from "t"\.'):
        purelr.fit(columns, y)
    columns["t"] = [t - 3e11 for t in columns["t"]]
    assert purelr.fit(columns, y).names == ["a", "t"]


def test_precision_error_with_nearly_collinear_columns_names_them():
    X, y = generate_sample(1, 60, 3)
    with pytest.raises(purelr.NotConverged, match='"x1", "x2" are very large and cancel'):
        purelr.fit([[a, a + 1e-11 * b, c] for a, b, c in X], y)


def test_precision_error_with_large_offset_names_offset():
    X, y = generate_sample(1, 60, 1)
    with pytest.raises(purelr.NotConverged, match="offset is so large"):
        purelr.fit(X, y, offset=[1e12] * 60)


# Likelihood statistics


def test_null_deviance_without_offset_matches_closed_form():
    X, y = generate_sample(2, 50, 2)
    weights = [1 + i % 3 for i in range(50)]
    total_weight = sum(weights)
    p = sum(weight * label for weight, label in zip(weights, y)) / total_weight
    entropy = -p * math.log(p) - (1 - p) * math.log(1 - p)
    model = purelr.fit(X, y, weights=weights)
    assert model.null_deviance == pytest.approx(2 * total_weight * entropy)

    model = purelr.fit(X, y, weights=weights, intercept=False)
    uniform_deviance = 2 * total_weight * math.log(2)
    assert model.null_deviance == pytest.approx(uniform_deviance)
    assert model.pseudo_r2 == pytest.approx(1 - model.deviance / uniform_deviance)

    model = purelr.fit(*generate_three_classes(), multiclass=True, intercept=False)
    assert model.null_deviance == pytest.approx(2 * 120 * math.log(3))


def test_null_deviance_with_offset_includes_offset():
    X, y = generate_sample(2, 50, 2)
    rows = [row[:1] for row in X]
    offsets = [row[1] for row in X]

    def compute_null_deviance(intercept):
        scores = [intercept + offset for offset in offsets]
        return -2 * sum(log_sigmoid(z if label else -z) for z, label in zip(scores, y))

    model = purelr.fit(rows, y, offset=offsets, intercept=False, tests=True)
    assert model.null_deviance == pytest.approx(compute_null_deviance(0))
    assert model.tests["x1"]["chi2"] == pytest.approx(compute_null_deviance(0) - model.deviance)

    model = purelr.fit(rows, y, offset=offsets)
    min_deviance = min(compute_null_deviance(k / 1000) for k in range(2000))
    assert model.null_deviance == pytest.approx(min_deviance, abs=1e-5)


def test_fit_of_two_by_two_table_matches_textbook_formulas():
    X = {"x": [0, 1]}
    successes = [10, 30]
    trials = [50, 45]
    model = purelr.fit(X, successes, trials=trials, tests=True)

    odds_ratio = (30 / 15) / (10 / 40)
    std_error = math.sqrt(1 / 10 + 1 / 40 + 1 / 30 + 1 / 15)
    assert model.odds_ratios["x"] == pytest.approx(odds_ratio)
    assert model.std_errors["x"] == pytest.approx(std_error)
    assert model.intervals["x"][1] == pytest.approx(math.log(odds_ratio) + 1.959964 * std_error)
    assert model.covariance[0] == pytest.approx([1 / 10 + 1 / 40, -1 / 10 - 1 / 40])

    probabilities = [
        math.comb(n, s) * (s / n) ** s * (1 - s / n) ** (n - s) for s, n in zip(successes, trials)
    ]
    assert model.log_likelihood == pytest.approx(math.log(math.prod(probabilities)))
    assert model.deviance == pytest.approx(0)
    assert model.aic == pytest.approx(4 - 2 * model.log_likelihood)

    # Each cell has its count, and the product of its row total and its column total.
    cells = [(10, 50 * 40), (40, 50 * 55), (30, 45 * 40), (15, 45 * 55)]
    g_statistic = 2 * sum(count * math.log(count * 95 / margins) for count, margins in cells)
    assert model.null_deviance == pytest.approx(g_statistic)
    assert model.tests["x"]["chi2"] == pytest.approx(g_statistic)

    evaluation = model.evaluate(X, successes, trials=trials)
    assert evaluation.confusion == {"tn": 40, "fp": 15, "fn": 10, "tp": 30}
    assert evaluation.rows_used == 2
    assert evaluation.log_likelihood == pytest.approx(model.log_likelihood)

    # Firth's method adds ½ to each cell.
    firth_model = purelr.fit(X, [0, 30], trials=trials, firth=True)
    assert firth_model.odds_ratios["x"] == pytest.approx((30.5 / 15.5) / (0.5 / 50.5))


@pytest.mark.parametrize("seed, row_count", [(0, 15), (1, 15), (2, 40), (3, 300)])
def test_profile_interval_bounds_increase_deviance_by_critical_value(seed, row_count):
    X, y = generate_sample(seed, row_count, 2)
    model = purelr.fit(X, y, profile=True)
    # An offset fixes a coefficient at the bound.
    for bound in model.intervals["x2"]:
        refit = purelr.fit([row[:1] for row in X], y, offset=[bound * row[1] for row in X])
        assert refit.deviance - model.deviance == pytest.approx(CHI_SQUARED_95, abs=1e-6)
    for bound in model.intervals["intercept"]:
        refit = purelr.fit(X, y, offset=[bound] * row_count, intercept=False)
        assert refit.deviance - model.deviance == pytest.approx(CHI_SQUARED_95, abs=1e-6)
    low, high = model.intervals["x1"]
    assert low < model.coefficients[0] < high


def test_profile_interval_far_from_zero_has_ordered_bounds():
    intervals = run_fit_json("far_profile.csv --trials n --profile")["intervals"]
    assert all(low < high for low, high in intervals.values())


def test_likelihood_ratio_tests_with_dropped_rows_refit_same_rows():
    X, y = generate_sample(4, 80, 2)
    incomplete_rows = [[a, None if i < 30 else b] for i, (a, b) in enumerate(X)]
    model = purelr.fit(incomplete_rows, y, drop_missing=True, tests=True)
    assert model.tests == purelr.fit(X[30:], y[30:], tests=True).tests
    assert "dropped for a missing value: 30" in model.summary()


def test_standard_error_that_underflows_raises():
    X = [1e200, 2e200, 3e200, 4e200]
    with pytest.raises(purelr.InputError, match="rescale"):
        purelr.fit(X, [0, 1, 0, 1], weights=[1e300] * 4, weights_are="counts")


# More than two classes


def test_fit_of_three_classes_gives_consistent_results_by_class():
    X, y = generate_three_classes()
    model = purelr.fit(X, y, multiclass=True)
    assert model.classes == ("a", "b", "c")
    assert model.intercept[0] == 0
    assert model.coefficients[0] == [0, 0]
    terms_by_class = {label: list(errors) for label, errors in model.std_errors.items()}
    assert terms_by_class == {"b": ["intercept", "x1", "x2"], "c": ["intercept", "x1", "x2"]}

    probabilities = model.predict_proba(X)
    expected_counts = [sum(column) for column in zip(*probabilities)]
    assert expected_counts == pytest.approx([y.count(label) for label in "abc"])
    assert model.predict(X) == ["abc"[row.index(max(row))] for row in probabilities]
    assert model.evaluate(X, y).log_loss == pytest.approx(model.deviance / (2 * 120))

    explanation = model.explain(X, 7)
    contributions_by_class = zip(*(term["contribution"] for term in explanation["terms"]))
    # z adds its terms sequentially, whereas `sum` is compensated from Python 3.12 on.
    scores = [reduce(add, contributions) for contributions in contributions_by_class]
    assert scores == explanation["z"] == model.log_odds(X)[7]

    penalized_model = purelr.fit(X, y, l2=0.1, multiclass=True)
    assert sum(penalized_model.intercept) == pytest.approx(0, abs=1e-12)
    with pytest.raises(purelr.InputError, match="threshold"):
        model.predict(X, threshold=0.3)


def test_multiclass_option_with_two_classes_gives_binary_model():
    X, y = generate_sample(0, 40, 2)
    assert purelr.fit(X, y, l2=0.1, multiclass=True).theta == purelr.fit(X, y, l2=0.1).theta


# Options


@pytest.mark.parametrize(
    "options, message",
    [
        ({"l1": 0.1}, "two classes"),
        ({"firth": True}, "two classes"),
        ({"positive": "a"}, "two classes"),
        ({"formula": "~ x1 + offset(x2)"}, "two classes"),
        ({"profile": True}, "two classes"),
        ({"offset": [0.5] * 120}, "two classes"),
        ({"l2": 1, "tests": True}, "cannot be combined with a penalty"),
        ({"l2": 1, "C": 1}, "not both"),
        ({"l2": "cv", "l1": "cv"}, "not both"),
        ({"l2": "CV"}, "l2 must be"),
        ({"l2": math.nan}, "l2 must be"),
        ({"C": 0}, "C must be"),
        ({"l2": "cv", "folds": 2.5}, "must be an integer"),
        ({"l2": "cv", "folds": 1}, "from 2"),
        ({"delimiter": ";"}, "not a path"),
    ],
)
def test_fit_with_invalid_options_raises(options, message):
    with pytest.raises(purelr.InputError, match=message):
        purelr.fit(*generate_three_classes(), multiclass=True, **options)


def test_fit_with_infinite_c_has_no_penalty():
    X, y = generate_sample(0, 40, 2)
    assert purelr.fit(X, y, C=math.inf).summary() == purelr.fit(X, y).summary()


def test_fit_with_standardize_is_invariant_to_column_scale():
    X, y = generate_sample(5, 80, 3)
    rescaled_rows = [[1000 * a + 7, b, c / 50] for a, b, c in X]
    for penalty in ({"l2": 0.1}, {"l1": 0.05}, {"l2": "cv"}):
        model = purelr.fit(X, y, standardize=True, **penalty)
        rescaled_model = purelr.fit(rescaled_rows, y, standardize=True, **penalty)
        assert model.log_odds(X) == pytest.approx(rescaled_model.log_odds(rescaled_rows))
        assert model.std_errors is None
        assert model.aic is None
        assert model.covariance is None
        if penalty == {"l2": "cv"}:
            assert min(model.cv, key=lambda row: row["log_loss"])["l2"] == model.l2


@pytest.mark.parametrize("options", [{}, {"formula": "~1"}, {"multiclass": True}])
def test_penalized_fit_without_terms_has_only_intercept(options, tmp_path):
    y = [0, 1, 1, 2 if "multiclass" in options else 1] * 50
    model = purelr.fit({"g": ["a"] * 200}, y, l2=1, **options)
    model.save(tmp_path / "m")
    assert model.std_errors is None
    assert purelr.load(tmp_path / "m").summary() == model.summary()
    if model.is_multiclass:
        assert sum(model.intercept) == pytest.approx(0, abs=1e-12)
    else:
        summary_rows = [line.split() for line in model.summary().splitlines()]
        assert ["intercept", f"{math.log(3):.6g}", "3"] in summary_rows


def test_fit_of_file_accepts_command_line_options_as_keywords(tmp_path):
    path = tmp_path / "d.txt"
    path.write_text("1,5;2;a\n2,5;1;b\n-9;1;a\n3,5;2;a\n0,5;2;b\n4;1;a\n", encoding="utf-16")
    file_options = {"encoding": "utf-16", "header": False, "delimiter": ";", "decimal": "comma"}
    model = purelr.fit(
        path,
        "x3",
        l2=0.1,
        categorical=["x2"],
        baseline={"x2": 2},
        missing=["-9"],
        drop_missing=True,
        **file_options,
    )
    assert model.names == ["x1", "x2=1"]
    assert model.predict_proba(path, drop_missing=True, **file_options)[2] is None
    assert model.evaluate(path, drop_missing=True, **file_options).rows_dropped == 1

    new_data = {"x1": [1, 1], "x2": [2, 3]}  # The level 3 is unseen.
    (baseline_score,) = model.log_odds([[1, 2]])
    assert model.log_odds(new_data, unseen="blank") == [baseline_score, None]
    assert model.log_odds(new_data, unseen="baseline") == [baseline_score, baseline_score]
    with pytest.raises(TypeError, match="color"):
        model.predict(new_data, color="red")
