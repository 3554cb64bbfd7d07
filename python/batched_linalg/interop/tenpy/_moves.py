"""TeNPy's contractions and reshapes, on flat arrays.

`_qdata` has a row per block, with the number of its sector on each leg. A pipe is a combined leg.
A row of its `q_map` has a start and a stop in one of its sectors, that sector, and the sectors of
the legs that lie there.
"""

from itertools import chain
from typing import Any

import numpy as np

from ..._arrays.layout import Layout, expand_ranges, row_keys
from ..._base.cache import CACHE
from ..._blocks.contracting import Contracting, Indexed, Wiring
from ..._blocks.copying import Copying, move_table
from ..._eager.multilinear import apply_linear
from .._tables import fusing_table, splitting_table
from ._flat import FlatBlocks, Reshape, as_plain, block_shapes, flat_of, like, make_flat


def transposed(array: Any, order: list[int]) -> Any:
    """For reading only, since it may share the array's memory."""
    return like(array, flat_of(array)).itranspose(order)


def contract(a: Any, b: Any, count: int, threads: int) -> Any:
    """The last `count` legs of `a` with the first of `b`."""
    left, right, cut = flat_of(a), flat_of(b), a.rank - count
    layouts = left.layout, right.layout, *left.order, *right.order
    key = ("contract", a._qdata.tobytes(), b._qdata.tobytes(), cut, count, *layouts)
    if (contracting := CACHE.get(key)) is None:
        # The indices count a's legs, and then b's free ones.
        operands = [_indexed(a, left, 0), _indexed(b, right, cut)]
        sizes = [np.diff(leg.slices) for leg in a.legs + b.legs[count:]]
        output = [*range(cut), *range(a.rank, len(sizes))]
        contracting = Contracting(Wiring(sizes, operands, output))
        contracting.count_in_cache(key)
        CACHE.put(key, contracting, contracting.nbytes)
    legs = a.legs[:cut] + b.legs[count:]
    data = apply_linear(contracting, left.data, right.data, threads=threads)
    sectors, layout = contracting.result
    result = like(
        a,
        FlatBlocks(data, layout, list(range(len(legs)))),
        legs=legs,
        qtotal=a.chinfo.make_valid(a.qtotal + b.qtotal),
        _labels=[None] * len(legs),
        _qdata=sectors.copy(),
        _qdata_sorted=True,
    )
    return result if result.stored_blocks else as_plain(result)  # A flat array always has blocks.


def _indexed(array: Any, flat: FlatBlocks, first: int) -> Indexed:
    """With the axes as they are stored. The array's own count from this `first` index."""
    stored = np.argsort(flat.order)
    return Indexed((first + stored).tolist(), array._qdata[:, stored], flat.layout)


def _key(name: str, array: Any, flat: FlatBlocks, pipes: dict[int, Any]) -> tuple[Any, ...]:
    maps = [(axis, pipe.q_map.tobytes()) for axis, pipe in pipes.items()]
    sizes = [leg.slices.tobytes() for pipe in pipes.values() for leg in pipe.legs]
    return name, array._qdata.tobytes(), flat.layout, *flat.order, *maps, *sizes


def combine(array: Any, result: Any, pipes: dict[int, Any], threads: int) -> None:
    """Fill `result`, in which these `pipes` stand for runs of the array's legs."""
    flat, old = flat_of(array), array._qdata

    def plan() -> Reshape:
        (sectors, starts, sides), at = np.zeros((3, len(old), result.rank), np.int64), 0
        for axis in range(result.rank):
            if (pipe := pipes.get(axis)) is None:
                sectors[:, axis], sides[:, axis] = old[:, at], flat.layout.shapes[:, flat.order[at]]
            else:
                rows = pipe._map_incoming_qind(old[:, at : at + pipe.nlegs])
                start, stop, sector = pipe.q_map[rows, :3].T
                sectors[:, axis], starts[:, axis], sides[:, axis] = sector, start, stop - start
            at += 1 if pipe is None else pipe.nlegs
        _, leaders, owners = np.unique(row_keys(sectors), return_index=True, return_inverse=True)
        wholes = Layout(block_shapes(result.legs, sectors[leaders]))
        table = fusing_table(flat.layout, flat.order, wholes, owners, starts, sides)
        return Reshape(Copying(table, flat.layout.reach, wholes.reach), wholes, sectors[leaders])

    reshape = CACHE.made(_key("combine", array, flat, pipes), plan)
    result._qdata, result._qdata_sorted = reshape.sectors.copy(), True
    make_flat(result, reshape(flat.data, threads))


def split(array: Any, pipes: dict[int, Any], threads: int) -> Any:
    flat, old = flat_of(array), array._qdata
    parts = [leg.legs if axis in pipes else [leg] for axis, leg in enumerate(array.legs)]
    legs = list(chain(*parts))

    def plan() -> Reshape:
        # For each piece: its block, and its row in each pipe's `q_map`.
        owners, rows = np.arange(len(old)), dict[int, Any]()
        for axis, pipe in pipes.items():
            bounds, sectors = pipe.q_map_slices, old[owners, axis]
            parents, in_pipe = expand_ranges(bounds[sectors], bounds[sectors + 1] - bounds[sectors])
            owners, rows = owners[parents], {key: row[parents] for key, row in rows.items()}
            rows[axis] = in_pipe
        sides, columns = flat.layout.shapes[owners], list(old[owners].T)
        starts = np.zeros_like(sides)
        for axis, pipe in pipes.items():
            places, stored = pipe.q_map[rows[axis]], flat.order[axis]
            starts[:, stored], sides[:, stored] = places[:, 0], places[:, 1] - places[:, 0]
            columns[axis] = places[:, 3:]
        sectors = np.column_stack(columns)
        pieces = Layout(block_shapes(legs, sectors))
        table = splitting_table(flat.layout, owners, starts, sides, pieces.offsets, flat.order)
        return Reshape(Copying(table, flat.layout.reach, pieces.reach), pieces, sectors)

    reshape = CACHE.made(_key("split", array, flat, pipes), plan)
    sectors, result = reshape.sectors.copy(), reshape(flat.data, threads)
    return like(array, result, legs=legs, _qdata=sectors, _qdata_sorted=False)


def scale(array: Any, factors: Any, axis: int, threads: int) -> None:
    """Multiply along an axis, by laying the `factors` out like the blocks."""
    flat, starts = flat_of(array), array.legs[axis].slices[array._qdata[:, axis]]
    layout, stored = flat.layout, flat.order[axis]

    def plan() -> Copying:
        steps = np.zeros_like(layout.shapes)
        steps[:, stored] = 1
        table = move_table(layout.shapes, starts, steps, layout.offsets, layout.strides)
        return Copying(table, len(factors), layout.reach)

    copy = CACHE.made(("scale", layout, stored, starts.tobytes(), len(factors)), plan)
    data = flat.data * apply_linear(copy, factors, threads=threads)
    make_flat(array, FlatBlocks(data, layout, flat.order)).dtype = data.dtype
