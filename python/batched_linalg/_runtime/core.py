"""Load the Julia package BatchedLinalg, after precompiling it if need be."""

import ctypes
import os
from pathlib import Path

from ..errors import SetupError
from . import first_thread, one_time
from .session import Session, literal

_PACKAGE = 'Base.PkgId(Base.UUID("8d3cb407-515f-4f22-9a96-75b867ee09aa"), "BatchedLinalg")'
_BINDING = f"Base.loaded_modules[{_PACKAGE}].PythonBinding"


def source_directory() -> Path:
    python_package = Path(__file__).resolve().parents[1]
    in_wheel = python_package / "julia"
    return (in_wheel if in_wheel.is_dir() else python_package.parents[1] / "julia").resolve()


def load(session: Session) -> int:
    """Return the address of the core's table of C functions."""
    session.evaluate(_expose_sources() + '; ""')
    attempts = 0
    while not _is_precompiled(session):
        attempts += 1
        if attempts > 2:  # one may be lost to an upgrade that changes the sources meanwhile
            raise SetupError(
                "Julia does not accept the core that it has just compiled. Unset JULIA_CPU_TARGET "
                "and PYTHON_JULIACALL_COMPILED_MODULES, and run `python -m batched_linalg setup`."
            )
        _precompile(session)
    with first_thread.at_rest(session):
        loaded = session.evaluate(f"pathof(Base.require({_PACKAGE}))")
    if Path(loaded).resolve().parents[1] != source_directory():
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


def _expose_sources() -> str:
    # The package needs standard libraries only, so neither Pkg nor a registry is involved.
    sources = literal(source_directory())
    return f'pushfirst!(LOAD_PATH, {sources}); push!(LOAD_PATH, "@stdlib")'


def _precompile(session: Session) -> None:
    """Use a process of its own: Julia's waiting would hang on most threads, and ignore Ctrl-C."""
    depots = session.evaluate('join(DEPOT_PATH, ":")')
    target = session.evaluate("unsafe_string(Base.JLOptions().cpu_target)")
    cpu = session.evaluate("Sys.CPU_NAME") if target == "native" else target
    command = session.evaluate(r'join(Base.julia_cmd().exec, "\n")').split("\n")
    # Julia names a cache file after the active project. With one name for each installation and
    # kind of CPU, none replaces another's file. The project need not exist.
    project = source_directory() / cpu
    command += [f"--project={project}", "--startup-file=no"]
    command += ["-e", f"{_expose_sources()}; Base.require({_PACKAGE})"]
    # By itself, Julia takes half of the cores.
    threads = {"JULIA_IMAGE_THREADS": "2"} if (os.cpu_count() or 1) in (2, 3) else {}
    depot = depots.split(":")[0]
    try:
        with one_time.exclusively(Path(depot, "batched-linalg.lock"), "compiling the Julia core"):
            if _is_precompiled(session):
                return
            one_time.announce(
                f"compiling the Julia core for this CPU ({cpu}) into {depot}. "
                "This takes a minute or two, once."
            )
            failure = one_time.run(command, {**threads, **os.environ, "JULIA_DEPOT_PATH": depots})
    except OSError as error:
        raise SetupError(
            f"The Julia core cannot be compiled into {depot}: {error}. Put a writable directory "
            'in front: export JULIA_DEPOT_PATH="/some/directory:$JULIA_DEPOT_PATH"'
        ) from error
    if failure is not None:
        raise SetupError(
            f"The Julia core did not compile:\n{failure}\n"
            "Mend the cause and run `python -m batched_linalg setup`."
        )
