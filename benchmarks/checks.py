"""Judge a benchmark's results by the accuracy contract, so that no wrong answer wins a race.

Residuals are in units of p ε, where p is a block's longer side. Everything that takes a block
also takes a stack of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.workloads import Array, Workload, singular_values

CONTRACT = 50.0

Residuals = Iterator[tuple[str, float]]


class WrongResultError(Exception):
    """A result breaks the accuracy contract."""


def check(function: str, workload: Workload, result: Any) -> dict[str, float]:
    """The worst residual of each kind in what `batched_<function>` returned for `workload`."""
    if function.endswith("_trunc"):
        residuals = _truncation(function, workload, result)
    else:
        factors = (result,) if function.endswith("_vals") else result
        if isinstance(workload.blocks, np.ndarray):
            residuals = _FACTORIZATIONS[function](workload.blocks, *factors)
        else:
            residuals = _blockwise(_FACTORIZATIONS[function], workload, factors)
    worst: dict[str, float] = {}
    for kind, size in residuals:
        if not size <= CONTRACT:
            raise WrongResultError(
                f"{function} on {workload.name}: {kind} is off by {size:.3g} p ε, "
                f"where {CONTRACT:g} are allowed"
            )
        worst[kind] = max(size, worst.get(kind, 0.0))
    return worst


def _blockwise(judge: Callable[..., Residuals], workload: Workload, factors: Any) -> Residuals:
    if any(len(factor) != len(workload.blocks) for factor in factors):
        raise WrongResultError(f"{workload.name}: the result has the wrong number of blocks")
    for block, *parts in zip(workload.blocks, *factors, strict=True):
        yield from judge(block, *parts)


def _adjoint(a: Array) -> Array:
    return a.conj().swapaxes(-1, -2)


def _norm(a: Array) -> Any:
    return abs(a).sum(axis=-2).max(axis=-1, initial=0)


def _scaled(a: Array, error: Any, scale: Any) -> float:
    limits = np.finfo(a.dtype)
    return float(np.max(error / np.maximum(scale, limits.tiny)) / (max(a.shape[-2:]) * limits.eps))


def _expect_shapes(a: Array, *expected: tuple[Any, ...]) -> None:
    for factor, *sides in expected:
        if factor.shape != (*a.shape[:-2], *sides):
            raise WrongResultError(f"input of shape {a.shape} has a factor of shape {factor.shape}")


def _orthogonality(a: Array, *isometries: Array) -> Residuals:
    for q in isometries:
        yield "orthogonality", _scaled(a, _norm(_adjoint(q) @ q - np.eye(q.shape[-1])), 1.0)


def _reconstruction(a: Array, difference: Array) -> tuple[str, float]:
    return "reconstruction", _scaled(a, _norm(difference), _norm(a))


def _values(a: Array, values: Array, truth: Array) -> tuple[str, float]:
    """Compare `values` with as many of the leading true ones."""
    error = abs(values - truth[..., : values.shape[-1]]).max(axis=-1, initial=0)
    return "spectrum", _scaled(a, error, abs(truth).max(axis=-1))


def _svd_vals(a: Array, s: Array) -> Residuals:
    _expect_shapes(a, (s, min(a.shape[-2:])))
    yield _values(a, s, singular_values(a))


def _svd_compact(a: Array, u: Array, s: Array, vh: Array) -> Residuals:
    m, n = a.shape[-2:]
    _expect_shapes(a, (u, m, min(m, n)), (vh, min(m, n), n))
    yield from _svd_vals(a, s)
    yield _reconstruction(a, a - (u * s[..., None, :]) @ vh)
    yield from _orthogonality(a, u, _adjoint(vh))


def _svd_full(a: Array, u: Array, s: Array, vh: Array) -> Residuals:
    m, n = a.shape[-2:]
    _expect_shapes(a, (u, m, m), (vh, n, n))
    yield from _svd_compact(a, u[..., : min(m, n)], s, vh[..., : min(m, n), :])
    yield from _orthogonality(a, u, _adjoint(vh))


def _eigh_vals(a: Array, d: Array) -> Residuals:
    _expect_shapes(a, (d, a.shape[-1]))
    yield _values(a, d, np.linalg.eigvalsh(a))


def _eigenpairs(a: Array, d: Array, v: Array) -> Residuals:
    _expect_shapes(a, (v, a.shape[-1], d.shape[-1]))
    yield _reconstruction(a, a @ v - v * d[..., None, :])
    yield from _orthogonality(a, v)


def _eigh_full(a: Array, d: Array, v: Array) -> Residuals:
    yield from _eigh_vals(a, d)
    yield from _eigenpairs(a, d, v)


def _qr_compact(a: Array, q: Array, r: Array) -> Residuals:
    m, n = a.shape[-2:]
    _expect_shapes(a, (q, m, min(m, n)), (r, min(m, n), n))
    yield _reconstruction(a, a - q @ r)
    yield from _orthogonality(a, q)
    yield "triangularity", _scaled(a, _norm(np.tril(r, -1)), _norm(a))


def _lq_compact(a: Array, lower: Array, q: Array) -> Residuals:
    return _qr_compact(_adjoint(a), _adjoint(q), _adjoint(lower))


_FACTORIZATIONS: dict[str, Callable[..., Residuals]] = {
    "svd_compact": _svd_compact,
    "svd_full": _svd_full,
    "svd_vals": _svd_vals,
    "eigh_full": _eigh_full,
    "eigh_vals": _eigh_vals,
    "qr_compact": _qr_compact,
    "lq_compact": _lq_compact,
}


def _singular_triplets(a: Array, u: Array, s: Array, vh: Array) -> Residuals:
    _expect_shapes(a, (u, a.shape[0], len(s)), (vh, len(s), a.shape[1]))
    yield _reconstruction(a, a @ _adjoint(vh) - u * s)
    yield from _orthogonality(a, u, _adjoint(vh))


def _truncation(function: str, workload: Workload, result: Any) -> Residuals:
    *factors, error = result
    svd = function == "svd_trunc"
    yield from _blockwise(_singular_triplets if svd else _eigenpairs, workload, factors)
    kept = [abs(values) for values in factors[1 if svd else 0]]
    spectra = [singular_values(block) for block in workload.blocks]
    yield from map(_values, workload.blocks, kept, spectra)

    labels = workload.rule.get("groups", [None] * len(kept))
    for label in set(labels):
        members = [i for i, other in enumerate(labels) if other == label]
        longest = max((workload.blocks[i] for i in members), key=lambda block: max(block.shape))
        # Close values may fall on either side of the cut, so the blocks' ranks are not compared.
        ours, truth = (
            np.sort(np.concatenate([values[i] for i in members]))[::-1]
            for values in (kept, spectra)
        )
        if len(ours) != (rank := min(workload.rule["maxrank"], len(truth))):
            raise WrongResultError(f"{workload.name}: kept {len(ours)} values instead of {rank}")
        yield _values(longest, ours, truth)
        deviation = (error if label is None else error[label]) - np.linalg.norm(truth[rank:])
        yield "discarded norm", _scaled(longest, abs(deviation), np.linalg.norm(truth))
