"""The language-independent description of an exported model: its header, columns and scores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from purelr import core
from purelr.export.level_matching import LevelTables, build_level_tables, list_missing_tokens
from purelr.formula.expressions import format_expression, get_column_names, make_name_node
from purelr.model.fitted_model import FittedModel
from purelr.model.prediction import get_output_column_names
from purelr.model.summary import describe_outcome
from purelr.options.definitions import Options
from purelr.preprocessing.encoder import Encoder, Factor, Term
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.number_parsing import DECIMAL_SEPARATORS, MissingValueDetector, NumberFormat
from purelr.utils.version import __version__
from purelr.vectors import Vector

# The header lists at most this many columns, or levels of a column. The code has them all.
MAX_LISTED_ITEMS = 100
INVALID_ROW_LINES = [
    "A row is invalid if a term is not finite, or if it has a missing value or an unseen level for",
    "which the list below gives no replacement.",
]


class Program(NamedTuple):
    """An exported model."""

    source_code: str
    notes: list[str]  # limitations to report to the user


class Summand(NamedTuple):
    """A coefficient times a product of factors, in the sum for z. The intercept has no factors."""

    name: str
    coefficient: float
    factors: Term


class ModelSpec(NamedTuple):
    """What every exported program needs to know. Terms whose coefficient is 0 are omitted."""

    model: FittedModel
    score_summands: list[list[Summand]]  # for each score, in the order in which `predict` adds
    numeric_columns: list[str]  # the numeric columns that the summands use
    # The other numeric columns, such as those that the lasso omits. An exported program validates
    # them, because `predict` does.
    unused_columns: list[str]
    levels: dict[str, list[str]]  # of each categorical column
    offset_column: str | None
    decimal_separator: str  # the only one that is accepted in a number given as text
    missing_codes: list[float]  # the numbers that denote a missing value
    missing_tokens: list[str]  # the lowercase texts that do so in a numeric column
    fill_values: dict[str, float | str]  # by column, the replacement for a missing value
    uses_baseline: bool  # whether an unseen level gets the baseline level
    threshold: float
    output_columns: list[str]  # the names of the columns that `predict` writes

    @property
    def logit_threshold(self) -> float:
        """The z above which the positive class is predicted."""
        return core.logit(self.threshold)

    @property
    def numeric_fill_values(self) -> dict[str, float]:
        """The items of `fill_values` whose column is numeric."""
        return {
            name: float(value)
            for name, value in self.fill_values.items()
            if name not in self.levels
        }

    @property
    def first_libsvm_index(self) -> int | None:
        """The lowest valid feature index if the model was fitted to a LIBSVM file, or else None.

        Only in that case are all column names integers, with a label that is not one of them.
        """
        encoder = self.model.encoder
        if encoder.roles["label"] != "label" or not all(map(str.isdecimal, encoder.table_columns)):
            return None
        is_one_based = encoder.is_zero_based is False and "0" not in encoder.features
        return 1 if is_one_based else 0

    def build_level_lookup(self, column: str) -> LevelLookup:
        """Return the lookup with which `predict` maps a cell of `column` to a level."""
        number_format = NumberFormat(self.decimal_separator)
        return LevelLookup(self.levels[column], number_format, self.model.encoder.casefold_codes)

    def build_level_tables(self, column: str, boolean_strings: Sequence[str] = ()) -> LevelTables:
        """Return the tables for `column`, in a language with `boolean_strings` for false, true."""
        return build_level_tables(
            self.model.encoder,
            column,
            NumberFormat(self.decimal_separator),
            uses_baseline=self.uses_baseline,
            boolean_strings=boolean_strings,
        )

    def describe_format_deviations(self, instruction: str) -> list[str]:
        """Return a note with `instruction` if the training file was not plain CSV, or []."""
        deviations = self.model.encoder.format_deviations
        if not deviations:
            return []
        reasons = ", and ".join(deviations)
        return [f"The training file is not plain CSV: {reasons}. {instruction}"]

    def describe_return_value(self) -> str:
        """Return a phrase for what the exported `predict_proba` computes."""
        if self.model.is_multiclass:
            return "each class's probability"
        return "the positive class's probability"

    def describe_column(self, column: str) -> str:
        """Return a phrase for the values that `column` accepts."""
        if column in self.levels:
            level_strings = [f'"{name}"' for name in self.levels[column]]
            description = "one of " + ", ".join(_truncate_list(level_strings))
            if self.uses_baseline:
                description += f"; {level_strings[0]} if unseen"
            if column in self.fill_values:
                description += f'; "{self.fill_values[column]}" if missing'
            return description
        if column in self.fill_values:
            return f"a number; {self.fill_values[column]!r} if missing"
        return "the offset, a number" if column == self.offset_column else "a number"

    def format_script_usage(self, usage_template: str) -> str:
        """Return `usage_template` completed for a language in which a row maps names to values."""
        usage = usage_template.format(return_value=self.describe_return_value())
        if self.first_libsvm_index is not None:
            usage += "The columns are LIBSVM feature indices. An index that a row omits is 0."
        return usage

    def format_header(
        self,
        usage: str,
        notes: Sequence[str] = (),
        column_lines: Sequence[str] | None = None,
    ) -> list[str]:
        """Return the lines of a program's header comment, without comment markers.

        They describe the model, then give `usage` and `notes`, and then list the input columns.
        `column_lines` replaces the default list of columns.
        """
        if column_lines is None:
            names = [*self.numeric_columns, *self.levels, *self.unused_columns]
            descriptions = [f'"{name}": {self.describe_column(name)}' for name in names]
            column_lines = _truncate_list(descriptions)

        lines = self._describe_model()
        lines += ["", *usage.strip().split("\n"), *notes]
        lines += ["", *INVALID_ROW_LINES, "", "Columns:"]
        lines += [f"  {line}" for line in column_lines or ["none"]]
        if self.missing_codes:
            codes = ", ".join(map(str, self.missing_codes))
            lines.append(f"These numbers denote a missing value: {codes}.")
        if self.decimal_separator == ",":
            lines.append("A number that is given as text must use a decimal comma, not a point.")
        return lines

    def _describe_model(self) -> list[str]:
        """Return the first lines of the header: the formula, the outcome and the threshold."""
        model = self.model
        lines = [f"A logistic regression, exported by purelr {__version__}.", ""]
        if model.encoder.formula:
            lines.append(f"Formula: {model.encoder.formula}")
        lines.append(describe_outcome(model.encoder))
        if not model.is_multiclass:
            lines.append(f"Threshold: {self.threshold!r}. A probability above it is positive.")
        _, *term_coefficients = zip(*model.theta)
        zero_term_count = sum(not any(coefficients) for coefficients in term_coefficients)
        if zero_term_count:
            lines.append(f"Terms omitted because their coefficient is 0: {zero_term_count:,}.")
        return lines


def build_model_spec(model: FittedModel, options: Options) -> ModelSpec:
    """Return the description of a program that predicts as `model` does with `options`."""
    encoder = model.encoder
    offset_column = _choose_offset_column(encoder)
    score_summands = [
        list(_iterate_summands(encoder, offset_column, block)) for block in model.theta
    ]
    score_summands[0] += _build_validation_summands(encoder, score_summands)

    used_columns = {
        name
        for factor in _iterate_factors(score_summands)
        for name in get_column_names(factor.expression)
    }
    levels = {name: levels for name, levels in encoder.features.items() if levels}
    all_numeric_columns = [name for name in encoder.features if name not in levels]
    if offset_column is not None and offset_column not in encoder.features:
        all_numeric_columns.append(offset_column)

    decimal_separator = DECIMAL_SEPARATORS[encoder.decimal or "point"]
    number_format = NumberFormat(decimal_separator)
    missing_values = MissingValueDetector(encoder.missing_tokens, number_format)
    return ModelSpec(
        model=model,
        score_summands=score_summands,
        numeric_columns=[name for name in all_numeric_columns if name in used_columns],
        unused_columns=[name for name in all_numeric_columns if name not in used_columns],
        levels=levels,
        offset_column=offset_column,
        missing_codes=sorted(map(float, missing_values.numeric_codes)),
        decimal_separator=decimal_separator,
        missing_tokens=list_missing_tokens(encoder, number_format),
        fill_values=encoder.fill_values or {},
        uses_baseline=options.unseen == "baseline",
        threshold=options.threshold,
        output_columns=get_output_column_names(model.classes),
    )


def _choose_offset_column(encoder: Encoder) -> str | None:
    """Return the name of the offset column of `encoder`, or None if there is no such role."""
    if "offset" not in encoder.roles:
        return None
    if encoder.roles["offset"] is not None:
        return encoder.roles["offset"]
    # The offsets were passed as an array, so generate a name that no other column has.
    existing_names = {name.lower() for name in [*encoder.table_columns, *encoder.features]}
    name = "offset"
    while name in existing_names:
        name += "_"
    return name


def _iterate_summands(
    encoder: Encoder, offset_column: str | None, block: Vector
) -> Iterator[Summand]:
    """Yield the offsets, and then each term with a nonzero coefficient in `block` of θ."""
    offsets = list(encoder.offsets)
    if offset_column is not None:
        offsets.append(make_name_node(offset_column))
    for expression in offsets:
        name = f"offset({format_expression(expression)})"
        yield Summand(name, coefficient=1.0, factors=(Factor(expression),))

    names = ["intercept", *encoder.term_names]
    terms = [(), *encoder.terms]
    for name, coefficient, factors in zip(names, block, terms):
        if coefficient:
            yield Summand(name, float(coefficient), factors)


def _build_validation_summands(
    encoder: Encoder, score_summands: list[list[Summand]]
) -> list[Summand]:
    """Return 0 times each computed expression of `encoder` that `score_summands` omits.

    `predict` rejects a row in which an expression such as log(x) is undefined, even if its
    coefficient is 0. These summands make an exported program reject it too.
    """
    evaluated = {factor.expression for factor in _iterate_factors(score_summands)}
    computed = dict.fromkeys(
        factor.expression for term in encoder.terms for factor in term if factor.column is None
    )
    return [
        Summand(format_expression(expression), coefficient=0.0, factors=(Factor(expression),))
        for expression in computed
        if expression not in evaluated
    ]


def _iterate_factors(score_summands: list[list[Summand]]) -> Iterator[Factor]:
    """Yield every factor of every summand in `score_summands`."""
    for summand in chain.from_iterable(score_summands):
        yield from summand.factors


def _truncate_list(items: list[str]) -> list[str]:
    """Return the first MAX_LISTED_ITEMS of `items`, followed by a count of any others."""
    omitted_count = len(items) - MAX_LISTED_ITEMS
    if omitted_count <= 0:
        return items
    return [*items[:MAX_LISTED_ITEMS], f"and {omitted_count:,} more"]
