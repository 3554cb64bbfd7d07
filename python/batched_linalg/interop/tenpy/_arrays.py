"""TeNPy's arrays as `BlockTensor`s, and back. A label is the number of a sector on its leg."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tenpy.linalg import np_conserved as npc

from ...einsum import Contraction
from ...packed import Packed
from ...tensors import BlockTensor
from .._tables import members, sort_keys
from ..hooks import DeclinedError


class Subscripted(NamedTuple):
    """An array in a network. Its legs with these `labels` have these `letters`."""

    array: Any
    labels: Sequence[str]
    letters: str
    conjugates: bool = False

    @property
    def subscripts(self) -> str:
        """In the order of its axes."""
        letters = dict(zip(self.labels, self.letters, strict=True))
        found = self.array.get_leg_labels()
        if len(found) != len(letters) or letters.keys() != set(found):
            raise DeclinedError("other legs")
        return "".join(map(letters.__getitem__, found))


def require_lapack_blocks(array: Any) -> None:
    if array.dtype.char not in "fdFD" or not array.stored_blocks:
        raise DeclinedError("no blocks of LAPACK's dtypes")


def as_tensor(array: Any) -> BlockTensor[Any]:
    """A copy."""
    require_lapack_blocks(array)
    sectors = np.asarray(array._qdata, np.int64).tobytes()
    like = _zeros(sectors, *(leg.slices.tobytes() for leg in array.legs))
    return like.with_data(np.concatenate(array._data, axis=None, dtype=array.dtype))


def zeros_like(array: Any) -> BlockTensor[Any]:
    """With every block that the charges allow, in TeNPy's order. It takes no memory."""
    total = -array.qtotal[None]  # a row for each choice of sectors, of which the first is fastest
    *others, last = array.legs
    for leg in others:
        sums = leg.qconj * leg.charges[:, None] + total
        total = sums.reshape(leg.block_number * len(total), len(array.qtotal))
    charges = array.chinfo.make_valid(np.concatenate([total, -last.qconj * last.charges]))
    lasts, choices = members(*np.split(sort_keys(charges - charges.min(0)), [len(total)]))
    counts = [leg.block_number for leg in others]
    sectors = np.column_stack([*np.unravel_index(choices, counts, order="F"), lasts])
    return _zeros(sectors.tobytes(), *(leg.slices.tobytes() for leg in array.legs))


@functools.lru_cache(maxsize=128)
def _zeros(sectors: bytes, *slices: bytes) -> BlockTensor[Any]:
    """An MPO's tensors come again and again, and an environment at least twice."""
    labels = np.frombuffer(sectors, np.int64).reshape(-1, len(slices))
    bounds = [np.frombuffer(leg, np.intp) for leg in slices]
    shapes = np.column_stack([(x[1:] - x[:-1])[y] for x, y in zip(bounds, labels.T, strict=True)])
    return BlockTensor.from_flat(np.broadcast_to(0.0, shapes.prod(1).sum()), labels, shapes)


def new_array(legs: Any, qtotal: Any, blocks: Any, sectors: Any, labels: Any = None) -> Any:
    """With `blocks[i]` in the sectors `sectors[i]` of its legs."""
    array = npc.Array.__new__(npc.Array)  # The constructor's checks take longer than a small SVD.
    array.legs, array.chinfo = list(legs), legs[0].chinfo
    array.dtype = blocks[0].dtype if blocks else np.dtype(float)
    array.qtotal, array._labels = (
        array.chinfo.make_valid(qtotal),
        list(labels or [None] * len(legs)),
    )
    array._set_shape()
    array._data, array._qdata = blocks, np.ascontiguousarray(sectors, np.intp)
    array._qdata_sorted = len(blocks) <= 1
    return array


def as_array(tensor: BlockTensor[Any], legs: Any, qtotal: Any, labels: Any) -> Any:
    """Its blocks are views."""
    blocks = list(Packed(tensor.data, tensor.shapes, tensor.offsets))
    return new_array(legs, qtotal, blocks, tensor.labels, labels)


def open_legs(operands: Sequence[Subscripted]) -> dict[str, Any]:
    """The leg of each index that stands once. The others are checked as TeNPy would."""
    ends: dict[str, tuple[Any, bool]] = {}
    for operand in operands:
        for letter, leg in zip(operand.subscripts, operand.array.legs, strict=True):
            if operand.array.rank == 1:
                continue
            if letter not in ends:
                ends[letter] = leg, operand.conjugates
                continue
            other, conjugates = ends.pop(letter)
            (other.test_contractible if conjugates == operand.conjugates else other.test_equal)(leg)
    return {letter: leg.conj() if conjugates else leg for letter, (leg, conjugates) in ends.items()}


def subscripts_of(operands: Sequence[Subscripted], output: str) -> str:
    return ",".join(operand.subscripts for operand in operands) + "->" + output


def contracted(
    operands: Sequence[Subscripted], output: str, sparse: Sequence[int], threads: int | None
) -> Any:
    """A `BlockTensor`. The zeros of the operands at the `sparse` positions cost nothing."""
    arrays = {id(operand.array): operand.array for operand in operands}
    copies = {key: as_tensor(array) for key, array in arrays.items()}
    tensors = [
        copies[id(x.array)].conj() if x.conjugates else copies[id(x.array)] for x in operands
    ]
    plan = Contraction(subscripts_of(operands, output), *tensors, constants=sparse)
    return plan(*(x for i, x in enumerate(tensors) if i not in sparse), threads=threads)


def contract(
    operands: Sequence[Subscripted], result: Subscripted, sparse: Sequence[int], threads: int | None
) -> Any:
    """The same, as an array with the labels of the `result`."""
    legs = open_legs(operands)
    qtotal = sum(-x.array.qtotal if x.conjugates else x.array.qtotal for x in operands)
    tensor = contracted(operands, result.letters, sparse, threads)
    return as_array(tensor, [legs[letter] for letter in result.letters], qtotal, result.labels)
