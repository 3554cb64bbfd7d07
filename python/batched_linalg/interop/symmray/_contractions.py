"""Contractions of two arrays, and of one with vectors on its axes."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from symmray import sparse

from ...copies import Moves
from ...tensors import BlockTensor
from .._subscripts import tensordot_subscripts
from .._tables import Table, lacking_blocks, sort_keys
from ..cache import cached
from ..hooks import DeclinedError
from ._blocks import SECTOR_BYTES, Charges, Joined, Result, planned
from ._signs import Exchange, Signs

_LETTERS = string.ascii_letters


class _Einsum:
    """On operands with these tables of sectors and indices. Its first run tells its result."""

    def __init__(
        self, subscripts: str, charges: Charges, tables: list[Table], indices: list[Any]
    ) -> None:
        self.subscripts, self.charges = subscripts, charges
        self.shapes = list(map(charges.shapes, tables, indices))
        self.sizes = [int(shapes.prod(1).sum()) for shapes in self.shapes]
        zeros = [np.broadcast_to(0.0, size) for size in self.sizes]
        self._likes = list(map(BlockTensor.from_flat, zeros, tables, self.shapes))
        self.nbytes = 4096 + 4 * SECTOR_BYTES * sum(map(len, tables))

    def result_with(self, labels: Table) -> Result:
        """From the blocks that got a product. Any others come last."""
        raise NotImplementedError

    def run(self, joined: Joined, threads: int | None) -> tuple[tuple[Any, ...], dict[Any, Any]]:
        """The result's indices and blocks."""
        tensors, functions = map(BlockTensor.with_data, self._likes, joined.flats), joined.functions
        try:
            tensor = functions.batched_einsum(self.subscripts, *tensors, threads=threads)
        except ValueError as error:  # which symmray puts in its own words
            raise DeclinedError("indices that do not fit") from error
        is_number = not isinstance(tensor, BlockTensor)
        # It may have far more blocks than the operands, so it counts by itself.
        result = cached(
            self, lambda: self.result_with(np.zeros((1, 0), int) if is_number else tensor.labels)
        )
        flat, size = tensor.reshape(1) if is_number else tensor.data, result.size
        if flat.shape[0] < size:
            whole = Moves([flat.shape], [0], [[1]], [0], [[1]])
            flat = functions.batched_copy(flat, whole, size=size, threads=threads)
        return result.indices, result.blocks(flat, functions)


class _Tensordot(_Einsum):
    """`axes` has the four lists that symmray passes. If it `fuses`, it has more blocks of zeros."""

    def __init__(self, a: Any, b: Any, axes: Any, fuses: bool, has_signs: bool) -> None:
        left, inner_a, inner_b, right = map(list, axes)
        charges = Charges(*a.indices, *b.indices)
        A, B = charges.table(a.sectors), charges.table(b.sectors)
        keys = sort_keys(np.concatenate([A[:, inner_a], B[:, inner_b]]))
        if a.ndim + b.ndim > len(_LETTERS) or not np.isin(keys[: len(A)], keys[len(A) :]).any():
            raise DeclinedError("no blocks")
        subscripts = tensordot_subscripts(left, inner_a, inner_b, right)
        super().__init__(subscripts, charges, [A, B], [a.indices, b.indices])
        self._indices = [*(a.indices[axis] for axis in left), *(b.indices[axis] for axis in right)]
        self._cut, self._symmetry = len(left), a.symmetry
        self._pads, self.signs = fuses and len(left) > 1 and len(right) > 1, []
        if has_signs:  # The contracted axes meet in the middle, from the inside out.
            flipped = tuple(axis for axis in inner_a if not a.duals[axis])
            exchanges = Exchange((*left, *inner_a), flipped), Exchange((*inner_b[::-1], *right))
            parities = [charges.parities(table, a.symmetry) for table in (A, B)]
            self.signs = list(map(Signs, exchanges, parities, self.shapes))

    def result_with(self, labels: Table) -> Result:
        """The zeros count: symmray subtracts only arrays with equal sectors."""
        if self._pads:
            labels = np.concatenate([labels, lacking_blocks(labels, self._cut, self._row_charges)])
        return Result(self.charges, labels, self.charges.narrowed(self._indices, labels))

    def _row_charges(self, rows: Table) -> Any:
        symmetry, duals = self._symmetry, [index.dual for index in self._indices]
        sectors = self.charges.sectors(rows)
        return [symmetry.combine(*map(symmetry.sign, sector, duals)) for sector in sectors]


class _Scaling(_Einsum):
    def __init__(self, array: Any, axes: Sequence[int]) -> None:
        charges, self._indices = Charges(*array.indices), array.indices
        scaled, letters = [array.indices[axis] for axis in axes], _LETTERS[: array.ndim]
        tables = [charges.table([(charge,) for charge in index.charges]) for index in scaled]
        super().__init__(
            ",".join([letters, *(letters[axis] for axis in axes)]) + "->" + letters,
            charges,
            [charges.table(array.sectors), *tables],
            [array.indices, *([index] for index in scaled)],
        )

    def result_with(self, labels: Table) -> Result:
        return Result(self.charges, labels, self._indices)


def contract(
    fuses: bool,
    threads: int | None,
    a: Any,
    b: Any,
    left_axes: Any,
    axes_a: Any,
    axes_b: Any,
    right_axes: Any,
) -> Any:
    return _product(a, b, (left_axes, axes_a, axes_b, right_axes), fuses, False, threads)


def contract_fermions(
    threads: int | None,
    self: Any,
    other: Any,
    axes: Any = 2,
    preserve_array: bool = False,
    **kwargs: Any,
) -> Any:
    is_sparse = isinstance(self, sparse.sparse_array_common.SparseArrayCommon) and isinstance(
        other, type(self)
    )
    mode = kwargs.pop("mode", "auto")
    if kwargs or not is_sparse or mode not in ("auto", "fused", "blockwise"):
        raise DeclinedError("another layout or mode")
    lists = sparse.sparse_array_common.parse_tensordot_axes(axes, self.ndim, other.ndim)
    fuses = mode == "fused" or (mode == "auto" and bool(lists[1]))
    product = _product(self, other, lists, fuses, True, threads)
    product._resolve_dummy_modes_combine(self, other)
    return product if product.ndim or preserve_array else product.get_scalar_element()


def _product(a: Any, b: Any, axes: Any, fuses: bool, has_signs: bool, threads: int | None) -> Any:
    if not (a.ndim and b.ndim):
        raise DeclinedError("a number")
    joined = Joined(list(a.get_all_blocks()), list(b.get_all_blocks()))
    plan = planned(_Tensordot, [a, b], tuple(map(tuple, axes)), fuses, has_signs)
    joined.require_sizes(plan.sizes)
    for i, (signs, array) in enumerate(zip(plan.signs, (a, b), strict=False)):
        joined.flats[i] = signs.apply(array, joined.flats[i], joined.functions, threads)
    indices, blocks = plan.run(joined, threads)
    charge = a.symmetry.combine(a.charge, b.charge)
    return a.new_with(
        indices, charge, blocks, label=sparse.sparse_array_common.maybe_keep_label(a.label, b.label)
    )


def multiply_diagonal(
    threads: int | None, self: Any, v: Any, axis: Any, power: int = 1, inplace: bool = False
) -> Any:
    vectors, axes = (v, axis) if isinstance(axis, tuple | list) else ([v], [axis])
    if power not in (1, -1) or len(vectors) != len(axes) or not axes:
        raise DeclinedError("other options")
    try:
        axes = tuple(range(self.ndim)[axis] for axis in axes)
        pairs = zip(vectors, axes, strict=True)
        pieces = [list(map(x.get_block, self.indices[axis].charges)) for x, axis in pairs]
    except (KeyError, IndexError) as error:
        raise DeclinedError("a vector that lacks a charge") from error
    joined, plan = Joined(list(self.get_all_blocks()), *pieces), planned(_Scaling, [self], axes)
    joined.require_sizes(plan.sizes)
    if power == -1:
        joined.flats[1:] = [1 / flat for flat in joined.flats[1:]]
    return self._modify_or_copy(blocks=plan.run(joined, threads)[1], inplace=inplace)
