"""Catch the one common reason for which loading libjulia ends the process instead of failing."""

import ctypes
import os
import re
import sys
from pathlib import Path

from ..errors import SetupError
from .locate import Julia


def check(julia: Julia) -> None:
    """The first libstdc++ that a process loads serves all, and NumPy loads the system's."""
    loaded = _loaded_libstdcxx()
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


def _loaded_libstdcxx() -> Path | None:
    if sys.platform != "linux":
        return None
    try:
        library = ctypes.CDLL("libstdc++.so.6", os.RTLD_NOLOAD)
    except OSError:
        return None
    # The handle is a `link_map`, whose second field is the file's name.
    name = ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1]
    path = Path(os.fsdecode(name))
    return path if path.exists() else None


def _newest_abi(library: Path) -> int:
    return max(map(int, re.findall(rb"GLIBCXX_3\.4\.(\d+)", library.read_bytes())), default=0)
