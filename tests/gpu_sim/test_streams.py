"""The caller's device, stream and thread."""

from concurrent.futures import ThreadPoolExecutor

import batched_linalg as bl
import pytest
from support.family import check, over

from gpu_sim import backends, simulator
from gpu_sim.checks import in_fresh_process, on_new_stream, run, samples, send_to

ONE_OF_EACH = [bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_qr_compact]


@over(ONE_OF_EACH)
def test_work_joins_the_current_stream(gpu, function):
    """The uploads are still pending there, so any other stream would find NaN."""
    for driver in gpu.drivers(function):
        with on_new_stream(gpu):
            run(gpu, function, samples(function), driver)


@over(ONE_OF_EACH)
def test_work_stays_on_the_blocks_device(gpu, function):
    blocks = [
        block.astype("complex64") if i else block for i, block in enumerate(samples(function))
    ]
    given = send_to(gpu, 1, blocks)
    for driver in gpu.drivers(function):
        result = function(given, driver=driver)
        assert result[0][0].device == given[0].device
        promoted = [block.astype(complex) for block in blocks]
        check(function, promoted, gpu.fetch(result), lossy=gpu.is_lossy(driver))
    assert simulator.core.gpusim_current_device(simulator.VENDORS.index(gpu.platform)) == 0


def test_blocks_on_two_devices_are_refused(gpu):
    with pytest.raises(TypeError, match="block 1"):
        bl.batched_svd_vals([*send_to(gpu, 0, samples()[:1]), *send_to(gpu, 1, samples())])


def test_threads_never_share_a_handle(gpu):
    def work(_):
        with on_new_stream(gpu):
            return gpu.call(bl.batched_svd_compact, samples(), driver="gesvd")

    simulator.configure(call_delay_ms=2)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(work, range(6)):
            check(bl.batched_svd_compact, samples(), result)
    assert simulator.counters()["handles"] > 0


@in_fresh_process
def test_the_other_build_of_each_library():
    for gpu in backends.start("cupy", "rocm"), backends.start("torch", "cuda"):
        for function in ONE_OF_EACH:
            with on_new_stream(gpu):
                run(gpu, function, samples(function))
