"""All whole simulations, with and without their adapters, and the README's summary of them.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

from __future__ import annotations

from benchmarks import ctmrg, first_runs, in_quimb, in_tenpy, in_yastn, markdown

# By the name of its table: a row of the summary, and the runs.
GROUPS = {
    "ctmrg": ("YASTN", "CTMRG; D = 6 to 10, χ = 36 to 96", ctmrg.CASES),
    "in_yastn": ("YASTN", "DMRG, χ = 128 and 512; iPEPS update, D = 6", in_yastn.CASES),
    "in_tenpy": ("TeNPy", "DMRG on cylinders, TDVP and TEBD; χ = 128 to 1024", in_tenpy.CASES),
    "in_quimb": ("quimb", "simple update and boundary contraction; D = 6", in_quimb.CASES),
}


def figures() -> dict[str, str]:
    tables, summary = {}, []
    for name, (library, runs, cases) in GROUPS.items():
        comparisons = first_runs.compare_all(cases)
        tables[name] = first_runs.table(comparisons)
        gains = [comparison.gain for comparison in comparisons.values()]
        summary.append([library, runs, str(len(gains)), markdown.mean_ratio(gains)])
    heads = ["Library", "Algorithms and sizes", "Runs", "Gain"]
    return tables | {"simulations": markdown.table(heads, summary)}


if __name__ == "__main__":
    print(*figures().values(), sep="\n\n")
