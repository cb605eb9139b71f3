"""The public API is discoverable, and its numpydoc docstrings match its signatures."""

import ast
import inspect
import pydoc
import re
import subprocess
import sys
from collections import namedtuple

import pytest
from helpers import ROOT

import purelr
from purelr.options.definitions import OPTIONS, OUTPUT_GROUP
from purelr.stats.evaluation import Evaluation


def list_defined_functions(module):
    """Return the public functions that `module` defines, by their names relative to `purelr`."""
    prefix = module.__name__.removeprefix("purelr.")
    return {
        f"{prefix}.{name}": function
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


MODEL_METHOD_NAMES = [
    "compare",
    "evaluate",
    "explain",
    "export",
    "log_odds",
    "predict",
    "predict_proba",
    "save",
    "summary",
    "table",
    "verify",
]
PUBLIC_FUNCTIONS = {
    "fit": purelr.fit,
    "from_coefficients": purelr.from_coefficients,
    "load": purelr.load,
    "verify": purelr.verify,
    "report.save": purelr.report.save,
    **{
        f"oracle.{name}": function
        for name, function in inspect.getmembers(purelr.oracle, inspect.isfunction)
        if name in purelr.oracle.__all__
    },
    "Evaluation.as_dict": Evaluation.as_dict,
    **{f"Model.{name}": getattr(purelr.Model, name) for name in MODEL_METHOD_NAMES},
}
# The textbook's functions. To keep their files short, one legend defines the shared parameters.
FORMULA_FUNCTIONS = {
    **list_defined_functions(purelr.core),
    **list_defined_functions(purelr.softmax),
}
# The command whose options each function accepts as `**keywords`.
COMMAND_BY_FUNCTION_NAME = {
    "from_coefficients": "import",
    "verify": "verify",
    "Model.compare": "compare",
    "Model.evaluate": "evaluate",
    "Model.explain": "predict",
    "Model.log_odds": "predict",
    "Model.predict": "predict",
    "Model.predict_proba": "predict",
    "Model.verify": "verify",
}
# `verify` takes these keys of a coefficient file as keywords, although they are not options.
COEFFICIENT_FILE_KEYS = {"baselines", "fill_values", "penalty_scales"}
FUNCTIONS_THAT_REJECT_THRESHOLD = {"Model.log_odds", "Model.predict_proba"}
FUNCTIONS_THAT_NEVER_RAISE = {"Evaluation.as_dict", "Model.summary", "Model.table"}

# One entry of a docstring section: `name : type_text`, and the indented lines below it.
Entry = namedtuple("Entry", "name type_text description")


def parse_section(documented_object, title):
    """Return the entries of the numpydoc section `title` in the docstring of the object."""
    _, *titles_and_bodies = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented_object))
    body_by_title = dict(zip(titles_and_bodies[0::2], titles_and_bodies[1::2]))
    entries = []
    entry_pattern = r"(?m)^(\S.*)\n?((?: +.*\n?)*)"
    for heading, description in re.findall(entry_pattern, body_by_title.get(title, "")):
        name, _, type_text = heading.partition(" : ")
        entries.append(Entry(name, type_text, " ".join(description.split())))
    return entries


def get_parameters(function):
    """Return the parameters of `function` except `self`, by the names that numpydoc gives them."""
    parameters = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            parameters[f"**{name}"] = parameter
        elif name != "self":
            parameters[name] = parameter
    return parameters


def run_python(*arguments):
    """Run `arguments` in a new interpreter, in which no lazy name is loaded yet."""
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("module_name", ["purelr", "purelr.oracle"])
def test_dir_lists_lazy_names_without_importing_them(module_name):
    script = f"""
import sys
import {module_name} as module
assert set(module.__all__) <= set(dir(module)), dir(module)
assert "purelr.solver" not in sys.modules
"""
    process = run_python("-c", script)
    assert process.returncode == 0, process.stderr


def test_help_documents_lazy_functions_and_classes():
    text = pydoc.render_doc(purelr, renderer=pydoc.plaintext)
    for name in ("fit", "from_coefficients", "load", "verify", "class Model"):
        assert re.search(rf"(?m)^    {name}\(", text), name


def test_getattr_resolves_every_exported_name():
    for name in purelr.__all__:
        assert getattr(purelr, name).__name__.rpartition(".")[2] == name


def test_getattr_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="module 'purelr' has no attribute 'fitt'"):
        _ = purelr.fitt


@pytest.mark.slow
def test_type_checker_rejects_only_unknown_names(tmp_path):
    pytest.importorskip("mypy")
    valid_names = [*purelr.__all__, *(f"oracle.{name}" for name in purelr.oracle.__all__)]
    lines = ["import purelr", *(f"purelr.{name}" for name in valid_names)]
    lines += ["purelr.fitt", "purelr.oracle.exactt"]
    flags = ["--cache-dir", tmp_path, "--follow-imports=silent"]
    output = run_python("-m", "mypy", *flags, "-c", "\n".join(lines)).stdout
    assert re.findall(r'error: Module has no attribute "(\w+)"', output) == ["fitt", "exactt"]
    assert output.count("error:") == 2, output


def test_public_functions_table_covers_every_exported_function():
    for module, prefix in ((purelr, ""), (purelr.oracle, "oracle."), (purelr.report, "report.")):
        for name in module.__all__:
            if inspect.isfunction(getattr(module, name)):
                assert prefix + name in PUBLIC_FUNCTIONS
    for name, value in vars(purelr.Model).items():
        if inspect.isfunction(value) and not name.startswith("_"):
            assert f"Model.{name}" in PUBLIC_FUNCTIONS


@pytest.mark.parametrize("function_name", PUBLIC_FUNCTIONS)
def test_docstring_parameters_match_signature(function_name):
    function = PUBLIC_FUNCTIONS[function_name]
    parameters = get_parameters(function)
    entries = parse_section(function, "Parameters")
    assert [entry.name for entry in entries] == list(parameters)

    for entry in entries:
        assert entry.description, entry.name
        parameter = parameters[entry.name]
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        type_name, _, default_text = entry.type_text.partition(", default=")
        assert type_name, entry.name
        if parameter.default is parameter.empty:
            assert not default_text, entry.name
        else:
            # Comparing each repr distinguishes 0, 0.0 and False.
            assert repr(ast.literal_eval(default_text)) == repr(parameter.default), entry.name


@pytest.mark.parametrize("function_name", PUBLIC_FUNCTIONS)
def test_docstring_documents_result_and_exceptions(function_name):
    function = PUBLIC_FUNCTIONS[function_name]
    results = parse_section(function, "Returns")
    exceptions = parse_section(function, "Raises")
    returns_value = inspect.signature(function).return_annotation != "None"
    assert bool(results) == returns_value
    assert bool(exceptions) == (function_name not in FUNCTIONS_THAT_NEVER_RAISE)
    for entry in results + exceptions:
        assert entry.description, entry.name


@pytest.mark.parametrize("function_name, command", COMMAND_BY_FUNCTION_NAME.items())
def test_docstring_lists_exactly_the_accepted_keywords(function_name, command):
    function = PUBLIC_FUNCTIONS[function_name]
    accepted_names = {
        name
        for name, option in OPTIONS.items()
        if command in option.commands and option.group != OUTPUT_GROUP
    }
    accepted_names -= set(get_parameters(function))
    if function_name in FUNCTIONS_THAT_REJECT_THRESHOLD:
        accepted_names.remove("threshold")
    if command == "import":
        accepted_names -= {"holdout", "seed"}  # These are declared only to explain their rejection.
    keywords_entry = parse_section(function, "Parameters")[-1]
    assert keywords_entry.name == "**keywords"
    documented_names = set(re.findall(r"`(\w+)`", keywords_entry.description))
    assert documented_names - COEFFICIENT_FILE_KEYS == accepted_names
    # `fit` documents each of them, except the one that it does not have.
    assert accepted_names - {"classes"} <= set(get_parameters(purelr.fit))


def test_model_docstring_attributes_exist():
    model = purelr.fit([[0], [0], [1], [1]], [0, 1, 0, 1])
    entries = parse_section(purelr.Model, "Attributes")
    assert {"intercept", "coefficients", "classes"} <= {entry.name for entry in entries}
    for entry in entries:
        assert hasattr(model, entry.name), entry.name
        assert entry.type_text, entry.name
        assert entry.description, entry.name


@pytest.mark.parametrize("function_name", FORMULA_FUNCTIONS)
def test_formula_parameters_are_in_legend_or_docstring(function_name):
    function = FORMULA_FUNCTIONS[function_name]
    legend_lines = re.findall(r"(?m)^    (.*)", sys.modules[function.__module__].__doc__)
    formula = inspect.getdoc(function).partition(">>>")[0]
    documented_words = re.findall(r"\w+", " ".join([*legend_lines, formula]))
    assert set(get_parameters(function)) <= set(documented_words)
