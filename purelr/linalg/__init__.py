"""Linear algebra for the solver: column storage, matrix products and linear systems.

Read `columns.py` first, since most of purelr stores its data in that form.

    columns.py          dense and sparse columns, and functions that accept both
    matrix.py           X·v, Xᵀ·r and Xᵀ·diag(d)·X for a matrix of such columns
    linear_solvers.py   Cholesky factorization, conjugate gradients and the BFGS update
    bit_matrix.py       faster products for a matrix of 0s and 1s
    dyadic.py           exact conversion between floats and scaled integers
"""
