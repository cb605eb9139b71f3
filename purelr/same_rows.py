"""The row checker: `python3 same_rows.py CERTIFICATE TABLE`.

proof.py proves a claim about the rows in a certificate. This program checks that they are the rows
of a delimited file. It imports nothing from purelr, and works in three steps:

1. `read_table` reads the file, in the format that the certificate states.
2. `RowBuilder` computes the rows from it, by the definitions that same_model.py checks.
3. `compare_rows` matches those rows with the certificate's, one to one.

Everything else that the certificate states about the table is printed, for the auditor to read.
Text from either file is printed with ASCII escapes, so that none can forge a line of the output.
docs/reference/certificate.md specifies the keys.

The exit status is 0 if the rows are the same, 1 if they differ, and 2 if it cannot be determined.
"""

from __future__ import annotations

import ast
import csv
import functools
import math
import operator
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

EXIT_DIFFERENT = 1
EXIT_NOT_CHECKED = 2

# The cells that are missing values, besides the empty one, unless the certificate lists others.
MISSING_TOKENS = (
    *("NA", "N/A", "NaN", "NULL", "<NA>", "?", "\\N", ".", "-", "None"),
    *("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
)
BOOLEAN_VALUES = {"false": 0, "true": 1}
# The relative tolerance for weights. It allows for the roundings of a class weight and of a holdout
# that divides a line. All other values must be equal.
WEIGHT_TOLERANCE = 1e-15

# The functions and the operators of a formula.
FUNCTIONS: dict[str, Callable[[float], float]] = {
    "I": float,
    "abs": abs,
    **{name: getattr(math, name) for name in ("log", "log2", "log10", "log1p", "exp", "expm1")},
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "tan")},
}
OPERATORS: dict[type, Callable[..., float]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# The tokens of an expression that need attention. The others are the same in R and in Python.
TOKEN_PATTERN = r"""(?x)
    ` (?P<quoted_name> (?: [^`\\] | \\. )* ) `
  | [0-9][0-9.]* (?: e[-+]?[0-9]+ )?    # a number
  | \w+ \(                              # a function
  | (?P<name> [\w.]+ )
  | \^
"""
# The integer part of a number with thousands separators, once the decimal separator is a point.
GROUPED_DIGITS_PATTERN = r"^[-+]?[1-9]\d{0,2}([,' ’]\d{3})+(?=\.|$)"

JsonObject = dict[str, Any]
Cells = dict[str, str]  # The cells of one line, by column name.
RowKey = tuple[int, int]  # (line number, class index). A line of counts has a row for each class.


class Row(NamedTuple):
    """One row as computed from the table."""

    x: list[float]  # The value of every term.
    offset: float
    weight: float  # Without the class weight.


def exit_with_error(message: str, status: int) -> NoReturn:
    """Print `message` and exit with `status`."""
    prefix = "DIFFERENT" if status == EXIT_DIFFERENT else "NOT CHECKED"
    print(f"{prefix}: {message}.", file=sys.stderr)
    sys.exit(status)


def require(condition: object, message: str, status: int = EXIT_NOT_CHECKED) -> None:
    """Print `message` and exit with `status`, unless `condition` is true."""
    if not condition:
        exit_with_error(message, status)


# Step 1: read the table


def normalize_text(text: str) -> str:
    """Return `text` in Unicode form NFC, stripped, with each run of whitespace as one space."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def read_lines(path: str, file_format: JsonObject) -> list[str]:
    """Return the lines of the file at `path`, decompressed and decoded as `file_format` states."""
    open_file: Callable[..., Any] = open
    if file_format["compression"] == "gzip":
        import gzip  # Imported here because it is missing from Debian's python3-minimal.

        open_file = gzip.open
    with open_file(path, "rt", encoding=file_format["encoding"]) as file:
        lines = list(file)
    lines[0] = lines[0].lstrip("\N{BYTE ORDER MARK}")
    return lines


def split_records(lines: Iterable[str], delimiter: str, strict: bool) -> dict[int, list[str]]:
    """Return the cells of each non-blank record in `lines`, by the line on which it starts.

    If `strict` is true, a misplaced quote raises csv.Error.
    """
    if delimiter == " ":  # It stands for any run of spaces and tabs.
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    records = {}
    start_line = 1
    for raw_cells in reader:
        cells = list(map(normalize_text, raw_cells))
        if any(cells):
            records[start_line] = cells
        start_line = reader.line_num + 1  # A quoted cell can span several lines.
    return records


def check_header(header: list[str], columns: list[str]) -> None:
    """Check that `header` has the names `columns`. An unnamed column j is called xj, from 1."""
    if header[0] == "#" != columns[0]:  # NumPy writes the header as a comment.
        header = header[1:]
    if len(header) == len(columns) - 1:  # R writes no name for the column of row names.
        header = ["", *header]
    names = [name or f"x{j}" for j, name in enumerate(header[: len(columns)], start=1)]
    require(names == columns, f"the header is not {columns!a}", EXIT_DIFFERENT)


def read_table(path: str, file_format: JsonObject) -> dict[int, Cells]:
    """Return the records of the file at `path`, in `file_format`, by the line of each."""
    lines = read_lines(path, file_format)
    delimiter = file_format["delimiter"]
    columns = file_format["columns"]
    skip_count = file_format["skip_lines"]  # Any title, and then the header, precede the data.
    if file_format["header"]:
        leading_records = split_records(lines[:skip_count], delimiter, strict=False)
        check_header(leading_records[max(leading_records)], columns)
    lines[:skip_count] = ["\n"] * skip_count
    records = split_records(lines, delimiter, strict=True)

    table = {}
    for line, cells in records.items():
        has_all_columns = len(cells) >= len(columns) and not any(cells[len(columns) :])
        require(has_all_columns, f"line {line} does not have {len(columns)} cells")
        table[line] = dict(zip(columns, cells))
    return table


# Step 2: compute the rows from the table


@functools.cache
def parse_expression(text: str) -> ast.expr:
    """Return the syntax tree of `text`, an expression in a formula. It is never executed.

    The operators have the same precedence in Python as in R, so Python's parser can read the text
    once ^ is ** and each column name is a string literal.
    """

    def translate_token(token: re.Match[str]) -> str:
        if token["quoted_name"]:
            return repr(re.sub(r"\\(.)", r"\1", token["quoted_name"]))
        if token["name"]:
            return repr(token["name"])
        return token.group().replace("^", "**")

    return ast.parse(re.sub(TOKEN_PATTERN, translate_token, text), mode="eval").body


def evaluate_expression(node: ast.expr, values: dict[str, Any]) -> Any:
    """Return the value of the expression `node`, given the `values` of the columns."""
    if isinstance(node, ast.Constant):
        return values[node.value] if isinstance(node.value, str) else float(repr(node.value))
    if isinstance(node, ast.UnaryOp):
        return OPERATORS[type(node.op)](evaluate_expression(node.operand, values))
    if isinstance(node, ast.BinOp):
        left = evaluate_expression(node.left, values)
        return OPERATORS[type(node.op)](left, evaluate_expression(node.right, values))
    if isinstance(node, ast.Compare):
        (comparison,) = node.ops
        (right,) = node.comparators
        left = evaluate_expression(node.left, values)
        return OPERATORS[type(comparison)](left, evaluate_expression(right, values))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        (argument,) = node.args
        return FUNCTIONS[node.func.id](evaluate_expression(argument, values))
    exit_with_error(f"{ast.unparse(node)!a} is not valid in a formula", EXIT_NOT_CHECKED)


def evaluate_term(term: str | JsonObject, values: dict[str, Any]) -> Any:
    """Return the value of `term`, which is a numeric column's name or a product of factors."""
    if isinstance(term, str):
        return values[term]
    product = 1.0
    for factor in term["factors"]:
        value = evaluate_expression(parse_expression(factor["expression"]), values)
        if factor["level"] is None:
            product *= value
        elif isinstance(value, str):  # The indicator of one level of a categorical column.
            product *= float(value == factor["level"])
        else:  # The indicator of one result of a comparison.
            product *= float(value == BOOLEAN_VALUES[factor["level"].casefold()])
    return product


def parse_number(cell: str, decimal_separator: str) -> float:
    """Return the value of `cell`, which may have thousands separators, or be true or false."""
    text = cell.casefold().replace("\N{MINUS SIGN}", "-")
    if text in BOOLEAN_VALUES:
        return float(BOOLEAN_VALUES[text])
    if decimal_separator == ",":
        text = text.translate(str.maketrans(",.", ".,"))
    text = re.sub(GROUPED_DIGITS_PATTERN, lambda match: re.sub("[,' ’]", "", match.group()), text)
    return float(text)


class RowBuilder:
    """Computes rows from the lines of a table, by the definitions in `certificate`."""

    def __init__(self, certificate: JsonObject) -> None:
        source = certificate["source"]
        self.model = certificate["model"]
        self.classes = [str(label) for label in certificate["class_names"]]
        self.columns = source["format"]["columns"]
        self.decimal_separator = source["format"]["decimal"]
        self.roles = {**source["roles"], "label": certificate["label"]}
        tokens = MISSING_TOKENS if source["missing"] is None else source["missing"]
        self.missing_values = {"", *map(self.canonicalize_cell, tokens)}
        self.aliases: dict[str, str] = {}  # Each inexact match of `find_name`, to be printed.
        self.column_by_name = {
            name: self.find_column(name) for name in [*self.model["features"], *self.roles.values()]
        }

    def canonicalize_cell(self, cell: str) -> float | str:
        """Return the value of `cell` if it is a finite number, and otherwise its lower case."""
        try:
            value = parse_number(cell, self.decimal_separator)
        except ValueError:
            return cell.casefold()
        return value if math.isfinite(value) else cell.casefold()

    def find_name(self, text: str, names: list[str]) -> str | None:
        """Return `text` if it is in `names`, or else the only name with its value, or else None."""
        if text in names:
            return text
        value = self.canonicalize_cell(text)
        matches = [name for name in names if self.canonicalize_cell(name) == value]
        if len(matches) != 1:
            return None
        (self.aliases[text],) = matches
        return self.aliases[text]

    def find_column(self, name: str) -> Any:
        """Return the table's name for the column `name`."""
        column = self.find_name(name, self.columns)
        require(self.columns.count(column) == 1, f"expected exactly one column named {name!a}")
        return column

    def is_missing(self, cells: Cells, name: str, levels: list[str] | None) -> bool:
        """Return whether column `name` of `cells` is a missing value.

        A token that is also one of `levels`, such as "NA" for North America, is a value.
        """
        cell = cells[self.column_by_name[name]]
        is_token = self.canonicalize_cell(cell) in self.missing_values
        return is_token and self.find_name(cell, levels or []) is None

    def read_cell(self, cells: Cells, name: str, levels: list[str] | None = None) -> Any:
        """Return column `name` of `cells` as one of `levels`, or else as a number."""
        cell = cells[self.column_by_name[name]]
        if not levels:
            return parse_number(cell, self.decimal_separator)
        level = self.find_name(cell, levels)
        require(level is not None, f"{cell!a} is not one of {levels!a}")
        return level

    def compute_class_weights(self, cells: Cells) -> dict[int, float]:
        """Return the non-zero weights of the line with `cells`, by class index.

        With the role "trials" or "failures", the label is a count of successes, which are class 1.
        """
        weight = self.read_cell(cells, self.roles["weight"]) if "weight" in self.roles else 1.0
        if not weight:
            return {}
        count_role = "trials" if "trials" in self.roles else "failures"
        if count_role not in self.roles:
            label = self.read_cell(cells, self.roles["label"], self.classes)
            return {self.classes.index(label): weight}

        successes = self.read_cell(cells, self.roles["label"])
        role_count = self.read_cell(cells, self.roles[count_role])
        failures = role_count - successes if count_role == "trials" else role_count
        counts = {self.classes.index("1"): successes, self.classes.index("0"): failures}
        return {y: count * weight for y, count in counts.items() if count}

    def build_rows(self, cells: Cells) -> dict[int, Row]:
        """Return the rows of the line with `cells`, by class index.

        There is none if the weight is 0, or if a used cell is missing and has no fill value.
        """
        features = self.model["features"]
        levels_by_column = {**dict.fromkeys(self.roles.values()), **features}
        levels_by_column[self.roles["label"]] = self.classes
        missing_columns = [
            name
            for name, levels in levels_by_column.items()
            if self.is_missing(cells, name, levels)
        ]
        fill_values = self.model["fill_values"] or {}
        if any(name not in fill_values for name in missing_columns):
            return {}
        weights = self.compute_class_weights(cells)
        if not weights:
            return {}

        values = {name: fill_values[name] for name in missing_columns}
        for name, levels in features.items():
            if name not in values:
                values[name] = self.read_cell(cells, name, levels)
        column_offset = self.read_cell(cells, self.roles["offset"]) if "offset" in self.roles else 0
        x = [evaluate_term(term, values) for term in self.model["terms"]]
        offsets = [
            evaluate_expression(parse_expression(text), values) for text in self.model["offsets"]
        ]
        offset = sum([*offsets, column_offset])
        return {y: Row(x, offset, weight) for y, weight in weights.items()}


# Step 3: compare them with the certificate's rows


def has_same_values(terms: list[int], values: list[float], x: list[float]) -> bool:
    """Return whether the sparse row (`terms`, `values`) equals the dense row `x`."""
    if len(terms) != len(values):
        return False
    actual_nonzeros = [(j, value) for j, value in zip(terms, values) if value]
    expected_nonzeros = [(j, value) for j, value in enumerate(x, start=1) if value]
    return actual_nonzeros == expected_nonzeros


def require_same(condition: object, message: str) -> None:
    """Print `message` and exit with the status for a difference, unless `condition` is true."""
    require(condition, message, EXIT_DIFFERENT)


def compare_rows(certificate: JsonObject, table_rows: dict[RowKey, Row]) -> None:
    """Check that the fitted and the held-out rows of `certificate` are exactly `table_rows`."""
    source = certificate["source"]
    term_count = len(certificate["model"]["terms"])
    require_same(certificate["terms"] == term_count, "terms is not the model's number of terms")

    X = certificate["rows"]
    y = certificate["y"]
    lines = source["lines"]
    row_count = len(X)
    all_terms = list(range(1, term_count + 1))
    row_terms = certificate["row_terms"] or [all_terms] * row_count
    offsets = certificate["offsets"] or [0] * row_count
    weights = certificate["weights"] or [1] * row_count
    require_same(
        len(y) == len(lines) == len(row_terms) == len(offsets) == len(weights) == row_count,
        "the lengths of rows, y, lines, row_terms, offsets and weights differ",
    )

    # The weight of each row of the table must be accounted for: it is fitted, held out, or both.
    claimed_weights: dict[RowKey, float] = {}
    for i, line in enumerate(lines):
        key = (line, y[i])
        require_same(key in table_rows, f"line {line!a} has no row of class {y[i]!a}")
        require_same(key not in claimed_weights, f"line {line} is used twice")
        row = table_rows[key]
        require_same(has_same_values(row_terms[i], X[i], row.x), f"line {line} has other values")
        require_same(offsets[i] == row.offset, f"line {line} has another offset")
        claimed_weights[key] = weights[i] / source["class_weights"][y[i]]

    for line, class_index, weight in source["held_out"]:
        key = (line, class_index)
        require_same(source["holdout"], f"line {line!a} is held out, but there is no holdout")
        require_same(key in table_rows, f"line {line!a} has no row of class {class_index!a}")
        require_same(weight > 0, f"the held-out weight of line {line} is not positive")
        claimed_weights[key] = claimed_weights.get(key, 0) + weight

    for (line, class_index), row in table_rows.items():
        key = (line, class_index)
        require_same(key in claimed_weights, f"line {line} is neither fitted nor held out")
        is_same_weight = math.isclose(claimed_weights[key], row.weight, rel_tol=WEIGHT_TOLERANCE)
        require_same(is_same_weight, f"line {line} has another weight")


def check_table(certificate: JsonObject, table_path: str) -> list[str]:
    """Check `certificate` against the file at `table_path`, and return the lines to print."""
    source = certificate["source"]
    require(source, "the certificate's rows are not from a delimited file")
    require("model" in certificate, "the certificate predates purelr 0.5")
    table = read_table(table_path, source["format"])
    builder = RowBuilder(certificate)
    table_rows = {}
    for line, cells in table.items():
        for y, row in builder.build_rows(cells).items():
            table_rows[line, y] = row
    compare_rows(certificate, table_rows)

    skipped_lines = sorted(table.keys() - {line for line, _ in table_rows})
    held_out_lines = sorted({line for line, _, _ in source["held_out"]})
    held_out_weight = sum(weight for _, _, weight in source["held_out"])
    held_out_fraction = held_out_weight / sum(row.weight for row in table_rows.values())
    settings = {key: value for key, value in source.items() if key not in ("lines", "held_out")}
    return [
        "Same rows.",
        f"Lines skipped for a missing value or a weight of 0: {skipped_lines}.",
        f"Held out: {held_out_fraction:.1%} of the weight, in lines {held_out_lines}.",
        f"Label: {certificate['label']!a}. Fill values: {certificate['model']['fill_values']!a}.",
        f"Read with: {settings!a}.",
        *(f"{text!a} is read as {name!a}." for text, name in builder.aliases.items()),
    ]


def main(certificate_path: str, table_path: str) -> None:
    """Check the certificate at `certificate_path` against the file at `table_path`."""
    try:
        import json  # Imported here because it is missing from Debian's python3-minimal.

        with open(certificate_path, encoding="utf-8") as file:
            certificate = json.load(file)
        output_lines = check_table(certificate, table_path)
    except Exception as error:  # Whatever is malformed, the rows have not been checked.
        exit_with_error(f"{type(error).__name__}: {str(error)!a}", EXIT_NOT_CHECKED)
    print(*output_lines, sep="\n")


if __name__ == "__main__":
    require(len(sys.argv) == 3, "usage: python3 same_rows.py CERTIFICATE TABLE")
    main(certificate_path=sys.argv[1], table_path=sys.argv[2])
