"""The plot of speed-up against block size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks import workloads
from benchmarks.measure import Row


def draw(rows: Sequence[Row], path: Path) -> None:
    """Draw the rows of the table "sizes" into `path`, whose suffix chooses the format."""
    import matplotlib  # takes a second, which a run without a plot can save
    from matplotlib.figure import Figure

    curves = defaultdict(list)
    for row in rows:
        batch = workloads.SIZE_SWEEP[row.case.workload]
        curves[batch.dtype].append((batch.largest, row.speedup))
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for dtype, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", label=dtype)
    axes.axhline(1, color="black", linewidth=0.8)

    sides = sorted({side for points in curves.values() for side, _ in points})
    axes.set_xticks(sides, [str(side) for side in sides])
    low, high = axes.get_ylim()
    ticks = [tick for tick in (0.2, 0.5, 1, 2, 3, 5, 10, 20, 50) if low <= tick <= high]
    axes.set_yticks(ticks, [f"{tick}×" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.set(xlabel="Side of the square blocks", ylabel="Speed-up over the fastest peer")
    axes.legend(title="batched_svd_compact")

    path.parent.mkdir(parents=True, exist_ok=True)
    # Fixed ids and no date: a committed plot changes only where the figures do.
    with matplotlib.rc_context({"svg.hashsalt": "speedup", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
