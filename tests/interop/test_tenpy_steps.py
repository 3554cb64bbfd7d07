"""Whole steps of TeNPy's algorithms, with and without the adapter."""

import contextlib

import numpy as np
import pytest
from batched_linalg.interop import tenpy as adapter
from interop.test_tenpy import assert_same_structure, npc, random_leg, random_matrix, tenpy
from numpy.testing import assert_allclose

common = tenpy.algorithms.mps_common
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = {
    "dense": lambda: tenpy.SpinChain({"L": 8, "conserve": None, "hx": 0.3, "hy": 0.2, "hz": 0.1}),
    "parity": lambda: tenpy.SpinChain({"L": 8, "conserve": "parity", "Jx": 0.6, "hz": 0.1}),
    "fermions": lambda: tenpy.FermiHubbardChain({"L": 6, "U": 3.0, "t": 1 + 0.5j}),
    "half": lambda: tenpy.SpinChain({"L": 8, "Jz": 0.7, "explicit_plus_hc": True}),
    "unsorted": lambda: tenpy.SpinChain({"L": 6, "S": 1, "sort_mpo_legs": False, "hz": 0.1}),
}


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr("batched_linalg.interop.tenpy._sizes.FEWEST_BLOCKS", 0)
    monkeypatch.setattr("batched_linalg.interop.tenpy._hamiltonians.FlatH.PIECE", 100)


def neel(model):
    return tenpy.MPS.from_lat_product_state(model.lat, [["up"], ["down"]])


def entangled(name):
    model = MODELS[name]()
    state, options = neel(model), {"dt": 0.3, "N_steps": 2, "trunc_params": {"chi_max": 12}}
    tenpy.TwoSiteTDVPEngine(state, model, options | {"max_trunc_err": 1.0}).run()
    return model, state


def both_ways(run):
    expected = run()
    with adapter.enabled() as report:
        return run(), expected, report


def assert_same_array(ours, theirs):
    assert_same_structure(ours, theirs)
    assert_allclose(ours.to_ndarray(), theirs.to_ndarray(), atol=1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_environments(name):
    model, ket = entangled(name)
    bra = ket.copy()
    bra.apply_local_op(2, "Sz", unitary=False)

    def run():
        environment = tenpy.MPOEnvironment(bra, model.H_MPO, ket)
        return environment.get_LP(4), environment.get_RP(1)

    ours, theirs, report = both_ways(run)
    for pair in zip(ours, theirs, strict=True):
        assert_same_array(*pair)
    assert report.served["environment"] == 4 + ket.L - 2 and not report.declined


@pytest.mark.parametrize("name", ["dense", "fermions", "unsorted"])
@pytest.mark.parametrize(
    "options", [{}, {"N_cache": 2}, {"reortho": True}, {"E_shift": -3.0}], ids=str
)
def test_lanczos_on_every_effective_hamiltonian(name, options):
    model, state = entangled(name)
    environment = tenpy.MPOEnvironment(state, model.H_MPO, state)

    def run():
        hamiltonians = [common.TwoSiteH(environment, 2, combine) for combine in (False, True)]
        hamiltonians += [common.OneSiteH(environment, 2, *x) for x in [(0, 1), (1, 1), (1, 0)]]
        starts = [H.combine_theta(state.get_theta(2, H.length)) for H in hamiltonians]
        hamiltonians.append(common.ZeroSiteH(environment, 3))
        starts.append(npc.diag(state.get_SL(3), state.get_B(3).get_leg("vL"), labels=["vL", "vR"]))
        results, steps = [], options | {"N_max": 5, "N_min": 5}
        for H, theta in zip(hamiltonians, starts, strict=True):
            energy, vector, _ = tenpy.LanczosGroundState(H, theta, dict(steps)).run()
            evolution = tenpy.LanczosEvolution(H, 2 * theta, dict(steps))
            results += [energy * vector, evolution.run(0.1j)[0], evolution.run(-0.1)[0]]
        return results

    ours, theirs, report = both_ways(run)
    for pair in zip(ours, theirs, strict=True):
        assert_same_array(*pair)
    assert report.served["Lanczos"] == len(ours)


class Doubled(common.TwoSiteH):
    def matvec(self, theta):
        return 2 * super().matvec(theta)


@pytest.mark.parametrize("how", ["subclass", "instance", "class"])
def test_a_changed_matvec_keeps_its_meaning(how, monkeypatch):
    model, state = entangled("parity")
    environment, own = tenpy.MPOEnvironment(state, model.H_MPO, state), common.TwoSiteH.matvec
    if how == "class":
        monkeypatch.setattr(common.TwoSiteH, "matvec", lambda H, theta: 2 * own(H, theta))

    def run():
        H = (Doubled if how == "subclass" else common.TwoSiteH)(environment, 2, combine=True)
        if how == "instance":
            H.matvec = lambda theta: 2 * own(H, theta)
        return tenpy.LanczosGroundState(H, H.combine_theta(state.get_theta(2)), {}).run()[0]

    ours, theirs, report = both_ways(run)
    assert ours == pytest.approx(theirs, abs=1e-11)
    assert report.declined["Lanczos", "another operator"] == 1


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("sides", [(True, False), (False, True), (True, True)])
def test_the_mixers_density_matrices(name, sides):
    model, state = entangled(name)
    engine = tenpy.TwoSiteDMRGEngine(state, model, {"combine": True})
    engine.i0 = 2
    theta, mixer = engine.prepare_update_local(), common.DensityMatrixMixer({"amplitude": 0.1})
    ours, theirs, report = both_ways(lambda: mixer.mix_rho(engine, theta, 2, *sides))
    for pair in zip(ours, theirs, strict=True):
        assert_same_array(*pair)
    assert report.served["mixer"] == 1


@pytest.mark.parametrize(
    "options",
    [
        {"chi_max": 7},
        {"chi_max": 20, "svd_min": 0.12},
        {"chi_max": 20, "trunc_cut": 0.6, "chi_min": 3},
        {"chi_max": 9, "degeneracy_tol": 0.06},
    ],
    ids=str,
)
def test_a_truncation_keeps_what_tenpys_does(rng, options):
    legs = [random_leg(rng, 60, sign, blocked=True) for sign in (1, -1)]
    theta = random_matrix(rng, legs, np.complex128, [1, 0])
    ours, theirs, report = both_ways(lambda: tenpy.svd_theta(theta, dict(options), [[0, 1], None]))
    products = [
        npc.tensordot(U.scale_axis(S), Vh, 1) * norm for U, S, Vh, _, norm in (ours, theirs)
    ]
    assert_same_array(*products)
    assert_same_structure(ours[0], theirs[0])
    assert_same_structure(ours[2], theirs[2])
    assert ours[3].eps == pytest.approx(theirs[3].eps, abs=1e-14)
    assert report.served["truncated SVD"] == 1


@pytest.mark.parametrize(
    ("name", "engine", "options"),
    [
        ("fermions", "TwoSiteDMRGEngine", {"combine": True, "mixer": True}),
        ("half", "TwoSiteDMRGEngine", {"combine": True}),
        ("parity", "SingleSiteDMRGEngine", {"mixer": True}),
    ],
)
def test_ground_and_excited_states(name, engine, options):
    model = MODELS[name]()
    options |= {"max_sweeps": 8, "diag_method": "lanczos", "mixer_params": {"disable_after": 3}}

    def run():
        solve = getattr(tenpy, engine)
        lowest, ground = solve(neel(model), model, dict(options)).run()
        return lowest, solve(neel(model), model, dict(options), orthogonal_to=[ground]).run()[0]

    ours, theirs, report = both_ways(run)
    assert_allclose(ours, theirs, atol=1e-8)
    assert ours[0] < ours[1] and not report.declined["Lanczos", "another operator"]


def test_infinite_dmrg_finds_the_exact_energy():
    model = tenpy.TFIChain({"L": 2, "g": 1.5, "bc_MPS": "infinite", "conserve": "parity"})
    state = tenpy.MPS.from_lat_product_state(model.lat, [["up"]])
    options = {"trunc_params": {"chi_max": 12}, "diag_method": "lanczos", "combine": True}
    with adapter.enabled() as report:
        energy, _ = tenpy.TwoSiteDMRGEngine(state, model, options).run()
    momenta = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    assert energy == pytest.approx(-abs(1.5 + np.exp(1j * momenta)).mean(), abs=1e-9)
    assert report.served["Lanczos"] > 10


def test_a_quench_and_its_report():
    states = []
    for context in (contextlib.nullcontext(), adapter.enabled()):
        with context as report:
            states.append(entangled("fermions")[1])
    assert abs(states[0].overlap(states[1])) == pytest.approx(1, abs=1e-9)
    heading, *rows = map(str.split, str(report).splitlines())
    assert heading == ["Step", "Ours", "Library's", "Why"]
    assert ["Lanczos", str(report.served["Lanczos"]), "0"] in rows
    assert "nothing to spare" in str(report)


@pytest.mark.parametrize("name", ["dense", "parity", "fermions", "unsorted"])
@pytest.mark.parametrize(
    "cut",
    [{"chi_max": 7}, {"chi_max": None, "svd_min": 1e-3}, {"chi_max": 9, "trunc_cut": 1e-2}],
    ids=str,
)
def test_a_bond_of_tebd(name, cut):
    model, start = entangled(name)

    def run():
        engine = tenpy.TEBDEngine(start.copy(), model, {"trunc_params": dict(cut)})
        engine.calc_U(1, 0.3)
        return engine.update_bond(3, engine._U[0][3]), engine.psi

    (error, state), (expected_error, expected), report = both_ways(run)
    state.test_sanity()
    assert report.served == {"TEBD's bond": 1}
    assert_allclose([error.eps, state.norm], [expected_error.eps, expected.norm], atol=1e-13)
    assert_allclose(state.get_SL(3), expected.get_SL(3), atol=1e-13)
    state.get_B(3).get_leg("vL").test_equal(expected.get_B(3).get_leg("vL"))
    assert_allclose(state.get_theta(2).to_ndarray(), expected.get_theta(2).to_ndarray(), atol=1e-11)


def test_tebd_on_an_infinite_chain():
    model = tenpy.XXZChain({"L": 2, "Jz": 0.5, "hz": 0.1, "bc_MPS": "infinite"})

    def run():
        options = {"dt": 0.1, "N_steps": 8, "trunc_params": {"chi_max": 40, "svd_min": 1e-7}}
        (engine := tenpy.TEBDEngine(neel(model), model, options)).run()
        return engine.psi.expectation_value("Sz")

    ours, theirs, report = both_ways(run)
    assert_allclose(ours, theirs, atol=1e-10)
    assert report.served["TEBD's bond"] > 10
