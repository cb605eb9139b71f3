"""From the names of another library's coefficients to a model's levels and terms.

A name is a product of factors, joined by ":". A factor is a variable, such as `age` or `log(age)`,
or a variable and one of its levels, such as `site=south`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from purelr.errors import InputError, format_name_list, quote_value
from purelr.formula.expansion import get_categorical_column
from purelr.formula.expressions import Node, is_comparison
from purelr.preprocessing.contrasts import make_terms
from purelr.preprocessing.encoder import (
    BOOLEAN_LEVELS,
    UNNAMED_BASELINE,
    Factor,
    Term,
    get_factor_levels,
)
from purelr.preprocessing.levels import LevelLookup, group_levels, sort_levels
from purelr.readers.normalization import BOOLEAN_VALUES, casefold_text, format_cell
from purelr.readers.number_parsing import NumberFormat

MAX_NAME_SEPARATORS = 50  # Parsing a name takes time that is polynomial in this count.

Effect = tuple[Node, ...]
Features = Mapping[str, "list[str] | None"]  # As in `Encoder.features`.


class NamedFactor(NamedTuple):
    """One factor of a coefficient's name."""

    expression: Node
    level: str | None  # as the name has it, or None if the factor is numeric


NamedTerm = tuple[NamedFactor, ...]


class NameParser:
    """Parses coefficient names into products of the variables of `effects`."""

    def __init__(self, effects: Iterable[Effect]) -> None:
        self._effects = {frozenset(effect): effect for effect in map(_unwrap_effect, effects)}
        self._variables: dict[str, Node] = {}
        self._normalized_variables: dict[str, Node | None] = {}  # None if it is ambiguous
        for variable in {variable for effect in self._effects for variable in effect}:
            name = Factor(variable).display_name
            self._variables[name] = variable
            key = _normalize_name(name)
            is_ambiguous = key in self._normalized_variables
            self._normalized_variables[key] = None if is_ambiguous else variable

    def parse_name(self, name: str) -> NamedTerm | None:
        """Return the factors of `name` in its effect's order, or None if it matches no effect."""
        if name.count(":") + name.count("=") > MAX_NAME_SEPARATORS:
            return None
        factors = self._parse_product(name, cache={}) or ()
        factor_by_variable = {factor.expression: factor for factor in factors}
        effect = self._effects.get(frozenset(factor_by_variable))
        if effect is None or len(effect) != len(factors):
            return None
        return tuple(factor_by_variable[variable] for variable in effect)

    def _parse_product(self, text: str, cache: dict[str, NamedTerm | None]) -> NamedTerm | None:
        """Return the factors of `text`, or None. `cache` has the results for shorter texts.

        A level may contain ":", unless what follows it is itself a product.
        """
        if text not in cache:
            cache[text] = self._split_product(text, cache)
        return cache[text]

    def _split_product(self, text: str, cache: dict[str, NamedTerm | None]) -> NamedTerm | None:
        if text in self._variables:
            return (NamedFactor(self._variables[text], level=None),)
        for separator in re.finditer(":", text):
            first_factor = self._parse_factor(text[: separator.start()])
            if first_factor and (others := self._parse_product(text[separator.end() :], cache)):
                return (first_factor, *others)
        factor = self._parse_factor(text)
        return (factor,) if factor else None

    def _parse_factor(self, text: str) -> NamedFactor | None:
        """Return `text` as `variable` or `variable=level`, or None if it is neither."""
        if variable := self._find_variable(text):
            return NamedFactor(variable, level=None)
        for separator in re.finditer("=", text):
            variable = self._find_variable(text[: separator.start()])
            level = format_cell(text[separator.end() :])
            if variable and level:
                return NamedFactor(variable, level)
        return None

    def _find_variable(self, name: str) -> Node | None:
        return self._variables.get(name) or self._normalized_variables.get(_normalize_name(name))


def _normalize_name(name: str) -> str:
    """Return the variable `name` case-folded, and without spaces if it may be an expression."""
    text = casefold_text(name)
    return text.replace(" ", "") if "(" in text else text


def _unwrap_effect(effect: Effect) -> Effect:
    """Return `effect` with each C(g) replaced by g."""
    return tuple(node.children[0] if get_categorical_column(node) else node for node in effect)


def group_named_levels(terms: Iterable[NamedTerm]) -> dict[str, list[list[str]]]:
    """Return, for each categorical column in `terms`, its levels in each effect that has it."""
    levels_by_effect: dict[str, dict[Effect, list[str]]] = {}
    for term in terms:
        for expression, level in term:
            column = Factor(expression).column
            if column is not None and level is not None:
                effect = tuple(factor.expression for factor in term)
                levels_by_effect.setdefault(column, {}).setdefault(effect, []).append(level)
    return {column: list(levels.values()) for column, levels in levels_by_effect.items()}


class LevelEvidence(NamedTuple):
    """What is known about the levels of the categorical column `name`."""

    name: str
    levels_by_effect: list[list[str]]  # the levels that have a coefficient, in each effect
    baseline: object  # None unless it is stated
    value_counts: Mapping[Any, int]  # of the cells in the data
    declared_order: Sequence[Any]
    number_format: NumberFormat


def resolve_levels(evidence: LevelEvidence, allows_missing_terms: bool) -> tuple[list[str], bool]:
    """Return the levels of a column, with any baseline first, and whether there is a baseline.

    Raises InputError if several levels have no coefficient, unless `allows_missing_terms`.
    """
    levels = _collect_levels(evidence)
    lookup = LevelLookup(levels, evidence.number_format, casefold_codes=False)
    uncoded_indices: set[int] = set()
    for named_levels in evidence.levels_by_effect or [[]]:
        coded_indices = set(map(lookup.find_index, named_levels))
        uncoded_indices.update(k for k in range(len(levels)) if k not in coded_indices)
    uncoded_levels = [levels[k] for k in sorted(uncoded_indices)]

    if evidence.baseline is not None:
        baseline = levels[lookup.find_index(evidence.baseline) or 0]
    elif not uncoded_levels:
        _check_no_aliased_baseline(evidence, lookup)
        return levels, False
    else:
        baseline = uncoded_levels[0]
    if set(uncoded_levels) - {baseline} and not allows_missing_terms:
        raise _make_uncoded_levels_error(evidence, uncoded_levels, baseline)
    return [baseline, *(level for level in levels if level != baseline)], True


def _collect_levels(evidence: LevelEvidence) -> list[str]:
    """Return the sorted levels that the names, the baseline or the data in `evidence` have."""
    number_format = evidence.number_format
    levels = list(dict.fromkeys(level for named in evidence.levels_by_effect for level in named))
    if evidence.baseline is not None:
        baseline = format_cell(evidence.baseline)
        value = number_format.canonicalize_cell(baseline)
        is_text = isinstance(value, str) and value not in BOOLEAN_VALUES
        named_values = map(number_format.canonicalize_cell, levels)
        # The other library distinguishes "north" from "North", but not 2 from 2.0.
        if baseline not in levels and (is_text or value not in named_values):
            levels.append(baseline)

    lookup = LevelLookup(levels, number_format, casefold_codes=False)
    counts_by_index: dict[int | None, dict[Any, int]] = {}
    for cell, count in evidence.value_counts.items():
        counts_by_index.setdefault(lookup.find_index(cell), {})[cell] = count
    groups = group_levels(counts_by_index.get(None, {}))
    for index, level in enumerate(levels):
        # A level takes its most frequent form in the data, which exported programs match.
        aliases = Counter(counts_by_index.get(index, {level: 1})).most_common()
        groups.append([cell for cell, _ in aliases])
    levels = list(map(format_cell, sort_levels(groups, evidence.declared_order, number_format)))
    if list(map(casefold_text, levels)) == ["true"]:
        return list(BOOLEAN_LEVELS)
    return levels


def name_boolean_levels(value_counts: Mapping[Any, int]) -> list[str]:
    """Return the levels false and true, each in its most frequent form in `value_counts`."""
    levels = list(BOOLEAN_LEVELS)
    for group in group_levels(value_counts):
        level = format_cell(group[0])
        levels[BOOLEAN_VALUES[level.casefold()]] = level
    return levels


def _check_no_aliased_baseline(evidence: LevelEvidence, lookup: LevelLookup) -> None:
    """Raise InputError if two cells denote one level, since one of them may be the baseline."""
    text_by_index: dict[int | None, str] = {}
    for text in sorted(map(format_cell, evidence.value_counts)):
        other_text = text_by_index.setdefault(lookup.find_index(text), text)
        if other_text != text and isinstance(evidence.number_format.canonicalize_cell(text), str):
            raise InputError(
                f"column {quote_value(evidence.name)} has both {quote_value(other_text)} and "
                f"{quote_value(text)}, and one of them may be the other library's baseline. Set "
                "the baseline, or use one form of each level."
            )


def _make_uncoded_levels_error(
    evidence: LevelEvidence, uncoded_levels: list[str], baseline: str
) -> InputError:
    """Return the error for `uncoded_levels`, of which only `baseline` may lack a coefficient."""
    column = quote_value(evidence.name)
    if evidence.baseline is None:
        problem = (
            f"the levels {format_name_list(uncoded_levels)} of column {column} have no "
            "coefficient, and only one can be the baseline."
        )
    else:
        other_levels = format_name_list([level for level in uncoded_levels if level != baseline])
        problem = (
            f"column {column} has the baseline {quote_value(baseline)}, but there is also no "
            f"coefficient for {other_levels}."
        )
    named_levels = sorted({level for named in evidence.levels_by_effect for level in named})
    if named_levels:
        problem += f" The coefficients are for {format_name_list(named_levels)}."
    return InputError(f"{problem} Correct the names, or add a coefficient of 0 for each level.")


def convert_terms(
    named_terms: Iterable[NamedTerm], features: Features, number_format: NumberFormat
) -> list[Term]:
    """Return `named_terms` with each level as an index into its variable's levels in `features`."""
    lookups: dict[Node, LevelLookup] = {}

    def convert_factor(expression: Node, level: str | None) -> Factor:
        factor = Factor(expression)
        levels = get_factor_levels(factor, features)
        if level is None and not levels:
            return factor
        if level is None and is_comparison(expression):
            level = "TRUE"
        name = factor.display_name
        if level is None:
            raise InputError(
                f"{quote_value(name)} is categorical, so its coefficients must be named by level, "
                f"as in {quote_value(f'{name}={levels[-1]}')}."
            )
        if expression not in lookups:
            lookups[expression] = LevelLookup(levels, number_format, casefold_codes=False)
        level_index = lookups[expression].find_index(level)
        if level_index is None:
            raise InputError(f"{quote_value(name)} has no level {quote_value(level)}.")
        return factor._replace(level=level_index)

    return [tuple(convert_factor(*factor) for factor in term) for term in named_terms]


def format_term_name(term: Term, features: Features) -> str:
    """Return the name that a fit gives to `term`, whose levels are in `features`."""
    return ":".join(
        factor.display_name
        if factor.level is None
        else f"{factor.display_name}={get_factor_levels(factor, features)[factor.level]}"
        for factor in term
    )


def add_missing_terms(
    terms: list[Term],
    effects: Sequence[Effect],
    features: Features,
    has_intercept: bool,
    allows_missing_terms: bool,
) -> list[Term]:
    """Return `terms` and the other terms of `effects`, in the order that a fit gives them.

    Raises InputError if there are other terms, unless `allows_missing_terms`.
    """
    known_terms = set(terms)
    missing_terms = {
        name: term
        for name, term in zip(*make_terms(effects, features, has_intercept))
        if term not in known_terms and f"={UNNAMED_BASELINE}" not in name
    }
    if missing_terms and not allows_missing_terms:
        raise InputError(
            f"there is no coefficient for {format_name_list(list(missing_terms))}. Add a "
            "coefficient of 0 for each, or remove the term from the model."
        )
    effect_indices = {_unwrap_effect(effect): index for index, effect in enumerate(effects)}

    def make_sort_key(term: Term) -> tuple[int, list[int]]:
        effect = tuple(factor.expression for factor in term)
        return effect_indices[effect], [factor.level or 0 for factor in reversed(term)]

    return sorted([*terms, *missing_terms.values()], key=make_sort_key)
