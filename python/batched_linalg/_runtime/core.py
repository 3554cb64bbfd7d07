"""Load the Julia package BatchedLinalg, after precompiling it if need be."""

import ctypes
import zlib
from pathlib import Path

from ..errors import SetupError
from . import compiler, first_thread, one_time, sources
from .session import Session, literal

_PACKAGE = 'Base.PkgId(Base.UUID("8d3cb407-515f-4f22-9a96-75b867ee09aa"), "BatchedLinalg")'
_BINDING = f"Base.loaded_modules[{_PACKAGE}].PythonBinding"


def load(session: Session) -> int:
    """Return the address of the core's table of C functions."""
    depots = [Path(depot) for depot in session.evaluate("join(DEPOT_PATH, ':')").split(":")]
    try:
        folder = sources.lasting_directory(depots)
        _precompile(session, folder, depots)
    except OSError as error:
        raise SetupError(
            f"The Julia core cannot be compiled into {depots[0]}: {error}. Put a writable "
            'directory in front: export JULIA_DEPOT_PATH="/some/directory:$JULIA_DEPOT_PATH"'
        ) from error
    with first_thread.at_rest(session):
        loaded = session.evaluate(f"pathof(Base.require({_PACKAGE}))")
    if Path(loaded).resolve().parents[1] not in (folder, sources.directory()):
        raise SetupError(
            f"Julia has loaded another copy of the core, {loaded}, whose interface may differ. "
            "Call batched_linalg once before `using BatchedLinalg`."
        )
    address = ctypes.c_size_t()
    session.evaluate(f'{_BINDING}.publish_entry_points(UInt({ctypes.addressof(address)})); ""')
    return address.value


def abandon_calls(session: Session) -> None:
    """Make the calls that other threads are in return soon."""
    session.evaluate(f'{_BINDING}.abandon_calls(); ""')


def _is_precompiled(session: Session) -> bool:
    return session.evaluate(f"string(Base.isprecompiled({_PACKAGE}))") == "true"


def _precompile(session: Session, folder: Path, depots: list[Path]) -> None:
    # The package needs standard libraries only, so neither Pkg nor a registry is involved.
    expose = f'pushfirst!(LOAD_PATH, {literal(folder)}); push!(LOAD_PATH, "@stdlib")'
    session.evaluate(f'{expose}; ""')
    attempts = 0
    while not _is_precompiled(session):
        attempts += 1
        if attempts > 2:  # one may be lost to an edit of the sources meanwhile
            raise SetupError(
                "Julia does not accept the core that it has just compiled. Unset JULIA_CPU_TARGET "
                "and PYTHON_JULIACALL_COMPILED_MODULES, and run `python -m batched_linalg setup`."
            )
        lock = depots[0] / "batched-linalg" / f"{zlib.crc32(bytes(folder)):08x}.lock"
        with one_time.exclusively(lock, "compiling the Julia core"):
            if not _is_precompiled(session):
                compiler.run(session, f"{expose}; Base.compilecache({_PACKAGE})", folder, depots)
