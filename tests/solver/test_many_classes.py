"""Multiclass fits, verified by the proof checker, which has no code in common with the solver."""

import math
import random

import pytest
from helpers import run_json, write_csv

import purelr

ROW_COUNT = 120
CLASS_COUNT = 4


def generate_multiclass_sample(seed):
    """Return three normal features, and labels drawn from a softmax model by the Gumbel trick."""
    rng = random.Random(seed)
    X = [[rng.gauss(0, 1) for _ in range(3)] for _ in range(ROW_COUNT)]
    y = []
    for row in X:
        scores = [0.0] + [row[k % 3] for k in range(1, CLASS_COUNT)]
        noisy_scores = [score - math.log(rng.expovariate(1)) for score in scores]
        y.append(noisy_scores.index(max(noisy_scores)))
    return X, y


def fit_and_verify(X, y, **options):
    """Return the fitted multiclass model, after proving that it is optimal."""
    model = purelr.fit(X, y, multiclass=True, **options)
    intercept = model.intercept if options.pop("intercept", True) else None
    assert purelr.verify(
        X, y, intercept, model.coefficients, tolerance=1e-8, multiclass=True, **options
    )
    return model


def test_fit_on_contingency_table_matches_closed_form():
    counts = [10, 20, 5, 8, 2, 40]
    X = [[0]] * 3 + [[1]] * 3
    model = fit_and_verify(X, list("abcabc"), weights=counts, weights_are="counts")
    assert model.intercept == pytest.approx([0, math.log(2), math.log(0.5)])
    assert [b for (b,) in model.coefficients] == pytest.approx([0, math.log(1 / 8), math.log(10)])
    assert model.std_errors["c"]["x1"] == pytest.approx(math.sqrt(1 / 10 + 1 / 5 + 1 / 8 + 1 / 40))


@pytest.mark.parametrize(
    "options", [{}, {"l2": 0.01}, {"l2": 0.01, "standardize": True}, {"intercept": False}]
)
def test_fit_with_unscaled_columns_is_proved_optimal(options):
    X, y = generate_multiclass_sample(0)
    fit_and_verify([[1e7 * x1, 1e-6 * x2, 1e5 + x3] for x1, x2, x3 in X], y, **options)


@pytest.mark.parametrize("rare_class", [0, 2])
def test_fit_with_rare_class_is_proved_optimal(rare_class):
    X, y = generate_multiclass_sample(1)
    fit_and_verify(X, y, weights=[1e-7 if label == rare_class else 1 for label in y])


@pytest.mark.slow
@pytest.mark.parametrize("separated_classes", [{0}, {3}, {0, 1}, {1, 3}])
def test_fit_with_separated_class_group_needs_penalty(separated_classes):
    X, y = generate_multiclass_sample(2)
    for row, label in zip(X, y):
        shift = 5 if label in separated_classes else 0
        row.append(1e6 * (shift + row[0] % 1))
    error = purelr.verify(X, y, [0] * 4, [[0] * 4] * 4, multiclass=True).refusal
    assert error.reason == "separated"
    assert error.columns == ["x4"]
    fit_and_verify(X, y, l2=1e-3)


def test_penalized_fit_is_centered_and_verifies_relative_to_first_class():
    X, y = generate_multiclass_sample(3)
    model = fit_and_verify(X, y, l2=0.05)
    theta = [[b, *beta] for b, beta in zip(model.intercept, model.coefficients)]
    assert list(map(sum, zip(*theta))) == pytest.approx([0] * 4, abs=1e-15)

    def verify_blocks(blocks):
        intercepts = [block[0] for block in blocks]
        coefficients = [block[1:] for block in blocks]
        return purelr.verify(X, y, intercepts, coefficients, 0.05, multiclass=True)

    relative_theta = [[value - first for value, first in zip(block, theta[0])] for block in theta]
    assert verify_blocks(relative_theta[1:])
    # All K blocks are taken literally, and uncentered ones have a larger penalty.
    assert verify_blocks(relative_theta).causes == ["unknown"]
    with pytest.raises(purelr.InputError, match="need 4 rows of coefficients, or 3 against"):
        verify_blocks(relative_theta[2:])


def test_verify_with_wrong_multiclass_convention_reports_cause():
    X, y = generate_multiclass_sample(4)

    def diagnose_fit(**options):
        model = purelr.fit(X, y, multiclass=True, **options)
        result = purelr.verify(X, y, model.intercept, model.coefficients, 0.05, multiclass=True)
        return result.causes

    assert diagnose_fit(l2=0.3) == ["penalty-scale"]
    assert diagnose_fit(l2=0.05, intercept=False) == ["no-intercept"]
    balanced_weights = [1 / y.count(label) for label in y]
    assert diagnose_fit(l2=0.05, weights=balanced_weights) == ["class-weights"]


def test_verify_command_with_saved_model_reports_each_class(tmp_path):
    X, y = generate_multiclass_sample(5)
    rows = [[*row, "pqrs"[label]] for row, label in zip(X, y)]
    data_path = write_csv(tmp_path / "data.csv", "abcy", rows)
    model_path = tmp_path / "model.json"
    fitted = run_json("fit", data_path, "--multiclass", "--out", model_path)
    result = run_json("verify", model_path, data_path)
    assert result["optimum"]["coefficients"]["r"] == pytest.approx(fitted["coefficients"]["r"])
    assert result["digits"]["s"]["intercept"] > 10
