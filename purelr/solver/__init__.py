"""The optimizer. It is untrusted: `purelr.proof` can verify each of its results independently.

`minimize_objective` takes an `Objective`. It returns an `Optimum`, or a `Separation` or a
`Collinearity` that shows why no unique optimum exists. Read `newton.py` first, together with
docs/reference/fitting.md.

Input and output
    objective.py                the data and penalties of a fit, and the objective's value
    results.py                  `Optimum`, with its standard errors; `Separation`; `Collinearity`

Newton's method
    newton.py                   the main loop, and the three ways to compute a step
    problem.py                  the objective as a function of one flat parameter vector φ
    hessian.py                  Hessian-vector products, assembly and factorization
    line_search.py              the step length
    lasso.py                    the proximal Newton step for an L1 penalty
    change_of_basis.py          centering, scaling and orthogonalization of the columns
    class_tree.py               K classes as K − 1 differences
    row_space.py                the reduction of a wide ridge problem to its row space

Existence and uniqueness of the optimum
    separation.py               when each test for separation runs
    separation_search.py        the searches for a separating direction
    separation_constraints.py   the inequalities that such a direction satisfies
    simplex.py                  the linear program that decides them
    linear_dependencies.py      collinear columns

Computations that build on a fit
    bias_reduction.py           Firth's method
    warm_starts.py              refits, for likelihood-ratio tests and cross-validation
    cluster_jackknife.py        CR3 standard errors, and their degrees of freedom
    observation_jackknife.py    HC3 standard errors, and their degrees of freedom
    iterative_refinement.py     θ in extended precision, for the proof checker
"""

from typing import TYPE_CHECKING

from purelr.solver.linear_dependencies import (
    find_collinearity,
    find_nearly_collinear_terms,
    find_redundant_terms,
)
from purelr.solver.newton import IterationCallback, minimize_objective
from purelr.solver.objective import (
    Objective,
    center_across_classes,
    compute_linear_predictor,
    compute_min_norm_subgradient,
    compute_row_losses,
    get_max_unpenalized_terms,
)
from purelr.solver.results import Collinearity, Optimum, Separation
from purelr.solver.separation import SeparatingThreshold, find_separating_thresholds

if TYPE_CHECKING:
    from purelr.solver.bias_reduction import fit_firth
    from purelr.solver.cluster_jackknife import compute_cluster_jackknife
    from purelr.solver.iterative_refinement import IterativeRefiner
    from purelr.solver.observation_jackknife import compute_observation_jackknife
    from purelr.solver.warm_starts import WarmStart, make_warm_start

# These are imported on first use. Most fits need none, and a minimal Python has no `decimal`.
_MODULE_BY_LAZY_NAME = {
    "IterativeRefiner": "iterative_refinement",
    "WarmStart": "warm_starts",
    "compute_cluster_jackknife": "cluster_jackknife",
    "compute_observation_jackknife": "observation_jackknife",
    "fit_firth": "bias_reduction",
    "make_warm_start": "warm_starts",
}

__all__ = (
    "Collinearity",
    "IterationCallback",
    "IterativeRefiner",
    "Objective",
    "Optimum",
    "SeparatingThreshold",
    "Separation",
    "WarmStart",
    "center_across_classes",
    "compute_cluster_jackknife",
    "compute_linear_predictor",
    "compute_min_norm_subgradient",
    "compute_observation_jackknife",
    "compute_row_losses",
    "find_collinearity",
    "find_nearly_collinear_terms",
    "find_redundant_terms",
    "find_separating_thresholds",
    "fit_firth",
    "get_max_unpenalized_terms",
    "make_warm_start",
    "minimize_objective",
)


def __getattr__(name: str) -> object:
    """Return the export `name` from its module in `_MODULE_BY_LAZY_NAME`."""
    if name not in _MODULE_BY_LAZY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = __import__(f"{__name__}.{_MODULE_BY_LAZY_NAME[name]}", fromlist=[name])
    return getattr(module, name)
