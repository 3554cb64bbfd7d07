"""From what size a batch gains from Dask: workers of one thread each, against one such process."""

from __future__ import annotations

import functools
from typing import Any

import batched_linalg as bl
import batched_linalg.distributed as remote
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks import machine, markdown, timing

BATCHES = ((32, 50), (32, 200), (32, 400), (64, 500))  # count, side


def _on_cluster(function: str, client: Client, blocks: list[Any], **rule: Any) -> Any:
    U, S, Vh, *_ = getattr(remote, function)(blocks, client=client, **rule)
    wait([*U, *S, *Vh])
    return S


def _row(client: Client, count: int, side: int) -> list[str]:
    blocks = list(np.random.default_rng(0).standard_normal((count, side, side)))
    futures, row = client.scatter(blocks), [f"{count} of {side}×{side}"]
    rules = {"batched_svd_compact": {}, "batched_svd_trunc": {"maxrank": count * side // 4}}
    for function, rule in rules.items():
        local = functools.partial(getattr(bl, function), blocks, threads=1, **rule)
        on_cluster = functools.partial(_on_cluster, function, client, futures, **rule)
        found, expected = map(np.concatenate, (client.gather(on_cluster()), local().S))
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)
        contenders = {"local": timing.Contender(local), "on_cluster": timing.Contender(on_cluster)}
        times = timing.race(contenders, timing.QUICK)
        row += [
            markdown.duration(times["local"]),
            markdown.ratio(times["local"] / times["on_cluster"]),
        ]
    return row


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
    gain = f"Gain on {workers} workers"
    header = ["Blocks", "`svd_compact`, one process", gain, "`svd_trunc`, one process", gain]
    return markdown.table(header, rows)


if __name__ == "__main__":
    print(report(machine.usable_cores()))
