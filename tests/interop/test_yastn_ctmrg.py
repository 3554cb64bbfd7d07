"""Our steps of CTMRG against YASTN's own. YASTN is not on PyPI: put a checkout on PYTHONPATH."""

import contextlib
import functools

import numpy as np
import pytest
import scipy.linalg
from batched_linalg.interop.yastn import _ctmrg_hooks, enabled
from numpy.testing import assert_allclose

from benchmarks import ipeps

yastn = pytest.importorskip("yastn")
fpeps = pytest.importorskip("yastn.tn.fpeps")

# Whether it is fermionic, and the charges of a leg.
SYMMETRIES = {
    "none": (False, [()]),
    "Z2": (True, [0, 1]),
    "Z3": (False, [0, 1, 2]),
    "U1": (False, [-1, 0, 1]),
    "U1xU1": (True, [(0, 0), (0, 1), (1, 0), (-1, 0)]),
    "U1xU1xZ2": ((False, False, True), [(0, 0, 0), (0, 1, 1), (1, 0, 1), (-1, 0, 1)]),
}


@pytest.fixture(autouse=True)
def served(monkeypatch):
    """The names of the steps that were ours, at any size."""
    steps = []

    def noting(name, step):
        return lambda *arguments: step(*arguments) or steps.append(name)

    monkeypatch.setattr(_ctmrg_hooks, "SMALLEST_SIDE", 0)
    with enabled() as report:  # The trial takes the same steps.
        assert not report.lost
    for name in ("update_projectors", "update_site"):
        monkeypatch.setattr(_ctmrg_hooks, name, noting(name, getattr(_ctmrg_hooks, name)))
    return steps


def random_state(symmetry, lattice=None, layers=2, **options):
    fermionic, charges = SYMMETRIES[symmetry]
    config = yastn.make_config(
        sym=symmetry, fermionic=fermionic if layers == 2 else False, **options
    )
    config.backend.random_seed(0)
    lattice = lattice or fpeps.CheckerboardLattice()
    sizes = [2, 1, 1, 1][: len(charges)]
    leg = yastn.Leg(config, s=1, t=charges, D=sizes)
    end = yastn.Leg(config, s=1, t=[config.sym.zero()], D=[1])
    tensors = {}
    for site in lattice.sites():
        t, left, b, r = (end if lattice.nn_site(site, d) is None else leg for d in "tlbr")
        tensors[site] = yastn.rand(config, legs=[t.conj(), left, b, r.conj(), leg][: 3 + layers])
    return fpeps.Peps(lattice, tensors=tensors)


def both_ways(state, opts_svd, sweeps=3, init="eye", **keywords):
    """With another bra, since equal layers make ties in the cut and in the gauge."""
    bra = state.copy()
    for site in bra.sites():
        bra[site] = bra[site] + 0.3 * yastn.rand_like(bra[site])
    start = fpeps.EnvCTM(state, init=init, bra=bra)
    ours, theirs = start.copy(), start.copy()
    theirs.ctmrg_(dict(opts_svd), max_sweeps=sweeps, **keywords)
    with enabled():
        ours.ctmrg_(dict(opts_svd), max_sweeps=sweeps, **keywords)
    return ours, theirs


def assert_same_tensors(ours, theirs):
    """Without its QR, YASTN has our gauge."""
    for site in ours.sites():
        for lattice in ("env", "proj"):
            for name, expected in vars(getattr(theirs, lattice)[site]).items():
                if expected is not None:
                    found = getattr(getattr(ours, lattice)[site], name)
                    assert found.is_consistent()
                    assert (found - expected).norm() <= 1e-8 * expected.norm(), (site, name)


def spectra(environment):
    found = environment.calculate_corner_svd().values()
    return np.concatenate([np.sort(np.asarray(values.data)) for values in found])


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_every_symmetry(symmetry, dtype, served):
    state = random_state(symmetry, default_dtype=dtype)
    assert_same_tensors(*both_ways(state, {"D_total": 4}, use_qr=False))
    assert served.count("update_projectors") == served.count("update_site") == 12


@pytest.mark.parametrize("moves", ["hv", "lrtb"])
@pytest.mark.parametrize("boundary", ["infinite", "obc"])
def test_every_lattice_and_move(boundary, moves, served):
    state = random_state("Z2", fpeps.SquareLattice(dims=(3, 4), boundary=boundary))
    ours, theirs = both_ways(state, {"D_total": 4, "tol": 1e-6}, 2, moves=moves, use_qr=False)
    assert_same_tensors(ours, theirs)
    assert set(served) == {"update_projectors", "update_site"}


@pytest.mark.parametrize("options", [{"layers": 1}, {"backend": "torch"}], ids=str)
def test_other_states(options, served):
    assert_same_tensors(*both_ways(random_state("Z2", **options), {"D_total": 3}, use_qr=False))
    assert served.count("update_projectors") == 12


BY_CHARGE = {(-2,): 1, (-1,): 1, (0,): 3, (1,): 2}


@pytest.mark.parametrize("use_qr", [False, True])
@pytest.mark.parametrize(
    ("opts_svd", "keywords", "is_ours"),
    [
        ({"tol": 0.01, "D_total": 20}, {}, True),
        ({"D_block": 2}, {}, True),
        ({"D_block": BY_CHARGE, "D_total": 6}, {}, True),
        ({"D_total": 6, "fix_signs": False}, {"cutoff": 1e-30}, True),
        ({"D_total": 30, "policy": "lowrank", "D_block": 14}, {}, True),
        ({"D_total": 6, "policy": "lowrank", "D_block": BY_CHARGE}, {}, True),
        ({"D_total": 6, "truncate_multiplets": True}, {}, False),
        ({"D_total": 6, "tol_block": 0.1}, {}, False),
        ({}, {"truncation_f": lambda S: yastn.truncation_mask(S, D_total=5)}, False),
        ({"D_total": 6}, {"method": "1x2 corner"}, False),
    ],
    ids=str,
)
def test_every_option(opts_svd, keywords, is_ours, use_qr, served):
    state = random_state("U1", fpeps.SquareLattice(dims=(1, 1), boundary="infinite"))
    ours, theirs = both_ways(state, opts_svd, use_qr=use_qr, **keywords)
    assert_allclose(spectra(ours), spectra(theirs), atol=1e-9)
    assert ours[0, 0].tl.get_legs() == theirs[0, 0].tl.get_legs()
    assert ("update_projectors" in served) == is_ours


@pytest.mark.parametrize(
    ("options", "init"), [({"default_fusion": "meta"}, "eye"), ({}, "dl"), ({}, "rand")], ids=str
)
def test_other_fusions_and_starts(options, init):
    ours, theirs = both_ways(random_state("Z2", **options), {"D_total": 4}, init=init)
    assert_allclose(spectra(ours), spectra(theirs), atol=1e-9)


@pytest.mark.parametrize("checkpoint", [False, "reentrant", "nonreentrant"])
def test_gradients_go_through_yastns_steps(checkpoint, served):
    gradients = []
    for adapter in (contextlib.nullcontext(), enabled()):
        state = random_state("Z2", backend="torch")
        data = state[0, 0].data.requires_grad_()
        with adapter:
            environment = fpeps.EnvCTM(state, init="eye")
            environment.ctmrg_({"D_total": 3}, max_sweeps=2, checkpoint_move=checkpoint)
            environment[0, 0].t.norm().backward()
        gradients.append(data.grad)
    assert_allclose(*gradients, atol=1e-7)
    assert gradients[0].norm() > 1e-3 and not served


def test_another_version_keeps_its_own_steps(monkeypatch, served):
    def without_gates(tensor, *_, **__):
        return tensor

    monkeypatch.setattr(yastn.Tensor, "swap_gate", without_gates)
    monkeypatch.setattr("batched_linalg.interop._trials.VERDICTS", {})
    with pytest.warns(RuntimeWarning, match="update_extended_2x2_projectors_.*_update_env_"):
        ours, theirs = both_ways(random_state("Z2"), {"D_total": 4})
    assert_same_tensors(ours, theirs)


@pytest.mark.parametrize(("model", "bond", "chi"), [("heisenberg", 3, 31), ("hubbard", 4, 25)])
def test_a_converged_run_has_the_same_physics(model, bond, chi, monkeypatch):
    """It keeps values down to 1e-14 of the largest. With gesdd, YASTN errs there by 1e-9."""
    by_gesvd = functools.partial(scipy.linalg.svd, full_matrices=False, lapack_driver="gesvd")
    state = getattr(ipeps, model)(bond)
    monkeypatch.setattr(state.config.backend, "safe_svd", by_gesvd)
    ours, theirs = fpeps.EnvCTM(state, init="eye"), fpeps.EnvCTM(state, init="eye")
    options = {"opts_svd": {"D_total": chi, "tol": 1e-14}, "max_sweeps": 30, "corner_tol": 1e-10}
    expected = theirs.ctmrg_(**options)
    with enabled():
        found = ours.ctmrg_(**options)
    assert found.converged and abs(found.sweeps - expected.sweeps) <= 1
    assert_allclose(spectra(ours), spectra(theirs), rtol=0, atol=1e-10)
    if model == "heisenberg":
        operators = yastn.operators.Spin12(sym="U1")
        pair = operators.sp(), operators.sm()
    else:
        operators = yastn.operators.SpinfulFermions(sym="U1xU1")
        pair = operators.cp("u"), operators.c("u")
    energies = [list(x.measure_nn(*pair).values()) for x in (ours, theirs)]
    assert_allclose(*energies, rtol=0, atol=1e-10)


def test_the_spectra_settle_to_rounding(served):
    """In Ising's model, whose kept values span a wide range."""
    config = yastn.make_config(sym="Z2")
    leg = yastn.Leg(config, s=1, t=(0, 1), D=(1, 1))
    weights = yastn.eye(config, legs=[leg, leg.conj()], isdiag=False)
    weights.set_block(ts=(1, 1), val=np.tanh(0.3))
    site = yastn.ones(config, legs=[leg, leg, leg.conj(), leg.conj()])
    site = yastn.ncon([site, weights, weights], [(-0, -1, 2, 3), (2, -2), (3, -3)])
    lattice = fpeps.SquareLattice(dims=(1, 1), boundary="infinite")
    environment = fpeps.EnvCTM(fpeps.Peps(lattice, tensors={(0, 0): site}), init="eye")
    with enabled():
        run = environment.ctmrg_({"D_total": 14}, max_sweeps=40, corner_tol=2e-14)
    assert run.converged and "update_projectors" in served
