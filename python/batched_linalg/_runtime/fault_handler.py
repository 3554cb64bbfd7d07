"""Julia's own handler of SIGSEGV, for a Julia that was started without its signal handlers.

Julia stops a thread by making it fault, and the handler lets it wait. juliacall leaves all handlers
out by default, since the others would take Ctrl-C from Python. Julia does not export this one, so
we ask a second Julia where in the library it lies, and compare the machine code.
"""

import ctypes
import os
import signal
import struct
import subprocess

_ACTION_BYTES = 256  # room for a `struct sigaction`, which begins with the handler's address
_CODE_BYTES = 64
_REPLY = struct.Struct(f"q{_ACTION_BYTES}s{_CODE_BYTES}s")
_QUESTION = f"""
action = zeros(UInt8, {_ACTION_BYTES})
ccall(:sigaction, Cint, (Cint, Ptr{{Cvoid}}, Ptr{{UInt8}}), {signal.SIGSEGV:d}, C_NULL, action)
handler = unsafe_load(Ptr{{Ptr{{UInt8}}}}(pointer(action)))
offset = Int(handler) - Int(cglobal(:jl_gc_safe_enter))
write(stdout, offset, action, unsafe_wrap(Array, handler, {_CODE_BYTES}))
"""
_OPTIONS = ["--startup-file=no", "--handle-signals=yes", "--threads=1", "-O0", "--compile=min"]


def install(library: ctypes.PyDLL) -> int:
    """Return the address of a lasting `struct sigaction` that installs it again, or else 0."""
    binaries = (ctypes.c_char_p * 2).in_dll(library, "jl_options")[1] or b""  # `julia_bindir`
    command = [os.path.join(os.fsdecode(binaries), "julia"), *_OPTIONS, "-e", _QUESTION]
    try:
        reply = subprocess.run(
            command,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        offset, action, code = _REPLY.unpack(reply.stdout[-_REPLY.size :])
    except (OSError, subprocess.CalledProcessError, struct.error):
        return 0
    handler = ctypes.cast(library.jl_gc_safe_enter, ctypes.c_void_p).value + offset
    if ctypes.string_at(handler, _CODE_BYTES) != code:
        return 0
    # Never freed, since a daemon thread may call while Python shuts down.
    library.malloc.restype = ctypes.c_void_p
    address: int = library.malloc(ctypes.c_size_t(_ACTION_BYTES))
    ctypes.memmove(address, action, _ACTION_BYTES)
    ctypes.c_size_t.from_address(address).value = handler
    return 0 if library.sigaction(signal.SIGSEGV, ctypes.c_void_p(address), None) else address
