"""Jobs whose blocks meet by a table. The core plans such a table once."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.library import HOST, Device, DType, Library, Operand
from .._arrays.numpy import DTYPES
from .._layout import Integers, Layout
from .._runtime import calling_threads
from .containers import Container
from .failures import public_error
from .keywords import Keywords
from .outputs import DeviceHooks
from .protocol import OutputSource, core, description_of
from .run import Call, request, submit

# A finalizer may run on a thread that Julia does not know. So the next plan frees these.
_abandoned: list[int] = []


def tabled_call(
    operation: str, rows: Container, tables: dict[str, Any], threads: int, *counts: int
) -> Call:
    """`rows` has the first input's count, and names the table's rows in errors."""
    words = {name: np.asarray(table).reshape(-1) for name, table in tables.items()}
    return Call(
        Keywords(description_of(operation), "auto", False, words, None), threads, rows, *counts
    )


class KeptPlan:
    """The core's plan for a call on blocks of these layouts."""

    def __init__(
        self, call: Call, inputs: Sequence[Layout], dtype: DType, device: Device = HOST
    ) -> None:
        while _abandoned:
            try:
                handle = _abandoned.pop()
            except IndexError:  # another thread was faster
                break
            calling_threads().run(functools.partial(core().free, handle))
        operands: list[Operand] = [(0, layout.records(DTYPES[dtype].itemsize)) for layout in inputs]
        _, _, widths, _, address = submit(call, operands, dtype, OutputSource.KEEP_PLAN, device)
        del vars(call.keywords)["packed"]  # of which the core has a copy now
        self.call, self.dtype, (self.handle,) = call, dtype, memoryview(address).cast("q")
        self.widths: Integers = np.frombuffer(widths, np.int64)
        weakref.finalize(self, _abandoned.append, self.handle).atexit = False
        self._requests: dict[bool, tuple[int, bytes]] = {}  # each for the last stream

    def run(
        self,
        operands: list[Operand],
        is_users: bool,
        device: Device = HOST,
        hooks: DeviceHooks | None = None,
    ) -> None:
        stream, asked = self._requests.get(is_users, (None, b""))
        if stream != device.stream:
            source = OutputSource.FROM_USER if is_users else OutputSource.FROM_HOOKS
            asked = request(self.call, self.dtype, source, device, self.handle)
            self._requests[is_users] = device.stream, asked
        results: list[Any] = []
        if status := core().call(asked, operands, b"", hooks, results):
            description = self.call.keywords.description
            raise public_error(status, results, self.call.container, description, device.platform)

    def run_on_gpu(
        self, operands: list[Operand], is_users: bool, library: Library, device: Device
    ) -> None:
        hooks = DeviceHooks(library, self.dtype)
        try:
            self.run(operands, is_users, device, hooks)
        finally:
            hooks.workspace.clear()


def run_tabled(
    call: Call, library: Library, operands: list[Operand], dtype: DType, is_users: bool
) -> None:
    """Plan and run at once. The last of the `operands` is the output."""
    hooks = DeviceHooks(library, dtype)
    source = OutputSource.FROM_USER if is_users else OutputSource.FROM_HOOKS
    try:
        submit(call, operands, dtype, source, library.device(), hooks)
    finally:
        hooks.workspace.clear()
