"""`export`: writes a model as one source file that makes predictions without purelr.

Read `model_spec.py` first, and then `python.py`.

    model_spec                  the language-independent description of an exported model
    level_matching              the tables that map a categorical cell to a level
    code_generator              translates terms to code, escapes text, and renders templates
    python, javascript, c, sql  each language's operations and its `generate_program`
    sql_cells                   the SQL that reads a cell as a number or a level
    templates/                  the code that is the same for every model, in each language
"""

from __future__ import annotations

import os
from collections.abc import Callable

from purelr.errors import InputError
from purelr.export import c, javascript, python, sql
from purelr.export.model_spec import ModelSpec, Program, build_model_spec
from purelr.model.fitted_model import FittedModel
from purelr.options.definitions import Options
from purelr.stats.metrics import predict_class_indices
from purelr.utils.atomic_write import open_atomic

GENERATORS: dict[str, Callable[[ModelSpec], Program]] = {
    ".py": python.generate_program,
    ".js": javascript.generate_program,
    ".mjs": javascript.generate_program,  # Older versions of Node need this outside a package.
    ".c": c.generate_program,
    ".sql": sql.generate_program,
}


def get_generator(path: str | os.PathLike[str]) -> Callable[[ModelSpec], Program]:
    """Return the generator for the suffix of `path`. Raises InputError if there is none."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in GENERATORS:
        raise InputError(
            f"{os.fspath(path)}: the file suffix must select an export language. "
            f"Use one of {', '.join(GENERATORS)}."
        )
    return GENERATORS[suffix]


def export_model(
    model: FittedModel, path: str | os.PathLike[str], threshold: float | None = None
) -> list[str]:
    """Write `model` to `path` as a program, and return notes on the program's limitations.

    The suffix of `path` selects the language. `threshold` overrides the model's, unless it is None.
    Raises InputError if the suffix or `threshold` is invalid, or if the language cannot express the
    model.
    """
    generate_program = get_generator(path)
    options = model.merge_options(Options("predict", threshold=threshold))
    # This raises the error of `predict` if a multiclass model is given a threshold.
    predict_class_indices([[] for _ in model.theta], options.threshold)
    program = generate_program(build_model_spec(model, options))
    with open_atomic(path) as file:
        file.write(program.source_code)
    return program.notes
