"""Install a Julia on a machine that has none."""

import importlib
import os
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ..errors import SetupError
from . import locate, one_time, through_juliacall

_OLDEST = ".".join(map(str, locate.OLDEST_VERSION))


def julia() -> locate.Julia:
    """Install from conda-forge, and else Julia's own build. It serves all Python environments."""
    link = locate.installed_executable()
    try:
        with one_time.exclusively(link.with_suffix(".lock"), "installing Julia"):
            return locate.find_julia() or _install(link)
    except OSError as error:
        raise SetupError(
            f"Julia cannot be installed in {link.parent}: {error}. Set XDG_DATA_HOME to a "
            f"writable directory. Or: {locate.HOW_TO_GET_JULIA}"
        ) from error


def _install(link: Path) -> locate.Julia:
    prefix, failures = link.with_suffix(".env"), []
    link.unlink(missing_ok=True)
    # conda-forge has no Julia for Arm, for example.
    for source in (_from_conda_forge, _from_juliapkg):
        try:
            executable = source(prefix)
        except SetupError as failure:
            failures.append(str(failure))
            continue
        if installed := locate.inspect(os.fspath(executable)):
            # A conda environment cannot be moved into place, so the link marks a finished one.
            if executable.is_relative_to(prefix):
                link.symlink_to(executable.relative_to(link.parent))
            return installed
        failures.append(f"{executable} does not run.")
    raise SetupError("\n".join(["No Julia was found.", *failures, locate.HOW_TO_GET_JULIA]))


def conda_client() -> str:
    for name in ("micromamba", "mamba", "conda"):
        if client := shutil.which(name):
            return client
    raise SetupError("None of micromamba, mamba and conda is on PATH.")


def create_environment(prefix: Path, *requirements: str) -> None:
    client = conda_client()
    one_time.announce(f"installing Julia from conda-forge in {prefix}, once")
    shutil.rmtree(prefix, ignore_errors=True)
    options = ["--yes", "--quiet", "--prefix", os.fspath(prefix), "--override-channels"]
    failure = one_time.run([client, "create", *options, "--channel", "conda-forge", *requirements])
    if failure is not None:
        raise SetupError(f"{client} did not install Julia:\n{failure}")


def _from_conda_forge(prefix: Path) -> Path:
    create_environment(prefix, f"julia>={_OLDEST}")
    return prefix / "bin" / "julia"


def _from_juliapkg(prefix: Path) -> Path:
    """Only Julia. `resolve` would add PythonCall, which needs the registry and starts slowly."""
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        versions = importlib.import_module("juliapkg.compat").Compat.parse(f"^{_OLDEST}")
        find = importlib.import_module("juliapkg.find_julia").find_julia
        with redirect_stdout(sys.stderr):
            executable, _ = find(compat=versions, prefix=os.fspath(prefix), install=True)
    except ModuleNotFoundError as error:
        raise SetupError("`pip install juliapkg` would let it be downloaded.") from error
    except Exception as error:
        raise SetupError(f"juliapkg did not install Julia: {error}") from error
    return Path(executable)


def with_juliapkg() -> str:
    """Have juliapkg find or download Julia, and install PythonCall. Return the executable."""
    through_juliacall.require_installed()
    if executable := through_juliacall.ready_executable():
        return executable
    try:
        project = locate.juliapkg_state()["project"]
        one_time.announce(f"setting up Julia and PythonCall with juliapkg in {project}, once")
        with redirect_stdout(sys.stderr):
            importlib.import_module("juliapkg").resolve()
    except Exception as error:
        raise SetupError(f"juliapkg failed: {error}. {locate.HOW_TO_GET_JULIA}") from error
    if executable := through_juliacall.ready_executable():
        return executable
    raise SetupError(
        f"juliapkg did not install PythonCall in {project}. It needs the network: unset "
        "PYTHON_JULIAPKG_OFFLINE and run `python -m batched_linalg setup --juliacall`."
    )
