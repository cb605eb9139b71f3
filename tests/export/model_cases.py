"""Models to export, with rows to score, and the assertion that an export agrees with purelr.

A *result* is the class and the list of probabilities for one row, or None for an error.
comparisons/test_exports.py runs the same cases in the other languages.
"""

import math
import random
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
from entry_points import generate_case, try_fit
from helpers import ROOT, replace_model_parts

import purelr
from purelr.formula.expressions import COMPARISONS, FUNCTIONS

ROW_COUNT = 24
# Each of these needs escaping in some language, in CSV or in a template.
SPECIAL_STRINGS = [
    'say "no"',
    "it's",
    "back\\slash\\",
    "*/ ??/ /*",
    "-- ; DROP",
    "{0} %s ${x} :v",
    "</script><!--",
    "größe 日本 😀",
    "=1+1",
    "__proto__",
    "left\u202eright",
    "@header",
]


class Case(NamedTuple):
    """A model, and the rows to score with it."""

    model: purelr.Model
    rows: list  # dicts, some of which purelr may reject

    def replace_theta(self, theta, **options):
        """Return the case with a model that has the coefficients `theta`, and any `options`."""
        merged_options = {**self.model.options.get_persisted_values(), **options}
        model = purelr.Model(self.model.encoder, theta, merged_options, self.model.inference)
        return Case(model, self.rows)

    def replace_rows(self, rows):
        return Case(self.model, rows)

    def add_rows(self, **cells_by_column):
        """Return the case with a copy of the first row for each value in `cells_by_column`."""
        new_rows = [
            {**self.rows[0], column: cell}
            for column, cells in cells_by_column.items()
            for cell in cells
        ]
        return Case(self.model, self.rows + new_rows)


def generate_columns():
    """Return two positive numeric columns, `a` and `b`, and the categorical column `g`."""
    rng = random.Random(1)
    return {
        "a": [round(rng.uniform(0.1, 3), 2) for _ in range(ROW_COUNT)],
        "b": [rng.randint(1, 5) for _ in range(ROW_COUNT)],
        "g": ["east", "north", "south"] * (ROW_COUNT // 3),
    }


def fit_case(columns, classes=(0, 1), **options):
    """Return a model of `columns` and random labels from `classes`, with its training rows."""
    rng = random.Random(0)
    rows = [dict(zip(columns, cells)) for cells in zip(*columns.values())]
    y = [*classes, *rng.choices(classes, k=len(rows) - len(classes))]
    keywords = {"l2": 0.01, "multiclass": len(classes) > 2, **options}
    return Case(purelr.fit(columns, y, **keywords), rows)


def fit_default_case(classes=(0, 1), **options):
    """Return `fit_case` for the columns of `generate_columns`."""
    return fit_case(generate_columns(), classes, **options)


def make_random_options_case(seed):
    """Return a case with random options. If `fit` rejects them, another seed is tried."""
    while True:
        random_case = generate_case(seed)
        model = try_fit(random_case.columns, **random_case.options)
        if isinstance(model, purelr.Model):
            break
        seed += 1000
    rows = [dict(zip(random_case.columns, cells)) for cells in random_case.get_rows()]
    case = Case(model, rows)
    return case.add_rows(g=["nowhere"]) if "g" in random_case.columns else case


def make_random_imputation_case(seed):
    """Return a case with random options and fill values, and rows with missing and unseen cells."""
    rng = random.Random(seed)
    while True:
        random_case = generate_case(rng.randrange(10**6))
        columns = random_case.columns
        unseen = rng.choice(["baseline", "baseline", "blank", "error"])
        options = {**random_case.options, "impute": True, "unseen": unseen}
        model = try_fit(columns, **options)
        if isinstance(model, purelr.Model) and any(model.encoder.features.values()):
            break

    # An imported model may have fill values for only some columns.
    if rng.random() < 0.3:
        fill_values = dict(model.encoder.fill_values)
        del fill_values[rng.choice(list(fill_values))]
        encoder = model.encoder._replace(fill_values=fill_values)
        model = replace_model_parts(model, encoder=encoder)

    missing_numbers = [None, -999] if "missing" in options else [None, math.nan]
    missing_strings = ["", " ", "-999"] if "missing" in options else ["", "NA", " n/a ", "#N/A"]
    replacement_cells = {
        "a": missing_numbers,
        "b": missing_numbers,
        "offset_": [None],
        "flag": [None],
        "k": [None, 7, 10],
        "g": [None, *missing_strings, "nowhere", "-", "South East"],
    }
    if unseen == "baseline":
        replacement_cells["g"] += ["SOUTH", " South "]
    rows = [dict(zip(columns, cells)) for cells in random_case.get_rows()]
    for row in rows:
        for name, cells in replacement_cells.items():
            if name in row and rng.random() < 0.25:
                row[name] = rng.choice(cells)
    return Case(model, rows)


def generate_expression(rng, depth):
    """Return a random expression in the columns `a` and `b`, nested `depth` levels deep."""
    if depth == 0:
        return rng.choice(["a", "b", "a", "b", "2", "0.5", "3"])
    left = generate_expression(rng, depth - 1)
    right = generate_expression(rng, rng.randrange(depth))
    return rng.choice(
        [
            f"{rng.choice(list(FUNCTIONS))}({left})",
            f"{left} {rng.choice('+-*/')} {right}",
            f"({left}) {rng.choice('+-*/^')} ({right})",
            f"({left} {rng.choice(COMPARISONS)} {right})",
            f"-{left}",
        ]
    )


def make_random_formula_case(seed):
    """Return a case with random expressions, and with rows in which they are often undefined."""
    rng = random.Random(seed)
    while True:
        main_effect = generate_expression(rng, depth=3)
        interaction = generate_expression(rng, depth=2)
        offset = generate_expression(rng, depth=1)
        formula = f"~ I({main_effect}) + g:I({interaction}) + offset(sin({offset} + a))"
        try:
            case = fit_default_case(formula=formula, standardize=True)
        except (purelr.InputError, purelr.NotConverged):
            continue
        # A constant term gets the coefficient 0, which would leave its value untested.
        nonzero_theta = [[coefficient or 0.25 for coefficient in case.model.theta[0]]]
        case = case.replace_theta(nonzero_theta)
        return case.add_rows(a=[0, -1, -2.5, 1, 2], b=[0, -1, -3, 0.5])


def make_formula_case(formula, **options):
    """Return a case for `formula`, with rows at the edges of its functions' domains."""
    case = fit_default_case(formula=formula, **options)
    return case.add_rows(a=[0, -1, -0.5, 1e-20, 1000, 800, -800], b=[0, -2, 2**29, 1000])


def make_exact_logarithms_case():
    case = make_formula_case("~ I(log10(b) >= 3) + I(log2(b) == 29)")
    return case.replace_theta([[0.0, 1.0, 2.0]])


def make_multiclass_case():
    return make_formula_case("~ log(a) * g + b", classes=(1, 2, 3.5)).add_rows(g=["west"])


def make_special_strings_case(classes):
    """Return a case whose column names and levels are SPECIAL_STRINGS."""
    columns = {
        name: [multiplier * i % 7 for i in range(ROW_COUNT)]
        for multiplier, name in enumerate(SPECIAL_STRINGS, start=1)
    }
    categorical_name = "two\nlines\u2028"
    columns[categorical_name] = SPECIAL_STRINGS * 2
    case = fit_case(columns, classes, categorical=[categorical_name], numeric=SPECIAL_STRINGS)
    return case.add_rows(**{categorical_name: ["constructor", "its"]})


def make_coded_levels_case():
    """Return a case whose levels are numbers and booleans."""
    columns = {
        "k": [1, 2, 30] * 8,
        "h": [0.5, 2.0] * 12,
        "flag": [True, False, False] * 8,
        "word": ["true", "true", "false", "false"] * 6,
    }
    case = fit_case(columns, classes=(False, True), categorical=["k", "h"])
    rows = [{**row, "word": row["word"] == "true"} for row in case.rows]
    return case.replace_rows(rows).add_rows(k=[2.0, 4, None], h=[2], flag=[None])


def make_array_offset_case():
    """Return a case whose offset was an array. A feature is named "offset", so it is "offset_"."""
    columns = {**generate_columns(), "offset": [i % 5 for i in range(ROW_COUNT)]}
    case = fit_case(columns, offset=[i / 10 for i in range(ROW_COUNT)])
    return case.replace_rows([{**row, "offset_": i / 7} for i, row in enumerate(case.rows)])


def make_zero_coefficients_case():
    """Return a case in which only `b` has a nonzero coefficient. All columns are validated."""
    case = fit_default_case().add_rows(g=["west", None], b=[None], a=[None, math.inf])
    return case.replace_theta([[0.0, 0.0, 0.25, 0.0, 0.0]])


def make_undefined_zero_term_case():
    """Return a case in which log(a) has the coefficient 0. It must still be defined."""
    return make_formula_case("~ log(a) + b").replace_theta([[0.5, 0.0, 0.25]])


def make_imputed_formula_case():
    """Return a case with imputation, in which the baseline level has terms of its own."""
    formula = "~ 0 + g + g:log(a) + I(b > 2) + offset(b / 9)"
    case = fit_default_case(
        formula=formula, impute=True, unseen="baseline", baseline={"g": "south"}
    )
    return case.add_rows(a=[None, -1, math.inf], b=[None], g=[None, "west", "NORTH", "null"])


def make_imputed_codes_case():
    """Return a case with imputation and unseen="baseline", whose levels are codes and numbers."""
    columns = {
        "g": ["AA", "Aa", "Aa", "Größe"] * 6,
        "k": ["1", "2.5", "2.5"] * 8,
    }
    case = fit_case(columns, "xyz", categorical=["g", "k"], impute=True, unseen="baseline")
    return case.add_rows(
        g=["aa", "GRÖSSE", "gro\u0308ße", "None", "?", "1"],
        k=["1.0", "25", "010", "-", "None", "x"],
    )


def make_level_variants_case():
    """Return a case whose rows an export must reject: `predict` normalizes them to a level."""
    columns = {"g": ["east", "west end"] * 6, "k": ["1", "2.5", "30"] * 4}
    case = fit_case(columns, categorical=["k"], unseen="baseline", missing=["-9"], impute=True)
    case = case.add_rows(
        g=["west  end", "west\xa0end", "west end\t", "-09"], k=["030", "+30", "3e1", "2,5", "-9.00"]
    )
    return case.replace_rows(case.rows[len(columns["g"]) :])


def make_casefolded_codes_case():
    """Return a case with unseen="baseline" that ignores the case of codes, as older models do."""
    case = fit_case({"g": ["AA", "Bb", "c/C"] * 4}, unseen="baseline").add_rows(
        g=["bB", "C/c", "d"]
    )
    encoder = case.model.encoder._replace(casefold_codes=True)
    return Case(replace_model_parts(case.model, encoder=encoder), case.rows)


def make_imported_case():
    """Return a case that was imported without data. Its level "NA" is not a missing value."""
    model = purelr.from_coefficients(
        intercept=0.5,
        coefficients={"age": 0.1, "site=south": 1.0, "site=NA": 2.0},
        baselines={"site": "north"},
        fill_values={"age": 3.0, "site": "south"},
        unseen="baseline",
    )
    sites = ["north", "NA", "SOUTH", "west", "N/A", None]
    return Case(model, [{"age": age, "site": site} for age in (1.5, None) for site in sites])


def make_threshold_case(threshold):
    case = fit_case({"a": generate_columns()["a"]})
    case = case.add_rows(a=[0, 1e-17, -1e-17, 1e5, -1e5, 710, -710])
    return case.replace_theta([[0.0, 1.0]], threshold=threshold)


def make_tied_classes_case():
    case = fit_case({"a": generate_columns()["a"]}, classes=("x", "y", "z"))
    case = case.add_rows(a=[0, -1, 1e5, -1e5, None])
    return case.replace_theta([[0.0, 0.0], [0.0, 1.0], [0.0, 1.0]])


def make_extreme_scales_case():
    case = fit_case({"a": [1.0, 2.0, 3.0], "b": [1.0, 3.0, 2.0]})
    rows = [{"a": a * 1e-250, "b": b * 1e250} for a, b in [(1, 2), (0, 1), (-3, 0)]]
    return case.replace_theta([[0.5, 1e250, -1e-250]]).replace_rows(rows)


def make_many_levels_case():
    case = fit_case({"g": [f"level {i % 1200}" for i in range(2400)]}, categorical=["g"])
    return case.replace_rows([{"g": f"level {i}"} for i in (0, 1, 99, 100, 1199, 1200)])


def make_many_terms_case():
    return fit_case({f"c{j}": [j % 3, j % 5, 1, 2] for j in range(250)}, classes="xyz")


def load_old_version_case(version):
    """Return a case for a model file in the format `version`."""
    model = purelr.load(ROOT / f"tests/model-version-{version}.json")
    offset_column = model.encoder.roles.get("offset", "unused")
    levels_by_column = {**model.encoder.features, offset_column: None}
    rows = []
    for i in range(4):
        row = {}
        for column, levels in levels_by_column.items():
            row[column] = levels[i % len(levels)] if levels else 1 + i / 3
        rows.append(row)
    return Case(model, rows)


def make_libsvm_case(feature_count=6, row_count=30):
    """Return a case that was fitted to a LIBSVM file. Its rows include their zeros."""
    rng = random.Random(2)
    rows = [
        {str(index): rng.randint(1, 4) for index in rng.sample(range(1, feature_count), 3)}
        for _ in range(row_count)
    ]
    rows[0][str(feature_count)] = 1
    lines = []
    for i, row in enumerate(rows):
        entries = " ".join(f"{index}:{value}" for index, value in row.items())
        lines.append(f"{i % 2} {entries}\n")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.svm")
        path.write_text("".join(lines))
        model = purelr.fit(path, l2=0.1)
    zeros = dict.fromkeys(model.names, 0)
    return Case(model, [{**zeros, **row} for row in rows])


FORMULAS = {
    **{f"{function}()": f"~ {function}(a) + b" for function in FUNCTIONS},
    "signs and powers": "~ I(-a^2) + I(2^-a^0.5) + I(a - -b) + I((-b)^3) + I(b^-1)",
    "integer division": "~ I(b/2) + I(1/2*b) + I((a > 1)/(b > 0)/2) + I(b/a/b*a)",
    "non-finite operands": "~ I(exp(log(a))) + I(1/(1/b)) + I(exp(b) > 3) + I(log(a)^0)",
    "comparisons": "~ 0 + I(a > 1):g + I(b != 2):a + I((a <= 2) * b)",
    "interactions": "~ a * b * g + offset(log(a)) + offset(b / 9)",
    "deep nesting": "~ b + I(" + "a / (1 + " * 12 + "a" + ")" * 13,
}
# Each value is a function that returns a Case.
CASE_FACTORIES = {
    **{name: partial(make_formula_case, formula) for name, formula in FORMULAS.items()},
    "exact logarithms": make_exact_logarithms_case,
    "multiclass": make_multiclass_case,
    "baseline class": lambda: fit_default_case("xyz", l2=0).add_rows(g=["west"], a=[None]),
    "no terms": lambda: fit_default_case(formula="~ 1", l2=0),
    "redundant term": lambda: make_formula_case("~ a + I(2 * a) + b", l2=0, drop_redundant=True),
    "unseen level": lambda: fit_default_case(unseen="baseline").add_rows(g=["west", "", None]),
    "missing values": lambda: fit_default_case(missing=["-999", "-1.5"]).add_rows(
        a=[-999, -1.5, None, -998]
    ),
    "imputed formula": make_imputed_formula_case,
    "imputed codes": make_imputed_codes_case,
    "casefolded codes": make_casefolded_codes_case,
    "imported without data": make_imported_case,
    "not finite": lambda: fit_default_case().add_rows(a=[math.inf, -math.inf, math.nan, 1e308]),
    "special strings": partial(make_special_strings_case, classes=SPECIAL_STRINGS[:2]),
    "special classes": partial(make_special_strings_case, classes=SPECIAL_STRINGS),
    "coded levels": make_coded_levels_case,
    "array offset": make_array_offset_case,
    "zero coefficients": make_zero_coefficients_case,
    "undefined zero term": make_undefined_zero_term_case,
    **{
        f"threshold {threshold}": partial(make_threshold_case, threshold)
        for threshold in (0.0, 0.3, 0.5, 1.0)
    },
    "tied classes": make_tied_classes_case,
    "extreme scales": make_extreme_scales_case,
    "many levels": make_many_levels_case,
    "many terms": make_many_terms_case,
    "version 1": partial(load_old_version_case, 1),
    "version 2": partial(load_old_version_case, 2),
    "LIBSVM": make_libsvm_case,
}


def compute_expected_result(model, row):
    """Return purelr's result for `row`."""
    keywords = {}
    roles = model.encoder.roles
    has_array_offset = "offset" in roles and roles["offset"] is None
    if has_array_offset:
        keywords["offset"] = [row["offset_"]]
    try:
        (label,) = model.predict([row], **keywords)
        (probabilities,) = model.predict_proba([row], **keywords)
    except purelr.InputError:
        return None
    if label is None:  # The model has unseen="blank".
        return None
    if not model.is_multiclass:
        probabilities = [probabilities]
    return label, probabilities


def assert_matches_model(case, results):
    """Assert that `results` are purelr's results for the rows of `case`."""
    assert len(results) == len(case.rows)
    assert any(results)
    for row, result in zip(case.rows, results):
        expected = compute_expected_result(case.model, row)
        if expected is None or result is None:
            assert result == expected, row
            continue
        label, probabilities = result
        expected_label, expected_probabilities = expected
        assert label == expected_label or str(label) == str(expected_label), row
        assert probabilities == pytest.approx(expected_probabilities, rel=0, abs=1e-12), row
