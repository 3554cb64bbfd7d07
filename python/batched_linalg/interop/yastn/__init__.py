"""YASTN's products, copies and factorizations, in one batch per tensor.

YASTN holds a tensor in one flat array, and describes each step by a `meta` with a row per block.
It caches those, so a `meta`'s identity finds our table for it.
"""

import importlib
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..._arrays.numpy import DTYPES
from ..._base.cache import CACHE
from ..._call.thread_count import thread_count
from ..._eager.multilinear import apply_linear, on_threads
from ...eigh import batched_eigh_full
from ...packed import on_layout
from ...qr import batched_qr_compact
from ...svd import batched_svd_compact, batched_svd_vals
from .._hooks import Hook, Release, replaced, standing_in, with_fallback
from .._imports import once_imported
from .._noise import with_noise
from .._report import DeclinedError, Report
from . import _mps
from . import _tables as tables
from ._ctmrg_hooks import CTMRG_MODULE, taking_over_ctmrg
from ._metas import MetaShelves

__all__ = ["backend", "enabled"]

_RELEASE = Release("YASTN", "1.6", "install YASTN 1.6")

# What we replace, with the first of its parameters.
_HOOKS = {
    **dict.fromkeys(("svd", "svdvals", "eigh", "qr", "unmerge"), "data meta"),
    **dict.fromkeys(("dot", "transpose_dot_sum"), "Adata Bdata meta_dot"),
    "dot_diag": "Adata Bdata meta Dsize axis",
    "negate_blocks": "Adata slices",
    "transpose": "data axes meta_transpose",
    "transpose_and_merge": "data order meta_new meta_mrg Dsize",
}

# What the report calls them, unless they are copies.
_STEPS = {"svd": "SVD", "svdvals": "SVD", "eigh": "eigh", "qr": "QR"}
_STEPS |= dict.fromkeys(("dot", "transpose_dot_sum", "dot_diag"), "product")

# With fewer blocks than this, YASTN's loop is as fast as our call.
FEWEST_BLOCKS = 4
# On a GPU, blocks of more entries than this on average are better off with the vendor's kernels.
_LARGE_ON_GPU = 128 * 128
_META_ROW_BYTES = 400

# A table takes about as much as its `meta`, of which YASTN's own caches hold thousands.
_CACHE_BYTES = 1 << 30
_METAS = MetaShelves()


@contextmanager
def enabled(
    backend: str | ModuleType | None = None, *, threads: int | None = None
) -> Iterator[Report]:
    """Within this context, YASTN multiplies, copies and factors all blocks in one call.

    That holds for every tensor on its NumPy or torch back end, whenever it was made, and in all
    threads of the process. We also take over whole steps of CTMRG, DMRG and TDVP.

    Args:
        backend: The one back end to serve instead, as `backend()` takes it.

    Raises:
        SetupError: This version of YASTN is unknown to the adapter.
    """
    thread_count(threads)  # refuses a wrong one now, not in the middle of a run
    served, report = set[str](), Report()
    with ExitStack() as stack:

        def serve(module: ModuleType) -> None:
            for name, replacement in _replacements(_checked(module), threads, report).items():
                stack.enter_context(replaced(module, name, replacement))
            served.add(module.BACKEND_ID)

        def serve_ctmrg(module: ModuleType) -> None:
            stack.enter_context(taking_over_ctmrg(module, _RELEASE, served, threads, report))

        def serve_mps(module: ModuleType) -> None:
            if "np" in served:
                stack.enter_context(standing_in(_RELEASE, _mps.hooks(module), threads, report))

        serve(first := _checked("np" if backend is None else backend))
        package = first.__name__.rpartition(".backend.")[0]
        stack.enter_context(once_imported(f"{package}.{CTMRG_MODULE}", serve_ctmrg))
        stack.enter_context(once_imported(f"{package}.{_mps.MPS_MODULE}", serve_mps))
        if backend is None:
            # Importing it ourselves would need torch, and make YASTN reseed torch's generator.
            stack.enter_context(once_imported("yastn.backend.backend_torch", serve))
        yield report


def backend(base: str | ModuleType = "np", *, threads: int | None = None) -> ModuleType:
    """YASTN's back end `base`, with batched products, copies and factorizations.

    Pass it to `yastn.make_config(backend=...)`. YASTN's own modules are not changed, so it serves
    only tensors of that configuration, which `to_dict` does not store. `enabled` serves all.

    Args:
        base: "np", "torch", or such a module, as `yastn.yastn.backend.backend_torch` in peps-torch.

    Raises:
        SetupError: This version of YASTN is unknown to the adapter.
    """
    return _extended(_checked(base), threads)


def _checked(base: str | ModuleType) -> ModuleType:
    if base in ("np", "torch"):
        base = importlib.import_module(f"yastn.backend.backend_{base}")
    if not isinstance(base, ModuleType) or not hasattr(base, "BACKEND_ID"):
        raise ValueError(f"expected 'np' or 'torch', or a back end of YASTN's, not {base!r}")
    package = sys.modules.get(base.__name__.rpartition(".backend.")[0])
    version = getattr(package, "__version__", "")
    if version[:1].isdigit():  # A plain checkout has no number, and is judged by its hooks.
        _RELEASE.check_version(version)
    _originals(base)
    return base


def _originals(module: ModuleType) -> SimpleNamespace:
    """YASTN's functions, also while `enabled` stands in for them."""
    return SimpleNamespace(
        **{name: _RELEASE.hook(module, name, parameters) for name, parameters in _HOOKS.items()}
    )


def _replacements(module: ModuleType, threads: int | None, report: Report) -> dict[str, Any]:
    batched, originals = _Batched(module, threads), vars(_originals(module))

    def replacement(name: str) -> Any:
        method = getattr(batched, name)
        hook = Hook(_STEPS.get(name, "copy"), module, name, lambda _, *x, **y: method(*x, **y))
        return with_fallback(hook, originals[name], threads, report)

    return {name: replacement(name) for name in _HOOKS}


@cache  # YASTN compares configurations, and keys its caches by them.
def _extended(base: ModuleType, threads: int | None) -> ModuleType:
    module = ModuleType(f"{__name__}.backend_{base.BACKEND_ID}")
    vars(module).update({name: item for name, item in vars(base).items() if name[:2] != "__"})
    vars(module).update(_replacements(base, threads, Report()), __doc__=base.__doc__)
    return module


def _built(build: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return build(*arguments)
    except (ValueError, TypeError, IndexError) as error:
        raise _RELEASE.refusal("`meta` describes the blocks in another way") from error


def _by_contents(build: Callable[..., Any], meta: Any, *rest: Hashable) -> Any:
    """For a `meta` that YASTN makes anew in each call."""
    if (table := CACHE.get(key := (build, tuple(meta), *rest))) is None:
        table = _built(build, meta, *rest)
        CACHE.put(key, table, table.nbytes + _META_ROW_BYTES * len(meta))
    return table


class _Batched:
    """The replacements. They have YASTN's names for their parameters."""

    def __init__(self, module: ModuleType, threads: int | None) -> None:
        CACHE.reserve(_CACHE_BYTES)
        self.threads = threads
        self.is_numpy = module.BACKEND_ID == "np"
        self.dtypes = {
            dtype if self.is_numpy else getattr(sys.modules["torch"], dtype.name)
            for dtype in DTYPES
        }

    def _require_gain(self, meta: Any, data: Any, other: Any = None) -> None:
        if len(meta) < FEWEST_BLOCKS:
            raise DeclinedError("few blocks")
        if data.dtype not in self.dtypes or not (other is None or other.dtype in self.dtypes):
            raise DeclinedError("another dtype")
        if not (self.is_numpy or data.is_cpu or len(data) < _LARGE_ON_GPU * len(meta)):
            raise DeclinedError("large blocks")

    def _run(self, arrays: Sequence[Any], build: Any, meta: Any, *rest: Any, more: Any = ()) -> Any:
        """`more` is long, and follows from `meta`, since YASTN works the two out together."""
        shelf, threads = _METAS.shelf_for(meta), thread_count(self.threads)
        if (table := CACHE.get(key := (build, rest), shelf)) is None:
            table = _built(build, meta, *rest, *more)
            _METAS.put(key, table, shelf)
        if type(table) is tables.Chain:
            return table.apply(arrays[0], arrays[1], on_threads(threads))
        return apply_linear(table, *arrays, threads=threads)

    def dot(self, Adata: Any, Bdata: Any, meta_dot: Any, Dsize: int) -> Any:
        self._require_gain(meta_dot, Adata, Bdata)
        return self._run((Adata, Bdata), tables.dot, meta_dot)

    def transpose_dot_sum(
        self, Adata: Any, Bdata: Any, meta_dot: Any, Areshape: Any, Breshape: Any,
        Aorder: Any, Border: Any, Dsize: int,
    ) -> Any:  # fmt: skip
        blocks, orders = (Areshape, Breshape), (tuple(Aorder), tuple(Border))
        self._require_gain(meta_dot and max(blocks, key=len), Adata, Bdata)
        return self._run((Adata, Bdata), tables.transpose_dot_sum, meta_dot, *orders, more=blocks)

    def dot_diag(
        self, Adata: Any, Bdata: Any, meta: Any, Dsize: int, axis: int, a_ndim: int
    ) -> Any:
        # We pass over the data three times, which only many small blocks make up for.
        if not (a_ndim > 1 and Dsize < 1024 * (len(meta) - 2 * FEWEST_BLOCKS)):
            raise DeclinedError("few or large blocks")
        self._require_gain(meta, Adata, Bdata)
        return self._run((Adata, Bdata), tables.dot_diag, meta, Dsize, axis)

    def transpose_and_merge(
        self, data: Any, order: Any, meta_new: Any, meta_mrg: Any, Dsize: int
    ) -> Any:
        self._require_gain(meta_mrg, data)
        build = tables.transpose_and_merge
        return self._run((data,), build, meta_mrg, tuple(order), Dsize, more=[meta_new])

    def unmerge(self, data: Any, meta: Any) -> Any:
        self._require_gain(meta, data)
        return self._run((data,), tables.unmerge, meta, len(data))

    def negate_blocks(self, Adata: Any, slices: Any) -> Any:
        self._require_gain(slices, Adata)
        return self._run((Adata,), tables.negate_blocks, slices, len(Adata))

    def transpose(self, data: Any, axes: Any, meta_transpose: Any) -> Any:
        self._require_gain(meta_transpose, data)
        copy = _by_contents(tables.transpose, meta_transpose, tuple(axes), len(data))
        return apply_linear(copy, data, threads=thread_count(self.threads))

    def _factors(
        self, function: Any, data: Any, meta: Any, columns: tuple[int, ...], sizes: Sequence[int]
    ) -> tuple[Any, ...]:
        """The flat array of each factor, whose bounds stand in these `columns` of `meta`."""
        table = _by_contents(tables.Factoring, meta, columns, tuple(sizes))
        threads = thread_count(self.threads)
        factors = function(on_layout(table.blocks, data), threads=threads)
        return tuple(
            factor.data if copy is None else apply_linear(copy, factor.data, threads=threads)
            for factor, copy in zip(factors if sizes[1:] else [factors], table.copies, strict=True)
        )

    def _noisy(self, values: Any, data: Any, meta: Any, *, has_vectors: bool) -> Any:
        """The backward pass does not see the noise, which lies far below YASTN's broadening."""
        if values.all():
            return values
        exact = values if self.is_numpy else np.array(values.tolist(), f"f{values.itemsize}")
        noise = np.zeros_like(exact)
        for bounds, shape, _, _, (start, stop), *_ in meta:
            if np.count_nonzero(part := exact[start:stop]) < stop - start:
                block = data[slice(*bounds)].reshape(shape)
                noise[start:stop] = with_noise(part, block, has_vectors=has_vectors) - part
        return values + (noise if self.is_numpy else values.new_tensor(noise))

    def svd(self, data: Any, meta: Any, sizes: Any, *others: Any, **options: Any) -> Any:
        if not meta or others or options.get("fullrank_uv"):
            raise DeclinedError("other options, or no blocks")
        broadening = options.get("ad_decomp_reg", 1e-12)
        if getattr(data, "requires_grad", False):
            # Ours is relative to a block's scale. It must not exceed YASTN's, which is absolute.
            norm = float(data.detach().norm())
            broadening /= norm * norm if norm > 1 else 1
        function = partial(batched_svd_compact, broadening=broadening)
        U, S, Vh = self._factors(function, data, meta, (2, 4, 5), sizes)
        return U, self._noisy(S, data, meta, has_vectors=True), Vh

    def svdvals(self, data: Any, meta: Any, sizeS: int, **_: Any) -> Any:
        if not meta:
            raise DeclinedError("no blocks")
        (S,) = self._factors(batched_svd_vals, data, meta, (4,), [sizeS])
        return self._noisy(S, data, meta, has_vectors=False)

    def eigh(
        self, data: Any, meta: Any = None, sizes: Any = (1, 1), *others: Any, **options: Any
    ) -> Any:
        if not meta or others or options:  # One dense matrix, or an order of YASTN's own.
            raise DeclinedError("other options, or no blocks")
        return self._factors(partial(batched_eigh_full, UPLO="L"), data, meta, (4, 2), sizes)

    def qr(self, data: Any, meta: Any, sizes: Any) -> Any:
        if not meta:
            raise DeclinedError("no blocks")
        return self._factors(batched_qr_compact, data, meta, (2, 4), sizes)
