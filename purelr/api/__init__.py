"""The public Python API, which the top-level `purelr` module re-exports.

Each function converts its arguments to `Options` and calls the lower layers. Read `fitting.py`
first.

    fitting            `fit`
    importing          `from_coefficients`
    model              `Model` and its methods; `load`
    verification       `verify`
    estimator          `LogisticRegression`, with scikit-learn's estimator API
    estimator_input    the estimator's validation of its parameters and data
"""
