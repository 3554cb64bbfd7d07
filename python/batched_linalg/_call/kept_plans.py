"""Jobs whose blocks meet by a table. The core plans such a table once."""

import functools
import weakref
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.library import HOST, Device, DType, Library, Operand
from .._runtime import calling_threads
from .containers import Container
from .hooks import DeviceHooks
from .job import Job, Summary
from .keywords import Keywords
from .protocol import OutputSource, core, description_of

# A finalizer may run on a thread that Julia does not know. So the next plan frees these.
_abandoned: list[int] = []


def tabled_job(
    operation: str, rows: Container, tables: dict[str, ArrayLike], threads: int, *counts: int
) -> Job:
    """`rows` has the first input's count, and names the table's rows in errors."""
    words = {name: np.asarray(table).ravel() for name, table in tables.items()}
    keywords = Keywords(description_of(operation), "auto", False, words, None)
    return Job(keywords, threads, rows, *counts)


class KeptPlan:
    """The core's plan for a job on blocks with the shapes of these `operands`."""

    def __init__(
        self, job: Job, operands: list[Operand], dtype: DType, device: Device = HOST
    ) -> None:
        while _abandoned:
            try:
                handle = _abandoned.pop()
            except IndexError:  # another thread was faster
                break
            calling_threads().run(functools.partial(core().free, handle))
        answer = job.submit(operands, dtype, OutputSource.KEEP_PLAN, device)
        del vars(job.keywords)["packed"]  # of which the core has a copy now
        self.job, self.dtype, (self.handle,) = job, dtype, memoryview(answer[-1]).cast("q")
        self.summary = Summary.read(answer)
        weakref.finalize(self, _abandoned.append, self.handle).atexit = False
        self._requests: dict[bool, tuple[object, bytes]] = {}  # for the last stream and threads

    def run(
        self,
        operands: list[Operand],
        may_overlap: bool,
        threads: int,
        device: Device = HOST,
        hooks: DeviceHooks | None = None,
    ) -> None:
        """The last of the `operands` is the output."""
        made_for, request = self._requests.get(may_overlap, (None, b""))
        if made_for != (device.stream, threads):
            source = OutputSource.FROM_USER if may_overlap else OutputSource.FROM_HOOKS
            job = replace(self.job, threads=threads)
            request = job.request(self.dtype, source, device, self.handle)
            self._requests[may_overlap] = (device.stream, threads), request
        answer: list[Any] = []
        if status := core().call(request, operands, b"", hooks, answer):
            self.job.raise_unless_convertible(status, answer, self.dtype, device)

    def run_on_gpu(
        self, operands: list[Operand], may_overlap: bool, library: Library[Any], device: Device
    ) -> None:
        hooks = DeviceHooks(library, self.dtype)
        try:
            self.run(operands, may_overlap, self.job.threads, device, hooks)
        finally:
            hooks.workspace.clear()
