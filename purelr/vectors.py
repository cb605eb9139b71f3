"""Linear algebra on plain lists. A vector is a sequence of numbers, and X is m rows of n."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul
from typing import Protocol, Union

from purelr.errors import InputError


class PackedMatrix(Protocol):
    """A matrix that implements the two products itself. Only `purelr digits` uses one."""

    def __len__(self) -> int: ...
    def multiply_vector(self, v: Vector) -> list[float]: ...
    def multiply_transposed(self, r: Vector) -> list[float]: ...


Vector = Sequence[float]
Rows = Union[Sequence[Vector], PackedMatrix]


def dot(a: Vector, b: Vector) -> float:
    """The dot product of `a` and `b`, Σ aᵢbᵢ.

    >>> dot([1.0, 2.0], [3.0, 4.0])
    11.0
    """
    if len(a) != len(b):
        raise InputError(f"lengths differ: cannot multiply {len(a)} values by {len(b)} values.")
    total: float = sum(map(mul, a, b))
    return total


def multiply_vector(X: Rows, v: Vector) -> list[float]:
    """The product `X`·`v`, which has one number for each row."""
    if hasattr(X, "multiply_vector"):
        return X.multiply_vector(v)
    return [dot(row, v) for row in X]


def multiply_transposed(X: Rows, r: Vector) -> list[float]:
    """The product `X`ᵀ·`r`, which has one number for each column."""
    if hasattr(X, "multiply_transposed"):
        return X.multiply_transposed(r)
    row_lengths = set(map(len, X))
    if len(row_lengths) > 1:
        raise InputError(f"lengths differ: the rows of X have {sorted(row_lengths)} values.")
    return [dot(column, r) for column in zip(*X)]


def solve_linear(A: Sequence[Vector], b: Vector) -> list[float]:
    """The x for which `A`·x = `b`, by Gaussian elimination with partial pivoting.

    >>> solve_linear([[0.0, 2.0], [4.0, 1.0]], [6.0, 7.0])
    [1.0, 3.0]
    """
    n = len(b)
    if len(A) != n or any(len(row) != n for row in A):
        raise InputError(f"lengths differ: b has {n} values, so A must have {n} rows of {n}.")

    # Reduce the augmented matrix [A | b] to upper triangular form.
    rows = [[*row, target] for row, target in zip(A, b)]
    for j in range(n):
        # Dividing by the largest entry keeps every multiplier within ±1.
        pivot_index = max(range(j, n), key=lambda i: abs(rows[i][j]))
        rows[j], rows[pivot_index] = rows[pivot_index], rows[j]
        if rows[j][j] == 0:
            raise InputError("the matrix A is singular, so the equations have no unique solution.")
        for i in range(j + 1, n):
            multiplier = rows[i][j] / rows[j][j]
            rows[i] = [entry - multiplier * above for entry, above in zip(rows[i], rows[j])]

    # Back-substitute, from the last unknown to the first.
    x = [0.0] * n
    for j in reversed(range(n)):
        solved_part = dot(rows[j][j + 1 : n], x[j + 1 :])
        x[j] = (rows[j][n] - solved_part) / rows[j][j]
    return x
