"""Clashes between Julia's shared libraries and the process's, on which Julia would end the process.

The first library of a name that a process loads serves all who ask for that name.
"""

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

from ..errors import SetupError
from .locate import Julia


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
    """NumPy loads the system's, which may be too old."""
    loaded = _loaded("libstdc++.so.6")
    private = julia.library.parent / "julia"
    runtime = private / "libjulia-internal.so"
    if loaded is None or not runtime.exists():
        return
    needed, offered = _newest_abi(runtime), _newest_abi(loaded)
    if needed > offered:
        raise SetupError(
            f"{julia.executable} needs GLIBCXX_3.4.{needed}, but this process has loaded {loaded}, "
            f"which ends at 3.4.{offered}. Start Python with Julia's newer copy: "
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


def _newest_abi(library: Path) -> int:
    return max(map(int, re.findall(rb"GLIBCXX_3\.4\.(\d+)", library.read_bytes())), default=0)
