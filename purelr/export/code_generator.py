"""Translates a model's terms to code, escapes user-supplied text, and renders the templates.

Every language shares one traversal of the expression tree, and supplies a table of operations.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import ClassVar

from purelr.export.level_matching import AMBIGUOUS_SUBSTRINGS
from purelr.export.model_spec import ModelSpec, Summand
from purelr.formula.expressions import COMPARISONS, Node
from purelr.preprocessing.design_matrix import BASELINE_INDEX
from purelr.preprocessing.encoder import Factor
from purelr.utils.resources import read_resource

ARITHMETIC_OPERATORS = ("+", "-", "*", "/")
# The format strings that the languages share. {0} and {1} are the code of the operands.
COMMON_OPERATIONS = {
    "number": "{0}",
    "parenthesize": "({0})",
    "negate": "(-{0})",
    **{operator: f"{{0}} {operator} {{1}}" for operator in ARITHMETIC_OPERATORS},
}
# Most operations propagate an infinity or a NaN to z, where it is detected. These can return a
# finite result from one, as in 1/∞ = 0, so their operands are checked first.
NON_PROPAGATING_OPERATIONS = {"/", "^", "exp", "expm1", *COMPARISONS}

# A template line that ends with the comment "@name" is a placeholder.
PLACEHOLDER_PATTERN = r"(?m)^(?P<indent> *).*  (?:#|//|--) @(?P<name>\w+)\n"


class CodeGenerator:
    """The base class that generates the code for the scores of `spec`.

    A subclass defines `format_column`, `format_indicator` and the class attributes.
    """

    # A format string for each function and operator of a formula, for each key of
    # COMMON_OPERATIONS, and for "check_finite", which returns its operand or signals an error.
    operations: ClassVar[dict[str, str]]
    comment_prefix: ClassVar[str]
    statement_terminator: ClassVar[str] = ";"

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    def format_column(self, name: str) -> str:
        """Return the code for the value of the numeric column `name`."""
        raise NotImplementedError

    def format_indicator(self, name: str, level_index: int) -> str:
        """Return code that is 1 if the column `name` has the level `level_index`, and else 0."""
        raise NotImplementedError

    def format_comment(self, text: str) -> str:
        """Return `text` as a single-line comment."""
        return f"{self.comment_prefix} {escape_unprintable(text)}".rstrip()

    def format_operation(self, operation: str, *operands: str) -> str:
        """Return the code that applies `operation` to the code `operands`."""
        return self.operations[operation].format(*operands)

    def format_expression(self, node: Node) -> str:
        """Return the code for `node`. All four languages share a formula's operator precedence."""
        if node.kind == "name":
            return self.format_column(node.tokens[0])
        if node.kind == "number":
            return self.format_operation("number", repr(float(node.tokens[0])))
        if node.kind == "chain":
            return self._format_chain(node)

        operand = node.children[0]
        if node.kind == "brackets":
            return self.format_operation("parenthesize", self.format_expression(operand))
        if node.kind == "sign":
            code = self.format_expression(operand)
            return self.format_operation("negate", code) if node.tokens[0] == "-" else code

        function = node.tokens[0]
        if function == "I":  # A formula's identity function only groups its operand.
            return self._format_grouped(operand)
        return self.format_operation(function, self._format_operand(function, operand))

    def _format_chain(self, node: Node) -> str:
        """Return the code for the chain of binary operators `node`, applied from left to right."""
        first_operand, *other_operands = node.children
        first_operator = node.tokens[0]
        if first_operator == "/":  # A division does propagate a non-finite numerator.
            code = self.format_expression(first_operand)
        else:
            code = self._format_operand(first_operator, first_operand)
        for operator, operand in zip(node.tokens, other_operands):
            code = self.format_operation(operator, code, self._format_operand(operator, operand))
        return code

    def _format_operand(self, operation: str, operand: Node) -> str:
        """Return the code for `operand`, with a finiteness check if `operation` needs one."""
        code = self.format_expression(operand)
        is_computed = bool(operand.children)  # Columns and literals are known to be finite.
        if is_computed and operation in NON_PROPAGATING_OPERATIONS:
            return self.format_operation("check_finite", code)
        return code

    def _format_grouped(self, node: Node) -> str:
        """Return the code for `node`, in parentheses if it needs them to be a single operand."""
        code = self.format_expression(node)
        if node.kind == "chain" and node.tokens[0] in ARITHMETIC_OPERATORS:
            return self.format_operation("parenthesize", code)
        return code

    def format_summand(self, summand: Summand) -> str:
        """Return the code for the product `summand`, multiplied in the same order as `predict`."""
        operands = [repr(summand.coefficient)]
        numeric_nodes = [factor.expression for factor in summand.factors if factor.level is None]
        if len(numeric_nodes) == 1:
            operands.append(self._format_grouped(numeric_nodes[0]))
        elif numeric_nodes:
            operators = ("*",) * (len(numeric_nodes) - 1)
            operands.append(self._format_grouped(Node("chain", operators, tuple(numeric_nodes))))
        for factor in summand.factors:
            if factor.level is not None:
                operands.append(self._format_level_test(factor, factor.level))
        return " * ".join(operands)

    def _format_level_test(self, factor: Factor, level_index: int) -> str:
        """Return code that is 1 if `factor` has the level `level_index`, and otherwise 0."""
        if factor.column is not None:
            return self.format_indicator(factor.column, level_index)
        # The factor is a comparison, whose level 0 is false and whose level 1 is true.
        comparison = self.format_expression(factor.expression)
        return comparison if level_index == 1 else f"(1.0 - {comparison})"

    def format_score_statements(self) -> list[str]:
        """Return the statements that accumulate every score in the array `z`."""
        model = self.spec.model
        lines = []
        for score_index, summands in enumerate(self.spec.score_summands):
            if model.is_multiclass:
                lines.append(self.format_comment(f"Class {model.classes[score_index]}"))
            lines += self.format_additions(score_index, summands)
        return lines

    def format_additions(self, score_index: int, summands: list[Summand]) -> list[str]:
        """Return a commented statement for each of `summands`, which adds it to z[score_index]."""
        lines = []
        for summand in summands:
            statement = f"z[{score_index}] += {self.format_summand(summand)}"
            comment = self.format_comment(summand.name)
            lines.append(f"{statement}{self.statement_terminator}  {comment}")
        return lines


class ScriptGenerator(CodeGenerator):
    """The base class for Python and JavaScript.

    In the generated code, `x` is the validated row. It maps each column's name to a number or to
    the name of a level.
    """

    declaration_format: ClassVar[str]  # declares a constant, given its name and its value
    key_format: ClassVar[str]  # a key in a mapping literal, given a string literal
    set_format: ClassVar[str]  # a set, given a list literal
    null_literal: ClassVar[str]
    boolean_strings: ClassVar[tuple[str, str]]  # false and true, converted to strings

    def format_column(self, name: str) -> str:
        return f"x[{format_string_literal(name)}]"

    def format_indicator(self, name: str, level_index: int) -> str:
        level = format_string_literal(self.spec.levels[name][level_index])
        return f"({self.format_column(name)} == {level})"

    def render_script(
        self, template_name: str, header_lines: list[str], constants: Mapping[str, str]
    ) -> str:
        """Return the template `template_name`, rendered for the model.

        `constants` maps the name of each language-specific constant to the code for its value.
        """
        spec = self.spec
        fill_values = {name: repr(value) for name, value in spec.numeric_fill_values.items()}
        substrings = AMBIGUOUS_SUBSTRINGS if spec.uses_baseline else []
        all_constants = {
            "NUMERIC_COLUMNS": format_string_list(spec.numeric_columns),
            "UNUSED_COLUMNS": self.set_format.format(format_string_list(spec.unused_columns)),
            **self._format_level_constants(),
            "AMBIGUOUS_SUBSTRINGS": format_string_list(substrings),
            "FILL_VALUES": self._format_table(fill_values),
            "MISSING_TOKENS": format_string_list(spec.missing_tokens),
            "MISSING_CODES": repr(spec.missing_codes),
            "DECIMAL_SEPARATOR": format_string_literal(spec.decimal_separator),
            **constants,
        }
        declarations = {
            name: [self.declaration_format.format(name, value)]
            for name, value in all_constants.items()
        }
        return render_template(
            template_name,
            header=map(self.format_comment, header_lines),
            statements=self.format_score_statements(),
            **declarations,
        )

    def _format_level_constants(self) -> dict[str, str]:
        """Return the code for each constant that holds a part of the columns' `LevelTables`."""
        levels = {}
        lowercase_levels = {}
        baselines = {}
        for column, level_names in self.spec.levels.items():
            tables = self.spec.build_level_tables(column, self.boolean_strings)
            levels[column] = self._format_aliases(tables.aliases, level_names)
            lowercase_levels[column] = self._format_aliases(tables.lowercase_aliases, level_names)
            if self.spec.uses_baseline:
                baseline = format_string_literal(level_names[BASELINE_INDEX])
                baselines[column] = format_list_literal([baseline, repr(tables.reserved_numbers)])
        return {
            "LEVELS": self._format_table(levels),
            "LOWERCASE_LEVELS": self._format_table(lowercase_levels),
            "BASELINES": self._format_table(baselines),
        }

    def _format_aliases(self, aliases: Mapping[str, int | None], level_names: list[str]) -> str:
        """Return a mapping literal from each of `aliases` to its item of `level_names`, or null."""
        entries = []
        for alias, index in aliases.items():
            level = (
                self.null_literal if index is None else format_string_literal(level_names[index])
            )
            entries.append(self._format_entry(alias, level))
        return "{" + ", ".join(entries) + "}"

    def _format_table(self, code_by_column: Mapping[str, str]) -> str:
        """Return `code_by_column` as a mapping literal with one line for each column."""
        lines = [f"\n    {self._format_entry(*item)}," for item in code_by_column.items()]
        return "{" + "".join(lines) + "\n}" if lines else "{}"

    def _format_entry(self, key: str, value_code: str) -> str:
        """Return the entry of a mapping literal that maps `key` to `value_code`."""
        return f"{self.key_format.format(format_string_literal(key))}: {value_code}"


def render_template(template_name: str, **replacements: Iterable[str]) -> str:
    """Return the file `template_name` in `templates/`, with its placeholders replaced.

    A placeholder is a line of sample code that ends with the comment "@name". It is replaced by
    the lines in `replacements[name]`, at the same indentation. There is only one pass, so
    user-supplied text is never interpreted as a placeholder.
    """

    def replace_placeholder(match: re.Match[str]) -> str:
        return "".join(f"{match['indent']}{line}\n" for line in replacements[match["name"]])

    template = read_resource("templates", template_name, directory="export").decode()
    return re.sub(PLACEHOLDER_PATTERN, replace_placeholder, template.replace("\r\n", "\n"))


def escape_unprintable(text: str) -> str:
    r"""Return `text` with an escape for each character that could end a line or hide other text.

    >>> print(escape_unprintable("größe\n\u202e"))
    größe\u000a\u202e
    """
    if text.isprintable():
        return text
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    """Return `character`, or its Unicode escape if it is unprintable."""
    code_point = ord(character)
    # Above U+FFFF, Python and JavaScript have different escapes, and no character ends a line.
    if character.isprintable() or code_point > 0xFFFF:
        return character
    return f"\\u{code_point:04x}"


def format_string_literal(text: str) -> str:
    """Return `text` as a string literal that is valid in both Python and JavaScript."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escape_unprintable(escaped)}"'


def format_list_literal(items: Iterable[str]) -> str:
    """Return a Python or JavaScript list literal, given the code for its `items`."""
    return f"[{', '.join(items)}]"


def format_string_list(texts: Iterable[str]) -> str:
    """Return `texts` as a Python or JavaScript list of string literals."""
    return format_list_literal(map(format_string_literal, texts))
