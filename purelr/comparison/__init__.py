"""`compare`: checks another program's predictions against a model's, and diagnoses differences.

Read `comparator.py` first. The other program's predictions are called *external* or *actual*, and
the model's are *expected*.

    comparator           the entry point, and the `Comparison` that it returns
    prediction_reader    reads the external predictions, and aligns them with the table's rows
    diagnosis            the causes of a difference: class order, row order or incorrect terms
    stepwise_regression  selects the few terms that explain the differences in log-odds
"""
