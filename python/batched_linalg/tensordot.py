"""Contractions of block-sparse tensors."""

from collections.abc import Mapping
from typing import Any

from ._base.signatures import ArrayT
from ._blocks.tensordot_call import TensordotCall
from ._call.bind import Operation
from ._dispatch import dispatch

__all__ = ["batched_tensordot"]

TENSORDOT = Operation[dict[tuple[Any, ...], Any]]("tensordot", TensordotCall)


def batched_tensordot(
    A: Mapping[Any, ArrayT], B: Mapping[Any, ArrayT], axes: Any, *, threads: int | None = None
) -> dict[tuple[Any, ...], ArrayT]:
    """Contract two tensors that map tuples of labels, one per axis, to arrays.

    An absent block is zero, and blocks meet where their contracted labels are equal. `axes` is as
    in `numpy.tensordot`. The result maps the free labels, `A`'s first, to the summed blocks, which
    behave as independent arrays but share one allocation. It has only those that got a product.

    The plan is cached by keys, shapes and axes; docs/products.md has the budget.
    """
    return dispatch(TENSORDOT, (A, B), {"axes": axes, "threads": threads})
