"""First runs of quimb on a 4×4 PEPS of the Hubbard model, with and without the adapter."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import first_runs
from benchmarks.first_runs import Case

SIDE = 4
# At half filling: the charges of the two sublattices.
_SITE_CHARGES = {"Z2": (0, 0), "U1": (1, 1), "U1U1": ((1, 0), (0, 1))}


def _simple_update(state: Any, bond: int) -> Any:
    symmray, tensor = map(importlib.import_module, ("symmray", "quimb.tensor"))
    symmetry, edges = type(state[0, 0].data.symmetry).__name__, tensor.edges_2d_square(SIDE, SIDE)
    terms = symmray.ham_fermi_hubbard_from_edges(symmetry, edges, t=1.0, U=8.0, mu=4.0)
    options = {"cutoff": 0.0, "ordering": "sort", "compute_energy_final": False, "progbar": False}
    return tensor.SimpleUpdateGen(state, tensor.LocalHamGen(terms), D=bond, **options)


def hubbard_peps(symmetry: str, bond: int) -> Any:
    charges = _SITE_CHARGES[symmetry]
    start = importlib.import_module("symmray").PEPS_fermionic_rand(
        symmetry, SIDE, SIDE, 4, phys_dim=4, seed=0, site_charge=lambda x: charges[sum(x) % 2]
    )
    (update := _simple_update(start, bond)).evolve(10, tau=0.1)
    return update.get_state()


def simple_update(state: Any) -> Callable[[], Any]:
    """Ten steps."""
    update = _simple_update(state, state.max_bond())

    def run() -> Any:
        update.evolve(10, tau=0.05)
        return update.get_state()[1, 1].norm()

    return run


def norm(state: Any, chi: int, in_torch: bool = False) -> Callable[[], Any]:
    """By boundary contraction. In torch, with its gradient."""
    if in_torch:
        state.apply_to_arrays(partial(importlib.import_module("torch").tensor, requires_grad=True))

    def run() -> Any:
        options = {"max_bond": chi, "cutoff": 0.0, "layer_tags": ["KET", "BRA"]}
        value = state.make_norm().contract_boundary(**options)
        if in_torch:
            value.backward()
        return value.item()

    return run


def on_peps(symmetry: str, bond: int, setup: first_runs.Setup) -> Case:
    return Case("symmray", hubbard_peps, (symmetry, bond), [setup])


CASES = {
    "Simple update with U(1), D = 6": on_peps("U1", 6, simple_update),
    "That state's norm, χ = 36": on_peps("U1", 6, partial(norm, chi=36)),
    "The same in torch, with its gradient, χ = 16": on_peps(
        "U1", 6, partial(norm, chi=16, in_torch=True)
    ),
}

if __name__ == "__main__":
    print(first_runs.table(first_runs.compare_all(CASES)))
