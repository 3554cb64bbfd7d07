# Which kernel takes a block. Elimination has the last word on any that LAPACK does not solve.

const ELIMINATION_NAME, LAPACK_NAME = as_name("elimination"), as_name("gesv")

"The work on a block whose right-hand side is `B`."
@inline function block_work(solve::LinearSolve, ::Type{T}, B::View) where {T}
    n, c = size(B)
    flops = planes(T)^2 * (2n / 3 + 2c) * n * n
    bytes = layout_bytes(arena -> elimination_scratch(arena, T, n, c))
    is_large = n > solve.elimination_side
    lapack_bytes = is_large ? layout_bytes(arena -> lapack_scratch(arena, T, n, c)) : 0
    return BlockWork(PlanRow(is_large ? LAPACK_NAME : ELIMINATION_NAME, 1, n, n),
        10 + n * (10.0 + n + c) + flops / 40, flops, max(bytes, lapack_bytes))
end

function plan_on_cpu(solve::LinearSolve, job::Job)
    return plan_blockwise((T, block) -> block_work(solve, T, views(job.inputs[2])[block]), job)
end

function summarize_on_cpu(solve::LinearSolve, job::Job, planned::Ptr)
    return summarize_blockwise((T, block) -> block_work(solve, T, views(job.inputs[2])[block]), job,
        planned)
end

struct Solving
    A::Span{View}
    B::Span{View}
    X::Span{View}
    status::Span{Status}
    elimination_side::Int
end

function run_on_cpu(solve::LinearSolve, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    (; inputs, results) = job
    task = Solving(views(inputs[1]), views(inputs[2]), views(results.outputs[1]), results.status,
        solve.elimination_side)
    run_blockwise(task, caller, job, planned)
    fill_failed_on_cpu!(job)
end

function run_group!(task::Solving, ::Type{T}, group::Group, _, scratch) where {T}
    for block in group.members
        task.status[block] = solve_block!(T, task.X[block], task.A[block], task.B[block], scratch,
            task.elimination_side)
    end
end

"Solve one block, and return its status."
@inline function solve_block!(::Type{T}, X::View, A::View, B::View, scratch::Ptr{UInt8},
    elimination_side::Int) where {T}
    is_solved = A.rows > elimination_side && with_blas(() -> solve_by_lapack!(T, X, A, B, scratch))
    return is_solved ? SUCCESS : solve_by_elimination!(T, X, A, B, scratch)
end
