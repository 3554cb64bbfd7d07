"""Contractions of block-sparse tensors."""

import itertools
import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ._arrays.library import Library
from ._cache import TABLES
from ._call.containers import Keyed
from ._call.inputs import prepare_all
from ._call.thread_count import thread_count
from ._contraction import Blocks, Contraction, Matching
from ._dispatch import traceable
from ._layout import Layout
from ._outlines import Sides, Sketch
from ._types import Array
from .copies import joined

__all__ = ["batched_tensordot"]

_Key = tuple[Hashable, ...]

_end_to_end = itertools.chain.from_iterable
_SHAPE = operator.attrgetter("shape")
_KEY_BYTES = 256  # of a block's labels and shape, as tuples


def batched_tensordot(
    A: Mapping[Any, Array], B: Mapping[Any, Array], axes: Any, *, threads: int | None = None
) -> dict[tuple[Any, ...], Array]:
    """Contract two tensors that map tuples of labels, one per axis, to arrays.

    An absent block is zero, and blocks meet where their contracted labels are equal. `axes` is as
    in `numpy.tensordot`. The result maps the free labels, `A`'s first, to the summed blocks, which
    behave as independent arrays but share one allocation. It has only those that got a product.

    The plan is cached by keys, shapes and axes; all such tables together take up to 128 MiB.
    """
    return _contract(A, B, None, axes, threads)


def _outline(sides: Sides, A: Any, B: Any, _: None, axes: Any, threads: Any) -> Any:
    if not unwrap_tensors(A, B):
        return {}
    ranks = [len(next(iter(tensor))) for tensor in (A, B)]
    inner = contracted_axes(axes, ranks)
    # The labels alone decide which blocks there are.
    ones = [tuple((1,) * block.ndim for block in tensor.values()) for tensor in (A, B)]
    labels = planned((tuple(A), tuple(B)), ones, inner)[1]
    shapes = [
        {
            tuple(key[axis] for axis in free): tuple(block.shape[axis] for axis in free)
            for key, block in tensor.items()
        }
        for tensor, rank, own in zip((A, B), ranks, inner, strict=True)
        for free in [[axis for axis in range(rank) if axis not in own]]
    ]
    cut = ranks[0] - len(inner[0])
    return {key: Sketch(shapes[0][key[:cut]] + shapes[1][key[cut:]]) for key in labels}


@traceable("tensordot", _outline, operands=2)
def _contract(A: Any, B: Any, _: None, axes: Any, threads: Any) -> dict[tuple[Any, ...], Any]:
    threads = thread_count(threads)
    if not (groups := unwrap_tensors(A, B)):
        return {}
    ranks = [len(next(iter(tensor))) for tensor in (A, B)]
    inner, (library, lists, dtype) = contracted_axes(axes, ranks), prepare_all(groups, ranks)
    shapes = [tuple(map(_SHAPE, arrays)) for arrays in lists]
    contraction, labels = planned((tuple(A), tuple(B)), shapes, inner)
    flats = [
        joined(library, container, arrays, own.layout, dtype)
        for (container, _), arrays, own in zip(groups, lists, contraction.tensors, strict=True)
    ]
    flat = contraction(flats[0], flats[1], threads)
    return dict(zip(labels, _independent_blocks(library, flat, contraction.layout), strict=True))


def _independent_blocks(library: Library, flat: Any, layout: Layout) -> list[Any]:
    """Views will do, except that torch takes a change to one of them for a change to all."""
    if not hasattr(flat, "requires_grad"):
        return library.views(flat, layout)
    from ._arrays.torch_results import split_into_blocks

    return split_into_blocks(flat, layout, library.needs_derivatives([flat]))


def unwrap_tensors(A: Any, B: Any) -> list[tuple[Keyed, list[Any]]]:
    """The keys and blocks of each, or nothing if one has no blocks."""
    for name, tensor in (("A", A), ("B", B)):
        if not isinstance(tensor, Mapping) or not isinstance(next(iter(tensor), ()), tuple):
            raise TypeError(f"{name} must map tuples of labels, one per axis, to arrays")
    return [(Keyed(list(own)), list(own.values())) for own in (A, B)] if A and B else []


class _Plan:
    """It serves all labels that are equal, such as 1, 1.0 and True. Each call gets its own back."""

    def __init__(self, contraction: Contraction) -> None:
        self.contraction = contraction
        # For each block of the result, the positions of a pair of blocks that has its labels.
        self._leaders = [blocks.tolist() for blocks in contraction.matching.leaders]
        self._free_labels = [_labels_at(tensor.free) for tensor in contraction.tensors]
        # The labels of the last call, end to end, and the keys that were made of them.
        self._last: tuple[list[Hashable], list[_Key]] = ([], [])

    def result_keys(self, keys_a: tuple[_Key, ...], keys_b: tuple[_Key, ...]) -> list[_Key]:
        given, (labels, result) = keys_a + keys_b, self._last
        if not (labels and all(map(operator.is_, _end_to_end(given), labels))):
            result = self._joined(keys_a, keys_b)
            self._last = list(_end_to_end(given)), result
        return result

    def _joined(self, *keys: tuple[_Key, ...]) -> list[_Key]:
        left, right = (
            map(list(map(free_labels, given)).__getitem__, leaders)
            for given, free_labels, leaders in zip(
                keys, self._free_labels, self._leaders, strict=True
            )
        )
        return list(map(operator.add, left, right))


def _labels_at(axes: list[int]) -> Callable[[_Key], _Key]:
    if len(axes) > 1:
        return operator.itemgetter(*axes)
    # Of one index, `itemgetter` would make no tuple.
    return operator.itemgetter(slice(axes[0], axes[0] + 1) if axes else slice(0))


def planned(keys: Any, shapes: Any, inner: Any) -> tuple[Contraction, list[tuple[Any, ...]]]:
    """The contraction of blocks with these keys and shapes, and the keys of its result."""
    if (plan := TABLES.get(key := ("tensordot", keys, *shapes, inner))) is None:
        plan = _Plan(_contraction_for(keys, shapes, inner))
        contraction = plan.contraction
        size = 2 * contraction.nbytes + contraction.matching.nbytes  # with the gradients' plans
        size += _KEY_BYTES * (sum(map(len, keys)) + len(contraction.layout))
        TABLES.put(key, plan, size)
    return plan.contraction, plan.result_keys(*keys)


def contracted_axes(axes: Any, ranks: list[int]) -> tuple[tuple[int, ...], ...]:
    try:
        if hasattr(axes, "__index__") and not getattr(axes, "ndim", 0):
            given: Any = (range(-operator.index(axes), 0), range(axes)) if axes >= 0 else ()
        else:
            given = [own if np.iterable(own) else [own] for own in axes]
        inner = tuple(
            tuple(range(rank)[axis] for axis in own) for own, rank in zip(given, ranks, strict=True)
        )
    except (TypeError, ValueError, IndexError):
        inner = ((0,), ())
    if len({len(kind(own)) for own in inner for kind in (set, list)}) != 1:
        raise ValueError(
            f"axes must name as many distinct ones of A's {ranks[0]} axes as of B's {ranks[1]}, "
            f"not {axes!r}"
        )
    return inner


def _contraction_for(keys: Any, shapes: Any, inner: Any) -> Contraction:
    numbers: dict[Hashable, int] = {}
    tensors, columns = [], []
    for name, own, sides, axes in zip("AB", keys, shapes, inner, strict=True):
        for key, shape in zip(own, sides, strict=True):
            if not isinstance(key, tuple) or len(key) != len(shape):
                raise ValueError(f"block {key!r} of {name} needs a tuple with a label per axis")
        rows = [[numbers.setdefault(label, len(numbers)) for label in key] for key in own]
        labels, free = np.array(rows, np.int64), [i for i in range(len(own[0])) if i not in axes]
        tensors.append(Blocks(Layout(np.array(sides, np.int64)), free, list(axes)))
        columns.append((labels[:, free], labels[:, list(axes)]))
    matching = Matching(*columns[0], *columns[1][::-1])
    contraction = Contraction(matching, *tensors)
    if misfit := contraction.first_misfit():
        i, j = misfit
        raise ValueError(
            f"block {keys[0][i]!r} of A, {tuple(shapes[0][i])}, and block {keys[1][j]!r} of B, "
            f"{tuple(shapes[1][j])}, do not fit each other or their sum; give each label one size"
        )
    return contraction
