"""Fitting, tuning and inference: from a `Dataset` and `Options` to a `FittedModel`.

Read `pipeline.py` first. It calls the others in about this order.

    preparation         the holdout, fill values, class weights and removal of redundant terms
    splits              stratified random splits, for the holdout and for cross-validation
    estimation          tuning and solving: the steps that a fit and each of its folds share
    fold_data           the datasets of the folds
    cross_validation    selecting a penalty strength
    callbacks           progress messages and the trace of the solver's iterations
    fit_errors          the error messages and suggestions for a problem with no unique optimum
    precision_checks    checking that the float coefficients reproduce the optimum's scores
    standard_errors     assembling `Inference`: likelihoods and standard errors
    likelihood_ratio    inference by refitting: the null model, tests and profile intervals
    out_of_fold         repeating the fit in each fold, for a threshold rule or for the metrics
    threshold_rules     the threshold that a rule such as "recall=0.9" selects
    coefficient_import  building a model from another library's coefficients, without fitting
"""
