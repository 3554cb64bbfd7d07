"""The simulator itself, through the vendors' C interfaces: right answers, and each refusal."""

import ctypes
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from support.kinds import gaussian

from gpu_sim import simulator
from gpu_sim.stand_ins.device import Buffer, Runtime, check

cuda, nvrtc, cusolver = (simulator.load_library("cuda", role) for role in simulator.SONAMES)
hip, hiprtc, rocsolver = (simulator.load_library("rocm", role) for role in simulator.SONAMES)
ctypes.CDLL(str(simulator.build() / "libnvrtc-builtins.so.13.0"))
RUNTIMES = {vendor: Runtime(vendor) for vendor in simulator.VENDORS}


class Array:
    """A column-major device array that ctypes passes as its address."""

    def __init__(self, vendor, host, *, upload=True, ordinal=0):
        self.host = np.asfortranarray(host)
        self.buffer = Buffer(RUNTIMES[vendor], ordinal, self.host.nbytes)
        self._as_parameter_ = c_void_p(self.buffer.ptr)
        if upload:
            self.buffer.upload(self.host)

    def get(self):
        like = self.host
        return self.buffer.download(self.buffer.ptr, like.shape, like.strides, like.dtype)


def empty(vendor, shape, dtype):
    return Array(vendor, np.empty(shape, dtype), upload=False)


def created(constructor, *arguments):
    handle = c_void_p()
    check(constructor(byref(handle), *arguments))
    return handle


def assert_violation(text):
    assert any(text in line for line in simulator.violations()), simulator.violations()


@pytest.fixture(autouse=True)
def fresh_devices():
    simulator.reset()
    with RUNTIMES["cuda"].on_device(0), RUNTIMES["rocm"].on_device(0):
        yield
    simulator.reset()


def gesvdj_batched(a, *, lwork_change=0):
    """cuSOLVER's status, and U, S and V, for one complex matrix."""
    m, n = a.host.shape
    u, s, v = empty("cuda", (m, m), "D"), empty("cuda", min(m, n), "d"), empty("cuda", (n, n), "D")
    head = created(cusolver.cusolverDnCreate), 1, m, n, a, m, s, u, m, v, n
    options, lwork = created(cusolver.cusolverDnCreateGesvdjInfo), c_int(1)
    status = cusolver.cusolverDnZgesvdjBatched_bufferSize(*head, byref(lwork), options, 1)
    work, info = empty("cuda", lwork.value, "D"), empty("cuda", 1, "i")
    tail = work, lwork.value + lwork_change, info, options, 1
    status = status or cusolver.cusolverDnZgesvdjBatched(*head, *tail)
    return status, u.get(), s.get(), v.get()


def test_cusolver_returns_full_factors_and_v_and_destroys_its_input(rng):
    a = Array("cuda", gaussian(rng, 7, 4, np.complex128))
    status, u, s, v = gesvdj_batched(a)
    assert (status, simulator.violations()) == (0, [])
    np.testing.assert_allclose(u[:, :4] * s @ v.conj().T, a.host, atol=1e-14)
    np.testing.assert_allclose(u.conj().T @ u, np.eye(7), atol=1e-14)
    assert np.isnan(a.get()).all()


def test_null_vectors_are_mixed_with_the_padding():
    padded = np.zeros((8, 8), complex)
    padded[:4, :4] = 1
    _, u, _, _ = gesvdj_batched(Array("cuda", padded))
    assert np.linalg.norm(u[4:, :4]) > 0.1


@pytest.mark.parametrize(
    ("rows", "ordinal", "lwork_change", "violation"),
    [(33, 0, 0, "exceed 32"), (4, 1, 0, "wrong device"), (4, 0, -1, "workspace too small")],
)
def test_cusolver_refuses(rows, ordinal, lwork_change, violation):
    a = Array("cuda", np.ones((rows, 4), complex), ordinal=ordinal)
    assert gesvdj_batched(a, lwork_change=lwork_change)[0] == 3
    assert_violation(violation)


@pytest.mark.parametrize(("driver", "least", "most"), [("gesvd", 0, 1e-14), ("gesdd", 1e-11, 1e-6)])
def test_rocsolver_returns_vh_and_loses_small_values_on_the_gram_route(rng, driver, least, most):
    left, right = (np.linalg.qr(gaussian(rng, m, 12, np.complex128))[0] for m in (12, 15))
    a = Array("rocm", left * np.logspace(0, -14, 12) @ right.conj().T)
    u, s, vh = empty("rocm", (12, 12), "D"), empty("rocm", 12, "d"), empty("rocm", (12, 15), "D")
    e, info, stride = empty("rocm", 11, "d"), empty("rocm", 1, "i"), c_int64(0)
    head = created(rocsolver.rocblas_create_handle), 192, 192, 12, 15, a, 12, stride, s, stride
    extra = (e, stride, 201) if driver == "gesvd" else ()
    solve = getattr(rocsolver, f"rocsolver_z{driver}_strided_batched")
    assert solve(*head, u, 12, stride, vh, 12, stride, *extra, info, 1) == 0
    assert least <= np.linalg.norm(u.get() * s.get() @ vh.get() - a.host) < most


def test_work_waits_for_its_own_stream():
    a, host = Array("cuda", np.ones(4)), np.zeros(4)
    other = c_void_p(RUNTIMES["cuda"].create_stream(0))
    check(cuda.cuMemcpyDtoHAsync_v2(c_void_p(host.ctypes.data), a, c_size_t(32), other))
    assert not host.any()
    check(cuda.cuStreamSynchronize(other))
    assert np.isnan(host).all()


def test_freed_memory_serves_only_the_work_that_its_own_stream_has_queued():
    for stream in (None, c_void_p(RUNTIMES["cuda"].create_stream(0))):
        assert simulator.violations() == []
        check(cuda.cuMemsetD8Async(empty("cuda", 4, "d"), 0, c_size_t(32), stream))
        check(cuda.cuStreamSynchronize(stream))
    assert_violation("use after free")


KERNEL = """
extern __shared__ double shared_memory[];
extern "C" __global__ void __launch_bounds__(128) reverse_and_sum(double* x, int barrier) {
    shared_memory[threadIdx.x] = x[threadIdx.x];
    if (barrier) __syncthreads();
    double sum = shared_memory[blockDim.x - 1 - threadIdx.x];
    for (int offset = 1; offset < warpSize; offset *= 2) sum += SHUFFLE(sum, offset);
    x[threadIdx.x] = sum;
}
"""
TOOLCHAINS = {
    "cuda": (nvrtc, "nvrtc", "CUBIN", cuda, "cu", "-arch=sm_80", "__shfl_xor_sync(~0u, v, o)"),
    "rocm": (hiprtc, "hiprtc", "Code", hip, "hip", "--offload-arch=gfx90a", "__shfl_xor(v, o)"),
}


def run_kernel(vendor, x, *, barrier=1, shared_bytes=1024):
    """The status of the wait."""
    compiler, rtc, image_name, runtime, prefix, option, shuffle = TOOLCHAINS[vendor]
    source = f"#define SHUFFLE(v, o) {shuffle}{KERNEL}".encode()
    program = created(compiler[f"{rtc}CreateProgram"], source, b"", 0, None, None)
    check(compiler[f"{rtc}CompileProgram"](program, 1, byref(ctypes.c_char_p(option.encode()))))
    image = ctypes.create_string_buffer(4096)
    check(compiler[f"{rtc}Get{image_name}"](program, image))
    module = created(runtime[f"{prefix}ModuleLoadData"], image)
    function = created(runtime[f"{prefix}ModuleGetFunction"], module, b"reverse_and_sum")
    values = x._as_parameter_, c_int(barrier)
    arguments = (c_void_p * 2)(*map(ctypes.addressof, values))
    launch = cuda.cuLaunchKernel if vendor == "cuda" else hip.hipModuleLaunchKernel
    check(launch(function, 1, 1, 1, 128, 1, 1, shared_bytes, None, arguments, None))
    return runtime[f"{prefix}StreamSynchronize"](None)


@pytest.mark.parametrize(("vendor", "width"), [("cuda", 32), ("rocm", 64)])
def test_kernels_need_their_barriers(vendor, width):
    host = np.arange(128.0)
    expected = np.repeat(host[::-1].reshape(-1, width).sum(axis=1), width)
    for barrier in (1, 0):
        x = Array(vendor, host)
        assert run_kernel(vendor, x, barrier=barrier) == 0
        assert np.array_equal(x.get(), expected) == bool(barrier)


@pytest.mark.parametrize(
    ("length", "shared_bytes", "violation"),
    [(127, 1024, "beyond an allocation"), (128, 1016, "shared memory overrun")],
)
def test_an_overrun_kills_the_context(length, shared_bytes, violation):
    assert run_kernel("cuda", Array("cuda", np.ones(length)), shared_bytes=shared_bytes) == 700
    assert cuda.cuStreamSynchronize(None) == 700
    assert_violation(violation)
