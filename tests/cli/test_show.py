"""`purelr show`, the record of the training file, and the outputs of `fit` for other files."""

import hashlib
import json
import runpy

import pytest
from helpers import ROOT, get_error_message, run_command, run_json, write_csv

import purelr
from purelr.stats.evaluation import TRAINING_AND_HOLDOUT_NOTE, TRAINING_DATA_NOTE

BINARY_FLAGS = ["--label", "y", "--threshold", "f1", "--tests", "--features", "x"]
MULTICLASS_FLAGS = ["--label", "k", "--multiclass", "--l2", "cv", "--impute", "--features", "x"]


@pytest.fixture
def table_path(tmp_path):
    rows = [[i % 11, i % 3, i % 2] for i in range(60)]
    return write_csv(tmp_path / "table.csv", ["x", "k", "y"], rows)


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.json"


def read_training_file_entry(model_path):
    return json.loads(model_path.read_text())["training_file"]


@pytest.mark.parametrize("flags", [BINARY_FLAGS, MULTICLASS_FLAGS], ids=["binary", "multiclass"])
def test_show_prints_what_fit_printed(table_path, model_path, flags):
    arguments = [table_path, *flags, "--cross-validate", "--folds", 2, "--holdout", 0.3]
    fit_text = run_command("fit", *arguments, "--out", model_path).stdout
    assert "2-fold cross-validation on 42 training rows" in fit_text
    assert "On the holdout: 18 rows" in fit_text
    assert run_command("show", model_path).stdout.startswith(fit_text)

    expected = run_json("fit", *arguments)
    del expected["holdout_rows"]
    expected["purelr_version"] = purelr.__version__
    digest = hashlib.sha256(table_path.read_bytes()).hexdigest()
    expected["training_file"] = {"name": "table.csv", "sha256": digest}
    assert run_json("show", model_path) == expected


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_show_of_older_file_claims_no_provenance(version):
    path = ROOT / f"tests/model-version-{version}.json"
    assert "by purelr" not in run_command("show", path).stdout
    assert run_json("show", path)["training_file"] is None


def test_evaluate_recognizes_the_training_file_by_its_content(table_path, model_path):
    run_command("fit", table_path, "--out", model_path)
    copy_path = table_path.with_name("copy.csv")
    copy_path.write_bytes(table_path.read_bytes())
    table_path.write_bytes(table_path.read_bytes() + b"1,1,1\n")
    assert TRAINING_DATA_NOTE in run_command("evaluate", model_path, copy_path).stdout
    assert TRAINING_DATA_NOTE not in run_command("evaluate", model_path, table_path).stdout


def test_evaluate_on_file_with_holdout_names_both_parts(table_path, model_path):
    run_command("fit", table_path, "--holdout", 0.3, "--out", model_path)
    report_path = model_path.with_name("report.html")
    arguments = ["evaluate", model_path, table_path]
    assert TRAINING_AND_HOLDOUT_NOTE in run_command(*arguments, "--report", report_path).stdout
    assert TRAINING_AND_HOLDOUT_NOTE in run_command(*arguments, "--json").stderr
    assert "the training rows and the holdout" in report_path.read_text(encoding="utf-8")


def test_file_that_changes_before_saving_gets_no_hash(table_path, model_path):
    model = purelr.fit(table_path)
    assert model.is_training_file(table_path)
    table_path.write_bytes(table_path.read_bytes() + b"1,1,1\n")
    assert not model.is_training_file(table_path)
    model.save(model_path)
    assert read_training_file_entry(model_path) == {"name": "table.csv", "sha256": None}


@pytest.mark.slow
def test_pipe_and_python_object_are_no_training_file(table_path, model_path):
    run_command("fit", "-", "--out", model_path, stdin=table_path.read_text())
    assert read_training_file_entry(model_path) is None
    purelr.fit([[1], [2], [3], [4]], [0, 1, 0, 1]).save(model_path)
    assert read_training_file_entry(model_path) is None


def test_test_and_predict_files_use_the_selected_threshold(table_path, model_path):
    flags = ["--threshold", "recall=1", "--test", table_path, "--predict", table_path]
    result = run_json("fit", table_path, *flags, "--out", model_path)
    assert result["threshold"] < 0.5
    assert result["test"] == run_json("evaluate", model_path, table_path)
    assert result["predict"] == run_json("predict", model_path, table_path)


def test_test_file_without_count_column_names_the_flags_of_evaluate(tmp_path):
    path = ROOT / "tests/training/frequencies.csv"
    renamed_path = tmp_path / "renamed.csv"
    renamed_path.write_text(path.read_text().replace(",n\n", ",count\n", 1))
    flags = ["--label", "outcome", "--weight", "n", "--weights-are", "counts"]
    message = get_error_message("fit", path, *flags, "--test", renamed_path)
    assert "`purelr evaluate` with its flag --weight COLUMN or --no-weight" in " ".join(
        message.split()
    )
    assert "Try:" not in message


def test_predict_leaves_a_missing_interval_empty(model_path):
    path = ROOT / "tests/training/one_treated_cluster.csv"
    run_command("fit", path, "--cluster", "site", "--out", model_path)
    first_row = run_command("predict", model_path, path, "--interval").stdout.splitlines()[1]
    assert first_row.endswith(",,")
    assert run_json("predict", model_path, path, "--interval")["low"][0] is None


def test_fit_with_unseen_and_only_export_writes_script_that_applies_it(table_path, tmp_path):
    script_path = tmp_path / "score.py"
    run_command(
        "fit", table_path, "--categorical", "k", "--unseen", "baseline", "--export", script_path
    )
    predict_proba = runpy.run_path(str(script_path))["predict_proba"]
    assert predict_proba({"x": 1, "k": "9"}) == predict_proba({"x": 1, "k": "0"})
