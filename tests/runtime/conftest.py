"""Environments for new processes: one for each route, and installations with a stand-in core."""

import os
import shutil
from pathlib import Path

import batched_linalg
import pytest
from batched_linalg import _runtime
from batched_linalg._runtime import locate, through_juliacall
from guest import STAND_INS

PACKAGE = Path(batched_linalg.__file__).parent


@pytest.fixture(scope="session")
def environment():
    """A Julia that the package starts itself: the bundled one if this process has that."""
    _runtime.start()
    session = _runtime.current_session()
    path = {"PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), os.environ.get("PYTHONPATH", "")])}
    if session.route == "bundled":
        return {**path, "BATCHED_LINALG_RUNTIME": "bundled"}
    return {
        **path,
        "BATCHED_LINALG_JULIA": session.executable(),
        "BATCHED_LINALG_RUNTIME": "libjulia",
    }


@pytest.fixture(scope="session")
def direct(environment):
    """The direct route, with this process's Julia and the core compiled."""
    if environment["BATCHED_LINALG_RUNTIME"] == "bundled":
        pytest.skip("concerns a source install, and this is the wheel")
    return environment


@pytest.fixture
def stand_in_juliacall(direct):
    return {
        **direct,
        "BATCHED_LINALG_RUNTIME": "juliacall",
        "PYTHON_JULIACALL_EXE": direct["BATCHED_LINALG_JULIA"],
        "PYTHON_JULIACALL_PROJECT": None,
        "STAND_IN_LIBJULIA": locate.inspect(direct["BATCHED_LINALG_JULIA"]).library,
        "PYTHONPATH": os.pathsep.join([str(STAND_INS), direct["PYTHONPATH"]]),
    }


@pytest.fixture
def real_juliacall(direct):
    if not through_juliacall.ready_executable():
        pytest.skip("PythonCall.jl comes from Julia's registry: run `setup --juliacall` first")
    return {**direct, "BATCHED_LINALG_RUNTIME": "juliacall"}


@pytest.fixture(params=["stand_in_juliacall", "real_juliacall"])
def juliacall(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["environment", "stand_in_juliacall", "real_juliacall"])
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
