"""Correctly rounded probabilities, costs, gradients and Hessians, by multiprecision arithmetic.

These are the reference values for `purelr.oracle` and the conformance tests. Read in this order:

    correct_rounding.py   `ExactPoint`, which keeps each value as an exact rational number plus
                          transcendental terms, and refines those until the rounding is certain
    fixed_point.py        `FixedPointExp`, which evaluates those terms to any precision
"""
