"""Strided copies between flat arrays: how blocks are transposed, fused and split."""

from collections.abc import Iterable, Mapping
from typing import Any

from ._base.signatures import ArrayT
from ._blocks.copy_calls import CopyCall, PackCall, UnpackCall
from ._blocks.moves import Moves
from ._call.bind import Operation
from ._dispatch import dispatch
from .packed import Packed

__all__ = ["Moves", "batched_copy", "pack", "unpack"]

COPY, PACK = Operation[Any]("copy", CopyCall), Operation[Packed[Any]]("pack", PackCall)
UNPACK = Operation[list[Any]]("unpack", UnpackCall)


def batched_copy(
    source: ArrayT,
    moves: Moves,
    *,
    size: int | None = None,
    out: ArrayT | None = None,
    accumulate: bool = False,
    conj: bool = False,
    threads: int | None = None,
) -> ArrayT:
    """The flat array that is the sum of the `moves` from the flat array `source`.

    It is zero where no move lands, and added up where they overlap.

    Args:
        size: The target's length; by default that of `out`, or the least that holds all moves.
        out: A flat array to fill and return. With `accumulate`, the moves are added to it.
        conj: Conjugate the source, but not the moves' factors.

    Raises:
        ValueError: A move reaches outside the source or the target.
    """
    keywords = {
        "moves": moves,
        "size": size,
        "accumulate": accumulate,
        "conj": conj,
        "threads": threads,
    }
    target: ArrayT = dispatch(COPY, (source,), keywords, out)
    return target


def pack(blocks: Iterable[ArrayT] | Mapping[Any, ArrayT]) -> Packed[ArrayT]:
    """A copy of the blocks, which have one number of axes, back to back in one flat array."""
    return dispatch(PACK, (blocks if isinstance(blocks, Mapping) else list(blocks),), {})


def unpack(packed: Packed[ArrayT]) -> list[ArrayT]:
    """A copy of the blocks, as arrays that are independent, also in place and with gradients."""
    return dispatch(UNPACK, (packed,), {})
