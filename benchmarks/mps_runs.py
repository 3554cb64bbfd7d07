"""TeNPy's algorithms, from states at their full bond dimension."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

_CYLINDER = {"lattice": "Square", "bc_y": "cylinder", "bc_MPS": "finite"}
_LADDER = {"lattice": "Square", "Ly": 2, "bc_y": "ladder", "bc_MPS": "finite"}
_NEEL = [[["up"], ["down"]], [["down"], ["up"]]]

# TeNPy's class, its parameters, and the first state.
MODELS: dict[str, tuple[str, dict[str, Any], Any]] = {
    "hubbard": ("FermiHubbardModel", _CYLINDER | {"Lx": 4, "Ly": 4, "U": 8.0}, _NEEL),
    "heisenberg": ("SpinModel", _CYLINDER | {"Lx": 6, "Ly": 4, "conserve": "Sz"}, _NEEL),
    "hubbard_ladder": ("FermiHubbardModel", _LADDER | {"Lx": 7, "U": 8.0}, _NEEL),
    "ladder": ("SpinModel", _LADDER | {"Lx": 11, "conserve": "Sz"}, _NEEL),
    "parity_ladder": ("SpinModel", _LADDER | {"Lx": 11, "conserve": "parity"}, _NEEL),
    "dense_ladder": ("SpinModel", _LADDER | {"Lx": 11, "conserve": None}, _NEEL),
    "ising": (
        "TFIModel",
        _CYLINDER | {"Lx": 1, "Ly": 6, "g": 3.0, "bc_MPS": "infinite", "conserve": "parity"},
        [[["up"]]],
    ),
    "chain": ("FermiHubbardChain", {"L": 16, "U": 4.0, "bc_MPS": "finite"}, [["up"], ["down"]]),
}


def _tenpy() -> Any:
    return importlib.import_module("tenpy")


def _model(name: str) -> Any:
    kind, parameters, _ = MODELS[name]
    return getattr(_tenpy(), kind)(dict(parameters))


def _cut(chi: int) -> dict[str, Any]:
    return {"trunc_params": {"chi_max": chi, "svd_min": 1e-14}, "max_trunc_err": 1.0}


def _dmrg(state: Any, model: Any, chi: int, steps: int = 6, **options: Any) -> Any:
    lanczos = {"lanczos_params": {"N_min": steps, "N_max": steps}}
    return _tenpy().TwoSiteDMRGEngine(state, model, _cut(chi) | lanczos | options)


def ground_state(name: str, chi: int) -> Any:
    """Not converged, but with the blocks of a real run."""
    model = _model(name)
    state = _tenpy().MPS.from_lat_product_state(
        model.lat, MODELS[name][2], allow_incommensurate=True
    )
    first = {"min_sweeps": 4, "max_sweeps": 4, "N_sweeps_check": 2, "mixer": True}
    _dmrg(state, model, min(chi, 128), **first).run()
    for size in (256, 512, 1024):
        if size <= chi:
            _dmrg(state, model, size).sweep()
    return state


def dmrg(name: str, state: Any, chi: int, sweeps: int = 1, **options: Any) -> Callable[[], Any]:
    """By default one sweep, with six steps of Lanczos's method per bond."""
    engine = _dmrg(state, _model(name), chi, **options)
    engine.mixer_activate()

    def run() -> Any:
        for _ in range(sweeps):
            engine.sweep()
        return engine.update_stats["E_total"][-1]

    return run


def quenched_state(name: str, chi: int) -> Any:
    model = _model(name)
    state = _tenpy().MPS.from_lat_product_state(model.lat, MODELS[name][2])
    engine = _tenpy().TEBDEngine(state, model, _cut(chi) | {"dt": 0.1, "N_steps": 2})
    while state.chi.count(chi) < 5:
        engine.run()
    return state


def _evolution(engine: Any) -> Callable[[], Any]:
    def run() -> Any:
        engine.run()
        return engine.psi.entanglement_entropy()

    return run


def tdvp(name: str, state: Any, chi: int, **options: Any) -> Callable[[], Any]:
    """One step of the two-site method."""
    options |= _cut(chi) | {"dt": 0.05, "N_steps": 1}
    return _evolution(_tenpy().TwoSiteTDVPEngine(state, _model(name), options))


def tebd(name: str, state: Any, chi: int) -> Callable[[], Any]:
    """Four steps of second order."""
    options = _cut(chi) | {"dt": 0.05, "N_steps": 4}
    return _evolution(_tenpy().TEBDEngine(state, _model(name), options))
