"""Which of TeNPy's functions we stand in for, and when.

Each takes the thread count and then TeNPy's arguments. It declines arrays of few blocks, and
anything wrong, so that TeNPy raises its own errors.
"""

from typing import Any

import numpy as np
import tenpy
from tenpy.linalg import np_conserved as npc
from tenpy.tools.misc import to_iterable

from . import _factors as factors
from . import _moves as moves
from ._flat import FlatArray, aligned, flat_of, joined, sorted_copy

# With fewer blocks, TeNPy's compiled loops are done before our tables are.
FEWEST_BLOCKS = 64


def _is_ours(array: Any) -> bool:
    return array.dtype.char in "fdFD" and array.stored_blocks > 0


def _pays(*arrays: Any, count: int = 0) -> bool:
    return all(map(_is_ours, arrays)) and (
        count + sum(array.stored_blocks for array in arrays) >= FEWEST_BLOCKS
        or FlatArray in map(type, arrays)
    )


def _order_axes(_: int, a: Any, b: Any, axes: Any) -> Any:
    if not (_pays(a, b) and isinstance(axes, list | tuple) and len(axes) == 2):
        return NotImplemented
    inner = a.get_leg_indices(to_iterable(axes[0])), b.get_leg_indices(to_iterable(axes[1]))
    if not 0 < len(inner[0]) == len(inner[1]) or a.chinfo != b.chinfo:
        return NotImplemented
    a = moves.transposed(a, [axis for axis in range(a.rank) if axis not in inner[0]] + inner[0])
    b = moves.transposed(b, inner[1] + [axis for axis in range(b.rank) if axis not in inner[1]])
    count = len(inner[0])
    for left, right in zip(a.legs[-count:], b.legs, strict=False):
        left.test_contractible(right)
    return (a, b, count) if a.shape[-count:] == b.shape[:count] else NotImplemented


def _contract(threads: int, a: Any, b: Any, axes: int) -> Any:
    return moves.contract(a, b, axes, threads) if _pays(a, b) else NotImplemented


def _combine(
    threads: int,
    self: Any,
    res: Any,
    combine_legs: Any,
    non_combined_legs: Any,
    new_axes: Any,
    non_new_axes: Any,
    pipes: Any,
) -> Any:
    if not _pays(self):
        return NotImplemented
    return moves.combine(self, res, dict(zip(new_axes.tolist(), pipes, strict=True)), threads)


def _split(threads: int, self: Any, *others: Any) -> Any:
    axes, _ = others  # whose name differs in TeNPy's compiled worker
    pipes = {axis: self.legs[axis] for axis in axes}
    pieces = max(len(pipe.q_map) for pipe in pipes.values())
    return moves.split(self, pipes, threads) if _pays(self, count=pieces) else NotImplemented


def _inner(_: int, a: Any, b: Any, do_conj: bool) -> Any:
    if type(a) is not FlatArray or a.dtype != b.dtype:
        return NotImplemented
    charge = a.chinfo.make_valid(b.qtotal + (-a.qtotal if do_conj else a.qtotal))
    if charge.any() or (entries := aligned(a, b)) is None:
        return NotImplemented
    return (np.vdot if do_conj else np.dot)(*entries)


def _is_unsorted(array: Any) -> bool:
    return isinstance(array, npc.Array) and not array._qdata_sorted


def _add(_: int, self: Any, prefactor: Any, other: Any) -> Any:
    if not _is_unsorted(other):
        return NotImplemented
    return npc.Array.iadd_prefactor_other(self, prefactor, sorted_copy(other))


def _binary(_: int, /, self: Any, func: Any, other: Any, *others: Any, **keywords: Any) -> Any:
    if not _is_unsorted(other):
        return NotImplemented
    return npc.Array.ibinary_blockwise(self, func, sorted_copy(other), *others, **keywords)


def _scale_axis(threads: int, self: Any, s: Any, axis: Any = -1) -> Any:
    if not _pays(self, count=FEWEST_BLOCKS // 2):  # TeNPy's loop is in Python
        return NotImplemented
    axis, s = self.get_leg_index(axis), np.asarray(s)
    if s.shape != (self.shape[axis],) or s.dtype.char not in "fdFD":
        return NotImplemented
    moves.scale(self, s, axis, threads)
    return self


def _norm(_: int, self: Any, ord: Any = None, convert_to_float: bool = True) -> Any:
    if ord is not None or not _is_ours(self) or self.stored_blocks == 1:
        return NotImplemented
    return np.float64(
        np.linalg.norm(flat_of(self).data if type(self) is FlatArray else joined(self))
    )


def _svd(
    threads: int,
    a: Any,
    full_matrices: bool,
    compute_uv: bool,
    overwrite_a: bool,
    cutoff: float | None,
    qtotal_LR: Any,
    inner_qconj: int,
) -> Any:
    if not _is_ours(a):
        return NotImplemented
    if full_matrices:
        return factors.svd_full(a, qtotal_LR, threads)
    if compute_uv:
        return factors.svd_compact(a, cutoff, qtotal_LR, inner_qconj, threads)
    return factors.svd_vals(a, cutoff, threads)


def _eig(threads: int, hermitian: bool, a: Any, sort: str | None, UPLO: str = "L") -> Any:
    square = a.rank == 2 and a.shape[0] == a.shape[1] and not np.any(a.qtotal)
    if hermitian and square and _is_ours(a) and UPLO.upper() in ("L", "U"):
        return factors.eigh(a, sort, UPLO, threads)
    return NotImplemented


def _qr(
    threads: int,
    a: Any,
    mode: str = "reduced",
    inner_labels: Any = (None, None),
    cutoff: float | None = None,
    pos_diag_R: bool = False,  # ours always is
    qtotal_Q: Any = None,
    inner_qconj: int = 1,
) -> Any:
    if a.rank != 2 or mode != "reduced" or cutoff is not None or not _is_ours(a):
        return NotImplemented
    return factors.qr(a, inner_labels, qtotal_Q, inner_qconj, threads)


HOOKS: list[tuple[Any, str, Any]] = [
    (npc, "_tensordot_transpose_axes", _order_axes),
    (npc, "_tensordot_worker", _contract),
    (npc, "_inner_worker", _inner),
    (npc, "_combine_legs_worker", _combine),
    (npc, "_split_legs_worker", _split),
    (npc.Array, "iscale_axis", _scale_axis),
    (npc.Array, "iadd_prefactor_other", _add),
    (npc.Array, "ibinary_blockwise", _binary),
    (npc.Array, "norm", _norm),
    (npc, "_svd_worker", _svd),
    (npc, "_eig_worker", _eig),
    (npc, "qr", _qr),
    (tenpy, "qr", _qr),
]
