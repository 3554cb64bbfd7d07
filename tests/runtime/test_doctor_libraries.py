"""The doctor says how much of each installed library we serve."""

import re

import numpy as np
import pytest
from batched_linalg._doctor import libraries


def line_for(package, monkeypatch):
    monkeypatch.setattr(libraries, "_LIBRARIES", {package: libraries._LIBRARIES[package]})
    (line,) = libraries.survey()
    return line


@pytest.mark.parametrize("package", ["torch", "jax", "tenpy", "symmray", "yastn", "varipeps"])
def test_the_versions_of_the_tests_are_served_in_full(package, monkeypatch):
    pytest.importorskip(package)
    if package == "symmray" and np.__version__.startswith("1."):
        pytest.skip("symmray's flat arrays need NumPy 2")
    assert re.fullmatch(rf"(?i){package} .+: in full", line_for(package, monkeypatch))


@pytest.mark.parametrize(("version", "gap"), [("2.5.1", "tracing"), ("2.9.0+cpu", "some tracing")])
def test_an_old_torch_is_served_in_part(version, gap, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("torch"), "__version__", version)
    assert f"{version}: in part, without {gap} (upgrade" in line_for("torch", monkeypatch)


def test_a_lost_hook_is_named(monkeypatch):
    monkeypatch.delattr(pytest.importorskip("tenpy.linalg.np_conserved"), "qr")
    line = line_for("tenpy", monkeypatch)
    assert "in part, without tenpy.linalg.np_conserved.qr (it is missing)" in line


def test_a_broken_library_is_not_served_and_an_absent_one_not_listed(tmp_path, monkeypatch):
    (tmp_path / "broken_library.py").write_text("raise ImportError('it needs Python 4')")
    monkeypatch.syspath_prepend(tmp_path)
    listed = {name: (name, libraries._lost_hooks) for name in ("broken_library", "absent_library")}
    monkeypatch.setattr(libraries, "_LIBRARIES", listed)
    assert list(libraries.survey()) == ["broken_library: not at all (it needs Python 4)"]
