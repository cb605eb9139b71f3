import random
import statistics
import subprocess
import sys

import pytest
from helpers import ROOT, generate_sample

import purelr
from purelr.solver import make_warm_start, minimize_objective
from purelr.solver.objective import Objective
from purelr.training.cross_validation import cross_validate


def make_objective(X, y, weights=None):
    return Objective(columns=list(zip(*X)), y=y, class_count=2, weights=weights)


def make_interleaved_folds(row_count, fold_count):
    """Return folds in which row i is held out by fold i mod `fold_count`."""
    return [dict.fromkeys(range(k, row_count, fold_count), 1.0) for k in range(fold_count)]


def tune_penalty(objective, penalty_name, folds, standardize):
    """Cross-validate `penalty_name`, with the other penalty at 0."""
    penalties = {"l2": 0.0, "l1": 0.0, penalty_name: "cv"}
    return cross_validate(
        objective,
        **penalties,
        standardize=standardize,
        folds=folds,
        observation_count=len(objective.y),
    )


def compute_held_out_loss(X, y, fold, **options):
    """Return the total loss on `fold` of an independent fit to the other rows."""
    training_rows = [i for i in range(len(y)) if i not in fold]
    model = purelr.fit([X[i] for i in training_rows], [y[i] for i in training_rows], **options)
    scores = model.log_odds([X[i] for i in fold])
    return -make_objective(X, y).select_rows(list(fold)).log_likelihood([scores])


@pytest.mark.slow
@pytest.mark.parametrize("penalty_name", ["l2", "l1"])
@pytest.mark.parametrize("fold_count", [4, 16])
def test_cv_results_with_standardize_match_fits_scaled_within_each_fold(penalty_name, fold_count):
    X, y = generate_sample(0, 80, 6, coefficient_scale=0.4)
    X[0][0] = 50  # The fold that holds out this row has a different scale from the others.
    # The last term is constant in the fold that holds out row 1.
    X = [[*row, 8 if i == 1 else 7] for i, row in enumerate(X)]
    folds = make_interleaved_folds(80, fold_count)
    result = tune_penalty(make_objective(X, y), penalty_name, folds, standardize=True)

    for row in result.cv_results:
        options = {"standardize": True, penalty_name: row[penalty_name]}
        losses = [compute_held_out_loss(X, y, fold, **options) / len(fold) for fold in folds]
        # The fits along the path are approximate.
        assert row["log_loss"] == pytest.approx(statistics.mean(losses), rel=5e-3)
        expected_std_error = statistics.stdev(losses) / fold_count**0.5
        assert row["std_error"] == pytest.approx(expected_std_error, rel=2e-2)
    best_row = min(result.cv_results, key=lambda row: row["log_loss"])
    assert getattr(result, penalty_name) == best_row[penalty_name]


@pytest.mark.slow
def test_cv_with_many_terms_and_shared_hessians_does_not_leak_held_out_rows():
    X, _ = generate_sample(4, 40, 200)
    y = [i // 20 for i in range(40)]
    folds = make_interleaved_folds(40, 20)  # There are more folds than saved Hessians.
    result = tune_penalty(make_objective(X, y), "l2", folds, standardize=False)
    last_row = result.cv_results[-1]
    total_loss = sum(compute_held_out_loss(X, y, fold, l2=last_row["l2"]) for fold in folds)
    assert last_row["log_loss"] == pytest.approx(total_loss / 40, rel=5e-3)


@pytest.mark.parametrize("penalty_name", ["l2", "l1"])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_grid_at_any_scale_contains_best_value_in_its_interior(penalty_name, scale):
    X, y = generate_sample(1, 150, 12, coefficient_scale=1.5)
    X = [[x * scale for x in row] for row in X]
    folds = make_interleaved_folds(150, 5)
    result = tune_penalty(make_objective(X, y), penalty_name, folds, standardize=False)
    largest = result.cv_results[0][penalty_name]
    smallest = result.cv_results[-1][penalty_name]
    assert smallest < getattr(result, penalty_name) < largest


def test_cv_with_random_labels_selects_strong_penalty():
    X, _ = generate_sample(2, 60, 8)
    rng = random.Random(1)
    y = [rng.random() < 0.5 for _ in X]
    assert purelr.fit(X, y, l2="cv").l2 > 0.1


def test_cv_with_fractional_folds_matches_repeated_rows():
    X, y = generate_sample(3, 30, 2)
    weights = [1 + i % 3 for i in range(30)]
    source_rows = [i for i, weight in enumerate(weights) for _ in range(weight)]
    repeated_objective = make_objective([X[i] for i in source_rows], [y[i] for i in source_rows])
    folds = make_interleaved_folds(len(source_rows), 5)
    expected = tune_penalty(repeated_objective, "l2", folds, standardize=True)

    fractional_folds = [
        {source_rows[k]: 1 / weights[source_rows[k]] for k in fold} for fold in folds
    ]
    actual = tune_penalty(make_objective(X, y, weights), "l2", fractional_folds, standardize=True)
    assert actual.cv_results == [pytest.approx(row) for row in expected.cv_results]


def test_cv_without_parameters_raises():
    objective = Objective([], [0, 1] * 5, offsets=[0.5] * 10, has_intercept=False)
    with pytest.raises(purelr.InputError, match="nothing to fit"):
        tune_penalty(objective, "l2", make_interleaved_folds(10, 2), standardize=False)


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or sys.implementation.name != "cpython",
    reason="other runtimes reserve address space that they do not use",
)
@pytest.mark.parametrize(
    "row_count, megabytes", [(600, 45), pytest.param(10_000, 100, marks=pytest.mark.slow)]
)
def test_cv_with_100_folds_stays_within_memory_limit(row_count, megabytes):
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, ({megabytes} << 20, {megabytes} << 20))
import purelr, random
rng = random.Random(0)
X = [[rng.gauss(0, 1) for _ in range(10)] for _ in range({row_count})]
print(purelr.fit(X, [x[0] > rng.gauss(0, 3) for x in X], "cv", folds=100).l2)
"""
    assert float(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)) > 0


def test_refit_from_extreme_initial_theta_reaches_optimum():
    X, _ = generate_sample(0, 60, 2)
    objective = Objective(list(zip(*X)), [0, 1, 2] * 20, class_count=3).apply_penalties(1e-30)
    initial_theta = [[0.0, 1e20, 0.0], [1e20, 0.0, 0.0], [0.0, 0.0, 0.0]]
    refit = make_warm_start(objective).refit_objective(objective, initial_theta)
    for actual, expected in zip(refit.z, minimize_objective(objective).z):
        assert actual == pytest.approx(expected, abs=0.01)
