"""A job in terms of XLA's buffers. julia/src/bindings/xla/recipes.jl has the format."""

import ctypes
import functools
import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.library import DType, Platform, Shape
from .._arrays.numpy import DTYPES
from .._call.containers import Keyed
from .._call.failures import public_error
from .._call.protocol import REPORT, SUMMARY, core
from .._call.run import Call
from .._layout import Integers
from .._runtime import calling_threads
from .arrangements import Arrangement


class Kind(NamedTuple):
    """An array without its batch axes."""

    shape: Shape
    dtype: np.dtype[Any]


class Recipe:
    def __init__(
        self,
        call: Call,
        dtype: DType,
        operands: Sequence[Arrangement],
        *,
        joins: bool = True,
        is_stack: bool = False,
    ) -> None:
        """`operands` are the inputs and then the outputs. With `joins`, samples share a job."""
        self.call, self.joins, of = call, joins, call.keywords.description
        kinds: list[Kind] = []
        tables: list[Any] = []
        for slot, own in zip(of.inputs + of.outputs, operands, strict=True):
            element = DTYPES[slot.dtype(dtype)]
            buffers = own.owners + (len(kinds) if own.arrays else 0) + 1
            pieces = [buffers, own.offsets * element.itemsize, own.sides]
            tables += [[len(buffers)], np.column_stack([*pieces, own.strides * element.itemsize])]
            kinds += [Kind(tuple(shape), element) for shape in own.arrays]
        if of.decides_ranks:
            kinds.append(Kind((call.keywords.group_count,), DTYPES[dtype.real_type]))
        if not of.outputs:
            kinds.append(Kind((len(operands[0].owners),), np.dtype(np.int32)))
        count = sum(len(own.arrays) for own in operands[: len(of.inputs)])
        self.arguments, self.results = kinds[:count], kinds[count:]
        sizes = [math.prod(shape) * element.itemsize for shape, element in kinds]
        options = np.frombuffer(call.keywords.packed, np.int64)
        self._body = np.concatenate([sizes, *tables, options], axis=None, dtype=np.int64)
        self._clears = not of.is_tabled and any(x.has_gaps for x in operands[len(of.inputs) :])
        self._dtype, self._is_stack = dtype, is_stack
        self.nbytes = 4096 + 4 * self._body.nbytes + 256 * len(kinds)

    def words(self, platform: Platform, batch_axes: int) -> Integers:
        keywords, buffers = self.call.keywords, len(self.arguments) + len(self.results)
        header = [keywords.description.number, batch_axes, self.joins, self._clears, buffers]
        settings = [self._dtype, platform, 0, keywords.driver_number, self.call.threads]
        settings += [keywords.gives_nan, self._is_stack, keywords.group_count]
        words = np.concatenate([header, settings, self._body], dtype=np.int64)
        digest = hashlib.blake2b(words.tobytes(), digest_size=16).digest()
        return np.concatenate([np.frombuffer(digest, np.int64), words])

    def names(self) -> str:
        """A line for each block, if an error could name it by a key."""
        container = self.call.container
        if self.call.keywords.gives_nan or not isinstance(container, Keyed):
            return ""
        return "".join(" ".join(container.label(i).split()) + "\n" for i in range(container.count))

    def summarize(self, words: Integers, platform: Platform, samples: int) -> tuple[int, float]:
        """The workspace in bytes and the operations, as `plan` gives them."""
        summary, report = (ctypes.create_string_buffer(own.size) for own in (SUMMARY, REPORT))
        pointer, size = ctypes.c_void_p, ctypes.c_ssize_t
        entry = ctypes.PYFUNCTYPE(ctypes.c_int32, pointer, size, size, pointer, pointer)
        together = max(samples, 1) if self.joins else 1
        arguments = (words.ctypes.data, len(words), together, summary, report)
        summarize = functools.partial(entry(core().xla.summarize), *arguments)
        if status := calling_threads().run(summarize):
            call = self.call
            raise public_error(
                status, [report.raw], call.container, call.keywords.description, platform
            )
        workspace_bytes, flops = SUMMARY.unpack(summary.raw)
        return workspace_bytes, flops * samples / together
