# The plan of an operation that takes its blocks one at a time, each on one thread. Small blocks go
# in runs, so that no block pays for a group of its own.

"What one block asks of its thread, and the kernel and the shape that a plan shows for it."
struct BlockWork
    row::PlanRow
    nanoseconds::Float64
    flops::Float64
    scratch_bytes::Int
end

const RUN_KERNEL = Kernel("blocks")

"For `plan_on_cpu`. `measure(T, block)` gives the `BlockWork` of a block with element type `T`."
function plan_blockwise(measure::F, job::Job) where {F}
    count = block_count(job)
    blocks = map!(identity, allocate(job.allocations, Int, count), 1:count)
    costs = allocate(job.allocations, Float64, count)
    scratch = 0
    for block in blocks
        work = with_eltype(T -> measure(T, block), job.settings.dtype)
        costs[block], scratch = work.nanoseconds, max(scratch, work.scratch_bytes)
    end
    schedule = schedule_runs(block -> (costs[block], 1), RUN_KERNEL, job, blocks, scratch)
    return keep(job.allocations, schedule)
end

"For `run_on_cpu`. A group's `members` are its blocks."
function run_blockwise(task, caller::Caller, job::Job, planned::Ptr)
    schedule = unsafe_load(Ptr{Schedule}(planned))
    sweep!(task, caller, schedule, job.settings.dtype, new_scratch(schedule, job.allocations))
end

"For `summarize_on_cpu`."
function summarize_blockwise(measure::F, job::Job, planned::Ptr) where {F}
    schedule, count = unsafe_load(Ptr{Schedule}(planned)), block_count(job)
    rows, flops = allocate(job.allocations, PlanRow, count), 0.0
    for block in 1:count
        work = with_eltype(T -> measure(T, block), job.settings.dtype)
        rows[block] = work.row
        flops += work.flops
    end
    runs = unsafe_trunc(Int, min(total_cost(schedule.groups) / RUN_NANOSECONDS, count))
    # `schedule_runs` leaves room for so many groups, twice, and there are four words per block.
    room = 2 + runs + 2length(schedule.groups)
    bytes = sweep_bytes(schedule) + 2room * sizeof(Group) + 4count * sizeof(Int)
    return Summary(bytes, flops, rows, Span{Int}())
end
