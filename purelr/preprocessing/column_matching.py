"""Lookup of a fitted model's columns in a new table.

Options can map one of the model's roles to a different column, but cannot add a role.
"""

from __future__ import annotations

from typing import Any

from purelr.errors import InputError, Suggestion, format_name_list, quote_value
from purelr.options.definitions import ROLE_PARAMETER_NAMES, ROLES, Options
from purelr.preprocessing.column_roles import (
    LABEL_NAMES,
    ColumnRoles,
    check_unique_roles,
    find_row_number_columns,
    get_explicit_roles,
    get_numeric_role_columns,
)
from purelr.preprocessing.encoder import Encoder
from purelr.readers.factory import open_table
from purelr.readers.normalization import casefold_text
from purelr.readers.table import Table


def open_table_for_encoder(encoder: Encoder, X: Any, options: Options) -> Table:
    """Open `X`, a path or data in memory, as a table that should have the columns of `encoder`.

    `options` gives the file format, and any roles that are mapped to other columns.
    """
    if encoder.had_column_names:
        expected_names = _list_required_names(encoder, options)
    else:
        expected_names = encoder.table_columns
    table = open_table(X, options, expected_names=expected_names)
    if encoder.is_zero_based:
        table.expect_zero_based_indices(encoder.table_columns)
    return table


def match_columns(
    table: Table, encoder: Encoder, options: Options, has_count_weights: bool = False
) -> tuple[Table, ColumnRoles]:
    """Return `table`, with column names if it had none, and the columns of `encoder` in it.

    A role that is set in `options` overrides the encoder's column for that role.
    `has_count_weights` is whether the model's weights may be counts of observations.
    """
    check_no_new_roles(encoder, options)
    # An older model file does not record the width of its training table, so in a file with no
    # header it matches the generated names x1, x2, ...
    uses_generated_names = bool(table.source) and encoder.had_column_names is None
    if not table.has_names and not uses_generated_names:
        table = table.rename_columns(_infer_column_names(table, encoder, options))

    features = {name: _find_model_column(table, encoder, name) for name in encoder.features}
    by_role = get_explicit_roles(table, options)
    inherited_roles = _find_inherited_role_columns(table, encoder, options)
    if options.has_option("label") and "label" not in by_role and "label" not in inherited_roles:
        unavailable = {*features.values(), *by_role.values(), *inherited_roles.values()}
        by_role["label"] = _infer_label_column(table, unavailable)

    # In an older model file the inherited roles may overlap each other or the features, so they
    # are checked only against the roles that were assigned here.
    conflicting_roles = {role: j for role, j in inherited_roles.items() if j in by_role.values()}
    check_unique_roles(table, {**conflicting_roles, **by_role}, features.values())
    by_role.update(inherited_roles)
    inherited_weight_name = _get_inherited_roles(encoder, options).get("weight")
    if has_count_weights and inherited_weight_name and "weight" not in by_role:
        used_columns = {*features.values(), *by_role.values()}
        raise _make_missing_weight_error(table, encoder, used_columns)

    categorical = {features[name] for name, levels in encoder.features.items() if levels}
    numeric = (set(features.values()) - categorical) | get_numeric_role_columns(by_role)
    roles = ColumnRoles(
        by_role=by_role,
        features=features,
        numeric=numeric,
        categorical=categorical,
        required={*numeric, *categorical, *by_role.values()},
        imputed={features[name] for name in encoder.fill_values or ()},
    )
    return table, roles


def check_no_new_roles(encoder: Encoder, options: Options) -> None:
    """Raise InputError if `options` sets a role that `encoder` was not fitted with.

    Weights are exempt, because they only weight the new rows and do not change the model.
    """
    for role in ROLES:
        if role == "weight" or role in encoder.roles or role not in options.explicit_values:
            continue
        if role == "offset" and encoder.offsets:
            raise InputError(
                "offset cannot be set, because the model's formula already adds its offset."
            )
        raise InputError(f"{role} cannot be set, because the model was fitted with no {role}.")


def _get_inherited_roles(encoder: Encoder, options: Options) -> dict[str, str | None]:
    """Return the entries of `encoder.roles` that the command uses and `options` does not set."""
    inherited_roles = {}
    for role, name in encoder.roles.items():
        if not options.has_option(role) or role in options.explicit_values:
            continue
        if role == "cluster" and not options.holdout:
            continue  # Once the model is fitted, only the holdout split depends on the clusters.
        inherited_roles[role] = name
    return inherited_roles


def _is_optional_role(role: str, options: Options) -> bool:
    """Return whether a new table may omit the column for `role` under `options`."""
    return role == "weight" and not options.requires_training_weights


def _find_inherited_role_columns(
    table: Table, encoder: Encoder, options: Options
) -> dict[str, int]:
    """Return the column of `table` for each inherited role, by the name that `encoder` has."""
    by_role = {}
    for role, name in _get_inherited_roles(encoder, options).items():
        if _is_optional_role(role, options) and (name is None or not table.has_column(name)):
            continue
        if name is not None:
            by_role[role] = _find_model_column(table, encoder, name)
        elif role != "label":
            raise InputError(
                f"{ROLE_PARAMETER_NAMES.get(role, role)} is missing. The model was fitted with an "
                "array for it, so pass the values for these rows, or a column name."
            )
    return by_role


def _make_missing_weight_error(
    table: Table, encoder: Encoder, used_columns: set[int]
) -> InputError:
    """Return the error for a `table` without the column of counts that `encoder` was fitted with.

    If it has one new column besides `used_columns`, the counts may be there under another name.
    """
    training_names = set(map(casefold_text, encoder.table_columns))
    unavailable = used_columns | find_row_number_columns(table)
    new_names = [
        name
        for j, name in enumerate(table.names)
        if j not in unavailable and casefold_text(name) not in training_names
    ]
    suggestions: list[Suggestion] = [{"weight": False}]
    if len(new_names) == 1 and not table.is_libsvm:
        suggestions.insert(0, {"weight": new_names[0]})
    return InputError(
        f"{table.display_name}: no column is named {quote_value(encoder.roles['weight'])}, which "
        "had the counts of the training rows. Specify the column of counts, or that each row is "
        "one observation.",
        suggestions,
    )


def _list_required_names(encoder: Encoder, options: Options) -> list[str]:
    """Return the column names that a table must have for `encoder` and `options`."""
    names = list(encoder.features)
    for role, name in _get_inherited_roles(encoder, options).items():
        if name and not _is_optional_role(role, options):
            names.append(name)
    for role in encoder.roles:
        value = options.explicit_values.get(role)
        if isinstance(value, str):
            names.append(value)
    return names


def _find_model_column(table: Table, encoder: Encoder, name: str) -> int:
    """Return the column of `table` that `encoder` calls `name`.

    The match ignores case, unless the training table had both forms, such as "x" and "X".
    """
    j = table.find_column(name)
    if table.names[j] != name and table.names[j] in encoder.table_columns:
        raise table.make_missing_column_error(name)
    return j


def _infer_column_names(table: Table, encoder: Encoder, options: Options) -> list[str]:
    """Return names for the unnamed columns of `table`, or raise InputError if that is ambiguous.

    The number of columns selects one of three layouts, which are tried in order.
    """
    training_names = encoder.table_columns
    column_count = len(table.names)
    required_names = set(_list_required_names(encoder, options))

    # 1. The training table, optionally without trailing role columns such as the label.
    if column_count <= len(training_names):
        omitted_names = training_names[column_count:]
        omits_only_roles = set(encoder.roles.values()).issuperset(omitted_names)
        if omits_only_roles and required_names.isdisjoint(omitted_names):
            return training_names[:column_count]

    # 2. Only the required columns.
    used_names = [name for name in training_names if name in required_names]
    if column_count == len(used_names):
        model_order = list(encoder.features)
        training_order = [name for name in used_names if name in encoder.features]
        if encoder.had_column_names and training_order != model_order:
            raise InputError(
                f"{table.display_name}: the columns have no names, and may be in the order "
                f"{format_name_list(model_order)} or in that of the training table. "
                "Add column names."
            )
        return used_names

    # 3. The training table, followed by a label column that it did not have.
    needs_label_column = options.has_option("label") and "label" not in table.role_array_columns
    if needs_label_column and column_count == len(training_names) + 1:
        label_name = encoder.roles["label"]
        if label_name not in training_names:
            return [*training_names, label_name or table.names[-1]]

    expected = format_name_list(training_names)
    if used_names != training_names:
        expected += f", or only {format_name_list(used_names)}"
    raise InputError(
        f"{table.source or 'X'} has {column_count} columns with no names; expected {expected}."
    )


def _infer_label_column(table: Table, unavailable: set[int]) -> int:
    """Return the only plausible label column of `table` that is not `unavailable`."""
    available = sorted(set(range(len(table.names))) - unavailable - find_row_number_columns(table))
    named_columns = [j for j in available if casefold_text(table.names[j]) in LABEL_NAMES]
    candidates = named_columns or available
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise InputError(f"{table.display_name}: no column is available for the label.")
    # There is no suggestion, because the wrong label would give plausible results.
    candidate_names = format_name_list([table.names[j] for j in candidates])
    raise InputError(
        f"{table.display_name}: the model does not name its label, which may be any of "
        f"{candidate_names}. Set the option label to the column of the actual classes."
    )
