"""Time forward plus backward of the SVD against a loop of torch.linalg.svd with its backward.

The loss is linear in each block's U diag(S) Vh. Its cotangents are computed off the clock, for both
sides. For a truncation the loop is told the ranks, and it runs with one thread and with all.
"""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import batched_linalg as bl
import torch
from torch import Tensor

from benchmarks import machine, markdown, options, peers, timing, workloads

Forward = Callable[[], Sequence[Sequence[Tensor]]]
Step = Callable[[], Sequence[Tensor | None]]

# Gradients are compared where the gaps between values, relative to the largest, exceed this.
_CLEAR_GAP = 1e-6


def looped_svd(blocks: Sequence[Tensor], ranks: Sequence[int] | None) -> list[tuple[Tensor, ...]]:
    factors = [torch.linalg.svd(block, full_matrices=False) for block in blocks]
    if ranks is None:
        return list(zip(*factors, strict=True))
    pairs = zip(factors, ranks, strict=True)
    return list(zip(*((U[:, :r], S[:r], Vh[:r]) for (U, S, Vh), r in pairs if r), strict=True))


class _Loss(torch.autograd.Function):
    """Stands for a scalar loss with known cotangents, and costs next to nothing."""

    @staticmethod
    def forward(ctx: Any, cotangents: Sequence[Tensor], *_: Tensor) -> Tensor:
        ctx.cotangents = cotangents
        return torch.zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.cotangents


def with_backward(forward: Forward, blocks: Sequence[Tensor]) -> Step:
    def outputs() -> list[Tensor]:
        return [tensor for factor in forward() for tensor in factor]

    U, S, Vh = forward()
    loss = torch.zeros((), dtype=torch.float64)
    for u, s, vh in zip(U, S, Vh, strict=True):
        product = (u * s) @ vh
        weights = torch.arange(product.numel()).view(product.shape).double().sin()
        loss = loss + (product * weights).sum().real
    cotangents = torch.autograd.grad(loss, [*U, *S, *Vh])
    return lambda: torch.autograd.grad(
        _Loss.apply(cotangents, *outputs()), blocks, allow_unused=True
    )


def check(blocks: Sequence[Tensor], ours: Step, theirs: Step) -> None:
    """Ours are finite, and equal to torch's wherever those are well conditioned."""
    compared = 0
    for block, gradient, expected in zip(blocks, ours(), theirs(), strict=True):
        gradient = torch.zeros_like(block) if gradient is None else gradient
        if not gradient.isfinite().all():
            raise AssertionError("a gradient is not finite")
        values = torch.nn.functional.pad(torch.linalg.svdvals(block.detach()), (0, 1))
        if expected is not None and (-values.diff() > _CLEAR_GAP * values[0]).all():
            torch.testing.assert_close(gradient, expected, rtol=1e-6, atol=1e-6)
            compared += 1
    if not compared:
        print("(no block is conditioned well enough to compare with torch's gradient)")


def measure(
    workload: workloads.Workload, truncated: bool, threads: int, effort: timing.Effort
) -> tuple[float, float]:
    """Our time and the loop's."""
    blocks = [torch.tensor(block, requires_grad=True) for block in workload.blocks]
    function, rule = (
        (bl.batched_svd_trunc, workload.rule) if truncated else (bl.batched_svd_compact, {})
    )

    def batched() -> Sequence[Sequence[Tensor]]:
        return function(blocks, threads=threads, **rule)[:3]

    ranks = list(map(len, batched()[1])) if truncated else None
    ours = with_backward(batched, blocks)
    theirs = with_backward(functools.partial(looped_svd, blocks, ranks), blocks)
    check(blocks, ours, theirs)
    loops = {
        f"loop on {count}": timing.Contender(theirs, functools.partial(peers.blas_threads, count))
        for count in {1, threads}
    }
    contender = timing.Contender(ours, functools.partial(peers.blas_threads, threads))
    times = timing.race({"ours": contender, **loops}, effort, rivals=loops)
    return times["ours"], min(times[name] for name in loops)


def report(names: Sequence[str], threads: int, effort: timing.Effort, data: Path | None) -> str:
    rows = []
    for name in names:
        workload, row = workloads.load(name, data), [name]
        for truncated in (False, True):
            ours, theirs = measure(workload, truncated, threads, effort)
            row += [markdown.duration(ours), markdown.ratio(theirs / ours)]
        rows.append(row)
    return markdown.table(["List", "`svd_compact`", "Speed-up", "`svd_trunc`", "Speed-up"], rows)


def main() -> None:
    parser = options.parser("gradients", __doc__)
    parser.add_argument("--list", nargs="+", default=["*"], metavar="PATTERN", dest="patterns")
    arguments = parser.parse_args()
    names = [
        name
        for name in workloads.SVD_LISTS
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns)
    ]
    if not names:
        parser.error(f"no list matches; choose from {', '.join(workloads.SVD_LISTS)}")
    print(report(names, arguments.threads, arguments.effort, arguments.data))
    print()
    for topic, fact in machine.describe(arguments.threads).items():
        print(f"- {topic}: {fact}")


if __name__ == "__main__":
    main()
