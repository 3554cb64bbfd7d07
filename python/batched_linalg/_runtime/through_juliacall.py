"""The juliacall route: share one Julia with the user's own Julia code."""

import ctypes
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from batched_linalg._runtime import process_state
from batched_linalg._runtime.session import Session
from batched_linalg.errors import SetupError


def is_running() -> bool:
    return bool(getattr(sys.modules.get("juliacall"), "CONFIG", {}).get("inited"))


def is_ready() -> bool:
    """Whether importing juliacall would succeed without installing anything."""
    if project := os.environ.get("PYTHON_JULIACALL_PROJECT"):
        return _has_pythoncall(project)
    try:
        juliapkg = importlib.import_module("juliapkg")
        # Look first: even a dry run creates directories, and takes a lock.
        return _has_pythoncall(juliapkg.state.STATE["project"]) and juliapkg.resolve(dry_run=True)
    except (ImportError, OSError):
        return False


def _has_pythoncall(project: str) -> bool:
    manifests = Path(project).glob("*Manifest*.toml")
    return any(b"[[deps.PythonCall]]" in manifest.read_bytes() for manifest in manifests)


def join() -> Session:
    try:
        with process_state.preserved(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch was imported before juliacall")
            config = importlib.import_module("juliacall").CONFIG
    except Exception as error:
        raise SetupError(
            f"juliacall did not start: {error}\nRun `python -m batched_linalg setup --juliacall`, "
            "or do without it by setting BATCHED_LINALG_RUNTIME=libjulia."
        ) from error
    # Where Julia is the host and Python its guest, the process has the symbols.
    return Session("juliacall", ctypes.PyDLL(config.get("libpath")))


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
