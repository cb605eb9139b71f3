"""End-to-end tests of files whose layout, number format or column types are ambiguous."""

import csv
import subprocess
import sys

import pytest
from helpers import (
    PURELR_COMMAND,
    ROOT,
    get_error_message,
    parse_suggestions,
    run_command,
    run_json,
)
from reading import READER_FILES_DIRECTORY

import purelr

MAX_MEMORY_BYTES = 200_000_000


def get_theta(fit_result):
    """Return the intercept and the coefficients in `fit_result`, the JSON output of `fit`."""
    return [fit_result["intercept"], *fit_result["coefficients"].values()]


def generate_wide_table(delimiter, row_count):
    """Return a header and `row_count` rows of 150,000 columns, separated by `delimiter`."""
    header = delimiter.join(f"c{j}" for j in range(150_000))
    row = delimiter.join(["10"] * 149_999 + ["1"])
    return "\n".join([header] + [row] * row_count)


@pytest.mark.parametrize(
    "arguments, expected_row_count, expected_theta",
    [
        (
            "versions.csv --weight n --categorical version",
            6,
            [-2.197224577, 4.394449155, 2.197224577],
        ),
        ("rownames.csv", 12, [0.558024886, -0.291208656]),
        ("question_text.csv --drop-missing", 9, [0, 0.405465108]),
        ("question_number.csv --drop-missing", 11, [-1.789637112, 0.303304247]),
        ("spaces.txt", 12, [-0.983752641, 0.389893582, -0.774882065]),
        ("r_write_table.tsv", 12, [-0.983752641, 0.389893582, -0.774882065]),
        ("title_no_header.csv --no-header", 12, [-0.983752641, 0.389893582, -0.774882065]),
    ],
)
def test_fit_irregular_file_gives_expected_coefficients(
    arguments, expected_row_count, expected_theta
):
    name, *flags = arguments.split()
    result = run_json("fit", READER_FILES_DIRECTORY / name, *flags)
    assert result["rows_used"] == expected_row_count
    assert get_theta(result) == pytest.approx(expected_theta, abs=1e-9)


@pytest.mark.parametrize(
    "name, expected_message",
    [
        ("postcodes.csv", "Try: --categorical region"),
        ("question_first_row.csv", "this looks like data"),
        ("ticket.csv", "Try: --ignore ticket"),
        ("country_na.csv", "Or: --missing ''"),
    ],
)
def test_fit_ambiguous_file_reports_error(name, expected_message):
    assert expected_message in get_error_message("fit", READER_FILES_DIRECTORY / name)


def test_decimal_separator_ignored_column_has_no_effect():
    path = READER_FILES_DIRECTORY / "comma_in_notes.csv"
    arguments = ["fit", path, "--ignore", "notes"]
    assert '"1,665" is ambiguous' in get_error_message(*arguments)
    content_without_comma = path.read_text().replace('"1,2"', "none")
    expected = run_json(
        "fit", "-", "--features", "pay", "--decimal", "point", stdin=content_without_comma
    )
    assert get_theta(run_json(*arguments, "--decimal", "point")) == get_theta(expected)


def test_predict_ambiguous_number_uses_training_separator(tmp_path):
    training_path = READER_FILES_DIRECTORY / "thousands_train.tsv"
    test_path = READER_FILES_DIRECTORY / "thousands_new.tsv"
    model_path = tmp_path / "model.json"
    run_command("fit", training_path, "--decimal", "comma", "--out", model_path)
    explanation = run_json("predict", model_path, test_path, "--explain", 1)
    assert [term["value"] for term in explanation["terms"]] == [1, 1665, 14]


def test_fit_row_number_column_prints_note():
    result = run_command("fit", READER_FILES_DIRECTORY / "rownames.csv")
    assert '"rownames" was treated as row numbers' in result.stderr


def test_fit_missing_tokens_follow_default_or_option():
    result = run_json("fit", READER_FILES_DIRECTORY / "excel_na.csv", "--drop-missing")
    assert result["rows_dropped"] == 9

    result = run_json(
        "fit", READER_FILES_DIRECTORY / "country_na.csv", "--missing", "", "--baseline", "region=ZA"
    )
    assert result["rows_used"] == 60
    assert "region=NA" in result["coefficients"]


@pytest.mark.parametrize("flags", [[], ["--drop-missing"]])
def test_predict_empty_row_writes_empty_output_row(tmp_path, flags):
    model_path = tmp_path / "model.json"
    run_command("fit", READER_FILES_DIRECTORY / "clean.csv", "--out", model_path)
    test_path = READER_FILES_DIRECTORY / "empty_row_to_score.csv"
    stdout = run_command("predict", model_path, test_path, *flags).stdout
    assert [line == "," for line in stdout.splitlines()[1:]] == [False, True, False]


def test_libsvm_indices_in_any_file_are_not_shifted(tmp_path):
    result = run_json(
        "fit", READER_FILES_DIRECTORY / "one_based.svm", "--out", tmp_path / "model.json"
    )
    assert "index 0" in get_error_message(
        "predict", tmp_path / "model.json", READER_FILES_DIRECTORY / "zero_based.svm"
    )
    assert run_json("fit", READER_FILES_DIRECTORY / "long_comment.svm") == result


def test_fit_label_name_equal_to_class_uses_all_rows():
    assert (
        run_json("fit", READER_FILES_DIRECTORY / "all_text.csv", "--label", "spam")["rows_used"]
        == 60
    )


def test_fit_nested_levels_reports_redundant_terms():
    message = run_command("fit", READER_FILES_DIRECTORY / "nested_levels.csv", status=1).stderr
    assert all(
        text in message for text in ("backup=No plan", "support=No plan", "--drop-redundant")
    )
    assert (
        len(
            get_theta(
                run_json("fit", READER_FILES_DIRECTORY / "nested_levels.csv", "--drop-redundant")
            )
        )
        == 4
    )


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or sys.implementation.name != "cpython",
    reason="the limit is calibrated for CPython's address space on Linux",
)
@pytest.mark.parametrize(
    "make_content, expected_status",
    [
        (lambda: generate_wide_table(",", row_count=200), 2),
        (lambda: generate_wide_table(" ", row_count=20), 2),
        (lambda: "1 1:1 2000000:1\n0 1:2\n1 1:3\n0 1:1\n", 0),
    ],
    ids=["commas", "spaces", "LIBSVM"],
)
def test_fit_very_wide_file_stays_within_memory_limit(write_file, make_content, expected_status):
    import resource

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))

    result = subprocess.run(
        [*PURELR_COMMAND, "fit", write_file(make_content()), "--l2", "1"],
        capture_output=True,
        text=True,
        cwd=ROOT,
        preexec_fn=limit_memory,
    )
    assert result.returncode == expected_status
    if expected_status == 0:
        assert not result.stderr
    else:
        assert "over 100,000 columns" in result.stderr


@pytest.mark.parametrize("code", ["-99,9", "-99.9", "-99,90"])
def test_missing_code_with_either_separator_matches_cells(code, write_file):
    model = purelr.fit(
        READER_FILES_DIRECTORY / "comma_missing.csv", missing=[code], drop_missing=True
    )
    assert model.coefficients == pytest.approx([0.0968], abs=5e-5)
    assert model.predict(write_file("temp\n-99.9\n"), drop_missing=True) == [None]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_fit_file_with_mixed_decimal_separators_fails(delimiter, write_file):
    rows = csv.reader((READER_FILES_DIRECTORY / "multi_select.csv").read_text().splitlines())
    path = write_file("".join(delimiter.join(f'"{cell}"' for cell in row) + "\n" for row in rows))
    message = get_error_message("fit", path)
    assert "is ambiguous, because other numbers have the decimal separator" in message
    assert "symptoms=1,2" in run_json("fit", path, "--categorical", "symptoms")["coefficients"]


def test_fit_python_strings_require_one_decimal_separator():
    y = [0, 1, 0, 1]
    expected = purelr.fit([1.5, 2, 3.25, 4], y).theta
    assert purelr.fit(["1,5", 2, "3,25", 4.0], y).theta == expected
    with pytest.raises(purelr.InputError, match="ambiguous"):
        purelr.fit(["1,5", "2", "3.25", "4"], y)


@pytest.mark.parametrize("cell, is_valid", [("1.101", False), ("1,101", True), ("7", True)])
def test_decimal_separator_in_first_or_last_batch_gives_same_result(cell, is_valid, write_file):
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    unambiguous_row = "2,5\t0"
    other_rows = [f"{cell}\t1"] * 1100  # These fill more than one batch.
    for rows in ([*other_rows, unambiguous_row], [unambiguous_row, *other_rows]):
        path = write_file("\n".join(["x\ty", *rows]))
        if is_valid:
            expected = model.log_odds([float(cell.replace(",", ".")), 2.5])
            assert set(model.log_odds(path)) == set(expected)
        else:
            with pytest.raises(purelr.InputError, match="ambiguous"):
                model.evaluate(path)


@pytest.mark.parametrize("first_row", ["p1,", ",", "p1,NA", "# 1,2.5"])
def test_log_odds_first_row_with_missing_values_is_not_skipped(first_row, write_file):
    X = [["p1", 1], ["p2", 2], ["p3", 3]] * 2
    model = purelr.fit(X, [0, 1] * 3, features=["x2"])
    actual = model.log_odds(
        write_file(f"{first_row}\np2,2.5\np3,3.5\n"), header=False, drop_missing=True
    )
    assert actual[1:] == model.log_odds([[2.5], [3.5]])


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("row_template", ["{i},{g},{y}", "{g},{g},{y}", "{i},{i}5,{y}"])
def test_fit_concatenated_files_reports_repeated_header(row_template, bom, write_file):
    rows = [row_template.format(i=i, g="pq"[i // 4], y=i % 2) for i in range(8)]
    content = "\n".join(["a,b,y", *rows]) + "\n"
    for file_count in (2, 3):
        path = write_file(bom.join([content] * file_count))
        for flags in ([], ["--multiclass", "--l2", 1]):
            message = get_error_message("fit", path, *flags)
            assert "line 10: this line repeats the header" in message
            assert not parse_suggestions(message)


def test_predict_repeated_header_reports_line_number(write_file):
    model = purelr.fit({"x": [1, 2, 3, 4]}, [0, 1, 0, 1])
    with pytest.raises(purelr.InputError, match="line 3: this line repeats the header"):
        model.predict(write_file("x,note\n1,a\nx,note\n2,b\n"))


@pytest.mark.parametrize("flags", [[], ["--ignore", "id", "--multiclass", "--l2", 1]])
def test_fit_subheader_reports_line_number(flags):
    message = get_error_message("fit", READER_FILES_DIRECTORY / "survey_subheader.csv", *flags)
    assert "line 2" in message
    assert "does not appear to be data" in message
    assert not parse_suggestions(message)


def test_fit_third_class_suggests_specifying_label():
    message = get_error_message("fit", READER_FILES_DIRECTORY / "third_label_zero.csv")
    assert "specify the label" in message
    assert not parse_suggestions(message)


def test_fit_first_row_with_rare_values_is_data(write_file):
    rows = "p,no\np,yes\nq,no\nq,yes\n" * 2
    assert purelr.fit(write_file(f"g,y\nr,Yes\n{rows}"), l2=1).inference.row_count == 9
    path = write_file(f"g,y\nr,maybe\n{rows}")
    assert "declare the label categorical" in get_error_message(
        "fit", path, "--multiclass", "--l2", 1
    )
    run_command("fit", path, "--multiclass", "--l2", 1, "--categorical", "y")
