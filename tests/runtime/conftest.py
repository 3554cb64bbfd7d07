"""Environments for new processes: one for each route, and installations with a stand-in core."""

import os
import shutil
from pathlib import Path

import batched_linalg
import pytest
from batched_linalg import _runtime
from guest import STAND_INS

PACKAGE = Path(batched_linalg.__file__).parent


@pytest.fixture(scope="session")
def direct():
    """The direct route, with this process's Julia and the core compiled."""
    _runtime.start()
    return {
        "BATCHED_LINALG_JULIA": _runtime.current_session().executable(),
        "BATCHED_LINALG_RUNTIME": "libjulia",
        "PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), os.environ.get("PYTHONPATH", "")]),
    }


@pytest.fixture
def stand_in_juliacall(direct):
    path = os.pathsep.join([str(STAND_INS), direct["PYTHONPATH"]])
    return {**direct, "BATCHED_LINALG_RUNTIME": "juliacall", "PYTHONPATH": path}


@pytest.fixture
def real_juliacall(direct):
    if not _runtime.through_juliacall.ready_executable():
        pytest.skip("PythonCall.jl comes from Julia's registry: run `setup --juliacall` first")
    return {**direct, "BATCHED_LINALG_RUNTIME": "juliacall"}


@pytest.fixture(params=["stand_in_juliacall", "real_juliacall"])
def juliacall(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["direct", "stand_in_juliacall", "real_juliacall"])
def route(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def install_tiny(direct, tmp_path):
    """Copies the package, laid out as in a wheel. All copies share a depot, empty at first."""

    def install(name="site"):
        package = tmp_path / name / "batched_linalg"
        shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("julia"))
        shutil.copytree(STAND_INS / "core", package / "julia")
        return {**direct, "PYTHONPATH": package.parent, "JULIA_DEPOT_PATH": f"{tmp_path}/depot:"}

    return install
