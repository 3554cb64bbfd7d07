# In: a block with far more rows than columns. Out: a short *stack* with the same triangle and
# values, and later the block's left vectors from the stack's.
#
# A reduction of the whole would pass through memory for each column. Here each *chunk* of rows is
# factored on a panel that the cache holds, and their triangles make the stack (a tall and skinny
# QR). The way back factors each chunk again, which takes about as long as storing its reflectors
# would, and no memory. A single column needs no reflector: its vector is a multiple of itself.

@inline chunk_scratch(arena::Arena, ::Type{V}, rows::Int, n::Int) where {V} =
    (Q=carve_reflectors(arena, V, rows, n), R=carve(arena, scalar_type(V), n, n),
        C=carve_panel(arena, V, rows, 1))   # a bundle, with its padding

"Put the chunk's R into `triangle`."
function fold_chunk!(::Type{V}, triangle::View, chunk::View, scratch::Ptr{UInt8}) where {V}
    R = Tile(scalar_type(V), triangle)
    chunk.cols == 1 && return (R[1, 1] = scalar_type(V)(column_norm(V, chunk)); nothing)
    (; Q) = chunk_scratch(Arena(scratch), V, size(chunk)...)
    load_columns!(Q.vectors, chunk)
    triangularize!(Q, R, nothing)
    return nothing
end

"`target` = the chunk's Q times `vectors`. Raise `peaks` to the largest square in each column."
function unfold_chunk!(::Type{V}, target::View, peaks::Span, vectors::View, chunk::View,
    scratch::Ptr{UInt8}) where {V}
    (m, n), small = size(chunk), Tile(scalar_type(V), vectors)
    (; Q, R, C) = chunk_scratch(Arena(scratch), V, m, n)
    load_columns!(Q.vectors, chunk)
    triangularize!(Q, R, nothing)
    for before in 0:BUNDLE:target.cols-1
        count, last = min(BUNDLE, target.cols - before), 0
        zero_columns!(C, 1, count)
        for c in 1:count, i in 1:n
            C[i, c] = small[i, before+c]
            iszero(C[i, c]) || (last = max(last, i))    # in a QR, `vectors` is a triangle
        end
        reflect_columns!(C, 1:count, last, Q, 1:last, false)
        store_block!(Returns(1), window(target, 1:m, before+1:before+count), C)
        foreach(c -> peaks[before+c] = max(peaks[before+c], largest_square(C, c)), 1:count)
    end
end

function largest_square(A::Panel{T,V}, j::Int) where {T,V}
    odd = even = zero(real(V))
    @plain for p in covering(V, 1, A.rows)
        odd, even = even, larger(odd, abs2(register(column(A, j), p)))
    end
    return reduce_lanes(larger, larger(odd, even))
end

function column_norm(::Type{V}, x::View) where {V}
    odd = even = zero(real(V))
    @plain for i in 1:lane_count(V):x.rows
        odd, even = even, add_abs2(load_register(V, x, i, 1), odd)
    end
    return sqrt(sum_lanes(odd + even))
end

"`target = factor * x` for a single column. Return the largest square of that."
function store_multiple!(::Type{V}, target::View, x::View, factor) where {V}
    multiple(i) = (@inline; load_register(V, x, i, 1) * splat(V, factor))
    tail = (x.rows - 1) ÷ lane_count(V) * lane_count(V) + 1
    store_last_rows!(target, multiple(tail), tail, 1)
    peak = abs2(multiple(tail))
    @plain for i in 1:lane_count(V):tail-1
        own = multiple(i)
        store_register!(target, own, i, 1)
        peak = larger(peak, abs2(own))
    end
    return reduce_lanes(larger, peak)
end
