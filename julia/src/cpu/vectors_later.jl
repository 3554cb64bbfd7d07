# The second step of values_first.jl: the vectors of the real, reduced matrix B, and from those the
# block's, a strip at a time. The scratch holds B's vectors first, and then serves the strips.

"""
The first `count` left or right vectors of B. Twisted factorizations leave them in `lanes`. LAPACK
leaves all of them in `columns`, from which `order` picks.
"""
struct InnerVectors{F,R}
    lanes::Tile{F}
    columns::Tile{R}
    order::Span{Int}
    count::Int
end

@inline function vector_entries(::Type{R}, inner::InnerVectors, i::Int, skipped::Int) where {R}
    inner.columns.cols == 0 && return vector_entries(R, inner.lanes, i, skipped)
    return from_lanes(l -> inner.columns[i, inner.order[min(skipped + l, inner.count)]], R)
end

vector_count(strip::Tile{V}) where {V} = strip.cols * lane_count(V)

"Two strips keep LAPACK's products large, at half the memory of one."
blocked_strip_width(n::Int) = max(cld(n, 2), min(n, 64))

@inline function strips_scratch(arena::Arena, ::Type{T}, kernel::Kernel, operation::Operation,
    m::Int, n::Int, tuning::Tuning) where {T}
    V, w_rows = register_type(T, tuning), is_svd(operation) ? n : 0
    panel, blocked = kernel == PANEL_KERNEL ? (1, 0) : (0, blocked_strip_width(n))
    return (panel=(carve_strip(arena, V, panel * m), carve_strip(arena, V, panel * w_rows)),
        blocked=(carve(arena, T, m, blocked), carve(arena, T, n, blocked)), rest=remainder(arena))
end

"Where the strips start: after B's vectors, over what only served to find those."
function inner_bytes(::Type{T}, operation::Operation, n::Int, tuning::Tuning) where {T}
    is_qr(operation) && return 0
    F, both = lanes_type(Float64, tuning), is_svd(operation)
    return max(layout_bytes(arena -> twisted_results(arena, F, n, n, both)),
        layout_bytes(arena -> divided_results(arena, real(T), n, both)))
end

function vectors_bytes(::Type{T}, kernel::Kernel, operation::Operation, m::Int, n::Int,
    tuning::Tuning) where {T}
    has_vectors(operation) || return 0
    strips = inner_bytes(T, operation, n, tuning) + layout_bytes() do arena
        strips_scratch(arena, T, kernel, operation, m, n, tuning)
        kernel == GEBRD_KERNEL && gebrd_scratch(arena, T, m, n)
    end
    is_qr(operation) && return strips
    F, both = lanes_type(Float64, tuning), is_svd(operation)
    return max(strips, layout_bytes(arena -> twisted_scratch(arena, F, n, n, both)),
        layout_bytes(arena -> divided_scratch(arena, real(T), n, both)))
end

function vectors_later!(::Type{T}, job::Job, group::Group, kept, tuning::Tuning, scratch) where {T}
    (; kernel, members, rows, cols, blas_threads) = group
    operation, block, V = job.options.operation, members[1], register_type(T, tuning)
    X, _ = oriented_outputs(job, block)
    job.status[block] == SUCCESS && X.cols > 0 || return
    strips = strips_scratch(Arena(scratch + inner_bytes(T, operation, cols, tuning)), T, kernel,
        operation, rows, cols, tuning)
    inner(B) =
        inner_vectors!(lanes_type(Float64, tuning), real(T), job, block, B, blas_threads, scratch)
    if kernel == GEBRD_KERNEL
        blocked = carve_blocked(Arena(kept), T, rows, cols)
        by_strips(job, block, inner(blocked.B), strips.blocked, Span{Int}()) do U, W, _
            with_blas_threads(() -> lapack_ormbr!(U, W, blocked, strips.rest), blas_threads)
        end
        return
    end
    (; Q, P, B, places, pivots) = carve_reduction(Arena(kept), V, operation, rows, cols)
    if is_qr(operation) && X.cols <= tuning.thin_side
        form_basis!(Q.vectors, Q.τ, X.cols)
        return store_basis!(X, Q.vectors, P.vectors)
    end
    is_qr(operation) && set_side!(B, 0)
    steps = is_qr(operation) ? X.cols : side(B)
    measure_overlaps!(Q, steps)
    is_svd(operation) && measure_overlaps!(P, steps)
    by_strips(job, block, inner(B), strips.panel, places) do U, W, skipped
        # A reflector leaves the unit vectors before its own alone.
        reach = is_qr(operation) ? skipped + vector_count(U) : steps
        reflect_strip!(U, Q, min(steps, reach))
        W.cols > 0 && reflect_strip!(W, P, steps)
        is_qr(operation) && follow_signs!(U, P.vectors, skipped)
        unpivot!(U, W, pivots)
    end
    return
end

"B's left and right vectors, as many as the block's outputs want. For eigh both are the same."
function inner_vectors!(::Type{F}, ::Type{R}, job::Job, block::Int, B::Bidiagonal,
    blas_threads::Int, scratch) where {F,R}
    count, both = min(oriented_outputs(job, block)[1].cols, side(B)), is_svd(job.options.operation)
    twisted = twisted_scratch(Arena(scratch), F, side(B), count, both)
    divided = divided_scratch(Arena(scratch), R, side(B), both)
    left, right = leading(divided.U, side(B), 0), leading(divided.U, side(B), 0)
    if count > 0 && !((both || isfinite(B.shift[1])) && twisted_vectors!(B, count, both, twisted))
        with_blas_threads(() -> divided_vectors!(B, both, divided), blas_threads) ||
            give_up!(job, block)
        left, right = divided.U, transpose(divided.Wᵀ)
    end
    return InnerVectors(both ? twisted.U : twisted.W, left, B.order, count),
        InnerVectors(twisted.W, right, B.order, count)
end

"""
Load B's vectors into the strips `U` and `W`, let `transform!(U, W, skipped)` make the block's of
them, and store those, until the outputs are full.
"""
function by_strips(transform!::F, job::Job, block::Int, inner::NTuple{2,InnerVectors},
    strips::NTuple{2,Tile{V}}, places::Span{Int}) where {F,V}
    job.status[block] == SUCCESS || return
    (; operation, fix_gauge), (X, Y) = job.options, oriented_outputs(job, block)
    transposed = uniform_mask(V, is_transposed(operation, job.inputs[block]))
    # A panel's strip always has its whole width.
    cut(strip, count) = leading(strip, strip.rows,
        count <= 0 ? 0 : lane_count(V) > 1 ? strip.cols : min(count, strip.cols))
    for skipped in 0:vector_count(strips[1]):X.cols-1
        U = cut(strips[1], X.cols - skipped)
        W = cut(strips[2], is_svd(operation) ? Y.cols - skipped : 0)
        set_extended!(U, inner[1], skipped)
        set_extended!(W, inner[2], skipped)
        transform!(U, W, skipped)
        fix_gauge && !is_qr(operation) && fix_gauge!(U, W, transposed)
        store_strip!(X, U, skipped, places)
        store_strip!(Y, W, skipped, places)
    end
end

"""
Fill `X` with the vectors after the first `skipped`: those of `inner`, padded with zeros, and then
the unit vectors.
"""
function set_extended!(X::Tile{V}, inner::InnerVectors, skipped::Int) where {V}
    R, count = real(V), inner.count
    for c in 1:X.cols
        before = skipped + (c - 1) * lane_count(V)
        numbers, filled = lane_numbers(V, 1) + R(before), before < count ? inner.lanes.rows : 0
        @plain for i in 1:X.rows
            x = select(same(numbers, R(i)), one(R), zero(R))
            if i <= filled
                x = select(at_most(numbers, R(count)), vector_entries(R, inner, i, before), x)
            end
            X[i, c] = embed(V, x)
        end
    end
end
