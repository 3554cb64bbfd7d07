"""What a call would do, without doing it."""

import functools
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arrays import libraries_on_gpu, numpy
from ._arrays.library import HOST, Device, DType, Operand, Platform, Shape, Strided, UnreadableError
from ._call.containers import Container, Stacked, unwrap
from ._call.keywords import choice, parse
from ._call.outputs import output_shapes
from ._call.protocol import PLAN_ROW, SUMMARY, OutputSource
from ._call.run import Call, submit, summarize
from ._call.thread_count import thread_count
from ._dispatch import OPERATIONS
from ._layout import vector
from .copies import Moves
from .packed import Packed
from .products import Options, stack_shape, with_common_keys


@dataclass(frozen=True)
class Plan:
    """What a call would do. It prints as a table of its groups and their kernels.

    `shapes` mirrors the call's result, with shapes in place of arrays. All three figures are upper
    bounds where the data decides. For a factorization on a GPU, `placement` names the method of
    each block, such as "jacobi" or "host", in a list or a dict.
    """

    shapes: Any
    workspace_bytes: int
    flops: float
    _rows: bytes = field(repr=False)
    placement: Any = None

    def __str__(self) -> str:
        groups: Counter[tuple[str, str]] = Counter()
        blocks: Counter[tuple[str, str]] = Counter()
        for name, count, rows, cols in PLAN_ROW.iter_unpack(self._rows):
            key = (_text(name), f"{rows}x{cols}")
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
        shapes: A list or mapping of (m, n), a `Packed`, or the shape of one stack. For
            `batched_matmul` a pair of these, and for `batched_copy` the `Moves`.
        dtype: The blocks' dtype, of NumPy or torch.
        device: "cpu", "cuda", "rocm", "cuda:1" and so on, or a device of torch or CuPy. A GPU has
            to be present, because its memory and libraries decide the plan.
        options: Other keywords of the function, such as `maxrank` and `padded`.
    """
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    name = name.removeprefix("batched_").lower()
    if name in _TABLED:
        choice("driver", driver, ("auto",))
        call, inputs, wrap = _TABLED[name](shapes, thread_count(threads), **options)
        source, place = OutputSource.NO_OUTPUTS, _device(device)
        summary, rows, sides, *_ = submit(call, inputs, _dtype(dtype), source, place)
        workspace_bytes, flops = SUMMARY.unpack(summary)
        return Plan(wrap(memoryview(sides).cast("q").tolist()), workspace_bytes, flops, rows)
    if not (operation := OPERATIONS.get(name)):
        raise ValueError(
            f"function must be a batched_ factorization, product or copy, not {function!r}"
        )
    container, items = _unwrap_shapes(shapes)
    common = (driver, options.pop("broadening", None), options.pop("on_error", "raise"))
    keywords = parse(operation.name, container, options, *common)
    call = Call(keywords, thread_count(threads), container)
    description, stacks = keywords.description, call.gives_stacks()
    if (place := _device(device)) is not HOST:
        _load_solvers(place.ordinal, "torch" in sys.modules, "cupy" in sys.modules)
    summary, rows, widths, row_numbers = summarize(call, items, _dtype(dtype), place)
    outputs = output_shapes(description, items, widths, stacks)
    fields = [own[0] if stacks else container.wrap(own) for own in outputs]
    result = operation.as_result(fields + [()] * description.decides_ranks)
    workspace_bytes, flops = SUMMARY.unpack(summary)
    if place is HOST:
        return Plan(result, workspace_bytes, flops, rows)
    kernels = ["empty", *(_text(row[0]) for row in PLAN_ROW.iter_unpack(rows))]
    methods = [kernels[number] for number in row_numbers]
    placement = methods if isinstance(container, Stacked) else container.wrap(methods)
    return Plan(result, workspace_bytes, flops, rows, placement)


@functools.cache
def _load_solvers(ordinal: int, *imported: bool) -> None:
    """A plan asks the solver for its workspace, in the copy that a real call would use."""
    for library in libraries_on_gpu(ordinal):
        library.load_solver()


def _text(name: bytes) -> str:
    return name.rstrip(b"\0").decode()


# The call, its inputs, and the way from the sides that the core finds to `Plan.shapes`.
_Tabled = tuple[Call, list[Operand], Callable[[list[int]], Any]]


def _products(
    shapes: Any,
    threads: int,
    pairs: Any = None,
    transa: str = "N",
    transb: str = "N",
    scale: Any = None,
) -> _Tabled:
    if not isinstance(shapes, tuple | list) or len(shapes) != 2:
        raise ValueError("shapes must be a pair: those of A, and those of B")
    (container, a), (other, b) = map(_unwrap_shapes, with_common_keys(*shapes))
    counts = [container.count, other.count]
    options = Options.checked(counts, pairs, (transa, transb), scale, False)

    def wrap(sides: list[int]) -> Any:
        if isinstance(container, Stacked):
            return stack_shape(a[0], b[0], options)
        return container.wrap(list(zip(sides[::2], sides[1::2], strict=True)))

    inputs: list[Operand] = [Strided(0, [0] * len(own), own, []) for own in (a, b)]
    return options.call(counts, None, threads), inputs, wrap


def _copies(moves: Any, threads: int, size: int | None = None, conj: bool = False) -> _Tabled:
    if not isinstance(moves, Moves):
        raise TypeError(f"batched_copy is planned for a Moves, not a {type(moves).__name__}")
    source, least = moves._reach
    copying = moves._copying(source, least if size is None else size, conj, False)
    return copying.call(threads), [(0, vector(source).records(0))], lambda _: (copying.size,)


_TABLED: dict[str, Callable[..., _Tabled]] = {"matmul": _products, "copy": _copies}


def _unwrap_shapes(shapes: Any) -> tuple[Container, list[Shape]]:
    shapes = shapes.shapes if isinstance(shapes, Packed) else shapes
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
