"""`convention="textbook"`, and the ports of learners: misnamed, incomplete or quadratic."""

import math
from types import SimpleNamespace

import pytest
from conformance.check_helpers import get_failing_report, get_first_failure
from conformance.faulty_ports import REFERENCE

from purelr import InputError, core
from purelr.conformance import time_estimate
from purelr.conformance.textbook import TEXTBOOK_FUNCTIONS
from purelr.oracle import check


def test_check_core_passes_in_every_function():
    report = check(core, convention="textbook", strict=True, only=["*/plain", "*/square"])
    assert set(report.largest) == set(TEXTBOOK_FUNCTIONS)


@pytest.mark.slow
def test_check_core_passes_every_case():
    assert check(core, convention="textbook", strict=True).passed > 1500


def test_check_core_without_convention_suggests_it():
    with pytest.raises(InputError, match="Try: convention='textbook'"):
        check(core)


@pytest.mark.parametrize("name", TEXTBOOK_FUNCTIONS)
def test_check_textbook_detects_defect_in_each_function(name):
    def call_with_shifted_theta(theta, *arguments):
        return getattr(core, name)([value + 1 for value in theta], *arguments)

    port = SimpleNamespace(**{other: getattr(core, other) for other in TEXTBOOK_FUNCTIONS})
    setattr(port, name, call_with_shifted_theta)
    (failure,) = get_failing_report(port, convention="textbook", only="*/square").failures
    assert failure.name == f"{name}/square"
    assert f"input:        {name}([" in str(failure)
    assert "convention='textbook'" in failure.rerun


def test_failure_of_textbook_gradient_is_in_units_of_log_likelihood():
    def gradient(theta, X, y):
        return [-value / len(y) for value in core.gradient(theta, X, y)]

    port = SimpleNamespace(gradient=gradient)
    failure = get_first_failure(port, convention="textbook", only="*/plain")
    request = failure.request
    X = [[1, *row] for row in request.X]
    assert failure.expected == pytest.approx(core.gradient(request.theta[0], X, request.y))
    assert failure.cause == "the loss is off by a factor of −1 × 1/m"


@pytest.mark.parametrize("name", ["grad", "gradeint", "compute_gradient", "Gradient"])
def test_check_misnamed_operation_raises_input_error(name):
    port = SimpleNamespace(cost=REFERENCE.cost, **{name: lambda X, y, b, beta: 42})
    with pytest.raises(InputError, match=f"port.{name} would not be tested.* no gradient"):
        check(port, only="*/plain")
    assert check(port, only="*/plain", require="cost").passed == 1


def test_check_misnamed_textbook_function_raises_input_error():
    port = SimpleNamespace(cost=core.cost, loss=core.loss, grad=lambda theta, X, y: 42)
    with pytest.raises(InputError, match=r"port\.grad would not"):
        check(port, convention="textbook")


def test_check_unrelated_name_with_operation_signature_warns():
    port = SimpleNamespace(cost=REFERENCE.cost, jacobian=lambda X, y, b, beta: 42, gr=math.exp)
    with pytest.warns(UserWarning, match="port.jacobian is not tested") as caught:
        check(port, only="*/plain")
    assert [warning.filename for warning in caught] == [__file__]


def test_check_missing_required_operation_fails():
    port = SimpleNamespace(cost=REFERENCE.cost, grad=lambda *_: 42)
    failure = get_first_failure(port, require=["cost", "gradient"])
    assert failure.problem == "the port lacks the required gradient. It has cost."
    with pytest.raises(InputError, match="got 'grad'"):
        check(port, require=["grad"])


@pytest.mark.parametrize("exponent, is_skipped", [(1, False), (2, True)])
def test_check_skips_wide_table_only_if_time_is_quadratic(monkeypatch, exponent, is_skipped):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(time_estimate, "perf_counter", lambda: clock.seconds)

    def predict(X, y, b, beta):
        clock.seconds += (len(beta) / 1000) ** exponent
        return REFERENCE.predict(X, y, b, beta)

    report = check(SimpleNamespace(predict=predict), only=["predict/plain", "predict/wide"])
    assert report.largest["predict"]["columns"] == (3 if is_skipped else 66_001)
    assert ("time is quadratic" in report.summary) == is_skipped
