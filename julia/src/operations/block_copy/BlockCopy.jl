"""
Each block is copied as it is, from wherever it lies to wherever it should. A compiler such as XLA
would make a kernel per block to move a list into one array or into padded stacks.
"""
module BlockCopy

using ...Jobs: Caller, Description, Job, Operation, PlanRow, Span, Summary, Table, View, address,
    allocate, block_count, element_bytes, keep, provide_outputs!, views
import ...Jobs: plan_on_cpu, run_on_cpu, run_on_gpu, summarize_on_cpu, summarize_on_gpu
using ...Kernels: @plain
using ...CpuRuntime: Group, Kernel, Schedule, new_scratch, schedule_runs, sweep!
import ...CpuRuntime: run_group!
using ...GpuRuntime: Placed, Queue, Transfer, origin_of, transfer

struct BlockCopying <: Operation
    description::Description
end

const OPERATIONS = (BlockCopying(Description(:block_copy, "A[m,n] -> B[m,n]")),)

const COPY_KERNEL = Kernel("block_copy")

"Nanoseconds for starting a block, and for each byte."
const COSTS = (10.0, 0.08)

function plan_on_cpu(::BlockCopying, job::Job)
    blocks, element = views(job.inputs[1]), element_bytes(job.settings.dtype)
    order = map!(identity, allocate(job.allocations, Int, length(blocks)), eachindex(blocks))
    return keep(job.allocations, schedule_runs(COPY_KERNEL, job, order, 0) do block
        (COSTS[1] + COSTS[2] * element * prod(size(blocks[block])), 1)
    end)
end

summarize_on_cpu(::BlockCopying, job::Job, planned::Ptr) =
    Summary(unsafe_load(Ptr{Schedule}(planned)), block_count(job), 0.0, job.allocations)

struct Copies
    sources::Span{View}
    targets::Span{View}
end

function run_on_cpu(::BlockCopying, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    schedule = unsafe_load(Ptr{Schedule}(planned))
    sweep!(Copies(views(job.inputs[1]), views(job.results.outputs[1])), caller, schedule,
        job.settings.dtype, new_scratch(schedule, job.allocations))
end

function run_group!(task::Copies, ::Type{T}, group::Group, _, _) where {T}
    for block in group.members
        source, target = task.sources[block], task.targets[block]
        if target.cols > 1 && target.col_stride < target.row_stride
            source, target = transpose(source), transpose(target)
        end
        @plain for j in 1:target.cols, i in 1:target.rows
            unsafe_store!(address(T, target, i, j), unsafe_load(address(T, source, i, j)))
        end
    end
end

summarize_on_gpu(::BlockCopying, job::Job, _) =
    Summary(block_count(job) * sizeof(Transfer), 0.0, Span{PlanRow}(), Table())

function run_on_gpu(::BlockCopying, caller::Caller, job::Job, _)
    provide_outputs!(caller, job)
    sources, targets = views(job.inputs[1]), views(job.results.outputs[1])
    origins = ntuple(i -> origin_of(i == 1 ? sources : targets), Val(4))
    copies = map!(allocate(job.allocations, Transfer, length(sources)), eachindex(sources)) do i
        Transfer(Placed(sources[i], origins, 1), Placed(targets[i], origins, 2), false)
    end
    transfer(Queue(caller, job), copies, origins)
end

end
