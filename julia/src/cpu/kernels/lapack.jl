# Solvers on LAPACK's drivers, for one block at a time. lanes.jl states the conventions.

@inline function gesdd_scratch(arena::Arena, ::Type{T}, m::Int, n::Int, vectors::Bool) where {T}
    square = vectors ? n * n : 0
    work = (T <: Real ? 4square : square) + 10n + blocking_work(m, n)
    rwork = T <: Real ? 0 : 7n + (vectors ? max(5square, 2m * n + 2square) : 0)
    return (work=carve(arena, T, work), rwork=carve(arena, real(T), rwork),
        iwork=carve(arena, BlasInt, 8n))
end

vector_job(U::Tile, n::Int) = U.cols == 0 ? 'N' : U.cols == n ? 'S' : 'A'

function lapack_gesdd!(A::Tile{T}, values::Span, U::Tile{T}, W::Tile{T}, scratch) where {T}
    m, n = size(A)
    (; work, rwork, iwork) = gesdd_scratch(Arena(scratch), T, m, n, U.cols > 0)
    info = lapack(Val(:gesdd), T, vector_job(U, n), m, n, A, leading_dimension(A), values,
        U, leading_dimension(U), W, leading_dimension(W), work, length(work),
        if_complex(T, rwork), iwork)
    transpose_in_place!(W)
    return info == 0 && all_finite(values, U, W)
end

# gesdd's workspace is ample for gesvd, so either can stand in when the other fails.
function lapack_gesvd!(A::Tile{T}, values::Span, U::Tile{T}, W::Tile{T}, scratch) where {T}
    m, n = size(A)
    (; work, rwork) = gesdd_scratch(Arena(scratch), T, m, n, U.cols > 0)
    job = vector_job(U, n)
    info = lapack(Val(:gesvd), T, job, job, m, n, A, leading_dimension(A), values,
        U, leading_dimension(U), W, leading_dimension(W), work, length(work), if_complex(T, rwork))
    transpose_in_place!(W)
    return info == 0 && all_finite(values, U, W)
end

@inline function syevd_scratch(arena::Arena, ::Type{T}, n::Int, vectors::Bool) where {T}
    square = vectors ? n * n : 0
    work = (T <: Real ? 2square : square) + 6n + blocking_work(n, 0)
    return (work=carve(arena, T, work),
        rwork=carve(arena, real(T), T <: Real ? 0 : 2square + 5n + 1),
        iwork=carve(arena, BlasInt, 5n + 3))
end

"Divide and conquer, or else QR iteration."
function lapack_eigh!(A::Tile{T}, values::Span, U::Tile{T}, scratch, divide::Bool) where {T}
    n, vectors = A.cols, U.cols > 0
    (; work, rwork, iwork) = syevd_scratch(Arena(scratch), T, n, vectors)
    X = vectors ? copy_leading!(U, A) : A
    common = (vectors ? 'V' : 'N', 'L', n, X, leading_dimension(X), values, work, length(work),
        if_complex(T, rwork))
    info = divide ?
        lapack(Val(:syevd), Val(:heevd), T, common..., if_complex(T, length(rwork)), iwork,
            length(iwork)) :
        lapack(Val(:syev), Val(:heev), T, common...)
    return info == 0 && all_finite(values, U)
end

@inline geqrf_scratch(arena::Arena, ::Type{T}, m::Int, n::Int) where {T} =
    (τ=carve(arena, T, min(m, n)), work=carve(arena, T, blocking_work(0, n)))

function lapack_qr!(A::Tile{T}, Q::Tile{T}, scratch) where {T}
    (m, n), k = size(A), Q.cols
    (; τ, work) = geqrf_scratch(Arena(scratch), T, m, n)
    lapack(Val(:geqrf), T, m, n, A, leading_dimension(A), τ, work, length(work))
    copy_leading!(Q, A)
    lapack(Val(:orgqr), Val(:ungqr), T, m, k, k, Q, leading_dimension(Q), τ, work, length(work))
    return nothing
end

function copy_leading!(target::Tile, source::Tile)
    for j in 1:target.cols
        unsafe_copyto!(pointer(target, 1, j), pointer(source, 1, j), target.rows)
    end
    return target
end

function transpose_in_place!(X::Tile)
    for j in 1:X.cols, i in 1:j-1
        X[i, j], X[j, i] = X[j, i], X[i, j]
    end
end

# gesdd has been seen to report success and return NaN.
function all_finite(span::Span)
    finite = true
    @simd for i in eachindex(span)
        finite &= isfinite(span[i])
    end
    return finite
end

all_finite(X::Tile) = all(j -> all_finite(column(X, j)), 1:X.cols)
all_finite(first, rest...) = all_finite(first) && all_finite(rest...)
