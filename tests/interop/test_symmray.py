"""The symmray adapter against symmray's own splits."""

import contextlib
import itertools
import os

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg.interop import symmray as adapter
from numpy.testing import assert_allclose

# quimb's reference splits would take a minute to compile.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
sr = pytest.importorskip("symmray")
qtn = pytest.importorskip("quimb.tensor")

ABSORB = [None, "s", "both", "left", "right", "U", "Us", "lsqrt", "VH", "sVH", "rsqrt"]
pytestmark = pytest.mark.filterwarnings("ignore:This fermionic array has odd parity")

TRUNCATIONS = [
    {},
    {"max_bond": 3},
    {"max_bond": 1000},
    {"max_bond": 7, "max_bond_mode": "eager"},
    {"max_bond": 9, "cutoff": 0.5},
    {"max_bond": 20, "cutoff": 3.0, "cutoff_mode": "abs"},
    {"max_bond": 20, "cutoff": 0.2, "cutoff_mode": "rsum2"},
    {"cutoff": 5.0, "cutoff_mode": "sum1"},
]


@pytest.fixture(params=itertools.product(["sparse", "packed", "flat"], [False, True]), ids=str)
def kind(request):
    if request.param[0] == "flat" and np.__version__.startswith("1."):
        pytest.skip("symmray's flat arrays need NumPy 2")
    return dict(zip(("layout", "fermionic"), request.param, strict=True))


def random_array(kind, shape, duals, charge=0, dtype="complex128"):
    symmetry, subsizes = ("Z2", "equal") if kind["layout"] == "flat" else ("U1", "maximal")
    return sr.utils.get_rand(
        symmetry, shape, duals, charge, seed=1, subsizes=subsizes, dtype=dtype, label="x", **kind
    )


def random_matrix(kind, charge=0, dtype="complex128"):
    """With the pending phases of a transposition."""
    tensor = random_array(kind, (4, 6, 4, 6), [False, True, True, False], charge, dtype)
    return tensor.fuse((0, 1), (2, 3)).transpose()


@contextlib.contextmanager
def only_batched():
    """The adapter, with symmray's routine for one block taken away."""
    with pytest.MonkeyPatch.context() as patch, adapter.enabled():
        patch.setattr(sr.linalg_common, "get_quimb_array_split", None)
        yield


def assert_same_split(split, x):
    theirs = split(x)
    with only_batched():
        ours = split(x)
    for factor, expected in zip(ours, theirs, strict=True):
        assert type(factor) is type(expected)
        if factor is None:
            continue
        factor.check()
        assert factor.dtype == expected.dtype
        # The vectors are equal up to phases, which the product below cancels.
        assert_allclose(abs(factor.to_dense()), abs(expected.to_dense()), atol=1e-9)
        if hasattr(factor, "indices"):
            assert (factor.charge, factor.duals) == (expected.charge, expected.duals)
    if theirs[0] is not None and theirs[-1] is not None:
        products = [(factors[0] @ factors[-1]).to_dense() for factors in (ours, theirs)]
        assert_allclose(*products, atol=1e-9)


def truncations(kind):
    if kind["layout"] == "flat":
        return [{}, {"max_bond": 6}]
    return TRUNCATIONS


@pytest.mark.parametrize(("charge", "dtype"), [(0, "float64"), (1, "complex128")])
def test_truncated_svd(kind, charge, dtype):
    x = random_matrix(kind, charge, dtype)
    for options, absorb in itertools.product(truncations(kind), [None, "both", "left"]):
        assert_same_split(lambda x, o=options, a=absorb: x.svd_truncated(absorb=a, **o), x)


@pytest.mark.parametrize("absorb", ABSORB)
def test_every_way_to_absorb(kind, absorb):
    assert_same_split(lambda x: x.svd_truncated(absorb=absorb), random_matrix(kind))


@pytest.mark.parametrize("positive", [False, True])
def test_truncated_eigh(kind, positive):
    x = random_matrix({**kind, "fermionic": False} if positive else kind)
    x = x @ x.H if positive else x  # otherwise only the lower triangle counts
    for options in truncations(kind):
        options = {"absorb": "both" if positive else None, "positive": positive, **options}
        assert_same_split(lambda x, options=options: x.eigh_truncated(**options), x)


def test_qr_and_lq(kind):
    x = random_matrix(kind, charge=1)
    assert_same_split(lambda x: x.qr(stabilized=True), x)
    assert_same_split(lambda x: x.lq(stabilized=True), x)


def test_equal_values_at_the_cut_are_all_kept():
    index = sr.BlockIndex({-1: 2, 0: 1, 1: 2})
    blocks = {(-1, -1): np.diag([2.0, 1.0]), (0, 0): np.eye(1) * 4, (1, 1): np.diag([2.0, 0.5])}
    x = sr.U1Array((index, index.conj()), charge=0, blocks=blocks)
    with only_batched():
        _, s, _ = x.svd_truncated(max_bond=2, absorb=None)
    assert sorted(s.to_dense()) == [2, 2, 4]


@pytest.mark.parametrize("phase", [-1, 1j])
def test_permuted_diagonal_blocks_tie_exactly(rng, phase):
    for _ in range(20):
        diagonals = [rng.choice([0.1, 0.3, 1 / 3, 0.7], side) for side in rng.integers(1, 20, 9)]
        index = sr.BlockIndex(dict(enumerate(map(len, diagonals))))
        blocks = {(q, q): rng.permutation(np.diag(phase * d)) for q, d in enumerate(diagonals)}
        values = np.sort(np.concatenate(diagonals))
        max_bond = int(rng.integers(1, len(values)))
        x = sr.U1Array((index, index.conj()), charge=0, blocks=blocks)
        with only_batched():
            _, s, _ = x.svd_truncated(max_bond=max_bond, absorb=None)
        assert sorted(s.to_dense()) == list(values[values >= values[-max_bond]])


@pytest.mark.parametrize("layout", ["sparse", "packed"])
@pytest.mark.parametrize("method", ["svd_truncated", "eigh_truncated"])
def test_the_sectors_q_and_minus_q_stay_tied(layout, method):
    i, j = np.indices((5, 5))
    blocks = {(q, q): (i * i + 3 * j + i * j + abs(q)) % 7 - 3 + np.eye(5) for q in range(-4, 5)}
    index = sr.BlockIndex(dict.fromkeys(range(-4, 5), 5))
    x = sr.U1Array((index, index.conj()), charge=0, blocks=blocks)
    split = getattr(x.to_packed() if layout == "packed" else x, method)
    for max_bond in (1, 2, 4, 9):
        expected = split(max_bond=max_bond, absorb=None)[0].indices[1].chargemap
        with only_batched():
            kept = split(max_bond=max_bond, absorb=None)[0].indices[1].chargemap
        assert kept == expected == {-q: size for q, size in kept.items()}


@pytest.mark.parametrize("method", ["svd", "qr", "lq"])
def test_quimb_splits_a_tensor(kind, method):
    data = random_array(kind, (4, 6, 4, 6), [False, True, True, False], charge=1)
    tensor = qtn.Tensor(data, inds="abcd")

    def split_and_join():
        parts = tensor.split(["c", "a"], method=method, max_bond=8, cutoff=0.0, get="tensors")
        return qtn.tensor_contract(*parts, output_inds="abcd").data.to_dense()

    expected = split_and_join()
    with only_batched():
        assert_allclose(split_and_join(), expected, atol=1e-11)


def test_other_methods_and_options_stay_with_symmray():
    x = random_matrix({"layout": "sparse", "fermionic": False})
    splits = [lambda: x.svd_via_eig(), lambda: x.eigh_truncated(absorb=None, shift=0.1)]
    for split in splits:
        with adapter.enabled():
            values = split()[1].to_dense()
        assert np.array_equal(values, split()[1].to_dense())


def test_hooks_are_restored_after_an_error(kind):
    x = random_matrix(kind)
    original = type(x)._split_abelian
    with pytest.raises(bl.NonFiniteError), adapter.enabled():
        (x * np.nan).svd_truncated(max_bond=4)
    assert type(x)._split_abelian is original


def test_a_changed_hook_is_lost_alone(monkeypatch):
    monkeypatch.setattr(sr.flat.flat_array_common.FlatArrayCommon, "_split_abelian", lambda x: x)
    monkeypatch.setattr(sr, "__version__", "0.6.0")
    with (
        pytest.warns(RuntimeWarning, match=r"_split_abelian \(it takes \(x\)"),
        adapter.enabled() as report,
    ):
        random_matrix({"layout": "sparse", "fermionic": False}).qr()
        assert len(report.lost) == 1 and report.served["split"] == 1
