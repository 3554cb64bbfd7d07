"""A job in terms of XLA's buffers. julia/src/bindings/xla/descriptors.jl has the format."""

import ctypes
import functools
import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.library import DType, Platform
from .._arrays.numpy import DTYPES
from .._base.types import Integers, Shape
from .._call.containers import Keyed
from .._call.failures import public_error
from .._call.job import Job
from .._call.protocol import REPORT, SUMMARY, core
from .._runtime import calling_threads
from .arrangements import Arrangement

VERSION = 1


class Kind(NamedTuple):
    """An array without its batch axes."""

    shape: Shape
    dtype: np.dtype[Any]


def job_key(job: Job) -> tuple[object, ...]:
    """All that distinguishes a job."""
    keywords, container = job.keywords, job.container
    names = tuple(map(repr, container.keys)) if isinstance(container, Keyed) else type(container)
    tables = tuple((name, table.tobytes()) for name, table in keywords.tables.items())
    return job.description, str(keywords.driver), keywords.gives_nan, job.threads, names, tables


class Descriptor:
    def __init__(
        self,
        job: Job,
        dtype: DType,
        operands: Sequence[Arrangement],
        *,
        joins: bool = True,
        is_stack: bool = False,
    ) -> None:
        """`operands` are the inputs and then the outputs. With `joins`, samples share a job."""
        self.job, self.joins, description = job, joins, job.description
        kinds: list[Kind] = []
        tables: list[Any] = []
        for slot, operand in zip(description.inputs + description.outputs, operands, strict=True):
            element = DTYPES[slot.element.dtype(dtype)]
            buffers = operand.owners + (len(kinds) if operand.arrays else 0) + 1
            pieces = [buffers, operand.offsets * element.itemsize, operand.sides]
            tables += [
                [len(buffers)],
                np.column_stack([*pieces, operand.strides * element.itemsize]),
            ]
            kinds += [Kind(tuple(shape), element) for shape in operand.arrays]
        if description.truncates:
            kinds.append(Kind((job.keywords.group_count,), DTYPES[dtype.real_type]))
        if not description.outputs:
            kinds.append(Kind((len(operands[0].owners),), np.dtype(np.int32)))
        count = sum(len(operand.arrays) for operand in operands[: len(description.inputs)])
        self.arguments, self.results = kinds[:count], kinds[count:]
        sizes = [math.prod(shape) * element.itemsize for shape, element in kinds]
        options = np.frombuffer(job.keywords.packed, np.int64)
        self._body = np.concatenate([sizes, *tables, options], axis=None, dtype=np.int64)
        self._clears = not description.is_tabled and any(
            x.has_gaps for x in operands[len(description.inputs) :]
        )
        self._dtype, self._is_stack = dtype, is_stack
        self.nbytes = 4096 + 4 * self._body.nbytes + 256 * len(kinds)

    def words(self, platform: Platform, batch_axes: int, ordinal: int = 0) -> Integers:
        keywords, buffers = self.job.keywords, len(self.arguments) + len(self.results)
        header = [keywords.description.number, batch_axes, self.joins, self._clears, buffers]
        settings = [self._dtype, platform, ordinal, keywords.driver_number, self.job.threads]
        settings += [keywords.gives_nan, self._is_stack, keywords.group_count]
        words = np.concatenate([header, settings, self._body], dtype=np.int64)
        digest = hashlib.blake2b(words.tobytes(), digest_size=16).digest()
        return np.concatenate([[VERSION], np.frombuffer(digest, np.int64), words])

    def names(self) -> str:
        """A line for each block, if an error could name it by a key."""
        container = self.job.container
        if self.job.keywords.gives_nan or not isinstance(container, Keyed):
            return ""
        return "".join(" ".join(container.label(i).split()) + "\n" for i in range(container.count))

    def summarize(self, words: Integers, platform: Platform, samples: int) -> tuple[int, float]:
        """The workspace in bytes and the operations, as `plan` gives them."""
        summary, report = (ctypes.create_string_buffer(record.size) for record in (SUMMARY, REPORT))
        pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
        entry = ctypes.PYFUNCTYPE(ctypes.c_int32, pointer, size, size, pointer, pointer)
        together = max(samples, 1) if self.joins else 1
        arguments = (words.ctypes.data, len(words), together, summary, report)
        summarize = functools.partial(entry(core().xla.summarize), *arguments)
        if status := calling_threads().run(summarize):
            job = self.job
            raise public_error(status, [report.raw], job.container, job.description, platform)
        workspace_bytes, flops = SUMMARY.unpack(summary.raw)
        return workspace_bytes, flops * samples / together
