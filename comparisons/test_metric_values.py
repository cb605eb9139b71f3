"""The metrics and their intervals, against scikit-learn, and R's glm, prop.test and pROC."""

import subprocess

import numpy as np
import pytest
from sklearn import metrics

import purelr

R_SCRIPT = """
rows <- read.csv(file("stdin"))
tight <- glm.control(epsilon = 1e-15, maxit = 100)
wilson <- function(correct) c(prop.test(sum(correct), length(correct), correct = FALSE)$conf.int)
slope <- glm(y ~ z, binomial, rows, control = tight)
intercept <- glm(y ~ offset(z), binomial, rows, control = tight)
correct <- (rows$z > 0) == rows$y
values <- with(rows, list(
    accuracy = wilson(correct), error_rate = wilson(!correct), precision = wilson(correct[z > 0]),
    recall = wilson(correct[y == 1]), specificity = wilson(correct[y == 0]),
    auc = pROC::ci.auc(y, z, direction = "<", method = "delong", quiet = TRUE)[c(1, 3)],
    calibration_slope = confint.default(slope)[2, ],
    calibration_intercept = confint.default(intercept)[1, ]))
for (name in names(values)) cat(name, sprintf("%.17g", values[[name]]), "\\n")
"""


def generate_table(seed, class_count, slope):
    """Return rows with tied features, an offset, counts, and labels that follow `slope`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=150).round(seed % 3)
    scores = slope * np.outer(x, range(class_count)) + rng.gumbel(size=(150, class_count))
    offsets = rng.choice([0, 0.5], size=150)
    return {"x": x, "o": offsets, "w": rng.integers(1, 4, size=150), "y": scores.argmax(axis=1)}


def evaluate_on_shifted_population(seed, class_count):
    """Return a model of `class_count` classes, a table from another population, and its metrics."""
    keywords = {"offset": "o"} if class_count == 2 else {"multiclass": True}
    training_table = generate_table(seed + 100, class_count, slope=1.3)
    model = purelr.fit(
        training_table, formula="y ~ x", weight="w", weights_are="counts", **keywords
    )
    table = generate_table(seed, class_count, slope=1)
    return model, table, model.evaluate(table)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_scikit_learn(seed, class_count):
    model, table, evaluation = evaluate_on_shifted_population(seed, class_count)
    y = table["y"]
    weights = {"sample_weight": table["w"]}
    predicted = model.predict(table)
    assert evaluation.accuracy == pytest.approx(metrics.accuracy_score(y, predicted, **weights))
    f1 = metrics.f1_score(y, predicted, average=None, **weights)
    assert evaluation.f1 == pytest.approx(f1[1] if class_count == 2 else dict(enumerate(f1)))
    if class_count == 2:
        p = np.array(model.predict_proba(table))
        average_precision = metrics.average_precision_score(y, p, **weights)
        assert evaluation.average_precision == pytest.approx(average_precision, rel=1e-12)
        assert evaluation.auc == pytest.approx(metrics.roc_auc_score(y, p, **weights), rel=1e-12)
        ratio = (table["w"] @ y) / (table["w"] @ p)
        assert evaluation.observed_expected_ratio == pytest.approx(ratio, rel=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_and_calibration_equal_r_on_expanded_table(seed):
    model, table, evaluation = evaluate_on_shifted_population(seed, class_count=2)
    rows = zip(model.log_odds(table), table["y"], table["w"].tolist())
    text = "z,y\n" + "".join(f"{z!r},{label}\n" * count for z, label, count in rows)
    command = ["Rscript", "-e", R_SCRIPT]
    output = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    expected = {name: [float(a), float(b)] for name, a, b in map(str.split, output.splitlines())}

    assert list(evaluation.intervals) == list(expected)
    for name, interval in expected.items():
        assert evaluation.intervals[name] == pytest.approx(interval, abs=1e-7), name
    for name in ("calibration_slope", "calibration_intercept"):
        assert getattr(evaluation, name) == pytest.approx(sum(expected[name]) / 2, abs=1e-10)
