# One launch for a whole table, after clearing the target if need be. Nothing waits. copy.cu is the
# other side.

const COPY_PROGRAM = Program(joinpath(@__DIR__, "copy.cu"))

"The thread block of a piece also takes the others of its `terms`, which follow with 0 there."
struct MovePiece
    source::Int
    target::Int
    first::Int
    count::Int
    entries::NTuple{2,Int}
    terms::Int
    factor::ComplexF64
end

"A thread block takes a piece of a move, so that large moves spread over the device."
piece_entries(moves::Span) = max(2048, sum(move -> move.entries >> 16, moves; init=0))

@inline function table_layout(arena::Arena, moves::Span, axes::Span{Axis})
    step = piece_entries(moves)
    return (pieces=carve(arena, MovePiece, sum(move -> cld(move.entries, step), moves; init=0)),
        axes=carve(arena, Axis, length(axes)))
end

plan_on_gpu(::Copying, job::Job) = keep(job.allocations, PlannedMoves(job))

function run_on_gpu(::Copying, caller::Caller, job::Job, planned::Ptr)
    queue, scales = Queue(caller, job), numbers(job, :scale)
    plan = unsafe_load(Ptr{PlannedMoves}(planned))
    target, clears = provide_target!(caller, job, plan)
    moves = map!(allocate(job.allocations, ScaledMove, length(plan.moves)), plan.moves) do move
        ScaledMove(move.source, move.target, move.entries, move.first, move.count, false,
            scale_of(ComplexF64, scales, move.row))
    end
    move_on_gpu(job.allocations, queue, moves, plan.axes, views(job.inputs[1])[1], target; clears,
        conjugates=chosen(job, :conj) == 1, adds=adds(job, plan), may_overlap=!plan.is_disjoint)
end

"The moves of one sum need their `axes` in one order, so a thread has the same entries in each."
function move_on_gpu(memory::Allocations, queue::Queue, moves::Span{ScaledMove}, axes::Span{Axis},
    source::View, target::View; clears=false, conjugates=false, adds=false, may_overlap=false)
    by_kernel = !isempty(moves) && can_launch(queue, "move_pieces", move_probes)
    clears && clear_vector(queue, target)
    isempty(moves) && return
    by_kernel ? launch_moves(memory, queue, moves, axes, source, target, conjugates, adds,
        may_overlap) : move_by_host(queue, moves, axes, source, target, conjugates, adds)
end

function launch_moves(memory::Allocations, queue::Queue, moves::Span{ScaledMove}, axes::Span{Axis},
    source::View, target::View, conjugates::Bool, adds::Bool, may_overlap::Bool)
    table, parts = new_table(arena -> table_layout(arena, moves, axes), memory)
    unsafe_copyto!(parts.axes.data, axes.data, length(axes))
    pieces, step, filled, first = parts.pieces, piece_entries(moves), 0, 1
    for last in 1:length(moves)
        last < length(moves) && moves[last+1].adds && continue
        for done in 0:step:moves[first].entries-1, move in slice(moves, first:last)
            pieces[filled+=1] = MovePiece(move.source, move.target, move.first - 1, move.count,
                (done, min(done + step, move.entries)), move.adds ? 0 : last - first + 1,
                move.factor)
        end
        first = last + 1
    end
    longest = maximum(piece -> piece.entries[2] - piece.entries[1], pieces; init=0)
    geometry = may_overlap ? Geometry(1, cld(longest, TEAM)) :
        Geometry(min(length(pieces), MOST_THREAD_BLOCKS), cld(longest, 8TEAM))
    with_table(queue, table) do address
        launch(queue, COPY_PROGRAM, "move_pieces", geometry, address,
            part_at(address, table, parts.axes), length(pieces), source, target, Int(conjugates),
            Int(adds), Int(may_overlap))
    end
end

function clear_vector(queue::Queue, target::View)
    element = element_bytes(queue.dtype)
    is_dense = isempty(target) || target.row_stride == element
    is_dense && return set_zero(queue, target.data, target.rows * element)
    can_launch(queue, "clear_vector", clear_probe) ? launch_clearing(queue, target) :
        clear_by_host(queue, target)
end

launch_clearing(queue::Queue, target::View) =
    launch(queue, COPY_PROGRAM, "clear_vector", by_entries(1, target.rows), target)

function summarize_on_gpu(::Copying, job::Job, planned::Ptr)
    plan = unsafe_load(Ptr{PlannedMoves}(planned))
    table_bytes = layout_bytes(arena -> table_layout(arena, plan.moves, plan.axes))
    return summarized(job, plan, 2table_bytes + length(plan.moves) * sizeof(ScaledMove))
end
