"""The conditions of a failure name its trigger, and hold when the port is rerun."""

import math
import re
from types import SimpleNamespace

import pytest
from conformance.check_helpers import get_first_failure
from conformance.faulty_input_ports import INPUT_DEFECTS, make_port_with_reader
from conformance.faulty_ports import (
    KNOWN_DEFECTS,
    REFERENCE,
    UNKNOWN_DEFECTS,
    Port,
    make_truncating_solver,
)
from conformance.faulty_solvers import SOLVER_DEFECTS

from purelr.oracle import assert_close

PORT_DEFECTS = {**KNOWN_DEFECTS, **UNKNOWN_DEFECTS}


@pytest.mark.parametrize(
    "defect_name, table_name, expected",
    [
        ("weights ignored", "weights-and-penalty", ["passes when every weight is 1"]),
        (
            "weight 0 as 1",
            "zero-weights",
            ["passes when every weight is 1", "passes when no weight is 0"],
        ),
        ("no intercept", "plain", ["passes when the intercept is 0"]),
        ("at least one step", "steps-0", ["passes with 1 step instead of 0"]),
        ("hessian with a penalized intercept", "weights-and-penalty", ["passes with l2 = 0"]),
        ("blocks of 256", "rows-257", ["fails with 257 rows and passes with 256"]),
        ("chunks of 32", "plain", ["fails with 33 rows and passes with 32"]),
        ("column remainder", "tiles", ["fails with 9 columns and passes with 8"]),
        ("z >= 0", "boundary", ["passes when no z is 0"]),
        (
            "exp raises",
            "z=-1000",
            [
                "passes when θ is scaled so that the largest |z| is 709, and fails at 710",
                "passes when z is positive, with the same magnitude",
            ],
        ),
        (
            "int8 tables",
            "x=256",
            [
                "passes when each column is scaled to a magnitude near 1 (one has 256)",
                "passes when the values of X are not integers",
            ],
        ),
        ("one-vs-rest", "plain", []),
    ],
)
def test_conditions_name_only_the_trigger(defect_name, table_name, expected):
    defect = PORT_DEFECTS[defect_name]
    failure = get_first_failure(defect.make_port(), only=f"{defect.operation}/{table_name}")
    assert failure.conditions == tuple(expected)
    assert all(condition in str(failure) for condition in expected)


def test_conditions_name_class_count():
    port = Port(softmax=lambda z: REFERENCE.softmax(z[:8]) + [0] * len(z[8:]))
    failure = get_first_failure(port, only="softmax_predict/classes-17")
    assert failure.conditions == ("fails with 9 classes and passes with 8",)


def test_conditions_name_zeros():
    def compute_score(x, b, beta):  # The coefficients are not aligned with the non-zero values.
        return REFERENCE.compute_score([value for value in x if value], b, beta)

    failure = get_first_failure(Port(compute_score=compute_score), only="predict/patchy-real")
    assert "passes when X has no zeros" in failure.conditions


def test_conditions_of_square_table_imply_no_size_threshold():
    def predict(X, y, intercept, coefficients):
        rows = zip(*X) if len(X) == len(X[0]) else X
        return REFERENCE.predict(list(rows), y, intercept, coefficients)

    failure = get_first_failure(SimpleNamespace(predict=predict), only="predict/square")
    assert failure.conditions == (
        "fails with 5 rows, but passes with 4 and with 6",
        "fails with 5 columns, but passes with 4 and with 6",
    )


def test_conditions_name_negative_values():
    def compute_score(x, b, beta):  # The sparsity test is `value > 0` instead of `value != 0`.
        return REFERENCE.compute_score([value if value > 0 else 0 for value in x], b, beta)

    failure = get_first_failure(Port(compute_score=compute_score), only="predict/plain")
    assert failure.conditions == ("passes when X has no negative values",)


@pytest.mark.parametrize("round_weight", [math.floor, math.ceil])
def test_conditions_name_integer_weights(round_weight):
    def cost(X, y, intercept, coefficients, weights):
        counts = [round_weight(weight) for weight in weights]
        return REFERENCE.cost(X, y, intercept, coefficients, 0, counts)

    failure = get_first_failure(SimpleNamespace(cost=cost), only="cost/weights")
    assert "passes when the weights are integers" in failure.conditions


def test_score_condition_has_one_number_format():
    def predict(X, y, intercept, coefficients):
        scores = [REFERENCE.compute_score(x, intercept, coefficients) for x in X]
        if max(map(abs, scores)) > 2055:
            raise OverflowError
        return REFERENCE.predict(X, y, intercept, coefficients)

    failure = get_first_failure(SimpleNamespace(predict=predict), only="predict/z=1e+15")
    assert re.search(r" is 20\d0, and fails at 20\d0$", failure.conditions[0])


@pytest.mark.slow
def test_conditions_of_fit_name_row_count_only_if_it_matters():
    truncating = Port(find_optimum=make_truncating_solver(32))
    assert "fails with 33 rows and passes with 32" in str(
        get_first_failure(truncating, only="fit/plain")
    )
    screening = SOLVER_DEFECTS["screened at 0.1"].make_solver()
    conditions = get_first_failure(screening, only="fit/lasso-late-entry").conditions
    assert conditions == ("fails with 2 columns and passes with 1", "passes with l1 = 0")


@pytest.mark.parametrize("name", ["chunks of 32", "tiles of 32", "transposed"])
def test_row_condition_holds_for_reported_request(name):
    defect = PORT_DEFECTS[name]
    port = defect.make_port()
    failure = get_first_failure(port, only=f"{defect.operation}/70x67")
    failing_count, passing_count = map(int, re.findall(r"\d+", failure.conditions[0]))
    assert "rows" in failure.conditions[0]

    def check_rows(row_count):
        request = failure.request.select_rows(range(row_count))
        ((b, *beta),) = request.theta
        arguments = (request.X, request.y, b, beta)
        options = () if request.op == "predict" else (0, request.w)
        assert_close(request.op, getattr(port, request.op)(*arguments, *options), *arguments)

    check_rows(passing_count)
    with pytest.raises(AssertionError):
        check_rows(failing_count)


def test_stale_cache_has_cause_instead_of_conditions():
    port = make_port_with_reader(INPUT_DEFECTS["cached by the sum of y"].read_table, "cost")
    failure = get_first_failure(port, only="cost/again-*")
    assert failure.cause.startswith("state retained")
    assert failure.conditions == ()
