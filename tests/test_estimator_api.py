"""`LogisticRegression` on plain lists. comparisons/ checks it against scikit-learn."""

import math
import pickle
import random
import subprocess
import sys

import pytest
from helpers import ROOT, generate_sample

import purelr
from purelr.api.estimator import LogisticRegression

X = [[0, 1], [1, 0], [2, 3], [3, 1], [1, 1], [2, 2]]
Y = ["no", "no", "yes", "yes", "yes", "no"]


@pytest.mark.parametrize("seed", range(8))
def test_fit_satisfies_optimality_conditions_of_documented_objective(seed):
    rng = random.Random(seed)
    rows, labels = generate_sample(seed, 40, 3)
    weights = [rng.choice([0, 1, 2.5]) for _ in rows]
    alpha = rng.uniform(0.1, 2)
    l1_ratio = rng.choice([0, 0.5, 1])
    class_weight = rng.choice([None, {1: 3.0}])
    classifier = LogisticRegression(alpha=alpha, l1_ratio=l1_ratio, class_weight=class_weight)
    classifier.fit(rows, labels, weights)

    residuals = [
        weight * (class_weight or {}).get(label, 1) * (label - p)
        for weight, label, (_, p) in zip(weights, labels, classifier.predict_proba(rows))
    ]
    assert sum(residuals) == pytest.approx(0, abs=1e-10)
    for column, beta in zip(zip(*rows), classifier.coef_[0]):
        derivative = sum(r * x for r, x in zip(residuals, column)) - alpha * (1 - l1_ratio) * beta
        if beta:
            assert derivative == pytest.approx(math.copysign(alpha * l1_ratio, beta), abs=1e-10)
        else:
            assert abs(derivative) <= alpha * l1_ratio


def test_estimator_on_lists_returns_lists_and_imports_no_numpy():
    script = f"""
import sys
from purelr.api.estimator import LogisticRegression
classifier = LogisticRegression().fit({X}, {Y})
assert classifier.classes_ == ["no", "yes"] and type(classifier.coef_[0]) is list
assert classifier.predict([[0, 0], [5, 5]]) == ["no", "yes"]
assert not {{"numpy", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.parametrize("classes", [["10", "9"], ["10", "9", "NA"], ["10", "8", "9"], [-1, 1]])
def test_outputs_follow_sorted_classes(classes):
    rows = [[float(k == j) for j in range(len(classes))] for k in range(len(classes))]
    classifier = LogisticRegression().fit(rows * 2, classes * 2)
    assert classifier.classes_ == classes
    assert classifier.predict(rows) == classifier.model_.predict(rows) == classes
    log_probabilities = classifier.predict_log_proba(rows)
    for k, probabilities in enumerate(classifier.predict_proba(rows)):
        assert probabilities[k] == max(probabilities)
        assert list(map(math.log, probabilities)) == pytest.approx(log_probabilities[k])


def test_fit_keeps_constant_and_identifier_columns():
    columns = {"id": list(range(60)), "zip": [10001, 10002, 94110] * 20, "y": [0] * 60}
    classifier = LogisticRegression().fit(columns, [0, 1] * 30)
    assert classifier.feature_names_in_ == classifier.model_.names == list(columns)
    assert not hasattr(classifier.fit(X, Y), "feature_names_in_")


def test_class_without_weight_is_omitted():
    classifier = LogisticRegression().fit([*X, [9, 9]], [*Y, "maybe"], [1] * 6 + [0])
    assert classifier.classes_ == ["no", "yes"]
    assert classifier.coef_[0] == pytest.approx(LogisticRegression().fit(X, Y).coef_[0])


def test_inverse_strength_equals_alpha():
    assert LogisticRegression(C=4).fit(X, Y).coef_ == LogisticRegression(alpha=0.25).fit(X, Y).coef_


def test_score_is_weighted_accuracy():
    classifier = LogisticRegression().fit(X, Y)
    assert classifier.score([[0, 0], [5, 5]], ["no", "no"], sample_weight=[3, 1]) == 0.75


def test_pickle_preserves_parameters_and_predictions():
    classifier = LogisticRegression().set_params(alpha=2).fit(X, Y)
    restored = pickle.loads(pickle.dumps(classifier))
    assert repr(restored) == "LogisticRegression(alpha=2)"
    assert restored.decision_function(X) == classifier.decision_function(X)


@pytest.mark.parametrize(
    ("parameters", "rows", "labels", "message"),
    [
        ({"solver": "liblinear"}, X, Y, "penalizes the intercept"),
        ({"solver": "adam"}, X, Y, "solver must be one of"),
        ({"alpha": 2, "C": 1}, X, Y, "alpha or C, not both"),
        ({"alpha": -1}, X, Y, "alpha must be a non-negative number, got -1"),
        ({"C": 0}, X, Y, "C must be positive"),
        ({"l1_ratio": "1"}, X, Y, "l1_ratio must be a number from 0 to 1"),
        ({"l1_ratio": 1}, X, [0, 1, 2] * 2, "l1_ratio=1.0 requires two classes, got 3"),
        ({"class_weight": {"no": 0}}, X, Y, "class_weight must be positive"),
        ({"class_weight": {"No!": 2}}, X, Y, "No!"),
        ({}, [1, 2, 3, 4, 5, 6], Y, "two-dimensional"),
        ({}, [["a"], ["b"]] * 3, Y, "is not a number"),
        ({}, [*X[:5], [1, math.nan]], Y, "row 5.*does not accept NaN, None or inf.$"),
        ({}, [*X[:5], [math.nan] * 2], Y, r"is missing\. LogisticRegression does not accept"),
        ({}, X, Y[:5], "X has 6 rows, and y has 5"),
        ({}, X, [0.5, 1] * 3, "continuous"),
        ({}, X, ["a", 1] * 3, "only numbers or only strings"),
        ({}, X, ["1", "1.0", "2"] * 2, "differ only in their format"),
        ({}, X, [1] * 6, "only one class"),
    ],
)
def test_fit_with_invalid_input_names_cause(parameters, rows, labels, message):
    with pytest.raises(purelr.InputError, match=message):
        LogisticRegression(**parameters).fit(rows, labels)


def test_separation_suggests_parameters_that_resolve_it():
    classifier = LogisticRegression(C=math.inf)
    with pytest.raises(purelr.NoOptimum) as caught:
        classifier.fit([[0], [1]], [0, 1])
    [suggestion] = caught.value.remedies
    assert classifier.set_params(**suggestion).fit([[0], [1]], [0, 1]).predict([[1]]) == [1]


def test_predict_with_reordered_columns_raises():
    classifier = LogisticRegression().fit({"a": [0, 1], "b": [1, 0]}, [0, 1])
    with pytest.raises(purelr.InputError, match="in that order"):
        classifier.predict({"b": [0], "a": [1]})


def test_predict_before_fit_raises():
    with pytest.raises(ValueError, match="not fitted"):
        LogisticRegression().predict(X)


@pytest.mark.parametrize("name", ["intercept", "Intercept"])
def test_column_named_intercept_is_rejected_with_applicable_advice(name):
    with pytest.raises(purelr.InputError, match=r"Rename the column, or remove it from X\.$"):
        LogisticRegression().fit({name: [1, 1, 1], "x": [0, 1, 2]}, [0, 1, 0])
