"""The juliacall route: share one Julia with the user's own Julia code."""

import ctypes
import importlib.util
import os
import runpy
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ..errors import SetupError
from . import memory_limit, process_state
from .session import Session
from .threads import on_main_thread


def is_running() -> bool:
    """Whether juliacall, or any other host, has started a Julia in this process."""
    if "juliacall" in sys.modules:
        importlib.import_module("juliacall")  # waits, if another thread is importing it
    process = ctypes.PyDLL(None)
    return hasattr(process, "jl_is_initialized") and bool(process.jl_is_initialized())


def ready_executable() -> str | None:
    """The Julia that juliacall would start, if it could without installing anything."""
    if project := os.environ.get("PYTHON_JULIACALL_PROJECT"):
        return os.environ.get("PYTHON_JULIACALL_EXE") if _has_pythoncall(project) else None
    try:
        # Look first: even a dry run creates directories, and takes a lock.
        if _has_pythoncall(juliapkg_project()):
            juliapkg = importlib.import_module("juliapkg")
            if juliapkg.resolve(dry_run=True):
                return str(juliapkg.executable())
    except Exception:
        # Not installed, read-only or misconfigured: the direct route does without it.
        return None
    return None


def juliapkg_project() -> str:
    """Read it from the one module that knows. All of juliapkg takes 0.1 s to import."""
    spec = importlib.util.find_spec("juliapkg")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("juliapkg is not installed")
    state = runpy.run_path(os.fspath(Path(spec.origin).with_name("state.py")))["STATE"]
    return str(state["project"])


def _has_pythoncall(project: str) -> bool:
    manifests = Path(project).glob("*Manifest*.toml")
    return any(b"[[deps.PythonCall]]" in manifest.read_bytes() for manifest in manifests)


def join() -> Session:
    if not is_running():
        _import_juliacall()
    return Session("juliacall")


def _import_juliacall() -> None:
    if not on_main_thread():
        raise SetupError(
            "juliacall hangs at exit unless the main thread imports it. Import it there before "
            "this call, or unset BATCHED_LINALG_RUNTIME."
        )
    memory_limit.require_for_start(memory_limit.juliacall_start())
    try:
        with process_state.preserved({}), warnings.catch_warnings(), redirect_stdout(sys.stderr):
            warnings.filterwarnings("ignore", "torch was imported before juliacall")
            importlib.import_module("juliacall")
    except Exception as error:
        raise SetupError(
            f"juliacall did not start: {error}\nRun `python -m batched_linalg setup --juliacall`, "
            "or do without it by setting BATCHED_LINALG_RUNTIME=libjulia."
        ) from error
    if not is_running():
        raise SetupError("juliacall was told not to start Julia. Unset PYTHON_JULIACALL_INIT.")


class _Refusal(MetaPathFinder, Loader):
    """Fails `import juliacall`, but not a mere `find_spec`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "juliacall" else None
        if spec is not None:
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        raise ImportError(
            "juliacall cannot start, because batched_linalg has started Julia without it. "
            "Import juliacall before the first call of batched_linalg, or set "
            "BATCHED_LINALG_RUNTIME=juliacall.",
            name="juliacall",
        )


def refuse_later_import() -> None:
    """In a Julia without a collector, juliacall would leak, lose its project and hang at exit."""
    sys.meta_path.insert(0, _Refusal())
