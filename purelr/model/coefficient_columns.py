"""The columns that another library's coefficients use, whether or not there is a table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from purelr.errors import InputError, format_name_list, quote_value
from purelr.formula.expressions import (
    CATEGORICAL_FUNCTIONS,
    FUNCTIONS,
    get_column_names,
    make_name_node,
    parse_formula,
    walk_nodes,
)
from purelr.model.coefficient_parsing import MAX_LISTED_TERMS, CoefficientSet
from purelr.model.coefficient_terms import Effect, NamedTerm, NameParser
from purelr.options.definitions import ROLES, Options
from purelr.preprocessing.column_roles import (
    LABEL_NAMES,
    ColumnRoles,
    assign_roles,
    find_row_number_columns,
)
from purelr.preprocessing.encoder import Factor
from purelr.readers.normalization import casefold_text
from purelr.readers.table import Table, generate_column_names

# An interaction, or a call of a function that formulas have.
FORMULA_TERM_PATTERN = rf".*:|({'|'.join([*FUNCTIONS, *CATEGORICAL_FUNCTIONS])})\("
# A name whose first "=" is part of a comparison outside any call, and so does not precede a level.
COMPARISON_PATTERN = r"[^=(]*[<>!=]="


class ColumnLayout(NamedTuple):
    """The columns and effects of a coefficient set."""

    # The table's columns, followed by any role column that it lacks. It has no rows.
    schema: Table
    roles: ColumnRoles  # Its indices refer to `schema`.
    baselines: dict[str, object]  # the stated baselines, by column name in `schema`
    effects: list[Effect]
    terms: list[NamedTerm] | None  # one for each coefficient, or None for an unnamed list
    is_labeled: bool  # whether there is a table with the label
    is_training_data: bool  # whether the table must be exactly the model's training data
    is_label_inferred: bool  # whether the label was chosen only by its position


def find_layout(
    source: CoefficientSet,
    table: Table | None,
    names: Sequence[str] | None,
    options: Options,
    is_training_data: bool,
) -> ColumnLayout:
    """Return the layout of `source` in `table`, or in the columns `names` if there is no table.

    Columns that have no coefficient are ignored, unless `is_training_data`.
    """
    response_names, formula_names, has_dot = _list_formula_columns(options.formula)
    label = options.label
    if response_names and label is None:
        label = response_names[0]
    is_label_inferred = False
    if label is None and table is not None:
        label = _find_default_label(source, table, formula_names, options)
        is_label_inferred = label is not None and casefold_text(label) not in LABEL_NAMES
    is_labeled = table is not None and label is not None
    if table is not None and isinstance(label, str):
        is_labeled = table.has_column(label) or is_training_data
    if is_training_data and not is_labeled:
        raise InputError("the data has no label. Set label, or y, to the name of its column.")

    if table is not None and is_labeled:
        schema = table
    else:
        column_names = list(names or ()) if table is None else list(table.names)
        if table is None and not names:
            column_names = _list_implied_columns(source, formula_names, has_dot, options)
            column_names = _sort_positional_names(column_names)
        schema = _make_schema(table, column_names, response_names, options)
    role_options = options.replace(label=() if label is None else label)
    roles = assign_roles(schema, role_options)

    effects: list[Effect] = [(make_name_node(name),) for name in roles.features]
    if roles.formula is not None:
        effects = roles.formula.effects
    baselines = {
        schema.names[schema.find_column(name)]: level
        for name, level in (options.baseline or {}).items()
    }
    layout = ColumnLayout(
        schema=schema,
        roles=roles,
        baselines=baselines,
        effects=effects,
        terms=None,
        is_labeled=is_labeled,
        is_training_data=is_training_data,
        is_label_inferred=is_label_inferred,
    )
    if source.term_names is None:
        return layout
    layout = layout._replace(terms=_parse_names(source.term_names, layout))
    if options.drop_redundant and is_labeled:
        return layout
    return _drop_unused_columns(layout)


def _list_formula_columns(formula: str | None) -> tuple[list[str], list[str], bool]:
    """Return the columns on the left and on the right of `formula`, and whether it has "."."""
    if formula is None:
        return [], [], True  # Without a formula, any column can be a feature.
    left_side, right_side = parse_formula(formula, str)
    response_names = [] if left_side is None else get_column_names(left_side)
    has_dot = any(node.kind == "dot" for node in walk_nodes(right_side))
    return response_names, get_column_names(right_side), has_dot


def _list_role_names(options: Options) -> list[str]:
    """Return the column names that `options` gives to roles."""
    values = map(options.explicit_values.get, ROLES)
    return [value for value in values if isinstance(value, str)]


def _find_default_label(
    source: CoefficientSet, table: Table, formula_names: list[str], options: Options
) -> str | None:
    """Return the column that `fit` would take as the label, unless `source` needs it."""
    if table.source is None:
        return None
    reserved_names = [*_list_role_names(options), *options.ignore, *(options.features or ())]
    reserved = set(map(table.find_column, filter(table.has_column, reserved_names)))
    reserved |= find_row_number_columns(table)
    available = [name for j, name in enumerate(table.names) if j not in reserved]

    used_names = [*formula_names, *(source.term_names or ())]
    used_keys = {casefold_text(name.partition("=")[0]) for name in used_names}
    unused = [name for name in available if casefold_text(name.partition("=")[0]) not in used_keys]
    conventional_names = [name for name in unused if casefold_text(name) in LABEL_NAMES]
    if conventional_names:
        exact_names = [name for name in conventional_names if name in LABEL_NAMES]
        return (exact_names or conventional_names)[-1]
    is_positional = source.term_names is None and not formula_names and options.features is None
    if is_positional and len(available) == len(source.rows[0]):
        return None
    if len(unused) == 1 or (unused and unused[-1] == available[-1]):
        return unused[-1]
    return None


def _list_implied_columns(
    source: CoefficientSet, formula_names: list[str], has_dot: bool, options: Options
) -> list[str]:
    """Return the feature columns that `source` and the formula imply, if there is no table."""
    if options.features is not None:
        return [*options.features, *formula_names]
    if not has_dot:
        return formula_names
    if source.term_names is None:
        return generate_column_names(len(source.rows[0]))
    for name in source.term_names:
        if re.match(COMPARISON_PATTERN, name):
            term = f"I({name})"
            raise InputError(
                f"the coefficient name {quote_value(name)} is a comparison, which requires a "
                f"formula. Rename it {quote_value(term)}, and set a formula with every term, as in "
                f"{quote_value(f'~ {term} + ...')}."
            )
    names = [name.partition("=")[0].strip() for name in source.term_names]
    return [*(name for name in names if not re.match(FORMULA_TERM_PATTERN, name)), *formula_names]


def _sort_positional_names(column_names: list[str]) -> list[str]:
    """Return `column_names` in numeric order if they are x1 to xn or LIBSVM indices.

    Such names state each column's position in a row that has no names.
    """
    generated_names = generate_column_names(len(set(column_names)))
    if set(column_names) == set(generated_names):
        return generated_names
    if all(map(str.isdecimal, column_names)):
        return sorted(column_names, key=lambda name: (len(name), name))
    return column_names


def _make_schema(
    table: Table | None, column_names: list[str], response_names: list[str], options: Options
) -> Table:
    """Return a table without rows that has `column_names`, and a column for every role."""
    if table is None:
        column_names = list(dict.fromkeys([*column_names, *options.ignore]))
    known_names = set(map(casefold_text, column_names))
    for name in [*response_names, *_list_role_names(options)]:
        if casefold_text(name) not in known_names:
            known_names.add(casefold_text(name))
            column_names.append(name)
    schema = Table(None if table is None else table.source, column_names)
    array_roles = []
    if table is None:
        schema.display_name = "the coefficients"
    else:
        schema.row_name_columns = table.row_name_columns
        array_roles = list(table.role_array_columns)
    if options.label is None and not response_names:
        array_roles.append("label")  # As for an array, the model does not name its label.
    schema.role_array_columns = {role: j for j, role in enumerate(array_roles, len(column_names))}
    return schema


def _parse_names(term_names: list[str], layout: ColumnLayout) -> list[NamedTerm]:
    """Return the factors of each of `term_names`, which must belong to an effect of `layout`."""
    parser = NameParser(layout.effects)
    terms = list(map(parser.parse_name, term_names))
    unknown_names = [name for name, term in zip(term_names, terms) if term is None]
    if not unknown_names:
        return [term for term in terms if term is not None]
    message = f"the coefficient names {format_name_list(unknown_names)} do not match"
    if layout.roles.formula is None:
        raise InputError(
            f"{message} the feature columns "
            f"{format_name_list(list(layout.roles.features), MAX_LISTED_TERMS) or '(none)'}. Name "
            'a numeric column "age", and a level "site=south". Other terms require a formula.'
        )
    effect_names = [
        ":".join(Factor(variable).display_name for variable in effect) for effect in layout.effects
    ]
    raise InputError(
        f"{message} the formula's terms {format_name_list(effect_names, MAX_LISTED_TERMS)}. Name "
        'a level "site=south", and an interaction "site=south:age".'
    )


def _drop_unused_columns(layout: ColumnLayout) -> ColumnLayout:
    """Return `layout` without the features that have no coefficient and were not requested."""
    roles = layout.roles
    expressions = [factor.expression for term in layout.terms or () for factor in term]
    used_names = {name for expression in expressions for name in get_column_names(expression)}
    unused_names = [
        name
        for name, j in roles.features.items()
        if name not in used_names and j not in roles.requested_features
    ]
    if unused_names and layout.is_training_data:
        raise InputError(
            f"there is no coefficient for the column {quote_value(unused_names[0])}, which would "
            "change the optimum. Ignore each column that the model does not use.",
            [{"ignore": unused_names}],
        )
    unused = set(unused_names)
    effects = [
        effect
        for effect in layout.effects
        if all(unused.isdisjoint(get_column_names(variable)) for variable in effect)
    ]
    roles = roles._replace(
        features={name: j for name, j in roles.features.items() if name not in unused},
        dot_columns=[name for name in roles.dot_columns if name not in unused],
    )
    return layout._replace(roles=roles, effects=effects)
