"""The layers of the Python package. julia/test/structure.jl holds the core's."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import batched_linalg
import pytest

PACKAGE = Path(batched_linalg.__file__).parent
CORE = Path(__file__).parents[1] / "julia" / "src"


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


MODULES = {module_name(path).removesuffix(".__init__"): path for path in PACKAGE.rglob("*.py")}


def imports_of(path):
    """The package's modules that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            package = module_name(path).rpartition(".")[0]
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in MODULES else source


def test_there_is_no_import_circle():
    graph = {name: set(imports_of(path)) for name, path in MODULES.items()}
    assert "batched_linalg._torch" in graph["batched_linalg._dispatch"]
    graphlib.TopologicalSorter(graph).prepare()


def test_the_formulas_import_no_framework_and_no_call():
    for path in PACKAGE.glob("_derivatives/*.py"):
        assert all("._derivatives" in name for name in imports_of(path))
        assert not re.search(r"(import|from) (torch|jax)", path.read_text())


@pytest.mark.parametrize(
    "folder",
    [PACKAGE / "_call", *(CORE / name for name in ("core", "runtime", "capi", "bindings/python"))],
    ids=lambda folder: folder.name,
)
def test_the_way_of_a_call_names_no_operation(folder):
    names = re.compile(r"(?<![a-z])(svd|eigh|qr|lq|polar|matmul)(?![a-z])", re.IGNORECASE)
    sources = [path for path in folder.rglob("*") if path.suffix in (".py", ".jl", ".cu", ".cuh")]
    assert sources
    assert [path.name for path in sources if names.search(path.read_text())] == []
