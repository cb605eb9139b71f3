"""Reading the table that accompanies another library's coefficients, once."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from purelr.errors import InputError
from purelr.model import coefficient_classes, coefficient_terms
from purelr.model.coefficient_classes import ObservedLabels
from purelr.model.coefficient_columns import ColumnLayout
from purelr.model.coefficient_parsing import CoefficientSet
from purelr.options.definitions import ROLES, Options
from purelr.preprocessing import encoder_fitting
from purelr.preprocessing.cell_parsing import ParsedCells, parse_cells
from purelr.preprocessing.column_roles import ColumnRoles
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.encoder import Encoder, Factor
from purelr.preprocessing.levels import LevelLookup, group_classes, sort_levels
from purelr.preprocessing.pipeline import read_full_dataset
from purelr.readers.factory import FILE_OPTIONS, open_table
from purelr.readers.normalization import BOOLEAN_VALUES, casefold_text
from purelr.readers.number_parsing import MissingValueDetector, infer_number_format
from purelr.readers.table import Batch, FileFormat, Table


class _LoadedTable(Table):
    """The rows `batch` of `table`, which may be a stream that cannot be read again."""

    def __init__(self, table: Table, batch: Batch) -> None:
        vars(self).update(vars(table))
        self.is_libsvm = table.is_libsvm
        self.is_sparse = table.is_sparse
        self._table = table
        self._batch = batch

    def read_all(self, columns: Collection[int]) -> Batch:
        return self._batch

    def get_file_format(self, decimal_separator: str) -> FileFormat | None:
        return self._table.get_file_format(decimal_separator)


def open_optional_table(
    source: CoefficientSet, X: Any, options: Options, names: Sequence[str] | None
) -> Table | None:
    """Return `X` as a table, or None if it is None."""
    if X is not None:
        # A LIBSVM file has a column for each of `features`, even if that index never occurs.
        return open_table(X, options.replace(features=options.features or source.term_names), names)
    for name, value in options.explicit_values.items():
        is_role_array = name in ROLES and not isinstance(value, str)
        if is_role_array or name in FILE_OPTIONS:
            raise InputError(f"{name} depends on the data, and there is none.")
    return None


def parse_table(
    table: Table, layout: ColumnLayout, filled_names: Collection[str], options: Options
) -> ParsedCells:
    """Return the cells of `table` that `layout` uses. Their `table` can be read again.

    The columns `filled_names` have fill values.
    """
    roles = layout.roles
    by_role = roles.by_role if layout.is_labeled else {}
    named_levels = coefficient_terms.group_named_levels(layout.terms or ())
    named_columns = {
        Factor(factor.expression).column for term in layout.terms or () for factor in term
    }
    columns = {*roles.features.values(), *by_role.values(), *table.role_array_columns.values()}
    if isinstance(options.offset, str):  # Unlike the other roles, it is needed without a label.
        columns.add(table.find_column(options.offset))
    batch = table.read_all(columns)
    table = _LoadedTable(table, batch)

    numeric = set(roles.numeric)
    categorical = set(roles.categorical)
    for name, j in roles.features.items():
        if name in named_levels:
            if j in numeric:
                raise table.make_cell_error(j, "it is numeric, but a coefficient names a level.")
            categorical.add(j)
        elif name in named_columns and not _is_boolean_column(table, batch, j, options):
            numeric.add(j)
    roles = ColumnRoles(
        by_role=by_role,
        features=roles.features,
        numeric=numeric,
        categorical=categorical - numeric,
        required=roles.required,
        imputed=set(map(table.find_column, filter(table.has_column, filled_names))),
    )

    possibly_numeric_columns = [j for j in roles.columns if j not in roles.categorical]
    number_format = infer_number_format(table, batch, possibly_numeric_columns)
    level_lookups = {}  # They keep a level such as "NA" from being read as a missing value.
    for name, levels_by_effect in named_levels.items():
        levels = [level for levels in levels_by_effect for level in levels]
        levels += [str(layout.baselines[name])] if name in layout.baselines else []
        level_lookups[roles.features[name]] = LevelLookup(levels, number_format, False)
    return parse_cells(
        table,
        batch,
        roles,
        number_format=number_format,
        missing_detector=MissingValueDetector(options.missing, number_format),
        level_lookups=level_lookups,
    )


def _is_boolean_column(table: Table, batch: Batch, j: int, options: Options) -> bool:
    """Return whether every cell in column `j` of `batch` is true, false or missing."""
    if table.is_sparse:
        return False
    is_missing = MissingValueDetector(options.missing).is_missing_text
    return all(
        casefold_text(str(cell)) in BOOLEAN_VALUES or is_missing(cell)
        for cell in batch.get_column(j)
    )


def get_observed_labels(cells: ParsedCells, row_count: int) -> ObservedLabels | None:
    """Return the classes in `cells` for `row_count` rows of coefficients, or None if unlabeled."""
    j = cells.roles.by_role.get("label", -1)
    if j not in cells.value_counts:
        return None
    groups = group_classes(cells.value_counts[j], cells.number_format, multiclass=row_count > 1)
    declared_order = cells.table.categories.get(j, ())
    classes = sort_levels(groups, declared_order, cells.number_format)
    if cells.table.source is not None:  # Labels from Python objects keep their original types.
        classes = list(map(cells.number_format.parse_label, classes))
    return ObservedLabels(classes, has_declared_order=bool(declared_order))


def is_label_implausible(
    source: CoefficientSet, layout: ColumnLayout, observed: ObservedLabels | None, options: Options
) -> bool:
    """Return whether the `observed` label, if chosen by position, cannot be that of `source`."""
    if observed is None or not layout.is_label_inferred or layout.is_training_data:
        return False
    if source.term_names is None and options.features is None and options.formula is None:
        return False  # The choice of the label also determined the column of each coefficient.
    classes = coefficient_classes.get_explicit_classes(source, options)
    if classes is None:
        return len(observed.classes) > len(source.rows) + 1
    indices = (coefficient_classes.find_class_index(classes, label) for label in observed.classes)
    return all(index is None for index in indices)


def add_table_format(encoder: Encoder, cells: ParsedCells, options: Options) -> Encoder:
    """Return `encoder` with the format metadata of the table that has `cells`."""
    table = cells.table
    has_label_array = "label" in table.role_array_columns
    categorical_features = {
        name: levels
        for name, levels in encoder.features.items()
        if cells.roles.features[name] in cells.value_counts
    }
    return encoder._replace(
        roles=encoder_fitting.get_role_names(cells) if has_label_array else encoder.roles,
        table_columns=table.names[1:] if table.is_libsvm else table.names,
        had_column_names=table.has_names,
        level_aliases=encoder_fitting.find_level_aliases(cells, categorical_features),
        format_deviations=encoder_fitting.list_format_deviations(cells, options),
        decimal=encoder_fitting.get_decimal_name(cells),
        is_decimal_explicit=cells.number_format.is_explicit,
        is_zero_based=table.is_libsvm and table.has_column("0"),
    )


def read_dataset(
    table: Table, encoder: Encoder, layout: ColumnLayout, options: Options
) -> Dataset | None:
    """Return `table` encoded by `encoder`. An unlabeled table is only validated, and gives None."""
    # This table defines the base of the model's LIBSVM indices, so there is nothing to check it by.
    reading_encoder = encoder._replace(is_zero_based=None)
    if not layout.is_labeled:
        read_options = options.copy_for_command("predict").replace(drop_missing=True)
        read_full_dataset(table, reading_encoder, read_options)
        return None
    data = read_full_dataset(table, reading_encoder, options)
    return data._replace(encoder=encoder)
