"""The datasets of cross-validation folds."""

from __future__ import annotations

from collections.abc import Mapping

from purelr.preprocessing.dataset import Dataset
from purelr.preprocessing.imputation import refit_fill_values
from purelr.solver import Objective
from purelr.stats.sample_weights import get_observation_counts
from purelr.training.preparation import PreparedData
from purelr.training.splits import split_folds


def make_folds(prepared: PreparedData) -> list[dict[int, float]]:
    """Return the folds of the training rows of `prepared`, as `split_folds` does."""
    options = prepared.options
    return split_folds(prepared.training_data, options.weights_are, options.folds, options.seed)


def split_fold(
    data: Dataset, weight_type: str | None, fold: Mapping[int, float]
) -> tuple[Dataset, Dataset]:
    """Return the training part of `data`, and the part that `fold` holds out.

    A row with several observations, as `weight_type` defines them, is divided into whole numbers.
    """
    totals = [max(1, round(count)) for count in get_observation_counts(data, weight_type)]
    held_out_counts = [0] * len(totals)
    training_counts = list(totals)
    for i, fraction in fold.items():
        held_out_counts[i] = round(fraction * totals[i])
        training_counts[i] -= held_out_counts[i]
    training_data = data.select_row_fractions(training_counts, totals)
    return training_data, data.select_row_fractions(held_out_counts, totals)


def impute_fold_objective(prepared: PreparedData, fold: Mapping[int, float]) -> Objective:
    """Return the unpenalized objective of `prepared`, imputed without the rows of `fold`."""
    training_data, _ = split_fold(prepared.training_data, prepared.options.weights_are, fold)
    _, data = refit_fill_values(training_data, prepared.data)
    return data.objective
