"""The functions of YASTN's back ends, in one batch per tensor.

YASTN holds a tensor in one flat array, and describes each step by a `meta` with a row per block.
It caches those, so a `meta`'s identity finds our table for it.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from ...copies import batched_copy
from ...eigh import batched_eigh_full
from ...qr import batched_qr_compact
from ...svd import batched_svd_compact, batched_svd_vals
from .._noise import with_noise
from ..cache import cached
from ..hooks import DeclinedError, Hook, require_gain
from . import _metas as metas
from . import _trials as trials
from ._tensors import require_lapack_dtypes, require_small_on_gpu

# With fewer blocks than this, YASTN's loop is as fast as our call.
FEWEST_BLOCKS = 12


def hooks(yastn: ModuleType, module: ModuleType) -> list[Hook]:
    transposing = "embed_transpose" if hasattr(module, "embed_transpose") else "transpose"
    by_trial: dict[Any, list[tuple[str, str, Any]]] = {
        trials.products: [("product", "dot", dot), ("product", "transpose_dot_sum", dot_sum)],
        trials.scaling: [("product", "dot_diag", dot_diag), ("copy", "negate_blocks", negate)],
        trials.fusion: [("copy", "transpose_and_merge", merge), ("copy", "unmerge", unmerge)],
        trials.transposition: [("copy", transposing, transpose)],
        trials.svd: [("SVD", "svd", svd), ("SVD", "svdvals", svdvals)],
        trials.eigh: [("eigh", "eigh", eigh)],
        trials.qr: [("QR", "qr", qr)],
    }
    programs = {trial: partial(trial, yastn, module) for trial in by_trial}
    return [
        Hook(step, module, name, ours, programs[trial])
        for trial, rows in by_trial.items()
        for step, name, ours in rows
    ]


def _require_many(count: int, *arrays: Any) -> None:
    if not count:
        raise DeclinedError("no blocks")
    # torch takes several times as long for each block.
    require_gain(count * (1 if type(arrays[0]) is np.ndarray else 3) >= FEWEST_BLOCKS, "few blocks")
    require_lapack_dtypes(*arrays)
    require_small_on_gpu(arrays[0], count)


def _built(build: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return build(*arguments)
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise DeclinedError("another kind of `meta`") from error


def _table(build: Callable[..., Any], meta: Any, *rest: Hashable, more: Any = ()) -> Any:
    """`more` is long, and follows from `meta`, since YASTN works the two out together."""
    return cached((build, rest), lambda: _built(build, meta, *rest, *more), owner=meta)


def _by_contents(build: Callable[..., Any], meta: Any, *rest: Hashable) -> Any:
    """For a `meta` that YASTN makes anew in each call. It caches those that hold slices."""
    if type(meta[0][0]) is not tuple:
        return _table(build, meta, *rest)
    return cached((build, tuple(meta), *rest), lambda: _built(build, meta, *rest))


def dot(threads: int | None, A: Any, B: Any, meta: Any, size: int, /) -> Any:
    _require_many(len(meta), A, B)
    return _table(metas.BlockProducts, meta, size).apply(A, B, threads)


def dot_sum(
    threads: int | None, A: Any, B: Any, meta: Any, blocks_A: Any, blocks_B: Any,
    order_A: Any, order_B: Any, size: int, /,
) -> Any:  # fmt: skip
    _require_many(len(meta) and max(len(blocks_A), len(blocks_B)), A, B)
    orders, blocks = (tuple(order_A), tuple(order_B)), [(blocks_A, blocks_B)]
    return _table(metas.SumsOfProducts, meta, size, orders, more=blocks).apply(A, B, threads)


def dot_diag(
    threads: int | None, diagonal: Any, data: Any, meta: Any, size: int, axis: int, rank: int, /
) -> Any:
    _require_many(len(meta) if rank > 1 else 0, data, diagonal)
    # We pass over the data three times, which only many small blocks make up for.
    require_gain(size < 1024 * (len(meta) - 2 * FEWEST_BLOCKS), "few or large blocks")
    return _table(metas.Scaling, meta, size, axis).apply(diagonal, data, threads)


def merge(threads: int | None, data: Any, order: Any, /, *others: Any) -> Any:
    """Before July 2026, a `meta` of the merged blocks comes first."""
    *merged, meta, size = others
    _require_many(len(meta), data)
    moves = _table(metas.merging, meta, tuple(order), more=merged)
    return batched_copy(data, moves, size=size, threads=threads)


def unmerge(threads: int | None, data: Any, meta: Any, /, *others: int) -> Any:
    _require_many(len(meta), data)
    (size,) = others or [len(data)]
    return batched_copy(data, _table(metas.unmerging, meta), size=size, threads=threads)


def negate(threads: int | None, data: Any, bounds: Any, /) -> Any:
    _require_many(len(bounds), data)
    return batched_copy(data, _table(metas.negating, bounds, len(data)), threads=threads)


def transpose(threads: int | None, data: Any, axes: Any, meta: Any, /, *others: int) -> Any:
    _require_many(len(meta), data)
    (size,), moves = others or [len(data)], _by_contents(metas.transposing, meta, tuple(axes))
    return batched_copy(data, moves, size=size, threads=threads)


def _factors(
    function: Any, data: Any, meta: Any, columns: Any, sizes: Sequence[int], threads: int | None
) -> tuple[Any, ...]:
    """The flat array of each factor, whose bounds stand in these `columns` of `meta`."""
    if not len(meta):
        raise DeclinedError("no blocks")
    table = _by_contents(metas.Factoring, meta, columns, tuple(sizes))
    factors = function(table.blocks.with_data(data), threads=threads)
    return tuple(
        x.data if moves is None else batched_copy(x.data, moves, size=size, threads=threads)
        for x, moves, size in zip(
            factors if sizes[1:] else [factors], table.moves, sizes, strict=True
        )
    )


def _noisy(values: Any, data: Any, meta: Any, *, has_vectors: bool) -> Any:
    """The backward pass does not see the noise, which lies far below YASTN's broadening."""
    if values.all():
        return values
    is_numpy = type(values) is np.ndarray
    exact = values if is_numpy else np.array(values.tolist(), f"f{values.itemsize}")
    noise, blocks = np.zeros_like(exact), metas.blocks_in(meta, 0, 1).with_data(data)
    for block, (start, stop) in enumerate(metas.bounds_in(meta, 4).tolist()):
        if np.count_nonzero(part := exact[start:stop]) < stop - start:
            noise[start:stop] = with_noise(part, blocks[block], has_vectors=has_vectors) - part
    return values + (noise if is_numpy else values.new_tensor(noise))


def svd(
    threads: int | None, data: Any, meta: Any, sizes: Any, /, *others: Any, **options: Any
) -> Any:
    if others or options.get("fullrank_uv"):
        raise DeclinedError("other options")
    broadening = options.get("ad_decomp_reg", 1e-12)
    if getattr(data, "requires_grad", False):
        # Ours is relative to a block's scale. It must not exceed YASTN's, which is absolute.
        norm = float(data.detach().norm())
        broadening /= norm * norm if norm > 1 else 1
    function = partial(batched_svd_compact, broadening=broadening)
    U, S, Vh = _factors(function, data, meta, (2, 4, 5), sizes, threads)
    return U, _noisy(S, data, meta, has_vectors=True), Vh


def svdvals(threads: int | None, data: Any, meta: Any, size: int, /, **_: Any) -> Any:
    (S,) = _factors(batched_svd_vals, data, meta, (4,), [size], threads)
    return _noisy(S, data, meta, has_vectors=False)


def eigh(
    threads: int | None, data: Any, meta: Any = None, sizes: Any = (1, 1), *others: Any,
    **options: Any,
) -> Any:  # fmt: skip
    if meta is None or others or options:
        raise DeclinedError("one dense matrix, or other options")
    return _factors(partial(batched_eigh_full, UPLO="L"), data, meta, (4, 2), sizes, threads)


def qr(threads: int | None, data: Any, meta: Any, sizes: Any, /) -> Any:
    return _factors(batched_qr_compact, data, meta, (2, 4), sizes, threads)
