"""The doctor's report, and that its self-check can fail."""

import warnings

import numpy as np
import pytest
from batched_linalg import _doctor as doctor
from batched_linalg import _runtime
from batched_linalg._doctor import self_check


def test_a_healthy_machine(capsys, monkeypatch):
    monkeypatch.setenv("BATCHED_LINALG_NUM_THREADS", "1")
    assert doctor.run() == 0
    report, session = " ".join(capsys.readouterr().out.split()), _runtime.current_session()
    assert f"at {session.executable()}, route {session.route}" in report
    assert "threads 1" in report and " bits, CPU " in report
    assert "numpy on the CPU: passed" in report and "PROBLEM" not in report
    assert "served torch" in report


def test_a_bad_thread_count_is_a_problem(capsys, monkeypatch):
    monkeypatch.setenv("BATCHED_LINALG_NUM_THREADS", "many")
    assert doctor.run() == 1
    assert "PROBLEM: BATCHED_LINALG_NUM_THREADS must be" in capsys.readouterr().out


def test_the_self_check_passes_on_each_back_end(backend):
    assert list(self_check.faults(backend.to_device, backend.to_host)) == []


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_the_self_check_sees_wrong_results(factor):
    faults = self_check.faults(np.asarray, lambda array: array * factor)
    assert len({fault.split()[0] for fault in faults}) == 9


def test_a_warning_from_the_core_is_a_problem(capsys, monkeypatch):
    def faults(upload, download):
        warnings.warn("gesvdj failed its check", RuntimeWarning, stacklevel=1)
        return []

    monkeypatch.setattr(self_check, "faults", faults)
    assert doctor.run() == 1
    assert "PROBLEM: gesvdj failed its check" in capsys.readouterr().out
