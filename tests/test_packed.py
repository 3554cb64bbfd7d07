"""`Packed` and `pack`, and the factorizations on them."""

import pickle

import batched_linalg as bl
import numpy as np
import pytest
from support.family import (
    FUNCTIONS,
    TRUNCATING,
    WITH_OUT,
    as_result,
    assert_same_bits,
    blocks_for,
    check,
    factors,
    over,
)
from support.kinds import normal
from support.packing import fetch, scattered

SHAPES = [(3, 4), (0, 2), (5, 5), (1, 1), (7, 2), (3, 4)]


def on_host(backend, function, result):
    lists = [fetch(backend, factor) for factor in factors(function, result)]
    if function in TRUNCATING:
        return type(result)(*lists, backend.fetch(result.error))
    return lists[0] if len(lists) == 1 else type(result)(*lists)


@over(FUNCTIONS)
@pytest.mark.parametrize(("order", "dtype"), [("C", "float64"), ("F", "complex64")])
def test_each_factor_is_packed_back_to_back(backend, rng, function, order, dtype):
    blocks = blocks_for(function, rng, SHAPES, dtype)
    result = function(scattered(backend, rng, blocks, order))
    for factor in factors(function, result):
        sizes = factor.shapes.prod(1)
        assert type(factor.data) is backend.array_type
        assert (factor.order, factor.data.shape) == (order, (sizes.sum(),))
        assert factor.offsets.tolist() == (sizes.cumsum() - sizes).tolist()
    check(function, blocks, on_host(backend, function, result))


@over(TRUNCATING)
@pytest.mark.parametrize("padded", [False, True])
def test_truncations_equal_those_of_the_list(backend, rng, function, padded):
    blocks = blocks_for(function, rng, SHAPES)
    rule = {"maxrank": 3, "groups": [0, 0, 1, 1, 0, 1], "padded": padded}
    ours = on_host(backend, function, function(scattered(backend, rng, blocks), **rule))
    assert_same_bits(function, ours, backend.call(function, blocks, **rule))


def test_truncation_ranks(backend):
    spectra = bl.Packed(backend.send(np.array([5.0, 3, 4, 9, 1])), [(2,), (3,)])
    ranks, error = bl.truncation_ranks(spectra, maxrank=3)
    assert (ranks, float(backend.fetch(error))) == ([1, 2], pytest.approx(10**0.5))


@over(WITH_OUT)
@pytest.mark.parametrize("kinds", ["packed packed", "list packed", "packed list"])
def test_out(backend, rng, function, kinds):
    blocks = blocks_for(function, rng, SHAPES)
    planned = factors(function, bl.plan(function, bl.pack(blocks), float).shapes)
    given, out = ({"list": list, "packed": lambda x: x}[kind] for kind in kinds.split())
    blank = [scattered(backend, rng, list(map(np.zeros, shapes)), "F") for shapes in planned]
    targets = list(map(out, blank))
    result = function(given(scattered(backend, rng, blocks)), out=as_result(function, targets))
    assert list(map(id, factors(function, result))) == list(map(id, targets))
    check(function, blocks, as_result(function, [fetch(backend, target) for target in blank]))


def test_a_wrong_out_is_refused(rng):
    A = bl.pack([normal(rng, (2, 2)), normal(rng, (3, 3))])
    for out, message in [
        (bl.Packed(np.zeros(5), [(2,), (2,)]), "block 1"),
        (bl.Packed(np.zeros(5), [(2,)]), "block 1"),
        (bl.Packed(np.zeros(5, "float32"), [(2,), (3,)]), "float64"),
        (bl.Packed(np.zeros(5), [(2,), (3,)], [0, 1]), "overlap|share"),
        (bl.Packed(A.data, [(2,), (3,)]), "overlap|share"),
    ]:
        with pytest.raises(ValueError, match=message):
            bl.batched_svd_vals(A, out=out)


def test_blocks_may_repeat_and_data_may_be_strided_or_integer():
    data = np.arange(20)[::-2]
    S = bl.batched_svd_vals(bl.Packed(data, [(2, 2), (2, 3), (2, 2)], [1, 2, 1]))
    for values, block in zip(S, [data[1:5], data[2:8], data[1:5]], strict=True):
        np.testing.assert_allclose(values, np.linalg.svd(block.reshape(2, -1))[1])
    strided = bl.Packed(np.arange(20.0)[::-2], [(2, 3)], [2])
    np.testing.assert_allclose(bl.batched_svd_vals(strided)[0], S[1])


def test_it_is_a_sequence_of_views():
    data = np.arange(12.0)
    A = bl.Packed(data, np.array([(2, 3), (2, 2)]), order="F")
    assert (A.data is data, len(A), A.offsets.tolist()) == (True, 2, [0, 6])
    assert A[-1].tolist() == [[6, 8], [7, 9]] == A[1:][0].tolist()
    assert all(np.shares_memory(block, data) for block in A)
    assert A.with_data(-data)[0].tolist() == (-A[0]).tolist()
    assert pickle.loads(pickle.dumps(A))[1].tolist() == A[1].tolist()
    with pytest.raises(IndexError):
        A[2]


def test_the_layout_never_changes():
    shapes = np.array([(2, 2)])
    A = bl.Packed(np.ones(4), shapes)
    shapes[0] = 1000
    assert A.shapes.tolist() == [[2, 2]]
    with pytest.raises(ValueError, match="read-only"):
        A.shapes[0] = 1000
    with pytest.raises(AttributeError):
        A.offsets = [7]


def test_data_that_shrank_is_refused():
    A = bl.Packed(np.ones(4), [(2, 2)])
    A.data.resize(2, refcheck=False)
    with pytest.raises(ValueError, match="block 0"):
        bl.batched_svd_vals(A)


@pytest.mark.parametrize(
    ("shapes", "offsets", "message"),
    [
        ([(2, 2), (3, 3)], None, "block 1 ends"),
        ([(2, 2)], [7], "block 0 ends"),
        ([(1, 1), (2, 2)], [0, -1], "block 1"),
        ([(-2, -2)], None, "block 0"),
        ([(2**32, 2**32)], None, "block 0"),
        ([(1, 1)], [2**63 - 1], "block 0"),
        ([(1, 1)], [0, 1], "2 entries"),
        ([(1.5, 1)], None, "integers"),
        ([(1, 1), (1,)], None, "differ"),
    ],
)
def test_a_layout_that_leaves_the_data_is_refused(shapes, offsets, message):
    with pytest.raises(ValueError, match=message):
        bl.Packed(np.zeros(10), shapes, offsets)


@pytest.mark.parametrize("order", "CF")
def test_unpack_copies(backend, rng, order):
    blocks = [normal(rng, shape) for shape in SHAPES]
    found = bl.unpack(scattered(backend, rng, blocks, order))
    assert all(map(np.array_equal, map(backend.fetch, found), blocks)) and len(found) == len(blocks)
    packed = bl.pack(blocks)
    assert not np.shares_memory(bl.unpack(packed)[0], packed.data)
    with pytest.raises(TypeError, match="takes a Packed"):
        bl.unpack(blocks)


def test_pack_copies_and_promotes(backend, rng):
    blocks = [normal(rng, (2, 3), "float32"), normal(rng, (4, 0)), normal(rng, (3, 5)).T]
    for given in (blocks, [*blocks, normal(rng, (2, 2), "complex64")]):
        packed = bl.pack(backend.send(given))
        for ours, block in zip(fetch(backend, packed), given, strict=True):
            assert ours.dtype == np.result_type(*given)
            np.testing.assert_array_equal(ours, block)


@over(FUNCTIONS)
def test_no_blocks(function):
    assert all(len(factor) == 0 for factor in factors(function, function(bl.pack([]))))


def test_errors_name_the_block():
    with pytest.raises(bl.NonFiniteError, match="block 1"):
        bl.batched_qr_compact(bl.Packed(np.array([1, np.nan]), [(1, 1)] * 2))
    with pytest.raises(ValueError, match="2-D"):
        bl.batched_qr_compact(bl.Packed(np.ones(8), [(2, 2, 2)]))
