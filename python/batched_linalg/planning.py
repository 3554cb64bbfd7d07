"""What a call would do, without doing it."""

import operator
import struct
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import eigh, qr, svd
from ._arrays import numpy
from ._arrays.library import Shape, UnreadableError
from ._blocks import Container, Stacked, check_one_batch_axis, unwrap
from ._failures import public_error
from ._keywords import driver_number, thread_count
from ._outputs import FACTORS, TRUNCATING, factor_shapes
from ._protocol import HOST, Device, DType, Operation, Platform, Strided, core, pack_request

# By operation. The functions that return values alone have no tuple.
_RESULTS: tuple[Any, ...] = (
    svd.SVDResult, svd.SVDResult, None, svd.TruncatedSVDResult,
    eigh.EighResult, None, eigh.TruncatedEighResult,
    qr.QRResult, qr.LQResult,
)  # fmt: skip

_ROW = struct.Struct("24s3q")  # kernel, blocks, rows, columns


@dataclass(frozen=True)
class Plan:
    """What a call would do. It prints as a table of its groups and their kernels.

    `shapes` mirrors the call's result, with shapes in place of arrays. All three figures are upper
    bounds where the data decides.
    """

    shapes: Any
    workspace_bytes: int
    flops: float
    _rows: bytes = field(repr=False)

    def __str__(self) -> str:
        groups: Counter[tuple[str, str]] = Counter()
        blocks: Counter[tuple[str, str]] = Counter()
        for name, count, rows, cols in _ROW.iter_unpack(self._rows):
            key = (name.rstrip(b"\0").decode(), f"{rows}x{cols}")
            groups[key] += 1
            blocks[key] += count
        table = [("kernel", "shape", "groups", "blocks")]
        table += [(*key, str(groups[key]), str(blocks[key])) for key in groups]
        lines = ["{:<22}{:>12}{:>8}{:>8}".format(*row) for row in table]
        totals = f"workspace: {self.workspace_bytes} bytes, flops: {self.flops:.3g}"
        return "\n".join([*lines, totals])

    def __repr__(self) -> str:
        return str(self)


def plan(
    function: Callable[..., Any] | str,
    shapes: Iterable[Any],
    dtype: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    device: Any = "cpu",
) -> Plan:
    """The `Plan` for a call, made by the code that plans the real one. Nothing is factored.

    Args:
        function: One of the `batched_` functions, or its name.
        shapes: A list or mapping of (m, n), or the shape of one stack.
        dtype: The blocks' dtype, of NumPy or torch.
        device: "cpu", "cuda", "rocm", "cuda:1" and so on, or a device of torch or CuPy. A GPU has
            to be present, because its memory and libraries decide the plan.
    """
    operation = _operation(function)
    container, items = _unwrap_shapes(shapes)
    if operation in TRUNCATING:
        check_one_batch_axis(container)
    request = pack_request(
        operation, _dtype(dtype), driver_number(driver), True, thread_count(threads), 0, False,
        container.count, 0, *_device(device),
    )  # fmt: skip
    results: list[Any] = []
    if status := core().plan(request, Strided(0, [0] * len(items), items, []), [], None, results):
        raise public_error(status, results, container)
    return Plan(_result_shapes(operation, container, items), *results)


def _operation(function: Callable[..., Any] | str) -> Operation:
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    try:
        return Operation[name.removeprefix("batched_").upper()]
    except KeyError:
        raise ValueError(f"function must be a batched_ function, not {function!r}") from None


def _unwrap_shapes(shapes: Any) -> tuple[Container, list[Shape]]:
    container, items = unwrap(shapes.tolist() if isinstance(shapes, np.ndarray) else shapes, 2)
    if items and not isinstance(shapes, Mapping) and not isinstance(items[0], Iterable):
        stack = _shape(items, "the stack", max(len(items), 2))
        return Stacked(stack[:-2]), [stack]
    return container, [_shape(item, container.label(i), 2) for i, item in enumerate(items)]


def _shape(item: Any, label: str, ndim: int) -> Shape:
    try:
        shape = tuple(map(operator.index, item))
    except TypeError:
        shape = ()
    if len(shape) != ndim or not all(0 <= side < 2**31 for side in shape):
        raise ValueError(f"{label} has shape {item!r}; pass (rows, columns)")
    return shape


def _dtype(dtype: Any) -> DType:
    try:
        if type(dtype).__module__ == "torch":
            from ._arrays import torch

            return torch.working_dtype(dtype)
        return numpy.working_dtype(np.dtype(dtype))
    except UnreadableError as error:
        raise TypeError(f"a block {error}") from None


def _device(device: Any) -> Device:
    of_cupy = hasattr(device, "id")
    kind, _, ordinal = (f"cuda:{device.id}" if of_cupy else str(device)).partition(":")
    if kind not in ("cpu", "cuda", "rocm") or not (ordinal or "0").isdecimal():
        raise ValueError(f"device must be 'cpu', 'cuda', 'rocm' or like 'cuda:1', not {device!r}")
    if kind == "cpu":
        return HOST
    # ROCm builds of torch and CuPy call their devices "cuda" too.
    torch, cupy = None if of_cupy else sys.modules.get("torch"), sys.modules.get("cupy")
    is_rocm = kind == "rocm" or (torch and torch.version.hip) or (cupy and cupy.cuda.runtime.is_hip)
    return Device(Platform.ROCM if is_rocm else Platform.CUDA, int(ordinal or 0), 0)


def _result_shapes(operation: Operation, container: Container, items: list[Shape]) -> Any:
    truncating = operation in TRUNCATING
    keeps_stack = isinstance(container, Stacked) and not truncating
    if isinstance(container, Stacked) and truncating:
        items = [items[0][-2:]] * container.count
    per_factor = (factor_shapes(operation, factor, items, None) for factor in FACTORS[operation])
    fields = [shapes[0] if keeps_stack else container.wrap(shapes) for shapes in per_factor]
    result = _RESULTS[operation]
    return result._make([*fields, ()] if truncating else fields) if result else fields[0]
