"Shares groups of blocks out among threads, and guards BLAS. It knows no operation."
module CpuRuntime

import LinearAlgebra
using ..Jobs: Allocations, Caller, DType, Failure, Job, Name, PlanRow, PollingLock, Span, Status,
    ALIGNMENT, CHECK_INTERRUPT, FINISH_OUTPUTS, INTERNAL_ERROR, JOIN_WORKERS, NOBODY, OUT_OF_MEMORY,
    START_WORKERS, SUCCESS, allocate, as_name, ask, block_count, c_function, cores_within_quota,
    exclusively, fail, has_room, keep, offers, pause, recycle, slice, stable_sort!, usable_cores,
    with_allocations, with_eltype
import ..Jobs: Summary
using ..Kernels: lapack

include("blas_threads.jl")
include("schedule.jl")
include("pool.jl")
include("sweep.jl")

end
