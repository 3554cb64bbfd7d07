"""From a status of the core to the exception that names the user's block."""

from typing import Any

import numpy as np

from .._arrays.library import Platform
from ..errors import ConvergenceError, DeviceError, NonFiniteError, NotHermitianError, SetupError
from .containers import Container
from .description import Description
from .protocol import REPORT, core

_OWN = (NonFiniteError, NotHermitianError, ConvergenceError, DeviceError, SetupError)
_KINDS = {kind.__name__: kind for kind in (*_OWN, ValueError, MemoryError)}
_KINDS["ShapeError"] = ValueError


def explain(status: str, block: str, detail: str = "") -> tuple[Any, str]:
    """The class of the exception, and its message."""
    kind, text = core().messages.get(status) or ("", core().messages["INTERNAL_ERROR"][1])
    return _KINDS.get(kind, RuntimeError), text.format(block=block, detail=detail)


def public_error(
    status: int, results: list[Any], container: Container, of: Description, platform: Platform
) -> Any:
    """The exception for a failed call, from the last of its results."""
    statuses, last = core().statuses, results[-1] if results else b""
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
        drivers = of.drivers.items()
        detail = ", ".join(repr(own) for own, platforms in drivers if platform.name in platforms)
    return kind(explain(name, container.label(index - 1) if index else "", detail)[1])
