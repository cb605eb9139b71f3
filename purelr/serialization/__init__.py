"""The model file: versioned JSON, which docs/reference/model-file.md specifies.

Read `model_writer.py` first, since it lists every key.

    model_writer       serializing a model in the current version
    model_reader       parsing and validating a file of any released version
    migrations         converting the content of an older file to the current version
    validators         predicates for the JSON values in a file
    metric_validators  predicates for the stored holdout and cross-validation metrics
"""
