"""The exceptions of the package. All can be pickled."""

from collections.abc import Hashable, Iterable

from numpy.linalg import LinAlgError

__all__ = [
    "ConvergenceError",
    "DeviceError",
    "NonFiniteError",
    "NotHermitianError",
    "SetupError",
    "SingularError",
]


class _BlockError(LinAlgError):
    """A failure of the blocks at `indices`, of which `index` is the first.

    A block goes by its position, key, or tuple of batch indices.
    """

    def __init__(
        self, message: str, index: Hashable = None, indices: Iterable[Hashable] | None = None
    ) -> None:
        super().__init__(message)
        self.index = index
        self._indices = None if indices is None else list(indices)

    @property
    def indices(self) -> list[Hashable]:
        return [self.index] if self._indices is None else self._indices


class NonFiniteError(_BlockError):
    """The block at `index` holds NaN or Inf, or its result overflows."""


class ConvergenceError(_BlockError):
    """The block at `index` converged with neither its driver nor the fallback."""


class NotHermitianError(_BlockError):
    """The block at `index` is not Hermitian to √ε‖A‖."""


class SingularError(_BlockError):
    """The block at `index` has a pivot of exactly zero."""


class DeviceError(RuntimeError):
    """A launch failed, or the GPU's context is dead."""


class SetupError(RuntimeError):
    """No usable Julia or GPU library was found."""
