"""`verify` on the fits of real libraries: the causes that it diagnoses, and an entire Pipeline."""

import runpy
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, run_json
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/causes.py"))
export = runpy.run_path(str(ROOT / "examples/export/from_pipeline.py"))["export"]
BIRTHS = pd.read_csv(ROOT / "data/births.csv").dropna()
HIGH_PRECISION = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.filterwarnings("ignore")
def test_diagnosis_on_well_conditioned_table_names_every_cause():
    rng = np.random.default_rng(0)
    U = rng.normal(size=(300, 5))
    z = U @ [0.8, -0.6, 0.5, 0.9, -0.7] - 0.8
    X = np.column_stack([U[:, 0] > 0, (U[:, 1:] + 2) * [0.3, 1, 4, 9]])
    y = rng.logistic(size=300) < z
    fits = [
        *BENCHMARK["generate_default_fits"](X, y),
        *BENCHMARK["generate_other_fits"](X, y, z, rng),
    ]
    outcomes = {fit.name: BENCHMARK["evaluate_diagnosis"](X, y, fit)[1] for fit in fits}
    # These are too far from the optimum to meet any stopping criterion.
    for name in ("lbfgs, 3 iterations", "scikit-learn, saga", "3 rows lost"):
        assert outcomes.pop(name) == "unknown"
    assert outcomes == dict.fromkeys(outcomes, "right")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_diagnosis_on_benchmark_tables_has_few_errors():
    outcomes = Counter()
    for seed in range(100, 110):
        X, y, fits = BENCHMARK["generate_case"](seed)
        outcomes.update(BENCHMARK["evaluate_diagnosis"](X, y, fit)[1] for fit in fits)
    assert outcomes["false"] == 0
    assert outcomes["right"] >= 250 and outcomes["wrong guess"] <= 0.02 * outcomes["right"]


def verify_pipeline(directory, drop, options, label="low", weights=None, status=0):
    """Fit a pipeline, export it to `directory`, and return the JSON of its `verify` command."""
    X = BIRTHS[["age", "weight", "smoker", "clinic"]]
    y = BIRTHS[label]
    categorical_columns = [name for name in ("smoker", "clinic") if name != label]
    encoder = make_column_transformer(
        (StandardScaler(), ["age", "weight"]), (OneHotEncoder(drop=drop), categorical_columns)
    )
    pipeline = make_pipeline(encoder, LogisticRegression(**options))
    pipeline.fit(X, y, logisticregression__sample_weight=weights)
    _, *arguments = export(pipeline, X, y, directory / "pipeline", weights)
    return run_json(*arguments, status=status)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("drop", [None, "first"])
@pytest.mark.parametrize(
    "options, label",
    [
        (HIGH_PRECISION, "low"),
        ({**HIGH_PRECISION, "C": 0.1, "class_weight": "balanced"}, "smoker"),
        ({**HIGH_PRECISION, "alpha": 7}, "low"),
        ({**HIGH_PRECISION, "fit_intercept": False}, "low"),
        (HIGH_PRECISION, "clinic"),
        ({"solver": "saga", "l1_ratio": 0.3, "tol": 1e-12, "max_iter": 10**5}, "low"),
    ],
)
def test_verify_converged_pipeline_is_optimal(tmp_path, drop, options, label):
    assert verify_pipeline(tmp_path, drop, options, label)["verdict"] == "optimal"


def test_verify_pipeline_with_sample_and_class_weights_is_optimal(tmp_path):
    options = {**HIGH_PRECISION, "class_weight": "balanced"}
    weights = 1 + np.arange(len(BIRTHS)) % 3
    assert verify_pipeline(tmp_path, None, options, weights=weights)["verdict"] == "optimal"


@pytest.mark.parametrize("drop", [None, "first"])
def test_verify_pipeline_with_default_solver_is_not_converged(tmp_path, drop):
    result = verify_pipeline(tmp_path, drop, {}, status=1)
    assert result["causes"] == ["not-converged"] and result["max_probability_change"] < 0.01
