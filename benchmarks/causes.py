"""Measures how often `verify` reports the true cause.

    python benchmarks/causes.py [TABLE_COUNT [FIRST_SEED]]

Real libraries fit each generated table in many ways whose true causes are known. The outcome is
"right" if `verify` reports all of those causes, and "partial" if it reports some. If it reports any
other cause, the outcome is "false" if `reproduced` is true, and otherwise "wrong guess".

This requires scikit-learn, statsmodels, LIBLINEAR's programs, and R with glmnet.
"""

import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
from sklearn.datasets import dump_svmlight_file
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import purelr

OUTCOMES = ("right", "partial", "unknown", "wrong guess", "false")
MIN_CLASS_SIZE = 8  # A table with fewer rows in a class is skipped.
# Keywords for LogisticRegression that make it converge.
CONVERGED_NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}
CONVERGED_LIBLINEAR = {"solver": "liblinear", "tol": 1e-10, "max_iter": 2000}
# Keywords for `purelr.verify`.
DEFAULT_C = {"C": 1}
NO_PENALTY = {}

GLMNET_SCRIPT = """
data <- as.matrix(read.table(file("stdin")))
X <- cbind(data[, -1], 0)  # glmnet needs two columns, and gives a constant one no coefficient.
for (alpha in 0:1) {
    fit <- glmnet::glmnet(X, data[, 1], "binomial", alpha = alpha, lambda = 0.02)
    cat(sprintf("%.17g", head(as.numeric(coef(fit)), -1)), "\\n")
}
"""


class Fit(NamedTuple):
    """Coefficients from a library, and the true reasons why they are not the optimum."""

    name: str
    theta: np.ndarray  # b and then β, with one row for each class if there are more than two
    verify_keywords: dict
    causes: list
    may_stop_early: bool = False  # If true, "not-converged" is an acceptable additional cause.


def generate_features(rng):
    """Return X, with correlated, uncentered, unscaled and 0/1 columns, and each row's true z."""
    row_count = rng.choice([60, 200, 1000, 3000])
    column_count = rng.choice([1, 2, 3, 5, 10, 20])
    independent = rng.normal(size=(row_count, column_count))
    shared_factor = rng.choice([0, 1]) * rng.normal(size=(row_count, 1))
    latent = independent + shared_factor
    z = latent @ rng.normal(0, 1.2 / column_count**0.5, column_count) + rng.normal(0, 1)

    scales = 10 ** rng.uniform(-1, rng.choice([0, 1, 3]), column_count)
    means = rng.choice([0, 1, 5]) * rng.normal(size=column_count)
    X = (latent + means) * scales
    indicator_count = rng.choice([0, column_count // 2])
    X[:, :indicator_count] = latent[:, :indicator_count] > 0.5
    return X, z


def get_theta(estimator):
    """Return the intercept and the coefficients of a scikit-learn `estimator` in one array."""
    intercepts = estimator.intercept_ + np.zeros(len(estimator.coef_))
    return np.column_stack([intercepts, estimator.coef_]).squeeze()


def fit_sklearn(X, y, **keywords):
    """Return θ from scikit-learn's LogisticRegression with `keywords`."""
    return get_theta(LogisticRegression(random_state=0, **keywords).fit(X, y))


def fit_scaled_pipeline(X, y, is_scaled):
    """Return θ in the units of `X`, from a pipeline that standardizes the `is_scaled` columns."""
    means = np.where(is_scaled, X.mean(0), 0)
    deviations = np.where(is_scaled, X.std(0), 1)
    intercept, *beta = fit_sklearn((X - means) / deviations, y)
    return np.append(intercept - beta @ (means / deviations), beta / deviations)


def fit_liblinear(X, y):
    """Return θ from the program liblinear-train, with an intercept and otherwise its defaults."""
    with tempfile.TemporaryDirectory() as directory:
        dump_svmlight_file(X, 2 * y - 1, f"{directory}/data", zero_based=False)
        command = ["liblinear-train", "-q", "-s", "0", "-B", "1", "data", "model"]
        subprocess.run(command, cwd=directory, check=True)
        model_text = Path(directory, "model").read_text()
    weights = model_text.split("\nw\n")[1].split()
    return np.roll(np.array(weights, float), 1)  # LIBLINEAR lists the intercept last.


def fit_glmnet(X, y):
    """Return θ from glmnet's ridge and θ from its lasso, at lambda = 0.02."""
    rows = np.column_stack([y, X]).tolist()
    text = "\n".join(" ".join(map(repr, row)) for row in rows)
    process = subprocess.run(
        ["Rscript", "-e", GLMNET_SCRIPT], input=text, capture_output=True, text=True, check=True
    )
    return [np.array(line.split(), float) for line in process.stdout.splitlines()]


def generate_default_fits(X, y):
    """Yield fits of `X` and `y` by libraries that use their default tolerance."""

    def make_fit(name, theta, verify_keywords, cause):
        return Fit(name, theta, verify_keywords, [cause], may_stop_early=True)

    theta = fit_sklearn(X, y)
    yield make_fit("scikit-learn, C unspecified", theta, NO_PENALTY, "penalty-scale")
    for solver in ("lbfgs", "newton-cg", "saga"):
        theta = fit_sklearn(X, y, solver=solver)
        yield make_fit(f"scikit-learn, {solver}", theta, DEFAULT_C, "not-converged")
    theta = fit_sklearn(X, y, solver="liblinear")
    yield make_fit("scikit-learn, liblinear", theta, DEFAULT_C, "penalised-intercept")
    theta = fit_sklearn(X, y, class_weight="balanced")
    yield make_fit("scikit-learn, balanced", theta, DEFAULT_C, "class-weights")

    theta = fit_scaled_pipeline(X, y, is_scaled=True)
    yield make_fit("pipeline, all scaled", theta, DEFAULT_C, "standardised-penalty")
    is_numeric = np.array([len(set(column)) > 2 for column in X.T])
    theta = fit_scaled_pipeline(X, y, is_scaled=is_numeric)
    yield make_fit("pipeline, numbers scaled", theta, DEFAULT_C, "standardised-penalty")

    yield make_fit("LIBLINEAR", fit_liblinear(X, y), DEFAULT_C, "penalised-intercept")
    ridge_theta, lasso_theta = fit_glmnet(X, y)
    yield make_fit("glmnet, ridge", ridge_theta, {"l2": 0.02}, "standardised-penalty")
    yield make_fit("glmnet, lasso", lasso_theta, {"l1": 0.02}, "standardised-penalty")
    theta = sm.Logit(y, sm.add_constant(X)).fit(disp=0).params
    yield make_fit("statsmodels, against C = 1", theta, DEFAULT_C, "penalty-scale")


def generate_other_fits(X, y, z, rng):
    """Yield fits of `X` and `y` with other settings, and coefficients that have no known cause.

    `z` has the true scores, from which the labels of a three-class problem are generated.
    """
    optimum = fit_sklearn(X, y, **CONVERGED_NEWTON)
    standardized = (X - X.mean(0)) / X.std(0)

    yield Fit("lbfgs, 3 iterations", fit_sklearn(X, y, max_iter=3), DEFAULT_C, ["not-converged"])
    # The description of "not-converged" covers a few different rows too.
    theta = fit_sklearn(X[:-3], y[:-3], **CONVERGED_NEWTON)
    yield Fit("3 rows lost", theta, DEFAULT_C, ["not-converged"])

    # Other objectives
    theta = fit_sklearn(X, y, alpha=1 / rng.uniform(0.01, 0.5), **CONVERGED_NEWTON)
    yield Fit("another C", theta, DEFAULT_C, ["penalty-scale"])
    theta = fit_sklearn(X, y, intercept_scaling=rng.uniform(1.5, 8), **CONVERGED_LIBLINEAR)
    yield Fit("intercept_scaling", theta, DEFAULT_C, ["penalised-intercept"])
    theta = fit_sklearn(X, y, class_weight={False: 1, True: rng.uniform(2, 9)}, **CONVERGED_NEWTON)
    yield Fit("a class's weight", theta, DEFAULT_C, ["class-weights"])
    theta = fit_sklearn(X, y, alpha=5, l1_ratio=1, **CONVERGED_LIBLINEAR)
    causes = ["l1", "penalised-intercept"]
    yield Fit("lasso, liblinear", theta, {"C": 0.2}, causes, may_stop_early=True)
    saga_keywords = {"solver": "saga", "tol": 1e-10, "max_iter": 300}
    theta = fit_sklearn(standardized, y, alpha=10, l1_ratio=1, **saga_keywords)
    yield Fit("lasso, saga", theta, {"X": standardized}, ["l1"])
    theta = fit_sklearn(standardized, y, **CONVERGED_NEWTON)
    yield Fit("never scaled back", theta, DEFAULT_C, ["standardised-columns"])
    theta = fit_sklearn(X, ~y, **CONVERGED_NEWTON)
    yield Fit("swapped labels", theta, DEFAULT_C, ["labels-swapped"])
    theta = fit_sklearn(X, y, fit_intercept=False, **CONVERGED_NEWTON)
    yield Fit("no intercept", theta, DEFAULT_C, ["no-intercept"])

    labels = np.digitize(z + rng.logistic(size=len(z)), np.quantile(z, [1 / 3, 2 / 3]))
    one_vs_rest = OneVsRestClassifier(LogisticRegression(**CONVERGED_NEWTON)).fit(X, labels)
    theta = np.array([get_theta(estimator) for estimator in one_vs_rest.estimators_])
    yield Fit("one-vs-rest", theta, {**DEFAULT_C, "y": labels, "multiclass": True}, ["one-vs-rest"])

    # The optimum, rounded
    for dtype in ("float16", "float32"):
        theta = optimum.astype(dtype).astype(float)
        yield Fit(dtype, theta, {**DEFAULT_C, "tolerance": 1e-9}, ["rounded"])
    theta = np.array([float(f"{coefficient:.4g}") for coefficient in optimum])
    yield Fit("4 digits", theta, DEFAULT_C, ["rounded"])

    # Coefficients for which the only correct diagnosis is "unknown"
    yield Fit("probit", sm.Probit(y, sm.add_constant(X)).fit(disp=0).params, NO_PENALTY, [])
    yield Fit("LDA", get_theta(LinearDiscriminantAnalysis().fit(X, y)), NO_PENALTY, [])
    yield Fit("SVM", get_theta(LinearSVC(dual=False).fit(X, y)), DEFAULT_C, [])
    yield Fit("noise", optimum * (1 + 0.3 * rng.normal(size=len(optimum))), DEFAULT_C, [])
    yield Fit("diverged", optimum * 10 ** rng.uniform(3, 15, len(optimum)), DEFAULT_C, [])


def generate_case(seed):
    """Return X, y and all their fits for `seed`. A table with a rare class has no fits."""
    rng = np.random.default_rng(seed)
    X, z = generate_features(rng)
    y = rng.logistic(size=len(z)) < z
    if min(y.sum(), (~y).sum()) < MIN_CLASS_SIZE:
        return X, y, []
    return X, y, [*generate_default_fits(X, y), *generate_other_fits(X, y, z, rng)]


def evaluate_diagnosis(X, y, fit):
    """Return the causes that `verify` reports for `fit`, and one of OUTCOMES.

    The outcome is None unless the verdict is "not-optimal".
    """
    keywords = {"X": X, "y": y, **fit.verify_keywords}
    result = purelr.verify(intercept=fit.theta[..., 0], coefficients=fit.theta[..., 1:], **keywords)
    if result.verdict != "not-optimal":
        return [], None

    reported_causes = set(result.causes) - {"unknown"}
    acceptable_causes = set(fit.causes)
    if fit.may_stop_early:
        acceptable_causes.add("not-converged")
    if not reported_causes <= acceptable_causes:
        outcome = "false" if result.reproduced else "wrong guess"
    elif reported_causes >= set(fit.causes):
        outcome = "right"
    elif reported_causes:
        outcome = "partial"
    else:
        outcome = "unknown"
    return result.causes, outcome


def print_markdown_table(counts_by_fit):
    """Print a row of outcome counts for each item of `counts_by_fit`, and a row of totals."""
    totals = sum(counts_by_fit.values(), Counter())
    print("| coefficients from |", " | ".join(OUTCOMES), "|")
    print("|", "--- | " * (1 + len(OUTCOMES)))
    for name, counts in [*counts_by_fit.items(), ("all", totals)]:
        print(f"| {name} |", " | ".join(str(counts[outcome]) for outcome in OUTCOMES), "|")


def main(table_count=100, first_seed=0):
    warnings.simplefilter("ignore")
    counts_by_fit = {}
    for seed in range(first_seed, first_seed + table_count):
        X, y, fits = generate_case(seed)
        for fit in fits:
            causes, outcome = evaluate_diagnosis(X, y, fit)
            if outcome is not None:
                counts_by_fit.setdefault(fit.name, Counter())[outcome] += 1
            if outcome in ("wrong guess", "false"):
                print(f"seed {seed}, {X.shape}, {fit.name}, {outcome}: {causes}", file=sys.stderr)
    print_markdown_table(counts_by_fit)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
