"""Results compared with other libraries. These tests need the `peers` extra: pytest comparisons"""

import random

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import BREAST_CANCER_CSV, run_json
from scipy import stats
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression

import purelr


def load_table(name):
    if name == "cancer":
        table = pd.read_csv(BREAST_CANCER_CSV)
        return table.iloc[:, :10], table["diagnosis"] == "malignant"
    table = getattr(sm.datasets, name).load_pandas().data
    y = table.pop({"spector": "GRADE", "anes96": "vote", "fair": "affairs"}[name]) > 0
    if name == "fair":
        table["occupation"] = "class " + table["occupation"].astype(int).astype(str)
    return table, y


def encode_dummies(table):
    return pd.get_dummies(table, prefix_sep="=", drop_first=True, dtype=float)


TABLES = ["cancer", "spector", "anes96", "fair"]


@pytest.mark.parametrize("name", TABLES)
def test_inference_matches_statsmodels(name):
    X, y = load_table(name)
    model = purelr.fit(X, y)
    reference = sm.Logit(y, encode_dummies(X).assign(intercept=1.0)).fit(disp=0)
    for term, b in zip(["intercept", *model.names], [model.intercept, *model.coefficients]):
        error = model.std_errors[term]
        assert (b, error) == pytest.approx((reference.params[term], reference.bse[term]), rel=1e-10)
        assert model.p_values[term] == pytest.approx(reference.pvalues[term], rel=1e-8, abs=0)
        assert model.intervals[term] == pytest.approx(tuple(reference.conf_int().loc[term]))
    assert (model.aic, model.pseudo_r2) == pytest.approx((reference.aic, reference.prsquared))


def test_unpenalized_softmax_matches_statsmodels():
    table = sm.datasets.anes96.load_pandas().data
    X = table[["logpopul", "selfLR", "age", "educ", "income"]]
    y = table["PID"]
    model = purelr.fit(X, y, multiclass=True, tests=True)
    reference = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-13)
    assert model.theta[0] == [0] * 6
    assert np.array(model.theta[1:]) == pytest.approx(reference.params.to_numpy().T, rel=1e-8)
    for actual, expected in (
        (model.std_errors, reference.bse),
        (model.p_values, reference.pvalues),
    ):
        assert pd.DataFrame(actual).to_numpy() == pytest.approx(
            expected.to_numpy(), rel=1e-7, abs=0
        )
    assert np.array(model.covariance) == pytest.approx(reference.cov_params().to_numpy(), rel=1e-6)
    statistics = model.aic, model.pseudo_r2, model.log_likelihood
    assert statistics == pytest.approx(
        (reference.aic, reference.prsquared, reference.llf), rel=1e-7
    )
    assert np.array(model.predict_proba(X)) == pytest.approx(reference.predict(), rel=1e-8)
    reduced_fit = sm.MNLogit(y, sm.add_constant(X.drop(columns="age"))).fit(disp=0, tol=1e-13)
    chi2 = 2 * (reference.llf - reduced_fit.llf)
    assert model.tests["age"] == pytest.approx({"df": 6, "chi2": chi2, "p": stats.chi2.sf(chi2, 6)})


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_penalized_softmax_and_metrics_match_scikit_learn(load):
    X, y = load(return_X_y=True)
    w = np.arange(len(y)) % 3 + 0.5
    reference = LogisticRegression(alpha=20, solver="newton-cholesky", tol=1e-13).fit(X, y, w)
    model = purelr.fit(X, y, weights=w, C=0.05, multiclass=True)
    assert np.array(model.coefficients) == pytest.approx(reference.coef_, rel=1e-6)
    assert model.intercept == pytest.approx(reference.intercept_, rel=1e-6)
    evaluation = model.evaluate(X, y, w)
    p = reference.predict_proba(X)
    predicted_labels = reference.predict(X)
    assert evaluation.log_loss == pytest.approx(metrics.log_loss(y, p, sample_weight=w), rel=1e-7)
    assert (
        evaluation.confusion_matrix
        == metrics.confusion_matrix(y, predicted_labels, sample_weight=w).tolist()
    )
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        y, predicted_labels, sample_weight=w
    )
    auc = [metrics.roc_auc_score(y == k, p[:, k], sample_weight=w) for k in range(3)]
    for by_class, expected in zip(
        (evaluation.precision, evaluation.recall, evaluation.auc), (precision, recall, auc)
    ):
        assert list(by_class.values()) == pytest.approx(expected)


def test_iris_without_penalty_is_separated():
    with pytest.raises(purelr.NoOptimum, match="separates"):
        purelr.fit(*datasets.load_iris(return_X_y=True), multiclass=True)


@pytest.mark.parametrize("name", TABLES)
def test_penalties_weights_and_metrics_match_scikit_learn(name, tmp_path):
    X, y = load_table(name)
    X = encode_dummies(X)
    w = np.arange(len(y)) % 3 + 0.5
    reference = LogisticRegression(alpha=2, solver="newton-cholesky", tol=1e-13).fit(X, y, w)
    assert purelr.verify(X, y, reference.intercept_, reference.coef_, weights=w, C=0.5)
    p = reference.predict_proba(X)[:, 1]
    model = purelr.fit(X.to_numpy(), y.to_numpy(), weights=w, C=0.5)
    assert model.predict_proba(X.to_numpy()) == pytest.approx(p, rel=1e-8, abs=0)
    path = tmp_path / "table.csv"
    X.assign(w=w, y=y).to_csv(path)
    evaluation = run_json("fit", path, "--weight", "w", "--C", 0.5, "--test", path)["test"]
    for key, metric, scores in (
        ("auc", metrics.roc_auc_score, p),
        ("log_loss", metrics.log_loss, p),
        ("precision", metrics.precision_score, p > 0.5),
        ("recall", metrics.recall_score, p > 0.5),
    ):
        assert evaluation[key] == pytest.approx(metric(y, scores, sample_weight=w), rel=1e-8)


def test_fit_on_libsvm_file_matches_scikit_learn(tmp_path):
    X, y = datasets.load_digits(return_X_y=True)
    X = X[:, 1:63]
    y = y == 8
    datasets.dump_svmlight_file(X, y, str(tmp_path / "digits.svm"))
    reference = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(X, y)
    result = run_json("fit", tmp_path / "digits.svm", "--C", 1)
    assert list(result["coefficients"].values()) == pytest.approx(reference.coef_[0], rel=1e-7)


@pytest.mark.parametrize("seed", range(150))
def test_exact_values_match_mpmath(seed):
    rng = random.Random(seed)
    m = rng.randint(1, 6)
    n = rng.randint(1, 3)
    spread = rng.choice([0.5, 3, 30])

    def generate_values(count):
        return [rng.gauss(0, 1) * 10 ** rng.uniform(-spread, min(spread, 3)) for _ in range(count)]

    X = [generate_values(n) for _ in range(m)]
    theta = generate_values(n + 1)
    w = list(map(abs, generate_values(m)))
    y = [rng.randint(0, 1) for _ in X]
    l2 = rng.choice([0, 0.01])
    with mpmath.workdps(500):
        rows = [[1, *x] for x in X]
        total_weight = mpmath.fsum(w)
        z = [mpmath.fdot(row, theta) for row in rows]
        signs = [-1 if label else 1 for label in y]
        losses = [mpmath.log1p(mpmath.exp(sign * score)) for sign, score in zip(signs, z)]
        cost = mpmath.fdot(w, losses) / total_weight
        cost += mpmath.fdot(theta[1:], theta[1:]) * l2 / 2
        weighted_residuals = [
            sign * weight * mpmath.sigmoid(sign * score) / total_weight
            for sign, weight, score in zip(signs, w, z)
        ]
        penalty_gradient = [0, *(mpmath.mpf(l2) * t for t in theta[1:])]
        gradient = [
            mpmath.fdot(weighted_residuals, column) + penalty
            for column, penalty in zip(zip(*rows), penalty_gradient)
        ]
        # Converting through text rounds only once, even to a subnormal.
        values = [cost, *gradient, *map(mpmath.sigmoid, z)]
        expected = [float(mpmath.nstr(value, 490)) for value in values]
    actual = purelr.oracle.exact(X, y, theta[0], theta[1:], l2, w)
    assert [actual.cost, *actual.gradient, *actual.probabilities] == expected
