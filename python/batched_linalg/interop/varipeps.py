"""variPEPS's SVDs and their derivatives, inside its compiled programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._hooks import Hook, Release, standing_in
from ._report import Report

__all__ = ["enabled"]

_RELEASE = Release("variPEPS", "1.5", "run `pip install 'varipeps==1.5.*'`")


@contextmanager
def enabled(*, threads: int | None = None, broadening: float | None = None) -> Iterator[Report]:
    """Within this context variPEPS takes our SVD. It still truncates, and fixes the gauge.

    Entering and leaving clear JAX's caches of compiled programs. `broadening` stands in for
    variPEPS's own Lorentz broadening.

    Raises:
        SetupError: This version of variPEPS is unknown to the adapter.
    """
    import jax
    import varipeps

    from ..jax import batched_svd_compact

    _RELEASE.check_version(varipeps.__version__)

    def giving(factors: slice) -> Any:
        def svd(threads: int, a: Any, use_qr: bool = False) -> Any:
            return batched_svd_compact(a, threads=threads, broadening=broadening)[factors]

        return svd

    parts = {"svd_wrapper": slice(3), "svd_only_u": slice(2), "svd_only_vt": slice(1, 3)}
    hooks = [
        Hook("SVD, as traced", varipeps.utils.svd, name, giving(part))
        for name, part in parts.items()
    ]
    try:
        with standing_in(_RELEASE, hooks, threads, report := Report()):
            jax.clear_caches()
            yield report
    finally:
        jax.clear_caches()
