"""The conformance test for ports, which is public as `purelr check` and `purelr.oracle.check`.

A *port* is another implementation of logistic regression. It is sent several thousand requests,
and each reply is compared with the correctly rounded value and a bound on the rounding error.
docs/reference/ports.md specifies the protocol, and docs/theory/error-bounds.md derives the bounds.

Read `protocol.py` first, and then `runner.py`.

    protocol.py             Requests, cases, tolerance profiles and the interface of an adapter
    runner.py               `check`, and the loop that runs the cases
    run_plan.py             The selection of the cases to run
    execution.py            Running a single case
    time_estimate.py        Detecting a port that is too slow for a large case
    results.py              `Report`, `Failure` and `PortFailed`
    error_bounds.py         The expected reply to a request, and its error bounds

    function_adapter.py     The adapter for a port that is a set of Python functions
    subprocess_adapter.py   The adapter for a port that is a program
    misnamed_operations.py  Detecting a function that is an operation under another name
    textbook.py             The convention of `purelr.core`, for ports that follow it

    data_generation.py      Seeded random tables
    evaluation_cases.py     The cases for every operation except the fits
    fit_cases.py            The cases for `fit` and `softmax_fit`
    quick_cases.py          The selection for `quick`
    custom_cases.py         The cases for the user's `shapes` and `data`

    investigation.py        Choosing which failures to show
    shrinking.py            Reducing a failed request to the smallest size that fails
    conditions.py           The changes to a failed request that make it pass
    diagnosis.py            Known defects that may explain a failure
    scale_diagnosis.py      Wrong scale factors on the loss or the penalty
"""
