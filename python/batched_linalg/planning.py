"""What a call would do, without doing it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ._planning import bind_shapes, placement, result_shapes, rows_of, summarize
from ._planning.arguments import as_device, as_dtype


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
        for name, count, rows, cols in rows_of(self._rows):
            key = (name, f"{rows}x{cols}")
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
            `batched_matmul` a pair of these, and for `batched_copy` the `Moves`. For a contraction,
            a mapping from labels to shapes for each operand, and `subscripts` or `axes` among the
            options.
        dtype: The blocks' dtype, of NumPy or torch.
        device: "cpu", "cuda", "rocm", "cuda:1" and so on, or a device of torch or CuPy. A GPU has
            to be present, because its memory and libraries decide the plan.
        options: Other keywords of the function, such as `maxrank` and `padded`.
    """
    call = bind_shapes(function, shapes, {"driver": driver, "threads": threads, **options})
    place = as_device(device)
    summary = summarize(call, as_dtype(dtype), place)
    workspace_bytes, flops, rows, *_ = summary
    methods = placement(call, summary, place)
    return Plan(result_shapes(call, summary), workspace_bytes, flops, rows, methods)
