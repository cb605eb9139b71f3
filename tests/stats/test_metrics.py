import math
import random

import pytest
from helpers import generate_sample
from reading import read_dataset

import purelr
from purelr.stats.evaluation import Evaluation
from purelr.stats.metrics import Ranking


def evaluate_scores(z, y, weights, classes=(0, 1), threshold=0.5):
    """Return the evaluation of the scores `z`, for rows with the class indices `y`."""
    data = read_dataset({"y": list(classes)}, label="y", multiclass=True)
    data = data._replace(line_numbers=range(len(y)), y=y, weights=weights)
    return Evaluation(data, z, threshold, title="t", is_training=None)


@pytest.mark.parametrize("seed", range(20))
def test_auc_with_ties_and_weights_equals_concordant_pair_fraction(seed):
    rng = random.Random(seed)
    rows = [(rng.randint(-2, 2) * 400, i % 2, rng.randint(1, 3)) for i in range(15)]
    positives = [(score, weight) for score, label, weight in rows if label == 1]
    negatives = [(score, weight) for score, label, weight in rows if label == 0]
    total_weight = 0
    concordant_weight = 0
    for positive_score, positive_weight in positives:
        for negative_score, negative_weight in negatives:
            pair_weight = positive_weight * negative_weight
            total_weight += pair_weight
            if positive_score > negative_score:
                concordant_weight += pair_weight
            elif positive_score == negative_score:
                concordant_weight += pair_weight / 2

    scores, labels, weights = zip(*rows)
    auc = Ranking(scores, labels, weights).compute_auc()
    assert auc == pytest.approx(concordant_weight / total_weight, rel=1e-14)


def test_evaluation_of_weighted_binary_rows_has_expected_metrics():
    evaluation = evaluate_scores([[-1000, 0, 1000, 1000]], y=[1, 0, 1, 0], weights=[1, 2, 3, 4])
    assert evaluation.confusion == {"tn": 2, "fp": 4, "fn": 1, "tp": 3}
    assert evaluation.error_rate == 0.5
    assert evaluation.precision == 3 / 7
    assert evaluation.recall == 0.75
    assert evaluation.log_loss == pytest.approx(500 + 0.2 * math.log(2), rel=1e-15)
    assert evaluation.rankings[1].compute_calibration_curve() == [(0, 1), (0.5, 0), (1, 3 / 7)]


def test_evaluation_without_positives_has_none_for_undefined_ratios():
    evaluation = evaluate_scores([[1, 2]], y=[0, 0], weights=[1, 1], threshold=0.99)
    assert evaluation.precision is None
    assert evaluation.recall is None
    assert evaluation.auc is None


def test_evaluation_specificity_and_brier_score_match_definitions():
    X, y = generate_sample(0, 120, 2)
    model = purelr.fit(X, y)
    evaluation = model.evaluate(X, y)
    predictions = list(zip(model.predict_proba(X), y))
    true_negatives = sum(p <= 0.5 for p, label in predictions if label == 0)
    assert evaluation.specificity == true_negatives / y.count(0)
    squared_error = sum((p - label) ** 2 for p, label in predictions)
    assert evaluation.brier == pytest.approx(squared_error / 120)


def test_calibration_curve_with_rare_class_has_equal_size_bins():
    scores = [-6 + i / 50 for i in range(100)]
    is_positive = [int(i >= 97) for i in range(100)]
    curve = Ranking(scores, is_positive, weights=[1] * 100).compute_calibration_curve()
    assert [positive_fraction for _, positive_fraction in curve] == [0] * 9 + [0.3]
    first_bin_probabilities = [1 / (1 + math.exp(-score)) for score in scores[:10]]
    assert curve[0][0] == pytest.approx(sum(first_bin_probabilities) / 10)


def test_evaluation_of_three_classes_has_metrics_by_class():
    # The tie in the third row goes to the first class.
    scores_by_row = [(2, 0, 0), (0, 2, 0), (1, 1, 0), (0, 0, 3)]
    weights = [1, 2, 3, 4]
    evaluation = evaluate_scores(list(zip(*scores_by_row)), [0, 1, 1, 0], weights, classes="abc")
    assert evaluation.confusion == {
        "a": {"a": 1, "b": 0, "c": 4},
        "b": {"a": 3, "b": 2, "c": 0},
        "c": {"a": 0, "b": 0, "c": 0},
    }
    assert evaluation.error_rate == 0.7
    assert evaluation.precision == {"a": 0.25, "b": 1, "c": 0}
    assert evaluation.recall == {"a": 0.2, "b": 0.4, "c": None}
    assert evaluation.auc == {"a": 0.2, "b": 1, "c": None}
    actual_class_probabilities = [
        1 / (1 + 2 / math.e**2),
        1 / (1 + 2 / math.e**2),
        1 / (2 + 1 / math.e),
        1 / (2 + math.e**3),
    ]
    total_loss = -sum(w * math.log(p) for w, p in zip(weights, actual_class_probabilities))
    assert evaluation.log_loss == pytest.approx(total_loss / 10)
