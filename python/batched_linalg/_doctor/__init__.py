"""`python -m batched_linalg doctor`: what is in use, whether it works, and how to mend it."""

import importlib
import importlib.util
import os
import platform
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from .._call.protocol import core
from .._call.thread_count import thread_count
from .._runtime import bundled, current_session
from ..errors import SetupError
from . import gpu_check, libraries, self_check

_LABEL_WIDTH = 14


class _Device(NamedTuple):
    name: str
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    details: str = ""  # of a GPU


def run() -> int:
    """Print the report. Return 0 if all is well, and else 1."""
    _show("package", f"batched-linalg {__version__}, Python {platform.python_version()}")
    _show("system", platform.platform())
    healthy = _attempt("threads", lambda: str(min(thread_count(None), _usable_cores())))
    has_core = _attempt("Julia", _describe_julia) and _attempt("vector width", _describe_vectors)
    _show("numpy", np.__version__)
    devices = [_Device("numpy on the CPU", np.asarray, np.asarray)]
    for name, list_devices in (("torch", _torch_devices), ("cupy", _cupy_devices)):
        healthy &= _attempt(name, partial(_survey, name, list_devices, devices))
    for device in devices if has_core else ():
        if device.details:
            _show("GPU", f"{device.name}: {device.details}")
        healthy &= _attempt("self-check", partial(_check, device), f"{device.name}: ")
    for path in gpu_check.vendors_libraries():
        _show("GPU library", path)
    for line in libraries.survey() if has_core else ():
        _show("served", line)
    return 0 if healthy and has_core else 1


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _show(label: str, text: str) -> None:
    print(f"{label:<{_LABEL_WIDTH}}{text}", flush=True)


def _attempt(label: str, describe: Callable[[], str], prefix: str = "") -> bool:
    try:
        _show(label, prefix + describe())
    except Exception as error:
        _show(label, f"{prefix}PROBLEM: {error}")
        return False
    return True


def _describe_julia() -> str:
    session = current_session(may_install=False)
    return f"{session.version()} at {session.executable()}, route {session.route}{bundled.remark()}"


def _describe_vectors() -> str:
    return f"{8 * core().register_bytes} bits, CPU {current_session().cpu()}"


def _survey(
    name: str, list_devices: Callable[[Any], Iterator[_Device]], devices: list[_Device]
) -> str:
    """Describe an array library, and add its devices to `devices`."""
    if importlib.util.find_spec(name) is None:
        return "not installed"
    try:
        library = importlib.import_module(name)
    except Exception as error:
        raise SetupError(f"it cannot be imported ({error}). Reinstall or remove it.") from error
    found = list(list_devices(library))
    devices += found
    gpus = sum("GPU" in device.name for device in found)
    return f"{library.__version__}, GPUs: {gpus or 'none'}"


def _torch_devices(torch: Any) -> Iterator[_Device]:
    download = methodcaller("numpy", force=True)
    yield _Device("torch on the CPU", torch.tensor, download)
    for ordinal in range(torch.cuda.device_count()):
        gpu, hip = torch.cuda.get_device_properties(ordinal), torch.version.hip
        details = (
            f"ROCm {hip}, {getattr(gpu, 'gcnArchName', 'unknown architecture')}"
            if hip
            else f"CUDA {torch.version.cuda}, sm_{gpu.major}{gpu.minor}"
        )
        upload = partial(torch.tensor, device=f"cuda:{ordinal}")
        yield _Device(f"torch on GPU {ordinal} ({gpu.name})", upload, download, details)


def _cupy_devices(cupy: Any) -> Iterator[_Device]:
    def upload(ordinal: int, array: Any) -> Any:
        with cupy.cuda.Device(ordinal):
            return cupy.asarray(array)

    runtime = cupy.cuda.runtime
    for ordinal in range(runtime.getDeviceCount() if cupy.cuda.is_available() else 0):
        gpu = runtime.getDeviceProperties(ordinal)
        name = f"cupy on GPU {ordinal} ({gpu['name'].decode()})"
        stack = f"{'ROCm' if runtime.is_hip else 'CUDA'} {runtime.runtimeGetVersion()}"
        details = f"{stack}, capability {gpu['major']}.{gpu['minor']}"
        yield _Device(name, partial(upload, ordinal), cupy.asnumpy, details)


def _check(device: _Device) -> str:
    # The core warns of each kernel or driver of a GPU that fails its own check, and then avoids it.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        faults = []
        try:
            for fault in self_check.faults(device.upload, device.download):
                faults.append(fault)
            for dtype in self_check.DTYPES if device.details else ():
                gpu_check.reach_every_driver(dtype, device.upload)
        except Exception as error:  # What was found before it belongs in the report too.
            faults.append(f"{type(error).__name__}: {error}")
    faults += [str(each.message) for each in caught if each.category is RuntimeWarning]
    if faults:
        advice = (
            "Try another version of Julia or, on a GPU, of the array library, and paste all of "
            "this output into a bug report."
        )
        raise SetupError(f"\n{'':{_LABEL_WIDTH}}".join([*dict.fromkeys(faults), advice]))
    return "passed"
