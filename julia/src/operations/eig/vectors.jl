# Eigenvectors from a Schur form A = Z H Zᴴ: back substitution gives H y = λ y, and then x = Z y.
#
# At equal eigenvalues a pivot vanishes. As in LAPACK it is replaced by ε |λ|, a change of H within
# rounding. So a defective block gets vectors that are nearly parallel, but have small residuals.

"""
Fill the columns of `vectors`, in any scale, and return whether their squares stay in range. `y` is
scratch for one vector, and `work` another in complex registers.
"""
function schur_vectors!(vectors::Tile{C}, values::Span{C}, H::Panel{T,V}, Z::Panel{T,V}, y::Span{C},
    work::Column{W}) where {C,T,V,W}
    n = last = H.cols
    while last >= 1
        first = block_start(H, last)
        substitute_back!(y, work, H, values[first], last)
        for p in 1:register_of(V, n)
            odd = even = zero(W)
            @plain for j in 1:last
                odd, even = even, madd(register(column(Z, j), p), splat(W, y[j]), odd)
            end
            work[p] = odd + even
        end
        @plain for i in 1:n
            vectors[i, last] = conj(work[i])    # which stays only for the second of a pair
            vectors[i, first] = work[i]
        end
        isfinite(column_abs2(vectors, first)) || return false
        last = first - 1
    end
    return true
end

"The first row of the diagonal block that ends in row `last`."
@inline block_start(H::Panel{T}, last::Int) where {T} =
    T <: Real && last > 1 && H[last, last-1] != 0 ? last - 1 : last

"Set `y[1:last]` to a vector for the eigenvalue `λ` of the diagonal block that ends there."
@inline function substitute_back!(y::Span{C}, right_side::Column{W}, H::Panel{T,V}, λ::C,
    last::Int) where {C,W,T,V}
    least = larger(eps(real(T)) * rough_size(λ), sqrt(safe_square(T)))
    @plain for p in 1:register_of(V, last)
        right_side[p] = zero(W)
    end
    i = last
    while i >= 1
        top = block_start(H, i)
        if top == i
            y[i] = i == last ? one(C) : right_side[i] * guarded_inverse(H[i, i] - λ, least)
        elseif i == last
            unit = inv(rough_size(λ - H[i, i]) + rough_size(H[i, top]))
            y[top], y[i] = (λ - H[i, i]) * unit, H[i, top] * unit
        else
            y[top], y[i] = solve_pair((H[top, top] - λ, C(H[top, i]), right_side[top]),
                (C(H[i, top]), H[i, i] - λ, right_side[i]), least)
        end
        for k in top:i
            step = splat(W, -y[k])
            @plain for p in 1:register_of(V, top - 1)
                right_side[p] = madd(register(column(H, k), p), step, register(right_side, p))
            end
        end
        i = top - 1
    end
end

@inline guarded_inverse(pivot::Complex, least::Real) =
    reciprocal(rough_size(pivot) < least ? oftype(pivot, least) : pivot)

"The solution of two equations, each given as its two coefficients and its right side."
@inline function solve_pair(upper::NTuple{3,C}, lower::NTuple{3,C}, least::Real) where {C}
    rough_size(lower[1]) > rough_size(upper[1]) && ((upper, lower) = (lower, upper))
    inverse = guarded_inverse(upper[1], least)
    multiplier = lower[1] * inverse
    pivot = lower[2] - multiplier * upper[2]
    second = (lower[3] - multiplier * upper[3]) * guarded_inverse(pivot, least)
    return (upper[3] - upper[2] * second) * inverse, second
end
