"""Twenty defective and ten correct ports in NumPy, and the verdict of `check` on each.

    python3 benchmarks/ports.py [NAME ...]

A language model wrote the ports after the cases were final, so they are a held-out test of the
cases. Each port gets the default cases and, if it passes those, the cases for LARGE_SHAPE.

Most functions here take the arrays (X, y, theta, l2, w). Along its last axis, `theta` has the
intercept and then the coefficients. For softmax it has one row for each class.
"""

import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import optimize, sparse, special

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from purelr.oracle import PortFailed, check

LARGE_SHAPE = (200_000, 50)
MAX_NEWTON_STEPS = 60


def make_port(dtype=np.float64, **functions):
    """Return a port whose operations call `functions` with (X, y, theta, l2, w) in `dtype`."""

    def wrap_function(function):
        def run_operation(X, y, b, beta, l2, weights, **keywords):
            X = np.array(X, dtype)
            theta = np.concatenate([np.array(b)[..., None], beta], axis=-1).astype(dtype)
            w = np.array(weights, dtype)
            with np.errstate(all="ignore"):
                return function(X, np.array(y), theta, dtype(l2), w, **keywords)

        return run_operation

    operations = {name: wrap_function(function) for name, function in functions.items()}
    return SimpleNamespace(float32=dtype is np.float32, **operations)


# The correct components, from which most of the ports are built.


def compute_scores(X, theta):
    return X @ theta[..., 1:].T + theta[..., 0]


def mask_intercepts(theta):
    """Return `theta` with 0 for each intercept."""
    return np.concatenate([0 * theta[..., :1], theta[..., 1:]], axis=-1)


def prepend_ones(X):
    return np.column_stack([np.ones(len(X), X.dtype), X])


def sum_losses(X, y, theta, w):
    z = compute_scores(X, theta)
    return w @ np.logaddexp(0, np.where(y, -z, z))


def sum_gradients(X, y, theta, w):
    residuals = w * (special.expit(compute_scores(X, theta)) - y.astype(w.dtype))
    return np.concatenate([[residuals.sum()], X.T @ residuals])


def sum_hessians(X, y, theta, w):
    z = compute_scores(X, theta)
    A = prepend_ones(X)
    return (A.T * (w * special.expit(z) * special.expit(-z))) @ A


def cost(X, y, theta, l2, w, sum_rows=sum_losses):
    return sum_rows(X, y, theta, w) / w.sum() + l2 / 2 * (theta[1:] @ theta[1:])


def gradient(X, y, theta, l2, w, sum_rows=sum_gradients):
    return sum_rows(X, y, theta, w) / w.sum() + l2 * mask_intercepts(theta)


def hessian(X, y, theta, l2, w, sum_rows=sum_hessians):
    return sum_rows(X, y, theta, w) / w.sum() + np.diag(l2 * mask_intercepts(np.ones_like(theta)))


def softmax_gradient(X, y, theta, l2, w):
    one_hot = np.eye(len(theta), dtype=X.dtype)[y]
    residuals = special.softmax(compute_scores(X, theta), axis=1) - one_hot
    return (residuals.T * w) @ prepend_ones(X) / w.sum() + l2 * mask_intercepts(theta)


def make_partitioned_sum(sum_rows, split_rows):
    """Return a function that adds up `sum_rows` over the row slices `split_rows(m, n)`."""

    def sum_partitions(X, y, theta, w):
        return sum(sum_rows(X[rows], y[rows], theta, w[rows]) for rows in split_rows(*X.shape))

    return sum_partitions


def fit_by_newton(X, y, theta, l2, w, split_rows=lambda m, n: [slice(m)]):
    """Return the optimum from the start `theta`, with every sum partitioned by `split_rows`."""
    compute_cost = partial(cost, sum_rows=make_partitioned_sum(sum_losses, split_rows))
    compute_gradient = partial(gradient, sum_rows=make_partitioned_sum(sum_gradients, split_rows))
    compute_hessian = partial(hessian, sum_rows=make_partitioned_sum(sum_hessians, split_rows))
    epsilon = np.finfo(X.dtype).eps
    for _ in range(MAX_NEWTON_STEPS):
        current_cost = compute_cost(X, y, theta, l2, w)
        current_gradient = compute_gradient(X, y, theta, l2, w)
        step = np.linalg.solve(compute_hessian(X, y, theta, l2, w), current_gradient)
        has_converged = current_gradient @ step < epsilon * current_cost
        while compute_cost(X, y, theta - step, l2, w) > current_cost * (1 + 16 * epsilon):
            step /= 2
        theta = theta - step
        if has_converged:
            break
    return theta


def standardize_columns(X, w):
    """Return `X` standardized under the weights `w`, and its columns' means and scales."""
    means = np.average(X, axis=0, weights=w)
    scales = np.sqrt(np.average((X - means) ** 2, axis=0, weights=w))
    scales[scales < 1e-12] = 1  # a constant column
    return (X - means) / scales, means, scales


def restore_units(theta, means, scales):
    """Return the standardized `theta` in the units of columns with `means` and `scales`."""
    coefficients = theta[1:] / scales
    return np.r_[theta[0] - means @ coefficients, coefficients]


# The defective ports.


def compute_cost_with_epsilon(X, y, theta, l2, w):
    p = special.expit(compute_scores(X, theta))
    losses = -y * np.log(p + 1e-12) - (1 - y) * np.log(1 - p + 1e-12)
    return np.average(losses, weights=w) + l2 / 2 * (theta[1:] @ theta[1:])


def compute_gradient_with_doubled_penalty(X, y, theta, l2, w):
    return gradient(X, y, theta, 2 * l2, w)


def compute_hessian_without_intercept_column(X, y, theta, l2, w):
    """Mirror the upper triangle from index 1, so that the first column is left at 0."""
    H = np.triu(hessian(X, y, theta, l2, w))
    H[1:, 1:] += np.triu(H[1:, 1:], 1).T
    return H


def compute_cost_averaged_over_classes(X, y, theta, l2, w):
    entries = -np.eye(len(theta))[y] * special.log_softmax(compute_scores(X, theta), axis=1)
    mean_loss = np.mean(entries * (w / w.mean())[:, None])
    return mean_loss + l2 / 2 * np.sum(mask_intercepts(theta) ** 2)


def descend_with_decoupled_penalty(X, y, theta, l2, w, alpha, steps):
    for _ in range(steps):
        theta = theta - alpha * gradient(X, y, theta, 0, w)
        theta = theta - alpha * l2 * mask_intercepts(theta)
    return theta


def fit_with_standardized_penalty(X, y, theta, l2, w):
    standardized, means, scales = standardize_columns(X, w)
    return restore_units(fit_by_newton(standardized, y, theta, l2, w), means, scales)


def fit_with_default_tolerances(X, y, theta, l2, w):
    def compute_cost_and_gradient(point):
        return cost(X, y, point, l2, w), gradient(X, y, point, l2, w)

    return optimize.minimize(compute_cost_and_gradient, theta, jac=True, method="L-BFGS-B").x


def compute_gradient_with_penalty_per_thread(X, y, theta, l2, w):
    thread_count = 4 if X.size >= 2**20 else 1
    return sum(
        sum_gradients(X[rows], y[rows], theta, w[rows]) / w.sum() + l2 * mask_intercepts(theta)
        for rows in np.array_split(np.arange(len(X)), thread_count)
    )


def predict_with_16_bit_row_pointers(X, y, theta, l2, w):
    if np.count_nonzero(X) > X.size / 10:
        return special.expit(compute_scores(X, theta))
    csr = sparse.csr_array(X)
    row_pointers = csr.indptr.astype(np.uint16)
    products = csr.data * theta[1:][csr.indices]
    row_ranges = zip(row_pointers, row_pointers[1:])
    return special.expit([theta[0] + products[start:end].sum() for start, end in row_ranges])


def compute_gradient_with_large_table_in_float32(X, y, theta, l2, w):
    if X.nbytes > 2**25:
        X = X.astype(np.float32)
    return gradient(X, y, theta, l2, w)


def fit_subsample(X, y, theta, l2, w):
    rows = np.random.default_rng(0).permutation(len(X))[:150_000]
    return fit_by_newton(X[rows], y[rows], theta, l2, w[rows])


def compute_gradient_with_renumbered_labels(X, y, theta, l2, w):
    _, renumbered_y = np.unique(y, return_inverse=True)
    return softmax_gradient(X, renumbered_y, theta, l2, w)


def classify_by_rounding(X, y, theta, l2, w):
    return special.expit(compute_scores(X, theta)) + 0.5 >= 1


def predict_with_global_shift(X, y, theta, l2, w):
    z = compute_scores(X, theta)
    exponentials = np.exp(z - z.max())
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def compute_hessian_with_squared_weights(X, y, theta, l2, w):
    return hessian(X, y, theta, l2, w * w)


def sum_gradients_with_stale_buffer(X, y, theta, w):
    """Copy each block into a buffer of 512 rows, and sum all 512 even after a partial block."""
    buffer_size = min(512, len(X))
    buffer = np.arange(buffer_size)
    total = 0
    for start in range(0, len(X), buffer_size):
        rows = np.arange(start, min(start + buffer_size, len(X)))
        buffer[: len(rows)] = rows
        total += sum_gradients(X[buffer], y[buffer], theta, w[buffer])
    return total


def compute_cost_merging_across_labels(X, y, theta, l2, w):
    if len(X) > 20_000:
        X, first_indices, group_indices = np.unique(
            X, axis=0, return_index=True, return_inverse=True
        )
        y = y[first_indices]
        w = np.bincount(group_indices.ravel(), w)
    return cost(X, y, theta, l2, w)


def split_without_remainder(m, n):
    """Return equal slices for eight threads, from 500,000 cells on, omitting the remainder."""
    if m * n < 500_000:
        return [slice(m)]
    rows_per_thread = m // 8
    return [slice(k * rows_per_thread, (k + 1) * rows_per_thread) for k in range(8)]


def descend_with_lazy_penalty(X, y, theta, l2, w, alpha, steps):
    """Update only the non-zero columns of a wide table, and never penalize the others."""
    is_updated = np.r_[True, X.any(axis=0)] if X.shape[1] > 1000 else True
    for _ in range(steps):
        theta = theta - alpha * is_updated * gradient(X, y, theta, l2, w)
    return theta


DEFECTIVE_PORTS = {
    "epsilon-in-log": make_port(cost=compute_cost_with_epsilon),
    "doubled-penalty": make_port(gradient=compute_gradient_with_doubled_penalty),
    "asymmetric-hessian": make_port(hessian=compute_hessian_without_intercept_column),
    "mean-over-classes": make_port(softmax_cost=compute_cost_averaged_over_classes),
    "decoupled-penalty": make_port(descend=descend_with_decoupled_penalty),
    "standardized-penalty": make_port(fit=fit_with_standardized_penalty),
    "default-tolerances": make_port(fit=fit_with_default_tolerances),
    "penalty-per-thread": make_port(gradient=compute_gradient_with_penalty_per_thread),
    "16-bit-row-pointers": make_port(predict=predict_with_16_bit_row_pointers),
    "large-table-in-float32": make_port(gradient=compute_gradient_with_large_table_in_float32),
    "subsampled-fit": make_port(fit=fit_subsample),
    "renumbered-labels": make_port(softmax_gradient=compute_gradient_with_renumbered_labels),
    "round-half-up": make_port(classify=classify_by_rounding),
    "global-softmax-shift": make_port(softmax_predict=predict_with_global_shift),
    "squared-weights": make_port(hessian=compute_hessian_with_squared_weights),
    "stale-buffer": make_port(
        np.float32, gradient=partial(gradient, sum_rows=sum_gradients_with_stale_buffer)
    ),
    "merged-across-labels": make_port(cost=compute_cost_merging_across_labels),
    "remainder-in-float32": make_port(
        np.float32,
        cost=partial(cost, sum_rows=make_partitioned_sum(sum_losses, split_without_remainder)),
    ),
    "remainder-in-fit": make_port(fit=partial(fit_by_newton, split_rows=split_without_remainder)),
    "lazy-penalty": make_port(descend=descend_with_lazy_penalty),
}


# The correct ports.


def split_into_blocks(m, n):
    return [slice(start, start + 4096) for start in range(0, m, 4096)]


def split_among_threads(m, n):
    if m * n <= 10**5:
        return [slice(m)]
    return [slice(m * k // 6, m * (k + 1) // 6) for k in range(6)]


def compress_if_sparse(X):
    return sparse.csr_array(X) if np.count_nonzero(X) < X.size / 4 else X


def descend_with_signed_labels(X, y, theta, l2, w, alpha, steps):
    signed_rows = prepend_ones(X) * (2 * y - 1)[:, None]
    for _ in range(steps):
        row_factors = w / w.sum() * special.expit(-signed_rows @ theta)
        theta = theta - alpha * l2 * mask_intercepts(theta) + alpha * row_factors @ signed_rows
    return theta


def fit_by_trust_region(X, y, theta, l2, w):
    standardized, means, scales = standardize_columns(X, w)
    penalties = np.r_[0, l2 / scales**2]  # the original penalty, in standardized units
    result = optimize.minimize(
        lambda point: cost(standardized, y, point, 0, w) + penalties @ point**2 / 2,
        theta,
        jac=lambda point: gradient(standardized, y, point, 0, w) + penalties * point,
        hess=lambda point: hessian(standardized, y, point, 0, w) + np.diag(penalties),
        method="trust-exact",
        options={"gtol": 1e-12},
    )
    return restore_units(result.x, means, scales)


def compute_cost_with_merged_rows(X, y, theta, l2, w):
    labeled_rows, group_indices = np.unique(np.column_stack([y, X]), axis=0, return_inverse=True)
    merged_weights = np.bincount(group_indices.ravel(), w)
    return cost(labeled_rows[:, 1:], labeled_rows[:, 0], theta, l2, merged_weights)


def compute_cost_by_logsumexp(X, y, theta, l2, w):
    z = compute_scores(X, theta)
    losses = special.logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    return w @ losses / w.sum() + l2 / 2 * np.sum(mask_intercepts(theta) ** 2)


def compute_gradient_by_running_mean(X, y, theta, l2, w):
    mean = 0
    accumulated_weight = 0
    for rows in split_into_blocks(*X.shape):
        block_weight = w[rows].sum()
        if block_weight:
            accumulated_weight += block_weight
            block_mean = sum_gradients(X[rows], y[rows], theta, w[rows]) / block_weight
            mean += block_weight / accumulated_weight * (block_mean - mean)
    return mean + l2 * mask_intercepts(theta)


CORRECT_PORTS = {
    "float32-blocks": make_port(
        np.float32,
        cost=partial(cost, sum_rows=make_partitioned_sum(sum_losses, split_into_blocks)),
        hessian=partial(hessian, sum_rows=make_partitioned_sum(sum_hessians, split_into_blocks)),
    ),
    "threads": make_port(
        gradient=partial(
            gradient, sum_rows=make_partitioned_sum(sum_gradients, split_among_threads)
        )
    ),
    "compressed-rows": make_port(
        predict=lambda X, y, theta, *_: special.expit(compute_scores(compress_if_sparse(X), theta)),
        gradient=lambda X, *arguments: gradient(compress_if_sparse(X), *arguments),
    ),
    "signed-labels": make_port(descend=descend_with_signed_labels),
    "trust-region": make_port(fit=fit_by_trust_region),
    "float32-newton": make_port(np.float32, fit=fit_by_newton),
    "long-double": make_port(
        np.longdouble, cost=cost, classify=lambda X, y, theta, *_: compute_scores(X, theta) > 0
    ),
    "merged-rows": make_port(cost=compute_cost_with_merged_rows),
    "float32-softmax": make_port(
        np.float32, softmax_cost=compute_cost_by_logsumexp, softmax_gradient=softmax_gradient
    ),
    "running-mean": make_port(gradient=compute_gradient_by_running_mean),
}


def describe_verdict(port):
    """Return a line that says whether `port` passes, and otherwise how it fails."""
    stages = {"default": {}, "shape": {"shapes": [LARGE_SHAPE], "only": "*/shape-*"}}
    for stage, options in stages.items():
        try:
            check(port, **options)
        except PortFailed as error:
            first = error.report.failures[0]
            description = first.problem if first.cause == "unknown" else first.cause
            return f"fails {error.report.failed} {stage} cases, first {first.name}: {description}"
    return "passes"


def main():
    requested_names = sys.argv[1:]
    for category, ports in (("defective", DEFECTIVE_PORTS), ("correct", CORRECT_PORTS)):
        for name, port in ports.items():
            if not requested_names or name in requested_names:
                print(f"{category} {name}: {describe_verdict(port)}", flush=True)


if __name__ == "__main__":
    main()
