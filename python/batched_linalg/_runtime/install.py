"""Install a Julia on a machine that has none."""

import importlib
import os
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ..errors import SetupError
from . import locate, one_time, through_juliacall


def from_conda_forge() -> locate.Julia | None:
    """Return the installed Julia, or None if no conda client is on PATH."""
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client is None:
        return None
    link = locate.installed_executable()
    try:
        with one_time.exclusively(link.with_suffix(".lock"), "installing Julia"):
            return locate.find_julia() or _create_environment(client, link)
    except OSError as error:
        raise SetupError(
            f"Julia cannot be installed in {link.parent}: {error}. Set XDG_DATA_HOME to a "
            f"writable directory. Or: {locate.HOW_TO_GET_JULIA}"
        ) from error


def _create_environment(client: str, link: Path) -> locate.Julia:
    prefix = link.with_suffix(".env")
    one_time.announce(f"installing Julia from conda-forge in {prefix}, once")
    # A conda environment cannot be moved into place, so the link marks a finished one.
    link.unlink(missing_ok=True)
    shutil.rmtree(prefix, ignore_errors=True)
    requirement = "julia>=" + ".".join(map(str, locate.OLDEST_VERSION))
    channel = ["--override-channels", "--channel", "conda-forge"]
    failure = one_time.run(
        [client, "create", "--yes", "--quiet", "--prefix", os.fspath(prefix), *channel, requirement]
    )
    if failure is None:
        link.symlink_to(Path(prefix.name, "bin", "julia"))
        if julia := locate.find_julia():
            return julia
    raise SetupError(
        f"{client} did not install Julia:\n{failure or 'its Julia does not run'}\n"
        f"{locate.HOW_TO_GET_JULIA}"
    )


def with_juliapkg() -> str:
    """Have juliapkg find or download Julia, and install PythonCall. Return the executable."""
    if executable := through_juliacall.ready_executable():
        return executable
    try:
        project = through_juliacall.juliapkg_project()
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
