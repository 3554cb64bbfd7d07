"""Markdown that is also easy to read in a terminal."""

from __future__ import annotations

import statistics
from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A padded table, in which columns of numbers are aligned to the right."""
    columns = []
    for title, *cells in zip(header, *rows, strict=True):
        width = max(3, len(title), *map(len, cells))
        numeric = all(cell.lstrip("-")[:1].isdigit() for cell in cells if cell)
        pad, rule = (str.rjust, "-" * (width - 1) + ":") if numeric else (str.ljust, "-" * width)
        columns.append([pad(text, width) for text in (title, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def ratio(value: float) -> str:
    return f"{value:.1f}×" if value >= 10 else f"{value:.2f}×"


def mean_ratio(values: Sequence[float]) -> str:
    """The geometric mean, with the range if there are several."""
    extent = f" ({ratio(min(values))} to {ratio(max(values))})" if len(values) > 1 else ""
    return ratio(statistics.geometric_mean(values)) + extent
