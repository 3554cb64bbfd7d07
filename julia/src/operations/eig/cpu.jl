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
    (; schur_side, sweeps_per_value), status = task.tuning, task.status
    for block in group.members
        isempty(task.A[block]) && continue
        status[block] = diagonalize!(task, T, block, scratch) do found, A, rest
            is_done = A.rows <= schur_side && (A.rows == 2 ? eig_of_two_by_two!(found, Tile(T, A)) :
                eig_on_panel!(found, T, A, rest, sweeps_per_value))
            is_done ? SUCCESS : NOT_CONVERGED
        end
    end
    # Passing the gate takes as long as a tiny block, so all that are left pass it together.
    any(block -> status[block] == NOT_CONVERGED, group.members) || return
    with_blas() do
        for block in group.members
            status[block] == NOT_CONVERGED || continue
            status[block] = diagonalize!((found, A, rest) -> eig_by_lapack!(found, T, A, rest),
                task, T, block, scratch)
        end
    end
end

"Store the eigenpairs that a `kernel` finds for one block, and return its status."
@inline function diagonalize!(kernel::F, task::Diagonalizing, ::Type{T}, block::Int,
    scratch::Ptr{UInt8}) where {F,T}
    A = task.A[block]
    tiles = results_scratch(Arena(scratch), T, A.rows, !isempty(task.V))
    status = kernel(tiles.found, A, tiles.rest)
    status == SUCCESS || return status
    return store_results!(task.D[block], entry(task.V, block, NO_VIEW), tiles, task.fixes_gauge)
end
