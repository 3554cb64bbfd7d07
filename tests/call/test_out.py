"""`out=`: results go into the caller's own arrays."""

import collections

import batched_linalg as bl
import numpy as np
import pytest
from support.backends import map_arrays
from support.family import TRUNCATING, WITH_OUT, as_result, blocks_for, check, factors, over
from support.kinds import gaussian
from support.layouts import LAYOUTS

SVD, QR = bl.batched_svd_compact, bl.batched_qr_compact
CONTAINERS = {"list": list, "dict": lambda blocks: dict(enumerate(blocks)), "stack": np.array}


@over(WITH_OUT)
@pytest.mark.parametrize("container", CONTAINERS)
def test_an_earlier_result_is_filled_and_returned(backend, rng, function, container):
    earlier, blocks = (
        CONTAINERS[container](blocks_for(function, rng, [(3, 4)] * 3, "complex64")) for _ in "ab"
    )
    out = function(backend.send(earlier))
    result = function(backend.send(blocks), out=out)
    assert type(result) is type(out)
    assert list(map(id, factors(function, result))) == list(map(id, factors(function, out)))
    check(function, blocks, backend.fetch(out))


@over(WITH_OUT)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(backend, rng, function, layout):
    shapes = [*[(5, 3)] * 4, (2, 4), (backend.side(70), 20 if backend.scale < 1 else 75)]
    blocks = blocks_for(function, rng, shapes)
    planned = bl.plan(function, [block.shape for block in blocks], float).shapes
    blank = [
        [LAYOUTS[layout](np.full(shape, np.nan)) for shape in container]
        for container in factors(function, planned)
    ]
    out = backend.send(as_result(function, blank))
    function(backend.send(blocks), out=out)
    check(function, blocks, backend.fetch(out))


def test_interleaved_views_of_the_buffer_that_holds_the_input(backend, rng):
    block, host = gaussian(rng, 3, 3), np.full(5 * 9, np.nan)
    host[::5] = block.ravel()
    flat = backend.upload(host)
    given, U, Vh = (backend.view(flat, (3, 3), (15, 5), offset) for offset in range(3))
    result = SVD([given], out=([U], [backend.view(flat, (3,), (5,), 3)], [Vh]))
    check(SVD, [block], backend.fetch(result))
    assert np.isfinite(backend.to_host(flat)).sum() == 3 * 9 + 3


def test_a_mapping_is_matched_by_key(backend):
    out = backend.send({"b": np.zeros(1), "a": np.zeros(1)})
    bl.batched_svd_vals(backend.send({"a": np.full((1, 1), 2.0), "b": np.ones((1, 1))}), out=out)
    assert backend.fetch(out) == {"a": 2, "b": 1}


def test_overlap_is_refused_before_anything_is_written(backend):
    host = np.arange(1.0, 21)
    flat = backend.upload(host)

    def at(offset, strides=(2, 1)):
        return backend.view(flat, (2, 2), strides, offset)

    for Q, R, message in [
        (at(0), at(8), "an input"),
        (at(8), at(3), "an input"),
        (at(8), at(11), "another output"),
        (at(8), at(12, (0, 1)), "itself"),
        (at(8), at(12, (1, 1)), "itself"),
    ]:
        with pytest.raises(ValueError, match=f"block 0 overlaps.*{message}"):
            QR([at(0)], out=([Q], [R]))
    assert np.array_equal(backend.to_host(flat), host)


def test_overlap_with_an_input_that_is_converted_is_refused(backend):
    host = np.arange(1.0, 13)
    flat = backend.upload(host)
    blocks = [backend.to_device(np.ones((1, 1), complex)), backend.view(flat, (2, 2), (4, 2), 0)]
    first = backend.to_device(np.zeros(1))
    with pytest.raises(ValueError, match="block 1 overlaps an input"):
        bl.batched_svd_vals(blocks, out=[first, backend.view(flat, (2,), (1,), 1)])
    assert np.array_equal(backend.to_host(flat), host)
    between = backend.view(flat, (2,), (2,), 1)
    bl.batched_svd_vals(blocks, out=[first, between])
    assert backend.to_host(between) == pytest.approx(np.linalg.svd([[1, 3], [5, 7]])[1])


def test_overlap_with_a_lazy_view_is_refused():
    torch = pytest.importorskip("torch")
    block = torch.ones(2, 2, dtype=torch.complex64)
    with pytest.raises(ValueError, match="overlaps an input"):
        QR(block.mH, out=(block, torch.empty_like(block)))


S, U = np.zeros(2), np.zeros((2, 2))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (([U], [S]), "tuple of 3"),
        (U, "tuple of 3"),
        (([U], [S, S], [U]), "2 entries for 1 blocks"),
        (([U], {0: S}, [U]), "one entry per block"),
        (([U], [np.zeros(3)], [U]), r"block 0 .* shape \(2,\)"),
        (([U], [np.zeros((2, 1))], [U]), r"block 0 .* shape \(2,\)"),
        (([U.astype("float32")], [S], [U]), "block 0 .* float64"),
        (([U], [S.astype("complex128")], [U]), "block 0 .* float64"),
        (([U], [0.0], [U]), "block 0 .* not a float"),
    ],
)
def test_a_wrong_out_is_refused(backend, out, message):
    with pytest.raises(ValueError, match=message):
        SVD([backend.to_device(np.eye(2))], out=map_arrays(backend.to_device, out))


def test_arrays_that_cannot_be_written_are_refused():
    torch = pytest.importorskip("torch")
    for block, values in [
        (np.eye(2), np.frombuffer(bytes(16))),
        (np.eye(2), np.ma.zeros(2)),
        (np.eye(2), np.zeros(2, np.dtype(float).newbyteorder())),
        (np.eye(2), torch.zeros(2, dtype=torch.float64)),
        (torch.eye(2), np.zeros(2, np.float32)),
        (torch.eye(2), torch.zeros(2, requires_grad=True)),
        (torch.eye(2), torch.zeros(2, device="meta")),
        (torch.eye(2), torch.zeros(2, dtype=torch.complex64).conj().imag),
    ]:
        with pytest.raises(ValueError, match="block 0 must be a writable"):
            bl.batched_svd_vals([block], out=[values])
    with pytest.raises(ValueError, match="gradients"):
        bl.batched_svd_vals([torch.eye(2, requires_grad=True)], out=[torch.zeros(2)])


def test_autograd_notices_that_out_was_overwritten():
    torch = pytest.importorskip("torch")
    values = torch.ones(2)
    loss = torch.ones(2, requires_grad=True) @ values
    bl.batched_svd_vals(torch.eye(2), out=values)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@over(TRUNCATING)
def test_a_truncation_takes_no_out(function):
    with pytest.raises(TypeError, match="out"):
        function([np.eye(2)], out=())


def test_named_outputs_go_by_name(rng):
    block = rng.standard_normal((3, 3))
    out = collections.namedtuple("Reordered", "Vh S U")(
        np.empty((3, 3)), np.empty(3), np.empty((3, 3))
    )
    result = bl.batched_svd_compact(block, out=out)
    assert result.U is out.U
    np.testing.assert_allclose(out.U * out.S @ out.Vh, block)
