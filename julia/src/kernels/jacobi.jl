# One-sided Jacobi SVD with high relative accuracy, after Drmač and Veselić.
#
#     A P = Q R        Householder QR with column pivoting, which keeps the sweeps few
#     Rᵀ J = W S       rotations J make the columns orthogonal
#     A = (Q conj(J)) S (P W)ᵀ
#
# Every column is held as a vector of moderate norm and a binary exponent, so the columns of one
# block may differ by the whole range of the type and no square underflows.

@inline function jacobi_scratch(arena::Arena, ::Type{T}, n::Int, vectors::Bool) where {T}
    return (X=carve(arena, T, n, n), J=carve(arena, T, vectors ? n : 0, n), τ=carve(arena, T, n),
        exponents=carve(arena, Int, n), row_exponents=carve(arena, Int, n),
        pivots=carve(arena, Int, n))
end

"Unlike the other solvers, this one takes `A` unscaled."
function jacobi_svd!(A::Tile{T}, values::Span, U::Tile{T}, W::Tile{T}, scratch,
    limit::Int) where {T}
    n, vectors = A.cols, U.cols > 0
    (; X, J, τ, exponents, row_exponents, pivots) = jacobi_scratch(Arena(scratch), T, n, vectors)
    rank = pivoted_qr!(A, τ, X, exponents, row_exponents, pivots)
    set_identity!(J)
    orthogonalize_columns!(leading(X, n, rank), row_exponents, J, limit) || return false
    for j in 1:n
        norm = j <= rank ? sqrt(column_abs2(X, j)) : zero(real(T))
        values[j] = norm == 0 ? norm : ldexp(norm, row_exponents[j])
        scale_column!(X, j, norm == 0 ? norm : 1 / norm)
    end
    vectors || return true
    set_identity!(U)
    for j in 1:n, i in 1:n
        U[i, j] = conj(J[i, j])
    end
    apply_reflectors!(U, A, slice(τ, 1:rank))
    complete_basis!(X)
    for j in 1:n, i in 1:n
        W[pivots[i], j] = X[i, j]
    end
    return true
end

times_power_of_two(x::Real, power::Int) = ldexp(x, power)
times_power_of_two(x::Complex, power::Int) = Complex(ldexp(x.re, power), ldexp(x.im, power))

"Scale column `j` so that its largest entry is near 1. Return the exponent taken out."
function extract_exponent!(X::Tile{T}, j::Int) where {T}
    largest = maximum(largest_part, column(X, j))
    power = largest == 0 ? 0 : exponent(largest)
    first, second = power_of_two(real(T), -power ÷ 2), power_of_two(real(T), -power + power ÷ 2)
    map!(x -> x * first * second, column(X, j), column(X, j))
    return power
end

"Leave the reflectors in `A`, and row j of R as `X[:, j] * 2^row_exponents[j]`. Return the rank."
function pivoted_qr!(A::Tile{T}, τ, X::Tile{T}, exponents, row_exponents, pivots) where {T}
    n = A.cols
    set_zero!(X)
    foreach(j -> (pivots[j] = j; exponents[j] = 0), 1:n)
    for j in 1:n
        rest = trailing(A, j, 1)
        pivot, largest = j, -Inf
        for c in j:n
            exponents[c] += extract_exponent!(rest, c)
            size = exponents[c] + log2(Float64(column_abs2(rest, c))) / 2
            size > largest && ((pivot, largest) = (c, size))
        end
        largest == -Inf && return j - 1
        swap_columns!(rest, j, pivot)
        swap_columns!(transpose(X), j, pivot)
        exponents[j], exponents[pivot] = exponents[pivot], exponents[j]
        pivots[j], pivots[pivot] = pivots[pivot], pivots[j]
        β, τ[j] = eliminate_column!(trailing(A, j, j))
        X[j, j], row_exponents[j] = T(β), exponents[j]
        for c in j+1:n
            X[c, j] = times_power_of_two(A[j, c], exponents[c] - exponents[j])
        end
    end
    return n
end

"""
Return whether a whole sweep found every pair orthogonal, relative to their own norms. The inner
products are formed afresh from the columns, and only rotations have changed these.
"""
function orthogonalize_columns!(X::Tile{T}, exponents::Span{Int}, J::Tile{T}, limit::Int) where {T}
    tolerance = sqrt(real(T)(X.rows)) * eps(real(T))
    for _ in 1:limit
        rotated = false
        for p in 1:X.cols
            exponents[p] += extract_exponent!(X, p)
            for q in p+1:X.cols
                larger, smaller = exponents[p] >= exponents[q] ? (p, q) : (q, p)
                ratio = ldexp(one(real(T)), exponents[smaller] - exponents[larger])
                rotated |= rotate_pair!(X, J, larger, smaller, ratio, tolerance)
            end
        end
        rotated || return true
    end
    return false
end

"""
Make the columns `X[:, p]` and `ratio * X[:, q]` orthogonal, unless they are. The tangent is
`ratio * t`; where the ratio underflows, the rotation turns into a Gram–Schmidt step.
"""
function rotate_pair!(X::Tile{T}, J::Tile{T}, p::Int, q::Int, ratio, tolerance) where {T}
    x, y = column(X, p), column(X, q)
    xx, yy, xy = zero(real(T)), zero(real(T)), zero(T)
    @simd for i in eachindex(x)
        xx, yy, xy = xx + abs2(x[i]), yy + abs2(y[i]), xy + conj(x[i]) * y[i]
    end
    abs(xy) > tolerance * sqrt(xx) * sqrt(yy) || return false
    gap = ratio^2 * yy - xx
    t = 2xy / (gap + copysign(hypot(gap, 2ratio * abs(xy)), gap))
    secant = sqrt(1 + abs2(ratio * t))
    # 1 - cos, which the rounded cosine of a small angle would lose, always in one direction.
    versine, sine = abs2(ratio * t) / (secant * (1 + secant)), t / secant
    combine!(x, y, versine, -ratio^2 * conj(sine), sine)
    J.rows > 0 && combine!(column(J, p), column(J, q), versine, -ratio * conj(sine), ratio * sine)
    return true
end

@inline function combine!(x::Span{T}, y::Span{T}, versine, into_x::T, into_y::T) where {T}
    @simd ivdep for i in eachindex(x)
        a, b = x[i], y[i]
        x[i], y[i] = a + (into_x * b - versine * a), b + (into_y * a - versine * b)
    end
end

"Replace each zero column of the square `X`, whose others are orthonormal, by a new direction."
function complete_basis!(X::Tile{T}) where {T}
    for j in 1:X.cols
        column_abs2(X, j) == 0 || continue
        # The unit vector that lies least in the span keeps at least 1/n of its squared norm.
        X[argmin(i -> column_abs2(transpose(X), i), 1:X.rows), j] = one(T)
        y = column(X, j)
        for _ in 1:2, other in 1:X.cols     # Gram–Schmidt, twice
            other == j || add_multiple!(y, column(X, other), -inner(column(X, other), y))
        end
        scale_column!(X, j, 1 / sqrt(column_abs2(X, j)))
    end
end
