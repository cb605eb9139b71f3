"""The model checker: `python3 same_model.py CERTIFICATE MODEL`.

proof.py proves a claim about the coefficients in a certificate, and same_rows.py computes the
certificate's rows from the definitions under its key "model". This program checks that those
coefficients and definitions are the model file's. It imports nothing from purelr.

1. `compare_settings` checks every key that affects the predictions or the objective.
2. `compare_coefficients` checks the classes, and the coefficients bit for bit.
3. `list_overrides` lists each way in which the proved objective is not the one that the model file
   states, because `verify` was given a flag. The auditor must read these.

Text from either file is printed with ASCII escapes, so that none can forge a line of the output.

The exit status is 0 if the model is the same, 1 if it differs, and 2 if it cannot be determined.
"""

from __future__ import annotations

import math
import sys
from typing import Any, NoReturn

EXIT_DIFFERENT = 1
EXIT_NOT_CHECKED = 2

# Earlier versions do not store the definitions of their terms, and later ones may add a setting.
MODEL_VERSIONS = (3, 4, 5)
# The keys of a model file that affect its predictions or its objective, besides the classes and the
# coefficients. docs/reference/model-file.md specifies them.
SETTINGS = (
    # How a row becomes terms, a score and a class.
    *("features", "terms", "has_intercept", "offsets", "offset", "fill_values"),
    *("unseen", "threshold"),
    # How the columns of a table are found and parsed.
    *("positions", "had_names", "given_as_values", "zero_based", "missing", "spellings"),
    *("fold_codes", "decimal", "decimal_stated"),
    # The objective.
    *("label", "weight", "trials", "failures", "class_weight", "holdout"),
    *("l2", "l1", "standardize", "penalty_scales", "firth"),
    # Which rows are used, and how the terms are described.
    *("cluster", "seed", "formula"),
)
# The relative tolerance for class weights, which are recovered from rounded row weights.
CLASS_WEIGHT_TOLERANCE = 1e-12

JsonObject = dict[str, Any]


def exit_with_error(message: str, status: int) -> NoReturn:
    """Print `message` and exit with `status`."""
    prefix = "DIFFERENT" if status == EXIT_DIFFERENT else "NOT CHECKED"
    print(f"{prefix}: {message}.", file=sys.stderr)
    sys.exit(status)


def require(condition: object, message: str, status: int = EXIT_DIFFERENT) -> None:
    """Print `message` and exit with `status`, unless `condition` is true."""
    if not condition:
        exit_with_error(message, status)


def upgrade_model(model: JsonObject) -> JsonObject:
    """Return `model` with the values that purelr assumes for the keys that its version lacks."""
    version = model.get("version")
    require(
        model.get("format") == "purelr-model" and version in MODEL_VERSIONS,
        f"expected a purelr model file whose version is in {MODEL_VERSIONS}",
        EXIT_NOT_CHECKED,
    )
    if version != 5:
        model = {**model, "fill_values": None, "penalty_scales": None}
    if version == 3:
        model = {**model, "spellings": {}}
    return model


def get_term_names(model: JsonObject) -> list[str]:
    """Return the names of the terms of `model`. A plain numeric column is stored as its name."""
    return [term if isinstance(term, str) else term["name"] for term in model["terms"]]


def compare_settings(certificate: JsonObject, model: JsonObject) -> None:
    """Check that `certificate` has the SETTINGS of `model`."""
    settings = certificate["model"]
    for key in SETTINGS:
        require(settings[key] == model[key], f"the model file has another value of {key}")
    # In a table without a header, the features are identified by their order.
    require(list(settings["features"]) == list(model["features"]), "the features' order differs")
    require(certificate["names"] == get_term_names(model), "the terms have other names")
    require(not model["firth"], "the model minimizes Firth's objective, which is not proved")

    source = certificate["source"]
    if source:
        # An offset column may have been renamed, but not added or removed.
        has_offset = model["offset"] is not None or "offset" in model["given_as_values"]
        require(has_offset == ("offset" in source["roles"]), "only one file has an offset column")
        if model["fill_values"]:
            require(source["missing"] == model["missing"], "other cells are imputed")
        if not source["format"]["header"]:  # The model, and not the table, then names the columns.
            model_columns = model["positions"] or list(model["features"])
            table_columns = source["format"]["columns"]
            require(
                [name for name in table_columns if name in model_columns]
                == [name for name in model_columns if name in table_columns],
                "the columns are not in the model's order",
            )


def compare_coefficients(certificate: JsonObject, model: JsonObject) -> None:
    """Check that `certificate` has the classes and the coefficients of `model`."""
    classes = model["classes"]
    # As text, true differs from 1.
    require(ascii(certificate["class_names"]) == ascii(classes), f"the classes are {classes!a}")
    if len(classes) == 2:
        blocks = [(model["intercept"], model["coefficients"])]
    else:
        blocks = [(model["intercept"][str(k)], model["coefficients"][str(k)]) for k in classes]
    require(len(certificate["coefficients"]) == len(blocks), "the number of classes differs")

    names = get_term_names(model)
    for proved_values, (intercept, coefficients) in zip(certificate["coefficients"], blocks):
        require(len(proved_values) == len(coefficients) + 1, "the number of coefficients differs")
        values = [intercept, *(coefficients[name] for name in names)]
        for name, proved, value in zip(["intercept", *names], proved_values, values):
            require(
                float(proved).hex() == float(value).hex(),
                f"{name!a} is {value!a} in the model file, and {proved!a} in the certificate",
            )


def has_model_class_weights(certificate: JsonObject, model: JsonObject) -> bool:
    """Return whether the rows of `certificate` have the class weights that `model` states."""
    if model["class_weight"] == "balanced":  # Every class has the same total weight.
        weights = certificate["weights"] or [1 for _ in certificate["y"]]
        actual = [
            math.fsum(weight for y, weight in zip(certificate["y"], weights) if y == class_index)
            for class_index in set(certificate["y"])
        ]
        expected = [max(actual) for _ in actual]
    else:
        actual = certificate["source"]["class_weights"]
        factors = model["class_weight"] or {}
        expected = [factors.get(str(label), 1) for label in model["classes"]]
    return all(math.isclose(a, b, rel_tol=CLASS_WEIGHT_TOLERANCE) for a, b in zip(actual, expected))


def list_overrides(certificate: JsonObject, model: JsonObject) -> list[str]:
    """Return a line for each part of the objective in `certificate` that `model` does not state."""
    scales = certificate["penalty_scales"]
    proved = {
        "l2": certificate["l2"],
        "l1": certificate["l1"],
        "standardize": certificate["standardize"],
        "penalty_scales": dict(zip(certificate["names"], scales)) if scales else None,
        "has_intercept": certificate["intercept"],
        "label": certificate["label"],
    }
    source = certificate["source"]
    if source:
        for role in ("weight", "trials", "failures", "offset"):
            proved[role] = source["roles"].get(role)
        if "cluster" in source["roles"]:  # A line with no cluster is then skipped.
            proved["cluster"] = source["roles"]["cluster"]
        proved["missing"] = source["missing"]
        proved["holdout"] = source["holdout"]
        if not source["format"]["header"]:
            proved["had_names"] = False
        if not has_model_class_weights(certificate, model):
            proved["class_weight"] = source["class_weights"]
    return [
        f"Overridden: the proof has {key} = {value!a}, and the model file has {model[key]!a}."
        for key, value in proved.items()
        if value != model[key]
    ]


def main(certificate_path: str, model_path: str) -> None:
    """Check the certificate at `certificate_path` against the model file at `model_path`."""
    try:
        import json  # Imported here because it is missing from Debian's python3-minimal.

        with open(certificate_path, encoding="utf-8") as file:
            certificate = json.load(file)
        with open(model_path, encoding="utf-8") as file:
            model = upgrade_model(json.load(file))
        require("model" in certificate, "the certificate predates purelr 0.5", EXIT_NOT_CHECKED)
        compare_settings(certificate, model)
        compare_coefficients(certificate, model)
        overrides = list_overrides(certificate, model)
    except Exception as error:  # Whatever is malformed, the model has not been checked.
        exit_with_error(f"{type(error).__name__}: {str(error)!a}", EXIT_NOT_CHECKED)
    print("Same model.", *overrides, sep="\n")


if __name__ == "__main__":
    require(len(sys.argv) == 3, "usage: python3 same_model.py CERTIFICATE MODEL", EXIT_NOT_CHECKED)
    main(certificate_path=sys.argv[1], model_path=sys.argv[2])
