"""Tests of the Python export, the command and its errors. comparisons/ runs the other languages."""

import ast
import runpy
import subprocess
import sys

import pytest
from export.file_cases import run_in_sqlite
from export.model_cases import (
    CASE_FACTORIES,
    SPECIAL_STRINGS,
    assert_matches_model,
    compute_expected_result,
    fit_case,
    fit_default_case,
    generate_columns,
    make_level_variants_case,
    make_libsvm_case,
    make_random_formula_case,
    make_random_imputation_case,
    make_special_strings_case,
    make_zero_coefficients_case,
)
from helpers import BREAST_CANCER_CSV, ROOT, get_error_message, run_command, run_json, write_csv

import purelr

SUFFIXES = [".py", ".js", ".c", ".sql"]
SEEDS = [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 200))]


def load_exported_module(model, directory):
    """Export `model` as Python, and return the module's globals."""
    path = directory / "scorer.py"
    model.export(path)
    return runpy.run_path(str(path))


def run_in_python(case, directory):
    """Return the results of the exported module for the rows of `case`."""
    scorer = load_exported_module(case.model, directory)
    results = []
    for row in case.rows:
        try:
            probabilities = scorer["predict_proba"](row)
            label = scorer["predict"](row)
        except ValueError:
            results.append(None)
            continue
        results.append((label, probabilities if case.model.is_multiclass else [probabilities]))
    return results


def run_script(model, directory, input_text):
    """Return the exit status, stdout and stderr of the exported script for `input_text`."""
    path = directory / "scorer.py"
    model.export(path)
    command = [sys.executable, "-I", "-S", path]
    process = subprocess.run(command, input=input_text.encode(), capture_output=True)
    return process.returncode, process.stdout.decode(), process.stderr.decode()


@pytest.mark.parametrize("name", CASE_FACTORIES)
@pytest.mark.slow
def test_python_export_matches_predictions_and_errors_of_model(name, tmp_path):
    case = CASE_FACTORIES[name]()
    assert_matches_model(case, run_in_python(case, tmp_path))


@pytest.mark.parametrize("seed", SEEDS)
def test_python_export_with_random_formula_matches_model(seed, tmp_path):
    case = make_random_formula_case(seed)
    assert_matches_model(case, run_in_python(case, tmp_path))


@pytest.mark.parametrize("seed", SEEDS[:50])
@pytest.mark.slow
def test_export_with_fill_values_and_unseen_levels_matches_model(seed, tmp_path):
    case = make_random_imputation_case(seed)
    assert_matches_model(case, run_in_python(case, tmp_path))
    assert_matches_model(case, run_in_sqlite(case, tmp_path))


@pytest.mark.parametrize("run_export", [run_in_python, run_in_sqlite])
def test_export_does_not_give_baseline_to_variant_of_level(run_export, tmp_path):
    case = make_level_variants_case()
    assert run_export(case, tmp_path) == [None] * len(case.rows)


def test_python_export_with_fill_values_rejects_absent_column_and_malformed_number(tmp_path):
    case = fit_default_case(impute=True)
    rows = [{"b": 1, "g": "east"}, {"a": 1, "b": 1}, {"a": "1kg", "b": 1, "g": "east"}]
    assert run_in_python(case.replace_rows(rows), tmp_path) == [None] * 3


def test_assert_matches_model_with_incorrect_result_fails(tmp_path):
    case = CASE_FACTORIES["missing values"]()
    results = run_in_python(case, tmp_path)
    label, (probability,) = results[0]
    for incorrect in (None, (1 - label, [probability]), (label, [probability + 1e-11])):
        with pytest.raises(AssertionError):
            assert_matches_model(case, [incorrect, *results[1:]])
    results_without_errors = [result or results[0] for result in results]
    with pytest.raises(AssertionError):
        assert_matches_model(case, results_without_errors)


def test_python_export_with_invalid_cell_names_the_column(tmp_path):
    predict = load_exported_module(fit_default_case().model, tmp_path)["predict"]
    for row, message in [
        ({"a": 1, "b": 1, "g": "North"}, 'column "g": unknown level "North"'),
        ({"a": 1, "g": "north"}, 'there is no column named exactly "b"'),
        ({"a": 1, "b": None, "g": "north"}, 'column "b": the value is missing'),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(row)
    for invalid_number in ("", "NA", "1_0", [1], 10**400):
        with pytest.raises(ValueError, match='column "a"'):
            predict({"a": invalid_number, "b": 1, "g": "north"})


def test_python_export_does_not_match_none_or_nan_to_a_level(tmp_path):
    case = fit_case({"g": ["None", "nan", "some"] * 4}, missing=["?"])
    rows = [{"g": cell} for cell in ("None", "nan", None, float("nan"))]
    results = run_in_python(case.replace_rows(rows), tmp_path)
    assert [result is None for result in results] == [False, False, True, True]


def test_python_export_requires_unused_categorical_but_not_unused_numeric_column(tmp_path):
    model = make_zero_coefficients_case().model
    predict_proba = load_exported_module(model, tmp_path)["predict_proba"]
    (expected,) = model.predict_proba({"a": 9, "b": 2, "g": "east"})
    assert predict_proba({"b": 2, "g": "east"}) == expected
    with pytest.raises(ValueError, match='named exactly "g"'):
        predict_proba({"b": 2})
    with pytest.raises(ValueError, match='column "g"'):
        predict_proba({"b": 2, "g": "west"})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_omits_terms_with_zero_coefficient(suffix, tmp_path):
    path = tmp_path / f"scorer{suffix}"
    make_zero_coefficients_case().model.export(path)
    source_code = path.read_text()
    assert "g=north" not in source_code
    assert "omitted because their coefficient is 0: 3." in source_code


def test_python_export_of_libsvm_model_accepts_only_sparse_rows_by_index(tmp_path):
    case = make_libsvm_case()
    sparse_rows = []
    for row in case.rows:
        nonzero_entries = {int(index): value for index, value in row.items() if value}
        sparse_rows.append({**nonzero_entries, 99: 1, "label": 0})
    assert_matches_model(case, run_in_python(case.replace_rows(sparse_rows), tmp_path))

    invalid_rows = [{"x1": 1}, {0: 1}, {"01": 1}]
    assert run_in_python(case.replace_rows(invalid_rows), tmp_path) == [None] * 3


def test_python_export_of_csv_with_integer_names_requires_every_column(write_file, tmp_path):
    model = purelr.fit(write_file("1,2,label\n1,5,a\n2,3,b\n3,4,a\n"), l2=1, header=True)
    with pytest.raises(ValueError, match="no column"):
        load_exported_module(model, tmp_path)["predict"]({"1": 1})


def test_python_export_imports_only_math(tmp_path):
    path = tmp_path / "scorer.py"
    CASE_FACTORIES["log1p()"]().model.export(path)
    statements = ast.parse(path.read_text()).body
    imports = [node for node in statements if isinstance(node, (ast.Import, ast.ImportFrom))]
    assert list(map(ast.unparse, imports)) == ["import math"]


@pytest.mark.parametrize("classes", [("=cmd", "a,b"), (-1, 1), SPECIAL_STRINGS], ids=str)
def test_script_output_matches_predict_command(classes, tmp_path):
    columns = {"a": generate_columns()["a"], 'say "g"': SPECIAL_STRINGS * 2}
    case = fit_case(columns, classes, categorical=['say "g"'])
    rows = [[*row.values(), "two\nlines"] for row in case.rows]
    data_path = write_csv(tmp_path / "data.csv", [*columns, "note"], rows)
    model_path = tmp_path / "model.json"
    case.model.save(model_path)

    def strip_probabilities(output):
        return [line.rsplit(",", len(case.model.theta))[0] for line in output.split("\n")]

    input_text = "\ufeff" + data_path.read_text("utf-8") + "\n"
    status, actual, _ = run_script(case.model, tmp_path, input_text)
    expected = run_command("predict", model_path, data_path).stdout
    assert status == 0
    assert actual.split("\n")[0] == expected.split("\n")[0]
    assert strip_probabilities(actual) == strip_probabilities(expected)

    predictions_path = tmp_path / "predictions.csv"
    predictions_path.write_text(actual, encoding="utf-8")
    run_command("compare", model_path, data_path, predictions_path, "--tolerance", "1e-15")


@pytest.mark.parametrize(
    ("input_text", "message"),
    [
        ("a,b,g\n1,2,west\n", 'line 2: column "g": unknown level "west"'),
        ("a,b,g\n1,2,east\n1,,east\n", 'line 3: column "b"'),
        ("a,b,g\n1,5,2,east\n", "line 2: 4 cells"),
        ("a;b;g\n1;2;east\n", 'there is no column named exactly "a" among "a;b;g"'),
        ("a,b,g,a\n", "the same name"),
        ('a,b,g,n\n1,2,east,5" wide\n1,2,east,3" wide\n', "unexpected quote inside a cell"),
        ('a,b,g\n1,2,"east\n', "a quote is unclosed"),
        ("", "no header"),
    ],
)
def test_script_with_invalid_csv_reports_error_and_exits_with_2(input_text, message, tmp_path):
    status, _, stderr = run_script(fit_default_case().model, tmp_path, input_text)
    assert status == 2
    assert message in stderr


def test_script_with_closed_stdout_prints_no_error(write_file, tmp_path):
    script_path = tmp_path / "scorer.py"
    fit_default_case().model.export(script_path)
    with open(write_file("a,b,g\n" + "1,2,east\n" * 20_000)) as stdin:
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([sys.executable, script_path], **streams) as process:
            process.stdout.close()
            assert process.stderr.read() == b""


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_from_every_entry_point_writes_same_file(suffix, tmp_path):
    model_path = tmp_path / "model.json"
    fit_path = tmp_path / f"from_fit{suffix}"
    command_path = tmp_path / f"from_command{suffix}"
    method_path = tmp_path / f"from_method{suffix}"

    fit_flags = ["--features", "mean_area", "--out", model_path, "--export", fit_path]
    run_command("fit", BREAST_CANCER_CSV, *fit_flags)
    assert run_json("export", model_path, command_path) == {"file": str(command_path)}
    model = purelr.load(model_path)
    model.export(method_path)

    source_code = fit_path.read_text()
    assert command_path.read_text() == source_code
    assert method_path.read_text() == source_code
    assert f"{model.coefficients[0]!r} * " in source_code
    assert "Positive class: diagnosis = malignant" in source_code


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_with_special_strings_has_only_printable_comments(suffix, tmp_path):
    path = tmp_path / f"scorer{suffix}"
    make_special_strings_case(SPECIAL_STRINGS).model.export(path)
    lines = path.read_text("utf-8").split("\n")
    if suffix == ".sql":  # SQL has no escapes in identifiers or strings, so check only comments.
        lines = [f"  {line}".partition("  -- ")[2] for line in lines]
    assert all(map(str.isprintable, lines))


def test_export_with_unknown_suffix_fails_before_reading_input(tmp_path):
    hint = "Use one of .py, .js, .mjs, .c, .sql."
    assert hint in get_error_message("fit", "absent.csv", "--export", tmp_path / "scorer.r")
    assert hint in get_error_message("export", "absent.json", tmp_path / "scorer")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_with_threshold_equals_export_of_model_with_that_threshold(suffix, tmp_path):
    case = fit_default_case(threshold=0.7)
    model_path = tmp_path / "model.json"
    actual_path = tmp_path / f"actual{suffix}"
    expected_path = tmp_path / f"expected{suffix}"
    case.model.save(model_path)
    for threshold in (0.0, 0.2):
        run_command("export", model_path, actual_path, "--threshold", threshold)
        case.replace_theta(case.model.theta, threshold=threshold).model.export(expected_path)
        assert actual_path.read_text() == expected_path.read_text()
        assert f"Threshold: {threshold}." in actual_path.read_text()


@pytest.mark.parametrize(
    ("classes", "threshold", "message"),
    [
        ("xy", "1.5", "a probability from 0 to 1"),
        ("xyz", "0.2", "requires two classes"),
    ],
)
def test_export_with_invalid_threshold_fails(classes, threshold, message, tmp_path):
    model_path = tmp_path / "model.json"
    fit_default_case(classes).model.save(model_path)
    arguments = ["export", model_path, tmp_path / "scorer.py", "--threshold", threshold]
    assert message in get_error_message(*arguments)
    assert list(tmp_path.iterdir()) == [model_path]


def test_export_to_model_path_fails(tmp_path):
    model_path = tmp_path / "model.js"
    fit_default_case().model.save(model_path)
    assert "already uses" in get_error_message("export", model_path, model_path)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({f"c{j}": [j, 1, 0] for j in range(1598)}, {}, "1,598 columns and adds 3"),
        ({"x": [1, 2, 4], "X": [2, 1, 5]}, {}, '"x" and "X" would be the same column'),
        ({"x" * 63 + ending: [1, 2, 4] for ending in "ab"}, {}, "would be the same column"),
        ({"a\0": [1, 2, 4]}, {}, "is not a valid column name"),
        ({"x": [1, 2, 4]}, {"formula": "~ I(x" + " + x" * 200 + ")"}, "over 200 operands"),
        ({"x": [1, 2, 4]}, {"formula": "~ " + "sin(" * 14 + "x" + ")" * 14}, "over 15 levels"),
    ],
)
def test_sql_export_beyond_database_limit_raises(columns, options, message, tmp_path):
    case = fit_case(columns, **options)
    with pytest.raises(purelr.InputError, match=message):
        case.model.export(tmp_path / "query.sql")
    assert list(tmp_path.iterdir()) == []

    # The limit applies only to SQL.
    label, _ = run_in_python(case, tmp_path)[0]
    expected_label, _ = compute_expected_result(case.model, case.rows[0])
    assert label == expected_label


def test_sql_export_of_very_wide_sparse_model_omits_unused_columns(tmp_path):
    case = fit_case({f"c{j}": [j, 1, 0] for j in range(1700)})
    case = case.replace_theta([[0.5, 0.25, *[0.0] * 1699]])
    narrow_rows = [{"c0": row["c0"]} for row in case.rows]
    assert_matches_model(case, run_in_sqlite(case.replace_rows(narrow_rows), tmp_path))


def test_fit_without_export_does_not_import_export_package():
    code = "import sys, purelr.cli; purelr.cli.main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "fit", BREAST_CANCER_CSV, "--features", "mean_area"]
    assert "purelr.export" not in subprocess.check_output(command, cwd=ROOT, text=True)
