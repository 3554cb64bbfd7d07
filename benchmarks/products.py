"""Products and copies on one thread, and what `Packed` saves in a factorization."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import batched_linalg as bl
import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from benchmarks import gradients, markdown, options, peers, timing, workloads

Call = Callable[[], Any]


def products(table: Any, rng: np.random.Generator) -> tuple[Call, Call]:
    """Our call and a NumPy loop over ready-made views. Both return the flat result."""
    A, B, C = workloads.product_operands(table, rng)
    theirs = C.with_data(C.data.copy())
    views = list(zip(A, B, theirs, strict=True))

    def loop() -> Any:
        for a, b, c in views:
            np.dot(a, b, out=c)
        return theirs.data

    return lambda: bl.batched_matmul(A, B, out=C, threads=1).data, loop


def copies(table: Any, rng: np.random.Generator) -> tuple[Call, Call]:
    """The same for moves. Only our call also zeroes what no move reaches."""
    shapes, *strides = np.split(table[:, 2:], 3, axis=1)
    moves, source, size = workloads.copy_operands(table, rng)
    ours, theirs = np.zeros(size), np.zeros(size)
    views = [
        [as_strided(flat[row[i] :], shape, 8 * steps[i]) for i, flat in enumerate((source, theirs))]
        for row, shape, *steps in zip(table, shapes, *strides, strict=True)
    ]

    def loop() -> Any:
        for piece, target in views:
            target[...] = piece
        return theirs

    return partial(bl.batched_copy, source, moves, out=ours, threads=1), loop


def _race(ours: Call, theirs: Call, effort: timing.Effort) -> tuple[float, float]:
    contenders = {"ours": ours, "theirs": theirs}
    times = timing.race({name: timing.Contender(call) for name, call in contenders.items()}, effort)
    return times["ours"], times["theirs"]


def recorded(kind: str, effort: timing.Effort) -> tuple[float, float]:
    """Our time and the loop's, summed over the recorded calls of this kind. Each races alone."""
    prepare = {"product": products, "copy": copies}[kind]
    totals = np.zeros(2)
    for table in workloads.recorded_tables(kind):
        ours, theirs = prepare(table, np.random.default_rng(0))
        np.testing.assert_allclose(ours(), theirs(), rtol=0, atol=1e-11)
        totals += _race(ours, theirs, effort)
    return totals[0], totals[1]


def share_of_peak(smallest: int, largest: int, effort: timing.Effort) -> tuple[float, float]:
    """Our time, and our rate over that of a large product in BLAS, which stands for the peak."""
    rng, count = np.random.default_rng(0), 2**22 // (smallest + largest) ** 2 // 8
    m, k, n = rng.integers(smallest, largest + 1, (3, count))
    offsets = [sizes.cumsum() - sizes for sizes in (m * k, k * n, m * n)]
    ours, loop = products(np.column_stack([*offsets, m, k, n]), rng)
    np.testing.assert_allclose(ours(), loop(), rtol=0, atol=1e-11)
    large, result = rng.normal(size=(2, 1024, 1024))
    seconds, reference = _race(ours, partial(np.dot, large, large.T.copy(), out=result), effort)
    return seconds, (m * k * n).sum() / seconds / (math.pow(1024, 3) / reference)


def packed_svd(threads: int, effort: timing.Effort, data: Path | None) -> list[tuple[float, float]]:
    """The unit-cell list as `Packed` and as a list: forward, and then forward and backward."""
    blocks = workloads.load("ctmrg_unitcell_u1u1", data).blocks
    svd, packed = partial(bl.batched_svd_compact, threads=threads), bl.pack(blocks)
    tensors = [torch.tensor(block, requires_grad=True) for block in blocks]
    flat = packed.with_data(torch.tensor(packed.data, requires_grad=True))
    U, S, Vh = svd(flat)
    loss = sum(((u * s) @ vh).sin().sum() for u, s, vh in zip(U, S, Vh, strict=True))
    cotangents = torch.autograd.grad(loss, [U.data, S.data, Vh.data])

    def step() -> Any:
        return torch.autograd.grad([factor.data for factor in svd(flat)], flat.data, cotangents)

    return [
        _race(partial(svd, packed), partial(svd, blocks), effort),
        _race(step, gradients.with_backward(partial(svd, tensors), tensors), effort),
    ]


def report(threads: int, effort: timing.Effort, data: Path | None) -> str:
    rows = []

    def add(work: str, against: str, ours: float, theirs: float) -> None:
        rows.append([work, markdown.duration(ours), against, markdown.ratio(theirs / ours)])

    with peers.blas_threads(1):
        for kind in ("product", "copy"):
            add(f"48 recorded {kind} calls", "a NumPy loop over views", *recorded(kind, effort))
        for sides in ((2, 16), (8, 64)):
            seconds, share = share_of_peak(*sides, effort)
            work = "Products with sides {} to {}".format(*sides)
            rows.append([work, markdown.duration(seconds), "one core's peak", f"{share:.0%}"])
    names = ("The unit-cell SVDs as `Packed`", "The same, forward and backward")
    for name, times in zip(names, packed_svd(threads, effort, data), strict=True):
        add(name, "a list", *times)
    return markdown.table(["Work", "Time", "Against", "Figure"], rows)


if __name__ == "__main__":
    chosen = options.parser("products", __doc__).parse_args()
    print(report(chosen.threads, chosen.effort, chosen.data))
