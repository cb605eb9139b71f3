"""Exports a model as a JavaScript (ES) module."""

from __future__ import annotations

from typing import Any, ClassVar

from purelr.export.code_generator import (
    COMMON_OPERATIONS,
    ScriptGenerator,
    format_list_literal,
    format_string_literal,
)
from purelr.export.model_spec import ModelSpec, Program
from purelr.formula.expressions import COMPARISONS, FUNCTIONS

# A larger class label would lose digits as a JavaScript number, so it is exported as a string.
MAX_EXACT_INTEGER = 2**53

USAGE = """
predictProba(row) returns {return_value}, and predict(row) the class.
A row is an object with the columns below, with null for a missing value. An invalid row throws
an Error.
"""


class JavaScriptGenerator(ScriptGenerator):
    """Generates JavaScript. `templates/scorer.mjs` defines `checkFinite`."""

    comment_prefix = "//"
    declaration_format = "const {} = {};"
    key_format = "[{}]"  # Unless it is a computed key, "__proto__" sets the object's prototype.
    set_format = "new Set({})"
    null_literal = "null"
    boolean_strings = ("false", "true")
    operations: ClassVar = {
        **COMMON_OPERATIONS,
        **{function: f"Math.{function}({{0}})" for function in FUNCTIONS},
        **{operator: f"Number({{0}} {operator} {{1}})" for operator in COMPARISONS},
        "^": "Math.pow({0}, {1})",
        "check_finite": "checkFinite({0})",
    }


def generate_program(spec: ModelSpec) -> Program:
    """Return the JavaScript module for `spec`."""
    header_lines = spec.format_header(spec.format_script_usage(USAGE))
    first_index = spec.first_libsvm_index
    constants = {
        "CLASSES": format_list_literal(map(_format_class_literal, spec.model.classes)),
        "LOGIT_THRESHOLD": repr(spec.logit_threshold).replace("inf", "Infinity"),
        "FIRST_LIBSVM_INDEX": "null" if first_index is None else str(first_index),
    }
    source_code = JavaScriptGenerator(spec).render_script("scorer.mjs", header_lines, constants)
    # These sequences would end or corrupt an inline <script> element. They occur only in
    # user-supplied text, which is in strings and comments, where a backslash is harmless.
    source_code = source_code.replace("</", "<\\/").replace("<!", "<\\!")
    return Program(source_code, notes=[])


def _format_class_literal(label: Any) -> str:
    """Return the class `label` as a boolean or an exact number if it is one, or else a string."""
    if type(label) in (bool, int, float) and abs(label) <= MAX_EXACT_INTEGER:
        return str(label).lower()
    return format_string_literal(str(label))
