"""The way into the core. julia/src/bindings/python is the other side."""

import ctypes
import functools
import json
import struct
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays.library import DType, Operand, Platform
from .._runtime import calling_threads, forks, start, starting
from ..errors import SetupError
from .description import Description


class OutputSource(IntEnum):
    FROM_CORE = 0
    FROM_HOOKS = 1
    FROM_USER = 2
    NO_OUTPUTS = 3  # the job is only planned
    KEEP_PLAN = 4


DETECT_DTYPE = -1
REQUEST, SUMMARY = struct.Struct("14qQ"), struct.Struct("qd48x")
PLAN_ROW, REPORT = struct.Struct("24s3q"), struct.Struct("2q2048s")


def _words(fields: str) -> dict[str, int]:
    return {name: 8 * position for position, name in enumerate([*fields.split(), "end"])}


# All that this side assumes of the core's enums and structs. The rest it reads from the core.
_ASSUMED = {
    **{enum.__name__: dict(enum.__members__) for enum in (DType, Platform, OutputSource)},
    "Request": _words("operation blocks other_blocks output_blocks plan source settings")
    | {"stream": 112, "end": REQUEST.size},
    "Settings": _words("dtype platform ordinal driver threads gives_nan is_stack groups"),
    "View": _words("data rows cols row_stride col_stride"),
    "Summary": _words("workspace_bytes flops rows")
    | {"widths": 32, "placement": 48, "end": SUMMARY.size},
    "PlanRow": {"kernel": 0, "blocks": 24, "rows": 32, "cols": 40, "end": PLAN_ROW.size},
    "Report": _words("index detail message") | {"end": REPORT.size},
    "ForkBarrier": _words("forks inside"),
    "Header": {"version": 0, "digest": 8, "operation": 24, "batch_axes": 32, "joins": 40}
    | {"clears": 48, "buffers": 56, "settings": 64, "end": 128},
    "Piece": {"buffer": 0, "relative": 8, "end": 48},
}
# It counts the changes that these layouts do not show, as in the entry points' arguments.
_VERSION = 7


# (request, operands, options, hooks, answer) -> status. The hooks are those of hooks.py.
EntryPoint: TypeAlias = Callable[[bytes, list[Operand], bytes, object, list[Any]], int]


class XlaEntries(NamedTuple):
    """The addresses of the functions in julia/src/bindings/xla."""

    handle_with_gil: int
    handle: int
    summarize: int


class Core(NamedTuple):
    call: EntryPoint
    free: Callable[[int], None]  # a plan; only on a thread that Julia knows
    operations: dict[str, Description]
    statuses: dict[int, str]
    messages: dict[str, list[str]]  # by status: the kind of error, and its text
    unset: float
    register_bytes: int
    xla: XlaEntries


def mismatch(what: str) -> SetupError:
    return SetupError(
        f"The Python package and the Julia core disagree on {what}, so they come from different "
        "versions. Install batched-linalg afresh, and build any compiled core again."
    )


def _numpy_c_api() -> object:
    package = "numpy._core" if int(np.__version__.split(".")[0]) >= 2 else "numpy.core"
    return __import__(f"{package}.multiarray", fromlist=["_ARRAY_API"])._ARRAY_API


_this_thread = threading.local()


def core() -> Core:
    """The core, with its entry point in the form that the calling thread may use."""
    found: Core | None = getattr(_this_thread, "core", None)
    if found is None:
        admitted = calling_threads().admit()
        with starting():
            found = _connect()
        if not admitted:
            found = found._replace(call=functools.partial(_delegate, found.call))
        _this_thread.core = found
    return found


# This handle names another stream on each thread, in CUDA and in HIP.
_PER_THREAD_STREAM = struct.pack("Q", 2)


def _delegate(entry: Callable[..., int], request: bytes, *arguments: Any) -> int:
    if request.endswith(_PER_THREAD_STREAM):
        return entry(request, *arguments)
    return calling_threads().delegate(entry, request, *arguments)


def _read_json(address: int) -> dict[str, Any]:
    return dict(json.loads(calling_threads().run(ctypes.PYFUNCTYPE(ctypes.c_char_p)(address))))


def _check_layouts(*parts: dict[str, Any]) -> None:
    found = {name: dict(fields) for part in parts for name, fields in part["layouts"]}
    for name, assumed in _ASSUMED.items():
        if found.get(name) != assumed:
            raise mismatch(f"the layout of {name}")


class _MethodDefinition(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_METH_FASTCALL = 0x80


def _builtin(address: int) -> Any:
    """The function holds its definition as its `self`, and so keeps it alive."""
    definition, py_object = _MethodDefinition(b"call", address, _METH_FASTCALL), ctypes.py_object
    make = ctypes.PYFUNCTYPE(py_object, ctypes.c_void_p, py_object, ctypes.c_void_p)
    return make(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.byref(definition), definition, None)


@functools.cache
def _connect() -> Core:
    """Start Julia if need be. The core releases the GIL itself, once it has read its arguments."""
    table = ctypes.cast(start(), ctypes.POINTER(ctypes.c_size_t))
    described = _read_json(table[0])
    if described.get("version") != _VERSION:
        raise mismatch("the version of their interface")
    describe_binding, connect, call = table[4:7]
    _check_layouts(described, _read_json(describe_binding))
    py_object, size = ctypes.py_object, ctypes.c_ssize_t
    connect = ctypes.PYFUNCTYPE(size, size, py_object, py_object)(connect)
    arguments = (object.__basicsize__, list, _numpy_c_api())
    forks.hold_back_at(calling_threads().run(functools.partial(connect, *arguments)))
    operations = enumerate(described["operations"], start=1)
    return Core(
        _builtin(call),
        ctypes.PYFUNCTYPE(None, size)(table[3]),
        {given["name"]: Description.from_json(number, given) for number, given in operations},
        {number: name for name, number in dict(described["layouts"])["Status"]},
        dict(described["messages"]),
        described["unset"],
        described["register_bytes"],
        XlaEntries(*table[7:10]),
    )


def description_of(operation: str) -> Description:
    if operation not in core().operations:
        raise mismatch(f"whether there is an operation {operation}")
    return core().operations[operation]
