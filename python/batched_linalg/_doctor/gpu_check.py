"""Reach every kernel and driver of a GPU, each of which the core checks at its first use."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays import library_of
from .._arrays.library import Platform
from .._call.protocol import description_of
from ..eigh import batched_eigh_full, batched_eigh_vals
from ..errors import SetupError
from ..qr import batched_qr_compact
from ..svd import batched_svd_compact

_VENDORS_LIBRARY = re.compile(
    r"/\S*/lib(?:cuda|cudart|nvrtc[\w-]*|cusolver|cublas|amdhip64|hiprtc|rocsolver|rocblas)\.so\S*"
)
# These sides exceed any GPU's shared memory, so that the vendor's first choice takes the block.
_TALL, _SQUARE = (60_000, 1), (240, 240)


def reach_every_driver(dtype: np.dtype[Any], upload: Callable[[Any], Any]) -> None:
    """The core warns of each that fails. The kernels of other operations are in `self_check`."""
    small = [upload(np.diag(np.arange(1, 4)).astype(dtype))]
    platform = library_of(small[0]).device().platform
    for name, function in (("svd_compact", batched_svd_compact), ("eigh_full", batched_eigh_full)):
        for driver, platforms in description_of(name).drivers.items():
            # An old rocSOLVER's gesvd can kill the context. The tall block reaches a newer one's.
            is_risky = (driver, platform) == ("gesvd", Platform.ROCM)
            if platform.name in platforms and not is_risky:
                _unless_absent(function, small, driver)
    tall = [upload(np.ones(_TALL, dtype))]
    batched_svd_compact(tall, driver="device")
    batched_qr_compact(tall, driver="device")
    batched_eigh_vals([upload(np.eye(*_SQUARE, dtype=dtype))], driver="device")


def _unless_absent(function: Callable[..., object], blocks: list[Any], driver: str) -> None:
    try:
        function(blocks, driver=driver)
    except SetupError as error:
        if f"has no {driver}" not in str(error):
            raise


def vendors_libraries() -> Iterator[str]:
    """The files that this process has loaded. Their names and folders tell their versions."""
    with contextlib.suppress(OSError):
        yield from sorted(set(_VENDORS_LIBRARY.findall(Path("/proc/self/maps").read_text())))
