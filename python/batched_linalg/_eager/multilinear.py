"""Executes products, copies and contractions as maps between flat arrays."""

import functools
from typing import Any, TypeVar, cast

from .._arrays import library_of
from .._arrays.numpy import NUMPY
from .._base.types import Array
from .._blocks.joining import join
from .._blocks.linear import Apply, Linear
from .._blocks.multilinear_call import MultilinearCall
from .._call.containers import Flat, Stacked
from .._call.inputs import Prepared, prepare, prepare_flat
from .._call.out import refuse_out

Native = TypeVar("Native", bound=Array)


def apply_linear(
    linear: Linear, *arrays: Native, threads: int, out: Native | None = None
) -> Native:
    """On any flat arrays, with their derivatives."""
    library, prepared, dtype = prepare_flat(arrays, linear.least_dtype)
    if library is NUMPY or not library.needs_derivatives(list(prepared)):
        return cast(Native, linear.evaluate(library, prepared, dtype, threads, out))
    refuse_out(out is not None)
    from .._torch.linear import apply_node

    return cast(Native, apply_node(linear, on_threads(threads), dtype, threads, *prepared))


def on_threads(threads: int, out: Array | None = None) -> Apply:
    return functools.partial(apply_linear, threads=threads, out=out)


def through_flat_arrays(call: MultilinearCall, prepared: Prepared | None = None) -> Any:
    """The public result. The caller may have `prepared` the inputs already."""
    if all(isinstance(blocks.container, Flat) for blocks in call.inputs):
        flats = [blocks.arrays[0] for blocks in call.inputs]
    else:
        library, call.inputs, dtype, _ = prepared or prepare(call.inputs, call.least_dtype)
        pairs = zip(call.inputs, call.input_layouts(), strict=True)
        flats = [join(library, blocks, layout, dtype) for blocks, layout in pairs]
    if call.targets:
        filling = on_threads(call.threads, call.targets[0].arrays[0])
        call.apply_into(flats, on_threads(call.threads), filling)
        return call.outs[0]
    flat = call.apply(flats, on_threads(call.threads))
    container, shapes, _ = call.flat_output()
    if isinstance(container, Flat | Stacked):
        return container.wrap([flat if len(shapes[0]) == 1 else flat.reshape(shapes[0])])
    return container.wrap(library_of(flat).split(flat, call.output_layout()))
