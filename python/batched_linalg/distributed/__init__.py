"""Batches that are spread over the workers of a Dask cluster.

A call takes three rounds. The workers describe the futures that they hold. Each then factors one
batch and sends back its spectra, on which the client decides the cut. Last, each batch is cut where
it lies, and its blocks are handed out. Every task prefers a worker but may run on any, so that
Dask can recompute what dies with one.
"""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

try:
    from distributed import Client
except ModuleNotFoundError as absent:
    absent.add_note("Run `pip install 'batched-linalg[distributed]'`.")
    raise

from .. import polar, qr
from .._base.signatures import Absorb, OnError, Rule, Triangle
from .._call.bind import Blockwise
from ..eigh import EIGH_TRUNC, TruncatedEighResult
from ..svd import SVD_COMPACT, SVD_TRUNC, SVDResult, TruncatedSVDResult
from ._client import on_cluster

__all__ = [
    "batched_eigh_trunc",
    "batched_left_polar",
    "batched_lq_compact",
    "batched_lq_full",
    "batched_qr_compact",
    "batched_qr_full",
    "batched_right_polar",
    "batched_svd_compact",
    "batched_svd_trunc",
]

_Result = TypeVar("_Result")


def batched_svd_compact(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    on_error: OnError = "raise",
) -> SVDResult[Any]:
    """`batched_linalg.batched_svd_compact` on a cluster. Each factor is a future.

    Args:
        blocks: A list or mapping of futures, of arrays, or of both. A future is factored where it
            lies; arrays go to the workers with the least to do.
        threads: Threads per worker; by default, as many as Dask gave it.
    """
    keywords = {"driver": driver, "fix_gauge": fix_gauge, "on_error": on_error}
    return on_cluster(client, SVD_COMPACT, blocks, threads, keywords)


def batched_svd_trunc(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    on_error: OnError = "raise",
    absorb: Absorb = None,
    normalize: bool = False,
    padded: bool = False,
    **rule: Unpack[Rule],
) -> TruncatedSVDResult[Any]:
    """`batched_linalg.batched_svd_trunc` on a cluster, as in this module's `batched_svd_compact`.

    One cut covers the blocks of all workers. `error` is a number, or a dict of them by group.
    """
    keywords = {
        "driver": driver,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
        "absorb": absorb,
        "normalize": normalize,
        "padded": padded,
    }
    return on_cluster(client, SVD_TRUNC, blocks, threads, keywords | rule)


def batched_eigh_trunc(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
    padded: bool = False,
    **rule: Unpack[Rule],
) -> TruncatedEighResult[Any]:
    """`batched_linalg.batched_eigh_trunc` on a cluster, as in this module's `batched_svd_trunc`."""
    keywords = {
        "driver": driver,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
        "UPLO": UPLO,
        "padded": padded,
    }
    return on_cluster(client, EIGH_TRUNC, blocks, threads, keywords | rule)


def _function_for(operation: Blockwise[_Result]) -> Callable[..., _Result]:
    """The function for an operation that has no keywords of its own."""

    def function(
        blocks: Any,
        *,
        client: Client,
        driver: str = "auto",
        threads: int | None = None,
        on_error: OnError = "raise",
    ) -> _Result:
        return on_cluster(
            client, operation, blocks, threads, {"driver": driver, "on_error": on_error}
        )

    name = function.__name__ = function.__qualname__ = f"batched_{operation.name}"
    function.__doc__ = f"`batched_linalg.{name}` on a cluster, as in `batched_svd_compact` here."
    return function


batched_qr_compact, batched_qr_full = _function_for(qr.QR_COMPACT), _function_for(qr.QR_FULL)
batched_lq_compact, batched_lq_full = _function_for(qr.LQ_COMPACT), _function_for(qr.LQ_FULL)
batched_left_polar = _function_for(polar.LEFT_POLAR)
batched_right_polar = _function_for(polar.RIGHT_POLAR)
