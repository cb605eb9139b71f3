"""Tests that the exported script and SQLite give `predict`'s probability or an error.

comparisons/test_exports.py tests the same property in the other languages.
"""

import ast
import gzip
import math
import runpy
import sqlite3
from array import array

import pytest
from export.file_cases import (
    FILE_CASE_NAMES,
    FILES_DIRECTORY,
    assert_matches_file,
    load_file_case,
    make_file_case,
    run_in_sqlite,
    run_script_in_process,
)
from export.model_cases import Case, fit_case
from helpers import run_command

import purelr
from purelr.export import export_model

DATA_LINES = "1,0\n2,1\n3,0\n4,1\n"
PLAIN_CSV = "x,y\n" + DATA_LINES


@pytest.mark.parametrize("name", FILE_CASE_NAMES)
def test_export_on_training_file_matches_predict(name, tmp_path, monkeypatch):
    file_case = make_file_case(name, tmp_path)
    text_case = Case(file_case.model, file_case.read_text_rows())
    assert_matches_file(file_case, run_in_sqlite(text_case, tmp_path))

    status, results = run_script_in_process(file_case, tmp_path, monkeypatch)
    assert_matches_file(file_case, results)
    has_invalid_row = None in file_case.compute_expected_probabilities()
    assert status == (2 if has_invalid_row else 0)


def test_export_with_decimal_comma_rejects_thousands_separator(tmp_path, monkeypatch):
    file_case = load_file_case("thousands.csv", decimal="comma")
    probabilities = file_case.compute_expected_probabilities()
    assert max(probabilities) == pytest.approx([0.960], abs=5e-4)
    # Only the last row, whose value is 950, has no thousands separator.
    expected_results = [None] * 6 + [("no", pytest.approx(probabilities[6]))]

    status, results = run_script_in_process(file_case, tmp_path, monkeypatch)
    assert status == 2
    assert results == expected_results
    text_case = Case(file_case.model, file_case.read_text_rows())
    assert run_in_sqlite(text_case, tmp_path) == expected_results


@pytest.mark.parametrize(
    ("file_name", "note"),
    [
        ("genotype.csv", '"AA" and "Aa", so it must have a collation that distinguishes them'),
        ("numeric_levels.csv", '"250.0" and "250.00", so it must have a text type'),
    ],
)
def test_sql_export_notes_levels_that_database_could_merge(file_name, note, tmp_path):
    model = load_file_case(file_name, categorical=["g"]).model
    (actual_note,) = export_model(model, tmp_path / "query.sql")
    assert note in actual_note


def test_sql_export_with_feature_named_probability_requires_renaming(tmp_path):
    file_case = load_file_case("has_probability.csv")
    model_path = tmp_path / "model.json"
    query_path = tmp_path / "query.sql"
    file_case.model.save(model_path)
    note = 'Rename that column to "data_probability".'
    assert note in run_command("export", model_path, query_path).stderr
    assert note in query_path.read_text()

    rows = [{"data_probability": row["probability"], **row} for row in file_case.read_text_rows()]
    with pytest.raises(sqlite3.OperationalError, match="ambiguous column name: probability"):
        run_in_sqlite(Case(file_case.model, rows), tmp_path)

    renamed_rows = [{name: row[name] for name in ("data_probability", "x")} for row in rows]
    assert_matches_file(file_case, run_in_sqlite(Case(file_case.model, renamed_rows), tmp_path))


@pytest.mark.parametrize(
    ("content", "file_name", "options", "deviation"),
    [
        (PLAIN_CSV.replace(",", ";"), "t.csv", {}, "its delimiter is ';'"),
        (DATA_LINES, "t.csv", {"header": False}, "it has no header"),
        ("Loans in May\n" + PLAIN_CSV, "t.csv", {}, "it starts with a title or comments"),
        (PLAIN_CSV.encode("utf-16"), "t.csv", {"encoding": "utf-16"}, "its encoding is utf-16"),
        (gzip.compress(PLAIN_CSV.encode()), "t.csv.gz", {}, "it is compressed"),
        ("0 1:1\n1 1:2\n0 1:3\n", "t.svm", {}, "it is in LIBSVM's format"),
        ("\ufeff" + PLAIN_CSV.replace("\n", "\r\n"), "t.csv", {"encoding": "UTF8"}, None),
    ],
    ids=["delimiter", "no header", "title", "encoding", "gzip", "LIBSVM", "plain"],
)
def test_export_notes_format_deviation_of_training_file(
    content, file_name, options, deviation, write_file
):
    data_path = write_file(content, file_name)
    model = purelr.fit(data_path, l2=1, **options)
    for suffix in (".py", ".sql"):
        export_path = data_path.with_suffix(suffix)
        notes = export_model(model, export_path)
        if deviation is None:
            assert notes == []
        else:
            (note,) = notes
            assert f"not plain CSV: {deviation}." in note
            assert note in export_path.read_text()


@pytest.mark.parametrize(
    ("cell", "is_deviation"),
    [
        *((cell, True) for cell in ('"1,234.5"', "1 234", "1'234", "−2", "TRUE", "false")),
        *((cell, False) for cell in (" 1.5e3 ", "#REF!")),
    ],
)
def test_fit_records_number_format_that_exports_cannot_parse(cell, is_deviation, write_file):
    model = purelr.fit(write_file(f"{PLAIN_CSV}{cell},1\n"), l2=1, drop_missing=True)
    deviations = model.encoder.format_deviations
    if is_deviation:
        (deviation,) = deviations
        assert 'odd numbers in "x"' in deviation
    else:
        assert not deviations


def round_to_float32(value):
    return array("f", [value])[0] if isinstance(value, float) else value


class SinglePrecisionTransformer(ast.NodeTransformer):
    """Rounds every constant and every result to float32, as MicroPython does on most boards."""

    def wrap_in_rounding(self, node):
        function = ast.Name("round_to_float32", ast.Load())
        return ast.Call(function, args=[self.generic_visit(node)], keywords=[])

    visit_BinOp = visit_Call = visit_Constant = wrap_in_rounding

    def visit_AugAssign(self, node):
        target = ast.unparse(node.target)
        (rounding_statement,) = ast.parse(f"{target} = round_to_float32({target})").body
        return [self.generic_visit(node), rounding_statement]


def compile_in_single_precision(script_path):
    """Return the function `predict_proba` of `script_path`, with simulated float32 arithmetic."""
    tree = SinglePrecisionTransformer().visit(ast.parse(script_path.read_text()))
    module_globals = {"round_to_float32": round_to_float32, "__name__": "scorer"}
    exec(compile(ast.fix_missing_locations(tree), "scorer.py", "exec"), module_globals)
    return module_globals["predict_proba"]


def test_python_export_in_single_precision_rejects_ill_conditioned_row(tmp_path):
    script_path = tmp_path / "scorer.py"
    cubic_formula = "y ~ year + I(year^2) + I(year^3)"
    cubic_model = purelr.fit(FILES_DIRECTORY / "f32_year.csv", formula=cubic_formula)
    timestamps = [1.7e9 + 37 * i for i in range(24)]
    timestamp_case = fit_case({"t": timestamps}, formula="~ I(t - 1700000000)")

    for model, row in [
        (cubic_model, {"year": 2015}),
        (timestamp_case.model, timestamp_case.rows[1]),
    ]:
        model.export(script_path)
        with pytest.raises(ValueError, match="single precision"):
            compile_in_single_precision(script_path)(row)
        in_double_precision = runpy.run_path(str(script_path))["predict_proba"](row)
        assert in_double_precision == pytest.approx(model.predict_proba([row])[0], abs=1e-12)


def test_python_export_in_single_precision_scores_well_conditioned_row(tmp_path):
    script_path = tmp_path / "scorer.py"
    formula = "y ~ I((year - 2015)^2) + I(year > 2018)"
    model = purelr.fit(FILES_DIRECTORY / "f32_year.csv", formula=formula)
    model.export(script_path)
    predict_proba = compile_in_single_precision(script_path)
    for year in range(2015, 2021):
        probability = predict_proba({"year": year})
        log_odds = math.log(probability / (1 - probability))
        assert log_odds == pytest.approx(model.log_odds([{"year": year}])[0], abs=1e-3)
