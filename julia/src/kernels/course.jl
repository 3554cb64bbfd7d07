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
struct Course
    d::Span{Float64}
    e::Span{Float64}
    goal::Span{Goal}
    stage::Span{Stage}
    terms::Span{Terms}
end

@inline carve_course(arena::Arena, n::Int) = Course(carve(arena, Float64, n),
    carve(arena, Float64, n), carve(arena, Goal, 1), carve(arena, Stage, 1), carve(arena, Terms, 1))

"Prepare for a block that is still to be loaded."
function set_out!(course::Course, goal::Goal)
    course.goal[1], course.stage[1] = goal, Stage(0, 0.0, false)
    return nothing
end

"Note that a block with this Frobenius `norm` has been loaded."
function begin_course!(course::Course, unscale::Scale{R}, norm::R, noise::R, entries::Int,
    is_hermitian::Bool) where {R}
    course.stage[1] = Stage(0, norm, false)
    course.terms[1] = Terms(Scale{Float64}(unscale.first, unscale.second), noise, eps(R),
        sqrt(2entries * Float64(floatmin(R))), is_hermitian)
    return nothing
end

is_paused(course::Course) = course.stage[1].is_paused

unscale_of(::Type{R}, course::Course) where {R} =
    (own = course.terms[1].unscale; Scale{R}(own.first, own.second))

"The Frobenius norm, in the caller's units, of what the values that were found leave out."
function hidden_norm(course::Course)
    (; steps, remainder), (; unscale, is_hermitian) = course.stage[1], course.terms[1]
    return unscale(hypot(remainder, (is_hermitian ? sqrt(2) : 1.0) * course.e[steps]))
end

"A remainder has to lie this far below the level, and a pivot this far above zero."
const REMAINDER_SHARE, PIVOT_SHARE = 0.9, 2.0^-20

"Whether so many `steps`, which leave this `remainder`, have found all values from `level` up."
function resolves(course::Course, steps::Int, remainder::Float64, level::Float64)
    (; ε, unseen, is_hermitian) = course.terms[1]
    remainder + unseen < REMAINDER_SHARE * level || return false
    is_small(sign) = leak(course, steps, sign, level, remainder + unseen) <= ε * level
    return is_small(1.0) && (!is_hermitian || is_small(-1.0))
end

"""
A bound on the last coupling times the last entry of any unit vector in the span of the eigenvectors
from `level` up, of `sign` times the tridiagonal matrix. For an SVD that is the G of twisted.jl.

Eliminating from the bottom gives z[k] = z[k-1] coupling(k-1) / pivot for each of them. While the
pivots are positive they grow with the value, so those at `level` bound all ratios.
"""
function leak(course::Course, steps::Int, sign::Float64, level::Float64, remainder::Float64)
    (; d, e), (; is_hermitian) = course, course.terms[1]
    diagonal(k) = is_hermitian ? sign * d[k] : 0.0
    coupling(k) = is_hermitian ? e[k] : isodd(k) ? d[(k+1)÷2] : e[k÷2]
    count = is_hermitian ? steps : 2steps
    pivot, beside = level - remainder, abs(coupling(count))
    least = product = beside
    for k in count:-1:1
        pivot = level - diagonal(k) - beside * (beside / pivot)
        pivot >= PIVOT_SHARE * level || return least
        k == 1 && break
        beside = abs(coupling(k - 1))
        product *= beside / pivot
        least = min(least, product)
    end
    return 0.0  # No value reaches the level.
end

"""
Whether it is worth measuring the remainder after so many `steps`. The guess subtracts the new
entries from the last measurement, and a margin for what then cancels.
"""
function nears_goal(course::Course, steps::Int)
    (; d, e), goal, last, terms = course, course.goal[1], course.stage[1], course.terms[1]
    steps >= goal.steps && return true
    goal.level > 0 || return false
    squares = last.remainder^2 * (1 - sqrt(terms.ε))
    for j in last.steps+1:steps
        squares -= d[j]^2 + (1 + terms.is_hermitian) * e[j]^2
    end
    return resolves(course, steps, sqrt(max(squares, 0.0)), goal.level)
end

"Note a measured `remainder`, and return whether to pause."
function pauses!(course::Course, steps::Int, remainder::Float64)
    goal = course.goal[1]
    pauses = steps >= goal.steps || resolves(course, steps, remainder, goal.level)
    course.stage[1] = Stage(steps, remainder, pauses)
    # A norm that overflows is no use to the caller, who needs the values themselves then.
    pauses && isinf(hidden_norm(course)) && (course.stage[1] = Stage(steps, remainder, false))
    return is_paused(course)
end

finish!(course::Course, steps::Int) = (course.stage[1] = Stage(steps, 0.0, false); nothing)
