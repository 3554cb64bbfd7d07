"""Bad input gets an error that names the block, and the next call works."""

import contextlib
import ctypes
import pickle
import re
from pathlib import Path

import batched_linalg as bl
import numpy as np
import pytest
import scipy.sparse
from support.backends import ALL_DRIVERS
from support.family import EIGH, FUNCTIONS, GAUGED, blocks_for, check, over
from support.kinds import DTYPES, epsilon, gaussian

SVD = bl.batched_svd_compact


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    bl.batched_svd_vals([])  # starting Julia may report that it compiles
    capfd.readouterr()
    yield
    assert capfd.readouterr() == ("", "")


def raised(kind, backend, function, blocks, **keywords):
    """The error of a call, which has to leave the blocks as they were."""
    given = backend.send(blocks)
    with pytest.raises(kind) as caught:
        function(given, **keywords)
    np.testing.assert_equal(backend.fetch(given), blocks)
    return caught.value


@over(FUNCTIONS)
@pytest.mark.parametrize("poison", [np.nan, -np.inf, complex(1, np.inf), complex(1, np.nan)])
def test_the_first_block_that_is_not_finite_is_named(backend, rng, function, poison):
    shapes = [*[(4, 3)] * 5, (backend.side(80), 80 if backend.scale == 1 else 2), (2, 2)]
    blocks = blocks_for(function, rng, shapes, type(poison))
    for first in (6, 5, 2):
        blocks[first][-1, -1] = poison
        error = raised(bl.NonFiniteError, backend, function, blocks)
        assert error.index == first
        assert f"block {first} holds NaN or Inf" in str(error)
    check(function, blocks[:2], backend.call(function, blocks[:2]))


def test_every_driver_finds_infinity_anywhere(backend):
    for driver in backend.drivers(SVD):
        for position in range(0, 9, 1 if backend.scale == 1 else 5):
            block = np.array([[1.0, 2, 1], [1, 3, 2], [2, 1, 4]])
            block.flat[position] = np.inf
            assert raised(bl.NonFiniteError, backend, SVD, [block], driver=driver).index == 0


def test_the_index_is_a_key_or_a_tuple(backend):
    stack = np.ones((2, 3, 2, 2))
    stack[1, 2, 0, 1] = np.nan
    keyed = {"a": stack[0, 0], (1, -1): stack[1, 2]}
    for blocks, index in [(stack, (1, 2)), (stack[1], (2,)), (stack[1, 2], ()), (keyed, (1, -1))]:
        error = raised(bl.NonFiniteError, backend, SVD, blocks)
        assert repr(error.index) == repr(index)
        assert (f"block {index}" if index else "the array") in str(error)


@over(FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_result_that_overflows(backend, function, dtype):
    for side in (3, backend.side(70)):
        blocks = [np.eye(3, dtype=dtype), np.full((side, side), np.finfo(dtype).max, dtype)]
        error = raised(bl.NonFiniteError, backend, function, blocks)
        assert (error.index, "overflows" in str(error)) == (1, True)


def test_every_driver_reports_overflow(backend):
    blocks = [np.eye(2), np.full((3, 2), 1e308)]
    for driver in backend.drivers(SVD):
        assert raised(bl.NonFiniteError, backend, SVD, blocks, driver=driver).index == 1


def test_an_error_that_overflows(backend):
    blocks = [np.diag([1.5e308] * 2)]
    raised(bl.NonFiniteError, backend, bl.batched_svd_trunc, blocks, maxrank=0)


@over(EIGH)
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_limit_of_hermitian(backend, rng, function, dtype):
    for side in (4, backend.side(70) if backend.scale == 1 else 9):
        (block,) = blocks_for(function, rng, [(side, side)], dtype)
        noise = gaussian(rng, side, side, dtype)
        skew = noise - noise.conj().T
        skew *= epsilon(dtype) ** 0.5 * np.linalg.norm(block, 1) / np.linalg.norm(skew, 1)
        check(function, [block], backend.call(function, [block + skew / 4]))
        error = raised(bl.NotHermitianError, backend, function, [block, block + 2 * skew])
        assert (error.index, "block 1 is not Hermitian" in str(error)) == (1, True)


@over(EIGH)
def test_eigh_refuses_complex_diagonals_and_rectangles(backend, function):
    raised(bl.NotHermitianError, backend, function, [np.diag([1, 1j])])
    error = raised(ValueError, backend, function, {"a": np.eye(2), "b": np.ones((2, 3))})
    assert "block 'b' is not square" in str(error)


@contextlib.contextmanager
def failing(**routines):
    """Make routines of Julia's LAPACK report no convergence, and count their calls.

    Each keyword names one, and gives the number of its arguments before `info`.
    """
    path = re.search(r"/\S*/libblastrampoline\S*", Path("/proc/self/maps").read_text())[0]
    library, calls = ctypes.CDLL(path), []
    get, put = library.lbt_get_forward, library.lbt_set_forward
    get.restype, put.argtypes = ctypes.c_void_p, [ctypes.c_char_p, ctypes.c_void_p]

    def stand_in(*arguments):
        calls.append(1)
        arguments[-1][0] = 1

    info = ctypes.POINTER(ctypes.c_int64)
    stand_ins = {
        f"{name}_".encode(): ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count, info)(stand_in)
        for name, count in routines.items()
    }
    originals = {name: get(name, 64, 0) for name in stand_ins}
    try:
        for name, routine in stand_ins.items():
            put(name, routine, 64, 0, 0, 0)
        yield calls
    finally:
        for name, original in originals.items():
            put(name, original, 64, 0, 0, 0)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="finds LAPACK through /proc")
def test_a_failure_is_retried_and_the_last_one_reported(rng):
    blocks = {"empty": np.zeros((0, 0)), "full": gaussian(rng, 5, 5)}
    for routines in ({"dgesdd": 13}, {"dgesdd": 13, "dgesvd": 13}):
        with failing(**routines) as calls:
            check(SVD, blocks, SVD(blocks, driver="gesdd", threads=1))
        assert len(calls) == len(routines)
    eigh, blocks = bl.batched_eigh_full, {key: A + A.T for key, A in blocks.items()}
    with failing(dsyevd=10, dsyev=8), pytest.raises(bl.ConvergenceError) as caught:
        eigh(blocks, driver="syevd", threads=1)
    assert caught.value.index == "full"
    check(eigh, blocks, eigh(blocks, driver="syevd"))


@pytest.mark.parametrize("shape", [(), (3,), (2, 2, 2)], ids=str)
def test_a_block_that_is_not_a_matrix(backend, shape):
    error = raised(ValueError, backend, SVD, {0: np.eye(2), "x": np.ones(shape)})
    assert f"block 'x' has shape {shape}" in str(error)
    if len(shape) < 2:
        assert "2-D" in str(raised(ValueError, backend, SVD, np.ones(shape)))


def test_ragged_nested_lists():
    with pytest.raises(ValueError, match="block 0 is not a regular array"):
        SVD([[[1, 2], [3]]])


@over(FUNCTIONS)
def test_a_missing_driver_lists_those_there_are(backend, function):
    for driver in {"qr", None, *ALL_DRIVERS}.difference(backend.drivers(function)):
        error = raised(ValueError, backend, function, [np.eye(2)], driver=driver)
        assert set(re.findall(r"'(\w+)'", str(error))) == set(backend.drivers(function))


@over(FUNCTIONS)
def test_a_bad_keyword_value_is_named(function):
    bad = {"threads": [0, -1, 1.5, "2", True], "broadening": [-1, np.nan, "1"]}
    if function in GAUGED:
        bad["fix_gauge"] = ["no", None, np.ones(2)]
    for keyword, values in bad.items():
        for value in values:
            with pytest.raises(ValueError, match=keyword):
                function([np.eye(2)], **{keyword: value})


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (np.eye(2, dtype=np.float16), "float16"),
        (np.eye(2, dtype=np.longdouble), "convert it to float32"),
        (np.eye(2, dtype=object), "object"),
        (np.array([["a"]]), "dtype"),
        (np.ma.masked_array(np.eye(2)), "masked"),
        (scipy.sparse.eye(2, format="csr"), "sparse"),
    ],
    ids=["float16", "longdouble", "object", "str", "masked", "sparse"],
)
def test_unsupported_arrays(block, message):
    with pytest.raises(TypeError, match=f"block 1 .*{message}"):
        SVD([np.eye(2), block])
    with pytest.raises(TypeError, match=message):
        SVD(block)


def test_unsupported_tensors():
    torch = pytest.importorskip("torch")
    eye = torch.eye(2)
    for block in (eye.half(), eye.bfloat16(), eye.to_sparse(), eye.to("meta")):
        with pytest.raises(TypeError, match="block 1"):
            SVD([eye, block])
        with pytest.raises(TypeError, match="block 0"):
            SVD([block])


def test_mixed_libraries_and_devices(backend):
    torch = pytest.importorskip("torch")
    native = backend.to_device(np.eye(2))
    for other in (np.eye(2), torch.eye(2)):
        if type(other) is not type(native) or backend.platform != "cpu":
            for blocks in ([native, other], [other, native]):
                with pytest.raises(TypeError, match="block 1"):
                    SVD(blocks)


@pytest.mark.parametrize("blocks", [None, 3, "blocks"])
def test_something_that_is_no_container(blocks):
    with pytest.raises(TypeError, match="pass a list"):
        SVD(blocks)


@over([SVD, bl.batched_svd_vals, bl.batched_svd_trunc, bl.batched_eigh_vals])
@pytest.mark.parametrize("side", [2**23, 2**29])
def test_memory_that_cannot_be_had(backend, function, side):
    huge = backend.view(backend.upload(np.ones(1)), (side, side), (0, 0), 0)
    for blocks in ([huge], huge):
        with pytest.raises(MemoryError):
            function(blocks)
    check(function, [np.eye(2)], backend.call(function, [np.eye(2)]))


def test_outputs_too_large_to_count(backend):
    thin = backend.view(backend.upload(np.ones(1)), (2**31 - 1, 1), (0, 0), 0)
    for blocks in ([thin], thin):
        with pytest.raises(MemoryError):
            bl.batched_svd_full(blocks)


@pytest.mark.parametrize("kind", [bl.NonFiniteError, bl.ConvergenceError, bl.NotHermitianError])
def test_block_errors_are_numpys_and_pickle(kind):
    copy = pickle.loads(pickle.dumps(kind("message", (1, "a"))))
    assert isinstance(copy, np.linalg.LinAlgError)
    assert (type(copy), str(copy), copy.index) == (kind, "message", (1, "a"))


@pytest.mark.parametrize("kind", [bl.DeviceError, bl.SetupError])
def test_other_errors_pickle(kind):
    copy = pickle.loads(pickle.dumps(kind("message")))
    assert isinstance(copy, RuntimeError)
    assert (type(copy), str(copy)) == (kind, "message")
