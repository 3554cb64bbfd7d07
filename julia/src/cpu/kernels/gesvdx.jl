# The SVD in two steps: all values, then only the leading vectors.
#
# LAPACK's own gesvdx is not used. On rank-deficient blocks it returns wrong vectors, or too few,
# with info = 0. Here vectors from inverse iteration are orthonormalized and their residuals
# checked on every call; if they fail, or many are wanted, divide and conquer takes over.

"A = Q B Pᴴ: what must last from the first step to the second."
@inline function reduction_layout(arena::Arena, ::Type{T}, m::Int, n::Int) where {T}
    R = real(T)
    return (A=carve(arena, T, m, n), d=carve(arena, R, n), e=carve(arena, R, n),
        values=carve(arena, R, n), τq=carve(arena, T, n), τp=carve(arena, T, n))
end

@inline function gesvdx_scratch(arena::Arena, ::Type{T}, m::Int, n::Int, vectors::Bool) where {T}
    R, width = real(T), vectors ? n : 0
    return (work=carve(arena, T, blocking_work(m, n)), rwork=carve(arena, R, 3width * n + 10n),
        iwork=carve(arena, BlasInt, 8n), d=carve(arena, R, 2n), e=carve(arena, R, 2n),
        real_U=carve(arena, R, n, width), real_W=carve(arena, R, n, width))
end

"Reduce `reduction.A`, and leave its values, descending, in `reduction.values`."
function reduce_to_values!(reduction, scratch)
    (; A, d, e, values, τq, τp) = reduction
    T, (m, n) = eltype(τq), size(A)
    buffers = gesvdx_scratch(Arena(scratch), T, m, n, false)
    lapack(Val(:gebrd), T, m, n, A, leading_dimension(A), d, e, τq, τp, buffers.work, length(buffers.work))
    unsafe_copyto!(values.data, d.data, n)
    unsafe_copyto!(buffers.e.data, e.data, n - 1)
    info = lapack(Val(:lasq1), real(T), n, values, buffers.e, buffers.rwork)
    return info == 0 && all_finite(values)
end

"Fill `U` and `W` with as many leading vectors as `W` has columns."
function leading_vectors!(reduction, U::Tile{T}, W::Tile{T}, scratch) where {T}
    (; A, τq, τp) = reduction
    (m, n), rank = size(A), W.cols
    buffers = gesvdx_scratch(Arena(scratch), T, m, n, true)
    (; work, real_U, real_W) = buffers
    few = INVERSE_ITERATION_SHARE * rank <= n
    few && inverse_iteration!(reduction, rank, buffers) || divide_and_conquer!(reduction, buffers) ||
        return false
    set_extended!(U, leading(real_U, n, rank))
    set_extended!(W, leading(real_W, n, rank))
    lapack(Val(:ormbr), Val(:unmbr), T, 'Q', 'L', 'N', m, U.cols, n, A, leading_dimension(A), τq,
        U, leading_dimension(U), work, length(work))
    lapack(Val(:ormbr), Val(:unmbr), T, 'P', 'L', 'N', n, rank, m, A, leading_dimension(A), τp,
        W, leading_dimension(W), work, length(work))
    for j in 1:rank, i in 1:n
        W[i, j] = conj(W[i, j])
    end
    return true
end

# Inverse iteration pays while at most one vector in this many is wanted.
const INVERSE_ITERATION_SHARE = 3

function divide_and_conquer!(reduction, buffers)
    (; d, e, real_U, real_W, rwork, iwork) = buffers
    n = real_U.rows
    unsafe_copyto!(d.data, reduction.d.data, n)
    unsafe_copyto!(e.data, reduction.e.data, n - 1)
    info = lapack(Val(:bdsdc), eltype(d), 'U', 'I', n, d, e, real_U, leading_dimension(real_U),
        real_W, leading_dimension(real_W), C_NULL, C_NULL, rwork, iwork)
    transpose_in_place!(real_W)
    return info == 0 && all_finite(real_U, real_W)
end

"""
The tridiagonal matrix with a zero diagonal and (d₁, e₁, d₂, …) beside it has the eigenvalues ±s,
and for +s an eigenvector that interleaves w and u. Return whether the vectors pass the check.
"""
function inverse_iteration!(reduction, rank::Int, buffers)
    (; d, e, real_U, real_W, rwork, iwork) = buffers
    R, n, values = eltype(d), real_U.rows, reduction.values
    values[rank] > eps(R) * values[1] || return false
    fill!(d, zero(R))
    for i in 1:n
        e[2i-1], e[2i] = reduction.d[i], i < n ? reduction.e[i] : zero(R)
    end
    shifts, work = slice(rwork, 1:rank), slice(rwork, n+1:11n)
    Z = Tile{R}(pointer(rwork, 11n + 1), 2n, rank, sizeof(R), 2n * sizeof(R))
    blocks, splits, failed = slice(iwork, 1:rank), slice(iwork, n+1:3n), slice(iwork, 3n+1:4n)
    fill!(blocks, 1)
    splits[1] = 2n
    for j in 1:rank
        shifts[j] = values[rank+1-j]
    end
    info = lapack(Val(:stein), R, 2n, d, e, rank, shifts, blocks, splits, Z, 2n, work,
        slice(iwork, 4n+1:6n), failed)
    info == 0 || return false
    for j in 1:rank
        for i in 1:n
            real_W[i, j], real_U[i, j] = Z[2i-1, rank+1-j], Z[2i, rank+1-j]
        end
        # Small values mix with their negatives, which leaves u and w each short of orthonormal.
        left = min(orthonormalize_column!(real_U, j, j), orthonormalize_column!(real_W, j, j))
        left > 0.1 && triplet_residual(reduction, real_U, real_W, j) <= 8eps(R) * values[1] ||
            return false
    end
    return true
end

"The 2-norm of B w - s u and Bᵀ u - s w together."
function triplet_residual(reduction, U::Tile{R}, W::Tile{R}, j::Int) where {R}
    (; d, e) = reduction
    n, s, squares = U.rows, reduction.values[j], zero(R)
    for i in 1:n
        squares += (d[i] * W[i, j] + (i < n ? e[i] * W[i+1, j] : zero(R)) - s * U[i, j])^2
        squares += (d[i] * U[i, j] + (i > 1 ? e[i-1] * U[i-1, j] : zero(R)) - s * W[i, j])^2
    end
    return sqrt(squares)
end
