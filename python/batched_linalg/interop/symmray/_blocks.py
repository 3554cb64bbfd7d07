"""symmray's dicts of blocks as tables and flat arrays, and back.

A sector is a block's key, with a charge per axis. An index maps an axis's charges to their sizes.
"""

import importlib
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from ...packed import Packed
from .._dtypes import is_lapacks
from .._tables import Table, integers
from ..cache import Value, cached
from ..hooks import DeclinedError

SECTOR_BYTES = 128
_KIND = attrgetter("__class__", "dtype")


def functions_for(blocks: Sequence[Any]) -> Any:
    """The module with our functions for these blocks."""
    return _functions_for(_kinds(blocks), blocks)


def _kinds(blocks: Sequence[Any]) -> set[tuple[type, Any]]:
    try:
        return set(map(_KIND, blocks))
    except AttributeError as error:  # as of a plain number
        raise DeclinedError("other arrays or dtypes") from error


def _functions_for(kinds: set[tuple[type, Any]], blocks: Iterable[Any]) -> Any:
    package = __name__.split(".")[0]
    if all(is_lapacks(dtype) for _, dtype in kinds):
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        if {kind for kind, _ in kinds} == {np.ndarray}:
            return sys.modules[package]
        if torch and kinds and all(issubclass(kind, torch.Tensor) for kind, _ in kinds):
            return sys.modules[package]
        if jax and kinds and all(isinstance(block, jax.Array) for block in blocks):
            return importlib.import_module(f"{package}.jax")
    raise DeclinedError("other arrays or dtypes")


class Joined:
    """The blocks of some arrays, each in one new flat array. These are the `flats`."""

    def __init__(self, *lists: list[Any]) -> None:
        if not all(lists):
            raise DeclinedError("no blocks")
        kinds = list(map(_kinds, lists))
        if any(len({dtype for _, dtype in found}) > 1 for found in kinds):
            raise DeclinedError("other arrays or dtypes")
        self.functions = _functions_for(set().union(*kinds), chain(*lists))
        self.flats = list(map(self._joined, lists))

    def _joined(self, blocks: list[Any]) -> Any:
        if type(blocks[0]) is not np.ndarray:
            return self.functions.pack(blocks).data
        try:  # This takes a fifth of NumPy's time per block, but only contiguous ones.
            return np.frombuffer(bytearray().join(blocks), blocks[0].dtype)
        except TypeError:
            return np.concatenate(blocks, axis=None)

    def require_sizes(self, sizes: Sequence[int]) -> None:
        if [flat.shape[0] for flat in self.flats] != list(sizes):
            raise DeclinedError("blocks that contradict their indices")


class Charges:
    """Numbers the charges of some indices, so that sectors become the rows of a table."""

    def __init__(self, *indices: Any) -> None:
        self.numbers: dict[Any, int] = {}
        self.learn(indices)

    def learn(self, indices: Sequence[Any]) -> None:
        for charge in chain.from_iterable(index.chargemap for index in indices):
            self.numbers.setdefault(charge, len(self.numbers))

    def table(self, sectors: Sequence[Any]) -> Table:
        return integers(sectors, map(self.numbers.__getitem__, chain.from_iterable(sectors)))

    def sectors(self, table: Table) -> list[Any]:
        columns = np.fromiter(self.numbers, object)[table.T].tolist()
        return list(zip(*columns, strict=True)) if columns else [()] * len(table)

    def shapes(self, table: Table, indices: Sequence[Any]) -> Table:
        sizes = [[index.chargemap.get(charge, 0) for charge in self.numbers] for index in indices]
        by_axis = np.array(sizes, np.int64).reshape(len(indices), len(self.numbers))
        return by_axis[np.arange(len(indices)), table]

    def narrowed(self, indices: Sequence[Any], table: Table) -> tuple[Any, ...]:
        """The indices without the charges that no row has."""
        result = []
        for index, column in zip(indices, table.T, strict=True):
            counts = np.bincount(column, minlength=len(self.numbers))
            absent = {charge for charge in index.charges if not counts[self.numbers[charge]]}
            result.append(index.drop_charges(absent) if absent else index)
        return tuple(result)

    def parities(self, table: Table, symmetry: Any) -> Table:
        return np.fromiter(map(symmetry.parity, self.numbers), np.int64)[table]


class Result:
    """The blocks of a step's result, which lie back to back."""

    def __init__(self, charges: Charges, table: Table, indices: Sequence[Any]) -> None:
        shapes, self.indices = charges.shapes(table, indices), tuple(indices)
        self.sectors, self.size = charges.sectors(table), int(shapes.prod(1).sum())
        self.like = Packed(np.broadcast_to(0.0, self.size), shapes)
        self.nbytes = 4096 + 2 * SECTOR_BYTES * len(table) + 4 * table.nbytes

    def blocks(self, flat: Any, functions: Any) -> dict[Any, Any]:
        packed = self.like.with_data(flat)
        blocks = packed if type(flat) is np.ndarray else functions.unpack(packed)
        return dict(zip(self.sectors, blocks, strict=True))


def planned(planner: Callable[..., Value], arrays: Sequence[Any], *how: Hashable) -> Value:
    indices = [index.hashkey() for array in arrays for index in array.indices]
    key = (planner, how, arrays[0].symmetry, *[array.sectors for array in arrays], *indices)
    return cached(key, lambda: planner(*arrays, *how))
