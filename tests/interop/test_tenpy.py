"""The TeNPy adapter against TeNPy's own workers."""

import contextlib
import itertools

import numpy as np
import pytest
from batched_linalg.interop import tenpy as adapter
from numpy.testing import assert_allclose

tenpy = pytest.importorskip("tenpy")
npc = pytest.importorskip("tenpy.linalg.np_conserved")

CHARGES = npc.ChargeInfo([1, 3])


def random_leg(rng, size, qconj, blocked):
    charges = np.column_stack([rng.integers(-1, 2, size), rng.integers(0, 3, size)])
    leg = npc.LegCharge.from_qflat(CHARGES, charges, qconj)
    return leg.sort(bunch=True)[1] if blocked else leg


def random_matrix(rng, legs, dtype, qtotal=None):
    def entries(shape):
        values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
        return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)

    return npc.Array.from_func(entries, legs, dtype, qtotal, labels=["a", "b"])


@pytest.fixture
def matrix(rng):
    return random_matrix(rng, [random_leg(rng, 30, 1, True), random_leg(rng, 20, -1, True)], float)


@contextlib.contextmanager
def only_batched():
    """The adapter, with the routines of TeNPy's own loops taken away."""
    with pytest.MonkeyPatch.context() as patch, adapter.enabled() as report:
        assert not report.lost  # This runs the trials, which need those routines.
        patch.setattr(npc, "svd_flat", None)
        patch.setattr(np.linalg, "eigh", None)
        yield


def assert_same_structure(ours, theirs):
    ours.test_sanity()
    assert (ours.dtype, ours.get_leg_labels()) == (theirs.dtype, theirs.get_leg_labels())
    assert np.array_equal(ours.qtotal, theirs.qtotal)
    for leg, expected in zip(ours.legs, theirs.legs, strict=True):
        assert (type(leg), leg.qconj) == (type(expected), expected.qconj)
        leg.test_equal(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("blocked", [True, False])
def test_svd_has_tenpys_legs_values_and_product(rng, dtype, blocked):
    legs = [random_leg(rng, 40, 1, blocked), random_leg(rng, 30, -1, blocked)]
    a = random_matrix(rng, legs, dtype, [1, 2])
    atol = 1000 * np.finfo(dtype).eps
    for cutoff, qconj, qtotals in itertools.product(
        [None, 2.0], [1, -1], [[None, None], [a.qtotal, None]]
    ):
        options = {"cutoff": cutoff, "inner_qconj": qconj, "qtotal_LR": qtotals}
        results = []
        for context in (only_batched, contextlib.nullcontext):
            with context():
                U, S, Vh = npc.svd(a, inner_labels=["l", "r"], **options)
                values = npc.svd(a, compute_uv=False, cutoff=cutoff)
            results.append((U, Vh, S, values, npc.tensordot(U.scale_axis(S), Vh, 1).to_ndarray()))
        ours, theirs = results
        for i in (0, 1):
            assert_same_structure(ours[i], theirs[i])
        for i in (2, 3, 4):
            assert (ours[i].shape, ours[i].dtype) == (theirs[i].shape, theirs[i].dtype)
            assert_allclose(ours[i], theirs[i], atol=atol)


def test_full_svd(matrix):
    expected = npc.svd(matrix, full_matrices=True)
    with only_batched():
        U, S, Vh = npc.svd(matrix, full_matrices=True)
    assert_allclose(S, expected[1])
    for ours, theirs in ((U, expected[0]), (Vh, expected[2])):
        assert_same_structure(ours, theirs)
        ours, theirs = ours.to_ndarray(), theirs.to_ndarray()
        assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-13)
    rotated = U.to_ndarray().T @ matrix.to_ndarray() @ Vh.to_ndarray().T
    assert_allclose(np.sort(rotated[abs(rotated) > 1e-12]), np.sort(S))


@pytest.mark.parametrize("kind", ["blocked", "scattered", "pipe"])
@pytest.mark.parametrize("triangle", ["L", "U", "hermitian"])
@pytest.mark.parametrize("sort", [None, "m>"])
def test_eigh_reads_the_triangle_and_sorts_as_tenpy_does(rng, kind, triangle, sort):
    leg = random_leg(rng, 30, 1, kind == "blocked")
    if kind == "pipe":
        leg = npc.LegPipe([random_leg(rng, 6, 1, True), random_leg(rng, 5, 1, True)])
    a = random_matrix(rng, [leg, leg.conj()], complex)
    if triangle == "hermitian":
        a, triangle = a + a.conj().itranspose().iset_leg_labels(["a", "b"]), "L"
    a.ipurge_zeros(3.0)  # leaves sectors without a block
    expected = npc.eigh(a, triangle, sort)
    with only_batched():
        D, V = npc.eigh(a, triangle, sort)
    assert_allclose(D, expected[0], atol=1e-13)
    assert_same_structure(V, expected[1])
    ours, theirs = V.to_ndarray(), expected[1].to_ndarray()
    assert_allclose(ours.conj().T @ ours, np.eye(30), atol=1e-13)
    assert_allclose(ours * D @ ours.conj().T, theirs * D @ theirs.conj().T, atol=1e-13)


def test_errors_keep_tenpys_types(matrix):
    with adapter.enabled():
        with pytest.raises(RuntimeError, match="no singular values"):
            npc.svd(matrix, cutoff=1e9)
        with pytest.raises(RuntimeError, match="no singular values"):
            npc.svd(matrix.zeros_like())
        with pytest.raises(ValueError, match="square"):
            npc.eigh(matrix)
        with pytest.raises(ValueError, match="block 0 holds NaN"):
            npc.svd(matrix * np.nan)


def test_general_eigenproblems_stay_with_tenpy(rng):
    leg = random_leg(rng, 20, 1, True)
    a = random_matrix(rng, [leg, leg.conj()], float)
    with adapter.enabled():
        values, _ = npc.eig(a)
    assert np.array_equal(values, npc.eig(a)[0])


def dmrg_energy():
    model = tenpy.SpinChain({"L": 10, "S": 0.5, "conserve": "Sz", "bc_MPS": "finite"})
    state = tenpy.MPS.from_lat_product_state(model.lat, [["up"], ["down"]])
    options = {
        "trunc_params": {"chi_max": 16, "svd_min": 1e-10},
        "mixer": "DensityMatrixMixer",
        "mixer_params": {"disable_after": 2},
        "max_E_err": 1e-10,
        "diag_method": "lanczos",
    }
    return tenpy.TwoSiteDMRGEngine(state, model, options).run()[0]


def test_dmrg_finds_the_same_energy():
    expected = dmrg_energy()
    with pytest.MonkeyPatch.context() as patch, adapter.enabled() as report:
        assert not report.lost
        patch.setattr(npc, "svd_flat", None)
        energy = dmrg_energy()
    assert energy == pytest.approx(expected, abs=1e-8)
    assert energy == pytest.approx(-4.258035207282883, abs=1e-6)  # exact diagonalization


def test_contexts_that_overlap_as_in_two_threads():
    original = npc._svd_worker
    first, second = adapter.enabled(), adapter.enabled()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert npc._svd_worker.__wrapped__ is original
    second.__exit__(None, None, None)
    assert npc._svd_worker is original


def test_hooks_are_restored_after_nesting_and_errors():
    hooks = npc._svd_worker, npc._eig_worker
    with pytest.raises(KeyError), adapter.enabled():
        outer = npc._svd_worker
        with adapter.enabled(threads=1):
            assert npc._svd_worker is not outer
        assert npc._svd_worker is outer is not hooks[0]
        raise KeyError
    assert (npc._svd_worker, npc._eig_worker) == hooks


def test_no_hook_is_lost():
    with adapter.enabled() as report:
        assert report.lost == {}


def test_a_changed_hook_is_lost_alone(monkeypatch, rng):
    original = npc._eig_worker

    def descending(hermitian, a, sort, UPLO="L"):
        return original(hermitian, a, "m<", UPLO)

    monkeypatch.setattr(npc, "_eig_worker", descending)
    monkeypatch.setattr(tenpy, "__version__", "2.0.0")
    matrix = npc.Array.from_ndarray_trivial(np.diag([3.0, 1, 2]))
    matrix.legs[1] = matrix.legs[1].conj()
    with pytest.warns(RuntimeWarning, match="_eig_worker") as caught, adapter.enabled() as report:
        assert npc.eigh(matrix, sort="m>")[0].tolist() == [1, 2, 3]
        npc.svd(matrix)
        assert list(report.lost) == ["tenpy.linalg.np_conserved._eig_worker"]
    assert len(caught) == 1 and report.served == {"SVD": 1}
