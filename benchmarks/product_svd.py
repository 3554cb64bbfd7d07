"""The truncated SVD of a product of four factors, against forming it first, on one thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import markdown, options, peers, timing

SIDE, KEPT = 1500, 30

SPECTRA: dict[str, Callable[[Any], Any]] = {
    "exp(−3 √i), as steep as CTMRG's": lambda i: np.exp(-3 * np.sqrt(i)),
    "exp(−0.6 √i)": lambda i: np.exp(-0.6 * np.sqrt(i)),
    "1 / (1 + i)²": lambda i: 1 / (1 + i) ** 2,
    "1 / (1 + i)": lambda i: 1 / (1 + i),
    f"1 / (1 + i / {SIDE}), flat": lambda i: 1 / (1 + i / SIDE),
}


def formed(factors: list[Any]) -> Any:
    product = functools.reduce(functools.partial(bl.batched_matmul, threads=1), factors)
    return bl.batched_svd_trunc(product, maxrank=KEPT, threads=1)


def row(name: str, bases: Any, effort: timing.Effort) -> list[str]:
    values = SPECTRA[name](np.arange(SIDE))
    factors = [[bases[i] * values**0.25 @ bases[i + 1].T] for i in range(4)]
    ours = functools.partial(bl.batched_product_svd_trunc, factors, maxrank=KEPT, threads=1)
    np.testing.assert_allclose(ours().S[0], values[:KEPT], rtol=0, atol=1e-14)
    calls = {"ours": ours, "formed": functools.partial(formed, factors)}
    times = timing.race({key: timing.Contender(call) for key, call in calls.items()}, effort)
    return [name, markdown.duration(times["ours"]), markdown.ratio(times["formed"] / times["ours"])]


def report(effort: timing.Effort) -> str:
    with peers.blas_threads(1):
        bases = np.linalg.qr(np.random.default_rng(0).normal(size=(5, SIDE, SIDE)))[0]
        rows = [row(name, bases, effort) for name in SPECTRA]
    return markdown.table(["Spectrum", "Time", "Over forming it"], rows)


if __name__ == "__main__":
    print(report(options.parser("product_svd", __doc__).parse_args().effort))
