"""`purelr.oracle.check`: its arguments, its calls to a port's functions, and its report."""

import math
from functools import partial
from operator import sub
from types import SimpleNamespace

import pytest
from conformance.check_helpers import get_failing_report, get_first_failure
from conformance.faulty_input_ports import ARGUMENT_MUTATIONS
from conformance.faulty_ports import (
    KNOWN_DEFECTS,
    REFERENCE,
    UNKNOWN_DEFECTS,
    Port,
    clip_value,
    make_loss_from_probability,
    make_transformed_solver,
    sigmoid,
    to_float32,
)
from conformance.faulty_solvers import SOLVER_DEFECTS, Solver, make_lasso_transform

from purelr import InputError
from purelr.conformance.protocol import OPERATIONS
from purelr.oracle import check

TIE_CASES = "classify/[ab]*"  # These include `all-zero` and `boundary`, where z = 0.


def compute_unweighted_gradient(X, y, intercept, coefficients):
    return REFERENCE.gradient(X, y, intercept, coefficients, l2=0, weights=[1] * len(y))


@pytest.mark.parametrize(
    "seed, seed_argument", [(0, ""), pytest.param(1, ", seed=1", marks=pytest.mark.slow)]
)
def test_failure_is_shrunk_and_has_rerun_call(seed, seed_argument):
    port = KNOWN_DEFECTS["transposed"].make_port()
    failure = get_first_failure(port, only="predict/tiles", seed=seed)
    assert failure.request.row_count == 2
    assert failure.request.column_count == 2
    assert failure.rerun == f"purelr.oracle.check(port, only='predict/tiles'{seed_argument})"
    for text in ("input:", "expected:", "got:", "times its bound"):
        assert text in str(failure)


def test_report_without_ordinary_failure_starts_with_worst():
    def loss(z, y):
        p = sigmoid(z) if y else 1 - sigmoid(z)
        return -math.log(max(p, 2**-52))

    report = get_failing_report(Port(loss=loss), only="cost/z=[18]*,y=0", skip="*..*")
    worst, smallest, *others = report.failures
    assert abs(smallest.got[0] - smallest.expected[0]) < 1e-11
    assert round(worst.got[0]) == 36
    assert worst.expected[0] > 100
    assert worst.excess >= max(failure.excess for failure in others)
    assert str(report).startswith(f"FAIL {worst.name} (largest error)")
    assert str(report).count("FAIL") == 2
    assert "rounding" not in str(report)


def test_report_with_ordinary_failure_starts_with_it():
    port = SimpleNamespace(
        predict=UNKNOWN_DEFECTS["exp raises"].make_port().predict,
        cost=Port(loss=lambda z, y: 2 * REFERENCE.loss(z, y)).cost,
    )
    report = get_failing_report(port, only="*/[pz][l=]*", skip=["*..*", "*=[2-9]*", "*=-[0-6]*"])
    assert {"cost/z=1e-09,y=0", "predict/z=-711"} <= {failure.name for failure in report.failures}
    assert report.failures[0].name == "cost/plain"
    assert "float32" not in str(report)
    assert str(report).count("FAIL cost/") == 1


def test_failure_slightly_above_bound_suggests_rounding():
    def compute_centered_scores(X, b, beta):
        means = [sum(column) / len(X) for column in zip(*X)]
        mean_score = REFERENCE.compute_score(means, b, beta)
        return [REFERENCE.compute_score(list(map(sub, row, means)), mean_score, beta) for row in X]

    port = Port(compute_scores=compute_centered_scores)
    failure = get_first_failure(port, only="predict/codes-then-real")
    assert 1 < failure.excess < 10
    assert "may be rounding from a rearranged" in failure.problem


def test_failure_matching_defect_by_coincidence_has_no_cause():
    # At z = 1000, a loss that is wrongly 0 also equals the loss of −z.
    port = Port(loss=lambda z, y: REFERENCE.loss(z, y) if abs(z) < 500 else 0)
    (failure,) = get_failing_report(port, only="cost/z=1000,y=0").failures
    assert failure.got == [0]
    assert failure.cause == "unknown"


def test_failure_with_second_defect_in_tails_has_cause():
    clipped_loss = make_loss_from_probability(lambda p: clip_value(p, 1e-15, 1))
    port = Port(loss=clipped_loss, **KNOWN_DEFECTS["weights / m"].overrides)
    assert "W/m" in get_first_failure(port, only="cost/weights").cause


def test_failure_from_exception_names_exception():
    port = SimpleNamespace(cost=lambda *_: 1 / 0)
    (failure,) = get_failing_report(port, only="cost/plain").failures
    assert "the port raised ZeroDivisionError" in failure.problem
    assert failure.cause == "unknown"

    # This port raises only when its iterator is consumed.
    failure = get_first_failure(UNKNOWN_DEFECTS["exp raises"].make_port(), only="predict/z=-711")
    assert "the port raised OverflowError" in failure.problem


@pytest.mark.slow
def test_failure_of_fit_has_cause_from_verify():
    negated = Port(find_optimum=make_transformed_solver(lambda block: [-value for value in block]))
    assert "swapped" in get_first_failure(negated, only="fit/plain").cause
    diverged = Port(find_optimum=make_transformed_solver(lambda block: [1e15, *block[1:]]))
    assert get_first_failure(diverged, only="fit/large-weights").cause == "unknown"


@pytest.mark.parametrize(
    "perturb_probability, mentions_float32",
    [
        (to_float32, True),
        (lambda p: float(f"{to_float32(p):.9g}"), True),
        (lambda p: p + 1e-9, False),
    ],
)
def test_failure_mentions_float32_only_for_float32_values(perturb_probability, mentions_float32):
    port = Port(sigmoid=lambda z: perturb_probability(sigmoid(z)))
    problem = get_first_failure(port, only="predict/plain").problem
    assert ("within the bound for float32" in problem) == mentions_float32


def test_check_skip_excludes_matching_cases():
    port = KNOWN_DEFECTS["z >= 0"].make_port()
    report = check(port, only=TIE_CASES, skip=["*/boundary", "*/all-zero"])
    assert report.skipped == 2
    assert report.passed > 0
    assert get_failing_report(port, only=TIE_CASES, skip="*/boundary").failed == 1


def test_check_only_with_list_runs_union():
    report = check(Port(), only=["cost/plain", "gradient/plain", "c?st/plain"])
    assert report.passed == 2


@pytest.mark.slow
def test_check_tolerance_overrides_default():
    port = Port(find_optimum=make_transformed_solver(lambda block: [x + 1e-3 for x in block]))
    failure = get_first_failure(port, only="fit/plain", tolerance=2e-4)
    assert "above 0.0002" in failure.problem
    assert "tolerance=0.0002" in failure.rerun
    assert check(port, only="fit/plain", tolerance=0.01, strict=True)
    assert check(Port(), only="*fit/plain", tolerance=1e-10).passed == 2


@pytest.mark.slow
def test_check_ties_sets_expected_label_at_zero():
    negative_port = Port()
    positive_port = KNOWN_DEFECTS["z >= 0"].make_port()
    assert check(positive_port, only=TIE_CASES, ties="positive").skipped == 0
    failure = get_first_failure(negative_port, only=TIE_CASES, ties="positive")
    assert "> instead of >=" in failure.cause

    assert check(positive_port, only=TIE_CASES, ties="ties-positive").skipped == 0

    positive_port.ties = "any"
    assert check(positive_port, only=TIE_CASES).skipped == 2
    assert check(negative_port, only=TIE_CASES, ties="any").skipped == 2
    wrong_threshold = UNKNOWN_DEFECTS["z > -0.001"].make_port()
    assert get_failing_report(wrong_threshold, only="classify/z=*", ties="any").failed


def test_check_softmax_fit_accepts_any_baseline():
    def softmax_fit(X, y, b, beta):
        theta = REFERENCE.softmax_fit(X, y, b, beta, l2=0, weights=[1] * len(y))
        return [list(map(sub, block, theta[-1])) for block in theta]

    assert check(SimpleNamespace(softmax_fit=softmax_fit), only="softmax_fit/plain")


def test_check_hessian_with_other_signature_is_ignored():
    port = SimpleNamespace(predict=REFERENCE.predict, hessian=lambda X, theta: None)
    assert check(port, only="*/plain").passed == 1


@pytest.mark.parametrize(
    "reply", [float("nan"), None, "0.5", ["0.5"], [], [[0.5]], [0.5, 0.5], object()]
)
def test_check_malformed_reply_fails(reply):
    port = SimpleNamespace(cost=lambda *_: reply)
    assert get_failing_report(port, only="cost/all-zero").passed == 0


@pytest.mark.parametrize(
    "port, options",
    [
        (object(), {}),
        (Port(), {"only": "nothing"}),
        (Port(), {"only": ["cost/plain", "nothing"]}),
        (Port(), {"convention": "numpy"}),
        (Port(), {"label": "y"}),
        (Port(), {"timeout": 0}),
        (Port(), {"skip": "*"}),
        (SimpleNamespace(cost=len), {"only": "fit/*"}),
        (Port(), {"ties": "up"}),
        (Port(), {"tolerance": 0}),
        (Port(), {"tolerance": math.nan}),
    ],
)
def test_check_invalid_arguments_or_no_cases_raises_input_error(port, options):
    with pytest.raises(InputError):
        check(port, **options)


@pytest.mark.parametrize("mutate_arguments", ARGUMENT_MUTATIONS)
def test_check_modified_argument_fails(mutate_arguments):
    def gradient(X, y, b, beta, l2, weights):
        correct_gradient = REFERENCE.gradient(X, y, b, beta, l2, weights)
        mutate_arguments(X, y, b, beta, weights)
        return correct_gradient

    failure = get_first_failure(SimpleNamespace(gradient=gradient), only="gradient/plain")
    assert f"modified its caller's {ARGUMENT_MUTATIONS[mutate_arguments]};" in failure.problem


def test_check_in_place_descent_fails():
    def descend(X, y, b, beta, alpha, steps):
        theta = REFERENCE.descend(
            X, y, b, beta, l2=0, weights=[1] * len(y), alpha=alpha, steps=steps
        )
        beta[:] = theta[1:]
        return theta

    failure = get_first_failure(SimpleNamespace(descend=descend), only="descend/plain")
    assert "modified its caller's coefficients" in failure.problem


@pytest.mark.parametrize(
    "gradient, unknown, missing",
    [
        (
            lambda X, y, b, beta, lam=0, sample_weight=None: 0,
            "lam and sample_weight",
            "l2 or weights",
        ),
        (lambda X, y, b, beta, l2, w=None: 0, "w", "weights"),
        (lambda X, y, b, beta, weights, alpha=0: 0, "alpha", "l2"),
        (lambda *arguments, C: 0, "C", "l2 or weights"),
    ],
)
def test_check_unknown_keyword_with_missing_option_raises_input_error(gradient, unknown, missing):
    message = f"gradient accepts {unknown}, .* not {missing}, .* are l2 and weights, l1 for fit"
    with pytest.raises(InputError, match=message):
        check(SimpleNamespace(gradient=gradient))


@pytest.mark.parametrize(
    "functions",
    [
        {"gradient": lambda *args, l2, weights, verbose=False: Port().gradient(*args, l2, weights)},
        {"gradient": partial(lambda *args, lam: compute_unweighted_gradient(*args), lam=0)},
        {"gradient": lambda *args, alpha=0, steps=0, l1=0: compute_unweighted_gradient(*args)},
        {"classify": lambda *args, threshold=0.5: REFERENCE.classify(*args)},
    ],
)
def test_check_harmless_extra_keyword_is_accepted(functions):
    assert check(SimpleNamespace(**functions), only="*/plain").passed == 1


def test_report_ends_with_coverage_summary():
    port = SimpleNamespace(cost=REFERENCE.cost, gradient=compute_unweighted_gradient)
    report = check(port, only="*/p[el]*", skip="*/penalised-*")
    missing_operations = [op for op in OPERATIONS if op not in ("cost", "gradient")]
    assert report.untested == [*missing_operations, "l2", "weights", "l1"]

    tested, untested, largest = str(report).splitlines()[-3:]
    assert tested == "Tested: cost, with l2; gradient."
    assert untested.startswith(
        "Not tested: operations and options that the port does not declare; "
    )
    assert "of the port's cases, which you excluded" in untested
    assert "strict mode" in untested
    assert largest == "Largest table: 50x3. To test a larger one, add shapes=[(m, n)]."
    assert "strict mode" not in check(port, strict=True, only="*/plain").summary

    failing_report = get_failing_report(SimpleNamespace(cost=lambda *_: 0), only="cost/plain")
    assert failing_report.summary in str(failing_report)
    assert "Tested: cost.\n" in failing_report.summary


def test_check_lasso_requires_explicit_l1_parameter():
    def fit(X, y, b, beta, **keywords):
        return REFERENCE.fit(X, y, b, beta, **keywords)

    report = check(SimpleNamespace(fit=fit), only="fit/*plain", skip="*/again-*")
    assert report.passed == 1
    assert report.untested[-2:] == ["softmax_fit", "l1"]

    report = check(Solver(), only="fit/*plain", skip="*/again-*")
    assert report.passed == 2
    assert report.untested[-1] == "softmax_fit"


@pytest.mark.slow
@pytest.mark.parametrize(
    "defect_name, case_glob, expected_cause",
    [
        ("l1 halved", "lasso-plain", "l1"),
        ("l1 on the intercept", "lasso-plain", "penalised-intercept"),
        ("smoothed by 0.0001", "lasso-0.1", "unknown"),
        # Balanced class weights also give θ = 0, but would affect other tables too.
        ("no intercept if all coefficients are 0", "lasso-[15][.0]*", "unknown"),
    ],
)
def test_failure_of_lasso_has_correct_cause_or_none(defect_name, case_glob, expected_cause):
    failure = get_first_failure(SOLVER_DEFECTS[defect_name].make_solver(), only=f"fit/{case_glob}")
    assert failure.cause.split(":")[0] == expected_cause


def test_check_lasso_requires_exact_zeros():
    solver = SOLVER_DEFECTS["zeros left at 1e-300"].make_solver()
    failure = get_first_failure(solver, only="fit/lasso-50")
    assert failure.problem == "lasso coefficient 1: expected exactly 0, got 1e-300"
    negative_zeros = Solver(finalize_theta=make_lasso_transform(lambda value: value or -0.0))
    assert check(negative_zeros, only="fit/lasso-50")
