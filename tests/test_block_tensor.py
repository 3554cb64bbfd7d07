"""`BlockTensor`: its three constructors, its mapping and its arithmetic."""

import pickle

import batched_linalg as bl
import numpy as np
import pytest
from support.networks import dense, filled, on_device, on_host

LEGS = [{"b": 2, (0, 1): 0, "a": 3}, {1: 1, -1: 2}, {5: 2}]


def some_blocks(rng, dtype="float64"):
    return filled(rng, LEGS, lambda key: key[:2] != ("a", 1), dtype)


def assert_same_blocks(tensor, blocks):
    assert list(tensor) == list(blocks) and len(tensor) == len(blocks)
    for key, value, (same_key, same_value) in zip(
        blocks, tensor.values(), tensor.items(), strict=True
    ):
        assert key in tensor and same_key == key
        for found in (tensor[key], value, same_value):
            np.testing.assert_array_equal(found, blocks[key], strict=True)


def test_a_mapping_is_copied(backend, rng):
    blocks = some_blocks(rng)
    tensor = bl.BlockTensor(backend.send(blocks))
    assert type(tensor.data) is backend.array_type
    assert_same_blocks(on_host(backend, tensor), blocks)
    assert_same_blocks(on_host(backend, bl.BlockTensor(tensor)), blocks)


def test_it_is_a_read_only_mapping_of_views(rng):
    blocks = some_blocks(rng)
    tensor = bl.BlockTensor(blocks)
    assert not any(np.shares_memory(tensor.data, x) for x in blocks.values())
    assert not np.shares_memory(tensor.data, bl.BlockTensor(tensor).data)
    assert np.shares_memory(tensor["b", 1, 5], tensor.data)
    assert tensor.get(("a", 1, 5)) is None and "b" not in tensor
    with pytest.raises(KeyError):
        tensor["a", 1, 5]
    with pytest.raises(TypeError):
        tensor["b", 1, 5] = 0
    assert list(tensor.legs) == LEGS and list(tensor.legs[1]) == [-1, 1]
    assert_same_blocks(pickle.loads(pickle.dumps(tensor)), blocks)
    assert "5 blocks with 3 axes" in repr(tensor)
    assert bl.BlockTensor({(): 2.0})[()] == 2 and len(bl.BlockTensor({})) == 0


def test_a_flat_array_is_not_copied():
    data = np.arange(12.0)
    tensor = bl.BlockTensor.from_flat(data, [(7, -1), (0, -1)], [(2, 2), (1, 2)], [6, 1])
    assert tensor.data is data
    assert_same_blocks(tensor, {(7, -1): data[6:10].reshape(2, 2), (0, -1): data[None, 1:3]})
    assert tensor.norm() == pytest.approx(np.linalg.norm([6, 7, 8, 9, 1, 2]))
    assert tensor.with_data(-data)[0, -1].tolist() == [[-1, -2]]
    assert bl.BlockTensor(tensor).data.tolist() == [6, 7, 8, 9, 1, 2]


def test_to_and_from_dense(rng):
    blocks = some_blocks(rng)
    whole = dense(blocks, LEGS)
    tensor = bl.BlockTensor.from_dense(whole, LEGS)
    assert set(tensor) == {key for key, block in blocks.items() if block.size}
    assert [list(leg.items()) for leg in tensor.legs] == [list(leg.items()) for leg in LEGS]
    np.testing.assert_array_equal(tensor.to_dense(), whole)
    larger = [{"c": 1} | LEGS[0], {-1: 2, 1: 1}, LEGS[2]]
    np.testing.assert_array_equal(tensor.to_dense(larger), dense(blocks, larger))
    assert not bl.BlockTensor.from_dense(0 * whole, LEGS).to_dense().any()
    assert bl.BlockTensor({}).to_dense(LEGS).shape == whole.shape
    assert bl.BlockTensor.from_dense(np.array(3.0), []).to_dense() == 3


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
def test_arithmetic(rng, library):
    xp = pytest.importorskip(library)
    a, b = some_blocks(rng, "complex64"), filled(rng, LEGS, lambda key: key[0] == "a", "float32")
    A, B = (bl.BlockTensor({key: xp.asarray(x) for key, x in t.items()}) for t in (a, b))
    x, y = dense(a, LEGS), dense(b, LEGS)
    for tensor, expected in (
        (A + B, x + y),
        (B - A, y - x),
        (A - A.conj(), x - x.conj()),
        (np.float32(2) * -A * 1j / A.norm(), -2j * x / np.linalg.norm(x)),
        (bl.BlockTensor.from_dense(xp.asarray(y), LEGS), y),
    ):
        assert type(tensor.data) is type(A.data)
        np.testing.assert_allclose(np.asarray(tensor.to_dense(LEGS)), expected, atol=1e-6)
    assert set(A + B) == set(a) | set(b)


def test_to_dense_on_every_device(backend, rng):
    blocks = some_blocks(rng)
    tensor = on_device(backend, blocks)
    np.testing.assert_array_equal(backend.fetch(tensor.to_dense(LEGS)), dense(blocks, LEGS))


@pytest.mark.parametrize("scale", [0, 1e-300, 1e300, np.inf])
def test_the_norm_at_any_scale(scale):
    assert bl.BlockTensor({(0,): np.full(4, scale)}).norm() == pytest.approx(2 * scale, abs=0)


def test_errors():
    one, flat = np.ones((1, 1)), bl.BlockTensor.from_flat
    tensor = bl.BlockTensor({(0, 0): one})
    for make, message in (
        (lambda: bl.BlockTensor({(0, 0): one, (1, 0): np.ones((1, 2))}), "label 0 .* on axis 1"),
        (lambda: bl.BlockTensor({(0, 0): one, (1,): one}), r"block \(1,\) .* has shape \(1, 1\)"),
        (lambda: flat(np.ones(9), [[0], [1], [0]], [[1]] * 3), "blocks 0 and 2 both have"),
        (lambda: flat(np.ones(9), [[0, 0], [0, 1]], [[1, 1], [2, 1]]), "label 0 .* on axis 0"),
        (lambda: flat(np.ones(2), [[0]], [[3]]), "ends at entry 3"),
        (lambda: flat(np.ones(2), [[0]], [[-1]]), "lies in no array"),
        (lambda: flat(np.ones(2), [[0, 0]], [[1]]), "a row per block"),
        (lambda: flat(np.ones(2), [["a"]], [[1]]), "labels must be"),
        (lambda: tensor.with_data(one), "1-D"),
        (lambda: tensor.to_dense([{0: 1}, {1: 1}]), "legs lacks the label 0 on axis 1"),
        (lambda: tensor.to_dense([{0: 1}, {0: 2}]), "size 2 on axis 1 of legs"),
        (lambda: tensor.to_dense([{0: 1}]), "each of 2 axes"),
        (lambda: bl.BlockTensor.from_dense(one, [{0: 1}, {0: 2}]), r"add up to \(1, 2\)"),
        (lambda: bl.BlockTensor.from_dense(one, [{0: 1}, {0: 1.0}]), "whole number"),
        (lambda: tensor + bl.BlockTensor({(0, 1): np.ones((2, 1))}), "label 0 has size 1"),
        (lambda: tensor - bl.BlockTensor({(0,): np.ones(1)}), "1 axes"),
    ):
        with pytest.raises(ValueError, match=message):
            make()
    for make in (
        lambda: bl.BlockTensor([one]),
        lambda: tensor + 1,
        lambda: tensor * tensor,
        lambda: np.ones(1) * tensor,
    ):
        with pytest.raises(TypeError):
            make()


def test_its_tables_make_it_again():
    labels, shapes, offsets = [[7, -(10**9)], [-2, 5]], [[1, 2], [2, 1]], [3, 0]
    for rows in (labels, [[3, 0], [-2, 5]]):
        tensor = bl.BlockTensor.from_flat(np.arange(5.0), rows, shapes, offsets)
        tables = [table.tolist() for table in (tensor.labels, tensor.shapes, tensor.offsets)]
        assert tables == [rows, shapes, offsets] and list(tensor) == list(map(tuple, rows))
    with pytest.raises(TypeError, match="integer"):
        _ = bl.BlockTensor({("up",): np.ones(1)}).labels


def test_no_function_takes_it_as_a_plain_mapping():
    blocks = {(0, 0): np.eye(2)}
    tensor = bl.BlockTensor(blocks)
    by_axes = "svd_compact svd_vals svd_trunc eigh_full eigh_vals eigh_trunc qr_compact lq_compact"
    own = "einsum tensordot copy product_svd_trunc"
    others = [name for name in bl.__all__ if name.startswith("batched_")]
    others = set(others) - {f"batched_{x}" for x in f"{by_axes} {own}".split()}
    calls = [lambda: bl.pack(tensor), lambda: bl.truncation_ranks(tensor, maxrank=1)]
    calls += [lambda: bl.batched_svd_vals(blocks, out=tensor)]
    calls += [lambda: bl.batched_matmul(blocks, blocks, out=tensor)]
    calls += [lambda: bl.plan(bl.batched_svd_vals, tensor, float)]
    for function in map(bl.__dict__.get, others):
        pairs = [(tensor, blocks), (blocks, tensor)]
        is_binary = function in (bl.batched_matmul, bl.batched_solve)
        calls += [lambda f=function, x=x: f(*x) for x in (pairs if is_binary else [(tensor,)])]
    for call in calls:
        with pytest.raises(TypeError, match=r"dict\(tensor\)"):
            call()


def test_tensordot_gives_one_if_it_gets_one(rng):
    blocks = some_blocks(rng)
    whole = dense(blocks, LEGS)
    result = bl.batched_tensordot(blocks, bl.BlockTensor(blocks), ([2, 0], [2, 0]))
    expected = np.tensordot(whole, whole, ([2, 0], [2, 0]))
    np.testing.assert_allclose(result.to_dense([LEGS[1]] * 2), expected)
    assert bl.batched_tensordot(result, result, 2)[()] == pytest.approx((expected**2).sum())
