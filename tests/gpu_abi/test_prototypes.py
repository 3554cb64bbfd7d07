"""The simulator's prototypes, constants and symbols are the vendors'.

The library calls each of them in `make test-gpu-sim`, so this ties its bindings to the real ones.
"""

import re
import subprocess

import pytest
from gpu_sim.build import SOURCES, build

from gpu_abi.toolkits import NVIDIA, REAL_LIBRARIES

LIBRARIES = SOURCES / "libraries"


def errors_with_real_headers(source):
    """A definition conflicts with a declaration that differs, and must have one."""
    command = ["g++", "-std=c++17", "-fsyntax-only", "-Werror=missing-declarations"]
    paths = ["-DGPUSIM_VENDOR_HEADERS", "-I", LIBRARIES, "-isystem", NVIDIA / "include"]
    run = subprocess.run(
        [*command, *paths, "-x", "c++", "-"], input=source, text=True, capture_output=True
    )
    return run.stderr if run.returncode else ""


@pytest.mark.parametrize(
    "name", ["cuda_driver.cpp", "runtime_compiler.cpp", "cusolver.cpp", "cublas.cpp"]
)
def test_prototypes_match_nvidias_headers(name):
    assert errors_with_real_headers((LIBRARIES / name).read_text()) == ""


def test_a_wrong_prototype_is_noticed():
    source = (LIBRARIES / "cusolver.cpp").read_text().replace("long long sU", "int sU")
    assert "conflicting declaration" in errors_with_real_headers(source)


def test_constants_match_nvidias_headers():
    constants = re.findall(r"\b([A-Z]\w+) = (\d+)", (LIBRARIES / "nvidia_types.h").read_text())
    assert len(constants) > 20
    checks = "".join(f"static_assert({name} == {value});\n" for name, value in constants)
    assert errors_with_real_headers(f'#include "nvidia_types.h"\n{checks}') == ""


def c_functions(library):
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return set(re.findall(r" T ([a-z]\w+)", listing))


@pytest.mark.parametrize("soname", REAL_LIBRARIES)
def test_symbols_exist_in_the_real_library(soname):
    simulated = c_functions(build() / soname)
    assert simulated
    assert simulated - c_functions(REAL_LIBRARIES[soname]) == set()
