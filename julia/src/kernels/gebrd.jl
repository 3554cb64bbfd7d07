# In: a tall block. Out: its `Bidiagonal` and the reflectors that lead there. Beyond the cache,
# LAPACK's reduction beats a panel's, since half of its work is in products, which BLAS can thread.

"A = Q B Pᴴ, with the reflectors of Q and P in `A`."
struct BlockedReduction{T}
    A::Tile{T}
    τq::Span{T}
    τp::Span{T}
    B::Bidiagonal
end

@inline carve_blocked(arena::Arena, ::Type{T}, m::Int, n::Int) where {T} = BlockedReduction(
    carve(arena, T, m, n), carve(arena, T, n), carve(arena, T, n), carve_bidiagonal(arena, n))

@inline gebrd_scratch(arena::Arena, ::Type{T}, m::Int, n::Int) where {T} =
    (work=carve(arena, T, blocking_work(m, n)), d=carve(arena, real(T), n),
        e=carve(arena, real(T), n))

function lapack_gebrd!(reduction::BlockedReduction{T}, scratch::Ptr{UInt8}) where {T}
    (; A, τq, τp, B) = reduction
    m, n = size(A)
    (; work, d, e) = gebrd_scratch(Arena(scratch), T, m, n)
    lapack(Val(:gebrd), T, m, n, A, leading_dimension(A), d, e, τq, τp, work, length(work))
    foreach(j -> (B.d[j] = d[j]; B.e[j] = e[j]), 1:n)
    set_side!(B, n)
end

"`U = Q U` and `W = conj(P W)`."
function lapack_ormbr!(U::Tile{T}, W::Tile{T}, reduction::BlockedReduction{T}, scratch) where {T}
    (; A, τq, τp) = reduction
    m, n = size(A)
    (; work) = gebrd_scratch(Arena(scratch), T, m, n)
    for (factor, X, other, τ) in (('Q', U, n, τq), ('P', W, m, τp))
        lapack(Val(:ormbr), Val(:unmbr), T, factor, 'L', 'N', X.rows, X.cols, other,
            A, leading_dimension(A), τ, X, leading_dimension(X), work, length(work))
    end
    for j in 1:W.cols, i in 1:n
        W[i, j] = conj(W[i, j])
    end
end
