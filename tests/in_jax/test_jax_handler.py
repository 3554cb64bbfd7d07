"""The handler reads XLA's structs by itself, so it must know this JAX's, and refuse any other."""

import re
import shutil
import subprocess
from pathlib import Path

import batched_linalg as bl
import jax
import pytest
from batched_linalg._jax import handler

HEADER = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h")

# As julia/src/bindings/xla/frames.jl has them.
OFFSETS = {
    "CallFrame": {"api": 16, "ctx": 24, "stage": 32, "args": 40, "rets": 80, "attrs": 120},
    "Args": {"size": 16, "args": 32},
    "Attrs": {"size": 16, "types": 24, "attrs": 40},
    "Buffer": {"dtype": 16, "data": 24, "rank": 32, "dims": 40},
    "Array": {"size": 8, "data": 16},
    "Metadata_Extension": {"metadata": 24},
    "Metadata": {"api_version.major_version": 24, "api_version.minor_version": 28, "traits": 32},
    "Api": {
        "XLA_FFI_Error_Create": 48,
        "XLA_FFI_Error_Destroy": 64,
        "XLA_FFI_Stream_Get": 80,
        "XLA_FFI_DeviceMemory_Allocate": 120,
        "XLA_FFI_DeviceMemory_Free": 128,
        "XLA_FFI_DeviceOrdinal_Get": 184,
    },
}
NUMBERS = {"DataType_U8": 6, "DataType_F64": 12, "DataType_C64": 15, "DataType_C128": 18}


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_compiler_finds_the_offsets_that_the_handler_uses():
    facts = [f"XLA_FFI_{name} == {number}" for name, number in NUMBERS.items()]
    for struct, members in OFFSETS.items():
        facts += [f"offsetof(XLA_FFI_{struct}, {name}) == {at}" for name, at in members.items()]
    source = f'#include "{HEADER}"\n' + "".join(f"static_assert({fact});\n" for fact in facts)
    command = ["c++", "-std=c++17", "-fsyntax-only", "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("XLA_FFI_API_MAJOR 0", "XLA_FFI_API_MAJOR 1", "version 0"),
        ("int64_t rank;", "int64_t* strides; int64_t rank;", "XLA_FFI_Buffer"),
        (r"_XLA_FFI_API_STRUCT_FIELD\(XLA_FFI_Handler_Register\);", "", "has moved"),
    ],
)
def test_another_interface_is_a_setup_error(old, new, message):
    with pytest.raises(bl.SetupError, match=message):
        handler.check_interface(re.sub(old, new, HEADER.read_text()))
