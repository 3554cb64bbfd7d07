# In: the real bidiagonal matrix B that a reduction leaves. Out: its singular values, each to a few
# ε of itself however small. slicing.jl does that, and LAPACK's dqds for a B that is small, falls
# apart or is nearly singular. Both are faster than methods that carry vectors along. A tridiagonal
# matrix goes the same way, as BᵀB less a shift. All is in Float64.

"A bidiagonal matrix of a block scaled to about 1. Only its leading `side[1]` rows count."
struct Bidiagonal
    d::Span{Float64}
    e::Span{Float64}
    values::Span{Float64}   # descending
    order::Span{Int}        # the values whose vectors come first, second, …
    side::Span{Int}
    shift::Span{Float64}    # see `factor_shifted!`
    zero_level::Span{Float64}   # values up to this stand for zeros
    is_polished::Span{Bool}     # whether the values are right to the last bits
end

@inline carve_bidiagonal(arena::Arena, n::Int) =
    Bidiagonal(carve(arena, Float64, n), carve(arena, Float64, n), carve(arena, Float64, n),
        carve(arena, Int, n), carve(arena, Int, 1), carve(arena, Float64, 1),
        carve(arena, Float64, 1), carve(arena, Bool, 1))

side(B::Bidiagonal) = B.side[1]

function set_side!(B::Bidiagonal, n::Int)
    while n > 0 && B.d[n] == 0 && (n == 1 || B.e[n-1] == 0)
        n -= 1
    end
    n > 0 && (B.e[n] = 0)
    B.side[1] = n
end

"Make `B` the part of the reduced matrix that the reduction has reached."
function take_over!(B::Bidiagonal, partial::PartialReduction)
    steps = partial.stage[1].steps
    unsafe_copyto!(B.d.data, partial.d.data, steps)
    unsafe_copyto!(B.e.data, partial.e.data, steps)
    return set_side!(B, steps)
end

# Twisted factorizations need positive values. So zeros on the diagonal are raised to between one
# and two times the first, which also makes the values that stand for them differ. That is done only
# if all other entries exceed the second, so that it shows in no other value.
const RAISED_ZERO, FAR_ABOVE_RAISED_ZERO = 2.0^-240, 2.0^-120

"The `j`th value as the caller sees it."
singular_value(B::Bidiagonal, j::Int) =
    j <= side(B) && B.values[j] > B.zero_level[1] ? B.values[j] : 0.0

@inline values_scratch(arena::Arena, n::Int) = carve(arena, Float64, 4n + 4)

values_bytes(n::Int) = max(layout_bytes(arena -> values_scratch(arena, n)),
    layout_bytes(arena -> slicing_scratch(arena, n)))

function raise_zeros!(B::Bidiagonal)
    (; d, e), n = B, side(B)
    is_deep(x) = 0 < abs(x) < FAR_ABOVE_RAISED_ZERO
    raises = any(j -> d[j] == 0, 1:n) && !any(j -> is_deep(d[j]) || is_deep(e[j]), 1:n)
    raises && foreach(j -> d[j] == 0 && (d[j] = RAISED_ZERO * (1 + (j - 1) / n)), 1:n)
    B.zero_level[1] = raises ? 2RAISED_ZERO : 0.0
end

"Return whether that worked. The spectrum may be sliced from the side `sliced_side` on."
function find_values!(B::Bidiagonal, sliced_side::Int, crew::Crew, scratch::Ptr{UInt8})
    (; d, e, values, order), n = B, side(B)
    raise_zeros!(B)
    foreach(j -> order[j] = j, 1:n)
    # dqds splits B at a zero, and so gives equal parts equal values, and a diagonal its own.
    B.is_polished[1] = n >= sliced_side && all(j -> e[j] != 0, 1:n-1) &&
        sliced_values!(slice(values, 1:n), d, e, crew, scratch)
    return B.is_polished[1] || dqds_values!(B, scratch)
end

"dqds works on squares. This brings them as near to overflow as LAPACK's own driver does."
const DQDS_HEADROOM = 2.0^470

function dqds_values!(B::Bidiagonal, scratch::Ptr{UInt8})
    (; d, e, values), n = B, side(B)
    squares = values_scratch(Arena(scratch), n)
    for j in 1:n
        squares[2j-1], squares[2j] = (DQDS_HEADROOM * d[j])^2, (DQDS_HEADROOM * e[j])^2
    end
    lapack(Val(:lasq2), Float64, n, squares) == 0 || return false
    for j in 1:n
        values[j] = sqrt(squares[j]) / DQDS_HEADROOM
    end
    all_finite(slice(values, 1:n)) || return false
    refine_clusters!(B)
    return true
end

"Values form a cluster if their relative gap is below the first, unless they are below the second."
const CLUSTER_GAP, LEAST_REFINED = 2.0^-34, 2.0^-60

"Bisection starts with this relative step, beyond any error of dqds, and halves it down to ε/2."
const FIRST_STEP, BISECTIONS = 2.0^-41, 13

"""
dqds neglects couplings of 100 ε, and so errs by hundreds of ε on values that nearly agree. Find
those again by bisection, one per lane, which counts the values of B itself below each trial.
"""
function refine_clusters!(B::Bidiagonal)
    F, values = Lanes{8,Float64}, slice(B.values, 1:side(B))
    n = length(values)
    is_tight(j) = j < n && values[j] > LEAST_REFINED && values[j+1] > values[j] * (1 - CLUSTER_GAP)
    any(is_tight, 1:n) || return
    first, continues = 1, false
    while first <= n
        if !(continues || is_tight(first))
            first += 1
            continue
        end
        last = min(first + lane_count(F) - 1, n)
        continues = is_tight(last)
        found = bisected(B, F, first, last)
        for j in first:last
            # A value that is right stays as it is, so that exact ties survive.
            better = lane(found, j - first + 1)
            is_off = 2values[j] > LEAST_REFINED && abs(better - values[j]) > 2eps() * better
            is_off && (values[j] = better)
        end
        first = last + 1
    end
    insertion_sort!(values, >)
    return
end

"The values `first:last`, from counts of the negative pivots of BᵀB - s²."
function bisected(B::Bidiagonal, ::Type{F}, first::Int, last::Int) where {F}
    s = from_lanes(l -> B.values[min(first + l - 1, last)], F)
    smaller_ones = from_lanes(l -> side(B) - min(first + l - 1, last), F)
    step = s * F(FIRST_STEP)
    for _ in 1:BISECTIONS
        λ = s * s
        t, negatives, tiny = -λ, zero(F), λ * F(eps()^2)
        @plain for j in 1:side(B)
            pivot = F(B.d[j]^2) + t
            pivot = select(below(abs(pivot), tiny), tiny, pivot)
            negatives += select(below(pivot, zero(F)), one(F), zero(F))
            t = muladd(F(B.e[j]^2), t / pivot, -λ)
        end
        s, step = select(at_most(negatives, smaller_ones), s + step, s - step), step * F(0.5)
    end
    return s
end

"A shift may exceed the least row of T by this times the side. Gaussian blocks need about as much."
const SHIFT_PER_ROW = 8

"A trial shift grows by the first factor up to Gershgorin's bound, and past that by the second."
const FAST_GROWTH, SLOW_GROWTH = 4, 1 + 1 / 64

"A shift beyond this times the root mean square of the values would push most into one cluster."
const CLUSTERING_SHIFT = 4

"""
`B` holds a symmetric tridiagonal T. Replace it by the factor in T + shift = Bᵀ B, whose W are the
eigenvectors, and return the shift. It is tiny for a density matrix, whose small values thus stay
relatively far apart.

Each value errs by ε times the shift. So a shift that would drown the small rows of a graded T is
not made, nor one that would round a diagonal T: then `B` keeps T, for LAPACK, and the shift is
`Inf`.
"""
function factor_shifted!(B::Bidiagonal, scratch::Ptr{UInt8})
    (; d, e), n = B, side(B)
    all(j -> e[j] == 0, 1:n) && return Inf
    pivots, shift, ample, least_row = values_scratch(Arena(scratch), n), 0.0, 0.0, Inf
    for j in 1:n
        radius = abs(e[j]) + (j > 1 ? abs(e[j-1]) : 0.0)
        ample, least_row = max(ample, radius - d[j]), min(least_row, radius + abs(d[j]))
    end
    first_shift = max(min(eps(), least_row), floatmin())
    while !is_semidefinite!(pivots, d, e, n, shift)
        shift = shift < ample ? min(max(FAST_GROWTH * shift, first_shift), ample) :
            max(SLOW_GROWTH * shift, shift + first_shift)
        shift > SHIFT_PER_ROW * n * least_row && return Inf
    end
    n * shift^2 > CLUSTERING_SHIFT^2 * sum(j -> d[j]^2 + 2e[j]^2, 1:n; init=0.0) && return Inf
    for j in 1:n
        d[j] = sqrt(pivots[j])
        e[j] == 0 || (e[j] /= d[j])
    end
    return shift
end

function is_semidefinite!(pivots::Span, d::Span, e::Span, n::Int, shift::Float64)
    taken = 0.0
    for j in 1:n
        pivots[j] = (d[j] + shift) - taken
        pivots[j] < 0 && return false
        taken = e[j] == 0 ? 0.0 : e[j] / pivots[j] * e[j]
    end
    return true
end
