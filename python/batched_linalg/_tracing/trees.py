"""Arguments and results as a flat list of tensors, and a *tree spec* that says how they were held.

A spec is a plain number, a string, None, or a tuple that starts with its kind. As JSON it is
stored in exported programs. torch.compile runs through `flatten` and `unflatten`.
"""

import json
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .._arrays.structure import Structure, StructuredArray, StructureIdentity, on_structure
from .._base.dynamo import constant
from .._blocks.moves import MOVES_BY_SERIAL, Moves
from .._blocks.network import Network, recalled_network
from .._call.bind import RESULT_TYPES
from .._call.containers import AbstractArray
from ..packed import Packed, layout_with, on_layout

Spec: TypeAlias = Any


def flatten(given: Any, leaves: list[Any], is_keyword: bool = False) -> Spec:
    """The spec. The tensors, or the abstract arrays, are appended to `leaves`."""
    is_compiled = torch.compiler.is_dynamo_compiling()
    if given is None or isinstance(given, str):
        return given
    if is_keyword and isinstance(given, (np.ndarray, np.generic)):
        return flatten(torch.as_tensor(given) if is_compiled else given.tolist(), leaves, True)
    if isinstance(given, (bool, int, float, torch.SymInt, torch.SymFloat)):
        return guard_scalar(given)
    if isinstance(given, complex):
        return "complex", given.real, given.imag
    if isinstance(given, (Tensor, AbstractArray)):
        leaves.append(given)
        # Shapes may depend on a keyword's values, so they are fixed, and checked in each run.
        return (
            ("fixed", len(leaves) - 1, _values(given)) if is_keyword else ("leaf", len(leaves) - 1)
        )
    if isinstance(given, Packed):
        return "packed", flatten(given.data, leaves), *given._layout.identity
    if isinstance(given, StructuredArray):
        return "tensor", flatten(given._data, leaves), _structure_spec(given._structure.identity)
    if isinstance(given, Structure):
        return "structure", _structure_spec(given.identity)
    if isinstance(given, Network):
        text, operands, path, constants, nonzeros, result = given.identity
        structures = ("tuple", *[_structure_spec(operand) for operand in operands])
        path, constants = flatten(path, [], True), flatten(constants, [], True)
        prescribed = None if result is None else _structure_spec(result)
        return "network", text, structures, path, constants, nonzeros, prescribed
    if isinstance(given, Mapping):
        keys = flatten(list(given.keys()), leaves, True)
        return "dict", keys, flatten(list(given.values()), leaves, is_keyword)
    if isinstance(given, Moves):
        return "made", _literal(given._serial)
    if not is_compiled and isinstance(given, Iterator):  # The plain call has used it up.
        raise TypeError("an iterator cannot be traced; pass a list")
    if isinstance(given, (np.ndarray, bytes)) or not isinstance(given, Iterable):
        raise TypeError(
            f"a {type(given).__name__} cannot be traced; pass tensors as blocks, and numbers, "
            "strings or tuples of these as keys and keywords"
        )
    kind = "tuple" if isinstance(given, tuple) else "list"
    if not is_compiled and RESULT_TYPES.get(type(given).__name__) is type(given):
        kind = type(given).__name__
    return kind, *[flatten(item, leaves, is_keyword) for item in given]


def unflatten(spec: Spec, leaves: Any) -> Any:
    if not isinstance(spec, tuple):
        return spec
    kind = spec[0]
    if kind == "leaf":
        return leaves[spec[1]]
    if kind == "packed":
        return on_layout(layout_with(spec[2:]), unflatten(spec[1], leaves))
    if kind == "fixed":
        return unflatten(spec[2], leaves)
    if kind == "object":
        return spec[1]
    parts = [unflatten(part, leaves) for part in spec[1:]]
    if kind in ("list", "tuple"):
        return parts if kind == "list" else tuple(parts)
    if kind == "tensor":
        return on_structure(Structure(parts[1]), parts[0])
    if kind in ("structure", "network"):
        return Structure(parts[0]) if kind == "structure" else recalled_network(tuple(parts))
    if kind == "dict":
        return dict(zip(parts[0], parts[1], strict=True))
    if kind in ("complex", "Moves"):
        return complex(*parts) if kind == "complex" else Moves(*parts)
    return RESULT_TYPES[kind](*parts)


@constant
def _structure_spec(identity: StructureIdentity) -> Spec:
    legs, codes, offsets = identity
    return "tuple", _labels_spec(legs), codes, offsets


def _labels_spec(labels: Any) -> Spec:
    if isinstance(labels, tuple):
        return "tuple", *map(_labels_spec, labels)
    if labels is None or isinstance(labels, str | int | float | np.generic):
        return labels.item() if isinstance(labels, np.generic) else labels
    raise TypeError(
        f"a {type(labels).__name__} cannot be traced; use numbers, strings or tuples as labels"
    )


@constant
def _values(tensor: Any) -> Any:
    if type(tensor) is not Tensor or tensor.requires_grad:
        raise TypeError("keywords are constants of a traced program; pass numbers or lists")
    return flatten(tensor.tolist(), [], True)


@constant
def _literal(serial: str) -> str:
    columns = MOVES_BY_SERIAL[serial]._as_lists()
    return to_text(("Moves", *(flatten(column, [], True) for column in columns)))


def to_text(spec: Spec) -> str:
    return json.dumps(spec, separators=(",", ":"), default=lambda table: {"words": _words(table)})


def _words(table: bytes) -> list[int]:
    return memoryview(table).cast("q").tolist()


def from_text(text: str, fixed: dict[int, Any]) -> Any:
    """The spec, with its objects made. `fixed` gets the values of keywords, by position."""

    def revived(node: Any) -> Any:
        if isinstance(node, dict):
            return array("q", node["words"]).tobytes()
        if not isinstance(node, list):
            return node
        if node[0] == "made":
            return "object", unflatten(from_text(node[1], fixed), ())
        spec = tuple(map(revived, node))
        if node[0] == "fixed":
            fixed[node[1]] = unflatten(spec, ())
        return spec

    return revived(json.loads(text))
