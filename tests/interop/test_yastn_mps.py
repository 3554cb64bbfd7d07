"""Our steps of DMRG and TDVP against YASTN's.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

import pytest
from batched_linalg.interop.yastn import enabled

yastn = pytest.importorskip("yastn")
mps = pytest.importorskip("yastn.tn.mps")

CHARGES = {"Z2": 0, "U1xU1": (3, 2), "U1xU1xZ2": (3, 2, 1)}


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr("batched_linalg.interop.yastn._mps.FEWEST_BLOCKS", 0)


def chain(symmetry, dtype="float64"):
    ops = yastn.operators.SpinfulFermions(sym=symmetry)
    ops.random_seed(0)
    identity = mps.product_mpo(ops.I(), 6)
    terms = [mps.Hterm(3, [i], [ops.n("u") @ ops.n("d")]) for i in range(6)]
    for bond in [(i, (i + 1) % 6)[::way] for i in range(6) for way in (1, -1)]:
        terms += [mps.Hterm(-1, bond, [ops.cp(spin), ops.c(spin)]) for spin in "ud"]
    states = [mps.random_mps(identity, n=CHARGES[symmetry], D_total=24, dtype=dtype) for _ in "ab"]
    return ops, 0.5 * mps.generate_mpo(identity, terms), *states


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("symmetry", CHARGES)
def test_each_step(symmetry, dtype):
    _, H, bra, ket = chain(symmetry, dtype)

    def run():
        environment = mps.Env(bra, [H, ket]).setup_(to="first").setup_(to="last")
        applied = environment.Heff1(ket[2], 2), environment.Heff2(ket.pre_2site((2, 3)), (3, 2))
        return *applied, environment.F[3, 4], environment.F[2, 1]

    expected = run()
    with enabled() as report:
        found = run()
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.is_consistent() and (ours.n, ours.s) == (theirs.n, theirs.s)
        assert (ours - theirs).norm() <= 1e-13 * theirs.norm()
    assert report.served["effective Hamiltonian"] == 2 and report.served["MPS environment"] == 12


@pytest.mark.parametrize("symmetry", CHARGES)
def test_two_sites_are_joined_with_every_block(symmetry):
    *_, state = chain(symmetry)
    state[2] = yastn.Tensor(state.config, s=(site := state[2]).s, n=site.n)
    for charges in site.get_blocks_charge()[1:]:
        state[2].set_block(charges, site[charges].shape, site[charges])
    for bond in [(2, 3), (0, 1), (4, 5)]:
        expected = state.pre_2site(bond)
        with enabled() as report:
            found = state.pre_2site(bond)
        full = yastn.zeros(state.config, legs=expected.get_legs(), n=expected.n)
        assert (found.struct, found.slices) == (full.struct, full.slices)
        assert (found - expected).norm() < 1e-13 and report.served["joining of two sites"] == 1


def test_an_operator_with_a_charge():
    ops, _, _, ket = chain("U1xU1")
    creation = mps.generate_mpo(mps.product_mpo(ops.I(), 6), [mps.Hterm(1, [2], [ops.cp("u")])])
    bra = creation @ ket
    expected = mps.measure_mpo(bra, creation, ket)
    with enabled():
        assert mps.measure_mpo(bra, creation, ket) == pytest.approx(expected, rel=1e-12) != 0


def test_dmrg_and_tdvp():
    _, H, start, other = chain("U1xU1")

    def run():
        state, options = start.copy(), {"method": "2site", "opts_svd": {"D_total": 64}}
        energy = mps.dmrg_(state, H, max_sweeps=2, **options).energy
        evolved = other.copy().canonize_(to="first")
        next(mps.tdvp_(evolved, H, times=(0, 0.1), dt=0.1, **options))
        return energy, abs(mps.vdot(state, evolved))

    expected = run()
    with enabled() as report:
        assert run() == pytest.approx(expected, abs=1e-8)
    assert report.served["effective Hamiltonian"] > 100


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("symmetry", CHARGES)
@pytest.mark.parametrize("cut", [{"D_total": 9}, {"tol": 0.05}], ids=str)
def test_the_split_of_two_sites(symmetry, dtype, cut):
    start = chain(symmetry, dtype)[2].canonize_(to="first")

    def run():
        state = start.copy()
        weight = state.post_2site_(state.pre_2site((2, 3)), (2, 3), cut)
        return weight, state.pC, state[2], state[2, 3], state[3]

    expected = run()
    with enabled() as report:
        weight, centre, U, S, V = run()
    assert report.served["split of two sites"] == 1
    assert (weight, centre) == (pytest.approx(expected[0], abs=1e-13), expected[1])
    for ours, theirs in zip((U, S, V), expected[2:], strict=True):
        assert (ours.struct, ours.slices, ours.hfs) == (theirs.struct, theirs.slices, theirs.hfs)
    assert (U @ S @ V - expected[2] @ expected[3] @ expected[4]).norm() < 1e-13


def test_the_transfer_matrix_of_a_peps():
    fpeps = pytest.importorskip("yastn.tn.fpeps")
    ops, lattice = yastn.operators.Spin12(sym="Z2"), fpeps.SquareLattice((2, 3), "obc")
    state = fpeps.product_peps(lattice, ops.vec_z(1))
    with enabled() as report:
        values = fpeps.EnvBoundaryMPS(state, {"D_total": 4}, setup="lr").measure_1site(ops.sz())
    assert list(values.values()) == pytest.approx([0.5] * 6)
    assert report.declined["MPS environment", "other tensors"]
