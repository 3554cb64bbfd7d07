"""Every kernel through the real NVRTC and hipRTC. `-s` shows what each one uses."""

import ctypes
import re
from ctypes import byref, c_char_p, c_size_t, c_void_p

import pytest

from gpu_abi.toolkits import REAL_LIBRARIES, ROOT

SOURCES = ROOT / "julia/src"
FIRST = ("arithmetic.cuh", "cooperation.cuh")
# These ask for shared memory up to the device's limit, or nearly, and the others for under 16 KiB.
FILL_SHARED_MEMORY = ("jacobi_svd", "jacobi_eigh", "householder_qr", "rotate_panels")
ELEMENT_TYPES = [(real, is_complex) for real in ("float", "double") for is_complex in (0, 1)]


def compile_kernels(prefix, library, real, is_complex, *options):
    """The kernels' names, and the compiler's log."""
    headers = sorted(SOURCES.rglob("*.cuh"), key=lambda path: (path.name not in FIRST, path))
    paths = [*headers, *sorted(SOURCES.rglob("*.cu"))]
    source = "".join(path.read_text() for path in paths)
    names = re.findall(r"\bKERNEL (\w+)\(", source)
    assert names and source.count("__global__") == 1

    compiler, program, size = ctypes.CDLL(library), c_void_p(), c_size_t()
    compiler[f"{prefix}CreateProgram"](byref(program), source.encode(), b"all.cu", 0, None, None)
    options = ["-std=c++17", f"-DREAL={real}", f"-DIS_COMPLEX={is_complex}", *options]
    arguments = (c_char_p * len(options))(*map(str.encode, options))
    status = compiler[f"{prefix}CompileProgram"](program, len(options), arguments)
    compiler[f"{prefix}GetProgramLogSize"](program, byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    compiler[f"{prefix}GetProgramLog"](program, log)
    assert status == 0, log.value.decode()
    return names, log.value.decode()


def usage_by_kernel(log, heading, **patterns):
    _, *parts = re.split(heading, log)
    usage = {
        name: {key: sum(map(int, re.findall(pattern, text))) for key, pattern in patterns.items()}
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }
    print("", *(f"{name}: {figures}" for name, figures in usage.items()), sep="\n")
    return usage


def check_usage(usage, names, static_room):
    """`static_room` is the shared memory that the simulator keeps back from every launch."""
    assert sorted(usage) == sorted(names)
    assert all(figures["registers"] > 0 for figures in usage.values())
    assert {name: figures for name, figures in usage.items() if figures["spilled"]} == {}
    for name, figures in usage.items():
        assert figures["static_shared"] <= (static_room if name in FILL_SHARED_MEMORY else 32768)


@pytest.mark.parametrize(("real", "is_complex"), ELEMENT_TYPES)
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc(architecture, real, is_complex):
    library = REAL_LIBRARIES["libnvrtc.so.13"]
    options = f"-arch={architecture}", "--ptxas-options=-v"
    names, log = compile_kernels("nvrtc", library, real, is_complex, *options)
    assert log.count("bytes spill stores") >= len(names)
    usage = usage_by_kernel(
        log,
        r"Compiling entry function '(\w+)'",
        registers=r"Used (\d+) registers",
        spilled=r"(\d+) bytes spill",
        stack=r"(\d+) bytes stack frame",
        static_shared=r"(\d+) bytes smem",
    )
    check_usage(usage, names, static_room=0)


@pytest.mark.parametrize(("real", "is_complex"), ELEMENT_TYPES)
@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])  # the last has 32 lanes
def test_hiprtc(architecture, real, is_complex):
    library = REAL_LIBRARIES["libhiprtc.so.7"]
    options = f"--offload-arch={architecture}", "-Rpass-analysis=kernel-resource-usage"
    names, log = compile_kernels("hiprtc", library, real, is_complex, *options)
    assert log.count("VGPRs Spill") >= len(names)
    usage = usage_by_kernel(
        log,
        r"Function Name: (\w+)",
        registers=r"VGPRs: (\d+)",
        spilled=r"GPRs Spill: (\d+)",
        stack=r"ScratchSize \[bytes/lane\]: (\d+)",
        static_shared=r"LDS Size \[bytes/block\]: (\d+)",
    )
    check_usage(usage, names, static_room=256)
