# In: a block with far more rows than columns. Out: a short *stack* with the same triangle and
# values, and later the block's left vectors from the stack's.
#
# A reduction of the whole would pass through memory for each column. Here each *chunk* of rows is
# factored on a panel that the cache holds, and their triangles make the stack (a tall and skinny
# QR). A single column needs no reflector: its vector is a multiple of itself.

"The way back takes so many vectors at a time in each of so many parts, which all have a *slab*."
slab_shape(n::Int) =
    n <= REFLECTOR_BLOCK ? (BUNDLE, 1) : (REFLECTOR_BLOCK, min(n ÷ REFLECTOR_BLOCK, MOST_PARTS))

"A chunk of several sections gains from strips on the way back too, one for each part."
@inline function chunk_scratch(arena::Arena, ::Type{V}, rows::Int, n::Int,
    section_columns::Int) where {V}
    width, parts = slab_shape(n)
    return (sections=carve_sections(arena, V, rows, n, section_columns),
        slabs=carve_panel(arena, V, rows, width * parts - (BUNDLE - 1)),  # with its padding
        strips=carve_strips(arena, V, rows, n > section_columns ? parts : 0))
end

"Put the chunk's reflectors into `Q`, and its R into `triangle`."
function fold_chunk!(Q::Reflectors{T,V}, triangle::View, chunk::View, (; sections),
    crew::Union{Crew,Nothing}) where {T,V}
    R = Tile(T, triangle)
    chunk.cols == 1 && return (R[1, 1] = T(column_norm(V, chunk)); nothing)
    load_block!(Q.vectors, chunk, crew)
    triangularize!(Q, R, sections, crew)
    return nothing
end

"`target` = `Q` times `vectors`. Raise any `peaks` to the largest square in each column."
function unfold_chunk!(target::View, peaks::Span, Q::Reflectors{T,V}, vectors::View,
    (; slabs, strips), crew::Union{Crew,Nothing}) where {T,V}
    (m, n), small = size(Q.vectors), Tile(T, vectors)
    width, parts = slab_shape(n)
    in_parts(crew, parts) do part
        for before in (part-1)*width:parts*width:target.cols-1
            columns = before+1:min(before + width, target.cols)
            slab = column_range(slabs, (part - 1) * width .+ (1:length(columns)))
            multiply_by_basis!(slab, Q,
                trailing(leading(small, n, last(columns)), 1, first(columns)), strips, part)
            store_block!(Returns(1), window(target, 1:m, columns), slab)
            isempty(peaks) && continue
            foreach(j -> peaks[j] = max(peaks[j], largest_square(slab, j - before)), columns)
        end
    end
end

"Make `C` the matrix `X` above zeros. Return its last row that is not zero."
function load_extended!(C::Panel{T}, X::Tile{T}) where {T}
    last = 0
    zero_columns!(C, 1, C.cols)
    for j in 1:C.cols, i in 1:X.rows
        C[i, j] = X[i, j]
        iszero(X[i, j]) || (last = max(last, i))    # in a QR, X is part of a triangle
    end
    return last
end

"`C` = the product of all reflectors times `X`, which zeros extend to C's height."
function multiply_by_basis!(C::Panel{T,V}, Q::Reflectors{T,V}, X::Tile{T}, strips::Tile{V},
    part::Int) where {T,V}
    last = load_extended!(C, X)
    if strips.cols > 0
        for from in 1:strip_vectors(V):C.cols
            as_strip(strip -> reflect_strip!(strip, Q, last, zero(real(T))), C, from, strips, part)
        end
        return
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
