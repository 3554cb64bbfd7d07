"""The three kinds of container, in and out."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from .._arrays import is_array
from .._arrays.numpy import as_numpy


class Container:
    """Blocks in a list, which is also what the other kinds have in common."""

    __slots__ = ("count",)

    def __init__(self, count: int) -> None:
        self.count = count

    def name(self, block: int) -> Hashable:
        """What the user calls the block at this position."""
        return block

    def label(self, block: int) -> str:
        return f"block {self.name(block)!r}"

    def item_label(self, item: int) -> str:
        """The same for an item of `unwrap`, which may be a whole stack."""
        return self.label(item)

    def wrap(self, entries: list[Any]) -> Any:
        """Put one entry per block into the caller's kind of container."""
        return entries

    def per_block(self, argument: Any, keyword: str) -> list[Any]:
        """The opposite of `wrap`, for the argument of a keyword."""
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

    def __init__(self, keys: list[Hashable]) -> None:
        super().__init__(len(keys))
        self.keys = keys

    def name(self, block: int) -> Hashable:
        return self.keys[block]

    def wrap(self, entries: list[Any]) -> Any:
        return dict(zip(self.keys, entries, strict=True))

    def per_block(self, argument: Any, keyword: str) -> list[Any]:
        if not isinstance(argument, Mapping):
            return super().per_block(argument, keyword)
        for key in self.keys:
            if key not in argument:
                raise ValueError(f"{keyword} has no entry for block {key!r}; give one per block")
        return [argument[key] for key in self.keys]


class Stacked(Container):
    __slots__ = ("axes",)

    def __init__(self, axes: tuple[int, ...]) -> None:
        super().__init__(math.prod(axes))
        self.axes = axes

    def name(self, block: int) -> Hashable:
        return tuple(map(int, np.unravel_index(block, self.axes)))

    def label(self, block: int) -> str:
        return super().label(block) if self.axes else "the array"

    def item_label(self, item: int) -> str:
        return "the array"

    def wrap(self, entries: list[Any]) -> Any:
        return entries if self.axes else entries[0]

    def per_block(self, argument: Any, keyword: str) -> list[Any]:
        has_batch_axes = getattr(argument, "shape", None) == self.axes
        return super().per_block(argument.reshape(-1) if has_batch_axes else argument, keyword)


class Named(Container):
    """Things that an error calls by another word than "block", such as the rows of a table."""

    __slots__ = ("noun",)

    def __init__(self, count: int, noun: str) -> None:
        super().__init__(count)
        self.noun = noun

    def label(self, block: int) -> str:
        return self.noun.format(block)


def unwrap(blocks: Any, ndim: int) -> tuple[Container, list[Any]]:
    """Take a container apart, into its kind and its items: the blocks, or their one stack."""
    if type(blocks) is list:
        # A copy, so that the blocks stay alive whatever another thread does to the list.
        return Container(len(blocks)), blocks.copy()
    if isinstance(blocks, Mapping):
        return Keyed(list(blocks)), list(blocks.values())
    if is_array(blocks):
        stack = blocks if hasattr(blocks, "shape") else as_numpy(blocks)
        return Stacked(tuple(stack.shape)[:-ndim]), [stack]
    if not isinstance(blocks, Iterable) or isinstance(blocks, str | bytes):
        kind = type(blocks).__name__
        raise TypeError(f"cannot read a {kind}; pass a list, a mapping or a stack of arrays")
    items = list(blocks)
    return Container(len(items)), items
