"""Tests of the verdicts of `verify`, and of the quantities that it reports with them."""

import contextlib
import json
import math
import random

import pytest
from fixtures import load_typed_columns, split_arguments
from helpers import (
    FAULTS_DIRECTORY,
    HARD_TABLE_RESULTS,
    ROOT,
    generate_sample,
    get_error_message,
    load_hard_table,
    replace_model_parts,
    run_command,
    run_json,
    write_csv,
)

import purelr
from purelr import core, proof
from purelr.oracle import exact
from purelr.solver import Collinearity, Optimum, Separation, newton, problem
from purelr.verification import certificate

L2 = 0.05
ANSWERS_DIRECTORY = ROOT / "tests/answers"
SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))]


@pytest.mark.parametrize("name", HARD_TABLE_RESULTS)
def test_verify_on_hard_table_matches_reference_result(name):
    X, y, weights = load_hard_table(name)
    reference = HARD_TABLE_RESULTS[name]
    if reference["outcome"] != "optimum":
        assert purelr.verify(X, y, 0, [0] * len(X), weights=weights).verdict == "no-optimum"
        return

    intercept = reference["intercept"]
    coefficients = reference["coefficients"]
    result = purelr.verify(X, y, intercept, coefficients, reference["l2"], weights)
    assert result.verdict == "optimal"
    assert result.causes == []
    # The reference is correctly rounded, so each term adds at most half an ulp of error to z.
    term_ulps = [math.ulp(coefficients[column]) * max(map(abs, X[column])) for column in X]
    assert result.distance <= (math.ulp(intercept) + sum(term_ulps)) / 2
    assert result.optimum == {"intercept": intercept, "coefficients": coefficients}
    assert not purelr.verify(X, y, intercept + 1e-4, coefficients, reference["l2"], weights)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_verify_applies_tolerance_exactly_at_any_column_scale(scale):
    X, y = generate_sample(0, 60, 2)
    X = [[a * scale, b] for a, b in X]
    model = purelr.fit(X, y)
    for shift, expected_causes in [(0.99e-6, []), (1.01e-6, ["not-converged"])]:
        result = purelr.verify(X, y, model.intercept + shift, model.coefficients)
        assert result.distance == pytest.approx(shift, rel=1e-6)
        assert result.causes == expected_causes
        assert 5 < result.digits["intercept"] < 7
        assert result.digits["x1"] > 14


def test_verify_with_inaccurate_solver_returns_same_optimum(monkeypatch):
    minimize_objective = certificate.minimize_objective

    def minimize_inaccurately(objective):
        iterate = minimize_objective(objective).iterate
        perturbed_phi = [iterate.phi[0] + 1e-3, *iterate.phi[1:]]
        return Optimum(iterate.problem.make_iterate(perturbed_phi))

    X, y = generate_sample(1, 60, 2)
    expected_optimum = purelr.verify(X, y, 0, [0, 0]).optimum
    monkeypatch.setattr(certificate, "minimize_objective", minimize_inaccurately)
    assert purelr.verify(X, y, 0, [0, 0]).optimum == expected_optimum


@pytest.mark.parametrize("l2", [0, pytest.param(L2, marks=pytest.mark.slow)])
def test_verify_with_solver_that_doubles_a_column_never_returns_optimal(l2, monkeypatch):
    build_design_matrix = problem.build_design_matrix

    def build_doubled_matrix(objective):
        first_column, *other_columns = objective.columns
        doubled_column = [2 * value for value in first_column]
        return build_design_matrix(objective._replace(columns=[doubled_column, *other_columns]))

    X, y = generate_sample(1, 60, 2)
    incorrect_model = purelr.fit([[2 * a, b] for a, b in X], y, l2)
    monkeypatch.setattr(problem, "build_design_matrix", build_doubled_matrix)
    with contextlib.suppress(purelr.NotConverged):
        result = purelr.verify(X, y, incorrect_model.intercept, incorrect_model.coefficients, l2)
        assert result.verdict == "not-optimal"


@pytest.mark.parametrize(
    "false_outcome", [Separation([[0, 1, 0]], [0]), Collinearity([0, 1, -1], [0, 1], [1])]
)
def test_verify_with_false_no_optimum_from_solver_raises(false_outcome, monkeypatch):
    monkeypatch.setattr(certificate, "minimize_objective", lambda objective: false_outcome)
    X, y = generate_sample(1, 60, 2)
    with pytest.raises(purelr.NotConverged, match="no verdict"):
        purelr.verify(X, y, 0, [0, 0])


@pytest.mark.parametrize("max_unknowns", [500, 2])
def test_distance_along_null_vector_is_measured_by_penalty(max_unknowns, monkeypatch):
    monkeypatch.setattr(newton, "MAX_CHOLESKY_UNKNOWNS", max_unknowns)
    monkeypatch.setattr(newton, "MAX_FACTORIZED_UNKNOWNS", max_unknowns)
    X, y = generate_sample(2, 30, 2)
    X = [[a, b, b] for a, b in X]
    model = purelr.fit(X, y, L2)
    first, second, third = model.coefficients
    result = purelr.verify(X, y, model.intercept, [first, second + 0.01, third - 0.01], L2)
    assert result.distance == pytest.approx(0.01 * (2 * L2) ** 0.5)
    assert result.verdict == "not-optimal"
    assert result.causes == ["unknown"]


@pytest.mark.parametrize("penalty, distance", [({"l2": L2}, 0.5 * L2**0.5), ({"l1": L2}, 0.5 * L2)])
def test_distance_in_tiny_column_is_measured_by_penalty(penalty, distance):
    X, y = generate_sample(3, 30, 2)
    X = [[a, b * 1e-9] for a, b in X]
    model = purelr.fit(X, y, **penalty)
    result = purelr.verify(X, y, model.intercept, [model.coefficients[0], 0.5], **penalty)
    assert result.verdict == "not-optimal"
    assert result.distance == pytest.approx(distance)


@pytest.mark.parametrize("seed", SEEDS)
def test_verify_with_cost_measurably_above_minimum_never_returns_optimal(seed):
    rng = random.Random(seed)
    X, y = generate_sample(seed, 40, 3)
    scales = [10.0 ** rng.randint(-9, 3) for _ in range(3)]
    X = [[value * scale for value, scale in zip(row, scales)] for row in X]
    l2 = rng.choice([0, 1e-6, L2])
    null_vector = [0, 0, 0]
    if l2:
        X = [[*row, row[0] + row[1]] for row in X]
        null_vector = [1, 1, 0, -1]
    model = purelr.fit(X, y, l2)
    min_cost = exact(X, y, model.intercept, model.coefficients, l2).cost
    assert purelr.verify(X, y, model.intercept, model.coefficients, l2)

    coordinate_direction = [int(j == seed % 3) for j in range(4)]
    for direction in (null_vector, coordinate_direction):
        for step_size in (10.0 ** rng.uniform(-9, -4), 10.0 ** rng.uniform(-4, 3)):
            coefficients = [
                value + step_size * component
                for value, component in zip(model.coefficients, direction)
            ]
            # Within the tolerance, z adds under (1e-6·|z|)²/8 and the penalty (1e-6)²/2.
            if exact(X, y, model.intercept, coefficients, l2).cost > min_cost + 1e-11:
                assert not purelr.verify(X, y, model.intercept, coefficients, l2)


def test_verify_on_ill_conditioned_table_rejects_correctly_rounded_optimum():
    data_path = ANSWERS_DIRECTORY / "fill_value.csv"
    optimum = purelr.verify(data_path, "y", 0, [0, 0, 0]).optimum
    assert not purelr.verify(data_path, "y", optimum["intercept"], optimum["coefficients"])


def test_verify_with_tied_lasso_terms_reports_collinearity():
    X = [[0, 1, 1, 0, 1], [0, 0, 1, 1, 1], [0, 0, 1, 1, 0], [1, 1, 0, 1, 1]]
    y = [0, 1, 0, 1]
    # Whether the solver detects the tie depends on rounding, which differs between Pythons.
    try:
        message = purelr.verify(X, y, 0, [0] * 5, l1=0.05, standardize=True).refusal.message
    except purelr.NotConverged as error:
        message = error.message
    assert "L1 penalty" in message
    assert "collinear" in message


def test_verify_with_optimum_at_zero_reports_all_digits_correct():
    result = purelr.verify([[0], [0], [1], [1]], [0, 1, 0, 1], [0.0], [[0.0]])
    assert result.optimum == {"intercept": 0, "coefficients": {"x1": 0}}
    assert result.digits == {"intercept": 17, "x1": 17}


def test_prediction_changes_with_trials_count_each_line_once(tmp_path):
    """The optimum has p = ¼ at x = 0 and p = ¾ at x = 1. Each line has both classes."""
    rows = [[0, 4, 1], [1, 4, 3], [1, 8, 6]]
    data_path = write_csv(tmp_path / "data.csv", ["x", "n", "y"], rows)
    model_path = tmp_path / "model.json"
    model_path.write_text('{"intercept": -1, "coefficients": [0.5]}')
    arguments = [model_path, data_path, "--label", "y", "--trials", "n"]

    result = run_json("verify", *arguments, status=1)
    assert result["max_probability_change"] == pytest.approx(0.75 - core.sigmoid(-0.5))
    assert result["changed_predictions"] == 2
    output = run_command("verify", *arguments, status=1).stdout
    assert "up to 0.37, and the predicted class changes in 2 of 3" in output


@pytest.mark.parametrize("threshold, changed_count", [(0.5, 0), (0.3, 4)])
def test_prediction_changes_use_threshold_of_saved_model(threshold, changed_count, tmp_path):
    """The model predicts ¼ and ¾, and the penalty shrinks both to almost ½."""
    rows = [[0, 1], [0, 0], [0, 0], [0, 0], [1, 1], [1, 1], [1, 1], [1, 0]]
    data_path = write_csv(tmp_path / "data.csv", "xy", rows)
    model_path = tmp_path / "model.json"
    run_command("fit", data_path, "--threshold", threshold, "--out", model_path)
    result = run_json("verify", model_path, data_path, "--l2", 100, status=1)
    assert result["changed_predictions"] == changed_count


def test_prediction_changes_with_three_classes_cover_every_class():
    X = [[0]] * 4 + [[1]] * 4
    y = [0, 0, 1, 2, 0, 1, 2, 2]  # At x = 1, the optimum predicts (¼, ¼, ½).
    result = purelr.verify(X, y, [math.log(2), 0, 0], [[math.log(4)], [0], [0]], multiclass=True)
    assert result.max_probability_change == pytest.approx(0.8 - 0.25)
    assert result.changed_predictions == 4


def test_certificate_contains_offsets_weights_and_names(tmp_path):
    X, y = generate_sample(4, 40, 3)
    rows = []
    for i, ((age, site_score, offset), label) in enumerate(zip(X, y)):
        site = "s" if site_score > 0 else "n"
        rows.append([age, site, offset, 1 + i % 2, "yes" if label else "no"])
    data_path = write_csv(tmp_path / "data.csv", ["age", "site", "t", "w", "ill"], rows)
    model_path = tmp_path / "model.json"
    certificate_path = tmp_path / "certificate.json"
    run_command("fit", data_path, "--offset", "t", "--weight", "w", "--out", model_path)
    run_command("verify", model_path, data_path, "--certificate", certificate_path)

    document = json.loads(certificate_path.read_text())
    assert document["offsets"] == [row[2] for row in X]
    assert document["weights"] == [1, 2] * 20
    assert document["names"] == ["age", "site=s"]
    assert document["label"] == "ill"
    assert document["class_names"] == ["no", "yes"]
    assert proof.check_certificate(document).claim == "optimal"
    with pytest.raises(proof.ProofError):
        proof.check_certificate({**document, "offsets": None})


def test_model_verify_without_a_column_drops_its_inherited_options():
    table = {"g": list("pq" * 10), "x": list(range(20)), "w": [2, 3] * 10, "y": [0, 1, 1, 0, 1] * 4}
    model = purelr.fit(table, "y", weights="w", weights_are="counts")
    assert model.verify(table, ignore="w").verdict == "not-optimal"
    with pytest.raises(purelr.InputError, match="differs from the saved model"):
        model.verify(table, features="x")


def test_verify_accepts_boolean_column_coefficient_without_level_suffix():
    data = load_typed_columns()
    X = {"a": data["a"], "L": data["L"], "never": [False] * len(data["a"])}
    y = data["y"]
    model = purelr.fit(X, y, l2=0.1)
    assert model.predict({"a": [0], "L": [True], "never": [True]})
    for coefficients in (model.coefficients, dict(zip(X, model.coefficients))):
        assert purelr.verify(X, y, model.intercept, coefficients, l2=0.1)


def test_verify_on_data_without_a_class_names_that_class(tmp_path):
    model_path = tmp_path / "model.json"
    run_command("fit", *split_arguments("three_classes.csv --multiclass"), "--out", model_path)
    message = get_error_message("verify", model_path, FAULTS_DIRECTORY / "two_of_three.csv")
    assert 'class "c"' in message


@pytest.mark.parametrize("scale, overflows", [(1, True), (1e-3, True), (1e-12, False)])
def test_verify_and_evaluate_with_huge_coefficient_exit_cleanly(tmp_path, scale, overflows):
    X, y = generate_sample(0, 30, 2)
    rows = [[a * scale, b, label] for (a, b), label in zip(X, y)]
    data_path = write_csv(tmp_path / "data.csv", "aby", rows)
    model = purelr.fit(data_path)
    huge_theta = [[model.intercept, 1e308, model.coefficients[1]]]
    model_path = tmp_path / "model.json"
    replace_model_parts(model, theta=huge_theta).save(model_path)

    assert run_json("verify", model_path, data_path, status=1)["verdict"] == "not-optimal"
    report_path = tmp_path / "report.html"
    process = run_command("evaluate", model_path, data_path, "--report", report_path, status=None)
    if overflows:
        assert "z overflows" in process.stderr
    else:
        assert process.returncode == 0


@pytest.mark.parametrize("name", HARD_TABLE_RESULTS)
def test_unrefined_attempt_with_warm_start_gives_same_verdict(name, monkeypatch):
    X, y, weights = load_hard_table(name)
    reference = HARD_TABLE_RESULTS[name]
    if reference["outcome"] == "optimum":
        arguments = (reference["intercept"], reference["coefficients"], reference["l2"])
    elif len(set(y)) > 1:
        # A tiny penalty gives a point far along a separating direction, as a library would.
        model = purelr.fit(X, y, l2=1e-10, weights=weights)
        arguments = (model.intercept, model.coefficients, 0)
    else:
        arguments = (0, [0] * len(X), 0)
    monkeypatch.setattr(certificate, "MIN_UNREFINED_ROWS", 0)
    result = purelr.verify(X, y, *arguments, weights)
    assert result.verdict == ("optimal" if reference["outcome"] == "optimum" else "no-optimum")


@pytest.mark.slow
@pytest.mark.parametrize(
    "penalty",
    [{}, {"l2": 1e-4}, {"l1": 0.05}, {"multiclass": True}, {"multiclass": True, "l2": 1e-4}],
)
@pytest.mark.parametrize("scale", [1, 1e3, 1e6])
def test_tall_table_is_proved_in_fewest_passes_with_the_refined_optimum(
    penalty, scale, monkeypatch
):
    X, y = generate_sample(0, certificate.MIN_UNREFINED_ROWS, 3)
    X = [[scale * value for value in row] for row in X]
    if "multiclass" in penalty:
        y = [2 if i % 5 == 0 else label for i, label in enumerate(y)]
    model = purelr.fit(X, y, **penalty)
    calls = []
    summarize_rows = proof.summarize_rows
    monkeypatch.setattr(
        proof, "summarize_rows", lambda *arguments: calls.append(1) or summarize_rows(*arguments)
    )
    result = model.verify(X, y)
    assert result.verdict == "optimal"
    assert len(calls) == (2 if scale > 1 and "l2" in penalty else 1)
    monkeypatch.setattr(certificate, "MIN_UNREFINED_ROWS", math.inf)
    assert result.optimum == model.verify(X, y).optimum
