"""First runs of TeNPy's algorithms, with and without the adapter. DMRG has its better `combine`."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks import first_runs, mps_runs
from benchmarks.first_runs import Case


def dmrg(model: str, chi: int) -> Case:
    setups = [partial(mps_runs.dmrg, model, chi=chi, combine=x) for x in (False, True)]
    return Case("tenpy", mps_runs.ground_state, (model, chi), setups)


def quench(algorithm: Any, chi: int) -> Case:
    setup = partial(algorithm, "chain", chi=chi)
    return Case("tenpy", mps_runs.quenched_state, ("chain", chi), [setup])


CASES = {
    **{
        f"DMRG, {title}, χ = {chi}": dmrg(model, chi)
        for title, model in (("Hubbard 4×4", "hubbard"), ("Heisenberg 6×4", "heisenberg"))
        for chi in (128, 512, 1024)
    },
    "Infinite DMRG, Ising of width 6 with parity, χ = 128": dmrg("ising", 128),
    "Two-site TDVP, Hubbard chain, χ = 128": quench(mps_runs.tdvp, 128),
    "TEBD, Hubbard chain, χ = 512": quench(mps_runs.tebd, 512),
}

if __name__ == "__main__":
    print(first_runs.table(first_runs.compare_all(CASES)))
