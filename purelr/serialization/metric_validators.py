"""Validators for the holdout and cross-validation metrics that a model file stores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from purelr.serialization.validators import (
    Validator,
    allow_null,
    is_count,
    is_dict,
    is_number,
    is_string,
    make_dict_validator,
    make_list_validator,
)
from purelr.stats.evaluation import LIKELIHOOD_TITLES, METRIC_TITLES

ROW_COUNT_KEYS = ("rows_used", "rows_dropped", "rows_unseen", "rows_imputed")


def is_cross_validated_dict(classes: Sequence[object], value: Any) -> bool:
    """Return whether `value` has a "mean" and a "std" by metric, for a model of `classes`."""
    is_scalar = allow_null(is_number)
    is_scalar_by_class = make_dict_validator(is_scalar, list(map(str, classes)))
    is_scalar_summary = make_dict_validator(is_scalar, ["mean", "std"])
    is_summary_by_class = make_dict_validator(is_scalar_by_class, ["mean", "std"])
    return is_dict(value) and all(
        name in METRIC_TITLES and (is_scalar_summary(summary) or is_summary_by_class(summary))
        for name, summary in value.items()
    )


def is_evaluation_dict(classes: Sequence[object], value: Any) -> bool:
    """Return whether `value` is a result of `Evaluation.as_dict`, for a model of `classes`."""
    if not is_dict(value):
        return False
    is_metric = allow_null(is_number)
    required: dict[str, Validator] = dict.fromkeys(ROW_COUNT_KEYS, is_count)
    required["classes"] = lambda labels: bool(labels == list(classes))
    required["label"] = allow_null(is_string)
    required["weight"] = allow_null(is_string)
    optional: dict[str, Validator] = dict.fromkeys(LIKELIHOOD_TITLES, is_number)
    optional.update(dict.fromkeys(METRIC_TITLES, is_metric))

    if len(classes) == 2:
        is_interval = allow_null(make_list_validator(is_number, length=2))
        is_interval_dict = make_dict_validator(is_interval)
        required["intervals"] = allow_null(is_interval_dict)
        required["confusion"] = make_dict_validator(is_number, ["tn", "fp", "fn", "tp"])
    else:
        is_metric_by_class = _make_class_validator(is_metric, len(classes))
        for name in ("precision", "recall", "specificity", "f1", "auc"):
            required[name] = is_metric_by_class
        is_confusion_row = _make_class_validator(is_number, len(classes))
        required["confusion"] = _make_class_validator(is_confusion_row, len(classes))

    validators = {**optional, **required}
    return required.keys() <= value.keys() and all(
        key in validators and validators[key](entry) for key, entry in value.items()
    )


def _make_class_validator(is_valid: Validator, class_count: int) -> Validator:
    """Return a validator for a dict of `class_count` values that satisfy `is_valid`."""
    is_valid_dict = make_dict_validator(is_valid)
    return lambda value: is_valid_dict(value) and len(value) == class_count
