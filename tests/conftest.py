"""Fixtures for all tests: a seeded generator, and the back ends that a test runs on."""

import contextlib
import functools
import importlib
import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

REAL_BACKENDS = "support.backends"


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        default=REAL_BACKENDS,
        metavar="MODULE",
        help="run only the tests that take a back end, on the BACKENDS of this module",
    )


def pytest_configure(config):
    importlib.import_module("support.old_versions").add_strict_comparison()
    # The references are small, so BLAS's threads would only spin. Julia's BLAS is not loaded yet.
    with contextlib.suppress(ImportError):
        importlib.import_module("scipy.linalg")
        importlib.import_module("threadpoolctl").threadpool_limits(1, "blas")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        module = importlib.import_module(metafunc.config.getoption("backends"))
        on_gpu = getattr(module, "NEEDS_GPU", ())
        factories = [
            pytest.param(factory, id=name, marks=[pytest.mark.gpu] * (name in on_gpu))
            for name, factory in module.BACKENDS.items()
        ]
        metafunc.parametrize("backend", factories, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("backends") != REAL_BACKENDS:
        others = [item for item in items if "backend" not in item.fixturenames]
        config.hook.pytest_deselected(items=others)
        items[:] = [item for item in items if "backend" in item.fixturenames]


@functools.cache
def _start(factory):
    """The back end, or the reason why this machine lacks it."""
    try:
        return factory()
    except pytest.skip.Exception as absence:
        return absence.msg


@pytest.fixture
def backend(request):
    """Each `support.backends.Backend` in turn."""
    started = _start(request.param)
    if isinstance(started, str):
        pytest.skip(started)
    yield started
    started.after_test()


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=[(), (400,)], ids=["whole", "sliced"])
def any_slices(request, monkeypatch):
    """Contractions as usual, and with slices so small that tiny networks are cut in every way."""
    monkeypatch.setattr("batched_linalg._blocks.contracting.SLICE_BYTES", request.param)
