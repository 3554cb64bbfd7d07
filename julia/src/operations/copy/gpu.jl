# One launch for a whole table, after clearing the target if need be. Nothing waits. copy.cu is the
# other side.

const COPY_PROGRAM = Program(joinpath(@__DIR__, "copy.cu"))

struct MovePiece
    source::Int
    target::Int
    first::Int
    count::Int
    entries::NTuple{2,Int}
    factor::ComplexF64
end

"A thread block takes a piece of a move, so that large moves spread over the device."
piece_entries(plan::PlannedMoves) = max(2048, unsafe_trunc(Int, plan.entries / 2^16))

piece_count(plan::PlannedMoves) =
    sum(move -> cld(move.entries, piece_entries(plan)), plan.moves; init=0)

@inline table_layout(arena::Arena, plan::PlannedMoves) =
    (pieces=carve(arena, MovePiece, piece_count(plan)), axes=carve(arena, Axis, length(plan.axes)))

plan_on_gpu(::Copying, job::Job) = keep(job.allocations, PlannedMoves(job))

function run_on_gpu(::Copying, caller::Caller, job::Job, planned::Ptr)
    queue, scales = Queue(caller, job), numbers(job, :scale)
    plan = unsafe_load(Ptr{PlannedMoves}(planned))
    target, clears = provide_target!(caller, job, plan)
    table, (; pieces, axes) = new_table(arena -> table_layout(arena, plan), job.allocations)
    unsafe_copyto!(axes.data, plan.axes.data, length(axes))
    step, filled = piece_entries(plan), 0
    for move in plan.moves, done in 0:step:move.entries-1
        pieces[filled+=1] = MovePiece(move.source, move.target, move.first - 1, move.count,
            (done, min(done + step, move.entries)), scale_of(ComplexF64, scales, move.row))
    end
    longest = maximum(piece -> piece.entries[2] - piece.entries[1], pieces; init=0)
    geometry = !plan.is_disjoint ? Geometry(1, cld(longest, TEAM)) :
        Geometry(min(length(pieces), MOST_THREAD_BLOCKS), cld(longest, 8TEAM))
    with_table(queue, table) do address
        clears && clear_vector(queue, target)
        isempty(pieces) || launch(queue, COPY_PROGRAM, "move_pieces", geometry, address,
            part_at(address, table, axes), length(pieces), views(job.inputs[1])[1], target,
            chosen(job, :conj), Int(adds(job, plan)), Int(!plan.is_disjoint))
    end
end

function clear_vector(queue::Queue, target::View)
    element = element_bytes(queue.dtype)
    is_dense = isempty(target) || target.row_stride == element
    is_dense ? set_zero(queue, target.data, target.rows * element) :
        launch(queue, COPY_PROGRAM, "clear_vector", by_entries(1, target.rows), target)
end

function summarize_on_gpu(::Copying, job::Job, planned::Ptr)
    plan = unsafe_load(Ptr{PlannedMoves}(planned))
    return summarized(job, plan, 2layout_bytes(arena -> table_layout(arena, plan)))
end
