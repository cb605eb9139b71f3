"""From a dataset and options to the optimization problem. Fit, import and verify all share this."""

from __future__ import annotations

__lazy_modules__ = ["purelr.training.fit_errors"]

import math
from collections.abc import Mapping, Sequence

from purelr.errors import InputError, Suggestion, format_name_list, quote_value
from purelr.model.fitted_model import HOLDOUT_VERSIONS
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.levels import LevelLookup
from purelr.readers.number_parsing import NumberFormat
from purelr.solver import Objective, find_redundant_terms, get_max_unpenalized_terms
from purelr.stats.sample_weights import (
    check_imputation_options,
    check_inference_options,
    infer_weight_type,
)
from purelr.training.fit_errors import MAX_TERMS_SEARCHED, suggest_penalty
from purelr.utils.named_tuple import NamedTuple


class PreparedData(NamedTuple):
    """The datasets and options of a fit. The first three datasets omit any redundant terms."""

    data: Dataset  # the training rows, with the class weights applied
    training_data: Dataset  # the same rows, without the class weights
    holdout_data: Dataset | None
    data_with_redundant_terms: Dataset  # `data` with every term
    options: Options  # with C converted to l2, and with the inferred `weights_are`

    @property
    def objective(self) -> Objective:
        """The penalized objective. The penalties in `options` must be numbers, and not "cv"."""
        options = self.options
        return self.data.objective.apply_scaled_penalties(
            options.l2, options.l1, self.compute_penalty_scales()
        )

    def compute_penalty_scales(self) -> list[float]:
        """Return the sⱼ of each term in the penalty (l2/2)·Σ sⱼ²βⱼ² + l1·Σ sⱼ|βⱼ|."""
        encoder = self.data.encoder
        if encoder.penalty_scales is not None:
            return [encoder.penalty_scales[name] for name in encoder.term_names]
        return self.data.objective.compute_penalty_scales(self.options.standardize)

    def check_term_limit(self) -> None:
        """Raise InputError if there is no penalty, and too many terms to solve without one."""
        if not self.options.has_penalty:
            limit = get_max_unpenalized_terms(self.data.objective.class_count)
            _check_term_count(self.training_data, self.options, limit, "to fit without a penalty")


def prepare_data(
    data: Dataset, options: Options, holdout_version: int = HOLDOUT_VERSIONS[-1]
) -> PreparedData:
    """Split off the holdout of `data`, weight its classes and drop redundant terms, by `options`.

    An earlier `holdout_version` reproduces the holdout of an older model file.
    """
    _check_binary_only_options(data, options)
    if holdout_version >= 4:  # An older file's holdout did not depend on the weight type.
        check_inference_options(data, options)
    weight_type = infer_weight_type(data, options)
    options = options.replace(weights_are=weight_type)

    training_data = data
    holdout_data = None
    if options.holdout:
        # This is imported here so that a fit without a holdout does not import `random`.
        from purelr.training.splits import split_holdout

        training_data, holdout_data = split_holdout(
            data,
            weight_type,
            fraction=options.holdout,
            seed=options.seed,
            version=holdout_version,
        )
    return prepare_split(training_data, holdout_data, options)


def prepare_split(
    training_data: Dataset, holdout_data: Dataset | None, options: Options
) -> PreparedData:
    """Return the problem that `options` define on `training_data`, which excludes `holdout_data`.

    The fill values, the class weights, l2 and the redundant terms depend on `training_data` alone.
    """
    if holdout_data is not None and options.impute:
        from purelr.preprocessing.imputation import refit_fill_values

        training_data, holdout_data = refit_fill_values(training_data, holdout_data)
    check_imputation_options(training_data, options)

    weighted_data = _apply_class_weights(training_data, options)
    if options.C:
        l2 = convert_C_to_l2(options.C, weighted_data.objective.total_weight)
        options = options.replace(l2=l2, C=None)

    redundant_terms: list[int] = []
    if options.drop_redundant:
        purpose = "to search for redundant ones"
        _check_term_count(training_data, options, MAX_TERMS_SEARCHED, purpose)
        redundant_terms = list(find_redundant_terms(weighted_data.objective))

    return PreparedData(
        data=weighted_data.drop_terms(redundant_terms),
        training_data=training_data.drop_terms(redundant_terms),
        holdout_data=holdout_data.drop_terms(redundant_terms) if holdout_data else None,
        data_with_redundant_terms=weighted_data,
        options=options,
    )


def convert_C_to_l2(C: float, total_weight: float) -> float:
    """Return the l2 that is equivalent to scikit-learn's `C`, for rows of `total_weight`.

    >>> convert_C_to_l2(0.5, 100.0)
    0.02
    """
    return 1 / C / total_weight


def _check_term_count(data: Dataset, options: Options, limit: int, purpose: str) -> None:
    """Raise InputError, with suggestions for `options`, if `data` has over `limit` terms."""
    term_count = len(data.columns)
    if term_count <= limit:
        return
    suggestion: Suggestion = {}
    if not options.has_penalty:
        suggestion.update(suggest_penalty(data, options))
    suggestion.update(options.suggest_disabling("drop_redundant"))
    raise InputError(
        f"{term_count:,} terms are too many {purpose}; the limit is {limit:,}. "
        "Remove columns, or use an L2 penalty.",
        options.filter_applicable_suggestions([suggestion]),
    )


def _check_binary_only_options(data: Dataset, options: Options) -> None:
    """Raise InputError if `data` has over two classes, and `options` or an offset require two."""
    class_count = len(data.encoder.classes)
    # An offset in a formula is not among the options.
    binary_only_features = ["an offset"] if data.offsets else options.list_binary_only_options()
    if binary_only_features and class_count > 2:
        raise InputError(f"{binary_only_features[0]} requires two classes, got {class_count}.")


def _apply_class_weights(data: Dataset, options: Options) -> Dataset:
    """Return `data` with each weight multiplied by its `options.class_weight`, as scikit-learn."""
    if options.class_weight is None:
        return data
    classes = data.encoder.classes
    class_totals = data.objective.compute_class_totals()
    if isinstance(options.class_weight, str):  # "balanced" gives every class the same total.
        mean_total = math.fsum(class_totals) / len(classes)
        factors = [mean_total / total if total else 1.0 for total in class_totals]
    else:
        factor_by_index = _index_class_weights(options.class_weight, classes)
        factors = [factor_by_index.get(k, 1.0) for k in range(len(class_totals))]

    row_weights = data.weights or [1.0] * len(data.y)
    weights = [factors[class_index] * weight for class_index, weight in zip(data.y, row_weights)]
    if not (min(weights) > 0 and sum(weights) < math.inf):
        raise InputError("the class weights are too large or small for a float; rescale them.")
    return data._replace(weights=weights)


def _index_class_weights(
    class_weight: Mapping[str, float], classes: Sequence[object]
) -> dict[int, float]:
    """Return `class_weight`, which is keyed by label, keyed by the label's index in `classes`."""
    lookup = LevelLookup(classes, NumberFormat(), casefold_codes=True)
    factor_by_index = {}
    for label, factor in class_weight.items():
        class_index = lookup.find_index(label)
        if class_index is None:
            raise InputError(
                f"class_weight: {quote_value(label)} is not among the classes "
                f"{format_name_list(classes)}."
            )
        if class_index in factor_by_index:
            raise InputError(
                f"class_weight: {quote_value(label)} is specified twice. "
                f"The classes are {format_name_list(classes)}."
            )
        factor_by_index[class_index] = factor
    return factor_by_index
