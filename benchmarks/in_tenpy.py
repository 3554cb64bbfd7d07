"""First runs of TeNPy's algorithms, with and without the adapter. DMRG has its better `combine`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from benchmarks import first_runs, markdown, mps_runs

# The algorithm, the model and χ.
CASES: dict[str, tuple[Any, str, int]] = {
    **{
        f"DMRG, {title}, χ = {chi}": (mps_runs.dmrg, model, chi)
        for title, model in (("Hubbard 4×4", "hubbard"), ("Heisenberg 6×4", "heisenberg"))
        for chi in (128, 512, 1024)
    },
    "DMRG, Heisenberg 6×4 without symmetry, χ = 128": (mps_runs.dmrg, "heisenberg_dense", 128),
    "Infinite DMRG, Ising of width 6 with parity, χ = 128": (mps_runs.dmrg, "ising", 128),
    "Two-site TDVP, Hubbard chain, χ = 128": (mps_runs.tdvp, "chain", 128),
    "TEBD, Hubbard chain, χ = 512": (mps_runs.tebd, "chain", 512),
}


def row(name: str) -> list[str]:
    algorithm, model, chi = CASES[name]
    is_dmrg = algorithm is mps_runs.dmrg
    prepare = mps_runs.ground_state if is_dmrg else mps_runs.quenched_state
    state = first_runs.stored("tenpy", prepare, model, chi)
    settings = [{"combine": False}, {"combine": True}] if is_dmrg else [{}]
    setups = [partial(algorithm, model, chi=chi, **options) for options in settings]
    plain, ours = (
        min(first_runs.measure("tenpy", state, setup, is_adapted) for setup in setups)
        for is_adapted in (False, True)
    )
    np.testing.assert_allclose(ours.result, plain.result, rtol=1e-8, err_msg=name)
    return [name, *first_runs.cells(plain, ours)]


def report() -> str:
    return markdown.table(first_runs.HEADS, list(map(row, CASES)))


if __name__ == "__main__":
    print(report())
