"""The YASTN back end against YASTN's own. YASTN is not on PyPI: put a checkout on PYTHONPATH."""

import subprocess
import sys

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg.interop.yastn import backend as batched_backend
from batched_linalg.interop.yastn import enabled
from numpy.testing import assert_allclose

yastn = pytest.importorskip("yastn")


@pytest.fixture(autouse=True)
def however_few_blocks(monkeypatch):
    monkeypatch.setattr("batched_linalg.interop.yastn._backend.FEWEST_BLOCKS", 0)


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


@pytest.mark.parametrize("base", ["np", "torch"])
def test_the_context_serves_tensors_that_were_made_or_loaded_before(base):
    plain = pair(base, "float64")[1]
    loaded = yastn.from_dict(plain.to_dict(level=2))
    expected = yastn.tensordot(plain, plain, ((2, 3), (0, 1))).to_numpy()
    for a, b in (plain, plain), (loaded, plain):
        with enabled() as report:
            assert_allclose(yastn.tensordot(a, b, ((2, 3), (0, 1))).to_numpy(), expected)
            assert not report.lost
        loaded.svd(axes=AXES)
        assert report.served["product"] and "SVD" not in report.served


def test_the_context_may_serve_one_module():
    on_numpy, on_torch = (pair(base, "float64")[1] for base in ("np", "torch"))
    with enabled(on_torch.config.backend, threads=1) as report:
        on_numpy.qr(axes=AXES)
        assert not report.served
        on_torch.qr(axes=AXES)
        assert report.served["QR"]


@pytest.mark.parametrize("base", ["np", "torch"])
@pytest.mark.parametrize("policy", ["fuse_to_matrix", "fuse_contracted", "no_fusion"])
def test_a_network_equals_yastns(base, policy, monkeypatch):
    monkeypatch.setattr(bl.interop.yastn._contractions, "FEWEST_BLOCKS", 0)
    a = pair(base, "complex128", tensordot_policy=policy)[1]

    def run():
        leaf = a.copy()
        if base == "torch":
            leaf.requires_grad_(True)
        fused = leaf.fuse_legs((0, 1, (3, 2)), mode="meta")
        result = yastn.einsum("abx,*cdx,cdef,fgah->bhge", fused, fused, leaf, leaf, order="xcdaf")
        if base == "torch":
            result.norm().backward()
        return result, leaf.grad() if base == "torch" else leaf

    expected = run()
    with enabled() as report:
        found = run()
    assert report.served.keys() == {"ncon and einsum", "charges and legs"}
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.is_consistent() and ours.get_legs() == theirs.get_legs()
        assert_allclose(ours.to_numpy(), theirs.to_numpy(), atol=1e-10)


def test_legs_that_do_not_fit_get_yastns_error(monkeypatch):
    monkeypatch.setattr(bl.interop.yastn._contractions, "FEWEST_BLOCKS", 0)
    a = pair("np", "float64")[1]
    leg = yastn.Leg(a.config, s=1, t=(-1, 0, 1), D=(2, 5, 4))
    b = yastn.rand(a.config, legs=[leg, leg.conj()])
    with enabled(), pytest.raises(yastn.YastnError, match="dimensions"):
        yastn.einsum("abcd,de,ef->abcf", a, b, b)


def test_the_context_restores_yastn_after_nesting_and_errors():
    module = yastn.backend.backend_np
    before = dict(vars(module))
    with pytest.raises(KeyError), enabled(), enabled(threads=1):
        made_inside = batched_backend(threads=3)
        raise KeyError
    assert vars(module) == before
    assert made_inside.svd.__wrapped__ is module.svd
    with pytest.raises(ValueError, match="threads"), enabled(threads=0):
        pass
    assert vars(module) == before


@pytest.mark.slow
def test_the_context_serves_a_back_end_that_is_imported_within_it():
    program = """
import sys
import yastn
from batched_linalg import interop

with interop.yastn.enabled() as outer:
    with interop.yastn.enabled(threads=1) as inner:
        assert "yastn.backend.backend_torch" not in sys.modules
        module = yastn.make_config(backend="torch").backend
        matrix = yastn.rand(yastn.make_config(backend="torch"), s=(1, -1), D=(2, 2))
        matrix.qr(axes=(0, 1))
    matrix.svd(axes=(0, 1))
assert (inner.served, outer.served) == ({"QR": 1}, {"SVD": 1})
assert not hasattr(module.svd, "__wrapped__")
assert "batched_linalg.interop" not in repr([sys.meta_path, module.__spec__])
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def decaying(rng, side, spectrum):
    """A symmetric tensor of two blocks that asks for its gradient, and random weights."""
    config = yastn.make_config(backend="torch", sym="Z2")
    a, weights = (yastn.Tensor(config, s=(1, -1)) for _ in range(2))
    for charge in (0, 1):
        Q, W = np.linalg.qr(rng.normal(size=(side, side)))[0], rng.normal(size=(side, side))
        a.set_block(ts=(charge, charge), Ds=Q.shape, val=Q * spectrum(np.arange(side)) @ Q.T)
        weights.set_block(ts=(charge, charge), Ds=W.shape, val=W + W.T)
    a.requires_grad_(True)
    return a, weights


SPECTRA = {"decaying": lambda i: np.exp(-i), "rank 4": lambda i: (i < 4) / (1 + i)}


@pytest.mark.parametrize("side", [64, 65, 100])
@pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
@pytest.mark.parametrize("which", ["SR", "LM"])
def test_the_gradient_of_eigh_at_any_side(rng, side, spectrum, which):
    a, weights = decaying(rng, side, spectrum)
    with enabled():
        D, V = yastn.eigh(a, axes=(0, 1), which=which)
        yastn.vdot(weights, yastn.tensordot(V @ D, V.conj(), (1, 1))).backward()
    assert_allclose(a.grad().data, weights.data, atol=1e-9)


@pytest.mark.parametrize("side", [64, 65, 100])
@pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
def test_the_gradient_of_svd_at_any_side(rng, side, spectrum):
    """YASTN broadens: the weights reach a pair of values only as far as they are not both tiny."""
    a, weights = decaying(rng, side, spectrum)
    with enabled():
        U, S, V = yastn.svd(a, axes=(0, 1))
        yastn.vdot(weights, U @ S @ V).backward()
    broadening = 1e-12 / float(a.data.detach().norm()) ** 2
    for sector in a.get_blocks_charge():
        u, s, vh = (factor[sector].detach().numpy() for factor in (U, S, V))
        turned = u.T @ weights[sector].numpy() @ vh.T
        gaps, sums = (s[:, None] - s) ** 2, (s[:, None] + s) ** 2
        expected = (turned + turned.T) / 2 * gaps / (gaps + broadening)
        expected += (turned - turned.T) / 2 * sums / (sums + broadening)
        np.fill_diagonal(expected, turned.diagonal())
        assert_allclose(a.grad()[sector], u @ expected @ vh, atol=1e-7)


def test_a_back_end_may_be_given_as_a_module():
    assert batched_backend(yastn.backend.backend_np) is batched_backend("np")
    with pytest.raises(ValueError, match="back end"):
        batched_backend(yastn)


def test_the_back_end_is_one_module_and_yastns_is_untouched():
    assert batched_backend() is batched_backend("np")
    assert batched_backend().svd.__wrapped__ is yastn.backend.backend_np.svd


def test_a_hook_with_another_meaning_is_lost_alone(monkeypatch):
    module, a = yastn.backend.backend_np, pair("np", "float64")[1]
    qr = module.qr
    monkeypatch.setattr(module, "qr", lambda data, meta, sizes: [-x for x in qr(data, meta, sizes)])
    monkeypatch.setattr(yastn, "__version__", "2.0.1")
    expected = a.qr(axes=AXES)[1].to_numpy()
    with pytest.warns(RuntimeWarning, match="backend_np.qr") as caught, enabled() as report:
        assert_allclose(a.qr(axes=AXES)[1].to_numpy(), expected)
        a.svd(axes=AXES)
        assert len(report.lost) == len(caught) == 1
    assert report.served["SVD"] == 1 and "QR" not in report.served


def test_remembered_answers_tell_legs_and_symmetries_apart():
    config = yastn.make_config(sym="U1")
    leg, other = (yastn.Leg(config, s=1, t=t, D=t) for t in [(1, 2), (2, 3)])
    a, b = (yastn.rand(config, legs=[x, x, x.conj(), x.conj()], n=1) for x in (leg, other))
    A, B = (x.fuse_legs([(0, 1), (2, 3)]) for x in (a, b))
    pairs = [(a, a), (a, a.transpose((1, 0, 3, 2))), (A, A), (A, B)]
    expected = [x + y for x, y in pairs]
    with enabled() as report:
        for (x, y), total in 2 * list(zip(pairs, expected, strict=True)):
            assert (x + y).get_legs() == total.get_legs() and (x + y - total).norm() == 0
            with pytest.raises(yastn.YastnError, match="Signatures"):
                x + y.transpose()
        U1, Z2 = yastn.sym.sym_U1, yastn.sym.sym_Z2
        assert [x.add_charges((1,), (1,)) for x in (U1, Z2)] == [(2,), (0,)]
        assert U1.add_charges((1,), (1,), new_signature=-1) == (-2,)
        assert U1.add_charges([1], [3]) == U1.add_charges((5,), (1,), signatures=[1, -1]) == (4,)
    assert report.served["charges and legs"] and not report.lost
