"""Exports a model as a Python module that is also a script. It runs on MicroPython too."""

from __future__ import annotations

import math
from typing import ClassVar

from purelr.export.code_generator import (
    COMMON_OPERATIONS,
    ScriptGenerator,
    format_list_literal,
    format_string_list,
    format_string_literal,
)
from purelr.export.model_spec import ModelSpec, Program
from purelr.formula.expressions import COMPARISONS, FUNCTIONS
from purelr.readers.csv_reader import escape_csv_cell

USAGE = """
predict_proba(row) returns {return_value}, and predict(row) the class.
A row is a dict of the columns below, with None for a missing value. An invalid row raises
ValueError. As a script, this reads plain CSV from stdin and writes predictions.
"""


class PythonGenerator(ScriptGenerator):
    """Generates Python. `templates/scorer.py` defines `_log1p` and `_check_finite`."""

    comment_prefix = "#"
    statement_terminator = ""
    declaration_format = "{} = {}"
    key_format = "{}"
    set_format = "set({})"
    null_literal = "None"
    boolean_strings = ("False", "True")
    operations: ClassVar = {
        **COMMON_OPERATIONS,
        **{function: f"math.{function}({{0}})" for function in FUNCTIONS},
        **{operator: f"float({{0}} {operator} {{1}})" for operator in COMPARISONS},
        "abs": "abs({0})",
        "log1p": "_log1p({0})",
        "^": "math.pow({0}, {1})",
        "check_finite": "_check_finite({0})",
    }


def generate_program(spec: ModelSpec) -> Program:
    """Return the Python module for `spec`."""
    classes = spec.model.classes
    notes = spec.describe_format_deviations(
        "The script reads only plain CSV, so convert such a file first."
    )
    header_lines = spec.format_header(spec.format_script_usage(USAGE), notes)
    constants = {
        "CLASSES": format_list_literal(map(_format_class_literal, classes)),
        "LOGIT_THRESHOLD": _format_float_literal(spec.logit_threshold),
        "FIRST_LIBSVM_INDEX": repr(spec.first_libsvm_index),
        "CSV_HEADER": format_string_list(map(escape_csv_cell, spec.output_columns)),
        "CSV_CLASSES": format_string_list(escape_csv_cell(str(label)) for label in classes),
    }
    source_code = PythonGenerator(spec).render_script("scorer.py", header_lines, constants)
    return Program(source_code, notes)


def _format_float_literal(value: float) -> str:
    """Return the Python code for `value`, which may be infinite."""
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def _format_class_literal(label: object) -> str:
    """Return the class `label` as a boolean or a finite number if it is one, or else a string."""
    is_finite_float = type(label) is float and math.isfinite(label)
    if is_finite_float or type(label) in (bool, int):
        return str(label)
    return format_string_literal(str(label))
