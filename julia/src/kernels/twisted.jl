# Any of the vectors of a real bidiagonal B = U S Wᵀ whose values are known, each in O(n) and one
# per lane.
#
# The tridiagonal matrix G with a zero diagonal and (d₁, e₁, d₂, …) beside it has for each s an
# eigenvector (w₁, u₁, w₂, …), which a twisted factorization of G - s gives (Fernando; Dhillon and
# Parlett). Its rounding errors amount to relative changes of d and e, so a residual that is small
# relative to s makes u and w orthogonal to those of all values but the relatively near ones;
# Gram–Schmidt sees to these. The residuals and what Gram–Schmidt leaves are checked on every call.
# Values that agree to the last digits fail those checks, and divide and conquer takes over.

"`W`, and `U` if `both` are wanted, hold one vector per lane of `F`."
@inline function twisted_results(arena::Arena, ::Type{F}, n::Int, count::Int, both::Bool) where {F}
    width = register_of(F, count) + 1
    return (U=carve(arena, F, n, both ? width : 0), W=carve(arena, F, n, width))
end

@inline function twisted_scratch(arena::Arena, ::Type{F}, n::Int, count::Int, both::Bool) where {F}
    (; U, W) = twisted_results(arena, F, n, count, both)
    chains = carve(arena, F, 2n, 3part_count(n * count))
    return (; U, W, shifts=carve(arena, F, W.cols), b=carve(arena, Float64, 2n), chains,
        passed=carve(arena, Bool, part_count(n * count)))
end

"The type with the lanes of `F` in the precision `R`."
in_precision(::Type{R}, ::Type{Lanes{N,Float64}}) where {R,N} = Lanes{N,R}

"""
Round the `count` results at the start of `scratch` to the block's precision `R`, in place, and
return them. In single precision that halves their memory, and keeps the workspace within its bound.
"""
@inline function rounded_results!(::Type{R}, found, scratch::Ptr{UInt8}, count::Int) where {R}
    (; U, W), F = found, eltype(found.W)
    rounded = twisted_results(Arena(scratch), in_precision(R, F), W.rows, count, U.cols > 0)
    R === Float64 && return rounded
    for (target, X) in ((rounded.U, U), (rounded.W, W)), p in 1:min(X.cols, register_of(F, count))
        @plain for i in 1:X.rows
            x = X[i, p]
            target[i, p] = from_lanes(l -> lane(x, l), eltype(target))
        end
    end
    return rounded
end

@inline entry_pointer(X::Tile{Lanes{N,R}}, i::Int, j::Int) where {N,R} =
    Ptr{R}(pointer(X, i, register_of(Lanes{N,R}, j))) + (lane_of(Lanes{N,R}, j) - 1) * sizeof(R)

"Entry `i` of the vectors after the first `skipped`, as many as `R` has lanes."
@inline function vector_entries(::Type{R}, X::Tile{F}, i::Int, skipped::Int) where {R<:Lanes,F}
    N = min(lane_count(R), lane_count(F))
    parts = ntuple(Val(lane_count(R) ÷ N)) do k
        @inline
        unsafe_load(Ptr{Lanes{N,float_type(F)}}(entry_pointer(X, i, skipped + (k - 1) * N + 1)))
    end
    return from_lanes(l -> (@inline; lane(parts[(l-1)÷N+1], (l - 1) % N + 1)), R)
end

"""
Put the first `count` vectors into `buffers.W`, and `buffers.U` if `both`. Return whether they pass.
`near` is for Gram–Schmidt.
"""
function twisted_vectors!(B::Bidiagonal, count::Int, both::Bool, near::Float64, buffers, crew::Crew)
    (; U, W, shifts, b, chains, passed), F = buffers, eltype(buffers.shifts)
    value(j) = B.values[B.order[j]]
    any(j -> abs(value(j) - value(j - 1)) <= eps(value(j)), 2:count) && return false
    for j in 1:side(B)
        b[2j-1], b[2j] = B.d[j], B.e[j]
    end
    for p in 1:register_of(F, count)
        shifts[p] = from_lanes(i -> value(min((p - 1) * lane_count(F) + i, count)), F)
        any_lane(below(shifts[p], F(LEAST_SHIFT))) && return false
    end
    in_parts(crew, length(passed)) do part
        part_scratch = (; b, down=column(chains, 3part - 2), up=column(chains, 3part - 1),
            z=column(chains, 3part))
        registers = part_range(register_of(eltype(shifts), count), part, length(passed))
        passed[part] = all(p -> twisted_register!(U, W, p, B, shifts[p], part_scratch), registers)
    end
    return all(passed) && orthogonalize_near!(W, shifts, count, near, crew) &&
        (!both || orthogonalize_near!(U, shifts, count, near, crew))
end

"Find the vectors of the values `s`, for column `p` of `W`, and of `U` if that has any."
function twisted_register!(U::Tile{F}, W::Tile{F}, p::Int, B::Bidiagonal, s::F, buffers) where {F}
    limit, shift = F(RESIDUAL_LIMIT * sqrt(side(B))) * s, B.is_polished[1] ? s : polished(B, s)
    γ, odd, even = twisted_solve!(buffers, shift)
    if any_lane(below(F(0.25) * limit * sqrt(odd + even), abs(γ)))
        shift += γ / (odd + even)   # Rayleigh's quotient
        γ, odd, even = twisted_solve!(buffers, shift)
    end
    # ‖(G - s) z‖ ≤ |γ| + |shift - s| ‖z‖, so these two bound the residual at `s`, the value that
    # the caller gets. The first alone would pass a shift that has run to another value.
    passes = at_most(abs(γ), limit * sqrt(odd + even)) & at_most(abs(shift - s), limit)
    # In an eigenvector, w and u have equal norms. This also refuses an overflow.
    passes &= below(abs(odd - even), F(0.25) * odd)
    any_lane(not(passes)) && return false
    w_scale, u_scale = one(F) / sqrt(odd), one(F) / sqrt(even)
    @plain for i in 1:side(B)
        W[i, p] = buffers.z[2i-1] * w_scale
        U.cols > 0 && (U[i, p] = buffers.z[2i] * u_scale)
    end
    return true
end

"Relative to the value, and per root of the side."
const RESIDUAL_LIMIT = 8eps()
# With shifts above the first, no pivot overflows. Entries below the second would soon be subnormal
# and slow, and are dropped unless the largest pivot, 1 / (ε² s), could make a residual of them.
const LEAST_SHIFT, LEAST_ENTRY = 2.0^-300, 2.0^-420

"dqds errs by several ε. Correct that by a Newton step on det(BᵀB - s²), in differential form."
function polished(B::Bidiagonal, s::F) where {F}
    λ = s * s
    t, slope, sum = -λ, -λ, zero(F)
    for j in 1:side(B)
        d², e² = F(B.d[j]^2), F(B.e[j]^2)
        inverse = one(F) / (d² + t)
        term = slope * inverse
        t, slope, sum =
            muladd(e² * t, inverse, -λ), muladd(e² * (d² * inverse), term, -λ), sum + term
    end
    step = F(-0.5) / sum
    # A pivot that is zero leaves NaN.
    return select(below(abs(step), F(1024eps())), muladd(step, s, s), s)
end

"""
Solve (G - s) z = γ eᵣ with z[r] = 1, at the r where |γ| is least. Return γ, and the sums of squares
of z's odd and even entries.
"""
function twisted_solve!(buffers, s::F) where {F}
    (; b, down, up, z) = buffers
    last, tiny = length(b), s * F(eps()^2)
    nonzero(pivot) = select(below(abs(pivot), tiny), tiny, pivot)
    least_entry = smaller(F(LEAST_ENTRY), s * s * F(eps()^4))
    flushed(x) = select(below(abs(x), least_entry), zero(F), x)
    # Eliminate from both ends at once: z[k] = down[k] z[k+1] above r, z[k+1] = up[k] z[k] below.
    top = bottom = s
    @plain for k in 1:last-1
        down[k] = from_top = F(b[k]) / nonzero(top)
        up[last-k] = from_bottom = F(b[last-k]) / nonzero(bottom)
        top, bottom = muladd(-F(b[k]), from_top, s), muladd(-F(b[last-k]), from_bottom, s)
    end
    γ, least, r = -top, abs(top), F(last)
    position, pivot = one(F), s
    @plain for k in 1:last-1
        candidate = muladd(F(b[k]), up[k], -pivot)
        better = below(abs(candidate), least)
        γ, r, least = select(better, candidate, γ), select(better, position, r),
            smaller(least, abs(candidate))
        position, pivot = position + one(F), muladd(-F(b[k]), down[k], s)
    end
    # Each of the two chains is zero until it meets r.
    down[last] = up[last] = x = zero(F)
    @plain for k in last:-1:1
        z[k] = x = select(same(position, r), one(F), flushed(down[k] * x))
        position -= one(F)
    end
    x = odd = even = zero(F)
    @plain for k in 1:last
        position += one(F)
        x = select(at_most(position, r), z[k], x)
        z[k], odd, even = x, even, muladd(x, x, odd)
        x = flushed(up[k] * x)
    end
    return γ, odd, even
end
