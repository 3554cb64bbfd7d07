# Implicitly shifted QR iteration on real bidiagonal and symmetric tridiagonal matrices, with
# diagonal `d` and off-diagonal `e` (e[end] = 0), one matrix per lane.
#
# Each lane sweeps its own window lo:hi, the last run of off-diagonals that are not yet zero. The
# loop covers all windows, and outside its own a lane rotates by the identity, which is exact.
# Padding is therefore never rotated in. Accuracy is absolute, ε‖A‖, as in LAPACK's gesdd.
#
# The loops combine no masks: before AVX-512, LLVM packs and unpacks the operands of each `&`.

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
    smallest::V     # of the diagonal's magnitudes beside any coupling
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

function noise_floor(d::Span{V}, e::Span{V}) where {V}
    largest = zero(V)
    for j in eachindex(d)
        largest = larger(largest, larger(abs(d[j]), abs(e[j])))
    end
    return largest * epsilon(V) * V(0.25)
end

"Zero the negligible entries of `e[1:last-1]`, and find each lane's window."
@inline function deflate!(d::Span{V}, e::Span{V}, last::Int, floor::V) where {V}
    lo, hi, smallest, run_start, next = V(last), zero(V), one(V), one(V), one(V)
    @plain for j in 1:last-1
        next += one(V)
        # Between equal values, rounding keeps an off-diagonal at about ε times their size.
        size = smaller(abs(d[j]), abs(d[j+1]))
        coupled = below(larger(floor, epsilon(V) * size), abs(e[j]))
        smallest = smaller(smallest, select(coupled, size, one(V)))
        e[j] = select(coupled, e[j], zero(V))
        lo, hi = select(coupled, run_start, lo), select(coupled, next, hi)
        run_start = select(coupled, run_start, next)
    end
    return Windows(lo, hi, smallest, unsafe_trunc(Int, reduce_lanes(smaller, lo)),
        unsafe_trunc(Int, reduce_lanes(larger, hi)))
end

"`d[lo], e[lo]` and `d[hi-1], e[hi-1], d[hi]` of each lane."
@inline function window_corners(d::Span{V}, e::Span{V}, windows::Windows{V}) where {V}
    top = beside = a = b = c = one(V)
    step = V(windows.first)
    @plain for j in windows.first:windows.last-1
        starts, ends = same(step, windows.lo), same(step + one(V), windows.hi)
        top, beside = select(starts, d[j], top), select(starts, e[j], beside)
        a, b, c = select(ends, d[j], a), select(ends, e[j], b), select(ends, d[j+1], c)
        step += one(V)
    end
    return (top, beside), (a, b, c)
end

"Sweep until every window is empty, or `limit` times. Return the lanes that converged."
@inline function iterate_sweeps!(sweep!::F, d::Span{V}, e::Span{V}, limit::Int) where {F,V}
    floor, last, sweeps = noise_floor(d, e), length(d), 0
    while true
        windows = deflate!(d, e, last, floor)
        (windows.last == 0 || sweeps == limit) && return same(windows.hi, zero(V))
        @inline sweep!(windows, floor)
        last, sweeps = windows.last, sweeps + 1
    end
end

"""
Diagonalize B = U diag(d) Wᵀ with d ≥ 0, unsorted. The rotations accumulate on `U` and `W`, which
are square, or have no rows if only the values are wanted.
"""
function diagonalize_bidiagonal!(d::Span{V}, e::Span{V}, U::Tile{V}, W::Tile{V},
    limit::Int) where {V}
    converged = iterate_sweeps!(d, e, limit) do windows, floor
        least = windows.smallest
        any_lane(at_most(least, floor)) && (least = flush_diagonal!(d, windows, floor))
        (top, beside), corner = window_corners(d, e, windows)
        shift = smaller_singular_value(corner...)
        # The first column of BᵀB - shift², over its first diagonal entry.
        f = select(at_most(least, floor), top, (top - shift) * ((top + shift) / top))
        bidiagonal_sweep!(d, e, U, W, windows, f, beside)
    end
    for j in eachindex(d)
        scale_column!(W, j, copysign(one(V), d[j]))
        d[j] = abs(d[j])
    end
    return converged
end

"""
Zero the negligible entries of each window's diagonal, and return the least magnitude there. A zero
stops a shifted sweep, but an unshifted one carries it out of the window.
"""
@inline function flush_diagonal!(d::Span{V}, windows::Windows{V}, floor::V) where {V}
    least, step = one(V), V(windows.first)
    @plain for j in windows.first:windows.last
        size = abs(d[j]) + select(is_between(windows.lo, step, windows.hi), zero(V), one(V))
        d[j] = select(at_most(size, floor), zero(V), d[j])
        least, step = smaller(least, size), step + one(V)
    end
    return least
end

"The smaller singular value of [a b; 0 c], free of cancellation."
@inline function smaller_singular_value(a::V, b::V, c::V) where {V}
    sum, difference = abs(a) + abs(c), abs(a) - abs(c)
    twice_larger = sqrt(muladd(sum, sum, b * b)) + sqrt(muladd(difference, difference, b * b))
    return V(2) * abs(a * c) / twice_larger
end

# The left rotation is found from the right one's direction before that is normalized, so their
# roots overlap. This squares the range of magnitudes: hence the high bound, still far below ε.
@inline function bidiagonal_sweep!(d, e, U, W, windows::Windows{V}, first_f::V,
    first_g::V) where {V}
    least = V(4sqrt(floatmin(float_type(V))))
    f = g = zero(V)
    step = V(windows.first)
    @plain for j in windows.first:windows.last-1
        starts = same(step, windows.lo)
        f, g = select(starts, first_f, f), select(starts, first_g, g)
        dj, ej, below_d = d[j], e[j], d[j+1]
        x, y, scale = direction(f, g, if_active(windows, step, least))
        cw, sw = x * scale, y * scale
        x, y, scale =
            direction(muladd(x, dj, y * ej), y * below_d, if_active(windows, step, least * least))
        cu, su = x * scale, y * scale
        if j > 1
            follows = is_between(windows.lo + one(V), step, windows.hi - one(V))
            e[j-1] = select(follows, muladd(cw, f, sw * g), e[j-1])
        end
        d[j] = muladd(cu, muladd(cw, dj, sw * ej), su * (sw * below_d))
        ej, below_d = muladd(cw, ej, -sw * dj), cw * below_d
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
function diagonalize_tridiagonal!(d::Span{V}, e::Span{V}, Z::Tile{V}, limit::Int) where {V}
    return iterate_sweeps!(d, e, limit) do windows, _
        (top, beside), corner = window_corners(d, e, windows)
        tridiagonal_sweep!(d, e, Z, windows, top - wilkinson_shift(corner...), beside)
    end
end

"The eigenvalue of [a b; b c] that lies nearer to c."
@inline function wilkinson_shift(a::V, b::V, c::V) where {V}
    half_gap = (a - c) * V(0.5)
    return c - b * b / (half_gap + copysign(sqrt(muladd(half_gap, half_gap, b * b)), half_gap))
end

@inline function tridiagonal_sweep!(d, e, Z, windows::Windows{V}, first_f::V, first_g::V) where {V}
    f = g = zero(V)
    step = V(windows.first)
    @plain for j in windows.first:windows.last-1
        starts = same(step, windows.lo)
        f, g = select(starts, first_f, f), select(starts, first_g, g)
        x, y, scale = direction(f, g, if_active(windows, step, safe_square(V)))
        c, s = x * scale, y * scale
        if j > 1
            follows = is_between(windows.lo + one(V), step, windows.hi - one(V))
            e[j-1] = select(follows, muladd(c, f, s * g), e[j-1])
        end
        q = muladd(d[j+1] - d[j], s, (c + c) * e[j])
        d[j], d[j+1] = muladd(s, q, d[j]), muladd(-s, q, d[j+1])
        e[j] = f = muladd(c, q, -e[j])
        g = s * e[j+1]
        e[j+1] *= c
        @plain for i in 1:Z.rows
            rotate_entries!(Z, i, j, c, s)
        end
        step += one(V)
    end
end
