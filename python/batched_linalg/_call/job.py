"""A job is a request to the core: all about one operation's run but its arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays.library import HOST, Device, DType, Operand, Strided
from .._base.types import Integers
from .containers import Blocks, Container, Flat, Stacked
from .description import Description
from .failures import public_error
from .keywords import Keywords
from .protocol import DETECT_DTYPE, REQUEST, SUMMARY, OutputSource, core


@dataclass(slots=True)
class Job:
    keywords: Keywords
    threads: int
    container: Container  # has the first input's count, and the names for errors
    # How many blocks each further input has, and each output, if not as many as the first input.
    other_count: int = -1
    output_count: int = -1

    @property
    def description(self) -> Description:
        return self.keywords.description

    def as_operation(self, name: str, driver: str | None = None) -> "Job":
        """The job of an operation that does a part of this one's work, with its keywords."""
        return Job(self.keywords.for_operation(name, driver), self.threads, self.container)

    def request(self, dtype: int, source: int, device: Device = HOST, plan: int = 0) -> bytes:
        keywords, container, (platform, ordinal, stream) = self.keywords, self.container, device
        return REQUEST.pack(
            keywords.description.number, container.count, self.other_count, self.output_count, plan,
            source, dtype, platform, ordinal, keywords.driver_number, self.threads,
            keywords.gives_nan, type(container) is Stacked, keywords.group_count, stream,
        )  # fmt: skip

    def submit(
        self,
        operands: list[Operand],
        dtype: int,
        source: OutputSource = OutputSource.FROM_CORE,
        device: Device = HOST,
        hooks: object = None,
    ) -> list[Any]:
        """The core's answer. Told to detect the dtype, it gives none unless the arrays agree."""
        answer: list[Any] = []
        request = self.request(dtype, source, device)
        if status := core().call(request, operands, self.keywords.packed, hooks, answer):
            self.raise_unless_convertible(status, answer, dtype, device)
        return answer

    def raise_unless_convertible(
        self, status: int, answer: list[Any], dtype: int = DETECT_DTYPE, device: Device = HOST
    ) -> None:
        if dtype != DETECT_DTYPE or core().statuses[status] != "NEEDS_CONVERSION":
            raise public_error(status, answer, self.container, self.description, device.platform)

    def summarize(
        self, inputs: Sequence[Blocks], dtype: DType = DType.FLOAT64, device: Device = HOST
    ) -> "Summary":
        """Plan the job. Only the shapes of the inputs are read."""
        operands: list[Operand] = []
        for container, arrays, *_ in inputs:
            if isinstance(container, Flat):
                operands.append((0, container.layout.records(0)))
            else:
                shapes = [tuple(map(int, array.shape)) for array in arrays]
                operands.append(Strided(0, [0] * len(shapes), shapes, []))
        return Summary.read(self.submit(operands, dtype, OutputSource.NO_OUTPUTS, device))

    def padded_widths(self, inputs: Sequence[Blocks]) -> Integers:
        """The most columns that a truncation could keep of each block."""
        return self.as_operation(self.description.name, driver="auto").summarize(inputs).widths


class Summary(NamedTuple):
    """As in julia/src/core/job.jl."""

    workspace_bytes: int
    flops: float
    rows: bytes
    widths: Integers
    placement: Integers

    @staticmethod
    def read(answer: list[Any]) -> "Summary":
        """From the core's answer to a job that was only planned."""
        totals, rows, *tables, _ = answer
        workspace_bytes, flops = SUMMARY.unpack(totals)
        widths, placement = (np.frombuffer(table, np.int64) for table in tables)
        return Summary(workspace_bytes, flops, rows, widths, placement)
