"""The truncated SVD of a product: one job of the core, with the derivatives of the formed one."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._arrays.library import DType
from .._base.cache import CACHE
from .._blocks.product_svd_call import ProductCall
from .._call.containers import Flat, Stacked, unwrap
from ..packed import on_layout
from .arrangements import Arrangement
from .descriptors import Descriptor, job_key
from .inputs import join
from .primitives import CoreWork
from .problem import ArrayForm, Problem, by_operand

# The arrays of each factor; or those of U, of S and of Vh, and then the errors.
Nested = list[list[Any]]


class ProductWork(CoreWork):
    """From a flat array for each factor."""

    def __init__(self, call: ProductCall, dtype: DType, form: ArrayForm) -> None:
        truncation, product = call.truncation, call.truncation.inputs[0].layout()
        derivative = truncation.operation.derivative
        self.problem = Problem(truncation.job, derivative, dtype, [product], form, form)
        nowhere = np.zeros(len(product), np.int64)
        shapes = Arrangement([], nowhere, nowhere, product.shapes, 0 * product.shapes)
        factors = [Arrangement.flat(blocks.layout()) for blocks in call.inputs]
        chain = Arrangement(
            [factor.arrays[0] for factor in factors],
            np.arange(len(factors)).repeat(len(product)),
            np.concatenate([factor.offsets for factor in factors]),
            np.concatenate([factor.sides for factor in factors]),
            np.concatenate([factor.strides for factor in factors]),
        )
        operands, is_stack = [shapes, chain, *self.problem.outputs], self.problem.is_stack
        super().__init__(Descriptor(call.core_job, dtype, operands, joins=False, is_stack=is_stack))


def truncate_product(call: ProductCall, dtype: DType, form_it: Callable[[list[Any]], Any]) -> Any:
    """`form_it` gives the same result from the factors, by way of their product."""
    container, layouts = call.container, [blocks.layout() for blocks in call.inputs]
    form = ArrayForm(is_list=not isinstance(container, Flat))
    if isinstance(container, Stacked) and container.axes:
        form = ArrayForm(axes=container.axes)
    key = (job_key(call.core_job), dtype, form, *layouts)
    work = CACHE.made(key, lambda: ProductWork(call, dtype, form))

    def iterated(factors: Nested) -> Nested:
        flats = [
            join(blocks.with_arrays(arrays), layout, dtype, call.threads)[: layout.reach]
            for blocks, arrays, layout in zip(call.inputs, factors, layouts, strict=True)
        ]
        results: list[Any] = work(flats)
        *outputs, (errors,) = by_operand(work.problem.outputs, results)
        return [*outputs, list(errors)]

    def formed(factors: Nested) -> Nested:
        pairs = zip(call.inputs, factors, strict=True)
        U, S, Vh, error = form_it([blocks.container.wrap(arrays) for blocks, arrays in pairs])
        errors = list(error.values()) if isinstance(error, dict) else [error]
        return [unwrap(U, 2).arrays, unwrap(S, 1).arrays, unwrap(Vh, 2).arrays, errors]

    function = jax.custom_jvp(iterated)
    function.defjvp(lambda primals, tangents: jax.jvp(formed, primals, tangents))
    *outputs, errors = function([blocks.arrays for blocks in call.inputs])
    if isinstance(container, Flat):
        pairs = zip(work.problem.output_layouts, outputs, strict=True)
        return call.result([on_layout(layout, flat) for layout, (flat,) in pairs], errors)
    return call.result(list(map(container.wrap, outputs)), errors)
