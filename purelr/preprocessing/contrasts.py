"""Treatment coding: the terms for a formula's effects, by the rules of R's `model.matrix`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

from purelr.errors import InputError, quote_value
from purelr.formula.expressions import Node, is_categorical_call, make_name_node
from purelr.preprocessing.encoder import Factor, Term, get_factor_levels

# An interaction of a few categorical variables could otherwise have billions of terms.
MAX_FORMULA_TERMS = 200_000

FeatureLevels = Mapping[str, "list[str] | None"]  # As in `Encoder.features`.
NamedFactor = tuple[str, Factor]


def make_terms(
    effects: Sequence[tuple[Node, ...]] | None, features: FeatureLevels, intercept: bool
) -> tuple[list[str], list[Term]]:
    """Return the term names and the terms for `effects`.

    `features` has the levels of each column. If `effects` is None, each feature is a main effect.

    A categorical variable omits its baseline level if earlier terms already span it. That is so if
    the effect without that variable is empty, or is contained in an earlier effect. If `intercept`
    is False, the first categorical variable replaces the intercept, and keeps every level.

    >>> make_terms(None, {"x": None, "g": ["a", "b"], "h": ["c", "d"]}, intercept=False)[0]
    ['x', 'g=a', 'g=b', 'h=d']
    """
    if effects is None:
        effects = [(make_name_node(name),) for name in features]
    names: list[str] = []
    terms: list[Term] = []
    is_constant_spanned = intercept
    for effect_index, effect in enumerate(effects):
        # A fast path for a bare numeric column. It saves seconds on wide sparse data.
        if len(effect) == 1 and effect[0].kind == "name":
            column_name = effect[0].tokens[0]
            if not features[column_name]:
                names.append(column_name)
                terms.append((Factor(effect[0]),))
                continue

        factors_by_variable: list[list[NamedFactor]] = []
        for variable in effect:
            named_factors = _make_named_factors(variable, features)
            _, first_factor = named_factors[0]
            is_categorical = first_factor.level is not None
            if is_categorical:
                if is_constant_spanned and _is_margin_spanned(variable, effects, effect_index):
                    named_factors = named_factors[1:]
                is_constant_spanned = True
            factors_by_variable.append(named_factors)

        term_count = len(terms) + math.prod(map(len, factors_by_variable))
        if len(effect) > 1 and term_count > MAX_FORMULA_TERMS:
            raise InputError(f"the formula expands to over {MAX_FORMULA_TERMS:,} terms.")
        # In R the first variable varies fastest, whereas in `product` the last one does.
        for reversed_combination in product(*reversed(factors_by_variable)):
            combination = reversed_combination[::-1]
            names.append(":".join(name for name, _ in combination))
            terms.append(tuple(factor for _, factor in combination))
    _check_unique_names([*names, "intercept"])
    return names, terms


def _make_named_factors(variable: Node, features: FeatureLevels) -> list[NamedFactor]:
    """Return one factor for a numeric `variable`, or one for each of its levels in `features`."""
    expression = variable.children[0] if is_categorical_call(variable) else variable
    factor = Factor(expression)
    levels = get_factor_levels(factor, features)
    if not levels:
        return [(factor.display_name, factor)]
    return [
        (f"{factor.display_name}={level}", Factor(expression, level=level_index))
        for level_index, level in enumerate(levels)
    ]


def _is_margin_spanned(
    variable: Node, effects: Sequence[tuple[Node, ...]], effect_index: int
) -> bool:
    """Return whether `effects[effect_index]` without `variable` is empty or in an earlier one."""
    margin = set(effects[effect_index]) - {variable}
    return not margin or any(map(margin.issubset, effects[:effect_index]))


def _check_unique_names(names: list[str]) -> None:
    """Raise InputError if the term `names` contain a duplicate."""
    if len(set(names)) < len(names):
        duplicate_name, _ = Counter(names).most_common(1)[0]
        raise InputError(
            f"two terms would be named {quote_value(duplicate_name)}; rename a column."
        )
