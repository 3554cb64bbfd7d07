"""The four kinds of container, in and out."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .._arrays import is_array
from .._arrays.layout import Layout, back_to_back
from .._arrays.numpy import as_numpy
from .._arrays.structure import Structure, StructuredArray, on_structure
from .._base.types import Array, Shape
from ..packed import Packed, on_layout
from .description import Element

_SHAPE = attrgetter("shape")


class AbstractArray(NamedTuple):
    """What a tracer or a plan knows of an array. A tracer's sides may be symbols."""

    shape: Shape
    element: Element = Element.SAME

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Container:
    """How `count` blocks are held. This one is a list, and has what all kinds share."""

    __slots__ = ("count",)
    has_array_per_block = True

    def __init__(self, count: int) -> None:
        self.count = count

    @property
    def array_count(self) -> int:
        return self.count if self.has_array_per_block else 1

    def name(self, block: int) -> Hashable:
        """What the user calls the block at this position."""
        return block

    def label(self, block: int) -> str:
        return f"block {self.name(block)!r}"

    def array_label(self, position: int) -> str:
        """The same for one of its arrays, which may hold all blocks."""
        return self.label(position)

    def wrap(self, arrays: list[Any]) -> Any:
        """Put its arrays, or whatever stands for them, into the caller's kind of container."""
        return arrays

    def by_block(self) -> "Container":
        """The container for what there is one of for each block, such as a rank."""
        return self

    def arranged(self, layout: Layout) -> "tuple[Container, list[Shape]]":
        """This kind of container for the blocks of a layout, and the shapes of its arrays."""
        return self, layout.shape_list

    def per_block(self, argument: Any, keyword: str) -> list[Any]:
        """One entry for each block, from the argument of a keyword."""
        if type(argument) is list and len(argument) == self.count:
            return argument.copy()
        if is_array(argument) and hasattr(argument, "tolist") and keyword != "out":
            argument = argument.tolist()
        if isinstance(argument, Mapping) or not isinstance(argument, Iterable):
            raise ValueError(f"{keyword} must be a sequence with one entry per block")
        entries = list(argument)
        if len(entries) != self.count:
            counts = f"{len(entries)} entries for {self.count} blocks"
            raise ValueError(f"{keyword} has {counts}; give one per block")
        return entries


class Keyed(Container):
    __slots__ = ("keys",)

    def __init__(self, keys: Sequence[Hashable]) -> None:
        self.count, self.keys = len(keys), keys

    def name(self, block: int) -> Hashable:
        return self.keys[block]

    def wrap(self, arrays: list[Any]) -> dict[Hashable, Any]:
        return dict(zip(self.keys, arrays, strict=True))

    def per_block(self, argument: Any, keyword: str) -> list[Any]:
        if not isinstance(argument, Mapping):
            return super().per_block(argument, keyword)
        refuse_block_tensor(argument)
        for key in self.keys:
            if key not in argument:
                raise ValueError(f"{keyword} has no entry for block {key!r}; give one per block")
        return [argument[key] for key in self.keys]


class Stacked(Container):
    """One array, whose first `axes` count the blocks. Without any, it is the one block."""

    __slots__ = ("axes", "has_array_per_block")

    def __init__(self, axes: Shape) -> None:
        self.count, self.axes, self.has_array_per_block = math.prod(axes), axes, not axes

    def name(self, block: int) -> Hashable:
        return tuple(map(int, np.unravel_index(block, self.axes)))

    def label(self, block: int) -> str:
        return super().label(block) if self.axes else "the array"

    def array_label(self, position: int) -> str:
        return "the array"

    def wrap(self, arrays: list[Any]) -> Any:
        return arrays[0]

    def by_block(self) -> Container:
        return Container(int(self.count)) if self.axes else self

    def arranged(self, layout: Layout) -> tuple[Container, list[Shape]]:
        return self, [(*self.axes, *layout.shapes[0].tolist())]

    def per_block(self, argument: Any, keyword: str) -> list[Any]:
        has_batch_axes = getattr(argument, "shape", None) == self.axes
        return super().per_block(argument.reshape(-1) if has_batch_axes else argument, keyword)


class Flat(Container):
    """One flat array, as in a `Packed`."""

    __slots__ = ("layout",)
    has_array_per_block = False

    def __init__(self, layout: Layout) -> None:
        self.count, self.layout = len(layout), layout

    def array_label(self, position: int) -> str:
        return "the flat array"

    def wrap(self, arrays: list[Any]) -> Packed[Any]:
        return on_layout(self.layout, arrays[0])

    def by_block(self) -> Container:
        return Container(self.count)

    def arranged(self, layout: Layout) -> tuple[Container, list[Shape]]:
        return Flat(layout), [(layout.reach,)]


class Labelled(Flat):
    """The flat array of a `BlockTensor`."""

    __slots__ = ("structure",)

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure.layout)
        self.structure = structure

    def wrap(self, arrays: list[Any]) -> Any:
        return on_structure(self.structure, arrays[0])


class Named(Container):
    """Things that an error calls by another word than "block", such as the rows of a table."""

    __slots__ = ("noun",)

    def __init__(self, count: int, noun: str) -> None:
        self.count, self.noun = count, noun

    def label(self, block: int) -> str:
        return self.noun.format(block)


class Blocks(NamedTuple):
    """A container that has been taken apart."""

    container: Container
    arrays: list[Array]  # one for each block, or the one stack or flat array
    ndim: int  # of a block
    operand: str = ""  # its name, in a call that has several

    def label(self, position: int) -> str:
        """What an error calls one of the arrays."""
        label = self.container.array_label(position)
        return f"{label} of {self.operand}" if self.operand else label

    def with_arrays(self, arrays: Iterable[Array]) -> "Blocks":
        return Blocks(self.container, list(arrays), self.ndim, self.operand)

    def wrap(self) -> Any:
        return self.container.wrap(self.arrays)

    def layout(self) -> Layout:
        """That of a `Packed`, and otherwise the one that the blocks get when they are joined."""
        container, ndim = self.container, self.ndim
        if isinstance(container, Flat):
            return container.layout
        if isinstance(container, Stacked):
            return back_to_back(
                [self.arrays[0].shape[len(container.axes) :]], ndim, container.count
            )
        return back_to_back(tuple(map(_SHAPE, self.arrays)), ndim)


def refuse_block_tensor(given: object) -> None:
    """Its blocks are no independent matrices, so taking them as such would give a wrong answer."""
    if isinstance(given, StructuredArray):
        raise TypeError(
            "this function takes no BlockTensor here; to work on each of its blocks by itself, "
            "pass dict(tensor)"
        )


def unwrap(blocks: Any, ndim: int, operand: str = "") -> Blocks:
    """Take a container of blocks with `ndim` axes apart. Its arrays are not looked at."""
    if type(blocks) is list:
        # A copy, so that the blocks stay alive whatever another thread does to the list.
        return Blocks(Container(len(blocks)), blocks.copy(), ndim, operand)
    if isinstance(blocks, Packed):
        container = Flat(layout := blocks._layout)
        if layout.shapes.shape[1] != ndim:
            if container.count:
                label = f"block 0 of {operand}" if operand else "block 0"
                raise ValueError(f"{label} has shape {layout.shape_list[0]}; pass {ndim}-D blocks")
            container = Flat(Layout(np.zeros((0, ndim), np.int64), None, layout.order))
        return Blocks(container, [blocks._data], ndim, operand)
    if isinstance(blocks, Mapping):
        refuse_block_tensor(blocks)
        return Blocks(Keyed(list(blocks)), list(blocks.values()), ndim, operand)
    if is_array(blocks) or isinstance(blocks, AbstractArray):
        stack = blocks if hasattr(blocks, "shape") else as_numpy(blocks)
        return Blocks(Stacked(tuple(stack.shape)[:-ndim]), [stack], ndim, operand)
    if not isinstance(blocks, Iterable) or isinstance(blocks, str | bytes):
        kind = type(blocks).__name__
        raise TypeError(f"cannot read a {kind}; pass a list, a mapping or a stack of arrays")
    return unwrap(list(blocks), ndim, operand)


def unwrap_alike(
    inputs: Sequence[object], ndim: int, names: Sequence[str], outs: Sequence[object] = ()
) -> list[Blocks]:
    """`unwrap` the inputs of one call, which have to be of one kind.

    A `Packed` counts as a list unless all are one, and all that is given as `out` too.
    """
    kinds = {*map(type, inputs), *map(type, outs)}
    if len(kinds) > 1 and not all(issubclass(kind, Packed) for kind in kinds):
        inputs = [list(given) if isinstance(given, Packed) else given for given in inputs]
    if len(inputs) == 1:
        return [unwrap(inputs[0], ndim)]
    first, *others = map(unwrap, inputs, [ndim] * len(inputs), names)
    for other in () if kinds <= {list, Packed} else others:
        both = f"{first.operand} and {other.operand}"
        if type(other.container) is not type(first.container):
            raise TypeError(f"{both} are containers of different kinds; pass two lists, say")
        if getattr(other.container, "axes", ()) != getattr(first.container, "axes", ()):
            shapes = " and ".join(str(tuple(blocks.arrays[0].shape)) for blocks in (first, other))
            raise ValueError(f"{both} have the shapes {shapes}; give both one batch shape")
    return [first, *others]
