"""Results under `jit`, containers, control flow and errors."""

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_tools import SHAPES, assert_close, in_jax, on_host, rule_for
from support import backends, family, packing

HOST = backends.numpy_backend()


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@family.over(family.FUNCTIONS)
def test_every_container_gives_the_bits_of_the_plain_call(function, dtype, rng):
    blocks = family.blocks_for(function, rng, [*SHAPES, (40, 70)], dtype)
    stack = np.stack(family.blocks_for(function, rng, [(4, 3)] * 6, dtype))
    containers = [
        blocks,
        dict(zip("abc", blocks, strict=False)),
        stack.reshape(2, 3, *stack.shape[1:]),
        stack[0],
        bl.pack(blocks),
        packing.scattered(HOST, rng, blocks, "F"),
    ]
    rule = rule_for(function)
    results = jax.jit(lambda given: [in_jax(function)(container, **rule) for container in given])(
        containers
    )
    plain = [function(container, **rule) for container in containers]
    real = np.finfo(dtype).dtype.type  # `error` is a Python number there
    assert_close(results, jax.tree.map(lambda x: real(x) if type(x) is float else x, plain), 0)
    if function not in family.TRUNCATING:
        family.check(function, blocks, on_host(results[0]))


@pytest.mark.parametrize("blocks", [[], {}, np.zeros((0, 2, 2)), bl.pack([]), [np.zeros((0, 0))]])
@family.over([bl.batched_svd_trunc, bl.batched_qr_compact])
def test_no_entries(function, blocks):
    assert_close(in_jax(function)(blocks), function(blocks, **rule_for(function)))


def test_a_call_is_one_primitive_and_one_custom_call(rng):
    blocks = family.blocks_for(bl.batched_svd_trunc, rng, SHAPES * 20)
    traced = jax.jit(lambda blocks: bj.batched_svd_trunc(blocks, maxrank=9)).trace(blocks)
    assert [equation.primitive.name for equation in traced.jaxpr.eqns].count("batched_linalg") == 1
    text = traced.lower().as_text()
    assert text.count("custom_call") == text.count("custom_call @batched_linalg") == 1
    flops = bl.plan(bl.batched_svd_trunc, SHAPES * 20, float, maxrank=9, padded=True).flops
    assert f'flops = "{flops:.0f}"' in text


def test_the_whole_rule_also_under_vmap(rng):
    samples = [family.blocks_for(bl.batched_svd_trunc, rng, SHAPES) for _ in range(3)]
    rule = {"groups": list("xyxyx"), "maxrank": {"x": 4, "y": 2}, "weights": [1, 1, 2, 1, 1]}
    keywords = {"absorb": "both", "normalize": True, "block_maxrank": [2, 2, 1, 1, 1], **rule}
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *samples)
    looped = [bl.batched_svd_trunc(sample, padded=True, **keywords) for sample in samples]
    mapped = jax.vmap(lambda sample: bj.batched_svd_trunc(sample, **keywords))(stacked)
    assert_close(mapped, jax.tree.map(lambda *leaves: np.stack(leaves), *looped))
    spectra = bl.batched_svd_vals(samples[0])
    ranks, error = jax.jit(lambda spectra: bj.truncation_ranks(spectra, **rule))(spectra)
    assert (ranks.tolist(), error) == bl.truncation_ranks(spectra, **rule)


def test_products_copies_and_contractions(rng):
    A, B = (
        [rng.standard_normal(s) for s in shapes] for shapes in ([(2, 3), (2, 4)], [(5, 3), (5, 4)])
    )
    stack, flat = rng.standard_normal((2, 3, 4, 4)), rng.standard_normal(6) + 1j
    moves = bl.Moves([(2, 3)], [0], [(3, 1)], [1], [(1, 2)], scale=2.0)
    tensor = {(0, 1): A[0], (1, 0): B[0].T}

    def everything(library, A, B, stack, flat, tensor):
        pairs = [(0, 0, 0), (1, 1, 0)]
        return (
            library.batched_matmul(A, B, transb="T", scale=1j),
            library.batched_matmul(library.pack(A), library.pack(B), pairs=pairs, transb="C"),
            library.batched_matmul({"a": A[0], "b": A[1]}, {"b": B[1].T}),
            library.batched_matmul(stack, stack, transa="T", scale=np.arange(6.0)),
            library.batched_copy(flat, moves, size=9, conj=True),
            library.batched_tensordot(tensor, tensor, ([1], [1])),
        )

    arrays = (A, B, stack, flat, tensor)
    results = jax.jit(lambda *arrays: everything(bj, *arrays))(*arrays)
    assert_close(results, everything(bl, *arrays))
    assert_close(results[1].data, (A[0] @ B[0].T + A[1] @ B[1].T).ravel())


def test_the_blocks_of_a_traced_packed(rng):
    blocks = family.blocks_for(bl.batched_svd_vals, rng, SHAPES)
    packed = packing.scattered(HOST, rng, blocks, "F")
    assert_close(jax.jit(lambda packed: (list(packed), packed[1]))(packed), (blocks, blocks[1]), 0)


def test_scan_and_while_loop(rng):
    def qr_step(matrix):
        Q, R = bj.batched_qr_compact(matrix)
        return R @ Q

    matrix = rng.standard_normal((3, 3))
    matrix = matrix @ np.diag([1.0, 2, 4]) @ np.linalg.inv(matrix)
    scanned, _ = jax.lax.scan(lambda x, _: (qr_step(x), None), matrix, length=60)
    looped = jax.lax.while_loop(lambda x: abs(jnp.tril(x, -1)).max() > 1e-13, qr_step, matrix)
    for result in (scanned, looped):
        assert_close(result.diagonal(), np.array([4.0, 2, 1]), 1e-8)


@pytest.mark.parametrize("scale", [1e-305, 1e-310])
def test_xla_flushes_no_subnormal_of_ours(scale, rng):
    blocks = [scale * rng.standard_normal((6, 5)) for _ in range(400)]
    values = bj.batched_svd_vals(np.stack(blocks))
    assert np.asarray(values).tobytes() == bl.batched_svd_vals(np.stack(blocks)).tobytes()
    assert np.asarray(values)[:, 0].min() > scale


def test_a_failed_block_is_nan_or_an_error_and_the_next_call_works():
    blocks = {"bad": np.full((2, 2), np.nan), "good": np.eye(2)}
    assert_close(bj.batched_svd_vals(blocks), {"bad": np.full(2, np.nan), "good": np.ones(2)})
    strict = jax.jit(lambda blocks: bj.batched_svd_vals(blocks, on_error="raise"))
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"NonFinite.*block 'bad'"):
        jax.block_until_ready(strict(blocks))
    assert_close(strict({**blocks, "bad": 2 * np.eye(2)})["bad"], np.full(2, 2.0))
    stack = np.stack([np.eye(2), np.triu(np.ones((2, 2)))])
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"NotHermitian.*block 1"):
        jax.block_until_ready(bj.batched_eigh_vals(stack, on_error="raise"))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: bl.batched_svd_vals([x]), TypeError, "batched_linalg.jax"),
        (lambda x: bl.batched_matmul(x, x), TypeError, "batched_linalg.jax"),
        (lambda x: bj.batched_svd_vals([x, x[0]]), ValueError, "block 1 has shape"),
        (lambda x: bj.batched_svd_vals([x.astype("float16")]), TypeError, "block 0 .*float16"),
        (lambda x: bj.batched_eigh_vals([x[:2], x]), ValueError, "block 1 .*square"),
        (lambda x: bj.batched_svd_vals([x], out=[x]), TypeError, "'out'"),
        (lambda x: bj.batched_svd_vals([x], driver="best"), ValueError, "driver"),
        (lambda x: bj.batched_svd_trunc([x], padded=False), ValueError, "padded"),
        (lambda x: bj.batched_svd_trunc([x], atol=x[0, 0]), ValueError, "atol must be"),
        (lambda x: bj.batched_matmul([x], [x]), ValueError, "product 0"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        jax.jit(call)(np.ones((3, 2)))


def test_concrete_arrays_still_give_numpy():
    assert type(bl.batched_svd_vals([jnp.eye(2)])[0]) is np.ndarray
