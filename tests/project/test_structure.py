"""The shape of the Python package: what may import what, and what the test suite itself must not let pass."""

import ast
import os
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from helpers import ROOT

PACKAGE = ROOT / "python" / "circleopt"
FILES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
MODULES = {name.removesuffix(".__init__"): path for name, path in FILES.items()}

# Each of these folders may import only those before it, and the rest of the package may import any of them.
LAYERS = ["_support", "_model", "_run", "_compare", "_optimize"]


def imports_of(name):
    """The package's modules that one imports: at the top, inside a function, or for type checkers."""
    path = MODULES[name]
    package = name.split(".") if path.name == "__init__.py" else name.split(".")[:-1]
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            source = ".".join([*base, *filter(None, [node.module])])
            for alias in node.names:
                if alias.name not in ("_core", "__version__"):
                    found.add(f"{source}.{alias.name}" if f"{source}.{alias.name}" in MODULES else source)
    return found & MODULES.keys()


IMPORTS = {name: imports_of(name) for name in MODULES}


def folder_of(name):
    return [*name.split("."), ""][1]


def test_the_imports_are_found():
    assert "circleopt._optimize.verification" in IMPORTS["circleopt._optimize.optimizer"]  # inside a function


def test_no_module_imports_itself_through_others():
    TopologicalSorter(IMPORTS).prepare()  # raises a CycleError that lists the modules


def test_the_library_does_not_import_the_command_line():
    library = [name for name in MODULES if folder_of(name) not in ("cli", "__main__")]
    assert [(name, other) for name in library for other in IMPORTS[name] if folder_of(other) == "cli"] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    members = [name for name in MODULES if folder_of(name) == layer]
    assert [(name, other) for name in members for other in IMPORTS[name] if folder_of(other) not in allowed] == []


@pytest.mark.parametrize(("ci", "outcome"), [("", "3 skipped"), ("true", "1 failed, 1 skipped, 1 error")])
def test_a_missing_package_skips_nothing_in_ci(tmp_path, ci, outcome):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_package')")
    (tmp_path / "test_function.py").write_text(
        "import pytest\n"
        "def test_package(): pytest.importorskip('no_such_package')\n"
        "def test_processor(): pytest.skip('not applicable: no such instructions')\n"
    )
    environment = os.environ | {"CI": ci, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "conftest", "--continue-on-collection-errors", "."]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert outcome in done.stdout
