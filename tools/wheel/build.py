"""`make wheel`: the plain wheel, plus the compiled core and the libraries that it needs."""

import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import libraries
from batched_linalg import SetupError
from batched_linalg._runtime import bundled, install, precompile, sources

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
BUILD = REPOSITORY / "build" / "wheel"
PLATFORM = "manylinux_2_27_x86_64"
# conda-forge's, because its packages bring their licences. The last two come only for those.
PACKAGES = ("julia=1.12", "libuv", "llvm-openmp")
# Julia passes the levels' names on to LLVM, and has to be told the features that it asks about.
AVX2 = "+cx16,+avx2,+fma"
FEATURES = {3: AVX2, 4: f"{AVX2},+avx512f,+avx512vl,+avx512dq,+avx512bw,+avx512cd"}


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, env={**os.environ, **variables})


def install_julia() -> Path:
    prefix, finished = BUILD / "julia", BUILD / "julia.installed"
    if not finished.exists():
        install.create_environment(prefix, *PACKAGES)
        finished.touch()
    return prefix


def compile_core(prefix: Path, level: int, target: Path) -> None:
    """This fails on any dynamic dispatch behind the entry points."""
    digest = sources.digest(REPOSITORY / "julia/src", HERE / "image")
    archive = BUILD / f"core-v{level}-{digest}.a"
    if not archive.exists():
        options = f"""--cpu-target=x86-64-v{level},{FEATURES[level]} --startup-file=no -g0
            --compile=min --output-incremental=no --strip-ir --strip-metadata
            --experimental --trim=safe"""
        unfinished = archive.with_suffix(".unfinished")
        run(
            *(prefix / "bin/julia", f"--sysimage={prefix}/lib/julia/sys.so", *options.split()),
            *("--output-o", unfinished, HERE / "image/compile.jl"),
            **precompile.settings("x86-64"),
        )
        unfinished.rename(archive)
    run(
        *("cc", "-shared", "-o", target, "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"),
        *(f"-L{prefix}/lib", f"-L{prefix}/lib/julia", "-ljulia", "-ljulia-internal"),
    )


def compile_cores(prefix: Path, folder: Path) -> None:
    """Julia runs code of the level that it compiles, so this machine's level is the highest."""
    probe = BUILD / bundled.CPU_PROBE
    run("cc", "-shared", "-fPIC", "-O2", "-o", probe, HERE / "cpu_level.c")
    shutil.copy(probe, folder)  # that one will be edited, so it must not be loaded
    levels = [level for level in FEATURES if level <= ctypes.CDLL(probe).x86_64_level()]
    if not levels:
        raise SetupError("The wheel has to be built on a CPU with AVX2.")
    print("compiling the core for", *(f"x86-64-v{level}" for level in levels), flush=True)
    with ThreadPoolExecutor() as pool:
        targets = [folder / bundled.core_name(level) for level in levels]
        list(pool.map(compile_core, [prefix] * len(levels), levels, targets))


def describe_as_binary(metadata: Path) -> None:
    """It needs neither juliacall nor juliapkg, and belongs among the compiled packages."""
    lines = (metadata / "METADATA").read_text().splitlines(keepends=True)
    kept = (line for line in lines if not line.startswith("Requires-Dist: julia"))
    (metadata / "METADATA").write_text("".join(kept))
    tags = (metadata / "WHEEL").read_text().replace("Purelib: true", "Purelib: false")
    (metadata / "WHEEL").write_text(tags.replace("none-any", "none-linux_x86_64"))


def build() -> None:
    prefix, stage = install_julia(), BUILD / "stage"
    shutil.rmtree(stage, ignore_errors=True)
    os.chdir(REPOSITORY)
    run("hatchling", "build", "--target", "wheel", "--directory", stage / "plain")
    run("wheel", "unpack", "--dest", stage / "tree", *stage.glob("plain/*.whl"))
    (tree,) = stage.glob("tree/*")
    (metadata,) = tree.glob("*.dist-info")
    folder = tree / "batched_linalg" / bundled.FOLDER.name
    folder.mkdir()
    compile_cores(prefix, folder)
    libraries.bundle(prefix, folder)
    libraries.copy_licences(prefix, metadata / "licenses" / "bundled")
    describe_as_binary(metadata)
    run("wheel", "pack", "--dest-dir", stage, tree)
    for earlier in REPOSITORY.glob("dist/*manylinux*.whl"):
        earlier.unlink()
    # This refuses a library that needs more of the system than the platform promises.
    run("auditwheel", "repair", "--plat", PLATFORM, "--wheel-dir", "dist", *stage.glob("*.whl"))


if __name__ == "__main__":
    try:
        build()
    except (SetupError, subprocess.CalledProcessError) as error:
        sys.exit(f"make wheel: {error}")
