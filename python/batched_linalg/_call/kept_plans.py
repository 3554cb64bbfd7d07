"""Jobs whose blocks meet by a table. The core plans such a table once."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import Layout
from .._arrays.library import HOST, Device, DType, Library, Operand
from .._arrays.numpy import DTYPES
from .._base.types import Integers
from .._runtime import calling_threads
from .containers import Container
from .hooks import DeviceHooks
from .job import Job
from .keywords import Keywords
from .protocol import OutputSource, core, description_of

# A finalizer may run on a thread that Julia does not know. So the next plan frees these.
_abandoned: list[int] = []


def tabled_job(
    operation: str, rows: Container, tables: dict[str, ArrayLike], threads: int, *counts: int
) -> Job:
    """`rows` has the first input's count, and names the table's rows in errors."""
    words = {name: np.asarray(table).reshape(-1) for name, table in tables.items()}
    keywords = Keywords(description_of(operation), "auto", False, words, None)
    return Job(keywords, threads, rows, *counts)


class KeptPlan:
    """The core's plan for a job on blocks of these layouts."""

    def __init__(
        self, job: Job, inputs: Sequence[Layout], dtype: DType, device: Device = HOST
    ) -> None:
        while _abandoned:
            try:
                handle = _abandoned.pop()
            except IndexError:  # another thread was faster
                break
            calling_threads().run(functools.partial(core().free, handle))
        operands: list[Operand] = [(0, layout.records(DTYPES[dtype].itemsize)) for layout in inputs]
        _, _, widths, _, address = job.submit(operands, dtype, OutputSource.KEEP_PLAN, device)
        del vars(job.keywords)["packed"]  # of which the core has a copy now
        self.job, self.dtype, (self.handle,) = job, dtype, memoryview(address).cast("q")
        self.widths: Integers = np.frombuffer(widths, np.int64)
        weakref.finalize(self, _abandoned.append, self.handle).atexit = False
        self._requests: dict[bool, tuple[int, bytes]] = {}  # each for the last stream

    def run(
        self,
        operands: list[Operand],
        may_overlap: bool,
        device: Device = HOST,
        hooks: DeviceHooks | None = None,
    ) -> None:
        """The last of the `operands` is the output."""
        stream, request = self._requests.get(may_overlap, (None, b""))
        if stream != device.stream:
            source = OutputSource.FROM_USER if may_overlap else OutputSource.FROM_HOOKS
            request = self.job.request(self.dtype, source, device, self.handle)
            self._requests[may_overlap] = device.stream, request
        answer: list[Any] = []
        if status := core().call(request, operands, b"", hooks, answer):
            self.job.raise_unless_convertible(status, answer, self.dtype, device)

    def run_on_gpu(
        self, operands: list[Operand], may_overlap: bool, library: Library[Any], device: Device
    ) -> None:
        hooks = DeviceHooks(library, self.dtype)
        try:
            self.run(operands, may_overlap, device, hooks)
        finally:
            hooks.workspace.clear()
