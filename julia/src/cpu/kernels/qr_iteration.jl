# Implicitly shifted QR iteration on real bidiagonal and symmetric tridiagonal matrices, with
# diagonal `d` and off-diagonal `e` (e[end] = 0), one matrix per lane.
#
# Each lane sweeps its own window lo:hi, the last run of off-diagonals that are not yet zero. The
# loop covers all windows, and outside its own a lane rotates by the identity, which is exact.
# Padding is therefore never rotated in. Accuracy is absolute, ε‖A‖, as in LAPACK's gesdd.

"`(c, s, r)` with `c f + s g = r` and `c g = s f`, or the identity where not `active`."
@inline function givens(f::V, g::V, active) where {V}
    squares = muladd(f, f, g * g)
    scale, rotates = inverse_sqrt(squares), active & below(safe_square(V), squares)
    return select(rotates, f * scale, one(V)), select(rotates, g * scale, zero(V)),
        select(rotates, squares * scale, f)
end

@inline function rotate_columns!(X::Tile{V}, j::Int, c::V, s::V) where {V}
    @plain for i in 1:X.rows
        x, y = X[i, j], X[i, j+1]
        X[i, j] = muladd(c, x, s * y)
        X[i, j+1] = muladd(c, y, -s * x)
    end
end

struct Windows{V}
    lo::V
    hi::V           # 0 in a lane that has converged
    first::Int      # the least lo
    last::Int       # the greatest hi
end

@inline contains_step(windows::Windows{V}, j::Int) where {V} =
    at_most(windows.lo, V(j)) & below(V(j), windows.hi)

function noise_floor(d::Span{V}, e::Span{V}) where {V}
    largest = zero(V)
    for j in eachindex(d)
        largest = larger(largest, larger(abs(d[j]), abs(e[j])))
    end
    return largest * epsilon(V) * V(0.25)
end

"Zero the negligible entries of `e[1:last-1]`, and find each lane's window."
@inline function deflate!(d::Span{V}, e::Span{V}, last::Int, floor::V) where {V}
    lo, hi, was_coupled = V(last), zero(V), uniform_mask(V, false)
    for j in 1:last-1
        # Between equal values, rounding keeps an off-diagonal at about ε times their size.
        coupled = below(larger(floor, epsilon(V) * smaller(abs(d[j]), abs(d[j+1]))), abs(e[j]))
        e[j] = select(coupled, e[j], zero(V))
        lo = select(coupled & not(was_coupled), V(j), lo)
        hi = select(coupled, V(j + 1), hi)
        was_coupled = coupled
    end
    return Windows(lo, hi, unsafe_trunc(Int, reduce_lanes(smaller, lo)),
        unsafe_trunc(Int, reduce_lanes(larger, hi)))
end

"`d[hi-1], e[hi-1], d[hi]` of each lane."
@inline function window_corner(d::Span{V}, e::Span{V}, windows::Windows{V}) where {V}
    a = b = c = one(V)
    for j in windows.first:windows.last-1
        here = same(V(j + 1), windows.hi)
        a, b, c = select(here, d[j], a), select(here, e[j], b), select(here, d[j+1], c)
    end
    return a, b, c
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
have no rows if only the values are wanted.
"""
function diagonalize_bidiagonal!(d::Span{V}, e::Span{V}, U::Tile{V}, W::Tile{V}, limit::Int) where {V}
    converged = iterate_sweeps!(d, e, limit) do windows, floor
        singular = flush_diagonal!(d, windows, floor)
        shift = select(singular, zero(V), smaller_singular_value(window_corner(d, e, windows)...))
        bidiagonal_sweep!(d, e, U, W, windows, shift, singular)
    end
    for j in eachindex(d)
        scale_column!(W, j, copysign(one(V), d[j]))
        d[j] = abs(d[j])
    end
    return converged
end

# A zero on the diagonal stops a shifted sweep, but an unshifted one carries it out of the window.
@inline function flush_diagonal!(d::Span{V}, windows::Windows{V}, floor::V) where {V}
    singular = uniform_mask(V, false)
    for j in windows.first:windows.last
        flush = at_most(windows.lo, V(j)) & at_most(V(j), windows.hi) & at_most(abs(d[j]), floor)
        d[j] = select(flush, zero(V), d[j])
        singular |= flush
    end
    return singular
end

"The smaller singular value of [a b; 0 c], free of cancellation."
@inline function smaller_singular_value(a::V, b::V, c::V) where {V}
    sum, difference = abs(a) + abs(c), abs(a) - abs(c)
    twice_larger = sqrt(muladd(sum, sum, b * b)) + sqrt(muladd(difference, difference, b * b))
    return V(2) * abs(a * c) / twice_larger
end

@inline function bidiagonal_sweep!(d, e, U, W, windows::Windows{V}, shift::V, unshifted) where {V}
    f = g = zero(V)
    for j in windows.first:windows.last-1
        active, starts = contains_step(windows, j), same(V(j), windows.lo)
        dj, ej, below_d = d[j], e[j], d[j+1]
        # The first column of BᵀB - shift²; without a shift it is divided by dj, which may be 0.
        f = select(starts, select(unshifted, dj, (dj - shift) * (dj + shift)), f)
        g = select(starts, select(unshifted, ej, dj * ej), g)
        cw, sw, r = givens(f, g, active)
        j > 1 && (e[j-1] = select(active & not(starts), r, e[j-1]))
        f, ej = muladd(cw, dj, sw * ej), muladd(cw, ej, -sw * dj)
        g, below_d = sw * below_d, cw * below_d
        cu, su, d[j] = givens(f, g, active)
        e[j] = f = muladd(cu, ej, su * below_d)
        d[j+1] = muladd(cu, below_d, -su * ej)
        g = su * e[j+1]
        e[j+1] *= cu
        rotate_columns!(W, j, cw, sw)
        rotate_columns!(U, j, cu, su)
    end
end

"Diagonalize T = Z diag(d) Zᵀ, unsorted. `Z` has no rows if only the values are wanted."
function diagonalize_tridiagonal!(d::Span{V}, e::Span{V}, Z::Tile{V}, limit::Int) where {V}
    return iterate_sweeps!(d, e, limit) do windows, _
        tridiagonal_sweep!(d, e, Z, windows, wilkinson_shift(window_corner(d, e, windows)...))
    end
end

"The eigenvalue of [a b; b c] that lies nearer to c."
@inline function wilkinson_shift(a::V, b::V, c::V) where {V}
    half_gap = (a - c) * V(0.5)
    return c - b * b / (half_gap + copysign(sqrt(muladd(half_gap, half_gap, b * b)), half_gap))
end

@inline function tridiagonal_sweep!(d, e, Z, windows::Windows{V}, shift::V) where {V}
    f = g = zero(V)
    for j in windows.first:windows.last-1
        active, starts = contains_step(windows, j), same(V(j), windows.lo)
        c, s, r = givens(select(starts, d[j] - shift, f), select(starts, e[j], g), active)
        j > 1 && (e[j-1] = select(active & not(starts), r, e[j-1]))
        q = muladd(d[j+1] - d[j], s, (c + c) * e[j])
        d[j], d[j+1] = muladd(s, q, d[j]), muladd(-s, q, d[j+1])
        e[j] = f = muladd(c, q, -e[j])
        g = s * e[j+1]
        e[j+1] *= c
        rotate_columns!(Z, j, c, s)
    end
end
