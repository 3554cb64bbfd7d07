"""Contractions of block-sparse tensors."""

from collections.abc import Mapping
from typing import Any, overload

from ._base.signatures import ArrayT
from ._blocks.tensordot_call import bind_tensordot
from ._call.bind import Operation
from ._dispatch import dispatch
from .tensors import BlockTensor

__all__ = ["batched_tensordot"]

TENSORDOT = Operation[Any]("tensordot", bind_tensordot)


@overload
def batched_tensordot(
    A: BlockTensor[ArrayT], B: Mapping[Any, ArrayT], axes: Any, *, threads: int | None = None
) -> BlockTensor[ArrayT]: ...
@overload
def batched_tensordot(
    A: Mapping[Any, ArrayT], B: BlockTensor[ArrayT], axes: Any, *, threads: int | None = None
) -> BlockTensor[ArrayT]: ...
@overload
def batched_tensordot(
    A: Mapping[Any, ArrayT], B: Mapping[Any, ArrayT], axes: Any, *, threads: int | None = None
) -> dict[tuple[Any, ...], ArrayT]: ...
def batched_tensordot(A: Any, B: Any, axes: Any, *, threads: int | None = None) -> Any:
    """Contract two tensors that map tuples of labels, one per axis, to arrays.

    An absent block is zero, and blocks meet where their contracted labels are equal. `axes` is as
    in `numpy.tensordot`. The result maps the free labels, `A`'s first, to the summed blocks, which
    behave as independent arrays but share one allocation. It has only those that got a product.
    It is a dict, or a `BlockTensor` if either tensor is one. Plans are cached, as for
    `batched_einsum`.
    """
    return dispatch(TENSORDOT, (A, B), {"axes": axes, "threads": threads})
