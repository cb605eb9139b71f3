"""`Encoder`: the mapping from a table's columns to a model's terms, fixed at fit time."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from purelr.formula.expressions import Node, format_expression, get_column_names, is_comparison
from purelr.utils.named_tuple import NamedTuple

BOOLEAN_LEVELS = ["FALSE", "TRUE"]  # The levels of a comparison or of a boolean column.
# The baseline of an imported column whose known levels all have terms. With it, unseen="baseline"
# sets every indicator to 0, as the other library does, instead of using a level's coefficient.
UNNAMED_BASELINE = "(other)"


class Factor(NamedTuple):
    """One multiplicand of a term.

    If `level` is None, the factor is the numeric value of `expression`. Otherwise it is the
    indicator of that level, which is an index into the result of `get_factor_levels`.
    """

    expression: Node
    level: int | None = None

    @property
    def column(self) -> str | None:
        """The column name if the expression is a bare column, and otherwise None."""
        return self.expression.tokens[0] if self.expression.kind == "name" else None

    @property
    def display_name(self) -> str:
        """The column name, or the expression as R prints it."""
        return format_expression(self.expression) if self.column is None else self.column


Term = tuple[Factor, ...]  # One column of the design matrix: the product of these factors.


def get_factor_levels(factor: Factor, features: Mapping[str, list[str] | None]) -> list[str]:
    """Return the levels of the expression in `factor`, or [] if it is numeric.

    `features` is as in `Encoder.features`.
    """
    if factor.column is not None:
        return features[factor.column] or []
    return BOOLEAN_LEVELS if is_comparison(factor.expression) else []


class Encoder(NamedTuple):
    """The structure of a model, as plain data: z = offsets + intercept + Σ coefficient × term.

    `design_matrix.encode_cells` evaluates the terms on a table.
    """

    classes: list[object]  # With two classes, the positive one is last.
    # The column name for each role in the fit, or None if it was passed as an array in Python.
    roles: dict[str, str | None]
    # For each feature column, its levels with the baseline first, or None if it is numeric.
    features: dict[str, list[str] | None]
    term_names: list[str]
    terms: list[Term]
    offsets: list[Node]  # From the formula. A column with the role "offset" is added to these.
    intercept: bool

    # The origin of the terms.
    formula: str | None
    dot_columns: list[str]  # The columns that "." stood for in the formula.
    omitted_terms: list[str]  # The names of the terms that were dropped as redundant.

    # The format of the training table. Older model files lack some fields, which are then None.
    table_columns: list[str]  # All its column names, in order.
    had_column_names: bool | None  # False if those names were generated: x1, x2, ...
    missing_tokens: list[str] | None  # None for the default tokens.
    # By column, a mapping from each alias in the training data, such as "NORTH", to its level.
    level_aliases: dict[str, dict[str, str]]
    format_deviations: list[str]  # A phrase for each way in which it differed from plain CSV.
    decimal: str | None  # "point" or "comma", or None if it had no decimal separator.
    is_decimal_explicit: bool  # Whether the user set the decimal separator.
    is_zero_based: bool | None  # Whether it was a LIBSVM file that used the index 0.
    casefold_codes: bool  # Whether codes such as "a/a" and "A/A" are one level, as in older files.
    # Whether clusters such as "North" and "NORTH" are one. They were two before file version 4.
    casefold_clusters: bool = True

    # By feature column, the number or level that replaces a missing value. None: no imputation.
    fill_values: dict[str, float | str] | None = None
    # By term name, the sⱼ of an imported model's penalty (l2/2)·Σ sⱼ²βⱼ² + l1·Σ sⱼ|βⱼ|.
    penalty_scales: dict[str, float] | None = None

    @property
    def has_offset(self) -> bool:
        """Whether z includes an offset, from a column or from the formula."""
        return "offset" in self.roles or bool(self.offsets)

    @property
    def has_count_label(self) -> bool:
        """Whether the label is a count of successes rather than a class."""
        return "trials" in self.roles or "failures" in self.roles

    @property
    def has_only_indexed_terms(self) -> bool:
        """Whether the terms are just numeric columns named by ascending integers, as in LIBSVM.

        The model must also have no formula, offset or custom missing-value tokens.
        """
        has_categorical_feature = any(self.features.values())
        if self.formula or self.has_offset or self.missing_tokens or has_categorical_feature:
            return False
        if self.term_names != list(self.features) or not "".join(self.term_names).isdecimal():
            return False
        indices = list(map(int, self.term_names))
        # Converting back to strings rejects names such as "01".
        return indices == sorted(indices) and list(map(str, indices)) == self.term_names

    def get_term_columns(self, term_index: int) -> list[str]:
        """Return the distinct names of the table columns that the term `term_index` uses."""
        names = []
        for factor in self.terms[term_index]:
            names.extend(get_column_names(factor.expression))
        return list(dict.fromkeys(names))

    def is_indicator(self, term_index: int) -> bool:
        """Return whether the term `term_index` is a product of indicators, and so is 0 or 1."""
        return all(factor.level is not None for factor in self.terms[term_index])

    def get_indicator_level(self, term_index: int) -> tuple[str, str] | None:
        """Return (column name, level) if the term `term_index` indicates one level, else None."""
        factor, *other_factors = self.terms[term_index]
        if other_factors or factor.column is None or factor.level is None:
            return None
        levels = get_factor_levels(factor, self.features)
        return factor.column, levels[factor.level]

    def get_droppable_effects(self) -> dict[str, list[int]]:
        """Return the term indices of each effect that R's drop1 would test, by effect name.

        By the principle of marginality, an effect is not tested if an interaction contains it.
        """
        terms_by_effect: dict[tuple[str, ...], list[int]] = {}
        for j, term in enumerate(self.terms):
            effect = tuple(factor.display_name for factor in term)
            terms_by_effect.setdefault(effect, []).append(j)
        interactions = [set(effect) for effect in terms_by_effect if len(effect) > 1]
        return {
            ":".join(effect): term_indices
            for effect, term_indices in terms_by_effect.items()
            if not any(set(effect) < interaction for interaction in interactions)
        }

    def drop_terms(self, term_indices: Collection[int]) -> Encoder:
        """Return a copy in which the terms `term_indices` are moved to `omitted_terms`."""
        remaining_indices = sorted(set(range(len(self.terms))).difference(term_indices))
        dropped_names = [self.term_names[j] for j in sorted(term_indices)]
        return self._replace(
            term_names=[self.term_names[j] for j in remaining_indices],
            terms=[self.terms[j] for j in remaining_indices],
            omitted_terms=[*self.omitted_terms, *dropped_names],
        )
