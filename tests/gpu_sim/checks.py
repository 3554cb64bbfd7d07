"""What the tests of the GPU path share."""

import contextlib
import functools
import importlib
import multiprocessing
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor

import batched_linalg as bl
import numpy as np
from support.family import EIGH, check
from support.kinds import matrix_of_kind

from gpu_sim import backends, simulator

# They share a padded group, and only the first is of full rank.
SAMPLES = [("gaussian", 8, 6), ("ones", 5, 7), ("zero", 4, 4), ("zero rows and columns", 7, 7)]


def samples(function=bl.batched_svd_compact):
    rng = np.random.default_rng(0)
    return [matrix_of_kind(kind, rng, m, n, complex, function in EIGH) for kind, m, n in SAMPLES]


def run(gpu, function, blocks, driver="device", **keywords):
    """Hold a call's results to the contract, and return the counters of that call alone."""
    given = gpu.send(blocks)
    result, counters = counted(lambda: function(given, driver=driver, **keywords))
    check(function, blocks, gpu.fetch(result), lossy=gpu.is_lossy(driver))
    return counters


def run_warm(gpu, function, blocks, driver="device", **keywords):
    """The same, after a call that has taken care of compilation and self-checks."""
    function(gpu.send(blocks), driver=driver, **keywords)
    return run(gpu, function, blocks, driver, **keywords)


def matrices_by_driver(counters):
    """How many matrices each of the vendor's drivers was given."""
    pairs = (name.partition(":")[::2] for name in counters)
    return {driver: counters[f"{kind}:{driver}"] for kind, driver in pairs if kind == "matrices"}


def on_device(gpu, ordinal):
    module = sys.modules[gpu.library]
    return module.cuda.Device(ordinal) if gpu.library == "cupy" else module.cuda.device(ordinal)


def on_new_stream(gpu):
    cuda = sys.modules[gpu.library].cuda
    return cuda.Stream() if gpu.library == "cupy" else cuda.stream(cuda.Stream())


@contextlib.contextmanager
def on_passing_stream(gpu):
    """A new stream that is destroyed at the end, as CuPy's is when it is dropped."""
    runtime = memory_of(gpu.upload(np.ones(1))).runtime
    handle = runtime.create_stream(0)
    with runtime.on_stream(0, handle):
        yield handle
    assert simulator.core.gpusim_destroy_stream(runtime.vendor, 0, handle) == 0


def finish_all_streams(gpu):
    assert simulator.core.gpusim_synchronize_device(simulator.VENDORS.index(gpu.platform), 0) == 0


def counted(call):
    """The call's result, and its counters alone."""
    simulator.reset_counters()
    return call(), simulator.counters()


def all_waits(counters):
    return sum(
        counters[name] for name in ("waits", "event_waits", "internal_waits", "stand_in_downloads")
    )


def send_packed(gpu, blocks):
    packed = bl.pack(blocks)
    return packed.with_data(gpu.send(packed.data))


def memory_of(array):
    """The stand-in's `Buffer` behind an array."""
    return array.buffer if hasattr(array, "buffer") else array.data.mem


@contextlib.contextmanager
def capturing(array):
    """Capture what is queued on the current stream for the array's device. Gives the replay."""
    memory, graph = memory_of(array), []
    stream = memory.runtime.vendor, memory.ordinal, memory.stream
    simulator.core.gpusim_begin_capture(*stream)
    try:
        yield lambda: simulator.core.gpusim_replay(*stream, graph[0])
    finally:
        graph.append(simulator.core.gpusim_end_capture(*stream))


def send_to(gpu, ordinal, blocks):
    with on_device(gpu, ordinal):
        if gpu.library == "cupy":
            return gpu.send(blocks)
        return [sys.modules["torch"].tensor(block, device="cuda") for block in blocks]


def in_fresh_process(test):
    """For what a process does only once: load libraries, compile kernels and check drivers."""

    @functools.wraps(test)
    def launch(**arguments):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            failure = pool.submit(_run_test, test.__module__, test.__name__, arguments).result()
        assert not failure, failure

    return launch


def _run_test(module, name, arguments):
    test = getattr(importlib.import_module(module), name).__wrapped__
    warnings.simplefilter("error", RuntimeWarning)
    try:
        test(**arguments)
        backends.assert_no_violations()
    except BaseException:  # pytest's own failures are no Exceptions
        return traceback.format_exc()
    return None
