"""Load the simulated vendor libraries, steer them, and read what they have recorded."""

import collections
import ctypes
import os
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p

from gpu_sim.build import CORE, LIBRARIES, build

# Tests count compilations, and edit the source on its way into the compiler.
os.environ["BATCHED_LINALG_KERNEL_CACHE"] = ""

VENDORS = ("cuda", "rocm")
SONAMES = {
    "runtime": {"cuda": "libcuda.so.1", "rocm": "libamdhip64.so.7"},
    "compiler": {"cuda": "libnvrtc.so.13", "rocm": "libhiprtc.so.7"},
    "solver": {"cuda": "libcusolver.so.12", "rocm": "librocsolver.so.0"},
}

# name after "gpusim_": result and argument types
_PROTOTYPES = {
    "reset": (None,),
    "reset_counters": (None,),
    "set": (c_int, c_char_p, c_double),
    "set_rocsolver_version": (None, c_char_p),
    "inject": (c_int, c_char_p, c_char_p, c_int64, c_int64),
    "substitute": (c_int, c_char_p, c_char_p),
    "counters": (c_char_p,),
    "violations": (c_char_p,),
    "allocate": (c_void_p, c_int, c_int, c_size_t, c_bool),
    "free": (c_int, c_void_p, c_void_p),
    "begin_capture": (c_int, c_int, c_int, c_void_p),
    "end_capture": (c_void_p, c_int, c_int, c_void_p),
    "replay": (c_int, c_int, c_int, c_void_p, c_void_p),
    "current_device": (c_int, c_int),
    "set_device": (c_int, c_int, c_int),
    "create_stream": (c_void_p, c_int, c_int),
    "destroy_stream": (c_int, c_int, c_int, c_void_p),
    "synchronize_device": (c_int, c_int, c_int),
    "open_memory": (c_int, c_bool),
    "count_copy": (c_int, c_size_t),
    "reported_stream": (c_void_p, c_int, c_int, c_void_p),
    "synchronize": (c_int, c_int, c_int, c_void_p),
    "upload": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "download": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "gather": (c_int, c_void_p, c_int, c_void_p, c_int, c_void_p, c_size_t, c_int, c_int, c_void_p),
}

core = ctypes.CDLL(str(build() / CORE))
for _name, (_result, *_arguments) in _PROTOTYPES.items():
    _function = getattr(core, f"gpusim_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


def load_library(vendor, role, folder=None):
    """Load by full path, as wheels do."""
    return ctypes.CDLL(str((folder or build()) / SONAMES[role][vendor]))


def installation(folder, *, old=False, without=()):
    """Fill `folder` with the libraries. The `old` solvers lack XsyevBatched and gesdd."""
    for soname in LIBRARIES.keys() - set(without):
        older = build() / "old" / soname
        (folder / soname).symlink_to(older if old and older.exists() else build() / soname)
    return folder


def reset():
    """Revive the devices, and clear settings, faults, counters and violations."""
    core.gpusim_reset()


def configure(**settings):
    for name, value in settings.items():
        if name == "rocsolver_version":
            core.gpusim_set_rocsolver_version(value.encode())
        elif core.gpusim_set(name.encode(), value):
            raise ValueError(f"not a valid setting: {name}={value}")


def inject(kind, driver, *, matrix=-1, calls=-1):
    """Make `driver` fail on one matrix of its batch (-1: all) in its next calls (-1: all)."""
    if core.gpusim_inject(kind.encode(), driver.encode(), matrix, calls):
        raise ValueError(f"not a valid fault: {kind} in {driver}")


def substitute(old, new):
    """Edit kernel source on its way into the compiler. Text that is absent is a violation."""
    if core.gpusim_substitute(old.encode(), new.encode()):
        raise ValueError("nothing to replace")


def reset_counters():
    core.gpusim_reset_counters()


def counters():
    lines = (line.rsplit(" ", 1) for line in core.gpusim_counters().decode().splitlines())
    return collections.Counter({name: int(value) for name, value in lines})


def violations():
    return core.gpusim_violations().decode().splitlines()
