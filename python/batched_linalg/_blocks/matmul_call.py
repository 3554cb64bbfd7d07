"""The bound call of `batched_matmul`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import Layout, as_integers
from .._base.cache import CACHE
from .._base.types import Array, Integers, Shape
from .._call.bind import Inputs, Operation
from .._call.containers import (
    Blocks,
    Container,
    Flat,
    Keyed,
    Stacked,
    refuse_block_tensor,
    unwrap,
    unwrap_alike,
)
from .._call.inputs import Prepared
from .._call.keywords import choice
from .._call.out import check_writable
from .._call.shapes import Minimum, Output, Widths
from .._call.thread_count import thread_count
from ..packed import Packed
from .copy_calls import accumulates
from .linear import Apply, as_scale, least_dtype
from .multilinear_call import MultilinearCall
from .products import ADJOINT, AS_IS, TRANSPOSE, Products, ProductTable

_LETTERS, _FORMS = ("N", "T", "C"), (AS_IS, TRANSPOSE, ADJOINT)


class MatmulCall(MultilinearCall):
    """Between two `Packed` it is a map whose plan is kept, and otherwise also a `job`."""

    def __init__(
        self,
        operation: Operation[Any],
        inputs: Inputs,
        out: Any,
        /,
        pairs: object = None,
        transa: object = "N",
        transb: object = "N",
        scale: ArrayLike | None = None,
        accumulate: object = False,
        threads: int | None = None,
    ) -> None:
        self.operation, self.threads = operation, thread_count(threads)
        adds = accumulates(accumulate, out)
        A, B = _with_common_keys(*inputs)
        if out is not None and isinstance(A, Packed) and not A:
            A = []  # whose flat array would claim a library and a dtype
        self.inputs = unwrap_alike((A, B), 2, "AB", [] if out is None else [out])
        self.container = container = self.inputs[0].container
        counts = [container.count, self.inputs[1].container.count]
        rows = _checked_pairs(pairs, container, counts)
        forms = (
            _FORMS[choice("transa", transa, _LETTERS)],
            _FORMS[choice("transb", transb, _LETTERS)],
        )
        factors = as_scale(scale, counts[0] if rows is None else len(rows), "products")
        self.table, self.least_dtype = (
            ProductTable(rows, forms, factors, adds),
            least_dtype(factors),
        )
        if out is not None:
            self.outs, self.targets = [out], [_unwrap_out(out, container, self.table)]
        if not isinstance(container, Flat):
            named = self.targets[0].container if self.targets else container
            self.job = self.table.job(counts, named.count if self.targets else None, self.threads)
            if isinstance(named, Keyed):  # An error may also name a block of `out` without product.
                self.job.container = Keyed(named.keys)
                self.job.container.count = container.count

    def _products(self) -> Products:
        A, B = self.input_layouts()
        out = self.targets[0].layout() if self.targets else None
        pairs, forms, scale, accumulate = self.table
        key = (B, out, pairs is None or pairs.tobytes(), forms, scale.tobytes(), scale.dtype)
        products: Products | None = CACHE.get((key, accumulate), A.shelf)
        if products is None:
            products = Products((A, B), self.table, out)
            # The result's layout is not known yet, and counts like A's.
            nbytes = products.nbytes + 2 * A.nbytes + B.nbytes
            CACHE.put((key, accumulate), products, nbytes, A.shelf)
        return products

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return apply(self._products(), *flats)

    def output_layout(self) -> Layout:
        return self._products().output()

    def flat_output(self) -> Output:
        return self.outputs()[0] if isinstance(self.container, Stacked) else super().flat_output()

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        if isinstance(self.container, Flat):
            return super().outputs()
        A, B = (blocks.arrays for blocks in self.inputs)
        if isinstance(self.container, Stacked):
            shapes = [self._product_shape(A[0].shape, B[0].shape)]
        elif widths is not None:
            shapes = list(map(tuple, np.reshape(widths, (-1, 2)).tolist()))
        else:
            shapes = self._sum_shapes(A, B)
        return [Output(self.container, shapes, self.element)]

    def _sum_shapes(self, A: list[Array], B: list[Array]) -> list[Shape]:
        pairs = self.table.pairs
        rows = [(k, k, k) for k in range(len(A))] if pairs is None else pairs.tolist()
        try:
            shapes = {k: self._product_shape(A[i].shape, B[j].shape) for i, j, k in rows}
            return [shapes[k] for k in range(len(shapes))]
        except LookupError:
            raise ValueError(
                "pairs must name matrices of A and B, and every k up to the largest"
            ) from None

    def _product_shape(self, left: Shape, right: Shape) -> Shape:
        first, second = self.table.forms
        rows, depth = left[-2:][::-1] if first.transposes else left[-2:]
        inner, columns = right[-2:][::-1] if second.transposes else right[-2:]
        # The core checks the blocks, of which an empty stack shows it none.
        is_empty_stack = any(type(side) is int and side == 0 for side in left[:-2])
        if is_empty_stack and depth != inner:
            raise ValueError(
                f"product 0 has factors whose inner sides differ, {depth} and {inner}; "
                "check transa and transb"
            )
        return (*left[:-2], rows, columns)

    def check_targets(self, prepared: Prepared) -> None:
        """The core judges the shapes of matrices, so as to name the product."""
        shapes = self.outputs()[0].shapes if isinstance(self.container, Stacked) else None
        check_writable(prepared.library, self.targets[0], prepared.dtype, shapes)


def _with_common_keys(A: object, B: object) -> tuple[object, object]:
    if type(A) in (list, Packed) or not (isinstance(A, Mapping) and isinstance(B, Mapping)):
        return A, B
    refuse_block_tensor(A)
    refuse_block_tensor(B)
    keys = [key for key in A if key in B]
    return {key: A[key] for key in keys}, {key: B[key] for key in keys}


def _checked_pairs(pairs: object, container: Container, counts: list[int]) -> Integers | None:
    if pairs is None:
        if counts[0] != counts[1]:
            raise ValueError(f"A has {counts[0]} blocks and B {counts[1]}; pass as many, or pairs")
        return None
    if isinstance(container, Keyed | Stacked):
        raise ValueError("pairs counts the blocks of lists or Packed; pass those")
    rows = as_integers(pairs, "pairs", 2)
    if len(rows) and rows.shape[1] != 3:
        raise ValueError(f"pairs has shape {rows.shape}; give a row (i, j, k) per product")
    return rows.reshape(-1, 3)


def _unwrap_out(out: Any, container: Container, table: ProductTable) -> Blocks:
    """In a mapping, the blocks that get no product come last."""
    if isinstance(container, Stacked):
        return Blocks(container, [out], 2)
    if isinstance(container, Flat):
        target = unwrap(out, 2, "out")
        if table.pairs is None and len(out) != container.count:
            counts = f"{len(out)} blocks for {container.count} products"
            raise ValueError(f"out has {counts}; pass as many")
        return target
    if isinstance(container, Keyed) and isinstance(out, Mapping) and not table.accumulate:
        if len(out) > container.count:
            container = Keyed(list(dict.fromkeys([*container.keys, *out])))
    elif table.pairs is not None:
        container = Container(len(out) if hasattr(out, "__len__") else 0)
    return Blocks(container, container.per_block(out, "out"), 2)
