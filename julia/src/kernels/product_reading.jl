# How a product's factors reach the caches: as a few streams that the processor follows by itself,
# fetched ahead by the tiles, or copied.

"L2 has room for so many bytes that are needed later."
const LOOKAHEAD_BYTES = 192 << 10

"Whether lines that lie `stride` bytes apart all fall into one or two of L1's sets."
@inline shares_sets(stride::Int) = stride % 2048 == 0

"Whether so many `lines` of a factor displace each other, or are too far apart to be fetched ahead."
@inline is_scattered(stride::Int, lines::Int) = lines > streams(stride) &&
    (shares_sets(stride) || min(lines, DEPTH) * stride > LOOKAHEAD_BYTES)

"So many scattered lines the processor can follow side by side."
@inline streams(stride::Int) = shares_sets(stride) ? 8 : 16

"Whether scattered lines are best read a few at a time, if each entry has so many `uses`."
@inline is_streamed(stride::Int, uses::Int) = uses <= (shares_sets(stride) ? 12 : 32)

@inline is_slow_in_place(stride::Int, lines::Int, uses::Int) =
    is_scattered(stride, lines) && !is_streamed(stride, uses)

"""
Tiles hide from the processor what comes next. That is the memory after a factor: its further lines,
or in a flat array the next block. So many `tiles` ask for as much as the factor has, at an even
pace. They do so for B, unless A is much larger or B is not compact.
"""
@inline function lookahead(::Type{T}, A::View, B::View, tiles::Int) where {T}
    A_bytes, B_bytes = compact_bytes(T, A), compact_bytes(T, B)
    X, bytes = A_bytes > 4B_bytes ? (A, A_bytes) : (B, B_bytes)
    return Lookahead(X.data + bytes, min(cld(bytes, tiles * B.rows), ALIGNMENT))
end

"The bytes that `X` spans, if it nearly fills them and L2 has room for as many again. Else 0."
@inline function compact_bytes(::Type{T}, X::View) where {T}
    X = has_rows(T, X) ? X : transpose(X)
    is_compact = 0 <= X.row_stride - X.cols * sizeof(T) <= 2ALIGNMENT
    return is_compact && X.rows * X.row_stride <= LOOKAHEAD_BYTES ? X.rows * X.row_stride : 0
end

"""
Whether so many `uses`, by a row of tiles each, pay for copying the bands of `B`. The fewer of L1's
sets its rows fall into, the sooner. Other rows gain only if they are cut, which wastes cache lines.
"""
@inline function is_worth_copying(B::View, uses::Int, are_rows_cut::Bool)
    is_crowded = B.rows > 8 && B.row_stride % 512 == 0
    is_crowded && return uses >= (shares_sets(B.row_stride) ? 4 : 8)
    return are_rows_cut && uses >= 48
end

"A copy of the band `X` in `scratch`, with contiguous rows."
@noinline function by_rows(::Type{T}, X::View, scratch::Ptr{UInt8}) where {T}
    copy = View(scratch, X.rows, X.cols, aligned(X.cols * sizeof(T), REGISTER_BYTES), sizeof(T))
    # Entries move as mere bits, in lanes of their size. The last registers overlap earlier ones.
    V, count = register_for(sizeof(T) == 4 ? Float32 : Float64), per_register(T)
    if X.cols >= count && X.col_stride == sizeof(T)
        @plain for i in 1:X.rows, register in 0:cld(X.cols, count)-1
            j = min(register * count, X.cols - count) + 1
            unsafe_store!(address(V, copy, i, j), unsafe_load(address(V, X, i, j)))
        end
    elseif sizeof(T) <= 8 && X.cols >= count && X.rows >= 4 && X.row_stride == sizeof(T)
        @plain for register in 0:cld(X.cols, count)-1, quartet in 0:cld(X.rows, 4)-1
            i, j = min(4quartet, X.rows - 4) + 1, min(register * count, X.cols - count) + 1
            rows = load_runs(l -> address(UInt8, X, i, j + l - 1), V, Val(4))
            @nexprs 4 r -> unsafe_store!(address(V, copy, i + r - 1, j), rows[r])
        end
    else
        @plain for j in 1:X.cols, i in 1:X.rows
            unsafe_store!(address(T, copy, i, j), unsafe_load(address(T, X, i, j)))
        end
    end
    return copy
end
