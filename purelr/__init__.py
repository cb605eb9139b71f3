"""The reference implementation of logistic regression, in pure Python.

    fit                  fit a model to rows, named columns or a file
    from_coefficients    create a model from another library's coefficients
    load                 read a model file
    verify               prove whether coefficients minimize the objective
    Model                a fitted model: predict, evaluate, explain, export and save
    LogisticRegression   an estimator with scikit-learn's API
    core, softmax        the formulas for two classes and for K classes
    oracle               correctly rounded values, and conformance tests for other implementations
    report               HTML reports

To read the source, start with `core.py` for the mathematics and docs/architecture.md for the rest.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from purelr.errors import InputError, NoOptimum, NotConverged
from purelr.utils.version import __version__ as __version__

__all__ = (
    "InputError",
    "LogisticRegression",
    "Model",
    "NoOptimum",
    "NotConverged",
    "core",
    "fit",
    "from_coefficients",
    "load",
    "oracle",
    "report",
    "softmax",
    "verify",
)

# These are imported on first use, so that `import purelr` is fast, and succeeds on a minimal
# Python installation that does not have every standard module that they require.
_LAZY_SUBMODULES = ("core", "oracle", "report", "softmax")
_MODULE_BY_LAZY_ATTRIBUTE = {
    "fit": "purelr.api.fitting",
    "from_coefficients": "purelr.api.importing",
    "LogisticRegression": "purelr.api.estimator",
    "Model": "purelr.api.model",
    "load": "purelr.api.model",
    "verify": "purelr.api.verification",
}

if TYPE_CHECKING:
    from purelr import core, oracle, report, softmax
    from purelr.api.estimator import LogisticRegression
    from purelr.api.fitting import fit
    from purelr.api.importing import from_coefficients
    from purelr.api.model import Model, load
    from purelr.api.verification import verify

# A type checker that sees a module's `__getattr__` accepts every attribute name, even a typo.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import and return the lazily loaded attribute `name`."""
        from importlib import import_module

        if name in _MODULE_BY_LAZY_ATTRIBUTE:
            return getattr(import_module(_MODULE_BY_LAZY_ATTRIBUTE[name]), name)
        if name in _LAZY_SUBMODULES:
            return import_module(f"purelr.{name}")
        raise AttributeError(f"module 'purelr' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Return the attribute names, including the lazily loaded ones, for `dir` and `help`."""
    return sorted({*globals(), *__all__})
