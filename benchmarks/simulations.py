"""Whole runs of YASTN, TeNPy and quimb, for timing with and without the adapters.

Each function prepares a state off the clock, and returns the work. That starts from the same state
whenever it is called, and returns numbers that an adapter must not change.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

Work = Callable[[], Any]


def _hubbard_peps(bond: int) -> tuple[Any, Any, Callable[[Any], Any]]:
    """YASTN's operators, an iPEPS of the Hubbard model, and a step in imaginary time."""
    yastn, fpeps = map(importlib.import_module, ("yastn", "yastn.tn.fpeps"))
    ops = yastn.operators.SpinfulFermions(sym="U1xU1")
    geometry, identity = fpeps.CheckerboardLattice(), ops.I()
    neel = {(0, 0): ops.vec_n((1, 0)), (0, 1): ops.vec_n((0, 1))}
    state = fpeps.product_peps(geometry, neel)
    hops = [fpeps.gates.gate_nn_hopping(1, 0.025, identity, ops.c(s), ops.cp(s)) for s in "ud"]
    local = fpeps.gates.gate_local_Coulomb(0, 0, 8, 0.025, identity, ops.n("u"), ops.n("d"))
    gates = fpeps.gates.distribute(geometry, gates_nn=hops, gates_local=local)

    def step(state: Any) -> Any:
        environment = fpeps.EnvNTU(state, which="NN")
        return fpeps.evolution_step_(environment, gates, opts_svd={"D_total": bond, "tol": 1e-12})

    for _ in range(4):
        step(state)
    return ops, state, step


def yastn_update(bond: int) -> Work:
    _, state, step = _hubbard_peps(bond)
    return lambda: max(info.truncation_error for info in step(state.copy()))


def yastn_ctmrg(bond: int, chi: int) -> Work:
    ops, state, _ = _hubbard_peps(bond)
    options = {"D_total": chi, "tol": 1e-12}
    start = importlib.import_module("yastn.tn.fpeps").EnvCTM(state, init="eye")
    start.ctmrg_(opts_svd=options, max_sweeps=4)

    def run() -> float:
        environment = start.copy()
        environment.ctmrg_(opts_svd=options, max_sweeps=2)
        return float(environment.measure_1site(ops.n("u") @ ops.n("d"), site=(0, 0)))

    return run


def yastn_chain(sites: int) -> tuple[Any, Any]:
    """The Néel state and the Hubbard model."""
    yastn, mps = map(importlib.import_module, ("yastn", "yastn.tn.mps"))
    ops = yastn.operators.SpinfulFermions(sym="U1xU1")
    terms = [mps.Hterm(4, [i], [ops.n("u") @ ops.n("d")]) for i in range(sites)]
    for bond in [(i, i + 1)[::way] for i in range(sites - 1) for way in (1, -1)]:
        terms += [mps.Hterm(-1, bond, [ops.cp(spin), ops.c(spin)]) for spin in "ud"]
    hamiltonian = mps.generate_mpo(mps.product_mpo(ops.I(), sites), terms)
    return mps.product_mps([ops.vec_n((1, 0)), ops.vec_n((0, 1))], sites), hamiltonian


def yastn_dmrg(sites: int, chi: int) -> Work:
    mps, (start, hamiltonian) = importlib.import_module("yastn.tn.mps"), yastn_chain(sites)
    options = {"method": "2site", "opts_svd": {"D_total": chi, "tol": 1e-12}}
    mps.dmrg_(start, hamiltonian, max_sweeps=3, **options)
    return lambda: float(mps.dmrg_(start.copy(), hamiltonian, max_sweeps=2, **options).energy)


def _hubbard_chain(sites: int) -> tuple[Any, Any, Any]:
    tenpy = importlib.import_module("tenpy")
    model = tenpy.FermiHubbardChain({"L": sites, "U": 4.0, "bc_MPS": "finite"})
    return tenpy, model, tenpy.MPS.from_lat_product_state(model.lat, [["up"], ["down"]])


def tenpy_dmrg(sites: int, chi: int) -> Work:
    """From the Néel state on, so the shapes keep changing."""
    tenpy, model, start = _hubbard_chain(sites)

    def run() -> float:
        options = {
            "trunc_params": {"chi_max": chi, "svd_min": 1e-10},
            "mixer": "DensityMatrixMixer",
            "mixer_params": {"disable_after": 2},
            "min_sweeps": 5,
            "max_sweeps": 5,
            "max_trunc_err": 1.0,
        }
        return float(tenpy.TwoSiteDMRGEngine(start.copy(), model, options).run()[0])

    return run


def tenpy_tebd(sites: int, chi: int) -> Work:
    """A quench from the Néel state, once the bonds are full."""
    tenpy, model, start = _hubbard_chain(sites)

    def evolve(state: Any, steps: int) -> Any:
        options = {"trunc_params": {"chi_max": chi, "svd_min": 1e-10}, "max_trunc_err": 1.0}
        tenpy.TEBDEngine(state, model, options | {"dt": 0.1, "order": 2, "N_steps": steps}).run()
        return state.expectation_value("Sz")

    evolve(start, 12)
    return lambda: evolve(start.copy(), 10)


def quimb_boundary(side: int, bond: int, chi: int) -> Work:
    """The norm of a random U(1) PEPS."""
    symmray = importlib.import_module("symmray")
    state = symmray.PEPS_abelian_rand("U1", side, side, bond_dim=bond, phys_dim=2, seed=0)
    norm = state.make_norm()
    options = {"max_bond": chi, "cutoff": 0.0, "layer_tags": ["KET", "BRA"]}
    return lambda: np.log(abs(norm.contract_boundary(**options)))
