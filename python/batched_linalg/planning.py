"""What a call would do, without doing it."""

import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arrays import numpy
from ._arrays.library import HOST, Device, DType, Platform, Shape, UnreadableError
from ._call.containers import Container, Stacked, unwrap
from ._call.keywords import parse
from ._call.outputs import output_shapes
from ._call.protocol import PLAN_ROW, SUMMARY
from ._call.run import Call, summarize
from ._call.thread_count import thread_count
from ._dispatch import OPERATIONS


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
        for name, count, rows, cols in PLAN_ROW.iter_unpack(self._rows):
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
    **options: Any,
) -> Plan:
    """The `Plan` for a call, made by the code that plans the real one. Nothing is factored.

    Args:
        function: One of the `batched_` functions, or its name.
        shapes: A list or mapping of (m, n), or the shape of one stack.
        dtype: The blocks' dtype, of NumPy or torch.
        device: "cpu", "cuda", "rocm", "cuda:1" and so on, or a device of torch or CuPy. A GPU has
            to be present, because its memory and libraries decide the plan.
        options: Other keywords of the function, such as `maxrank` and `padded`.
    """
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    if not (operation := OPERATIONS.get(name.removeprefix("batched_").lower())):
        raise ValueError(f"function must be a batched_ function, not {function!r}")
    container, items = _unwrap_shapes(shapes)
    common = (driver, options.pop("broadening", None), options.pop("on_error", "raise"))
    keywords = parse(operation.name, container, options, *common)
    call = Call(keywords, thread_count(threads), container)
    description, stacks = keywords.description, call.gives_stacks()
    summary, rows, widths = summarize(call, items, _dtype(dtype), _device(device))
    outputs = output_shapes(description, items, widths, stacks)
    fields = [own[0] if stacks else container.wrap(own) for own in outputs]
    result = operation.as_result(fields + [()] * description.decides_ranks)
    workspace_bytes, flops = SUMMARY.unpack(summary)
    return Plan(result, workspace_bytes, flops, rows)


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
