"""Executes a bound call as JAX's work."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from .._arrays.layout import back_to_back
from .._arrays.library import DType
from .._arrays.numpy import DTYPES
from .._autodiff.factors import grouping, refuse_unfollowed
from .._base.cache import CACHE
from .._blocks.composed import ComposedCall
from .._blocks.matmul_call import MatmulCall
from .._blocks.multilinear_call import MultilinearCall
from .._blocks.product_svd_call import ProductCall
from .._blocks.products import Products
from .._call.bind import BlockwiseCall, GivenKeywords, Inputs, Operation, RankingCall, Result
from .._call.containers import Flat, Keyed, Stacked
from .._formulas.norms import differentiable_errors
from ..packed import on_layout
from .arrangements import Arrangement
from .blockwise import BlockwiseWork
from .descriptors import Descriptor, job_key
from .inputs import join, prepare, without_gaps
from .linear import applying, joining
from .namespace import xp
from .primitives import Arrays, CoreWork, as_written
from .problem import ArrayForm, Problem, by_operand
from .product_svd import truncate_product


def evaluate(operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords) -> Result:
    call = operation.bind(inputs, keywords)
    call.inputs, dtype = prepare(call.inputs, call.least_dtype)
    result: Result
    if isinstance(call, BlockwiseCall):
        result = _blockwise(call, dtype)
    elif isinstance(call, ProductCall) and call.container.count and not call.is_formed:
        result = truncate_product(call, dtype, lambda factors: call.formed(factors, evaluate))
    elif isinstance(call, ComposedCall):
        result = call.through(applying(call.threads), evaluate)
    elif isinstance(call, RankingCall):
        result = _rank(call, dtype)
    elif isinstance(call, MatmulCall) and isinstance(call.container, Stacked):
        result = _multiply_stacks(call, call.container.axes)
    else:
        assert isinstance(call, MultilinearCall)
        result = _through_flat_arrays(call, dtype)
    return result


def _blockwise(call: BlockwiseCall, dtype: DType) -> Any:
    job, container, derivative = call.job, call.container, call.operation.derivative
    refuse_unfollowed(job.keywords, derivative)
    inputs = [without_gaps(blocks, call.threads) for blocks in call.inputs]
    form, batch_axes = ArrayForm(is_list=not isinstance(container, Flat)), 0
    if isinstance(container, Stacked) and not job.description.truncates:
        # Each block is a sample of its own, so that the stack may stay sharded.
        layouts = [back_to_back([x.arrays[0].shape[-x.ndim :]], x.ndim) for x in inputs]
        batch_axes = len(container.axes)
    else:
        layouts = [blocks.layout() for blocks in inputs]
        if isinstance(container, Stacked) and container.axes:
            form = ArrayForm(axes=container.axes)
    if not len(layouts[0]):
        return _without_blocks(call, dtype)
    work = CACHE.made(
        (job_key(job), dtype, form, *layouts),
        lambda: BlockwiseWork(Problem(job, derivative, dtype, layouts, form, form)),
    )
    problem, arrays = work.problem, [array for blocks in inputs for array in blocks.arrays]
    results = _keeping_shards(work, *arrays) if problem.may_be_sharded else work(arrays, batch_axes)
    *outputs, errors = by_operand(problem.outputs, results)
    if isinstance(container, Flat):
        pairs = zip(problem.output_layouts, outputs, strict=True)
        fields: list[Any] = [on_layout(layout, flat) for layout, (flat,) in pairs]
    else:
        fields = [container.wrap(list(output)) for output in outputs]
    return call.result(fields, list(jnp.asarray(errors[0])) if errors else [])


def _keeping_shards(work: BlockwiseWork, stack: Any) -> Arrays:
    """A truncation decides from all spectra, but needs only those on every device."""

    def by_parts(stack: Any) -> Arrays:
        return work.by_parts([stack], 0)[0]

    sharding, batch_axes = jax.typeof(stack).sharding, stack.ndim - 2
    if not any(sharding.spec):
        return by_parts(stack)
    kept, whole = (
        jax.sharding.PartitionSpec(*sharding.spec[:batch_axes]),
        jax.sharding.PartitionSpec(),
    )
    shardings = [
        sharding.update(spec=spec) for spec in (*[kept] * len(work.problem.outputs), whole)
    ]
    results: Arrays = jax.sharding.auto_axes(by_parts, out_sharding=shardings)(stack)
    return results


def _without_blocks(call: BlockwiseCall, dtype: DType) -> Any:
    call.job.summarize(call.inputs)  # refuses what a run would
    fields = [
        container.wrap([jnp.zeros(shape, DTYPES[element.dtype(dtype)]) for shape in shapes])
        for container, shapes, element in call.outputs()
    ]
    error = jnp.zeros((), DTYPES[dtype.real_type])
    return call.result(fields, [error] * call.job.keywords.group_count)


def _rank(call: RankingCall, dtype: DType) -> Any:
    call.require_real(dtype)
    job, spectra = call.job, without_gaps(call.inputs[0], call.threads)
    layout, container = spectra.layout(), job.container
    values = join(spectra, layout, dtype, call.threads)
    errors: Any
    ranks: Any
    errors, ranks = jnp.zeros(job.keywords.group_count, values.dtype), jnp.zeros(0, jnp.int32)
    if len(layout):
        key, operands = (job_key(job), dtype, layout), [Arrangement.flat(layout)]
        errors, ranks = CACHE.made(key, lambda: CoreWork(Descriptor(job, dtype, operands)))(
            [values]
        )
        with as_written():
            groups = grouping(job.keywords)
            errors = differentiable_errors(xp, values, layout.sizes, ranks, errors, groups)
    if isinstance(container, Keyed):
        return call.result([container.wrap(list(ranks))], list(errors))
    axes = container.axes if isinstance(container, Stacked) else ranks.shape
    return call.result([ranks.reshape(axes)], list(errors))


def _through_flat_arrays(call: MultilinearCall, dtype: DType) -> Any:
    pairs = zip(call.inputs, call.input_layouts(), strict=True)
    flats = [join(blocks, layout, dtype, call.threads) for blocks, layout in pairs]
    flat, (container, shapes, _) = call.apply(flats, applying(call.threads)), call.flat_output()
    if isinstance(container, Flat | Stacked):
        return container.wrap([flat.reshape(shapes[0])])
    splitting = joining(call.output_layout(), dtype, call.threads).backwards if shapes else None
    return container.wrap(list(splitting.apply([flat])) if splitting else [])


def _multiply_stacks(call: MatmulCall, axes: tuple[int, ...]) -> Any:
    """Each product is a sample of its own, so that the stacks may stay sharded."""
    stacks, table = [blocks.arrays[0] for blocks in call.inputs], call.table
    scale = table.scale
    if len(scale) > 1:  # A factor for each sample is no part of their common job.
        table = table._replace(scale=scale[:0])
    A, B = (back_to_back([stack.shape[-2:]], 2) for stack in stacks)
    key = ("stacks", A, B, table.forms, table.scale.tobytes(), table.scale.dtype)
    products = CACHE.made(key, lambda: Products((A, B), table))
    flats = [stack.reshape((*axes, math.prod(stack.shape[-2:]))) for stack in stacks]
    product: Any = applying(call.threads, len(axes))(products, *flats)
    product = product.reshape(call.flat_output().shapes[0])
    if len(scale) <= 1:
        return product
    factors = jnp.asarray(scale, product.dtype).reshape(*axes, 1, 1)
    return jnp.where(factors == 0, 0, factors * product)
