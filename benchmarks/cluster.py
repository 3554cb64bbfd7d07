"""From what size a batch gains from Dask: workers of one thread each, against one such process."""

from __future__ import annotations

import functools
from typing import Any

import batched_linalg as bl
import batched_linalg.distributed as remote
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks import machine, markdown, timing

BATCHES = ((32, 50), (32, 200), (32, 400), (32, 700))  # count, side


def _on_cluster(client: Client, blocks: list[Any], maxrank: int) -> float:
    U, S, Vh, error = remote.batched_svd_trunc(blocks, client=client, maxrank=maxrank)
    wait([*U, *S, *Vh])
    return float(error)


def _row(client: Client, count: int, side: int) -> list[str]:
    blocks = list(np.random.default_rng(0).standard_normal((count, side, side)))
    maxrank = count * side // 4
    local = functools.partial(bl.batched_svd_trunc, blocks, maxrank=maxrank, threads=1)
    spread = functools.partial(_on_cluster, client, client.scatter(blocks), maxrank)
    np.testing.assert_allclose(spread(), local().error, rtol=1e-12)
    contenders = {"local": timing.Contender(local), "spread": timing.Contender(spread)}
    times = timing.race(contenders, timing.QUICK)
    gain = markdown.ratio(times["local"] / times["spread"])
    return [f"{count} of {side}×{side}", *map(markdown.duration, times.values()), gain]


def report(workers: int) -> str:
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        rows = [_row(client, count, side) for count, side in BATCHES]
    return markdown.table(["Blocks", "One process", f"{workers} workers", "Gain"], rows)


if __name__ == "__main__":
    print(report(machine.usable_cores()))
