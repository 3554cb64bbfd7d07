# Lets a two-sided reduction pause once its leading part holds all values above a `level`.
#
# The first j steps of a reduction are Lanczos's method. They leave a small bidiagonal or
# tridiagonal matrix, whose values approach the largest from below, and one coupling that joins it
# to the trailing matrix. The *remainder* is that one's Frobenius norm. If the remainder lies below
# the level, then every vector whose value lies above must decay towards the coupling, and `leak`
# bounds what is left of it there. Once that is ε, those vectors are the small matrix's, and none
# is missing. Nothing is assumed of the start: a vector that the steps have not met yet, such as
# another of a multiplet, keeps its value in the remainder.

"Pause as soon as the `level` is resolved, or else after so many `steps`."
struct Goal
    level::Float64
    steps::Int
end

const TO_THE_END = Goal(0.0, typemax(Int))

"Sizes are in the block's scaled units, as the goal's level is."
struct Stage
    steps::Int
    remainder::Float64
    is_paused::Bool
end

"What stays the same from the first step to the last."
struct Terms
    unscale::Scale{Float64}
    noise::Float64      # see panel_reductions.jl
    ε::Float64
    unseen::Float64     # the most that underflow hides from a remainder
    is_hermitian::Bool
end

"All that a reduction remembers, besides its panels."
struct PartialReduction
    d::Span{Float64}
    e::Span{Float64}
    goal::Span{Goal}
    stage::Span{Stage}
    terms::Span{Terms}
end

@inline carve_partial(arena::Arena, n::Int) = PartialReduction(carve(arena, Float64, n),
    carve(arena, Float64, n), carve(arena, Goal, 1), carve(arena, Stage, 1), carve(arena, Terms, 1))

"Prepare for a block that is still to be loaded."
function set_out!(partial::PartialReduction, goal::Goal)
    partial.goal[1], partial.stage[1] = goal, Stage(0, 0.0, false)
    return nothing
end

"Note that a block with this Frobenius `norm` has been loaded."
function begin_reduction!(partial::PartialReduction, unscale::Scale{R}, norm::R, noise::R,
    entries::Int, is_hermitian::Bool) where {R}
    partial.stage[1] = Stage(0, norm, false)
    partial.terms[1] = Terms(Scale{Float64}(unscale.first, unscale.second), noise, eps(R),
        sqrt(2entries * Float64(floatmin(R))), is_hermitian)
    return nothing
end

is_paused(partial::PartialReduction) = partial.stage[1].is_paused

function unscale_of(::Type{R}, partial::PartialReduction) where {R}
    (; unscale) = partial.terms[1]
    return Scale{R}(unscale.first, unscale.second)
end

"The Frobenius norm, in the caller's units, of what the values that were found leave out."
function hidden_norm(partial::PartialReduction)
    (; steps, remainder), (; unscale, is_hermitian) = partial.stage[1], partial.terms[1]
    return unscale(hypot(remainder, (is_hermitian ? sqrt(2) : 1.0) * partial.e[steps]))
end

"A remainder has to lie this far below the level, and a pivot this far above zero."
const REMAINDER_SHARE, PIVOT_SHARE = 0.9, 2.0^-20

"Whether so many `steps`, which leave this `remainder`, have found all values from `level` up."
function resolves(partial::PartialReduction, steps::Int, remainder::Float64, level::Float64)
    (; ε, unseen, is_hermitian) = partial.terms[1]
    remainder + unseen < REMAINDER_SHARE * level || return false
    is_small(sign) = leak(partial, steps, sign, level, remainder + unseen) <= ε * level
    return is_small(1.0) && (!is_hermitian || is_small(-1.0))
end

"""
A bound on the last coupling times the last entry of any unit vector in the span of the eigenvectors
from `level` up, of `sign` times the tridiagonal matrix. For an SVD that is the G of twisted.jl.

Eliminating from the bottom gives z[k] = z[k-1] coupling(k-1) / pivot for each of them. While the
pivots are positive they grow with the value, so those at `level` bound all ratios.
"""
function leak(partial::PartialReduction, steps::Int, sign::Float64, level::Float64,
    remainder::Float64)
    (; d, e), (; is_hermitian) = partial, partial.terms[1]
    diagonal(k) = is_hermitian ? sign * d[k] : 0.0
    coupling(k) = is_hermitian ? e[k] : isodd(k) ? d[(k+1)÷2] : e[k÷2]
    count = is_hermitian ? steps : 2steps
    pivot, off_diagonal = level - remainder, abs(coupling(count))
    least = product = off_diagonal
    for k in count:-1:1
        pivot = level - diagonal(k) - off_diagonal * (off_diagonal / pivot)
        pivot >= PIVOT_SHARE * level || return least
        k == 1 && break
        off_diagonal = abs(coupling(k - 1))
        product *= off_diagonal / pivot
        least = min(least, product)
    end
    return 0.0  # No value reaches the level.
end

"""
Whether it is worth measuring the remainder after so many `steps`. The guess subtracts the new
entries from the last measurement, and a margin for what then cancels.
"""
function nears_goal(partial::PartialReduction, steps::Int)
    (; d, e), goal, last, terms = partial, partial.goal[1], partial.stage[1], partial.terms[1]
    steps >= goal.steps && return true
    goal.level > 0 || return false
    squares = last.remainder^2 * (1 - sqrt(terms.ε))
    for j in last.steps+1:steps
        squares -= d[j]^2 + (1 + terms.is_hermitian) * e[j]^2
    end
    return resolves(partial, steps, sqrt(max(squares, 0.0)), goal.level)
end

"Note a measured `remainder`, and return whether to pause."
function pauses!(partial::PartialReduction, steps::Int, remainder::Float64)
    goal = partial.goal[1]
    pauses = steps >= goal.steps || resolves(partial, steps, remainder, goal.level)
    partial.stage[1] = Stage(steps, remainder, pauses)
    # A norm that overflows is no use to the caller, who needs the values themselves then.
    pauses && isinf(hidden_norm(partial)) && (partial.stage[1] = Stage(steps, remainder, false))
    return is_paused(partial)
end

function finish!(partial::PartialReduction, steps::Int)
    partial.stage[1] = Stage(steps, 0.0, false)
    return nothing
end
