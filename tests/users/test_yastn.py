"""The YASTN back end against YASTN's own. YASTN is not on PyPI: put a checkout on PYTHONPATH."""

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg.interop.yastn import backend as batched_backend
from numpy.testing import assert_allclose

yastn = pytest.importorskip("yastn")


def pair(base, dtype, **options):
    """The same random U(1) tensor on our back end and on YASTN's."""
    tensors = []
    for module in (batched_backend(base), base):
        config = yastn.make_config(backend=module, sym="U1", fermionic=True, **options)
        config.backend.random_seed(0)
        leg = yastn.Leg(config, s=1, t=(-1, 0, 1), D=(2, 3, 4))
        tensors.append(yastn.rand(config, legs=[leg, leg, leg.conj(), leg.conj()], dtype=dtype))
    return tensors


def hermitian(a):
    return a + a.conj().transpose((2, 3, 0, 1))


AXES = ((0, 1), (2, 3))
SPLITS = {
    "svd": lambda a: a.svd(axes=((0, 2, 1), 3), sU=-1, fix_signs=True),
    "svdvals": lambda a: [a.svd(axes=AXES, compute_uv=False)],
    "truncation": lambda a: a.svd_with_truncation(axes=AXES, D_total=9, fix_signs=True),
    "qr": lambda a: a.qr(axes=AXES, sQ=-1),
    "eigh": lambda a: hermitian(a).eigh(axes=AXES, sU=-1, which="SR")[:1],
    "eigh of a triangle": lambda a: a.eigh(axes=AXES, which="SR")[:1],
}


@pytest.mark.parametrize("base", ["np", "torch"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_factors_equal_yastns(base, dtype, split):
    for ours, theirs in zip(*map(split, pair(base, dtype)), strict=True):
        assert ours.struct == theirs.struct
        assert_allclose(ours.to_numpy(), theirs.to_numpy(), atol=1e-11, strict=True)


@pytest.mark.parametrize("base", ["np", "torch"])
def test_eigenvectors_rebuild_the_tensor(base):
    a = hermitian(pair(base, "complex128")[0])
    D, V = a.eigh(axes=AXES, sU=-1)
    assert (yastn.tensordot(V @ D, V.conj(), axes=(2, 2)) - a).norm() < 1e-12


@pytest.mark.parametrize("scale", [1, 1e3])
def test_gradient_of_a_truncation_equals_yastns(scale):
    gradients = []
    for a in pair("torch", "float64"):
        a.requires_grad_(True)
        U, S, V = (scale * a).svd_with_truncation(axes=AXES, D_total=9)
        (((U @ S @ V).data / scale) ** 4).sum().backward()
        gradients.append(np.asarray(a.grad().data))
    assert_allclose(*gradients, atol=1e-6)


def contract_and_reshape(a):
    b = yastn.tensordot(a, a.swap_gate((0, 1)), axes=((3, 0), (1, 2)))
    b = b.fuse_legs(((2, 0), 3, 1)).transpose((2, 0, 1)).consume_transpose().unfuse_legs(1)
    weights = yastn.eye(a.config, legs=b.get_legs(0))
    weights.data[:] += weights.data.cumsum(0)
    return weights.broadcast(b, axes=0)


@pytest.mark.parametrize("base", ["np", "torch"])
@pytest.mark.parametrize("policy", ["fuse_to_matrix", "fuse_contracted", "no_fusion"])
def test_products_and_copies_equal_yastns(base, policy):
    results = []
    for a in pair(base, "complex128", tensordot_policy=policy):
        if base == "torch":
            a.requires_grad_(True)
        results.append([contract_and_reshape(a).to_numpy() for _ in range(2)])
        if base == "torch":
            contract_and_reshape(a).norm().backward()
            results[-1].append(a.grad().to_numpy())
    for ours, theirs in zip(*results, strict=True):
        assert_allclose(ours, theirs, atol=1e-8, strict=True)


def test_a_back_end_may_be_given_as_a_module():
    assert batched_backend(yastn.backend.backend_np) is batched_backend("np")
    with pytest.raises(ValueError, match="back end"):
        batched_backend(yastn)


def test_the_back_end_is_one_module_and_yastns_is_untouched():
    assert batched_backend() is batched_backend("np")
    assert batched_backend().svd.__module__ == "batched_linalg.interop.yastn"
    assert yastn.backend.backend_np.svd.__module__ == "yastn.backend.backend_np"


def test_an_unknown_yastn_is_refused(monkeypatch):
    with pytest.raises(bl.SetupError, match="meta"):
        batched_backend().qr(np.ones(4), [((0, 4), (2, 2))], (4, 4))
    monkeypatch.setattr(yastn, "__version__", "2.0.1")
    with pytest.raises(bl.SetupError, match=r"version 2\.0\.1"):
        batched_backend()
