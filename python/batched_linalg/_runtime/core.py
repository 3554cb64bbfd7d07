"""Load the Julia package BatchedLinalg, after precompiling it if need be."""

import ctypes
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import SetupError
from . import one_time, precompile, sources
from .session import Session, literal
from .thread_records import Records

_PACKAGE = 'Base.PkgId(Base.UUID("8d3cb407-515f-4f22-9a96-75b867ee09aa"), "BatchedLinalg")'
BINDING = f"Base.loaded_modules[{_PACKAGE}].PythonBinding"


def expose(session: Session) -> tuple[Path, list[Path]]:
    """Let Julia find the package. Return its folder, and Julia's depots."""
    depots = [Path(depot) for depot in session.evaluate("join(DEPOT_PATH, ':')").split(":")]
    with _writing_to(depots[0]):
        folder = sources.lasting_directory(depots)
    session.evaluate(f'{_exposure(folder)}; ""')
    return folder, depots


def _exposure(folder: Path) -> str:
    # The package needs standard libraries only, so neither Pkg nor a registry is involved.
    return f'pushfirst!(LOAD_PATH, {literal(folder)}); push!(LOAD_PATH, "@stdlib")'


@contextmanager
def _writing_to(depot: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"The Julia core cannot be compiled into {depot}: {error}. Put a writable "
            'directory in front: export JULIA_DEPOT_PATH="/some/directory:$JULIA_DEPOT_PATH"'
        ) from error


def load(session: Session) -> int:
    """Return the address of the core's table of C functions."""
    folder, depots = expose(session)
    with _writing_to(depots[0]):
        _precompile(session, folder, depots)
    loaded = _require(session)
    if Path(loaded).resolve().parents[1] not in (folder, sources.directory()):
        raise SetupError(
            f"Julia has loaded another copy of the core, {loaded}, whose interface may differ. "
            "Import batched_linalg before `using BatchedLinalg`."
        )
    address = ctypes.c_size_t()
    session.evaluate(f'{BINDING}.publish_entry_points(UInt({ctypes.addressof(address)})); ""')
    return address.value


def _require(session: Session) -> str:
    code = f"pathof(Base.require({_PACKAGE}))"
    if session.evaluate("string(Threads.threadid())") == "1":
        return session.evaluate(code)
    # Loading stops all threads. And if an extension has to be compiled, Julia waits for a process,
    # which outside a threaded region only the first thread would notice.
    park, unpark = Records(session).parking()
    library = session.library
    return session.evaluate(
        code, [*park, library.jl_enter_threaded_region], [library.jl_exit_threaded_region, *unpark]
    )


def abandon_calls(session: Session) -> None:
    """Make the calls that other threads are in return soon."""
    session.evaluate(f'{BINDING}.abandon_calls(); ""')


def _is_precompiled(session: Session) -> bool:
    return session.evaluate(f"string(Base.isprecompiled({_PACKAGE}))") == "true"


def _precompile(session: Session, folder: Path, depots: list[Path]) -> None:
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
                code = f"{_exposure(folder)}; Base.compilecache({_PACKAGE})"
                precompile.run(session, code, folder, depots)
