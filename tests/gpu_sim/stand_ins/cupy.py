"""A stand-in for CuPy: arrays that hold memory, and no arithmetic."""

import math
import sys
import types

import numpy as np

from gpu_sim.stand_ins.device import Buffer, Runtime

_runtime = None


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


class Device:
    def __init__(self, device=None):
        self.id = _runtime.ordinal if device is None else int(device)
        self._previous = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        self._previous.append(_runtime.ordinal)
        _runtime.set_device(self.id)
        return self

    def __exit__(self, *_):
        _runtime.set_device(self._previous.pop())


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.device_id = _runtime.ordinal
        self._handle = 0 if null else _runtime.create_stream(self.device_id)

    @property
    def ptr(self):
        return _runtime.reported_stream(self.device_id, self._handle)

    def __enter__(self):
        self._scope = _runtime.on_stream(self.device_id, self._handle)
        self._scope.__enter__()
        return self

    def __exit__(self, *details):
        self._scope.__exit__(*details)


def get_current_stream(device_id=-1):
    stream = Stream(null=True)
    if device_id != -1:
        stream.device_id = device_id
    stream._handle = _runtime.stream(stream.device_id)
    return stream


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.ordinal

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


def _allocate(size, left_empty=False):
    """Like CuPy's pool, this serves the current device, not that of any array."""
    return MemoryPointer(Buffer(_runtime, _runtime.ordinal, size, left_empty), 0)


class ndarray:
    __module__ = "cupy"

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        self.shape = tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)
        self.dtype = np.dtype(dtype)
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.itemsize = self.dtype.itemsize
        self.nbytes = self.size * self.itemsize
        dense = (self.itemsize * math.prod(self.shape[i + 1 :]) for i in range(self.ndim))
        self.strides = tuple(dense if strides is None else strides)
        self.data = memptr or _allocate(self.nbytes, left_empty=True)

    @property
    def device(self):
        return Device(self.data.device_id)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return self.shape[0]

    def __getitem__(self, key):
        """Only a range of a vector."""
        start, stop, step = key.indices(len(self))
        assert self.ndim == 1 and step > 0
        moved = self.data + start * self.strides[0]
        return ndarray(len(range(start, stop, step)), self.dtype, moved, [step * self.strides[0]])

    def reshape(self, shape):
        """Only of a dense vector."""
        assert self.strides == (self.itemsize,) and math.prod(shape) == self.size
        return ndarray(shape, self.dtype, self.data)

    def get(self):
        return self.data.mem.download(self.data.ptr, self.shape, self.strides, self.dtype)

    def astype(self, dtype, copy=True):
        if not copy and self.dtype == dtype:
            return self
        if self.data.device_id != _runtime.ordinal:
            raise ValueError("the array's device is not the current device")
        result = _initialized(self.shape, np.dtype(dtype))
        result.data.mem.gather(result.dtype, self.data.ptr, self.shape, self.strides, self.dtype)
        return result


def _initialized(shape, dtype):
    return ndarray(shape, dtype, _allocate(math.prod(shape) * dtype.itemsize))


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a.astype(dtype or a.dtype, copy=False)
    host = np.asarray(a, dtype, order="C")
    result = _initialized(host.shape, host.dtype)
    result.data.mem.upload(host)
    return result


def full(shape, fill_value, dtype=None):
    return asarray(np.full(shape, fill_value, dtype))


def ones(shape, dtype=float):
    return full(shape, 1, dtype)


def _module(name, *members, **named):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update({member.__name__: member for member in members}, **named)
    return module


def install(vendor, folder=None):
    """Make `import cupy` give a build for `vendor` with the libraries in `folder`."""
    global _runtime
    _runtime = Runtime(vendor, OutOfMemoryError, CUDARuntimeError, folder)
    cuda = _module(
        "cupy.cuda",
        *(Device, Stream, MemoryPointer, get_current_stream),
        is_available=lambda: True,
        runtime=_module("cupy.cuda.runtime", CUDARuntimeError, is_hip=vendor == "rocm"),
        driver=_module("cupy.cuda.driver", CUDADriverError),
        # CuPy loads the compiler and the solver when they are first called.
        nvrtc=_module("cupy.cuda.nvrtc", getVersion=lambda: _runtime.load("compiler")),
    )
    _module(
        "cupy",
        *(ndarray, empty, full, ones, asarray),
        array=asarray,
        asnumpy=ndarray.get,
        cuda=cuda,
        linalg=_module("cupy.linalg", eigvalsh=lambda _: _runtime.load("solver")),
    )
