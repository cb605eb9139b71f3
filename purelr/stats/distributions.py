"""Tail probabilities of the normal, t and chi-squared distributions, and binomial constants.

The p-values keep their relative accuracy arbitrarily far into the tails.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

Z_95 = 1.959963984540054  # the 97.5% quantile of the standard normal distribution
RELATIVE_TOLERANCE = 1e-14  # An iteration has converged at some tens of rounding errors.


def compute_normal_p_value(z: float) -> float:
    """Return P(|Z| > |z|) for a standard normal Z.

    erfc keeps its relative accuracy where 1 − Φ(`z`) would round to 0.

    >>> round(compute_normal_p_value(Z_95), 15)
    0.05
    """
    return math.erfc(abs(z) / math.sqrt(2))


def compute_t_p_value(t: float, df: float) -> float:
    """Return P(|T| > |`t`|) for Student's T with `df` degrees of freedom.

    That is the regularized incomplete beta function Iₓ(df/2, ½) at x = df / (df + t²).

    >>> round(compute_t_p_value(1.0, 1), 14), compute_t_p_value(0.0, 2.5)
    (0.5, 1.0)
    """
    x = df / (df + t * t)
    a = df / 2
    prefactor = abs(t) * _compute_t_density(t, df)
    if x < (a + 1) / (a + 2.5):
        return prefactor / a / _evaluate_beta_fraction(x, a, 0.5)
    # Here the continued fraction converges faster for the complement: Iₓ(a, b) = 1 − I₁₋ₓ(b, a).
    one_minus_x = t * t / (df + t * t)
    return 1 - 2 * prefactor / _evaluate_beta_fraction(one_minus_x, 0.5, a)


def compute_t_critical_value(df: float) -> float:
    """Return the 97.5% quantile of Student's t distribution with `df` degrees of freedom.

    The tail probability is convex, so Newton's method increases monotonically to the quantile.

    >>> round(compute_t_critical_value(1), 9)
    12.706204736
    """
    t = Z_95
    step = math.inf
    # Convergence is quadratic: the remaining error is about the square of the last step.
    while step > math.sqrt(RELATIVE_TOLERANCE) * t:
        step = (compute_t_p_value(t, df) - 0.05) / (2 * _compute_t_density(t, df))
        t += step
    return t


def _compute_t_density(t: float, df: float) -> float:
    """Return the density at `t` of Student's distribution with `df` degrees of freedom."""
    log_gamma_ratio = math.lgamma((df + 1) / 2) - math.lgamma(df / 2)
    negative_log_kernel = (df + 1) / 2 * math.log1p(t * t / df)
    return math.exp(log_gamma_ratio - negative_log_kernel) / math.sqrt(df * math.pi)


def _evaluate_beta_fraction(x: float, a: float, b: float) -> float:
    """Return 1 + d₁/(1 + d₂/(1 + …)), the continued fraction of Iₓ(a, b), by Lentz's method."""
    value = 1.0
    # These are the ratios of successive numerators, and of successive denominators, of the
    # fraction's convergents.
    numerator_ratio = 1.0
    denominator_ratio = math.inf
    m = 0
    while abs(numerator_ratio / denominator_ratio - 1) > RELATIVE_TOLERANCE:
        odd_term = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        m += 1
        even_term = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        for d in (odd_term, even_term):
            numerator_ratio = 1 + d / numerator_ratio
            denominator_ratio = 1 + d / denominator_ratio
            value *= numerator_ratio / denominator_ratio
    return value


def compute_chi_squared_p_value(x: float, df: int) -> float:
    """Return P(χ² > `x`) with `df` degrees of freedom.

    That is the regularized upper incomplete gamma function Q(df/2, h) at h = x/2. It follows from
    the recurrence Q(a + 1, h) = Q(a, h) + hᵃ·e⁻ʰ/Γ(a + 1), starting at Q(0, h) = 0 or at
    Q(½, h) = erfc √h. Every term is positive, so there is no cancellation.

    >>> f"{compute_chi_squared_p_value(1000.0, 3):.10e}"
    '1.7994208765e-216'
    """
    if x <= 0:
        return 1.0
    h = x / 2
    if df % 2:
        initial_a = 0.5
        initial_q = math.erfc(math.sqrt(h))
    else:
        initial_a = 0.0
        initial_q = 0.0
    exponents = [initial_a + k for k in range(df // 2)]
    terms = [math.exp(a * math.log(h) - h - math.lgamma(a + 1)) for a in exponents]
    return min(1.0, initial_q + math.fsum(terms))


def compute_binomial_constants(counts: Iterable[tuple[float, float, float]]) -> tuple[float, float]:
    """Return two constants of the binomial log-likelihood of `counts`.

    Each item of `counts` is a row's (successes, failures, weight). The first result is the sum of
    the weighted log binomial coefficients, which is part of any model's log-likelihood. The second
    is the log-likelihood of the saturated model, which fits each row's proportion exactly.

    >>> [round(math.exp(value), 12) for value in compute_binomial_constants([(1, 1, 1)])]
    [2.0, 0.5]
    """
    coefficient_terms = []
    saturated_terms = []
    for successes, failures, weight in counts:
        trials = successes + failures
        log_binomial_coefficient = (
            math.lgamma(trials + 1) - math.lgamma(successes + 1) - math.lgamma(failures + 1)
        )
        coefficient_terms.append(weight * log_binomial_coefficient)
        for count in (successes, failures):
            if count:
                saturated_terms.append(weight * count * math.log(count / trials))
    return math.fsum(coefficient_terms), math.fsum(coefficient_terms + saturated_terms)
