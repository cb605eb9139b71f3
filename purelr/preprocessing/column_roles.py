"""Assignment of a training table's columns to roles. Each column has at most one role."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Set
from typing import TYPE_CHECKING

from purelr.errors import InputError
from purelr.options.definitions import ROLES, Options
from purelr.readers.normalization import casefold_text
from purelr.readers.table import Table
from purelr.utils.named_tuple import NamedTuple

if TYPE_CHECKING:
    from purelr.formula.expansion import Formula

LABEL_NAMES = ("y", "label")  # A column with one of these names is the default label.
# The lower-case names that other libraries give to a column of row numbers.
ROW_NUMBER_NAMES = (
    # Placeholders for an unnamed column.
    "",
    "unnamed: 0",
    "unnamed: 0.1",
    "...1",
    "__index_level_0__",
    # Explicit names.
    "rownames",
    "row.names",
    "row_names",
    "rownumber",
)
NUMERIC_ROLES = ("weight", "trials", "failures", "offset")


class ColumnRoles(NamedTuple):
    """The role and type of a table's columns, which are identified by index.

    The type of a feature that is in neither `numeric` nor `categorical` is inferred from its cells.
    """

    by_role: dict[str, int]  # The column for each role in use, such as "label" or "weight".
    features: dict[str, int]  # The column for each feature, by its name in the model.
    numeric: Set[int]
    categorical: Set[int]
    required: Set[int]  # Columns that cannot be ignored.
    imputed: Set[int] = frozenset()  # Features whose missing values are replaced by a fill value.

    # The remaining fields are set only for a training table.
    formula: Formula | None = None  # Without the effects that use an ignored column.
    dot_columns: Collection[str] = ()  # The columns that "." stands for in the formula.
    requested_features: Set[int] = frozenset()  # Features that the user named explicitly.
    row_number_columns: Collection[int] = ()  # Columns that were ignored automatically.
    is_label_inferred: bool = False  # Whether the label was chosen only because it is last.

    @property
    def columns(self) -> list[int]:
        """The indices of all the columns in use."""
        return list(dict.fromkeys([*self.features.values(), *self.by_role.values()]))


def assign_roles(table: Table, options: Options) -> ColumnRoles:
    """Return the roles that `options`, including any formula, assign to the columns of `table`."""
    # Resolve the column names in the options.
    right_side = None
    if options.formula is not None:
        # This is imported here so that a fit without a formula starts faster.
        from purelr.preprocessing import formula_roles

        response_names, right_side = formula_roles.parse_table_formula(table, options.formula)
    by_role = get_explicit_roles(table, options)
    ignored = set(map(table.find_column, options.ignore))
    categorical = set(map(table.find_column, options.categorical))
    baseline_columns = set(map(table.find_column, options.baseline or ()))
    categorical |= baseline_columns
    numeric = set(map(table.find_column, options.numeric))
    listed_features = list(map(table.find_column, options.features or ()))

    # Choose the label. A column that the user named anywhere is not taken for row numbers.
    if right_side is not None:
        formula_roles.add_response_roles(table, options, response_names, by_role, ignored)
    row_number_columns = find_row_number_columns(table).difference(
        categorical, numeric, listed_features, ignored, by_role.values()
    )
    is_label_inferred = False
    if "label" not in by_role:
        unavailable = {*by_role.values(), *ignored, *listed_features, *row_number_columns}
        by_role["label"] = _find_default_label(table, unavailable)
        is_label_inferred = casefold_text(table.names[by_role["label"]]) not in LABEL_NAMES
    label_column = by_role["label"]

    # Choose the features.
    required = set(by_role.values())
    requested_features = set(listed_features)
    if options.features is None:
        features = _find_remaining_columns(table, {*required, *row_number_columns, *ignored})
    else:
        features = [j for j in dict.fromkeys(listed_features) if j not in ignored]
    formula = None
    dot_columns: list[str] = []
    if right_side is not None:
        requested_features = formula_roles.find_named_columns(table, right_side, label_column)
        dot_columns = formula_roles.get_dot_columns(table, options, right_side, features)
        formula = formula_roles.expand_effects(table, right_side, dot_columns, ignored)
        variables = formula.get_variables()
        offset_columns = formula_roles.find_expression_columns(table, formula.offsets)
        features = sorted(formula_roles.find_expression_columns(table, variables) | offset_columns)
        categorical |= formula_roles.find_categorical_call_columns(table, variables)
        numeric |= formula_roles.find_arithmetic_columns(table, variables) | offset_columns
        required |= offset_columns

    # Check that the roles and the types are consistent.
    check_unique_roles(table, by_role, features)
    unused_baselines = baseline_columns.difference(features, ignored, [label_column])
    if unused_baselines:
        raise table.make_cell_error(
            min(unused_baselines), "it has a baseline, but is neither a feature nor the label."
        )
    numeric = (numeric - {label_column}) | get_numeric_role_columns(by_role)
    conflicting_columns = numeric & categorical
    if conflicting_columns:
        raise table.make_cell_error(
            min(conflicting_columns), "it cannot be both numeric and categorical."
        )

    uses_remaining_columns = options.features is None and (formula is None or bool(dot_columns))
    auto_ignored = row_number_columns - requested_features if uses_remaining_columns else set()
    return ColumnRoles(
        by_role=by_role,
        features={table.names[j]: j for j in features},
        numeric=numeric,
        categorical=categorical | (table.categories.keys() - numeric),
        required=required,
        formula=formula,
        dot_columns=dot_columns,
        requested_features=requested_features,
        row_number_columns=sorted(auto_ignored),
        is_label_inferred=is_label_inferred,
    )


def get_explicit_roles(table: Table, options: Options) -> dict[str, int]:
    """Return the column in `table` for each role that `options` sets, by name or as an array."""
    by_role = {}
    for role in ROLES:
        if role in table.role_array_columns:
            by_role[role] = table.role_array_columns[role]
        elif isinstance(options.explicit_values.get(role), str):
            by_role[role] = table.find_column(options.explicit_values[role])
    return by_role


def get_numeric_role_columns(by_role: dict[str, int]) -> set[int]:
    """Return the columns in `by_role` that must be numeric, including a count of successes."""
    has_count_label = "trials" in by_role or "failures" in by_role
    numeric_roles = (*NUMERIC_ROLES, "label") if has_count_label else NUMERIC_ROLES
    return {j for role, j in by_role.items() if role in numeric_roles}


def check_unique_roles(table: Table, by_role: dict[str, int], features: Iterable[int]) -> None:
    """Raise InputError if a column of `table` is twice in `by_role`, or also in `features`."""
    role_descriptions = dict.fromkeys(features, "a feature")
    for role, j in by_role.items():
        if j in role_descriptions:
            raise table.make_cell_error(
                j, f"the {role} cannot also be {role_descriptions[j]}. A column has one role."
            )
        role_descriptions[j] = f"the {role}"


def find_row_number_columns(table: Table) -> set[int]:
    """Return the columns of `table` that contain only row numbers or row names."""
    named_columns = {j for j, name in enumerate(table.names) if name.lower() in ROW_NUMBER_NAMES}
    return table.row_name_columns | named_columns


def _find_default_label(table: Table, unavailable: set[int]) -> int:
    """Return the column of `table` named y or label, or else the last, skipping `unavailable`."""
    if table.source is None:
        raise InputError("y must be a sequence of labels or a column name, got None.")
    available = [j for j in range(len(table.names)) if j not in unavailable]
    if not available:
        raise InputError(f"{table.display_name}: no column is available for the label.")
    candidates = [j for j in available if table.names[j] in LABEL_NAMES]
    if not candidates:
        candidates = [j for j in available if casefold_text(table.names[j]) in LABEL_NAMES]
    if not candidates:
        candidates = available
    # The lookup by name raises InputError if the name is a duplicate.
    return table.find_column(table.names[candidates[-1]])


def _find_remaining_columns(table: Table, unavailable: set[int]) -> list[int]:
    """Return the columns of `table` that are not `unavailable`, and reject duplicate names."""
    return [table.find_column(name) for j, name in enumerate(table.names) if j not in unavailable]
