# In: a block with far more rows than columns. Out: a short *stack* with the same triangle and
# values, and later the block's left vectors from the stack's.
#
# A reduction of the whole would pass through memory for each column. Here each *chunk* of rows is
# factored on a panel that the cache holds, and their triangles make the stack (a tall and skinny
# QR). The way back factors each chunk again, which takes about as long as storing its reflectors
# would, and no memory. A single column needs no reflector: its vector is a multiple of itself.

"The way back takes so many vectors at a time in each of so many parts, which all have a *slab*."
slab_shape(n::Int) =
    n <= REFLECTOR_BLOCK ? (BUNDLE, 1) : (REFLECTOR_BLOCK, min(n ÷ REFLECTOR_BLOCK, MOST_PARTS))

@inline chunk_scratch(arena::Arena, ::Type{V}, rows::Int, n::Int) where {V} =
    (Q=carve_reflectors(arena, V, rows, n), R=carve(arena, scalar_type(V), n, n),
        slabs=carve_panel(arena, V, rows, prod(slab_shape(n)) - (BUNDLE - 1)),  # with its padding
        sections=carve_sections(arena, V, rows, n))

"Put the chunk's R into `triangle`."
function fold_chunk!(::Type{V}, triangle::View, chunk::View, crew::Union{Crew,Nothing},
    scratch::Ptr{UInt8}) where {V}
    R = Tile(scalar_type(V), triangle)
    chunk.cols == 1 && return (R[1, 1] = scalar_type(V)(column_norm(V, chunk)); nothing)
    (; Q, sections) = chunk_scratch(Arena(scratch), V, size(chunk)...)
    load_block!(Q.vectors, chunk, crew)
    triangularize!(Q, R, sections, crew)
    return nothing
end

"`target` = the chunk's Q times `vectors`. Raise `peaks` to the largest square in each column."
function unfold_chunk!(::Type{V}, target::View, peaks::Span, vectors::View, chunk::View,
    crew::Union{Crew,Nothing}, scratch::Ptr{UInt8}) where {V}
    (m, n), small = size(chunk), Tile(scalar_type(V), vectors)
    (; Q, R, slabs, sections) = chunk_scratch(Arena(scratch), V, m, n)
    width, parts = slab_shape(n)
    load_block!(Q.vectors, chunk, crew)
    triangularize!(Q, R, sections, crew)
    in_parts(crew, parts) do part
        for before in (part-1)*width:parts*width:target.cols-1
            columns = before+1:min(before + width, target.cols)
            slab = column_range(slabs, (part - 1) * width .+ (1:length(columns)))
            multiply_by_basis!(slab, Q,
                trailing(leading(small, n, last(columns)), 1, first(columns)))
            store_block!(Returns(1), window(target, 1:m, columns), slab)
            foreach(j -> peaks[j] = max(peaks[j], largest_square(slab, j - before)), columns)
        end
    end
end

"`C` = the product of all reflectors times `X`, which zeros extend to C's height."
function multiply_by_basis!(C::Panel{T,V}, Q::Reflectors{T,V}, X::Tile{T}) where {T,V}
    last = 0
    zero_columns!(C, 1, C.cols)
    for j in 1:C.cols, i in 1:X.rows
        C[i, j] = X[i, j]
        iszero(X[i, j]) || (last = max(last, i))    # in a QR, X is part of a triangle
    end
    for start in reverse(1:REFLECTOR_BLOCK:last)
        stop = min(start + REFLECTOR_BLOCK - 1, last)
        reflect_columns!(C, 1:C.cols, stop == last ? last : C.rows, Q, start:stop, false)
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
        scaled = multiple(i)
        store_register!(target, scaled, i, 1)
        peak = larger(peak, abs2(scaled))
    end
    return reduce_lanes(larger, peak)
end
