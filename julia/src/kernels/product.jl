# In: two of the caller's matrices. Out: their product, stored in or added to a third.
#
# BLAS first copies its factors into a layout of its own, which takes longer than a small product.
# This works in place. It cuts B into bands that stay in L1, and lets the rows of A pass each band.

"Most bands have about so many rows, up to half as many again. More displace each other in L1."
const DEPTH = 72

"The bytes of a band: half of L1, unless one tile's width takes more."
const BAND_BYTES = 16 << 10

"Room for the copy of a band."
const BAND_SCRATCH_BYTES = max(BAND_BYTES, DEPTH * WIDEST * REGISTER_BYTES) * 3 ÷ 2

"So many bytes of A pass all bands, and stay in L2 meanwhile."
const PIECE_BYTES = 144 << 10

"A product with no more bytes in B is neither cut, nor does it look ahead."
const TINY_BYTES = 2048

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

"No side may be zero. `scratch` has `BAND_SCRATCH_BYTES`."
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
    in_pieces(C, A, B, form, band_depth(T, A, B)) do C, A, B, form
        multiply_in_bands!(C, A, B, form, scratch)
    end
end

"Call `f(C, A, B, form)` on pieces of the product, whose inner sides are about `wanted`."
@inline function in_pieces(f::F, C::View, A::View, B::View, form::ProductForm{T},
    wanted::Int) where {F,T}
    depth = even_piece(A.cols, wanted, 1)
    most = PIECE_BYTES ÷ (min(depth, 3DEPTH ÷ 2) * sizeof(T))
    height, top = even_piece(C.rows, most, tile_rows(T, WIDEST)), 0
    while top < C.rows
        rows, done = top+1:min(top + height, C.rows), 0
        while done < A.cols
            inner = done+1:min(done + depth, A.cols)
            f(window(C, rows, 1:C.cols), window(A, rows, inner), window(B, inner, 1:B.cols),
                done == 0 ? form : adding(form))
            done += depth
        end
        top += height
    end
end

"How many rows the bands of `B` should have."
@inline function band_depth(::Type{T}, A::View, B::View) where {T}
    is_scattered(B.row_stride, B.rows) && is_streamed(B.row_stride, A.rows) &&
        return streams(B.row_stride)
    is_scattered(A.col_stride, A.cols) && is_streamed(A.col_stride, B.cols) &&
        return streams(A.col_stride)
    A.cols <= DEPTH && return DEPTH
    # Where k runs along memory, long runs are worth a narrow band.
    fitting(cols) = max(DEPTH, BAND_BYTES ÷ aligned(cols * sizeof(T), REGISTER_BYTES))
    is_mostly_copying = !has_rows(T, B) && A.rows <= B.cols
    is_mostly_copying && return fitting(min(B.cols, WIDEST * per_register(T)))
    return has_rows(T, A) ? fitting(B.cols) : DEPTH
end

"The length of equal pieces of `count` that is nearest to `wanted`, as a multiple of `unit`."
@inline even_piece(count::Int, wanted::Int, unit::Int) = 2count < 3wanted ? count :
    aligned(cld(count, (2count + wanted) ÷ 2wanted), unit)

"For a B with no more rows than a band."
@noinline function multiply_in_bands!(C::View, A::View, B::View, form::ProductForm{T},
    scratch::Ptr{UInt8}) where {T}
    uses, tile_cols = cld(C.rows, tile_rows(T, WIDEST)), WIDEST * per_register(T)
    most = max(BAND_BYTES ÷ (B.rows * WIDEST * REGISTER_BYTES), 1) * tile_cols
    width = has_rows(T, C) ? most : 1
    copies = is_worth_copying(B, uses, B.cols > width)
    ahead, done = lookahead(T, A, B, uses * cld(C.cols, tile_cols)), 0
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
