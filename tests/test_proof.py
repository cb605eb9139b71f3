"""Tests of proof.py alone, on certificates that are small enough to compute by hand.

tools/mutate_proof.py changes each comparison and constant in proof.py, and expects a failure here.
"""

import decimal
import json
import math
import shutil
import subprocess
import sys
from decimal import Decimal, localcontext
from fractions import Fraction

import pytest

from purelr import proof

LOG_3 = "1.0986122886681096913952452369225257046474905578227"
CURVATURE_BOUNDS = [Decimal("0.125")] * 2  # The "floor" of `make_certificate`.


def make_certificate(witness=(), **changes):
    """Return a valid two-class certificate, updated with `witness` and `changes`.

    Three rows in four agree with x = ±1, so the optimum is b = 0, β = log 3, and H = 3/16·I.
    """
    return {
        "claim": "optimal",
        "tolerance": 1e-6,
        "coefficients": [[0, math.log(3)]],
        "l2": 0,
        "l1": 0,
        "standardize": False,
        "classes": 2,
        "terms": 1,
        "intercept": True,
        "y": [1, 0, 0, 1],
        "weights": [3, 1, 3, 1],
        "offsets": None,
        "rows": [[1], [1], [-1], [-1]],
        "row_terms": None,
        "certificate": {
            "digits": 40,
            "theta": [["0", LOG_3]],
            "rows": [0, 1, 2, 3],
            "floor": ["0.125"] * 2,
            **dict(witness),
        },
        **changes,
    }


def make_three_class_certificate(witness=(), **changes):
    """Return a valid three-class certificate, updated with `witness` and `changes`.

    Each class occurs at x = 1 and at x = −1, so θ = 0 is the optimum, and every p is ⅓.
    """
    zeros = [[0, 0]] * 3
    default_witness = {"theta": zeros, "rows": list(range(6)), "floor": ["0.1"] * 2}
    defaults = {
        "classes": 3,
        "coefficients": zeros,
        "rows": [[1]] * 3 + [[-1]] * 3,
        "y": [0, 1, 2] * 2,
        "weights": None,
    }
    return make_certificate(default_witness | dict(witness), **(defaults | changes))


def prove_claim(certificate):
    return proof.check_certificate(certificate).claim


def assert_rejected(certificate, message_pattern):
    with pytest.raises(proof.ProofError, match=message_pattern):
        proof.check_certificate(certificate)


def approx_decimal(expected, rel=1e-12):
    return pytest.approx(Decimal(expected), rel=Decimal(rel), abs=Decimal(0))


def call_at_witness(certificate, function, *arguments):
    """Return `function(point, *arguments)` at the θ̂ and the precision of `certificate`."""
    witness = certificate["certificate"]
    with localcontext(proof.make_context(witness["digits"])):
        problem = proof.Problem(certificate)
        point = proof.Point(problem, problem.parse_theta(witness["theta"]))
        return function(point, *arguments)


def compute_radius(point, curvature_bounds):
    summary = proof.summarize_rows(point, curvature_bounds, point.theta)
    return proof.compute_radius(point, summary, curvature_bounds)


def compute_error_bound(point, witness):
    error_bound, _ = proof.prove_optimum(point, witness, point.theta)
    return error_bound


def summarize_rows(point, coefficients):
    return proof.summarize_rows(point, [Decimal(1)] * len(point.l2), coefficients)


def compute_distance(point, coefficients):
    score_part = summarize_rows(point, coefficients).score_distance
    return proof.compute_distance(point, coefficients, score_part)


def sigmoid(z):
    return 1 / (1 + math.exp(-z))


# An optimum


def test_check_certificate_with_valid_witness_returns_claim_distance_and_error():
    claim, distance, error, _ = proof.check_certificate(make_certificate())
    assert claim == "optimal"
    assert distance == approx_decimal(Decimal(math.log(3)) / Decimal(LOG_3) - 1, 1e-9)
    # The gradient is 0 apart from rounding. R = 2·√(2/0.125) = 8, and ν = 2·slack·R.
    assert error == approx_decimal((2 * 2 * 8 * 8 + 1) * 1e-28, 1e-9)
    assert prove_claim(make_certificate(coefficients=[[0, 1.1]])) == "not-optimal"
    assert prove_claim(make_three_class_certificate()) == "optimal"


@pytest.mark.parametrize("beta", [1.1, 1.13, 1.2])
def test_error_bound_matches_theorem_and_exceeds_true_error(beta):
    certificate = make_certificate({"theta": [[0, beta]]})
    nu = (sigmoid(beta) - 0.75) / math.sqrt(0.125)
    radius, rate_range = call_at_witness(certificate, compute_radius, CURVATURE_BOUNDS)
    assert radius == approx_decimal(2 * nu, 1e-9)
    assert rate_range == approx_decimal(8)
    bound = call_at_witness(certificate, compute_error_bound, certificate["certificate"])
    assert bound == approx_decimal(16 * nu, 1e-9)
    assert 16 * nu > beta - math.log(3)


def test_radius_requires_r_times_nu_of_at_most_one_half():
    def make_with_product(r_times_nu):
        p = 0.75 + r_times_nu / 8 * math.sqrt(0.125)
        return make_certificate({"theta": [[0, math.log(p / (1 - p))]]}, coefficients=[[90, 90]])

    radius, _ = call_at_witness(make_with_product(0.4999), compute_radius, CURVATURE_BOUNDS)
    assert radius == approx_decimal(0.4999 / 4, 1e-9)
    assert_rejected(make_with_product(0.5001), "not near enough to an optimum: R·ν = 0.500")


@pytest.mark.parametrize("beta", [5, 50, 500])
def test_separated_rows_with_tiny_gradient_are_rejected(beta):
    curvature_bound = Decimal(-beta).exp() * Decimal("0.98")
    witness = {"theta": [[0, beta]], "floor": [str(curvature_bound)] * 2}
    assert_rejected(make_certificate(witness, y=[1, 1, 0, 0], weights=None), "not near enough")


def test_radius_and_distance_error_include_slack():
    slack = Decimal("1e-8")  # At 20 digits, the slack is large enough to measure.
    certificate = make_certificate({"digits": 20, "theta": [[0, "1.1"]]}, coefficients=[[0, 4.4]])
    gradient_norm = Decimal((sigmoid(1.1) - 0.75) * math.sqrt(8))
    expected_rate_range = 8 * (1 + slack)
    nu = gradient_norm * (1 + slack) + slack * 2 * expected_rate_range

    radius, rate_range = call_at_witness(certificate, compute_radius, CURVATURE_BOUNDS)
    assert radius == approx_decimal(2 * nu)
    assert rate_range == approx_decimal(expected_rate_range)

    verdict = proof.check_certificate(certificate)
    assert verdict.distance == approx_decimal(3)
    assert verdict.error == approx_decimal((2 * nu * expected_rate_range + slack) * 4 * (1 + slack))


def test_witness_with_too_few_digits_is_rejected():
    assert_rejected(make_certificate({"digits": 19}), "20 digits")


def test_gradient_that_vanishes_by_rounding_is_rejected():
    """The summands of the last two rows cancel, and at 40 digits they absorb the others."""
    witness = {"theta": [[0, 0]], "floor": ["0.01"] * 2, "rows": [0, 1]}
    rows = [[1], [-1], [1e60], [1e60]]
    certificate = make_certificate(witness, rows=rows, y=[1, 0, 1, 0], weights=None)
    assert_rejected(certificate, "not near enough")


@pytest.mark.parametrize(
    "make, min_eigenvalue, unknown_count, diagonal_ratio",
    [
        (make_certificate, Decimal(3) / 16, 2, 1),
        # With three classes, the diagonal is twice the smallest eigenvalue.
        (make_three_class_certificate, Decimal(1) / 9, 4, 2),
    ],
)
def test_curvature_bounds_must_be_below_hessian_by_slack(
    make, min_eigenvalue, unknown_count, diagonal_ratio
):
    def make_witness(margin_multiple):
        with localcontext(proof.make_context(40)):
            margin = Decimal("1e-8") * unknown_count * diagonal_ratio
            curvature_bound = min_eigenvalue * (1 - Decimal(margin_multiple) * margin)
        return {"digits": 20, "floor": [str(curvature_bound)] * 2}

    assert prove_claim(make(make_witness("1.1"), tolerance=0.01)) == "optimal"
    assert_rejected(make(make_witness("0.9")), "not above")


def test_curvature_bounds_for_correlated_terms_are_accepted_up_to_min_eigenvalue():
    """At θ = 0, H = Xᵀ·X/16 for these four rows. Bisection finds its smallest eigenvalue."""
    rows = [[2, 3], [5, 7], [-3, 2], [4, -5]]
    X = [[1, *row] for row in rows]
    H = [[Fraction(sum(x[j] * x[k] for x in X), 16) for k in range(3)] for j in range(3)]

    def is_positive_definite(shift):
        """Apply Sylvester's criterion to H − `shift`·I."""
        h00, h11, h22 = (H[j][j] - shift for j in range(3))
        h01, h02, h12 = H[0][1], H[0][2], H[1][2]
        minor = h00 * h11 - h01 * h01
        determinant = minor * h22 + 2 * h01 * h02 * h12 - h00 * h12 * h12 - h11 * h02 * h02
        return min(h00, minor, determinant) > 0

    min_eigenvalue = Fraction(0)
    for k in range(40):
        candidate = min_eigenvalue + Fraction(1, 2**k)
        if is_positive_definite(candidate):
            min_eigenvalue = candidate

    certificate = make_certificate({"theta": [[0, 0, 0]]}, terms=2, rows=rows, weights=None)
    valid_bounds = [Decimal(float(min_eigenvalue) * 0.999999)] * 3
    invalid_bounds = [Decimal(float(min_eigenvalue) * 1.000001)] * 3
    call_at_witness(certificate, proof.check_curvature_bounds, range(4), valid_bounds)
    with pytest.raises(proof.ProofError):
        call_at_witness(certificate, proof.check_curvature_bounds, range(4), invalid_bounds)


@pytest.mark.parametrize(
    "witness, message",
    [
        ({"rows": [0, 1]}, "not above"),
        ({"rows": []}, "not above"),
        ({"rows": [0, 2, 0, 2], "floor": ["0.15"] * 2}, "not above"),
        ({"rows": [0, 2, -1, -3, 4], "floor": ["0.15"] * 2}, "not above"),
        ({"floor": ["0.125", "-1"]}, "malformed"),
        ({"floor": ["0.125"]}, "malformed"),
        ({"floor": ["0.125", "0"]}, "term 1"),
        ({"floor": ["0", "0.125"]}, "term 0"),
        ({"theta": [["0", "2"]], "floor": ["0.1"] * 2}, "not near"),
        ({"theta": [["0"]]}, "shape"),
        ({"theta": [["0", "0"], ["0", LOG_3]]}, "shape"),
        ({"theta": [["0", "Infinity"]]}, "not finite"),
    ],
)
def test_altered_witness_is_rejected(witness, message):
    assert_rejected(make_certificate(witness), message)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"y": [1, 1, 0, 1]}, "not near"),
        ({"rows": [[2], [2], [-2], [-2]], "witness": {"floor": [0.01] * 2}}, "not near"),
        ({"weights": None}, "not near"),
        ({"offsets": [0.5] * 4}, "not near"),
        ({"l2": 0.5}, "not near"),
        ({"l1": 0.2}, "not near"),
        ({"y": [1, 0, 0]}, "lengths"),
        ({"weights": [3, 1, 3]}, "lengths"),
        ({"offsets": [0]}, "lengths"),
        ({"row_terms": [[1]]}, "lengths"),
        ({"y": [1, 0, 0, 2]}, "not a class"),
        ({"y": [1, 0, 0, -1]}, "not a class"),
        ({"weights": [3, 1, 3, 0]}, "not positive"),
        ({"tolerance": 0}, "between 0 and 1"),
        ({"tolerance": 1}, "between 0 and 1"),
        ({"tolerance": math.nan}, "between 0 and 1"),
        ({"penalty_scales": [1, 1]}, "wrong length"),
        ({"penalty_scales": [0]}, "not positive"),
        ({"penalty_scales": [math.inf]}, "not positive"),
        ({"penalty_scales": [2], "standardize": True}, "excludes"),
        ({"l2": -1e-300}, "negative"),
        ({"l1": -1e-300}, "negative"),
        ({"rows": [[1], [1], [-1], [-1, 0]]}, "wrong length"),
        ({"rows": [[1], [1], [-1], [math.nan]]}, "not finite"),
        ({"row_terms": [[1], [1], [1], [0]]}, "row_terms"),
        ({"row_terms": [[1], [1], [1], [2]]}, "row_terms"),
        ({"row_terms": [[1], [1], [1], [1, 1]], "rows": [[1], [1], [-1], [-1, 0]]}, "row_terms"),
        ({"intercept": False, "coefficients": [[1, 0]]}, "no intercept, but θ begins with 1"),
    ],
)
def test_altered_data_is_rejected(changes, message):
    assert_rejected(make_certificate(**changes), message)


def test_sparse_rows_that_list_every_term_equal_dense_rows():
    sparse_verdict = proof.check_certificate(make_certificate(row_terms=[[1]] * 4))
    assert sparse_verdict == proof.check_certificate(make_certificate())


def test_l1_or_offsets_with_three_classes_are_rejected():
    assert_rejected(make_three_class_certificate(l1=0.1), "two classes")
    assert_rejected(make_three_class_certificate(offsets=[1] * 6), "two classes")


def test_sparse_rows_with_offsets_and_no_intercept_are_proved():
    beta = proof.EXACT.subtract(Decimal(LOG_3), 1)
    certificate = make_certificate(
        {"theta": [[0, 0, str(beta)]], "floor": [0, 0, 0.1], "digits": 60},
        terms=2,
        rows=[[1], [1], [-1], [-1], []],
        row_terms=[[2], [2], [2], [2], []],
        y=[1, 0, 0, 1, 1],
        weights=[0.75, 0.25, 0.75, 0.25, 0.001],
        offsets=[1, 1, -1, -1, 0],
        l1=1e-30,
        intercept=False,
    )
    assert prove_claim({**certificate, "coefficients": [[0, 0, math.log(3) - 1]]}) == "optimal"
    verdict = proof.check_certificate({**certificate, "coefficients": [[0, 0, math.log(3)]]})
    assert verdict.distance == approx_decimal(1 / math.log(3))


@pytest.mark.parametrize("sign, claim", [(1, "optimal"), (-1, "not-optimal")])
def test_verdict_requires_tolerance_outside_error_interval(sign, claim):
    certificate = make_certificate({"theta": [[0, "1.0986"]]}, coefficients=[[0.01, 1.0986]])
    _, distance, error, _ = proof.check_certificate(certificate)
    outside = float(distance) + sign * 1.001 * float(error)
    inside = float(distance) + sign * 0.999 * float(error)
    assert prove_claim({**certificate, "tolerance": outside}) == claim
    assert_rejected({**certificate, "tolerance": inside}, "too near")


STANDARDIZED_ROWS = {"standardize": True, "rows": [[9], [9], [3], [3]]}
STANDARDIZED_CONSTANT_ROWS = {"standardize": True, "rows": [[9]] * 4}


@pytest.mark.parametrize(
    "make, theta, coefficients, changes, expected",
    [
        (make_certificate, [[0, 0.5]], [[0.25, 0.5]], {}, 0.25),
        (make_certificate, [[0, 4]], [[1, 4]], {}, 0.25),
        (make_certificate, [[0, 4]], [[0, 7]], {"l2": 16}, 12),
        (make_certificate, [[0, 4]], [[1, 4]], {"l2": 16, "l1": 16}, 0.25),
        (make_certificate, [[0, 4]], [[0, 1]], {"l1": 5}, 15),
        (make_certificate, [[0, 4]], [[0, 1]], {"l1": 5, **STANDARDIZED_ROWS}, 45),
        (make_certificate, [[0, 4]], [[0, 1]], {"l2": 4, **STANDARDIZED_ROWS}, 18),
        (make_certificate, [[0, 4]], [[0, 1]], {"l2": 4, **STANDARDIZED_CONSTANT_ROWS}, 6),
        (make_certificate, [[0, 4]], [[0, 1]], {"l2": 4, "penalty_scales": [3]}, 18),
        (make_certificate, [[0, 4]], [[0, 1]], {"l1": 8, "penalty_scales": [0.5]}, 12),
        (make_three_class_certificate, [[0, 0]] * 3, [[7, 5], [7, 5], [7.75, 5]], {}, 0.5),
        (make_three_class_certificate, [[0, 0], [0, 0], [6, 0]], [[0, 0], [3, 0], [6, 0]], {}, 1),
        (make_three_class_certificate, [[0, 0]] * 3, [[0, 5]] * 3, {"l2": 3}, 15),
    ],
)
def test_distance_matches_hand_computed_value(make, theta, coefficients, changes, expected):
    certificate = make({"theta": theta}, **changes)
    model_theta = proof.Problem(certificate).parse_theta(coefficients)
    distance = call_at_witness(certificate, compute_distance, model_theta)
    assert distance == approx_decimal(expected)


def test_scores_with_cancelling_terms_are_exact():
    problem = proof.Problem(make_certificate(terms=3, rows=[[1e300, 1e-300, -1e300]] * 4))
    scores = proof.compute_scores(problem.parse_row(0), problem.parse_theta([[0, 1, 1, 1]]))
    assert scores == [0, Decimal.from_float(1e-300)]


# L2


def derive_bounds(certificate):
    """Return the curvature bounds that `prove_optimum` passes to `compute_radius`."""
    with pytest.MonkeyPatch.context() as patch:
        calls = []
        patch.setattr(proof, "compute_radius", lambda *arguments: calls.append(arguments) or (0, 0))
        call_at_witness(certificate, compute_error_bound, {})
    [(_, _, curvature_bounds)] = calls
    return curvature_bounds


def test_curvature_bounds_from_l2_match_formula():
    # Q = 1/0.5. For two classes c = (3/8)·¼, and for three c = (1/6)·(1/9).
    two_classes = make_certificate({"theta": [[0, 0]]}, l2=0.5)
    three_classes = make_three_class_certificate(l2=0.5)
    assert derive_bounds(two_classes) == [approx_decimal(1 / (2 * (32 / 3 + 4)) / 4), 0.25]
    assert derive_bounds(three_classes) == [approx_decimal(1 / (2 * (54 + 4)) / 6), 0.25]
    assert derive_bounds({**two_classes, "intercept": False}) == [0, 0.25]

    theta = [[0, 0], [str(-Decimal(LOG_3)), 0], [0, 0]]  # p = (3, 1, 3)/7
    unbalanced = make_three_class_certificate({"theta": theta}, l2=0.5)
    assert derive_bounds(unbalanced)[0] == approx_decimal(1 / (2 * (6 * 49 / 3 + 4)) / 6)


def test_curvature_bounds_from_l2_use_longest_row_and_each_pair_with_class_0():
    theta = [[str(-Decimal(LOG_3)), 0], [0, 0], [0, 0]]  # p = (1, 3, 3)/7
    certificate = make_three_class_certificate({"theta": theta}, l2=0.5, rows=[[3]] + [[1]] * 5)
    assert derive_bounds(certificate)[0] == approx_decimal(1 / (2 * (6 * 49 / 3 + 36)) / 6)


def test_gradient_with_l2_covers_every_class_that_has_coefficients():
    def get_gradient_classes(point):
        return list(summarize_rows(point, point.theta).gradient)

    three_classes = make_three_class_certificate(l2=0.5)
    assert prove_claim(three_classes) == "optimal"
    assert_rejected(make_three_class_certificate({"theta": [[0, 0.1]] * 3}, l2=0.5), "not near")
    assert call_at_witness(three_classes, get_gradient_classes) == [0, 1, 2]
    assert call_at_witness(make_certificate(l2=0.5), get_gradient_classes) == [1]


@pytest.mark.parametrize("l1, expected_ratio", [(0, 1), (14, 7)])
def test_error_bound_covers_l2_and_l1_parts_of_distance(l1, expected_ratio):
    """Every x is 0, so R and the score part are 0."""
    certificate = make_certificate(
        {"theta": [[0, 1]]}, rows=[[0]] * 4, offsets=[0] * 4, intercept=False, l2=8, l1=l1
    )
    radius, _ = call_at_witness(certificate, compute_radius, derive_bounds(certificate))
    assert call_at_witness(certificate, compute_error_bound, {}) / radius == expected_ratio


# L1


def make_fixed_term_certificate(l1, intercept=0, **witness):
    """Return a certificate that fixes term 1 at β = 0, where its derivative is −¼."""
    witness = {"theta": [[intercept, 0]], "floor": ["0.125", 0], **witness}
    return make_certificate(witness, l1=l1, coefficients=[[0, 0]])


def test_fixed_term_must_be_zero_with_derivative_below_l1():
    assert prove_claim(make_fixed_term_certificate(0.2501)) == "optimal"
    assert_rejected(make_fixed_term_certificate(0.25), "term 1")
    assert prove_claim(make_fixed_term_certificate(0.25, floor=["0.125"] * 2)) == "optimal"
    assert_rejected(make_fixed_term_certificate(0.5, theta=[[0, "1e-9"]]), "term 1")


def test_fixed_term_limit_includes_derivative_change_to_optimum():
    # The change is R·radius, with R = 2·√8 and radius = 2·√8·(the intercept's derivative).
    max_score_change = 32 * (sigmoid(0.001) - 0.5)

    def make_with_margin(multiple):
        l1 = 1 + 4 * max_score_change * multiple
        certificate = make_fixed_term_certificate(l1, intercept=0.001)
        return {**certificate, "rows": [[4], [4], [-4], [-4]], "tolerance": 0.5}

    assert prove_claim(make_with_margin(1.001)) == "optimal"
    assert_rejected(make_with_margin(0.999), "term 1")


def test_fixed_term_limit_includes_slack():
    # In units of slack: R·radius = 2·2·32, plus 1 for the derivative itself and ¼ for l1.
    certificate = make_fixed_term_certificate(0.25 + 129.3e-8, digits=20)
    assert prove_claim({**certificate, "tolerance": 0.1}) == "optimal"
    assert_rejected(make_fixed_term_certificate(0.25 + 129.2e-8, digits=20), "term 1")


@pytest.mark.parametrize(
    "derivative, coefficient, expected",
    [(5, 1, 7), (5, -1, 3), (5, 0, 3), (-5, 0, -3), (1, 0, 0), (-1, 0, 0)],
)
def test_subgradient_has_smallest_valid_magnitude(derivative, coefficient, expected):
    assert proof.subgradient(Decimal(derivative), Decimal(2), Decimal(coefficient)) == expected


# No unique optimum


def make_separated_certificate(direction, **changes):
    defaults = {"terms": 2, "rows": [[0.1, 0.2], [0.3, 0], [0, 0], [1, 1]], "y": [0, 1, 0, 1]}
    return make_certificate({"direction": [direction]}, **(defaults | changes))


def test_separation_is_exact_on_shortest_decimals():
    direction = ["-3", "10", "10"]
    perturbed_direction = ["-3", "10", "10." + "0" * 99 + "1"]
    assert prove_claim(make_separated_certificate(direction)) == "separated"
    assert_rejected(make_separated_certificate(perturbed_direction), "violates")
    assert_rejected(make_separated_certificate(["3", "-10", "-10"]), "violates")
    assert_rejected(make_separated_certificate(["0", "0", "0"]), "improves no row")
    assert_rejected(make_separated_certificate(direction, rows=[[0.1, 0.2]] * 4), "improves no row")
    assert_rejected(make_separated_certificate(direction, l2=1e-300), "penalty")
    assert_rejected(make_separated_certificate(direction, l1=1e-300), "penalty")


def test_separation_of_one_class_among_three_is_proved():
    witness = {"direction": [[0, 0], [0, 0], [0, 1]]}
    common_shift = {"direction": [[1, 1]] * 3}
    rows = [[0], [0], [1]] * 2
    assert prove_claim(make_three_class_certificate(witness, rows=rows)) == "separated"
    assert_rejected(make_three_class_certificate(witness), "violates")
    assert_rejected(make_three_class_certificate(common_shift, rows=rows), "improves no row")


def make_collinear_certificate(null_vector, last_row=(-1, -1), witness=(), **changes):
    defaults = {"terms": 2, "rows": [[1, 1], [1, 1], [-1, -1], list(last_row)]}
    return make_certificate({"relation": null_vector, **dict(witness)}, **(defaults | changes))


def test_collinearity_within_tolerance_is_proved():
    at_tolerance = make_collinear_certificate([0, 1, -1], last_row=(-(10**12) - 1, -(10**12) + 1))
    assert prove_claim(at_tolerance) == "collinear"
    assert prove_claim(make_collinear_certificate([0, 1, 0], rows=[[0, 1]] * 4)) == "collinear"


@pytest.mark.parametrize(
    "null_vector, changes, message",
    [
        ([0, 1, -1], {"last_row": (-(10**12), -(10**12) + 2)}, "row 3 violates"),
        ([0, 1, -1], {"last_row": (-1e-200, 0)}, "row 3 violates"),
        ([1, 1, -1], {}, "row 0 violates"),
        ([0, 0, 0], {}, "0 for every term"),
        ([1, 0, 0], {"intercept": False}, "0 for every term"),
        ([0, 1, "NaN"], {}, "not finite"),
        ([0, 1], {}, "length"),
        ([0, 1, -1], {"l2": 1e-300}, "unique"),
    ],
)
def test_collinearity_with_invalid_null_vector_is_rejected(null_vector, changes, message):
    assert_rejected(make_collinear_certificate(null_vector, **changes), message)


def make_l1_tie_certificate(null_vector, ratio=1, beta=None, sign=1):
    """Return a certificate in which x₂ = `ratio`·x₁, and θ̂ has β₁ = `sign`·`beta` and β₂ = 0."""
    with localcontext(proof.make_context(50)):
        if beta is None:
            beta = (Decimal(5) / 3).ln()  # With l1 = 1/8, the optimum has σ(β) = 5/8.
        signed_beta = sign * Decimal(beta)
    rows = [[sign * x, sign * ratio * x] for x in (1, 1, -1, -1)]
    witness = {"theta": [[0, str(signed_beta), 0]], "floor": [0.1, 0.1, 0]}
    return make_collinear_certificate(null_vector, witness=witness, rows=rows, l1=0.125)


def test_l1_tie_requires_direction_that_does_not_increase_penalty():
    assert prove_claim(make_l1_tie_certificate([0, -1, 1])) == "collinear"
    assert prove_claim(make_l1_tie_certificate([0, 1, -1], sign=-1)) == "collinear"
    assert_rejected(make_l1_tie_certificate([0, 1, -1]), "increases")
    assert_rejected(make_l1_tie_certificate([0, -1, 1], sign=-1), "increases")


def test_l1_tie_holds_only_within_tolerance():
    def make_with_ratio(ratio):
        return make_l1_tie_certificate([0, -ratio, 1], ratio)

    assert prove_claim(make_with_ratio(1 - 1.9e-9)) == "collinear"
    assert prove_claim(make_with_ratio(1 + 0.9e-9)) == "collinear"
    assert_rejected(make_with_ratio(1 - 2.1e-9), "increases")
    assert_rejected(make_with_ratio(1 + 1.1e-9), "term 2")


def test_l1_tie_away_from_optimum_is_rejected():
    optimum = math.log(5 / 3)
    assert_rejected(make_l1_tie_certificate([0, -1, 1], beta=optimum + 1e-10), "not near|term 2")
    assert_rejected(make_l1_tie_certificate([0, -0.5, 1], 0.5, beta=optimum + 1e-9), "not near")


def test_identical_labels_prove_one_class():
    assert prove_claim(make_certificate(y=[1] * 4)) == "one-class"


# The program and its output


def test_verdict_is_independent_of_decimal_context():
    expected = proof.check_certificate(make_certificate())
    with localcontext(decimal.Context(prec=2, traps=[decimal.Inexact])):
        assert proof.check_certificate(make_certificate()) == expected


def format_output_lines(certificate):
    return proof.format_verdict(certificate, proof.check_certificate(certificate)).splitlines()


def test_format_verdict_with_names_prints_every_field():
    certificate = make_certificate(
        names=["dose"], label="ill", class_names=["no", "yes"], tolerance=0.9
    )
    assert format_output_lines(certificate) == [
        "Proved: optimal.",
        "The distance is 8.26e-17 +/- 3e-26.",
        "The tolerance is 0.9.",
        f"Coefficients: [[0, {math.log(3)}]].",
        'Rows: 4. Label: "ill".',
        'Terms: 1, named ["dose"]. Intercept: True.',
        'Classes: 2, named ["no", "yes"].',
        "Penalty: l2 = 0, l1 = 0. On standardized terms: False.",
        "Weights: 8.0 in total. Offsets: none.",
    ]


def test_format_verdict_with_penalty_scales_prints_them():
    assert "Penalty scales: [0.5]." in format_output_lines(make_certificate(penalty_scales=[0.5]))


def test_format_verdict_without_names_prints_null_and_objective():
    certificate = make_certificate(
        y=[1] * 4,
        offsets=[0, 0, 1, 0],
        weights=None,
        l2=2,
        l1=0.5,
        standardize=True,
        intercept=False,
    )
    assert format_output_lines(certificate) == [
        "Proved: one-class.",
        "Rows: 4. Label: null.",
        "Terms: 1, named null. Intercept: False.",
        "Classes: 2, named null.",
        "Penalty: l2 = 2, l1 = 0.5. On standardized terms: True.",
        "Weights: none. Offsets: present.",
    ]


@pytest.mark.parametrize("separator", ["\n", "\r", "\x85", "\u2028", "\x1b[1A", "\u202e"])
def test_format_verdict_escapes_control_characters(separator):
    text = f"x{separator}The tolerance is 1e-06."
    lines = format_output_lines(make_certificate(names=[text], label=text, class_names=[text] * 2))
    assert len(lines) == len(format_output_lines(make_certificate()))
    assert all(line.isprintable() for line in lines)

    # With one class the proof reads none of these keys, so they could hold any text.
    unread = dict.fromkeys(["terms", "classes", "l2", "l1", "intercept", "standardize"], text)
    lines = format_output_lines(make_certificate(y=[1] * 4, **unread))
    assert all(line.isprintable() for line in lines)


def run_standalone(directory, certificate_text, setup_code=None):
    """Run a copy of proof.py in `directory` with only the standard library, after `setup_code`.

    If `certificate_text` is None, the program gets no argument.
    """
    shutil.copy(proof.__file__, directory / "proof.py")
    command = [sys.executable, "-I", "-S"]
    if setup_code is None:
        command.append("proof.py")
    else:
        run_code = "runpy.run_path('proof.py', run_name='__main__')"
        command += ["-c", f"import runpy, sys; {setup_code}; {run_code}"]
    if certificate_text is not None:
        (directory / "certificate.json").write_text(certificate_text)
        command.append("certificate.json")
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert "Traceback" not in process.stderr
    return process


@pytest.mark.parametrize(
    "certificate_text, status, message",
    [
        (json.dumps(make_certificate()), 0, "Proved: optimal.\nThe distance is 8.26e-17"),
        (json.dumps(make_certificate(y=[1] * 4, claim="one-class")), 3, "Proved: one-class.\n"),
        (
            json.dumps(make_certificate(coefficients=[[0, 1]], claim="not-optimal")),
            3,
            "Proved: not",
        ),
        (json.dumps(make_certificate(coefficients=[[0, 1]])), 1, "the verdict is not-optimal"),
        (json.dumps(make_certificate(y=[1, 1, 0, 1])), 1, "NOT PROVED"),
        (json.dumps(make_certificate(names=["a", "b"])), 1, "the names do not match"),
        ("{}", 1, "NOT PROVED"),
        ("[", 1, "NOT PROVED"),
        (None, 1, "usage"),
    ],
    ids=range(9),
)
def test_standalone_program_exits_with_status_and_message(
    tmp_path, certificate_text, status, message
):
    process = run_standalone(tmp_path, certificate_text)
    assert process.returncode == status
    assert message in process.stdout + process.stderr
    if status == 1:
        assert process.stdout == ""


@pytest.mark.parametrize("module", ["decimal", "json"])
def test_standalone_program_without_standard_module_names_it(tmp_path, module):
    setup_code = f"sys.modules[{module!r}] = None"
    process = run_standalone(tmp_path, json.dumps(make_certificate()), setup_code)
    assert process.returncode == 1
    assert f"the standard module {module} is missing" in process.stderr
