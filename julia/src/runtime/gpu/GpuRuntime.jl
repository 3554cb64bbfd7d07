"""
Devices, streams, our kernels' compiler and the solvers' calling conventions, for both vendors. It
talks to their C libraries, in the copies that the caller's array library has loaded, and takes from
that library only memory and a stream. It knows no operation.
"""
module GpuRuntime

import Libdl
using ..Jobs: Caller, DType, Job, Platform, PollingLock, Settings, Span, View, ALLOCATE, CUDA,
    DEVICE_FAULT, FLOAT32, MISSING_LIBRARY, OUT_OF_MEMORY, ROCM, aligned, ask, bytecount,
    element_bytes, exclusively, fail, is_complex, real_dtype, reset!

include("libraries.jl")
include("vendors.jl")
include("kernel_cache.jl")
include("compiler.jl")
include("device.jl")
include("queue.jl")
include("transfer.jl")
include("solver.jl")
include("cusolver.jl")
include("rocsolver.jl")

end
