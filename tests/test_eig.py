"""Eigendecompositions of any square blocks, against their residuals and LAPACK."""

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import DTYPES, KINDS, epsilon, gaussian, isometry, normal, widened
from support.layouts import LAYOUTS
from support.residuals import check_gauge


def residual(block, D, V):
    """In units of n ε ‖A‖."""
    unit = len(block) * epsilon(block.dtype)
    block = block.astype(widened(block.dtype))
    scale = max(np.abs(block).max(), np.finfo(D.dtype).tiny)
    A, values = block / scale, D.astype(complex) / scale
    return np.linalg.norm(A @ V - V * values, 1) / (max(np.linalg.norm(A, 1), 1) * unit)


def check(blocks, result):
    for block, D, V in zip(blocks, *result, strict=True):
        assert D.dtype == V.dtype == np.result_type(block, np.complex64)
        assert (D.shape, V.shape) == (block.shape[:1], block.shape)
        if block.size:
            slack = 4 * epsilon(block.dtype)
            assert residual(block, D, V) < 50
            np.testing.assert_allclose(np.linalg.norm(V, axis=0), 1, len(D) * slack)
            assert (np.abs(D[1:]) * (1 - slack) <= np.abs(D[:-1])).all()
            check_gauge(V)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_kind_of_matrix(backend, rng, dtype):
    blocks = [kind(rng, n, n, dtype) for kind in KINDS.values() for n in (1, 2, 7, 24)]
    blocks += [gaussian(rng, n, n, dtype) for n in (0, backend.side(201))]
    check(blocks, backend.call(bl.batched_eig_full, blocks))


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_agree_with_lapacks(backend, rng, dtype):
    blocks = [gaussian(rng, n, n, dtype) for n in (1, 2, 3, 10, 40)]
    alone, full = (backend.call(f, blocks) for f in (bl.batched_eig_vals, bl.batched_eig_full))
    for block, *ours in zip(blocks, alone, full.D, strict=True):
        expected = np.linalg.eigvals(block.astype(widened(dtype)))
        for D in ours:
            distances = np.abs(D[:, None] - expected)
            assert max(distances.min(0).max(), distances.min(1).max()) < 2000 * epsilon(dtype)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("side", [2, 3, 6, 30])
def test_defective_blocks_do_as_well_as_in_lapack(backend, rng, dtype, side):
    jordan = (2 * np.eye(side) + np.eye(side, k=1)).astype(dtype)
    turns = [isometry(rng, side, side, dtype) for _ in range(10)]
    blocks = [jordan, jordan.T, *(Q @ jordan @ Q.conj().T for Q in turns)]
    D, _ = result = backend.call(bl.batched_eig_full, blocks)
    check(blocks, result)
    assert (D[0] == 2).all()
    # Rounding moves each value by about the root of ε.
    ours, lapacks = (np.abs(np.array(x) - 2).max() for x in (D, np.linalg.eigvals(blocks)))
    assert ours < 3 * lapacks


def test_the_order_of_equal_magnitudes(backend):
    block = np.diag([-1.0, 0, 0, 1, 3])
    block[1, 2], block[2, 1] = -1, 1
    assert backend.call(bl.batched_eig_vals, block).tolist() == [3, 1, 1j, -1j, -1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_out(backend, rng, layout):
    blocks = [gaussian(rng, n, n) for n in (3, 12)]
    out = backend.send([[np.empty(len(x), complex) for x in blocks]])
    out += backend.send([[LAYOUTS[layout](x + 0j) for x in blocks]])
    bl.batched_eig_full(backend.send(list(map(LAYOUTS[layout], blocks))), out=out)
    check(blocks, backend.fetch(out))
    with pytest.raises(ValueError, match="complex128"):
        bl.batched_eig_vals(backend.send(blocks), out=backend.send([x[0] for x in blocks]))


def test_containers(backend, rng):
    stack = normal(rng, (2, 3, 4, 4), "float32")
    D, V = backend.call(bl.batched_eig_full, stack)
    blocks = list(stack.reshape(6, 4, 4))
    check(blocks, (D.reshape(6, 4), V.reshape(6, 4, 4)))
    packed = bl.batched_eig_full(bl.pack(backend.send(blocks)))
    check(blocks, backend.fetch(list(map(list, packed))))
    keyed = backend.call(bl.batched_eig_full, dict(zip("abcdef", blocks, strict=True)))
    check(blocks, [factor.values() for factor in keyed])
    assert list(keyed.D) == list("abcdef") and bl.batched_eig_full([]) == ([], [])


def test_bad_blocks(backend):
    blocks = backend.send({"fine": np.eye(2), "bad": np.full((2, 2), np.nan)})
    with pytest.raises(bl.NonFiniteError, match="block 'bad'"):
        bl.batched_eig_vals(blocks)
    D, V = backend.fetch(bl.batched_eig_full(blocks, on_error="nan"))
    assert D["fine"].tolist() == [1, 1] and np.isnan(D["bad"]).all() and np.isnan(V["bad"]).all()
    with pytest.raises(ValueError, match="block 0 is not square"):
        backend.call(bl.batched_eig_full, [np.ones((2, 3))])


def test_plan(backend):
    full, values = (
        bl.plan(function, [(30, 30)], float, device=backend.device)
        for function in (bl.batched_eig_full, bl.batched_eig_vals)
    )
    assert (full.shapes, values.shapes) == (([(30,)], [(30, 30)]), [(30,)])
    assert 0 < values.flops < full.flops
