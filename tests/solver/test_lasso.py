"""Fits with an L1 penalty, verified by the proof checker."""

import math
import random
from pathlib import Path

import pytest
from helpers import generate_sample

import purelr
from purelr.solver import lasso, newton


def fit_and_verify(X, y, **options):
    """Return the fitted model, after proving that it is optimal and has the correct zeros."""
    model = purelr.fit(X, y, **options)
    intercept = model.intercept if options.pop("intercept", True) else None
    result = purelr.verify(X, y, intercept, model.coefficients, tolerance=1e-9, **options)
    assert result
    expected_zeros = [value == 0 for value in result.optimum["coefficients"].values()]
    assert [value == 0 for value in model.coefficients] == expected_zeros
    return model


def compute_weighted_standard_deviation(values, weights):
    mean = sum(w * x for w, x in zip(weights, values)) / sum(weights)
    variance = sum(w * (x - mean) ** 2 for w, x in zip(weights, values)) / sum(weights)
    return math.sqrt(variance)


@pytest.mark.parametrize("l1", [0.01, 0.1, 0.25, 0.3])
def test_lasso_around_zero_threshold_matches_closed_form(l1):
    """With x = ±1 and ¾ of the labels matching its sign, the derivative is σ(β) − ¾ + l1."""
    model = fit_and_verify([[1]] * 4 + [[-1]] * 4, [1, 1, 1, 0, 0, 0, 0, 1], l1=l1)
    expected = max(0, math.log((0.75 - l1) / (0.25 + l1)))
    assert model.coefficients == [pytest.approx(expected, rel=1e-12, abs=0)]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_lasso_on_random_data_is_proved_optimal(seed):
    rng = random.Random(seed)
    X, y = generate_sample(seed, rng.choice([15, 60]), rng.choice([3, 12, 40]))
    choices = [float, lambda x: 1e4 * x, lambda x: x + 50, lambda x: x if x > 1 else 0.0]
    transforms = [rng.choice(choices) for _ in X[0]]
    # Adding the first value to every entry makes the columns correlated.
    X = [[transform(x + row[0]) for transform, x in zip(transforms, row)] for row in X]
    fit_and_verify(
        X,
        y,
        l1=rng.choice([1e-3, 0.02, 0.1]),
        l2=rng.choice([0, 0, 0.01]),
        standardize=rng.random() < 0.5,
        intercept=rng.random() < 0.8,
        weights=rng.choice([None, [rng.uniform(0.5, 3) for _ in y]]),
    )


def test_lasso_with_conjugate_gradients_matches_cholesky(monkeypatch):
    X, y = generate_sample(0, 50, 60)
    expected = purelr.fit(X, y, l1=0.02).coefficients
    monkeypatch.setattr(lasso, "MAX_GRAM_TERMS", 3)
    monkeypatch.setattr(newton, "MAX_CHOLESKY_UNKNOWNS", 3)
    assert fit_and_verify(X, y, l1=0.02).coefficients == pytest.approx(expected, rel=1e-8, abs=0)
    assert 0 < expected.count(0) < 60


@pytest.mark.parametrize(
    "transform", [lambda x: x, lambda x: -x, lambda x: x + 1], ids=["equal", "negated", "shifted"]
)
def test_lasso_with_duplicate_active_columns_raises_no_optimum(transform):
    X, y = generate_sample(1, 60, 4)
    X = [[*row, transform(row[1])] for row in X]
    with pytest.raises(purelr.NoOptimum) as error:
        purelr.fit(X, y, l1=0.01)
    assert set(error.value.columns) - {"intercept"} == {"x2", "x5"}
    assert purelr.verify(X, y, 0, [0] * 5, l1=0.01).refusal.reason == "collinear"
    fit_and_verify(X, y, l1=0.01, l2=0.01)


def test_lasso_with_collinear_columns_and_unique_optimum_succeeds():
    X, y = generate_sample(1, 60, 2)
    with_doubled_column = [[x1, x2, 2 * x2] for x1, x2 in X]
    assert fit_and_verify(with_doubled_column, y, l1=0.01).coefficients[1] == 0
    with_inactive_duplicates = [[x1, x2 / 1000, x2 / 1000] for x1, x2 in X]
    assert fit_and_verify(with_inactive_duplicates, y, l1=0.01).coefficients[1:] == [0, 0]


def test_standardize_with_elastic_net_matches_prescaled_columns():
    X, y = generate_sample(2, 50, 3)
    X = [[100 * x1, x2 + 7, x3 if x3 > 1 else 0.0] for x1, x2, x3 in X]
    weights = [1 + i % 3 for i in range(50)]
    options = {"l1": 0.01, "l2": 0.1, "weights": weights}

    deviations = [compute_weighted_standard_deviation(column, weights) for column in zip(*X)]
    prescaled_X = [[x / deviation for x, deviation in zip(row, deviations)] for row in X]
    prescaled_model = purelr.fit(prescaled_X, y, **options)
    expected = [b / deviation for b, deviation in zip(prescaled_model.coefficients, deviations)]

    with_constant_column = [[*row, 3] for row in X]
    model = fit_and_verify(with_constant_column, y, standardize=True, **options)
    assert model.coefficients == pytest.approx([*expected, 0])


def test_standardize_with_underflowing_penalty_raises_input_error():
    X, y = generate_sample(3, 30, 2)
    with pytest.raises(purelr.InputError, match="rescale"):
        purelr.fit([[x1 * 1e-200, x2] for x1, x2 in X], y, 0.1, standardize=True)


@pytest.mark.parametrize("l1", [1e-3, 1e-5])
def test_lasso_with_near_duplicate_columns_raises_with_working_suggestions(l1):
    path = Path(__file__).with_name("lasso_near_duplicates.csv")
    with pytest.raises(purelr.NotConverged, match='"inc", "inc2" are nearly') as error:
        purelr.fit(path, l1=l1)
    assert error.value.remedies == [{"ignore": ["inc2"]}, {"standardize": True}]
    for suggestion in error.value.remedies:
        assert purelr.fit(path, l1=l1, **suggestion).verify(path)
