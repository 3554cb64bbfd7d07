"""The adapters' gain over symmetries and bond dimensions, on one thread and on the default ones.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

from benchmarks import first_runs, in_quimb, in_yastn, markdown, mps_runs, plot
from benchmarks.first_runs import Case

BONDS = (16, 64, 256, 1024)
PLOT = Path(__file__).parent.parent / "docs" / "gain.svg"


def _sweeps(chi: int) -> int:
    """Enough for a run of about a second."""
    return 4 if chi <= 64 else 1


def _in_tenpy(model: str, chi: int) -> Case:
    setup = partial(mps_runs.dmrg, model, chi=chi, steps=3, sweeps=_sweeps(chi))
    return Case("tenpy", mps_runs.ground_state, (model, chi), [setup])


def _in_yastn(symmetry: str, chi: int) -> Case:
    setups = [partial(in_yastn.dmrg, chi=chi, sweeps=_sweeps(chi))]
    if symmetry == "U1xU1":
        return Case("yastn", in_yastn.hubbard_mps, (chi,), setups)
    return Case("yastn", in_yastn.ladder_mps, (symmetry, chi), setups)


def _in_quimb(symmetry: str, chi: int) -> Case | None:
    """With D = 4, no bond of the boundary exceeds 256."""
    return in_quimb.on_peps(symmetry, 4, partial(in_quimb.norm, chi=chi)) if chi <= 256 else None


_SYMMETRIES = ("none", "Z2", "U(1)", "U(1)×U(1)")
# For each library: its case, and what that takes for each symmetry.
LIBRARIES = {
    "TeNPy": (_in_tenpy, ("dense_ladder", "parity_ladder", "ladder", "hubbard_ladder")),
    "YASTN": (_in_yastn, ("dense", "Z2", "U1", "U1xU1")),
    "quimb": (_in_quimb, (None, "Z2", "U1", "U1U1")),
}


def report() -> str:
    rows, curves, spare = [], dict[str, dict[str, dict[int, float]]](), []
    for library, (case_for, models) in LIBRARIES.items():
        for symmetry, model in zip(_SYMMETRIES, models, strict=True):
            cases = {chi: case for chi in BONDS if model and (case := case_for(model, chi))}
            cells = dict.fromkeys(BONDS, "")
            for chi, case in cases.items():
                pair = [first_runs.compare(case, threads, rounds=2) for threads in (1, None)]
                cells[chi] = " / ".join(markdown.ratio(x.gain) for x in pair)
                curves.setdefault(library, {}).setdefault(symmetry, {})[chi] = pair[0].gain
                spare += [x.ours.megabytes - 1.2 * x.plain.megabytes for x in pair]
            rows += [[library, symmetry, *cells.values()]] if cases else []
    plot.draw_gains(curves, PLOT)
    table = markdown.table(["Library", "Symmetry", *(f"χ = {chi}" for chi in BONDS)], rows)
    memory = f"Our peak memory is at most 1.2× that without us plus {max(0, *spare):.0f} MB."
    return f"![Gain against the bond dimension]({PLOT.name})\n\n{table}\n\n{memory}"


if __name__ == "__main__":
    print(report())
