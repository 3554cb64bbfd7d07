# In: two of the caller's matrices. Out: their product, stored in or added to a third.
#
# BLAS first copies its factors into a layout of its own, which takes longer than a small product.
# This works in place. A few rows of C, a few registers wide, stay in registers while k passes: each
# step loads one row of B, and multiplies it by one entry of each row of A. Complex rows are read as
# real ones of twice the length, and meet the real and the imaginary parts of A in separate sums.

"So many rows of sums, of up to `WIDEST` registers each, leave a few registers for B and A."
const SUM_ROWS, WIDEST = REGISTER_BYTES == 64 ? 8 : 4, 3

"So many rows of B, at that width, stay in L1 while all of A passes."
const DEPTH = 128

const PRODUCT_SCRATCH_BYTES = DEPTH * WIDEST * REGISTER_BYTES

const NOWHERE = Ptr{UInt8}(0)

"C = factor * A * B, or C += that if it `adds`, with either factor conjugated."
struct ProductForm{T}
    factor::T
    conjugates_A::Bool
    conjugates_B::Bool
    adds::Bool
end

adding(form::ProductForm) = ProductForm(form.factor, form.conjugates_A, form.conjugates_B, true)

"`X[rows, cols]`."
@inline window(X::View, rows::UnitRange{Int}, cols::UnitRange{Int}) = View(
    address(UInt8, X, first(rows), first(cols)), length(rows), length(cols), X.row_stride,
    X.col_stride)

@inline has_rows(::Type{T}, X::View) where {T} = X.col_stride == sizeof(T) || X.cols == 1

"No side may be zero. `scratch` has `PRODUCT_SCRATCH_BYTES`."
@inline function multiply!(C::View, A::View, B::View, form::ProductForm{T}, scratch) where {T}
    if abs(C.row_stride) < abs(C.col_stride) && C.rows > 1
        C, A, B = transpose(C), transpose(B), transpose(A)
        form = ProductForm(form.factor, form.conjugates_B, form.conjugates_A, form.adds)
    end
    per_register = REGISTER_BYTES ÷ sizeof(T)
    is_small = A.cols <= DEPTH && C.cols <= WIDEST * per_register
    is_small && has_rows(T, B) && has_rows(T, C) ? multiply_columns!(C, A, B, form, NOWHERE) :
        multiply_in_pieces!(C, A, B, form, scratch)
end

function multiply_in_pieces!(C::View, A::View, B::View, form::ProductForm{T}, scratch) where {T}
    per_register = REGISTER_BYTES ÷ sizeof(T)
    # Strips of columns hide from the processor what comes next. In a flat array that is the block
    # after B, so the first rows of each strip ask for as much of it.
    ahead = B.row_stride == B.cols * sizeof(T) ? B.data + B.rows * B.row_stride : NOWHERE
    for start in 1:DEPTH:A.cols
        inner, first = start:min(start + DEPTH - 1, A.cols), 1
        while first <= C.cols
            # Four registers go as two and two: a single one would wait for its own sums.
            left = C.cols - first + 1
            registers = cld(left, per_register) == WIDEST + 1 ? 2 : WIDEST
            cols = first:first-1+(has_rows(T, C) ? min(left, registers * per_register) : 1)
            part = window(B, inner, cols)
            multiply_columns!(window(C, 1:C.rows, cols), window(A, 1:A.rows, inner),
                has_rows(T, part) ? part : by_rows(T, part, scratch),
                start == 1 ? form : adding(form), ahead)
            ahead == NOWHERE || (ahead += length(inner) * length(cols) * sizeof(T))
            first += length(cols)
        end
    end
end

"A copy of `X` in `scratch`, with contiguous rows."
function by_rows(::Type{T}, X::View, scratch::Ptr{UInt8}) where {T}
    copy = View(scratch, X.rows, X.cols, WIDEST * REGISTER_BYTES, sizeof(T))
    @plain for j in 1:X.cols, i in 1:X.rows
        unsafe_store!(address(T, copy, i, j), unsafe_load(address(T, X, i, j)))
    end
    return copy
end

"For a C that is at most `WIDEST` registers wide."
@inline function multiply_columns!(C::View, A::View, B::View, form::ProductForm{T},
    ahead) where {T}
    bytes = C.cols * sizeof(T)
    bytes <= REGISTER_BYTES && return multiply_columns!(Val(1), C, A, B, form, ahead)
    bytes <= 2REGISTER_BYTES && return multiply_columns!(Val(2), C, A, B, form, ahead)
    return multiply_columns!(Val(WIDEST), C, A, B, form, ahead)
end

@noinline function multiply_columns!(::Val{width}, C::View, A::View, B::View,
    form::ProductForm{T}, ahead) where {width,T}
    V, most, first = register_for(T), SUM_ROWS ÷ planes(T), 1
    mask = first_lanes(V, C.cols * planes(T) - (width - 1) * lane_count(V))
    while C.rows - first >= most ÷ 2
        multiply_rows!(V, Val(most), Val(width), C, A, B, first, mask, form, ahead)
        first, ahead = first + most, NOWHERE
    end
    if C.rows - first >= most ÷ 4
        multiply_rows!(V, Val(most ÷ 2), Val(width), C, A, B, first, mask, form, ahead)
    elseif most >= 4 && first <= C.rows
        multiply_rows!(V, Val(most ÷ 4), Val(width), C, A, B, first, mask, form, ahead)
    end
    return
end

"A row of `width` registers, the last of which has only the lanes in `mask`."
@inline load_row(::Type{V}, ::Val{width}, start, mask) where {V,width} = ntuple(Val(width)) do c
    @inline
    c < width ? unsafe_load(Ptr{V}(start), c) :
        masked_load(V, UInt(start) + (c - 1) * sizeof(V), mask)
end

@inline add_multiples(sums::Tuple, x::V, row::Tuple) where {V} =
    map((sum, y) -> (@inline; muladd(x, y, sum)), sums, row)

"""
Rows `first` and up of C. Those past its end repeat its last, and are not stored. The closures use
types only as parameters, since Julia 1.10 forgets what a captured variable's type is.
"""
@inline function multiply_rows!(::Type{V}, ::Val{rows}, ::Val{width}, C::View, A::View, B::View,
    first::Int, mask, form::ProductForm{T}, ahead) where {V,rows,width,T}
    parts = planes(T)
    starts = ntuple(Val(rows * parts)) do r
        @inline
        address(real(T), A, min(first + (r - 1) ÷ parts, A.rows)) +
            (r - 1) % parts * sizeof(real(T))
    end
    sums = ntuple(Returns(ntuple(Returns(zero(V)), Val(width))), Val(rows * parts))
    @plain for k in 0:A.cols-1
        if width > 1 && ahead != NOWHERE
            ntuple(c -> (@inline; prefetch(ahead + (k * width + c - 1) * sizeof(V))), Val(width))
        end
        sums = let sums = sums, row = load_row(V, Val(width), B.data + k * B.row_stride, mask)
            ntuple(Val(rows * parts)) do r
                @inline
                add_multiples(sums[r], V(unsafe_load(starts[r] + k * A.col_stride)), row)
            end
        end
    end
    # conj(B) enters as the conjugate of the product with conj(A).
    sign = form.conjugates_A == form.conjugates_B ? 1 : -1
    weight, times_i = Weight(form.factor, form.conjugates_B), by_parts(V, -sign, sign)
    let sums = sums
        ntuple(Val(rows)) do r
            @inline
            row = T <: Real ? sums[r] :
                map((x, y) -> (@inline; muladd(swap_parts(y), times_i, x)), sums[2r-1], sums[2r])
            first + r - 1 <= C.rows &&
                store_row!(address(UInt8, C, first + r - 1), row, mask, weight, form.adds)
            nothing
        end
    end
    return
end

@inline function store_row!(start::Ptr, row::NTuple{width,V}, mask, weight, adds) where {width,V}
    old = adds ? load_row(V, Val(width), start, mask) : ntuple(Returns(zero(V)), Val(width))
    ntuple(Val(width)) do c
        @inline
        x, target = weight(row[c]) + old[c], start + (c - 1) * sizeof(V)
        c < width ? unsafe_store!(Ptr{V}(target), x) : masked_store!(UInt(target), mask, x)
        nothing
    end
end

"The same by BLAS, on one thread. Return false, and do nothing, if it cannot read these layouts."
function multiply_by_blas!(C::View, A::View, B::View, form::ProductForm{T}) where {T}
    (; factor, conjugates_A, conjugates_B, adds) = form
    if blas_form(T, C, false)[1] != 'N'
        C, A, B, conjugates_A, conjugates_B =
            transpose(C), transpose(B), transpose(A), conjugates_B, conjugates_A
    end
    (a, lda), (b, ldb), (c, ldc) =
        blas_form(T, A, conjugates_A), blas_form(T, B, conjugates_B), blas_form(T, C, false)
    a != ' ' && b != ' ' && c == 'N' || return false
    gemm(T, a, b, C.rows, C.cols, A.cols, factor, A.data, lda, B.data, ldb, T(adds), C.data, ldc)
    return true
end

"BLAS's letter for `X` and its leading dimension, or a blank."
function blas_form(::Type{T}, X::View, conjugates::Bool) where {T}
    has_columns(Y) = Y.row_stride == sizeof(T) && Y.col_stride >= Y.rows * sizeof(T) &&
        (UInt(Y.data) | Y.col_stride) % sizeof(T) == 0
    conjugates &= T <: Complex
    has_columns(X) && !conjugates && return 'N', X.col_stride ÷ sizeof(T)
    return !has_columns(transpose(X)) ? ' ' : conjugates ? 'C' : 'T', X.row_stride ÷ sizeof(T)
end
