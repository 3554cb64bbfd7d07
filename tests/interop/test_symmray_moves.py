"""symmray's reshapes and contractions with the adapter, against its own."""

import sys

import numpy as np
import pytest
from batched_linalg._base.cache import Cache
from batched_linalg.interop import symmray as adapter
from interop.test_symmray import sr
from support.old_versions import jax_in_double_precision

autoray = pytest.importorskip("autoray")
pytestmark = pytest.mark.filterwarnings("ignore:This fermionic array has odd parity")


@pytest.fixture(autouse=True)
def however_few_blocks(monkeypatch):
    monkeypatch.setattr("batched_linalg.interop.symmray._sizes.FEWEST_BLOCKS", 0)


@pytest.fixture(params=["U1", "Z2Z2", "U1U1"])
def symmetry(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["bosonic", "fermionic"])
def array(request, rng, symmetry):
    options = {"fermionic": request.param, "seed": 1, "dtype": "complex128", "subsizes": "equal"}
    x = sr.utils.get_rand(symmetry, (5, 7, 4, 6), [False, True, True, False], **options)
    for sector in x.sectors[::5]:
        x.del_block(sector)
    return x


def contract(x, axes, **options):
    return sr.tensordot(x.conj(), x, (axes, axes), **options)


def weights(x, axis):
    sizes = x.indices[axis].chargemap.items()
    vector = sr.BlockVector({c: np.arange(i + 1.0, i + 1 + n) for i, (c, n) in enumerate(sizes)})
    vector.apply_to_arrays(lambda block: autoray.do("array", block, like=x.backend))
    return vector


STEPS = {
    "fuse": lambda x: x.fuse((3, 0), (2,)),
    "fuse twice": lambda x: x.transpose((1, 3, 0, 2)).fuse((1, 2)).fuse((2, 1), (0,)),
    "unfuse": lambda x: x.fuse((1, 3), (2, 0)).unfuse(-1),
    "unfuse all": lambda x: x.fuse((1, 3)).transpose((1, 2, 0)).unfuse_all(),
    "contract": lambda x: contract(x, (3, 1)),
    "blockwise": lambda x: contract(x, (2,), mode="blockwise"),
    "contract fused legs": lambda x: contract(x.fuse((0, 2)), (1,)).unfuse_all(),
    "matrices": lambda x: x.fuse((0, 1), (2, 3)) @ x.fuse((0, 1), (2, 3)).H,
    "to a scalar": lambda x: contract(x, (0, 1, 2, 3), preserve_array=True),
    "scale": lambda x: x.multiply_diagonal(
        [weights(x, 3), weights(x, 0), weights(x, 3)], [-1, 0, 3]
    ),
    "divide": lambda x: x.transpose((1, 0, 3, 2)).multiply_diagonal(weights(x, 0), 1, power=-1),
    "align": lambda x: sr.align_axes(x, x.conj().transpose((1, 0, 2, 3)), ((0, 1), (1, 0)))[1],
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_results_equal_symmrays(array, step, monkeypatch):
    expected = step(array)
    with adapter.enabled() as report:
        # symmray's flat arrays need NumPy 2.
        assert all(".flat." in name and np.__version__ < "2" for name in report.lost)
    for name in ("cached_fuse_block_info", "_drop_one_misaligned", "replace_with_seq"):
        monkeypatch.setattr(sr.sparse.sparse_array_common, name, None)  # which its own loops need
    for _ in range(2):
        with adapter.enabled():
            found = step(array)
        found.check()
        assert found.charge == expected.charge
        for ours, theirs in zip(found.indices, expected.indices, strict=True):
            assert ours.matches(theirs.conj())
        np.testing.assert_allclose(found.to_dense(), expected.to_dense(), atol=1e-12)


def test_a_contraction_has_symmrays_blocks_of_zeros(array):
    for sector in array.sectors[::2]:
        array.del_block(sector)
    expected = contract(array, (3, 1))
    assert expected.num_blocks > contract(array, (3, 1), mode="blockwise").num_blocks
    with adapter.enabled():
        found = contract(array, (3, 1))
    assert (found - expected).norm() < 1e-12  # which symmray refuses for other sectors


def test_a_boundary_contraction_gives_the_same_norm():
    norm = sr.PEPS_abelian_rand("U1", 3, 3, bond_dim=3, phys_dim=2, seed=0).make_norm()
    options = {"max_bond": 81, "cutoff": 0.0, "layer_tags": ["KET", "BRA"]}
    with adapter.enabled():
        found = norm.contract_boundary(**options)
    assert found == pytest.approx(norm.contract(optimize="greedy"), rel=1e-10)


def test_a_vector_that_lacks_a_charge_drops_its_blocks(array):
    vector = weights(array, 1)
    vector.del_block(vector.sectors[0])
    expected = array.multiply_diagonal(vector, 1)
    with adapter.enabled():
        assert array.multiply_diagonal(vector, 1).sectors == expected.sectors != array.sectors


def step_of_an_update(x):
    """Every kind of step, and a number that no gauge changes."""
    scaled = x.multiply_diagonal([weights(x, 0), weights(x, 2)], [0, 2])
    Q, R = scaled.fuse((1, 0), (3, 2)).qr()
    U, _, Vh = R.svd_truncated(max_bond=5, absorb="both")
    cut = sr.tensordot(Q.unfuse(0), (U @ Vh).unfuse(1), 1)
    D, V = (R @ R.H).eigh()
    square = V.multiply_diagonal(D, 1) @ V.H
    overlap = sr.tensordot(x.conj(), cut, ((0, 1, 2, 3), (1, 0, 3, 2)))
    return abs(overlap) + square.norm()


def torch_gradient(function, blocks):
    torch = pytest.importorskip("torch")
    leaves = {key: torch.tensor(block, requires_grad=True) for key, block in blocks.items()}
    (value := function(leaves)).backward()
    return value.item(), {key: leaf.grad.numpy() for key, leaf in leaves.items()}


def jax_gradient(function, blocks):
    jax = pytest.importorskip("jax")
    with jax_in_double_precision():
        value, gradient = jax.value_and_grad(function)(jax.tree.map(jax.numpy.asarray, blocks))
    return float(value), {key: np.conj(part) for key, part in gradient.items()}


@pytest.mark.parametrize("symmetry", ["Z2"])
@pytest.mark.parametrize(
    "gradient", [torch_gradient, pytest.param(jax_gradient, marks=pytest.mark.slow)]
)
def test_other_libraries_blocks_with_gradients(array, gradient, rng):
    def function(blocks):
        return step_of_an_update(array.copy_with(blocks=dict(blocks)))

    with adapter.enabled() as report:
        value, found = gradient(function, array.blocks)
    assert report.served.keys() >= {"scaling", "fusion", "split", "contraction"}
    assert not report.declined
    assert value == pytest.approx(function(array.blocks), rel=1e-12)
    steps = {key: 1e-6 * rng.normal(size=(*x.shape, 2)) @ [1, 1j] for key, x in found.items()}
    ahead, behind = (
        function({key: block + sign * steps[key] for key, block in array.blocks.items()})
        for sign in (1, -1)
    )
    slope = sum(np.vdot(found[key], step).real for key, step in steps.items())
    assert slope == pytest.approx((ahead - behind) / 2, rel=1e-6)


def test_torchs_blocks_change_in_place_each_by_itself(array):
    torch = pytest.importorskip("torch")
    array.apply_to_arrays(lambda block: torch.tensor(block, requires_grad=True))
    with adapter.enabled():
        first, second, *_ = array.fuse((0, 1)).get_all_blocks()
    loss = (second.abs() ** 2).sum()
    first *= 2
    (loss + first.abs().sum()).backward()


def test_the_cache_counts_a_result_with_far_more_blocks_than_its_operands(monkeypatch):
    index = sr.BlockIndex(dict.fromkeys(range(70), 1))
    a = sr.U1Array.random([index, index.conj()], seed=0)
    with adapter.enabled() as report:
        _ = report.lost  # The trials' tables stay out.
        monkeypatch.setattr("batched_linalg.interop.cache.CACHE", cache := Cache(1 << 30))
        product = sr.tensordot(a, a, 0)
    assert product.num_blocks == 70**2
    assert cache.nbytes > sum(map(sys.getsizeof, product.sectors))
