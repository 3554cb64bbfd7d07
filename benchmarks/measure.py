"""Race our functions against their peers, and check what both return."""

from __future__ import annotations

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks import checks, peers, timing, workloads
from benchmarks.cases import Case, bind


@dataclasses.dataclass(frozen=True)
class Row:
    """The outcome of one case. `residual` is our worst, in units of p ε."""

    case: Case
    seconds: float
    peer_seconds: dict[str, float]
    residual: float
    iterative_seconds: float | None = None  # of SciPy's `svds` or `eigsh`, which is no peer

    @property
    def fastest_peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.peer_seconds[self.fastest_peer] / self.seconds


def measure(
    cases: Sequence[Case], threads: int, effort: timing.Effort, data: Path | None = None
) -> list[Row]:
    """A row for each case, with progress on stderr. Cases with the same peers share one race."""
    races = defaultdict(list)
    for case in cases:
        races[case.workload, peers.OPERATIONS[case.function], case.numpy_only].append(case)
    rows: dict[Case, Row] = {}
    for (name, operation, _), entrants in races.items():
        workload = workloads.load(name, data, hermitian=operation.startswith("eigh"))
        for row in race_on(workload, entrants, threads, effort):
            rows[row.case] = row
            progress = f"[{len(rows)}/{len(cases)}] {row.case.function} on {name}"
            print(f"{progress}: {row.speedup:.2f}x", file=sys.stderr, flush=True)
    return [rows[case] for case in cases]


def race_on(
    workload: workloads.Workload, cases: Sequence[Case], threads: int, effort: timing.Effort
) -> list[Row]:
    """Time `cases`, which have the same peers. Raises `WrongResultError` for a wrong result."""
    operation = peers.OPERATIONS[cases[0].function]
    if cases[0].numpy_only:
        loop = peers.Peer("numpy", operation, [list(workload.blocks)], threads)
        rivals = {"numpy loop, all threads": loop}
    else:
        rivals = peers.with_optional(peers.arrange(operation, workload, threads), threads)
    contenders = {name: peer.contender() for name, peer in rivals.items()}
    residuals = {}
    for case in cases:
        call = bind(case.function, workload, threads)
        residuals[case] = max(checks.check(case.function, workload, call()).values())
        contenders[case.function] = timing.Contender(call)

    if cases[0].table == "few_kept":
        contenders["iterative"] = peers.iterative(cases[0].function, workload, threads)
    seconds = timing.race(contenders, effort, rivals)
    peer_seconds = {name: seconds[name] for name in rivals}
    rows = [
        Row(case, seconds[case.function], peer_seconds, residuals[case], seconds.get("iterative"))
        for case in cases
    ]
    winner = rows[0].fastest_peer
    rivals[winner].check(f"{workload.name} by {winner}")
    return rows
