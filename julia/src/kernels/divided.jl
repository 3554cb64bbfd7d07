# In: a `Bidiagonal`. Out: all its vectors, by LAPACK's divide and conquer. That costs O(n³) but
# copes with equal values, so it serves where twisted.jl would be inaccurate or fails its check.

"-`factor` times the tridiagonal matrix that `B` stands for. LAPACK orders its values as `B` does."
function negated_tridiagonal!(d::Span, e::Span, B::Bidiagonal, factor::Float64)
    shift = B.shift[1]
    for j in 1:side(B)
        above = j > 1 ? B.e[j-1] : 0.0
        d[j] = factor * (isinf(shift) ? -B.d[j] : muladd(-B.d[j], B.d[j], shift) - above^2)
        e[j] = factor * (isinf(shift) ? -B.e[j] : -B.d[j] * B.e[j])
    end
end

function tridiagonal_values!(B::Bidiagonal, scratch::Ptr{UInt8})
    values, buffers = slice(B.values, 1:side(B)), eigenvalue_scratch(Arena(scratch), side(B))
    negated_tridiagonal!(buffers.d, buffers.e, B, 1.0)
    found = tridiagonal_eigenvalues!(values, buffers)
    foreach(j -> values[j] = -values[j], eachindex(values))
    return found
end

# The vectors are found in the block's own precision `R`, as LAPACK's drivers would find them.
@inline divided_results(arena::Arena, ::Type{R}, n::Int, both::Bool) where {R} =
    (U=carve(arena, R, n, n), Wᵀ=carve(arena, R, n, both ? n : 0))

@inline function divided_scratch(arena::Arena, ::Type{R}, n::Int, both::Bool) where {R}
    (; U, Wᵀ) = divided_results(arena, R, n, both)
    return (; U, Wᵀ, d=carve(arena, R, n), e=carve(arena, R, n),
        work=carve(arena, R, (both ? 3 : 1) * n * n + 4n + 1), iwork=carve(arena, BlasInt, 8n))
end

"All singular vectors if `both`, or else the eigenvectors in `U`, in the order of B's values."
function divided_vectors!(B::Bidiagonal, both::Bool, buffers)
    (; d, e, U, Wᵀ, work, iwork), n = buffers, side(B)
    R = eltype(d)
    if both
        foreach(j -> (d[j] = B.d[j]; e[j] = B.e[j]), 1:n)
        info = lapack(Val(:bdsdc), R, 'U', 'I', n, d, e, U, leading_dimension(U),
            Wᵀ, leading_dimension(Wᵀ), C_NULL, C_NULL, work, iwork)
    else
        # bdsdc would stop at 100 ε of the shifted values.
        negated_tridiagonal!(d, e, B, STEQR_HEADROOM)
        info = lapack(Val(:stedc), R, 'I', n, d, e, U, leading_dimension(U), work, length(work),
            iwork, length(iwork))
    end
    return info == 0 && all_finite(U, Wᵀ) && stays_orthonormal(work, U, Wᵀ)
end
