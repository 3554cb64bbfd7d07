"""Lay out measured rows as tables."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from benchmarks import cases, markdown, workloads
from benchmarks.measure import Row


def side_by_side(rows: Sequence[Row]) -> str:
    """Our time beside the fastest peer's, with the geometric means that `rows` suffice for."""
    lines = [
        [
            row.case.function,
            row.case.workload,
            markdown.duration(row.seconds),
            markdown.duration(row.peer_seconds[row.fastest_peer]),
            row.fastest_peer,
            markdown.ratio(row.speedup),
            verdict(row.speedup, row.case.target),
            f"{row.residual:.2f}",
        ]
        for row in rows
    ]
    for function, mean in geometric_means(rows).items():
        target = verdict(mean, cases.MEAN_TARGETS.get(function))
        lines.append([function, "geometric mean", "", "", "", markdown.ratio(mean), target, ""])
    header = ["Function", "Input", "Ours", "Peer", "Fastest peer", "Speed-up", "Target", "Residual"]
    return markdown.table(header, lines)


def grid(rows: Sequence[Row]) -> str:
    """Speed-ups alone, with a line for each input and a column for each function."""
    cells = {(row.case.workload, row.case.function): row.speedup for row in rows}
    cells |= {("geometric mean", name): mean for name, mean in geometric_means(rows).items()}
    functions = [name for name in cases.FUNCTIONS if any(name == key[1] for key in cells)]
    lines = [
        [name, *(markdown.ratio(cells[name, f]) if (name, f) in cells else "" for f in functions)]
        for name in dict.fromkeys(name for name, _ in cells)
    ]
    return markdown.table(["Input", *functions], lines)


def few_kept(rows: Sequence[Row]) -> str:
    lines = [
        [
            row.case.workload,
            row.case.function,
            markdown.duration(row.seconds),
            markdown.ratio(row.speedup),
            markdown.ratio(row.iterative_seconds / row.seconds),
        ]
        for row in rows
        if row.iterative_seconds
    ]
    return markdown.table(["Input", "Function", "Time", "Speed-up", "Over ARPACK"], lines)


def per_function(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows of each function, in the order in which the functions first appear."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.case.function, []).append(row)
    return groups


def by_function(rows: Sequence[Row]) -> str:
    """A summary of each function's rows, which names the worst."""
    lines = []
    for function, function_rows in per_function(rows).items():
        speedups = [row.speedup for row in function_rows]
        lost = f"{sum(speedup < 1 for speedup in speedups)} of {len(function_rows)}"
        worst = min(function_rows, key=lambda row: row.speedup).case.workload
        lines.append([function, markdown.mean_ratio(speedups), lost, worst])
    return markdown.table(["Function", "Geometric mean and range", "Below 1×", "Worst"], lines)


def geometric_means(rows: Sequence[Row]) -> dict[str, float]:
    """The mean speed-up of each function that was measured on every SVD list."""
    on_lists = per_function([row for row in rows if row.case.workload in workloads.SVD_LISTS])
    means = {}
    for function in cases.FUNCTIONS:
        speedups = [row.speedup for row in on_lists.get(function, [])]
        if len(speedups) == len(workloads.SVD_LISTS):
            means[function] = statistics.geometric_mean(speedups)
    return means


def verdict(speedup: float, target: float | None) -> str:
    if target is None:
        return ""
    return f"{target:g}× {'met' if speedup >= target else 'MISSED'}"


def facts(machine: dict[str, str]) -> str:
    return "\n".join(f"- {key}: {value}" for key, value in machine.items())


def in_table(rows: Sequence[Row], table: str) -> list[Row]:
    return [row for row in rows if row.case.table == table]
