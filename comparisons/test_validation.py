"""Cross-validated metrics and threshold rules against scikit-learn, on the same folds."""

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve, roc_curve
from sklearn.model_selection import cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import purelr
from purelr.options.definitions import Options
from purelr.preprocessing.pipeline import read_training_dataset
from purelr.readers.factory import open_table
from purelr.training.splits import split_folds

OPTIONS = {"C": 0.5, "standardize": True, "impute": True}
SCORER_BY_METRIC = {
    "accuracy": "accuracy",
    "log_loss": "neg_log_loss",
    "precision": "precision",
    "recall": "recall",
    "f1": "f1",
    "auc": "roc_auc",
    "average_precision": "average_precision",
    "brier": "neg_brier_score",
}


def generate_problem(class_count):
    """Return X with missing values, y of `class_count` classes, and purelr's folds as indices."""
    rng = np.random.default_rng(class_count)
    y = rng.choice(class_count, size=400, p=[0.7, 0.3] if class_count == 2 else None)
    X = (rng.normal(size=(400, 4)) + 0.5 * y[:, None]) * [1, 10, 100, 0.1]
    X[rng.random(X.shape) < 0.1] = np.nan
    options = Options("fit", label=y, multiclass=True, **OPTIONS)
    data = read_training_dataset(open_table(X, options), options)
    held_out_rows = [sorted(fold) for fold in split_folds(data, None, fold_count=5, seed=0)]
    return X, y, [(np.setdiff1d(range(400), rows), rows) for rows in held_out_rows]


def make_reference():
    classifier = LogisticRegression(alpha=1 / OPTIONS["C"], solver="newton-cholesky", tol=1e-12)
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), classifier)


@pytest.mark.parametrize("class_count", [2, 3])
def test_cross_validated_metrics_equal_scikit_learns(class_count):
    X, y, folds = generate_problem(class_count)
    names = list(SCORER_BY_METRIC) if class_count == 2 else ["accuracy", "log_loss"]
    scoring = {name: SCORER_BY_METRIC[name] for name in names}
    scores = cross_validate(make_reference(), X, y, cv=folds, scoring=scoring)
    model = purelr.fit(X, y, cross_validate=True, multiclass=True, **OPTIONS)
    for name in names:
        values = np.abs(scores[f"test_{name}"])
        expected = {"mean": values.mean(), "std": values.std(ddof=1)}
        assert model.cross_validated[name] == pytest.approx(expected, abs=1e-8), name


@pytest.mark.parametrize("rule", ["recall=0.9", "specificity=0.9", "precision=0.7", "f1", "cost=4"])
def test_threshold_classifies_as_the_best_point_of_scikit_learns_curves(rule):
    X, y, folds = generate_problem(2)
    p = cross_val_predict(make_reference(), X, y, cv=folds, method="predict_proba")[:, 1]
    # These curves predict the positive class at p >= threshold.
    precision, recall, thresholds = precision_recall_curve(y, p)
    precision = precision[:-1]
    recall = recall[:-1]
    fpr, tpr, roc_thresholds = roc_curve(y, p, drop_intermediate=False)
    costs = np.round(fpr * (y == 0).sum() + 4 * (1 - tpr) * y.sum())
    f1 = np.divide(2 * precision * recall, precision + recall, where=recall > 0, out=0 * recall)
    expected_threshold = {
        "recall=0.9": thresholds[recall >= 0.9].max(),
        "specificity=0.9": roc_thresholds[1 - fpr >= 0.9].min(),
        "precision=0.7": thresholds[precision >= 0.7].min(),
        "f1": thresholds[f1.argmax()],
        "cost=4": roc_thresholds[costs.argmin()],
    }[rule]
    model = purelr.fit(X, y, threshold=rule, **OPTIONS)
    assert np.array_equal(p > model.threshold, p >= expected_threshold)
