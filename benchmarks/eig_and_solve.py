"""Time eig and solve on lists of Gaussian blocks, against the fastest peer in its best arrangement.

A system has as many right-hand sides as `COLUMNS` says. Every result is checked by its residual.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import machine, markdown, options, peers, timing, workloads
from benchmarks.checks import WrongResultError
from benchmarks.workloads import Array, Batch, Workload

LISTS = [
    Batch(count, smallest, largest, dtype)
    for dtype in ("float64", "complex128")
    for count, smallest, largest in [
        (2000, 2, 2),
        (2000, 4, 4),
        (2000, 2, 8),
        (500, 16, 16),
        (500, 8, 32),
        (200, 2, 64),
        (40, 64, 64),
    ]
]
# For each column of the table: the function, and from a side to the number of right-hand sides.
COLUMNS: dict[str, tuple[str, Callable[[int], int]]] = {
    "eig_full": ("eig_full", lambda n: 0),
    "eig_vals": ("eig_vals", lambda n: 0),
    "solve, n×1": ("solve", lambda n: 1),
    "solve, n×n": ("solve", lambda n: n),
}


def draw(batch: Batch, columns: Callable[[int], int]) -> list[Array]:
    """Each block is A with any B to its right, so that a peer's arrangement keeps them together."""
    rng = np.random.default_rng(0)
    sides = rng.integers(batch.smallest, batch.largest, batch.count, endpoint=True).tolist()
    return [workloads.gaussian(rng, (n, n + columns(n)), batch.dtype) for n in sides]


def _operands(piece: Any) -> tuple[Any, Any]:
    side = piece.shape[-2]
    return piece[..., :side] * 1, piece[..., side:] * 1


def check(function: str, piece: Any, result: Any) -> None:
    """The result for a matrix or a stack."""
    A, B = map(np.asarray, _operands(piece))
    if function == "solve":
        residual = (A @ np.asarray(result) - B) / np.abs(np.asarray(result)).max()
    elif function == "eig_full":
        D, V = map(np.asarray, result)
        residual = A @ V - V * D[..., None, :]
    else:
        residual = (np.asarray(result) ** 2).sum(-1) - np.trace(A @ A, axis1=-2, axis2=-1)
    if not np.abs(residual).max() < 1e-10:
        raise WrongResultError(f"{function} has a residual of {np.abs(residual).max():.1e}")


def rivals_for(function: str, blocks: list[Array], threads: int) -> dict[str, timing.Contender]:
    found = {}
    workload = Workload(function, blocks, {})
    for name, peer in peers.arrange(
        "qr_compact" if function == "solve" else function, workload, threads
    ).items():
        pieces = [piece for share in peer.shares for piece in share]
        if function == "solve":
            shares = [list(map(_operands, share)) for share in peer.shares]
            peer = dataclasses.replace(peer, operation=function, shares=shares)
        check(function, pieces[-1], peer.run()[-1])
        found[name] = peer.contender()
    if importlib.util.find_spec("jax") and len(workloads.by_shape(blocks)) == 1:
        found["jax"] = _in_jax(function, np.stack(blocks))
    return found


def _in_jax(function: str, stack: Array) -> timing.Contender:
    import jax

    jax.config.update("jax_enable_x64", True)
    name = {"eig_full": "eig", "eig_vals": "eigvals", "solve": "solve"}[function]
    routine = jax.jit(getattr(jax.numpy.linalg, name))
    given = jax.device_put(_operands(stack) if function == "solve" else (stack,))
    check(function, stack, routine(*given))
    return timing.Contender(lambda: jax.block_until_ready(routine(*given)))


def speedup(function: str, blocks: list[Array], threads: int, effort: timing.Effort) -> float:
    inputs = (
        map(list, zip(*map(_operands, blocks), strict=True)) if function == "solve" else [blocks]
    )
    ours = functools.partial(getattr(bl, f"batched_{function}"), *inputs, threads=threads)
    results = zip(*ours(), strict=True) if function == "eig_full" else ours()
    for block, result in zip(blocks, results, strict=True):
        check(function, block, result)
    rivals = rivals_for(function, blocks, threads)
    times = timing.race({"ours": timing.Contender(ours), **rivals}, effort, rivals)
    return min(times[name] for name in rivals) / times["ours"]


def report(threads: int, effort: timing.Effort, lists: Sequence[Batch] = LISTS) -> str:
    figures = [
        [
            speedup(function, draw(batch, columns), threads, effort)
            for function, columns in COLUMNS.values()
        ]
        for batch in lists
    ]
    rows = [
        [batch.description, *map(markdown.ratio, row)]
        for batch, row in zip(lists, figures, strict=True)
    ]
    rows.append(["geometric mean", *map(markdown.mean_ratio, zip(*figures, strict=True))])
    return markdown.table(["Input", *COLUMNS], rows)


if __name__ == "__main__":
    chosen = options.parser("eig_and_solve", __doc__).parse_args()
    print(report(chosen.threads, chosen.effort))
    print(f"\n- Processor: {machine.describe(chosen.threads)['Processor']}")
