"""A plot axis: its range, the position of a value on it, and its ticks at round numbers."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence

# The padding at each end, as a fraction of the half-range, so that no point lies on the frame.
DEFAULT_MARGIN = 0.08
MAX_TICK_COUNT = 7  # More would clutter the plot.
MIN_LABEL_SPACING_CHARS = 1
MIN_RADIUS = 1e-300  # A smaller step between ticks would underflow.
MIN_LABEL_DIGITS = 6  # The default precision of the "g" format.
MAX_DECIMAL_EXPONENT = 3  # A log axis has the labels 0.001 to 5000, and then 1e4.
LOG_10 = math.log(10)

# The steps between ticks, in units of a power of ten. Any small integer step suits exponents.
LINEAR_STEPS = (1, 2, 5, 10, 20, 50, 100)
EXPONENT_STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 40, 50, 100)
# The ticks within each decade of a log axis, from the densest.
DECADE_SUBDIVISIONS = ((1, 2, 5), (1, 3))

Ticks = dict[float, str]  # The label of each tick, by its value on the axis.


class Axis:
    """The range of `values`, extended at each end by `margin` times the half-range.

    The range is stored as a center and a radius, because its width could overflow.
    """

    def __init__(self, values: Sequence[float], margin: float = DEFAULT_MARGIN) -> None:
        low = min(values)
        high = max(values)
        self.center = low / 2 + high / 2
        radius = high / 2 - low / 2
        if radius == 0:  # All the values are equal.
            radius = abs(low) / 10 or 1.0
        max_finite_radius = sys.float_info.max - abs(self.center)
        radius = min(radius * (1 + margin), max_finite_radius)
        self.radius = max(radius, MIN_RADIUS)

    @property
    def low(self) -> float:
        """The lower limit."""
        return self.center - self.radius

    @property
    def high(self) -> float:
        """The upper limit."""
        return self.center + self.radius

    def normalize_value(self, value: float) -> float:
        """Return the position of `value` on the axis, from 0 at `low` to 1 at `high`."""
        return 0.5 + (value - self.center) / self.radius / 2

    def choose_ticks(self, width_chars: int, is_log: bool = False, min_step: float = 0.0) -> Ticks:
        """Return the densest ticks whose labels do not overlap in `width_chars` characters.

        With `is_log`, the axis values are the natural logarithms of the labeled numbers.
        Otherwise, ticks are at least `min_step` apart.

        >>> list(Axis([0, 21]).choose_ticks(30).values())
        ['0', '5', '10', '15', '20']
        >>> list(Axis([0, 21]).choose_ticks(12).values())
        ['0', '10', '20']
        >>> list(Axis([-1, 2]).choose_ticks(30, is_log=True).values())
        ['0.5', '1', '2', '5']
        """
        all_ticks = self._generate_log_ticks() if is_log else self._generate_linear_ticks(min_step)
        candidates = [ticks for ticks in all_ticks if len(ticks) >= 2]
        # A scale needs two ticks, so the fallback is the outermost two of each candidate.
        fallbacks = [_select_outermost_ticks(ticks) for ticks in candidates]
        for ticks in candidates + fallbacks:
            if self._can_fit_labels(ticks, width_chars):
                return ticks
        return {}

    def _can_fit_labels(self, ticks: Ticks, width_chars: int) -> bool:
        """Return whether the centered labels of `ticks` fit in `width_chars` characters."""
        if len(ticks) > MAX_TICK_COUNT:
            return False
        positions = [width_chars * self.normalize_value(value) for value in ticks]
        lengths = [len(label) for label in ticks.values()]
        for i in range(1, len(ticks)):
            spacing = positions[i] - positions[i - 1] - (lengths[i - 1] + lengths[i]) / 2
            if not spacing >= MIN_LABEL_SPACING_CHARS:
                return False
        return True

    def _generate_linear_ticks(self, min_step: float) -> Iterator[Ticks]:
        """Yield candidate ticks that are at least `min_step` apart, from the densest."""
        for values in _generate_round_values(self.center, self.radius, min_step):
            yield _label_values(values)

    def _generate_log_ticks(self) -> Iterator[Ticks]:
        """Yield candidate ticks for a log axis, from the densest."""
        center_decades = self.center / LOG_10
        radius_decades = self.radius / LOG_10
        low_exponent = center_decades - radius_decades
        high_exponent = center_decades + radius_decades

        if radius_decades < 0.5:  # Less than one decade: evenly spaced numbers.
            low = 10**low_exponent
            high = 10**high_exponent
            for values in _generate_round_values(low / 2 + high / 2, high / 2 - low / 2):
                yield {math.log(value): label for value, label in _label_values(values).items()}

        if radius_decades < 2:  # Fewer than four decades: several ticks in each.
            exponents = range(math.floor(low_exponent), math.ceil(high_exponent))
            for mantissas in DECADE_SUBDIVISIONS:
                yield self._subdivide_decades(exponents, mantissas)

        # Any range: powers of ten.
        for values in _generate_round_values(
            center_decades, radius_decades, min_step=1, steps=EXPONENT_STEPS
        ):
            yield {exponent * LOG_10: _format_power(1, round(exponent)) for exponent in values}

    def _subdivide_decades(self, exponents: range, mantissas: Sequence[int]) -> Ticks:
        """Return a tick at each mantissa × 10^exponent that lies on this log axis."""
        ticks = {}
        for exponent in exponents:
            for mantissa in mantissas:
                value = math.log(mantissa) + exponent * LOG_10
                if 0 <= self.normalize_value(value) <= 1:
                    ticks[value] = _format_power(mantissa, exponent)
        return ticks


def get_max_label_length(ticks: Ticks) -> int:
    """Return the length of the longest label in `ticks`, or 0 if there is none."""
    return max(map(len, ticks.values()), default=0)


def _select_outermost_ticks(ticks: Ticks) -> Ticks:
    """Return the lowest and the highest of `ticks`."""
    return {value: ticks[value] for value in (min(ticks), max(ticks))}


def _generate_round_values(
    center: float, radius: float, min_step: float = 0.0, steps: Sequence[int] = LINEAR_STEPS
) -> Iterator[list[float]]:
    """Yield, for each of `steps`, its multiples within `center` ± `radius`, if there are several.

    `steps` are scaled by a power of ten to suit the range, and to be at least `min_step`.
    """
    min_distinct_step = 4 * math.ulp(center)  # Closer ticks could round to the same float.
    smallest_step = max(2 * (radius / MAX_TICK_COUNT), min_step, min_distinct_step, MIN_RADIUS)
    unit = 10.0 ** math.floor(math.log10(smallest_step))
    for step_in_units in steps:
        step = step_in_units * unit
        if step < smallest_step:
            continue
        first_multiple = math.ceil(center / step - radius / step)
        last_multiple = math.floor(center / step + radius / step)
        values = [multiple * step for multiple in range(first_multiple, last_multiple + 1)]
        finite_values = list(filter(math.isfinite, values))
        if len(finite_values) >= 2:
            yield finite_values


def _label_values(values: list[float]) -> Ticks:
    """Return ticks at the evenly spaced `values`, with enough digits to distinguish the labels."""
    step = values[1] - values[0]
    steps_from_zero = max(map(abs, values)) / step
    digit_count = max(MIN_LABEL_DIGITS, len(f"{steps_from_zero:.0f}") + 1)
    return {value: f"{value:.{digit_count}g}" for value in values}


def _format_power(mantissa: int, exponent: int) -> str:
    """Return the label of `mantissa` × 10^`exponent`."""
    if abs(exponent) <= MAX_DECIMAL_EXPONENT:
        return f"{mantissa * 10.0**exponent:g}"
    return f"{mantissa}e{exponent}"
