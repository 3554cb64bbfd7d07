"""The handler of XLA's custom call on a simulated device.

No JAX runs there, so this file plays XLA: it lays out the call frame that XLA would, with a stream
and buffers of the simulator's.
"""

import ctypes
import struct
import types

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg._arrays.library import Platform
from support import family
from support.old_versions import jax_in_double_precision

from gpu_sim import simulator
from gpu_sim.checks import in_fresh_process
from gpu_sim.stand_ins.device import Buffer, Runtime

jax = pytest.importorskip("jax")
bj = pytest.importorskip("batched_linalg.jax")
handler = pytest.importorskip("batched_linalg._jax.handler")

DTYPES = {"uint8": 6, "int32": 4, "float32": 11, "float64": 12, "complex64": 15, "complex128": 18}


class Xla:
    def __init__(self, vendor):
        self.runtime, self.platform = Runtime(vendor), Platform[vendor.upper()]
        self.runtime.load("solver")
        self.stream = self.runtime.streams[0] = self.runtime.create_stream(0)
        self.held, self.extras, self.errors = [], {}, []

    def record(self, *words):
        return self.hold(struct.pack(f"{len(words)}q", *words))

    def hold(self, content):
        self.held.append(ctypes.create_string_buffer(content, len(content) + 1))
        return ctypes.addressof(self.held[-1])

    def api(self):
        def fail(words):
            self.errors.append(ctypes.string_at(words[2]).decode())
            return 1

        def allocate(words):
            buffer = Buffer(self.runtime, 0, words[3])
            words[5], self.extras[buffer.ptr] = buffer.ptr, buffer

        def free(words):
            assert self.extras.pop(words[4]).size == words[3]

        functions = {
            6: fail,
            10: lambda words: words.__setitem__(3, self.stream),
            15: allocate,
            16: free,
            23: lambda words: words.__setitem__(3, 0),
        }
        kind, table = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64)), [0] * 24
        for place, function in functions.items():
            self.held.append(kind(function))
            table[place] = ctypes.cast(self.held[-1], ctypes.c_void_p).value
        return self.record(*table)

    def buffers(self, arrays):
        """The struct of arguments or results, and what it points to."""
        memory, entries = [Buffer(self.runtime, 0, x.nbytes) for x in arrays], []
        for buffer, x in zip(memory, arrays, strict=True):
            buffer.upload(x)
            dims = self.record(*x.shape)
            entries.append(self.record(48, 0, DTYPES[x.dtype.name], buffer.ptr, x.ndim, dims))
        return (40, 0, len(arrays), 0, self.record(*entries)), memory

    def run(self, *arrays, work, batch_axes):
        """Stands in for the primitive's evaluation."""
        arrays, descriptor = [np.array(x, order="C") for x in arrays], work.descriptor
        axes, words = arrays[0].shape[:batch_axes], descriptor.words(self.platform, batch_axes)
        workspace_bytes, _ = descriptor.summarize(words, self.platform, int(np.prod(axes)))
        results = [np.full((*axes, *shape), 77, dtype) for shape, dtype in descriptor.results]
        inputs, input_memory = self.buffers(arrays)
        outputs, memory = self.buffers([*results, np.zeros(workspace_bytes, np.uint8)])
        names = descriptor.names().encode()
        values = (
            self.record(5, len(words), words.ctypes.data),
            self.record(self.hold(names), len(names)),
        )
        attributes = (48, 0, 2, self.hold(struct.pack("2i", 1, 4)), 0, self.record(*values))
        frame = self.record(168, 0, self.api(), 0, 3, *inputs, *outputs, *attributes)
        failed = handler.function()(frame)
        del input_memory
        assert not self.extras
        if failed:
            raise RuntimeError(self.errors.pop())
        pairs = zip(memory, results, strict=False)
        return [buffer.download(buffer.ptr, x.shape, x.strides, x.dtype) for buffer, x in pairs]


@pytest.fixture(params=simulator.VENDORS)
def xla(request, monkeypatch):
    from batched_linalg._jax.primitives import CORE_CALL

    simulator.reset()
    stand_in = Xla(request.param)
    monkeypatch.setattr(CORE_CALL, "impl", stand_in.run)
    with jax_in_double_precision():
        yield stand_in
    assert simulator.violations() == []


@family.over([bl.batched_svd_compact, bl.batched_eigh_full, bl.batched_qr_full, *family.POLAR[:1]])
def test_factorizations(xla, function):
    rng = np.random.default_rng(0)
    blocks = family.blocks_for(function, rng, [(3, 3), (7, 2), (2, 0), (40, 36)], "float64")
    stack = np.stack(family.blocks_for(function, rng, [(4, 3)] * 5, "float64"))
    for given in (blocks, stack):
        result = getattr(bj, function.__name__)(given, driver="device")
        family.check(function, given, jax.tree.map(np.asarray, result))
    assert any("launch" in name for name in simulator.counters())


def test_truncations_and_products(xla):
    rng = np.random.default_rng(0)
    blocks = family.blocks_for(bl.batched_svd_trunc, rng, [(3, 3), (7, 2), (5, 6)], "float64")

    def everything(library):
        cut = library.batched_svd_trunc(blocks, maxrank=3, groups="aab", padded=True)
        ranks, error = library.truncation_ranks(cut.S, maxrank=2)
        return cut, np.array(ranks), error, library.batched_matmul(blocks, blocks, transa="T")

    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, 0, 1e-12), *map(everything, (bj, bl))
    )


def test_the_svd_of_a_product_iterates_in_memory_from_xla(xla):
    values = 0.5 ** np.arange(220)
    cut = bj.batched_product_svd_trunc([[np.diag(values)]] * 4, maxrank=3)
    np.testing.assert_allclose(cut.S[0], values[:3] ** 4)
    assert cut.error == pytest.approx(values[3] ** 4, rel=0.01)
    assert simulator.counters()["launches:draw_panels"] > 0


def test_an_error_names_the_block_and_the_next_call_works(xla):
    blocks = {"good": np.eye(3), "bad": np.full((2, 2), np.inf)}
    with pytest.raises(RuntimeError, match="block 'bad'"):
        bj.batched_svd_vals(blocks, on_error="raise", driver="device")
    values = bj.batched_svd_vals(blocks, driver="device")
    assert values["good"].tolist() == [1, 1, 1]
    assert np.isnan(values["bad"]).all()


@in_fresh_process
def test_a_rank_plans_on_its_own_gpu():
    Runtime("cuda").load("solver")
    traced = jax.jit(bj.batched_svd_vals).trace(np.eye(3, dtype="float32"))
    local_devices = jax.local_devices
    jax.local_devices = lambda *more, backend=None: (
        [types.SimpleNamespace(local_hardware_id=1)]
        if backend == "cuda"
        else local_devices(*more, backend=backend)
    )
    assert handler.TARGET in traced.lower(lowering_platforms=("cuda",)).as_text()
    assert [name for name in simulator.counters() if "contexts" in name] == ["contexts:1"]
