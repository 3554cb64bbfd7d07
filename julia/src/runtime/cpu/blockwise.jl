# The plan of an operation that takes its blocks one at a time, each on one thread. Small blocks go
# in runs, so that no block pays for a group of its own.

"Such an operation defines `block_work`, and a `run_on_cpu` that calls `run_blockwise`."
abstract type BlockwiseOperation <: Operation end

"What one block asks of its thread, and the kernel and the shape that a plan shows for it."
struct BlockWork
    row::PlanRow
    nanoseconds::Float64
    flops::Float64
    scratch_bytes::Int
end

"""
    block_work(operation, T, last_input::View) -> BlockWork

The work on a block of element type `T`, which may depend only on the shape of its last input.
"""
function block_work end

const RUN_KERNEL = Kernel("blocks")

"Fill `table` with `f` of each block's work. A run of equal shapes is measured once."
@inline function map_work!(f::F, table::Span, operation::Operation, job::Job) where {F}
    inputs, first = views(job.inputs[end]), 1
    while first <= length(inputs)
        input, last = inputs[first], first
        while last < length(inputs) && size(inputs[last+1]) == size(input)
            last += 1
        end
        work = with_eltype(T -> block_work(operation, T, input), job.settings.dtype)
        fill!(slice(table, first:last), f(work))
        first = last + 1
    end
    return table
end

function plan_on_cpu(operation::BlockwiseOperation, job::Job)
    count = block_count(job)
    blocks = map!(identity, allocate(job.allocations, Int, count), 1:count)
    needs = map_work!(work -> (work.nanoseconds, work.scratch_bytes),
        allocate(job.allocations, Tuple{Float64,Int}, count), operation, job)
    scratch = maximum(last, needs; init=0)
    schedule = schedule_runs(block -> (needs[block][1], 1), RUN_KERNEL, job, blocks, scratch)
    return keep(job.allocations, schedule)
end

"For `run_on_cpu`. A group's `members` are its blocks."
function run_blockwise(task, caller::Caller, job::Job, planned::Ptr)
    schedule = unsafe_load(Ptr{Schedule}(planned))
    sweep!(task, caller, schedule, job.settings.dtype, new_scratch(schedule, job.allocations))
end

function summarize_on_cpu(operation::BlockwiseOperation, job::Job, planned::Ptr)
    schedule, count = unsafe_load(Ptr{Schedule}(planned)), block_count(job)
    works = map_work!(identity, allocate(job.allocations, BlockWork, count), operation, job)
    rows = map!(work -> work.row, allocate(job.allocations, PlanRow, count), works)
    flops = sum(work -> work.flops, works; init=0.0)
    runs = unsafe_trunc(Int, min(total_cost(schedule.groups) / RUN_NANOSECONDS, count))
    # `schedule_runs` leaves room for so many groups, twice, and there are five words per block.
    room = 2 + runs + 2length(schedule.groups)
    bytes = sweep_bytes(schedule) + 2room * sizeof(Group) + 5count * sizeof(Int)
    return Summary(bytes, flops, rows, Span{Int}())
end
