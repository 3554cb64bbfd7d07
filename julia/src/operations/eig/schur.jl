# From a Hessenberg matrix to its Schur form, by Francis's QR iteration with two shifts at a time.
#
# The shifts are the eigenvalues of the last 2×2 block. Only their sum and product enter, so a real
# matrix stays real, and its complex eigenvalues come as exact conjugates. Each such pair keeps a
# 2×2 block on the diagonal. All other subdiagonal entries become exact zeros.
#
# The matrix has been scaled to a size near 1. A reflector always spans three rows: where only two
# are left its last entry is zero, and the panel's padding stands in for a row past the end.

"After so many sweeps without a split, made-up shifts break what may be a cycle."
const SWEEPS_PER_EXCEPTION = 10

"""
Find the eigenvalues of `H`, and return whether that has converged. If `Z` has columns, `H` becomes
its Schur form, and `Z` is multiplied by the Schur vectors.
"""
function iterate_to_schur!(values::Span, H::Panel{T}, Z::Panel{T}, sweeps_per_value::Int) where {T}
    hi, sweeps = H.cols, 0
    while hi >= 1
        lo = hi
        while lo > 1 && !is_negligible(H, lo)
            lo -= 1
        end
        lo > 1 && (H[lo, lo-1] = zero(T))
        if lo < hi - 1
            (sweeps += 1) <= sweeps_per_value || return false
            chase_bulge!(H, Z, lo, hi, first_bulge(H, lo, hi, sweeps % SWEEPS_PER_EXCEPTION == 0))
        else
            lo == hi ? (values[hi] = H[hi, hi]) : split_pair!(values, H, Z, lo)
            hi, sweeps = lo - 1, 0
        end
    end
    return true
end

"""
Whether `H[k, k-1]` may be dropped. As in LAPACK it has to be small beside its neighbours, and to
move their 2×2 block's eigenvalue only within its own rounding (Ahues and Tisseur).
"""
@inline function is_negligible(H::Panel{T}, k::Int) where {T}
    ε, floor = eps(real(T)), safe_square(T)
    below, diagonal = rough_size(H[k, k-1]), rough_size(H[k, k])
    below <= floor && return true
    neighbours = rough_size(H[k-1, k-1]) + diagonal
    if neighbours == 0
        k > 2 && (neighbours += rough_size(H[k-1, k-2]))
        k < H.cols && (neighbours += rough_size(H[k+1, k]))
    end
    below <= ε * neighbours || return false
    above, gap = rough_size(H[k-1, k]), rough_size(H[k-1, k-1] - H[k, k])
    unit = inv(below + above + diagonal + gap)
    return below * (above * unit) <= max(floor, ε * diagonal * (gap * unit))
end

"A multiple of the first column of (H - s₁)(H - s₂), for the shifts of the window `lo:hi`."
@inline function first_bulge(H::Panel{T}, lo::Int, hi::Int, is_exceptional::Bool) where {T}
    a, b, c, d = H[hi-1, hi-1], H[hi-1, hi], H[hi, hi-1], H[hi, hi]
    if is_exceptional
        size = T(rough_size(c) + rough_size(H[hi-1, hi-2]))     # LAPACK's choice
        a = d = d + 3size / 4
        b, c = -7size / 16, size
    end
    top, below = H[lo, lo], H[lo+1, lo]
    a, d = a - top, d - top
    # One factor of each product is scaled, so that it does not underflow in a graded matrix.
    unit = inv(rough_size(below) + rough_size(d) + rough_size(c))
    return (a * (d * unit) - b * (c * unit) + H[lo, lo+1] * (below * unit),
        (H[lo+1, lo+1] - top - a - d) * (below * unit), H[lo+2, lo+1] * (below * unit))
end

"I - τ v vᴴ with v = (1, v₂, v₃), whose adjoint takes a given vector to (β, 0, 0)."
struct ShortReflector{T}
    β::T
    τ::T
    v₂::T
    v₃::T
end

@inline function reflector_for((x, y, z)::NTuple{3,T}) where {T}
    squares, unlift = abs2(x) + abs2(y) + abs2(z), one(real(T))
    if squares < safe_square(T)
        x, y, z, unlift = x * lift(T), y * lift(T), z * lift(T), inv(lift(T))
        squares = abs2(x) + abs2(y) + abs2(z)
    end
    β, τ, factor = reflector(x, squares)
    return ShortReflector{T}(β * unlift, τ, y * factor, z * factor)
end

"One sweep: make the `bulge` at the top of the window `lo:hi`, and push it out at the bottom."
function chase_bulge!(H::Panel{T}, Z::Panel{T}, lo::Int, hi::Int, bulge::NTuple{3,T}) where {T}
    for k in lo:hi-1
        Q = reflector_for(k == lo ? bulge : (H[k, k-1], H[k+1, k-1], H[k+2, k-1]))
        k > lo && ((H[k, k-1], H[k+1, k-1], H[k+2, k-1]) = (Q.β, zero(T), zero(T)))
        transform!(H, Z, Q, k, lo, hi)
    end
end

"`H = Qᴴ H Q` and `Z = Z Q`, in the rows and columns from `k` on. The values need only the window."
@inline function transform!(H::Panel{T,V}, Z::Panel{T,V}, Q::ShortReflector{T}, k::Int, lo::Int,
    hi::Int) where {T,V}
    top, right = Z.cols > 0 ? (1, H.cols) : (lo, hi)
    step₁ = -conj(Q.τ)
    step₂, step₃ = step₁ * Q.v₂, step₁ * Q.v₃
    @plain for j in k:right
        x, y, z = H[k, j], H[k+1, j], H[k+2, j]
        sum = madd(conj(Q.v₃), z, madd(conj(Q.v₂), y, x))
        H[k, j] = madd(step₁, sum, x)
        H[k+1, j] = madd(step₂, sum, y)
        H[k+2, j] = madd(step₃, sum, z)
    end
    reflect_columns!(H, Q, k, covering(V, top, min(k + 3, hi)))
    Z.cols > 0 && reflect_columns!(Z, Q, k, covering(V, 1, Z.rows))
    return nothing
end

"`X = X Q` in the three columns from `k` on, and in the registers of `span`."
@inline function reflect_columns!(X::Panel{T,V}, Q::ShortReflector{T}, k::Int, span) where {T,V}
    first, second, third = column(X, k), column(X, k + 1), column(X, k + 2)
    v₂, v₃, step₁ = splat(V, Q.v₂), splat(V, Q.v₃), splat(V, -Q.τ)
    step₂, step₃ = splat(V, -Q.τ * conj(Q.v₂)), splat(V, -Q.τ * conj(Q.v₃))
    @plain for p in span
        x, y, z = register(first, p), register(second, p), register(third, p)
        sum = madd(v₃, z, madd(v₂, y, x))
        first[p] = madd(step₁, sum, x)
        second[p] = madd(step₂, sum, y)
        third[p] = madd(step₃, sum, z)
    end
end

"Find the eigenvalues of the 2×2 block at `k`, and make it triangular unless they are conjugates."
function split_pair!(values::Span, H::Panel{T}, Z::Panel{T}, k::Int) where {T}
    pair = solve_two_by_two(H[k, k], H[k, k+1], H[k+1, k], H[k+1, k+1])
    values[k], values[k+1] = pair.values
    Z.cols > 0 && (T <: Complex || isreal(values[k])) || return nothing
    as_entry(x) = T <: Real ? real(x) : x
    transform!(H, Z, reflector_for((map(as_entry, pair.vectors[1])..., zero(T))), k, k, k + 1)
    H[k, k], H[k+1, k], H[k+1, k+1] = as_entry(values[k]), zero(T), as_entry(values[k+1])
    return nothing
end
