# A round is one sweep over its tasks. One thread does all of a task, and the tasks follow from
# shapes alone, so the bits do not depend on the thread count.

const SLICES_KERNEL = Kernel("slices")

"It serves any thread count, since a run makes its own schedules."
struct PlannedOnCpu
    program::Program
    widths::Span{Int}
    kept::Ptr{UInt8}
end

function plan_on_cpu(::Contracting, job::Job)
    (program, widths), element = write_program(job), element_bytes(job.settings.dtype)
    kept = allocate(job.allocations, UInt8, room_for(program, KEPT) * element).data
    planned = PlannedOnCpu(program, widths, kept)
    with_allocations() do memory
        (; description, settings, options, inputs, results) = job
        run_rounds(NOBODY, Job(description, settings, options, inputs, results, memory), planned,
            NO_VIEW, true)
    end
    return keep(job.allocations, planned)
end

function schedule_round(job::Job, (; tasks)::Round)
    entries = maximum(task -> sum(task.halves), tasks; init=0)
    return schedule_runs(task -> (tasks[task].nanoseconds, 1), SLICES_KERNEL, job,
        tabulate(identity, job.allocations, Int, length(tasks)),
        PRODUCT_SCRATCH_BYTES + entries * element_bytes(job.settings.dtype))
end

function summarize_on_cpu(::Contracting, job::Job, address::Ptr)
    (; program, widths) = unsafe_load(Ptr{PlannedOnCpu}(address))
    sweeping = maximum(round -> sweep_bytes(schedule_round(job, round)), program.rounds; init=0)
    groups = sum(round -> 4 * (length(round.tasks) + 2), program.rounds; init=0)
    return summarized(job, program, widths, sweeping + 2groups * sizeof(Group))
end

function run_on_cpu(::Contracting, caller::Caller, job::Job, address::Ptr)
    planned = unsafe_load(Ptr{PlannedOnCpu}(address))
    run_rounds(caller, job, planned, provide_result!(caller, job, planned.widths), false)
end

struct Running
    places::Places
    tasks::Span{Task}
end

"Run the rounds that are constant, or the others."
function run_rounds(caller::Caller, job::Job, (; program, kept)::PlannedOnCpu, result::View,
    are_constant::Bool)
    memory, rounds, dtype = job.allocations, program.rounds, job.settings.dtype
    chosen = positions_where(i -> rounds[i].is_constant == are_constant, memory, length(rounds))
    schedules =
        tabulate(i -> schedule_round(job, rounds[chosen[i]]), memory, Schedule, length(chosen))
    shared = are_constant ? 0 : aligned(room_for(program, SHARED) * element_bytes(dtype))
    workspace = allocate(memory, UInt8, shared + maximum(sweep_bytes, schedules; init=0))
    places = Places(program.buffers, views(job.inputs[1]), result, workspace.data, kept,
        element_bytes(dtype))
    for (round, schedule) in zip(chosen, schedules)
        (; tasks, cleared) = rounds[round]
        cleared > 0 && clear_on_cpu!(vector_of(places, cleared, NO_TASK, workspace.data), dtype)
        sweep!(Running(places, tasks), caller, schedule, dtype,
            slice(workspace, shared+1:length(workspace)))
    end
end

function run_group!((; places, tasks)::Running, ::Type{T}, group::Group, _, scratch) where {T}
    for member in group.members, stage in tasks[member].stages
        vector(buffer) = vector_of(places, buffer, tasks[member], scratch + PRODUCT_SCRATCH_BYTES)
        (first, second), target = map(vector, stage.sources), vector(stage.target)
        for move in stage.moves
            factor = T <: Real ? T(real(move.factor)) : T(move.factor)
            move!(target, first, slice(stage.axes, Int(move.first):move.first+move.count-1),
                move.source, move.target, Weight(factor, false), move.adds)
        end
        for (; A, B, C, adds) in stage.products
            multiply_fastest!(placed(C, target), placed(A, first), placed(B, second),
                ProductForm(one(T), false, false, adds), scratch)
        end
    end
end
