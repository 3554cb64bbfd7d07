"""Time the SVD under jax.jit, against our plain call and against JAX's own SVD.

JAX's runs on blocks that were stacked by shape beforehand, and as a loop. The gradient is a vjp
with given cotangents of all three factors. Most of the run is spent compiling the peers.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import markdown, optional_peers, options, peers, timing, workloads

# A longer loop takes too long to compile.
_LONGEST_LOOP = 100


def own_svd(arrays: Sequence[Any]) -> Any:
    svd = partial(jnp.linalg.svd, full_matrices=False)
    results = optional_peers.in_turn(svd, arrays) if arrays[0].ndim > 2 else map(svd, arrays)
    return tuple(zip(*results, strict=True))


def compiled(svd: Callable[[Any], Any], blocks: Any, pulls: bool) -> tuple[Any, float]:
    """A call that waits for its result, and the seconds that it took to compile."""
    blocks, factors = (
        jax.device_put(blocks),
        jax.eval_shape(lambda given: tuple(svd(given)), blocks),
    )
    cotangents = jax.tree.map(
        lambda factor: jax.device_put(np.ones(factor.shape, factor.dtype)), factors
    )

    def with_gradient(blocks: Any, cotangents: Any) -> Any:
        factors, pull_back = jax.vjp(lambda given: tuple(svd(given)), blocks)
        return factors[1], pull_back(cotangents)

    arguments, start = (blocks, cotangents) if pulls else (blocks,), time.perf_counter()
    function = jax.jit(with_gradient if pulls else lambda given: svd(given))
    jax.block_until_ready(result := function(*arguments))
    seconds = time.perf_counter() - start
    squares = [
        sum(float(np.square(np.abs(leaf)).sum()) for leaf in jax.tree.leaves(tree))
        for tree in (result[0 if pulls else 1], blocks)
    ]
    np.testing.assert_allclose(*squares, rtol=1e-12)
    return (lambda: jax.block_until_ready(function(*arguments))), seconds


def measure(
    blocks: Sequence[Any], pulls: bool, threads: int, effort: timing.Effort
) -> tuple[dict[str, float], float]:
    """The time of each contender, and that of compiling ours on a `Packed`."""
    by_shape, packed = workloads.by_shape(blocks), bl.pack(blocks)
    forms = {"stacked": [np.stack(alike) for alike in by_shape.values()]}
    if len(by_shape) < len(blocks) <= _LONGEST_LOOP:
        forms["loop"] = list(blocks)
    rivals = {
        f"{form} on {count}": timing.Contender(call, partial(peers.blas_threads, count))
        for form, arrays in forms.items()
        for call in [compiled(own_svd, arrays, pulls)[0]]
        for count in {1, threads}
    }
    svd = partial(bj.batched_svd_compact, threads=threads)
    on_packed, seconds = compiled(svd, packed, pulls)
    ours = {"packed": on_packed, "list": compiled(svd, list(blocks), pulls)[0]}
    ours["plain"] = partial(bl.batched_svd_compact, packed, threads=threads)
    contenders = {name: timing.Contender(call) for name, call in ours.items()}
    times = timing.race(contenders | rivals, effort, rivals)
    return times | {"peer": min(times[name] for name in rivals)}, seconds


def report(names: Sequence[str], threads: int, effort: timing.Effort, data: Path | None) -> str:
    jax.config.update("jax_enable_x64", True)
    rows, columns = [], []
    for name in names:
        blocks = workloads.load(name, data).blocks
        (forth, _), (back, seconds) = (measure(blocks, x, threads, effort) for x in (False, True))
        ratios = [
            times["peer"] / times[form] for times in (forth, back) for form in ("packed", "list")
        ]
        columns.append([forth["packed"] / forth["plain"], *ratios])
        rows.append([name, *map(markdown.ratio, columns[-1]), markdown.duration(seconds)])
    means = np.exp(np.log(columns).mean(0))
    rows.append(["geometric mean", *map(markdown.ratio, means), ""])
    header = ["List", "Time over plain", "`Packed`", "List", "`Packed`, grad", "List, grad"]
    return markdown.table([*header, "Compiling"], rows)


def main() -> None:
    parser = options.parser("in_jax", __doc__)
    lists = workloads.SVD_LISTS
    parser.add_argument("--list", nargs="+", default=lists, choices=lists, dest="names")
    chosen = parser.parse_args()
    print(report(chosen.names, chosen.threads, chosen.effort, chosen.data))


if __name__ == "__main__":
    main()
