# Solvers on LAPACK's drivers, for one block at a time. lanes.jl states the conventions.

@inline function lapack_svd_scratch(arena::Arena, ::Type{T}, m, n, vectors, divide) where {T}
    square = vectors ? n * n : 0
    work = (T <: Real && divide ? 4square : square) + 10n + blocking_work(m, n)
    rwork = T <: Real ? 0 : 7n + (vectors && divide ? max(5square, 2m * n + 2square) : 0)
    return (work=carve(arena, T, work), rwork=carve(arena, real(T), rwork),
        iwork=carve(arena, BlasInt, 8n))
end

"Divide and conquer, or else QR iteration."
function lapack_svd!(A::Tile{T}, values::Span, U::Tile{T}, W::Tile{T}, scratch, divide) where {T}
    (m, n), job = size(A), U.cols == 0 ? 'N' : U.cols == A.cols ? 'S' : 'A'
    (; work, rwork, iwork) = lapack_svd_scratch(Arena(scratch), T, m, n, U.cols > 0, divide)
    given = (job, m, n, A, leading_dimension(A), values, U, leading_dimension(U), W,
        leading_dimension(W), work, length(work), if_complex(T, rwork))
    info = divide ? lapack(Val(:gesdd), T, given..., iwork) : lapack(Val(:gesvd), T, job, given...)
    for j in 1:W.cols, i in 1:j-1
        W[i, j], W[j, i] = W[j, i], W[i, j]
    end
    # Divide and conquer resolves nothing below ε‖A‖, and makes equal values of it.
    noise = divide && U.cols > 0 && n > UNDIVIDED_SIDE ? eps(real(T)) * values[1] : zero(real(T))
    foreach(j -> values[j] < noise && (values[j] = 0), eachindex(values))
    return info == 0 && all_finite(values, U, W) && (!divide || stays_orthonormal(work, U, W))
end

@inline function syevd_scratch(arena::Arena, ::Type{T}, n::Int, vectors::Bool) where {T}
    square = vectors ? n * n : 0
    work = (T <: Real ? 2square : square) + 6n + blocking_work(n, n)
    return (work=carve(arena, T, work),
        rwork=carve(arena, real(T), (T <: Real ? 0 : 2square) + 5n + 1),
        iwork=carve(arena, BlasInt, 5n + 3), τ=carve(arena, T, n), wide=carve(arena, Float64, n),
        tridiagonal=eigenvalue_scratch(arena, n))
end

"Divide and conquer, or else QR iteration."
function lapack_eigh!(A::Tile{T}, values::Span, U::Tile{T}, scratch, divide::Bool) where {T}
    U.cols > 0 || return lapack_eigenvalues!(A, values, scratch)
    shifted_eigh!(A, values, U, scratch, divide, zero(real(T))) && return true
    # Underflow can stall steqr. A shift that outweighs all small entries prevents that.
    norm = sqrt(sum(j -> column_abs2(A, j), 1:A.cols))
    return shifted_eigh!(A, values, U, scratch, divide, 2norm)
end

function shifted_eigh!(A::Tile{T}, values::Span, U::Tile{T}, scratch, divide::Bool, shift) where {T}
    n, headroom = A.cols, real(T)(STEQR_HEADROOM)
    (; work, rwork, iwork) = syevd_scratch(Arena(scratch), T, n, true)
    copy_leading!(U, A)
    foreach(j -> (U[j, j] += shift; scale_column!(U, j, headroom)), 1:n)
    common = ('V', 'L', n, U, leading_dimension(U), values, work, length(work),
        if_complex(T, rwork))
    info = divide ?
        lapack(Val(:syevd), Val(:heevd), T, common..., if_complex(T, length(rwork)), iwork,
            length(iwork)) :
        lapack(Val(:syev), Val(:heev), T, common...)
    foreach(j -> values[j] = values[j] / headroom - shift, 1:n)
    return info == 0 && all_finite(values, U) && (!divide || stays_orthonormal(work, U))
end

"The steps that either driver takes without vectors, with the check of tridiagonal.jl."
function lapack_eigenvalues!(A::Tile{T}, values::Span, scratch) where {T}
    n = A.cols
    (; work, rwork, τ, wide, tridiagonal) = syevd_scratch(Arena(scratch), T, n, false)
    lapack(Val(:sytrd), Val(:hetrd), T, 'L', n, A, leading_dimension(A), values, rwork, τ, work,
        length(work))
    foreach(j -> (tridiagonal.d[j] = values[j]; tridiagonal.e[j] = j < n ? rwork[j] : 0), 1:n)
    found = tridiagonal_eigenvalues!(wide, tridiagonal)
    foreach(j -> values[j] = wide[j], 1:n)
    return found
end

@inline geqrf_scratch(arena::Arena, ::Type{T}, m::Int, n::Int, basis::Int) where {T} =
    (τ=carve(arena, T, min(m, n)), work=carve(arena, T, blocking_work(min(m, n), max(n, basis))))

function lapack_qr!(A::Tile{T}, Q::Tile{T}, scratch) where {T}
    (m, n), k = size(A), min(size(A)...)
    (; τ, work) = geqrf_scratch(Arena(scratch), T, m, n, Q.cols)
    lapack(Val(:geqrf), T, m, n, A, leading_dimension(A), τ, work, length(work))
    copy_leading!(leading(Q, m, k), A)
    lapack(Val(:orgqr), Val(:ungqr), T, m, Q.cols, k, Q, leading_dimension(Q), τ, work,
        length(work))
    return nothing
end

copy_leading!(target::Tile, source::Tile) = foreach(1:target.cols) do j
    unsafe_copyto!(pointer(target, 1, j), pointer(source, 1, j), target.rows)
end

"Up to this side LAPACK's divide and conquer does not divide, and is QR iteration."
const UNDIVIDED_SIDE = 25

"In ε per row. The accuracy contract allows 50."
const ORTHOGONALITY_LIMIT = 12

"Fibonacci hashing, to magnitudes from 1/2 to 1 of either sign."
irregular(j::Int) = (u = (j * 0x9e3779b97f4a7c15) % Int / 2.0^64; u + copysign(0.5, u))

"""
On tight clusters, divide and conquer can report success with vectors that are far from orthogonal.
This holds XᴴX x against x for one fixed, irregular x. That misses a defect only if x happens to lie
in its null space, and costs two passes over `X`. `y` is scratch for a column.
"""
function stays_orthonormal(y::Span{T}, X::Tile{T}) where {T}
    X.cols <= UNDIVIDED_SIDE && return true
    fill!(slice(y, 1:X.rows), zero(T))
    foreach(j -> add_multiple!(y, column(X, j), real(T)(irregular(j))), 1:X.cols)
    defect = sum(j -> Float64(abs2(inner(column(X, j), y) - real(T)(irregular(j)))), 1:X.cols)
    return sqrt(defect) <= ORTHOGONALITY_LIMIT * X.rows * eps(real(T))
end

stays_orthonormal(y::Span, U::Tile, W::Tile) = stays_orthonormal(y, U) && stays_orthonormal(y, W)

# gesdd has also been seen to report success and return NaN.
function all_finite(span::Span)
    finite = true
    @simd for i in eachindex(span)
        finite &= isfinite(span[i])
    end
    return finite
end

all_finite(X::Tile) = all(j -> all_finite(column(X, j)), 1:X.cols)
all_finite(first, rest...) = all_finite(first) && all_finite(rest...)
