"""The commands that read tables: `fit`, `predict`, `evaluate` and `verify`."""

import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from helpers import (
    BREAST_CANCER_CSV,
    HARD_TABLES_DIRECTORY,
    PURELR_COMMAND,
    ROOT,
    get_error_message,
    parse_suggestions,
    run_command,
    run_json,
    write_csv,
)

import purelr

MODEL_PATH = ROOT / "tests/model-version-1.json"  # z = −1 + dose/2 + 2·[site is south]
CONTROL_CSV = HARD_TABLES_DIRECTORY / "control.csv"
WEIGHTS_CSV = HARD_TABLES_DIRECTORY / "weights.csv"
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")


@pytest.fixture
def model_path(tmp_path):
    """A path for a model file, which does not exist yet."""
    return tmp_path / "model.json"


def parse_csv(text):
    """Return the rows of the CSV `text`."""
    return list(csv.reader(io.StringIO(text)))


def test_fit_with_frequency_weights_matches_r():
    # From R 4.2: summary(glm(y ~ u + v, binomial, d, weights = w, epsilon = 1e-14))
    arguments = ["fit", WEIGHTS_CSV, "--weight", "w", "--weights-are", "counts"]
    lines = run_command(*arguments).stdout.splitlines()
    cells = next(line.split() for line in lines if line.startswith("u "))
    assert cells == ["u", "2.18909", "0.76526", "2.86", "0.00423", "8.927", "1.992", "to", "40"]
    result = run_json(*arguments)
    assert result["intervals"]["u"] == pytest.approx([0.6892, 3.689], rel=1e-4)
    assert result["aic"] == pytest.approx(63.7661997359)


def test_fit_with_penalty_explains_absent_standard_errors():
    assert "are not valid with a penalty" in run_command("fit", CONTROL_CSV, "--C", 1).stdout


def test_fit_without_optimum_writes_no_file(tmp_path, model_path):
    data_path = HARD_TABLES_DIRECTORY / "quasi_separation.csv"
    process = run_command("fit", data_path, "--out", model_path, status=1)
    assert "--ignore flag" in process.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_fit_separated_table_names_columns_that_suffice_to_separate():
    result = run_json("fit", BREAST_CANCER_CSV, status=1)
    assert result["outcome"] == "separated"
    assert len(result["columns"]) < 30
    features = ",".join(result["columns"])
    subset_result = run_json("fit", BREAST_CANCER_CSV, "--features", features, status=1)
    assert subset_result["outcome"] == "separated"


def test_fit_suggestion_with_special_characters_succeeds(tmp_path):
    rows = [[i, i % 3, int(i > 4)] for i in range(10)]
    data_path = write_csv(tmp_path / "data.csv", ['-it\'s $(x), "a"', "b", "y"], rows)
    message = run_command("fit", data_path, status=1).stderr
    first_suggestion = parse_suggestions(message)[0]
    result = run_json("fit", data_path, *shlex.split(first_suggestion))
    assert list(result["coefficients"]) == ["b"]


def test_fit_test_flag_matches_evaluate_and_trace(model_path):
    flags = ["--weight=w", "--test", WEIGHTS_CSV, "--trace", "--out", model_path]
    result = run_json("fit", WEIGHTS_CSV, *flags)
    last_step = result["trace"][-1]
    assert result["test"] == run_json("evaluate", model_path, WEIGHTS_CSV)
    assert result["test"]["log_loss"] == pytest.approx(last_step["cost"])
    assert last_step["log_likelihood"] == result["log_likelihood"]


def test_predict_writes_one_row_per_input_row():
    content = "id;Site;DOSE\n=1+1;North;2\n-5;south;\n\na,b;south;−2,0\n"
    arguments = ["predict", MODEL_PATH, "-", "--drop-missing"]
    output = run_command(*arguments, "--keep", "id", stdin=content).stdout
    assert parse_csv(output) == [
        ["id", "prediction", "probability"],
        ["'=1+1", "no", "0.5"],
        ["-5", "", ""],
        ["a,b", "no", "0.5"],
    ]
    result = run_json(*arguments, "--threshold", 0.4, stdin=content)
    assert result["predictions"] == ["yes", None, "yes"]


def test_predict_without_rows_writes_header():
    output = run_command("predict", MODEL_PATH, "-", stdin="dose,site\n").stdout
    assert output == "prediction,probability\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command, content, message",
    [
        ("predict", "dose\n1\n", '"site"'),
        ("predict", "dose,site\n1,north\n1,east\n", 'line 3, column "site": "east"'),
        ("predict", "dose,site\n,north\n", "--drop-missing"),
        ("evaluate", "dose,site,w,y\n1,north,1,maybe\n", '"maybe"'),
        ("evaluate", "dose,site,w\n1,north,1\n", '"y"'),
    ],
)
def test_predict_and_evaluate_invalid_input_is_named(command, content, message):
    assert message in get_error_message(command, MODEL_PATH, "-", stdin=content)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unseen, expected_line, expected_rows_used", [("blank", ",", 1), ("baseline", "no,0.5", 2)]
)
def test_predict_and_evaluate_count_unseen_levels(unseen, expected_line, expected_rows_used):
    content = "dose,site,y\n2,east,no\n2,north,no\n"
    process = run_command("predict", MODEL_PATH, "-", "--unseen", unseen, stdin=content)
    assert process.stdout.splitlines()[1:] == [expected_line, "no,0.5"]
    assert "1 with an unseen level" in process.stderr
    result = run_json("evaluate", MODEL_PATH, "-", "--no-weight", "--unseen", unseen, stdin=content)
    assert result["rows_unseen"] == 1
    assert result["rows_used"] == expected_rows_used


def test_fit_predict_flag_matches_predict_command(model_path):
    flags = ["--keep", "u", "--threshold", 0.3]
    process = run_command("fit", CONTROL_CSV, "--predict", CONTROL_CSV, "--out", model_path, *flags)
    assert process.stdout == run_command("predict", model_path, CONTROL_CSV, *flags).stdout
    assert "odds ratio" in process.stderr

    result = run_json(
        "fit", CONTROL_CSV, "--predict", CONTROL_CSV, "--test", CONTROL_CSV, "--threshold", 0.3
    )
    assert result["predict"] == run_json("predict", model_path, CONTROL_CSV, "--threshold", 0.3)
    assert result["test"] == run_json("evaluate", model_path, CONTROL_CSV)
    assert result["test"] != run_json("evaluate", model_path, CONTROL_CSV, "--threshold", 0.5)


@pytest.mark.parametrize("flag", ["--test", "--predict"])
@pytest.mark.parametrize("invalid_path", ["nowhere.csv", BREAST_CANCER_CSV])
def test_fit_invalid_second_file_still_writes_outputs(tmp_path, model_path, flag, invalid_path):
    report_path = tmp_path / "report.html"
    arguments = ["fit", CONTROL_CSV, flag, invalid_path, "--out", model_path]
    arguments += ["--report", report_path]
    process = run_command(*arguments, status=2)
    assert "odds ratio" in process.stdout + process.stderr
    assert str(invalid_path) in process.stderr
    assert set(tmp_path.iterdir()) == {model_path, report_path}
    assert run_json(*arguments, status=2)["outcome"] == "optimum"


def test_evaluate_ambiguous_label_column_requires_label_flag(model_path):
    purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1]).save(model_path)
    arguments = ["evaluate", model_path, "-"]
    ambiguous_content = "x,sick,smoker\n1,0,1\n4,1,0\n"
    assert "Set the option label to" in get_error_message(*arguments, stdin=ambiguous_content)
    assert run_json(*arguments, "--label", "sick", stdin=ambiguous_content)["error_rate"] == 0
    assert "Label column: sick." in run_command(*arguments, stdin="sick,x\n0,1\n").stdout


def test_commands_with_three_classes_are_consistent(tmp_path, model_path):
    rows = [[i % 7, i % 5, "abc"[i * i % 11 % 3]] for i in range(60)]
    data_path = write_csv(tmp_path / "data.csv", ["u", "v", "y"], rows)
    assert "--multiclass" in get_error_message("fit", data_path)

    fit_result = run_json("fit", data_path, "--multiclass", "--out", model_path)
    assert fit_result["intercept"]["a"] == 0
    assert fit_result["coefficients"]["a"] == {"u": 0, "v": 0}
    assert list(fit_result["std_errors"]) == list(fit_result["odds_ratios"]) == ["b", "c"]

    header, first_row, *_ = parse_csv(run_command("predict", model_path, data_path).stdout)
    assert header == ["prediction", "probability=a", "probability=b", "probability=c"]
    process = run_command("predict", model_path, "-", "--drop-missing", stdin="u,v\n1,\n")
    assert process.stdout.endswith("\n,,,\n")

    explain_arguments = ["predict", model_path, data_path, "--explain", 1]
    explanation = run_json(*explain_arguments)
    assert [explanation["prediction"], *map(repr, explanation["probability"])] == first_row
    assert run_command(*explain_arguments).stdout.count("z, the sum") == 3

    evaluation = run_json("evaluate", model_path, data_path)
    assert evaluation["log_loss"] == pytest.approx(fit_result["deviance"] / (2 * len(rows)))
    assert sum(evaluation["confusion"]["b"].values()) == sum(label == "b" for *_, label in rows)


def test_fit_overflowing_odds_ratio_is_null_in_json(tmp_path, model_path):
    rows = [[x * 1e-200, label] for x, label in [(1, 0), (2, 1), (3, 0), (4, 1)]]
    data_path = write_csv(tmp_path / "data.csv", ["x", "y"], rows)
    result = run_json("fit", data_path, "--report", tmp_path / "report.html", "--out", model_path)
    assert result["odds_ratios"]["x"] is None
    assert result["covariance"][1][1] is None


def test_fit_huge_fill_value_exits_with_2_and_names_line():
    assert "line 2" in get_error_message("fit", ROOT / "tests/training/fill_value.csv")


def test_predict_explain_contributions_sum_to_z():
    content = "dose,site\n1,north\n3,south\n"
    result = run_json("predict", MODEL_PATH, "-", "--explain", 2, stdin=content)
    assert [term["contribution"] for term in result["terms"]] == [-1, 1.5, 2]
    assert (result["z"], result["prediction"]) == (2.5, "yes")
    message = get_error_message("predict", MODEL_PATH, "-", "--explain", 3, stdin=content)
    assert "no row 3" in message


def test_commands_that_fail_overwrite_no_file(tmp_path):
    rows = [[1, "north", 0], [2, "west", 1]]
    data_path = write_csv(tmp_path / "data.csv", ["dose", "site", "y"], rows)
    original_data = data_path.read_bytes()
    link_path = tmp_path / "hard_link"
    os.link(data_path, link_path)
    existing_path = tmp_path / "existing.csv"
    existing_path.write_text("old")

    fit_arguments = ["fit", data_path, "--l2", 1]
    assert "already uses" in get_error_message(*fit_arguments, "--out", link_path)
    duplicate_outputs = ["--out", existing_path, "--report", existing_path]
    assert "already uses" in get_error_message(*fit_arguments, *duplicate_outputs)
    predict_arguments = ["predict", MODEL_PATH, data_path]
    assert "already uses" in get_error_message(*predict_arguments, "--out", data_path)
    assert "west" in get_error_message(*predict_arguments, "--out", existing_path)

    assert data_path.read_bytes() == original_data
    assert existing_path.read_text() == "old"
    assert set(tmp_path.iterdir()) == {data_path, link_path, existing_path}


def test_verify_penalty_flag_overrides_model(model_path):
    run_json("fit", CONTROL_CSV, "--l2", 0.1, "--out", model_path)
    assert run_json("verify", model_path, CONTROL_CSV)["verdict"] == "optimal"
    result = run_json("verify", model_path, CONTROL_CSV, "--l2", 0.2, status=1)
    assert result["causes"] == ["penalty-scale"]
    assert result["fitting_l2"] == 0.1


def test_verify_accepts_file_with_only_coefficients(model_path):
    fit_result = run_json("fit", CONTROL_CSV, "--l2", 0.1)
    coefficients = list(fit_result["coefficients"].values())
    content = {"intercept": [fit_result["intercept"]], "coefficients": [coefficients]}
    model_path.write_text(json.dumps(content))
    assert "optimal: " in run_command("verify", model_path, CONTROL_CSV, "--C", 0.2).stdout
    result = run_json("verify", model_path, HARD_TABLES_DIRECTORY / "one_class.csv", status=1)
    assert result["verdict"] == "no-optimum"

    model_path.write_text('{"intercept": 0, "coefficients": {"u": 1, "x": 2}}')
    assert 'the feature columns "u", "v"' in get_error_message("verify", model_path, CONTROL_CSV)


def start_predict_process(**popen_options):
    """Return a `predict` process that has begun its output, while its input is still open."""
    process = subprocess.Popen(
        [*PURELR_COMMAND, "predict", MODEL_PATH, "-"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=ROOT,
        **popen_options,
    )
    process.stdin.write(b"dose,site\n" + b"1,north\n" * 12_000)
    assert process.stdout.readline() == b"prediction,probability\n"
    return process


@requires_posix
def test_predict_sigint_exits_silently():
    def restore_sigint():  # A shell starts its background jobs with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start_predict_process(stderr=subprocess.PIPE, preexec_fn=restore_sigint) as process:
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate()
        assert stderr == b""
        assert process.returncode == 130


@requires_posix
def test_predict_broken_pipe_exits_silently():
    with start_predict_process(stderr=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.close()
        assert process.stderr.read() == b""
        assert process.wait() == 141


@pytest.mark.slow
@requires_posix
def test_predict_on_terminal_shows_progress_without_escape_codes():
    controller_descriptor, terminal_descriptor = os.openpty()
    with start_predict_process(stderr=terminal_descriptor) as process:
        terminal_output = os.read(controller_descriptor, 1000)
        assert b"predicting" in terminal_output
        assert b"\x1b" not in terminal_output
        process.communicate()
    os.close(controller_descriptor)
    os.close(terminal_descriptor)
