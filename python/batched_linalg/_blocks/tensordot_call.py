"""The bound calls of `batched_tensordot`, which is a network of two tensors."""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays.layout import Layout, find_rows
from .._arrays.structure import Key, StructuredArray, check_keys
from .._base.cache import CACHE
from .._base.types import Array, Shape
from .._call.bind import Inputs, Operation
from .._call.containers import Blocks, Keyed
from .._call.shapes import Minimum, Output, Widths
from .._call.thread_count import thread_count
from .contracting import Contracting, Indexed, Wiring
from .einsum_call import NetworkCall
from .linear import Apply
from .multilinear_call import MultilinearCall
from .network import cached_network
from .subscripts import pairwise_subscripts, parse_subscripts
from .tensor_calls import unwrap_mapping

# Each of these has an entry for A and one for B.
_Keys: TypeAlias = tuple[tuple[Key, ...], ...]
_Shapes: TypeAlias = tuple[tuple[Shape, ...], ...]
_Axes: TypeAlias = tuple[tuple[int, ...], ...]

_end_to_end = itertools.chain.from_iterable
_SHAPE = operator.attrgetter("shape")
_KEY_BYTES = 256  # of a block's labels and shape, as tuples


def bind_tensordot(
    operation: Operation[Any], inputs: Inputs, _: None, /, axes: object, threads: int | None = None
) -> MultilinearCall:
    gives_tensor = any(isinstance(tensor, StructuredArray) for tensor in inputs)
    return (TensordotCall if gives_tensor else DictTensordotCall)(operation, inputs, axes, threads)


class TensordotCall(NetworkCall):
    gives_number = False

    def __init__(
        self, operation: Operation[Any], inputs: Inputs, axes: object, threads: int | None
    ) -> None:
        self.unwrap(operation, inputs, "AB")
        self.threads, ranks = thread_count(threads), (self.inputs[0].ndim, self.inputs[1].ndim)
        subscripts = pairwise_subscripts(ranks, _contracted_axes(axes, ranks))
        self.network = cached_network(subscripts, self.structures, ())


class DictTensordotCall(MultilinearCall):
    """If either tensor has no blocks, both count as empty, and there is no contraction."""

    def __init__(
        self, operation: Operation[Any], inputs: Inputs, axes: object, threads: int | None
    ) -> None:
        self.operation, self.threads = operation, thread_count(threads)
        keys, arrays = zip(*map(unwrap_mapping, inputs, "AB"), strict=True)
        self.is_empty = not all(keys)
        if self.is_empty:
            self.inputs, self.container = [Blocks(Keyed([]), [], 1)] * 2, Keyed([])
            return
        self._keys: _Keys = tuple(map(tuple, keys))
        self.inputs = [
            Blocks(Keyed(keys), blocks, len(keys[0]), name)
            for keys, blocks, name in zip(self._keys, arrays, "AB", strict=True)
        ]
        self._inner = _contracted_axes(axes, [blocks.ndim for blocks in self.inputs])

    @functools.cached_property
    def _pairing(self) -> "_Pairing":
        shapes = tuple(tuple(map(_SHAPE, blocks.arrays)) for blocks in self.inputs)
        return _paired(self._keys, shapes, self._inner)

    @property
    def contracting(self) -> Contracting:
        return self._pairing.contracting

    def input_layouts(self) -> Sequence[Layout]:
        if self.is_empty:
            return super().input_layouts()
        return [tensor.layout for tensor in self.contracting.wiring.operands]

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return flats[0] if self.is_empty else apply(self.contracting, *flats)

    def output_layout(self) -> Layout:
        return self.inputs[0].layout() if self.is_empty else self._pairing.layout

    def flat_output(self) -> Output:
        keys = [] if self.is_empty else self._pairing.result_keys(self._keys)
        return Output.on(Keyed(keys), self.output_layout())

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        """The labels alone decide which blocks there are, so the sides may be symbols."""
        if self.is_empty:
            return super().outputs()
        ones = tuple(((1,) * blocks.ndim,) * len(blocks.arrays) for blocks in self.inputs)
        pairing = _paired(self._keys, ones, self._inner)
        A, B = (blocks.arrays for blocks in self.inputs)
        free_a, free_b = pairing.free_parts
        shapes = [
            (*free_a(tuple(A[i].shape)), *free_b(tuple(B[j].shape)))
            for i, j in zip(*pairing.leaders, strict=True)
        ]
        return [Output(Keyed(pairing.result_keys(self._keys)), shapes)]


def _contracted_axes(axes: Any, ranks: Sequence[int]) -> _Axes:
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


class _Pairing:
    """It serves all labels that are equal, such as 1, 1.0 and True. Each call gets its own back.

    In a plain mapping, a label may have several sizes, as long as the blocks that meet fit.
    """

    def __init__(self, keys: _Keys, shapes: _Shapes, inner: _Axes) -> None:
        for name, block_keys, block_shapes in zip("AB", keys, shapes, strict=True):
            check_keys(block_keys, block_shapes, name)
        _check_inner_sides(keys, shapes, inner)
        ranks = len(keys[0][0]), len(keys[1][0])
        letters, subscripts, output = parse_subscripts(pairwise_subscripts(ranks, inner))
        codes_by_index: list[dict[tuple[Hashable, int], int]] = [{} for _ in letters]
        operands = []
        for indices, block_keys, block_shapes in zip(subscripts, keys, shapes, strict=True):
            table = np.array(block_shapes, np.int64)
            codes = np.empty_like(table)
            for axis, labels in enumerate(zip(*block_keys, strict=True)):
                known, pairs = (
                    codes_by_index[indices[axis]],
                    zip(labels, table[:, axis].tolist(), strict=True),
                )
                codes[:, axis] = [known.setdefault(pair, len(known)) for pair in pairs]
            operands.append(Indexed(indices, codes, Layout(table)))
        sizes = [np.array([size for _, size in known], np.int64) for known in codes_by_index]
        self.contracting = Contracting(Wiring(sizes, operands, output))
        self._free = [
            [a for a in range(r) if a not in x] for r, x in zip(ranks, inner, strict=True)
        ]
        self.free_parts = list(map(_entries_at, self._free))
        # The labels of the last call, end to end, and the keys that were made of them.
        self._last: tuple[list[Hashable], list[Key]] = ([], [])
        self.nbytes = self.contracting.nbytes + _KEY_BYTES * sum(map(len, keys))

    @functools.cached_property
    def leaders(self) -> list[list[int]]:
        """For each block of the result, the positions of a pair of blocks that has its labels."""
        wiring, codes = self.contracting.wiring, self.contracting.result.codes
        if not wiring.output:  # The core gives a number even if no blocks meet.
            a, b = (x.codes[:, np.argsort(x.indices)] for x in wiring.operands)
            return [[0] if (find_rows(a, b) >= 0).any() else []] * 2
        self.contracting.report_growth(_KEY_BYTES * len(codes))
        leaders = []
        parts = np.split(codes, [len(self._free[0])], axis=1)
        for tensor, free, part in zip(wiring.operands, self._free, parts, strict=True):
            leaders.append(find_rows(part, tensor.codes[:, free]).tolist())
        return leaders

    @functools.cached_property
    def layout(self) -> Layout:
        layout = self.contracting.result.layout
        return layout if self.leaders[0] else Layout(layout.shapes[:0])

    def result_keys(self, keys: _Keys) -> list[Key]:
        given, (labels, result) = keys[0] + keys[1], self._last
        if not (labels and all(map(operator.is_, _end_to_end(given), labels))):
            left, right = map(self._free_labels, (0, 1), keys)
            result = list(map(operator.add, left, right))
            _refuse_repeats(result)
            self._last = list(_end_to_end(given)), result
        return result

    def _free_labels(self, tensor: int, keys: tuple[Key, ...]) -> list[Key]:
        """Those that one tensor gives to each block of the result."""
        free = list(map(self.free_parts[tensor], keys))
        return list(map(free.__getitem__, self.leaders[tensor]))


def _entries_at(axes: Sequence[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    if len(axes) > 1:
        return operator.itemgetter(*axes)
    # Of one index, `itemgetter` would make no tuple.
    return operator.itemgetter(slice(axes[0], axes[0] + 1) if axes else slice(0))


def _paired(keys: _Keys, shapes: _Shapes, inner: _Axes) -> _Pairing:
    key = ("tensordot", keys, shapes, inner)
    pairing = CACHE.made(key, lambda: _Pairing(keys, shapes, inner))
    pairing.contracting.count_in_cache(key)
    return pairing


def _check_inner_sides(keys: _Keys, shapes: _Shapes, inner: _Axes) -> None:
    in_A, in_B = map(_entries_at, inner)
    sides_by_labels: dict[Key, dict[Shape, int]] = {}
    for i, (key, shape) in enumerate(zip(keys[0], shapes[0], strict=True)):
        sides_by_labels.setdefault(in_A(key), {})[in_A(tuple(shape))] = i
    for key, shape in zip(keys[1], shapes[1], strict=True):
        for sides, i in sides_by_labels.get(in_B(key), {}).items():
            if sides != in_B(tuple(shape)):
                raise ValueError(
                    f"block {keys[0][i]!r} of A, {tuple(shapes[0][i])}, and block {key!r} of B, "
                    f"{tuple(shape)}, do not fit each other; give each label one size"
                )


def _refuse_repeats(keys: list[Key]) -> None:
    if len(set(keys)) < len(keys):
        key = collections.Counter(keys).most_common(1)[0][0]
        raise ValueError(
            f"the products for block {key!r} of the result differ in shape; give each label "
            "one size"
        )
