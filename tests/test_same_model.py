"""Tests of same_model.py alone, on a literal model file and certificate.

tools/mutate_proof.py changes each comparison and constant in same_model.py, and expects a failure
here. tests/verification/test_audit_chain.py runs it on the certificates that `verify` writes.
"""

import json
import math

import pytest
from checker_runs import DIFFERENT, NOT_CHECKED, SAME, capture_result, run_as_script, write_inputs

from purelr import same_model

SETTINGS = {
    **dict.fromkeys(same_model.SETTINGS),
    "features": {"dose": None, "site": ["n", "s"]},
    "terms": ["dose", {"name": "site=s", "factors": [{"expression": "site", "level": "s"}]}],
    "has_intercept": True,
    "given_as_values": [],
    "spellings": {},
    "label": "ill",
    "l2": 0.5,
    "l1": 0.0,
    "standardize": False,
}
SOURCE = {
    "format": {"header": True},
    "roles": {},
    "missing": None,
    "holdout": None,
    "class_weights": [1, 1],
}
THREE_CLASS_MODEL = {
    "classes": [1, 2, 3],
    "intercept": {"3": 7, "2": 4, "1": 1},
    "coefficients": {str(k + 1): {"dose": 3 * k + 2, "site=s": 3 * k + 3} for k in range(3)},
}


def make_model(**changes):
    return {
        "format": "purelr-model",
        "version": 5,
        "classes": ["no", "yes"],
        "intercept": 0.0,
        "coefficients": {"site=s": 0.3, "dose": 0.1},
        **SETTINGS,
        **changes,
    }


def make_headerless_source(*columns):
    return {"format": {"header": False, "columns": columns}}


def make_certificate(settings=(), source=(), **changes):
    """Return the certificate that matches `make_model`, with each of its objects updated."""
    if source is not None:
        source = {**SOURCE, **dict(source)}
    return {
        "names": ["dose", "site=s"],
        "label": "ill",
        "class_names": ["no", "yes"],
        "coefficients": [[0.0, 0.1, 0.3]],
        "intercept": True,
        "l2": 0.5,
        "l1": 0.0,
        "standardize": False,
        "penalty_scales": None,
        "y": [0, 0, 1],
        "weights": None,
        "model": {**SETTINGS, **dict(settings)},
        "source": source,
        **changes,
    }


@pytest.fixture
def run_checker(tmp_path):
    """A function that runs the checker. Without a model, it takes the certificate's settings."""

    def run_checker(certificate, model=None):
        model = model or make_model(**certificate["model"])
        paths = write_inputs(tmp_path, certificate, json.dumps(model).encode())
        return capture_result(lambda: same_model.main(*paths))

    return run_checker


def test_matching_model_prints_one_line(run_checker):
    assert run_checker(make_certificate()) == (SAME, "Same model.\n")
    assert run_checker(make_certificate(source=None)) == (SAME, "Same model.\n")


@pytest.mark.parametrize(
    "changes, status, message",
    [
        ({"intercept": -0.0}, DIFFERENT, "'intercept' is -0.0 in the model file, and 0.0 in"),
        ({"coefficients": {"dose": math.nextafter(0.1, 1), "site=s": 0.3}}, DIFFERENT, "'dose'"),
        ({"coefficients": {"dose": 0.3, "site=s": 0.1}}, DIFFERENT, "'dose' is 0.3"),
        ({"coefficients": {"dose": 0.1, "site=s": 0.3, "x": 0}}, DIFFERENT, "number of coeff"),
        ({"classes": ["yes", "no"]}, DIFFERENT, "the classes are ['yes', 'no']"),
        ({"features": {"site": ["n", "s"], "dose": None}}, DIFFERENT, "order differs"),
        ({"threshold": 0.3}, DIFFERENT, "another value of threshold"),
        ({"version": 2}, NOT_CHECKED, "version"),
        ({"version": 6}, NOT_CHECKED, "version"),
        ({"format": "other"}, NOT_CHECKED, "expected a purelr model file"),
        ({"coefficients": {"dose": 0.1, "x\n": 0.3}}, NOT_CHECKED, "KeyError"),
    ],
)
def test_altered_model_fails_with_message(run_checker, changes, status, message):
    result = run_checker(make_certificate(), make_model(**changes))
    assert result.status == status
    assert message in result.output


@pytest.mark.parametrize(
    "certificate, message",
    [
        (make_certificate(names=["site=s", "dose"]), "other names"),
        (make_certificate(coefficients=[[0.0, 0.1, 0.3]] * 3), "number of classes"),
        (make_certificate(coefficients=[[0.0, 0.1]]), "number of coefficients"),
        (make_certificate({"firth": True}), "Firth"),
        (make_certificate({"offset": "t"}), "offset column"),
        (make_certificate({"given_as_values": ["offset"]}), "offset column"),
        (make_certificate(source={"roles": {"offset": "t"}}), "offset column"),
        (make_certificate({"fill_values": {"dose": 1}}, {"missing": ["5"]}), "imputed"),
        (make_certificate(source=make_headerless_source("site", "dose")), "model's order"),
    ],
)
def test_inconsistent_certificate_is_different(run_checker, certificate, message):
    result = run_checker(certificate)
    assert result.status == DIFFERENT
    assert message in result.output


def test_certificate_without_model_key_is_not_checked(run_checker):
    assert run_checker({}, make_model()) == (
        NOT_CHECKED,
        "NOT CHECKED: the certificate predates purelr 0.5.\n",
    )


def test_three_classes_are_compared_by_label(run_checker):
    coefficients = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    model = make_model(**THREE_CLASS_MODEL)
    certificate = make_certificate(class_names=[1, 2, 3], coefficients=coefficients)
    assert run_checker(certificate, model).status == SAME
    assert (
        run_checker({**certificate, "coefficients": coefficients[::-1]}, model).status == DIFFERENT
    )
    assert run_checker({**certificate, "class_names": [True, 2, 3]}, model).status == DIFFERENT


@pytest.mark.parametrize(
    "key, value, first_version", [("fill_values", {"dose": 1}, 5), ("spellings", {"site": {}}, 4)]
)
@pytest.mark.parametrize("version", [3, 4, 5])
def test_key_that_the_version_lacks_is_ignored(run_checker, key, value, first_version, version):
    result = run_checker(
        make_certificate({key: value}), make_model(version=version, **{key: value})
    )
    assert result.status == (SAME if version >= first_version else DIFFERENT)


@pytest.mark.parametrize(
    "certificate, override",
    [
        (make_certificate(l2=0), "l2 = 0, and the model file has 0.5"),
        (make_certificate(l1=1), "l1 = 1"),
        (make_certificate(source={"roles": {"cluster": "c"}}), "cluster = 'c'"),
        (
            make_certificate(source=make_headerless_source("dose", "site", "ill")),
            "had_names = False",
        ),
        (make_certificate(standardize=True), "standardize = True"),
        (make_certificate(penalty_scales=[2, 3]), "penalty_scales = {'dose': 2, 'site=s': 3}"),
        (make_certificate(intercept=False), "has_intercept = False"),
        (make_certificate(label="x\nSame model."), "label = 'x\\nSame model.'"),
        (make_certificate(source={"roles": {"weight": "w"}}), "weight = 'w'"),
        (make_certificate({"offset": "t"}, {"roles": {"offset": "u"}}), "offset = 'u'"),
        (make_certificate(source={"missing": ["5"]}), "missing = ['5']"),
        (make_certificate(source={"holdout": 0.5}), "holdout = 0.5"),
        (make_certificate(source={"class_weights": [1, 1 + 2e-12]}), "class_weight = [1, 1.0"),
        (make_certificate({"class_weight": {"yes": 3}}), "class_weight = [1, 1]"),
        (make_certificate({"class_weight": "balanced"}), "class_weight = [1, 1]"),
        (make_certificate({"class_weight": "balanced"}, weights=[1, 1, 1]), "class_weight"),
    ],
)
def test_other_objective_is_printed_as_override(run_checker, certificate, override):
    status, output = run_checker(certificate)
    assert status == SAME
    assert output.startswith(f"Same model.\nOverridden: the proof has {override}")
    assert output.count("\n") == 2


@pytest.mark.parametrize(
    "certificate",
    [
        make_certificate({"class_weight": {"yes": 3}}, {"class_weights": [1 + 5e-13, 3]}),
        make_certificate({"class_weight": "balanced"}, weights=[0.75, 0.75, 1.5]),
        make_certificate({"class_weight": "balanced"}, y=[0, 1]),
        make_certificate(
            {"positions": ["site", "id", "dose"], "had_names": False},
            make_headerless_source("site", "dose"),
        ),
        make_certificate({"penalty_scales": {"site=s": 3, "dose": 2}}, penalty_scales=[2, 3]),
    ],
)
def test_objective_that_model_states_is_no_override(run_checker, certificate):
    assert run_checker(certificate) == (SAME, "Same model.\n")


def test_balanced_class_weights_are_checked_by_class_total():
    model = {"class_weight": "balanced"}
    # The totals are 1, 1 and 1 + 1.5e-12. Their complements are within the tolerance.
    certificate = {"y": [0, 1, 2], "weights": [1, 1, 1 + 1.5e-12]}
    assert not same_model.has_model_class_weights(certificate, model)


def test_script_requires_two_arguments(tmp_path):
    paths = write_inputs(tmp_path, make_certificate(), json.dumps(make_model()).encode())
    assert run_as_script(same_model, paths) == (SAME, "Same model.\n")
    status, output = run_as_script(same_model, paths[:1])
    assert status == NOT_CHECKED
    assert "usage" in output
