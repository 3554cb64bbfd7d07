"""What a process finds out once: its libraries, their versions, and which drivers are sound."""

import ctypes.util
import locale
import shutil

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import with_spectrum

from gpu_sim import backends, simulator
from gpu_sim.checks import in_fresh_process, matrices_by_driver, run, run_warm, samples

svd, eigh = bl.batched_svd_compact, bl.batched_eigh_full


@pytest.mark.parametrize(
    ("vendor", "function", "kind", "name", "driver"),
    [
        ("cuda", eigh, "skewed_vectors", "syevj", "syevjBatched"),
        ("rocm", svd, "wrong_vectors", "gesvd", "gesvd"),
    ],
    ids=["cuda", "rocm"],
)
@in_fresh_process
def test_a_driver_that_fails_its_self_check_is_named_once_and_shunned(
    vendor, function, kind, name, driver
):
    gpu = backends.start("cupy", vendor)
    simulator.inject(kind, driver)
    with pytest.warns(RuntimeWarning, match=f"{driver} .* self-check"):
        run(gpu, function, samples(function), name)
    counters = run(gpu, function, samples(function), name)
    assert driver not in matrices_by_driver(counters)
    assert (counters["compilations"], counters["waits"]) == (0, 1)


@in_fresh_process
def test_auto_avoids_the_gesvd_that_kills_the_context():
    gpu, rng = backends.start("cupy", "rocm"), np.random.default_rng(0)
    simulator.configure(rocsolver_version="3.32.0")
    blocks = [with_spectrum(rng, rows, 3, [1, 1 - 1e-9, 0.5]) for rows in (3, 5000)]
    assert matrices_by_driver(run_warm(gpu, svd, blocks)) == {"gesvdx": 1}
    with pytest.raises(bl.DeviceError, match="illegal memory access"):
        gpu.call(svd, blocks, driver="gesvd")


@in_fresh_process
def test_an_old_cusolver_does_without_xsyevbatched(tmp_path):
    gpu = backends.start("cupy", "cuda", simulator.installation(tmp_path, old=True))
    beyond_shared_memory = np.ones((80, 80), complex)
    assert matrices_by_driver(run_warm(gpu, eigh, [beyond_shared_memory])) == {"syevd": 1}
    planned = bl.plan(eigh, [(600, 600)], float, driver="device", device="cuda")
    assert planned.placement == ["syevd"]


@in_fresh_process
def test_an_old_rocsolver_has_no_gesdd(tmp_path):
    gpu = backends.start("cupy", "rocm", simulator.installation(tmp_path, old=True))
    with pytest.raises(bl.SetupError, match="gesdd"):
        gpu.call(svd, samples(), driver="gesdd")
    run(gpu, svd, samples())


@pytest.mark.skipif(
    any(map(ctypes.util.find_library, ("cusolver", "hiprtc"))), reason="a real one would be found"
)
@pytest.mark.parametrize(("vendor", "role"), [("cuda", "solver"), ("rocm", "compiler")])
@in_fresh_process
def test_a_missing_library_is_named(tmp_path, vendor, role):
    soname = simulator.SONAMES[role][vendor]
    gpu = backends.start("cupy", vendor, simulator.installation(tmp_path, without=[soname]))
    if role == "solver":  # which our own kernels do without
        run(gpu, eigh, samples(eigh))
    with pytest.raises(bl.SetupError, match=soname.partition(".")[0]):
        gpu.call(eigh, samples(eigh), driver="syevd")
    (tmp_path / soname).symlink_to(simulator.build() / soname)
    run(gpu, eigh, samples(eigh), "syevd")


@in_fresh_process
def test_a_gpu_that_is_newer_than_its_compiler_gets_ptx():
    gpu = backends.start("cupy", "cuda")
    simulator.configure(old_compiler=1)
    assert run(gpu, svd, samples(), "jacobi")["compilations"] == 1


@in_fresh_process
def test_nvrtc_is_found_in_its_own_wheel_in_the_version_of_the_loaded_cuda(tmp_path):
    runtime, nvrtc = (tmp_path / "nvidia" / name / "lib" for name in ("cuda_runtime", "cuda_nvrtc"))
    for path, soname in (
        (runtime / "libcudart.so.12", "librocblas.so.5"),  # any library will do
        (nvrtc / "libnvrtc.so.12", "libnvrtc.so.13"),
        (nvrtc / "libnvrtc.so.13", "libhiprtc.so.7"),  # which would fail
        (nvrtc / "libnvrtc-builtins.so.13.0", "libnvrtc-builtins.so.13.0"),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(simulator.build() / soname, path)
    ctypes.CDLL(str(runtime / "libcudart.so.12"))
    gpu = backends.start(
        "cupy", "cuda", simulator.installation(tmp_path, without=["libnvrtc.so.13"])
    )
    run(gpu, svd, samples(), "jacobi")


@in_fresh_process
def test_nvrtc_gets_its_builtins_and_leaves_the_locale_alone():
    gpu = backends.start("cupy", "cuda")
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    assert run(gpu, svd, samples(), "jacobi")["compilations"] == 1
    assert locale.getencoding() == "UTF-8"


@in_fresh_process
def test_with_48_kib_of_shared_memory_block_jacobi_leaves_complex_blocks_to_the_next_method():
    gpu = backends.start("cupy", "cuda")
    simulator.configure(shared_kib=48)
    complex_blocks = [np.ones((45, 45), complex)]
    counters = run_warm(gpu, svd, complex_blocks, "jacobi")
    assert matrices_by_driver(counters) == {"gesvdj": 1}
    shapes = (50, 200, 200)
    for dtype, is_taken in (("complex128", False), ("complex64", True)):
        placement = bl.plan(svd, shapes, dtype, device="cuda", threads=1).placement
        assert ("block_jacobi" in placement) == is_taken
