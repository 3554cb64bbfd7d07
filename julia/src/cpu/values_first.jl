# One block in two steps: reduce it and find all its values, then find as many vectors as its
# outputs have room for. A truncation decides between the steps, so the `kept` memory outlives the
# worker's scratch. The result of a step is in the block's status.
#
# The panel kernel does QR in the same two steps: R, then Q.

struct PanelReduction{T,V}
    Q::Reflectors{T,V}
    P::Reflectors{T,V}      # in a QR, Rᵀ lies in place of the vectors
    B::Bidiagonal
    places::Span{Int}       # the output column of each eigenvector
end

@inline function carve_reduction(arena::Arena, ::Type{V}, operation::Operation, m::Int,
    n::Int) where {V}
    k, eigh = min(m, n), is_eigh(operation)
    return PanelReduction(carve_reflectors(arena, V, m, n),
        carve_reflectors(arena, V, n, eigh ? 0 : k),
        carve_bidiagonal(arena, k), carve(arena, Int, eigh ? k : 0))
end

@inline strips_scratch(arena::Arena, ::Type{V}, m::Int, n::Int) where {V} =
    (U=carve_strip(arena, V, m), W=carve_strip(arena, V, n), rest=remainder(arena))

"The bytes of `kept`, and those of the scratch that either step needs."
function two_step_bytes(::Type{T}, kernel::Kernel, operation::Operation, m::Int, n::Int,
    tuning) where {T}
    V = register_type(T, tuning)
    kept = layout_bytes() do arena
        kernel == PANEL_KERNEL ? carve_reduction(arena, V, operation, m, n) :
            carve_blocked(arena, T, m, n)
    end
    scratch = layout_bytes() do arena
        if kernel == PANEL_KERNEL
            reduction_scratch(arena, V, m, n)
            strips_scratch(arena, V, m, n)
        else
            group_layout(arena, T, operation, m, n)
            gebrd_scratch(arena, T, m, n)
        end
        is_qr(operation) && return
        values_scratch(arena, n)
        has_vectors(operation) || return
        vectors_scratch(arena, lanes_type(Float64, tuning), n, n)
        divided_scratch(arena, n)
    end
    return kept, scratch
end

function values_first!(::Type{T}, job::Job, group::Group, kept, tuning::Tuning, scratch) where {T}
    (; members, rows, cols) = group
    operation, block = job.options.operation, members[1]
    if group.kernel == PANEL_KERNEL
        reduction = carve_reduction(Arena(kept), register_type(T, tuning), operation, rows, cols)
        return reduce_panel!(reduction, job, block, scratch)
    end
    blocked = carve_blocked(Arena(kept), T, rows, cols)
    unscale = pack!(blocked.A, job, members)
    job.status[block] == SUCCESS || return
    with_blas_threads(() -> lapack_gebrd!(blocked, scratch), group.blas_threads)
    store_singular_values!(job, block, blocked.B, unscale, scratch)
end

function reduce_panel!(reduction::PanelReduction{T}, job::Job, block::Int, scratch) where {T}
    (; Q, P, B, places), operation = reduction, job.options.operation
    reset!(Q)
    reset!(P)
    A = Q.vectors
    unscale, norm = pack!(A, job, block)
    job.status[block] == SUCCESS || return
    noise = eps(real(T)) * norm
    if is_qr(operation)
        triangularize!(A, P.vectors, Q.τ, scratch)
        store_triangle!(job, block, P.vectors, unscale)
    elseif is_eigh(operation)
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
    unscaled = unscale(R(value))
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

function vectors_later!(::Type{T}, job::Job, group::Group, kept, tuning::Tuning, scratch) where {T}
    (; members, rows, cols) = group
    operation, block, F = job.options.operation, members[1], lanes_type(Float64, tuning)
    count = oriented_outputs(job, block)[1].cols
    job.status[block] == SUCCESS && count > 0 || return
    if group.kernel == PANEL_KERNEL
        reduction = carve_reduction(Arena(kept), register_type(T, tuning), operation, rows, cols)
        if is_qr(operation) && count <= tuning.thin_side
            form_basis!(reduction.Q.vectors, reduction.Q.τ, count)
            X = oriented_outputs(job, block)[1]
            return store_basis!(X, reduction.Q.vectors, reduction.P.vectors)
        end
        return panel_vectors!(reduction, F, job, block, scratch)
    end
    blocked = carve_blocked(Arena(kept), T, rows, cols)
    tiles = group_layout(Arena(scratch), T, operation, rows, cols)
    U, W = leading(tiles.U, rows, count), leading(tiles.W, cols, min(count, cols))
    inner = inner_vectors!(F, job, block, blocked.B, count, group.blas_threads, tiles.rest)
    job.status[block] == SUCCESS || return
    set_extended!(U, inner.U, inner.count, 0)
    set_extended!(W, inner.W, inner.count, 0)
    with_blas_threads(() -> lapack_ormbr!(U, W, blocked, tiles.rest), group.blas_threads)
    unpack_vectors!(job, members, U, W, Span{real(T)}())
end

"Up to `wanted` vectors of B, and their count."
function inner_vectors!(::Type{F}, job::Job, block::Int, B::Bidiagonal, wanted::Int,
    blas_threads::Int, scratch) where {F}
    count = min(wanted, side(B))
    buffers = vectors_scratch(Arena(scratch), F, side(B), count)
    count == 0 && return (; buffers.U, buffers.W, count)
    both = is_svd(job.options.operation)
    (both || isfinite(B.shift[1])) && twisted_vectors!(B, count, both, buffers) ||
        with_blas_threads(() -> divided_vectors!(B, count, both, buffers), blas_threads) ||
        give_up!(job, block)
    return (; buffers.U, buffers.W, count)
end

"""
Fill `X` with the vectors after the first `skipped`: the `count` of `inner`, padded with zeros,
and then the unit vectors.
"""
function set_extended!(X::Tile{V}, inner::Tile{F}, count::Int, skipped::Int) where {V,F}
    R = real(V)
    for c in 1:X.cols
        before = skipped + (c - 1) * lane_count(V)
        numbers, filled = lane_numbers(V, 1) + R(before), before < count ? inner.rows : 0
        @plain for i in 1:X.rows
            x = select(same(numbers, R(i)), one(R), zero(R))
            if i <= filled
                x = select(at_most(numbers, R(count)), vector_entries(R, inner, i, before), x)
            end
            X[i, c] = embed(V, x)
        end
    end
end

function panel_vectors!(reduction::PanelReduction{T,V}, ::Type{F}, job::Job, block::Int,
    scratch) where {T,V,F}
    (; Q, P, B, places), operation = reduction, job.options.operation
    X, Y = oriented_outputs(job, block)
    strips = strips_scratch(Arena(scratch), V, size(Q.vectors)...)
    is_qr(operation) && set_side!(B, 0)
    inner = inner_vectors!(F, job, block, B, X.cols, 1, strips.rest)
    job.status[block] == SUCCESS || return
    steps, transposed =
        is_qr(operation) ? X.cols : side(B), is_transposed(operation, job.inputs[block])
    measure_overlaps!(Q, steps)
    is_svd(operation) && measure_overlaps!(P, steps)
    for skipped in 0:strip_width(V)*lane_count(V):X.cols-1
        U, W = strips.U, leading(strips.W, strips.W.rows, 0)
        set_extended!(U, is_eigh(operation) ? inner.W : inner.U, inner.count, skipped)
        if is_qr(operation)
            # A reflector leaves the unit vectors before its own alone.
            reflect_strip!(U, Q, min(steps, skipped + U.cols * lane_count(V)))
            follow_signs!(U, P.vectors, skipped)
        else
            reflect_strip!(U, Q, steps)
            if skipped < Y.cols
                W = strips.W
                set_extended!(W, inner.W, inner.count, skipped)
                reflect_strip!(W, P, steps)
            end
            job.options.fix_gauge && fix_gauge!(U, W, uniform_mask(V, transposed))
            store_strip!(Y, W, skipped, places)
        end
        store_strip!(X, U, skipped, places)
    end
end
