"""Robust errors, counts and intervals against R, and class weights against scikit-learn."""

import json
import random
import subprocess

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import run_json, write_csv
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, recall_score

import purelr


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Rows in 24 villages, with survey weights, counts, an offset and a third label."""
    rng = random.Random(0)
    rows = []
    effects = [rng.gauss(0, 0.7) for _ in range(24)]
    for i in range(360):
        x = round(rng.gauss(50, 10), 1)
        group = rng.choice(["p", "q", "r"])
        p = purelr.core.sigmoid((x - 50) / 12 + (group == "q") + effects[i % 24] - 0.5)
        yes = sum(rng.random() < p for _ in range(6))
        weights = [round(rng.uniform(0.3, 6), 2), rng.randint(1, 5)]
        labels = [int(rng.random() < p), rng.choices("abc", [1, p, 1 - p / 2])[0]]
        rows.append(
            [x, group, f"v{i % 24}", *weights, yes, 6 - yes, round(rng.random(), 2), *labels]
        )
    header = ["x", "g", "village", "w", "n", "yes", "no", "t", "y", "kind"]
    return write_csv(tmp_path_factory.mktemp("survey") / "survey.csv", header, rows)


def evaluate_in_r(survey, formula, arguments, result):
    script = f"""
        library(sandwich); d <- read.csv("{survey}")
        m <- suppressWarnings(glm({formula}, binomial, d{arguments}, epsilon = 1e-15))
        m <- suppressWarnings(update(m, start = coef(m)))  # Its weights are then the optimum's.
        cat(jsonlite::toJSON({result}, digits = NA))
    """
    process = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return np.array(json.loads(process.stdout))


SANDWICH = "sandwich(m)"
CLUSTERED = 'vcovCL(m, cluster = d$village, type = "HC0")'
BALANCED = "nrow(d) / (2 * ifelse(y == 1, sum(y), sum(1 - y)))"


@pytest.mark.parametrize(
    "formula, arguments, flags, covariance",
    [
        ("y ~ x + g", "", "--errors robust", SANDWICH),
        ("y ~ x * g", ", weights = w", "--weight w --errors robust", SANDWICH),
        ("y ~ 0 + g + offset(t)", ", weights = n", "--weight n --errors robust", SANDWICH),
        ("y ~ x + g", ", weights = w", "--weight w --errors model", "vcov(m)"),
        (
            "y ~ x + g",
            f", weights = {BALANCED}",
            "--class-weight balanced --errors robust",
            SANDWICH,
        ),
        ("y ~ x + g", "", "--cluster village --cluster-errors cr1", CLUSTERED),
        (
            "y ~ log(x) + g",
            ", weights = w",
            "--weight w --cluster village --cluster-errors cr1",
            CLUSTERED,
        ),
        ("cbind(yes, no) ~ x + g", "", "", "vcov(m)"),
        ("cbind(yes, no) ~ x + g", "", "--errors robust", SANDWICH),
        ("cbind(yes, no) ~ x + g", ", weights = w", "--weight w --errors robust", SANDWICH),
        ("cbind(yes, no) ~ x", "", "--cluster village --cluster-errors cr1", CLUSTERED),
    ],
)
def test_covariances_and_intervals_match_r(survey, tmp_path, formula, arguments, flags, covariance):
    model_path = tmp_path / "m.json"
    actual = run_json("fit", survey, "--formula", formula, *flags.split(), "--out", model_path)
    assert actual["covariance"] == pytest.approx(
        evaluate_in_r(survey, formula, arguments, covariance), 1e-7
    )
    margin = f"qnorm(0.975) * sqrt(rowSums(model.matrix(m) %*% {covariance} * model.matrix(m)))"
    endpoints = evaluate_in_r(
        survey, formula, arguments, f"plogis(predict(m) + c(-1, 1)[col(cbind(d$x, 0))] * {margin})"
    )
    predicted = run_json("predict", model_path, survey, "--interval")
    assert predicted["low"] + predicted["high"] == pytest.approx(endpoints, rel=1e-7)


def test_aic_of_counts_matches_r(survey):
    actual = run_json("fit", survey, "--label", "yes", "--failures", "no", "--features", "x,g")
    expected = evaluate_in_r(survey, "cbind(yes, no) ~ x + g", "", "c(AIC(m), deviance(m))")
    assert [actual["aic"], actual["deviance"]] == pytest.approx(expected, rel=1e-9)


def load_columns(survey):
    table = np.genfromtxt(survey, delimiter=",", names=True, dtype=None, encoding="utf-8")
    return table, np.column_stack([table["x"] / 10 - 5, table["t"]])


@pytest.mark.parametrize("is_clustered", [False, True])
def test_multiclass_sandwich_covariance_matches_statsmodels(survey, is_clustered):
    table, X = load_columns(survey)
    reference = sm.MNLogit(table["kind"], sm.add_constant(X))
    theta = reference.fit(disp=0, tol=1e-12).params.ravel(order="F")
    groups = table["village"] if is_clustered else np.arange(len(X))
    scores = np.array([reference.score_obs(theta)[groups == g].sum(axis=0) for g in set(groups)])
    bread = np.linalg.inv(reference.hessian(theta))
    expected = bread @ scores.T @ scores @ bread * (24 / 23 if is_clustered else 1)
    keywords = (
        {"cluster": groups, "cluster_errors": "cr1"} if is_clustered else {"errors": "robust"}
    )
    model = purelr.fit(X, table["kind"], multiclass=True, **keywords)
    assert model.covariance == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "label, class_weight",
    [("y", "balanced"), ("y", {1: 4}), ("kind", "balanced"), ("kind", {"a": 1, "b": 2, "c": 0.5})],
)
def test_class_weights_and_metrics_match_scikit_learn(survey, label, class_weight, is_weighted):
    table, X = load_columns(survey)
    y = table[label]
    weights = table["w"] if is_weighted else None
    reference = LogisticRegression(
        alpha=20, class_weight=class_weight, solver="newton-cholesky", tol=1e-12
    )
    probabilities = reference.fit(X, y, weights).predict_proba(X)
    keywords = {"C": 0.05, "class_weight": class_weight, "weights": weights, "multiclass": True}
    model = purelr.fit(X, y, **keywords)
    expected = probabilities if label == "kind" else probabilities[:, 1]
    assert model.predict_proba(X) == pytest.approx(expected)
    assert purelr.verify(X, y, reference.intercept_, reference.coef_, **keywords)
    evaluation = model.evaluate(X, y, weights)
    assert evaluation.brier == pytest.approx(
        brier_score_loss(y, probabilities, sample_weight=weights)
    )
    k = model.classes[1]
    specificity = recall_score(y != k, reference.predict(X) != k, sample_weight=weights)
    actual_specificity = evaluation.specificity[k] if label == "kind" else evaluation.specificity
    assert actual_specificity == pytest.approx(specificity)
