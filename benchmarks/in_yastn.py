"""A first sweep of YASTN's DMRG on a Hubbard chain, with and without the adapter.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import first_runs, markdown, simulations

SITES, BONDS = 16, (32, 128, 512)


def _sweep(state: Any, hamiltonian: Any, chi: int, sweeps: int = 1, **options: Any) -> float:
    mps, cut = importlib.import_module("yastn.tn.mps"), {"D_total": chi, "tol": 1e-14}
    run = mps.dmrg_(state, hamiltonian, method="2site", max_sweeps=sweeps, opts_svd=cut, **options)
    return float(run.energy)


def hubbard_mps(chi: int) -> Any:
    state, hamiltonian = simulations.yastn_chain(SITES)
    _sweep(state, hamiltonian, chi, sweeps=4)
    return state.to_dict(level=2), hamiltonian.to_dict(level=2)


def setup(stored: Any, chi: int, precompute: bool) -> Callable[[], Any]:
    tensors = map(importlib.import_module("yastn").from_dict, stored)
    return partial(_sweep, *tensors, chi=chi, precompute=precompute)


def row(chi: int) -> list[str]:
    state = first_runs.stored("yastn", hubbard_mps, chi)
    setups = [partial(setup, chi=chi, precompute=x) for x in (False, True)]
    plain, ours = (
        min(first_runs.measure("yastn", state, x, is_adapted) for x in setups)
        for is_adapted in (False, True)
    )
    np.testing.assert_allclose(ours.result, plain.result, rtol=1e-8)
    return [f"χ = {chi}", *first_runs.cells(plain, ours)]


def report() -> str:
    return markdown.table(first_runs.HEADS, list(map(row, BONDS)))


if __name__ == "__main__":
    print(report())
