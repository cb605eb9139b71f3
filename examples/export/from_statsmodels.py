"""Converts a statsmodels Logit or binomial GLM to a coefficient file for purelr.

`as_json(result)` returns the file, and `flags(result)` the command-line flags for the weights, the
offset and any dropped rows. The model may come from arrays, or from a formula that patsy parsed.
"""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf


def as_json(result):
    """Return the coefficient file of `result`. Raise ValueError if purelr cannot represent it."""
    model = result.model
    link = model.family.link if isinstance(model, sm.GLM) else None
    is_logistic_glm = type(link) is sm.families.links.Logit and isinstance(
        model.family, sm.families.Binomial
    )
    if not (isinstance(model, sm.Logit) or is_logistic_glm):
        raise ValueError("this is not a logistic regression: expected Logit or a binomial GLM.")

    response, classes = get_response(model)
    weights = get_row_weights(model) * getattr(model, "n_trials", 1)
    content = {
        "classes": classes,
        "rows": int(np.count_nonzero(weights)),
        "log_loss": np.average(compute_losses(result), weights=weights),
    }
    design = get_design_info(model)
    if design is None:
        if len(response) > 1:
            raise ValueError("counts of successes and failures require the formula interface.")
        # statsmodels calls an unnamed label y, which need not be its name in the table.
        content["label"] = None if response == ["y"] else response[0]
        names = ["" if name == "const" else name for name in model.exog_names]
    else:
        content["formula"] = format_formula(response, design)
        content["baselines"] = get_baselines(design)
        names = list(generate_term_names(design))
    coefficients = dict(zip(names, np.asarray(result.params).tolist()))
    content["intercept"] = coefficients.pop("", 0.0)
    content["coefficients"] = coefficients
    return json.dumps(content)


def flags(result, offset=None, weight=None):
    """Return the flags for `result`. statsmodels does not keep the names `offset` and `weight`."""
    model = result.model
    if offset is None and getattr(model, "offset", None) is not None:
        raise ValueError("the model has an offset. Pass the name of its column as offset=.")
    if weight is None and (get_row_weights(model) != 1).any():
        raise ValueError("the model has weights. Pass the name of their column as weight=.")
    arguments = []
    if offset is not None:
        arguments.append(f"--offset={offset}")
    if weight is not None:
        arguments.append(f"--weight={weight}")
    if get_design_info(model) is None:
        has_dropped_rows = bool(getattr(model.data, "missing_row_idx", None))
        if "const" not in model.exog_names:
            arguments.append("--no-intercept")
    else:
        has_dropped_rows = len(model.endog) < len(model.data.frame)
    if has_dropped_rows:
        arguments.append("--drop-missing")
    return arguments


def get_response(model):
    """Return the response columns of `model`, and its classes with the negative one first."""
    names = model.endog_names
    if isinstance(names, str):
        if not np.isin(model.endog, [0, 1]).all():
            raise ValueError(f"the label {names} must be 0 or 1, and not a proportion.")
        is_boolean = np.asarray(model.data.orig_endog).dtype == bool
        return [names], [False, True] if is_boolean else [0, 1]
    if len(names) != 2:
        raise ValueError(f"the label must have two classes, got the columns {names}.")
    # patsy makes two indicators of a boolean or text label, and the GLM predicts the first.
    matches = [re.fullmatch(r"(.*?)\[(.*)\]", name) for name in names]
    if all(matches):
        positive, negative = matches
        return [positive[1]], [negative[2], positive[2]]
    return names, [0, 1]  # the counts of successes and failures


def get_row_weights(model):
    """Return the product of the frequency weights and the variance weights of `model`."""
    ones = np.ones(len(model.endog))
    return getattr(model, "freq_weights", ones) * getattr(model, "var_weights", ones)


def compute_losses(result):
    """Return the log loss of `result` in each training row."""
    z = np.asarray(result.predict(which="linear"))
    y = result.model.endog
    return y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)


def get_design_info(model):
    """Return patsy's DesignInfo for `model`, or None if it has no formula."""
    # The attribute was renamed in statsmodels 0.15.
    design = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if design is not None and not hasattr(design, "term_codings"):
        raise ValueError("the formula must be parsed by patsy, and not by formulaic.")
    return design


def format_formula(response, design):
    """Return the formula for the `response` columns and `design`, in purelr's syntax."""
    quoted_names = [f"`{unquote_name(name)}`" for name in response]
    left_side = quoted_names[0] if len(response) == 1 else f"cbind({', '.join(quoted_names)})"
    effects = [":".join(map(format_factor, term.factors)) or "1" for term in design.terms]
    if "1" not in effects:
        effects.insert(0, "0")
    return f"{left_side} ~ {' + '.join(effects)}"


def format_factor(factor):
    """Return `factor` for a formula, in which a name from Q() needs backticks."""
    name = get_factor_name(factor)
    return f"`{name}`" if re.match(r"(C\()?Q\(", factor.name()) else name


def get_factor_name(factor):
    """Return purelr's name for `factor`: g for C(g, ...), and log(x) for np.log(x)."""
    code = re.sub(r"^C\((\w+|Q\(.*?\))[,)].*", r"\1", factor.name())
    if code.startswith("Q("):
        return unquote_name(code)
    return re.sub(r"\b(np|numpy)\.", "", code).replace(" ** ", "^")


def unquote_name(code):
    """Return the column name in `code` if it is Q("name"), and otherwise `code`."""
    match = re.fullmatch(r"Q\(['\"](.*)['\"]\)", code)
    return match[1] if match else code


def get_coded_levels(design, subterm, factor):
    """Return the level that each column of the categorical `factor` in `subterm` indicates."""
    columns = subterm.contrast_matrices[factor].matrix.T.tolist()
    if any(sorted(column) != [0] * (len(column) - 1) + [1] for column in columns):
        raise ValueError(f"{factor.name()} needs treatment contrasts.")
    categories = design.factor_infos[factor].categories
    return [categories[column.index(1)] for column in columns]


def list_subterms(design):
    return [subterm for subterms in design.term_codings.values() for subterm in subterms]


def get_baselines(design):
    """Return the reference level of each categorical column in `design` that has one."""
    baselines = {}
    for subterm in list_subterms(design):
        for factor in subterm.contrast_matrices:
            is_column = re.match(r"C\(|Q\(|\w+$", factor.name())  # and not a comparison
            coded_levels = get_coded_levels(design, subterm, factor)
            for level in design.factor_infos[factor].categories:
                if is_column and level not in coded_levels:
                    baselines[get_factor_name(factor)] = str(level)
    return baselines


def generate_term_names(design):
    """Yield purelr's name for each column of `design`, such as clinic=north:age, or ""."""
    for subterm in list_subterms(design):
        names_by_factor = []
        for factor in subterm.factors:
            name = get_factor_name(factor)
            if factor in subterm.contrast_matrices:
                levels = get_coded_levels(design, subterm, factor)
                names_by_factor.append([f"{name}={level}" for level in levels])
            else:
                names_by_factor.append([name])
        # In patsy the first factor varies fastest, whereas in `product` the last one does.
        for reversed_names in product(*reversed(names_by_factor)):
            yield ":".join(reversed(reversed_names))


if __name__ == "__main__":
    table = pd.read_csv("data/breast-cancer.csv")
    table["diagnosis"] = pd.Categorical(table["diagnosis"], ["malignant", "benign"])
    model = smf.glm("diagnosis ~ mean_area + mean_texture", table, family=sm.families.Binomial())
    print(as_json(model.fit()))
