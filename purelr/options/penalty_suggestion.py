"""The L2 penalty that an error suggests where an unpenalized fit is not possible."""

from __future__ import annotations

from purelr.errors import Suggestion
from purelr.options.definitions import Options

# Where cross-validation is not possible, this l2 gives a unique optimum with little shrinkage.
SMALL_PENALTY = 0.01


def suggest_l2_penalty(
    options: Options, *, needs_weight_type: bool, has_singleton_class: bool = False
) -> Suggestion:
    """Return an L2 penalty to add to `options`: "cv" where that works, or else a small one.

    `needs_weight_type` is whether the data has weights that may not be split unless `options` give
    their type. `has_singleton_class` is whether some class has only one observation.
    """
    can_split_weights = not needs_weight_type or bool(options.weights_are)
    can_cross_validate = (
        options.estimates_coefficients and can_split_weights and not has_singleton_class
    )
    return {
        "standardize": True,
        "l2": "cv" if can_cross_validate else SMALL_PENALTY,
        **options.suggest_disabling("firth", "tests", "profile"),
    }
