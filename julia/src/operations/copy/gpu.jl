# One launch for a whole table, and one before it to clear the target. copy.cu is the other side.

const COPY_PROGRAM = Program(joinpath(@__DIR__, "copy.cu"))

struct DeviceMove
    move::Move
    factor::ComplexF64
end

table_bytes(plan::Moves) = aligned(length(plan.moves) * sizeof(DeviceMove)) + bytecount(plan.axes)

function run_on_gpu(::Copying, caller::Caller, job::Job)
    queue, plan, scales = Queue(caller, job), Moves(job), numbers(job, :scale)
    (target, clears), count = provide_target!(caller, job, plan), length(plan.moves)
    moves = map!(move -> DeviceMove(move, scale_of(ComplexF64, scales, move.row)),
        allocate(job.allocations, DeviceMove, count), plan.moves)
    table = require_on_device(queue, table_bytes(plan))
    axes, entries = table + aligned(bytecount(moves)), maximum(x -> x.entries, plan.moves; init=0)
    run_and_wait(queue) do
        clears && !isempty(target) &&
            launch(queue, COPY_PROGRAM, "clear_vector", by_entries(1, target.rows), target)
        count == 0 && return
        upload(queue, table, moves)
        upload(queue, axes, plan.axes)
        # Moves that may overlap take turns in one thread block.
        geometry = plan.is_disjoint ? by_entries(count, entries) : Geometry(1, entries)
        launch(queue, COPY_PROGRAM, "move_pieces", geometry, table, axes, count,
            views(job.inputs[1])[1], target, chosen(job, :conj), Int(adds(job, plan)),
            Int(!plan.is_disjoint))
    end
end

function summarize_on_gpu(::Copying, job::Job)
    plan = Moves(job)
    return summarized(job, plan, 2table_bytes(plan))
end
