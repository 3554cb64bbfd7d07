"""Copies and products as fixed maps between flat arrays, linear in each input, with adjoints.

The public functions, the contractions and the adapters all come down to these.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays.library import HOST, Device, DType, Library
from ._arrays.numpy import NUMPY
from ._call.containers import Named
from ._call.inputs import FLAT_ARRAY, in_memory, prepare_flat
from ._call.outputs import check_out, refuse_out
from ._call.run import Call
from ._call.tabled import KeptPlan, tabled_call
from ._layout import Integers, Layout, vector
from .packed import checked

# A factor's form. Bit 0 transposes, and bit 1 conjugates.
FORMS = {"N": 0, "T": 1, "C": 3}

# Applies a `Linear` to its arrays.
Run: TypeAlias = Callable[..., Any]

_NO_SCALE = np.zeros(0)
_MOST_PLANS = 8  # per map, for differing dtypes, thread counts and devices, or lengths of arrays


def as_scale(given: Any, count: int, noun: str) -> Any:
    """No factor, one for all, or one for each of so many rows: float64 or complex128."""
    if given is None:
        return _NO_SCALE
    if getattr(given, "requires_grad", False):
        raise ValueError("scale cannot carry a gradient; multiply it into the data, or detach it")
    scale = np.array(given.tolist() if hasattr(given, "is_cuda") else given)
    if scale.dtype.kind not in "biufc" or scale.shape not in ((), (count,)):
        raise ValueError(f"scale must be one number, or one for each of the {count} {noun}")
    return scale.reshape(-1).astype(complex if scale.dtype.kind == "c" else float)


def scale_words(scale: Any) -> Any:
    return scale.astype(complex).view(float)


def least_dtype(scale: Any) -> int:
    return DType.COMPLEX64 if scale.dtype.kind == "c" else 0


def _is_plainly_apart(out: Any, layout: Layout, inputs: Sequence[Any]) -> bool:
    """Whether the core can skip its search for overlaps, which looks at each block."""
    if type(out) is not np.ndarray or not (out.flags.contiguous and layout.is_back_to_back):
        return False
    return not any(np.may_share_memory(out, array) for array in inputs)


class Linear(ABC):
    inputs: Sequence[Layout]
    scale: Any
    nbytes: int

    def __init__(self, inputs: Sequence[Layout], scale: Any, output: Layout | None) -> None:
        self.inputs, self.scale, self._output = inputs, scale, output
        self._least = least_dtype(scale)
        self._plans: dict[tuple[int, ...], KeptPlan] = {}

    @abstractmethod
    def call(self, threads: int) -> Call: ...

    @abstractmethod
    def adjoint(self, position: int, arrays: Sequence[Any], size: int, g: Any, run: Run) -> Any:
        """The cotangent of one of the `arrays`, which has this `size`, from that of the output."""

    def plan(self, dtype: DType, threads: int, device: Device = HOST) -> KeptPlan:
        key = dtype, threads, device.platform, device.ordinal
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = KeptPlan(self.call(threads), self.inputs, dtype, device)
        return plan

    def output(self, dtype: DType = DType.FLOAT64, threads: int = 1) -> Layout:
        """Where the results lie. Unless that was given, the core says what shapes they have."""
        if self._output is None:
            shapes = self.plan(dtype, threads).widths.reshape(-1, 2)
            self._output = Layout(shapes, None, self.inputs[0].order).holding_plans()
        return self._output

    def __call__(self, *arrays: Any, threads: int, out: Any = None) -> Any:
        library, given, dtype = prepare_flat(arrays, self._least)
        if library is NUMPY or not library.needs_derivatives(list(given)):
            return self.evaluate(library, given, dtype, threads, out)
        refuse_out(out)
        from ._torch import linear

        return linear.apply(self, dtype, threads, *given)

    def evaluate(
        self, library: Library, arrays: Sequence[Any], dtype: DType, threads: int, out: Any = None
    ) -> Any:
        layout, operands = self.output(dtype, threads), []
        if library is not NUMPY:
            arrays = in_memory(library, FLAT_ARRAY, list(arrays))
        for array, own in zip(arrays, self.inputs, strict=True):
            if array.shape[0] < own.reach:
                checked(array, own)
            operands.append(library.flat_operand(array, own))
        if out is not None:
            check_out(library, [out], dtype, 1, "out")
            checked(out, layout)
        with library.in_use():
            target = library.empty([(layout.reach,)], dtype)[0] if out is None else out
            operands.append(library.flat_operand(target, layout))
            try:
                if library.wraps_core_arrays:  # on the CPU
                    is_safe = out is None or _is_plainly_apart(out, layout, arrays)
                    self.plan(dtype, threads).run(operands, not is_safe)
                else:
                    plan = self.plan(dtype, threads, device := library.device())
                    plan.run_on_gpu(operands, out is not None, library, device)
            finally:
                if out is not None:
                    library.mark_written([out])
        return target


def on_threads(threads: int) -> Run:
    return lambda linear, *arrays: linear(*arrays, threads=threads)


def move_table(
    shapes: Any, source: Any, source_strides: Any, target: Any, target_strides: Any
) -> Integers:
    """The core's table, from the arguments of `Moves`."""
    if len(shapes) > 256:  # With more symmetry, many axes have a side of 1 throughout.
        axes = [axis for axis, sides in enumerate(shapes.T) if (sides != 1).any()]
        shapes, source_strides, target_strides = (
            own[:, axes] for own in (shapes, source_strides, target_strides)
        )
    columns = (source[:, None], target[:, None], shapes, source_strides, target_strides)
    return np.concatenate(columns, axis=1)


def copy_call(table: Integers, threads: int, **tables: Any) -> Call:
    tables |= {"moves": table, "rank": (table.shape[1] - 2) // 3}
    return tabled_call("copy", Named(1, "move {}"), tables, threads)


class Copying(Linear):
    """From the first `reach` entries of a source to a target of this `size`."""

    def __init__(
        self,
        table: Integers,
        reach: int,
        size: int,
        scale: Any = _NO_SCALE,
        conj: bool = False,
        accumulate: bool = False,
    ) -> None:
        super().__init__([vector(reach)], scale, vector(size))
        self.table, self.size, self.conj, self.accumulate = table, size, conj, accumulate
        self.nbytes = 4096 + 2 * table.nbytes + 128 * len(table)  # with the core's copy and plan
        self._adjoint: Copying | None = None

    def call(self, threads: int) -> Call:
        flags = {"conj": int(self.conj), "accumulate": int(self.accumulate)}
        return copy_call(
            self.table, threads, size=self.size, scale=scale_words(self.scale), **flags
        )

    def adjoint(self, position: int, arrays: Sequence[Any], size: int, g: Any, run: Run) -> Any:
        if (back := self._adjoint) is None or back.size != size:
            shapes, forth, strides = np.split(self.table[:, 2:], 3, axis=1)
            table = move_table(shapes, self.table[:, 1], strides, self.table[:, 0], forth)
            scale = self.scale if self.conj else self.scale.conj()
            back = self._adjoint = Copying(table, self.size, size, scale, self.conj)
        return run(back, g)


def relaying(source: Layout, target: Layout, size: int, order: Any = slice(None)) -> Copying:
    """From each block of `source`, with its axes in this `order`, to that block of `target`."""
    strides = source.strides[:, order]
    table = move_table(target.shapes, source.offsets, strides, target.offsets, target.strides)
    return Copying(table, source.reach, size)


def spreading(layout: Layout, size: int) -> tuple[Layout, Copying | None]:
    """The same blocks back to back, and the copy that sums them into an array of this `size`.

    A gradient needs that copy if the blocks share entries, or leave some out.
    """
    if layout.is_back_to_back and size == layout.reach:
        return layout, None
    dense = Layout(layout.shapes, None, layout.order)
    return dense, relaying(dense, layout, size)


def product_call(
    counts: Sequence[int], pairs: Integers | None, forms: Sequence[int], threads: int, **tables: Any
) -> Call:
    """`counts` has the numbers of blocks of A, B and the result."""
    tables |= {"transa": forms[0], "transb": forms[1]}
    if pairs is not None:
        tables |= {"pairs": pairs, "has_pairs": 1}
    return tabled_call("matmul", Named(counts[0], "product {}"), tables, threads, *counts[1:])


def result_count(count: int, pairs: Integers | None) -> int:
    """How many blocks the products make. The core refuses a table for which that is wrong."""
    return count if pairs is None else min(max(int(pairs[:, 2].max(initial=-1)) + 1, 0), len(pairs))


class Products(Linear):
    """The blocks of a given `output` that get no product become zero."""

    def __init__(
        self,
        inputs: Sequence[Layout],
        pairs: Integers | None = None,
        output: Layout | None = None,
        forms: Sequence[int] = (0, 0),
        scale: Any = _NO_SCALE,
        accumulate: bool = False,
    ) -> None:
        super().__init__(inputs, scale, output)
        self.pairs, self.forms, self.accumulate = pairs, forms, accumulate
        self._given = {} if output is None else {"outputs": len(output)}
        self._count = result_count(len(inputs[0]), pairs) if output is None else len(output)
        rows = len(inputs[0]) if pairs is None else len(pairs)
        self.nbytes = 4096 + 64 * rows + 128 * (len(inputs[0]) + len(inputs[1]) + self._count)
        self._adjoints: dict[tuple[int, int], tuple[Products, Copying | None]] = {}

    def call(self, threads: int) -> Call:
        counts = (*map(len, self.inputs), self._count)
        tables = {"scale": scale_words(self.scale), "accumulate": int(self.accumulate)}
        return product_call(counts, self.pairs, self.forms, threads, **tables, **self._given)

    def adjoint(self, position: int, arrays: Sequence[Any], size: int, g: Any, run: Run) -> Any:
        form, own = self.forms[position], self.inputs[position]
        # The cotangent of op(A) is conj(scale) g op(B)ᴴ, and op of that is the one of A.
        step = 1 if (position == 1) == bool(form & 1) else -1
        if (adjoint := self._adjoints.get((position, size))) is None:
            layouts = [self.output(), self.inputs[1 - position]][::step]
            forms = [form, self.forms[1 - position] ^ 3 ^ form][::step]
            columns = [*[2, 1 - position][::step], position]
            pairs = None if self.pairs is None else self.pairs[:, columns]
            scale = self.scale if form & 2 else self.scale.conj()
            dense, spread = spreading(own, size)
            adjoint = Products(layouts, pairs, dense, forms, scale), spread
            if len(self._adjoints) >= _MOST_PLANS:
                self._adjoints.clear()
            self._adjoints[position, size] = adjoint
        products, spread = adjoint
        blocks = run(products, *[g, arrays[1 - position]][::step])
        return blocks if spread is None else run(spread, blocks)
