"""Deciding which class each row of another library's coefficients belongs to.

An order is accepted only if it is stated, or if every common way to sort the labels agrees on it.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import sub
from typing import Any, NamedTuple

from purelr.errors import InputError, Suggestion, format_name_list, quote_value
from purelr.model.coefficient_parsing import CoefficientSet
from purelr.options.definitions import Options
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.number_parsing import NumberFormat

DEFAULT_CLASSES = (0, 1)


class ObservedLabels(NamedTuple):
    """The classes in a table's label column."""

    classes: list[Any]  # in the order that `fit` gives them
    has_declared_order: bool  # whether that order is a categorical dtype's


def resolve_classes(
    source: CoefficientSet, observed: ObservedLabels | None, baseline: object, options: Options
) -> list[Any]:
    """Return the model's classes, in the order of any unlabeled rows of `source`.

    `observed` is None without a label column. `baseline` is the reference class, or None.
    """
    explicit_classes = get_explicit_classes(source, options)
    if explicit_classes is not None:
        classes = _apply_observed_labels(explicit_classes, observed)
    elif observed is not None:
        classes = observed.classes
    elif len(source.rows) == 1:
        classes = list(DEFAULT_CLASSES)
    elif source.row_labels is not None:
        classes = source.row_labels
    else:
        raise InputError(
            f"there are {len(source.rows)} rows of coefficients and no labeled data. Set classes "
            "to the labels, in the order of the rows."
        )
    _check_class_count(classes, len(source.rows))

    reference_index = _find_reference_index(source, classes, baseline, options.positive)
    if explicit_classes is not None:
        if reference_index:
            raise InputError(
                f"the classes are {format_name_list(classes)}, but the positive class, the "
                f"baseline or the rows' labels put {quote_value(classes[reference_index])} first."
            )
        return classes

    unordered_classes = list(classes)
    first_classes = [] if reference_index is None else [unordered_classes.pop(reference_index)]
    if observed is not None and source.row_labels is None:
        _check_unambiguous_order(first_classes, unordered_classes, observed.has_declared_order)
    return [*first_classes, *unordered_classes]


def get_explicit_classes(source: CoefficientSet, options: Options) -> list[Any] | None:
    """Return the classes that `options` or else `source` lists, or None."""
    if options.classes is not None:
        return list(map(NumberFormat().parse_label, options.classes))
    return source.classes


def find_class_index(classes: Sequence[Any], label: object) -> int | None:
    """Return the index of `label` in `classes`, or None. Two classes are case-insensitive."""
    return LevelLookup(classes, NumberFormat(), casefold_codes=len(classes) <= 2).find_index(label)


def sort_rows(source: CoefficientSet, classes: list[Any], options: Options) -> list[list[float]]:
    """Return [intercept, *coefficients] for each row of `source`, in the order of `classes`.

    For two classes the result has one row: two rows are replaced by their difference.
    """
    row_count = len(source.rows)
    row_order = _sort_by_class(source.row_labels, classes, row_count)
    intercepts = source.intercepts or [0.0] * row_count
    intercept_order = _sort_by_class(source.intercept_labels, classes, row_count)
    if source.intercepts and source.intercept_labels is None and source.row_labels is not None:
        _check_intercept_order(source, row_order, options)
        intercept_order = row_order
    rows = [[intercepts[i], *source.rows[k]] for i, k in zip(intercept_order, row_order)]
    if len(classes) == row_count == 2:
        negative_row, positive_row = rows
        return [list(map(sub, positive_row, negative_row))]
    return rows


def _check_intercept_order(source: CoefficientSet, row_order: list[int], options: Options) -> None:
    """Raise InputError unless a list of intercepts can only be in the order of the labeled rows.

    `row_order` has the indices of those rows in the order of the classes.
    """
    labels = source.row_labels or []
    if get_explicit_classes(source, options) is None:
        is_in_class_order = labels == _sort_by_code_point(labels)
    else:
        is_in_class_order = row_order == sorted(row_order)
    if not is_in_class_order:
        raise InputError(
            f"the coefficients are labeled {format_name_list(labels)}, but the intercepts are a "
            "list, which may be in another order. Label the intercepts by class too."
        )


def _sort_by_class(labels: list[Any] | None, classes: list[Any], row_count: int) -> list[int]:
    """Return the indices of the `row_count` rows with `labels`, in the order of `classes`."""
    if labels is None:
        return list(range(row_count))
    class_indices = [_get_class_index(classes, label, "the row label") for label in labels]
    expected_indices = list(range(len(classes) - row_count, len(classes)))
    if sorted(class_indices) != expected_indices:
        expected_labels = format_name_list([classes[k] for k in expected_indices])
        raise InputError(
            f"expected one row for each of {expected_labels}, got {format_name_list(labels)}."
        )
    return sorted(range(row_count), key=class_indices.__getitem__)


def _get_class_index(classes: list[Any], label: object, description: str) -> int:
    """Return the index of `label` in `classes`, or raise an error with its `description`."""
    index = find_class_index(classes, label)
    if index is None:
        raise InputError(
            f"{description} {quote_value(label)} is not among the classes "
            f"{format_name_list(classes)}. Correct it, or set classes to all the labels."
        )
    return index


def _apply_observed_labels(
    explicit_classes: list[Any], observed: ObservedLabels | None
) -> list[Any]:
    """Return `explicit_classes`, each with the type and text that it has in `observed`, if any."""
    classes = list(explicit_classes)
    for label in observed.classes if observed else ():
        index = find_class_index(explicit_classes, label)
        if index is not None:
            classes[index] = label
    return classes


def _check_class_count(classes: list[Any], row_count: int) -> None:
    """Raise InputError unless `classes` are distinct, and suit `row_count` rows of coefficients."""
    class_list = format_name_list(classes)
    if len(classes) < 2:
        raise InputError(
            f"a model needs at least two classes, got {class_list or 'none'}. Set classes to all "
            "the labels, with the negative one first."
        )
    if min(len(set(classes)), len(set(map(str, classes)))) < len(classes):
        raise InputError(f"classes must be distinct, got {class_list}.")
    if row_count not in (len(classes), len(classes) - 1):
        raise InputError(
            f"the {len(classes)} classes {class_list} need {len(classes)} rows of coefficients, "
            f"or {len(classes) - 1} against the first class, got {row_count}. Check the label "
            "column and the classes."
        )


def _find_reference_index(
    source: CoefficientSet, classes: list[Any], baseline: object, positive: object
) -> int | None:
    """Return the index of the class that `baseline`, `positive` or the row labels put first."""
    indices = set()
    if baseline is not None:
        indices.add(_get_class_index(classes, baseline, "the baseline"))
    if positive is not None:
        if len(classes) > 2:
            raise InputError(f"a positive class requires two classes, got {len(classes)}.")
        indices.add(1 - _get_class_index(classes, positive, "the positive class"))
    if source.row_labels is not None and len(source.rows) < len(classes):
        labeled = {_get_class_index(classes, label, "the row label") for label in source.row_labels}
        indices.add(min(set(range(len(classes))) - labeled))
    if len(indices) > 1:
        raise InputError(
            "the positive class, the baseline and the rows' labels disagree on which of "
            f"{format_name_list(classes)} is the reference class."
        )
    return min(indices, default=None)


def list_plausible_orders(classes: Sequence[Any]) -> list[list[Any]]:
    """Return the distinct orders that libraries give to `classes`, which is one of them.

    >>> list_plausible_orders(["healthy", "MI"])
    [['healthy', 'MI'], ['MI', 'healthy']]
    """
    code_point_order = _sort_by_code_point(classes)
    case_insensitive_order = code_point_order
    if any(isinstance(label, str) for label in classes):
        case_insensitive_order = sorted(classes, key=lambda label: str(label).casefold())
    orders = map(tuple, [classes, code_point_order, case_insensitive_order])
    return list(map(list, dict.fromkeys(orders)))


def _sort_by_code_point(labels: Sequence[Any]) -> list[Any]:
    """Return `labels` as NumPy sorts them: by value if all are numbers, and otherwise as text."""
    if all(isinstance(label, (int, float)) for label in labels):
        return sorted(labels)
    return sorted(labels, key=str)


def _check_unambiguous_order(
    first_classes: list[Any], other_classes: list[Any], has_declared_order: bool
) -> None:
    """Raise InputError if libraries disagree on the order of `other_classes`."""
    orders = [[*first_classes, *order] for order in list_plausible_orders(other_classes)]
    if len(orders) == 1:
        return
    suggestions: list[Suggestion] = [{"classes": list(map(str, order))} for order in orders]
    rules = "by code point, as scikit-learn does, or ignoring case, as R does"
    if has_declared_order:
        rules = f"as their categories are declared, {rules}"
    raise InputError(
        f"the order of the classes {format_name_list(orders[0])} is ambiguous: libraries sort "
        f"labels {rules}. Set classes to the other library's order.",
        suggestions,
    )
