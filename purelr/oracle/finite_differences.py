"""`check_gradient`: the comparison of a gradient with central differences of its function.

The units of θ and the rounding error of the function are unknown, so no fixed step is suitable.
Each component is differenced at a geometric sequence of steps, and the changes between consecutive
differences estimate their errors. docs/theory/error-bounds.md describes the method.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from purelr.errors import InputError, quote_value

STEP_RATIO = 4  # between consecutive steps
FIRST_RELATIVE_STEP = 2.0**-44  # This changes only the last 9 bits of a component.
# These limits allow for columns with magnitudes from about 1e-20 to 1e20.
MIN_STEP = 2.0**-100
MAX_STEP = 2.0**100

MIN_RELATIVE_NOISE = 2.0**-48  # Every function is allowed 32 roundings in float64.
# A larger discrepancy is not rounding error, even in float32. The absolute limit is for a function
# whose value is close to 0 because its terms cancel.
MAX_RELATIVE_NOISE = 1e-5
MAX_ABSOLUTE_NOISE = 1e-8
# Truncation error multiplies the discrepancy by STEP_RATIO³ at each step. Rounding error does not
# grow, so it cannot multiply it by even STEP_RATIO² several times in a row.
TRUNCATION_GROWTH = STEP_RATIO**2
TRUNCATION_STEP_COUNT = 3
SAFETY_FACTOR = 16  # A few samples of the rounding error may all be well below its maximum.


class _Difference(NamedTuple):
    """A central difference. All but `step` and `derivative` are in the units of the function."""

    step: float
    derivative: float
    magnitude: float  # the size of the values whose rounding errors it contains
    discrepancy: float  # its change from the difference at the previous step, times that step


class _Estimate(NamedTuple):
    """A numerical partial derivative, and its estimated error."""

    derivative: float
    error: float

    def compute_excess(self, actual: float) -> float:
        """Return the error of `actual` divided by the estimated error."""
        return abs(actual - self.derivative) / (self.error + math.ulp(self.derivative))


def check_gradient(
    function: Callable[[Any], Any], gradient: Callable[[Any], Any], theta: Any
) -> None:
    """Assert that `gradient` agrees with central differences of `function` at `theta`.

    There is no step or tolerance to choose. Both are estimated for each component, so the
    components may have very different scales. This takes about 40 calls of `function` for each
    component, or 100 if the component is 0.

    Parameters
    ----------
    function : callable
        Takes a vector like `theta`, and returns a number. It must be deterministic, and smooth
        near `theta`.
    gradient : callable
        Takes a vector like `theta`, and returns the n partial derivatives of `function`.
    theta : sequence or array of n floats
        The point at which to compare them. The callables receive an array if this is an array,
        and otherwise a list.

    Raises
    ------
    AssertionError
        If a component differs from the central difference by more than the estimated error of
        that difference, or if the gradient is not n finite numbers. The message names the worst
        component.
    InputError
        If `theta` is not a flat sequence of finite numbers, or `function` is not finite near it.

    Examples
    --------
    >>> check_gradient(lambda t: t[0] * t[1] ** 2, lambda t: [t[1] ** 2, 2 * t[0] * t[1]], [3, 2])
    >>> try:
    ...     check_gradient(lambda t: t[0] * t[1] ** 2, lambda t: [t[1] ** 2, t[0] * t[1]], [3, 2])
    ... except AssertionError as error:
    ...     print(str(error).split(" ± ")[0])
    gradient(theta)[1] is 6, but the central difference is 12
    """
    __tracebackhide__ = True  # pytest then shows the message, and not this function's source.
    values = _convert_to_finite_floats(theta)
    if not values:
        raise InputError(
            f"theta must be a flat sequence of finite numbers, got {quote_value(theta)}."
        )
    center_value = float(function(_copy_vector(theta)))
    if not math.isfinite(center_value):
        raise InputError(f"function(theta) must be finite, got {center_value}.")

    result = gradient(_copy_vector(theta))
    actual = _convert_to_finite_floats(result)
    if len(actual) != len(values):
        raise AssertionError(
            f"gradient(theta) must be {len(values)} finite numbers, got {quote_value(result)}."
        )

    # Rounding a product with a component has the same effect as a relative error in the component.
    sensitivity = sum(abs(value * derivative) for value, derivative in zip(values, actual))
    estimates = []
    for index, value in enumerate(values):
        samples = _sample_function(function, theta, index, value)
        differences = _compute_differences(samples, center_value, sensitivity)
        if len(differences) < 2:
            raise InputError(f"function must be finite and continuous near theta[{index}]={value}.")
        estimates.append(_select_estimate(differences))

    excesses = list(map(_Estimate.compute_excess, estimates, actual))
    failure_count = sum(excess > 1 for excess in excesses)
    if failure_count:
        index = excesses.index(max(excesses))
        raise AssertionError(
            f"gradient(theta)[{index}] is {actual[index]:.12g}, but the central difference is "
            f"{estimates[index].derivative:.12g} ± {estimates[index].error:.1e}. "
            f"Components that differ: {failure_count} of {len(values)}."
        )


def _convert_to_finite_floats(vector: Any) -> list[float]:
    """Return `vector` as floats, or an empty list if it is not a flat sequence of finite ones."""
    try:
        values = list(vector.tolist() if hasattr(vector, "tolist") else vector)
        return list(map(float, values)) if all(map(math.isfinite, values)) else []
    except (TypeError, OverflowError):
        return []


def _copy_vector(theta: Any) -> Any:
    """Return a floating-point copy of `theta`: an array if it is one, and otherwise a list."""
    return theta * 1.0 if hasattr(theta, "shape") else list(map(float, theta))


def _sample_function(
    function: Callable[[Any], Any], theta: Any, index: int, value: float
) -> Iterator[tuple[float, float, float]]:
    """Yield increasing steps, each with `function` at that step above and below `theta[index]`."""

    def evaluate_at(component: float) -> tuple[float, float]:
        """Return `component` as the vector stores it, and the value of `function` there."""
        point = _copy_vector(theta)
        if isinstance(point, list):
            point[index] = component
        else:
            point[index : index + 1] = component  # A slice is positional even in a pandas Series.
            component = point.tolist()[index]
        return component, float(function(point))

    step = max(FIRST_RELATIVE_STEP * abs(value), MIN_STEP)
    while step <= MAX_STEP * max(abs(value), 1):
        try:
            high, above = evaluate_at(value + step)
            low, below = evaluate_at(value - step)
        except (ArithmeticError, ValueError):  # The step has left the domain of `function`.
            return
        if not math.isfinite(above - below):
            return
        if low < high:  # In a float32 array, the first steps round to 0.
            yield (high - low) / 2, above, below
        step *= STEP_RATIO


def _compute_differences(
    samples: Iterator[tuple[float, float, float]], center_value: float, sensitivity: float
) -> list[_Difference]:
    """Return the central differences of `samples`, until a larger step cannot be more accurate.

    Stopping is essential: at very large steps, the differences of a log loss converge again, to a
    limit that is not the derivative.
    """
    differences: list[_Difference] = []
    growth_count = 0
    for step, above, below in samples:
        derivative = (above - below) / (2 * step)
        magnitude = max(abs(above), abs(below)) + sensitivity
        discrepancy = 0.0
        if differences:
            previous = differences[-1]
            discrepancy = abs(derivative - previous.derivative) * previous.step
            noise = max(previous.discrepancy, MIN_RELATIVE_NOISE * magnitude)
            growth_count = growth_count + 1 if discrepancy > TRUNCATION_GROWTH * noise else 0
        differences.append(_Difference(step, derivative, magnitude, discrepancy))

        exceeds_noise = discrepancy > max(MAX_RELATIVE_NOISE * magnitude, MAX_ABSOLUTE_NOISE)
        # From here on, the rounding error grows at least as fast as the step.
        has_doubled = max(abs(above), abs(below)) > 2 * max(abs(center_value), 1)
        if exceeds_noise or has_doubled or growth_count == TRUNCATION_STEP_COUNT:
            break
    return differences


def _select_estimate(differences: list[_Difference]) -> _Estimate:
    """Return the estimate at the last step of `differences` where the error has a local minimum.

    An earlier minimum may be spurious: a term that rounds coarsely is constant over small steps.
    """
    estimates = []
    observed_noise = 0.0
    for difference, following in zip(differences, differences[1:]):
        observed_noise = max(observed_noise, difference.discrepancy)
        noise = MIN_RELATIVE_NOISE * difference.magnitude + SAFETY_FACTOR * observed_noise
        truncation = 2 * following.discrepancy  # The next step has far more truncation error.
        error = (noise + truncation) / difference.step
        estimates.append(_Estimate(difference.derivative, error))

    while len(estimates) > 1 and estimates[-2].error <= estimates[-1].error:
        estimates.pop()
    return estimates[-1]
