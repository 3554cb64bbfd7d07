"""Julia's runtime without its code generator, made fit to share a process with any other library.

The first library of a name that a process loads serves all who ask for that name, so ours get names
of their own. libstdc++ and libgcc_s are the system's, as for NumPy.
"""

import json
import shutil
import struct
import subprocess
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

RUNTIME = "julia/libjulia-internal.so.1.12"
# Julia opens these by their files' names.
OPENED = ("libjulia.so.1.12", RUNTIME, "julia/libblastrampoline.so.5", "julia/libopenlibm.so")
OPENED += ("julia/libpcre2-8.so",)
RENAMED = ("libopenblas64_.so.0", "libgfortran.so.5", "libquadmath.so.0", "libunwind.so.8")
RENAMED += ("libutf8proc.so.3", "libatomic.so.1")

LICENSED = ("julia", "libuv", "llvm-openmp", "libopenblas-ilp64", "libopenlibm4", "pcre2")
LICENSED += ("libunwind", "libutf8proc")


def own_name(name: str) -> str:
    return f"{Path(name).name.partition('.so')[0]}-batched-linalg.so"


def bundle(prefix: Path, folder: Path) -> None:
    """Add the libraries of the conda environment at `prefix` to the cores in `folder`."""
    (folder / "julia").mkdir()
    for name in OPENED:
        shutil.copy(prefix / "lib" / name, folder / name)
    for name in RENAMED:
        shutil.copy(prefix / "lib" / name, folder / "julia" / own_name(name))
    accept_older_libstdcxx(folder / RUNTIME)
    renaming = [word for name in RENAMED for word in ("--replace-needed", name, own_name(name))]
    for library in folder.rglob("*.so*"):
        subprocess.run(["strip", library], check=True)
        # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH, where another Julia may be.
        path = "$ORIGIN:$ORIGIN/julia" if library.parent == folder else "$ORIGIN:$ORIGIN/.."
        edits = [renaming, ["--force-rpath", "--set-rpath", path]]
        if not library.name.startswith(("libjulia", "libblastrampoline")):
            edits.append(["--set-soname", own_name(library.name.replace("-batched-linalg", ""))])
        for edit in edits:
            subprocess.run(["patchelf", *edit, library], check=True)


def accept_older_libstdcxx(runtime: Path) -> None:
    """One symbol of GCC 12 would rule out RHEL 8 and 9, which most clusters run.

    It is `std::condition_variable::wait`, whose older version differs only in being `noexcept`.
    """
    newer, older = "GLIBCXX_3.4.30", "GLIBCXX_3.4.11"
    with runtime.open("r+b") as file:
        elf = ELFFile(file)
        needs, versions, symbols, names = map(
            elf.get_section_by_name, (".gnu.version_r", ".gnu.version", ".dynsym", ".dynstr")
        )
        (index,) = (
            need["vna_other"]
            for _, of_library in needs.iter_versions()
            for need in of_library
            if need.name == newer
        )
        users = [
            symbol.name
            for symbol, version in zip(symbols.iter_symbols(), versions.iter_symbols(), strict=True)
            if version["ndx"] == index
        ]
        if users != ["_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"]:
            raise RuntimeError(f"This Julia needs {newer} for {users}. Raise build.PLATFORM.")
        for section, spell in (
            (names, str.encode),
            (needs, lambda name: struct.pack("<I", ELFHashTable.elf_hash(name))),
        ):
            file.seek(section["sh_offset"] + section.data().index(spell(newer)))
            file.write(spell(older))


def copy_licences(prefix: Path, folder: Path) -> None:
    records = [json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json"))]
    packages = {record["name"]: record for record in records}

    def licences(package: str) -> Path:
        return Path(packages[package]["extracted_package_dir"], "info", "licenses")

    for package in LICENSED:
        shutil.copytree(licences(package), folder / package)
    shutil.copy(prefix / "share/doc/pcre2/LICENCE.md", folder / "pcre2")
    # GCC's packages have only the exception, and not the licences that it amends.
    shutil.copytree(prefix / "share/licenses/libgfortran", folder / "gcc")
    shutil.copy(prefix / "share/doc/mpfr/COPYING", folder / "gcc/GPL-3.0")
    shutil.copy(licences("libiconv") / "COPYING.LIB", folder / "gcc/LGPL-2.1")
    shutil.copy(Path(__file__).with_name("NOTICE"), folder)
    listed = (packages[name] for name in (*LICENSED, "libgfortran5", "libgcc"))
    lines = (f"{package['name']} {package['version']} {package['build']}\n" for package in listed)
    (folder / "packages.txt").write_text("".join(lines))
