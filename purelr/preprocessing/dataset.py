"""`Dataset`: a table's rows in numeric form, ready for fitting or prediction."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set
from itertools import groupby

from purelr.linalg.columns import Column, take_rows
from purelr.preprocessing.encoder import Encoder
from purelr.readers.table import FileFormat, format_row_location
from purelr.solver import Objective
from purelr.utils.named_tuple import NamedTuple
from purelr.vectors import Vector


class Dataset(NamedTuple):
    """The design matrix of an encoder, with each row's label, weight, offset and cluster.

    An optional field is None if the data does not have it.

    If the label is a count of successes, each table row becomes up to two dataset rows with the
    same line number: one for its successes, if it has any, and then one for its failures.
    """

    encoder: Encoder
    source: str | None  # The file name, or None for data in memory.
    roles: Mapping[str, str | None]  # As in `Encoder.roles`, but for the columns of this table.
    line_numbers: Sequence[int]  # Each row's line in the file, or its index in Python.
    columns: Sequence[Column]  # The design matrix, with one column per term.
    offsets: Vector | None
    y: Sequence[int]  # Each row's class index. Empty if the labels were not read.
    weights: Vector | None  # The row weights, multiplied by `trials`.
    trials: Vector | None  # The number of successes or failures that each row represents.
    clusters: Sequence[int] | None  # Each row's cluster index.
    dropped_row_count: int  # Table rows that were dropped for a missing value.
    unseen_row_count: int  # Table rows with a level that the encoder does not have.
    notes: Sequence[str] = ()  # Messages for the user about how the table was read.
    # The line numbers of all the table rows, including unused ones. Set only for a holdout.
    all_line_numbers: Sequence[int] = ()
    file_format: FileFormat | None = None  # None unless the table is a delimited file.
    zero_weight_row_count: int = 0  # Table rows that were dropped for a weight or trials of 0.
    imputed_row_count: int = 0  # Lines in which a missing value was replaced by a fill value.
    imputed_line_numbers: Set[int] = frozenset()  # Those lines.
    imputed_lines_by_column: Mapping[str, Set[int]] | None = None  # The same, for each feature.
    # Each feature column by name, with levels as indices and NaN for a missing value. It is set
    # only for a fit with `impute`, which computes the fill values again after a split.
    unfilled_features: Mapping[str, Column] | None = None

    @property
    def objective(self) -> Objective:
        """The unpenalized objective on these rows."""
        return Objective(
            columns=self.columns,
            y=self.y,
            class_count=max(2, len(self.encoder.classes)),
            weights=self.weights,
            offsets=self.offsets,
            has_intercept=self.encoder.intercept,
        )

    @property
    def used_row_count(self) -> int:
        """The number of table rows that the dataset rows come from."""
        if self.trials is None:
            return len(self.line_numbers)
        return len(set(self.line_numbers))

    def format_location(self, row_index: int) -> str:
        """Return the origin of the row `row_index`, such as "loans.csv, line 41" or "row 40"."""
        return format_row_location(self.source, self.line_numbers[row_index])

    def get_disjoint_row_numbers(self, other: Dataset) -> list[int] | None:
        """Return the 1-based numbers of the table rows in this dataset.

        Returns None if some table row is split between this dataset and `other`.
        """
        used_lines = set(self.line_numbers)
        if not used_lines.isdisjoint(other.line_numbers):
            return None
        return [
            row_number
            for row_number, line_number in enumerate(self.all_line_numbers, start=1)
            if line_number in used_lines
        ]

    def get_binomial_counts(self) -> list[tuple[float, float, float]]:
        """Return (successes, failures, weight) for each table row, or [] without a count label."""
        if self.trials is None or self.weights is None:
            return []
        counts = []
        for _, group in groupby(range(len(self.line_numbers)), key=self.line_numbers.__getitem__):
            rows = list(group)
            total_weight = sum(self.weights[i] for i in rows)
            total_trials = sum(self.trials[i] for i in rows)
            weight_per_trial = total_weight / total_trials
            count_by_class = {self.y[i]: self.weights[i] / weight_per_trial for i in rows}
            successes = count_by_class.get(1, 0.0)
            failures = count_by_class.get(0, 0.0)
            counts.append((successes, failures, weight_per_trial))
        return counts

    def drop_terms(self, term_indices: Collection[int]) -> Dataset:
        """Return a copy without the terms `term_indices`, in both the columns and the encoder."""
        dropped_indices = set(term_indices)
        columns = [column for j, column in enumerate(self.columns) if j not in dropped_indices]
        return self._replace(encoder=self.encoder.drop_terms(term_indices), columns=columns)

    def select_row_fractions(
        self, numerators: Sequence[int], denominators: Sequence[int]
    ) -> Dataset:
        """Return a dataset in which row i has `numerators[i] / denominators[i]` of its weight.

        The trials are scaled in the same way. A row whose numerator is 0 is dropped.
        """
        rows = [i for i, numerator in enumerate(numerators) if numerator]

        def scale_values(values: Vector) -> Vector:
            return [values[i] / denominators[i] * numerators[i] for i in rows]

        line_numbers = [self.line_numbers[i] for i in rows]
        imputed_line_numbers = set(self.imputed_line_numbers).intersection(line_numbers)
        unfilled_features = None
        if self.unfilled_features is not None:
            feature_columns = take_rows(list(self.unfilled_features.values()), rows)
            unfilled_features = dict(zip(self.unfilled_features, feature_columns))

        # An optional field that is None stays None.
        return self._replace(
            line_numbers=line_numbers,
            columns=take_rows(self.columns, rows),
            offsets=self.offsets and [self.offsets[i] for i in rows],
            y=[self.y[i] for i in rows],
            weights=self.weights and scale_values(self.weights),
            trials=self.trials and scale_values(self.trials),
            clusters=self.clusters and [self.clusters[i] for i in rows],
            imputed_row_count=len(imputed_line_numbers),
            imputed_line_numbers=imputed_line_numbers,
            unfilled_features=unfilled_features,
        )
