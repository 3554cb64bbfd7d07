"""Time batched_linalg beside the fastest of NumPy, SciPy and torch, and check the results."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import cases, machine, options, plot, tables
from benchmarks.checks import WrongResultError
from benchmarks.measure import Row, measure

JSON_FORMAT = 1


def main(arguments: Sequence[str] | None = None) -> None:
    parser = options.parser("compare", __doc__)
    parser.add_argument(
        "--table",
        nargs="+",
        default=(),
        choices=cases.TABLES,
        help=f"default: {' '.join(cases.DEFAULT_TABLES)}",
    )
    parser.add_argument("--function", nargs="+", default=(), choices=cases.FUNCTIONS)
    parser.add_argument(
        "--list", nargs="+", default=(), metavar="PATTERN", help="inputs by name, as in 'dmrg_*'"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write all times to FILE")
    parser.add_argument(
        "--plot",
        type=Path,
        default=Path("build/speedup.svg"),
        metavar="FILE",
        help="where the table 'sizes' is drawn (default: %(default)s)",
    )
    chosen = parser.parse_args(arguments)
    selected = cases.select(chosen.table, chosen.function, chosen.list)
    if not selected:
        names = dict.fromkeys(case.workload for case in cases.all_cases())
        parser.error(f"no benchmark passes these filters; the inputs are {', '.join(names)}")

    try:
        rows = measure(selected, chosen.threads, chosen.effort, chosen.data)
    except (WrongResultError, FileNotFoundError) as error:
        sys.exit(f"{type(error).__name__}: {error}")

    facts = machine.describe(chosen.threads) | {"Lists": "original" if chosen.data else "rebuilt"}
    for name, title in cases.TABLES.items():
        if members := tables.in_table(rows, name):
            print(f"\n## {title}\n\n{tables.side_by_side(members)}")
    if members := tables.in_table(rows, "few_kept"):
        print(f"\n## The same beside SciPy's svds and eigsh\n\n{tables.few_kept(members)}")
    print(f"\nResiduals are in units of p ε; the contract allows 50.\n\n{tables.facts(facts)}")
    if chosen.json:
        write_json(chosen.json, facts, rows)
    if len(sizes := tables.in_table(rows, "sizes")) > 1:
        plot.draw(sizes, chosen.plot)
        print(f"- Plot: {chosen.plot}")


def write_json(path: Path, facts: dict[str, str], rows: Sequence[Row]) -> None:
    report = {
        "format": JSON_FORMAT,
        "machine": facts,
        "rows": [
            dataclasses.asdict(row) | {"fastest_peer": row.fastest_peer, "speedup": row.speedup}
            for row in rows
        ],
        "geometric_means": tables.geometric_means(rows),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
