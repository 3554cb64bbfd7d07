"""Fixtures for the tests that run the library on a simulated device."""

import pytest

from gpu_sim import backends, simulator


@pytest.fixture(params=backends.BACKENDS)
def gpu(request):
    """Each vendor's back end. The test fails if the simulator has recorded a violation."""
    simulator.reset()
    yield backends.BACKENDS[request.param]()
    backends.assert_no_violations()
