"""Reading files in the LIBSVM format."""

import json
import random

import pytest
from fixtures import run_fit_json, split_arguments
from helpers import FAULTS_DIRECTORY, generate_sample, get_error_message, run_json
from reading import READER_FILES_DIRECTORY, get_columns_and_labels

import purelr
from purelr.model import prediction
from purelr.options.definitions import Options
from purelr.preprocessing.column_matching import open_table_for_encoder
from purelr.readers import libsvm_reader


def generate_libsvm_text(rng, class_count, feature_indices, invalid_value=None):
    """Return 30 lines with three of `feature_indices` each. One contains any `invalid_value`."""
    lines = []
    for i in range(30):
        values = {j: rng.gauss(0, 1) for j in sorted(rng.sample(feature_indices, 3))}
        if invalid_value and i == 17:
            values[rng.choice(list(values))] = invalid_value
        label = i % 3 % class_count
        entries = " ".join(f"{j}:{x}" for j, x in values.items())
        lines.append(f"{label} {entries}\n")
    return "".join(lines)


def test_commands_libsvm_file_match_dense_rows(write_file, tmp_path):
    X, y = generate_sample(0, 60, 4)
    X = [[x1, x2 if x2 > 1 else 0, 0, int(x4 > 0)] for x1, x2, _, x4 in X]
    content = "# note\n"
    for row, label in zip(X, y):
        entries = " ".join(f"{j}:{x}" for j, x in enumerate(row, start=1) if x)
        content += f"{2 * label - 1:+} {entries} # x\n\n"
    path = write_file(content, "rows")
    model_path = tmp_path / "model.json"
    dense_model = purelr.fit(X, y, 0.1)

    result = run_json("fit", path, "--l2", 0.1, "--out", model_path)
    assert result["classes"] == [-1, 1]
    assert result["coefficients"] == pytest.approx(dict(zip("1234", dense_model.coefficients)))

    probabilities = run_json("predict", model_path, path)["probabilities"]
    assert probabilities == pytest.approx(dense_model.predict_proba(X))

    error_count = sum(predicted != label for predicted, label in zip(dense_model.predict(X), y))
    assert run_json("evaluate", model_path, path)["error_rate"] == error_count / 60
    assert run_json("verify", model_path, path)["verdict"] == "optimal"


@pytest.mark.slow
def test_fit_50000_features_is_optimal(write_file, tmp_path):
    content = "".join(f"{i % 2} 1:{i} {50 * i}:1\n" for i in range(1, 1001))
    path = write_file(content, "t.svm")
    model_path = tmp_path / "model.json"
    result = run_json("fit", path, "--l2", 0.01, "--out", model_path)
    assert len(result["coefficients"]) == 50_000
    assert run_json("verify", model_path, path)["verdict"] == "optimal"


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [
        "1 2:x",
        "1 2:inf",
        "1 2:1 2:3",
        "1 -2:1",
        "2:1",
        "1 9999999999:1",
        "1 2:1_0",
        "1 2:",
        "1 2: 3",
        "1 1:2:3 4",
        "1 2",
    ],
)
def test_fit_invalid_row_reports_line_number(row):
    assert "line 2" in get_error_message("fit", "-", stdin=f"0 1:1\n{row}\n")


def test_reader_tabs_and_query_ids_are_accepted(read_file):
    dataset = read_file("1\tqid:3\t2:.5  1:1\n0 qid:3\n")
    assert get_columns_and_labels(dataset) == ([[1, 0], [0.5, 0]], [1, 0])


def test_reader_unused_index_is_term_only_below_limit(read_file):
    content = "1 3:1 2000000:2\n0 1:1 100001:1\n"
    assert read_file(content).encoder.term_names == ["1", "2", "3", "100001", "2000000"]
    assert read_file(content, features=["150000", "3"]).encoder.term_names == ["150000", "3"]
    assert read_file(content, ignore=["2"]).encoder.term_names == ["1", "3", "100001", "2000000"]


def test_zero_based_model_ignoring_index_0_accepts_zero_based_file(tmp_path):
    data_path = READER_FILES_DIRECTORY / "zero_based.svm"
    model_path = tmp_path / "model.json"
    model = purelr.fit(data_path, ignore=["0"])
    model.save(model_path)
    expected = model.log_odds({"1": [3, 1, 2, 2, 1, 3, 2, 1]})
    assert purelr.load(model_path).log_odds(data_path) == expected

    # A model file of version 1 has no "zero_based" key.
    content = json.loads(model_path.read_text())
    content["version"] = 1
    content["inference"]["std_errors"] = model.std_errors
    del content["zero_based"]
    model_path.write_text(json.dumps(content))
    migrated_path = tmp_path / "migrated.json"
    purelr.load(model_path).save(migrated_path)
    for path in (model_path, migrated_path):
        assert purelr.load(path).log_odds(data_path) == expected


def test_reader_missing_label_with_drop_missing_drops_row(read_file):
    dataset = read_file("1 1:2\nNA 1:3\n0 2:4\n", drop_missing=True)
    assert get_columns_and_labels(dataset) == ([[2, 0], [0, 4]], [1, 0])
    assert dataset.line_numbers == [1, 3]


@pytest.mark.parametrize("seed", range(30))
def test_predict_batches_libsvm_fast_path_matches_score_batches(seed, write_file, monkeypatch):
    monkeypatch.setattr(libsvm_reader, "LINES_PER_PARSE", 4)
    monkeypatch.setattr(libsvm_reader, "BATCH_VALUES", 20)
    rng = random.Random(seed)
    class_count = rng.choice([2, 3])
    training_indices = range(rng.choice([0, 1, 1]), 8)
    training_path = write_file(generate_libsvm_text(rng, class_count, training_indices))
    model = purelr.fit(training_path, l2=0.1, multiclass=True)
    assert model.encoder.has_only_indexed_terms

    invalid_value = rng.choice([None, None, "nan", "NA", "1e999", "1_0", "1e301"])
    test_indices = range(rng.choice([0, 1, 1, 1]), 10)
    path = write_file(generate_libsvm_text(rng, class_count, test_indices, invalid_value))
    options = Options("predict", drop_missing=rng.random() < 0.7)

    def get_scores_or_error(score_function):
        try:
            table = open_table_for_encoder(model.encoder, path, options)
            return [
                (list(batch.data.line_numbers), batch.z, batch.data.dropped_row_count)
                for batch in score_function(model, table, options)
            ]
        except purelr.InputError as error:
            return error.message

    expected = get_scores_or_error(prediction.score_batches)
    assert get_scores_or_error(prediction.predict_batches) == expected


def test_fit_missing_values_in_sparse_file_are_detected(write_file):
    expected = run_fit_json("missing_code.svm --missing=-999 --drop-missing")
    assert expected["rows_used"] == 6
    assert expected["coefficients"]["1"] == pytest.approx(1.214, abs=5e-4)
    assert "line 7" in get_error_message("fit", *split_arguments("missing_code.svm --missing=-999"))

    content = (FAULTS_DIRECTORY / "missing_code.svm").read_text()
    for token in ("NA", "nan", "?"):
        path = write_file(content.replace("-999", token))
        assert run_json("fit", path, "--drop-missing") == expected

    # A missing-value code of 0 matches the implicit zeros, and also the label 0.
    path = write_file("0 1:1\n1\n1 1:2\n0 1:3\n1 1:1\n")
    result = run_json("fit", path, "--missing", "0.0", "--drop-missing", status=1)
    assert result["outcome"] == "one-class"
