"""A fixed map between flat arrays that is linear in each of them, with its adjoints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays.layout import Layout, on_host
from .._arrays.library import HOST, Device, DType, Library, Operand
from .._arrays.numpy import DTYPES, NUMPY
from .._base.cache import Variants
from .._base.types import Array
from .._call.inputs import as_vector, in_memory
from .._call.job import Job
from .._call.kept_plans import KeptPlan
from .._call.out import check_flat_target
from ..packed import checked

# No factor, one for all, or one for each row of a table: float64 or complex128.
Scale: TypeAlias = NDArray[np.inexact[Any]]

NO_SCALE: Scale = np.zeros(0)


class Apply(Protocol):
    """How one framework applies a map to its arrays."""

    def __call__(self, linear: "Linear", /, *arrays: Array) -> Array: ...


def as_scale(given: ArrayLike | None, count: int, noun: str) -> Scale:
    """A caller's `scale`, for a table with so many rows."""
    if given is None:
        return NO_SCALE
    if getattr(given, "requires_grad", False):
        raise ValueError("scale cannot carry a gradient; multiply it into the data, or detach it")
    scale = np.array(on_host(given))
    if scale.dtype.kind not in "biufc" or scale.shape not in ((), (count,)):
        raise ValueError(f"scale must be one number, or one for each of the {count} {noun}")
    return scale.reshape(-1).astype(complex if scale.dtype.kind == "c" else float)


def scale_words(scale: Scale) -> NDArray[np.float64]:
    return scale.astype(complex).view(np.float64)


def least_dtype(scale: Scale) -> int:
    return DType.COMPLEX64 if scale.dtype.kind == "c" else 0


def _is_plainly_apart(out: Array, layout: Layout, inputs: Sequence[Array]) -> bool:
    """Whether the core can skip its search for overlaps, which looks at each block."""
    if not isinstance(out, np.ndarray) or not (out.flags.contiguous and layout.is_back_to_back):
        return False
    return not any(np.may_share_memory(out, np.asarray(array)) for array in inputs)


class Linear(ABC):
    nbytes: int
    constants: Sequence[int] = ()  # the positions of inputs in which it is not linear

    def __init__(self, inputs: Sequence[Layout], scale: Scale, output: Layout | None) -> None:
        self.inputs, self.scale, self._output = inputs, scale, output
        self.least_dtype = least_dtype(scale)
        self._plans = Variants[KeptPlan]()

    @abstractmethod
    def job(self, threads: int) -> Job: ...

    @abstractmethod
    def adjoint(
        self,
        position: int,
        arrays: Sequence[Array | None],
        size: int,
        cotangent: Array,
        apply: Apply,
    ) -> Array:
        """The cotangent of one of the `arrays`, which has this `size`, from that of the output."""

    def operands(self, library: Library[Any], arrays: Sequence[Array]) -> list[Operand]:
        return list(map(library.flat_operand, arrays, self.inputs))

    def plan(
        self, dtype: DType, threads: int, device: Device = HOST, operands: Sequence[Operand] = ()
    ) -> KeptPlan:
        """`operands` are those of the call that needs it."""
        key = dtype, threads, device.platform, device.ordinal
        if (plan := self._plans.get(key)) is None:
            shapes: list[Operand] = [(0, x.records(DTYPES[dtype].itemsize)) for x in self.inputs]
            plan = self._plans.add(key, KeptPlan(self.job(threads), shapes, dtype, device))
        return plan

    def output(self, dtype: DType = DType.FLOAT64, threads: int = 1) -> Layout:
        """Where the results lie. Unless that was given, the core says what shapes they have."""
        if self._output is None:
            shapes = self.plan(dtype, threads).summary.widths.reshape(-1, 2)
            self._output = Layout(shapes, None, self.inputs[0].order).holding_plans()
        return self._output

    def evaluate(
        self,
        library: Library[Any],
        arrays: Sequence[Array],
        dtype: DType,
        threads: int,
        out: Array | None = None,
    ) -> Array:
        """On prepared arrays, without derivatives."""
        if library is not NUMPY:
            arrays = [in_memory(library, as_vector(array)).arrays[0] for array in arrays]
        for array, blocks in zip(arrays, self.inputs, strict=True):
            if array.shape[0] < blocks.reach:
                checked(array, blocks)
        with library.in_use():
            operands, device = self.operands(library, arrays), library.device()
            plan = self.plan(dtype, threads, device, operands)
            layout = self.output(dtype, threads)
            if out is not None:
                check_flat_target(library, out, dtype, "out")
                checked(out, layout)
            target: Array = library.empty([(layout.reach,)], dtype)[0] if out is None else out
            operands.append(library.flat_operand(target, layout))
            try:
                if library.wraps_core_arrays:  # on the CPU
                    is_apart = out is None or _is_plainly_apart(out, layout, arrays)
                    plan.run(operands, not is_apart, threads)
                else:
                    plan.run_on_gpu(operands, out is not None, library, device)
            finally:
                if out is not None:
                    library.mark_written([out])
        return target
