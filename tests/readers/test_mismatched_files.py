"""Tests of input that would give a plausible but wrong result unless it is rejected."""

import pytest

import purelr
from purelr.readers import libsvm_reader
from tests.helpers import ROOT, get_error_message, parse_suggestions, run_command, run_json
from tests.reading import READER_FILES_DIRECTORY as FILES
from tests.reading import read_dataset

TRAINING_FILES = ROOT / "tests/training"


class NamedList(list):
    """A minimal Series."""

    name = "Churn"


@pytest.mark.parametrize("name", ["cluster_decimal.csv", "cluster_code_case.csv"])
def test_near_duplicate_clusters_are_rejected_unless_categorical(name):
    message = get_error_message("fit", FILES / name, "--cluster", "site")
    assert "may be one cluster or two" in message
    assert parse_suggestions(message) == ["--categorical site"]
    dataset = read_dataset(FILES / name, cluster="site", categorical=["site"])
    assert len(set(dataset.clusters)) == 24


def test_near_duplicate_clusters_in_array_are_rejected():
    with pytest.raises(purelr.InputError, match=r"one cluster or two.*rename one"):
        read_dataset([1, 2, 3, 4], label=[0, 1, 0, 1], cluster=["7", "7.0", "8", "8"])


def test_levels_that_are_equal_numbers_are_rejected_among_text():
    levels = ["a", "b", "c", "7", "7.0"] * 4
    with pytest.raises(purelr.InputError, match="one level or two"):
        read_dataset({"g": levels}, label=[0, 1] * 10)


@pytest.mark.parametrize(
    "cell, argument", [("-99,9", "-99,9"), ("-99,90", "NA,-99,9"), ("-99", "-99,0")]
)
def test_missing_token_split_at_decimal_comma_is_rejected(write_file, cell, argument):
    path = write_file((FILES / "comma_missing.csv").read_text().replace("-99,9", cell))
    message = get_error_message("fit", path, f"--missing={argument}", "--drop-missing")
    assert 'line 5, column "temp"' in message
    assert "split at its comma" in message


def test_missing_token_in_quotes_is_not_split(tmp_path):
    path = FILES / "comma_missing.csv"
    model_path = tmp_path / "model.json"
    result = run_json("fit", path, '--missing="-99,9"', "--drop-missing", "--out", model_path)
    assert result["coefficients"]["temp"] == pytest.approx(0.0968, abs=5e-5)
    assert "split at its" in get_error_message("predict", model_path, path, "--missing=-99,9")


def test_missing_tokens_do_not_match_number_with_decimal_point(write_file):
    path = write_file("x,y\n7.9,0\n7,1\n9,0\n2,1\n")
    assert read_dataset(path, missing=[7, 9], drop_missing=True).dropped_row_count == 2


def test_predict_rejects_thousands_separator_that_fit_rejects():
    model = purelr.fit(FILES / "decimal_train.csv")
    with pytest.raises(purelr.InputError, match='"1,537" is ambiguous'):
        model.predict(FILES / "decimal_new.txt")
    expected = model.log_odds(FILES / "decimal_train.csv")
    assert model.log_odds(FILES / "decimal_new.txt", decimal="comma") == expected


@pytest.mark.parametrize("batch_values", [1, 1000])
@pytest.mark.parametrize("method_name", ["predict", "evaluate"])
def test_zero_based_model_rejects_one_based_file(
    write_file, monkeypatch, method_name, batch_values
):
    monkeypatch.setattr(libsvm_reader, "BATCH_VALUES", batch_values)
    monkeypatch.setattr(libsvm_reader, "LINES_PER_PARSE", 1)
    apply_model = getattr(purelr.fit(FILES / "shifted_train.svm"), method_name)
    with pytest.raises(purelr.InputError, match="from 1 to 4, but the model's run from 0 to 3"):
        apply_model(FILES / "shifted_new.svm")
    assert apply_model(write_file("0 1:1\n1 3:1\n"))
    assert apply_model(write_file("0 1:1 4:1\n1 2:1\n1 0:0 3:1\n"))


def test_second_header_in_other_order_is_not_called_repeated(write_file):
    assert "line 102: this line is a second header, whose columns are in a different order" in (
        get_error_message("fit", FILES / "joined.csv")
    )
    path = write_file("g,h,y\na,b,0\nb,a,1\na,a,1\nb,b,0\nh,g,y\na,b,1\nh,g,y\n")
    assert "different order" in get_error_message("fit", path)


def test_count_label_error_suggests_no_trials_column():
    message = get_error_message("fit", FILES / "trials_advice.csv")
    assert "specify the column of trials or of failures" in message
    assert not parse_suggestions(message)


def test_file_of_tabs_and_number_sign_is_rejected(write_file):
    path = write_file("\t\t\t#\n")
    assert "line 1" in get_error_message("fit", path)
    assert "no rows" in get_error_message("fit", path, "--header")


def test_name_of_label_series_identifies_label_column():
    table = {"x": [1, 2, 3, 4], "Churn": [0, 1, 0, 1], "y": [1, 0, 1, 0]}
    model = purelr.fit({"x": table["x"]}, NamedList(table["Churn"]))
    assert model.label == "Churn"
    assert model.evaluate(table).auc == 0.75
    assert model.evaluate([[1], [2]], [0, 1]).auc == 1


def test_name_of_label_series_is_unused_if_feature_has_it():
    assert purelr.fit({"churn": [1, 2, 3, 4]}, NamedList([0, 1, 0, 1])).label is None


def test_read_only_output_is_rejected_before_data_is_read(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("previous")
    path.chmod(0o444)
    assert "read-only" in get_error_message("fit", tmp_path / "absent.csv", "--out", path)
    with pytest.raises(PermissionError, match="read-only"):
        purelr.fit([1, 2, 3, 4], [0, 1, 0, 1]).save(path)
    assert path.read_text() == "previous"


def test_verify_finds_holdout_of_case_sensitive_clusters_in_version_3():
    model_path = FILES / "cluster_case_version_3.json"
    result = run_json("verify", model_path, TRAINING_FILES / "cluster_case.csv")
    assert result["verdict"] == "optimal"


@pytest.mark.parametrize("flags", [["--weights-are", "counts"], []])
def test_evaluate_without_column_of_counts_is_rejected(tmp_path, flags):
    model_path = tmp_path / "model.json"
    training_path = TRAINING_FILES / "frequencies.csv"
    run_command(
        "fit", training_path, "--label", "outcome", "--weight", "n", "--out", model_path, *flags
    )
    arguments = ["evaluate", model_path, FILES / "frequencies_renamed.csv"]
    assert parse_suggestions(get_error_message(*arguments)) == ["--weight count", "--no-weight"]
    assert run_json(*arguments, "--weight", "count")["auc"] == pytest.approx(0.666, abs=5e-4)
    assert run_json(*arguments, "--no-weight")["auc"] == 0.5
    assert purelr.load(model_path).evaluate(training_path, weight=False).auc == 0.5


def test_evaluate_without_column_of_sampling_weights_is_unweighted():
    path = TRAINING_FILES / "frequencies.csv"
    model = purelr.fit(path, "outcome", weight="n", weights_are="sampling")
    assert model.evaluate(FILES / "frequencies_renamed.csv").auc == 0.5
