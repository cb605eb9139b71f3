"""Statistics that do not depend on how a model was fitted.

Read `evaluation.py` first.

    evaluation      `Evaluation`: a model's metrics on labeled rows, as values and as tables
    metrics         the formulas: confusion matrix, ROC curve, AUC, calibration, Brier score
    calibration     the calibration slope and intercept, and the observed/expected ratio
    distributions   p-values and critical values of the normal, t and chi-squared distributions
    sample_weights  frequency weights versus sampling weights, and the inference that each allows
"""
