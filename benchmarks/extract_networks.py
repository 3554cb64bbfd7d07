"""Run TeNPy's DMRG and YASTN's CTMRG, and write the blocks of their networks to data/networks.npz.

`python -m benchmarks.extract_networks DIR` takes about five minutes, and keeps the states in DIR.
"""

from __future__ import annotations

import importlib
import pickle
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import ipeps, networks

# The bond dimensions of DMRG in turn, each with its sweeps.
HUBBARD_SWEEPS, HEISENBERG_SWEEPS = {128: 6, 256: 1, 512: 2, 1024: 2}, {128: 4, 256: 1, 512: 2}
DMRG_NAMES = ("hubbard_128", "hubbard_512", "hubbard_1024", "heisenberg_512")


def run_dmrg(folder: Path, name: str, model: Any, schedule: dict[int, int]) -> None:
    """From the Néel state on. It keeps the tensors around the middle bond."""
    tenpy = importlib.import_module("tenpy")
    state = tenpy.MPS.from_lat_product_state(model.lat, [[["up"], ["down"]], [["down"], ["up"]]])
    for chi, sweeps in schedule.items():
        options = {
            "trunc_params": {"chi_max": chi, "svd_min": 1e-14},
            "mixer": True if chi <= 128 else None,
            "min_sweeps": sweeps,
            "max_sweeps": sweeps,
            "max_trunc_err": 1.0,
            "lanczos_params": {"N_max": 4, "N_min": 2},
            "combine": chi <= 256,
        }
        tenpy.TwoSiteDMRGEngine(state, model, options).run()
        site, environment = state.L // 2 - 1, tenpy.MPOEnvironment(state, model.H_MPO, state)
        tensors = {
            "LP": environment.get_LP(site),
            "theta": state.get_theta(site, 2),
            "W0": model.H_MPO.get_W(site),
            "W1": model.H_MPO.get_W(site + 1),
            "RP": environment.get_RP(site + 1),
        }
        (folder / f"{name}_{chi}.pkl").write_bytes(pickle.dumps(tensors))


def run_cylinders(folder: Path) -> None:
    tenpy = importlib.import_module("tenpy")
    lattice = {"lattice": "Square", "Ly": 4, "bc_y": "cylinder", "bc_MPS": "finite"}
    hubbard = tenpy.FermiHubbardModel(lattice | {"Lx": 4, "U": 8.0, "t": 1.0})
    run_dmrg(folder, "hubbard", hubbard, HUBBARD_SWEEPS)
    heisenberg = tenpy.SpinModel(lattice | {"Lx": 6, "conserve": "Sz"})
    run_dmrg(folder, "heisenberg", heisenberg, HEISENBERG_SWEEPS)


def run_ctmrg(path: Path, state: Any, chi: int) -> None:
    """Three sweeps. It keeps one corner's tensors."""
    fpeps = importlib.import_module("yastn.tn.fpeps")
    environment = fpeps.EnvCTM(state, init="eye")
    environment.ctmrg_(opts_svd={"D_total": chi, "tol": 1e-14}, max_sweeps=3)
    local = environment[0, 0]
    tensors = {"l": local.l, "tl": local.tl, "t": local.t, "a": state[0, 0]}
    path.write_bytes(pickle.dumps({name: x.to_dict(level=2) for name, x in tensors.items()}))


def run_planes(folder: Path) -> None:
    run_ctmrg(folder / "ctm_heisenberg.pkl", ipeps.heisenberg(8), 96)
    run_ctmrg(folder / "ctm_hubbard.pkl", ipeps.hubbard(12), 60)


def hamiltonian_tables(tensors: dict[str, Any]) -> dict[str, Any]:
    tables: dict[str, Any] = {"subscripts": networks.HAMILTONIAN}
    inputs = networks.HAMILTONIAN.partition("->")[0].split(",")
    for position, name in enumerate(["LP", "theta", "W0", "W1", "RP"]):
        array = tensors[name].transpose(networks.TENPY_LABELS[position])
        for letter, leg in zip(inputs[position], array.legs, strict=True):
            tables[f"index.{letter}"] = np.column_stack([np.diff(leg.slices), leg.charges])
        tables[f"{position}.labels"] = array._qdata.astype(np.int16)
        tables[f"{position}.signs"] = [leg.qconj for leg in array.legs]
        tables[f"{position}.total"] = array.qtotal
        if name.startswith("W"):
            tables[f"{position}.entries"] = np.concatenate(array._data, axis=None)
    return tables


def corner_tables(stored: dict[str, Any]) -> dict[str, Any]:
    left, corner, top, site = map(importlib.import_module("yastn").from_dict, stored.values())
    while site.ndim < 5:
        site = site.unfuse_legs(axes=0)
    tensors = [left.unfuse_legs(axes=1), corner, top.unfuse_legs(axes=1), site, site.conj()]
    tables: dict[str, Any] = {"subscripts": networks.CORNER}
    sectors: dict[str, dict[tuple[int, ...], int]] = {}
    for position, letters in enumerate(networks.CORNER.partition("->")[0].split(",")):
        tensor = tensors[position].consume_transpose()
        charges = np.reshape(tensor.struct.t, (-1, tensor.ndim, tensor.config.sym.NSYM))
        labels = np.empty(charges.shape[:2], np.int16)
        for (block, axis), size in np.ndenumerate(tensor.struct.D):
            known = sectors.setdefault(letters[axis], {})
            labels[block, axis] = known.setdefault((size, *charges[block, axis]), len(known))
        tables[f"{position}.labels"] = labels
        tables[f"{position}.signs"], tables[f"{position}.total"] = tensor.s, tensor.n
    return tables | {f"index.{letter}": list(known) for letter, known in sectors.items()}


def main(folder: Path) -> None:
    tables = {}
    for names, run, extract in (
        (DMRG_NAMES, run_cylinders, hamiltonian_tables),
        (("ctm_heisenberg", "ctm_hubbard"), run_planes, corner_tables),
    ):
        paths = [folder / f"{name}.pkl" for name in names]
        if not all(path.exists() for path in paths):
            run(folder)
        for path in paths:
            found = extract(pickle.loads(path.read_bytes()))
            tables |= {f"{path.stem}.{key}": table for key, table in found.items()}
    np.savez_compressed(networks.FILE, **tables)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
