"""Threshold rules, against an exhaustive search that classifies the rows as `predict` does."""

import random

import pytest

from purelr import InputError, core
from purelr.stats.metrics import compute_confusion_matrix, predict_class_indices
from purelr.training.threshold_rules import apply_threshold_rule


def generate_scores(seed):
    """Return z, y and weights for `seed`, with ties, near ties, and scores where σ is 0 or 1."""
    rng = random.Random(seed)
    scores = [0.0, 1e-9, 1.0, 1.0 + 1e-11, 20.0, 21.0, 50.0, -30.0, -900.0]
    scores += [rng.gauss(0, 2) for _ in range(6)]
    y = [0, 1, *rng.choices([0, 1], k=18)]
    z = rng.choices(scores, k=len(y))
    z[1] = max(z[1], -30.0)
    return z, y, rng.choices([1, 2, 0.5], k=len(y))


def compute_metrics(z, y, weights, threshold):
    predicted = predict_class_indices([z], threshold)
    (tn, fp), (fn, tp) = compute_confusion_matrix(predicted, y, weights, 2)
    return {
        "recall": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "precision": tp / (tp + fp) if tp else 0,
        "f1": 2 * tp / (2 * tp + fp + fn),
        "cost": fp + 2.5 * fn,
        "predicted": sum(predicted),
    }


def list_attainable_metrics(z, y, weights):
    """Return the metrics at 0, at 1, and at thresholds on either side of each score in `z`."""
    thresholds = [core.sigmoid(score + shift) for score in z for shift in (-1e-12, 1e-12, 0.5)]
    return [compute_metrics(z, y, weights, threshold) for threshold in (0, 1, *thresholds)]


@pytest.mark.parametrize("name", ["recall", "specificity", "precision"])
def test_target_rule_gives_the_extreme_threshold_that_reaches_the_target(name):
    select_extreme = min if name == "recall" else max
    for seed in range(25):
        rows = generate_scores(seed)
        attainable = list_attainable_metrics(*rows)
        for target in (0.25, 0.5, 0.75, 1):
            counts = [metrics["predicted"] for metrics in attainable if metrics[name] >= target]
            if not counts:
                with pytest.raises(InputError, match=f"unreachable.* {name} "):
                    apply_threshold_rule(f"{name}={target}", *rows)
                continue
            actual = compute_metrics(*rows, apply_threshold_rule(f"{name}={target}", *rows))
            assert actual[name] >= target
            assert actual["predicted"] == select_extreme(counts)


@pytest.mark.parametrize(
    ("rule", "name", "select_best"), [("f1", "f1", max), ("cost=2.5", "cost", min)]
)
def test_optimizing_rule_gives_the_best_attainable_value(rule, name, select_best):
    for seed in range(40):
        rows = generate_scores(seed)
        actual = compute_metrics(*rows, apply_threshold_rule(rule, *rows))
        assert actual[name] == select_best(row[name] for row in list_attainable_metrics(*rows))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("recall=1", 0.499999),
        ("specificity=1", 0.268942),
        ("precision=1", 0.268942),
        ("f1", 0.384471),
    ],
)
def test_threshold_has_six_digits_on_the_side_that_satisfies_the_rule(rule, expected):
    assert apply_threshold_rule(rule, [-1.0, 0.0], [0, 1], [1, 1]) == expected


def test_unreachable_precision_raises_with_the_highest_one():
    with pytest.raises(InputError, match=r"precision at any threshold is 0\.6666\."):
        apply_threshold_rule("precision=0.9", [3.0, 2.0, 1.0], [0, 1, 1], [1, 1, 1])


def test_rule_with_one_class_raises():
    with pytest.raises(InputError, match="both classes"):
        apply_threshold_rule("f1", [0.0, 1.0], [0, 0], [1, 1])
