"""Inputs of any layout and dtype give the right answer, are read in place and never change."""

import tracemalloc
from types import SimpleNamespace

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg import _eager
from support.family import FUNCTIONS, blocks_for, check, over
from support.kinds import DTYPES, gaussian
from support.layouts import LAYOUTS

SVD = bl.batched_svd_compact


@over(FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_every_layout(backend, rng, function, dtype):
    shapes = [(5, 3), (2, 4), (backend.side(70), backend.side(75) if backend.scale == 1 else 3)]
    originals = blocks_for(function, rng, shapes, dtype)
    blocks = [lay_out(block) for block in originals for lay_out in LAYOUTS.values()]
    given = backend.send(blocks)
    check(function, blocks, backend.fetch(function(given)), labels=list(LAYOUTS) * len(shapes))
    assert all(map(np.array_equal, backend.fetch(given), blocks))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stack_in_every_layout(backend, rng, layout):
    stack = LAYOUTS[layout](rng.standard_normal((2, 9, 4, 3)))
    check(SVD, stack, backend.call(SVD, stack))


def test_zero_strides_and_repeated_blocks(backend, rng):
    block = gaussian(rng, 4, 5)
    blocks = [np.broadcast_to(part, (4, 5)) for part in (block[:1], block[:, :1], block[0, 0])]
    check(SVD, blocks, backend.call(SVD, blocks))
    stack = np.broadcast_to(block, (3, 4, 5))
    check(SVD, stack, backend.call(SVD, stack))
    check(SVD, stack, backend.fetch(SVD([backend.to_device(block)] * 3)))


def test_the_core_gets_the_callers_own_arrays(backend, rng, monkeypatch):
    given = backend.send([lay_out(gaussian(rng, 4, 3)) for lay_out in LAYOUTS.values()])
    promoted = backend.to_device(np.ones((2, 2), np.float32))
    seen, run = [], _eager.run
    monkeypatch.setattr(_eager, "run", lambda *call: seen.extend(call[1].arrays) or run(*call))
    bl.batched_svd_vals([promoted, *given])
    assert list(map(id, seen[1:])) == list(map(id, given))


@pytest.mark.parametrize("pack", [list, np.asarray], ids=["list", "stack"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_copies_nothing(rng, pack, layout):
    stack = LAYOUTS[layout](rng.standard_normal((2, 5000, 4)))
    stack.flags.writeable = False
    bl.batched_svd_vals(pack(stack))
    tracemalloc.start()
    bl.batched_svd_vals(pack(stack))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < stack.nbytes / 10


def unaligned(array):
    records = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def shifted_by_a_byte(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class Subclass(np.ndarray):
    pass


class WithDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class WithArrayMethod:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


FOREIGN = {
    "unaligned": unaligned,
    "shifted": shifted_by_a_byte,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "subclass": lambda array: array.view(Subclass),
    "memoryview": memoryview,
    "DLPack": WithDLPack,
    "__array__": WithArrayMethod,
    "interface": lambda array: SimpleNamespace(__array_interface__=array.__array_interface__),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", FOREIGN)
def test_other_forms_give_numpy_arrays(rng, form, dtype):
    stack = np.array(blocks_for(SVD, rng, [(9, 8)] * 16, dtype))
    blocks = [*stack, gaussian(rng, 40, 50, dtype)]
    from_list, from_stack = SVD(list(map(FOREIGN[form], blocks))), SVD(FOREIGN[form](stack))
    assert type(from_list.U[0]) is type(from_stack.U) is np.ndarray
    check(SVD, blocks, from_list)
    check(SVD, stack, from_stack)


def test_nested_lists():
    first, second = bl.batched_svd_vals([[[3, 4], [4, 3]], ((3.0, 4j),)])
    assert (first, second) == (pytest.approx([7, 1]), pytest.approx([5]))


@pytest.mark.parametrize(
    ("given", "computed"),
    [
        (["int64"], "float64"),
        (["uint8"], "float64"),
        (["bool"], "float64"),
        (["float32", "int8"], "float64"),
        (["float32", "float64"], "float64"),
        (["float64", "float32"], "float64"),
        (["float32", "complex64"], "complex64"),
        (["complex64", "float64"], "complex128"),
    ],
    ids=str,
)
def test_promotion(backend, rng, given, computed):
    blocks = [rng.integers(0, 9, (3, 4)).astype(dtype) for dtype in given]
    check(SVD, [block.astype(computed) for block in blocks], backend.call(SVD, blocks))


def test_torchs_lazy_views(backend, rng):
    if backend.library != "torch":
        pytest.skip("only torch has lazy views")
    block = gaussian(rng, 3, 4, "complex128")
    tensor = backend.to_device(block)
    assert tensor.conj().is_conj()
    assert tensor.conj().imag.is_neg()
    for view, expected in [
        (tensor.conj(), block.conj()),
        (tensor.mH, block.conj().T),
        (tensor.conj().imag, -block.imag),
    ]:
        check(SVD, [expected], backend.fetch(SVD([view])))
        check(SVD, expected, backend.fetch(SVD(view)))
    check(SVD, [block, block.conj()], backend.fetch(SVD([tensor, tensor.conj()])))


def test_torchs_modes_and_parameters():
    torch = pytest.importorskip("torch")
    block = torch.nn.Parameter(torch.tensor([[3.0, 4], [4, 3]]))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            values = bl.batched_svd_vals([block])
            bl.batched_svd_vals([2 * block], out=values)
        assert values[0].tolist() == pytest.approx([14, 2])
        assert not values[0].requires_grad
