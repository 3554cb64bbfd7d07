"""Compiled kernels outlast their process, and nothing on the disk can break a call."""

import os
from concurrent.futures import ThreadPoolExecutor

import batched_linalg as bl
import pytest

from gpu_sim import backends
from gpu_sim.checks import in_fresh_process, on_device, run, samples


@in_fresh_process
def first_call(folder, compilations, vendor="cuda", device=0):
    os.environ["BATCHED_LINALG_KERNEL_CACHE"] = str(folder)
    gpu = backends.start("cupy", vendor)
    with on_device(gpu, device):
        assert run(gpu, bl.batched_svd_compact, samples(), "jacobi")["compilations"] in compilations


@pytest.mark.parametrize("vendor", ["cuda", "rocm"])
def test_each_architecture_is_compiled_once(tmp_path, vendor):
    for device, count in ((0, 1), (1, 1), (0, 0)):
        first_call(folder=tmp_path / "a" / "b", compilations=[count], vendor=vendor, device=device)


def test_ranks_race_and_a_damaged_file_is_replaced(tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: first_call(folder=tmp_path, compilations=[0, 1]), range(3)))
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for damaged in (whole[:100], whole[:-30] + b"?" + whole[-29:]):
        path.write_bytes(damaged)
        first_call(folder=tmp_path, compilations=[1])
        assert path.read_bytes() == whole


def test_a_folder_that_cannot_be_written_is_left_alone(tmp_path):
    (tmp_path / "file").write_text("in the way")
    first_call(folder=tmp_path / "file" / "kernels", compilations=[1])
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
