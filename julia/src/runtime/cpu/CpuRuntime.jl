"Shares groups of blocks out among threads, and guards BLAS. It knows no operation."
module CpuRuntime

import LinearAlgebra
using ..Jobs: Allocations, Caller, Crew, DType, Failure, Job, Name, Operation, PlanRow, PollingLock,
    Span, Status, ALIGNMENT, ALONE, CHECK_INTERRUPT, FINISH_OUTPUTS, INTERNAL_ERROR, JOIN_WORKERS,
    MOST_PARTS, NOBODY, OUT_OF_MEMORY, START_WORKERS, SUCCESS, allocate, as_name, ask, block_count,
    c_function, close_block!, cores_within_quota, dismiss!, exclusively, fail, has_room, help,
    in_parts, keep, new_crew, offers, part_count, part_range, pause, recycle, slice, stable_sort!,
    usable_cores, views, with_allocations, with_eltype
import ..Jobs: Summary, plan_on_cpu, summarize_on_cpu
using ..Kernels: Tile, lapack, leading, multiply!, trailing

include("blas_gate.jl")
include("blas_products.jl")
include("schedule.jl")
include("pool.jl")
include("contention.jl")
include("sweep.jl")
include("blockwise.jl")

end
