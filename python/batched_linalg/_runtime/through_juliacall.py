"""The juliacall route: share one Julia with the user's own Julia code."""

import importlib
import importlib.util
import os
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

from ..errors import SetupError
from . import locate, memory_limit, process_state, shared_libraries
from .embedding import julia_is_running
from .session import Session
from .threads import on_main_thread


def _is_installed() -> bool:
    return bool(sys.modules.get("juliacall") or importlib.util.find_spec("juliacall"))


def require_installed() -> None:
    if not _is_installed():
        raise SetupError("juliacall is not installed. Run `pip install juliacall`, and try again.")


def ready_executable() -> str | None:
    """The Julia that juliacall would start, if it could without installing anything."""
    if not _is_installed():
        return None
    if project := os.environ.get("PYTHON_JULIACALL_PROJECT"):
        return os.environ.get("PYTHON_JULIACALL_EXE") if _has_pythoncall(project) else None
    try:
        # Look first: even a dry run creates directories, and takes a lock.
        if _has_pythoncall(locate.juliapkg_state()["project"]):
            juliapkg = importlib.import_module("juliapkg")
            if juliapkg.resolve(dry_run=True):
                return str(juliapkg.executable())
    except Exception:
        # Not installed, read-only or misconfigured: the direct route does without it.
        return None
    return None


def _has_pythoncall(project: str) -> bool:
    manifests = Path(project).glob("*Manifest*.toml")
    return any(b"[[deps.PythonCall]]" in manifest.read_bytes() for manifest in manifests)


def join() -> Session:
    if not julia_is_running():
        _import_juliacall()
    return Session("juliacall")


def _check_libraries() -> None:
    """Of the Julia that juliacall is about to load."""
    executable = sys._xoptions.get("juliacall-exe") or os.environ.get("PYTHON_JULIACALL_EXE")
    if julia := locate.inspect(executable or importlib.import_module("juliapkg").executable()):
        shared_libraries.check(julia)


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
            _check_libraries()
            importlib.import_module("juliacall")
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(
            f"juliacall did not start: {error}\nRun `python -m batched_linalg setup --juliacall`, "
            "or do without it by setting BATCHED_LINALG_RUNTIME=libjulia."
        ) from error
    if not julia_is_running():
        raise SetupError("juliacall was told not to start Julia. Unset PYTHON_JULIACALL_INIT.")
