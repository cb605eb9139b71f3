"""Realistic training files, and the helpers that score them with an exported script or query.

The property under test: for any row, an export gives the probability of `predict` or an error,
never a different number. If the training file is plain CSV, the export scores every row of it that
`predict` scores. A *result* is as in `model_cases.py`.
"""

import csv
import random
import runpy
import sqlite3
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import write_csv

import purelr

FILES_DIRECTORY = Path(__file__).parent / "files"
BOOLEAN_TOKEN_PAIRS = [("f", "t"), ("false", "true"), ("FALSE", "TRUE"), ("no", "yes"), ("0", "1")]
# None of these is a valid number, although most start like one.
MALFORMED_NUMBERS = [
    *["1.5kg", "12-15", "1.2.3", "1..5", "--5", "+-5", "5-", "1e", "e5", "1e2e3", "1e1.5", "-."],
    *["1_0", "0x10", "1e999", "inf", "- 5", "1 2", "1e "],
]
MISSING_TOKENS = ["", " ", "NA", "NaN", "-", ".", "?", "#N/A"]
NUMERIC_COLUMNS = ["x", "idle"]  # of a generated file; the lasso omits "idle"
LEVELS = ["north", "south  east", "two\nlines", "two\r\nrows", "o'neill"]
# In order of priority, for a column that has values of several types.
SQL_TYPES = {str: "text", float: "double precision", bool: "boolean", int: "integer"}


class FileCase(NamedTuple):
    """A training file and its model."""

    model: purelr.Model
    path: Path
    sql_types: dict  # the type that a user would declare for each column that is not text
    typed_rows: list  # the rows as a database stores them with those types

    def read_text_rows(self):
        """Return the rows as a database stores them in text columns."""
        with open(self.path, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def compute_expected_probabilities(self):
        """Return each row's list of probabilities, or None if `predict` does not score it."""
        rows = self.model.predict_proba(self.path, drop_missing=True, unseen="blank")
        return [[row] if isinstance(row, float) else row for row in rows]


def generate_file_case(seed, directory):
    """Return a case with padding, mixed case, booleans, decimal commas and missing values."""
    rng = random.Random(seed)
    decimal_separator = rng.choice("..,")
    false_token, true_token = BOOLEAN_TOKEN_PAIRS[seed % len(BOOLEAN_TOKEN_PAIRS)]
    level_codes = rng.choice([(1, 2, 10), (0.5, 20, 2), (0, 1)])
    missing_code = f"99{decimal_separator}9"
    missing_tokens = rng.choice([MISSING_TOKENS, ["", missing_code]])
    number_formats = rng.sample(["{}", "{:.4f}", "{:e}", " {} ", "{:+}"], 2)
    padding_formats = rng.sample(["{}", " {}", "{}  "], 2)
    case_functions = rng.sample([str.lower, str.upper, str.title], 2)
    classes = rng.choice(["ab", "ab", "abc"])

    csv_rows = []
    typed_rows = []
    for i in range(36):
        typed_row = {"x": round(rng.uniform(0.1, 9), 3), "idle": rng.randint(1, 3) / 1000}
        level = rng.choice(LEVELS)
        padding_format = rng.choice(padding_formats)
        change_case = rng.choice(case_functions)
        typed_row["g"] = padding_format.format(change_case(level))
        typed_row["flag"] = i % 4 == 0
        typed_row["code"] = rng.choice(level_codes)

        cells = dict(typed_row)
        for column in NUMERIC_COLUMNS:
            number = rng.choice(number_formats).format(typed_row[column])
            cells[column] = number.replace(".", decimal_separator)
        cells["flag"] = true_token if typed_row["flag"] else false_token

        if i % 6 == 5:  # Every sixth row has a missing value.
            column = rng.choice(list(cells))
            cells[column] = rng.choice(missing_tokens) if column in NUMERIC_COLUMNS else ""
            typed_row[column] = 99.9 if cells[column] == missing_code else None
        label = "" if i % 7 == 6 else classes[i % len(classes)]
        csv_rows.append([*cells.values(), label])
        typed_rows.append(typed_row)

    path = write_csv(directory / "training.csv", [*typed_rows[0], "y"], csv_rows)
    penalty = {"l2": 0.01, "multiclass": True} if len(classes) > 2 else {"l1": 0.005}
    model = purelr.fit(
        path,
        label="y",
        drop_missing=True,
        categorical=["flag", "code"],
        missing=[missing_code] if missing_code in missing_tokens else None,
        impute=seed % 3 == 0,
        unseen="baseline" if seed % 2 == 0 else "error",
        **penalty,
    )
    sql_types = {
        **dict.fromkeys(NUMERIC_COLUMNS, "double precision"),
        "flag": "boolean",
        "code": "numeric(5,2)",
    }
    return FileCase(model, path, sql_types, typed_rows)


def load_file_case(file_name, sql_types=None, **options):
    """Return the case for the regression fixture `file_name`, fitted with `options`."""
    path = FILES_DIRECTORY / file_name
    case = FileCase(purelr.fit(path, **options), path, sql_types or {}, typed_rows=[])
    return case._replace(typed_rows=case.read_text_rows())


FIXTURE_FACTORIES = {
    "padded level": lambda: load_file_case("padded_level.csv"),
    "mixed case": lambda: load_file_case("mixed_case.csv"),
    "t and f": lambda: load_file_case("pg_boolean.csv", {"smoker": "boolean"}),
    "yes and no": lambda: load_file_case("yes_no.csv", {"smoker": "boolean"}),
    "tab": lambda: load_file_case("tab_number.csv"),
    "real": lambda: load_file_case(
        "glucose.csv", {"glucose": "real"}, formula="y ~ I(glucose >= 6.1)"
    ),
    "three classes": lambda: load_file_case("three_classes.csv", {"x": "integer"}, multiclass=True),
}
SEEDS_BY_NAME = {f"seed {seed}": seed for seed in range(15)}
FILE_CASE_NAMES = [*FIXTURE_FACTORIES, *SEEDS_BY_NAME]


def make_file_case(name, directory):
    """Return the case `name` of FILE_CASE_NAMES. A generated file is written to `directory`."""
    if name in FIXTURE_FACTORIES:
        return FIXTURE_FACTORIES[name]()
    return generate_file_case(SEEDS_BY_NAME[name], directory)


def assert_matches_file(file_case, results):
    """Assert that `results` has the probabilities of `predict` for every row of `file_case`."""
    expected_rows = file_case.compute_expected_probabilities()
    assert len(results) == len(expected_rows)
    for row, result, expected in zip(file_case.read_text_rows(), results, expected_rows):
        if result is None or expected is None:
            assert result is None and expected is None, row
        else:
            _, probabilities = result
            assert probabilities == pytest.approx(expected, rel=0, abs=1e-12), row


def quote_sql(text, quote_character):
    return quote_character + text.replace(quote_character, quote_character * 2) + quote_character


def format_create_table(rows, sql_types=None):
    """Return the statement that creates the table `data` for `rows`.

    If `sql_types` is None, the types are inferred. Otherwise, a column that it omits is text.
    """
    definitions = []
    for name in rows[0]:
        if sql_types is None:
            sql_type = infer_sql_type([row[name] for row in rows])
        else:
            sql_type = sql_types.get(name, "text")
        identifier = quote_sql(name, '"')
        definitions.append(f"{identifier} {sql_type}")
    return f"CREATE TEMPORARY TABLE data ({', '.join(definitions)});"


def infer_sql_type(values):
    python_types = set(map(type, values))
    for python_type, sql_type in SQL_TYPES.items():
        if python_type in python_types:
            return sql_type
    return "real"


def export_query(model, directory):
    """Return the SQL export of `model`, with its line endings unchanged."""
    path = directory / "query.sql"
    model.export(path)
    return path.read_bytes().decode()


def parse_query_results(model, rows):
    """Return the results in `rows`, which end with the prediction and the probabilities."""
    output_count = 1 + len(model.theta)
    results = []
    for row in rows:
        label, *probabilities = row[-output_count:]
        # The outputs of a row are either all NULL or all present.
        assert all((probability is None) == (label is None) for probability in probabilities)
        results.append(None if label is None else (label, probabilities))
    return results


def run_in_sqlite(case, directory, sql_types=None):
    """Return the results of the exported query for `case`, in SQLite."""
    input_names = list(case.rows[0])
    database = sqlite3.connect(":memory:")
    database.execute(format_create_table(case.rows, sql_types))
    placeholders = ", ".join(["?"] * len(input_names))
    values = [list(row.values()) for row in case.rows]
    database.executemany(f"INSERT INTO data VALUES ({placeholders})", values)

    cursor = database.execute(export_query(case.model, directory))
    output_names = [column[0] for column in cursor.description]
    assert output_names[: len(input_names)] == input_names
    assert output_names[-1 - len(case.model.theta)] == "prediction"
    return parse_query_results(case.model, cursor.fetchall())


def parse_script_results(output):
    """Return the results in the CSV `output` of the exported script."""
    rows = list(csv.reader(output.splitlines()))[1:]
    return [(label, list(map(float, cells))) if label else None for label, *cells in rows]


def run_script_in_process(file_case, directory, monkeypatch):
    """Return the exported script's exit status and results. A subprocess would be much slower."""
    script_path = directory / "scorer.py"
    output_path = directory / "output.csv"
    file_case.model.export(script_path)
    with open(file_case.path) as stdin, open(output_path, "w") as stdout:
        monkeypatch.setattr("sys.stdin", stdin)
        with redirect_stdout(stdout), pytest.raises(SystemExit) as exit_info:
            runpy.run_path(str(script_path), run_name="__main__")
    return exit_info.value.code, parse_script_results(output_path.read_text())
