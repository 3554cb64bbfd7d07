"""Measure everything, and write the figures into the README and the pages under docs/.

A figure replaces what stands between the lines `<!-- measured:NAME -->` and `<!-- /measured -->`.
"""

from __future__ import annotations

import argparse
import importlib
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from benchmarks import cases, machine, markdown, options, plot, tables, timing, workloads
from benchmarks.measure import Row, measure
from benchmarks.processes import in_fresh_process

ROOT = Path(__file__).parent.parent
PAGES = (ROOT / "README.md", *ROOT.glob("docs/*.md"))
PLOT = ROOT / "docs" / "speedup.svg"

_REGION = re.compile(r"(<!-- measured:([\w-]+) -->\n).*?(<!-- /measured -->)", re.DOTALL)


def fill(page: str, figures: Mapping[str, str]) -> str:
    """`page`, with the marked regions that `figures` names replaced."""

    def replace(region: re.Match[str]) -> str:
        opening, name, closing = region.groups()
        return f"{opening}\n{figures[name]}\n\n{closing}" if name in figures else region[0]

    return _REGION.sub(replace, page)


def headline(rows: Sequence[Row]) -> str:
    """The README's table: the lists in summary, and the small batches."""
    lines = []
    for function, function_rows in tables.per_function(tables.in_table(rows, "lists")).items():
        speedups = [row.speedup for row in function_rows]
        figure = markdown.mean_ratio(speedups)
        if len(speedups) > 1:
            source = f"{len(speedups)} block lists of real simulations, geometric mean"
        else:
            source = "one block list of a real simulation"
        lines.append([f"`batched_{function}`", source, figure])
    for row in tables.in_table(rows, "small"):
        source = workloads.BATCHES[row.case.workload].description
        lines.append([f"`batched_{row.case.function}`", source, markdown.ratio(row.speedup)])
    return markdown.table(["Function", "Input", "Speed-up over the fastest peer"], lines)


# Tables that take long enough to be parts of their own, and how they are laid out.
_LONG_TABLES = {"large_lists": tables.grid, "shapes": tables.by_function}


def _comparison(chosen: argparse.Namespace) -> dict[str, str]:
    published = [case for case in cases.all_cases() if case.table not in _LONG_TABLES]
    rows = measure(published, chosen.threads, chosen.effort)
    plot.draw(tables.in_table(rows, "sizes"), PLOT)

    def grid(*names: str) -> str:
        return tables.grid([row for row in rows if row.case.table in names])

    return {
        "headline": headline(rows),
        "lists": grid("lists", "crossed"),
        "small": grid("small", "family"),
        "large": grid("large"),
        "few_kept": tables.few_kept(rows),
        "plot": f"![Speed-up against the side of the blocks]({PLOT.name})",
        "machine": tables.facts(machine.describe(chosen.threads)),
    }


# The modules whose `report` gives the figure of their name, and its arguments.
_REPORTS: dict[str, Callable[[argparse.Namespace], tuple[object, ...]]] = {
    "overhead": lambda _: (),
    "scale": lambda _: (),
    "busy": lambda chosen: (chosen.data,),
    "startup": lambda _: (),
    "gradients": lambda chosen: (workloads.SVD_LISTS, chosen.threads, chosen.effort, chosen.data),
    "in_jax": lambda chosen: (workloads.SVD_LISTS, chosen.threads, chosen.effort, chosen.data),
    "products": lambda chosen: (chosen.threads, chosen.effort, chosen.data),
    "matmul_shapes": lambda chosen: (chosen.effort,),
    "contractions": lambda chosen: (chosen.effort,),
    "product_svd": lambda chosen: (chosen.effort,),
    "by_bond": lambda _: (),
    "dmrg_peers": lambda _: (),
    "eig_and_solve": lambda chosen: (chosen.threads, chosen.effort),
    "cluster": lambda chosen: (chosen.threads,),
}


def _figures(part: str, chosen: argparse.Namespace) -> dict[str, str]:
    if part == "compare":
        return _comparison(chosen)
    if part in _LONG_TABLES:
        effort = timing.QUICK if part == "shapes" else chosen.effort  # for its 444 rows
        return {part: _LONG_TABLES[part](measure(cases.select([part]), chosen.threads, effort))}
    module = importlib.import_module(f"benchmarks.{part}")
    if part == "adapters":
        return module.figures()
    return {part: module.report(*_REPORTS[part](chosen))}


def main() -> None:
    parser = options.parser("publish", __doc__)
    parts = ["compare", *_LONG_TABLES, "adapters", *_REPORTS]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args()
    for part in chosen.only:
        print(f"Measuring: {part}", file=sys.stderr, flush=True)
        # A process each, or one part slows the next: torch's compiler adds to every call once it
        # is imported, and Dask sets variables that make malloc slower in all later children.
        figures = in_fresh_process(_figures, part, chosen)
        for page in PAGES:
            page.write_text(fill(page.read_text(encoding="utf-8"), figures), encoding="utf-8")
        print(figures.get("headline") or figures.get("simulations") or figures[part])


if __name__ == "__main__":
    main()
