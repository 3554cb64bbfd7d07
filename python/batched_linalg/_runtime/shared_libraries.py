"""Clashes between Julia's shared libraries and the process's, on which Julia would end the process.

The first library of a name that a process loads serves all who ask for that name.
"""

import contextlib
import ctypes
import os
import re
import struct
import sys
from pathlib import Path

from ..errors import SetupError
from .locate import Julia

# Where the sections' table is, and its length. Each section's kind, flags, start and size.
_ELF_HEADER, _ELF_SECTION = struct.Struct("<40xQ12xH"), struct.Struct("<4xIQ8xQQ24x")
_STRINGS, _IS_LOADED = 3, 2


def check(julia: Julia) -> None:
    _check_libstdcxx(julia)
    _check_openssl(julia)


def _check_openssl(julia: Julia) -> None:
    """Julia 1.10 loads libgit2 and libcurl as it starts, and conda's need a recent OpenSSL.

    hashlib may have loaded the system's. Its own libssl and libcurl then have to go with it.
    """
    folder, crypto = julia.library.parent, _loaded("libcrypto.so.3")
    if julia.version >= (1, 11) or crypto is None or not (folder / "libcrypto.so.3").exists():
        return
    for name in ("libssl.so.3", "libcurl.so.4"):
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.fspath(crypto.with_name(name)))
    try:
        for name in ("libgit2.so", "libcurl.so.4"):
            if _loaded(name) is None and (folder / name).exists():
                ctypes.CDLL(os.fspath(folder / name))
    except OSError as error:
        raise SetupError(
            f"{julia.executable} cannot start with the OpenSSL of this process: {error}. Use Julia "
            f"1.11 or later, or export LD_PRELOAD={folder}/libcrypto.so.3:{folder}/libssl.so.3"
        ) from error


def _check_libstdcxx(julia: Julia) -> None:
    """NumPy loads the system's, which may be too old for the runtime or for the compiler."""
    loaded = _loaded("libstdc++.so.6")
    if loaded is None:
        return
    private = julia.library.parent / "julia"
    users = {path.resolve() for name in ("julia-*", "LLVM*") for path in private.glob(f"lib{name}")}
    needed = {name for user in users if user.is_file() for name in _abi_versions(user)}
    if missing := needed - _abi_versions(loaded):
        raise SetupError(
            f"{julia.executable} needs {', '.join(sorted(missing))}, but this process has loaded "
            f"{loaded}, which is older. Start Python with Julia's newer copy: "
            f"export LD_PRELOAD={private / 'libstdc++.so.6'}"
        )


def _loaded(soname: str) -> Path | None:
    if sys.platform != "linux":
        return None
    try:
        library = ctypes.CDLL(soname, os.RTLD_NOLOAD)
    except OSError:
        return None
    # The handle is a `link_map`, whose second field is the file's name.
    name = ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1]
    path = Path(os.fsdecode(name))
    return path if path.exists() else None


def _abi_versions(library: Path) -> set[str]:
    """The versions of libstdc++ in a library's dynamic strings. All of LLVM is too much to read."""
    with library.open("rb") as file:
        header = file.read(_ELF_HEADER.size)
        if not header.startswith(b"\x7fELF"):
            return set()
        table, count = _ELF_HEADER.unpack(header)
        file.seek(table)
        for kind, flags, start, size in _ELF_SECTION.iter_unpack(file.read(64 * count)):
            if kind == _STRINGS and flags & _IS_LOADED:
                file.seek(start)
                strings = file.read(size).decode("latin-1")
                families = (r"GLIBCXX_[\d.]+", r"CXXABI_[\d.]+")
                return {name for family in families for name in re.findall(family, strings)}
    return set()
