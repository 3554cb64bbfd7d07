"""`batched_matmul` against a loop of `numpy.matmul` on one thread, by kind of shape."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import markdown, options, peers, timing

Shape = tuple[int, int, int]  # m, k and n of an m×k matrix times a k×n one


def _rotations(m: int, k: int, n: int) -> list[Shape]:
    return [(m, k, n), (n, m, k), (k, n, m)]


KINDS: dict[str, list[Shape]] = {
    "Small squares": [(side, side, side) for side in (5, 19, 50)],
    "Squares from 100 to 400": [(side, side, side) for side in (100, 150, 250, 400)],
    "Large squares": [(700, 700, 700), (1024, 1024, 1024)],
    "Powers of two": [(64, 64, 64), (128, 128, 128), (256, 256, 256), *_rotations(32, 512, 512)],
    "One long side": [*_rotations(40, 40, 20000), *_rotations(3, 3, 20000)],
    "One short side": [*_rotations(4, 1000, 1000), *_rotations(30, 700, 700)],
    "Matrix and vector": [(60, 60, 1), (1000, 1000, 1), (20000, 5, 1), (5, 20000, 1)],
    "Vector and matrix": [(1, 60, 60), (1, 1000, 1000), (1, 5, 20000), (1, 20000, 5)],
    "Dot products": [(1, 300, 1), (1, 20000, 1)],
    "Outer products": [(500, 1, 500), (20000, 1, 1), (1, 1, 20000)],
}
DTYPES = {"Real": ("float32", "float64"), "Complex": ("complex64", "complex128")}

# A batch ends at whichever comes first. Each takes about a millisecond.
_BATCH_MULTIPLICATIONS, _BATCH_ENTRIES, _BATCH_BLOCKS = 50_000_000, 8_000_000, 2000


def _blocks(rng: np.random.Generator, shape: tuple[int, ...], dtype: str, order: str) -> list[Any]:
    stack = rng.random(shape).astype(dtype)
    if stack.dtype.kind == "c":
        stack.imag = stack.real[:, ::-1]
    return list(stack if order == "C" else stack.swapaxes(1, 2).copy().swapaxes(1, 2))


def speedup(shape: Shape, dtype: str, orders: Sequence[str], effort: timing.Effort) -> float:
    """The loop's time over ours, with the two factors in these `orders`."""
    (m, k, n), rng = shape, np.random.default_rng(0)
    fitting = min(_BATCH_MULTIPLICATIONS / (m * k * n), _BATCH_ENTRIES / (m * k + k * n + m * n))
    count = min(math.ceil(fitting), _BATCH_BLOCKS)
    A = _blocks(rng, (count, m, k), dtype, orders[0])
    B = _blocks(rng, (count, k, n), dtype, orders[1])
    C = list(np.zeros((count, m, n), dtype))

    def ours() -> None:
        bl.batched_matmul(A, B, out=C, threads=1)

    def loop() -> None:
        for a, b, c in zip(A, B, C, strict=True):
            np.matmul(a, b, out=c)

    ours()
    np.testing.assert_allclose(C[-1], A[-1] @ B[-1], rtol=1e-3)
    calls = {"ours": ours, "loop": loop}
    contenders = {
        name: timing.Contender(call, may_leave_threads_spinning=False)
        for name, call in calls.items()
    }
    times = timing.race(contenders, effort)
    return times["loop"] / times["ours"]


def speedups(
    shapes: Sequence[Shape], dtypes: Sequence[str], effort: timing.Effort
) -> Iterator[float]:
    for shape, dtype in itertools.product(shapes, dtypes):
        # A vector lies the same in both orders.
        choices = ["C" if 1 in sides else "CF" for sides in (shape[:2], shape[1:])]
        for orders in itertools.product(*choices):
            yield speedup(shape, dtype, orders, effort)


def report(effort: timing.Effort, kinds: Mapping[str, Sequence[Shape]] = KINDS) -> str:
    rows = []
    with peers.blas_threads(1):
        for kind, shapes in kinds.items():
            rows.append([kind])
            for dtypes in DTYPES.values():
                ratios = list(speedups(shapes, dtypes, effort))
                rows[-1] += map(markdown.ratio, (statistics.geometric_mean(ratios), min(ratios)))
    titles = [f"{name}: {figure}" for name in DTYPES for figure in ("geometric mean", "worst")]
    return markdown.table(["Shapes", *titles], rows)


if __name__ == "__main__":
    print(report(options.parser("matmul_shapes", __doc__).parse_args().effort))
