"""The plots of speed-up against block size, and of the adapters' gain against χ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.measure import Row


def draw(rows: Sequence[Row], path: Path) -> None:
    """Draw the rows of the table "sizes" into `path`, whose suffix chooses the format."""
    from matplotlib.figure import Figure  # takes a second, which a run without a plot can save

    curves = defaultdict(list)
    for row in rows:
        batch = workloads.SIZE_SWEEP[row.case.workload]
        curves[batch.dtype].append((batch.largest, row.speedup))
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for dtype, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", label=dtype)
    _label(axes, sorted({side for points in curves.values() for side, _ in points}))
    axes.set(xlabel="Side of the square blocks", ylabel="Speed-up over the fastest peer")
    axes.legend(title="batched_svd_compact")
    _save(figure, path)


def draw_gains(curves: Mapping[str, Mapping[str, Mapping[int, float]]], path: Path) -> None:
    """A panel for each library, with a curve of gain by χ for each symmetry."""
    from matplotlib.figure import Figure

    figure, colours = Figure(figsize=(8, 3), layout="constrained"), dict[str, str]()
    panels = figure.subplots(
        1, len(curves), sharey=True, subplot_kw={"xscale": "log", "yscale": "log"}
    )
    for axes, (library, by_symmetry) in zip(panels, curves.items(), strict=True):
        for symmetry, gains in by_symmetry.items():
            colour = colours.setdefault(symmetry, f"C{len(colours)}")
            axes.plot(list(gains), list(gains.values()), "o-", color=colour, label=symmetry)
        axes.set(title=library, xlabel="χ")
    for axes, by_symmetry in zip(panels, curves.values(), strict=True):
        _label(axes, sorted(set().union(*by_symmetry.values())))
    panels[0].set(ylabel="Gain on one thread")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    _save(figure, path)


def _label(axes: Any, sizes: Sequence[int]) -> None:
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(sizes, [str(size) for size in sizes])
    low, high = axes.get_ylim()
    ticks = [tick for tick in (0.2, 0.5, 1, 2, 3, 5, 10, 20, 50) if low <= tick <= high]
    axes.set_yticks(ticks, [f"{tick}×" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.3)


def _save(figure: Any, path: Path) -> None:
    import matplotlib

    path.parent.mkdir(parents=True, exist_ok=True)
    # Fixed ids and no date: a committed plot changes only where the figures do.
    with matplotlib.rc_context({"svg.hashsalt": "speedup", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
