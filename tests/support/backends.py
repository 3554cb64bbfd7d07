"""An array library on a device. Tests touch its arrays only through a `Backend`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

_EVERYWHERE = ("auto", "gesvdj", "gesvd", "jacobi", "host")
SVD_DRIVERS = {
    "cpu": (*_EVERYWHERE, "gesvdx", "gesdd"),
    "cuda": (*_EVERYWHERE, "device", "block_jacobi", "gesvda", "gesvdp"),
    "rocm": (*_EVERYWHERE, "device", "block_jacobi", "gesvdx", "gesdd"),
}
ALL_DRIVERS = tuple(dict.fromkeys(sum(SVD_DRIVERS.values(), ())))
QR_DRIVERS = ("auto", "host", "device")
EIGH_DRIVERS = (*QR_DRIVERS, "syevd", "syevj", "jacobi", "block_jacobi")

# These lose the small values, and are held to √ε in place of ε.
LOSSY_DRIVERS = {"cpu": (), "cuda": ("gesvda", "gesvdp"), "rocm": ("gesvdj", "gesdd")}


@dataclass(frozen=True)
class Backend:
    platform: str  # "cpu", "cuda" or "rocm"
    library: str  # "numpy", "torch" or "cupy"
    array_type: type
    device: object  # as `plan` takes it
    upload: Callable  # contiguous vector on the host -> a copy on the device
    view: Callable  # (vector on the device, shape, strides, offset), in elements -> a view
    to_host: Callable  # array on the device -> NumPy array
    scale: float = 1.0  # the share of the full load that tests put on this back end
    after_test: Callable = lambda: None

    def drivers(self, function):
        if "svd" in function.__name__ or "polar" in function.__name__:
            return SVD_DRIVERS[self.platform]
        is_eigh = "eigh" in function.__name__
        if self.platform == "cpu":
            return ("auto", "host", *["syevd"] * is_eigh)
        return EIGH_DRIVERS if is_eigh else QR_DRIVERS

    def is_lossy(self, driver):
        return driver in LOSSY_DRIVERS[self.platform]

    def side(self, full):
        """A block's side, shrunk for a light load, but not below the vendors' limit of 32."""
        return min(full, max(33, round(full * self.scale)))

    def to_device(self, array):
        """A copy with the same strides, except that torch has no negative ones."""
        array = np.asarray(array)
        strides = [stride // array.itemsize for stride in array.strides]
        if self.library == "torch":
            strides = [abs(stride) for stride in strides]
        reach = [(side - 1) * stride for side, stride in zip(array.shape, strides, strict=True)]
        offset = -sum(min(step, 0) for step in reach) if array.size else 0
        # The gaps hold NaN, which shows if anything reads them.
        filler = np.nan if array.dtype.kind in "fc" else 0
        flat = np.full(sum(map(abs, reach)) + 1, filler, array.dtype)
        _numpy_view(flat, array.shape, strides, offset)[...] = array
        return self.view(self.upload(flat), array.shape, tuple(strides), offset)

    def send(self, blocks):
        """`to_device` on each array of a list, tuple or dict, or on one array."""
        return map_arrays(self.to_device, blocks)

    def fetch(self, result):
        """`to_host` on each array of a result."""
        return map_arrays(self.to_host, result)

    def call(self, function, blocks, **keywords):
        """Run `function` on the device, from NumPy arrays to NumPy arrays."""
        return self.fetch(function(self.send(blocks), **keywords))


def map_arrays(convert, nested):
    if isinstance(nested, dict):
        return {key: map_arrays(convert, item) for key, item in nested.items()}
    if isinstance(nested, list | tuple):
        items = [map_arrays(convert, item) for item in nested]
        return getattr(nested, "_make", type(nested))(items)
    return nested if isinstance(nested, int | float) else convert(nested)


def _numpy_view(flat, shape, strides, offset):
    size = flat.itemsize
    return np.ndarray(shape, flat.dtype, flat, offset * size, [size * step for step in strides])


def numpy_backend():
    return Backend("cpu", "numpy", np.ndarray, "cpu", np.array, _numpy_view, np.asarray)


def _torch_backend(torch, platform, device, scale):
    return Backend(
        platform,
        "torch",
        torch.Tensor,
        device,
        upload=lambda flat: torch.tensor(flat, device=device),
        view=torch.as_strided,
        to_host=lambda tensor: tensor.numpy(force=True),
        scale=scale,
    )


def torch_backend():
    # The kernels are NumPy's, so a light load proves what differs.
    return _torch_backend(pytest.importorskip("torch"), "cpu", "cpu", scale=0.1)


def torch_gpu_backend():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch finds no GPU")
    return _torch_backend(torch, "rocm" if torch.version.hip else "cuda", "cuda:0", scale=1.0)


def cupy_backend():
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("CuPy finds no GPU")

    def view(flat, shape, strides, offset):
        size = flat.itemsize
        steps = tuple(size * step for step in strides)
        return cupy.ndarray(shape, flat.dtype, flat.data + offset * size, steps)

    platform = "rocm" if cupy.cuda.runtime.is_hip else "cuda"
    device = cupy.cuda.Device(0)
    return Backend(platform, "cupy", cupy.ndarray, device, cupy.array, view, cupy.asnumpy, 0.25)


BACKENDS = {
    "numpy": numpy_backend,
    "torch": torch_backend,
    "torch_gpu": torch_gpu_backend,
    "cupy": cupy_backend,
}
NEEDS_GPU = ("torch_gpu", "cupy")
