"""Heuristic checks for data that parses correctly but is probably not what the user intends.

Features may be identifiers, dates or numeric codes, the label may have a third class, and a row
may be a repeated header or a line of units. Each of these would give a plausible but wrong fit, so
it is reported instead, along with the options that resolve it.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from purelr.errors import InputError, Suggestion, format_name_list, quote_value
from purelr.linalg.columns import get_stored_values, to_dense
from purelr.options.definitions import Options
from purelr.options.penalty_suggestion import suggest_l2_penalty
from purelr.preprocessing.cell_parsing import (
    CATEGORICAL,
    IGNORE,
    MAX_LOW_CARDINALITY,
    CellProblem,
    ParsedCells,
    is_rare,
)
from purelr.preprocessing.levels import AliasGroup, group_classes, group_levels
from purelr.readers.normalization import casefold_text, format_cell
from purelr.readers.table import CELL_SEPARATOR, format_row_location
from purelr.solver import get_max_unpenalized_terms

MAX_LEVELS = 1000  # A column with more is treated as identifiers, unless declared categorical.
MAX_CLASSES = 1000  # Every row needs a score for every class.
# Below these sizes, distinct values are too likely to arise by chance to indicate identifiers.
MIN_MOSTLY_UNIQUE_VALUES = 10
MIN_ALL_UNIQUE_VALUES = 5

DATE_PATTERN = (
    r"(?i)(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"  # 2020-01-31 or 31/1/20
    r"|\d\d?[- ][a-z]{3,9}[- ,]+\d\d(\d\d)?"  # 31 Jan 2020
    r"|[a-z]{3,9} \d\d?,? \d{4})"  # January 31, 2020
    r"([ T].*)?"  # An optional time.
)
# This does not match names such as "lipid" or "Identity".
IDENTIFIER_NAME_PATTERN = (
    r"(?i:(^|[\W_])(id|uuid|identifier)($|[\W_])|^index$)"  # id, ID_code or index
    r"|[a-z](Id|ID)$|^(id|Id|ID)[A-Z][a-z]"  # PassengerId or IdNumber
    r"|(?i:^(case|client|customer|member|passenger|patient|person|row|subject|user)id$)"
)
# A cell such as 007, in a column's packed text with a separator before it.
ZERO_PADDED_CELL_PATTERN = r"\x000\d+ *(?:\0|$)"
DECLARE_NUMERIC_TEXT = "If they are measurements, declare the column numeric."
DECLARE_CATEGORICAL_TEXT = "If they are categories, declare the column categorical."


def find_suspicious_columns(
    cells: ParsedCells, complete_cells: ParsedCells, options: Options
) -> list[CellProblem]:
    """Return the problems that the heuristics find in the training `cells` under `options`.

    `complete_cells` has the rows without missing values, which are the ones that would be fitted.
    Features that already have a problem in `cells.problems` are skipped.
    """
    invalid_columns = {problem.column for problem in cells.problems}
    problems = []
    for name, j in cells.roles.features.items():
        if j not in invalid_columns:
            problem = _diagnose_feature(cells, name, j, options)
            if problem is not None:
                problems.append(problem)
    if cells.roles.by_role["label"] in complete_cells.value_counts:
        problem = _diagnose_label(complete_cells, options)
        if problem is not None:
            problems.append(problem)
    if "cluster" in cells.roles.by_role:
        problem = _diagnose_clusters(cells)
        if problem is not None:
            problems.append(problem)

    # Fixing a problem can change which rows are complete, so then the levels of all rows count.
    invalid_columns.update(problem.column for problem in problems)
    counted_cells = complete_cells if options.drop_missing and not invalid_columns else cells
    problems.extend(_find_term_limit_problems(counted_cells, invalid_columns, options))
    return problems


def _is_high_cardinality(distinct_count: int, row_count: float) -> bool:
    """Return whether `distinct_count` values in `row_count` rows look like identifiers."""
    is_mostly_unique = distinct_count >= max(MIN_MOSTLY_UNIQUE_VALUES, (row_count + 1) / 2)
    is_all_unique = distinct_count == row_count and distinct_count >= MIN_ALL_UNIQUE_VALUES
    return distinct_count > MAX_LEVELS or is_mostly_unique or is_all_unique


def _find_line_number(cells: ParsedCells, j: int, cell: object) -> int:
    """Return the line number of the first occurrence of `cell` in column `j`."""
    return cells.batch.line_numbers[cells.batch.get_column(j).index(cell)]


# The limit on the number of terms


def _get_term_limit(cells: ParsedCells, options: Options) -> float:
    """Return the maximum number of terms for `cells` and `options`, which may be infinite."""
    if not options.enforces_term_limit:
        return math.inf
    class_count = 2
    if options.multiclass:
        label_counts = cells.value_counts.get(cells.roles.by_role["label"], {})
        class_count = len(group_classes(label_counts, cells.number_format, multiclass=True))
    return get_max_unpenalized_terms(class_count)


def _find_term_limit_problems(
    cells: ParsedCells, invalid_columns: set[int], options: Options
) -> Iterator[CellProblem]:
    """Yield a problem for each categorical feature that exceeds the term limit, largest first.

    Levels of different columns may be redundant, so `drop_redundant` can bring the total within
    the limit. The levels of a single column never are.
    """
    term_limit = _get_term_limit(cells, options)
    features = set(cells.roles.features.values()) - invalid_columns
    term_counts = {
        j: len(group_levels(cells.value_counts[j])) - 1
        for j in features & cells.value_counts.keys()
    }
    numeric_term_count = len(features) - len(term_counts)
    categorical_capacity = term_limit - numeric_term_count
    categorical_term_count = sum(term_counts.values())
    for j in sorted(term_counts, key=term_counts.__getitem__, reverse=True):
        # If the capacity is negative, ignoring categorical features would not be enough.
        exceeds_capacity = 0 <= categorical_capacity < categorical_term_count
        if term_counts[j] > term_limit or (exceeds_capacity and not options.drop_redundant):
            categorical_term_count -= term_counts[j]
            yield CellProblem(
                column=j,
                line_number=None,
                message=(
                    f"its {term_counts[j] + 1:,} levels are too many: an unpenalized fit can have "
                    f"at most {term_limit:,} terms."
                ),
                column_fix=IGNORE,
                alternatives=_suggest_penalty(cells, options),
            )


def _suggest_penalty(cells: ParsedCells, options: Options) -> list[Suggestion]:
    """Return the suggestion of an L2 penalty for `cells`, unless `options` fit nothing."""
    if not options.estimates_coefficients:
        return []
    penalty = suggest_l2_penalty(options, needs_weight_type="weight" in cells.roles.by_role)
    return [{**penalty, **options.suggest_disabling("drop_redundant")}]


# Features


def _diagnose_feature(
    cells: ParsedCells, name: str, j: int, options: Options
) -> CellProblem | None:
    """Return the first problem with the feature `name` in column `j`, or None."""
    if casefold_text(name) == "intercept" and j not in cells.roles.required:
        message = "this name is reserved for the model's intercept. Rename or ignore the column."
        return CellProblem(column=j, line_number=None, message=message, column_fix=IGNORE)
    if j in cells.numeric_columns:
        if j in cells.roles.numeric:
            return None
        problem = _diagnose_numeric_identifiers(cells, name, j)
        return problem or _diagnose_zero_padded_codes(cells, j, options)
    if j not in cells.roles.categorical:
        problem = _diagnose_undeclared_categories(cells, j)
        if problem is not None:
            return problem
    return _diagnose_dot_level(cells, j) if options.missing is None else None


def _count_present_rows(cells: ParsedCells, j: int) -> int:
    """Return the number of rows in which column `j` is not missing."""
    return cells.row_count - len(cells.missing_rows.get(j, ()))


def _diagnose_numeric_identifiers(cells: ParsedCells, name: str, j: int) -> CellProblem | None:
    """Return a problem if both `name` and the numbers in column `j` suggest identifiers."""
    lower_name = name.lower()
    if "id" not in lower_name and lower_name != "index":
        return None  # This usually avoids compiling the pattern.
    if j in cells.roles.requested_features or not re.search(IDENTIFIER_NAME_PATTERN, name):
        return None
    values = to_dense(cells.numeric_columns[j], cells.row_count)
    distinct_count = len({value for value in values if value % 1 == 0})
    present_count = _count_present_rows(cells, j)
    if distinct_count != present_count and not _is_high_cardinality(distinct_count, present_count):
        return None
    message = f"its name and its mostly unique values indicate identifiers. {DECLARE_NUMERIC_TEXT}"
    return CellProblem(column=j, line_number=None, message=message, column_fix=IGNORE)


def _diagnose_zero_padded_codes(cells: ParsedCells, j: int, options: Options) -> CellProblem | None:
    """Return a problem if a number in column `j` has a leading zero, as postal codes do."""
    packed_text = cells.batch.get_packed_text(j)
    if not packed_text:
        return None
    match = re.search(ZERO_PADDED_CELL_PATTERN, CELL_SEPARATOR + packed_text)
    if match is None:
        return None
    cell = match[0].strip(CELL_SEPARATOR)
    code_count = len(set(cells.batch.get_column(j)))
    are_identifiers = _is_high_cardinality(code_count, _count_present_rows(cells, j))
    has_too_many_levels = are_identifiers or code_count > _get_term_limit(cells, options)
    return CellProblem(
        column=j,
        line_number=_find_line_number(cells, j, cell),
        message=(
            f"{quote_value(cell.strip())} has a leading zero, so the values look like codes. "
            f"{DECLARE_NUMERIC_TEXT}"
        ),
        column_fix=IGNORE if has_too_many_levels else CATEGORICAL,
    )


def _diagnose_undeclared_categories(cells: ParsedCells, j: int) -> CellProblem | None:
    """Return a problem if the text in column `j` has dates, identifiers or near-duplicates."""
    levels = group_levels(cells.value_counts[j])
    sampled_names = [format_cell(aliases[0]) for aliases in levels[: MAX_LEVELS + 1]]
    dates = list(filter(_is_date, sampled_names))
    if 2 * len(dates) > len(sampled_names):
        message = (
            f"the values look like dates ({quote_value(dates[0])}), which are not numeric. "
            f"{DECLARE_CATEGORICAL_TEXT}"
        )
        return CellProblem(column=j, line_number=None, message=message, column_fix=IGNORE)

    observation_count: float = sum(cells.value_counts[j].values())
    if _is_high_cardinality(len(levels), observation_count):
        # In aggregated data, each row may have its own level and still represent many observations.
        observation_count = max(observation_count, _estimate_observation_count(cells))
    if _is_high_cardinality(len(levels), observation_count):
        message = (
            f"{len(levels):,} distinct values in {observation_count:,.0f} rows look like "
            f"identifiers. {DECLARE_CATEGORICAL_TEXT}"
        )
        return CellProblem(column=j, line_number=None, message=message, column_fix=IGNORE)
    return _diagnose_near_duplicate_levels(cells, j, levels)


def _is_date(text: str) -> bool:
    # Counting the digits first usually avoids compiling the pattern.
    digit_count = sum(map(str.isdigit, text))
    return digit_count > 2 and re.fullmatch(DATE_PATTERN, text) is not None


def _estimate_observation_count(cells: ParsedCells) -> float:
    """Return the largest total of the weights, trials or failures in `cells`, or 0."""
    totals = []
    for role in ("weight", "trials", "failures"):
        if role in cells.roles.by_role:
            column = cells.numeric_columns.get(cells.roles.by_role[role], ())
            # The comparison also skips NaN.
            totals.append(sum(value for value in get_stored_values(column) if value > 0))
    return max(totals, default=0)


def _diagnose_near_duplicate_levels(
    cells: ParsedCells, j: int, levels: list[AliasGroup]
) -> CellProblem | None:
    """Return a problem if two `levels` are equal as numbers, or are nearly the same text.

    Nearly the same text differs only in case, Unicode width or final punctuation.
    """
    first_name_by_key: dict[float | str, str] = {}
    for aliases in levels:
        name = format_cell(aliases[0])
        normalized_name = unicodedata.normalize("NFKC", name).rstrip(".,;")
        key = cells.number_format.canonicalize_cell(normalized_name)
        first_name = first_name_by_key.setdefault(key, name)
        if first_name == name:
            continue
        noun = "cluster" if j == cells.roles.by_role.get("cluster") else "level"
        # Only a column with a name can be declared categorical.
        has_name = cells.table.get_column_name(j) is not None
        fix = "declare the column categorical to keep them distinct" if has_name else "rename one"
        return CellProblem(
            column=j,
            line_number=_find_line_number(cells, j, aliases[0]),
            message=(
                f"{quote_value(name)} and {quote_value(first_name)} may be one {noun} or two. "
                f"Make them identical, or {fix}."
            ),
            column_fix=CATEGORICAL if has_name else None,
        )
    return None


def _diagnose_clusters(cells: ParsedCells) -> CellProblem | None:
    """Return a problem if two clusters may be one, unless their column is declared categorical."""
    j = cells.roles.by_role["cluster"]
    if j in cells.roles.categorical or j not in cells.value_counts:
        return None
    return _diagnose_near_duplicate_levels(cells, j, group_levels(cells.value_counts[j]))


def _diagnose_dot_level(cells: ParsedCells, j: int) -> CellProblem | None:
    """Return a problem if column `j` has the level ".", the missing value of Stata and SAS."""
    for cell in cells.value_counts[j]:
        if isinstance(cell, str) and cell.strip() == ".":
            return CellProblem(
                column=j,
                line_number=_find_line_number(cells, j, cell),
                message='"." may be a missing value or a level. Specify the missing-value tokens.',
                column_fix=IGNORE,
                missing_tokens=["."],
                alternatives=[{"missing": []}],
            )
    return None


# The label


def _diagnose_label(cells: ParsedCells, options: Options) -> CellProblem | None:
    """Return the first problem with the classes in `cells` under `options`, or None."""
    j = cells.roles.by_role["label"]
    classes = group_classes(cells.value_counts[j], cells.number_format, options.multiclass)
    if options.multiclass and len(classes) > MAX_CLASSES:
        message = f"{len(classes):,} classes exceed the limit of {MAX_CLASSES:,}."
        return CellProblem(column=j, line_number=None, message=message)
    if not options.multiclass and len(classes) > 2:
        return _diagnose_extra_classes(cells, j, classes, options)
    for aliases in classes:
        # Labels such as the versions 3.1 and 3.10 are equal as numbers, but may be distinct.
        is_non_integer = isinstance(cells.number_format.canonicalize_cell(aliases[0]), float)
        if is_non_integer and len(set(map(format_cell, aliases))) > 1:
            message = (
                f"{format_name_list(aliases)} may be one class or several. "
                "Make them identical, or rename them."
            )
            return CellProblem(column=j, line_number=None, message=message)
    # The fix for near-duplicates is to declare the column categorical, which requires a name.
    if cells.table.get_column_name(j) is None or j in cells.roles.categorical:
        return None
    return _diagnose_near_duplicate_levels(cells, j, classes)


def _diagnose_extra_classes(
    cells: ParsedCells, j: int, classes: list[AliasGroup], options: Options
) -> CellProblem:
    """Return the problem of more than two `classes` in the label column `j` of a binary fit.

    The label may contain typos, be multiclass, be a count or a proportion, or be the wrong column.
    """

    def count_rows(aliases: AliasGroup) -> int:
        return sum(cells.value_counts[j][cell] for cell in aliases)

    classes = sorted(classes, key=count_rows, reverse=True)
    class_sizes = list(map(count_rows, classes))
    names = [format_cell(aliases[0]) for aliases in classes]
    values = list(map(cells.number_format.canonicalize_cell, names))
    has_non_integers = any(isinstance(value, float) for value in values)
    may_be_multiclass = not (
        has_non_integers or _is_high_cardinality(len(classes), cells.row_count)
    )

    message = f"{quote_value(names[2])} is a third label, after {format_name_list(names[:2])}"
    message += "." if len(classes) == 3 else f"; there are {len(classes):,} in total."
    line_number = _find_line_number(cells, j, classes[2][0])
    problem = CellProblem(column=j, line_number=line_number, message=message)
    alternatives: list[Suggestion] = []
    if may_be_multiclass and min(class_sizes) > 1 and not _is_binary_only(cells, options):
        alternatives.append({"multiclass": True})
    label_note = _format_inferred_label_note(cells)

    # A few rows with other labels, beside two much more frequent classes, are probably typos.
    extra_row_count = sum(class_sizes[2:])
    if (
        is_rare(extra_row_count, cells.row_count)
        and extra_row_count < class_sizes[1]
        and len(classes) <= MAX_LOW_CARDINALITY
    ):
        return problem._replace(
            message=f"{message} Correct the value if it is a typo.{label_note}",
            missing_tokens=names[2:],
            alternatives=alternatives,
        )

    if may_be_multiclass:
        message += " Correct the value if it is a typo, or enable multiclass."
    numbers = [value for value in values if not isinstance(value, str)]
    if len(numbers) == len(values) and min(numbers) >= 0:
        if not has_non_integers:
            message += " If it counts successes, specify the column of trials or of failures."
        elif max(numbers) <= 1:
            message += " Replace proportions with counts of successes, and specify the trials."
            return problem._replace(message=message)
    return problem._replace(message=message + label_note, alternatives=alternatives)


def _is_binary_only(cells: ParsedCells, options: Options) -> bool:
    """Return whether `options`, or an offset in the formula of `cells`, rules out multiclass."""
    formula = cells.roles.formula
    has_formula_offset = formula is not None and bool(formula.offsets)
    return has_formula_offset or bool(options.list_binary_only_options())


def _format_inferred_label_note(cells: ParsedCells) -> str:
    """Return the text to append to a label error if the label of `cells` was inferred, else "".

    Another label is never offered as a suggestion, because a fit of any column would look valid.
    """
    if not cells.roles.is_label_inferred:
        return ""
    note = " The last column is the default label. If it is not the response, specify the label."
    binary_features = [
        name for name, j in cells.roles.features.items() if len(set(cells.batch.get_column(j))) == 2
    ]
    if binary_features:
        note += f" These columns have two values: {format_name_list(binary_features)}."
    return note


# Rows that are not data


def check_non_data_rows(cells: ParsedCells, is_training: bool) -> None:
    """Raise InputError if a line of a file in `cells` is a repeated header, units or totals.

    The line with the most unparsable cells is a candidate. Training accepts any text as a level,
    so if `is_training` is True, a line that is the only member of its class is a candidate too.
    """
    if not cells.table.source:
        return
    error_counts = Counter(
        problem.line_number for problem in cells.problems if problem.missing_tokens
    )
    candidate_rows = []
    if error_counts:
        worst_line_number, _ = error_counts.most_common(1)[0]
        if worst_line_number is not None:
            candidate_rows.append(cells.batch.line_numbers.index(worst_line_number))
    if is_training:
        candidate_rows.extend(_find_anomalous_label_rows(cells))
    for i in candidate_rows:
        _check_data_row(cells, i, error_count=error_counts[cells.batch.line_numbers[i]])


def _find_anomalous_label_rows(cells: ParsedCells) -> list[int]:
    """Return the first row of each anomalous label in `cells`, if there are only a few."""
    j = cells.roles.by_role["label"]
    if j not in cells.value_counts or j in cells.roles.categorical:
        return []
    anomalous_labels = _find_anomalous_levels(cells, j)
    regular_label_count = len(cells.value_counts[j]) - len(anomalous_labels)
    if not 0 < len(anomalous_labels) <= MAX_LOW_CARDINALITY or regular_label_count < 2:
        return []
    column = cells.batch.get_column(j)
    return [column.index(label) for label in anomalous_labels]


def _check_data_row(cells: ParsedCells, i: int, error_count: int) -> None:
    """Raise InputError if row `i`, which has `error_count` unparsable cells, is not data."""
    present_cells = {
        j: cells.batch.get_cells(j, [i])[0]
        for j in cells.batch.cells
        if i not in cells.missing_rows.get(j, ())
    }
    location = format_row_location(cells.table.source, cells.batch.line_numbers[i])
    if all(_is_column_name(cells, j, cell) for j, cell in present_cells.items()):
        raise InputError(f"{location}: this line repeats the header, and is not data. Delete it.")

    is_entirely_anomalous = len(present_cells) > 1 and all(
        _is_anomalous_cell(cells, j, cell) for j, cell in present_cells.items()
    )
    is_mostly_unparsable = error_count > max(1, len(cells.numeric_columns) / 2)
    cell_list = format_name_list(list(present_cells.values()))
    column_names = set(map(casefold_text, cells.table.names))
    name_columns = [j for j, cell in present_cells.items() if _parse_name(cell) in column_names]
    has_only_names = len(name_columns) == len(present_cells) > 1
    is_not_data = is_entirely_anomalous or is_mostly_unparsable or has_only_names
    if is_not_data and not all(_is_column_name(cells, j, present_cells[j]) for j in name_columns):
        raise InputError(
            f"{location}: this line is a second header, whose columns are in a different order: "
            f"{cell_list}.\nPut the columns of the rows below it in the order of the first header, "
            "and then delete this line."
        )
    if is_not_data:
        message = (
            f"{location}: a line with {cell_list} does not appear to be data.\n"
            "If it is a second header, or contains units or totals, delete it."
        )
        if error_count == 0:
            message += " If it is data, declare the label categorical."
        raise InputError(message)


def _is_column_name(cells: ParsedCells, j: int, cell: object) -> bool:
    """Return whether `cell` equals the name of column `j`."""
    return _parse_name(cell) == casefold_text(cells.table.get_column_name(j) or "")


def _parse_name(cell: object) -> str:
    """Return the case-folded column name that `cell` would be in a header."""
    # In concatenated files, each header may begin with a byte-order mark.
    return casefold_text(str(cell)).strip('\ufeff"')


def _find_anomalous_levels(cells: ParsedCells, j: int) -> list[object]:
    """Return the cells of the categorical column `j` that occur once, or equal its name."""
    counts = cells.value_counts[j]
    singletons = [
        aliases[0]
        for aliases in group_levels(counts)
        if len(aliases) == 1 and counts[aliases[0]] == 1
    ]
    header_cells = [cell for cell in counts if _is_column_name(cells, j, cell)]
    return list(dict.fromkeys([*singletons, *header_cells]))


def _is_anomalous_cell(cells: ParsedCells, j: int, cell: object) -> bool:
    """Return whether `cell` is an anomalous level of column `j`, or is text in a numeric column."""
    if j in cells.value_counts:
        return cell in _find_anomalous_levels(cells, j)
    return isinstance(cells.number_format.canonicalize_cell(cell), str)
