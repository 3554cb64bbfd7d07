"""From a status of the core to the exception that names the user's block."""

from typing import Any

import numpy as np

from ._blocks import Container
from ._protocol import DRIVERS, Status
from .errors import ConvergenceError, DeviceError, NonFiniteError, NotHermitianError, SetupError

_BLOCK_ERRORS = {
    Status.NONFINITE_INPUT: (
        NonFiniteError,
        "{} holds NaN or Inf; find where it arose, for example with isfinite(block).all()",
    ),
    Status.OVERFLOW: (
        NonFiniteError,
        "the result for {} overflows; scale the blocks down or use a wider dtype",
    ),
    Status.NOT_HERMITIAN: (
        NotHermitianError,
        "{} is not Hermitian; pass UPLO='L' or 'U' if one triangle is meant, "
        "or (A + A.conj().T) / 2 if its Hermitian part is",
    ),
    Status.NOT_CONVERGED: (
        ConvergenceError,
        "{} did not converge, nor with the fallback driver; try another driver or a wider dtype",
    ),
}

OVERLAPS_INPUT = "out for {} overlaps an input; pass separate memory"

_VALUE_ERRORS = {
    Status.NOT_SQUARE: "{} is not square; eigh needs square blocks",
    Status.OUTPUT_OVERLAPS_INPUT: OVERLAPS_INPUT,
    Status.OUTPUTS_OVERLAP: "out for {} overlaps itself or another output; pass separate memory",
}


def block_error(fault: Status, statuses: bytes, container: Container) -> Exception:
    """The exception for the first block's `fault`, with all blocks that fail alike."""
    kind, text = _BLOCK_ERRORS[fault]
    alike = [status for status, (other, _) in _BLOCK_ERRORS.items() if other is kind]
    failed = np.flatnonzero(np.isin(np.frombuffer(statuses, np.int32), alike)).tolist()
    others = f" ({len(failed)} blocks fail in this way; see .indices)" if failed[1:] else ""
    indices = list(dict.fromkeys(map(container.name, failed)))  # vmap repeats names
    return kind(text.format(container.label(failed[0])) + others, indices[0], indices)


def public_error(status: int, results: list[Any], container: Container) -> Exception:
    """The exception for a failed call, whose `results` end with the core's report."""
    status = Status(status)
    if status in _BLOCK_ERRORS:
        return block_error(status, results[-1], container)
    number, detail, encoded = (0, 0, b"") if status == Status.NEEDS_CONVERSION else results[-1]
    message = encoded.decode(errors="replace")
    if status in _VALUE_ERRORS:
        return ValueError(_VALUE_ERRORS[status].format(container.label(number - 1)))
    if status == Status.UNKNOWN_DRIVER:
        names = ", ".join(repr(name) for name, bit in DRIVERS.items() if detail >> bit & 1)
        return ValueError(f"driver must be one of {names} for this function and device")
    if status == Status.OUT_OF_MEMORY:
        amount = f"{detail} bytes of " if detail else ""
        return MemoryError(f"cannot allocate {amount}workspace; free memory or pass fewer blocks")
    if status == Status.DEVICE_FAULT:
        return DeviceError(
            f"{message}; if later GPU calls fail too, the context is dead: restart the process"
        )
    if status == Status.MISSING_LIBRARY:
        return SetupError(f"{message}; `python -m batched_linalg doctor` checks the installation")
    return RuntimeError(
        f"internal error in batched_linalg, please report it: {status.name} {message}"
    )
