"""`verify`: proves whether coefficients are the optimum of a dataset, and diagnoses them if not.

Read `verifier.py` first. The verdict itself comes from the standalone checker, `purelr.proof`.

    verifier             the entry points, and the `Verification` that they return
    certificate          builds the certificate that `purelr.proof` checks
    certificate_writer   writes it to a file, with what `same_model.py` and `same_rows.py` check
    model_options        the options and the dataset with which a saved model is verified
    diagnosis            the likely causes of a "not-optimal" verdict
    library_conventions  the alternative objectives that other libraries minimize
    prediction_changes   how the predictions differ from those of the optimum
    summary              the text and the table that the terminal and the HTML report share
"""
