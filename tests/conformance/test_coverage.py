"""Correct ports must pass, defective ports must fail, and a reported cause must be correct."""

import math
from fnmatch import fnmatchcase
from functools import cache
from types import SimpleNamespace

import pytest
from conformance.check_helpers import get_failing_report, get_report
from conformance.faulty_input_ports import (
    INPUT_DEFECTS,
    make_port_with_reader,
    read_in_four_threads,
)
from conformance.faulty_ports import (
    CORRECT_VARIANTS,
    FAST_PATH_CONDITIONS,
    FIT_DEFECTS,
    KNOWN_DEFECTS,
    UNKNOWN_DEFECTS,
    Port,
    fit_with_purelr,
    make_newton_solver,
)
from conformance.faulty_solvers import CORRECT_SOLVERS, SOLVER_DEFECTS, Solver

from purelr import softmax
from purelr.conformance.error_bounds import ExpectedReply
from purelr.conformance.function_adapter import FunctionAdapter
from purelr.conformance.protocol import OPERATIONS, InvalidReplyError, ToleranceProfile
from purelr.conformance.run_plan import RunPlan
from purelr.multiprecision.correct_rounding import ExactPoint
from purelr.oracle import check
from purelr.solver.objective import Objective

slow = pytest.mark.slow

DEFAULT_PROFILE = ToleranceProfile()
FLOAT32_PROFILE = ToleranceProfile(float32=True)
# fmt: off
LARGE_CASES = [
    "*tall", "*wide", "*/*x???", "*70x67", "*200x35", "*1025x2", "*/rare-class", "*/long",
    "*257x40", "*-then-*", "*/one-odd-row", "*/late-*",
]
# fmt: on
FIT_CASES = ["*fit/*"]
# These defects are smaller than the rounding error of float32, or occur where it underflows.
UNDETECTABLE_IN_FLOAT32 = {
    "float32 z",
    "float32 data",
    "clipped p",
    "clipped z",
    "softplus linear above 20",
    "clipped curvature",
    "at most 1000 steps",
    "early stopping",
    *(name for name in UNKNOWN_DEFECTS if name.startswith("inaccurate in")),
}
# These defects need a larger table than any of the quick cases.
UNDETECTED_IN_QUICK_MODE = {
    *(f"blocks of {size}" for size in (1024, 8192)),
    *(f"chunks of {size}" for size in (1000, 2048, 4096, 10_000)),
    *(f"tiles of {size}" for size in (32, 64, 256)),
    *(
        f"only the first {size}"
        for size in ("2,048 rows", "8,192 rows", "32 columns", "128 columns")
    ),
    "softmax in chunks",
    "8-bit row index",
    "16-bit offsets",
    "16-bit column index",
    "stale gradient in tall tables",
    "l1 halved in wide tables",
    "l1 scaled by a 16-bit m",
}
PORT_DEFECTS = {**KNOWN_DEFECTS, **UNKNOWN_DEFECTS}


def mark_most_slow(names, fast_interval):
    """Return `names` as parameters, all marked slow except every `fast_interval`-th."""
    return [
        pytest.param(name, marks=() if position % fast_interval == 0 else slow)
        for position, name in enumerate(names, start=1)
    ]


@cache
def get_cases_by_name(profile, quick=False):
    return {case.name: case for case in RunPlan(profile, quick=quick).generate_cases()}


@cache
def get_expected_reply(case_name, profile, quick):
    return ExpectedReply(get_cases_by_name(profile, quick)[case_name].request, profile)


def find_failing_case(port, only, profile=DEFAULT_PROFILE, skip="", quick=False):
    """Return the name of the smallest case that matches `only` and that `port` fails, or None.

    This is faster than `check`: it stops at the first failure, and caches the expected replies.
    """
    adapter = FunctionAdapter(port, RunPlan(profile))
    cases = [
        case
        for case in get_cases_by_name(profile, quick).values()
        if fnmatchcase(case.name, only)
        and not fnmatchcase(case.name, skip)
        and case.request.required_options <= adapter.capabilities[case.request.op]
    ]
    assert cases
    for case in sorted(cases, key=lambda case: case.request.size):
        adapter.send_request(case.request)
        try:
            reply = adapter.receive_reply()
        except InvalidReplyError as error:
            assert isinstance(error.__cause__, ArithmeticError)  # Any other is a bug in the test.
            return case.name
        if get_expected_reply(case.name, profile, quick).compare_reply(reply).excess > 1:
            return case.name
    return None


def collect_failures(name):
    """Return the failures of the defect `name`, in quick mode if that must detect it."""
    defect = PORT_DEFECTS[name]
    glob = f"{defect.operation}/*"
    if name not in UNDETECTED_IN_QUICK_MODE:
        return get_failing_report(defect.make_port(), only=glob, quick=True).failures
    return get_failing_report(
        defect.make_port(), only=find_failing_case(defect.make_port(), glob)
    ).failures


@slow
def test_check_reference_port_passes_every_case():
    def fit(X, y, b, beta, l2, weights, l1):
        theta = fit_with_purelr(X, y, 2, l2, weights, l1)
        return None if theta is None else theta[0]

    report = check(Port(fit=fit), strict=True)
    assert report.passed > 4000
    assert report.skipped == 0
    assert report.untested == []
    assert report.summary.endswith("Not tested: nothing for which there is a case.")


@slow
@pytest.mark.parametrize("name", CORRECT_VARIANTS)
def test_check_correct_variant_passes(name):
    variant = CORRECT_VARIANTS[name]
    report = check(
        variant.make_port(),
        strict=variant.passes_strict,
        only=f"{variant.operation}/*",
        skip=LARGE_CASES + FIT_CASES,
    )
    assert report.passed > 150
    if not variant.passes_strict:
        report = get_report(variant.make_port(), strict=True, only=f"{variant.operation}/z=*")
        assert "tails" in str(report)


@slow
@pytest.mark.parametrize("seed, name", list(enumerate(CORRECT_SOLVERS)))
def test_check_correct_solver_passes(seed, name):
    skip = None if seed == 0 else "*/very-tall"
    report = check(Solver(**CORRECT_SOLVERS[name]), seed=seed, skip=skip)
    assert report.passed > 150
    assert "l1" not in report.untested


@slow
def test_check_correct_lasso_passes():
    assert check(Solver(), only="fit/lasso-*", skip=LARGE_CASES).passed > 25


@slow
def test_check_undamped_newton_fails_only_overshoot_cases():
    port = Port(find_optimum=make_newton_solver(max_steps=25, tolerance=1e-10))
    report = get_report(port, only="fit/*", skip=LARGE_CASES, seed=1)
    failed_names = {failure.name for failure in report.failures}
    assert failed_names == {"fit/overshoot", "fit/penalised-overshoot"}
    assert report.passed > 60


@pytest.mark.parametrize("name", mark_most_slow(KNOWN_DEFECTS, 8))
def test_check_known_defect_reports_cause(name):
    defect = KNOWN_DEFECTS[name]
    assert defect.cause
    assert defect.cause in collect_failures(name)[0].cause


@pytest.mark.parametrize("name", mark_most_slow(UNKNOWN_DEFECTS, 36))
def test_check_unknown_defect_fails_without_cause(name):
    failures = collect_failures(name)
    assert {failure.cause for failure in failures} == {"unknown"}
    assert "cause" not in str(failures[0])


@pytest.mark.parametrize("name", mark_most_slow(FIT_DEFECTS, 7))
def test_cases_detect_fit_defect(name):
    defect = FIT_DEFECTS[name]
    # Some use undamped Newton steps, which must not be the only reason that they fail.
    quick = name not in UNDETECTED_IN_QUICK_MODE
    assert find_failing_case(
        defect.make_port(), f"{defect.operation}/*", skip="*overshoot", quick=quick
    )


@pytest.mark.parametrize("name", mark_most_slow(SOLVER_DEFECTS, 15))
def test_cases_detect_solver_defect(name):
    defect = SOLVER_DEFECTS[name]
    assert find_failing_case(defect.make_solver(), f"fit/{defect.case_glob}")
    if name not in UNDETECTED_IN_QUICK_MODE:
        assert find_failing_case(defect.make_solver(), "fit/*", quick=True)


@pytest.mark.parametrize("name", mark_most_slow(INPUT_DEFECTS, 19))
def test_cases_detect_input_defect_in_each_operation(name):
    defect = INPUT_DEFECTS[name]
    for operation in defect.operations:
        port = make_port_with_reader(defect.read_table, operation)
        assert find_failing_case(port, f"{operation}/{defect.case_glob}"), operation


@slow
@pytest.mark.parametrize(
    "name", ["16-bit row index", "0/1 inferred from the first 1024 rows", "int8 in a tall fit"]
)
def test_float32_cases_detect_input_defect_in_tall_fit(name):
    defect = INPUT_DEFECTS[name]
    port = make_port_with_reader(defect.read_table, "fit")
    assert find_failing_case(port, f"fit/{defect.case_glob}", FLOAT32_PROFILE)


@slow
@pytest.mark.parametrize("operation", ["cost", "gradient", "hessian", "fit", "softmax_gradient"])
def test_float32_cases_detect_mean_of_thread_means(operation):
    port = make_port_with_reader(read_in_four_threads, operation)
    assert find_failing_case(port, f"{operation}/drifting-tall", FLOAT32_PROFILE)


@slow
@pytest.mark.parametrize(
    "operation", ["predict", "descend", "fit", "softmax_gradient", "softmax_fit"]
)
def test_check_identity_reader_passes(operation):
    assert check(make_port_with_reader(lambda X, y, w: (X, y, w), operation))


@slow
@pytest.mark.parametrize("name", sorted(PORT_DEFECTS.keys() - UNDETECTABLE_IN_FLOAT32))
def test_float32_cases_detect_port_defect(name):
    defect = PORT_DEFECTS[name]
    assert find_failing_case(defect.make_port(), f"{defect.operation}/*", FLOAT32_PROFILE)


@slow
def test_float32_cases_detect_large_solver_defects():
    stops_early = Port(has_converged=lambda gradient: max(map(abs, gradient)) < 1e-3)
    assert find_failing_case(stops_early, "descend/*", FLOAT32_PROFILE)
    implicit_penalty = Port(get_l2=lambda l2, weights: l2 or 1e-3)
    assert find_failing_case(implicit_penalty, "fit/*", FLOAT32_PROFILE)


@slow
@pytest.mark.parametrize("name", FAST_PATH_CONDITIONS)
def test_cases_cover_fast_path_for_each_operation_and_option(name):
    takes_fast_path = FAST_PATH_CONDITIONS[name]
    covered = set()
    for case in get_cases_by_name(DEFAULT_PROFILE).values():
        request = case.request
        if request.size >= 20_000:
            continue
        entries = [value for row in request.X for value in row]
        if takes_fast_path(request.X, entries):
            covered.add(frozenset({request.op, *request.required_options}))

    for operation in OPERATIONS:
        assert {operation} in covered
        if not operation.endswith(("predict", "classify")):
            assert {operation, "l2"} in covered
            assert {operation, "weights"} in covered


def prepend_ones(X):
    return [[1, *row] for row in X]


def join_theta(intercepts, coefficients):
    return [[b, *beta] for b, beta in zip(intercepts, coefficients)]


class SoftmaxPort:
    """The functions of `softmax`, whose gradient is of the summed log-likelihood."""

    def softmax_predict(self, X, y, b, beta):
        return softmax.probabilities(join_theta(b, beta), prepend_ones(X))

    def softmax_cost(self, X, y, b, beta):
        return softmax.cost(join_theta(b, beta), prepend_ones(X), y)

    def softmax_gradient(self, X, y, b, beta):
        blocks = softmax.gradient(join_theta(b, beta), prepend_ones(X), y)
        return [-value / len(y) for block in blocks for value in block]


def evaluate_objective(X, y, theta, l2, weights):
    """Return the `cost` and `gradient` that the solver's Objective computes at `theta`."""
    objective = Objective(list(zip(*X)), y, max(len(theta), 2), weights).apply_penalties(l2)
    z = objective.compute_scores(theta)
    return SimpleNamespace(cost=objective.cost(theta, z), gradient=objective.gradient(theta, z))


class ObjectivePort:
    """The objective that the solver minimizes."""

    def cost(self, X, y, b, beta, **options):
        return evaluate_objective(X, y, [[b, *beta]], **options).cost

    def gradient(self, X, y, b, beta, **options):
        return evaluate_objective(X, y, [[b, *beta]], **options).gradient[0]

    def softmax_cost(self, X, y, b, beta, **options):
        return evaluate_objective(X, y, join_theta(b, beta), **options).cost

    def softmax_gradient(self, X, y, b, beta, **options):
        return evaluate_objective(X, y, join_theta(b, beta), **options).gradient


@slow
def test_check_purelr_float_code_passes_strict_mode():
    assert check(SoftmaxPort(), strict=True, skip=LARGE_CASES).passed > 700
    assert check(ObjectivePort(), strict=True, skip=LARGE_CASES).passed > 1400


@slow
@pytest.mark.parametrize("seed, float32", [(0, False), (1, True)])
def test_cases_satisfy_protocol_invariants(seed, float32):
    profile = ToleranceProfile(float32=float32)
    cases = RunPlan(profile, seed).generate_cases()
    assert len({case.name for case in cases}) == len(cases)
    for case in cases:
        request = case.request
        assert case.note
        assert case.dimension
        assert sum(request.w) > 0
        assert min(request.w) >= 0
        assert len(request.X) == len(request.y) == len(request.w)
        assert len(request.theta[0]) == len(request.X[0]) + 1
        assert set(request.y) <= set(range(max(len(request.theta), 2)))
        assert request.is_softmax == request.op.startswith("softmax_")
        if request.op == "classify" and case.dimension == "tie":
            assert max(ExpectedReply(request, profile).bounds) < 0.5
        assert not (request.l1 and request.alpha)  # They are sent in the same field.
        assert request.required_options <= set(OPERATIONS[request.op])
    assert max(case.request.row_count for case in cases) == 100_003
    assert max(case.request.column_count for case in cases) == 66_001


@slow
@pytest.mark.parametrize("seed, float32", [(0, False), (1, True), (2, False), (3, True)])
def test_fit_cases_have_optima_and_most_lassos_have_zeros(seed, float32):
    profile = ToleranceProfile(float32=float32)
    lasso_count = 0
    sparse_optimum_count = 0
    for case in RunPlan(profile, seed).generate_cases():
        if case.request.base_operation != "fit":
            continue
        expected = ExpectedReply(case.request, profile)
        assert all(map(math.isfinite, expected.values))
        assert all(expected.values[j] == 0 for j in expected.zero_indices)
        if case.request.l1 > 0:
            lasso_count += 1
        if expected.zero_indices:
            sparse_optimum_count += 1
    assert sparse_optimum_count > lasso_count / 2


@pytest.mark.parametrize(
    "case_name",
    [
        "predict/sparse-tall",
        "cost/weighted-sparse-tall",
        "gradient/weighted-sparse-tall",
        "hessian/weighted-sparse-tall",
    ],
)
def test_expected_reply_with_merged_rows_equals_unmerged(case_name):
    request = get_cases_by_name(DEFAULT_PROFILE)[case_name].request
    point = ExactPoint(list(zip(*request.X)), request.row_count, request.theta)
    unmerged_values = {
        "predict": point.probabilities(),
        "cost": [point.cost(request.y, request.w, request.l2)],
        "gradient": point.gradient(request.y, request.w, request.l2),
        "hessian": point.hessian(request.w, request.l2),
    }
    assert len(set(request.X)) < 5
    assert ExpectedReply(request, DEFAULT_PROFILE).values == unmerged_values[request.op]
