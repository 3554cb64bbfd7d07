"""From the containers and keywords of the public functions to work, and back."""

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._arrays.library import DType, UnreadableError
from .._arrays.numpy import DTYPES, working_dtype
from .._bucketed import grouping
from .._cache import TABLES
from .._call.containers import Container, Keyed, Stacked, unwrap
from .._call.flat import output_layouts
from .._call.inputs import FLAT_ARRAY
from .._call.keywords import parse
from .._call.run import Call
from .._call.thread_count import thread_count
from .._derivatives.norms import GroupNorms
from .._dispatch import Operation, Result
from .._layout import Layout
from .._linear import least_dtype, relaying
from ..copies import Moves, copying_for
from ..packed import Packed, checked, on_layout
from ..planning import plan
from ..products import Options, paired, products_for, stack_shape
from ..tensordot import contracted_axes, planned, unwrap_tensors
from . import namespace as xp
from .arrangements import Arrangement
from .factoring import Factoring, Holder
from .linear import joining, running
from .primitives import CoreWork, as_written
from .recipes import Recipe

_Items = tuple[Container, Sequence[Any]]


def _as_arrays(
    groups: Sequence[_Items], ndims: Sequence[int], least: int = 0
) -> tuple[list[list[Any]], DType]:
    """The items as JAX's arrays of one dtype, which includes `least`."""
    lists = [[jnp.asarray(item) for item in items] for _, items in groups]
    promoted = [least] if any(lists) else [DType.FLOAT64]
    for (container, _), arrays, ndim in zip(groups, lists, ndims, strict=False):
        for position, array in enumerate(arrays):
            try:
                promoted.append(working_dtype(array.dtype))
                if array.ndim < ndim or (array.ndim > ndim and type(container) is not Stacked):
                    message = f"has shape {array.shape}; pass {ndim}-D blocks"
                    raise UnreadableError(message, ValueError)
            except UnreadableError as error:
                raise error.kind(f"{container.item_label(position)} {error}") from None
    dtype = jax.dtypes.canonicalize_dtype(DTYPES[functools.reduce(operator.or_, promoted)])
    lists = [[x if x.dtype == dtype else x.astype(dtype) for x in arrays] for arrays in lists]
    return lists, working_dtype(dtype)


def _layout_of(arrays: Sequence[Any], ndim: int) -> Layout:
    shapes = tuple(array.shape[array.ndim - ndim :] for array in arrays)
    table = np.array(shapes, np.int64).reshape(len(shapes), ndim)
    layout: Layout = TABLES.made(("layout", shapes, ndim), lambda: Layout(table))
    return layout


def _repeated(shape: Sequence[int], count: int) -> Layout:
    table = np.broadcast_to(np.array(shape, np.int64), (count, len(shape)))
    layout: Layout = TABLES.made(("stack", shape, count), lambda: Layout(table.copy()))
    return layout


def _dense(blocks: Packed[Any], ndim: int, threads: int) -> tuple[Any, Layout, DType]:
    """A flat array that holds the blocks back to back, and nothing else."""
    layout = blocks._layout
    if len(layout) and layout.shapes.shape[1] != ndim:
        raise ValueError(f"block 0 has shape {layout.shape_list[0]}; pass {ndim}-D blocks")
    ((data,),), dtype = _as_arrays([(FLAT_ARRAY, [blocks.data])], [1])
    checked(data, layout)
    if layout.is_back_to_back:
        return data[: layout.reach], layout, dtype
    if "dense" not in layout.derived:
        dense = Layout(layout.shapes, None, layout.order)
        layout.derived["dense"] = dense, relaying(layout, dense, dense.reach)
    dense, copying = layout.derived["dense"]
    return running(threads)(copying, data), dense, dtype


def _settings(call: Call) -> tuple[Any, ...]:
    """All that distinguishes the call, as a key."""
    keywords, container = call.keywords, call.container
    names = tuple(map(repr, container.keys)) if isinstance(container, Keyed) else type(container)
    tables = tuple((name, table.tobytes()) for name, table in keywords.tables.items())
    return (
        keywords.description,
        str(keywords.driver),
        keywords.gives_nan,
        call.threads,
        names,
        tables,
    )


def factorize(operation: Operation[Result], blocks: Any, keywords: Mapping[str, Any]) -> Result:
    options = dict(keywords)
    common = [options.pop(*pair) for pair in (("driver", "auto"), ("broadening", None))]
    common.append(options.pop("on_error", "nan"))
    threads = thread_count(options.pop("threads", None))
    is_flat = isinstance(blocks, Packed)
    container, items = (Container(len(blocks)), []) if is_flat else unwrap(blocks, 2)
    call = Call(parse(operation.name, container, options, *common), threads, container)
    cuts, batch_axes = call.keywords.description.decides_ranks, 0
    if is_flat:
        data, layout, dtype = _dense(blocks, 2, threads)
        arrays, holder = [data], Holder()
    else:
        (arrays,), dtype = _as_arrays([(container, items)], [2])
        layout, holder = _layout_of(arrays, 2), Holder(is_list=True)
    if isinstance(container, Stacked) and not cuts:
        batch_axes = len(container.axes)
    elif isinstance(container, Stacked) and container.axes:
        layout, holder = (
            _repeated(arrays[0].shape[-2:], container.count),
            Holder(axes=container.axes),
        )
    if not len(layout):
        return _without_blocks(operation, call, arrays, is_flat, dtype, options)
    parts = (dtype, layout, (holder, holder))
    work: Factoring = TABLES.made(
        (*_settings(call), *parts), lambda: Factoring(call, operation.derivative, *parts)
    )
    results = _keeping_shards(work, arrays[0]) if work.may_be_sharded else work(arrays, batch_axes)
    *lists, errors = work.split(results)
    if is_flat:
        fields: list[Any] = [on_layout(x, y) for x, (y,) in zip(work.layouts, lists, strict=True)]
    else:
        fields = [own[0] if type(container) is Stacked else container.wrap(own) for own in lists]
    return operation.as_result(fields + [call.keywords.public_error(list(x)) for x in errors])


def _keeping_shards(work: Factoring, stack: Any) -> Any:
    """A truncation decides from all spectra, but needs only those on every device."""

    def by_parts(stack: Any) -> Any:
        return work.by_parts([stack], 0)[0]

    sharding, batch_axes = jax.typeof(stack).sharding, stack.ndim - 2
    if not any(sharding.spec):
        return by_parts(stack)
    kept, whole = (jax.sharding.PartitionSpec(*own) for own in (sharding.spec[:batch_axes], ()))
    shardings = [sharding.update(spec=own) for own in (*[kept] * len(work.outputs), whole)]
    return jax.sharding.auto_axes(by_parts, out_sharding=shardings)(stack)


def _without_blocks(
    operation: Operation[Result], call: Call, arrays: Any, is_flat: bool, dtype: DType, options: Any
) -> Result:
    of, keywords, container = call.keywords.description, call.keywords, call.container
    dtypes = [DTYPES[slot.dtype(dtype)] for slot in of.outputs]
    fields: list[Any] = [container.wrap([]) if not arrays else None for _ in dtypes]
    if is_flat:
        layouts = output_layouts(of, Layout(np.zeros((0, 2), np.int64)), np.zeros(0, np.int64))
        fields = [on_layout(x, jnp.zeros(0, y)) for x, y in zip(layouts, dtypes, strict=True)]
    elif arrays:
        shapes = plan(operation.name, arrays[0].shape, dtypes[0], **options).shapes
        fields = list(map(jnp.zeros, shapes, dtypes))
    errors = [jnp.zeros((), DTYPES[dtype.real_type])] * keywords.group_count
    return operation.as_result(fields + [keywords.public_error(errors)] * of.decides_ranks)


def rank(spectra: Any, rule: Mapping[str, Any]) -> tuple[Any, Any]:
    if isinstance(spectra, Packed):
        container, (values, layout, dtype) = Container(len(spectra)), _dense(spectra, 1, 1)
    else:
        container, items = unwrap(spectra, 1)
        (arrays,), dtype = _as_arrays([(container, items)], [1])
        if isinstance(container, Stacked):
            layout, values = _repeated(arrays[0].shape[-1:], container.count), arrays[0].ravel()
        else:
            values = (flat := _packed(arrays, 1, dtype, 1)).data
            layout = flat._layout
    if dtype != dtype.real_type:
        raise TypeError("spectra must be real; pass their magnitudes")
    call = Call(parse("truncation_ranks", container, dict(rule), "auto", None, "nan"), 1, container)
    errors, ranks = jnp.zeros(call.keywords.group_count, values.dtype), jnp.zeros(0, jnp.int32)
    if len(layout):
        work = TABLES.made(
            (*_settings(call), dtype, layout),
            lambda: CoreWork(Recipe(call, dtype, [Arrangement.flat(layout)])),
        )
        errors, ranks = work([values])
        owners = np.arange(len(layout)).repeat(layout.sizes)
        order = jnp.lexsort((-abs(xp.constant(values)), owners))
        cut = (range(len(layout)), layout.sizes.tolist(), ranks)
        with as_written():
            norms = GroupNorms(xp, values[order], grouping(call.keywords), cut, kept=False).norms()
        errors += norms - xp.constant(norms)  # the core's value, with the derivative of ours
    if isinstance(container, Keyed):
        ranks = container.wrap(list(ranks))
    elif isinstance(container, Stacked):
        ranks = ranks.reshape(container.axes)
    return ranks, call.keywords.public_error(list(errors))


def _packed(arrays: Sequence[Any], ndim: int, dtype: DType, threads: int) -> Packed[Any]:
    layout = _layout_of(arrays, ndim)
    if not arrays:
        return on_layout(layout, jnp.zeros(0, DTYPES[dtype]))
    return on_layout(layout, joining(layout, dtype, threads).apply(arrays)[0])


def _unpacked(data: Any, layout: Layout, threads: int) -> list[Any]:
    if not len(layout):
        return []
    return list(joining(layout, working_dtype(data.dtype), threads).backwards.apply([data]))


def pack(blocks: Any) -> Packed[Any]:
    container, items = unwrap(blocks if isinstance(blocks, Mapping) else list(blocks), 0)
    ndim = jnp.ndim(items[0]) if items else 2
    (arrays,), dtype = _as_arrays([(container, items)], [ndim])
    return _packed(arrays, ndim, dtype, thread_count(None))


def multiply(A: Any, B: Any, pairs: Any, forms: Any, scale: Any, threads: int) -> Any:
    if type(A) is type(B) is Packed:
        options = Options.checked([len(A), len(B)], pairs, forms, scale, False)
        groups = [(FLAT_ARRAY, [own.data]) for own in (A, B)]
        ((a,), (b,)), _ = _as_arrays(groups, (1, 1), least_dtype(options.scale))
        return _multiply_packed(A.with_data(a), B.with_data(b), options, threads)
    first, second, options = paired(A, B, pairs, forms, scale, False)
    (a, b), dtype = _as_arrays([first, second], (2, 2), least_dtype(options.scale))
    if isinstance(container := first[0], Stacked):
        return _multiply_stacks(a[0], b[0], options, threads)
    A, B = (_packed(arrays, 2, dtype, threads) for arrays in (a, b))
    C = _multiply_packed(A, B, options, threads)
    return container.wrap(_unpacked(C.data, C._layout, threads))


def _multiply_packed(A: Packed[Any], B: Packed[Any], options: Options, threads: int) -> Packed[Any]:
    products = products_for(A._layout, B._layout, options)
    data = running(threads)(products, A.data, B.data)
    return on_layout(products.output(), data)


def _multiply_stacks(a: Any, b: Any, options: Options, threads: int) -> Any:
    shape, axes, scale = stack_shape(a.shape, b.shape, options), a.shape[:-2], options.scale
    if len(scale) > 1:  # A factor for each sample is no part of their common job.
        product = _multiply_stacks(a, b, options._replace(scale=scale[:0]), threads)
        factors = xp.beside(scale, product).astype(product.dtype).reshape(*axes, 1, 1)
        return jnp.where(factors == 0, 0, factors * product)
    products = products_for(_layout_of([a], 2), _layout_of([b], 2), options)
    flats = (own.reshape(*axes, math.prod(own.shape[-2:])) for own in (a, b))
    return running(threads, len(axes))(products, *flats).reshape(shape)


def copy(source: Any, moves: Moves, size: Any, conj: Any, threads: int) -> Any:
    copying = copying_for(jnp.shape(source), moves, size, None, False, conj)
    ((source,),), _ = _as_arrays([(FLAT_ARRAY, [source])], [1], least_dtype(copying.scale))
    return running(threads)(copying, source)


def contract(A: Any, B: Any, axes: Any, threads: int) -> dict[tuple[Any, ...], Any]:
    if not (groups := unwrap_tensors(A, B)):
        return {}
    ranks = [len(next(iter(tensor))) for tensor in (A, B)]
    inner, (lists, dtype) = contracted_axes(axes, ranks), _as_arrays(groups, ranks)
    shapes = [tuple(array.shape for array in arrays) for arrays in lists]
    contraction, labels = planned((tuple(A), tuple(B)), shapes, inner)
    a, b = (_packed(*own, dtype, threads).data for own in zip(lists, ranks, strict=True))
    data = contraction.apply(a, b, running(threads))
    return dict(zip(labels, _unpacked(data, contraction.layout, threads), strict=True))
