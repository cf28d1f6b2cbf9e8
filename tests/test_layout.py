"""The package's layers, as docs/architecture.md draws them."""

import ast
import graphlib
from pathlib import Path

import pytest

import dqn_runner

ROOT = Path(dqn_runner.__file__).parent
LAYERS = """
cli __init__ api sweeps run trackers export distributed evaluation build offline backends graphs kernels learning
traces networks replay extend agents base analysis envs storage config system migrate errors
""".split()  # noqa: SIM905
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in ROOT.rglob("*.py")
    if path.parent.name != "conf"
}


def imports(module):
    """The package's own modules that it imports, inside functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (own for name in names if (own := name.removeprefix("dqn_runner.")) != name and own in FILES)


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def test_each_package_imports_only_from_those_below_it():
    assert [(module, other) for module in FILES for other in imports(module) if layer(other) < layer(module)] == []


def test_no_modules_import_each_other():
    try:
        graphlib.TopologicalSorter({module: set(imports(module)) for module in FILES}).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" -> ".join(error.args[1]))


@pytest.mark.parametrize("backend", ["kernels", "graphs"])
def test_only_one_module_knows_a_back_end(backend):
    users = {module for module in FILES for other in imports(module) if other.startswith(f"{backend}.")}
    assert {module.partition(".")[0] for module in users} - {"build"} == {"backends", backend}
