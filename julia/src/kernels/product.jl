# In: two of the caller's matrices. Out: their product, stored in or added to a third.
#
# BLAS first copies its factors into a layout of its own, which takes longer than a small product.
# This works in place. It cuts B into bands that stay in L1, and lets the rows of A pass each band.

"A band has about so many rows, up to half as many again. More would displace each other in L1."
const DEPTH = 72

"The bytes of a band: half of L1, unless one tile's width takes more."
const BAND_BYTES = 16 << 10

const PRODUCT_SCRATCH_BYTES = max(BAND_BYTES, 3DEPTH ÷ 2 * WIDEST * REGISTER_BYTES)

"So many bytes of each column of A pass all bands, and stay in L2 meanwhile."
const COLUMN_BYTES = 2048

"A product with no more bytes in B is neither cut, nor does it look ahead."
const TINY_BYTES = 2048

"L2 has room for so many bytes of B that are needed later."
const LOOKAHEAD_BYTES = 192 << 10

"Rows that lie a multiple of this apart share an eighth of L1's sets, or fewer."
const CROWDING_STRIDE = 512

"A copy of a band pays from so many rows of tiles: if its rows are crowded, and in any case."
const CROWDED_USES, MANY_USES = 8, 48

adding(form::ProductForm) = ProductForm(form.factor, form.conjugates_A, form.conjugates_B, true)

"`X[rows, cols]`."
@inline window(X::View, rows::UnitRange{Int}, cols::UnitRange{Int}) = View(
    address(UInt8, X, first(rows), first(cols)), length(rows), length(cols), X.row_stride,
    X.col_stride)

@inline has_rows(::Type{T}, X::View) where {T} = X.col_stride == sizeof(T) || X.cols == 1

"The same product, as Cᵀ = Bᵀ Aᵀ."
@inline transposed_product(C::View, A::View, B::View, form::ProductForm) = (
    transpose(C), transpose(B), transpose(A),
    ProductForm(form.factor, form.conjugates_B, form.conjugates_A, form.adds))

"The product or its transpose, whichever has registers run along memory: in C, and then in B."
@inline function along_rows(C::View, A::View, B::View, form::ProductForm{T}) where {T}
    transposes = if C.cols == 1
        C.row_stride == A.row_stride == sizeof(T)
    elseif C.rows == 1
        !(has_rows(T, C) && has_rows(T, B))
    else
        abs(C.row_stride) < abs(C.col_stride)
    end
    return transposes ? transposed_product(C, A, B, form) : (C, A, B, form)
end

"No side may be zero. `scratch` has `PRODUCT_SCRATCH_BYTES`."
@inline multiply!(C::View, A::View, B::View, form::ProductForm, scratch) =
    multiply_along_rows!(along_rows(C, A, B, form)..., scratch)

"The same, for what `along_rows` gives."
@inline function multiply_along_rows!(C::View, A::View, B::View, form::ProductForm{T},
    scratch) where {T}
    is_tiny = B.rows * B.cols * sizeof(T) <= TINY_BYTES && has_rows(T, B) && has_rows(T, C)
    is_tiny ? multiply_band!(C, A, B, form, Lookahead(B.data, 0)) :
        multiply_in_pieces!(C, A, B, form, scratch)
    return nothing
end

@noinline function multiply_in_pieces!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}) where {T}
    height = even_piece(C.rows, COLUMN_BYTES ÷ sizeof(T), tile_rows(T, WIDEST))
    depth = even_piece(A.cols, DEPTH, 1)
    for top in 0:cld(C.rows, height)-1, level in 0:cld(A.cols, depth)-1
        rows = top*height+1:min((top + 1) * height, C.rows)
        inner = level*depth+1:min((level + 1) * depth, A.cols)
        multiply_in_bands!(window(C, rows, 1:C.cols), window(A, rows, inner),
            window(B, inner, 1:B.cols), level == 0 ? form : adding(form), scratch)
    end
end

"The length of equal pieces of `count` that is nearest to `wanted`, as a multiple of `unit`."
@inline function even_piece(count::Int, wanted::Int, unit::Int)
    pieces = (count + wanted ÷ 2) ÷ wanted
    return pieces <= 1 ? count : aligned(cld(count, pieces), unit)
end

"For a B with no more rows than a band."
@inline function multiply_in_bands!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}) where {T}
    uses, tile_cols = cld(C.rows, tile_rows(T, WIDEST)), WIDEST * per_register(T)
    most = max(BAND_BYTES ÷ (B.rows * WIDEST * REGISTER_BYTES), 1) * tile_cols
    width = has_rows(T, C) ? most : 1
    is_crowded = B.row_stride % CROWDING_STRIDE == 0 && B.rows > TALLEST
    copies = B.cols > width && uses >= MANY_USES || is_crowded && uses >= CROWDED_USES
    ahead, done = lookahead(T, B, uses * cld(C.cols, tile_cols)), 0
    while done < C.cols
        # The last band gets more than one register, since a single one is slow.
        left = C.cols - done
        leaves_one = width > 1 && width < left <= width + per_register(T)
        cols = done+1:done+(leaves_one ? width - per_register(T) : min(width, left))
        band = window(B, 1:B.rows, cols)
        (copies || !has_rows(T, band)) && (band = by_rows(T, band, scratch))
        ahead = multiply_band!(window(C, 1:C.rows, cols), A, band, form, ahead)
        done = last(cols)
    end
end

"""
Bands hide from the processor what comes next. That is the memory after `B`: its further rows, or in
a flat array the next block. So many `tiles` ask for as much of it as `B` has, at an even pace.
"""
@inline function lookahead(::Type{T}, B::View, tiles::Int) where {T}
    bytes = B.rows * B.row_stride
    is_compact = B.cols * sizeof(T) <= B.row_stride <= B.cols * sizeof(T) + 2ALIGNMENT
    is_compact && bytes <= LOOKAHEAD_BYTES || return Lookahead(B.data, 0)
    return Lookahead(B.data + bytes, min(cld(B.row_stride, tiles), ALIGNMENT))
end

"A copy of the band `X` in `scratch`, with contiguous rows."
@noinline function by_rows(::Type{T}, X::View, scratch::Ptr{UInt8}) where {T}
    copy = View(scratch, X.rows, X.cols, aligned(X.cols * sizeof(T), REGISTER_BYTES), sizeof(T))
    # An entry moves as one lane, whatever it means. The last registers overlap those before them.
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
