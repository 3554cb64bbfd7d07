"""The bundled route: the core that `make wheel` compiles, on a Julia without a compiler."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import SetupError
from . import embedding, memory_limit, process_state
from .session import CCall, Session

FOLDER = Path(__file__).resolve().parents[1] / "compiled"
CPU_PROBE = "cpu_level.so"


def core_name(level: int) -> str:
    return f"core-x86-64-v{level}.so"


def cpu_level() -> int:
    return int(ctypes.CDLL(os.fspath(FOLDER / CPU_PROBE)).x86_64_level())


def find_core() -> Path | None:
    """The fastest core that this CPU can run, if the installation has one."""
    if not FOLDER.is_dir():
        return None
    cores = (FOLDER / core_name(level) for level in range(cpu_level(), 2, -1))
    return next(filter(Path.exists, cores), None)


def remark() -> str:
    """Why a wheel does not use its own core, if this CPU is the cause."""
    is_too_old = FOLDER.is_dir() and find_core() is None
    return " (The bundled core needs a CPU with AVX2, which this one lacks.)" if is_too_old else ""


class BundledSession(Session):
    def __init__(self, core: Path) -> None:
        super().__init__("bundled")
        self._core = core

    def executable(self) -> str:
        return os.fspath(self._core)

    def cpu(self) -> str:
        return self._core.stem.removeprefix("core-")

    def evaluate(self, code: str, before: Sequence[CCall] = (), after: Sequence[CCall] = ()) -> str:
        raise SetupError("The bundled core cannot compile. Set BATCHED_LINALG_RUNTIME=libjulia.")

    def entry_points(self) -> int:
        publish = ctypes.PyDLL(os.fspath(self._core)).batched_linalg_entry_points
        publish.restype = ctypes.c_void_p
        return int(publish())


def start(core: Path) -> BundledSession:
    memory_limit.require_for_start(memory_limit.BUNDLED_START)
    try:
        # Julia looks for copies of its own, and ends the process, unless the system's are loaded.
        for name in ("libgcc_s.so.1", "libstdc++.so.6"):
            ctypes.CDLL(name)
        with process_state.preserved({b"JULIA_PROBE_LIBSTDCXX": b"0"}):
            embedding.start(FOLDER / "libjulia.so.1.12", FOLDER, core)
    except OSError as error:
        raise SetupError(
            f"The bundled core cannot be loaded: {error}. Install the wheel again, or set "
            "BATCHED_LINALG_RUNTIME=libjulia."
        ) from error
    return BundledSession(core)
