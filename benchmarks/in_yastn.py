"""First runs of YASTN's DMRG and iPEPS update, with and without the adapter.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import first_runs, ipeps
from benchmarks.first_runs import Case

CHAIN_SITES, LADDER_SITES = 16, 22


def _sweep(state: Any, hamiltonian: Any, chi: int, sweeps: int = 1, **options: Any) -> float:
    mps, cut = importlib.import_module("yastn.tn.mps"), {"D_total": chi, "tol": 1e-14}
    run = mps.dmrg_(state, hamiltonian, method="2site", max_sweeps=sweeps, opts_svd=cut, **options)
    return float(run.energy)


def _prepared(ops: Any, terms: list[Any], neel: list[Any], chi: int, sweeps: int) -> Any:
    mps = importlib.import_module("yastn.tn.mps")
    state = mps.product_mps(neel)
    hamiltonian = mps.generate_mpo(mps.product_mpo(ops.I(), len(neel)), terms)
    _sweep(state, hamiltonian, chi, sweeps)
    return state.to_dict(level=2), hamiltonian.to_dict(level=2)


def hubbard_mps(chi: int) -> Any:
    yastn, mps = map(importlib.import_module, ("yastn", "yastn.tn.mps"))
    ops = yastn.operators.SpinfulFermions(sym="U1xU1")
    terms = [mps.Hterm(4, [i], [ops.n("u") @ ops.n("d")]) for i in range(CHAIN_SITES)]
    for bond in [(i, i + 1)[::way] for i in range(CHAIN_SITES - 1) for way in (1, -1)]:
        terms += [mps.Hterm(-1, bond, [ops.cp(spin), ops.c(spin)]) for spin in "ud"]
    neel = [ops.vec_n((1, 0)), ops.vec_n((0, 1))] * (CHAIN_SITES // 2)
    return _prepared(ops, terms, neel, chi, sweeps=4)


def ladder_mps(symmetry: str, chi: int) -> Any:
    """Heisenberg's model, rung by rung. Each half sweep doubles the bonds."""
    yastn, mps = map(importlib.import_module, ("yastn", "yastn.tn.mps"))
    ops, sites = yastn.operators.Spin12(sym=symmetry), range(LADDER_SITES)
    bonds = [(i, i + 1) for i in sites[::2]] + [(i, i + 2) for i in sites[:-2]]
    products = (1, [ops.sz(), ops.sz()]), (0.5, [ops.sp(), ops.sm()]), (0.5, [ops.sm(), ops.sp()])
    terms = [mps.Hterm(factor, bond, pair) for bond in bonds for factor, pair in products]
    neel = [ops.vec_z((1, -1, -1, 1)[i % 4]) for i in sites]
    return _prepared(ops, terms, neel, chi, sweeps=(chi.bit_length() + 1) // 2)


def dmrg(stored: Any, chi: int, **options: Any) -> Callable[[], Any]:
    tensors = map(importlib.import_module("yastn").from_dict, stored)
    return partial(_sweep, *tensors, chi=chi, **options)


def hubbard_ipeps(bond: int) -> Any:
    return ipeps.hubbard(bond).to_dict(level=2)


def update(stored: Any, bond: int) -> Callable[[], Any]:
    state = importlib.import_module("yastn").from_dict(stored)
    gates = ipeps.hubbard_gates(state.geometry)
    return lambda: max(x.truncation_error for x in ipeps.evolution_step(state, gates, bond))


def on_chain(chi: int) -> Case:
    setups = [partial(dmrg, chi=chi, precompute=x) for x in (False, True)]
    return Case("yastn", hubbard_mps, (chi,), setups)


CASES = {
    **{f"DMRG, Hubbard chain, χ = {chi}": on_chain(chi) for chi in (128, 512)},
    "Neighbourhood update, Hubbard iPEPS, D = 6": Case(
        "yastn", hubbard_ipeps, (6,), [partial(update, bond=6)], tolerance=1e-6
    ),
}

if __name__ == "__main__":
    print(first_runs.table(first_runs.compare_all(CASES)))
