"""TeNPy's contractions and reshapes with the adapter, against NumPy and against TeNPy's own."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from batched_linalg.interop import tenpy as adapter
from interop.test_tenpy import assert_same_structure, npc, random_leg
from numpy.testing import assert_allclose, assert_array_equal
from support.kinds import normal


@pytest.fixture(autouse=True)
def however_few_blocks(monkeypatch):
    monkeypatch.setattr("batched_linalg.interop.tenpy._hooks.FEWEST_BLOCKS", 1)


def tensor(rng, legs, labels, dtype=float):
    """Its blocks are not sorted, and some are missing."""
    a = npc.Array.from_func(
        lambda shape: normal(rng, shape, dtype), legs, dtype, [1, 2], labels=labels
    )
    kept = rng.permutation(a.stored_blocks)[3:]
    a._data, a._qdata, a._qdata_sorted = [a._data[i] for i in kept], a._qdata[kept], False
    return a


@pytest.fixture(params=[True, False], ids=["blocked", "unblocked"])
def pair(request, rng):
    p, q, r, s = (random_leg(rng, size, 1, request.param) for size in (12, 7, 9, 5))
    a = tensor(rng, [p, q.conj(), r, s.conj()], list("pqrs"))
    return a, tensor(rng, [s, p, q], list("stq"), complex)


def is_flat(array):
    return type(array) is not npc.Array


def assert_as_without(work, *arrays):
    """Twice, since the second time finds its tables."""
    expected = work(*(array.copy() for array in arrays))
    for _ in range(2):
        with adapter.enabled():
            found = work(*(array.copy() for array in arrays))
        assert is_flat(found)
        assert_same_structure(found, expected)
        assert_allclose(found.to_ndarray(), expected.to_ndarray(), atol=1e-11)


def contracted(a, b):
    return npc.tensordot(a, b, (["s", "q"], ["s", "q"]))


STEPS = {
    "contract": contracted,
    "by a count": lambda a, b: npc.tensordot(a, b, 1),
    "twice": lambda a, b: npc.tensordot(a.conj(), contracted(a, b), ("r*", "r")),
    "transpose": lambda a, b: contracted(a, b).transpose(["t", "p", "r"]).itranspose(),
    "combine": lambda a, b: a.combine_legs([["r", "p"], ["s"]], new_axes=[2, 0], qconj=[-1, 1]),
    "combine a result": lambda a, b: contracted(a, b).combine_legs(["t", "p"]),
    "split": lambda a, b: a.combine_legs([["r", "p"], ["s", "q"]]).itranspose().split_legs(),
    "split one": lambda a, b: a.combine_legs([["r", "p"], ["s", "q"]]).split_legs(1),
    "scale": lambda a, b: contracted(a, b).itranspose().scale_axis(np.arange(9.0), "r"),
    "scale to complex": lambda a, b: a.iscale_axis(1j * np.arange(7), "q"),
    "add": lambda a, b: contracted(a, b).itranspose() * 3 - 1j * contracted(a, b).itranspose(),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_results_equal_tenpys(pair, step):
    assert_as_without(step, *pair)


def test_norms_and_inner_products(pair):
    dense = np.tensordot(*(array.to_ndarray() for array in pair), ([3, 1], [0, 2]))
    with adapter.enabled():
        c, d = contracted(*pair), contracted(*pair) * 2j
        assert npc.inner(c, d, do_conj=True) == pytest.approx(2j * np.vdot(dense, dense))
        assert npc.inner(c, d, "range", do_conj=True) == pytest.approx(npc.inner(c.conj(), d))
        assert npc.norm(d) == pytest.approx(2 * np.linalg.norm(dense))
        assert npc.norm(pair[0]) == pytest.approx(np.linalg.norm(pair[0].to_ndarray()))


def test_copies_share_blocks_as_tenpys_do(pair):
    with adapter.enabled():
        c = contracted(*pair).itranspose()
        before = c.copy().to_ndarray()
        shallow, deep, turned = c.copy(deep=False), c.copy(), c.copy(deep=False).itranspose()
        c *= 2
        shallow._data[0][...] *= 1  # no longer flat, but the same memory
        c *= 2
    assert_array_equal(shallow.to_ndarray(), 4 * before)
    assert_array_equal(deep.to_ndarray(), before)
    assert_array_equal(turned.to_ndarray(), before.T)


def test_blocks_that_do_not_meet_give_zero(pair):
    a, b = pair
    sectors = np.arange(a.shape[3]) < a.legs[3].slices[1]
    a, b = (
        a.scale_axis(1.0 * sectors, "s").ipurge_zeros(),
        b.scale_axis(1.0 - sectors, "s").ipurge_zeros(),
    )
    with adapter.enabled():
        c = contracted(a, b).itranspose()
        assert (c.stored_blocks, npc.norm(c + c)) == (0, 0)
    c.test_sanity()


@pytest.mark.parametrize("store", [lambda c: pickle.loads(pickle.dumps(c)), copy.deepcopy])
def test_what_is_stored_needs_no_adapter(pair, store):
    with adapter.enabled():
        assert b"batched_linalg" not in pickle.dumps(contracted(*pair))
        stored = store(contracted(*pair))
    assert not is_flat(stored)
    assert_allclose(stored.to_ndarray(), contracted(*pair).to_ndarray(), atol=1e-12)


def test_errors_are_tenpys(pair):
    a, b = pair
    with adapter.enabled():
        with pytest.raises(ValueError, match="incompatible LegCharge"):
            npc.tensordot(a, b, ("p", "t"))
        with pytest.raises(ValueError, match="axes has wrong length"):
            contracted(a, b).itranspose([0, 0, 1])
        with pytest.raises(KeyError, match="Label not found"):
            npc.tensordot(a, b, ("x", "t"))


def test_qr_has_tenpys_legs_and_factors(pair):
    matrices = pair[0].combine_legs([[0, 1], [2, 3]]), pair[1].combine_legs([0, 1]).itranspose()
    for a, qconj, qtotal in itertools.product(matrices, (1, -1), (None, [2, 1])):
        options = {"inner_labels": ["i", "j"], "inner_qconj": qconj, "qtotal_Q": qtotal}
        with pytest.MonkeyPatch.context() as patch, adapter.enabled():
            patch.setattr(np.linalg, "qr", None)
            Q, R = npc.qr(a, **options)
        for ours, theirs in zip((Q, R), npc.qr(a, **options), strict=True):
            assert_same_structure(ours, theirs)
        assert npc.norm(npc.tensordot(Q, R, 1) - a) < 1e-12
        assert_allclose(
            npc.tensordot(Q.conj(), Q, (0, 0)).to_ndarray(), np.eye(Q.shape[1]), atol=1e-13
        )
