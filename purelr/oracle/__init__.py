"""Reference values for testing other implementations of logistic regression.

    assert_close     Assert that one result is within the rounding error of its exact value
    check_gradient   Assert that a gradient agrees with central differences of its function
    exact            The correctly rounded cost, gradient and probabilities at given coefficients
    Exact            The result of `exact`
    check            Test an implementation against such values, on several thousand cases
    Report           The result of `check`
    PortFailed       The exception that `check` raises if a case fails

`check` is defined in the package `purelr.conformance`. Each name is imported on first use, so
that `exact` does not load the conformance test.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from purelr.conformance.results import PortFailed, Report
    from purelr.conformance.runner import check
    from purelr.oracle.assertions import assert_close
    from purelr.oracle.exact_values import Exact, exact
    from purelr.oracle.finite_differences import check_gradient

__all__ = ("Exact", "PortFailed", "Report", "assert_close", "check", "check_gradient", "exact")

_DEFINING_MODULES = {
    "Exact": "purelr.oracle.exact_values",
    "exact": "purelr.oracle.exact_values",
    "assert_close": "purelr.oracle.assertions",
    "check": "purelr.conformance.runner",
    "check_gradient": "purelr.oracle.finite_differences",
    "PortFailed": "purelr.conformance.results",
    "Report": "purelr.conformance.results",
}

# A type checker that saw `__getattr__` would accept any name, including a misspelled one.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import and return the public attribute `name`."""
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module 'purelr.oracle' has no attribute {name!r}")
        return getattr(import_module(_DEFINING_MODULES[name]), name)


def __dir__() -> list[str]:
    """Return the module's attributes, including those that are imported on first use."""
    return sorted({*globals(), *__all__})
