"""The C boundary, called as another language would: without the GIL or any Python object."""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int32, c_int64, c_void_p

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg import _runtime
from batched_linalg._call import protocol


def words(*values):
    return np.array(values, np.int64)


class Boundary:
    def __init__(self):
        table = ctypes.cast(_runtime.start(), ctypes.POINTER(ctypes.c_size_t))
        # Unlike PYFUNCTYPE, these release the GIL.
        described = json.loads(ctypes.CFUNCTYPE(ctypes.c_char_p)(table[0])())
        self._plan = ctypes.CFUNCTYPE(c_int32, c_int64, *[c_void_p] * 6)(table[1])
        self._execute = ctypes.CFUNCTYPE(c_int32, *[c_void_p] * 5)(table[2])
        self.free = ctypes.CFUNCTYPE(None, c_void_p)(table[3])
        self.operations = [operation["name"] for operation in described["operations"]]
        self.layouts = {name: dict(fields) for name, fields in described["layouts"]}
        self.statuses = {number: name for name, number in self.layouts["Status"].items()}

    def _call(self, function, *arguments):
        report = np.zeros(self.layouts["Report"]["end"], np.uint8)
        given = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in (*arguments, report)]
        return self.statuses[function(*given)]

    def plan(self, number, blocks, **changes):
        settings = dict.fromkeys(list(self.layouts["Settings"])[:-1], 0)
        settings |= {"dtype": 1, "driver": 1, "threads": 2, "groups": 1, **changes}
        table, handle = records(blocks), words(0)
        arguments = (words(*settings.values()), None, operand(table), None, handle)
        return self._call(self._plan, number, *arguments), int(handle[0])

    def values(self, handle, blocks):
        spectra = [np.zeros((min(block.shape), 1)) for block in blocks]
        inputs, outputs, status = records(blocks), records(spectra), np.zeros(len(blocks), np.int32)
        given = operand(outputs)
        results = words(given.ctypes.data, 1, status.ctypes.data, len(status), 0, 0, 0, 0)
        return self._call(self._execute, handle, operand(inputs), results, None), spectra


def records(blocks):
    return words(*[(block.ctypes.data, *block.shape, *block.strides) for block in blocks])


def operand(table):
    return words(table.ctypes.data, len(table), 2)


@pytest.fixture(scope="module")
def boundary():
    bl.batched_svd_vals(np.eye(1))
    if _runtime.current_session().route == "juliacall":
        pytest.skip("threads that end need the package's own helpers under juliacall")
    return Boundary()


def test_one_plan_serves_many_calls_from_new_threads_at_once(boundary, rng):
    shapes = [(3, 4)] * 20 + [(90, 70), (60, 60), (0, 2)]
    batches = [[rng.normal(size=shape) for shape in shapes] for _ in range(16)]
    status, handle = boundary.plan(boundary.operations.index("svd_vals") + 1, batches[0])
    assert status == "SUCCESS"
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda blocks: boundary.values(handle, blocks), batches))
    boundary.free(handle)
    for blocks, (status, spectra) in zip(batches, outcomes, strict=True):
        assert status == "SUCCESS"
        for block, values in zip(blocks, spectra, strict=True):
            assert np.allclose(values[:, 0], np.linalg.svd(block, compute_uv=False))


def test_requests_that_contradict_themselves_are_refused(boundary):
    number, blocks = boundary.operations.index("svd_vals") + 1, [np.eye(2)]
    assert boundary.plan(999, blocks) == ("BAD_REQUEST", 0)
    for changes in ({"dtype": 4}, {"threads": 0}, {"platform": -1}, {"groups": 7}):
        assert boundary.plan(number, blocks, **changes) == ("BAD_REQUEST", 0)
    _, handle = boundary.plan(number, blocks)
    assert boundary.values(handle, [np.eye(3)])[0] == "BAD_REQUEST"
    assert boundary.values(handle, blocks * 2)[0] == "BAD_REQUEST"
    assert boundary.values(handle, [np.full((2, 2), np.nan)])[0] == "NONFINITE_INPUT"
    assert boundary.values(handle, blocks)[1][0].tolist() == [[1], [1]]
    boundary.free(handle)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"version": ', '"version": 9'),
        ('["threads", 32]', '["threads", 40]'),
        ('["COMPLEX64", 2]', '["COMPLEX64", 3]'),
        ('"Request"', '"Demand"'),
    ],
)
def test_a_core_of_another_version_is_a_setup_error(monkeypatch, old, new):
    read = protocol._read_json
    altered = lambda address: json.loads(json.dumps(read(address)).replace(old, new))  # noqa: E731
    monkeypatch.setattr(protocol, "_read_json", altered)
    with pytest.raises(bl.SetupError, match="different versions"):
        protocol._connect.__wrapped__()


def test_results_of_other_names_are_a_setup_error():
    from batched_linalg._call.bind import OPERATIONS, Blockwise

    stale = Blockwise.__new__(Blockwise)
    stale.name, stale.result_type = "lq_compact", OPERATIONS["qr_compact"].result_type
    with pytest.raises(bl.SetupError, match="results of lq_compact"):
        stale.bind([[]], {})
