# Shifted QR iteration on real bidiagonal and symmetric tridiagonal matrices, with
# diagonal `d` and off-diagonal `e` (e[end] = 0), one matrix per lane.
#
# Each lane sweeps its own window lo:hi, the last run of off-diagonals that are not yet zero. The
# loop covers all windows, and outside its own a lane rotates by the identity, which is exact.
# Padding is therefore never rotated in.
#
# Small values keep their relative accuracy, as in LAPACK's bdsqr and steqr: a coupling is neglected
# only if it is small beside its neighbours, not beside the largest entry, and a bidiagonal sweep is
# shifted only where that cannot drown a small value (Demmel and Kahan). The rotations are made from
# squares, which bounds the range of magnitudes. A lane that exceeds it counts as not converged.
# Where `noise` is positive (see `noise_share`), what lies below it needs no such care.
#
# The loops combine no masks: before AVX-512, LLVM packs and unpacks the operands of each `&`.

"The matrix is multiplied by this, which uses the upper half of the range of exponents too."
headroom(::Type{V}) where {V} = V(float_type(V) === Float32 ? 2.0^40 : 2.0^220)

"""
Whether a bidiagonal sweep finds its left rotation from the right one's direction before that is
normalized. Their roots then overlap in time, but fourth powers occur, for which Float32 lacks
range.
"""
overlaps_roots(::Type{V}) where {V} = float_type(V) === Float64

"Rotations ignore entries below this, so only what lies above it by 1/ε is resolved."
underflow_floor(::Type{V}) where {V} = V(float_type(V) === Float32 ? 2.0^-62 : 2.0^-255)

"""
`(f, g)` and its inverse length, so that their products are the cosine and sine of the rotation
onto the first axis. It is the identity unless the squared length exceeds `least`.
"""
@inline function direction(f::V, g::V, least::V) where {V}
    squares = muladd(f, f, g * g)
    rotates = below(least, squares)
    return select(rotates, f, one(V)), select(rotates, g, zero(V)),
        inverse_sqrt(select(rotates, squares, one(V)))
end

@inline function rotate_entries!(X::Tile{V}, i::Int, j::Int, c::V, s::V) where {V}
    x, y = X[i, j], X[i, j+1]
    X[i, j] = muladd(c, x, s * y)
    X[i, j+1] = muladd(c, y, -s * x)
end

struct Windows{V}
    lo::V
    hi::V           # 0 in a lane that has converged
    risk::V         # see `Conditioning`
    first::Int      # the least lo
    last::Int       # the greatest hi
end

"Whether lo ≤ j ≤ hi, in one comparison."
@inline is_between(lo::V, j::V, hi::V) where {V} = at_most(abs(j + j - (lo + hi)), hi - lo)

"""
`least` for the lanes whose window holds step `j`, and for the others a bound that nothing exceeds.
"""
@inline if_active(windows::Windows{V}, j::V, least::V) where {V} =
    select(is_between(windows.lo, j, windows.hi - one(V)), least, V(floatmax(float_type(V))))

"""
Judges the couplings of a bidiagonal matrix from the top down. `column` is the 1-norm of the present
column of B⁻¹. Dropping a coupling e changes every singular value by a relative |e| `column` at
most, which is what the test bounds by ε.

The rounding errors of a shifted sweep are ε times the entries that it passes. `risk` is what that
makes relative to the small values above them: the largest product of an entry with an earlier
`column`, of which `peak` is the largest. It is small for a matrix that is graded downwards.
"""
struct Conditioning{V}
    column::V
    peak::V
    risk::V
end

Conditioning(d::V) where {V} = Conditioning(one(V) / abs(d), one(V) / abs(d), zero(V))

"Whether `e` couples `d` with `next_d`, and the state after that."
@inline function judge(state::Conditioning{V}, d::V, e::V, next_d::V, next_e::V) where {V}
    # Between equal values, rounding keeps a coupling at about ε times their size. At the end of a
    # run, Demmel and Kahan's test from the bottom up allows that.
    last_limit = select(same(next_e, zero(V)), epsilon(V) * smaller(abs(d), abs(next_d)), zero(V))
    size = select(below(last_limit, abs(e)), abs(e), zero(V))
    growth = size * state.column    # NaN, and so not coupled, for 0 × Inf
    coupled = below(epsilon(V), growth)
    column = select(coupled, growth + one(V), one(V)) * (one(V) / abs(next_d))
    peak = larger(column, select(coupled, state.peak, zero(V)))
    risk = select(coupled, larger(state.risk, (size + abs(next_d)) * peak), zero(V))
    return coupled, Conditioning(column, peak, risk)
end

"The same for a tridiagonal matrix, with steqr's test: the geometric mean of the neighbours."
struct GeometricMean{V}
    risk::V
end

GeometricMean(::V) where {V<:Lanes} = GeometricMean{V}(zero(V))

@inline judge(state::GeometricMean{V}, d::V, e::V, next_d::V, ::V) where {V} =
    below(abs(d * next_d) * abs2(epsilon(V)), e * e), state

"Zero the negligible entries of `e[1:last-1]`, and find each lane's window."
@inline function deflate!(state, d::Span{V}, e::Span{V}, last::Int, floor::V) where {V}
    lo, hi, risk, run_start, next = V(last), zero(V), zero(V), one(V), one(V)
    @plain for j in 1:last-1
        next += one(V)
        coupling = select(below(floor, abs(e[j])), e[j], zero(V))
        coupled, state = judge(state, d[j], coupling, d[j+1], e[j+1])
        e[j], risk = select(coupled, coupling, zero(V)), select(coupled, state.risk, risk)
        lo, hi = select(coupled, run_start, lo), select(coupled, next, hi)
        run_start = select(coupled, run_start, next)
    end
    return Windows(lo, hi, risk, unsafe_trunc(Int, reduce_lanes(smaller, lo)),
        unsafe_trunc(Int, reduce_lanes(larger, hi)))
end

"The least magnitude in `x`, zeros aside."
@inline function least_nonzero(x::Span{V}) where {V}
    least = V(Inf)
    @plain for j in eachindex(x)
        least = smaller(least, select(same(x[j], zero(V)), least, abs(x[j])))
    end
    return least
end

@inline function rescale!(x::Span{V}, factor::V) where {V}
    @plain for j in eachindex(x)
        x[j] *= factor
    end
end

"`d[lo], e[lo]` and `d[hi-1], e[hi-1], d[hi]` of each lane."
@inline function window_corners(d::Span{V}, e::Span{V}, windows::Windows{V}) where {V}
    top = coupling = a = b = c = one(V)
    step = V(windows.first)
    @plain for j in windows.first:windows.last-1
        starts, ends = same(step, windows.lo), same(step + one(V), windows.hi)
        top, coupling = select(starts, d[j], top), select(starts, e[j], coupling)
        a, b, c = select(ends, d[j], a), select(ends, e[j], b), select(ends, d[j+1], c)
        step += one(V)
    end
    return (top, coupling), (a, b, c)
end

"""
Sweep until every window is empty, or `limit` times. Return the lanes that converged and in which
neither an entry nor a value lay so low that the floor could have mattered to it.
"""
@inline function iterate_sweeps!(sweep!::F, ::Type{Criterion}, d::Span{V}, e::Span{V},
    limit::Int, noise::V) where {F,Criterion,V}
    last, sweeps = length(d), 0
    rescale!(d, headroom(V))
    rescale!(e, headroom(V))
    least = smaller(least_nonzero(d), least_nonzero(e))
    floor = larger(noise * headroom(V) * epsilon(V) * V(0.25), underflow_floor(V))
    while true
        windows = deflate!(Criterion(d[1]), d, e, last, floor)
        if windows.last == 0 || sweeps == limit
            in_range = below(floor / epsilon(V), smaller(least, least_nonzero(d)))
            rescale!(d, one(V) / headroom(V))
            return same(windows.hi, zero(V)) & (in_range | below(zero(V), noise))
        end
        @inline sweep!(windows)
        last, sweeps = windows.last, sweeps + 1
    end
end

"A sweep is shifted while its `risk` is below this times the side. bdsqr allows 100."
const RISK_PER_ROW = 32

"""
Diagonalize B = U diag(d) Wᵀ with d ≥ 0, unsorted. The rotations accumulate on `U` and `W`, which
are square, or have no rows if only the values are wanted. `sides` are those without padding.
"""
function diagonalize_bidiagonal!(d::Span{V}, e::Span{V}, U::Tile{V}, W::Tile{V},
    limit::Int, noise::V, sides::V) where {V}
    most_risk = select(below(zero(V), noise), one(V) / sqrt(epsilon(V)), V(RISK_PER_ROW) * sides)
    converged = iterate_sweeps!(Conditioning, d, e, limit, noise) do windows
        (top, coupling), corner = window_corners(d, e, windows)
        shift = select(below(windows.risk, most_risk), smaller_singular_value(corner...), zero(V))
        # A shift that is lost in rounding would act as a random one.
        shifted = below(sqrt(epsilon(V)) * abs(top), shift)
        # The first column of BᵀB - shift², over its first diagonal entry.
        f = select(shifted, (top - shift) * ((top + shift) / top), top)
        bidiagonal_sweep!(d, e, U, W, windows, f, coupling, select(shifted, one(V), zero(V)))
    end
    for j in eachindex(d)
        scale_column!(W, j, with_sign_of(one(V), d[j]))
        d[j] = abs(d[j])
    end
    return converged
end

"The smaller singular value of [a b; 0 c], free of cancellation."
@inline function smaller_singular_value(a::V, b::V, c::V) where {V}
    sum, difference = abs(a) + abs(c), abs(a) - abs(c)
    twice_larger = sqrt(muladd(sum, sum, b * b)) + sqrt(muladd(difference, difference, b * b))
    return V(2) * abs(a * c) / twice_larger
end

# `shifted` is 1 or 0. Without a shift, each right rotation also clears the coupling in its own row.
# Setting that to zero in place of its rounding error leaves a sweep without any subtraction.
@inline function bidiagonal_sweep!(d, e, U, W, windows::Windows{V}, first_f::V, first_g::V,
    shifted::V) where {V}
    least = abs2(underflow_floor(V))
    left_least = overlaps_roots(V) ? abs2(least) : least
    f = g = zero(V)
    step = V(windows.first)
    @plain for j in windows.first:windows.last-1
        starts = same(step, windows.lo)
        f, g = select(starts, first_f, f), select(starts, first_g, g)
        dj, ej, below_d = d[j], e[j], d[j+1]
        x, y, scale = direction(f, g, if_active(windows, step, least))
        cw, sw = x * scale, y * scale
        survives = select(same(y, zero(V)), one(V), shifted)
        x, y = overlaps_roots(V) ? (x, y) : (cw, sw)
        x, y, scale =
            direction(muladd(x, dj, y * ej), y * below_d, if_active(windows, step, left_least))
        cu, su = x * scale, y * scale
        if j > 1
            follows = is_between(windows.lo + one(V), step, windows.hi - one(V))
            e[j-1] = select(follows, muladd(cw, f, sw * g), e[j-1])
        end
        d[j] = muladd(cu, muladd(cw, dj, sw * ej), su * (sw * below_d))
        ej, below_d = muladd(cw, ej, -sw * dj) * survives, cw * below_d
        e[j] = f = muladd(cu, ej, su * below_d)
        d[j+1] = muladd(cu, below_d, -su * ej)
        g = su * e[j+1]
        e[j+1] *= cu
        @plain for i in 1:U.rows
            rotate_entries!(W, i, j, cw, sw)
            rotate_entries!(U, i, j, cu, su)
        end
        step += one(V)
    end
end

"Diagonalize T = Z diag(d) Zᵀ, unsorted. `Z` has no rows if only the values are wanted."
function diagonalize_tridiagonal!(d::Span{V}, e::Span{V}, Z::Tile{V}, limit::Int,
    noise::V) where {V}
    suits = below(zero(V), noise) | is_graded_downwards(d, e)
    return suits & iterate_sweeps!(GeometricMean, d, e, limit, noise) do windows
        tridiagonal_sweep!(d, e, Z, windows, wilkinson_shift(window_corners(d, e, windows)[2]...))
    end
end

"A row of T may outweigh an earlier one by this factor, and cost small values as much accuracy."
const TOLERATED_RISE = 4096

"""
The lanes in which no shift, which comes from the bottom, can drown a row that is coupled to it. The
others are left to LAPACK, which can sweep either way.
"""
function is_graded_downwards(d::Span{V}, e::Span{V}) where {V}
    above = least = excess = zero(V)
    @plain for j in eachindex(d)
        row = above + abs(d[j]) + abs(e[j])
        least = select(same(above, zero(V)), row, smaller(least, row))
        above, excess = abs(e[j]), larger(excess, row - V(TOLERATED_RISE) * least)
    end
    return same(excess, zero(V))
end

"The eigenvalue of [a b; b c] that lies nearer to c."
@inline function wilkinson_shift(a::V, b::V, c::V) where {V}
    half_gap = (a - c) * V(0.5)
    radius = sqrt(muladd(half_gap, half_gap, b * b))
    return c - b * b / (half_gap + with_sign_of(radius, half_gap))
end

# The rotations come from T - shift = Q R itself, as in LAPACK's sterf. An implicit shift enters
# only the first of them, where the large top of a graded matrix would round it away. `pivot` is R's
# diagonal entry before its own rotation.
@inline function tridiagonal_sweep!(d, e, Z, windows::Windows{V}, shift::V) where {V}
    pivot = last_c = last_s = zero(V)
    step = V(windows.first)
    @plain for j in windows.first:windows.last-1
        starts = same(step, windows.lo)
        pivot, last_c = select(starts, d[j] - shift, pivot), select(starts, one(V), last_c)
        x, y, scale = direction(pivot, e[j], if_active(windows, step, zero(V)))
        c, s = x * scale, y * scale
        if j > 1
            follows = is_between(windows.lo + one(V), step, windows.hi - one(V))
            e[j-1] = select(follows, last_s * muladd(c, x, s * y), e[j-1])
        end
        pivot = muladd(x, d[j+1] - shift, -(y * y) * last_c) * scale
        # As increments, which vanish with the angle, the diagonal gathers less rounding error.
        q = muladd(d[j+1] - d[j], s, (c + c) * (last_c * y))
        d[j], d[j+1] = muladd(s, q, d[j]), muladd(-s, q, d[j+1])
        e[j], last_c, last_s = select(same(y, zero(V)), e[j], s * pivot), c, s
        @plain for i in 1:Z.rows
            rotate_entries!(Z, i, j, c, s)
        end
        step += one(V)
    end
end
