"""The library failures that docs/reference/ports.md lists, each reproduced with and without
`check`.
"""

import importlib
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import ROOT, run_json
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import purelr

ADAPTER_DIRECTORY = ROOT / "examples/libraries"
# Equal weights on these rows do not change the optimum.
X = [[0], [1], [2], [3]]
Y = [0, 1, 0, 1]
OPTIMUM = pytest.approx([-1.362276, 0.908184], abs=1e-5)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def load_adapter(monkeypatch):
    monkeypatch.syspath_prepend(ADAPTER_DIRECTORY)
    return importlib.import_module


def collect_failures(port, **options):
    with pytest.raises(purelr.oracle.PortFailed) as exception_info:
        purelr.oracle.check(port, **options)
    return {failure.name: failure for failure in exception_info.value.report.failures}


def get_operations(names):
    return {name.split("/")[0] for name in names}


def test_scipy_passes_except_strict_log_softmax(load_adapter):
    port = load_adapter("scipy_port")
    assert purelr.oracle.check(port, strict=True).passed > 1500
    assert purelr.oracle.check(port.log_softmax)
    assert collect_failures(port.log_softmax, strict=True)["softmax_cost/z=40,y=1"].got == [0]
    assert special.log_softmax([0, 40])[1] == 0 > special.log_expit(40)


def test_scikit_learn_fails_only_on_clipped_cost(load_adapter):
    port = load_adapter("sklearn_port")
    failures = collect_failures(port)
    assert get_operations(failures) == {"cost"}
    assert failures["cost/z=105,y=0"].got == [pytest.approx(36.04, abs=0.01)]
    assert log_loss([0], [special.expit(105)], labels=[0, 1]) == -math.log(2**-52)
    assert purelr.oracle.check(port.lbfgs).passed > 190


def test_saga_fails_on_badly_scaled_data(load_adapter):
    failures = collect_failures(load_adapter("sklearn_port").saga, skip="*tall")
    assert {"fit/coefficients-1200", "fit/mixed-scale", "fit/outlier-100"} <= failures.keys()
    assert not {"fit/heavy-rows", "fit/large-weights"} & failures.keys()

    def fit_saga(rows, weight=1):
        model = LogisticRegression(alpha=0, solver="saga", tol=1e-10, max_iter=10_000)
        model.set_params(random_state=0).fit(rows, Y, [weight] * 4)
        return [*model.intercept_, *model.coef_[0]]

    assert fit_saga(X) == OPTIMUM and fit_saga(X, 1000) == OPTIMUM
    assert abs(fit_saga([[1e4 * x] for (x,) in X])[0]) < 0.01  # The optimum's is still −1.36.


def test_statsmodels_fails_on_overflow_and_overshoot(load_adapter):
    failures = collect_failures(load_adapter("statsmodels_port"))
    assert get_operations(failures) == {"cost", "fit", "softmax_fit"}
    assert {name for name in failures if name.startswith("fit/")} == {"fit/overshoot"}
    request = failures["fit/overshoot"].request
    with pytest.raises(np.linalg.LinAlgError):
        sm.Logit(np.array(request.y), sm.add_constant(np.array(request.X))).fit(disp=False)
    assert failures["cost/z=711,y=0"].got == [math.inf] and "cost/z=700,y=0" not in failures
    assert sm.Logit(np.array([0]), [[710.0]]).loglike([1.0]) == -math.inf
    request = failures["softmax_fit/outlier-10000"].request
    fitted = sm.MNLogit(np.array(request.y), sm.add_constant(np.array(request.X))).fit(disp=False)
    assert np.isnan(fitted.params).all() and fitted.mle_retvals["converged"]


def test_r_glm_fails_on_clipping_and_large_weights():
    report = run_json("check", "--", "Rscript", ADAPTER_DIRECTORY / "glm_port.R", status=1)
    failures = {failure["name"]: failure for failure in report["failures"]}
    assert failures["predict/z=-30.2"]["got"] == [pytest.approx(2**-52, rel=1e-15, abs=0)]
    assert failures["cost/z=105,y=0"]["got"] == [pytest.approx(36.04, abs=0.01)]
    fits = {name for name in failures if name.startswith("fit/")}
    large_counts = {"fit/heavy-rows", "fit/grouped-counts", "fit/small-group"}
    assert large_counts <= fits <= {*large_counts, "fit/large-weights"}

    def fit_glm(arguments):
        code = f"f <- glm(c(0, 1, 0, 1) ~ I(0:3), binomial, {arguments})"
        code += "; cat(f$converged + 0, coef(f))"
        process = subprocess.run(
            ["Rscript", "-e", code], capture_output=True, text=True, check=True
        )
        return list(map(float, process.stdout.split()))

    converged, *coefficients = fit_glm("weights = rep(1000, 4)")
    assert converged and min(map(abs, coefficients)) > 1e10
    assert fit_glm("weights = rep(1000, 4), start = c(0, 0)")[1:] == OPTIMUM


def test_glmnet_passes_lasso_cases():
    arguments = ["--only", "fit/lasso-*", "--", "Rscript", ADAPTER_DIRECTORY / "glmnet_port.R"]
    assert run_json("check", *arguments)["passed"] > 30


def test_liblinear_fails_on_penalized_intercept(load_adapter):
    port = load_adapter("liblinear_port")
    failures = list(collect_failures(port).values())
    assert all(failure.request.l2 for failure in failures)
    assert failures[0].cause.startswith("penalised-intercept")
    assert purelr.oracle.check(port.large_bias).passed > 60
    # It gives the optimum of a model with no intercept, whose first column is all ones.
    assert purelr.verify([[1, *x] for x in X], Y, None, port.fit(X, Y, 0, [0], 0.1), l2=0.1)


def test_runner_script_reports_failure():
    command = [
        sys.executable,
        ADAPTER_DIRECTORY / "run.py",
        "sklearn_port",
        "--only",
        "cost/z=105,*",
    ]
    process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert process.returncode == 1 and "1 passed, 1 failed, 0 skipped\n" in process.stdout
