"""Invariants of frequency weights and of sampling weights, on random tables and options."""

import random

import pytest
from entry_points import generate_case, try_fit

import purelr

SEEDS = [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 140))]
HOLDOUT_METRICS = ["error_rate", "precision", "recall", "log_loss", "brier", "auc"]
SCALE_INVARIANT_ATTRIBUTES = [
    "theta",
    "std_errors",
    "p_values",
    "intervals",
    "df",
    "covariance",
    "aic",
]
LIKELIHOOD_ATTRIBUTES = ["tests", "log_likelihood", "deviance", "null_deviance", "pseudo_r2"]


def generate_weighted_case(seed, generate_weight):
    """Return random columns, weights from `generate_weight(rng)`, and options with inference."""
    case = generate_case(seed)
    rng = random.Random(seed)
    weights = [generate_weight(rng) for _ in case.columns["y"]]
    options = {name: value for name, value in case.options.items() if not name.startswith("weight")}
    if options.keys() & {"l1", "l2"}:
        alternatives = [{}, {"l2": "cv"}, {"l2": "cv", "folds": 3, "holdout": 0.3, "seed": seed}]
    else:
        alternatives = [
            {},
            {"tests": True},
            {"profile": True},
            {"firth": True},
            {"errors": "robust"},
            {"holdout": 0.3, "seed": seed},
        ]
    options.update(rng.choice(alternatives))
    return case.columns, weights, options


def flatten_values(value):
    """Return the leaves of the nested containers `value`, with -1.0 in place of None."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flatten_values(item)]
    return [-1.0 if value is None else value]


def flatten_attributes(result, names):
    """Return the leaves of the attributes `names` of `result`, or none if it is None."""
    if result is None:
        return []
    return flatten_values([getattr(result, name) for name in names])


def assert_same_validation(actual, expected):
    """Assert that two models have the same holdout metrics and cross-validation results."""
    expected_metrics = flatten_attributes(expected.holdout, HOLDOUT_METRICS)
    assert flatten_attributes(actual.holdout, HOLDOUT_METRICS) == pytest.approx(expected_metrics)
    actual_losses = [row["log_loss"] for row in actual.cv or ()]
    expected_losses = [row["log_loss"] for row in expected.cv or ()]
    # The fits along the path are approximate, so their losses are too.
    assert actual_losses == pytest.approx(expected_losses, rel=5e-3)
    assert actual.l2 == expected.l2


@pytest.mark.parametrize("seed", SEEDS)
def test_fit_with_frequency_weights_equals_fit_of_repeated_rows(seed):
    columns, counts, options = generate_weighted_case(seed, lambda rng: rng.choice([0, 1, 1, 2, 5]))
    if options.keys() & {"trials", "failures"}:
        # The two tables order their trials differently, so one seed would give different splits.
        for name in ("holdout", "seed", "folds"):
            options.pop(name, None)
        if options.get("l2"):
            options["l2"] = 0.1
    repeated_columns = {
        name: [cell for cell, count in zip(cells, counts) for _ in range(count)]
        for name, cells in columns.items()
    }
    actual = try_fit(columns, weights=counts, weights_are="counts", **options)
    expected = try_fit(repeated_columns, **options)
    if not isinstance(expected, purelr.Model):
        assert actual is expected
        return

    names = SCALE_INVARIANT_ATTRIBUTES + LIKELIHOOD_ATTRIBUTES
    expected_values = flatten_attributes(expected, names)
    assert flatten_attributes(actual, names) == pytest.approx(expected_values, rel=1e-5, abs=1e-7)
    assert actual.errors == expected.errors
    assert_same_validation(actual, expected)
    expected_confusion = flatten_attributes(expected.holdout, ["confusion"])
    assert flatten_attributes(actual.holdout, ["confusion"]) == expected_confusion


@pytest.mark.parametrize("seed", SEEDS)
def test_fit_with_sampling_weights_is_invariant_to_their_scale(seed):
    columns, weights, options = generate_weighted_case(seed, lambda rng: rng.randint(1, 9))
    scale = random.Random(seed).choice([1e-6, 0.37, 1000])
    scaled_weights = [scale * weight for weight in weights]
    actual = try_fit(columns, weights=weights, weights_are="sampling", **options)
    expected = try_fit(columns, weights=scaled_weights, weights_are="sampling", **options)
    if not isinstance(expected, purelr.Model):
        assert actual is expected
        return

    actual_values = flatten_attributes(actual, SCALE_INVARIANT_ATTRIBUTES)
    expected_values = flatten_attributes(expected, SCALE_INVARIANT_ATTRIBUTES)
    assert actual_values == pytest.approx(expected_values, rel=1e-6, abs=1e-9)
    assert actual.errors == expected.errors
    assert_same_validation(actual, expected)
