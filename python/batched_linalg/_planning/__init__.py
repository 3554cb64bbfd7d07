"""Executes a call as far as its plan, on abstract arrays."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .._arrays import libraries_on_gpu
from .._arrays.library import HOST, Device, DType
from .._blocks.contracting import NO_WORDS
from .._blocks.copy_calls import CopyCall
from .._blocks.einsum_call import NetworkCall
from .._blocks.matmul_call import MatmulCall
from .._blocks.moves import Moves
from .._blocks.tensordot_call import DictTensordotCall
from .._call.bind import OPERATIONS, Blockwise, BlockwiseCall, BoundCall
from .._call.containers import AbstractArray, Blocks, Flat, Labelled, Stacked
from .._call.job import Summary
from .._call.keywords import choice
from .._call.protocol import PLAN_ROW
from .arguments import abstract_container, abstract_tensor


def bind_shapes(
    function: Callable[..., Any] | str, shapes: Any, keywords: dict[str, Any]
) -> BoundCall:
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    operation = OPERATIONS.get(name.removeprefix("batched_").lower())
    if isinstance(operation, Blockwise):
        names = [slot.name for slot in operation.description.inputs]
        return operation.bind_blocks(_abstract_inputs(shapes, names), keywords)
    if operation is None or operation.name not in ("matmul", "copy", "einsum", "tensordot"):
        raise ValueError(
            "function must be a batched_ factorization, product, copy or contraction, not "
            f"{function!r}"
        )
    choice("driver", keywords.pop("driver"), ("auto",))
    if operation.name in ("einsum", "tensordot"):
        operands = [shapes] if isinstance(shapes, Mapping) else list(shapes)
        if operation.name == "einsum" and operands and isinstance(operands[0], str):
            keywords["subscripts"] = operands.pop(0)
        if operation.name == "tensordot" and len(operands) != 2:
            raise ValueError("shapes must be a pair: those of A, and those of B")
        return operation.bind(list(map(abstract_tensor, operands)), keywords)
    if operation.call_type is MatmulCall:
        return operation.bind(_abstract_inputs(shapes, ["A", "B"]), keywords)
    if not isinstance(shapes, Moves):
        raise TypeError(f"batched_copy is planned for a Moves, not a {type(shapes).__name__}")
    return operation.bind([AbstractArray((shapes._source_reach,))], {"moves": shapes, **keywords})


def _abstract_inputs(shapes: Any, names: list[str]) -> list[Any]:
    if len(names) == 1:
        return [abstract_container(shapes)]
    if not isinstance(shapes, tuple | list) or len(shapes) != len(names):
        raise ValueError("shapes must be a pair: those of " + ", and those of ".join(names))
    return list(map(abstract_container, shapes))


def summarize(call: BoundCall, dtype: DType, device: Device) -> Summary:
    if isinstance(call, CopyCall):
        source = Blocks(Flat(call.copying.inputs[0]), [], 1)
        return call.copying.job(call.threads).summarize([source], dtype, device)
    if isinstance(call, NetworkCall | DictTensordotCall):
        if getattr(call, "is_empty", False):
            return Summary(0, 0.0, b"", NO_WORDS, NO_WORDS)
        return call.contracting.wiring.summarize("contract", dtype, call.threads, device)
    if isinstance(call, BlockwiseCall) and device is not HOST:
        _load_solvers(device.ordinal, "torch" in sys.modules, "cupy" in sys.modules)
    assert call.job is not None
    return call.job.summarize(call.inputs, dtype, device)


@functools.cache
def _load_solvers(ordinal: int, *imported: bool) -> None:
    """A plan asks the solver for its workspace, in the copy that a real call would use."""
    for library in libraries_on_gpu(ordinal):
        library.load_solver()


def result_shapes(call: BoundCall, summary: Summary) -> Any:
    """The call's result, with shapes in place of arrays. A truncation's errors have one, too."""
    if isinstance(call, NetworkCall | DictTensordotCall):
        container, shapes, _ = call.flat_output()
        if isinstance(container, Labelled):
            structure = container.structure
            return dict(zip(structure.positions, structure.layout.shape_list, strict=True))
        return container.wrap(shapes)
    outputs = call.outputs(summary.widths if len(summary.widths) else None)
    fields = [output.container.wrap(output.shapes) for output in outputs]
    truncates = call.job is not None and call.job.description.truncates
    return call.operation.as_result(fields + [()] * truncates)


def placement(call: BoundCall, summary: Summary, device: Device) -> Any:
    """On a GPU, the method of each block."""
    if device is HOST or not isinstance(call, BlockwiseCall):
        return None
    kernels = ["empty", *(name for name, *_ in rows_of(summary.rows))]
    methods, container = [kernels[number] for number in summary.placement], call.job.container
    return methods if isinstance(container, Stacked) else container.wrap(methods)


def rows_of(table: bytes) -> list[tuple[str, int, int, int]]:
    """For each group of a plan: its kernel, its number of blocks, and their rows and columns."""
    return [(name.rstrip(b"\0").decode(), *sizes) for name, *sizes in PLAN_ROW.iter_unpack(table)]
