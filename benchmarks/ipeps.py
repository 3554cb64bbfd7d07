"""iPEPS on the checkerboard, made by YASTN from the Néel state by steps in imaginary time."""

from __future__ import annotations

import importlib
from typing import Any


def heisenberg(bond: int, symmetry: str = "U1", **config: Any) -> Any:
    yastn, fpeps = map(importlib.import_module, ("yastn", "yastn.tn.fpeps"))
    geometry, make = fpeps.CheckerboardLattice(), fpeps.gates
    spin = yastn.operators.Spin12(sym=symmetry, **config)
    state = fpeps.product_peps(geometry, {(0, 0): spin.vec_z(1), (0, 1): spin.vec_z(-1)})
    exchange = make.gate_nn_Heisenberg(1, 0.05, spin.I(), spin.sz(), spin.sp(), spin.sm())
    return _evolved(state, make.distribute(geometry, gates_nn=exchange), 10, bond)


def hubbard(bond: int, symmetry: str = "U1xU1", **config: Any) -> Any:
    yastn, fpeps = map(importlib.import_module, ("yastn", "yastn.tn.fpeps"))
    geometry = fpeps.CheckerboardLattice()
    ops = yastn.operators.SpinfulFermions(sym=symmetry, **config)
    state = fpeps.product_peps(geometry, {(0, 0): ops.vec_n((1, 0)), (0, 1): ops.vec_n((0, 1))})
    return _evolved(state, hubbard_gates(geometry, symmetry, **config), 5, bond)


def hubbard_gates(geometry: Any, symmetry: str = "U1xU1", **config: Any) -> Any:
    yastn, fpeps = map(importlib.import_module, ("yastn", "yastn.tn.fpeps"))
    ops, make = yastn.operators.SpinfulFermions(sym=symmetry, **config), fpeps.gates
    hops = [make.gate_nn_hopping(1, 0.025, ops.I(), ops.c(s), ops.cp(s)) for s in "ud"]
    local = make.gate_local_Coulomb(0, 0, 8, 0.025, ops.I(), ops.n("u"), ops.n("d"))
    return make.distribute(geometry, gates_nn=hops, gates_local=local)


def evolution_step(state: Any, gates: Any, bond: int) -> Any:
    fpeps, options = importlib.import_module("yastn.tn.fpeps"), {"D_total": bond, "tol": 1e-14}
    return fpeps.evolution_step_(fpeps.EnvNTU(state, which="NN"), gates, opts_svd=options)


def _evolved(state: Any, gates: Any, steps: int, bond: int) -> Any:
    for _ in range(steps):
        evolution_step(state, gates, bond)
    return state
