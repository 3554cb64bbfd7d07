# One block on LAPACK's geevx, which is geev with a choice of how to balance.
#
# Scaling rows against columns makes the eigenvalues of a badly scaled block accurate. But it can
# ruin the residuals of the vectors, and so can underflow. LAPACK does not notice, so they are
# checked. If they fail the block is only permuted, and last it is kept away from underflow.

"In ε ‖A‖₁ per row. The accuracy contract allows 50."
const RESIDUAL_LIMIT = 20

@inline function lapack_scratch(arena::Arena, ::Type{T}, n::Int, has_vectors::Bool) where {T}
    R, width = real(T), has_vectors ? n : 0
    return (A=carve(arena, T, n, n), X=carve(arena, T, n, width), AX=carve(arena, T, n, width),
        real_parts=carve(arena, R, n), imaginary_parts=carve(arena, R, n),
        window=carve(arena, BlasInt, 2), balance=carve(arena, R, n), unused=carve(arena, T, n),
        work=carve(arena, T, 4n + blocking_work(n, n)), more_work=carve(arena, Int, 2n))
end

"Fill `found` for the block `A`, and return its status."
function eig_by_lapack!(found::Eigenpairs{R}, ::Type{T}, A::View, scratch::Ptr{UInt8}) where {R,T}
    (; values, vectors), block = found, Tile(T, A)
    tiles = lapack_scratch(Arena(scratch), T, A.rows, vectors.cols > 0)
    largest, is_finite = survey(block)
    is_finite || return NONFINITE_INPUT
    # Scaling up is exact, and keeps the imaginary parts that mark a pair from underflowing.
    up, down = normalizing_scale(min(largest, one(R))), normalizing_scale(max(largest, one(R)))
    has_converged = try_as_given!(values, tiles, block, up, down, 'B') ||
        try_as_given!(values, tiles, block, up, down, 'P') ||
        try_shifted!(values, tiles, block, up, down)
    has_converged || return NOT_CONVERGED
    all_finite(values) || return OVERFLOW
    @plain for j in 1:vectors.cols, i in 1:vectors.rows
        vectors[i, j] = vector_entry(tiles.X, values, i, j)
    end
    map!(inv(up), values, values)
    return SUCCESS
end

"""
Find the eigenpairs of `up` of the `block`, and return whether they hold. `balancing` is 'P' to
permute, and 'B' to scale as well. `down` then brings the block to a size near 1.
"""
function try_as_given!(values::Span, tiles, block::Tile, up::Scale, down::Scale, balancing::Char)
    load_scaled!(up, tiles.A, block)
    geevx!(values, tiles, balancing) || return false
    tiles.X.cols > 0 || return true
    load_scaled!(down ∘ up, tiles.A, block)
    return has_small_residuals(values, down, tiles)
end

"The same without the entries that are lost in rounding, and with a shift that outweighs the rest."
function try_shifted!(values::Span, tiles, block::Tile, up::Scale, down::Scale)
    unless_tiny(x) = rough_size(x) < eps(real(typeof(x))) ? zero(x) : x
    load_scaled!(unless_tiny ∘ down ∘ up, tiles.A, block)
    shift = 2rough_norm(tiles.A)
    foreach(j -> tiles.A[j, j] += shift, 1:block.cols)
    geevx!(values, tiles, 'P') || return false
    map!(value -> inv(down)(value - shift), values, values)
    return true
end

"Stands for the 1-norm."
rough_norm(A::Tile) = maximum(j -> sum(i -> rough_size(A[i, j]), 1:A.rows), 1:A.cols)

function load_scaled!(scale::F, A::Tile{T}, block::Tile{T}) where {F,T}
    @plain for j in 1:A.cols, i in 1:A.rows
        A[i, j] = scale(block[i, j])
    end
end

"Return whether LAPACK has converged. It destroys `tiles.A`, and leaves the vectors in `tiles.X`."
function geevx!(values::Span, tiles, balancing::Char)
    (; A, X, real_parts, imaginary_parts, window, balance, unused, work, more_work) = tiles
    T = eltype(A)
    value_arguments = T <: Real ? (real_parts, imaginary_parts) : (values, nothing)
    info = lapack(Val(:geevx), T, balancing, 'N', X.cols > 0 ? 'V' : 'N', 'N', A.cols, A,
        leading_dimension(A), value_arguments..., unused, 1, X, leading_dimension(X),
        pointer(window, 1), pointer(window, 2), balance, unused, unused, unused, work, length(work),
        more_work)
    T <: Real && foreach(j -> values[j] = Complex(real_parts[j], imaginary_parts[j]), 1:A.cols)
    return info == 0 && !any(isnan, values) && all_finite(X)
end

"Entry `i` of vector `j`. A real `X` has a pair's real parts, and then its imaginary parts."
@inline function vector_entry(X::Tile{T}, values::Span, i::Int, j::Int) where {T}
    (T <: Complex || isreal(values[j])) && return complex(X[i, j])
    return imag(values[j]) > 0 ? Complex(X[i, j], X[i, j+1]) : Complex(X[i, j-1], -X[i, j])
end

"Whether `A X = X Diagonal(scale.(values))` holds to rounding."
function has_small_residuals(values::Span, scale::Scale, (; A, X, AX))
    n, norm = A.cols, rough_norm(A)
    multiply!(AX, 'N', A, 'N', X, false)
    residual(i, j) =
        vector_entry(AX, values, i, j) - scale(values[j]) * vector_entry(X, values, i, j)
    limit = RESIDUAL_LIMIT * n * eps(typeof(norm)) * norm
    return all(j -> sum(i -> rough_size(residual(i, j)), 1:n) <= limit, 1:n)
end
