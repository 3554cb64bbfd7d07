"""Products of two lists of NumPy's matrices, which the core checks itself.

Binding such a call takes as long as a product of side 100, so what it comes to is cached.
"""

import functools
from operator import attrgetter
from typing import Any

import numpy as np

from .._call.bind import GivenKeywords, Operation
from .._call.keywords import are_plain
from .._call.protocol import DETECT_DTYPE, OutputSource, core
from .._call.thread_count import thread_count

_IS_WRITABLE = attrgetter("flags.writeable")
# With these the core has written nothing, and binding will convert or name the array.
_UNREAD = ("NEEDS_CONVERSION", "BAD_REQUEST")


def multiply_if_plain(
    operation: Operation[Any], A: list[Any], B: list[Any], keywords: GivenKeywords, out: Any
) -> list[Any] | None:
    """The result, or None if the call needs binding."""
    # Copies, so that the blocks stay alive whatever another thread does to the lists.
    operands: list[Any] = [A.copy(), B.copy()]
    if out is not None:
        operands.append(out.copy() if type(out) is list else [None])
        if set(map(type, operands[2])) != {np.ndarray} or not all(map(_IS_WRITABLE, operands[2])):
            return None
    if not are_plain(keywords):
        return None
    counts, threads = tuple(map(len, operands)), thread_count(keywords.get("threads"))
    request, options = _request(operation, counts, **{**keywords, "threads": threads})
    answer: list[Any] = []
    if not (status := core().call(request, operands, options, None, answer)):
        result: list[Any] = answer[0] if out is None else out
        return result
    if core().statuses[status] not in _UNREAD:
        job = operation.bind((A, B), keywords, out).job
        assert job is not None
        job.raise_unless_convertible(status, answer)
    return None


@functools.lru_cache(maxsize=512, typed=True)
def _request(
    operation: Operation[Any], counts: tuple[int, ...], /, **keywords: object
) -> tuple[bytes, bytes]:
    A, B, *out = ([None] * count for count in counts)
    job = operation.bind((A, B), keywords, *out).job
    assert job is not None
    source = OutputSource.FROM_USER if out else OutputSource.FROM_CORE
    return job.request(DETECT_DTYPE, source), job.keywords.packed
