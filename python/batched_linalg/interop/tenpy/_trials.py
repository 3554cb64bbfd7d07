"""The tiny programs on which TeNPy's functions and ours have to agree."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
import tenpy
from tenpy.algorithms import mps_common
from tenpy.linalg import np_conserved as npc


def _random(legs: list[Any], labels: list[str]) -> Any:
    rng = np.random.default_rng(0)
    return npc.Array.from_func(
        lambda shape: rng.normal(size=shape) + 1j * rng.normal(size=shape), legs, labels=labels
    )


@functools.cache
def _state() -> Any:
    """Four spins with U(1). It is random, so that it has no further symmetry."""
    sites = [tenpy.SpinHalfSite("Sz")] * 4
    vector = _random([site.leg for site in sites], ["p0", "p1", "p2", "p3"])
    return tenpy.MPS.from_full(sites, vector, form="B", unit_cell_width=4)


@functools.cache
def _hamiltonian() -> Any:
    """Hopping in a field. A model would take longer to build than all the rest."""
    grid = [["Id", "Sp", "Sm", "Sz"], *([None] * 3 + [last] for last in ("Sm", "Sp", "Id"))]
    return tenpy.MPO.from_grids(_state().sites, [grid] * 4, "finite", 0, -1, mps_unit_cell_width=4)


def _environment() -> Any:
    return tenpy.MPOEnvironment(_state(), _hamiltonian(), _state())


def _dense(array: Any) -> Any:
    return array.transpose(sorted(array.get_leg_labels())).to_ndarray()


def _matrix() -> Any:
    leg = npc.LegCharge.from_qind(npc.ChargeInfo([1]), [0, 2, 5], [[0], [1]])
    return _random([leg, leg.conj()], ["a", "b"])


def environments() -> Any:
    environment = _environment()
    return _dense(environment.get_LP(2)), _dense(environment.get_RP(1))


def lowest() -> Any:
    H, theta = mps_common.TwoSiteH(_environment(), 1), _state().get_theta(1)
    energy, vector, _ = tenpy.LanczosGroundState(H, theta, {"N_max": 2}).run()
    return energy, abs(_dense(vector))


def evolved() -> Any:
    H, theta = mps_common.OneSiteH(_environment(), 1), _state().get_theta(1, 1)
    return _dense(tenpy.LanczosEvolution(H, theta, {"N_max": 2}).run(0.1j)[0])


def combined() -> Any:
    environment, state = _environment(), _state()
    H = mps_common.TwoSiteH(environment, 1, combine=True)
    H.update_LP(environment, 2, state.get_B(1, "A").combine_legs(["vL", "p"], pipes=H.pipeL))
    H.update_RP(environment, 1, state.get_B(2, "B").combine_legs(["p", "vR"], pipes=H.pipeR))
    applied = H.matvec(H.combine_theta(state.get_theta(1)))
    return list(map(_dense, [applied, environment.get_LP(2), environment.get_RP(1)]))


def mixed() -> Any:
    mixer, environment = mps_common.DensityMatrixMixer({"amplitude": 0.1}), _environment()
    engine = SimpleNamespace(env=environment, eff_H=mps_common.TwoSiteH(environment, 1))
    theta = _state().get_theta(1).combine_legs([["vL", "p0"], ["p1", "vR"]], qconj=[1, -1])
    return list(map(_dense, mixer.mix_rho(engine, theta, 1, True, True)))


def tebd() -> Any:
    model = tenpy.XXZChain({"L": 4, "Jz": 0.7, "hz": 0.2, "bc_MPS": "finite"})
    engine = tenpy.TEBDEngine(_state().copy(), model, {"trunc_params": {"chi_max": 3}})
    error = engine.update_bond(2, model.H_bond[2])
    return error.eps, engine.psi.norm, engine.psi.get_SL(2), _dense(engine.psi.get_theta(1))


def truncated() -> Any:
    U, S, Vh, error, norm = tenpy.linalg.truncation.svd_theta(_matrix(), {"chi_max": 2})
    return S, error.eps, norm, _dense(npc.tensordot(U.scale_axis(S), Vh, 1))


def svd() -> Any:
    U, S, Vh = npc.svd(_matrix())
    return S, _dense(npc.tensordot(U.scale_axis(S), Vh, 1))


def eigh() -> Any:
    values, vectors = npc.eigh(npc.tensordot(_matrix(), _matrix().conj(), [1, 1]), sort="m>")
    return values, abs(vectors.to_ndarray())


def qr() -> Any:
    return [factor.to_ndarray() for factor in npc.qr(_matrix(), pos_diag_R=True)]
