"""The bound call of `batched_product_svd_trunc`."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.library import Library, Operand, Strided
from .._arrays.structure import StructuredArray
from .._call.bind import BlockwiseCall, BoundCall, Inputs, Operation
from .._call.containers import AbstractArray, Blocks, Flat, Stacked, unwrap, unwrap_alike
from .._call.inputs import check_shape
from .._call.job import Job
from .._call.keywords import choice
from .._call.shapes import Minimum, Output, Widths
from ..packed import on_layout
from .by_axes import ByAxes
from .composed import ComposedCall, Evaluate
from .linear import Apply
from .products import ADJOINT, AS_IS, TRANSPOSE, Form
from .sector_chain import SectorChain

FORMS = {"N": AS_IS, "T": TRANSPOSE, "C": ADJOINT}


class ProductTruncation(Operation[Any]):
    """Its inputs are the factors. `truncation` and `matmul` are what it comes to when formed."""

    def __init__(self, truncation: ByAxes[Any], matmul: Operation[Any]) -> None:
        super().__init__("product_svd_trunc", _bind, truncation.result_type)
        self.truncation, self.matmul = truncation, matmul


def _bind(
    operation: ProductTruncation, factors: Inputs, _: None, /, trans: object = None, **keywords: Any
) -> BoundCall:
    if not factors:
        raise ValueError("factors is empty; pass at least one container of blocks")
    letters = "N" * len(factors) if trans is None else trans
    if not isinstance(letters, str | list | tuple) or len(letters) != len(factors):
        raise ValueError(f"trans must have a letter for each of the {len(factors)} factors")
    for letter in letters:
        choice("each letter of trans", letter, tuple(FORMS))
    if any(isinstance(factor, StructuredArray) for factor in factors):
        return SectorChain(
            operation, operation.truncation.description, factors, "".join(letters), keywords
        )
    return ProductCall(operation, factors, "".join(letters), keywords)


class ProductCall(ComposedCall):
    """The core can do it all. Derivatives and tracers go `through` the formed product."""

    operation: ProductTruncation

    def __init__(
        self, operation: ProductTruncation, factors: Inputs, letters: str, keywords: dict[str, Any]
    ) -> None:
        names = [f"factor {position}" for position in range(len(factors))]
        self.operation, self._letters, self._keywords = operation, letters, keywords
        self._factors = _with_common_keys(factors)
        self.inputs = unwrap_alike(self._factors, 2, names)
        for blocks in self.inputs:
            if (count := blocks.container.count) != (wanted := self.inputs[0].container.count):
                raise ValueError(
                    f"{blocks.operand} has {count} blocks and factor 0 has {wanted}; pass as many"
                )
        self.truncation = self._bind_truncation(self.inputs)
        self.threads, self.container = self.truncation.threads, self.truncation.container

    def _bind_truncation(self, inputs: Sequence[Blocks]) -> BlockwiseCall:
        """That of the product, of which only the shapes exist."""
        container, forms = inputs[0].container, [FORMS[letter] for letter in self._letters]
        ends = (inputs[0], forms[0], 0), (inputs[-1], forms[-1], 1)
        rows, columns = (_sides(blocks, axis ^ form.transposes) for blocks, form, axis in ends)
        if isinstance(container, Flat):
            layout = Layout(np.column_stack([rows, columns]), None, container.layout.order)
            product = on_layout(layout, AbstractArray((layout.reach,)))
        else:
            axes = container.axes if isinstance(container, Stacked) else ()
            shapes = zip(rows, columns, strict=True)
            product = container.wrap([AbstractArray((*axes, *shape)) for shape in shapes])
        return self.operation.truncation.bind_blocks((product,), self._keywords)

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        return self.truncation.outputs(widths, minimum)

    def result(self, outputs: Sequence[Any], errors: Sequence[object] = ()) -> Any:
        return self.truncation.result(outputs, errors)

    def through(self, apply: Apply, evaluate: Evaluate) -> Any:
        return self.formed(self._factors, evaluate)

    def formed(self, factors: Inputs, evaluate: Evaluate) -> Any:
        """The public result for `factors` like the call's own."""
        product, letter = factors[0], self._letters[0]
        keywords = {"threads": self._keywords.get("threads")}
        for factor, following in zip(factors[1:], self._letters[1:], strict=True):
            forms = {"transa": letter, "transb": following}
            product = evaluate(self.operation.matmul, (product, factor), keywords | forms)
            letter = "N"
        if letter != "N":
            product = _turned(unwrap(product, 2), FORMS[letter])
        return evaluate(self.operation.truncation, (product,), self._keywords)

    @property
    def is_formed(self) -> bool:
        """A driver that the caller names is one for the formed product."""
        return self.truncation.job.keywords.driver != "auto"

    @functools.cached_property
    def core_job(self) -> Job:
        job = self.truncation.job.as_operation(self.operation.name)
        forms = np.array([FORMS[letter].number for letter in self._letters])
        keywords = dataclasses.replace(job.keywords, tables=job.keywords.tables | {"forms": forms})
        return Job(keywords, job.threads, job.container, len(forms) * job.container.count)

    def operands(self, library: Library[Any], factors: Sequence[Blocks]) -> list[Operand]:
        """The product's shapes, and the blocks of one factor after another."""
        (product,), arrays = self.truncation.inputs, [x for part in factors for x in part.arrays]
        places = list(map(library.memory, arrays))
        if isinstance(product.container, Flat):
            tables = []
            for blocks, (address, _, _, (step,)) in zip(factors, places, strict=True):
                table = np.frombuffer(blocks.layout().records(step), np.int64).reshape(-1, 5)
                tables.append(table + np.array([address, 0, 0, 0, 0]))
            return [(0, product.layout().records(0)), (0, np.concatenate(tables).tobytes())]
        shapes = [tuple(map(int, array.shape)) for array in product.arrays]
        addresses, strides = [x.address for x in places], [x.strides for x in places]
        chain = Strided(1, addresses, [tuple(x.shape) for x in places], strides)
        return [Strided(0, [0] * len(shapes), shapes, []), chain]


def _with_common_keys(factors: Inputs) -> list[Any]:
    """As in `batched_matmul`: the keys that all mappings have, in the first one's order."""
    if not all(isinstance(factor, Mapping) for factor in factors):
        is_used_up = [isinstance(factor, Iterator) for factor in factors]
        return [list(x) if once else x for x, once in zip(factors, is_used_up, strict=True)]  # type: ignore[call-overload]
    mappings: Sequence[Any] = factors
    keys = [key for key in mappings[0] if all(key in mapping for mapping in mappings)]
    return [{key: mapping[key] for key in keys} for mapping in mappings]


def _sides(blocks: Blocks, axis: int) -> Sequence[int]:
    """For each of a container's arrays, or each block of a flat one."""
    if isinstance(blocks.container, Flat):
        return blocks.container.layout.shapes[:, axis]  # type: ignore[return-value]
    arrays = [x if hasattr(x, "shape") else np.asarray(x) for x in blocks.arrays]
    for position, array in enumerate(arrays):
        check_shape(blocks, position, array)
    return [array.shape[axis - 2] for array in arrays]


def _turned(blocks: Blocks, form: Form) -> Any:
    """The transposes or adjoints of all blocks."""
    arrays: list[Any] = [x.conj() if form.conjugates else x for x in blocks.arrays]
    if isinstance(container := blocks.container, Flat):
        given = container.layout
        order = "F" if given.order == "C" else "C"
        return on_layout(Layout(given.shapes[:, ::-1].copy(), given.offsets, order), *arrays)
    return container.wrap([array.swapaxes(-1, -2) for array in arrays])
