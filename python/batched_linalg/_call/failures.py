"""From a status of the core to the exception that names the user's block."""

from typing import Any

import numpy as np

from .. import errors
from .._arrays.library import Platform
from .containers import Container
from .description import Description
from .protocol import REPORT, core

_KINDS: dict[str, type[Exception]] = {name: getattr(errors, name) for name in errors.__all__}
_KINDS |= {"ValueError": ValueError, "MemoryError": MemoryError}
_KINDS["ShapeError"] = ValueError


def explain(status: str, block: str, detail: str = "") -> tuple[type[Exception], str]:
    """The class of the exception, and its message."""
    kind, text = core().messages.get(status) or ("", core().messages["INTERNAL_ERROR"][1])
    return _KINDS.get(kind, RuntimeError), text.format(block=block, detail=detail)


def public_error(
    status: int,
    answer: list[Any],
    container: Container,
    description: Description,
    platform: Platform,
) -> Exception:
    """The exception for a failed job, from the last item of the core's answer."""
    statuses, last = core().statuses, answer[-1] if answer else b""
    name = statuses[status]
    kind = explain(name, "")[0]
    if issubclass(kind, np.linalg.LinAlgError):
        alike = [number for number, other in statuses.items() if explain(other, "")[0] is kind]
        failed = np.flatnonzero(np.isin(np.frombuffer(last, np.int32), alike)).tolist()
        others = f" ({len(failed)} blocks fail in this way; see .indices)" if failed[1:] else ""
        indices = list(dict.fromkeys(map(container.name, failed)))  # vmap repeats names
        message = explain(name, container.label(failed[0]))[1] + others
        return kind(message, indices[0], indices)
    index, size, text = REPORT.unpack(last) if len(last) == REPORT.size else (0, 0, name.encode())
    detail = f"{size} bytes of " if size else text.partition(b"\0")[0].decode(errors="replace")
    if name == "UNKNOWN_DRIVER":
        drivers = description.drivers
        detail = ", ".join(repr(driver) for driver in drivers if platform.name in drivers[driver])
    return kind(explain(name, container.label(index - 1) if index else "", detail)[1])
