"""Construction of an `Encoder` from parsed training cells: levels, classes, terms and format."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from typing import Any

from purelr.errors import InputError, format_name_list, quote_value
from purelr.options.definitions import Options
from purelr.preprocessing.cell_parsing import ParsedCells
from purelr.preprocessing.contrasts import make_terms
from purelr.preprocessing.encoder import BOOLEAN_LEVELS, Encoder
from purelr.preprocessing.levels import LevelLookup, group_classes, group_levels, sort_levels
from purelr.readers.normalization import BOOLEAN_VALUES, casefold_text, format_cell
from purelr.readers.number_parsing import DECIMAL_SEPARATORS, NUMBER_PATTERN

# A nonstandard ASCII number has the other decimal separator or one of these characters: an
# apostrophe or a space between thousands, the "r" of "true", or the "s" of "false".
NONSTANDARD_NUMBER_CHARACTERS = "' rRsS"


def fit_encoder(cells: ParsedCells, raw_cells: ParsedCells, options: Options) -> Encoder:
    """Return the encoder that `options` specifies for `cells`, the complete training rows.

    `raw_cells` has all the rows with their original text, and determines the format metadata.
    """
    table = cells.table
    roles = cells.roles
    formula = roles.formula
    baselines = {table.find_column(name): level for name, level in (options.baseline or {}).items()}
    features: dict[str, list[str] | None] = {}
    for name, j in roles.features.items():
        if j in cells.numeric_columns:
            features[name] = None
        else:
            features[name] = _fit_levels(cells, j, baselines.get(j), options)
    has_intercept = options.intercept and (formula is None or formula.intercept)
    effects = None if formula is None else formula.effects
    term_names, terms = make_terms(effects, features, has_intercept)
    return Encoder(
        classes=_fit_classes(cells, baselines.get(roles.by_role["label"]), options),
        roles=get_role_names(cells),
        features=features,
        term_names=term_names,
        terms=terms,
        offsets=[] if formula is None else formula.offsets,
        intercept=has_intercept,
        formula=options.formula,
        dot_columns=list(roles.dot_columns),
        omitted_terms=[],
        # The first column of a LIBSVM table is the label, which has no index.
        table_columns=table.names[1:] if table.is_libsvm else table.names,
        had_column_names=table.has_names,
        missing_tokens=None if options.missing is None else list(options.missing),
        level_aliases=find_level_aliases(raw_cells, features),
        format_deviations=list_format_deviations(raw_cells, options),
        decimal=get_decimal_name(raw_cells),
        is_decimal_explicit=cells.number_format.is_explicit,
        is_zero_based=table.is_libsvm and table.has_column("0"),
        casefold_codes=False,
    )


def get_role_names(cells: ParsedCells) -> dict[str, str | None]:
    """Return the column name for each role in `cells`. Of the arrays, only y can have a name."""
    table = cells.table
    role_names = {role: table.get_column_name(j) for role, j in cells.roles.by_role.items()}
    label_name = table.label_array_name
    if label_name is not None:
        used_names = [*cells.roles.features, *filter(None, role_names.values())]
        if casefold_text(label_name) not in map(casefold_text, used_names):
            role_names["label"] = label_name
    return role_names


def _fit_levels(cells: ParsedCells, j: int, baseline: object, options: Options) -> list[str]:
    """Return the levels of the feature in column `j`, with `baseline` first if it is not None."""
    groups = group_levels(cells.value_counts[j])
    levels = sort_levels(groups, cells.table.categories.get(j, ()), cells.number_format)
    is_constant_boolean = len(levels) == 1 and casefold_text(str(levels[0])) in BOOLEAN_VALUES
    if is_constant_boolean and options.has_penalty:
        # A rare boolean is often constant in one sample. A penalty gives it the coefficient 0, as
        # it does a constant number, so the model can accept both values.
        return list(BOOLEAN_LEVELS)
    return _move_baseline_first(cells, j, list(map(format_cell, levels)), baseline)


def _fit_classes(cells: ParsedCells, baseline: object, options: Options) -> list[object]:
    """Return the classes, with `baseline` first and, of two classes, `options.positive` last."""
    number_format = cells.number_format
    j = cells.roles.by_role["label"]
    positive = options.positive
    has_count_label = j in cells.numeric_columns
    if has_count_label:
        if positive is not None and number_format.canonicalize_cell(positive) != 1:
            raise InputError(
                "with counts of successes, the positive class is a success, so positive must be "
                f"1, got {positive!r}."
            )
        return [0, 1]

    groups = group_classes(cells.value_counts[j], number_format, options.multiclass)
    classes = sort_levels(groups, cells.table.categories.get(j, ()), number_format)
    is_order_explicit = positive is not None or baseline is not None or bool(options.classes)
    if j in cells.table.unordered_columns and len(classes) == 2 and not is_order_explicit:
        _check_sorted_classes(cells, j, classes, sort_levels(groups, (), number_format))
    if cells.table.source is not None:  # Labels from Python objects keep their original types.
        classes = list(map(number_format.parse_label, classes))
    classes = _move_baseline_first(cells, j, classes, baseline)
    if positive is None or len(classes) != 2:
        return classes
    positive_index = _find_level_index(cells, j, classes, positive, "the positive class")
    if positive_index == 1:
        return classes
    if baseline is not None:
        raise cells.table.make_cell_error(
            j, f"the positive class cannot also be the baseline, got {quote_value(positive)}."
        )
    return classes[::-1]


def _check_sorted_classes(
    cells: ParsedCells, j: int, classes: list[Any], sorted_classes: list[Any]
) -> None:
    """Raise InputError if `classes`, the unordered categories of column `j`, are not sorted.

    Converters such as polars' `to_pandas` list the categories in order of first occurrence, so the
    first row would determine the positive class.
    """
    if classes != sorted_classes:
        raise cells.table.make_cell_error(
            j,
            f"the categories {format_name_list(classes)} are neither ordered nor sorted, so either "
            "may be the positive class. Specify it.",
            suggestions=[{"positive": label} for label in reversed(sorted_classes)],
        )


def _move_baseline_first(
    cells: ParsedCells, j: int, levels: list[Any], baseline: object
) -> list[Any]:
    """Return the `levels` of column `j`, with `baseline` first if it is not None."""
    if baseline is None:
        return levels
    index = _find_level_index(cells, j, levels, baseline, "the baseline")
    return [levels[index], *levels[:index], *levels[index + 1 :]]


def _find_level_index(
    cells: ParsedCells, j: int, levels: list[Any], value: object, description: str
) -> int:
    """Return the index of `value` in `levels`, or raise an error that starts with `description`."""
    index = LevelLookup(levels, cells.number_format, casefold_codes=True).find_index(value)
    if index is None:
        noun = "labels" if j == cells.roles.by_role["label"] else "levels"
        raise cells.table.make_cell_error(
            j,
            f"{description} {quote_value(value)} is not among the {noun} "
            f"{format_name_list(levels)}.",
        )
    return index


def get_decimal_name(cells: ParsedCells) -> str | None:
    """Return "point" or "comma", or None if no separator was set and none occurs in `cells`."""
    separator = cells.number_format.decimal_separator
    is_used = any(separator in cells.batch.get_packed_text(j) for j in cells.numeric_columns)
    if not is_used and not cells.number_format.is_explicit:
        return None
    return next(name for name, character in DECIMAL_SEPARATORS.items() if character == separator)


def find_level_aliases(
    cells: ParsedCells, features: Mapping[str, list[str] | None]
) -> dict[str, dict[str, str]]:
    """Return {column name: {alias: level}} for the text in `cells` that differs from its level.

    `features` has the levels of each column.
    """
    aliases: dict[str, dict[str, str]] = {}
    for name, levels in features.items():
        if not levels:
            continue
        lookup = LevelLookup(levels, cells.number_format, casefold_codes=False)
        value_counts = cells.value_counts[cells.roles.features[name]]
        text_cells = {cell for cell in value_counts if isinstance(cell, str)}
        for cell in sorted(text_cells.difference(levels)):
            index = lookup.find_index(cell)
            if index is not None:
                aliases.setdefault(name, {})[cell] = levels[index]
    return aliases


def list_format_deviations(cells: ParsedCells, options: Options) -> list[str]:
    """Return a phrase for each way in which the file of `cells` differs from plain UTF-8 CSV.

    `options` gives the encoding. The phrases are stored in model files.
    """
    table = cells.table
    if table.delimiter is None:
        return ["it is in LIBSVM's format"] if table.is_libsvm else []
    deviations = []
    if table.display_name.lower().endswith(".gz"):
        deviations.append("it is compressed")
    encoding = options.explicit_values.get("encoding") or "utf-8"
    if not codecs.lookup(encoding).name.startswith(("utf-8", "ascii")):
        deviations.append(f"its encoding is {encoding}")
    if table.delimiter != ",":
        deviations.append(f"its delimiter is {table.delimiter!r}")
    if not table.has_names:
        deviations.append("it has no header")
    if table.notes:
        deviations.append("it starts with a title or comments")
    nonstandard_names = [
        table.names[j] for j in sorted(cells.numeric_columns) if _has_nonstandard_numbers(cells, j)
    ]
    if nonstandard_names:
        name_list = format_name_list(nonstandard_names)
        deviations.append(f"it has thousands separators or other odd numbers in {name_list}")
    return deviations


def _has_nonstandard_numbers(cells: ParsedCells, j: int) -> bool:
    """Return whether column `j` has a number that exported programs cannot parse.

    Examples are 1,234.5, TRUE, and −2 with a Unicode minus sign.
    """
    other_separator = "." if cells.number_format.decimal_separator == "," else ","
    # Searching the packed text for single characters is much faster than matching each cell.
    packed_text = cells.batch.get_packed_text(j)
    characters = other_separator + NONSTANDARD_NUMBER_CHARACTERS
    if packed_text.isascii() and not any(character in packed_text for character in characters):
        return False
    missing_rows = set(cells.missing_rows.get(j, ()))
    column = cells.batch.get_column(j)
    present_cells = {cell for i, cell in enumerate(column) if i not in missing_rows}
    standard_number = re.compile(f" *{NUMBER_PATTERN} *", re.ASCII)
    return any(
        other_separator in cell or not standard_number.fullmatch(cell) for cell in present_cells
    )
