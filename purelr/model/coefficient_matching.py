"""From another library's coefficients and an optional table to an encoder, for import and verify.

The coefficient names define the terms. The table adds only what they cannot state: the baseline
levels, the classes and the file format.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from purelr.errors import InputError, format_name_list, quote_value
from purelr.model import coefficient_classes, coefficient_data, coefficient_terms
from purelr.model.coefficient_columns import ColumnLayout, find_layout
from purelr.model.coefficient_parsing import CoefficientSet
from purelr.model.coefficient_terms import LevelEvidence, NamedTerm, NameParser
from purelr.options.definitions import Options
from purelr.preprocessing.cell_parsing import ParsedCells
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.encoder import UNNAMED_BASELINE, Encoder, Factor, Term
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.normalization import (
    BOOLEAN_VALUES,
    canonicalize_label,
    casefold_text,
    format_cell,
)
from purelr.readers.number_parsing import NumberFormat
from purelr.readers.table import Table


class MatchedCoefficients(NamedTuple):
    """An encoder, and the arguments from which `parse_theta` makes θ for it."""

    encoder: Encoder  # With `drop_redundant`, it still has the terms that have no coefficient.
    intercept: Any
    coefficients: Any
    labeled_data: Dataset | None
    notes: list[str]

    @property
    def data(self) -> Dataset:
        """The labeled rows, which training data always has."""
        assert self.labeled_data is not None
        return self.labeled_data


def match_coefficients(
    source: CoefficientSet,
    X: Any,
    options: Options,
    names: Sequence[str] | None = None,
    *,
    is_training_data: bool = False,
) -> MatchedCoefficients:
    """Return the encoder that `source` and `options` define, with the rows of `X` if it is labeled.

    `X` may be None, and `names` are its column names if it has none. If `is_training_data`, it
    must have the label, and each feature column must have a coefficient.
    """
    options = _merge_options(source, options)
    table = coefficient_data.open_optional_table(source, X, options, names)
    layout = find_layout(source, table, names, options, is_training_data)
    if table is None:
        encoder, term_names = _define_encoder(source, layout, None, options)
        if source.term_names is None and not (names or options.features or options.formula):
            encoder = encoder._replace(had_column_names=False)
        data = None
        notes = _describe_unnamed_baselines(encoder)
    else:
        cells = coefficient_data.parse_table(table, layout, source.fill_values, options)
        complete_cells = cells.drop_incomplete_rows()
        labels = coefficient_data.get_observed_labels(complete_cells, len(source.rows))
        if coefficient_data.is_label_implausible(source, layout, labels, options):
            layout = layout._replace(is_labeled=False)
        encoder, term_names = _define_encoder(source, layout, complete_cells, options)
        encoder = coefficient_data.add_table_format(encoder, cells, options)
        data = coefficient_data.read_dataset(cells.table, encoder, layout, options)
        notes = list(table.notes)
        if data is None:
            notes.append("The data has no label, so the coefficients were not checked against it.")

    rows = coefficient_classes.sort_rows(source, encoder.classes, options)
    intercepts = [row[0] for row in rows]
    coefficients: list[Any] = [row[1:] for row in rows]
    if term_names is not None:
        coefficients = [dict(zip(term_names, values)) for values in coefficients]
    if len(encoder.classes) <= 2:
        return MatchedCoefficients(encoder, intercepts[0], coefficients[0], data, notes)
    return MatchedCoefficients(encoder, intercepts, coefficients, data, notes)


def _define_encoder(
    source: CoefficientSet, layout: ColumnLayout, cells: ParsedCells | None, options: Options
) -> tuple[Encoder, list[str] | None]:
    """Return the encoder for `source` and any `cells`, and each coefficient's term name."""
    roles = {role: layout.schema.get_column_name(j) for role, j in layout.roles.by_role.items()}
    labels = None
    if cells is not None and layout.is_labeled:
        labels = coefficient_data.get_observed_labels(cells, len(source.rows))
    elif layout.is_label_inferred:
        roles["label"] = None
    label_baseline = layout.baselines.get(roles["label"] or "")
    is_implicit = coefficient_classes.get_explicit_classes(source, options) is None
    if layout.is_training_data and is_implicit and labels and len(labels.classes) == 1:
        classes = labels.classes  # `verify` proves that one class has no optimum.
    else:
        classes = coefficient_classes.resolve_classes(source, labels, label_baseline, options)
    if "trials" in roles or "failures" in roles:
        classes = _validate_count_classes(classes)

    encoder = _make_encoder(layout, classes, roles, options)
    if source.intercepts is None and encoder.intercept:
        raise InputError(
            'the coefficients have no intercept. Add a term named "intercept", or disable the '
            "intercept if the model has none.",
            [{"intercept": False}],
        )
    number_format = NumberFormat() if cells is None else cells.number_format
    encoder = encoder._replace(features=_resolve_features(layout, cells, options))
    encoder, term_names = _add_terms(encoder, layout, number_format, options)
    encoder = encoder._replace(
        fill_values=_resolve_fill_values(source.fill_values, encoder, layout.schema),
        penalty_scales=_resolve_penalty_scales(source, encoder, layout, number_format, options),
    )
    if cells is None:
        return encoder, term_names
    return _convert_boolean_features(encoder, term_names, cells)


def _merge_options(source: CoefficientSet, options: Options) -> Options:
    """Return `options`, with the keys of `source` as defaults."""
    formula = options.formula or source.formula
    baselines = {**source.baselines, **(options.baseline or {})}
    label = options.label
    if label is None and not (options.formula or "~").lstrip().startswith("~"):
        return options.replace(baseline=baselines or None)  # The explicit formula names the label.
    label = source.label if label is None else label
    return options.replace(label=label, formula=formula, baseline=baselines or None)


def _validate_count_classes(classes: list[Any]) -> list[Any]:
    """Return `classes` as numbers. They must be 0 and 1, as the label counts successes."""
    values = list(map(canonicalize_label, classes))
    if values != list(coefficient_classes.DEFAULT_CLASSES):
        raise InputError(
            f"with counts of successes, the classes must be 0, 1, got {format_name_list(classes)}."
        )
    return values


def _make_encoder(
    layout: ColumnLayout, classes: list[Any], roles: dict[str, str | None], options: Options
) -> Encoder:
    """Return an encoder with `classes` and `roles`, and as yet no features, terms or format."""
    formula = layout.roles.formula
    return Encoder(
        classes=classes,
        roles=roles,
        features={},
        term_names=[],
        terms=[],
        offsets=[] if formula is None else formula.offsets,
        intercept=options.intercept and (formula is None or formula.intercept),
        formula=options.formula,
        dot_columns=list(layout.roles.dot_columns),
        omitted_terms=[],
        table_columns=layout.schema.names,
        had_column_names=True,
        missing_tokens=None if options.missing is None else list(options.missing),
        level_aliases={},
        format_deviations=[],
        decimal=None,
        is_decimal_explicit=False,
        is_zero_based=None,
        casefold_codes=False,
    )


def _resolve_features(
    layout: ColumnLayout, cells: ParsedCells | None, options: Options
) -> dict[str, list[str] | None]:
    """Return the levels of each feature of `layout`, or None for a numeric one."""
    named_levels = coefficient_terms.group_named_levels(layout.terms or ())
    features: dict[str, list[str] | None] = {}
    for name, j in layout.roles.features.items():
        value_counts = cells.value_counts.get(j, {}) if cells else {}
        is_boolean = all(casefold_text(str(cell)) in BOOLEAN_VALUES for cell in value_counts)
        if name not in named_levels and name not in layout.baselines and is_boolean:
            features[name] = None  # `_convert_boolean_features` sets any levels.
            continue
        if layout.terms is None:
            raise _make_unnamed_list_error(f"column {quote_value(name)} is categorical")
        evidence = LevelEvidence(
            name=name,
            levels_by_effect=named_levels.get(name, []),
            baseline=layout.baselines.get(name),
            value_counts=value_counts,
            declared_order=cells.table.categories.get(j, ()) if cells else (),
            number_format=cells.number_format if cells else NumberFormat(),
        )
        levels, has_baseline = coefficient_terms.resolve_levels(evidence, options.drop_redundant)
        is_exhaustive = set(map(casefold_text, levels)) == BOOLEAN_VALUES.keys()
        if not has_baseline and not is_exhaustive and UNNAMED_BASELINE not in levels:
            levels.insert(0, UNNAMED_BASELINE)
        features[name] = levels
    return features


def _make_unnamed_list_error(reason: str) -> InputError:
    return InputError(
        f"{reason}, so the coefficients must be keyed by name: libraries order such terms "
        'differently. Name a level "site=south", and an interaction "site=south:age".'
    )


def _add_terms(
    encoder: Encoder, layout: ColumnLayout, number_format: NumberFormat, options: Options
) -> tuple[Encoder, list[str] | None]:
    """Return `encoder` with its terms, and the term name of each coefficient, if they are named."""
    features = encoder.features
    named_terms: list[Term]
    if layout.terms is None:
        for effect in layout.effects:
            if len(effect) > 1 or effect[0].kind != "name":
                name = ":".join(Factor(variable).display_name for variable in effect)
                raise _make_unnamed_list_error(f"the formula has the term {quote_value(name)}")
        named_terms = [(Factor(effect[0]),) for effect in layout.effects]
    else:
        named_terms = coefficient_terms.convert_terms(layout.terms, features, number_format)
    terms = coefficient_terms.add_missing_terms(
        named_terms, layout.effects, features, encoder.intercept, options.drop_redundant
    )
    name_by_term = {term: coefficient_terms.format_term_name(term, features) for term in terms}
    term_names = [name_by_term[term] for term in terms]
    if len(set(term_names)) < len(term_names):
        duplicate_name, _ = Counter(term_names).most_common(1)[0]
        raise InputError(f"there are two coefficients for {quote_value(duplicate_name)}.")
    encoder = encoder._replace(terms=terms, term_names=term_names)
    return encoder, None if layout.terms is None else [name_by_term[term] for term in named_terms]


def _convert_boolean_features(
    encoder: Encoder, term_names: list[str] | None, cells: ParsedCells
) -> tuple[Encoder, list[str] | None]:
    """Return `encoder` and `term_names` with each term `flag` as `flag=TRUE`, if it is boolean.

    Other libraries treat such a column of `cells` as a number, and `fit` as two levels.
    """
    features = dict(encoder.features)
    fill_values = dict(encoder.fill_values or {})
    boolean_columns = set()
    for name, j in cells.roles.features.items():
        value_counts = cells.value_counts.get(j)
        # A fill value such as the column's mean is not a level.
        if features[name] or not value_counts or fill_values.get(name, 0) not in (0, 1):
            continue
        levels = coefficient_terms.name_boolean_levels(value_counts)
        features[name] = levels
        boolean_columns.add(name)
        if name in fill_values:
            fill_values[name] = levels[int(fill_values[name])]

    def convert_factor(factor: Factor) -> Factor:
        return factor._replace(level=1) if factor.column in boolean_columns else factor

    terms = [tuple(map(convert_factor, term)) for term in encoder.terms]
    new_names = [coefficient_terms.format_term_name(term, features) for term in terms]
    new_name_by_old = dict(zip(encoder.term_names, new_names))
    scales = encoder.penalty_scales
    encoder = encoder._replace(
        features=features,
        terms=terms,
        term_names=new_names,
        fill_values=fill_values or None,
        penalty_scales=scales and {new_name_by_old[name]: scales[name] for name in scales},
    )
    return encoder, term_names and [new_name_by_old[name] for name in term_names]


def _resolve_fill_values(
    fill_values: Mapping[str, Any], encoder: Encoder, schema: Table
) -> dict[str, float | str] | None:
    """Return `fill_values` with the column names and the levels of `encoder`, or None if empty."""
    resolved_values: dict[str, float | str] = {}
    for key, value in fill_values.items():
        name = schema.names[schema.find_column(key)] if schema.has_column(key) else key
        if name not in encoder.features:
            raise InputError(f"fill_values: {quote_value(key)} is not a feature column.")
        levels = encoder.features[name]
        if levels:
            index = LevelLookup(levels, NumberFormat(), casefold_codes=False).find_index(value)
            if index is None:
                raise InputError(
                    f"fill_values: {quote_value(format_cell(value))} is not among the levels "
                    f"{format_name_list(levels)} of column {quote_value(name)}."
                )
            resolved_values[name] = levels[index]
        elif isinstance(value, str):
            raise InputError(
                f"fill_values: column {quote_value(name)} is numeric, got {quote_value(value)}."
            )
        else:
            resolved_values[name] = float(value)
    return resolved_values or None


def _resolve_penalty_scales(
    source: CoefficientSet,
    encoder: Encoder,
    layout: ColumnLayout,
    number_format: NumberFormat,
    options: Options,
) -> dict[str, float] | None:
    """Return the penalty scale of each term of `encoder`, or None if `source` has none."""
    if not source.penalty_scales:
        return None
    if options.standardize:
        raise InputError(
            "penalty_scales cannot be combined with standardize, which also scales the penalty.",
            [{"standardize": False}],
        )
    parser = NameParser(layout.effects)
    named_terms: list[NamedTerm] = [parser.parse_name(name) or () for name in source.penalty_scales]
    terms = coefficient_terms.convert_terms(named_terms, encoder.features, number_format)
    name_by_term = dict(zip(encoder.terms, encoder.term_names))
    scales = dict.fromkeys(encoder.term_names, 1.0)
    for term, (name, scale) in zip(terms, source.penalty_scales.items()):
        if term not in name_by_term:
            raise InputError(f"penalty_scales: {quote_value(name)} has no coefficient.")
        scales[name_by_term[term]] = float(scale)
    return scales


def _describe_unnamed_baselines(encoder: Encoder) -> list[str]:
    """Return a note for each column of `encoder` whose reference level is unknown."""
    return [
        f"Column {quote_value(name)} has no baseline, so the model accepts only the levels "
        f"{format_name_list(levels[1:])}. If it has a reference level, set the baseline."
        for name, levels in encoder.features.items()
        if levels and levels[0] == UNNAMED_BASELINE
    ]
