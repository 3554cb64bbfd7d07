"""Batches that are spread over the workers of a Dask cluster.

A call takes three rounds. The workers describe the futures that they hold. Each then factors one
batch and sends back its spectra, on which the client decides the cut. Last, each block's factors
are cut out of their batch, where it lies. Every task prefers a worker but may run on any, so that
Dask can recompute what dies with one.
"""

from typing import Any, Unpack

try:
    from distributed import Client
except ModuleNotFoundError as absent:
    absent.add_note("Run `pip install 'batched-linalg[distributed]'`.")
    raise

from .. import eigh, svd
from .._arrays.numpy import NUMPY
from .._decision import decide
from .._keywords import triangle_number
from .._rule import Absorb, Rule, RuleKeywords, parse_rule
from .._types import OnError, Triangle
from ..eigh import TruncatedEighResult
from ..svd import SVDResult, TruncatedSVDResult
from ..truncation import truncation_ranks
from ._client import Call
from ._worker import LEFT, RIGHT, VALUES, Cut

__all__ = ["batched_eigh_trunc", "batched_svd_compact", "batched_svd_trunc"]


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
    call = Call(client, svd.batched_svd_compact, blocks, driver, fix_gauge, threads, on_error)
    call.factor()
    return SVDResult._make(call.hand_out(factor) for factor in (LEFT, VALUES, RIGHT))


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
    **rule: Unpack[RuleKeywords],
) -> TruncatedSVDResult[Any]:
    """`batched_linalg.batched_svd_trunc` on a cluster, as in this module's `batched_svd_compact`.

    One cut covers the blocks of all workers. `error` is a number, or a dict of them by group.
    """
    call = Call(client, svd.batched_svd_compact, blocks, driver, fix_gauge, threads, on_error)
    parsed = parse_rule(call.container, rule, absorb, normalize)
    spectra = call.factor()
    ranks, error = _decide(call, spectra, parsed)
    norms = _kept_norms(spectra, ranks, parsed) if normalize else [1.0] * len(ranks)
    left, right = {None: (0, 0), "left": (1, 0), "right": (0, 1), "both": (0.5, 0.5)}[absorb]
    U, S, Vh = (
        call.hand_out(factor, [Cut(*cut, power) for cut in zip(ranks, norms, strict=True)])
        for factor, power in ((LEFT, left), (VALUES, 0), (RIGHT, right))
    )
    return TruncatedSVDResult(U, S, Vh, error)


def batched_eigh_trunc(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
    **rule: Unpack[RuleKeywords],
) -> TruncatedEighResult[Any]:
    """`batched_linalg.batched_eigh_trunc` on a cluster, as in this module's `batched_svd_trunc`."""
    call = Call(client, eigh.batched_eigh_trunc, blocks, driver, fix_gauge, threads, on_error)
    parsed = parse_rule(call.container, rule)
    triangle_number(UPLO)
    spectra = call.factor(parsed.groups or [0] * call.container.count, UPLO=UPLO)
    ranks, error = _decide(call, spectra, parsed)
    cuts = list(map(Cut, ranks))
    return TruncatedEighResult(call.hand_out(VALUES, cuts), call.hand_out(LEFT, cuts), error)


def _decide(call: Call, spectra: list[Any], rule: Rule) -> tuple[list[int], Any]:
    ranks, errors = decide(rule, call.container, NUMPY, spectra, call.gives_nan)
    return ranks, rule.public_error(errors)


def _kept_norms(spectra: list[Any], ranks: list[int], rule: Rule) -> list[float]:
    """What `normalize` divides each block by: the error of dropping all that its group keeps."""
    kept = [values[:rank] for values, rank in zip(spectra, ranks, strict=True)]
    groups = rule.groups or [0] * len(kept)
    norms = truncation_ranks(kept, maxrank=0, weights=rule.weights or None, groups=groups).error
    return [norms[group] or 1.0 for group in groups]
