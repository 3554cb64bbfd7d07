# Which kernel takes a block. LAPACK takes the large ones, and any that the panel leaves to it.

const SCHUR_NAME, LAPACK_NAME = as_name("schur"), as_name("geev")

gives_vectors(eig::Eigendecomposition) = length(eig.description.outputs) == 2

function block_work(eig::Eigendecomposition, ::Type{T}, A::View) where {T}
    n, has_vectors, is_small = A.rows, gives_vectors(eig), A.rows <= eig.tuning.schur_side
    flops = planes(T)^2 * (has_vectors ? 27.0 : 10.0) * n * n * n
    shared = layout_bytes(arena -> results_scratch(arena, T, n, has_vectors))
    on_panel = is_small ? layout_bytes(arena -> panel_scratch(arena, T, n, has_vectors)) : 0
    on_lapack = layout_bytes(arena -> lapack_scratch(arena, T, n, has_vectors))
    return BlockWork(PlanRow(is_small ? SCHUR_NAME : LAPACK_NAME, 1, n, n),
        50 + 30.0 * planes(T) * n * n + flops / 30, flops, shared + max(on_panel, on_lapack))
end

function plan_on_cpu(eig::Eigendecomposition, job::Job)
    return plan_blockwise((T, block) -> block_work(eig, T, views(job.inputs[1])[block]), job)
end

function summarize_on_cpu(eig::Eigendecomposition, job::Job, planned::Ptr)
    return summarize_blockwise((T, block) -> block_work(eig, T, views(job.inputs[1])[block]), job,
        planned)
end

struct Diagonalizing
    A::Span{View}
    D::Span{View}
    V::Span{View}   # empty for the values alone
    status::Span{Status}
    fixes_gauge::Bool
    tuning::EigTuning
end

function run_on_cpu(eig::Eigendecomposition, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    (; outputs, status) = job.results
    task = Diagonalizing(views(job.inputs[1]), views(outputs[1]),
        gives_vectors(eig) ? views(outputs[2]) : Span{View}(), status, chosen(job, :fix_gauge) == 0,
        eig.tuning)
    run_blockwise(task, caller, job, planned)
    fill_failed_on_cpu!(job)
end

function run_group!(task::Diagonalizing, ::Type{T}, group::Group, _, scratch) where {T}
    for block in group.members
        isempty(task.A[block]) || (task.status[block] = diagonalize!(task, T, block, scratch))
    end
end

"Store the results of one block, and return its status."
function diagonalize!(task::Diagonalizing, ::Type{T}, block::Int, scratch::Ptr{UInt8}) where {T}
    A, (; schur_side, sweeps_per_value) = task.A[block], task.tuning
    tiles = results_scratch(Arena(scratch), T, A.rows, !isempty(task.V))
    (; found, rest) = tiles
    is_done = A.rows <= schur_side && eig_on_panel!(found, T, A, rest, sweeps_per_value)
    status = is_done ? SUCCESS : with_blas(() -> eig_by_lapack!(found, T, A, rest))
    status == SUCCESS || return status
    return store_results!(task.D[block], entry(task.V, block, NO_VIEW), tiles, task.fixes_gauge)
end
