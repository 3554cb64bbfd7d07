"""The layers of the Python package. julia/test/structure.jl holds the core's."""

import ast
import collections
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import batched_linalg
import pytest

PACKAGE = Path(batched_linalg.__file__).parent
REPOSITORY = Path(__file__).parents[1]
CORE = REPOSITORY / "julia" / "src"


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
    assert "batched_linalg._torch.node" in graph["batched_linalg._eager"]
    graphlib.TopologicalSorter(graph).prepare()


def documented_levels():
    """For each file or folder at the package's top, its row in the table, from the bottom."""
    page = (REPOSITORY / "docs/architecture.md").read_text()
    table = page.partition("| Python's layer |")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1]) for row in table.splitlines()[2:]]
    return {name: level for level, row in enumerate(reversed(rows)) for name in row}


def test_imports_go_down_the_documented_layers():
    levels = documented_levels()
    assert levels.keys() <= {path.stem for path in PACKAGE.iterdir()}
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders <= levels.keys()

    def layer(module):
        """The modules with the public functions are one layer."""
        name = (*module.split("."), "__init__")[1]
        return name if name in levels else "svd"

    upwards = [
        (name, imported)
        for name, path in MODULES.items()
        for imported in imports_of(path)
        if layer(name) != layer(imported) and levels[layer(name)] <= levels[layer(imported)]
    ]
    assert upwards == []


def test_adapters_use_public_names_alone():
    adapters = {name: path for name, path in MODULES.items() if name.split(".")[1:2] == ["interop"]}
    del adapters["batched_linalg.interop.hooks"], adapters["batched_linalg.interop.cache"]
    imported = {name for path in adapters.values() for name in imports_of(path)}
    assert "batched_linalg.einsum" in imported
    assert [name for name in imported if name.split(".")[1].startswith("_")] == []
    private = re.compile(r"\._(structure|layout|table)\b")
    assert [name for name, path in adapters.items() if private.search(path.read_text())] == []


def test_the_top_level_has_only_public_modules():
    assert {path.name for path in PACKAGE.glob("_*.py")} == {"__init__.py", "__main__.py"}


def test_the_formulas_import_no_framework_and_no_call():
    paths = list(PACKAGE.glob("_formulas/*.py"))
    assert paths
    for path in paths:
        assert all(name.split(".")[1] in ("_formulas", "_base") for name in imports_of(path))
        assert not re.search(r"(import|from) (torch|jax)", path.read_text())


def test_no_two_classes_share_a_name():
    nodes = (node for path in MODULES.values() for node in ast.walk(ast.parse(path.read_text())))
    counts = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    counts["Contraction"] -= 1  # JAX's module has the public names too.
    assert [name for name, count in counts.items() if count > 1] == []


def test_names_say_what_a_thing_is():
    def names(path):
        for node in ast.walk(ast.parse(path.read_text())):
            yield from (getattr(node, field, None) for field in ("id", "arg", "attr"))

    assert [name for name, path in MODULES.items() if {"own", "of"} & set(names(path))] == []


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
