"""A wrong scale factor on the loss or the penalty is reported, and only where there is one."""

import math

import pytest
from conformance.check_helpers import get_first_failure
from conformance.faulty_ports import Port, compute_weighted_sum, fit_with_purelr, sigmoid

SCALABLE_OPERATIONS = ["cost", "gradient", "hessian", "descend", "softmax_cost", "softmax_gradient"]


def make_scaled_port(loss_factor=lambda w: 1, penalty_factor=lambda w: 1):
    """Return a port whose J is `loss_factor(w)` × loss + `penalty_factor(w)` × penalty."""
    return Port(
        compute_mean=lambda values, w: loss_factor(w) * compute_weighted_sum(values, w) / sum(w),
        get_l2=lambda l2, w: penalty_factor(w) * l2,
    )


def get_cause(port, operation, case_name="weights-and-penalty", **options):
    return get_first_failure(port, only=f"{operation}/{case_name}", **options).cause


@pytest.mark.parametrize(
    "operation, factors, expected_cause",
    [
        ("cost", {"loss_factor": lambda w: 0.5}, "the loss is off by a factor of 1/2"),
        ("gradient", {"penalty_factor": lambda w: -1}, "the penalty is off by a factor of −1"),
        ("descend", {"penalty_factor": len}, "the penalty is off by a factor of m"),
        ("fit", {"penalty_factor": len}, "penalty-scale: the penalty is off by a factor of m"),
    ],
)
def test_diagnosis_single_factor_is_reported(operation, factors, expected_cause):
    assert get_cause(make_scaled_port(**factors), operation) == expected_cause


def test_diagnosis_constant_factor_in_fit_has_no_unit():
    cause = get_cause(make_scaled_port(penalty_factor=lambda w: 2), "fit")
    assert cause == "penalty-scale: the penalty is off by a factor of 2"


@pytest.mark.slow
@pytest.mark.parametrize("float32", [False, True])
def test_diagnosis_two_factors_are_reported_in_every_operation(float32):
    port = make_scaled_port(loss_factor=lambda w: -1, penalty_factor=lambda w: 2 / len(w))
    expected = "the loss is off by a factor of −1, and the penalty is off by a factor of 2 × 1/m"
    for operation in SCALABLE_OPERATIONS:
        assert get_cause(port, operation, float32=float32) == expected, operation

    port = Port(get_l2=lambda l2, w: l2 / sum(w))
    for operation in ("fit", "softmax_fit"):
        assert "penalty is off by a factor of 1/W " in get_cause(port, operation)


@pytest.mark.parametrize(
    "port",
    [
        make_scaled_port(loss_factor=lambda w: len(w) / (len(w) + 1)),
        Port(get_l2=lambda l2, w: l2 * l2),
        Port(get_penalized_values=lambda b, beta: [0, *(value / len(beta) for value in beta)]),
    ],
    ids=["m + 1", "l2 squared", "divided by n"],
)
def test_diagnosis_factor_matching_one_table_is_not_reported(port):
    assert get_cause(port, "gradient") == "unknown"


def test_diagnosis_percentages_are_not_attributed_to_loss():
    port = Port(sigmoid=lambda z: 100 * sigmoid(z))
    assert get_cause(port, "predict", "plain") == "unknown"


def test_diagnosis_nan_in_confirming_case_reports_no_factor():
    def find_optimum(X, y, class_count, l2, weights):
        if l2 == 0.3:
            return [[math.nan] * 3]
        return fit_with_purelr(X, y, class_count, 2 * l2, weights)

    cause = get_cause(Port(find_optimum=find_optimum), "fit", "strong-penalty")
    assert "off by a factor" not in cause
