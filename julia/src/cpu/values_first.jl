# One block in two steps: reduce it and find all its values, then find as many vectors as its
# outputs have room for. A truncation decides between the steps, so the `kept` memory outlives the
# worker's scratch. vectors_later.jl has the second step. The result of a step is in the block's
# status.
#
# The panel kernel does QR in the same two steps: R, then Q.

struct PanelReduction{T,V}
    Q::Reflectors{T,V}
    P::Reflectors{T,V}      # in a QR, Rᵀ lies in place of the vectors
    B::Bidiagonal
    places::Span{Int}       # the output column of each eigenvector
    pivots::Pivots
end

@inline function carve_reduction(arena::Arena, ::Type{V}, operation::Operation, m::Int,
    n::Int) where {V}
    k, eigh = min(m, n), is_eigh(operation)
    return PanelReduction(carve_reflectors(arena, V, m, n),
        carve_reflectors(arena, V, n, eigh ? 0 : k),
        carve_bidiagonal(arena, k), carve(arena, Int, eigh ? k : 0), carve_pivots(arena, k, 1))
end

"The bytes of `kept`, and those of the scratch that either step needs."
function two_step_bytes(::Type{T}, kernel::Kernel, operation::Operation, m::Int, n::Int,
    tuning) where {T}
    V = register_type(T, tuning)
    kept = layout_bytes() do arena
        kernel == PANEL_KERNEL ? carve_reduction(arena, V, operation, m, n) :
            carve_blocked(arena, T, m, n)
    end
    reducing = layout_bytes() do arena
        kernel == PANEL_KERNEL ? reduction_scratch(arena, V, m, n) : gebrd_scratch(arena, T, m, n)
    end
    solving = max(layout_bytes(arena -> values_scratch(arena, min(m, n))),
        layout_bytes(arena -> eigenvalue_scratch(arena, min(m, n))),
        layout_bytes(arena -> carve_sizes(arena, real(T), m, n)))
    return kept, max(reducing, solving, vectors_bytes(T, kernel, operation, m, n, tuning))
end

function values_first!(::Type{T}, job::Job, group::Group, kept, tuning::Tuning, scratch) where {T}
    (; members, rows, cols) = group
    operation, block = job.options.operation, members[1]
    if group.kernel == PANEL_KERNEL
        reduction = carve_reduction(Arena(kept), register_type(T, tuning), operation, rows, cols)
        return reduce_panel!(reduction, job, members, scratch)
    end
    blocked = carve_blocked(Arena(kept), T, rows, cols)
    unscale = pack!(blocked.A, job, members)
    job.status[block] == SUCCESS || return
    with_blas_threads(() -> lapack_gebrd!(blocked, scratch), group.blas_threads)
    store_singular_values!(job, block, blocked.B, unscale, scratch)
end

"""
Up to this side an SVD resolves all its values. LAPACK's gesdd does up to 25; beyond that it
resolves none below ε‖A‖ if it has to find vectors.
"""
const RESOLVED_SIDE = 64

"""
Whether to reduce only down to ε‖A‖, below which LAPACK would resolve nothing either. The values
there become zeros. In a small block that returns all its vectors they stay apart, even if they are
noise, since gradients divide by their gaps.
"""
function stops_at_noise(operation::Operation, A::Panel, sizes::LineSizes)
    is_large, vectors = A.cols > RESOLVED_SIDE, has_vectors(operation)
    is_large && vectors && is_svd(operation) && return true
    return (is_large || !vectors || operation == SVD_TRUNC) &&
        noise_share(_ -> size(A), A, sizes) > 0
end

function reduce_panel!(reduction::PanelReduction{T}, job::Job, member::Span{Int}, scratch) where {T}
    (; Q, P, B, places), operation, block = reduction, job.options.operation, member[1]
    reset!(Q)
    reset!(P)
    A = Q.vectors
    sizes = carve_sizes(Arena(scratch), real(T), size(A)...)
    unscale, norm = pack!(A, sizes, job, member)
    job.status[block] == SUCCESS || return
    if is_qr(operation)
        reduction.pivots.lanes[1] = 0
        triangularize!(A, P.vectors, Q.τ, scratch)
        return store_triangle!(job, block, P.vectors, unscale)
    end
    noise = stops_at_noise(operation, A, sizes) ? eps(real(T)) * norm : zero(norm)
    pivot!(_ -> size(A), A, sizes, reduction.pivots, is_eigh(operation))
    if is_eigh(operation)
        set_side!(B, tridiagonalize!(A, B.d, B.e, Q.τ, noise, scratch))
        store_eigenvalues!(job, block, B, places, unscale, scratch)
    else
        set_side!(B, bidiagonalize!(A, P.vectors, B.d, B.e, Q.τ, P.τ, noise, scratch))
        store_singular_values!(job, block, B, unscale, scratch)
    end
    return
end

@inline function store_value!(job::Job, block::Int, j::Int, value::Float64,
    unscale::Scale{R}) where {R}
    unscaled = unscale(R(value)) + zero(R)     # never -0.0
    isinf(unscaled) && (job.status[block] = OVERFLOW)
    unsafe_store!(address(R, job.outputs.values[block], j), unscaled)
end

function store_singular_values!(job::Job, block::Int, B::Bidiagonal, unscale::Scale, scratch)
    find_values!(B, scratch) || return give_up!(job, block)
    foreach(j -> store_value!(job, block, j, singular_value(B, j), unscale), eachindex(B.values))
end

give_up!(job::Job, block::Int) = (job.status[block] = NOT_CONVERGED; nothing)

"Order the vectors by descending magnitude of their values, which are at either end of B's."
function store_eigenvalues!(job::Job, block::Int, B::Bidiagonal, places::Span{Int}, unscale,
    scratch)
    shift = B.shift[1] = factor_shifted!(B, scratch)
    found = isinf(shift) ? tridiagonal_values!(B, scratch) : find_values!(B, scratch)
    found || return give_up!(job, block)
    eigenvalue(j) = isinf(shift) ? B.values[j] : singular_value(B, j)^2 - shift
    top, bottom, low, high = 1, side(B), 0, length(places) + 1
    for j in eachindex(places)
        value = 0.0
        if top <= bottom
            from_top = eigenvalue(top) >= -eigenvalue(bottom)
            B.order[j] = from_top ? top : bottom
            top, bottom, value = top + from_top, bottom - !from_top, eigenvalue(B.order[j])
        end
        places[j] = job.options.operation == EIGH_TRUNC ? j : value < 0 ? (low += 1) : (high -= 1)
        store_value!(job, block, places[j], value, unscale)
    end
end
