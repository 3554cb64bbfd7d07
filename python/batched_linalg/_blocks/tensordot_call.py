"""The bound call of `batched_tensordot`: from any labels to those of contraction.py, and back."""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._base.cache import CACHE
from .._base.types import Array, Shape
from .._call.bind import Inputs, Operation
from .._call.containers import Blocks, Keyed
from .._call.shapes import Minimum, Output, Widths
from .._call.thread_count import thread_count
from .contraction import Contraction, Matching, Tensor
from .linear import Apply
from .multilinear_call import MultilinearCall

_Key: TypeAlias = tuple[Hashable, ...]
# Each of these has an entry for A and one for B.
_Keys: TypeAlias = tuple[tuple[_Key, ...], ...]
_Shapes: TypeAlias = tuple[tuple[Shape, ...], ...]
_Axes: TypeAlias = tuple[tuple[int, ...], ...]

_end_to_end = itertools.chain.from_iterable
_SHAPE = operator.attrgetter("shape")
_KEY_BYTES = 256  # of a block's labels and shape, as tuples


class TensordotCall(MultilinearCall):
    """If either tensor has no blocks, both count as empty, and there is no contraction."""

    def __init__(
        self,
        operation: Operation[Any],
        inputs: Inputs,
        _: None,
        /,
        axes: object,
        threads: int | None = None,
    ) -> None:
        self.operation, self.threads = operation, thread_count(threads)
        tensors = list(map(_checked_tensor, inputs, "AB"))
        self.is_empty = not all(tensors)
        if self.is_empty:
            self.inputs, self.container = [Blocks(Keyed([]), [], 1)] * 2, Keyed([])
            return
        self._keys: _Keys = tuple(map(tuple, tensors))
        self.inputs = [
            Blocks(Keyed(keys), list(tensor.values()), len(keys[0]), name)
            for keys, tensor, name in zip(self._keys, tensors, "AB", strict=True)
        ]
        self._inner = _contracted_axes(axes, [blocks.ndim for blocks in self.inputs])

    @functools.cached_property
    def _contraction(self) -> Contraction:
        shapes = tuple(tuple(map(_SHAPE, blocks.arrays)) for blocks in self.inputs)
        labelled = _planned(self._keys, shapes, self._inner)
        self.container = Keyed(labelled.result_keys(self._keys))
        return labelled.contraction

    def input_layouts(self) -> Sequence[Layout]:
        if self.is_empty:
            return super().input_layouts()
        return [tensor.layout for tensor in self._contraction.tensors]

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return flats[0] if self.is_empty else self._contraction.apply(flats[0], flats[1], apply)

    def output_layout(self) -> Layout:
        return self.inputs[0].layout() if self.is_empty else self._contraction.layout

    def flat_output(self) -> Output:
        layout = self.output_layout()  # which finds the keys too
        return Output.on(self.container, layout)

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        """The labels alone decide which blocks there are, so the sides may be symbols."""
        if self.is_empty:
            return super().outputs()
        ones = tuple(((1,) * blocks.ndim,) * len(blocks.arrays) for blocks in self.inputs)
        labelled = _planned(self._keys, ones, self._inner)
        A, B = (blocks.arrays for blocks in self.inputs)
        free_a, free_b = labelled.free_parts
        shapes = [
            (*free_a(tuple(A[i].shape)), *free_b(tuple(B[j].shape)))
            for i, j in zip(*labelled.leaders, strict=True)
        ]
        return [Output(Keyed(labelled.result_keys(self._keys)), shapes)]


def _checked_tensor(tensor: object, name: str) -> Mapping[_Key, Array]:
    if not isinstance(tensor, Mapping) or not isinstance(next(iter(tensor), ()), tuple):
        raise TypeError(f"{name} must map tuples of labels, one per axis, to arrays")
    return tensor


def _contracted_axes(axes: Any, ranks: list[int]) -> _Axes:
    """Those of A and those of B, from `axes` as `numpy.tensordot` takes it."""
    try:
        if hasattr(axes, "__index__") and not getattr(axes, "ndim", 0):
            given: Any = (range(-operator.index(axes), 0), range(axes)) if axes >= 0 else ()
        else:
            given = [part if np.iterable(part) else [part] for part in axes]
        left, right = (
            tuple(range(rank)[axis] for axis in part)
            for part, rank in zip(given, ranks, strict=True)
        )
        if len(left) == len(right) == len(set(left)) == len(set(right)):
            return left, right
    except (TypeError, ValueError, IndexError):
        pass
    raise ValueError(
        f"axes must name as many distinct ones of A's {ranks[0]} axes as of B's {ranks[1]}, "
        f"not {axes!r}"
    )


class _LabelledContraction:
    """It serves all labels that are equal, such as 1, 1.0 and True. Each call gets its own back."""

    def __init__(self, keys: _Keys, shapes: _Shapes, inner: _Axes) -> None:
        self.contraction = contraction = _contraction_for(keys, shapes, inner)
        # For each block of the result, the positions of a pair of blocks that has its labels.
        self.leaders: list[list[int]] = [blocks.tolist() for blocks in contraction.matching.leaders]
        self.free_parts = [_entries_at(tensor.free) for tensor in contraction.tensors]
        # The labels of the last call, end to end, and the keys that were made of them.
        self._last: tuple[list[Hashable], list[_Key]] = ([], [])
        key_bytes = _KEY_BYTES * (sum(map(len, keys)) + len(contraction.layout))
        # The gradients' plans count as much as the contraction.
        self.nbytes = 2 * contraction.nbytes + contraction.matching.nbytes + key_bytes

    def result_keys(self, keys: _Keys) -> list[_Key]:
        given, (labels, result) = keys[0] + keys[1], self._last
        if not (labels and all(map(operator.is_, _end_to_end(given), labels))):
            left, right = map(self._free_labels, (0, 1), keys)
            result = list(map(operator.add, left, right))
            self._last = list(_end_to_end(given)), result
        return result

    def _free_labels(self, tensor: int, keys: tuple[_Key, ...]) -> list[_Key]:
        """Those that one tensor gives to each block of the result."""
        free = list(map(self.free_parts[tensor], keys))
        return list(map(free.__getitem__, self.leaders[tensor]))


def _entries_at(axes: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    if len(axes) > 1:
        return operator.itemgetter(*axes)
    # Of one index, `itemgetter` would make no tuple.
    return operator.itemgetter(slice(axes[0], axes[0] + 1) if axes else slice(0))


def _planned(keys: _Keys, shapes: _Shapes, inner: _Axes) -> _LabelledContraction:
    key = ("tensordot", keys, shapes, inner)
    return CACHE.made(key, lambda: _LabelledContraction(keys, shapes, inner))


def _contraction_for(keys: _Keys, shapes: _Shapes, inner: _Axes) -> Contraction:
    numbers: dict[Hashable, int] = {}
    tensors, columns = [], []
    for name, block_keys, block_shapes, axes in zip("AB", keys, shapes, inner, strict=True):
        for key, shape in zip(block_keys, block_shapes, strict=True):
            if not isinstance(key, tuple) or len(key) != len(shape):
                raise ValueError(f"block {key!r} of {name} needs a tuple with a label per axis")
        rows = [[numbers.setdefault(label, len(numbers)) for label in key] for key in block_keys]
        labels = np.array(rows, np.int64)
        free = [axis for axis in range(labels.shape[1]) if axis not in axes]
        tensors.append(Tensor(Layout(np.array(block_shapes, np.int64)), free, list(axes)))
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
