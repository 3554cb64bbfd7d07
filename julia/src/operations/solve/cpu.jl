# Which kernel takes a block. Elimination has the last word on any that another does not solve.

const LANES_NAME, ELIMINATION_NAME, LAPACK_NAME = map(as_name, ("lanes", "elimination", "gesv"))

takes_lanes(tuning::SolveTuning, B::View) = B.rows + B.cols <= tuning.lanes_columns
takes_lapack(tuning::SolveTuning, B::View) = B.rows > tuning.elimination_side

"Blocks wait in a queue until each lane has one. So many sides share a queue, and their padding."
const SIDES_PER_QUEUE = 4

queue_for(side::Int) = max(cld(side, SIDES_PER_QUEUE), 1)

"The `waiting` blocks of all queues, how many each has, and the scratch of the kernels."
@inline function run_scratch(arena::Arena, ::Type{T}, tuning::SolveTuning) where {T}
    queues = queue_for(tuning.lanes_columns)
    return (waiting=carve(arena, Int, lane_count(lanes_for(T)) * queues),
        counts=carve(arena, Int, queues), rest=remainder(arena))
end

"The work on a block whose right-hand side is `B`."
function block_work((; tuning)::LinearSolve, ::Type{T}, B::View) where {T}
    (n, c), arena = size(B), Arena(C_NULL)
    flops = planes(T)^2 * (2n / 3 + 2c) * n * n
    name, nanoseconds = ELIMINATION_NAME, n * (30.0 + n + c) + flops / 60
    if takes_lanes(tuning, B)
        name, nanoseconds = LANES_NAME, 10.0 + n * (n + c)
        # The block with the most columns may be padded to the longest side of its queue.
        lanes_scratch(arena, lanes_for(T), queue_for(n) * SIDES_PER_QUEUE, c)
    elseif takes_lapack(tuning, B)
        name = LAPACK_NAME
        lapack_scratch(arena, T, n, c)
    end
    eliminating = Arena(C_NULL)
    elimination_scratch(eliminating, T, n, c)
    queue_bytes = layout_bytes(sizing -> run_scratch(sizing, T, tuning))
    bytes = queue_bytes + max(arena.used, eliminating.used)
    return BlockWork(PlanRow(name, 1, n, n), nanoseconds, flops, bytes)
end

struct Solving
    A::Span{View}
    B::Span{View}
    X::Span{View}
    status::Span{Status}
    tuning::SolveTuning
end

function run_on_cpu(solve::LinearSolve, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    (; inputs, results) = job
    task = Solving(views(inputs[1]), views(inputs[2]), views(results.outputs[1]), results.status,
        solve.tuning)
    run_blockwise(task, caller, job, planned)
    fill_failed_on_cpu!(job)
end

function run_group!(task::Solving, ::Type{T}, group::Group, _, scratch) where {T}
    (; waiting, counts, rest) = run_scratch(Arena(scratch), T, task.tuning)
    width = lane_count(lanes_for(T))
    members(queue) = slice(waiting, (queue - 1) * width .+ (1:counts[queue]))
    fill!(counts, 0)
    for block in group.members
        if takes_lanes(task.tuning, task.B[block])
            queue = queue_for(task.B[block].rows)
            counts[queue] += 1
            members(queue)[end] = block
            counts[queue] == width || continue
            solve_together!(task, T, members(queue), rest)
            counts[queue] = 0
        else
            task.status[block] =
                solve_alone!(T, task.X[block], task.A[block], task.B[block], rest, task.tuning)
        end
    end
    for queue in eachindex(counts)
        counts[queue] > 0 && solve_together!(task, T, members(queue), rest)
    end
end

function solve_together!((; X, A, B, status)::Solving, ::Type{T}, members::Span{Int},
    scratch::Ptr{UInt8}) where {T}
    is_solved = solve_on_lanes!(lanes_for(T), X, A, B, members, scratch)
    for (l, block) in enumerate(members)
        lane(is_solved, l) && continue
        status[block] = solve_by_elimination!(T, X[block], A[block], B[block], scratch)
    end
end

"Solve one block, and return its status."
function solve_alone!(::Type{T}, X::View, A::View, B::View, scratch::Ptr{UInt8},
    tuning::SolveTuning) where {T}
    is_solved = takes_lapack(tuning, B) && with_blas(() -> solve_by_lapack!(T, X, A, B, scratch))
    return is_solved ? SUCCESS : solve_by_elimination!(T, X, A, B, scratch)
end
