"""The order of the suggestions where no unique optimum exists, and that each of them works."""

import random

import pytest
from helpers import generate_sample

import purelr

X, Y = generate_sample(0, 120, 2)
COLUMNS = {"a": [row[0] for row in X], "b": [row[1] for row in X]}


def get_working_suggestions(columns, y, **options):
    """Return the suggestions of a fit that must fail, after checking that each one succeeds."""
    with pytest.raises((purelr.NoOptimum, purelr.InputError)) as error:
        purelr.fit(columns, y, **options)
    for suggestion in error.value.remedies:
        purelr.fit(columns, y, **{**options, **suggestion})
    return error.value.remedies


@pytest.mark.parametrize(
    "values",
    [
        Y,
        [label * (1 + i % 5) for i, label in enumerate(Y)],
        [i % 7 - 10 * label for i, label in enumerate(Y)],
        ["open" if label else "closed" for label in Y],
        ["pqr"[i % 3] if label else "stuvw"[i % 5] for i, label in enumerate(Y)],
    ],
)
def test_suggestions_for_column_that_defines_label_start_with_ignoring_it(values):
    suggestions = get_working_suggestions({**COLUMNS, "status": values}, Y)
    assert suggestions[0] == {"ignore": ["status"]}


def test_suggestion_to_ignore_label_column_adds_penalty_if_separation_remains():
    clinics = ["rare" if i == 0 else "main" for i in range(120)]
    suggestions = get_working_suggestions({**COLUMNS, "clinic": clinics, "status": Y}, Y)
    assert suggestions[0] == {"ignore": ["status"], "standardize": True, "l2": "cv"}


@pytest.mark.slow
def test_suggestions_for_column_that_defines_three_classes_start_with_ignoring_it():
    y = [i % 3 for i in range(120)]
    for values in (["pqr"[label] for label in y], [10 * label for label in y]):
        suggestions = get_working_suggestions({**COLUMNS, "status": values}, y, multiclass=True)
        assert suggestions[0] == {"ignore": ["status"]}


def test_suggestions_for_rare_level_start_with_firth():
    clinics = ["rare" if i == 0 else "main" for i in range(120)]
    assert get_working_suggestions({**COLUMNS, "clinic": clinics}, Y)[0] == {"firth": True}


def test_suggestions_for_lasso_with_duplicate_indicators_keep_other_levels():
    rng = random.Random(0)
    internet = [rng.choice(["dsl", "fiber", "none"]) for _ in range(120)]
    backup = ["none" if service == "none" else rng.choice(["no", "yes"]) for service in internet]
    y = [int(rng.random() < (0.1 if service == "none" else 0.6)) for service in internet]
    suggestions = get_working_suggestions({"internet": internet, "backup": backup}, y, l1=0.01)
    assert suggestions == [{"drop_redundant": True}, {"l2": 0.01}]


@pytest.mark.parametrize("weights_are, expected_l2", [("counts", "cv"), (None, 0.01)])
def test_penalty_suggested_for_too_many_levels_depends_on_weight_type(weights_are, expected_l2):
    codes = [f"c{i % 600}" for i in range(1800)]
    y = [i % 7 % 2 for i in range(1800)]
    with pytest.raises(purelr.InputError, match="levels are too many") as error:
        purelr.fit(
            {"code": codes}, y, weights=[2] * 1800, weights_are=weights_are, categorical=["code"]
        )
    assert {"standardize": True, "l2": expected_l2} in error.value.remedies
