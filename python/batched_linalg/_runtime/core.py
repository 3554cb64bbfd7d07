"""Load the Julia package BatchedLinalg, after precompiling it if need be."""

import ctypes
import os
from pathlib import Path

from batched_linalg._runtime import one_time
from batched_linalg._runtime.session import Session, literal
from batched_linalg.errors import SetupError

_PACKAGE = 'Base.PkgId(Base.UUID("8d3cb407-515f-4f22-9a96-75b867ee09aa"), "BatchedLinalg")'


def source_directory() -> Path:
    python_package = Path(__file__).resolve().parents[1]
    in_wheel = python_package / "julia"
    return in_wheel if in_wheel.is_dir() else python_package.parents[1] / "julia"


def load(session: Session) -> int:
    """Return the address of the core's C function `connect`."""
    session.evaluate(_expose_sources() + '; ""')
    if not is_precompiled(session):
        _precompile(session)
    session.evaluate(f'Base.require({_PACKAGE}); ""')
    address = ctypes.c_size_t()
    session.evaluate(
        f'Base.require({_PACKAGE}).publish_connect(UInt({ctypes.addressof(address)})); ""'
    )
    return address.value


def is_precompiled(session: Session) -> bool:
    return session.evaluate(f"string(Base.isprecompiled({_PACKAGE}))") == "true"


def _expose_sources() -> str:
    # The package needs standard libraries only, so neither Pkg nor a registry is involved.
    sources = literal(source_directory())
    return f"""{sources} in LOAD_PATH || pushfirst!(LOAD_PATH, {sources})
    "@stdlib" in LOAD_PATH || push!(LOAD_PATH, "@stdlib")"""


def _precompile(session: Session) -> None:
    """Use a process of its own: Julia's waiting would hang on most threads, and ignore Ctrl-C."""
    depots = session.evaluate('join(DEPOT_PATH, ":")')
    cpu = session.evaluate("Sys.CPU_NAME")
    command = session.evaluate(r'join(Base.julia_cmd().exec, "\n")').split("\n")
    # Julia names a cache file after the active project. With one name for each installation and
    # kind of CPU, none replaces another's file. The project need not exist.
    project = source_directory() / cpu
    command += [f"--project={project}", "--startup-file=no"]
    command += ["-e", f"{_expose_sources()}; Base.require({_PACKAGE})"]
    depot = depots.split(":")[0]
    try:
        with one_time.exclusively(Path(depot, "batched-linalg.lock"), "compiling the Julia core"):
            if is_precompiled(session):
                return
            one_time.announce(
                f"compiling the Julia core for this CPU ({cpu}) into {depot}. "
                "This takes a minute or two, once."
            )
            failure = one_time.run(command, {**os.environ, "JULIA_DEPOT_PATH": depots})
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
