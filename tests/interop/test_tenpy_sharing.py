"""Reading never changes a TeNPy array, and shallow copies stay linked as without the adapter."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from batched_linalg.interop import tenpy as adapter
from interop.programs import assert_alike, in_threads
from interop.test_tenpy import npc
from interop.test_tenpy_programs import dense
from numpy.testing import assert_allclose, assert_array_equal


def u1_leg(charges, side):
    return npc.LegCharge.from_qflat(npc.ChargeInfo([1]), np.repeat(charges, side)).bunch()[1]


@pytest.fixture
def transposed_product(rng):
    """Makes an array of 231 blocks, which are not sorted."""
    leg = u1_leg(range(-3, 4), 2)
    legs = [leg, leg, leg.conj(), leg.conj()]
    a = npc.Array.from_func(rng.standard_normal, legs)
    return lambda: npc.tensordot(a, a, 2).itranspose([2, 0, 3, 1])


def plain(x):
    return pickle.loads(pickle.dumps(x.copy()))


READERS = {
    "inner": lambda x: npc.inner(x, x, "range", do_conj=True),
    "inner with a sum": lambda x: npc.inner(x, x + x, "range", do_conj=True),
    "sum": lambda x: dense(x + x),
    "sum with a plain array": lambda x: dense(plain(x) - x),
    "blockwise": lambda x: dense(x.binary_blockwise(np.add, x)),
    "contract": lambda x: dense(npc.tensordot(x, x.conj(), ([0, 2, 3], [0, 2, 3]))),
    "combine": lambda x: dense(x.combine_legs([3, 0])),
    "scale": lambda x: dense(x.scale_axis(np.arange(14.0), 1)),
    "blocks": lambda x: x.to_ndarray(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).to_ndarray(),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_reading_keeps_the_order_of_blocks_and_the_link_to_a_copy(transposed_product, read):
    before = dense(transposed_product())
    with adapter.enabled():
        x = transposed_product()
        y, sectors = x.copy(deep=False), x._qdata.copy()
        read(x)
        assert_array_equal(x._qdata, sectors)
        y *= 2
    assert_allclose(dense(x), 2 * before, atol=1e-12)


@pytest.mark.parametrize("change", ["sort", "add", "add other blocks"])
def test_a_shallow_copy_sees_changes_in_place(transposed_product, change):
    def changed():
        x, other = transposed_product(), transposed_product()
        y = x.copy(deep=False)
        if change == "sort":
            y.isort_qdata()
        else:
            y += other if change == "add" else other.ipurge_zeros(npc.norm(other) / 15)
        y *= 2
        return dense(x), dense(y)

    expected = changed()
    with adapter.enabled():
        assert_alike(changed(), expected, 1e-13)


def test_threads_may_read_one_array(transposed_product, rng):
    expected = {name: read(transposed_product()) for name, read in READERS.items()}
    with adapter.enabled():
        for _ in range(25):
            x, names = transposed_product(), rng.choice(list(READERS), 4)
            readers = [lambda name=name, x=x: READERS[name](x) for name in names]
            *found, first, second = in_threads([*readers, *[lambda x=x: x.copy(deep=False)] * 2])
            assert_alike(found, [expected[name] for name in names], 1e-12)
            first *= 2
            assert_alike([dense(x), dense(second)], [2 * expected["blocks"]] * 2, 1e-12)
            assert b"batched_linalg" not in pickle.dumps(x)


def test_an_empty_product_is_zero():
    leg, odd = u1_leg(range(64), 1), np.arange(64.0) % 2
    P, Q = (npc.diag(diagonal, leg).ipurge_zeros() for diagonal in (odd, 1 - odd))
    zero = P.zeros_like()
    with adapter.enabled():
        assert npc.norm(npc.tensordot(P, Q, 1) + zero) == 0
        assert npc.norm(npc.tensordot(P, Q, 1) - zero) == 0
        assert npc.tensordot(P, Q, 1) == zero
        assert npc.inner(npc.tensordot(P, Q, 1), zero, "range", do_conj=True) == 0


@pytest.mark.slow
def test_without_tenpys_compiled_part_arithmetic_leaves_shallow_copies_alone():
    program = """
import numpy as np
from batched_linalg import interop
from tenpy.linalg import np_conserved as npc

a = npc.diag(1.0, npc.LegCharge.from_qflat(npc.ChargeInfo([1]), np.arange(64)))
with interop.tenpy.enabled():
    for x in a.copy(), npc.tensordot(a, a, 1):
        x.copy(deep=False).iscale_prefactor(2.0)
        x.copy(deep=False).iadd_prefactor_other(1.0, a)
        assert npc.norm(x) == 8
"""
    environment = os.environ | {"TENPY_NO_CYTHON": "true"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
