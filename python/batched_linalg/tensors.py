"""A block-sparse tensor in one flat array."""

import functools
import json
import numbers
import operator
import sys
from collections.abc import Hashable, ItemsView, Iterator, Mapping, Sequence, ValuesView
from typing import Any, Generic, TypeVar

import numpy as np

from ._arrays import library_of
from ._arrays.layout import as_integers
from ._arrays.structure import (
    Key,
    Structure,
    StructuredArray,
    StructureIdentity,
    checked_legs,
    from_tables,
    on_structure,
    shapes_for,
)
from ._base.dynamo import constant, in_whole_graph
from ._base.pytrees import NODES, TreeNode, register_pytrees
from ._base.types import Integers
from ._blocks.rearranging import nonzero_blocks
from ._blocks.tensor_calls import FromDenseCall, TensorCopyCall, TensorSumCall, ToDenseCall
from ._call.bind import Operation
from ._dispatch import dispatch_for, refuse_traced, untraced
from .packed import checked

__all__ = ["BlockTensor"]

_Array = TypeVar("_Array")
_Other = TypeVar("_Other")

TENSOR_COPY = Operation[Any]("tensor_copy", TensorCopyCall)
TENSOR_SUM = Operation[Any]("tensor_sum", TensorSumCall)
TO_DENSE = Operation[Any]("to_dense", ToDenseCall)
FROM_DENSE = Operation[Any]("from_dense", FromDenseCall)


class BlockTensor(StructuredArray, Mapping[Key, _Array], Generic[_Array]):
    """A read-only mapping from tuples of labels, one per axis, to views of one flat array.

    An absent block is zero. Labels are only compared, and each has one size on its axis. To torch
    and JAX it is a pytree with the one leaf `data`.

    Args:
        blocks: A mapping of that kind, whose arrays are copied.
    """

    __slots__ = ()
    __array_ufunc__ = None  # so that NumPy's numbers leave a product with it to us

    def __init__(self, blocks: Mapping[Any, _Array]) -> None:
        tensor = dispatch_for(first_array(blocks), TENSOR_COPY, (blocks,), {})
        self._structure, self._data = tensor._structure, tensor._data
        if not in_whole_graph():
            untraced(register_pytrees)()

    @staticmethod
    def from_flat(
        data: _Other, labels: Any, shapes: Any, offsets: Any = None
    ) -> "BlockTensor[_Other]":
        """The row-major blocks that lie in the 1-D array `data`, which is not copied.

        Args:
            labels, shapes: n×r integers, with a row per block.
            offsets: The number of entries before each block. By default they lie back to back.
        """
        if in_whole_graph():
            structure = Structure(_flat_identity(labels, shapes, offsets))
        else:
            structure = untraced(_flat_structure)(labels, shapes, offsets)
        return _holding(structure, data)

    @staticmethod
    def from_dense(array: _Other, legs: Sequence[Mapping[Any, int]]) -> "BlockTensor[_Other]":
        """A copy of the blocks of `array` that are not all zeros.

        Args:
            legs: For each axis, a mapping from labels to sizes, in the order of the array.
        """
        refuse_traced([array], "from_dense")
        structure = untraced(_dense_structure)(array, legs)
        tensor: BlockTensor[_Other] = dispatch_for(
            array, FROM_DENSE, (array,), {"structure": structure}
        )
        return tensor

    @property
    def data(self) -> _Array:
        data: _Array = self._data
        return data

    @property
    def legs(self) -> tuple[dict[Hashable, int], ...]:
        """For each axis, the size of each label. Some labels may have no block."""
        return tuple(dict(leg) for leg in self._structure.legs)

    @property
    def labels(self) -> Integers:
        """A row per block, as `from_flat` takes them with `shapes` and `offsets`."""
        return untraced(_integer_labels)(self._structure)

    @property
    def shapes(self) -> Integers:
        return self._structure.layout.shapes

    @property
    def offsets(self) -> Integers:
        return self._structure.layout.offsets

    def with_data(self, data: _Other) -> "BlockTensor[_Other]":
        """The same blocks on another array."""
        return _holding(self._structure, data)

    def to_dense(self, legs: Sequence[Mapping[Any, int]] | None = None) -> _Array:
        """One array, with the labels in the order of `legs`, by default the tensor's own."""
        array: _Array = dispatch_for(self._data, TO_DENSE, (self,), {"legs": legs})
        return array

    def conj(self) -> "BlockTensor[_Array]":
        return self._with(self._data.conj())

    def norm(self) -> Any:
        """The 2-norm of all entries, as a number of the array's library."""
        entries = self._entries()
        if not entries.shape[0]:
            return abs(entries).sum()
        entries = entries * 1.0
        sizes = abs(entries)
        # Scaled, so that the squares neither overflow nor vanish.
        limits = np.finfo(np.float32 if sizes.dtype.itemsize == 4 else np.float64)
        largest = sizes.max().clip(float(limits.tiny), float(limits.max))
        return largest * _vector_norm(entries / largest)

    def _entries(self) -> Any:
        """Each block's, once, and nothing else."""
        is_dense, reach = (
            _extent(self._structure.identity)
            if in_whole_graph()
            else untraced(_extent_of)(self._structure)
        )
        return self._data[:reach] if is_dense else BlockTensor(self)._data

    def _with(self, data: Any) -> "BlockTensor[_Array]":
        tensor: BlockTensor[_Array] = on_structure(self._structure, data)
        return tensor

    def __add__(self, other: "BlockTensor[_Array]") -> "BlockTensor[_Array]":
        return self._sum(other, False) if isinstance(other, BlockTensor) else NotImplemented

    def __sub__(self, other: "BlockTensor[_Array]") -> "BlockTensor[_Array]":
        return self._sum(other, True) if isinstance(other, BlockTensor) else NotImplemented

    def _sum(self, other: "BlockTensor[_Array]", subtracts: bool) -> "BlockTensor[_Array]":
        left, right = self._data, other._data
        if self._structure.identity == other._structure.identity and left.shape == right.shape:
            return self._with(left - right if subtracts else left + right)
        keywords = {"subtracts": subtracts}
        total: BlockTensor[_Array] = dispatch_for(left, TENSOR_SUM, (self, other), keywords)
        return total

    def __neg__(self) -> "BlockTensor[_Array]":
        return self._with(-self._data)

    def __mul__(self, number: Any) -> "BlockTensor[_Array]":
        return self._with(self._data * number) if _is_number(number) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, number: Any) -> "BlockTensor[_Array]":
        return self._with(self._data / number) if _is_number(number) else NotImplemented

    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, operands: Any = (), keywords: Any = None
    ) -> Any:
        """torch.compile finds `*` and `/` by a tensor only here, and may exchange the operands."""
        name, is_first = _bare_name(function), isinstance(operands[0], BlockTensor)
        if len(operands) != 2 or keywords:
            return NotImplemented
        tensor, number = operands if is_first else operands[::-1]
        if name in ("mul", "rmul"):
            return tensor.__mul__(number)
        divides = name in (("div", "truediv") if is_first else ("rdiv", "rtruediv"))
        return tensor.__truediv__(number) if divides else NotImplemented

    def __len__(self) -> int:
        return len(self._structure.identity[2]) // 8

    def __iter__(self) -> Iterator[Key]:
        structure = self._structure
        return iter(
            _keys(structure.identity) if in_whole_graph() else untraced(_keys_in)(structure)
        )

    def __contains__(self, key: object) -> bool:
        return self._place(key) is not None

    def __getitem__(self, key: Key) -> _Array:
        if (place := self._place(key)) is None:
            raise KeyError(key)
        start, stop, shape = place
        block: _Array = self._data[start:stop].reshape(shape)
        return block

    def _place(self, key: Any) -> tuple[int, int, tuple[int, ...]] | None:
        if in_whole_graph():
            return _place(self._structure.identity, key)
        return untraced(_place_in)(self._structure, key)

    def values(self) -> ValuesView[_Array]:
        return self._as_dict().values()

    def items(self) -> ItemsView[Key, _Array]:
        return self._as_dict().items()

    def _as_dict(self) -> dict[Key, _Array]:
        if in_whole_graph() or not len(self) or not self._structure.rank:
            return {key: self[key] for key in self}
        return untraced(_views)(self._structure, self._data)

    # A mapping would compare its arrays.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getstate__(self) -> tuple[Any, ...]:
        structure = self._structure
        return self._data, structure.legs, structure.codes, structure.layout.offsets

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._data, self._structure = state[0], Structure.with_codes(*state[1:])
        register_pytrees()

    def __repr__(self) -> str:
        holder, rank = type(self._data).__name__, self._structure.rank
        return f"<BlockTensor of {len(self)} blocks with {rank} axes in one {holder}>"


StructuredArray.public_type = BlockTensor


def first_array(tensor: object) -> Any:
    """An array that tells the tensor's library."""
    if isinstance(tensor, StructuredArray):
        return tensor._data
    return next(iter(tensor.values())) if isinstance(tensor, Mapping) and tensor else None


def _holding(structure: Structure, data: _Other) -> BlockTensor[_Other]:
    data = data if in_whole_graph() else untraced(_checked)(data, structure)
    tensor: BlockTensor[_Other] = on_structure(structure, data)
    return tensor


def _checked(data: Any, structure: Structure) -> Any:
    return checked(data, structure.layout)


def _is_number(candidate: object) -> bool:
    return isinstance(candidate, numbers.Number) or getattr(candidate, "shape", None) == ()


def _vector_norm(entries: Any) -> Any:
    if hasattr(entries, "is_cuda"):
        return sys.modules["torch"].linalg.vector_norm(entries)
    return (sys.modules["jax.numpy"] if hasattr(entries, "aval") else np).linalg.norm(entries)


def _flat_structure(labels: Any, shapes: Any, offsets: Any) -> Structure:
    starts = None if offsets is None else as_integers(offsets, "offsets", 1)
    return from_tables(as_integers(labels, "labels", 2), as_integers(shapes, "shapes", 2), starts)


def _integer_labels(structure: Structure) -> Integers:
    legs: list[list[Any]] = [[label for label, _ in leg] for leg in structure.legs]
    tables = [np.array(list(map(operator.index, leg)), np.int64) for leg in legs]
    return shapes_for(tables, structure.codes)


def _dense_structure(array: Any, legs: Any) -> Structure:
    register_pytrees()
    library = library_of(array)
    entries = library.to_numpy(library.adopt(array))
    return nonzero_blocks(entries, checked_legs(legs, entries.ndim))


def _views(structure: Structure, data: Any) -> dict[Key, Any]:
    views = library_of(data).views(checked(data, structure.layout), structure.layout)
    return dict(zip(structure.positions, views, strict=True))


def _keys_in(structure: Structure) -> tuple[Key, ...]:
    return tuple(structure.positions)


def _place_in(structure: Structure, key: Any) -> tuple[int, int, tuple[int, ...]] | None:
    """Where a block starts and ends, and its shape."""
    if (block := structure.positions.get(key)) is None:
        return None
    layout = structure.layout
    start = int(layout.offsets[block])
    return start, start + int(layout.sizes[block]), layout.shape_list[block]


def _extent_of(structure: Structure) -> tuple[bool, int]:
    return structure.layout.is_back_to_back, structure.layout.reach


# The same for torch.compile, which runs these once, on constants.
@constant
def _flat_identity(labels: Any, shapes: Any, offsets: Any) -> StructureIdentity:
    if any(hasattr(table, "shape") for table in (labels, shapes, offsets)):
        raise TypeError("in a compiled function, pass the tables as lists, or use with_data")
    return _flat_structure(labels, shapes, offsets).identity


@constant
def _bare_name(function: Any) -> str:
    return str(function.__name__).strip("_")


@constant
def _keys(identity: StructureIdentity) -> tuple[Key, ...]:
    return _keys_in(_recalled(identity))


@constant
def _place(identity: StructureIdentity, key: Any) -> tuple[int, int, tuple[int, ...]] | None:
    return _place_in(_recalled(identity), key)


@constant
def _extent(identity: StructureIdentity) -> tuple[bool, int]:
    return _extent_of(_recalled(identity))


_recalled = functools.lru_cache(maxsize=8)(Structure)


def _to_text(identity: StructureIdentity) -> str:
    structure = Structure(identity)
    tables = structure.legs, structure.codes.tolist(), structure.layout.offsets.tolist()
    return json.dumps(tables, default=np.generic.item)


def _from_text(text: str) -> StructureIdentity:
    def as_tuples(item: Any) -> Any:
        return tuple(map(as_tuples, item)) if isinstance(item, list) else item

    legs, codes, offsets = json.loads(text)
    return (
        as_tuples(legs),
        np.array(codes, np.int64).tobytes(),
        np.array(offsets, np.int64).tobytes(),
    )


NODES.append(TreeNode(BlockTensor, "_structure", on_structure, Structure, _to_text, _from_text))
