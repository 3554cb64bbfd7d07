import pytest


@pytest.fixture(autouse=True)
def no_fault_is_hidden(monkeypatch):
    """For users, a hook that stumbles leaves the step to the library."""
    monkeypatch.setattr("batched_linalg.interop.hooks._SURPRISES", ())
