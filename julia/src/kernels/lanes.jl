# In: a tile with one small block per lane. Out: all their factors. A small block cannot fill a
# register by itself, but several run the same steps side by side: reduce by reflectors
# (householder.jl), iterate on the real reduced matrix (qr_iteration.jl), and transform back.
# Rotating real vectors and reflecting them afterwards halves the cost for complex blocks.
#
# All solvers share these conventions. `A` is destroyed, values come in any order, a factor
# without columns is not wanted, and the result is the mask of lanes that converged.
#
#     SVD:  A = U diag(values) Wᵀ, A tall       eigh:  A = U diag(values) Uᴴ       QR:  A = Q R

@inline function lanes_scratch(arena::Arena, ::Type{V}, n::Int, vectors::Bool) where {V}
    R, height = real(V), vectors ? n : 0
    return (e=carve(arena, R, n), τq=carve(arena, V, n), τp=carve(arena, V, n),
        real_U=carve(arena, R, height, n), real_W=carve(arena, R, height, n))
end

function lanes_svd!(A::Tile{V}, values::Span, U::Tile{V}, W::Tile{V}, scratch, limit::Int,
    noise, sides) where {V}
    n, vectors = A.cols, U.cols > 0
    (; e, τq, τp, real_U, real_W) = lanes_scratch(Arena(scratch), V, n, vectors)
    bidiagonalize!(A, values, e, τq, τp)
    set_identity!(real_U)
    set_identity!(real_W)
    converged = diagonalize_bidiagonal!(values, e, real_U, real_W, limit, noise, sides)
    if vectors
        set_extended!(U, real_U)
        apply_reflectors!(U, A, τq)
        set_extended!(W, real_W)
        apply_reflectors!(trailing(W, 2, 1), transpose(trailing(A, 1, 2)), slice(τp, 1:n-1))
    end
    return converged
end

function lanes_eigh!(A::Tile{V}, values::Span, U::Tile{V}, scratch, limit::Int, noise) where {V}
    n, vectors = A.cols, U.cols > 0
    (; e, τq, τp, real_U) = lanes_scratch(Arena(scratch), V, n, vectors)
    tridiagonalize!(A, values, e, τq, τp)
    set_identity!(real_U)
    converged = diagonalize_tridiagonal!(values, e, real_U, limit, noise)
    if vectors
        set_extended!(U, real_U)
        apply_reflectors!(trailing(U, 2, 1), trailing(A, 2, 1), slice(τq, 1:n-1))
    end
    return converged
end

"Leaves R in the upper triangle of `A`."
function lanes_qr!(A::Tile{V}, Q::Tile{V}, scratch) where {V}
    (; τq) = lanes_scratch(Arena(scratch), V, min(size(A)...), false)
    triangularize!(A, τq)
    set_identity!(Q)
    apply_reflectors!(Q, A, τq; from_identity=true)
end
