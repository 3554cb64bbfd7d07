"Strided pieces of one flat array go into another, by a table of moves. The target is their sum."
module Copy

using ...Jobs: Allocations, Arena, Caller, DType, Description, Job, Operation, Option, PlanRow,
    Span, Summary, View, ALIGNMENT, BAD_ROW, INTEGERS, MOST_ENTRIES, allocate, as_name, bytecount,
    carve, check_scales, chosen, element_bytes, fail, keep, layout_bytes, numbers, option,
    provide_outputs!, require, scale_of, slice, tabulate, views, with_allocations, with_eltype
import ...Jobs: plan_on_cpu, plan_on_gpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: Axis, Weight, INNER_AXES, fill_view!, mark_targets!, move!, prefetch, simplify!,
    window
using ...CpuRuntime: Group, Kernel, Schedule, new_scratch, part_of, schedule_runs, sweep!,
    sweep_bytes
import ...CpuRuntime: run_group!
using ...GpuRuntime: Geometry, Probes, Program, Queue, MOST_THREAD_BLOCKS, PROBE_ENTRIES, TEAM,
    by_entries, can_launch, fetch_matrix, launch, new_table, part_at, probe, set_zero, store_matrix,
    with_table

struct Copying <: Operation
    description::Description
end

# A row of `moves` has the source's and the target's offset, and then `rank` sides, source strides
# and target strides. Without the target's `size`, a plan only checks them. Its widths are the least
# sizes of the source and of the target.
const COPY = Copying(Description(:copy, "source[n] -> target[s]";
    options=[Option.((:moves, :rank, :size, :scale), INTEGERS)...,
        Option.((:conj, :accumulate), ((false, true),))...]))

const OPERATIONS = (COPY,)

include("table.jl")
include("cpu.jl")
include("gpu.jl")
include("gpu_check.jl")

end
