"""Julia ends the process if it cannot map what it needs, so we ask the system beforehand."""

import mmap
import os
from typing import NamedTuple

from ..errors import SetupError

_MEBIBYTE = 1 << 20


class Need(NamedTuple):
    """In MiB: what counts against `ulimit -v`, and the part that counts against `ulimit -d`."""

    addresses: int
    writable: int


# Julia 1.12 maps 644 and 445 MiB until its first result, and 8 MiB for each thread that it adopts.
# That depends on the CPU, and a core that `using` has compiled takes 20 MiB more.
DIRECT_START = Need(690, 490)
BUNDLED_START = Need(430, 375)  # it maps 406 and 354 MiB
ADOPTION = Need(24, 24)


def juliacall_start() -> Need:
    """It also compiles, and starts a BLAS thread with a buffer for every other core."""
    more = 400 + 136 * ((os.cpu_count() or 2) // 2)
    return Need(DIRECT_START.addresses + more, DIRECT_START.writable + more)


def has_room(need: Need) -> bool:
    """Whether so much can be mapped. No page is touched."""
    for size, access in ((need.addresses, 0), (need.writable, mmap.PROT_READ | mmap.PROT_WRITE)):
        try:
            mmap.mmap(-1, size * _MEBIBYTE, mmap.MAP_PRIVATE, access).close()
        except OSError:
            return False
    return True


def require_for_start(need: Need) -> None:
    if not has_room(need):
        raise SetupError(
            f"Julia needs {need.addresses} MiB of addresses to start, {need.writable} MiB of them "
            "writable, and the process has less left. Raise `ulimit -v` and `ulimit -d`, or make "
            "the first call earlier."
        )
