"""The roles and types that a formula gives to the columns of a table."""

from __future__ import annotations

from collections.abc import Iterable

from purelr.errors import quote_value
from purelr.formula.expansion import Formula, expand_formula, get_categorical_column
from purelr.formula.expressions import (
    Node,
    check_chained_comparisons,
    format_expression,
    get_column_names,
    make_formula_error,
    parse_formula,
    walk_nodes,
)
from purelr.options.definitions import Options
from purelr.readers.table import Table


def parse_table_formula(table: Table, text: str) -> tuple[dict[str, str], Node]:
    """Return the column names by role on the left of the formula `text`, and its right side."""

    def resolve_name(name: str) -> str:
        return table.names[table.find_column(name)] if table.has_column(name) else name

    left_side, right_side = parse_formula(text, resolve_name)
    check_chained_comparisons(right_side)
    response_names = {} if left_side is None else _parse_response(left_side)
    return response_names, right_side


def _parse_response(left_side: Node) -> dict[str, str]:
    """Return the column names by role in `left_side`: y, cbind(s, f) or cbind(s, n - s)."""
    if left_side.kind == "name":
        return {"label": left_side.tokens[0]}
    if left_side.tokens == ("cbind",) and left_side.children[0].kind == "name":
        successes, failures = left_side.children
        if failures.kind == "name":
            return {"label": successes.tokens[0], "failures": failures.tokens[0]}
        subtracts_successes = failures.tokens == ("-",) and failures.children[1:] == (successes,)
        if subtracts_successes and failures.children[0].kind == "name":
            trials = failures.children[0]
            return {"label": successes.tokens[0], "trials": trials.tokens[0]}
    raise make_formula_error(
        "the left side must be a column name, cbind(successes, failures) or "
        f"cbind(successes, trials - successes), got {quote_value(format_expression(left_side))}."
    )


def add_response_roles(
    table: Table,
    options: Options,
    response_names: dict[str, str],
    by_role: dict[str, int],
    ignored: set[int],
) -> None:
    """Update `by_role` and `ignored` in place with a formula's `response_names`."""
    for role, name in response_names.items():
        if role in table.role_array_columns:
            # An array replaces the named column, which must still not become a feature.
            if table.has_column(name):
                ignored.add(table.find_column(name))
            continue
        j = table.find_column(name)
        if role in by_role and by_role[role] != j:
            raise make_formula_error(
                f"the {role} is {quote_value(name)}, but the {role} option is "
                f"{quote_value(options.explicit_values[role])}."
            )
        by_role[role] = j
    if "trials" in by_role and "failures" in by_role:
        raise make_formula_error(
            "cbind() already specifies the trials or the failures, so the other cannot be set."
        )


def get_dot_columns(
    table: Table, options: Options, right_side: Node, features: list[int]
) -> list[str]:
    """Return the names of `features` if `right_side` contains ".", and otherwise []."""
    if any(node.kind == "dot" for node in walk_nodes(right_side)):
        return [table.names[j] for j in features]
    if options.features is not None:
        raise make_formula_error(
            'there is no "." to stand for the list of features. Add ".", or do not set features.'
        )
    return []


def find_named_columns(table: Table, right_side: Node, label_column: int) -> set[int]:
    """Return the columns of `table` that `right_side` names, which must exclude `label_column`."""
    columns = find_expression_columns(table, [right_side])
    if label_column in columns:
        label_name = quote_value(table.names[label_column])
        raise make_formula_error(f"the label {label_name} is on both sides of ~.")
    return columns


def expand_effects(
    table: Table, right_side: Node, dot_columns: list[str], ignored: set[int]
) -> Formula:
    """Return the expansion of `right_side`, without the effects that use an `ignored` column."""
    formula = expand_formula(right_side, dot_columns)
    ignored_offsets = find_expression_columns(table, formula.offsets) & ignored
    if ignored_offsets:
        name = table.names[min(ignored_offsets)]
        raise make_formula_error(f"{quote_value(name)} is in an offset, so it cannot be ignored.")
    effects = [
        effect
        for effect in formula.effects
        if ignored.isdisjoint(find_expression_columns(table, effect))
    ]
    formula = formula._replace(effects=effects)

    variables = formula.get_variables()
    bare_variables = [variable for variable in variables if variable.kind == "name"]
    bare_columns = find_expression_columns(table, bare_variables)
    conflicting_columns = bare_columns & find_categorical_call_columns(table, variables)
    if conflicting_columns:
        name = table.names[min(conflicting_columns)]
        raise make_formula_error(
            f"{quote_value(name)} occurs both bare and as C({name}). Remove or subtract one."
        )
    return formula


def find_expression_columns(table: Table, expressions: Iterable[Node]) -> set[int]:
    """Return the columns of `table` that any of the `expressions` uses."""
    return {table.find_column(name) for node in expressions for name in get_column_names(node)}


def find_categorical_call_columns(table: Table, variables: list[Node]) -> set[int]:
    """Return the columns of `table` that occur in `variables` as C(column)."""
    return find_expression_columns(table, filter(get_categorical_column, variables))


def find_arithmetic_columns(table: Table, variables: list[Node]) -> set[int]:
    """Return the columns of `table` that occur in `variables` inside a call such as log()."""
    arithmetic_calls = [
        variable
        for variable in variables
        if variable.kind == "call" and not get_categorical_column(variable)
    ]
    return find_expression_columns(table, arithmetic_calls)
