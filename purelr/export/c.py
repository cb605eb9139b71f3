"""Exports a model as one C99 source file."""

from __future__ import annotations

import re
from itertools import groupby
from typing import ClassVar

from purelr.export.code_generator import (
    COMMON_OPERATIONS,
    CodeGenerator,
    escape_unprintable,
    render_template,
)
from purelr.export.level_matching import AMBIGUOUS_SUBSTRINGS, LevelTables
from purelr.export.model_spec import ModelSpec, Program, Summand
from purelr.formula.expressions import COMPARISONS, FUNCTIONS

# A longer run of simple terms becomes a loop over a table. An optimizing compiler takes minutes for
# many thousands of statements, and almost no time for a table.
MAX_UNROLLED_TERMS = 100

USAGE = """
predict_proba writes {return_value}, and returns 0. predict returns the
class index: {classes}.
Both return -1 for an invalid row. Pass a missing value as NAN or NULL. Levels are UTF-8.
Link with -lm, and do not use -ffast-math.
"""

INVALID_LEVEL = -1  # as in `templates/scorer.c`

LOOP_TEMPLATE = """\
{{
    static const struct {{ double coefficient; long column; int level; }} terms[] = {{
{entries}
    }};
    for (long j = 0; j < {term_count}; j++) z[{score_index}] += terms[j].coefficient * {term_value};
}}"""


class CGenerator(CodeGenerator):
    """Generates C. A row is two arrays: `numbers`, and `level_indices` for categorical columns."""

    operations: ClassVar = {
        **COMMON_OPERATIONS,
        **{function: f"{function}({{0}})" for function in FUNCTIONS},
        # Without the cast, dividing one comparison by another would be an integer division.
        **{operator: f"(double)({{0}} {operator} {{1}})" for operator in COMPARISONS},
        "abs": "fabs({0})",
        "^": "pow({0}, {1})",
        "check_finite": "check_finite({0}, &is_valid)",
    }

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        # The array `numbers` has every numeric feature, used or not, and then the offset.
        self.numeric_columns = [
            name for name in spec.model.encoder.features if name not in spec.levels
        ]
        if spec.offset_column is not None:
            self.numeric_columns.append(spec.offset_column)
        self._array_indices = {
            **{name: index for index, name in enumerate(self.numeric_columns)},
            **{name: index for index, name in enumerate(spec.levels)},
        }

    def format_column(self, name: str) -> str:
        return f"numbers[{self._array_indices[name]}]"

    def format_indicator(self, name: str, level_index: int) -> str:
        return f"(level_indices[{self._array_indices[name]}] == {level_index})"

    def format_comment(self, text: str) -> str:
        return f"/* {_escape_comment(text)} */"

    def format_additions(self, score_index: int, summands: list[Summand]) -> list[str]:
        """Return the code that adds `summands` to z[score_index], with loops for long runs."""
        lines = []
        for term_value, group in groupby(summands, key=_format_loop_term_value):
            run = list(group)
            if term_value is None or len(run) <= MAX_UNROLLED_TERMS:
                lines += super().format_additions(score_index, run)
                continue
            loop = LOOP_TEMPLATE.format(
                entries="\n".join(map(self._format_table_entry, run)),
                term_count=len(run),
                score_index=score_index,
                term_value=term_value,
            )
            lines += loop.split("\n")
        return lines

    def _format_table_entry(self, summand: Summand) -> str:
        """Return the line of LOOP_TEMPLATE's table for the single-factor `summand`."""
        (factor,) = summand.factors
        array_index = self._array_indices[factor.expression.tokens[0]]
        fields = f"{summand.coefficient!r}, {array_index}, {factor.level or 0}"
        return f"        {{{fields}}},  {self.format_comment(summand.name)}"


def _format_loop_term_value(summand: Summand) -> str | None:
    """Return LOOP_TEMPLATE's `term_value` if `summand` is one column or one level, or else None."""
    if len(summand.factors) != 1:
        return None
    (factor,) = summand.factors
    if factor.column is None:
        return None
    if factor.level is None:
        return "numbers[terms[j].column]"
    return "(level_indices[terms[j].column] == terms[j].level)"


def generate_program(spec: ModelSpec) -> Program:
    """Return the C source file for `spec`."""
    generator = CGenerator(spec)
    counts = [
        f"SCORE_COUNT = {len(spec.score_summands)}",
        f"NUMERIC_COUNT = {len(generator.numeric_columns)}",
        f"CATEGORICAL_COUNT = {len(spec.levels)}",
    ]
    logit_threshold = repr(spec.logit_threshold).replace("inf", "INFINITY")
    fill_values = spec.numeric_fill_values
    fill_entries = [
        f"{{{column_index}, {fill_values[column]!r}}},"
        for column_index, column in enumerate(generator.numeric_columns)
        if column in fill_values
    ]
    level_tables = [spec.build_level_tables(column) for column in spec.levels]
    reserved_entries = [
        f"{{{column_index}, {number!r}}},"
        for column_index, tables in enumerate(level_tables)
        for number in tables.reserved_numbers
    ]
    substrings = AMBIGUOUS_SUBSTRINGS if spec.uses_baseline else []
    source_code = render_template(
        "scorer.c",
        header=_format_header(spec, generator.numeric_columns),
        counts=[f"enum {{ {', '.join(counts)} }};"],
        LOGIT_THRESHOLD=[f"static const double LOGIT_THRESHOLD = {logit_threshold};"],
        USES_BASELINE=[f"enum {{ USES_BASELINE = {int(spec.uses_baseline)} }};"],
        missing_codes=[f"{{0, {code!r}}}," for code in spec.missing_codes],
        fill_values=fill_entries,
        reserved_numbers=reserved_entries,
        aliases=_format_alias_entries(level_tables),
        ambiguous_substrings=[f"{_format_string_literal(text)}," for text in substrings],
        statements=generator.format_score_statements(),
    )
    return Program(source_code, notes=[])


def _format_alias_entries(level_tables: list[LevelTables]) -> list[str]:
    """Return the lines of the table LEVEL_ALIASES, given the `level_tables` of each column."""
    entries = []
    for ignores_case in (False, True):
        for column_index, tables in enumerate(level_tables):
            aliases = tables.lowercase_aliases if ignores_case else tables.aliases
            for alias, level_index in aliases.items():
                level = INVALID_LEVEL if level_index is None else level_index
                text = _format_string_literal(alias)
                entries.append(f"{{{column_index}, {text}, {level}, {int(ignores_case)}}},")
    return entries


def _format_header(spec: ModelSpec, numeric_columns: list[str]) -> list[str]:
    """Return the header comment for `spec`, whose array `numbers` holds `numeric_columns`."""
    classes = ", ".join(f'{k} for "{label}"' for k, label in enumerate(spec.model.classes))
    usage = USAGE.format(return_value=spec.describe_return_value(), classes=classes)
    column_lines = [
        f'{array_name}[{index}] is "{column}": {spec.describe_column(column)}'
        for array_name, columns in [("numbers", numeric_columns), ("levels", list(spec.levels))]
        for index, column in enumerate(columns)
    ]
    lines = spec.format_header(usage, column_lines=column_lines)
    comment_lines = [f" * {_escape_comment(line)}".rstrip() for line in lines]
    return ["/*", *comment_lines, " */"]


def _escape_comment(text: str) -> str:
    r"""Return `text` escaped so that it cannot open or close a comment, or continue a line.

    >>> print(_escape_comment("a*/b /* ??/"))
    a*\/b /\* ?\?/
    """
    # Insert a backslash into each "*/", each "/*", and each "??", which could start a trigraph.
    escaped = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0>\\", escape_unprintable(text))
    if escaped.rstrip().endswith("\\"):
        escaped += "."
    return escaped


def _format_string_literal(text: str) -> str:
    r"""Return `text` as a C string literal in ASCII. "?" is escaped to prevent trigraphs.

    >>> print(_format_string_literal('é "??/"'))
    "\303\251 \"\?\?/\""
    """
    escaped = re.sub(r'["\\?]', r"\\\g<0>", text)
    characters = [
        chr(byte) if ord(" ") <= byte <= ord("~") else f"\\{byte:03o}"
        for byte in escaped.encode(errors="surrogatepass")
    ]
    return '"' + "".join(characters) + '"'
