"""The cases that `quick` selects.

They are a greedy set cover of the defects in tests/conformance and benchmarks/ports.py that a small
table can detect, by defects per byte of the export. The rest of its megabyte goes to the plain
counterparts of those tables, for ports without options, and to the kinds of table still missing.
The export is largest for float32, whose values have the most digits.
"""

from __future__ import annotations

from purelr.conformance.protocol import Case

# fmt: off
# These go to every operation except the fits.
EVALUATION_TABLES = frozenset([
    "plain", "penalty", "weights", "weights-and-penalty", "strong-penalty",
    "small-weights", "large-weights", "whole-weights", "uneven-weights", "mask-weights",
    "penalised-zero-table", "codes", "penalised-codes", "large-scale", "small-scale",
    "patchy-real", "all-1", "large-coefficients",
    "x=128", "x=256", "x=65535", "x=65536", "x=-32768", "x=-999999", "x=16777217", "x=-2147483648",
    "z=23.3,y=0", "z=34.3,y=0", "z=-40", "z=40,y=0", "z=-40,y=1", "z=105,y=0", "z=-711",
    "z=-711,y=1", "z=747,y=0", "z=1e-09", "z=-1e-09", "z=1e+15", "mixed-tails", "product",
    "z=0.000244141..0.00390625", "z=4..6", "z=4..6,y=1", "z=-4..-6,y=1", "near-boundary",
    "boundary", "all-zero", "steps-0", "steps-3", "sparse-steps", "flat", "long", "large-rate",
    "shift=-1000", "shift=1000", "winners-tied", "classes-2", "penalised-classes-4",
    "rows-1", "square", "columns-9",
])
FIT_TABLES = frozenset([
    "plain", "penalty", "weights", "weights-and-penalty", "60x3", "penalised-60x3", "zero-weights",
    "mixed-scale", "off-centre-40", "coefficients-1e-06", "coefficients-1200", "outlier-10000",
    "separable-1e-05", "overshoot", "wide", "grouped-counts", "small-group", "timestamps",
    "lasso-plain", "lasso-60x3", "lasso-weights-and-penalty", "lasso-1.05", "lasso-separable",
    "lasso-overshoot", "lasso-huge-column", "lasso-suppressor-0.6", "penalised-classes-4",
])
# fmt: on
# These tables are too large to go to every operation.
SINGLE_CASES = frozenset(["cost/rows-257", "gradient/rows-257", "softmax_cost/classes-259"])


def is_quick_case(case: Case) -> bool:
    """Return whether `quick` selects the built-in `case`."""
    if case.dimension == "state":
        return case.request.op == "cost"  # A stale cache needs the entire sequence of cases.
    tables = FIT_TABLES if case.request.base_operation == "fit" else EVALUATION_TABLES
    return case.table_name in tables or case.name in SINGLE_CASES
