"""The results of `benchmarks.gpu` as Markdown. Whatever has not been measured is left out."""

from __future__ import annotations

import statistics

from benchmarks import markdown
from benchmarks.gpu_journal import Journal, Result

REAL_LISTS = 9
TEST_PARTS = ("tests", "accuracy", "more-tests")
_OUR_COLUMNS = ("torch", "CuPy", "Packed", "device", "host")


def _gain(result: Result) -> float:
    return float(min(result["peers"].values()) / result["seconds"])


def _target(work: str, gain: float, target: float) -> list[str]:
    return [work, markdown.ratio(gain), f"{target:g}× {'met' if gain >= target else 'MISSED'}"]


def machine(journal: Journal) -> str:
    found = journal.results("machine").get("description")
    if found is None:
        return "The machine has not been described."
    warning = "**A rehearsal on a simulated device, with tiny inputs: the times mean nothing.** "
    cores = f"with {found['cores']} CPU cores; {found['software']}."
    return f"{warning * found['is_simulated']}One {found['device']}, {cores}"


def targets(journal: Journal) -> str:
    rows, lists = [], journal.results("lists")
    gains = [_gain(result) for name, result in lists.items() if name.startswith("svd_compact")]
    if gains:
        name = f"The SVD of {len(gains)} of the {REAL_LISTS} real lists"
        rows.append(_target(f"{name}, geometric mean", statistics.geometric_mean(gains), 8))
        rows.append(_target("The worst of those", min(gains), 3))
    if both := [*lists.values(), *journal.results("stacks").values()]:
        least = min(result["ours"]["host"] / result["auto"] for result in both)
        rows.append(_target("`auto` against `host`, at worst", least, 1))
    for part, target in (("products", 30), ("networks", 10)):
        rows += [_target(name, _gain(x), target) for name, x in journal.results(part).items()]
    for first in journal.results("first-call").values():
        verdict = f"0.5 s {'met' if first['gpu'] <= 0.5 else 'MISSED'}"
        work = f"The first call, after {markdown.duration(first['core'])} to start the core"
        rows.append([work, markdown.duration(first["gpu"]), verdict])
    return markdown.table(["Work", "Measured", "Target"], rows) if rows else ""


def against_peers(journal: Journal) -> str:
    rows = []
    for part in ("lists", "stacks", "products", "networks"):
        for name, result in journal.results(part).items():
            ours, peers = result.get("ours", {}), result["peers"]
            winner = min(peers, key=peers.__getitem__)
            times = [result["seconds"], *map(ours.get, _OUR_COLUMNS), peers[winner]]
            rows.append([name, *map(_cell, times), winner, markdown.ratio(_gain(result))])
    ways = ["From torch", "From CuPy", "`Packed`", "`device`", "`host`"]
    heads = ["Work", "Ours", *ways, "Fastest peer", "Which", "Speed-up"]
    return markdown.table(heads, rows) if rows else ""


def _cell(seconds: float | None) -> str:
    return "" if seconds is None else markdown.duration(seconds)


def by_driver(journal: Journal) -> str:
    results = journal.results("drivers")
    drivers = list(dict.fromkeys(driver for result in results.values() for driver in result))
    rows = [[name, *map(_cell, map(result.get, drivers))] for name, result in results.items()]
    return markdown.table(["SVD of", *(f"`{driver}`" for driver in drivers)], rows) if rows else ""


def outcomes(journal: Journal) -> str:
    """The tests that have passed, all that has failed, and what is left."""
    lines = [
        f"- {name}: {'passed' if name == 'doctor' else result['summary']}"
        for part in TEST_PARTS
        for name, result in journal.results(part).items()
    ]
    lines += [f"- **FAILED** {': '.join(key)}: {why}" for key, why in journal.failures().items()]
    if left := dict.fromkeys(part for part, _ in journal.having("due")):
        lines.append(f"- Items are left in {', '.join(left)}. The same command goes on with them.")
    return "\n".join(lines)


def figures(journal: Journal) -> str:
    """For the docs."""
    sections = [machine(journal), outcomes(journal), targets(journal), against_peers(journal)]
    return "\n\n".join(filter(None, sections))


def report(journal: Journal) -> str:
    return "\n\n".join(filter(None, [figures(journal), by_driver(journal)])) + "\n"
