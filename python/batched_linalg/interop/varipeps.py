"""variPEPS's SVDs and their derivatives, inside its compiled programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .hooks import Hook, Report, standing_in

__all__ = ["enabled"]


@contextmanager
def enabled(*, threads: int | None = None, broadening: float | None = None) -> Iterator[Report]:
    """Within this context variPEPS takes our SVD. It still truncates, and fixes the gauge.

    Entering and leaving clear JAX's caches of compiled programs. `broadening` stands in for
    variPEPS's own Lorentz broadening.
    """
    import jax
    import varipeps

    from ..jax import batched_svd_compact

    def giving(factors: slice) -> Any:
        def svd(threads: int | None, a: Any, use_qr: bool = False) -> Any:
            return batched_svd_compact(a, threads=threads, broadening=broadening)[factors]

        return svd

    def trial() -> Any:
        matrix = jax.numpy.array([[3.0, 1, 4], [1, 5, 9], [2, 6, 5]])
        factors = [varipeps.utils.svd.gauge_fixed_svd(matrix, x) for x in (None, "U", "Vh")]
        jax.clear_caches()  # or the next run would not call the hooks
        return factors

    parts = {"svd_wrapper": slice(3), "svd_only_u": slice(2), "svd_only_vt": slice(1, 3)}
    hooks = [
        Hook("SVD, as traced", varipeps.utils.svd, name, giving(part), trial)
        for name, part in parts.items()
    ]
    try:
        with standing_in(hooks, Report(), threads) as report:
            jax.clear_caches()
            _ = report.lost  # tries the hooks now, since their first call comes from a trace
            yield report
    finally:
        jax.clear_caches()
