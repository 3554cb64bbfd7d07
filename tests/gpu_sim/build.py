"""Build the simulated vendor libraries. As a script, print the folder that holds them."""

import fcntl
import functools
import hashlib
import shutil
import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
OUTPUT = SOURCES.parents[1] / "build" / "gpu_sim"
CORE = "libgpusim.so"
PRELUDE = SOURCES / "core" / "kernel_prelude.h"

# soname: source file and compiler options
LIBRARIES = {
    "libcuda.so.1": ["cuda_driver.cpp"],
    "libnvrtc.so.13": ["runtime_compiler.cpp"],
    "libnvrtc-builtins.so.13.0": ["nvrtc_builtins.cpp"],
    "libcusolver.so.12": ["cusolver.cpp"],
    "libcublas.so.13": ["cublas.cpp", "-O1"],
    "libamdhip64.so.7": ["hip_runtime.cpp"],
    "libhiprtc.so.7": ["runtime_compiler.cpp", "-DGPUSIM_HIPRTC"],
    "librocblas.so.5": ["rocblas.cpp", "-O1"],
    "librocsolver.so.0": ["rocsolver.cpp"],
}
# Each solver is linked a second time, as an old version that lacks these symbols.
LATE_SYMBOLS = {"libcusolver.so.12": "*XsyevBatched*", "librocsolver.so.0": "*gesdd*"}


def _compile(*arguments, source=None):
    command = ["g++", "-std=c++17", "-Wall", "-Wextra", "-fPIC", *arguments]
    subprocess.run(command, input=source, text=True, check=True)


def _link(target, *inputs):
    names = f"-Wl,-soname,{target.name}", "-Wl,-rpath,$ORIGIN:$ORIGIN/.."
    _compile("-shared", "-Wl,-z,defs", *names, *inputs, "-ldl", "-o", target)


def _build_core():
    # One translation unit: the standard headers are much of the compile time.
    unit = "".join(f'#include "{path}"\n' for path in sorted(SOURCES.glob("core/*.cpp")))
    # Fibers return on another stack than they were called on, which shadow stacks forbid.
    options = "-O1", "-fcx-limited-range", "-fcf-protection=none", "-fno-semantic-interposition"
    _compile(*options, "-c", "-x", "c++", "-", "-o", OUTPUT / "core.o", source=unit)
    _link(OUTPUT / CORE, OUTPUT / "core.o", "-Wl,-Bsymbolic-functions")


def _build_library(soname):
    source, *options = LIBRARIES[soname]
    inputs = [OUTPUT / f"{soname}.o", OUTPUT / CORE]
    _compile(*options, "-c", SOURCES / "libraries" / source, "-o", inputs[0])
    if soname == "librocsolver.so.0":
        inputs += ["-Wl,--no-as-needed", OUTPUT / "librocblas.so.5"]
    _link(OUTPUT / soname, *inputs)
    if soname in LATE_SYMBOLS:
        script = OUTPUT / "old" / f"{soname}.map"
        script.write_text(f"{{ local: {LATE_SYMBOLS[soname]}; }};")
        _link(OUTPUT / "old" / soname, *inputs, f"-Wl,--version-script={script}")


def _build_libraries():
    shutil.rmtree(OUTPUT, ignore_errors=True)
    (OUTPUT / "old").mkdir(parents=True)
    _build_core()
    for soname in LIBRARIES:
        _build_library(soname)


def _start_kernel_cache():
    shutil.rmtree(OUTPUT / "kernels", ignore_errors=True)
    (OUTPUT / "kernels").mkdir()
    for header in (PRELUDE, PRELUDE.with_name("kernel_interface.h")):
        shutil.copy(header, OUTPUT)


def _update(step, sources):
    stamp = OUTPUT / f"{step.__name__}.stamp"
    fingerprint = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(sources)))).hexdigest()
    if not stamp.exists() or stamp.read_text() != fingerprint:
        step()
        stamp.write_text(fingerprint)


@functools.cache
def build():
    """Return the folder with the libraries, rebuilding them if their sources have changed."""
    OUTPUT.parent.mkdir(exist_ok=True)
    sources = {SOURCES / "build.py", *SOURCES.glob("core/*"), *SOURCES.glob("libraries/*")}
    with OUTPUT.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _update(_build_libraries, sources - {PRELUDE})
        _update(_start_kernel_cache, {PRELUDE})
    return OUTPUT


if __name__ == "__main__":
    print(build())
