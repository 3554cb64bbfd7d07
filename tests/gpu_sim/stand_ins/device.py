"""Streams and memory of a simulated vendor, as both stand-ins use them."""

import contextlib
import threading
import weakref

import numpy as np

from gpu_sim.simulator import VENDORS, core, load_library


def check(status):
    if status:
        raise RuntimeError(f"simulated device: status {status}")


class Runtime(threading.local):
    """An array library's view of one vendor. Each thread has its own current streams."""

    def __init__(self, vendor, out_of_memory=MemoryError, dead=RuntimeError, folder=None):
        self.vendor = VENDORS.index(vendor)
        self.out_of_memory, self.dead, self.folder = out_of_memory, dead, folder
        self.streams = {}
        self.load("runtime")

    def load(self, role):
        try:
            load_library(VENDORS[self.vendor], role, self.folder)
        except OSError as error:
            raise RuntimeError(f"the {role} library cannot be loaded") from error

    @property
    def ordinal(self):
        return core.gpusim_current_device(self.vendor)

    def set_device(self, ordinal):
        check(core.gpusim_set_device(self.vendor, ordinal))

    @contextlib.contextmanager
    def on_device(self, ordinal):
        previous = self.ordinal
        self.set_device(ordinal)
        try:
            yield
        finally:
            self.set_device(previous)

    def create_stream(self, ordinal):
        return core.gpusim_create_stream(self.vendor, ordinal)

    def stream(self, ordinal):
        return self.streams.get(ordinal, 0)

    def reported_stream(self, ordinal, stream):
        return core.gpusim_reported_stream(self.vendor, ordinal, stream) or 0

    @contextlib.contextmanager
    def on_stream(self, ordinal, stream):
        previous, self.streams[ordinal] = self.stream(ordinal), stream
        try:
            yield
        finally:
            self.streams[ordinal] = previous


class Buffer:
    """One allocation. With its last reference it goes back to the pool, in its stream's order."""

    def __init__(self, runtime, ordinal, size, left_empty=False):
        self.runtime, self.ordinal, self.size, self.ptr = runtime, ordinal, size, 0
        if size:
            self.ptr = core.gpusim_allocate(runtime.vendor, ordinal, size, left_empty)
            if not self.ptr:
                raise runtime.out_of_memory(f"out of memory allocating {size} bytes")
            weakref.finalize(self, core.gpusim_free, self.ptr, self.stream).atexit = False

    @property
    def stream(self):
        return self.runtime.stream(self.ordinal)

    def upload(self, host):
        """Queue a copy of the C-contiguous `host`. Another stream does not see it."""
        if self.size:
            check(core.gpusim_upload(self.ptr, host.ctypes.data, self.size, self.stream))

    def download(self, ptr, shape, strides, dtype):
        """Wait for the current stream, and copy the array at `ptr`. Strides count bytes."""
        if 0 in shape:
            return np.empty(shape, dtype)
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
        if status := core.gpusim_download(span.ctypes.data, ptr - before, span.size, self.stream):
            raise self.runtime.dead(f"CUDA error: status {status}")
        return np.ndarray(shape, dtype, span, before, strides).copy()

    def gather(self, dtype, ptr, shape, strides, source_dtype, signs=(1, 1)):
        """Queue a converting copy of the array at `ptr`, in C order, into this buffer."""
        if not self.size:
            return
        offsets = np.zeros((), np.int64)
        for length, stride in zip(shape, strides, strict=True):
            offsets = np.add.outer(offsets, stride * np.arange(length))
        source = ptr, ord(source_dtype.char), offsets.ctypes.data, offsets.size
        check(core.gpusim_gather(self.ptr, ord(dtype.char), *source, *signs, self.stream))
