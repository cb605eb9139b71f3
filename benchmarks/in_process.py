"""Time the Python API, one gradient and the oracle in one process, and print a Markdown table."""

import statistics
import sys
import time
from pathlib import Path

import tables

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import purelr
from purelr import core, vectors
from purelr.multiprecision import fixed_point


def measure_milliseconds(function):
    """Return the duration of one call of `function`."""
    start_time = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start_time)


def compare_times(title, run_purelr, baseline_name, run_baseline, round_count=3):
    """Print a row with the median times of `run_purelr` and `run_baseline`, called alternately."""
    purelr_times = []
    baseline_times = []
    for _ in range(round_count):
        purelr_times.append(measure_milliseconds(run_purelr))
        baseline_times.append(measure_milliseconds(run_baseline))
    purelr_time = statistics.median(purelr_times)
    baseline_time = statistics.median(baseline_times)
    print(
        f"| {title} | {purelr_time:.1f} ms | {baseline_name} | {baseline_time:.1f} ms "
        f"| {purelr_time / baseline_time:.2f} |"
    )


def generate_sample(row_count, feature_count, variant="ordinary"):
    """Return X and y, with `row_count` rows from `tables.generate_dense_rows`."""
    rows = list(tables.generate_dense_rows(row_count, feature_count, variant))
    return [row[:-1] for row in rows], [row[-1] for row in rows]


def evaluate_with_mpmath(X, y, intercept, coefficients):
    """Return the cost, the gradient and the probabilities for `X` and `y`, to 40 digits."""
    from mpmath import mp

    with mp.workdps(40):
        rows = [[mp.one, *map(mp.mpf, row)] for row in X]
        theta = [mp.mpf(value) for value in [intercept, *coefficients]]
        z = [mp.fdot(row, theta) for row in rows]
        probabilities = [1 / (1 + mp.exp(-score)) for score in z]
        log_likelihood = mp.fsum(
            mp.log(p if label else 1 - p) for p, label in zip(probabilities, y)
        )
        cost = -log_likelihood / len(y)
        residuals = [p - label for p, label in zip(probabilities, y)]
        gradient = [float(mp.fdot(column, residuals) / len(y)) for column in zip(*rows)]
        return float(cost), gradient, list(map(float, probabilities))


def compare_fits(row_count, feature_count):
    """Time five types of fit on lists of `row_count` rows and `feature_count` features."""
    from sklearn.linear_model import LogisticRegression

    shape = f"{row_count:,} × {feature_count}"
    X, y = generate_sample(row_count, feature_count)
    X_multiclass, y_multiclass = generate_sample(row_count, feature_count, "classes")
    unpenalized = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-8)
    ridge = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    lasso = LogisticRegression(alpha=row_count / 100, l1_ratio=1, solver="newton-cd-gram", tol=1e-8)

    compare_times(
        f"`purelr.fit` on lists, {shape}",
        run_purelr=lambda: purelr.fit(X, y),
        baseline_name="scikit-learn",
        run_baseline=lambda: unpenalized.fit(X, y),
    )
    compare_times(
        f"the same with `l1=0.01`, {shape}",
        run_purelr=lambda: purelr.fit(X, y, l1=0.01),
        baseline_name="scikit-learn",
        run_baseline=lambda: lasso.fit(X, y),
    )
    compare_times(
        f"the same with 4 classes, {shape}",
        run_purelr=lambda: purelr.fit(X_multiclass, y_multiclass, multiclass=True),
        baseline_name="scikit-learn",
        run_baseline=lambda: unpenalized.fit(X_multiclass, y_multiclass),
    )
    compare_times(
        f'the same with `l2="cv"`, {shape}',
        run_purelr=lambda: purelr.fit(X, y, l2="cv", standardize=True),
        baseline_name="one purelr fit",
        run_baseline=lambda: purelr.fit(X, y, l2=0.001, standardize=True),
    )
    compare_times(
        f"`purelr.LogisticRegression`, {shape}",
        run_purelr=lambda: purelr.LogisticRegression().fit(X, y).predict_proba(X),
        baseline_name="scikit-learn",
        run_baseline=lambda: ridge.fit(X, y).predict_proba(X),
    )


def compare_features(row_count):
    """Time each feature against a plain fit, on lists of `row_count` rows and 10 features."""
    X, y = generate_sample(row_count, 10)
    X_missing, y_missing = generate_sample(row_count, 10, "missing")
    clusters = [i // tables.CLUSTER_SIZE for i in range(row_count)]
    model = purelr.fit(X, y)
    theta = (model.intercept, model.coefficients)
    functions_by_title = {
        "cross_validate=True": lambda: purelr.fit(X, y, cross_validate=True),
        'threshold="f1"': lambda: purelr.fit(X, y, threshold="f1"),
        "impute=True": lambda: purelr.fit(X_missing, y_missing, impute=True),
        "cluster=…": lambda: purelr.fit(X, y, cluster=clusters),
        "Model.evaluate": lambda: model.evaluate(X, y).as_dict(),
        "from_coefficients": lambda: purelr.from_coefficients(X, y, *theta),
        "verify": lambda: purelr.verify(X, y, *theta),
    }
    for title, function in functions_by_title.items():
        compare_times(
            f"`{title}`, {row_count:,} × 10",
            run_purelr=function,
            baseline_name="one purelr fit",
            run_baseline=lambda: purelr.fit(X, y),
        )


def compare_evaluations():
    """Time `core.gradient` and `oracle.exact` at the optimum of one table."""
    X, y = generate_sample(5000, 20)
    model = purelr.fit(X, y)
    coefficients = model.coefficients
    row_vector = list(map(float, y))

    def compute_products():
        vectors.multiply_vector(X, coefficients)
        vectors.multiply_transposed(X, row_vector)

    def compute_exact_values():
        fixed_point._compute_table_entry.cache_clear()  # Each call starts with an empty cache.
        purelr.oracle.exact(X, y, model.intercept, coefficients)

    compare_times(
        "`core.gradient`, 5,000 × 20",
        run_purelr=lambda: core.gradient(coefficients, X, y),
        baseline_name="its two matrix-vector products",
        run_baseline=compute_products,
        round_count=31,
    )
    compare_times(
        "`oracle.exact`, 5,000 × 20",
        run_purelr=compute_exact_values,
        baseline_name="mpmath, 40 digits",
        run_baseline=lambda: evaluate_with_mpmath(X, y, model.intercept, coefficients),
    )


def main():
    print("| job | purelr | baseline | baseline time | purelr / baseline |")
    print("| --- | --- | --- | --- | --- |")
    compare_fits(row_count=1000, feature_count=10)
    compare_fits(row_count=10_000, feature_count=20)
    compare_features(row_count=2000)
    compare_features(row_count=20_000)
    compare_evaluations()


if __name__ == "__main__":
    main()
