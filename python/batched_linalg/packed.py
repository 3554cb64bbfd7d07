"""All blocks in one flat array."""

import json
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, TypeVar, overload

import numpy as np

from ._arrays import is_array, library_of
from ._arrays.layout import Identity, Layout, Recalled, as_integers, recall
from ._base.dynamo import constant, in_whole_graph
from ._base.pytrees import NODES, TORCH_TREES, TreeNode, register_pytrees, register_with
from ._base.types import Integers

__all__ = ["Packed"]

_Array = TypeVar("_Array")
_Other = TypeVar("_Other")


class Packed(Sequence[_Array], Generic[_Array]):
    """Blocks that lie in one flat array, which is not copied. It is a sequence of views.

    Every function takes one in place of a list, and then gives each factor as a `Packed`, at no
    cost per block in Python. To torch and JAX it is a pytree with the one leaf `data`.

    Args:
        data: A 1-D array of NumPy, torch or CuPy.
        shapes: A tuple for each block, all of one length, or an integer array with such rows.
        offsets: The number of entries before each block. By default they lie back to back.
        order: "C" for row-major blocks, or "F" for column-major ones.
    """

    __slots__ = ("_data", "_layout")

    def __init__(
        self, data: _Array, shapes: Any, offsets: Any = None, order: Literal["C", "F"] = "C"
    ) -> None:
        if in_whole_graph():
            self._layout: Layout = Recalled(_identity(shapes, offsets, order))
        else:
            self._layout = _layout(shapes, offsets, order)
        self._data: _Array = checked(data, self._layout)

    @property
    def data(self) -> _Array:
        return self._data

    @property
    def shapes(self) -> Integers:
        """A row per block."""
        return self._layout.shapes

    @property
    def offsets(self) -> Integers:
        return self._layout.offsets

    @property
    def order(self) -> str:
        return self._layout.order

    def with_data(self, data: _Other) -> "Packed[_Other]":
        """The same layout on another array."""
        return on_layout(self._layout, checked(data, self._layout))

    def __len__(self) -> int:
        return len(self._layout)

    def __iter__(self) -> Iterator[_Array]:
        if in_whole_graph():
            return iter([_view(self._data, *place) for place in _places(self._layout.identity)])
        return iter(library_of(self._data).views(checked(self._data, self._layout), self._layout))

    @overload
    def __getitem__(self, index: int) -> _Array: ...
    @overload
    def __getitem__(self, index: slice) -> "Packed[_Array]": ...
    def __getitem__(self, index: int | slice) -> Any:
        if in_whole_graph():
            identity = self._layout.identity
            if isinstance(index, slice):
                return on_layout(Recalled(_sliced(identity, index)), self._data)
            return _view(self._data, *_places(identity, index)[0])
        if isinstance(index, slice):
            layout = Layout(self.shapes[index], self.offsets[index], self.order)
            return on_layout(layout, self._data)
        block = range(len(self))[operator.index(index)]
        if hasattr(self._data, "is_cuda"):  # torch lets no piece of a split change in place
            layout = self._layout
            place = int(layout.offsets[block]), int(layout.sizes[block]), layout.shape_list[block]
            return _view(checked(self._data, layout), *place, layout.order)
        return next(iter(self[block : block + 1]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self._data, self.shapes, self.offsets, self.order)

    def __repr__(self) -> str:
        return f"<Packed of {len(self)} blocks in one {type(self._data).__name__}>"


def _layout(shapes: Any, offsets: Any, order: str) -> Layout:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    shapes = as_integers(shapes, "shapes", 2)
    offsets = None if offsets is None else as_integers(offsets, "offsets", 1)
    if offsets is not None and len(offsets) != len(shapes):
        raise ValueError(f"offsets has {len(offsets)} entries for {len(shapes)} blocks")
    return Layout(shapes if len(shapes) else np.zeros((0, 2), np.int64), offsets, order)


@constant
def _identity(shapes: Any, offsets: Any, order: str) -> Identity:
    if any(map(is_array, (shapes, offsets))):  # The graph would not notice other values.
        raise TypeError(
            "in a compiled function, pass shapes and offsets as lists, or use with_data"
        )
    register_with(TORCH_TREES)
    return _layout(shapes, offsets, order).identity


@constant
def _sliced(identity: Identity, index: slice) -> Identity:
    whole = recall(identity)
    return Layout(whole.shapes[index], whole.offsets[index], whole.order).identity


@constant
def _places(identity: Identity, index: int | None = None) -> tuple[Any, ...]:
    """The arguments of `_view` for all blocks, or for one."""
    layout = recall(identity)
    rows = zip(layout.offsets.tolist(), layout.sizes.tolist(), layout.shape_list, strict=True)
    places = tuple((*row, layout.order) for row in rows)
    return places if index is None else (places[index],)


def _view(tensor: Any, offset: int, size: int, shape: tuple[int, ...], order: str) -> Any:
    piece = tensor.narrow(0, offset, size)
    if order == "C":
        return piece.view(shape)
    return piece.view(shape[::-1]).permute(tuple(reversed(range(len(shape)))))


def checked(data: Any, layout: Layout) -> Any:
    """`data`, if it is a vector that holds the blocks of `layout`."""
    if type(data) is not np.ndarray:
        if in_whole_graph():  # Whatever reads the blocks will check.
            return data
        if not (is_array(data) or hasattr(data, "aval")):  # the latter is a tracer of JAX's
            raise TypeError(f"data is a {type(data).__name__}; pass a 1-D array")
        data = data if hasattr(data, "shape") else library_of(data).adopt(data)
    register_pytrees()
    if len(data.shape) != 1:
        raise ValueError(f"data has shape {tuple(data.shape)}; pass a 1-D array")
    if data.shape[0] < layout.reach:
        block = (layout.offsets + layout.sizes > data.shape[0]).argmax()
        raise ValueError(
            f"block {block} ends at entry {layout.offsets[block] + layout.sizes[block]}, but data "
            f"has {data.shape[0]}; check shapes and offsets"
        )
    return data


def on_layout(layout: Layout, data: Any) -> Packed[Any]:
    """Unchecked, since a pytree's leaf may be anything."""
    packed: Packed[Any] = Packed.__new__(Packed)
    packed._layout, packed._data = layout, data
    return packed


def layout_with(identity: Identity) -> Layout:
    return Recalled(identity) if in_whole_graph() else recall(identity)


def _to_text(identity: Identity) -> str:
    layout = recall(identity)
    return json.dumps([layout.shapes.tolist(), layout.offsets.tolist(), layout.order])


def _from_text(text: str) -> Identity:
    return _layout(*json.loads(text)).identity


NODES.append(TreeNode(Packed, "_layout", on_layout, layout_with, _to_text, _from_text))
