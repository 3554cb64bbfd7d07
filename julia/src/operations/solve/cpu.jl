# Which kernel takes a block. Elimination has the last word on any that another does not solve.

const LANES_NAME, ELIMINATION_NAME, LAPACK_NAME = map(as_name, ("lanes", "elimination", "gesv"))

takes_lanes(tuning::SolveTuning, B::View) = max(B.rows, B.cols) <= tuning.lanes_side
takes_lapack(tuning::SolveTuning, B::View) = B.rows > tuning.elimination_side

"The blocks that wait until each lane has one, and the scratch of the kernels."
@inline run_scratch(arena::Arena, ::Type{T}) where {T} =
    (waiting=carve(arena, Int, lane_count(lanes_for(T))), rest=remainder(arena))

"The work on a block whose right-hand side is `B`."
function block_work((; tuning)::LinearSolve, ::Type{T}, B::View) where {T}
    (n, c), side, arena = size(B), tuning.lanes_side, Arena(C_NULL)
    flops = planes(T)^2 * (2n / 3 + 2c) * n * n
    name, nanoseconds = ELIMINATION_NAME, n * (30.0 + n + c) + flops / 60
    if takes_lanes(tuning, B)
        name, nanoseconds = LANES_NAME, 10.0 + n * (n + c)
        lanes_scratch(arena, lanes_for(T), side, side)
    elseif takes_lapack(tuning, B)
        name = LAPACK_NAME
        lapack_scratch(arena, T, n, c)
    end
    eliminating = Arena(C_NULL)
    elimination_scratch(eliminating, T, n, c)
    bytes = layout_bytes(sizing -> run_scratch(sizing, T)) + max(arena.used, eliminating.used)
    return BlockWork(PlanRow(name, 1, n, n), nanoseconds, flops, bytes)
end

plan_on_cpu(solve::LinearSolve, job::Job) = plan_blockwise(solve, job)
summarize_on_cpu(solve::LinearSolve, job::Job, planned::Ptr) =
    summarize_blockwise(solve, job, planned)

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
    (; waiting, rest), count = run_scratch(Arena(scratch), T), 0
    for block in group.members
        if takes_lanes(task.tuning, task.B[block])
            waiting[count+=1] = block
            count == length(waiting) || continue
            solve_together!(task, T, waiting, rest)
            count = 0
        else
            task.status[block] =
                solve_alone!(T, task.X[block], task.A[block], task.B[block], rest, task.tuning)
        end
    end
    count > 0 && solve_together!(task, T, slice(waiting, 1:count), rest)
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
