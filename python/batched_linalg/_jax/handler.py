"""Registers the handler of julia/src/bindings/xla with XLA, if that is one which it can read."""

import ctypes
import functools
import re
from pathlib import Path
from typing import Any

import jax

from .._call.protocol import core
from .._runtime import calling_threads, current_session
from ..errors import SetupError

TARGET = "batched_linalg"
PLATFORMS = ("cpu", "cuda", "rocm")
_OLDEST_JAX = (0, 7, 1)

# The members that each struct of XLA's has to begin with, after its size and its extensions.
_STRUCTS = {
    "CallFrame": "api ctx stage args rets attrs",
    "Args": "size types args",
    "Rets": "size types rets",
    "Attrs": "size types names attrs",
    "Buffer": "dtype data rank dims",
    "Error_Create_Args": "message errc",
    "Error_Destroy_Args": "error",
    "Stream_Get_Args": "ctx stream",
    "DeviceOrdinal_Get_Args": "ctx device_ordinal",
    "DeviceMemory_Allocate_Args": "ctx size alignment data",
    "DeviceMemory_Free_Args": "ctx size data",
}
# The places in its table of the functions that the handler calls.
_FUNCTIONS = {
    "Error_Create": 0,
    "Error_Destroy": 2,
    "Stream_Get": 4,
    "DeviceMemory_Allocate": 9,
    "DeviceMemory_Free": 10,
    "DeviceOrdinal_Get": 17,
}


def unknown_jax(cause: str) -> SetupError:
    return SetupError(
        f"batched_linalg cannot run inside JAX {jax.__version__}: {cause}. Install a JAX that "
        "docs/versions.md names, or a newer batched-linalg."
    )


def _members(header: str, struct: str) -> list[str]:
    body = re.search(rf"struct XLA_FFI_{struct} {{(.*?)}}", header, re.DOTALL)
    return re.findall(r"(\w+)\)?;", body[1])[2:] if body else []


def check_interface(header: str) -> None:
    """Hold the text of XLA's C header against what the handler assumes."""
    header = re.sub(r"//.*", "", header)
    if not re.search(r"#define XLA_FFI_API_MAJOR 0\b", header):
        raise unknown_jax("its foreign function interface is not of version 0")
    for struct, members in _STRUCTS.items():
        if _members(header, struct)[: len(members.split())] != members.split():
            raise unknown_jax(f"its XLA_FFI_{struct} has other members")
    functions = _members(header, "Api")[2:]
    for name, place in _FUNCTIONS.items():
        if functions[place : place + 1] != [f"XLA_FFI_{name}"]:
            raise unknown_jax(f"its XLA_FFI_{name} has moved")


def check_jax() -> None:
    if jax.__version_info__ < _OLDEST_JAX:
        raise unknown_jax("it is older than {}.{}.{}".format(*_OLDEST_JAX))
    try:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    except OSError as error:
        raise unknown_jax(f"the header of its interface cannot be read ({error})") from error
    check_interface(header)


@functools.cache
def function() -> Any:
    """The C function that XLA calls. The cache keeps it alive."""
    entries, kind = core().xla, (ctypes.c_void_p, ctypes.c_void_p)
    if current_session().route != "juliacall":
        return ctypes.CFUNCTYPE(*kind)(entries.handle)
    # XLA's threads come and go, and a collection on one could wait for ever: see collector.py.
    handle, threads = ctypes.PYFUNCTYPE(*kind)(entries.handle_with_gil), calling_threads()
    return ctypes.CFUNCTYPE(*kind)(lambda frame: threads.run_job(functools.partial(handle, frame)))


@functools.cache
def register(platform: str) -> None:
    name = platform if platform == "cpu" else platform.upper()
    try:
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(function()), platform=name)
    except jax.errors.JaxRuntimeError as error:
        raise unknown_jax(f"XLA refuses the handler ({error})") from error
    _declare_partitionable()


@functools.cache
def _declare_partitionable() -> None:
    """Once for all platforms, or XLA logs an error."""
    jax.ffi.register_ffi_target_as_batch_partitionable(TARGET)
