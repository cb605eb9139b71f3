"""A model's attributes, its coefficient table and its summary."""

import copy
import math
import pickle

import pytest
from helpers import generate_sample

import purelr


def test_model_attribute_assignment_raises():
    model = purelr.fit(*generate_sample(0, 30, 1))
    for name in ("threshold", "coefficients", "anything"):
        with pytest.raises(AttributeError, match=name):
            setattr(model, name, 0.1)
    assert model.threshold == 0.5


def test_model_coefficients_when_modified_leave_predictions_unchanged():
    X, y = generate_sample(0, 30, 2)
    model = purelr.fit(X, y)
    assert model.theta == [[model.intercept, *model.coefficients]]
    expected = model.log_odds(X)
    model.coefficients.reverse()
    assert model.log_odds(X) == expected


def test_model_after_traced_fit_is_picklable_and_inputs_are_unchanged():
    X, y = generate_sample(0, 40, 2)
    original_inputs = copy.deepcopy((X, y))
    steps = []
    model = purelr.fit(X, y, trace=steps.append)
    assert (X, y) == original_inputs
    assert steps[-1]["gradient_norm"] < 1e-12 < steps[0]["gradient_norm"]
    assert pickle.loads(pickle.dumps(model)).predict_proba(X) == model.predict_proba(X)
    assert model.predict([]) == []


def test_table_rows_follow_order_of_theta_and_classes():
    X, y = generate_sample(0, 120, 2)
    model = purelr.fit(X, y)
    actual = [(row["term"], row["coefficient"], row["std_error"]) for row in model.table()]
    expected = zip(["intercept", "x1", "x2"], model.theta[0], model.std_errors.values())
    assert actual == list(expected)
    multiclass_model = purelr.fit(X, [i % 3 for i in range(120)], multiclass=True)
    assert [row["class"] for row in multiclass_model.table()] == [1, 1, 1, 2, 2, 2]


def test_html_summary_with_markup_in_names_escapes_it():
    X, y = generate_sample(0, 40, 1)
    model = purelr.fit(X, y, names=["<b>&"])
    html = model._repr_html_()
    assert "<table>" in html
    assert "&lt;b&gt;&amp;" in html
    assert "<b>" not in html
    assert f"<td>{model.coefficients[0]:.6g}</td>" in html
    assert ">predicted 1</t" in model.evaluate(X, y)._repr_html_()


def test_summary_odds_ratio_near_one_shows_significant_digits():
    X, y = generate_sample(0, 200, 1)
    model = purelr.fit([[x * 1e6] for (x,) in X], y)
    term_line = next(line for line in model.summary().splitlines() if line.startswith("x1"))
    *_, low, _, high = term_line.split()  # The line ends in "<low> to <high>".
    displayed_interval = [math.log(float(low)), math.log(float(high))]
    assert displayed_interval == pytest.approx(model.intervals["x1"], rel=0.02)


def test_summary_with_ambiguous_weights_suggests_python_keywords():
    X, y = generate_sample(0, 40, 1)
    summary = purelr.fit(X, y, weights=[10] * 40).summary()
    assert summary.endswith("Try: weights_are='counts'\nOr: weights_are='sampling'")


def test_summary_of_holdout_of_counts_states_fraction_and_not_row_count():
    X, y = [0, 0, 1, 1], [0, 1, 0, 1]
    model = purelr.fit(X, y, weights=[60, 40, 30, 70], weights_are="counts", holdout=0.2)
    assert "Observations held out: a fraction of 0.2, with the seed 0." in model.summary()


@pytest.mark.parametrize(
    ("formula", "has_baseline"),
    [("y ~ x:g", False), ("y ~ g - 1", False), ("y ~ g/x", True), ("y ~ x + x:g", True)],
)
def test_summary_names_baseline_only_if_levels_are_compared_with_it(formula, has_baseline):
    table = {"x": [i % 7 for i in range(30)], "g": ["a", "b", "b"] * 10, "y": [0, 1] * 15}
    assert ("Baselines: g=a." in purelr.fit(table, formula=formula).summary()) == has_baseline
