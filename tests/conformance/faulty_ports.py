"""A correct port with overridable methods, and variants that each differ from it in one way.

Some variants are correct and must pass `check`. The others have a defect that it must detect.
"""

import math
import struct
from fractions import Fraction
from operator import mul
from typing import NamedTuple

import purelr

FOUR_ULP_FACTOR = 1 + 4 * 2.0**-52  # the largest error of exp and log that the bounds allow


def to_float32(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def exp(x):
    """Return eˣ, overflowing to infinity as in C."""
    return math.exp(x) if x < 709.78 else math.inf


def log(x):
    """Return ln x, with −∞ at 0 as in C."""
    return math.log(x) if x else -math.inf


def sigmoid(z):
    return exp(min(z, 0)) / (1 + exp(-abs(z)))


def softplus(z):
    return max(z, 0) + math.log1p(exp(-abs(z)))


def logsumexp(z):
    max_score = max(z)
    return max_score + log(sum(exp(score - max_score) for score in z))


def clip_value(x, low, high):
    return max(low, min(x, high))


class Overridable:
    """Replaces methods of one instance with keyword arguments, which take no `self`."""

    def __init__(self, **overrides):
        for name, value in overrides.items():
            assert hasattr(self, name), f"cannot override the unknown attribute {name!r}"
            setattr(self, name, value)


class Port(Overridable):
    """A correct implementation of every operation, in small steps that a test can override."""

    sum_values = staticmethod(sum)
    sigmoid = staticmethod(sigmoid)
    get_softmax_shift = staticmethod(max)
    has_converged = None  # an optional early-stopping test for `descend`, given the gradient

    def compute_score(self, x, b, beta):
        return self.sum_values([b, *map(mul, x, beta)])

    def compute_scores(self, X, b, beta):
        return [self.compute_score(x, b, beta) for x in X]

    def loss(self, z, y):
        return softplus(-z if y else z)

    def residual(self, z, y):
        return -self.sigmoid(-z) if y else self.sigmoid(z)

    def curvature(self, z, y):
        return self.sigmoid(z) * self.sigmoid(-z)

    def find_optimum(self, X, y, class_count, l2, weights):
        return fit_with_purelr(X, y, class_count, l2, weights)

    def classify_score(self, z):
        return z > 0

    def compute_mean(self, values, weights):
        return self.sum_values(list(map(mul, values, weights))) / self.sum_values(weights)

    def get_l2(self, l2, weights):
        return l2

    def get_penalized_values(self, b, beta):
        return [0, *beta]

    def get_step_count(self, steps):
        return steps

    def take_step(self, theta, compute_gradient, alpha):
        gradient = compute_gradient(theta)
        return [value - alpha * derivative for value, derivative in zip(theta, gradient)]

    def accumulate_gradient(self, X, residuals, b, beta, l2, weights):
        l2 = self.get_l2(l2, weights)
        return [
            self.compute_mean(list(map(mul, residuals, column)), weights) + l2 * value
            for column, value in zip(get_design_columns(X), self.get_penalized_values(b, beta))
        ]

    def compute_class_scores(self, X, b, beta):
        """Return each row's K scores."""
        return list(zip(*(self.compute_scores(X, *block) for block in zip(b, beta))))

    def softmax(self, z):
        shift = self.get_softmax_shift(z)
        exponentials = [exp(score - shift) for score in z]
        total = self.sum_values(exponentials)
        return [exponential / total for exponential in exponentials]

    def compute_softmax_loss(self, z, y):
        shift = self.get_softmax_shift(z)
        *others, largest = sorted(exp(score - shift) for score in z)
        return shift - z[y] + math.log1p(largest - 1 + self.sum_values(others))

    def compute_softmax_residuals(self, z, y):
        p = self.softmax(z)
        p[y] = -self.sum_values(p[:y] + p[y + 1 :])  # p − 1, without cancellation
        return p

    # The operations of the protocol.

    def predict(self, X, y, b, beta):
        return map(self.sigmoid, self.compute_scores(X, b, beta))

    def classify(self, X, y, b, beta):
        return map(self.classify_score, self.compute_scores(X, b, beta))

    def cost(self, X, y, b, beta, l2, weights):
        losses = list(map(self.loss, self.compute_scores(X, b, beta), y))
        squared_norm = sum(value * value for value in self.get_penalized_values(b, beta))
        return self.compute_mean(losses, weights) + self.get_l2(l2, weights) / 2 * squared_norm

    def gradient(self, X, y, b, beta, l2, weights):
        residuals = list(map(self.residual, self.compute_scores(X, b, beta), y))
        return self.accumulate_gradient(X, residuals, b, beta, l2, weights)

    def hessian(self, X, y, b, beta, l2, weights):
        curvatures = list(map(self.curvature, self.compute_scores(X, b, beta), y))
        columns = get_design_columns(X)
        penalty_mask = self.get_penalized_values(1, [1] * len(beta))
        entries = []
        for j, left_column in enumerate(columns):
            scaled_column = list(map(mul, curvatures, left_column))
            for k, right_column in enumerate(columns):
                entry = self.compute_mean(list(map(mul, scaled_column, right_column)), weights)
                if j == k:
                    entry += self.get_l2(l2, weights) * penalty_mask[j]
                entries.append(entry)
        return entries

    def descend(self, X, y, b, beta, l2, weights, alpha, steps):
        def compute_gradient(theta):
            return self.gradient(X, y, theta[0], theta[1:], l2, weights)

        theta = [b, *beta]
        for _ in range(self.get_step_count(steps)):
            if self.has_converged and self.has_converged(compute_gradient(theta)):
                break
            theta = self.take_step(theta, compute_gradient, alpha)
        return theta

    def fit(self, X, y, b, beta, l2, weights):
        theta = self.find_optimum(X, y, 2, self.get_l2(l2, weights), weights)
        return None if theta is None else theta[0]

    def softmax_predict(self, X, y, b, beta):
        return map(self.softmax, self.compute_class_scores(X, b, beta))

    def softmax_cost(self, X, y, b, beta, l2, weights):
        losses = list(map(self.compute_softmax_loss, self.compute_class_scores(X, b, beta), y))
        squared_norm = sum(
            value * value for block in zip(b, beta) for value in self.get_penalized_values(*block)
        )
        return self.compute_mean(losses, weights) + self.get_l2(l2, weights) / 2 * squared_norm

    def softmax_gradient(self, X, y, b, beta, l2, weights):
        scores = self.compute_class_scores(X, b, beta)
        residuals_by_class = zip(*map(self.compute_softmax_residuals, scores, y))
        return [
            self.accumulate_gradient(X, residuals, intercept, coefficients, l2, weights)
            for residuals, intercept, coefficients in zip(residuals_by_class, b, beta)
        ]

    def softmax_fit(self, X, y, b, beta, l2, weights):
        return self.find_optimum(X, y, len(b), self.get_l2(l2, weights), weights)


REFERENCE = Port()  # Overrides call this for the correct behavior.


def get_design_columns(X):
    """Return the columns of `X`, preceded by a column of ones."""
    return [[1] * len(X), *zip(*X)]


def fit_with_purelr(X, y, class_count, l2, weights, l1=0.0):
    """Return the optimal θ as a list of blocks, or None if there is no unique optimum."""
    observed_classes = {label for label, weight in zip(y, weights) if weight}
    if len(observed_classes) < class_count:
        return None
    try:
        return purelr.fit(X, y, l2, weights, l1=l1, multiclass=class_count > 2).theta
    except purelr.NoOptimum:
        return None


def solve_augmented_system(rows):
    """Return the solution for the augmented matrix `rows`, by Gauss–Jordan elimination."""
    for j in range(len(rows)):
        pivot_row = [value / rows[j][j] for value in rows[j]]
        rows = [[value - row[j] * pivot for value, pivot in zip(row, pivot_row)] for row in rows]
        rows[j] = pivot_row
    return [row[-1] for row in rows]


# Overrides of `sum_values` and `compute_mean`.


def sum_pairwise(values):
    middle = len(values) // 2
    if middle == 0:
        return sum(values)
    return sum_pairwise(values[:middle]) + sum_pairwise(values[middle:])


def make_sum_without_remainder(block_size):
    """Return a sum that omits the last partial block, if there is at least one full block."""

    def sum_values(values):
        end = len(values) // block_size * block_size
        return sum(values[:end] if end else values)

    return sum_values


def compute_weighted_sum(values, weights):
    return sum(map(mul, values, weights))


def compute_mean_over_row_count(values, weights):
    return REFERENCE.compute_mean(values, weights) * sum(weights) / len(weights)


def compute_mean_with_zero_as_one(values, weights):
    return REFERENCE.compute_mean(values, [weight or 1 for weight in weights])


def make_mean_of_chunk_means(chunk_size):
    """Return a mean that weights every chunk equally, although the last one is shorter."""

    def compute_mean(values, weights):
        chunks = [slice(start, start + chunk_size) for start in range(0, len(weights), chunk_size)]
        means = [
            REFERENCE.compute_mean(values[chunk], weights[chunk])
            for chunk in chunks
            if any(weights[chunk])
        ]
        return sum(means) / len(means)

    return compute_mean


# Overrides of `compute_score` and `compute_scores`.


def compute_score_with_fma(x, b, beta):
    """Return the score of `x`, with one rounding for each multiply-add."""
    score = b
    for value, coefficient in zip(x, beta):
        score = float(Fraction(value) * Fraction(coefficient) + Fraction(score))
    return score


def compute_score_without_remainder(x, b, beta):
    """Return the score of `x` without the columns after the last full block of 8."""
    end = len(x) // 8 * 8
    return REFERENCE.compute_score(x[:end] if end else x, b, beta)


def compute_transposed_scores(X, b, beta):
    values = [value for row in X for value in row]
    return REFERENCE.compute_scores([values[i :: len(X)] for i in range(len(X))], b, beta)


def make_cached_scores(get_key):
    """Return a `compute_scores` that reuses its last result while `get_key` is unchanged."""
    cache = {}

    def compute_scores(X, b, beta):
        key = get_key(X, b, beta)
        if key not in cache:
            cache.clear()
            cache[key] = REFERENCE.compute_scores(X, b, beta)
        return cache[key]

    return compute_scores


def make_scores_with_accessor(read_entry):
    """Return a `compute_scores` that reads the entry (i, j) as `read_entry(X, i, j)`."""

    def compute_scores(X, b, beta):
        rows = [[read_entry(X, i, j) for j in range(len(beta))] for i in range(len(X))]
        return REFERENCE.compute_scores(rows, b, beta)

    return compute_scores


def read_with_16_bit_offset(X, i, j):
    column_count = len(X[0])
    row_index, column_index = divmod((i * column_count + j) % 2**16, column_count)
    return X[row_index][column_index]


def make_scores_without_corner_tile(tile_size):
    """Return a `compute_scores` that skips the tile that is partial in both dimensions."""

    def read_entry(X, i, j):
        row_end = len(X) // tile_size * tile_size
        column_end = len(X[0]) // tile_size * tile_size
        is_in_corner = 0 < row_end <= i and 0 < column_end <= j
        return 0 if is_in_corner else X[i][j]

    return make_scores_with_accessor(read_entry)


def make_scores_with_integer_storage(bits):
    """Return a `compute_scores` that stores a table of integers as signed `bits`-bit values."""
    offset = 2 ** (bits - 1)

    def compute_scores(X, b, beta):
        if all(value.is_integer() for row in X for value in row):
            X = [[(value + offset) % 2**bits - offset for value in row] for row in X]
        return REFERENCE.compute_scores(X, b, beta)

    return compute_scores


# Overrides of `sigmoid`, `loss` and their counterparts for softmax.


def make_inaccurate_sigmoid(low, high, relative_error=1e-9):
    """Return a sigmoid that has `relative_error` for z between `low` and `high`."""
    return lambda z: sigmoid(z) * (1 + relative_error) if low < z < high else sigmoid(z)


def make_loss_from_probability(adjust_probability):
    """Return the loss −log `adjust_probability`(p), where p is that of the actual class."""
    return lambda z, y: -log(adjust_probability(sigmoid(z if y else -z)))


def compute_softmax_by_logsumexp(z):
    log_total = logsumexp(z)
    return [FOUR_ULP_FACTOR * exp(score - log_total) for score in z]


def subtract_one_hot(z, y):
    return [p - 1 if k == y else p for k, p in enumerate(REFERENCE.softmax(z))]


def compute_loss_without_tied_maxima(z, y):
    max_score = max(z)
    other_sum = sum(exp(score - max_score) for score in z if score < max_score)
    return max_score - z[y] + math.log1p(other_sum)


# Overrides of the gradient and of gradient descent.


def make_gradient_with_selective_penalty(is_penalized):
    """Return an `accumulate_gradient` that penalizes only the columns that pass `is_penalized`."""

    def accumulate_gradient(X, residuals, b, beta, l2, weights):
        beta = [value if is_penalized(column) else 0 for value, column in zip(beta, zip(*X))]
        return REFERENCE.accumulate_gradient(X, residuals, b, beta, l2, weights)

    return accumulate_gradient


def take_step_in_place(theta, compute_gradient, alpha):
    """Update the entries of `theta` one by one, so that each sees the earlier updates."""
    for j in range(min(len(theta), 3)):  # Three are enough, and keep wide tables fast.
        theta[j] -= alpha * compute_gradient(theta)[j]
    return theta


def make_descent_with_stale_gradient(max_row_count):
    """Return a `descend` that reuses its first gradient above `max_row_count` rows."""

    def descend(X, y, b, beta, l2, weights, alpha, steps):
        if len(X) > max_row_count:
            return REFERENCE.descend(X, y, b, beta, l2, weights, alpha=alpha * steps, steps=1)
        return REFERENCE.descend(X, y, b, beta, l2, weights, alpha, steps)

    return descend


# Overrides of `find_optimum`.


def make_newton_solver(max_steps=30, tolerance=1e-9, max_abs_value=math.inf):
    """Return an undamped Newton solver for two classes, which shares no code with purelr's."""

    def find_optimum(X, y, class_count, l2, weights):
        size = len(X[0]) + 1
        theta = [0] * size
        for _ in range(max_steps):
            arguments = (X, y, theta[0], theta[1:], l2, weights)
            gradient = REFERENCE.gradient(*arguments)
            if max(map(abs, gradient)) < tolerance:
                break
            hessian = REFERENCE.hessian(*arguments)
            augmented = [[*hessian[j * size : (j + 1) * size], gradient[j]] for j in range(size)]
            step = solve_augmented_system(augmented)
            theta = [
                clip_value(value - change, -max_abs_value, max_abs_value)
                for value, change in zip(theta, step)
            ]
        return [theta]

    return find_optimum


def make_transformed_solver(transform_block):
    """Return a `find_optimum` that applies `transform_block` to each block of the optimum."""
    return lambda *arguments: list(map(transform_block, fit_with_purelr(*arguments)))


def make_truncating_solver(max_row_count):
    """Return a `find_optimum` that reads only the first `max_row_count` rows."""

    def find_optimum(X, y, class_count, l2, weights):
        rows = slice(max_row_count)
        return fit_with_purelr(X[rows], y[rows], class_count, l2, weights[rows])

    return find_optimum


def zero_small_values(block):
    return [value if abs(value) > 0.005 else 0 for value in block]


def clip_intercept(block):
    return [clip_value(block[0], -10, 10), *block[1:]]


class Variant(NamedTuple):
    """A port that differs from the reference in one way."""

    overrides: dict
    operation: str  # the operation to check; for a correct variant, a glob
    cause: str = ""  # text that the reported cause of a known defect must contain
    passes_strict: bool = False  # whether a correct variant also passes in strict mode

    def make_port(self):
        return Port(**self.overrides)


def define_correct(operation, *, passes_strict, **overrides):
    return Variant(overrides, operation, passes_strict=passes_strict)


def define_defect(operation, cause="", **overrides):
    return Variant(overrides, operation, cause=cause)


SIGMOID_OPERATIONS = "[pgh]*"  # predict, gradient and hessian

CORRECT_VARIANTS = {
    "reversed summation": define_correct(
        "*t", passes_strict=True, sum_values=lambda values: sum(reversed(values))
    ),
    "pairwise summation": define_correct("cost", passes_strict=True, sum_values=sum_pairwise),
    "fused multiply-add": define_correct(
        "descend", passes_strict=True, compute_score=compute_score_with_fma
    ),
    "exp with 4 ulps of error": define_correct(
        SIGMOID_OPERATIONS,
        passes_strict=True,
        sigmoid=lambda z: 1 / (1 + FOUR_ULP_FACTOR * exp(-z)),
    ),
    "sigmoid in log space": define_correct(
        SIGMOID_OPERATIONS,
        passes_strict=True,
        sigmoid=lambda z: FOUR_ULP_FACTOR * exp(-FOUR_ULP_FACTOR * softplus(-z)),
    ),
    "label from p": define_correct(
        "classify", passes_strict=True, classify_score=lambda z: 1 / (1 + exp(-z)) > 0.5
    ),
    "flush to zero": define_correct(
        SIGMOID_OPERATIONS, passes_strict=True, sigmoid=lambda z: sigmoid(z) if z > -708.4 else 0
    ),
    "tanh": define_correct(
        SIGMOID_OPERATIONS,
        passes_strict=False,
        sigmoid=lambda z: (1 + FOUR_ULP_FACTOR * math.tanh(z / 2)) / 2,
    ),
    "p - y": define_correct("[gd]*", passes_strict=False, residual=lambda z, y: sigmoid(z) - y),
    "softplus - yz": define_correct(
        "cost", passes_strict=False, loss=lambda z, y: FOUR_ULP_FACTOR * softplus(z) - y * z
    ),
    "log(1 + e)": define_correct(
        "cost", passes_strict=False, loss=lambda z, y: max(z, 0) - y * z + log(1 + exp(-abs(z)))
    ),
    "p(1 - p)": define_correct(
        "hessian", passes_strict=False, curvature=lambda z, y: sigmoid(z) * (1 - sigmoid(z))
    ),
    "exp(z - logsumexp)": define_correct(
        "softmax_[pg]*", passes_strict=True, softmax=compute_softmax_by_logsumexp
    ),
    "logsumexp - z": define_correct(
        "softmax_cost", passes_strict=False, compute_softmax_loss=lambda z, y: logsumexp(z) - z[y]
    ),
    "p - one-hot": define_correct(
        "softmax_gradient", passes_strict=False, compute_softmax_residuals=subtract_one_hot
    ),
}

LOSS_FACTOR = "loss is off by a factor of"

# Defects for which `check` must report the cause.
KNOWN_DEFECTS = {
    "swapped branches": define_defect(
        "predict", "z has the wrong sign", sigmoid=lambda z: sigmoid(-z)
    ),
    "log base 2": define_defect("cost", "1/ln 2", loss=lambda z, y: REFERENCE.loss(z, y) / log(2)),
    **{
        f"{operation} as a sum": define_defect(
            operation, f"{LOSS_FACTOR} W", compute_mean=compute_weighted_sum
        )
        for operation in ("gradient", "hessian", "softmax_cost")
    },
    "negated residual": define_defect(
        "gradient", f"{LOSS_FACTOR} −1", residual=lambda z, y: y - sigmoid(z)
    ),
    **{
        f"{operation} with a penalized intercept": define_defect(
            operation, "intercept is penalized", get_penalized_values=lambda b, beta: [b, *beta]
        )
        for operation in ("cost", "gradient", "hessian", "softmax_cost", "softmax_gradient")
    },
    "penalty / m": define_defect("gradient", "1/m", get_l2=lambda l2, w: l2 / len(w)),
    "penalty * m / W": define_defect("cost", "m/W", get_l2=lambda l2, w: l2 * len(w) / sum(w)),
    "penalty * 2": define_defect(
        "fit", "penalty is off by a factor of 2", get_l2=lambda l2, w: 2 * l2
    ),
    "weights / m": define_defect("cost", "W/m", compute_mean=compute_mean_over_row_count),
    "transposed": define_defect("predict", "transposed", compute_scores=compute_transposed_scores),
    "cached by shape": define_defect(
        "cost", "state", compute_scores=make_cached_scores(lambda X, b, beta: (len(X), len(beta)))
    ),
    "cached by theta": define_defect(
        "cost", "state", compute_scores=make_cached_scores(lambda X, b, beta: (len(X), b, *beta))
    ),
    "z >= 0": define_defect("classify", ">=", classify_score=lambda z: z >= 0),
    "steps + 1": define_defect("descend", "too many", get_step_count=lambda steps: steps + 1),
    "steps - 1": define_defect("descend", "too few", get_step_count=lambda steps: steps - 1),
}

# Defects that `check` has no model of, so it must fail them without reporting a cause.
UNKNOWN_DEFECTS = {
    "no intercept": define_defect(
        "predict", compute_score=lambda x, b, beta: REFERENCE.compute_score(x, 0, beta)
    ),
    "weights ignored": define_defect(
        "cost", compute_mean=lambda values, w: sum(values) / len(values)
    ),
    "weight 0 as 1": define_defect("cost", compute_mean=compute_mean_with_zero_as_one),
    "at least one step": define_defect("descend", get_step_count=lambda steps: steps or 1),
    "exp raises": define_defect("predict", sigmoid=lambda z: 1 / (1 + math.exp(-z))),
    "inf / inf": define_defect("predict", sigmoid=lambda z: exp(z) / (1 + exp(z))),
    "naive loss": define_defect("cost", loss=lambda z, y: log(1 + exp(z)) - y * z),
    "clipped p": define_defect("predict", sigmoid=lambda z: max(1e-15, sigmoid(z))),
    "clipped z": define_defect("gradient", sigmoid=lambda z: sigmoid(clip_value(z, -30, 30))),
    "clipped loss": define_defect(
        "cost", loss=make_loss_from_probability(lambda p: max(p, 1e-300))
    ),
    "epsilon in the loss": define_defect(
        "cost", loss=make_loss_from_probability(lambda p: p + 1e-15)
    ),
    "saturating loss": define_defect(
        "cost", loss=make_loss_from_probability(lambda p: clip_value(to_float32(p), 1e-7, 1))
    ),
    "vanishing gradient": define_defect(
        "gradient", residual=lambda z, y: sigmoid(z) - y if abs(z) < 17 else 0
    ),
    "softplus linear above 20": define_defect(
        "cost", loss=lambda z, y: z if z > 20 and y == 0 else REFERENCE.loss(z, y)
    ),
    "0/1 labels in a ±1 formula": define_defect("cost", loss=lambda z, y: softplus(-y * z)),
    **{
        f"blocks of {size}": define_defect("gradient", sum_values=make_sum_without_remainder(size))
        for size in (4, 16, 256, 1024, 8192)
    },
    **{
        f"chunks of {size}": define_defect("cost", compute_mean=make_mean_of_chunk_means(size))
        for size in (32, 1000, 2048, 4096, 10_000)
    },
    "softmax in chunks": define_defect("softmax_cost", compute_mean=make_mean_of_chunk_means(8192)),
    "column remainder": define_defect("predict", compute_score=compute_score_without_remainder),
    **{
        f"tiles of {size}": define_defect(
            "predict", compute_scores=make_scores_without_corner_tile(size)
        )
        for size in (32, 64, 256)
    },
    "16-bit offsets": define_defect(
        "predict", compute_scores=make_scores_with_accessor(read_with_16_bit_offset)
    ),
    "16-bit column index": define_defect(
        "predict", compute_scores=make_scores_with_accessor(lambda X, i, j: X[i][j % 2**16])
    ),
    "8-bit row index": define_defect(
        "softmax_predict", compute_scores=make_scores_with_accessor(lambda X, i, j: X[i % 256][j])
    ),
    **{
        f"int{bits} tables": define_defect(
            "predict", compute_scores=make_scores_with_integer_storage(bits)
        )
        for bits in (8, 16, 32)
    },
    "small entries dropped": define_defect(
        "predict",
        compute_scores=make_scores_with_accessor(
            lambda X, i, j: X[i][j] if abs(X[i][j]) > 1e-10 else 0
        ),
    ),
    "zero column not penalized": define_defect(
        "gradient", accumulate_gradient=make_gradient_with_selective_penalty(any)
    ),
    "constant column not penalized": define_defect(
        "descend",
        accumulate_gradient=make_gradient_with_selective_penalty(
            lambda column: len(set(column)) > 1
        ),
    ),
    **{
        f"inaccurate in {low}..{high}": define_defect(
            operation, sigmoid=make_inaccurate_sigmoid(low, high)
        )
        for low, high, operation in (
            (2.4, 2.5, "predict"),
            (-5.2, -5, "gradient"),
            (0.001, 0.002, "hessian"),
        )
    },
    "unhandled breakpoint": define_defect(
        "predict", sigmoid=lambda z: 0.5 if z == 5 else sigmoid(z)
    ),
    "float32 z": define_defect(
        "predict", compute_score=lambda x, b, beta: to_float32(REFERENCE.compute_score(x, b, beta))
    ),
    "float32 data": define_defect(
        "classify",
        compute_score=lambda x, b, beta: compute_score_with_fma(map(to_float32, x), b, beta),
    ),
    "int(p)": define_defect("classify", classify_score=lambda z: int(sigmoid(z))),
    "z > 0.5": define_defect("classify", classify_score=lambda z: z > 0.5),
    "z > -0.001": define_defect("classify", classify_score=lambda z: z > -0.001),
    "stale gradient in tall tables": define_defect(
        "descend", descend=make_descent_with_stale_gradient(1000)
    ),
    "update in place": define_defect("descend", take_step=take_step_in_place),
    "at most 1000 steps": define_defect("descend", get_step_count=lambda steps: min(steps, 1000)),
    "early stopping": define_defect(
        "descend", has_converged=lambda gradient: math.hypot(*gradient) < 1e-10
    ),
    "clipped curvature": define_defect(
        "hessian", curvature=lambda z, y: max(REFERENCE.curvature(z, y), 1e-12)
    ),
    "squared residuals": define_defect("hessian", curvature=lambda z, y: (sigmoid(z) - y) ** 2),
    "no shift": define_defect("softmax_predict", get_softmax_shift=lambda z: 0),
    "shift by the first score": define_defect("softmax_predict", get_softmax_shift=lambda z: z[0]),
    "shift of at least 0": define_defect("softmax_predict", get_softmax_shift=lambda z: max(0, *z)),
    "shift omits the last score": define_defect(
        "softmax_cost", get_softmax_shift=lambda z: max(z[:-1])
    ),
    "log of softmax": define_defect(
        "softmax_cost", compute_softmax_loss=lambda z, y: -log(REFERENCE.softmax(z)[y])
    ),
    "tied maxima dropped": define_defect(
        "softmax_cost", compute_softmax_loss=compute_loss_without_tied_maxima
    ),
    "8-bit labels": define_defect(
        "softmax_cost", compute_softmax_loss=lambda z, y: REFERENCE.compute_softmax_loss(z, y % 256)
    ),
    "one-vs-rest": define_defect("softmax_predict", softmax=lambda z: list(map(sigmoid, z))),
}

# Defects of the fits, whose diagnosis comes from `verify`.
FIT_DEFECTS = {
    "implicit penalty": define_defect("fit", get_l2=lambda l2, w: l2 or 1e-8),
    "minimum penalty": define_defect(
        "softmax_fit", get_l2=lambda l2, w: max(l2, 1e-4) if l2 else 0.0
    ),
    **{
        f"{steps} Newton steps": define_defect(
            "fit", find_optimum=make_newton_solver(max_steps=steps)
        )
        for steps in (5, 8, 12)
    },
    "loose tolerance": define_defect("fit", find_optimum=make_newton_solver(tolerance=1e-5)),
    **{
        f"clipped at {limit}": define_defect(
            "fit", find_optimum=make_newton_solver(max_abs_value=limit)
        )
        for limit in (10, 100, 1000)
    },
    "small coefficients zeroed": define_defect(
        "fit", find_optimum=make_transformed_solver(zero_small_values)
    ),
    "clipped intercept": define_defect(
        "softmax_fit", find_optimum=make_transformed_solver(clip_intercept)
    ),
    "only the first 8,192 rows": define_defect("fit", find_optimum=make_truncating_solver(8192)),
    "only the first 2,048 rows": define_defect(
        "softmax_fit", find_optimum=make_truncating_solver(2048)
    ),
}


def count_nonzero(values):
    return len(values) - values.count(0)


# Conditions on a table `X` and its flat `entries`, under which a port may take a fast path.
FAST_PATH_CONDITIONS = {
    "sparse": lambda X, entries: 0 < count_nonzero(entries) < len(entries) / 10,
    "very sparse": lambda X, entries: 0 < count_nonzero(entries) < len(entries) / 40,
    "0 and 1": lambda X, entries: set(entries) == {0, 1},
    "signs": lambda X, entries: set(entries) == {-1, 1},
    "integers": lambda X, entries: max(entries) > 1 and all(x.is_integer() for x in entries),
    "tall": lambda X, entries: len(X) > 1000,
    "many columns": lambda X, entries: len(X[0]) >= 16,
    "rows in full blocks": lambda X, entries: len(X) % 256 == 0,
}
