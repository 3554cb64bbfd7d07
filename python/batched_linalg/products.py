"""Many matrix products in one call."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from ._arrays.library import DType, Library, Operand, Shape, Strided
from ._cache import DERIVED
from ._call.containers import Container, Keyed, Named, Stacked, unwrap
from ._call.inputs import in_memory, prepare_all
from ._call.keywords import choice
from ._call.outputs import DeviceHooks, check_out, refuse_out
from ._call.protocol import DETECT_DTYPE, OutputSource
from ._call.run import Call, submit
from ._call.tabled import run_tabled
from ._call.thread_count import thread_count
from ._dispatch import traceable
from ._layout import Integers, Layout, as_integers
from ._linear import FORMS, Products, as_scale, least_dtype, product_call, result_count, scale_words
from ._outlines import Sides, Sketch, entries_with
from .copies import pack_items
from .packed import Packed, on_layout

__all__ = ["batched_matmul"]

_Items = tuple[Container, list[Any]]


def batched_matmul(
    A: Any,
    B: Any,
    *,
    pairs: Any = None,
    transa: Literal["N", "T", "C"] = "N",
    transb: Literal["N", "T", "C"] = "N",
    scale: Any = None,
    out: Any = None,
    accumulate: bool = False,
    threads: int | None = None,
) -> Any:
    """`C[i] = A[i] @ B[i]`, for two lists, `Packed` or stacks, or two mappings' common keys.

    NaN and Inf pass through as in BLAS, and the bits do not depend on the thread count.

    Args:
        pairs: For lists and `Packed`, integers with a row (i, j, k) per product: `C[k]` is the sum
            of its `A[i] @ B[j]`. Without `out`, every k up to the largest must occur.
        transa, transb: Take each block as it is ("N"), transposed ("T") or as its adjoint ("C").
        scale: One factor for all products, or one for each.
        out: A container like the result, to fill and return. A block that gets no product becomes
            zero. With `accumulate`, the products are added to it.

    Raises:
        ValueError: The shapes of a product do not fit.
    """
    return _multiply(A, B, out, pairs, (transa, transb), scale, accumulate, threads)


class Options(NamedTuple):
    pairs: Integers | None
    forms: tuple[int, int]
    scale: Any
    accumulate: bool

    @classmethod
    def checked(cls, counts: list[int], pairs: Any, forms: Any, scale: Any, accumulate: Any) -> Any:
        if pairs is not None:
            pairs = as_integers(pairs, "pairs", 2)
            if len(pairs) and pairs.shape[1] != 3:
                raise ValueError(f"pairs has shape {pairs.shape}; give a row (i, j, k) per product")
            pairs = pairs.reshape(-1, 3)
        elif counts[0] != counts[1]:
            raise ValueError(f"A has {counts[0]} blocks and B {counts[1]}; pass as many, or pairs")
        for name, form in zip(("transa", "transb"), forms, strict=True):
            choice(name, form, tuple(FORMS))
        scale = as_scale(scale, counts[0] if pairs is None else len(pairs), "products")
        accumulates = choice("accumulate", accumulate, (False, True)) == 1
        return cls(pairs, (FORMS[forms[0]], FORMS[forms[1]]), scale, accumulates)

    def call(self, counts: list[int], given: int | None, threads: int) -> Call:
        """`given` is the number of blocks of `out`."""
        tables = {"scale": scale_words(self.scale), "accumulate": int(self.accumulate)}
        tables |= {} if given is None else {"outputs": given}
        count = result_count(counts[0], self.pairs) if given is None else given
        return product_call([*counts, count], self.pairs, self.forms, threads, **tables)


def _outline(sides: Sides, A: Any, B: Any, _: None, *keywords: Any) -> Any:
    if type(A) is type(B) is Packed:
        options = Options.checked([len(A), len(B)], *keywords[:4])
        layout = products_for(A._layout, B._layout, options).output()
        return on_layout(layout, Sketch((layout.reach,), entries_with(options.scale)))
    (container, a), (_other, b), options = paired(A, B, *keywords[:4])
    rows = [(k, k, k) for k in range(len(a))] if options.pairs is None else options.pairs.tolist()
    (first, second), shapes = (form & 1 for form in options.forms), {}
    try:
        for i, j, k in rows:
            shapes[k] = (*a[i].shape[:-2], a[i].shape[first - 2], b[j].shape[-1 - second])
        results = [Sketch(shapes[k], entries_with(options.scale)) for k in range(len(shapes))]
    except LookupError:
        raise ValueError(
            "pairs must name matrices of A and B, and every k up to the largest"
        ) from None
    return results[0] if isinstance(container, Stacked) else container.wrap(results)


@traceable("matmul", _outline, operands=2)
def _multiply(
    A: Any, B: Any, out: Any, pairs: Any, forms: Any, scale: Any, accumulate: Any, threads: Any
) -> Any:
    threads = thread_count(threads)
    if out is None and accumulate is not False and choice("accumulate", accumulate, (False, True)):
        raise ValueError("accumulate adds to out; pass that")
    if type(A) is type(B) is Packed and (out is None or (type(out) is Packed and len(A))):
        options = Options.checked([len(A), len(B)], pairs, forms, scale, accumulate)
        return _of_packed(A, B, options, out, threads)
    first, second, options = paired(A, B, pairs, forms, scale, accumulate)
    results, container = _of_items(first, second, options, out, threads), first[0]
    if out is not None:
        return out
    return results[0] if isinstance(container, Stacked) else container.wrap(results)


def paired(
    A: Any, B: Any, pairs: Any, forms: Any, scale: Any, accumulate: Any
) -> tuple[_Items, _Items, Options]:
    """Take both containers apart, and check that they and the keywords go together."""
    A, B = with_common_keys(A, B)
    (container, a), (other, b) = unwrap(A, 2), unwrap(B, 2)
    if type(container) is not type(other):
        raise TypeError("A and B are containers of different kinds; pass two lists, say")
    if pairs is not None and type(container) is not Container:
        raise ValueError("pairs counts the blocks of lists or Packed; pass those")
    if getattr(container, "axes", 0) != getattr(other, "axes", 0):
        raise ValueError(f"A has shape {a[0].shape} and B {b[0].shape}; give both one batch shape")
    counts = [container.count, other.count]
    options = Options.checked(counts, pairs, forms, scale, accumulate)
    if type(container) is Container:
        container, other = Named(counts[0], "block {} of A"), Named(counts[1], "block {} of B")
    return (container, a), (other, b), options


def with_common_keys(A: Any, B: Any) -> tuple[Any, Any]:
    if not (isinstance(A, Mapping) and isinstance(B, Mapping)):
        return A, B
    keys = [key for key in A if key in B]
    return {key: A[key] for key in keys}, {key: B[key] for key in keys}


def _of_packed(A: Packed[Any], B: Packed[Any], options: Options, out: Any, threads: int) -> Any:
    products = products_for(A._layout, B._layout, options, None if out is None else out._layout)
    data = products(A.data, B.data, threads=threads, out=None if out is None else out.data)
    return on_layout(products.output(), data) if out is None else out


def products_for(A: Layout, B: Layout, options: Options, out: Layout | None = None) -> Products:
    pairs, forms, scale, accumulate = options
    rows = pairs is None or pairs.tobytes()
    key = (B, out, rows, forms, scale.tobytes(), scale.dtype, accumulate)
    products: Products | None = A.derived.get(key)
    if products is None:
        for name, own in (("A", A), ("B", B), ("out", out)):
            if own is not None and own.shapes.shape[1] != 2:
                raise ValueError(f"the blocks of {name} are {own.shapes.shape[1]}-D; pass matrices")
        if out is not None and pairs is None and len(out) != len(A):
            raise ValueError(f"out has {len(out)} blocks for {len(A)} products; pass as many")
        products = Products((A, B), pairs, out, forms, scale, accumulate)
        # The result's layout is not known yet, and counts like A's.
        DERIVED.put(A.derived, key, products, products.nbytes + 2 * A.nbytes + B.nbytes)
    return products


def _of_items(first: _Items, second: _Items, options: Options, out: Any, threads: int) -> list[Any]:
    """A list of the results, or of their one stack."""
    (container, a), (other, b) = first, second
    counts, is_stack = [container.count, other.count], isinstance(container, Stacked)
    named, targets = (container, None) if out is None else _targets(out, container, options)
    given = None if targets is None else counts[0] if is_stack else len(targets)
    call = options.call(counts, given, threads)
    if isinstance(named, Keyed):  # An error may also name a block of `out` that gets no product.
        call.container = Keyed(named.keys)
        call.container.count = container.count
    # The core checks plain arrays itself. Others are converted first.
    is_plain = a and type(a[0]) is np.ndarray and not (is_stack or least_dtype(options.scale))
    if is_plain and out is None and (results := submit(call, [a, b], DETECT_DTYPE)):
        return list(results[0])
    if targets and not (a or b):  # No factor tells the library or the dtype, so `out` does.
        library, _, dtype = prepare_all([(named, targets[:1])], (2,))
    else:
        library, (a, b), dtype = prepare_all([first, second], (2, 2), least_dtype(options.scale))
    if library.needs_derivatives(a + b):
        refuse_out(out)
        return _with_derivatives((container, a), (other, b), options, threads)
    a, b = in_memory(library, container, a), in_memory(library, other, b)
    operands = [library.operand(a, 2), library.operand(b, 2)]
    with library.in_use():
        if targets is None and not is_stack:
            return _into_new_arrays(call, library, operands, dtype)
        shape = stack_shape(a[0].shape, b[0].shape, options) if is_stack else ()
        targets = library.empty([shape], dtype) if targets is None else targets
        _check_targets(library, named, targets, dtype, len(shape) or 2)
        if is_stack and targets[0].shape != shape:
            raise ValueError(f"out has shape {tuple(targets[0].shape)}; the products need {shape}")
        try:
            run_tabled(
                call, library, [*operands, library.operand(targets, 2)], dtype, out is not None
            )
        finally:
            library.mark_written(targets if out is not None else [])
    return targets


def _targets(out: Any, container: Container, options: Options) -> _Items:
    """The arrays of `out`. In a mapping, those that get no product come last."""
    if isinstance(container, Stacked):
        return container, [out]
    if isinstance(container, Keyed) and isinstance(out, Mapping) and not options.accumulate:
        if len(out) > container.count:
            container = Keyed(list(dict.fromkeys([*container.keys, *out])))
    elif options.pairs is not None:
        container = Container(len(out) if hasattr(out, "__len__") else 0)
    elif not isinstance(container, Keyed):  # which would call them blocks of A
        container = Container(container.count)
    return container, container.per_block(out, "out")


def _check_targets(
    library: Library, container: Container, targets: list[Any], dtype: DType, ndim: int
) -> None:
    """`check_out`, with an error that names a mapping's block by its key."""
    if library.are_writable(targets, dtype) and {target.ndim for target in targets} <= {ndim}:
        return
    for position, target in enumerate(targets):
        try:
            check_out(library, [target], dtype, ndim, "out")
        except ValueError as error:
            block = "" if isinstance(container, Stacked) else f"{container.label(position)} of "
            raise ValueError(f"{block}{error}") from None


def stack_shape(a: Shape, b: Shape, options: Options) -> Shape:
    (m, k), (inner, n) = (
        own[-2:][:: -1 if form & 1 else 1] for own, form in zip((a, b), options.forms, strict=True)
    )
    if k != inner:
        raise ValueError(
            f"product 0 has factors whose inner sides differ, {k} and {inner}; "
            "check transa and transb"
        )
    return (*a[:-2], m, n)


class _Hooks(DeviceHooks):
    def __init__(self, library: Library, dtype: DType) -> None:
        super().__init__(library, dtype)
        self.results: list[Any] = []

    def outputs(self, widths: bytes) -> list[Operand]:
        shapes = list(map(tuple, np.frombuffer(widths, np.int64).reshape(-1, 2).tolist()))
        self.results = self.library.empty(shapes, self.dtype)
        return [Strided(0, self.library.addresses(self.results), shapes, [])]


def _into_new_arrays(
    call: Call, library: Library, inputs: list[Operand], dtype: DType
) -> list[Any]:
    if library.wraps_core_arrays:
        return library.from_core(submit(call, inputs, dtype)[0])
    hooks = _Hooks(library, dtype)
    try:
        submit(call, inputs, dtype, OutputSource.FROM_HOOKS, library.device(), hooks)
    finally:
        hooks.workspace.clear()
    return hooks.results


def _with_derivatives(first: _Items, second: _Items, options: Options, threads: int) -> list[Any]:
    """torch differentiates the packing and the unpacking by itself."""
    if not isinstance(first[0], Stacked):
        C = _of_packed(pack_items(*first), pack_items(*second), options, None, threads)
        return [block.clone() for block in C]  # views of one node could not be changed in place
    (a,), (b,) = first[1], second[1]
    shape, count = stack_shape(a.shape, b.shape, options), math.prod(a.shape[:-2])
    A, B = (on_layout(Layout(np.tile(x.shape[-2:], (count, 1))), x.reshape(-1)) for x in (a, b))
    return [_of_packed(A, B, options, None, threads).data.view(shape)]
