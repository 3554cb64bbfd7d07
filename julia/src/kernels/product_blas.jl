# The product of two of the caller's matrices by BLAS, where that can read their layouts.

"As `multiply!`, on one thread. Return false, and do nothing, if BLAS cannot read these layouts."
function multiply_by_blas!(C::View, A::View, B::View, form::ProductForm{T}) where {T}
    if C.cols > 1 && (C.rows == 1 || blas_form(T, C, false)[1] != 'N')
        C, A, B, form = transposed_product(C, A, B, form)
    end
    C.cols == 1 && C.rows == 1 && multiply_by_dot!(C, A, B, form) && return true
    C.cols == 1 && multiply_by_gemv!(C, A, B, form) && return true
    (; factor, conjugates_A, conjugates_B, adds) = form
    (a, lda), (b, ldb), (c, ldc) =
        blas_form(T, A, conjugates_A), blas_form(T, B, conjugates_B), blas_form(T, C, false)
    a != ' ' && b != ' ' && c == 'N' || return false
    adds || clear_columns!(T, C)    # which some of OpenBLAS's builds are slow to do
    gemm(T, a, b, C.rows, C.cols, A.cols, factor, A.data, lda, B.data, ldb, one(T), C.data, ldc)
    return true
end

function clear_columns!(::Type{T}, C::View) where {T}
    clear!(start, bytes) = ccall(:memset, Ptr{Cvoid}, (Ptr{Cvoid}, Cint, Csize_t), start, 0, bytes)
    bytes = C.rows * sizeof(T)
    C.col_stride == bytes ? clear!(C.data, bytes * C.cols) :
        foreach(j -> clear!(address(T, C, 1, j), bytes), 1:C.cols)
    return nothing
end

function multiply_by_gemv!(y::View, A::View, x::View, form::ProductForm{T}) where {T}
    (a, lda), x_step, y_step = blas_form(T, A, form.conjugates_A), blas_step(T, x), blas_step(T, y)
    a != ' ' && x_step > 0 && y_step > 0 && !(T <: Complex && form.conjugates_B) || return false
    m, n = a == 'N' ? size(A) : reverse(size(A))
    gemv(T, a, m, n, form.factor, A.data, lda, x.data, x_step, T(form.adds), y.data, y_step)
    return true
end

function multiply_by_dot!(C::View, x::View, y::View, form::ProductForm{T}) where {T}
    x_step, y_step = blas_step(T, transpose(x)), blas_step(T, y)
    x_step > 0 && y_step > 0 || return false
    # conj(y) enters as the conjugate of the product with conj(x).
    sum = T <: Complex && form.conjugates_A != form.conjugates_B ?
        blas_dot(T, Val(true), y.rows, x.data, x_step, y.data, y_step) :
        blas_dot(T, Val(false), y.rows, x.data, x_step, y.data, y_step)
    term, target = Weight(form.factor, form.conjugates_B)(sum), address(T, C, 1)
    unsafe_store!(target, form.adds ? term + unsafe_load(target) : term)
    return true
end

"BLAS's letter for `X` and its leading dimension, or a blank."
function blas_form(::Type{T}, X::View, conjugates::Bool) where {T}
    conjugates &= T <: Complex
    !conjugates && blas_stride(T, X) > 0 && return 'N', blas_stride(T, X)
    stride = blas_stride(T, transpose(X))
    return stride == 0 ? ' ' : conjugates ? 'C' : 'T', stride
end

"The leading dimension of `X` as a column-major matrix, or 0. A side of 1 may have any stride."
function blas_stride(::Type{T}, X::View) where {T}
    bytes = X.cols == 1 ? X.rows * sizeof(T) : X.col_stride
    has_columns = has_rows(T, transpose(X)) && bytes >= X.rows * sizeof(T)
    return has_columns && (UInt(X.data) | bytes) % sizeof(T) == 0 ? bytes ÷ sizeof(T) : 0
end

"The increment of the column `x`, or 0."
blas_step(::Type{T}, x::View) where {T} = blas_stride(T, transpose(x))
