"""The installed libraries that we plug into, and how much of each we serve."""

import importlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType

from .. import interop
from .._base import torch_versions


def survey() -> Iterator[str]:
    """A line for each. One that we do not serve is no fault of the installation."""
    for package, (name, find_gaps) in _LIBRARIES.items():
        if importlib.util.find_spec(package) is not None:
            yield _describe(package, name, find_gaps)


def _describe(package: str, name: str, find_gaps: Callable[[ModuleType], list[str]]) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the line says it
            library = importlib.import_module(package)
            name = f"{name} {getattr(library, '__version__', 'of an unknown version')}"
            gaps = find_gaps(library)
    except Exception as error:
        return f"{name}: not at all ({error})"
    return f"{name}: in part, without {'; '.join(gaps)}" if gaps else f"{name}: in full"


def _torch_gaps(torch: ModuleType) -> list[str]:
    if torch_versions.release(torch.__version__) >= torch_versions.OLDEST_IN_FULL:
        return []
    missing = "some tracing" if torch_versions.can_trace(torch.__version__) else "tracing"
    return [f"{missing} ({torch_versions.CURE})"]


def _jax_gaps(jax: ModuleType) -> list[str]:
    importlib.import_module("..jax", __package__)  # which checks JAX, and registers the handler
    return []


def _lost_hooks(library: ModuleType, parts: tuple[str, ...] = ()) -> list[str]:
    """The hooks in the `parts` of a library are tried only once those are imported."""
    for part in parts:
        importlib.import_module(f"{library.__name__}.{part}")
    with getattr(interop, library.__name__).enabled() as report:
        return [f"{name} ({reason})" for name, reason in report.lost.items()]


_LIBRARIES: dict[str, tuple[str, Callable[[ModuleType], list[str]]]] = {
    "torch": ("torch", _torch_gaps),
    "jax": ("JAX", _jax_gaps),
    "tenpy": ("TeNPy", _lost_hooks),
    "yastn": ("YASTN", partial(_lost_hooks, parts=("tn.mps", "tn.fpeps"))),
    "symmray": ("symmray", _lost_hooks),
    "varipeps": ("variPEPS", _lost_hooks),
}
