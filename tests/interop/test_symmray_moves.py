"""symmray's reshapes and contractions with the adapter, against its own."""

import numpy as np
import pytest
from batched_linalg.interop import symmray as adapter
from interop.test_symmray import sr

pytestmark = pytest.mark.filterwarnings("ignore:This fermionic array has odd parity")


@pytest.fixture(autouse=True)
def however_few_blocks(monkeypatch):
    monkeypatch.setattr("batched_linalg.interop.symmray._hooks.FEWEST_BLOCKS", 0)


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
    "align": lambda x: sr.align_axes(x, x.conj().transpose((1, 0, 2, 3)), ((0, 1), (1, 0)))[1],
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_results_equal_symmrays(array, step, monkeypatch):
    expected = step(array)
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
