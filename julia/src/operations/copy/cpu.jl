# Threads share the moves, and the outermost axis of a large one, unless their targets overlap. Then
# one thread adds them up in the table's order, so that the bits repeat.

const MOVES_KERNEL = Kernel("moves")

move_nanoseconds(entries::Int, dtype::DType) = 20.0 + 0.08 * element_bytes(dtype) * entries

function plan_on_cpu(::Copying, job::Job)
    plan = PlannedMoves(job)
    count = length(plan.moves)
    order = map!(identity, allocate(job.allocations, Int, count), 1:count)
    schedule = schedule_runs(MOVES_KERNEL, job, order, MOST_AXES * sizeof(Axis)) do i
        move = plan.moves[i]
        plan.is_disjoint || return (0.0, 1)
        axes = axes_of(plan, move)
        (move_nanoseconds(move.entries, job.settings.dtype), axes[outermost(axes)].side)
    end
    return keep(job.allocations, (plan, schedule))
end

outermost(axes::Span{Axis}) = something(findlast(axis -> axis.side > 1, axes), 1)

planned_moves(planned::Ptr) = unsafe_load(Ptr{Tuple{PlannedMoves,Schedule}}(planned))

function summarize_on_cpu(::Copying, job::Job, planned::Ptr)
    plan, schedule = planned_moves(planned)
    per_move = 3sizeof(Int) * length(plan.moves)
    return summarized(job, plan, sweep_bytes(schedule) + 4bytecount(schedule.groups) + per_move)
end

struct Moving
    plan::PlannedMoves
    source::View
    target::View
    scales::Span{Float64}
    conjugates::Bool
    adds::Bool
end

function run_on_cpu(::Copying, caller::Caller, job::Job, planned::Ptr)
    (plan, schedule), dtype = planned_moves(planned), job.settings.dtype
    target, clears = provide_target!(caller, job, plan)
    clears && clear_on_cpu!(target, dtype)
    task = Moving(plan, views(job.inputs[1])[1], target, numbers(job, :scale),
        chosen(job, :conj) == 1, adds(job, plan))
    sweep!(task, caller, schedule, dtype, new_scratch(schedule, job.allocations))
end

function clear_on_cpu!(target::View, dtype::DType)
    if target.row_stride == element_bytes(dtype)
        fill!(Span{UInt8}(target.data, target.rows * target.row_stride), 0x00)
    else
        with_eltype(T -> fill_view!(T, target, 0.0), dtype)
    end
    return nothing
end

"A larger source is not in L2, and a larger piece would not stay there."
const NEAR_BYTES, MOST_AHEAD_BYTES = 2^21, 2^17

"Most pieces have no gaps, but are read in an order that the processor cannot foresee."
function ask_for(::Type{T}, (; source, target)::Moving, move::Move) where {T}
    move.entries * sizeof(T) <= MOST_AHEAD_BYTES || return
    for at in 0:ALIGNMENT:move.entries*sizeof(T)
        prefetch(source.data + move.source * sizeof(T) + at)
        prefetch(target.data + move.target * sizeof(T) + at)
    end
end

function run_group!(task::Moving, ::Type{T}, group::Group, _, scratch) where {T}
    is_far = task.source.rows * sizeof(T) > NEAR_BYTES
    for member in group.members
        move = task.plan.moves[member]
        axes, from, to = axes_of(task.plan, move), move.source, move.target
        if group.cols > 1
            axes, cut = map!(identity, Span{Axis}(scratch, length(axes)), axes), outermost(axes)
            (; source, target), part = axes[cut], part_of(group, axes[cut].side)
            axes[cut] = Axis(length(part), source, target)
            from, to = from + (first(part) - 1) * source, to + (first(part) - 1) * target
        end
        is_far && member < length(task.plan.moves) && ask_for(T, task, task.plan.moves[member+1])
        weight = Weight(scale_of(T, task.scales, move.row), task.conjugates && T <: Complex)
        move!(task.target, task.source, axes, from, to, weight, task.adds)
    end
end
