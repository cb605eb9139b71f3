"""Prediction intervals, thresholds and explanations."""

import math

import pytest
from fixtures import split_arguments
from helpers import (
    FAULTS_DIRECTORY,
    generate_sample,
    get_error_message,
    run_command,
    run_json,
    write_csv,
)

import purelr
from purelr.core import logit

X, Y = generate_sample(0, 120, 2)


def test_interval_for_two_by_two_table_is_wald_interval_of_z(tmp_path):
    model = purelr.fit({"x": [0, 1]}, [10, 30], trials=[50, 45])
    predictions = model.predict_proba([0, 1], interval=True)
    for prediction, (successes, failures) in zip(predictions, [(10, 40), (30, 15)]):
        z = math.log(successes / failures)
        margin = 1.959963985 * math.sqrt(1 / successes + 1 / failures)
        assert list(map(logit, prediction)) == pytest.approx([z, z - margin, z + margin])

    probability, low, high = predictions[1]
    model_path = tmp_path / "m"
    model.save(model_path)
    data_path = write_csv(tmp_path / "d.csv", "xk", [[1, "a"], ["", "b"]])
    arguments = ["predict", model_path, data_path, "--interval", "--drop-missing"]
    assert run_command(*arguments).stdout.split() == [
        "prediction,probability,low,high",
        f"1,{probability},{low},{high}",
        ",,,",
    ]
    result = run_json(*arguments)
    assert result["low"] == [low, None]
    assert result["high"] == [high, None]
    assert model.predict([1], interval=True) == [(1, low, high)]


def test_interval_when_unavailable_raises():
    penalized_model = purelr.fit(X, Y, l2=1)
    multiclass_model = purelr.fit(X, [i % 3 for i in range(120)], multiclass=True)
    for model in (penalized_model, multiclass_model):
        with pytest.raises(purelr.InputError, match="interval"):
            model.predict_proba(X, interval=True)
    uncentered_rows = [[x1 + 1e8] for x1, _ in X]
    with pytest.raises(purelr.NotConverged, match="dominated by rounding error"):
        purelr.fit(uncentered_rows, Y).predict_proba(uncentered_rows, interval=True)


def test_threshold_saved_with_model_applies_unless_overridden(tmp_path):
    data_path = write_csv(tmp_path / "d.csv", "aby", [[*row, label] for row, label in zip(X, Y)])
    model_path = tmp_path / "m"
    run_command("fit", data_path, "--threshold", 0.3, "--out", model_path)
    model = purelr.load(model_path)
    probabilities = model.predict_proba(X)
    for flags, override, threshold in [([], None, 0.3), (["--threshold", 0.5], 0.5, 0.5)]:
        expected = [int(p > threshold) for p in probabilities]
        assert run_json("predict", model_path, data_path, *flags)["predictions"] == expected
        assert model.predict(X, override) == expected
        true_positives = sum(predicted and actual for predicted, actual in zip(expected, Y))
        confusion = run_json("evaluate", model_path, data_path, *flags)["confusion"]
        assert confusion["tp"] == true_positives


def test_threshold_with_three_classes_is_rejected():
    data_path = FAULTS_DIRECTORY / "three_classes.csv"
    message = get_error_message("fit", data_path, "--multiclass", "--threshold", 0.3)
    assert "requires two classes" in message


def test_explain_with_offsets_uses_offset_of_requested_row():
    offsets = [i / 100 for i in range(120)]
    explanation = purelr.fit(X, Y, offset=offsets).explain(X, 7, offset=offsets)
    assert explanation["terms"][1] == {
        "term": "offset",
        "value": 0.07,
        "coefficient": 1,
        "contribution": 0.07,
    }


def test_explain_with_offset_for_multiclass_model_is_rejected(tmp_path):
    model_path = tmp_path / "m"
    fit_arguments = split_arguments("three_classes.csv --multiclass --features u")
    run_command("fit", *fit_arguments, "--out", model_path)
    predict_arguments = split_arguments("three_classes.csv --offset v --explain 1")
    assert "no offset" in get_error_message("predict", model_path, *predict_arguments)


def test_explain_lists_imputed_values_of_requested_row(tmp_path):
    model_path = tmp_path / "model.json"
    table = {"x": [1, 2, 3, 4, 9], "site": list("aabab")}
    model = purelr.fit(table, [0, 1, 0, 1, 1], l2=1, impute=True)
    model.save(model_path)
    rows = {"x": [3, None, None], "site": ["a", "b", None]}
    expected = [{}, {"x": 3}, {"x": 3, "site": "a"}]
    assert [model.explain(rows, i)["imputed"] for i in range(3)] == expected

    arguments = ["predict", model_path, "-", "--explain"]
    content = "x,site\n3,a\nNA,NA\n"
    assert "imputed" not in run_command(*arguments, 1, stdin=content).stdout
    assert "imputed: x = 3, site = a." in run_command(*arguments, 2, stdin=content).stdout


def test_row_count_of_one_is_singular(tmp_path):
    model_path = tmp_path / "model.json"
    purelr.fit({"x": [1, 2, 3], "y": [0, 1, 0]}, label="y").save(model_path)
    assert "1 row." in run_command("predict", model_path, "-", stdin="x\n1\n").stderr
    assert ": 1 row." in run_command("evaluate", model_path, "-", stdin="x,y\n1,0\n").stdout
