"""Where run.sh has installed the vendors' packages."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NVIDIA = ROOT / "build/gpu_abi/nvidia/nvidia/cu13"
ROCM = ROOT / "build/gpu_abi/rocm"
OLDER_NVRTC = {
    "13.0.88": ROOT / "build/gpu_abi/older/nvidia/cu13/lib/libnvrtc.so.13",
    "12.4.127": ROOT / "build/gpu_abi/older/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
}

# The simulator's soname: the real library
REAL_LIBRARIES = {
    "libcusolver.so.12": NVIDIA / "lib/libcusolver.so.12",
    "libcublas.so.13": NVIDIA / "lib/libcublas.so.13",
    "libnvrtc.so.13": NVIDIA / "lib/libnvrtc.so.13",
    "libamdhip64.so.7": ROCM / "lib/libamdhip64.so",
    "libhiprtc.so.7": ROCM / "lib/libhiprtc.so",
}
