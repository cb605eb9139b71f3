"""The audit invariant, on the certificates that `verify` writes.

If same_model.py, same_rows.py and proof.py all exit with 0, the model file is the optimum of the
table. Changing any coefficient, class, term or cell makes one of them fail.
"""

import copy
import csv
import gzip
import json
import math
import random

import pytest
from entry_points import generate_case, try_fit
from helpers import ROOT, generate_sample, get_error_message, run_command, write_csv

import purelr
from purelr import proof, same_model, same_rows
from purelr.formula import expressions
from purelr.readers import number_parsing

SEEDS = [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 80))]
ALL_PASS = (0, 0, 0)


def get_status(checker, *paths):
    try:
        checker.main(*paths)
    except SystemExit as exit_request:
        return exit_request.code if isinstance(exit_request.code, int) else 1
    return 0


class Audit:
    """A table, a model file and a certificate in `directory`."""

    def __init__(self, directory):
        self.table = directory / "table.csv"
        self.model = directory / "model.json"
        self.certificate = directory / "certificate.json"

    def fit(self, *flags):
        run_command("fit", self.table, *flags, "--out", self.model)

    def verify(self, *flags, status=0):
        arguments = [self.model, self.table, *flags, "--certificate", self.certificate]
        return run_command("verify", *arguments, status=status)

    def run_checkers(self):
        return (
            get_status(same_model, self.certificate, self.model),
            get_status(same_rows, self.certificate, self.table),
            get_status(proof, self.certificate),
        )


@pytest.fixture
def audit(tmp_path):
    return Audit(tmp_path)


@pytest.fixture
def clinic(audit):
    """An audit whose table has two numeric columns, a categorical one and an offset."""
    X, y = generate_sample(0, 40, 3)
    rows = [
        [round(5 + a, 2), round(b, 2), "ns"[i % 2], round(t, 1), "yes" if label else "no"]
        for i, ((a, b, t), label) in enumerate(zip(X, y))
    ]
    write_csv(audit.table, ["dose", "my `b`", "site", "t", "ill"], rows)
    return audit


def generate_model_edits(content, rng):
    """Yield copies of the model file `content`, each with one edit."""

    def edit_coefficient(model):
        coefficients = model["coefficients"]
        if len(model["classes"]) > 2:
            coefficients = rng.choice(list(coefficients.values()))
        name = rng.choice(list(coefficients))
        coefficients[name] = math.nextafter(coefficients[name], math.inf)

    def edit_term(model):
        factor = {"expression": "I(a^2)", "level": None}
        model["terms"][model["terms"].index("a")] = {"name": "a", "factors": [factor]}

    edits = [
        edit_coefficient,
        edit_term,
        lambda model: model["classes"].reverse(),
        lambda model: model["offsets"].append("a"),
        lambda model: model.update(offset=None if model["offset"] else "b"),
        lambda model: model.update(fill_values={**(model["fill_values"] or {}), "a": 9.0}),
        lambda model: model.update(threshold=0.9),
        lambda model: model.update(l2=model["l2"] + 1),
    ]
    for edit in edits:
        edited = copy.deepcopy(content)
        edit(edited)
        yield edited


def generate_table_edits(rows, certificate, rng):
    """Yield copies of the table `rows`, each with one edit that changes the objective."""
    row_index = rng.choice(certificate["source"]["lines"]) - 1
    used_columns = [*certificate["model"]["features"], *certificate["source"]["roles"].values()]
    for name in [*used_columns, "y"]:
        if name == "cluster_":  # Its values have no part in the objective.
            continue
        j = rows[0].index(name)
        other_cells = {row[j] for row in rows[1:]} - {rows[row_index][j], "NA", "-999"}
        edited = copy.deepcopy(rows)
        edited[row_index][j] = rng.choice(sorted(other_cells))
        if str((certificate["model"]["fill_values"] or {}).get(name)) != edited[row_index][j]:
            yield edited
    yield [*rows, rows[row_index]]
    yield rows[:row_index] + rows[row_index + 1 :]


@pytest.mark.parametrize("seed", SEEDS)
def test_chain_on_random_fit_passes_and_fails_after_any_edit(seed, audit, capsys):
    rng = random.Random(seed)
    model = None
    while not isinstance(model, purelr.Model):  # Some random options conflict.
        case = generate_case(rng.randrange(10**6))
        options = {**case.options, "l2": 0.1, "impute": seed % 2 == 0}
        model = try_fit(case.write_csv(audit.table), **options)
    model.save(audit.model)
    audit.verify()
    assert audit.run_checkers() == ALL_PASS
    output = capsys.readouterr().out
    assert "Overridden" not in output
    assert ("in lines []" in output) == ("holdout" not in options)

    for content in generate_model_edits(json.loads(audit.model.read_text()), rng):
        audit.model.write_text(json.dumps(content))
        assert get_status(same_model, audit.certificate, audit.model) == 1

    rows = list(csv.reader(audit.table.read_text().splitlines()))
    for header, *edited in generate_table_edits(
        rows, json.loads(audit.certificate.read_text()), rng
    ):
        write_csv(audit.table, header, edited)
        assert get_status(same_rows, audit.certificate, audit.table) == 1


def test_every_model_file_key_is_checked_or_known_to_be_inert(clinic):
    clinic.fit()
    compared_keys = {"format", "version", "classes", "intercept", "coefficients"}
    # These describe where the model came from. The certificate lists the held-out rows themselves.
    inert_keys = {"purelr_version", "training_file", "inference", "threshold_rule", "oddities"}
    inert_keys |= {"dot", "omitted", "weights_are"}
    keys = set(json.loads(clinic.model.read_text()))
    assert keys == {*same_model.SETTINGS, *compared_keys, *inert_keys}


def test_checker_restates_every_formula_function_and_missing_token():
    assert same_rows.FUNCTIONS == expressions.FUNCTIONS
    assert set(expressions.OPERATORS.values()) <= set(same_rows.OPERATORS.values())
    tokens = {*number_parsing.MISSING_TOKENS, *number_parsing.NUMERIC_MISSING_TOKENS}
    assert set(same_rows.MISSING_TOKENS) == tokens


@pytest.mark.parametrize(
    "terms",
    [
        "log(dose) * site + offset(2 * t)",
        "I(dose >= 5) * site + I(dose < 4.5):t",
        "0 + I(t > 0) + factor(site) + C(dose)",
        r"I(-dose^2/3 - 2^-t + 1e-5 * `my \`b\``) + I((dose - 5) * (dose > 5)) + sqrt(abs(t))",
    ],
)
def test_chain_with_formula_passes(clinic, terms):
    clinic.fit("--formula", f"ill ~ {terms}", "--l2", 0.1)
    clinic.verify()
    assert clinic.run_checkers() == ALL_PASS


@pytest.mark.parametrize(
    "convert, flags",
    [
        (lambda text: text.replace(",", "\t"), []),
        (lambda text: text.replace(",", ";").replace(".", ","), []),
        (lambda text: text.replace("my `b`", "b").replace(",", " \t "), []),
        (lambda text: text.split("\n", 1)[1], ["--no-header"]),
        (lambda text: '# A "title\n\n' + text.replace("my `b`", '"two\nlines"'), []),
        (lambda text: "\ufeff" + text.replace("yes", " YES ", 3).replace("\n", "\r\n"), []),
        (lambda text: text.replace("site", "région"), ["--encoding", "cp1252"]),
    ],
)
@pytest.mark.parametrize("is_gzip", [False, True])
def test_chain_with_file_format_passes(clinic, convert, flags, is_gzip):
    content = convert(clinic.table.read_text()).encode("cp1252" if "cp1252" in flags else "utf-8")
    if is_gzip:
        clinic.table = clinic.table.with_suffix(".gz")
        content = gzip.compress(content)
    clinic.table.write_bytes(content)
    clinic.fit(*flags)
    clinic.verify(*flags)
    assert clinic.run_checkers() == ALL_PASS


@pytest.mark.parametrize(
    "fit_flags, verify_flags", [([], []), (["--holdout", 0.25], []), ([], ["--l2", 1e-12])]
)
def test_chain_skips_lines_without_cluster_or_with_level_of_dropped_row(
    audit, fit_flags, verify_flags
):
    X, y = generate_sample(0, 80, 1)
    rows = [[x, "ab"[i % 2], i % 21 or "", label] for i, ((x,), label) in enumerate(zip(X, y))]
    write_csv(audit.table, ["x", "g", "ward", "y"], [*rows, ["", "only_here", 1, 0]])
    audit.fit("--cluster", "ward", "--drop-missing", *fit_flags)
    audit.verify(*verify_flags)
    assert audit.run_checkers() == ALL_PASS


def test_rows_appended_after_holdout_are_different(clinic, capsys):
    clinic.fit("--holdout", 0.2)
    clinic.verify()
    assert clinic.run_checkers() == ALL_PASS
    assert "Held out: 20.0% of the weight" in capsys.readouterr().out
    text = clinic.table.read_text()
    clinic.table.write_text(text + text.split("\n", 1)[1])
    assert clinic.run_checkers() == (0, 1, 0)


def test_chain_on_reversed_coefficients_fails(clinic):
    clinic.fit()
    content = json.loads(clinic.model.read_text())
    content["classes"].reverse()
    clinic.model.write_text(json.dumps(content))
    clinic.verify(status=1)
    assert clinic.run_checkers() == (0, 0, 3)


@pytest.mark.parametrize(
    "flags",
    [
        ["--positive", "no"],
        ["--classes", "yes,no"],
        ["--baseline", "ill=yes"],
        ["--baseline", "site=s"],
        ["--formula", "ill ~ dose + site + offset(dose)"],
        ["--offset", "my `b`"],
        ["--features", "dose"],
        ["--ignore", "site"],
        ["--ignore", "t"],
        ["--categorical", "dose"],
        ["--numeric", "site"],
        ["--missing", "5"],
    ],
)
def test_verify_with_flag_that_changes_predictions_is_rejected(clinic, flags):
    clinic.fit("--features", "dose,site", "--offset", "t", "--impute")
    message = get_error_message("verify", clinic.model, clinic.table, *flags)
    assert f"Omit {flags[0][2:]}, or import or fit the model again" in message


def test_verify_with_flags_that_repeat_the_model_is_accepted(clinic):
    flags = ["--features", "site,dose", "--offset", "t", "--positive", "no", "--baseline", "site=s"]
    clinic.fit(*flags)
    clinic.verify(*flags, "--classes", "yes,no", "--categorical", "site", "--numeric", "dose")
    assert clinic.run_checkers() == ALL_PASS


def test_renamed_columns_and_explicit_penalty_are_printed_as_overrides(clinic, capsys):
    clinic.fit("--offset", "t")
    clinic.table.write_text(clinic.table.read_text().replace(",t,ill", ",u,sick"))
    clinic.verify("--offset", "u", "--label", "sick", "--l2", 1e-12)
    assert clinic.run_checkers() == ALL_PASS
    output = capsys.readouterr().out
    for override in ("l2 = 1e-12", "label = 'sick'", "offset = 'u'"):
        assert f"Overridden: the proof has {override}" in output


@pytest.mark.parametrize("penalty", [["--l2", 0.1], ["--l1", 0.03]])
def test_chain_with_penalty_scales_proves_standardized_fit_on_raw_table(clinic, penalty):
    clinic.fit(*penalty, "--standardize")
    content = json.loads(clinic.model.read_text())
    scales = dict(zip(content["coefficients"], content["inference"]["standard_deviations"]))
    clinic.model.write_text(json.dumps({**content, "standardize": False}))
    clinic.verify(status=1)
    clinic.model.write_text(json.dumps({**content, "standardize": False, "penalty_scales": scales}))
    clinic.verify()
    assert clinic.run_checkers() == ALL_PASS
    # The diagnosis refits with the same scales.
    output = clinic.verify(penalty[0], 2 * penalty[1], status=1).stdout
    assert ("l2 = 0.1." if penalty[0] == "--l2" else "l1: the coefficients fit") in output
    assert "standardised-penalty" not in output


def test_verify_reads_coefficient_file_as_import_does(clinic, tmp_path):
    model = purelr.fit(clinic.table, ignore="t")
    rows = zip(["(Intercept)", *model.names], [model.intercept, *model.coefficients])
    clinic.model = write_csv(tmp_path / "estimates.csv", ["term", "estimate"], rows)
    assert '"t"' in get_error_message("verify", clinic.model, clinic.table)
    clinic.verify("--ignore", "t")
    assert clinic.run_checkers() == (2, 0, 0)


def test_verify_with_checksum_of_other_rows_is_rejected():
    arguments = ([[0], [0], [1], [1]], [0, 1, 0, 1], 0, [0])
    assert purelr.verify(*arguments, rows=4, log_loss=math.log(2))
    with pytest.raises(purelr.InputError, match="checksum is for 5 training rows"):
        purelr.verify(*arguments, rows=5)


def test_certificate_of_penalized_model_with_baseline_class_is_rejected(audit):
    X, _ = generate_sample(0, 30, 1)
    y = [i % 3 for i in range(30)]
    first, *others = purelr.fit(X, y, l2=0.1, multiclass=True).theta
    intercepts = [block[0] - first[0] for block in others]
    coefficients = [[block[1] - first[1]] for block in others]
    model = purelr.from_coefficients(X, y, intercepts, coefficients, l2=0.1, multiclass=True)
    assert model.verify(X, y)
    with pytest.raises(purelr.InputError, match="subtract its mean over the 3 classes"):
        model.verify(X, y, certificate=audit.certificate)

    # Following the message makes the chain pass.
    intercepts, coefficients = (
        [value - sum(values) / 3 for value in values] for values in zip(*model.theta)
    )
    write_csv(audit.table, ["x", "y"], [[x, label] for (x,), label in zip(X, y)])
    rows = [[value] for value in coefficients]
    model = purelr.from_coefficients(audit.table, None, intercepts, rows, l2=0.1, multiclass=True)
    model.save(audit.model)
    audit.verify()
    assert audit.run_checkers() == ALL_PASS


@pytest.mark.parametrize("name, status", [("optimal", 0), ("lasso", 0), ("separated", 3)])
def test_released_certificate_still_proves(name, status):
    assert get_status(proof, ROOT / f"tests/verification/certificate-0.4-{name}.json") == status


def test_certificate_of_python_objects_matches_model_but_has_no_source(audit):
    X, y = generate_sample(0, 20, 1)
    model = purelr.fit(X, y)
    model.verify(X, y, certificate=audit.certificate)
    model.save(audit.model)
    assert audit.run_checkers() == (0, 2, 0)


def test_certificate_path_equal_to_table_is_rejected(clinic):
    text = clinic.table.read_text()
    with pytest.raises(purelr.InputError, match="must be different files"):
        purelr.fit(clinic.table).verify(clinic.table, certificate=clinic.table)
    assert clinic.table.read_text() == text


@pytest.mark.parametrize("formula", ["~ x + flag", "~ 0 + x + x:flag"])
def test_chain_passes_for_imported_boolean_column(audit, formula):
    X, y = generate_sample(0, 40, 1)
    rows = [[x, i % 3 == 0, label] for i, ((x,), label) in enumerate(zip(X, y))]
    write_csv(audit.table, ["x", "flag", "y"], rows)
    fitted = purelr.fit(audit.table, formula=formula, numeric=["flag"])
    intercept, *beta = fitted.theta[0]
    coefficients = dict(zip(fitted.names, beta))
    model = purelr.from_coefficients(audit.table, None, intercept, coefficients, formula=formula)
    assert model.names[-1].endswith("flag=True")
    model.save(audit.model)
    audit.verify()
    assert audit.run_checkers() == ALL_PASS


def test_verify_of_model_with_unnamed_baseline_advises_import_with_baseline(audit):
    audit.table.write_text("site,y\neast,0\neast,1\nwest,0\nwest,1\n")
    arguments = {"intercept": 0, "coefficients": {"site=west": 0}}
    purelr.from_coefficients(**arguments).save(audit.model)
    message = audit.verify(status=2).stderr
    assert 'If that is "east", import the coefficients again, with the baseline' in message
    purelr.from_coefficients(**arguments, baselines={"site": "east"}).save(audit.model)
    audit.verify()
    assert audit.run_checkers() == ALL_PASS
