"""Arguments and results as a flat list of tensors, and a *skeleton* that says how they were held.

A skeleton is a plain number, a string, None, or a tuple that starts with its kind. As JSON it is
stored in exported programs. torch.compile runs through `take_apart` and `put_together`.
"""

import json
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .._compiler import constant
from .._outlines import CONSTRUCTORS, Sketch
from ..packed import Packed, layout_with, on_layout


def take_apart(given: Any, leaves: list[Any], is_keyword: bool = False) -> Any:
    """The skeleton. The tensors, or the sketches of an outline, are appended to `leaves`."""
    is_compiled = torch.compiler.is_dynamo_compiling()
    if given is None or isinstance(given, str):
        return given
    if is_keyword and isinstance(given, (np.ndarray, np.generic)):
        return take_apart(torch.as_tensor(given) if is_compiled else given.tolist(), leaves, True)
    if isinstance(given, (bool, int, float, torch.SymInt, torch.SymFloat)):
        return guard_scalar(given)
    if isinstance(given, complex):
        return "complex", given.real, given.imag
    if isinstance(given, (Tensor, Sketch)):
        leaves.append(given)
        # Shapes may depend on a keyword's values, so they are fixed, and checked in each run.
        return (
            ("fixed", len(leaves) - 1, _values(given)) if is_keyword else ("leaf", len(leaves) - 1)
        )
    if isinstance(given, Packed):
        return "packed", take_apart(given.data, leaves), *given._layout.identity
    if isinstance(given, Mapping):
        keys = take_apart(list(given.keys()), leaves, True)
        return "dict", keys, take_apart(list(given.values()), leaves, is_keyword)
    if hasattr(given, "_as_literal"):
        return "made", _literal(given)
    if not is_compiled and isinstance(given, Iterator):  # The plain call has used it up.
        raise TypeError("an iterator cannot be traced; pass a list")
    if isinstance(given, (np.ndarray, bytes)) or not isinstance(given, Iterable):
        raise TypeError(
            f"a {type(given).__name__} cannot be traced; pass tensors as blocks, and numbers, "
            "strings or tuples of these as keys and keywords"
        )
    kind = "tuple" if isinstance(given, tuple) else "list"
    if not is_compiled and CONSTRUCTORS.get(type(given).__name__) is type(given):
        kind = type(given).__name__
    return kind, *[take_apart(item, leaves, is_keyword) for item in given]


def put_together(skeleton: Any, leaves: Any) -> Any:
    if not isinstance(skeleton, tuple):
        return skeleton
    kind = skeleton[0]
    if kind == "leaf":
        return leaves[skeleton[1]]
    if kind == "packed":
        return on_layout(layout_with(skeleton[2:]), put_together(skeleton[1], leaves))
    if kind == "fixed":
        return put_together(skeleton[2], leaves)
    if kind == "object":
        return skeleton[1]
    parts = [put_together(part, leaves) for part in skeleton[1:]]
    if kind in ("list", "tuple"):
        return parts if kind == "list" else tuple(parts)
    if kind == "dict":
        return dict(zip(parts[0], parts[1], strict=True))
    return complex(*parts) if kind == "complex" else CONSTRUCTORS[kind](*parts)


@constant
def _values(tensor: Any) -> Any:
    if type(tensor) is not Tensor or tensor.requires_grad:
        raise TypeError("keywords are constants of a traced program; pass numbers or lists")
    return take_apart(tensor.tolist(), [], True)


@constant
def _literal(given: Any) -> str:
    name, *arguments = given._as_literal()
    return to_text((name, *(take_apart(own, [], True) for own in arguments)))


def to_text(skeleton: Any) -> str:
    return json.dumps(
        skeleton, separators=(",", ":"), default=lambda table: {"words": _words(table)}
    )


def _words(table: bytes) -> list[int]:
    return memoryview(table).cast("q").tolist()


def from_text(text: str, fixed: dict[int, Any]) -> Any:
    """The skeleton, with its objects made. `fixed` gets the values of keywords, by position."""

    def revived(node: Any) -> Any:
        if isinstance(node, dict):
            return array("q", node["words"]).tobytes()
        if not isinstance(node, list):
            return node
        if node[0] == "made":
            return "object", put_together(from_text(node[1], fixed), ())
        skeleton = tuple(map(revived, node))
        if node[0] == "fixed":
            fixed[node[1]] = put_together(skeleton, ())
        return skeleton

    return revived(json.loads(text))
