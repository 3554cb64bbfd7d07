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
from ..hooks import DeclinedError, Hook
from . import _metas as metas
from . import _trials as trials
from ._tensors import require_lapack_dtypes, require_small_on_gpu

# With fewer of NumPy's blocks, YASTN's loop copies as fast as our call.
FEWEST_BLOCKS = 32


def hooks(yastn: ModuleType, module: ModuleType) -> list[Hook]:
    def many(position: int, cost: float = 1) -> Callable[..., bool]:
        """Whether the `meta` at this position is long. torch takes far longer for each block."""
        cost /= 1 if module.BACKEND_ID == "np" else 8
        return lambda *arguments: len(arguments[position]) >= cost * FEWEST_BLOCKS

    def many_small(_: Any, data: Any, meta: Any, size: int, *__: Any) -> bool:
        """A scaling passes over the data three times."""
        return size < 1024 * (len(meta) - FEWEST_BLOCKS)

    transposing = "embed_transpose" if hasattr(module, "embed_transpose") else "transpose"
    rows: list[tuple[str, str, Any, Any, Any]] = [
        ("product", "dot", dot, trials.products, many(2, cost=1.5)),
        ("product", "transpose_dot_sum", dot_sum, trials.products, many(2)),
        ("product", "dot_diag", dot_diag, trials.scaling, many_small),
        ("copy", "negate_blocks", negate, trials.scaling, many(1)),
        ("copy", "transpose_and_merge", merge, trials.fusion, many(-2)),
        ("copy", "unmerge", unmerge, trials.fusion, many(1)),
        ("copy", transposing, transpose, trials.transposition, many(2)),
        ("SVD", "svd", svd, trials.svd, None),
        ("SVD", "svdvals", svdvals, trials.svd, None),
        ("eigh", "eigh", eigh, trials.eigh, lambda data, meta=None, *_, **__: meta is not None),
        ("QR", "qr", qr, trials.qr, None),
    ]
    programs = {trial: partial(trial, yastn, module) for *_, trial, _ in rows}
    return [
        Hook(step, module, name, ours, programs[trial], pays=pays)
        for step, name, ours, trial, pays in rows
    ]


def _require_served(count: int, *arrays: Any) -> None:
    if not count:
        raise DeclinedError("no blocks")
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
    _require_served(len(meta), A, B)
    return _table(metas.BlockProducts, meta, size).apply(A, B, threads)


def dot_sum(
    threads: int | None, A: Any, B: Any, meta: Any, blocks_A: Any, blocks_B: Any,
    order_A: Any, order_B: Any, size: int, /,
) -> Any:  # fmt: skip
    _require_served(len(meta) and max(len(blocks_A), len(blocks_B)), A, B)
    orders, blocks = (tuple(order_A), tuple(order_B)), [(blocks_A, blocks_B)]
    return _table(metas.SumsOfProducts, meta, size, orders, more=blocks).apply(A, B, threads)


def dot_diag(
    threads: int | None, diagonal: Any, data: Any, meta: Any, size: int, axis: int, rank: int, /
) -> Any:
    _require_served(len(meta) if rank > 1 else 0, data, diagonal)
    return _table(metas.Scaling, meta, size, axis).apply(diagonal, data, threads)


def merge(threads: int | None, data: Any, order: Any, /, *others: Any) -> Any:
    """Before July 2026, a `meta` of the merged blocks comes first."""
    *merged, meta, size = others
    _require_served(len(meta), data)
    moves = _table(metas.merging, meta, tuple(order), more=merged)
    return batched_copy(data, moves, size=size, threads=threads)


def unmerge(threads: int | None, data: Any, meta: Any, /, *others: int) -> Any:
    _require_served(len(meta), data)
    (size,) = others or [len(data)]
    return batched_copy(data, _table(metas.unmerging, meta), size=size, threads=threads)


def negate(threads: int | None, data: Any, bounds: Any, /) -> Any:
    _require_served(len(bounds), data)
    return batched_copy(data, _table(metas.negating, bounds, len(data)), threads=threads)


def transpose(threads: int | None, data: Any, axes: Any, meta: Any, /, *others: int) -> Any:
    _require_served(len(meta), data)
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
        raise DeclinedError("other options")
    return _factors(partial(batched_eigh_full, UPLO="L"), data, meta, (4, 2), sizes, threads)


def qr(threads: int | None, data: Any, meta: Any, sizes: Any, /) -> Any:
    return _factors(batched_qr_compact, data, meta, (2, 4), sizes, threads)
