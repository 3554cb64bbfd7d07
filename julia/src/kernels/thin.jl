# In: a block with few columns and very many rows. Out: a short *stack* with the same triangle and
# values, and later the block's left vectors from the stack's.
#
# A reduction of the whole would pass through memory for each column. Here the rows are dealt out to
# parts, and within each to the lanes. Every lane folds its rows into a triangle, a chunk at a time,
# in L1: the QR of the triangle on top of a chunk gives the next triangle. The last ones make the
# stack (a tall and skinny QR). The way back factors each chunk again, which is faster than storing
# its reflectors, and so needs only the triangles.

"The rows of one part, and the triangle on top of each of its chunks, side by side."
struct Fold{V}
    source::View
    triangles::Tile{V}
    height::Int     # of a chunk, in registers
end

chunk_count(fold::Fold) = fold.triangles.cols ÷ fold.source.cols

"The first rows stand in for a triangle. Zeros would take up part of the vectors of a lower rank."
chunk_start(fold::Fold{V}, chunk::Int) where {V} =
    (fold.source.cols + (chunk - 1) * fold.height) * lane_count(V) + 1

"The most chunks that a part of so many `rows` has."
chunks_for(::Type{V}, rows::Int, n::Int, height::Int) where {V} =
    max(cld(cld(rows, lane_count(V)) - n, height), 1)

@inline fold_scratch(arena::Arena, ::Type{V}, n::Int, height::Int) where {V} =
    (A=carve(arena, V, n + height, n), C=carve(arena, V, n + height, n), τ=carve(arena, V, n))

triangle_of(fold::Fold, chunk::Int, n::Int=fold.source.cols) =
    leading(trailing(fold.triangles, 1, (chunk - 1) * n + 1), n, n)

"The QR of a chunk under its triangle, in the leading rows of `A`."
function factor_chunk!(A::Tile{V}, τ::Span{V}, fold::Fold{V}, chunk::Int) where {V}
    n, first = A.cols, chunk_start(fold, chunk)
    A = leading(A, n + min(fold.height, cld(fold.source.rows - first + 1, lane_count(V))), n)
    copy_leading!(leading(A, n, n), triangle_of(fold, chunk))
    load_rows!(trailing(A, n + 1, 1), fold.source, first)
    triangularize!(A, τ)
    return A
end

"Put the last triangles into `stack`, which has a row for each of theirs."
function fold!(stack::View, fold::Fold{V}, scratch::Ptr{UInt8}) where {V}
    n = fold.source.cols
    (; A, τ) = fold_scratch(Arena(scratch), V, n, fold.height)
    n == 1 && return fold_column!(stack, fold.source, A)
    load_rows!(triangle_of(fold, 1), fold.source, 1)
    for chunk in 1:chunk_count(fold)
        factor_chunk!(A, τ, fold, chunk)
        @plain for j in 1:n, i in j+1:n
            A[i, j] = zero(V)
        end
        chunk < chunk_count(fold) && copy_leading!(triangle_of(fold, chunk + 1), A)
    end
    store_rows!(stack, leading(A, n, n), 1)
end

"From the stack's `vectors` to the block's, in `target`. `peaks` gets each one's largest square."
function unfold!(target::View, peaks::Span, vectors::View, fold::Fold{V}, scratch) where {V}
    n, count = fold.source.cols, target.cols
    (; A, C, τ) = fold_scratch(Arena(scratch), V, n, fold.height)
    load_rows!(leading(C, n, count), vectors, 1)
    fill!(peaks, 0)
    for chunk in chunk_count(fold):-1:0
        done = leading(C, n, count)
        if chunk > 0
            reflectors = factor_chunk!(A, τ, fold, chunk)
            done = trailing(leading(C, reflectors.rows, count), n + 1, 1)
            set_zero!(done)
            apply_reflectors!(leading(C, reflectors.rows, count), reflectors, τ)
        end
        store_rows!(target, done, chunk > 0 ? chunk_start(fold, chunk) : 1)
        for j in 1:count
            peaks[j] = larger(peaks[j], reduce_lanes(larger, largest_square(done, j)))
        end
    end
end

# A single column needs no reflector: its vector is a multiple of itself.

"The first rows from `first` on that fit into `A`, in its leading part."
function load_column!(A::Tile{V}, source::View, first::Int) where {V}
    A = leading(A, min(A.rows, cld(source.rows - first + 1, lane_count(V))), 1)
    load_rows!(A, source, first)
    return A
end

function fold_column!(stack::View, source::View, A::Tile{V}) where {V}
    squares = zero(real(V))
    for first in 1:A.rows*lane_count(V):source.rows
        squares += column_abs2(load_column!(A, source, first), 1)
    end
    A[1, 1] = embed(V, sqrt(squares))
    store_rows!(stack, leading(A, 1, 1), 1)
end

"`target = factor * source`. Return the largest square of that."
function scale_column!(target::View, source::View, factor, A::Tile{V}) where {V}
    peak = zero(real(V))
    for first in 1:A.rows*lane_count(V):source.rows
        rows = load_column!(A, source, first)
        scale_column!(rows, 1, splat(V, factor))
        store_rows!(target, rows, first)
        peak = larger(peak, largest_square(rows, 1))
    end
    return reduce_lanes(larger, peak)
end
