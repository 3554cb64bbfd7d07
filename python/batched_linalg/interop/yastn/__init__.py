"""YASTN's contractions, copies and factorizations, and whole steps of its algorithms."""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import ModuleType

from ..cache import reserve
from ..hooks import Hook, Report, once_imported, standing_in
from . import _backend, _bookkeeping, _contractions, _ctmrg_hooks, _mps

__all__ = ["backend", "enabled"]

# A table takes about as much as YASTN's plan of that step, of which its caches hold thousands.
_CACHE_BYTES = 1 << 30
_FOR_GOOD = ExitStack()


@contextmanager
def enabled(
    backend: str | ModuleType | None = None, *, threads: int | None = None
) -> Iterator[Report]:
    """Within this context, YASTN multiplies, copies and factors all blocks in one call.

    That holds for every tensor on its NumPy or torch back end, whenever it was made, and in all
    threads of the process. We also take over whole networks, and steps of CTMRG, DMRG and TDVP.

    Args:
        backend: The one back end to serve instead, as `backend()` takes it.
    """
    reserve(_CACHE_BYTES)
    first, report = _module_for("np" if backend is None else backend), Report()
    yastn, served = _package_of(first), dict[str, ModuleType]()
    with ExitStack() as stack:

        def serve(module: ModuleType) -> None:
            served[module.BACKEND_ID] = module
            stack.enter_context(standing_in(_backend.hooks(yastn, module), report, threads))

        def take_over(hooks: Callable[..., list[Hook]], module: ModuleType) -> None:
            stack.enter_context(standing_in(hooks(yastn, module, served), report, threads))

        serve(first)
        take_over(_contractions.hooks, yastn)
        take_over(_bookkeeping.hooks, yastn)
        for name, hooks in (("tn.mps", _mps.hooks), ("tn.fpeps", _ctmrg_hooks.hooks)):
            stack.enter_context(
                once_imported(f"{yastn.__name__}.{name}", partial(take_over, hooks))
            )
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
    """
    reserve(_CACHE_BYTES)
    return _extended(_module_for(base), threads)


def _module_for(base: str | ModuleType) -> ModuleType:
    if base in ("np", "torch"):
        base = importlib.import_module(f"yastn.backend.backend_{base}")
    if not isinstance(base, ModuleType) or not hasattr(base, "BACKEND_ID"):
        raise ValueError(f"expected 'np' or 'torch', or a back end of YASTN's, not {base!r}")
    return base


def _package_of(module: ModuleType) -> ModuleType:
    return sys.modules[module.__name__.rpartition(".backend.")[0] or "yastn"]


@cache  # YASTN compares configurations, and keys its caches by them.
def _extended(base: ModuleType, threads: int | None) -> ModuleType:
    module = ModuleType(f"{__name__}.backend_{base.BACKEND_ID}", base.__doc__)
    vars(module).update({name: item for name, item in vars(base).items() if name[:2] != "__"})
    _FOR_GOOD.enter_context(
        standing_in(_backend.hooks(_package_of(base), module), Report(), threads)
    )
    return module
