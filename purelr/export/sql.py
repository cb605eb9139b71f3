"""Exports a model as one SQL query that runs on SQLite, PostgreSQL and DuckDB.

An invalid row must get NULL without failing the query, but two of the databases raise an error for
the logarithm of 0 or for casting non-numeric text. So z is a CASE expression, whose *guards* return
NULL for such rows before the terms are evaluated. Every expression must be valid both for typed
columns and for text columns.
"""

from __future__ import annotations

import math
import re
from itertools import accumulate

from purelr.errors import quote_value
from purelr.export.code_generator import COMMON_OPERATIONS, CodeGenerator, render_template
from purelr.export.model_spec import ModelSpec, Program, Summand
from purelr.export.sql_cells import (
    LevelColumn,
    NumericColumn,
    append_commas,
    make_unsupported_error,
    quote_identifier,
    quote_string,
    render_non_numeric_query,
)
from purelr.formula.expressions import COMPARISONS, walk_nodes

MAX_TABLE_COLUMNS = 1600  # PostgreSQL's limit. SQLite's is 2,000.
MAX_IDENTIFIER_BYTES = 63  # PostgreSQL truncates a longer identifier.
MAX_BIGINT = 2**63 - 1  # A larger class label is exported as a string.
# SQLite limits the depth of an expression to 1,000, and counts a subquery's more than once. So a
# longer sum is split into parenthesized groups, and a term with more nodes is rejected.
MAX_SUM_LENGTH = 100
MAX_TERM_NODES = 200
# Deeper parentheses overflow the parser stack of older versions of SQLite.
MAX_NESTING_DEPTH = 15

# The name of the score column, and the prefix of the other intermediate columns. The SQL files in
# `templates/` use it too.
SCORE_COLUMN = "purelr_z"

USAGE = """
This query adds the prediction and its probabilities to each row of the table named data. They
are NULL for an invalid row. They are preceded by the log-odds from which they are computed, in
columns whose names start with purelr_z.
It needs DuckDB 1.4, SQLite 3.35 with its math functions, or PostgreSQL 12, or a later version. In
PostgreSQL, run SET jit = off first, or compiling the query of a large model can take minutes.
Before version 2.0, DuckDB returns the rows of a large table in another order.
"""


def _build_logarithm_format(base: int) -> str:
    """Return the format string for a logarithm to `base` that is exact at the powers of `base`."""
    quotient = f"ln({{0}}) / {math.log(base)!r}"
    rounded = f"round({quotient})"
    return f"CASE WHEN power({base}, {rounded}) = {{0}} THEN {rounded} ELSE {quotient} END"


def _build_comparison_format(operator: str) -> str:
    """Return the format string for the comparison `operator`, with the result 0.0 or 1.0."""
    sql_operator = "=" if operator == "==" else operator
    return f"CAST(CAST({{0}} {sql_operator} {{1}} AS integer) AS double precision)"


SQL_OPERATIONS = {
    **COMMON_OPERATIONS,
    **{function: f"{function}({{0}})" for function in ("abs", "sqrt", "sin", "cos", "tan")},
    **{operator: _build_comparison_format(operator) for operator in COMPARISONS},
    "number": "CAST({0} AS double precision)",
    "check_finite": "{0}",  # A guard does the check.
    "^": "power({0}, {1})",
    "log": "ln({0})",  # In SQL, log() has the base 10.
    "log2": _build_logarithm_format(2),
    "log10": _build_logarithm_format(10),
    "log1p": "CASE WHEN 1 + ({0}) = 1 THEN {0} ELSE ln(1 + ({0})) * (({0}) / (1 + ({0}) - 1)) END",
    # PostgreSQL raises an error if exp underflows.
    "exp": "CASE WHEN {0} < -700 THEN 0 ELSE exp({0}) END",
    "expm1": "CASE WHEN abs({0}) < 1 THEN 2 * exp(({0}) / 2) * sinh(({0}) / 2) "
    "WHEN {0} < -700 THEN -1 ELSE exp({0}) - 1 END",
}
# The condition on its operands under which each operation has no finite value.
DOMAIN_GUARDS = {
    **dict.fromkeys(("log", "log2", "log10"), "{0} <= 0"),
    **dict.fromkeys(("exp", "expm1"), "{0} > 709.78"),  # the logarithm of the largest float
    "log1p": "{0} <= -1",
    "sqrt": "{0} < 0",
    "/": "{1} = 0",
    "^": "{0} = 0 AND {1} < 0 OR {0} < 0 AND {1} <> floor({1})",
    "check_finite": "NOT abs({0}) < 1e308",
}
# Matches the code for a non-negative integer literal, as SQL_OPERATIONS["number"] formats it.
INTEGER_LITERAL_PATTERN = r"CAST\(\d+\.0 [^)]*\)$"


class SqlGenerator(CodeGenerator):
    """Generates SQL. `renamed_columns` maps a model's column name to its name in the table."""

    operations = SQL_OPERATIONS
    comment_prefix = "--"

    def __init__(self, spec: ModelSpec, renamed_columns: dict[str, str]) -> None:
        super().__init__(spec)
        self._renamed_columns = renamed_columns
        self.level_columns = {
            name: LevelColumn(spec, name, self._format_cell(name)) for name in spec.levels
        }
        # The guards for the operations that have been formatted so far, as an ordered set. An
        # operand's guards precede those of its operation, so they are evaluated first.
        self.domain_guards: dict[str, None] = {}

    def _format_cell(self, name: str) -> str:
        """Return the code for the raw value in the column `name`."""
        # Without the qualifier, SQLite would interpret an unknown quoted name as a string.
        return f"data.{quote_identifier(self._renamed_columns.get(name, name))}"

    def build_numeric_column(self, name: str) -> NumericColumn:
        """Return the object that formats the cells of the numeric column `name`."""
        return NumericColumn(self.spec, name, self._format_cell(name))

    def format_column(self, name: str) -> str:
        return self.build_numeric_column(name).format_value()

    def format_indicator(self, name: str, level_index: int) -> str:
        return self.level_columns[name].format_indicator(level_index)

    def format_operation(self, operation: str, *operands: str) -> str:
        """Return the code for `operation` on `operands`, and add its guard to `domain_guards`."""
        # A power such as x^2 is defined for every x, so it needs no guard.
        is_integer_power = operation == "^" and re.match(INTEGER_LITERAL_PATTERN, operands[1])
        if operation in DOMAIN_GUARDS and not is_integer_power:
            guard = DOMAIN_GUARDS[operation].format(*operands)
            self.domain_guards[guard] = None

        code = super().format_operation(operation, *operands)
        if _compute_nesting_depth(code) > MAX_NESTING_DEPTH:
            raise make_unsupported_error(
                f"a term needs over {MAX_NESTING_DEPTH} levels of nested parentheses"
            )
        return code

    def format_sum(self, summands: list[Summand]) -> list[str]:
        """Return a commented line for each of `summands`, which adds it to the preceding code."""
        for summand in summands:
            nodes = [node for factor in summand.factors for node in walk_nodes(factor.expression)]
            if len(nodes) > MAX_TERM_NODES:
                raise make_unsupported_error(
                    f"the term {quote_value(summand.name)} has over {MAX_TERM_NODES} operands and "
                    "operations"
                )
        lines = [
            f"+ {self.format_summand(summand)}  {self.format_comment(summand.name)}"
            for summand in summands
        ]
        return _group_long_sum(lines)


def generate_program(spec: ModelSpec) -> Program:
    """Return the SQL query for `spec`. Raises InputError if it would exceed a database's limits."""
    # Step 1: name the columns that the query adds, and rename the input columns that conflict.
    # Given two columns with one name, SQLite and DuckDB would silently use the input column.
    is_multiclass = spec.model.is_multiclass
    if is_multiclass:
        score_columns = [f"{SCORE_COLUMN}{k}" for k in range(len(spec.model.classes))]
        softmax_columns = [f"{SCORE_COLUMN}_largest", f"{SCORE_COLUMN}_total"]
    else:
        score_columns = [SCORE_COLUMN]
        softmax_columns = []
    added_columns = [*score_columns, *softmax_columns, *spec.output_columns]
    reserved_names = {_normalize_identifier(name): name for name in added_columns}
    renamed_columns = {
        name: f"data_{name}"
        for name in spec.model.encoder.table_columns
        if _normalize_identifier(name) in reserved_names
    }

    # Step 2: check the input columns. If no table can hold them all, as with a very wide lasso
    # model, require only those that the scores use.
    input_count = len(spec.numeric_columns) + len(spec.unused_columns) + len(spec.levels)
    if input_count + len(added_columns) > MAX_TABLE_COLUMNS:
        spec = spec._replace(unused_columns=[])
    numeric_columns = [*spec.numeric_columns, *spec.unused_columns]
    input_columns = [renamed_columns.get(name, name) for name in [*numeric_columns, *spec.levels]]
    _check_input_columns(input_columns, added_count=len(added_columns))

    # Step 3: generate the scores. This collects the domain guards of all the classes.
    generator = SqlGenerator(spec, renamed_columns)
    notes = _build_notes(generator, renamed_columns)
    score_sums = [generator.format_sum(summands) for summands in spec.score_summands]
    log_odds_query = _render_log_odds_query(
        generator,
        numeric_columns,
        sum_lines=score_sums[0],
        score_column=score_columns[0],
        reserved_names=list(reserved_names.values()),
    )

    # Step 4: convert the scores to predictions.
    if is_multiclass:
        template_name = "many_classes.sql"
        replacements = _format_multiclass_outputs(generator, score_columns, score_sums)
    else:
        template_name = "two_classes.sql"
        replacements = _format_binary_outputs(spec)
    source_code = render_template(
        template_name,
        header=map(generator.format_comment, spec.format_header(USAGE, notes)),
        # As one item, it is not indented line by line, which would alter multi-line strings.
        log_odds=[log_odds_query.strip()],
        **replacements,
    )
    return Program(source_code, notes)


def _build_notes(generator: SqlGenerator, renamed_columns: dict[str, str]) -> list[str]:
    """Return the notes on the table that the query of `generator` needs, with `renamed_columns`."""
    notes = generator.spec.describe_format_deviations(
        "Load such a file with these column names, and with plain numbers."
    )
    for old_name, new_name in renamed_columns.items():
        notes.append(
            f"The query adds a column named {quote_value(old_name)}, so it fails on a table that "
            "already has one, as the training table does. Rename that column to "
            f"{quote_value(new_name)}."
        )
    for column in generator.level_columns.values():
        notes += column.describe_requirements()
    return notes


def _render_log_odds_query(
    generator: SqlGenerator,
    numeric_columns: list[str],
    *,
    sum_lines: list[str],
    score_column: str,
    reserved_names: list[str],
) -> str:
    """Return the subquery that validates each row and computes `sum_lines` as `score_column`.

    It fails if the table already has a column in `reserved_names`.
    """
    columns = list(map(generator.build_numeric_column, numeric_columns))
    cells = [column.format_text_to_validate() for column in columns]
    if not cells:
        cells = ["'0'"]  # VALUES cannot be empty.
    reserved_identifiers = list(map(quote_identifier, reserved_names))
    dummy_columns = ", ".join(f"1 AS {identifier}" for identifier in reserved_identifiers)
    guards = []
    for level_column in generator.level_columns.values():
        guards += level_column.format_guards()
    for column in columns:
        guards += column.format_guards()
    guards += generator.domain_guards
    return render_template(
        "log_odds.sql",
        non_numeric=[render_non_numeric_query(cells)],
        guards=[f"WHEN {guard} THEN NULL" for guard in guards],
        summands=sum_lines,
        name=[f"END AS {score_column}"],
        source=[
            f"FROM data, (SELECT {dummy_columns}) AS added",
            f"WHERE 1 IN ({', '.join(reserved_identifiers)})"
            "  -- This is ambiguous, and fails, if data has such a column.",
        ],
    )


def _format_binary_outputs(spec: ModelSpec) -> dict[str, list[str]]:
    """Return the replacements for the placeholders that are specific to `two_classes.sql`."""
    negative, positive = _format_class_literals(spec)
    threshold = repr(spec.logit_threshold).replace("inf", "1e308")  # No valid z is that large.
    positive_case = f"WHEN {SCORE_COLUMN} > {threshold} THEN {positive}"
    negative_case = f"WHEN {SCORE_COLUMN} <= {threshold} THEN {negative}"
    return {"prediction_cases": [f"{positive_case} {negative_case}"]}


def _format_multiclass_outputs(
    generator: SqlGenerator, score_columns: list[str], score_sums: list[list[str]]
) -> dict[str, list[str]]:
    """Return the replacements for the placeholders that are specific to `many_classes.sql`."""
    labels = _format_class_literals(generator.spec)
    largest_column = f"{SCORE_COLUMN}_largest"
    total_column = f"{SCORE_COLUMN}_total"

    # The first score has the guards, so the others are computed only where it is not NULL.
    other_scores = []
    for label, column, sum_lines in zip(labels[1:], score_columns[1:], score_sums[1:]):
        separator = "" if column == score_columns[-1] else ","
        other_scores += [
            generator.format_comment(f"Class {label}"),
            f"CASE WHEN {score_columns[0]} IS NOT NULL THEN CAST(0 AS double precision)",
            *(f"  {line}" for line in sum_lines),
            f"END AS {column}{separator}",
        ]

    score_values = ", ".join(f"(scored.{column})" for column in score_columns)
    exponentials = [
        SQL_OPERATIONS["exp"].format(f"{column} - {largest_column}") for column in score_columns
    ]
    _, *probability_columns = generator.spec.output_columns
    probabilities = [
        f"{exponential} / {total_column} AS {quote_identifier(column)}"
        for exponential, column in zip(exponentials, probability_columns)
    ]
    return {
        "other_log_odds": other_scores,
        "scores": [f"WITH scores(z) AS (VALUES {score_values})"],
        "exponentials": _group_long_sum([f"+ {exponential}" for exponential in exponentials]),
        "prediction_cases": [
            f"WHEN {column} = {largest_column} THEN {label}"
            for column, label in zip(score_columns, labels)
        ],
        "probabilities": append_commas(probabilities),
    }


def _format_class_literals(spec: ModelSpec) -> list[str]:
    """Return the classes of `spec` as numbers if they all fit an SQL type, or else as strings."""
    classes = spec.model.classes
    are_all_numeric = all(
        type(label) is float or (type(label) is int and abs(label) <= MAX_BIGINT)
        for label in classes
    )
    if are_all_numeric:
        return [repr(label) for label in classes]
    return [quote_string(str(label)) for label in classes]


def _check_input_columns(names: list[str], added_count: int) -> None:
    """Raise InputError if a database cannot distinguish `names`, or hold `added_count` more."""
    if len(names) + added_count > MAX_TABLE_COLUMNS:
        raise make_unsupported_error(
            f"the query reads {len(names):,} columns and adds {added_count:,}, but PostgreSQL "
            f"allows {MAX_TABLE_COLUMNS:,} in total"
        )
    name_by_key: dict[bytes, str] = {}
    for name in names:
        key = _normalize_identifier(name)
        if key in name_by_key:
            raise make_unsupported_error(
                f"{quote_value(name_by_key[key])} and {quote_value(name)} would be the same "
                "column, because SQLite ignores letter case and PostgreSQL truncates a name to "
                f"{MAX_IDENTIFIER_BYTES} bytes"
            )
        name_by_key[key] = name


def _normalize_identifier(name: str) -> bytes:
    """Return a key for `name` that is equal for any two names that a database could confuse."""
    return name.encode(errors="replace")[:MAX_IDENTIFIER_BYTES].lower()


def _compute_nesting_depth(code: str) -> int:
    """Return the maximum depth of nested parentheses in `code`."""
    depth_changes = [1 if parenthesis == "(" else -1 for parenthesis in re.findall("[()]", code)]
    return max(accumulate(depth_changes), default=0)


def _group_long_sum(lines: list[str]) -> list[str]:
    """Return the `lines` of a sum, in nested groups if there are more than MAX_SUM_LENGTH."""
    if len(lines) <= MAX_SUM_LENGTH:
        return lines
    group_size = max(MAX_SUM_LENGTH, math.ceil(len(lines) / MAX_SUM_LENGTH))
    grouped_lines = []
    for start in range(0, len(lines), group_size):
        group = _group_long_sum(lines[start : start + group_size])
        grouped_lines += ["+ (CAST(0 AS double precision)", *group, ")"]
    return grouped_lines
