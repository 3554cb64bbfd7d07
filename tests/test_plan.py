"""`plan` tells what a call will do, and the call keeps within it."""

import pickle

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg._call.hooks import DeviceHooks
from support.family import EIGH, FUNCTIONS, TRUNCATING, blocks_for, factors, kernels, over
from support.memory import MEGABYTE, peak_growth

SVD = bl.batched_svd_compact


@over(FUNCTIONS)
def test_shapes_mirror_the_result(backend, rng, function):
    blocks = dict(enumerate(blocks_for(function, rng, [(4, 3), (2, 5), (0, 2)]), start=-1))
    shapes = {key: block.shape for key, block in blocks.items()}
    planned = bl.plan(function, shapes, float, device=backend.device).shapes
    result = backend.call(function, blocks)
    assert type(planned) is type(result)
    assert factors(function, planned) == [
        {key: array.shape for key, array in container.items()}
        for container in factors(function, result)
    ]


def test_shapes_of_lists_and_stacks():
    assert bl.plan(SVD, [(3, 2)], "float32").shapes == ([(3, 2)], [(2,)], [(2, 2)])
    assert bl.plan(bl.batched_svd_full, (7, 3, 2), int).shapes == ((7, 3, 3), (7, 2), (7, 2, 2))
    assert bl.plan(bl.batched_eigh_trunc, (2, 3, 3), complex).shapes.V == [(3, 3)] * 2
    assert bl.plan(SVD, [], float).flops == 0


@over(FUNCTIONS)
def test_a_call_keeps_within_its_workspace(backend, rng, function, monkeypatch):
    """The Julia tests count the CPU's allocations exactly; this sees them from outside."""
    shapes = [(5, 4)] * 9 + [(backend.side(150), 150 if backend.scale == 1 else 6)] * 2
    blocks = blocks_for(function, rng, shapes, "complex128")
    shapes, given = [block.shape for block in blocks], backend.send(blocks)
    planned = bl.plan(function, shapes, complex, threads=2, device=backend.device)
    if backend.platform == "cpu":
        function(given, threads=2)  # touches the code and BLAS's buffers
        used, result = peak_growth(lambda: function(given, threads=2))
        outputs = sum(array.nbytes for arrays in factors(function, result) for array in arrays)
        assert used <= planned.workspace_bytes + outputs + 2 * MEGABYTE
        return
    held, allocate = [], DeviceHooks.allocate

    def recording(hooks, size):
        address = allocate(hooks, size)
        held.append(sum(8 * buffer.shape[0] for buffer in hooks.workspace.values()))
        return address

    function(given, threads=2)  # the drivers' one-time self-checks are not in the plan
    monkeypatch.setattr(DeviceHooks, "allocate", recording)
    function(given, threads=2)
    assert max(held, default=0) <= planned.workspace_bytes


@over(FUNCTIONS)
def test_flops_are_of_the_textbook_size(function):
    real, twice, complex_ = (
        bl.plan(function, (count, 300, 300), dtype).flops
        for count, dtype in [(1, float), (2, float), (1, complex)]
    )
    assert 4 / 3 <= real / 300**3 <= 40
    assert (twice, complex_) == pytest.approx((2 * real, 4 * real))


def test_values_alone_cost_less():
    for values, whole in [(bl.batched_svd_vals, SVD), (bl.batched_eigh_vals, bl.batched_eigh_full)]:
        less, more = (bl.plan(function, (200, 200), float) for function in (values, whole))
        assert less.flops < more.flops / 2
        assert less.workspace_bytes < more.workspace_bytes


@over(FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_small_blocks_of_nearby_shapes_run_on_lanes(function, dtype):
    shapes = [(side, side if function in EIGH else side + 1) for side in [5, 6, 7, 8] * 8]
    assert kernels(function, shapes, dtype) == {"lanes"}


def test_nothing_is_computed_or_allocated():
    planned = bl.plan(SVD, [(10**6, 10**6)], float, driver="gesvd")
    assert planned.workspace_bytes > 8 * 10**12
    assert "gesvd" in str(planned)
    assert pickle.loads(pickle.dumps(planned)) == planned


def test_a_dtype_of_torch():
    torch = pytest.importorskip("torch")
    assert bl.plan(SVD, (4, 4), torch.complex64) == bl.plan(SVD, (4, 4), np.complex64)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"function": np.linalg.svd}, ValueError, "function"),
        ({"shapes": [(2, 2), (2, -1)]}, ValueError, "block 1"),
        ({"shapes": [(2, 2, 2)]}, ValueError, "block 0"),
        ({"shapes": (3,)}, ValueError, "shape"),
        ({"dtype": "float16"}, TypeError, "float16"),
        ({"driver": "gesvda"}, ValueError, "driver"),
        ({"threads": 0}, ValueError, "threads"),
        ({"device": "tpu"}, ValueError, "device"),
        ({"function": EIGH[0], "shapes": [(2, 3)]}, ValueError, "square"),
        ({"function": TRUNCATING[0], "shapes": (2, 2, 2, 2)}, ValueError, "batch axis"),
    ],
)
def test_bad_arguments(change, kind, message):
    with pytest.raises(kind, match=message):
        bl.plan(**{"function": SVD, "shapes": [(2, 2)], "dtype": float} | change)
