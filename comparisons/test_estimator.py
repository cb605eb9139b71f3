"""`purelr.LogisticRegression` against scikit-learn's estimator checks and its own estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from purelr.api.estimator import LogisticRegression

REASON_BY_FAILED_CHECK = {
    "check_dtype_object": "a cell that is a dict raises InputError, and not NumPy's TypeError",
    "check_supervised_y_2d": "a y with one column is accepted without a DataConversionWarning",
    "check_non_transformer_estimators_n_iter": "there is no n_iter_, since max_iter is ignored",
}


def generate_rows(class_count):
    """Return overlapping classes, with text labels, and weights of which some are 0."""
    rng = np.random.default_rng(class_count)
    X = rng.normal(size=(150, 4))
    scores = X @ rng.normal(size=(4, class_count)) / 2 + rng.gumbel(size=(150, class_count))
    return X, np.array(["9", "10", "b"])[scores.argmax(axis=1)], rng.choice([0, 1, 2.5], size=150)


@pytest.mark.filterwarnings("ignore:.*does not inherit from", "ignore:Skipping check")
def test_check_estimator_fails_only_listed_checks():
    results = check_estimator(LogisticRegression(), on_fail=None)
    failed = [result["check_name"] for result in results if result["status"] == "failed"]
    assert len(results) >= 60
    assert sorted(failed) == sorted(REASON_BY_FAILED_CHECK)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("class_count", "parameters"),
    [
        *(
            (class_count, parameters)
            for class_count in (2, 3)
            for parameters in (
                {},
                {"alpha": 0},
                {"alpha": 7, "fit_intercept": False},
                {"class_weight": "balanced"},
                {"class_weight": {"9": 3}},
            )
        ),
        (2, {"alpha": 8, "l1_ratio": 1}),
        (2, {"alpha": 8, "l1_ratio": 0.3, "class_weight": "balanced"}),
    ],
)
def test_fit_equals_converged_scikit_learn(class_count, parameters, is_weighted):
    X, y, weights = generate_rows(class_count)
    weights = weights if is_weighted else None
    solver = "saga" if "l1_ratio" in parameters else "newton-cholesky"
    parameters = {**parameters, "solver": solver, "tol": 1e-13, "max_iter": 10**5}
    expected = linear_model.LogisticRegression(**parameters, random_state=0).fit(X, y, weights)
    actual = LogisticRegression(**parameters).fit(X, y, weights)

    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), 0, 1e-8)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(actual, name)(X), getattr(expected, name)(X), 0, 1e-8)
    np.testing.assert_array_equal(actual.classes_, expected.classes_, strict=True)
    np.testing.assert_array_equal(actual.predict(X), expected.predict(X), strict=True)
    assert actual.score(X, y, weights) == pytest.approx(expected.score(X, y, weights))


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, sparse.csr_array, np.ndarray.tolist]
)
def test_containers_give_same_probabilities_as_array(convert):
    X, y, _ = generate_rows(3)
    expected = LogisticRegression().fit(X, y)
    actual = LogisticRegression().fit(convert(X), pd.Series(y, dtype="category"))
    for classifier, rows in [(actual, convert(X)), (actual, X), (expected, convert(X))]:
        probabilities = classifier.predict_proba(rows)
        assert type(probabilities) is (list if type(rows) is list else np.ndarray)
        np.testing.assert_allclose(probabilities, expected.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "roc_auc_ovr"])
@pytest.mark.parametrize("classes", [["b", "B", "a"], ["yes", "no", "yes"]])
def test_pipeline_cross_validation_matches_scikit_learn(classes, scoring):
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    y = np.array(classes)[y]

    def cross_validate(classifier):
        return cross_val_score(make_pipeline(StandardScaler(), classifier), X, y, scoring=scoring)

    expected = cross_validate(linear_model.LogisticRegression(solver="newton-cg", tol=1e-12))
    assert cross_validate(LogisticRegression()) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist])
def test_grid_search_selects_best_alpha_and_survives_pickle(convert):
    X, y = map(convert, datasets.load_wine(return_X_y=True))
    search = GridSearchCV(LogisticRegression(), {"alpha": [1e6, 1]}, cv=3, error_score="raise")
    search = pickle.loads(pickle.dumps(search.fit(X, y)))
    assert search.best_params_ == {"alpha": 1}
    assert search.score(X, y) > 0.95
    assert not hasattr(clone(search.best_estimator_), "coef_")


def test_calibration_meta_estimator_matches_scikit_learn():
    X, y, weights = generate_rows(2)
    reference = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13)
    expected = CalibratedClassifierCV(reference).fit(X, y, weights).predict_proba(X)
    actual = CalibratedClassifierCV(LogisticRegression()).fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(actual, expected, atol=1e-7)
