"""The conversion of a table to a dataset: find the columns, parse the cells, and encode them.

`read_training_dataset` also fits the encoder. The other entry points apply a model's encoder.
"""

from __future__ import annotations

__lazy_modules__ = ["purelr.preprocessing.column_matching"]

from collections.abc import Iterable, Iterator
from functools import cache, partial

from purelr.errors import InputError, quote_value
from purelr.linalg.columns import compress_column, get_row_indices
from purelr.options.definitions import Options
from purelr.preprocessing.cell_parsing import (
    MAX_DROPPED_FRACTION,
    CellProblem,
    ParsedCells,
    check_split_missing_tokens,
    parse_cells,
)
from purelr.preprocessing.column_matching import match_columns
from purelr.preprocessing.column_roles import ColumnRoles, assign_roles
from purelr.preprocessing.data_checks import check_non_data_rows, find_suspicious_columns
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.design_matrix import build_level_lookups, encode_cells
from purelr.preprocessing.encoder import Encoder
from purelr.preprocessing.encoder_fitting import fit_encoder
from purelr.readers.number_parsing import (
    DECIMAL_SEPARATORS,
    MissingValueDetector,
    NumberFormat,
    attach_number_format,
    infer_number_format,
)
from purelr.readers.table import Batch, Table, format_row_location

MAX_TOTAL_WEIGHT = 1e305  # Multiplied by a typical mean loss, it gives a finite log-likelihood.


def read_training_dataset(table: Table, options: Options) -> Dataset:
    """Read all of `table`, fit an encoder as `options` specifies, and return the encoded rows.

    Raises one InputError that lists all the invalid or suspicious columns.
    """
    # Parse the cells.
    roles = assign_roles(table, options)
    batch = table.read_all(roles.columns)
    possibly_numeric_columns = [j for j in roles.columns if j not in roles.categorical]
    number_format = infer_number_format(table, batch, possibly_numeric_columns)
    cells = parse_cells(
        table,
        batch,
        roles,
        number_format=number_format,
        missing_detector=MissingValueDetector(options.missing, number_format),
        level_lookups={},
    )

    # Validate them.
    check_split_missing_tokens(cells, options.missing)
    if cells.row_count == 0:
        raise InputError(f"{table.display_name}: there are no rows to fit.")
    check_non_data_rows(cells, is_training=True)
    if options.impute:
        cells = cells.enable_imputation()
    complete_cells = cells.drop_incomplete_rows()
    problems = [*cells.problems, *find_suspicious_columns(cells, complete_cells, options)]
    if problems or complete_cells.row_count == 0 or _has_unhandled_missing_values(cells, options):
        raise _make_validation_error(cells, problems, options, is_training=True)

    # Encode them.
    encoder = fit_encoder(complete_cells, cells, options)
    level_lookups = build_level_lookups(encoder, roles, number_format)
    dataset = encode_cells(complete_cells, encoder, level_lookups, options)
    dataset = dataset._replace(notes=[*table.notes, *_generate_notes(cells, encoder)])
    if options.holdout:
        all_line_numbers = sorted([*batch.line_numbers, *table.empty_line_numbers])
        dataset = dataset._replace(all_line_numbers=all_line_numbers)
    return _prepare_for_solver(dataset)


def read_full_dataset(table: Table, encoder: Encoder, options: Options) -> Dataset:
    """Read all of `table` with a model's `encoder` and `options`, as input for the solver."""
    table, roles = match_columns(table, encoder, options)
    batch = table.read_all(roles.columns)
    [(_, dataset)] = _encode_batches([batch], table, roles, encoder, options)
    if not dataset.line_numbers:
        raise InputError(f"{table.display_name}: there are no rows to fit.")
    return _prepare_for_solver(dataset._replace(notes=table.notes))


def read_dataset_batches(
    table: Table, encoder: Encoder, options: Options, has_count_weights: bool = False
) -> Iterator[tuple[Batch, Dataset]]:
    """Stream `table` through a model's `encoder` and `options`.

    The iterator yields each raw batch with the dataset of its rows that were not dropped. The
    columns are matched at once, so a missing column raises InputError before the iteration starts.
    If the model's weights may be counts (`has_count_weights`), its weight column is required.
    """
    table, roles = match_columns(table, encoder, options, has_count_weights)
    batches = table.iterate_batches()
    if all(j in roles.imputed for j in roles.columns) and encoder.fill_values:
        # An empty row has a prediction, as it does if it comes from a data frame or a database.
        batches = (batch._replace(empty_rows=()) for batch in batches)
    elif not options.drop_missing:
        batches = _drop_trailing_empty_rows(batches)
    return _encode_batches(batches, table, roles, encoder, options)


def _encode_batches(
    batches: Iterable[Batch], table: Table, roles: ColumnRoles, encoder: Encoder, options: Options
) -> Iterator[tuple[Batch, Dataset]]:
    """Yield each of the `batches` of `table` with the dataset that `encoder` makes of it."""
    # The model's missing-value tokens always apply, and the options can add to them.
    missing_tokens = options.missing
    if encoder.missing_tokens is not None:
        missing_tokens = (*encoder.missing_tokens, *(options.missing or ()))
    training_format = None
    if encoder.decimal:
        separator = DECIMAL_SEPARATORS[encoder.decimal]
        training_format = NumberFormat(separator, is_explicit=encoder.is_decimal_explicit)
    # The lookups depend on the number format, which rarely changes between batches.
    get_level_lookups = cache(partial(build_level_lookups, encoder, roles))

    formatted_batches = attach_number_format(table, batches, roles.numeric, training_format)
    for batch, number_format in formatted_batches:
        level_lookups = get_level_lookups(number_format)
        _check_index_base(table, batch, encoder)
        cells = parse_cells(
            table,
            batch,
            roles,
            number_format=number_format,
            missing_detector=MissingValueDetector(missing_tokens, number_format),
            level_lookups=level_lookups,
        )
        check_split_missing_tokens(cells, options.missing)
        if cells.problems or _has_unhandled_missing_values(cells, options):
            check_non_data_rows(cells, is_training=False)
            raise _make_validation_error(cells, cells.problems, options, is_training=False)
        dataset = encode_cells(cells.drop_incomplete_rows(), encoder, level_lookups, options)
        if "label" not in roles.by_role:
            # In prediction, an empty row gets an empty output, and so counts as dropped.
            dropped_row_count = dataset.dropped_row_count + len(batch.empty_rows)
            dataset = dataset._replace(dropped_row_count=dropped_row_count)
        yield batch, dataset


def _has_unhandled_missing_values(cells: ParsedCells, options: Options) -> bool:
    return bool(cells.unfilled_rows) and not options.drop_missing


def _make_validation_error(
    cells: ParsedCells, problems: list[CellProblem], options: Options, is_training: bool
) -> InputError:
    """Call `make_validation_error`, which is imported lazily because valid data never needs it."""
    from purelr.preprocessing.validation_errors import make_validation_error

    return make_validation_error(cells, problems, options, is_training)


def _drop_trailing_empty_rows(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield `batches` without the empty rows that spreadsheets leave at the end of a file."""
    # A batch that ends in empty rows is buffered, along with any entirely empty batches after it,
    # until more data shows that those rows are not at the end.
    buffered_batches: list[Batch] = []
    for batch in batches:
        row_count = len(batch.line_numbers)
        has_data = len(batch.empty_rows) < row_count
        if has_data:
            yield from buffered_batches
            buffered_batches.clear()
        if batch.empty_rows and batch.empty_rows[-1] == row_count - 1:
            buffered_batches.append(batch)
        else:
            yield batch
    if buffered_batches:
        batch = buffered_batches[0]  # Any others are entirely empty.
        row_count = len(batch.line_numbers)
        last_data_row = max(set(range(row_count)).difference(batch.empty_rows), default=-1)
        trimmed_batch = batch.drop_rows(range(last_data_row + 1, row_count))
        yield trimmed_batch._replace(empty_rows=[i for i in batch.empty_rows if i < last_data_row])


def _check_index_base(table: Table, batch: Batch, encoder: Encoder) -> None:
    """Raise InputError if a LIBSVM `batch` uses index 0, but `encoder` has 1-based indices.

    Every feature would otherwise be off by one.
    """
    # `is_zero_based` is None in older model files, for which the base is unknown.
    is_model_one_based = encoder.is_zero_based is False and "0" not in encoder.features
    if not table.is_libsvm or not is_model_one_based:
        return
    rows = get_row_indices(batch.cells[table.find_column("0")])
    if rows:
        location = format_row_location(table.source, batch.line_numbers[rows[0]])
        raise InputError(
            f"{location}: found index 0, but the model's indices start at 1. "
            "Add 1 to every index in the file."
        )


def _generate_notes(cells: ParsedCells, encoder: Encoder) -> Iterator[str]:
    """Yield a note for each implicit or surprising decision in fitting `encoder` to `cells`."""
    table = cells.table
    for j in cells.roles.row_number_columns:
        if j in table.row_name_columns and table.source is not None:
            subject = "The unnamed first column"
        else:
            subject = f"Column {quote_value(table.names[j])}"
        yield f"{subject} was treated as row numbers and ignored."
    for name, levels in encoder.features.items():
        if levels and len(levels) == 1 and f"{name}={levels[0]}" not in encoder.term_names:
            yield f"Column {quote_value(name)} has one level, so it has no term."
    for j, rows in cells.unfilled_rows.items():
        if len(rows) > MAX_DROPPED_FRACTION * cells.row_count and j not in cells.roles.required:
            yield (
                f"Missing values in column {quote_value(table.names[j])} exclude "
                f"{len(rows):,} of {cells.row_count:,} rows."
            )


def _prepare_for_solver(dataset: Dataset) -> Dataset:
    """Check the total weight of `dataset`, and return it with its columns compressed."""
    if dataset.weights is not None:
        total_weight = sum(dataset.weights)
        if not total_weight < MAX_TOTAL_WEIGHT:
            raise InputError(
                f"the weights must sum to less than {MAX_TOTAL_WEIGHT:g} to avoid overflow, got "
                f"{total_weight:g}; rescale them."
            )
    row_count = len(dataset.line_numbers)
    columns = [compress_column(column, row_count) for column in dataset.columns]
    return dataset._replace(columns=columns)
