"""The detection of separation and collinearity."""

import math
import pickle
import random
from fractions import Fraction
from itertools import combinations

import pytest
from fixtures import expect_input_error, run_fit_json, split_arguments
from helpers import generate_sample, parse_suggestions, run_command

import purelr
from purelr.solver import (
    Collinearity,
    Optimum,
    Separation,
    find_redundant_terms,
    minimize_objective,
)
from purelr.solver.objective import Objective
from purelr.solver.separation_constraints import to_decimal_integers


def get_outcome(X, y, **options):
    """Return the reason and columns of the NoOptimum that a fit raises, or ("optimum", [])."""
    try:
        purelr.fit(X, y, **options)
    except purelr.NoOptimum as error:
        return error.reason, error.columns
    return "optimum", []


def get_reason(X, y, **options):
    """Return the reason of the NoOptimum that a fit raises, or "optimum"."""
    reason, _ = get_outcome(X, y, **options)
    return reason


def is_linearly_separable(points, y):
    """Decide by brute force. If any line separates `points`, one through two of them does."""
    signs = [1 if label else -1 for label in y]
    for (start_x1, start_x2), (end_x1, end_x2) in combinations(sorted(set(points)), 2):
        cross_products = [
            (x1 - start_x1) * (end_x2 - start_x2) - (x2 - start_x2) * (end_x1 - start_x1)
            for x1, x2 in points
        ]
        margins = [sign * product for sign, product in zip(signs, cross_products)]
        if any(margins) and (min(margins) >= 0 or max(margins) <= 0):
            return True
    return False


@pytest.mark.parametrize("seed", range(150))
def test_separation_on_decimal_grid_matches_brute_force(seed):
    rng = random.Random(seed)
    points = [(0, 0), (1, 0), (0, 1)] + [(rng.randint(0, 4), rng.randint(0, 4)) for _ in range(7)]
    y = [0, 1] + [int(x1 + x2 + rng.randint(-1, 2) > 3) for x1, x2 in points[2:]]
    expected = "separated" if is_linearly_separable(points, y) else "optimum"
    assert get_reason([[(x1 + 7) / 10, x2 / 10] for x1, x2 in points], y) == expected


def test_separation_with_tied_decimals_and_overlapping_floats_is_detected():
    """Newton's method converges on some of these, because the floats have an optimum."""
    for seed in range(120):
        rng = random.Random(seed)
        offset = rng.choice([0, 10**6, 10**9])
        boundary_points = [(k, 6 - k) for k in rng.sample(range(7), 4)]
        points = [*boundary_points, (0, 0), (1, 2), (6, 5), (4, 6)]
        X = [[(x1 + offset) / 10, (x2 + offset) / 10] for x1, x2 in points]
        assert get_reason(X, [0, 1, 0, 1, 0, 0, 1, 1]) == "separated", seed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("class_count", [2, 3])
def test_separation_with_conflicting_duplicate_rows_is_detected(seed, class_count):
    X, _ = generate_sample(seed, 75, 55)
    X = [[round(x, 2) for x in row] for row in X]
    X[1] = X[0]
    X[3] = X[2]
    y = [i % class_count for i in range(75)]
    assert get_reason(X, y, multiclass=True) == "separated"
    zeros = [0] * 55 if class_count == 2 else [[0] * 55] * 3
    assert purelr.verify(X, y, None, zeros, multiclass=True).refusal.reason == "separated"


def test_separation_by_baseline_among_many_levels_is_detected():
    levels = [f"level{i % 60:02}" for i in range(420)]
    y = [0 if level == "level00" else (i // 60) % 2 for i, level in enumerate(levels)]
    assert get_reason({"g": levels}, y) == "separated"


@pytest.mark.parametrize(
    "relative_error, expected_type", [(0.5e-12, Collinearity), (2e-12, Optimum)]
)
def test_collinearity_near_tolerance_follows_threshold(relative_error, expected_type):
    X, y = generate_sample(4, 40, 1)
    column = [x for (x,) in X]
    perturbed_column = [x * (1 + 2 * relative_error * (-1) ** i) for i, x in enumerate(column)]
    result = minimize_objective(Objective([column, perturbed_column], y))
    assert type(result) is expected_type


@pytest.mark.parametrize("seed", range(10))
def test_collinearity_after_rounding_to_15_digits_is_detected(seed):
    X, y = generate_sample(seed, 200, 6, coefficient_scale=0.2)
    X = [[*row, sum(row[:3]) / 3, row[4] / 2.20462] for row in X]
    X = [[float(f"{x:.15g}") for x in row] for row in X]
    assert get_outcome(X, y) == ("collinear", ["x1", "x2", "x3", "x7"])
    assert find_redundant_terms(Objective(list(zip(*X)), y)) == [6, 7]


def test_separation_by_two_columns_reports_only_those():
    X, _ = generate_sample(0, 300, 8)
    y = [int(row[2] - row[5] > 0.3) for row in X]
    assert get_outcome(X, y) == ("separated", ["x3", "x6"])


def test_separation_with_margin_below_float_tolerance_is_detected():
    X = [[k / 10, round(1 - k / 10 + sign * 1e-14, 15)] for k in range(10) for sign in (-1, 1)]
    X += [[0, 0], [1, 1]]
    assert get_outcome(X, [0, 1] * 11) == ("separated", ["x1", "x2"])


def test_separation_by_baseline_level_reports_other_levels():
    X = {"site": list("aaabbbbcccc")}
    y = [1, 1, 1, 0, 1, 0, 1, 0, 1, 1, 0]
    assert get_outcome(X, y) == ("separated", ["site=b", "site=c"])


def test_separation_with_many_terms_is_detected():
    reason, columns = get_outcome(*generate_sample(1, 70, 60))
    assert reason == "separated"
    assert len(columns) == 60

    X, _ = generate_sample(1, 400, 60)
    y = [int(row[3] > row[9]) for row in X]
    assert get_outcome(X, y) == ("separated", ["x4", "x10"])


def test_separation_without_intercept_requires_threshold_at_zero():
    y = [0, 0, 1, 1]
    assert get_reason([[1], [2], [3], [4]], y, intercept=False) == "optimum"
    assert get_outcome([[-1], [0], [0], [4]], y, intercept=False) == ("separated", ["x1"])


def test_fit_with_zero_weight_rows_ignores_their_overlap():
    X = [[1], [2], [3], [4]]
    y = [0, 1, 0, 1]
    assert get_reason(X, y, weights=[1, 1, 0, 1]) == "separated"
    assert get_reason(X, y, weights=[1, 0, 1, 0], l2=1) == "one-class"


@pytest.mark.parametrize(
    "derive_value, expected_columns",
    [
        (lambda x: 0, ["x4"]),
        (lambda x: 0.3 if x[0] > 0 else 0.1 + 0.2, ["intercept", "x4"]),
        (lambda x: x[1], ["x2", "x4"]),
        (lambda x: 1.8 * x[0] + 32, ["intercept", "x1", "x4"]),
        (lambda x: x[0] / 3 - x[2] * 1e6, ["x1", "x3", "x4"]),
        (lambda x: 1e9 + x[1] / 1000, ["intercept", "x2", "x4"]),
    ],
)
@pytest.mark.parametrize("row_count", [40, 700])
def test_collinearity_of_derived_column_reports_columns(derive_value, expected_columns, row_count):
    X, y = generate_sample(2, row_count, 3)
    X = [[*row, derive_value(row)] for row in X]
    assert get_outcome(X, y) == ("collinear", expected_columns)
    assert get_reason(X, y, l2=0.1) == "optimum"


def test_collinearity_with_dominant_row_is_tested_per_row():
    X, y = generate_sample(3, 40, 3)
    X[0][:2] = [1e18, 1e18]
    assert get_reason(X, y) == "optimum"

    X[0][:2] = [1e18, 1]
    X = [[*row, row[0] + row[1]] for row in X]
    assert get_outcome(X, y) == ("collinear", ["x1", "x2", "x4"])


@pytest.mark.parametrize("seed", range(20))
def test_collinearity_with_wide_range_of_magnitudes_is_detected(seed):
    X, y = generate_sample(seed, 60, 2, coefficient_scale=0)
    X = [[math.exp(6 * x1), x2 * 1e180, 4 * math.exp(6 * x1) + 0.1] for x1, x2 in X]
    assert get_outcome(X, y) == ("collinear", ["intercept", "x1", "x3"])


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.slow
def test_fit_with_rounded_linear_combination_raises_no_optimum(seed):
    rng = random.Random(seed)
    X, y = generate_sample(seed, 50, 3, coefficient_scale=0)
    choices = [float, lambda x: float(x > 1), lambda x: math.exp(8 * x)]
    transforms = [rng.choice(choices) for _ in range(3)]
    for j, transform in enumerate(transforms):
        offset = rng.choice([0, 0, 1e3, 1e9])
        scale = 10.0 ** rng.randint(-9, 9)
        for row in X:
            row[j] = (transform(row[j]) + offset) * scale

    coefficients = [Fraction(rng.gauss(0, 1)) for _ in range(3)]
    insertion_index = rng.randint(0, 3)
    for row in X:
        exact_combination = 1 + sum(b * Fraction(x) for b, x in zip(coefficients, row))
        row.insert(insertion_index, float(exact_combination))
    assert get_reason(X, y) != "optimum"


def test_fit_with_separation_and_collinearity_reports_separation():
    assert get_outcome([[1, 2], [2, 4], [3, 6], [4, 8]], [0, 0, 1, 1]) == ("separated", ["x1"])


def test_to_decimal_integers_on_random_floats_matches_repr():
    rng = random.Random(0)
    for _ in range(300):
        digit_count = rng.randint(1, 17)
        scale = 10.0 ** rng.randint(-25, 25)
        values = [float(f"{rng.gauss(0, scale):.{digit_count}g}") for _ in range(4)]
        integers, exponent = to_decimal_integers(values)
        actual = [integer * Fraction(10) ** exponent for integer in integers]
        assert actual == [Fraction(repr(value)) for value in values]


def test_no_optimum_error_after_pickling_retains_attributes():
    error = pickle.loads(pickle.dumps(purelr.NoOptimum("message", "separated", ["x"])))
    assert str(error) == "message"
    assert error.reason == "separated"
    assert error.columns == ["x"]


@pytest.mark.parametrize("seed", range(5))
def test_separation_with_ties_broken_by_rounding_is_detected(seed):
    """Class 2 never has the flag, which is only available as a combination of the two terms."""
    rng = random.Random(seed)
    column = [round(rng.gauss(0, 1), 3) for _ in range(120)]
    flags = [i % 2 for i in range(120)]
    y = [rng.randrange(3 - flag) for flag in flags]
    derived_column = [math.pi * x + flag for x, flag in zip(column, flags)]
    result = minimize_objective(Objective([derived_column, column], y, class_count=3))
    assert type(result) is Separation
    assert result.terms == [0, 1]


def test_separation_with_uneven_weights_is_detected_early():
    rng = random.Random(0)
    columns = [[rng.gauss(0, 1) for _ in range(60)] for _ in range(30)]
    y = [sum(x1 + x2 > threshold for threshold in (-0.5, 0.5)) for x1, x2 in zip(*columns[:2])]
    weights = [rng.choice([1, 2, 3, 4e6]) for _ in y]
    objective = Objective(columns, y, class_count=3, weights=weights)

    iterations = []
    result = minimize_objective(objective, callback=lambda index, _: iterations.append(index))
    assert isinstance(result, Separation)
    assert len(iterations) < 25


def test_fit_command_with_derived_term_reports_separation():
    arguments = (
        "derived_separation.csv --multiclass --drop-redundant"
        " --formula 'y ~ 0 + inc + I(2*x+d) + (x+d+h)^2'"
    )
    message = run_command("fit", *split_arguments(arguments), status=1).stderr
    assert "separates the classes" in message
    suggestion = parse_suggestions(message)[0]
    assert run_fit_json(f"{arguments} {suggestion}")


def test_one_class_without_intercept_raises_input_error():
    """An optimum may exist in this case, so NoOptimum would be a false claim."""
    pattern = "^the label is .* two classes are required"
    with expect_input_error(pattern):
        purelr.verify([[1], [2]], [1, 1], None, [0.5], l2=1)
    with expect_input_error(pattern):
        purelr.fit([[1], [2]], [1, 1], l2=1, intercept=False)
