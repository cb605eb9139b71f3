"""Read sparse files in the LIBSVM format, in which each line is `LABEL INDEX:VALUE …`.

An *entry* is one INDEX:VALUE pair. The table has one column for each feature index.
"""

from __future__ import annotations

import copy
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, count, islice, repeat
from typing import Any

from purelr.errors import InputError, quote_value
from purelr.linalg.columns import SparseColumn
from purelr.readers.table import (
    ZERO_COLUMN,
    Batch,
    ColumnCells,
    Table,
    check_size_limit,
    format_row_location,
)
from purelr.readers.text_file import TextFile
from purelr.utils.named_tuple import NamedTuple

MAX_INDEX = 2_000_000  # Each term needs about a kilobyte of memory in a fit.
# Up to this index, a feature that never occurs is still a column, so that the coefficients align
# with those of other libraries. Without a limit, a short file could require a lot of memory.
MAX_UNUSED_INDEX = 100_000
BATCH_VALUES = 500_000  # With this many values, a batch's overhead per column is negligible.
LINES_PER_PARSE = 256  # With this many lines, the overhead per `_parse_entries` call is negligible.


class LibsvmChunk(NamedTuple):
    """Consecutive rows of a LIBSVM file, as a sparse matrix in coordinate format."""

    # These have one item per row.
    line_numbers: list[int]
    labels: list[str]
    # These have one item per entry.
    row_indices: list[int]  # within the chunk
    feature_indices: list[int]
    values: list[Any]  # floats, or strings from any group of lines that has a non-numeric value


class LibsvmTable(Table):
    """A LIBSVM file. Column 0 is the label, and each other column is named by its feature index."""

    is_libsvm = True
    is_sparse = True

    def __init__(
        self,
        text_file: TextFile,
        expected_names: Sequence[str] | None,
        requested_names: Sequence[str],
    ) -> None:
        """Determine the columns of `text_file`.

        If `expected_names` is not None, the features are those and index 0, and the file is not
        read yet. Otherwise the entire file is read to find its features, and `requested_names` are
        included even if they never occur.
        """
        self._text_file = text_file
        self._loaded_chunks: list[LibsvmChunk] | None = None
        self._last_zero_based_index: int | None = None
        if expected_names is not None:
            feature_indices = {0, *_parse_feature_indices(expected_names)}
        else:
            self._loaded_chunks = list(self._read_chunks(max_value_count=None))
            feature_indices = set(self._loaded_chunks[0].feature_indices)
            last_contiguous_index = max(
                (index for index in feature_indices if index <= MAX_UNUSED_INDEX), default=0
            )
            feature_indices.update(range(1, last_contiguous_index + 1))
            feature_indices.update(_parse_feature_indices(requested_names))
        self._column_by_feature = {
            index: j for j, index in enumerate(sorted(feature_indices), start=1)
        }
        super().__init__(text_file.name, ["label", *map(str, self._column_by_feature)])

    def make_missing_column_error(self, name: str) -> InputError:
        """Return the error for a `name` that is not a feature index of this file."""
        return InputError(
            f"{self.source}: there is no column {quote_value(name)}. LIBSVM columns are "
            f"indices up to {MAX_INDEX:,}, and this file has only those that it lists."
        )

    def expect_zero_based_indices(self, training_names: Sequence[str]) -> None:
        """Reject this file if it has no index 0, but has one above all of `training_names`."""
        self._last_zero_based_index = max(_parse_feature_indices(training_names), default=None)

    def iterate_chunks(self) -> Iterable[LibsvmChunk]:
        """Return all rows in chunks, which have a bounded size unless they are already loaded."""
        return self._loaded_chunks or self._read_chunks(max_value_count=BATCH_VALUES)

    def select_chunk(self, chunk: LibsvmChunk) -> LibsvmTable:
        """Return a table with the same columns that has only the rows of `chunk`."""
        table = copy.copy(self)
        table._loaded_chunks = [chunk]
        return table

    def iterate_batches(self) -> Iterator[Batch]:
        """Return an iterator over all rows, with one batch per chunk."""
        return map(self._convert_to_batch, self.iterate_chunks())

    def read_all(self, columns: Collection[int]) -> Batch:
        """Return one batch of all rows. It includes more than `columns`, at no extra cost."""
        (chunk,) = self._loaded_chunks or self._read_chunks(max_value_count=None)
        self._loaded_chunks = None  # The batch will contain the values, so this copy can be freed.
        return self._convert_to_batch(chunk)

    def _convert_to_batch(self, chunk: LibsvmChunk) -> Batch:
        """Return the rows of `chunk` as a batch of sparse columns."""
        # Each feature has one list, in which row indices alternate with values.
        entries_by_feature: dict[int, list[Any]] = defaultdict(list)
        for index, row_and_value in zip(
            chunk.feature_indices, zip(chunk.row_indices, chunk.values)
        ):
            entries_by_feature[index] += row_and_value

        cells: dict[int, ColumnCells] = dict.fromkeys(range(len(self.names)), ZERO_COLUMN)
        cells[0] = chunk.labels
        for index in entries_by_feature.keys() & self._column_by_feature.keys():
            entries = entries_by_feature[index]
            cells[self._column_by_feature[index]] = SparseColumn(entries[::2], entries[1::2])
        return Batch(chunk.line_numbers, cells)

    def _read_chunks(self, max_value_count: int | None) -> Iterator[LibsvmChunk]:
        """Yield a chunk whenever it exceeds `max_value_count` (None: never), and then the rest."""
        numbered_lines = enumerate(self._text_file.iterate_lines(), start=1)
        chunk = _make_empty_chunk()
        extreme_indices: set[int] = set()
        while line_group := list(islice(numbered_lines, LINES_PER_PARSE)):
            if max_value_count is not None and _count_values(chunk) > max_value_count:
                extreme_indices.update(self._get_extreme_indices(chunk))
                yield chunk
                chunk = _make_empty_chunk()
            self._append_lines(chunk, line_group)
            check_size_limit(self._text_file.name, _count_values(chunk))
        extreme_indices.update(self._get_extreme_indices(chunk))
        self._check_zero_based(extreme_indices)
        yield chunk

    def _get_extreme_indices(self, chunk: LibsvmChunk) -> list[int]:
        """Return the smallest and largest index in `chunk`, if `_check_zero_based` needs them."""
        if self._last_zero_based_index is None or not chunk.feature_indices:
            return []
        return [min(chunk.feature_indices), max(chunk.feature_indices)]

    def _check_zero_based(self, extreme_indices: set[int]) -> None:
        """Raise InputError if `extreme_indices` are shifted up from those of a zero-based model."""
        last_index = self._last_zero_based_index
        if last_index is None or 0 in extreme_indices:
            return
        if max(extreme_indices, default=0) > last_index:
            raise InputError(
                f"{self.source}: the indices run from {min(extreme_indices)} to "
                f"{max(extreme_indices)}, but the model's run from 0 to {last_index}. If this "
                "file's indices start at 1, subtract 1 from each. Otherwise add 0:0 to any row."
            )

    def _append_lines(self, chunk: LibsvmChunk, numbered_lines: list[tuple[int, str]]) -> None:
        """Parse `numbered_lines`, which are (line number, line) pairs, and add them to `chunk`."""
        rows_by_line = {}
        for line_number, line in numbered_lines:
            row = _split_label(line)
            if row is not None:
                rows_by_line[line_number] = row
        try:
            entry_counts, indices, values = _parse_entries(list(rows_by_line.values()))
        except ValueError:
            # The rows are parsed together for speed, and separately only to locate an error.
            self._check_each_entry(rows_by_line)
            raise

        # Each row's index is repeated once for each of its entries.
        row_indices = count(len(chunk.line_numbers))
        chunk.row_indices.extend(chain.from_iterable(map(repeat, row_indices, entry_counts)))
        chunk.feature_indices.extend(indices)
        chunk.values.extend(values)
        chunk.line_numbers.extend(rows_by_line)
        chunk.labels.extend(label for label, _ in rows_by_line.values())

    def _check_each_entry(self, rows_by_line: dict[int, tuple[str, str]]) -> None:
        """Raise InputError for the first invalid entry or row in `rows_by_line`."""
        for line_number, (label, entries_text) in rows_by_line.items():
            # A duplicate index is detected only in the complete row, which comes last.
            for text in [*entries_text.split(), entries_text]:
                try:
                    _parse_entries([(label, text)])
                except ValueError as error:
                    location = format_row_location(self._text_file.name, line_number)
                    problem = str(error).format(token=quote_value(text))
                    raise InputError(f"{location}: {problem}.") from None


def _make_empty_chunk() -> LibsvmChunk:
    return LibsvmChunk(line_numbers=[], labels=[], row_indices=[], feature_indices=[], values=[])


def _count_values(chunk: LibsvmChunk) -> int:
    """Return the number of labels and entries in `chunk`."""
    return len(chunk.labels) + len(chunk.values)


def _parse_feature_indices(names: Iterable[str]) -> list[int]:
    """Return those of `names` that are valid feature indices, as integers."""
    # The comparison uses `float`, because `int` raises an error for thousands of digits.
    return [int(name) for name in names if name.isdecimal() and float(name) <= MAX_INDEX]


def _split_label(line: str) -> tuple[str, str] | None:
    """Return the label of `line` and the text of its entries, or None if it contains no row."""
    line = line.partition("#")[0].replace("\t", " ").strip()
    if "qid:" in line:  # Query IDs are for ranking, and are ignored.
        line = re.sub(r" qid:\S*", "", line)
    label, _, entries_text = line.partition(" ")
    return (label, entries_text) if label else None


def _parse_entries(rows: list[tuple[str, str]]) -> tuple[list[int], list[int], list[Any]]:
    """Return the entry count of each of `rows`, and the indices and values of all entries.

    `rows` are results of `_split_label`. Invalid input raises ValueError, whose message may contain
    the placeholder "{token}" for the invalid text.
    """
    if any(":" in label for label, _ in rows):
        raise ValueError("the label is missing")
    entry_counts = [entries_text.count(":") for _, entries_text in rows]
    total_count = sum(entry_counts)
    text = " ".join(entries_text for _, entries_text in rows)

    # Each entry must consist of three tokens: an index, a colon and a value.
    tokens = text.replace(":", " : ").split()
    index_tokens = tokens[0::3]
    value_tokens = tokens[2::3]
    has_only_triples = len(tokens) == 3 * total_count and tokens[1::3] == [":"] * total_count
    has_space_at_colon = ": " in text or " :" in text
    has_integer_indices = not index_tokens or "".join(index_tokens).isdecimal()
    if not has_only_triples or has_space_at_colon or not has_integer_indices:
        raise ValueError("{token} is not INDEX:VALUE")

    indices = list(map(int, index_tokens))
    if max(indices, default=0) > MAX_INDEX:
        raise ValueError(f"an index is above the limit of {MAX_INDEX:,}")
    index_iterator = iter(indices)
    for entry_count in entry_counts:
        if len(set(islice(index_iterator, entry_count))) < entry_count:
            raise ValueError("the row has a duplicate index")

    # If any value is not a float literal, all stay strings, and are validated like CSV cells.
    if "_" in text:  # `float` would parse 1_0 as 10.
        return entry_counts, indices, value_tokens
    try:
        return entry_counts, indices, list(map(float, value_tokens))
    except ValueError:
        return entry_counts, indices, value_tokens
