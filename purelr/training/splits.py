"""Stratified random splits of a dataset, into cross-validation folds or a holdout.

The *sampling unit* is the cluster if there are clusters, the table's line if the weights are
sampling weights, and otherwise the observation. A row with a frequency weight or with trials has
many observations, so a split can divide it. Every unit has the same probability of each assignment.
"""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from purelr.errors import InputError, quote_value
from purelr.model.fitted_model import HOLDOUT_VERSIONS
from purelr.preprocessing.dataset import Dataset
from purelr.stats.sample_weights import get_observation_counts

# Shuffling far more observations would take seconds, so each class has an equal part of this limit.
# In a larger class, each observation is assigned independently, which stratifies it approximately.
MAX_SHUFFLED_UNITS = 100_000
MAX_LEGACY_CLASS_SIZE = 400_000  # Before version 5, this limited each class instead.
# Before version 4 of the model file, trials were bundled to give at most about this many units.
MAX_LEGACY_UNITS = 200_000

Unit = tuple[int, ...]  # a unit's row indices; a row of n observations is in n units
HeldOutCounts = Counter[int]  # by row index, the number of the row's units that are held out


def split_folds(
    data: Dataset, weight_type: str | None, fold_count: int, seed: int
) -> list[dict[int, float]]:
    """Split `data` into `fold_count` folds, or into fewer if there are too few units.

    Each fold maps a row index to the fraction of that row that it holds out. `weight_type`
    determines the sampling unit, and `seed` the shuffle.
    """
    sampler = _StratifiedSampler(data, weight_type, seed)
    counts_by_fold = [
        sampler.select_held_out(sampler.units[fold_index::fold_count])
        for fold_index in range(fold_count)
    ]
    # Each unshuffled row is divided by a multinomial draw, made as a sequence of binomial ones.
    for row_index in sampler.unshuffled_rows:
        remaining_count = sampler.unit_counts[row_index]
        for fold_index, held_out_counts in enumerate(counts_by_fold):
            probability = 1 / (fold_count - fold_index)
            held_out_counts[row_index] = _sample_binomial(sampler.rng, remaining_count, probability)
            remaining_count -= held_out_counts[row_index]

    folds = []
    for held_out_counts in counts_by_fold:
        fold = {i: count / sampler.unit_counts[i] for i, count in held_out_counts.items() if count}
        if fold:
            folds.append(fold)
    if len(folds) < 2:
        raise InputError(f"there are too few {_get_unit_name(data)} to cross-validate.")
    return folds


def check_fold_coverage(data: Dataset, folds: Sequence[Mapping[int, float]], purpose: str) -> None:
    """Raise InputError if none of `folds` holds out some row of `data`, which `purpose` requires.

    Such a row has the last unit of a class. A metric that omits it is too optimistic.
    """
    omitted_rows = set(range(len(data.y))).difference(*folds)
    if not omitted_rows:
        return
    group_ids = data.clusters or data.line_numbers
    unit_name = "row" if data.clusters is None else "cluster"
    for class_index in sorted({data.y[i] for i in omitted_rows}):
        class_groups = {group_id for group_id, k in zip(group_ids, data.y) if k == class_index}
        if len(class_groups) == 1:
            label = quote_value(data.encoder.classes[class_index])
            raise InputError(
                f"{purpose} requires each class in at least 2 {unit_name}s, but the class {label} "
                f"is in only 1 training {unit_name}, which no fold can hold out. "
                f"Add {unit_name}s of that class."
            )
    raise InputError(
        f"{purpose} cannot hold out every {unit_name}, because all the {unit_name}s of one class "
        "are in the same fold. Use more folds."
    )


def split_holdout(
    data: Dataset,
    weight_type: str | None,
    fraction: float,
    seed: int,
    version: int = HOLDOUT_VERSIONS[-1],
) -> tuple[Dataset, Dataset]:
    """Return the training part of `data`, and a holdout with about `fraction` of each class.

    `weight_type` determines the sampling unit, and `seed` the shuffle. The holdout is a systematic
    sample: it takes units at equal intervals from a random start. A `version` of 3 or 4
    reproduces the holdout of such a model file. Version 3 had a fixed start.
    """
    sampler = _StratifiedSampler(data, weight_type, seed, version)
    unit_count = len(sampler.units)

    # quotas[k] is the number of units to hold out among the first k.
    quotas = [math.floor(fraction * k + 0.5) for k in range(unit_count + 1)]
    if version >= 4 and unit_count:
        holdout_size = quotas[-1]
        start = sampler.rng.randrange(unit_count)
        quotas = [(start + k * holdout_size) // unit_count for k in range(unit_count + 1)]
    selected_units = [unit for k, unit in enumerate(sampler.units) if quotas[k + 1] > quotas[k]]

    held_out_counts = sampler.select_held_out(selected_units)
    for i in sampler.unshuffled_rows:
        held_out_counts[i] += _sample_binomial(sampler.rng, sampler.unit_counts[i], fraction)
    if not any(held_out_counts.values()):
        raise InputError(
            f"there are too few {_get_unit_name(data)} to hold out a fraction of {fraction:g}."
        )

    holdout_counts = [held_out_counts[i] for i in range(len(data.y))]
    training_counts = [total - count for total, count in zip(sampler.unit_counts, holdout_counts)]
    training_data = data.select_row_fractions(training_counts, sampler.unit_counts)
    holdout_data = data.select_row_fractions(holdout_counts, sampler.unit_counts)
    return training_data, holdout_data


def _get_unit_name(data: Dataset) -> str:
    """Return the word for the sampling units of `data` in an error message."""
    return "rows" if data.clusters is None else "clusters"


class _StratifiedSampler:
    """The sampling units of a dataset, in an order that makes a systematic sample stratified.

    Attributes
    ----------
    rng : random.Random
        The generator that shuffled the units, and that makes any later draws.
    units : list of Unit
        The units, shuffled and then stably sorted by the classes that they contain.
    unit_counts : list of int
        The number of units that each row is in.
    unshuffled_rows : list of int
        The rows of classes with too many observations to shuffle. They are not in `units`.
    """

    def __init__(
        self,
        data: Dataset,
        weight_type: str | None,
        seed: int,
        version: int = HOLDOUT_VERSIONS[-1],
    ) -> None:
        """Shuffle `data` by `seed`. Before `version` 4, `weight_type` is ignored."""
        is_legacy = version < 4
        self._y = data.y
        self.rng = random.Random(seed)
        if is_legacy:
            weight_type = None

        group_ids = data.clusters
        if not group_ids and weight_type == "sampling":
            group_ids = data.line_numbers
        self.unshuffled_rows: list[int] = []
        if group_ids:
            self.unit_counts = [1] * len(data.y)
            units = _group_rows(group_ids)
        else:
            self.unit_counts = _count_row_units(data, weight_type, is_legacy)
            class_sizes = data.objective._replace(weights=self.unit_counts).compute_class_totals()
            class_limit = MAX_SHUFFLED_UNITS // len(class_sizes)
            if version < 5:
                class_limit = MAX_LEGACY_CLASS_SIZE
            max_class_size = max(class_limit, 2 * len(data.y))
            units = []
            for row_index, class_index in enumerate(data.y):
                if class_sizes[class_index] > max_class_size:
                    self.unshuffled_rows.append(row_index)
                else:
                    units += [(row_index,)] * self.unit_counts[row_index]

        self._unit_count_by_class = Counter(k for unit in units for k in self._list_classes(unit))
        self.rng.shuffle(units)
        if is_legacy:
            self.units = sorted(units, key=self._compute_mean_class)
        else:
            self.units = sorted(units, key=self._list_classes)

    def _list_classes(self, unit: Unit) -> list[int]:
        """Return the distinct class indices in `unit`, in ascending order."""
        return sorted({self._y[i] for i in unit})

    def _compute_mean_class(self, unit: Unit) -> float:
        """Return the mean class index of the rows in `unit`."""
        return sum(self._y[i] for i in unit) / len(unit)

    def select_held_out(self, units: list[Unit]) -> HeldOutCounts:
        """Return how often each row is in `units`, skipping a unit that is the last of a class.

        So every class remains in the training rows.
        """
        remaining_by_class = self._unit_count_by_class.copy()
        held_out_counts = HeldOutCounts()
        for unit in units:
            classes = self._list_classes(unit)
            if all(remaining_by_class[k] > 1 for k in classes):
                remaining_by_class.subtract(classes)
                held_out_counts.update(unit)
        return held_out_counts


def _group_rows(group_ids: Sequence[int]) -> list[Unit]:
    """Return a unit for each distinct value in `group_ids`, in order of first occurrence."""
    rows_by_group = defaultdict(list)
    for row_index, group_id in enumerate(group_ids):
        rows_by_group[group_id].append(row_index)
    return [tuple(rows) for rows in rows_by_group.values()]


def _count_row_units(data: Dataset, weight_type: str | None, is_legacy: bool) -> list[int]:
    """Return each row's number of observations, or if `is_legacy` of bundles of them."""
    observation_counts = get_observation_counts(data, weight_type)
    bundle_size = 1
    if is_legacy:
        max_unit_count = max(MAX_LEGACY_UNITS, len(observation_counts))
        bundle_size = math.ceil(sum(observation_counts) / max_unit_count)
    return [max(1, round(count / bundle_size)) for count in observation_counts]


def _sample_binomial(rng: random.Random, trial_count: int, probability: float) -> int:
    """Return a binomial variate from `rng`, in time logarithmic in `trial_count`.

    It is the number of `trial_count` uniform variates that are below `probability`. Their median
    has a beta distribution, and drawing it determines the outcome for half of them.
    """
    success_count = 0
    # The variates whose outcome is undetermined are uniform between these bounds.
    low = 0.0
    high = 1.0
    while trial_count:
        rank = (trial_count + 1) // 2
        median = low + (high - low) * rng.betavariate(rank, trial_count + 1 - rank)
        if median <= probability:
            success_count += rank
            trial_count -= rank
            low = median
        else:
            trial_count = rank - 1
            high = median
    return success_count
