"""Dropping the blocks of two arrays that would meet none of the other's."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._tables import sort_keys
from ..hooks import DeclinedError
from ._blocks import SECTOR_BYTES, Charges, planned


class _Alignment(NamedTuple):
    kept: list[bytes]
    indices: list[tuple[Any, ...]]
    nbytes: int


def align(_: int | None, a: Any, b: Any, axes_a: Any, axes_b: Any, inplace: bool = False) -> Any:
    if not (a.num_blocks and b.num_blocks):
        raise DeclinedError("no blocks")
    plan = planned(_aligning, [a, b], tuple(axes_a), tuple(axes_b))
    return tuple(
        array._modify_or_copy(
            blocks=dict(array.blocks if all(kept) else compress(array.blocks.items(), kept)),
            indices=indices,
            inplace=inplace,
        )
        for array, kept, indices in zip((a, b), plan.kept, plan.indices, strict=True)
    )


def _aligning(a: Any, b: Any, axes_a: Any, axes_b: Any) -> _Alignment:
    charges = Charges(*a.indices, *b.indices)
    A, B = charges.table(a.sectors), charges.table(b.sectors)
    keys = sort_keys(np.concatenate([A[:, list(axes_a)], B[:, list(axes_b)]]))
    keys_a, keys_b = np.split(keys, [len(A)])
    kept = np.isin(keys_a, keys_b), np.isin(keys_b, keys_a)
    indices = list(map(charges.narrowed, (a.indices, b.indices), (A[kept[0]], B[kept[1]])))
    return _Alignment([mask.tobytes() for mask in kept], indices, 4096 + SECTOR_BYTES * len(keys))
