"""The dependency rules between packages.

Every import counts, including those inside functions and under TYPE_CHECKING.
"""

import ast
import graphlib
import subprocess
import sys

import pytest
from helpers import ROOT

# A package may import only from itself and from the layers before it.
LAYERS = [
    {"errors", "proof", "same_model", "same_rows", "utils"},
    {"vectors", "options", "formula"},
    {"core", "softmax", "linalg"},
    {"readers", "solver", "multiprecision"},
    {"preprocessing"},
    {"stats"},
    {"model"},
    {"training", "serialization", "export", "comparison"},
    {"verification", "digits"},
    {"conformance", "report"},
    {"api", "oracle", "cli"},
    {"__main__"},
    {"__init__"},
]
CHECKERS = ("purelr.proof", "purelr.same_model", "purelr.same_rows")


def parse_modules():
    """Return the syntax tree of each module in purelr, by dotted name."""
    trees = {}
    for path in (ROOT / "purelr").rglob("*.py"):
        name_parts = path.relative_to(ROOT).with_suffix("").parts
        module_name = ".".join(name_parts).removesuffix(".__init__")
        trees[module_name] = ast.parse(path.read_text(encoding="utf-8"))
    return trees


MODULE_TREES = parse_modules()


def find_imports(tree):
    """Yield the name of each module that the syntax tree `tree` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "relative imports are not allowed"
            for alias in node.names:
                submodule_name = f"{node.module}.{alias.name}"
                yield submodule_name if submodule_name in MODULE_TREES else node.module


def find_internal_imports(module_name):
    return {name for name in find_imports(MODULE_TREES[module_name]) if name in MODULE_TREES}


def get_package(module_name):
    return "__init__" if module_name == "purelr" else module_name.split(".")[1]


def get_layer_index(module_name):
    package = get_package(module_name)
    return next(index for index, packages in enumerate(LAYERS) if package in packages)


def test_find_imports_includes_imports_inside_functions():
    tree = ast.parse("def f():\n    from purelr.cli.commands import fit\n    import numpy")
    assert list(find_imports(tree)) == ["purelr.cli.commands.fit", "numpy"]


def test_packages_import_only_from_lower_layers():
    for importer in MODULE_TREES:
        for imported in find_internal_imports(importer):
            if get_package(imported) != get_package(importer):
                assert get_layer_index(imported) < get_layer_index(importer), (importer, imported)


def test_import_graph_is_acyclic():
    graph = {name: find_internal_imports(name) for name in MODULE_TREES}
    sorted_names = list(graphlib.TopologicalSorter(graph).static_order())  # Raises on a cycle.
    assert len(sorted_names) >= len(graph)


@pytest.mark.parametrize("checker", CHECKERS)
def test_checker_imports_nothing_from_purelr(checker):
    assert not [name for name in find_imports(MODULE_TREES[checker]) if name.startswith("purelr")]


@pytest.mark.skipif(sys.version_info < (3, 10), reason="needs sys.stdlib_module_names")
def test_modules_import_only_standard_library():
    top_level_names = {
        name.split(".")[0] for tree in MODULE_TREES.values() for name in find_imports(tree)
    }
    assert top_level_names <= {"purelr", *sys.stdlib_module_names} - {"ctypes"}


def test_library_modules_do_not_print():
    for module_name, tree in MODULE_TREES.items():
        if not module_name.startswith("purelr.cli") and module_name not in CHECKERS:
            identifiers = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            assert "print" not in identifiers, module_name


def test_solver_submodules_are_not_imported_from_other_packages():
    for importer in MODULE_TREES:
        if not importer.startswith("purelr.solver"):
            imports = find_internal_imports(importer)
            assert not [name for name in imports if name.startswith("purelr.solver.")], importer


def test_digits_command_with_gradient_ascent_loads_no_solver_module():
    script = "import sys, purelr.cli; purelr.cli.main(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, "digits"], cwd=ROOT, text=True)
    assert [name for name in output.split() if name.startswith("purelr.solver.")] == []


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs __lazy_modules__")
def test_plain_fit_loads_no_module_of_other_features(tmp_path):
    data_path = tmp_path / "data.csv"
    data_path.write_text("x,y\n1,0\n2,1\n3,0\n4,1\n")
    script = "import sys, purelr.cli; purelr.cli.main(); print(*sys.modules)"
    command = [sys.executable, "-c", script, "fit", data_path]
    loaded_modules = set(subprocess.check_output(command, cwd=ROOT, text=True).split())
    assert "purelr.solver.newton" in loaded_modules
    assert not loaded_modules & {
        "ast",
        "purelr.model.prediction",
        "purelr.solver.bias_reduction",
        "purelr.solver.warm_starts",
        "purelr.stats.metrics",
        "purelr.training.fit_errors",
    }
