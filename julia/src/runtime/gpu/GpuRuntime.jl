"""
Devices, streams, our kernels' compiler and the solvers' calling conventions, for both vendors. It
talks to their C libraries, in the copies that the caller's array library has loaded, and takes from
that library only workspace and a stream. It knows no operation.
"""
module GpuRuntime

import Libdl
using ..Jobs: Allocations, Arena, Caller, DType, Job, Operand, Operation, PlanRow, Platform,
    PollingLock, Results, Settings, Slot, Span, Summary, Table, View, ALLOCATE, CANNOT_CAPTURE, CPU,
    CUDA, DEVICE, DEVICE_FAULT, FLOAT32, FREE, LOAD_SOLVER, MISSING_LIBRARY, OUT_OF_MEMORY,
    PROVIDE_OUTPUTS, REAL, ROCM, UNKNOWN_DRIVER, WARN, address, aligned, allocate, as_name, ask,
    bits, block_count, bytecount, element_bytes, exclusively, fail, is_complex, job_bytes,
    layout_bytes, new_operands, offers, plan_on_cpu, provide_outputs!, real_dtype,
    require, reset!, run_on_cpu, set_shapes!, set_start!, shifted, slot_dtype, summarize_on_cpu,
    tabulate, views, will_raise, with_allocations, with_eltype
import ..Jobs: run_on_gpu, summarize_on_gpu

include("libraries.jl")
include("vendors.jl")
include("kernel_cache.jl")
include("compiler.jl")
include("device.jl")
include("queue.jl")
include("tables.jl")
include("staging.jl")
include("plain_copies.jl")
include("self_check.jl")
include("transfer.jl")
include("on_host.jl")
include("solver.jl")
include("cusolver.jl")
include("rocsolver.jl")
include("blas.jl")

end
