"""Converts a scikit-learn LogisticRegression to a coefficient file for purelr.

For a model with preprocessing steps, use from_pipeline.py.
"""

import json

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression


def as_json(model, X, y, sample_weight=None):
    """Return the coefficient file of `model`, which was fitted on `X`, `y` and `sample_weight`.

    If `X` has no column names, the terms are x1, x2 and so on, as purelr names such columns.
    """
    scores = model.decision_function(X)
    if scores.dtype != np.float64:
        raise ValueError(f"the model computes in {scores.dtype}. Fit it on float64 columns.")
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    log_probabilities = log_softmax(scores, axis=1)
    if not np.allclose(np.exp(log_probabilities), model.predict_proba(X), rtol=0, atol=1e-9):
        raise ValueError("predict_proba is not the logistic function of the model's scores.")

    losses = -log_probabilities[np.arange(len(scores)), np.searchsorted(model.classes_, y)]
    weights = np.ones(len(scores)) if sample_weight is None else np.asarray(sample_weight)
    default_names = [f"x{j + 1}" for j in range(model.n_features_in_)]
    names = getattr(model, "feature_names_in_", default_names)
    content = {
        "classes": model.classes_.tolist(),
        "label": getattr(y, "name", None),
        "rows": int(np.count_nonzero(weights)),
        "log_loss": np.average(losses, weights=weights),
        "intercept": model.intercept_.tolist(),
        "coefficients": [dict(zip(names, row)) for row in model.coef_.tolist()],
    }
    return json.dumps(content)


if __name__ == "__main__":
    table = pd.read_csv("data/breast-cancer.csv")
    X = table[["mean_area", "mean_texture"]]
    y = table["diagnosis"]
    print(as_json(LogisticRegression().fit(X, y), X, y))
