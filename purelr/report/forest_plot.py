"""The forest plot: the odds ratio of each term, with its confidence interval.

To make the terms comparable, each odds ratio is for one *increment* of its term: one standard
deviation of a numeric term, or from 0 to 1 for an indicator. Old model files have no standard
deviations, so for them each term is drawn on a separate scale.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from purelr.model.fitted_model import FittedModel
from purelr.model.summary import format_odds_ratio
from purelr.report.axis import Axis
from purelr.report.html_page import render_figure, render_panels, truncate_name
from purelr.report.svg_plot import (
    AXIS_WIDTH_WITH_ROW_NAMES_CHARS,
    GRAY,
    GRID_COLOR,
    Plot,
    make_row_axis,
)

MAX_PLOTTED_TERMS = 25  # About one screen.
MAX_PLOTTED_TERMS_PER_CLASS = 10  # For K > 2 classes, each of which has a plot.
MAX_LOG_ODDS_RATIO = math.log(1e100)  # Larger effects are clipped, so that nothing overflows.
PANEL_WIDTH_PIXELS = 290  # Enough for the term names and a narrow plot.
INTERVAL_NAME_BY_COVARIANCE_TYPE = {
    "model": "Wald",
    "robust": "robust",
    "cluster": "cluster-robust",
}


class Estimate(NamedTuple):
    """A change in the log-odds, and its 95% interval. A bound is None if it is unknown."""

    name: str
    value: float
    low: float | None
    high: float | None

    @property
    def known_values(self) -> list[float]:
        """The value, and each bound that is known."""
        return [number for number in (self.value, self.low, self.high) if number is not None]


def render_forest_plot(model: FittedModel) -> str:
    """Return the figure for `model`, or "" if it has no terms.

    With K > 2 classes, there is a plot for each class, and all have the same axis.
    """
    if not model.names:
        return ""
    coefficients_by_class = _get_coefficients_by_class(model)
    coefficients_by_term = list(zip(*coefficients_by_class.values()))
    term_indices, selection_notes = _select_terms(model, coefficients_by_term)
    notes = [_describe_odds_ratios(model), *_describe_intervals(model), *selection_notes]

    effects_by_class = {
        label: [
            _compute_effect(model, j, coefficients[j], coefficients_by_term[j])
            for j in term_indices
        ]
        for label, coefficients in coefficients_by_class.items()
    }
    plotted_values = []
    for effects in effects_by_class.values():
        for effect in effects:
            plotted_values += effect.known_values
    if any(abs(value) == MAX_LOG_ODDS_RATIO for value in plotted_values):
        notes.append("Odds ratios beyond 1e100 or 1e-100 are clipped to those limits.")

    axis = Axis([0, *plotted_values])
    plot_by_class = {
        label: _render_effects(model, effects, axis)
        for label, effects in effects_by_class.items()
        if effects
    }
    if model.is_multiclass:
        content_html = render_panels(plot_by_class.items(), PANEL_WIDTH_PIXELS)
    else:
        content_html = "".join(plot_by_class.values())
    # A binary model with two terms has its decision boundary next to this figure.
    is_wide = model.is_multiclass or len(model.names) != 2
    return render_figure("Odds ratios", " ".join(notes), content_html, is_wide)


def _get_coefficients_by_class(model: FittedModel) -> dict[object, list[Estimate]]:
    """Return each term's coefficient in `model`, by class. A binary model has the one key None."""
    coefficients_by_class: dict[object, list[Estimate]] = {}
    for label, rows in groupby(model.table(), key=lambda row: row.get("class")):
        term_rows = list(rows)[-len(model.names) :]  # This skips the intercept, if there is one.
        coefficients_by_class[label] = [
            Estimate(row["term"], row["coefficient"], row["low"], row["high"]) for row in term_rows
        ]
    if model.imported and model.is_multiclass and not model.has_baseline_class:
        # purelr's penalized fits are centered across the classes, but not every library's are.
        _center_across_classes(list(coefficients_by_class.values()))
    return coefficients_by_class


def _center_across_classes(class_coefficients: list[list[Estimate]]) -> None:
    """Subtract each term's mean over the classes from `class_coefficients`, in place."""
    for j, term_coefficients in enumerate(list(zip(*class_coefficients))):
        mean = sum(coefficient.value for coefficient in term_coefficients) / len(term_coefficients)
        for coefficients in class_coefficients:
            coefficients[j] = coefficients[j]._replace(value=coefficients[j].value - mean)


def _select_terms(
    model: FittedModel, coefficients_by_term: Sequence[Sequence[Estimate]]
) -> tuple[list[int], list[str]]:
    """Return the indices of the terms to plot, in order, and notes about the omitted terms."""
    term_count = len(coefficients_by_term)
    magnitudes = [
        max(abs(coefficient.value) for coefficient in coefficients)
        for coefficients in coefficients_by_term
    ]
    notes = []

    # An estimate of 0 with an interval is informative, unlike one that a penalty set to 0.
    term_indices = [j for j in range(term_count) if model.errors or magnitudes[j] != 0]
    zero_count = term_count - len(term_indices)
    if zero_count:
        notes.append(f"Exactly 0, and not plotted: {zero_count:,} of the {term_count:,} terms.")

    is_sortable = _has_increments(model)
    if is_sortable:
        term_indices.sort(key=lambda j: -_get_increment(model, j) * magnitudes[j])

    limit = MAX_PLOTTED_TERMS_PER_CLASS if model.is_multiclass else MAX_PLOTTED_TERMS
    if len(term_indices) > limit:
        selection = f"{limit} largest" if is_sortable else f"first {limit}"
        notes.append(f"Showing the {selection} of {len(term_indices):,} effects.")
    return term_indices[:limit], notes


def _list_indicator_flags(model: FittedModel) -> list[bool]:
    """Return, for each term of `model`, whether it is an indicator."""
    return [model.encoder.is_indicator(j) for j in range(len(model.names))]


def _has_increments(model: FittedModel) -> bool:
    """Return whether the increment of every term of `model` is known."""
    return model.inference.standard_deviations is not None or all(_list_indicator_flags(model))


def _get_increment(model: FittedModel, term_index: int) -> float:
    """Return the increase in the term `term_index` whose effect is plotted."""
    standard_deviations = model.inference.standard_deviations
    if standard_deviations is None or model.encoder.is_indicator(term_index):
        return 1.0
    return standard_deviations[term_index]


def _compute_effect(
    model: FittedModel, term_index: int, coefficient: Estimate, all_classes: Sequence[Estimate]
) -> Estimate:
    """Return the plotted effect of `coefficient`: the change in log-odds for one increment.

    If the increments are unknown, the effect is divided by the largest magnitude in `all_classes`,
    which are the coefficients of the same term in every class.
    """
    name = truncate_name(coefficient.name)
    increment = _get_increment(model, term_index)
    scale = 1.0
    if not _has_increments(model):
        name += f" ×{format_odds_ratio(coefficient.value, resolution=abs(coefficient.value))}"
        scale = max(abs(value) for estimate in all_classes for value in estimate.known_values)
    elif not model.encoder.is_indicator(term_index):
        name += f" (+{increment:.3g})"

    def rescale_value(value: float) -> float:
        return max(-MAX_LOG_ODDS_RATIO, min(value * increment / scale, MAX_LOG_ODDS_RATIO))

    return Estimate(
        name=name,
        value=rescale_value(coefficient.value),
        low=None if coefficient.low is None else rescale_value(coefficient.low),
        high=None if coefficient.high is None else rescale_value(coefficient.high),
    )


def _render_effects(model: FittedModel, effects: list[Estimate], axis: Axis) -> str:
    """Return one plot on the log-odds `axis`, with a row for each of `effects`."""
    row_count = len(effects)
    plot = Plot(axis, make_row_axis(row_count))
    for row in range(row_count):
        plot.add_line([(axis.low, -row), (axis.high, -row)], GRID_COLOR)
    plot.add_line([(0, 0.5), (0, 0.5 - row_count)], GRAY)  # An odds ratio of 1.

    for row, effect in enumerate(effects):
        if model.errors:
            # An interval with an unknown bound is dashed, and extends to the edge of the plot.
            low = axis.low if effect.low is None else effect.low
            high = axis.high if effect.high is None else effect.high
            is_dashed = effect.low is None or effect.high is None
            plot.add_line([(low, -row), (high, -row)], stroke_dasharray="3" if is_dashed else None)
        plot.add_marker((effect.value, -row))

    row_names = [effect.name for effect in effects]
    if not _has_increments(model):
        return plot.render_with_row_names("lower or higher odds", {0: "1"}, row_names)
    ticks = axis.choose_ticks(AXIS_WIDTH_WITH_ROW_NAMES_CHARS, is_log=True)
    return plot.render_with_row_names("odds ratio (log scale)", ticks, row_names)


def _describe_outcome(model: FittedModel) -> str:
    """Return the outcome whose odds `model` predicts."""
    if model.has_baseline_class:
        return f"each class relative to {truncate_name(model.classes[0])}"
    if model.is_multiclass:
        return "each class relative to the geometric mean of the classes"
    if model.encoder.has_count_label:
        return "success"
    return f"the class {truncate_name(model.classes[1])}"


def _describe_odds_ratios(model: FittedModel) -> str:
    """Return the part of the caption that defines the plotted odds ratios of `model`."""
    outcome = _describe_outcome(model)
    if not _has_increments(model):
        return (
            f"Odds ratios of {outcome}, per unit. The model file has no standard deviations, so "
            "each term has a separate scale: compare directions, but not distances."
        )
    indicator_flags = _list_indicator_flags(model)
    increments = []
    if not all(indicator_flags):
        increments.append("an increase of one standard deviation (in parentheses)")
    if any(indicator_flags):
        increments.append("a level relative to its baseline")
    return f"Odds ratios of {outcome}, for {' or '.join(increments)}, with the other terms fixed."


def _describe_intervals(model: FittedModel) -> list[str]:
    """Return the sentences of the caption that describe the intervals of `model`."""
    if not model.errors:
        subject = "Penalized estimates" if model.options.has_penalty else "These estimates"
        return [f"{subject} have no confidence intervals."]

    profile_intervals = model.inference.profile_intervals or ()
    if profile_intervals:
        interval_name = "profile-likelihood"
    else:
        interval_name = INTERVAL_NAME_BY_COVARIANCE_TYPE[model.errors]
    sentences = [f"Lines are 95% {interval_name} intervals."]
    if any(None in interval for interval in profile_intervals):
        sentences.append("A dashed line extends to the edge where no bound was found.")
    if any(degrees < 1 for degrees in model.inference.degrees_of_freedom or ()):
        sentences.append(
            "A dashed line has no bounds: its term depends on too few clusters or rows."
        )
    return sentences
