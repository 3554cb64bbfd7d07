"""
Devices, streams, our kernels' compiler and the solvers' calling conventions, for both vendors. It
talks to their C libraries, in the copies that the caller's array library has loaded, and takes from
that library only workspace and a stream. It knows no operation.
"""
module GpuRuntime

import Libdl
using ..Jobs: Allocations, Arena, Caller, DType, Job, Platform, PollingLock, Settings, Span, View,
    ALLOCATE, CANNOT_CAPTURE, CUDA, DEVICE_FAULT, FLOAT32, LOAD_SOLVER, MISSING_LIBRARY,
    OUT_OF_MEMORY, ROCM, aligned, allocate, ask, bytecount, element_bytes, exclusively, fail,
    is_complex, layout_bytes, offers, real_dtype, reset!, shifted

include("libraries.jl")
include("vendors.jl")
include("kernel_cache.jl")
include("compiler.jl")
include("device.jl")
include("queue.jl")
include("tables.jl")
include("staging.jl")
include("transfer.jl")
include("solver.jl")
include("cusolver.jl")
include("rocsolver.jl")
include("blas.jl")

end
