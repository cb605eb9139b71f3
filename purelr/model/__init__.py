"""The fitted model, and what is computed from it.

Read `fitted_model.py` first. `purelr.api.model` adds the methods that users call.

    fitted_model         `FittedModel`: θ, the encoder, the options and the inference results
    prediction           scores, probabilities, labels, their intervals, and evaluation on a table
    explanation          each term's contribution to one row's score
    summary              the text and tables that `purelr fit` prints
    training_file        the name and the SHA-256 of the file that a model was fitted on
    coefficient_parsing  validating another library's coefficients, and converting them to θ
    coefficient_matching the encoder that they define, from the next four modules
    coefficient_data     the levels, labels and rows of a table that accompanies them
    coefficient_columns  their columns, with or without a table
    coefficient_terms    their levels and terms, from their names
    coefficient_classes  the class of each row of coefficients
"""
