"""Parsing and expansion of formulas. comparisons/test_formulas.py checks many more against R."""

import math

import pytest
from fixtures import expect_input_error, load_typed_columns, run_fit_json, split_arguments
from helpers import get_error_message
from reading import get_columns_and_labels, read_dataset

import purelr

DATA = {
    "a": [1, 2, 3, 4, 5, 6],
    "b": [0, 1, 4, 9, 1, 4],
    "g": list("uvwuvw"),
    "h": list("pppqqq"),
    "y": [0, 1, 1, 0, 1, 0],
}


def encode_formula(formula, data=DATA, **keywords):
    return read_dataset(data, formula=formula, **keywords)


@pytest.mark.parametrize(
    "right_side, expected_names",
    [
        ("1", ""),
        (".", "a b g=v g=w h=q"),
        (". - g - b", "a h=q"),
        ("a:b + g", "g=v g=w a:b"),
        ("g*a", "g=v g=w a g=v:a g=w:a"),
        ("g:a", "g=u:a g=v:a g=w:a"),
        ("h/g", "h=q h=p:g=v h=q:g=v h=p:g=w h=q:g=w"),
        ("0 + a + g + h", "a g=u g=v g=w h=q"),
        ("h - 1", "h=p h=q"),
        ("(a + b + h)^2 - a:b", "a b h=q a:h=q b:h=q"),
        ("factor(b) + log(a) + I(a**2)", "b=1 b=4 b=9 log(a) I(a^2)"),
        ("A + `b` + a", "a b"),
    ],
)
def test_formula_expands_to_expected_term_names(right_side, expected_names):
    assert encode_formula(f"y ~ {right_side}").encoder.term_names == expected_names.split()


def test_formula_terms_and_offsets_have_expected_values():
    dataset = encode_formula(
        "y ~ 0 + h:sqrt(b):a + I(-a^2 / 2 + 1) + I(b > 1) + offset(log(a)) + offset(b)"
    )
    columns, _ = get_columns_and_labels(dataset)
    assert dict(zip(dataset.encoder.term_names, columns)) == {
        "I(-a^2/2 + 1)": [0.5, -1, -3.5, -7, -11.5, -17],
        "I(b > 1)=FALSE": [1, 1, 0, 0, 1, 0],
        "I(b > 1)=TRUE": [0, 0, 1, 1, 0, 1],
        "h=p:sqrt(b):a": [0, 2, 6, 0, 0, 0],
        "h=q:sqrt(b):a": [0, 0, 0, 12, 5, 12],
    }
    assert dataset.objective.offsets == [math.log(a) + b for a, b in zip(DATA["a"], DATA["b"])]
    assert dataset.objective.has_intercept is False


def test_formula_accepts_keywords_unicode_and_quoted_names():
    names = ["Sepal.Length", "class", "lambda", "größe", "a (cm)", "x`~z"]
    data = {"in": DATA["y"], **dict.fromkeys(names, DATA["a"])}
    formula = r"in ~ Sepal.Length + class + lambda + größe + `a (cm)` + `x\`~z`"
    assert encode_formula(formula, data).encoder.term_names == names
    assert encode_formula("in ~ .", data).encoder.term_names == names
    assert encode_formula("in ~ log(`a (cm)`)", data).encoder.term_names == ["log(`a (cm)`)"]


def test_formula_reads_only_columns_that_it_uses():
    data = {**DATA, "id": range(6), "empty": [None] * 6}
    assert encode_formula("y ~ a", data).used_row_count == 6
    assert encode_formula("y ~ . - id - empty", data).used_row_count == 6
    assert encode_formula("y ~ a*h + log(b)", ignore=["b", "h"]).encoder.term_names == ["a"]


def test_droppable_effects_respect_marginality():
    effects = encode_formula("y ~ g*a + log(a)").encoder.get_droppable_effects()
    assert effects == {"log(a)": [3], "g:a": [4, 5]}


def test_saved_formula_model_predicts_from_raw_columns(tmp_path):
    model = purelr.fit(DATA, formula="y ~ h*log(a) + offset(b/2)", l2=0.1)
    model.save(tmp_path / "m.json")
    h, log_a, interaction = model.coefficients
    z = purelr.load(tmp_path / "m.json").log_odds({"b": [3], "a": [7], "h": ["q"]})
    assert z == pytest.approx([1.5 + model.intercept + h + (log_a + interaction) * math.log(7)])


def test_log_of_zero_reports_line_number(read_file):
    with expect_input_error(r"line 3: log\(x\) has no finite value where x = 0"):
        read_file("x,y\n1,0\n0,1\n", formula="y ~ log(x)")


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y ~ __import__('os').system('true')", "not among the functions"),
        ("y ~ a.real.__class__", "no column is named"),
        ("y ~ I(a[0])", "is unexpected"),
        ("y ~ a b", "is unexpected"),
        ("y ~ (a", "ends unexpectedly"),
        ("y ~ ", "ends unexpectedly"),
        ("y + a", "one ~"),
        ("log(y) ~ a", "left side"),
        ("cbind(y, b + 1) ~ a", "left side"),
        ("y ~ cbind(a, b)", "valid only on the left side"),
        ("y ~ ns(a, 3)", r"I\(\(age-40\)\*\(age>40\)\)"),
        ("y ~ poly(a, 2)", r"I\(x\^2\)"),
        ("y ~ relevel(g, 'v')", "baseline option"),
        ("y ~ y + a", "both sides"),
        ("y ~ a + a^2", r"Write I\(a\^2\)"),
        ("y ~ 2*a", "inside I"),
        ("y ~ a:offset(b)", "is unexpected"),
        ("y ~ log(a, 2)", "one argument"),
        ("y ~ log(g)", "not a number"),
        ("y ~ I(a:b)", "not valid in an arithmetic"),
        ("y ~ I(1)", "no column"),
        ("y ~ a + C(a)", "both bare and"),
        ("y ~ I(a/b)", "row 0: a/b has no finite value where a = 1 and b = 0"),
        ("y ~ I((0 - a)^0.5)", "no finite value"),
        ("y ~ I(9^9^9^9 * a)", "no finite value"),
        ("y ~ I(a*1e200):I(b*1e200)", "row 1: the product .* overflows"),
        ("y ~ " + "(" * 5000 + "a" + ")" * 5000, "nested more than 30 deep"),
        ("y ~ " + "-" * 5000 + "a", "nested more than 30 deep"),
        ("y ~ " + "a + " * 50_000 + "a", "characters long"),
        ("y ~ " + "*".join(f"I(a + {k})" for k in range(40)), "too many terms"),
        ("y ~ " + ":".join(f"I(a > {k})" for k in range(40)), "over 200,000 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_formula_raises_input_error(formula, message):
    with expect_input_error(message):
        encode_formula(formula)


def test_string_literal_in_formula_raises():
    with expect_input_error("string literals are not supported"):
        purelr.fit({"g": ["a", "b"]}, [0, 1], formula="~ I(g == 'a')")


def test_no_intercept_flag_equals_zero_plus_formula():
    result = run_fit_json("mixed.csv --formula 'y ~ g + a' --no-intercept")
    assert result["deviance"] == pytest.approx(537.80, abs=5e-3)
    assert result == run_fit_json("mixed.csv --formula 'y ~ 0 + g + a'")
    assert result == run_fit_json("mixed.csv --features g,a --no-intercept")


def test_chained_comparison_fails():
    flags = "chained_comparison.csv --formula 'y ~ I(0<age<1)'"
    assert "chains comparisons" in get_error_message("fit", *split_arguments(flags))


@pytest.mark.parametrize(
    "operator, expected_bits",
    [("<", "100"), ("<=", "110"), (">", "001"), (">=", "011"), ("==", "010"), ("!=", "101")],
)
def test_comparison_operator_gives_expected_indicator(operator, expected_bits):
    X = {"x": [1, 2, 3] * 2}
    model = purelr.fit(X, [0, 0, 0, 1, 1, 1], formula=f"~ I(x {operator} 2)")
    values = [model.explain(X, i)["terms"][1]["value"] for i in range(3)]
    assert values == list(map(int, expected_bits))


def test_formula_passed_as_data_suggests_formula_keyword():
    with expect_input_error("formula="):
        purelr.fit("y ~ a + b", load_typed_columns())
