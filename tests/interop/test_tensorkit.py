"""Runs julia_libraries.jl in the Julia environment that TENSORKIT_PROJECT names."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(
    "TENSORKIT_PROJECT" not in os.environ,
    reason="TENSORKIT_PROJECT names no Julia environment with TensorKit and BatchedLinalg",
)
def test_the_extension_agrees_with_tensorkit():
    julia, project = os.environ.get("JULIA", "julia"), os.environ["TENSORKIT_PROJECT"]
    script = Path(__file__).with_name("julia_libraries.jl")
    assert subprocess.run([julia, "-O0", script, project, "tensorkit"]).returncode == 0
