"""Which cells denote the same level, the same column name, or a missing value."""

import pytest
from fixtures import expect_input_error, load_typed_columns, run_fit_json, split_arguments
from helpers import FAULTS_DIRECTORY, get_error_message, parse_suggestions

import purelr


def test_boolean_column_is_equivalent_in_python_and_in_file():
    columns = load_typed_columns()
    path = FAULTS_DIRECTORY / "mixed.csv"
    model = purelr.fit(columns, formula="y ~ L/a")
    assert model.deviance == pytest.approx(539.632, abs=5e-4)
    assert model.names == purelr.fit(path, formula="y ~ L/a").names
    assert model.log_odds(path) == model.log_odds(columns)
    expected_z = model.log_odds({"L": [True, "false"], "a": [2, 2]})
    assert model.log_odds({"L": [1, 0], "a": [2, 2]}) == expected_z
    for keywords in ({"formula": "y ~ I(L * a)"}, {"features": ["L"], "numeric": ["L"], "y": "y"}):
        assert purelr.fit(columns, **keywords).theta == purelr.fit(path, **keywords).theta


def test_missing_option_in_predict_adds_to_model_tokens():
    model = purelr.fit([1, 2, -9, 3, 4], [0, 1, 1, 0, 1], missing=[-9], drop_missing=True)
    assert model.predict([-9, "gone", 4], missing=["gone"], drop_missing=True) == [None, None, 1]


def test_levels_ignore_case_in_words_but_not_in_codes():
    assert len(run_fit_json("case_levels.csv --categorical genotype")["coefficients"]) == 3
    message = get_error_message("fit", *split_arguments("case_levels.csv"))
    assert parse_suggestions(message) == ["--categorical genotype"]

    cells = ["New York", "NEW YORK", "new york", "AABB", "aabb", "AaBb"]
    model = purelr.fit({"g": cells}, [0, 1] * 3, l2=1, categorical=["g"])
    assert len(model.encoder.features["g"]) == 4
    with expect_input_error("not among the levels"):
        purelr.fit({"g": ["A/A", "B/B"]}, [0, 1], l2=1).predict({"g": ["a/a"]})


def test_class_codes_are_case_sensitive_unless_binary():
    flags = "case_levels.csv --label genotype --multiclass"
    message = get_error_message("fit", *split_arguments(flags))
    assert parse_suggestions(message) == ["--categorical genotype"]
    assert len(run_fit_json(f"{flags} --categorical genotype")["classes"]) == 4
    assert purelr.fit([1, 2, 3, 4, 5], ["Y", "n", "y", "N", "Y"]).inference.row_count == 5


def test_dot_in_categorical_column_can_be_missing_or_level():
    flags = "text_gaps.csv --drop-missing"
    message = get_error_message("fit", *split_arguments(flags))
    assert '"." may be a missing value' in message
    missing_suggestion, level_suggestion = parse_suggestions(message)

    result = run_fit_json(f"{flags} {missing_suggestion}")
    assert result["rows_used"] == 30
    assert list(result["coefficients"]) == ["x", "site=b"]

    result = run_fit_json(f"{flags} {level_suggestion}")
    assert result["rows_used"] == 35
    assert len(result["coefficients"]) == 3


@pytest.mark.parametrize("token", ["\\N", "#DIV/0!", b"?"])
def test_default_missing_token_in_categorical_column_is_dropped(token):
    model = purelr.fit({"g": [b"a", token, "b", "a", b"b"]}, [0, 1, 1, 1, 0], drop_missing=True)
    assert model.names == ["g=b"]
    assert model.inference.dropped_row_count == 1


def test_column_lookup_prefers_exact_case():
    model = purelr.fit(FAULTS_DIRECTORY / "upper_lower_names.csv", formula="y ~ x")
    columns = load_typed_columns("upper_lower_names.csv")
    assert model.theta == purelr.fit(columns["x"], columns["y"]).theta
    with expect_input_error('no column is named "x"'):
        model.predict({"X": [1]})
