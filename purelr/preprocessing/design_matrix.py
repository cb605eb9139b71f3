"""Evaluation of an encoder's terms on parsed cells. Every command builds its matrix here."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, repeat
from typing import Any

from purelr.errors import InputError, Suggestion, format_name_list, quote_value
from purelr.formula.expressions import (
    Node,
    NonFiniteValueError,
    evaluate_expression,
    format_expression,
    get_column_names,
)
from purelr.linalg.columns import Column, SparseColumn, to_dense
from purelr.options.definitions import Options
from purelr.preprocessing.cell_parsing import ParsedCells
from purelr.preprocessing.column_roles import ColumnRoles
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.encoder import UNNAMED_BASELINE, Encoder, Factor, Term
from purelr.preprocessing.levels import LevelLookup, group_by_key, group_levels
from purelr.readers.normalization import format_cell
from purelr.readers.number_parsing import NumberFormat
from purelr.readers.table import IN_MEMORY_TABLE_NAME, Batch, check_size_limit, format_row_location
from purelr.vectors import Vector

BASELINE_INDEX = 0  # The baseline is the first level of a feature.


def build_level_lookups(
    encoder: Encoder, roles: ColumnRoles, number_format: NumberFormat
) -> dict[int, LevelLookup]:
    """Return a lookup for each categorical feature of `encoder`, and for its classes.

    The keys are the column indices in `roles`. Numeric levels are parsed with `number_format`.
    """
    lookups = {
        j: LevelLookup(levels, number_format, encoder.casefold_codes)
        for j, levels in zip(roles.features.values(), encoder.features.values())
        if levels
    }
    if "label" in roles.by_role and not encoder.has_count_label:
        # As in `group_classes`, a label with two classes is case-insensitive.
        casefold_codes = encoder.casefold_codes or len(encoder.classes) <= 2
        label_column = roles.by_role["label"]
        lookups[label_column] = LevelLookup(encoder.classes, number_format, casefold_codes)
    return lookups


def encode_cells(
    cells: ParsedCells, encoder: Encoder, level_lookups: Mapping[int, LevelLookup], options: Options
) -> Dataset:
    """Return the dataset that `encoder` makes of `cells`, which must have no incomplete rows.

    `level_lookups` is from `build_level_lookups`. `options.unseen` determines how a level that is
    not in the encoder is handled. With `options.impute`, the fill values are computed from `cells`,
    and added to the dataset's encoder.
    """
    by_role = cells.roles.by_role
    batch, unseen_row_count = _encode_levels(cells, level_lookups, options)
    y = batch.get_column(by_role["label"]) if "label" in by_role else ()
    weights = batch.get_column(by_role["weight"]) if "weight" in by_role else None
    trials = None
    if "label" in by_role and encoder.has_count_label:
        rows, y, trials = _split_binomial_rows(batch, by_role)
        weights = [count * (weights[i] if weights else 1.0) for i, count in zip(rows, trials)]
        batch = batch.take_rows(rows)

    unfilled_features = {name: batch.cells[j] for name, j in cells.roles.features.items()}
    feature_columns = unfilled_features
    imputed_rows: dict[str, list[int]] = {}
    if options.impute or encoder.fill_values:
        # This is imported here so that a fit without imputation starts faster.
        from purelr.preprocessing.fill_values import apply_fill_values, fit_fill_values

        if options.impute:
            imputed_columns = {
                name: unfilled_features[name]
                for name, j in cells.roles.features.items()
                if j in cells.roles.imputed
            }
            encoder = fit_fill_values(encoder, imputed_columns, weights, len(batch.line_numbers))
        feature_columns, imputed_rows = apply_fill_values(encoder, unfilled_features)
    imputed_lines_by_column = {
        name: {batch.line_numbers[i] for i in rows} for name, rows in imputed_rows.items()
    }
    imputed_line_numbers: set[int] = set().union(*imputed_lines_by_column.values())

    evaluator = TermEvaluator(feature_columns, cells.table.source, batch.line_numbers)
    offset_columns = [evaluator.compute_expression(expression) for expression in encoder.offsets]
    if "offset" in by_role:
        offset_columns.append(batch.get_column(by_role["offset"]))
    offsets = list(map(sum, zip(*offset_columns))) if offset_columns else None
    clusters = None
    if "cluster" in by_role:
        clusters = _encode_clusters(batch.get_column(by_role["cluster"]), encoder)
    return Dataset(
        encoder=encoder,
        source=cells.table.source,
        roles={role: cells.table.get_column_name(j) for role, j in by_role.items()},
        line_numbers=batch.line_numbers,
        columns=list(evaluator.compute_columns(encoder.terms)),
        offsets=offsets,
        y=y,
        weights=weights,
        trials=trials,
        clusters=clusters,
        dropped_row_count=cells.dropped_row_count,
        unseen_row_count=unseen_row_count,
        zero_weight_row_count=cells.zero_weight_row_count,
        file_format=cells.table.get_file_format(cells.number_format.decimal_separator),
        imputed_row_count=len(imputed_line_numbers),
        imputed_line_numbers=imputed_line_numbers,
        imputed_lines_by_column=imputed_lines_by_column,
        unfilled_features=unfilled_features if options.impute else None,
    )


def _encode_levels(
    cells: ParsedCells, level_lookups: Mapping[int, LevelLookup], options: Options
) -> tuple[Batch, int]:
    """Return the batch of `cells` with each level as its index, and the count of unseen rows.

    A missing level becomes NaN.
    """
    encoded_columns: dict[int, Sequence[float]] = {}
    unseen_rows: set[int] = set()
    for j, lookup in level_lookups.items():
        column = cells.batch.get_column(j)
        index_by_cell = {}
        unseen_cells = set()
        for cell in cells.value_counts[j]:
            index = lookup.find_index(cell)
            if index is None:
                unseen_cells.add(cell)
                index = BASELINE_INDEX
            index_by_cell[cell] = index
        if unseen_cells:
            rows = [i for i, cell in enumerate(column) if cell in unseen_cells]
            if options.unseen == "error" or j == cells.roles.by_role.get("label"):
                raise _make_unseen_level_error(cells, j, rows[0], lookup, options)
            unseen_rows.update(rows)
        encoded_columns[j] = list(map(index_by_cell.get, column, repeat(math.nan)))
    batch = cells.batch._replace(cells={**cells.batch.cells, **encoded_columns})
    if options.unseen == "blank":
        batch = batch.drop_rows(unseen_rows)
    return batch, len(unseen_rows)


def _make_unseen_level_error(
    cells: ParsedCells, j: int, i: int, lookup: LevelLookup, options: Options
) -> InputError:
    """Return the error for the cell in column `j` and row `i`, which is not in `lookup`."""
    suggestions: list[Suggestion]
    if j == cells.roles.by_role.get("label"):
        noun = "model's classes"
        suggestions = []
    else:
        noun = "levels"
        suggestions = [{"unseen": "blank"}, {"unseen": "baseline"}]
    cell_text = quote_value(format_cell(cells.batch.get_column(j)[i]))
    message = f"{cell_text} is not among the {noun} {format_name_list(lookup.names)}."
    if lookup.names[0] == UNNAMED_BASELINE:
        message += (
            " The model was imported without this column's baseline. If that is "
            f"{cell_text}, import the coefficients again, with the baseline or with the data."
        )
    return cells.table.make_cell_error(
        j,
        message,
        line_number=cells.batch.line_numbers[i],
        suggestions=options.filter_applicable_suggestions(suggestions),
    )


def _split_binomial_rows(
    batch: Batch, by_role: Mapping[str, int]
) -> tuple[list[int], list[int], list[float]]:
    """Split each row of `batch` into a row of successes and a row of failures.

    Returns the source row index, the class and the count of each new row. Zero counts get no row.
    """
    success_counts = batch.get_column(by_role["label"])
    if "failures" in by_role:
        failure_counts = batch.get_column(by_role["failures"])
    else:
        trial_counts = batch.get_column(by_role["trials"])
        failure_counts = [
            trials - successes for trials, successes in zip(trial_counts, success_counts)
        ]
    rows = []
    y = []
    counts = []
    for i, (successes, failures) in enumerate(zip(success_counts, failure_counts)):
        for class_index, count in ((1, successes), (0, failures)):
            if count:
                rows.append(i)
                y.append(class_index)
                counts.append(count)
    return rows, y, counts


def _encode_clusters(column: Sequence[Any], encoder: Encoder) -> list[int]:
    """Return a cluster index for each cell of `column`. Aliases of one level are one cluster."""
    groups = group_levels(Counter(column))
    if not encoder.casefold_clusters:
        groups = [cells for group in groups for cells in group_by_key(group, key=format_cell)]
    index_by_cell = {}
    for cluster_index, aliases in enumerate(groups):
        for cell in aliases:
            index_by_cell[cell] = cluster_index
    return list(map(index_by_cell.__getitem__, column))


class TermEvaluator:
    """Evaluates expressions and terms on `feature_columns`, in which each level is an index.

    `source` and `line_numbers` are as in `Dataset`, and give the location of an error.
    """

    def __init__(
        self, feature_columns: Mapping[str, Column], source: str | None, line_numbers: Sequence[int]
    ) -> None:
        self._feature_columns = feature_columns
        self._source = source
        self._line_numbers = line_numbers
        self._computed_value_count = 0  # For the memory limit.

    def compute_columns(self, terms: Sequence[Term]) -> Iterator[Column]:
        """Yield the column of the design matrix for each of the `terms`."""
        for is_bare_column, term_group in groupby(terms, key=_is_bare_numeric_column):
            if is_bare_column:
                # The table column is reused without a copy, whether it is dense or sparse.
                for (factor,) in term_group:
                    yield self._feature_columns[factor.expression.tokens[0]]
            else:
                # The terms of one effect are adjacent, and are computed together.
                for _, effect_terms in groupby(term_group, key=_get_term_expressions):
                    yield from self._compute_effect_columns(list(effect_terms))

    def compute_expression(self, expression: Node) -> Vector:
        """Return the value of `expression` in every row, or raise InputError if not finite."""
        columns = {
            name: to_dense(self._feature_columns[name], len(self._line_numbers))
            for name in get_column_names(expression)
        }
        try:
            return evaluate_expression(expression, columns, len(self._line_numbers))
        except NonFiniteValueError as error:
            i = error.row_index
            inputs = " and ".join(f"{name} = {values[i]:g}" for name, values in columns.items())
            message = f"{format_expression(error.node)} has no finite value where {inputs}."
            raise InputError(f"{self._format_location(i)}: {message}") from None

    def _compute_effect_columns(self, terms: list[Term]) -> Iterator[Column]:
        """Yield the columns of `terms`, which belong to one effect and differ only in levels.

        Each is the product of the numeric factors in the rows with its levels, and 0 elsewhere.
        """
        self._computed_value_count += len(self._line_numbers)
        check_size_limit(self._source or IN_MEMORY_TABLE_NAME, self._computed_value_count)
        numeric_factors = [factor for factor in terms[0] if factor.level is None]
        product = self._multiply_factors(numeric_factors) if numeric_factors else None
        level_columns = [
            self.compute_expression(factor.expression)
            for factor in terms[0]
            if factor.level is not None
        ]
        rows_by_levels = _group_rows_by_levels(level_columns)

        for term in terms:
            term_levels = tuple(factor.level for factor in term if factor.level is not None)
            rows = rows_by_levels.get(term_levels, [])
            if product is None:
                yield SparseColumn(rows)  # An indicator: 1 in these rows.
            elif level_columns:
                nonzero_rows = [i for i in rows if product[i]]
                yield SparseColumn(nonzero_rows, [product[i] for i in nonzero_rows])
            else:
                yield product

    def _multiply_factors(self, factors: list[Factor]) -> Vector:
        """Return the product of the numeric `factors` in every row."""
        columns = [self.compute_expression(factor.expression) for factor in factors]
        product = array("d", map(math.prod, zip(*columns)))
        for i, value in enumerate(product):
            if not math.isfinite(value):
                name = ":".join(factor.display_name for factor in factors)
                raise InputError(
                    f"{self._format_location(i)}: the product {quote_value(name)} overflows."
                )
        return product

    def _format_location(self, i: int) -> str:
        return format_row_location(self._source, self._line_numbers[i])


def _group_rows_by_levels(level_columns: list[Vector]) -> dict[tuple[float, ...], list[int]]:
    """Return the row indices for each combination of the values in `level_columns`."""
    # For a main effect, it is twice as fast not to make a tuple in each row.
    is_main_effect = len(level_columns) == 1
    row_keys = level_columns[0] if is_main_effect else zip(*level_columns)
    rows_by_key: dict[Any, list[int]] = defaultdict(list)
    for i, key in enumerate(row_keys):
        rows_by_key[key].append(i)
    if is_main_effect:
        return {(level,): rows for level, rows in rows_by_key.items()}
    return rows_by_key


def _is_bare_numeric_column(term: Term) -> bool:
    return len(term) == 1 and term[0].level is None and term[0].expression.kind == "name"


def _get_term_expressions(term: Term) -> list[Node]:
    return [factor.expression for factor in term]
