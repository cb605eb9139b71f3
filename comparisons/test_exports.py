"""Tests exported models against `predict`, in MicroPython, Node, C and three databases.

micropython, node and gcc must be on PATH, and PostgreSQL must be installed as Debian installs it.
A *runner* takes a Case and a directory, and returns a result for each row, as in `model_cases.py`.
"""

import ctypes
import json
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import duckdb
import pytest
from export.file_cases import (
    FILE_CASE_NAMES,
    MALFORMED_NUMBERS,
    MISSING_TOKENS,
    assert_matches_file,
    export_query,
    format_create_table,
    load_file_case,
    make_file_case,
    parse_query_results,
    parse_script_results,
    quote_sql,
    run_in_sqlite,
)
from export.model_cases import (
    CASE_FACTORIES,
    Case,
    assert_matches_model,
    fit_case,
    fit_default_case,
    generate_columns,
    make_level_variants_case,
    make_libsvm_case,
    make_random_formula_case,
    make_random_imputation_case,
    make_random_options_case,
)
from helpers import ROOT, replace_model_parts

from purelr.export.model_spec import build_model_spec
from purelr.formula.expressions import FUNCTIONS

SEEDS = range(15)
C_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
TEMPLATES_DIRECTORY = ROOT / "purelr/export/templates"
ALL_CASE_FACTORIES = {
    **CASE_FACTORIES,
    **{f"options {seed}": partial(make_random_options_case, seed) for seed in SEEDS},
    **{f"formula {seed}": partial(make_random_formula_case, seed) for seed in SEEDS},
    **{f"imputation {seed}": partial(make_random_imputation_case, seed) for seed in SEEDS},
}
SCRIPT_LANGUAGES = ["micropython", "node"]
COLUMN_LIMITED_DATABASES = ["sqlite", "postgresql"]
DATABASES = [*COLUMN_LIMITED_DATABASES, "duckdb"]
DUCKDB_CONNECTION = duckdb.connect()
# This gives PostgreSQL the case-insensitive collation that the other two databases have.
CREATE_NOCASE_COLLATION = (
    "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
)


def run_program(*command, **keywords):
    """Run `command`, assert that it succeeds, and return its stdout."""
    process = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=120, **keywords
    )
    assert process.returncode == 0, process.stderr + process.stdout
    return process.stdout


def export_to_path(model, path):
    model.export(path)
    return path


def run_in_micropython(case, directory):
    case.model.export(directory / "scorer.py")
    driver = f"""
import json, scorer
inf = float("inf")
nan = float("nan")
for row in {case.rows!r}:
    try:
        probabilities = scorer.predict_proba(row)
        if not isinstance(probabilities, list):
            probabilities = [probabilities]
        print(json.dumps([scorer.predict(row), probabilities]))
    except ValueError:
        print("null")
"""
    driver_path = directory / "driver.py"
    driver_path.write_text(driver, encoding="utf-8")
    return list(map(json.loads, run_program("micropython", driver_path).splitlines()))


def run_in_node(case, directory):
    case.model.export(directory / "scorer.js")
    (directory / "package.json").write_text('{"type": "module"}')
    row_entries = json.dumps([list(row.items()) for row in case.rows])
    driver = f"""
import {{ predict, predictProba }} from "./scorer.js";
for (const entries of {row_entries}) {{
  const row = Object.fromEntries(entries);
  try {{
    console.log(JSON.stringify([predict(row), [predictProba(row)].flat()]));
  }} catch (error) {{
    if (error.constructor !== Error) throw error;
    console.log("null");
  }}
}}
"""
    driver_path = directory / "driver.js"
    driver_path.write_text(driver, encoding="utf-8")
    return list(map(json.loads, run_program("node", driver_path).splitlines()))


def encode_c_level(cell, levels):
    """Return `cell` as the C string for one of `levels`. C takes a boolean only as text."""
    if cell is None:
        return None
    text = str(cell).upper() if isinstance(cell, bool) else str(cell)
    if text.lower() in levels:
        text = text.lower()
    return text.encode()


def run_in_c(case, directory):
    model = case.model
    source_path = export_to_path(model, directory / "scorer.c")
    library_path = directory / "scorer.so"
    run_program("gcc", *C_FLAGS, "-O2", "-shared", "-fPIC", source_path, "-o", library_path, "-lm")
    library = ctypes.CDLL(library_path)

    features = model.encoder.features
    categorical_columns = [name for name in features if features[name]]
    numeric_columns = [name for name in features if not features[name]]
    offset_column = build_model_spec(model, model.options).offset_column
    if offset_column is not None:
        numeric_columns.append(offset_column)

    results = []
    for row in case.rows:
        numbers = [math.nan if row[name] is None else row[name] for name in numeric_columns]
        levels = [encode_c_level(row[name], features[name]) for name in categorical_columns]
        number_array = (ctypes.c_double * len(numbers))(*numbers)
        level_array = (ctypes.c_char_p * len(levels))(*levels)
        probabilities = (ctypes.c_double * len(model.theta))()
        status = library.predict_proba(number_array, level_array, probabilities)
        class_index = library.predict(number_array, level_array)
        assert (status != 0) == (class_index == -1)
        results.append(None if status else (model.classes[class_index], list(probabilities)))
    return results


def format_table_statements(rows, sql_types):
    """Return the SQL that creates the table `data` and inserts `rows`."""
    tuples = []
    for row in rows:
        literals = ["NULL" if cell is None else quote_sql(str(cell), "'") for cell in row.values()]
        tuples.append(f"({', '.join(literals)})")
    return f"{format_create_table(rows, sql_types)} INSERT INTO data VALUES {', '.join(tuples)};"


def run_in_duckdb(case, directory, sql_types=None):
    with DUCKDB_CONNECTION.cursor() as cursor:
        cursor.execute(format_table_statements(case.rows, sql_types))
        rows = cursor.execute(export_query(case.model, directory)).fetchall()
    return parse_query_results(case.model, rows)


def run_in_postgresql(psql_command, case, directory, sql_types=None):
    query = export_query(case.model, directory).rstrip().removesuffix(";")
    script = f"""SET jit = off; {format_table_statements(case.rows, sql_types)}
        SELECT row_to_json(result) FROM (\n{query}) AS result;"""
    environment = {**os.environ, "PGCLIENTENCODING": "UTF8"}
    lines = run_program(*psql_command, input=script, env=environment).split("\n")[:-1]
    return parse_query_results(case.model, [list(json.loads(line).values()) for line in lines])


@pytest.fixture(scope="module")
def postgresql_runner():
    """A runner for a server in a temporary directory, which listens only on a Unix socket there."""
    installations = Path("/usr/lib/postgresql").glob("*/bin")
    bin_directory = max(installations, key=lambda path: float(path.parent.name))
    with tempfile.TemporaryDirectory() as home:
        process_options = {"cwd": home}
        if os.geteuid() == 0:  # PostgreSQL does not run as root.
            shutil.chown(home, "postgres")
            process_options["user"] = "postgres"
        data_directory = f"{home}/data"
        initdb_flags = ["-N", "-U", "test", "-E", "UTF8", "--no-locale"]
        run_program(bin_directory / "initdb", data_directory, *initdb_flags, **process_options)

        pg_ctl = [bin_directory / "pg_ctl", "-D", data_directory, "-w"]
        settings = f"-k {home} -c listen_addresses='' -c fsync=off"
        run_program(*pg_ctl, "-l", f"{home}/log", "-o", settings, "start", **process_options)
        psql_flags = ["-h", home, "-U", "test", "-XqAt", "-v", "ON_ERROR_STOP=1"]
        psql_command = [bin_directory / "psql", *psql_flags, "postgres"]
        try:
            run_program(*psql_command, input=CREATE_NOCASE_COLLATION)
            yield partial(run_in_postgresql, psql_command)
        finally:
            run_program(*pg_ctl, "-m", "immediate", "stop", **process_options)


def get_runner(request):
    """Return the runner that the parameter of the fixture `request` names."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql_runner")
    runners = {
        "micropython": run_in_micropython,
        "node": run_in_node,
        "c": run_in_c,
        "sqlite": run_in_sqlite,
        "duckdb": run_in_duckdb,
    }
    return runners[request.param]


@pytest.fixture(params=[*SCRIPT_LANGUAGES, "c", *DATABASES])
def runner(request):
    return get_runner(request)


@pytest.fixture(params=DATABASES)
def database_runner(request):
    return get_runner(request)


@pytest.mark.parametrize("name", ALL_CASE_FACTORIES)
def test_export_matches_predictions_and_errors_of_model(runner, name, tmp_path):
    case = ALL_CASE_FACTORIES[name]()
    assert_matches_model(case, runner(case, tmp_path))


@pytest.mark.parametrize("name", FILE_CASE_NAMES)
def test_query_on_training_file_matches_predict_for_text_and_typed_columns(
    database_runner, name, tmp_path
):
    file_case = make_file_case(name, tmp_path)
    text_case = Case(file_case.model, file_case.read_text_rows())
    assert_matches_file(file_case, database_runner(text_case, tmp_path, sql_types={}))

    # SQLite has no boolean type. It stores 1 and 0, which do not denote words such as "yes".
    sql_types = file_case.sql_types
    typed_rows = file_case.typed_rows
    if database_runner is run_in_sqlite and "flag" in sql_types:
        sql_types = {**sql_types, "flag": "text"}
        typed_rows = [
            {**typed_row, "flag": text_row["flag"]}
            for typed_row, text_row in zip(typed_rows, text_case.rows)
        ]
    typed_case = Case(file_case.model, typed_rows)
    assert_matches_file(file_case, database_runner(typed_case, tmp_path, sql_types))


@pytest.mark.parametrize("name", FILE_CASE_NAMES)
def test_program_on_training_file_matches_predict(name, tmp_path):
    file_case = make_file_case(name, tmp_path)
    model = file_case.model
    assert_matches_file(file_case, run_in_node(Case(model, file_case.read_text_rows()), tmp_path))

    # In C, the caller parses the numbers.
    numeric_columns = [column for column, levels in model.encoder.features.items() if not levels]
    c_rows = file_case.read_text_rows()
    for row, typed_row in zip(c_rows, file_case.typed_rows):
        for column in numeric_columns:
            value = typed_row[column]
            row[column] = None if value is None else float(value)
    assert_matches_file(file_case, run_in_c(Case(model, c_rows), tmp_path))

    command = ["micropython", export_to_path(model, tmp_path / "script.py")]
    process = subprocess.run(command, input=file_case.path.read_bytes(), capture_output=True)
    assert_matches_file(file_case, parse_script_results(process.stdout.decode()))


UNARY_TERMS = [f"{function}(a)" for function in FUNCTIONS]
BINARY_TERMS = [*(f"I(a {operator} b)" for operator in "+-*/^<"), "a:b"]
EXTREME_MAGNITUDES = [
    *[0.0, 5e-324, 1e-310, 1e-299, 1e-160, 1e-17, 1 - 2**-53],
    *[1.0, 720.0, 1e160, 9e299, 1e308],
]


@pytest.mark.parametrize("term", [*UNARY_TERMS, *BINARY_TERMS])
def test_query_on_extreme_values_returns_correct_probability_or_null(term, tmp_path):
    """PostgreSQL is excluded, because it raises an error on overflow and underflow."""
    a_values = [*EXTREME_MAGNITUDES, *(-magnitude for magnitude in EXTREME_MAGNITUDES)]
    b_values = a_values if term in BINARY_TERMS else [1.0]
    rows = [{"a": a, "b": b} for a, b in product(a_values, b_values)]
    case = fit_default_case(formula=f"~ {term}").replace_theta([[0.25, 1e-3]]).replace_rows(rows)
    for run_query in (run_in_duckdb, run_in_sqlite):
        results = run_query(case, tmp_path)
        scored_rows = [row for row, result in zip(rows, results) if result is not None]
        non_null_results = [result for result in results if result is not None]
        assert_matches_model(case.replace_rows(scored_rows), non_null_results)


@pytest.mark.parametrize("runner", [*SCRIPT_LANGUAGES, *DATABASES], indirect=True)
def test_export_parses_text_only_if_it_is_a_decimal_literal(runner, tmp_path):
    case = fit_default_case()
    valid_cells = ["1.5", "-2", "+1E-3", " 3 ", "\t3\n", "\v\f3\r", "1.", "-.5", "1.e+1"]
    invalid_cells = [*MISSING_TOKENS, "1,5", *MALFORMED_NUMBERS]
    if runner is not run_in_sqlite:
        invalid_cells.remove("1e999")  # PostgreSQL raises an error for a number out of range.
    valid_rows = [{**case.rows[0], "a": cell} for cell in valid_cells]
    invalid_rows = [{**case.rows[0], "a": cell} for cell in invalid_cells]

    results = runner(case.replace_rows(valid_rows + invalid_rows), tmp_path)
    assert_matches_model(case.replace_rows(valid_rows), results[: len(valid_rows)])
    assert dict(zip(invalid_cells, results[len(valid_rows) :])) == dict.fromkeys(invalid_cells)


@pytest.mark.parametrize("runner", SCRIPT_LANGUAGES, indirect=True)
def test_export_rejects_list_and_absent_numeric_column(runner, tmp_path):
    case = fit_default_case()
    rows = [{**case.rows[0], "a": []}, {**case.rows[0], "a": [1]}, {"b": 1, "g": "east"}]
    assert runner(case.replace_rows(rows), tmp_path) == [None] * 3


@pytest.mark.parametrize("runner", [*SCRIPT_LANGUAGES, *DATABASES], indirect=True)
def test_export_with_decimal_comma_rejects_point_only_in_text(runner, tmp_path):
    model = load_file_case("thousands.csv", decimal="comma").model

    def make_case(incomes):
        return Case(model, [{"income": income} for income in incomes])

    invalid_cells = ["6.000", " -6.000", "  6.000", ".5"]
    text_results = runner(make_case([*invalid_cells, "6000", "6000,5"]), tmp_path)
    assert text_results[:4] == [None] * 4
    assert_matches_model(make_case([6000.0, 6000.5]), text_results[4:])

    numeric_case = make_case([6000.0, 6000.5, -1.234])
    assert_matches_model(numeric_case, runner(numeric_case, tmp_path))


def test_export_does_not_give_baseline_to_variant_of_level(runner, tmp_path):
    case = make_level_variants_case()
    assert runner(case, tmp_path) == [None] * len(case.rows)


@pytest.mark.parametrize("runner", [*SCRIPT_LANGUAGES, *DATABASES], indirect=True)
def test_export_imputes_missing_tokens_but_not_malformed_numbers(runner, tmp_path):
    case = fit_default_case(impute=True)
    cells = [*MISSING_TOKENS, "#DIV/0!", " null ", "1.5", "1.5kg", "inf", "--"]
    case = case.replace_rows([{**case.rows[0], "a": cell} for cell in cells])
    assert_matches_model(case, runner(case, tmp_path))


@pytest.mark.parametrize("runner", SCRIPT_LANGUAGES, indirect=True)
def test_export_with_fill_values_rejects_absent_column(runner, tmp_path):
    case = fit_case(
        {"a": [1, 2, 4], "constructor": ["x", "y", "x"]}, impute=True, unseen="baseline"
    )
    assert runner(case.replace_rows([{"a": 1}, {"constructor": "x"}]), tmp_path) == [None] * 2


@pytest.mark.parametrize("cells", [["true", "false", "1", "0"], [1, 0]], ids=["text", "integer"])
def test_query_does_not_read_other_type_than_boolean_as_yes_or_no(database_runner, cells, tmp_path):
    case = fit_case({"smoker": ["no", "yes"] * 3})
    case = case.replace_rows([{"smoker": cell} for cell in cells])
    if cells == [1, 0] and database_runner is not run_in_sqlite:
        with pytest.raises((duckdb.ConversionException, AssertionError), match="yes"):
            database_runner(case, tmp_path)
    else:
        assert database_runner(case, tmp_path) == [None] * len(cells)


def test_query_with_numerically_equal_levels_requires_text_column(database_runner, tmp_path):
    file_case = load_file_case("numeric_levels.csv", categorical=["g"])
    case = Case(file_case.model, file_case.read_text_rows())
    assert_matches_file(file_case, database_runner(case, tmp_path))
    results = database_runner(case, tmp_path, sql_types={"g": "double precision"})
    assert results == [None] * len(case.rows)


def test_query_with_case_insensitive_collation_does_not_merge_levels(database_runner, tmp_path):
    file_case = load_file_case("genotype.csv", categorical=["g"])
    case = Case(file_case.model, file_case.read_text_rows())
    assert_matches_file(file_case, database_runner(case, tmp_path))
    results = database_runner(case, tmp_path, sql_types={"g": "text COLLATE nocase"})
    if database_runner is run_in_sqlite:  # The result of a function has no collation.
        assert_matches_file(file_case, results)
    else:
        assert results == [None] * len(case.rows)


def test_query_detects_missing_code_in_single_precision_column(database_runner, tmp_path):
    rows = [{"a": a, "b": 1, "g": "east"} for a in (99.9, 1.5)]
    case = fit_default_case(missing=["99.9"]).replace_rows(rows)
    assert_matches_model(case, database_runner(case, tmp_path, sql_types={"a": "real"}))


def test_query_keeps_trailing_zeros_that_distinguish_levels(database_runner, tmp_path):
    case = fit_case({"g": ["1.1", "1.10", "2.5"] * 4}, categorical=["g"])
    case = case.replace_rows([{"g": cell} for cell in ("1.1", "1.10", "1.100", "2.500", "25")])
    assert_matches_model(case, database_runner(case, tmp_path))


@pytest.mark.parametrize("name", ["probability", "Prediction", "purelr_z"])
def test_query_with_reserved_column_name_fails_until_renamed(database_runner, name, tmp_path):
    case = fit_default_case()
    conflicting_case = case.replace_rows([{name.lower(): 0.9, **case.rows[0]}])
    # For PostgreSQL, `run_program` raises the AssertionError.
    error_types = (sqlite3.OperationalError, duckdb.BinderException, AssertionError)
    with pytest.raises(error_types, match=r"(?i)ambiguous"):
        database_runner(conflicting_case, tmp_path)

    case = fit_case({name: generate_columns()["a"]})
    renamed_rows = [{f"data_{name}": row[name]} for row in case.rows]
    assert_matches_model(case, database_runner(case.replace_rows(renamed_rows), tmp_path))


@pytest.mark.parametrize("classes", ["xy", "xyz"])
def test_query_in_multithreaded_duckdb_preserves_row_order(classes, tmp_path):
    model = fit_case({"a": generate_columns()["a"]}, classes).model
    with duckdb.connect(config={"threads": 4}) as cursor:
        cursor.execute("CREATE TABLE data AS SELECT i / 1e5 AS a FROM range(400000) t(i)")
        values = cursor.execute(export_query(model, tmp_path)).fetchnumpy()["a"]
    assert (values[:-1] < values[1:]).all()


def test_query_in_sqlite_with_absent_column_names_it(tmp_path):
    case = fit_default_case().replace_rows([{"other": 1, "b": 1, "g": "east"}])
    with pytest.raises(sqlite3.OperationalError, match=r"no such column: data\.a"):
        run_in_sqlite(case, tmp_path)


@pytest.mark.parametrize("term", ["*".join("a" * 198), "log2(2 + " * 4 + "a" + ")" * 4], ids=len)
def test_query_at_term_size_limit_matches_model(database_runner, term, tmp_path):
    case = fit_case({"a": [1, 1.001, 0.999, 1.002]}, classes="xyz", formula=f"~ I({term})")
    assert_matches_model(case, database_runner(case, tmp_path))


@pytest.mark.parametrize("database_runner", COLUMN_LIMITED_DATABASES, indirect=True)
def test_query_at_class_count_limit_matches_model(database_runner, tmp_path):
    class_count = 798
    base_model = fit_default_case(classes="xyz", features=["a"]).model
    model = replace_model_parts(
        base_model,
        encoder=base_model.encoder._replace(classes=list(range(class_count))),
        theta=[[k / 500, math.sin(k)] for k in range(class_count)],
    )
    case = Case(model, [{"a": 1.5}, {"a": None}])
    assert_matches_model(case, database_runner(case, tmp_path))


@pytest.mark.parametrize("database_runner", COLUMN_LIMITED_DATABASES, indirect=True)
def test_query_at_column_count_limit_matches_model(database_runner, tmp_path):
    case = fit_case({f"c{j}": [j % 3, j % 5, j % 7] for j in range(1597)}, l2=100)
    assert_matches_model(case, database_runner(case, tmp_path))


def test_unrendered_templates_are_valid_programs():
    run_program("node", TEMPLATES_DIRECTORY / "scorer.mjs")
    run_program("gcc", *C_FLAGS, "-fsyntax-only", TEMPLATES_DIRECTORY / "scorer.c")
    for path in TEMPLATES_DIRECTORY.glob("*.sql"):
        with DUCKDB_CONNECTION.cursor() as cursor:
            cursor.execute(format_table_statements([{"age": 1}], sql_types=None))
            assert len(cursor.execute(path.read_text()).fetchall()) == 1


def test_c_export_with_32_bit_double_fails_to_compile(tmp_path):
    path = export_to_path(fit_default_case().model, tmp_path / "scorer.c")
    with pytest.raises(AssertionError, match="requires a 64-bit double"):
        run_program("gcc", "-U__DBL_MANT_DIG__", "-D__DBL_MANT_DIG__=24", "-fsyntax-only", path)


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_c_export_without_nan_support_fails_to_compile(flag, tmp_path):
    path = export_to_path(fit_default_case().model, tmp_path / "scorer.c")
    with pytest.raises(AssertionError, match="Compile it without -ffast-math"):
        run_program("gcc", flag, "-fsyntax-only", path)


@pytest.mark.parametrize("runner", SCRIPT_LANGUAGES, indirect=True)
def test_export_of_libsvm_model_accepts_only_sparse_rows_by_index(runner, tmp_path):
    case = make_libsvm_case()
    sparse_rows = [{index: value for index, value in row.items() if value} for row in case.rows]
    invalid_rows = [{"x1": 1}, {"0": 1}]
    results = runner(case.replace_rows(sparse_rows + invalid_rows), tmp_path)
    assert_matches_model(case, results[: len(sparse_rows)])
    assert results[len(sparse_rows) :] == [None, None]


def test_script_in_micropython_reads_unicode_csv(tmp_path):
    columns = {"größe": ["süß", 'a,"b"'] * 3, "a": [1, 2, 3, 4, 5, 6]}
    case = fit_case(columns, classes=("nö", "=ja"))
    script_path = export_to_path(case.model, tmp_path / "script.py")
    input_text = '\ufeff"größe",a\r\nsüß,1\r\n"a,""b""",2\r\n'
    output = run_program("micropython", script_path, input=input_text)
    predictions_path = tmp_path / "predictions.csv"
    predictions_path.write_text(output, encoding="utf-8")
    assert case.model.compare(case.rows[:2], predictions_path, tolerance=1e-12)
