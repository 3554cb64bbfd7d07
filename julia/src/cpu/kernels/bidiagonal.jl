# The singular values of a real bidiagonal matrix, by dqds to high relative accuracy, and through
# them the eigenvalues of a tridiagonal one. Always in double precision.

"A bidiagonal matrix of a block scaled to about 1. Only its leading `side[1]` rows count."
struct Bidiagonal
    d::Span{Float64}
    e::Span{Float64}
    values::Span{Float64}   # descending
    order::Span{Int}        # the values whose vectors come first, second, …
    side::Span{Int}
    shift::Span{Float64}    # see `factor_shifted!`
end

@inline carve_bidiagonal(arena::Arena, n::Int) =
    Bidiagonal(carve(arena, Float64, n), carve(arena, Float64, n), carve(arena, Float64, n),
        carve(arena, Int, n), carve(arena, Int, 1), carve(arena, Float64, 1))

side(B::Bidiagonal) = B.side[1]

function set_side!(B::Bidiagonal, n::Int)
    while n > 0 && B.d[n] == 0 && (n == 1 || B.e[n-1] == 0)
        n -= 1
    end
    n > 0 && (B.e[n] = 0)
    B.side[1] = n
end

# Diagonal entries are raised to between one and two times this, far below rounding, so that
# values are positive and those that stand for zeros differ.
const LEAST_DIAGONAL = 2.0^-120

"The `j`th value as the caller sees it."
singular_value(B::Bidiagonal, j::Int) =
    j <= side(B) && B.values[j] > 2LEAST_DIAGONAL ? B.values[j] : 0.0

@inline values_scratch(arena::Arena, n::Int) = carve(arena, Float64, 4n + 4)

function find_values!(B::Bidiagonal, scratch::Ptr{UInt8})
    (; d, e, values, order), n = B, side(B)
    squares, headroom = values_scratch(Arena(scratch), n), 2.0^200
    for j in 1:n
        abs(d[j]) < LEAST_DIAGONAL && (d[j] = LEAST_DIAGONAL * (1 + (j - 1) / n))
        squares[2j-1], squares[2j] = (headroom * d[j])^2, (headroom * e[j])^2
    end
    lapack(Val(:lasq2), Float64, n, squares) == 0 || return false
    for j in 1:n
        values[j], order[j] = sqrt(squares[j]) / headroom, j
    end
    all_finite(slice(values, 1:n)) || return false
    refine_clusters!(B)
    return true
end

"""
dqds neglects couplings of 100 ε, and so errs by hundreds of ε on values that nearly agree. Find
those again by bisection, one per lane.
"""
function refine_clusters!(B::Bidiagonal)
    F, values = Lanes{8,Float64}, slice(B.values, 1:side(B))
    n = length(values)
    is_tight(j) = 1 <= j < n && values[j] > 2.0^-60 && values[j+1] > values[j] * (1 - 2.0^-34)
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
            values[j] > 2.0^-61 && abs(better - values[j]) > 2eps() * better && (values[j] = better)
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
    step = s * F(2.0^-41)
    for _ in 1:13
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

"""
`B` holds a symmetric tridiagonal T. Replace it by the factor in T + shift = Bᵀ B, whose W are the
eigenvectors, and return the shift. It is tiny for a density matrix, whose small values thus stay
relatively far apart. A shift that would drown most values is not made, nor one that would round
those of a diagonal T: then `B` keeps T, for LAPACK, and the shift is `Inf`.
"""
function factor_shifted!(B::Bidiagonal, scratch::Ptr{UInt8})
    (; d, e), n = B, side(B)
    all(j -> e[j] == 0, 1:n) && return Inf
    pivots, shift, ample = values_scratch(Arena(scratch), n), 0.0, 0.0
    for j in 1:n
        ample = max(ample, abs(e[j]) + (j > 1 ? abs(e[j-1]) : 0.0) - d[j])
    end
    while !is_semidefinite!(pivots, d, e, n, shift)
        raised = max(4shift, eps())
        shift = shift < ample ? min(raised, ample) : shift + max(shift / 64, eps())
    end
    n * shift^2 > 16sum(j -> d[j]^2 + 2e[j]^2, 1:n; init=0.0) && return Inf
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
