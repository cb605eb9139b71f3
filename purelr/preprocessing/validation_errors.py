"""One error message for all the problems in a table, with suggestions that each fix them all."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

from purelr.errors import InputError, Suggestion, quote_value
from purelr.linalg.columns import get_stored_values
from purelr.options.definitions import Options
from purelr.preprocessing.cell_parsing import (
    CATEGORICAL,
    IGNORE,
    MAX_DROPPED_FRACTION,
    CellProblem,
    ParsedCells,
    is_rare,
)
from purelr.readers.normalization import canonicalize_label
from purelr.utils.named_tuple import NamedTuple

MAX_PROBLEMS_SHOWN = 20  # The problems and the suggestion should fit on one screen.


class _FixPlan(NamedTuple):
    """A suggestion that fixes every problem, and the data that it discards."""

    suggestion: Suggestion
    dropped_rows: set[int]
    incomplete_columns: set[int]  # The features that it ignores for their missing values.


def make_validation_error(
    cells: ParsedCells, problems: Sequence[CellProblem], options: Options, is_training: bool
) -> InputError:
    """Return the error for `problems` and for the missing values in `cells`.

    Each of its suggestions can be added to `options`. If `is_training` is True, `cells` is an
    entire training table. Otherwise it is one batch for a fitted model, so the message has no row
    counts, and no suggestion changes the role or type of a column.
    """
    plans = list(_generate_plans(cells, problems, options, is_training))
    if plans:
        first_plan = plans[0]
    else:
        first_plan = _FixPlan(
            suggestion={}, dropped_rows=cells.get_incomplete_rows(), incomplete_columns=set()
        )
    drops_every_row = is_training and len(first_plan.dropped_rows) == cells.row_count

    # With drop_missing, missing values are a problem only in a column that has too many.
    reported_columns = set(cells.unfilled_rows)
    if options.drop_missing and not drops_every_row:
        reported_columns &= first_plan.incomplete_columns
    missing_value_problems = [_make_missing_value_problem(cells, j) for j in reported_columns]
    lines = _format_problems(cells, [*problems, *missing_value_problems], is_training)
    imputation_suggestions = _suggest_imputation(cells, problems, options, reported_columns)
    if drops_every_row:
        return InputError("\n".join([*lines, "No row is complete."]), imputation_suggestions)

    # A single line about missing values already gives the number of affected rows.
    if is_training and "drop_missing" in first_plan.suggestion and (len(lines) > 1 or problems):
        dropped_count = len(first_plan.dropped_rows)
        lines.append(f"The first suggestion drops {dropped_count:,} of {cells.row_count:,} rows.")
    if "drop_redundant" in first_plan.suggestion:
        lines.append("Some levels of different columns occur in the same rows, so are redundant.")
    suggestions = [*(plan.suggestion for plan in plans), *imputation_suggestions]
    if (
        is_training
        and options.missing is None
        and not problems
        and all(_can_missing_tokens_be_levels(cells, j) for j in cells.unfilled_rows)
    ):
        lines[-1] += " If that value is a level, treat only empty cells as missing."
        suggestions.append({"missing": []})
    return InputError("\n".join(lines), options.filter_applicable_suggestions(suggestions))


def _suggest_imputation(
    cells: ParsedCells, problems: Sequence[CellProblem], options: Options, columns: set[int]
) -> list[Suggestion]:
    """Return a suggestion that imputes and fixes all `problems`, if it would fill any `columns`."""
    if options.impute or not options.has_option("impute"):
        return []
    cells = cells.enable_imputation()
    plan = next(_generate_plans(cells, problems, options, is_training=True), None)
    if plan is None or len(plan.dropped_rows) == cells.row_count:
        return []
    filled_columns = columns.intersection(cells.roles.imputed)
    if filled_columns <= {problem.column for problem in problems if not problem.missing_tokens}:
        return []
    return options.filter_applicable_suggestions([{**plan.suggestion, "impute": True}])


def _generate_plans(
    cells: ParsedCells, problems: Sequence[CellProblem], options: Options, is_training: bool
) -> Iterator[_FixPlan]:
    """Yield a plan for each feasible combination of the alternatives that `problems` offer."""
    # Problems with equal alternatives get the same choice. Lists of dicts are not hashable, so the
    # key is their string form. The empty choice selects the problem's default fix.
    choices_by_key = {
        str(problem.alternatives): [{}, *problem.alternatives]
        for problem in problems
        if problem.alternatives
    }
    for combination in product(*choices_by_key.values()):
        chosen_options: Suggestion = {}
        resolved_keys = set()
        for key, choice in zip(choices_by_key, combination):
            if choice:
                chosen_options.update(choice)
                resolved_keys.add(key)
        unresolved_problems = [
            problem for problem in problems if str(problem.alternatives) not in resolved_keys
        ]
        plan = _build_plan(cells, unresolved_problems, chosen_options, options, is_training)
        if plan is not None:
            yield plan


def _build_plan(
    cells: ParsedCells,
    problems: Sequence[CellProblem],
    chosen_options: Suggestion,
    options: Options,
    is_training: bool,
) -> _FixPlan | None:
    """Return the least destructive plan that adds to `chosen_options` and fixes all `problems`.

    Returns None if there is no such plan.
    """
    # 1. Treat invalid cells as missing, unless that would also affect valid cells.
    new_tokens_by_column = {
        problem.column: problem.missing_tokens for problem in problems if problem.missing_tokens
    }
    missing_tokens: set[str] = set()
    if new_tokens_by_column or "missing" in chosen_options:
        missing_tokens = _collect_missing_tokens(cells, new_tokens_by_column, options)
    if _matches_valid_cells(cells, missing_tokens, new_tokens_by_column):
        if "missing" in chosen_options:
            return None
        new_tokens_by_column = {}

    # 2. Fix each of the other columns by ignoring it or declaring it categorical.
    other_problems = [problem for problem in problems if problem.column not in new_tokens_by_column]
    column_fixes = _choose_column_fixes(cells, other_problems, is_training)
    if column_fixes is None:
        return None

    # 3. Ignore the features with too many missing values, and drop the other incomplete rows.
    ignored_columns = {j for j, fix in column_fixes.items() if fix == IGNORE}
    missing_rows = {j: rows for j, rows in cells.unfilled_rows.items() if j not in ignored_columns}
    for j, tokens in new_tokens_by_column.items():
        if j not in cells.roles.imputed:
            missing_rows[j] = [*missing_rows.get(j, ()), *_find_token_rows(cells, j, tokens)]
    incomplete_columns = _find_incomplete_columns(cells, missing_rows, ignored_columns)
    dropped_rows: set[int] = set()
    for j, rows in missing_rows.items():
        if j in incomplete_columns:
            column_fixes[j] = IGNORE
        else:
            dropped_rows.update(rows)

    # 4. Express these decisions as options.
    suggestion = dict(chosen_options)
    for fix, current_names in ((IGNORE, options.ignore), (CATEGORICAL, options.categorical)):
        new_names = [cells.table.names[j] for j in sorted(column_fixes) if column_fixes[j] == fix]
        if new_names:
            suggestion[fix] = [*current_names, *new_names]
    if new_tokens_by_column.keys() - incomplete_columns or "missing" in chosen_options:
        suggestion["missing"] = sorted(missing_tokens)
    if dropped_rows and not options.drop_missing:
        suggestion["drop_missing"] = True
    allows_collinearity = options.has_penalty or options.drop_redundant or "l2" in chosen_options
    needs_full_rank = is_training and not allows_collinearity
    if needs_full_rank and _has_duplicate_indicators(cells, column_fixes.keys(), dropped_rows):
        suggestion["drop_redundant"] = True
    return _FixPlan(suggestion, dropped_rows, incomplete_columns)


def _collect_missing_tokens(
    cells: ParsedCells, new_tokens_by_column: Mapping[int, Sequence[str]], options: Options
) -> set[str]:
    """Return the value of the option `missing` that adds the tokens in `new_tokens_by_column`.

    The option replaces the default tokens, so it must repeat those that occur in `cells`.
    """
    tokens = set(options.missing or ())
    for j in cells.missing_rows:
        tokens.update(_get_missing_tokens(cells, j))
    for new_tokens in new_tokens_by_column.values():
        tokens.update(new_tokens)
    tokens.discard("")  # An empty cell is always missing.
    return tokens


def _matches_valid_cells(
    cells: ParsedCells, missing_tokens: set[str], new_tokens_by_column: Mapping[int, Sequence[str]]
) -> bool:
    """Return whether any of `missing_tokens` is a valid value in some column of `cells`."""
    missing_values = set(map(canonicalize_label, missing_tokens))
    if not missing_values:
        return False
    for j, counts in cells.value_counts.items():
        invalid_values = set(map(canonicalize_label, new_tokens_by_column.get(j, ())))
        unintended_values = missing_values - invalid_values
        if not unintended_values.isdisjoint(map(canonicalize_label, counts)):
            return True
    numeric_codes = {value for value in missing_values if not isinstance(value, str)}
    if not numeric_codes:
        return False
    if 0 in numeric_codes and cells.table.is_sparse:
        return True  # The zeros of a sparse table are not among its stored values.
    return any(
        not numeric_codes.isdisjoint(get_stored_values(column))
        for column in cells.numeric_columns.values()
    )


def _choose_column_fixes(
    cells: ParsedCells, problems: Sequence[CellProblem], is_training: bool
) -> dict[int, str] | None:
    """Return IGNORE or CATEGORICAL for the column of each of `problems`, or None if one has no fix.

    The columns of a fitted model cannot change, so there is no fix unless `is_training` is True.
    """
    column_fixes = {}
    for problem in problems:
        j = problem.column
        if problem.column_fix is None or not is_training:
            return None
        # A column that must be numeric cannot be declared categorical.
        fix = IGNORE if j in cells.roles.numeric else problem.column_fix
        if fix == IGNORE and j in cells.roles.required:
            return None
        column_fixes[j] = fix
    return column_fixes


def _find_token_rows(cells: ParsedCells, j: int, tokens: Sequence[str]) -> list[int]:
    """Return the rows in which column `j` matches one of the `tokens`."""
    token_values = set(map(canonicalize_label, tokens))
    column = cells.batch.get_column(j)
    matching_cells = {cell for cell in set(column) if canonicalize_label(cell) in token_values}
    return [i for i, cell in enumerate(column) if cell in matching_cells]


def _find_incomplete_columns(
    cells: ParsedCells, missing_rows: Mapping[int, list[int]], ignored_columns: Collection[int]
) -> set[int]:
    """Return the features whose `missing_rows` would drop too many rows.

    Features are accepted greedily, most complete first, and `ignored_columns` are skipped. The
    first is always accepted unless it is entirely missing.
    """
    required_columns = cells.roles.required
    dropped_rows: set[int] = set()
    for j, rows in missing_rows.items():
        if j in required_columns:
            dropped_rows.update(rows)
    features = [
        j
        for j in cells.roles.features.values()
        if j not in required_columns and j not in ignored_columns
    ]
    features.sort(key=lambda j: len(missing_rows.get(j, ())))

    incomplete_columns = set()
    for j in features:
        if j not in missing_rows:
            continue
        additional_rows = set(missing_rows[j]) - dropped_rows
        total_count = len(dropped_rows) + len(additional_rows)
        exceeds_limit = total_count > MAX_DROPPED_FRACTION * cells.row_count
        is_costly = exceeds_limit and not is_rare(len(additional_rows), cells.row_count)
        is_entirely_missing = len(missing_rows[j]) == cells.row_count
        if is_costly and (is_entirely_missing or j != features[0]):
            incomplete_columns.add(j)
        else:
            dropped_rows |= additional_rows
    return incomplete_columns


def _has_duplicate_indicators(
    cells: ParsedCells, skipped_columns: Collection[int], dropped_rows: set[int]
) -> bool:
    """Return whether levels of two features occur in exactly the same rows, and so are collinear.

    An example is the level "No internet service" in several columns. `skipped_columns` and
    `dropped_rows` are excluded.
    """
    seen_indicators: set[tuple[int, ...]] = set()
    for j in cells.value_counts.keys() - cells.roles.required - set(skipped_columns):
        rows_by_level: dict[object, list[int]] = {}
        for i, cell in enumerate(cells.batch.get_column(j)):
            if i not in dropped_rows and cell in cells.value_counts[j]:
                rows_by_level.setdefault(cell, []).append(i)
        if len(rows_by_level) < 2:
            continue  # A constant feature has no term.
        indicators = set(map(tuple, rows_by_level.values()))
        if indicators & seen_indicators:
            return True
        seen_indicators |= indicators
    return False


def _format_missing_cell(cell: object) -> str:
    """Return the token for a missing `cell`. Python's None is equivalent to an empty cell."""
    return "" if cell is None else str(cell).strip()


def _get_missing_tokens(cells: ParsedCells, j: int) -> set[str]:
    """Return the distinct missing-value tokens that occur in column `j`."""
    return set(map(_format_missing_cell, cells.batch.get_cells(j, cells.missing_rows[j])))


def _can_missing_tokens_be_levels(cells: ParsedCells, j: int) -> bool:
    """Return whether column `j` is a categorical feature whose missing cells are all non-empty."""
    is_categorical_feature = j in cells.value_counts and j not in cells.roles.required
    return is_categorical_feature and "" not in _get_missing_tokens(cells, j)


def _make_missing_value_problem(cells: ParsedCells, j: int) -> CellProblem:
    """Return the problem that describes the missing values in column `j`."""
    rows = cells.missing_rows[j]
    first_row = rows[0]
    token = _format_missing_cell(cells.batch.get_cells(j, [first_row])[0])
    message = f"the value is missing ({quote_value(token)})." if token else "the value is missing."
    return CellProblem(
        column=j,
        line_number=cells.batch.line_numbers[first_row],
        message=message,
        row_count=len(rows),
    )


def _format_problems(
    cells: ParsedCells, problems: Sequence[CellProblem], is_training: bool
) -> list[str]:
    """Return one line for each of `problems` in column order, up to MAX_PROBLEMS_SHOWN."""
    sorted_problems = sorted(problems, key=lambda problem: problem.column)
    lines = []
    for problem in sorted_problems[:MAX_PROBLEMS_SHOWN]:
        location = cells.table.format_location(problem.column, problem.line_number)
        line = f"{location}: {problem.message}"
        if is_training and problem.row_count > 1:
            line += f" This affects {problem.row_count:,} of {cells.row_count:,} rows."
        lines.append(line)
    if len(problems) > MAX_PROBLEMS_SHOWN:
        lines.append(f"There are {len(problems) - MAX_PROBLEMS_SHOWN:,} more such problems.")
    return lines
