"""Find a Julia without starting it."""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SetupError

OLDEST_VERSION = (1, 10)
HOW_TO_GET_JULIA = (
    "Install Julia 1.10 or later (with juliaup, or `conda install -c conda-forge julia`) and put "
    "it on PATH, or set BATCHED_LINALG_JULIA to its executable."
)


class Julia(NamedTuple):
    executable: Path
    library: Path
    version: tuple[int, ...]


def data_directory() -> Path:
    base = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(base, "batched-linalg")


def installed_executable() -> Path:
    """Where the installer leaves a link to its Julia, once that is complete."""
    return data_directory() / f"julia-{os.uname().machine}"


def juliapkg_state() -> dict[str, Any]:
    """Its folders, from the one module that knows them. All of juliapkg takes 0.1 s to import."""
    spec = importlib.util.find_spec("juliapkg")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("juliapkg is not installed")
    return dict(runpy.run_path(os.fspath(Path(spec.origin).with_name("state.py")))["STATE"])


def _candidates() -> Iterator[str]:
    yield "julia"
    yield os.fspath(installed_executable())
    yield os.environ.get("PYTHON_JULIACALL_EXE", "")
    # juliapkg itself gives this up in a read-only environment, or when its requirements change.
    try:
        yield os.path.join(juliapkg_state()["install"], "bin", "julia")
    except Exception:  # not installed, or misconfigured
        return


def find_julia() -> Julia | None:
    if named := os.environ.get("BATCHED_LINALG_JULIA"):
        julia = inspect(named)
        if julia is None or julia.version < OLDEST_VERSION:
            found = "no Julia" if julia is None else "Julia " + ".".join(map(str, julia.version))
            raise SetupError(f"BATCHED_LINALG_JULIA={named} names {found}. {HOW_TO_GET_JULIA}")
        return julia
    for command in _candidates():
        julia = inspect(command)
        if julia is not None and julia.version >= OLDEST_VERSION:
            return julia
    return None


def inspect(command: str) -> Julia | None:
    """The Julia that `command` runs, if it runs one."""
    found = shutil.which(command)
    if found is None:
        return None
    executable = Path(found).resolve()
    return _from_layout(executable) or _by_asking(found)


def _from_layout(executable: Path) -> Julia | None:
    """Recognize bin/julia beside lib/libjulia, which spares starting a process."""
    if executable.name != "julia":
        return None
    for name in ("libjulia.so", "libjulia.dylib"):
        library = executable.parent.parent / "lib" / name
        version = re.search(r"\d+(\.\d+)+", library.resolve().name)
        if version and library.exists():
            return Julia(executable, library, tuple(map(int, version[0].split("."))))
    return None


def _by_asking(command: str) -> Julia | None:
    """For launchers such as juliaup's, and for wrapper scripts."""
    code = r"""import Libdl
    print('\0', Sys.BINDIR, '\0', abspath(Libdl.dlpath("libjulia")), '\0', VERSION)"""
    try:
        reply = subprocess.run(
            [command, "--startup-file=no", "-O0", "--compile=min", "-e", code],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        _, directory, library, version = os.fsdecode(reply.stdout).split("\0")
    except (OSError, subprocess.CalledProcessError, ValueError):
        return None
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
    return Julia(Path(directory, "julia"), Path(library), numbers)
