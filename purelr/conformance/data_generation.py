"""Seeded random tables of a given shape, density and value type, and transformations of them.

A seed must always give the same cases, so the order of the random draws must not change.
"""

from __future__ import annotations

import math
import random
from array import array
from collections.abc import Iterable, Sequence
from itertools import product
from operator import mul, truediv

from purelr.conformance.protocol import FrozenRows, Request, freeze_rows, split_into_rows

# Sets of non-zero values for which a port may have a special code path or storage type. The keys
# appear in case names.
VALUE_SETS: dict[str, Sequence[float]] = {
    "real": [sign * k / 1000 for k in range(300, 1500) for sign in (1, -1)],
    "positive": [k / 1000 for k in range(1, 1000)],
    "binary": [1],
    "signs": [-1, 1],
    "whole": [k for k in range(-9, 10) if k != 0],
    "bytes": range(1, 256),
    "hundreds": range(1, 900),  # These overflow 8 bits.
    "thousands": range(1, 2**16, 51),  # These overflow 15 bits.
    "billions": [(-3) ** k for k in range(23)],  # These overflow 16 and 32 bits.
}
# Weights are multiples of 1/8, so their sums are exact when `error_bounds.py` merges rows.
WEIGHT_VALUES = [k / 8 for k in range(2, 33)]

# For each value of a single column, the numbers of rows of classes 0, 1 and 2.
ClassCounts = dict[float, tuple[int, int, int]]


class RequestGenerator:
    """Generates requests whose `op` is not yet set, from the random seed `seed`.

    `score_count` is the number of blocks in θ: 1 for the binary operations, and K for softmax.
    `float32` is whether the port works in single precision. `quick` is whether to omit the large
    tables, which take most of the time to generate.
    """

    def __init__(self, seed: str, score_count: int, float32: bool, quick: bool = False) -> None:
        self.random = random.Random(seed)
        self.score_count = score_count
        self.float32 = float32
        self.quick = quick

    @property
    def is_binary(self) -> bool:
        return self.score_count == 1

    def generate_weights(self, row_count: int) -> list[float]:
        """Return `row_count` random weights."""
        return self.random.choices(WEIGHT_VALUES, k=row_count)

    def generate_theta(self, column_count: int, row_norm: float, score_count: int) -> FrozenRows:
        """Return `score_count` blocks, each of an intercept and `column_count` coefficients.

        A row whose Euclidean norm is `row_norm` has scores of order 1. No term is negligible.
        """
        block_scales = [0.5] + [1 / row_norm] * column_count
        signed_scales = [
            scale * self.random.choice((-1, 1)) for scale in block_scales * score_count
        ]
        values = [scale * self.random.uniform(0.3, 1.5) for scale in signed_scales]
        return split_into_rows(values, column_count + 1)

    def generate_request(
        self,
        row_count: int,
        column_count: int,
        value_set: str = "real",
        density: float = 1,
        score_count: int | None = None,
    ) -> Request:
        """Return a table of `row_count` × `column_count` with uniformly random labels.

        An entry is drawn from `value_set` with probability `density`, and is otherwise 0.
        `score_count` overrides that of the generator.
        """
        score_count = score_count or self.score_count
        values = VALUE_SETS[value_set]
        entries = self.random.choices(values, k=row_count * column_count)
        if density < 1:
            entries = [entry if self.random.random() < density else 0 for entry in entries]
            entries[-1] = values[-1]  # A sparse format must then store the largest indices.

        rms_row_norm = math.hypot(*entries) / math.sqrt(row_count)
        theta = self.generate_theta(column_count, rms_row_norm, score_count)
        class_count = max(score_count, 2)
        y = self.random.choices(range(class_count), k=row_count)
        return make_request(split_into_rows(entries, column_count), y, theta)

    def generate_fittable_request(
        self, row_count: int, column_count: int, value_set: str = "real", density: float = 1
    ) -> Request:
        """Return a table of `row_count` × `column_count` with a unique optimum, for any seed."""
        request = self.generate_request(row_count, column_count, value_set, density)
        return insert_overlap_rows(self.assign_model_labels(request))

    def generate_from_counts(self, class_counts: ClassCounts) -> Request:
        """Return a one-column table with `class_counts`. If binary, class 2 becomes class 1."""
        max_label = max(self.score_count - 1, 1)
        X = []
        y = []
        for value, counts in class_counts.items():
            for label, count in enumerate(counts):
                X += [[value]] * count
                y += [min(label, max_label)] * count
        theta = self.generate_theta(
            column_count=1, row_norm=max(map(abs, class_counts)), score_count=self.score_count
        )
        return make_request(X, y, theta)

    def assign_model_labels(self, request: Request, noise: float = 1) -> Request:
        """Return `request` with each row labeled by the argmax of its scores at θ.

        Gaussian noise with the standard deviation `noise` is first added to each score.
        """
        # In a binary model class 0 has the score 0, which an empty block gives.
        blocks = request.theta if request.is_softmax else [(), *request.theta]
        y = []
        for row in request.X:
            z = [sum(map(mul, (1, *row), block)) + self.random.gauss(0, noise) for block in blocks]
            y.append(z.index(max(z)))
        return request._replace(y=y)

    def extend_with_duplicates(self, request: Request, row_count: int) -> Request:
        """Return `request` with random copies of its rows appended, up to `row_count` rows.

        Duplicate rows are merged for the exact arithmetic, so they add almost nothing to its time.
        """
        indices = range(request.row_count)
        duplicate_indices = self.random.choices(indices, k=row_count - request.row_count)
        return request.select_rows([*indices, *duplicate_indices])

    def extend_and_sort(self, request: Request, row_count: int) -> Request:
        """Return `request` extended to `row_count` rows, and sorted by label and the sign of x₁.

        No contiguous block of its rows is representative of the full table.
        """
        extended = self.extend_with_duplicates(request, row_count)
        # A large intercept makes the mean loss differ between the classes.
        first_block, *other_blocks = request.theta
        extended = extended._replace(theta=((1.5, *first_block[1:]), *other_blocks))
        sort_keys = [2 * y + (row[0] > 0) for y, row in zip(extended.y, extended.X)]
        order = sorted(range(row_count), key=sort_keys.__getitem__)
        return extended.select_rows(order)

    def prepend_rows(self, request: Request, row_count: int, values: Sequence[float]) -> Request:
        """Return `request` preceded by `row_count` random rows that contain only `values`."""
        possible_rows = list(product(values, repeat=request.column_count))
        X = self.random.choices(possible_rows, k=row_count)
        y = self.random.choices(range(request.class_count), k=row_count)
        w = [1.0] * row_count
        return request._replace(X=(*X, *request.X), y=[*y, *request.y], w=[*w, *request.w])


def round_request(request: Request, float32: bool) -> Request:
    """Return `request` with every real number a float, which is exact in float32 if `float32`."""
    typecode = "f" if float32 else "d"

    def round_values(values: Iterable[float]) -> tuple[float, ...]:
        return tuple(array(typecode, values))

    l2, alpha, l1 = round_values([request.l2, request.alpha, request.l1])
    return request.map_rows(round_values)._replace(
        w=round_values(request.w),
        theta=tuple(map(round_values, request.theta)),
        l2=l2,
        alpha=alpha,
        l1=l1,
    )


def make_request(
    X: Iterable[Sequence[float]], y: list[int], theta: Iterable[Sequence[float]]
) -> Request:
    """Return a request for `X`, `y` and `theta`, with unit weights, no penalty and one step."""
    return Request(
        op="", X=freeze_rows(X), y=y, w=[1.0] * len(y), theta=freeze_rows(theta), alpha=0.5, steps=1
    )


def make_increasing_weights(row_count: int) -> list[float]:
    """Return `row_count` multiples of 1/8 that increase geometrically from 1/8 to 16."""
    return [math.ceil(128 ** (i / row_count)) / 8 for i in range(row_count)]


def insert_overlap_rows(request: Request, high: float = 1, low: float = 0) -> Request:
    """Return `request` with rows 1, 2, … overwritten by rows that guarantee a unique optimum.

    The points are a vertex of the cube [`low`, `high`]ⁿ and its n neighbors, and each occurs with
    every label. No hyperplane separates them, and no columns are collinear on them. Row 0 is not
    used, because some cases set its weight to 0.
    """
    n = request.column_count
    points = [(low,) * n]
    points += [tuple(high if j == k else low for j in range(n)) for k in range(n)]
    overlap_X, overlap_y = zip(*product(points, range(request.class_count)))
    end = 1 + len(overlap_X)
    return request._replace(
        X=(request.X[0], *overlap_X, *request.X[end:]),
        y=[request.y[0], *overlap_y, *request.y[end:]],
    )


def rescale_columns(request: Request, scales: Sequence[float]) -> Request:
    """Return `request` with its columns multiplied by `scales`, and θ adjusted to preserve z."""
    theta = freeze_rows((b, *map(truediv, beta, scales)) for b, *beta in request.theta)
    return request.map_rows(lambda row: map(mul, row, scales))._replace(theta=theta)
