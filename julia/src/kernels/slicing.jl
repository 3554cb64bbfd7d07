# All singular values of a bidiagonal B, by slicing the spectrum of BᵀB at many points at once.
#
# dqds waits for one division after another. Here each lane has a point x of its own, and runs the
# stationary qd recurrence for the pivots of BᵀB - x, whose rounding errors amount to relative
# changes of d and e. The negative pivots count the eigenvalues below x, which narrows each one's
# bracket. Once a bracket holds only one, the *slope* x f′(x) / f(x) = Σ x / (x - λ) of the
# determinant f leads to it in about five steps. Values that nearly agree are bisected to the end.

"Four registers hide the latency of a division."
const SliceLanes = Lanes{16,Float64}

"What is known of one eigenvalue. It is found once its bracket has closed."
struct Bracket
    low::Float64
    high::Float64
end

"A point and the slope there."
struct Probe
    x::Float64
    slope::Float64
end

const NO_PROBE = Probe(NaN, NaN)

"Eigenvalues are numbered from the least, and each has its `latest` probe and its next guess."
@inline function slicing_scratch(arena::Arena, n::Int)
    per_point(::Type{T}) where {T} = carve(arena, T, n + 2lane_count(SliceLanes))
    return (d²=carve(arena, Float64, n), e²=carve(arena, Float64, n),
        brackets=carve(arena, Bracket, n), latest=carve(arena, Probe, n),
        guesses=carve(arena, Float64, n), points=per_point(Float64), owners=per_point(Int),
        counts=per_point(Float64), slopes=per_point(Float64), squares=per_point(Float64))
end

"With no eigenvalue below this, nothing in the recurrence overflows, and underflow is harmless."
const LEAST_SLICED = 2.0^-400

"Twice as many as bisection alone would take."
const MOST_ROUNDS = 128

"Put the singular values into `values`, descending. Return false for a B that this does not suit."
function sliced_values!(values::Span{Float64}, d::Span{Float64}, e::Span{Float64}, crew::Crew,
    scratch::Ptr{UInt8})
    n, whole = length(values), spectrum_bracket(d, e, length(values))
    whole.low >= LEAST_SLICED || return false
    (; d², e², brackets, latest, guesses) = state = slicing_scratch(Arena(scratch), n)
    for j in 1:n
        d²[j], e²[j], brackets[j], latest[j], guesses[j] = d[j]^2, e[j]^2, whole, NO_PROBE, NaN
    end
    for _ in 1:MOST_ROUNDS
        count = choose_points!(state)
        if count == 0
            foreach(j -> values[n+1-j] = sqrt(brackets[j].low), 1:n)
            insertion_sort!(values, >)
            return true
        end
        evaluate_points!(state, count, crew)
        narrow_brackets!(state, count)
        foreach(k -> state.owners[k] > 0 && follow_slope!(state, k), 1:count)
    end
    return false
end

"From the trace of (BᵀB)⁻¹ and Gershgorin's circles, with room to spare. A zero in d gives 0."
function spectrum_bracket(d::Span{Float64}, e::Span{Float64}, n::Int)
    term = trace = radius = above = 0.0
    for j in 1:n
        term = muladd(above^2, term, 1.0) / d[j]^2
        trace, radius = trace + term, max(radius, abs(d[j]) + max(above, abs(e[j])))
        above = abs(e[j])
    end
    return Bracket(0.9 / trace, 1.1 * radius^2)
end

"How many floats lie in a bracket. Their bits grow like their logarithms."
float_count((; low, high)::Bracket) = reinterpret(Int64, high) - reinterpret(Int64, low)

is_open(bracket::Bracket) = float_count(bracket) > 1

"The last eigenvalue that shares its bracket with number `j`."
function last_sharing(brackets::Span{Bracket}, j::Int)
    while j < length(brackets) && brackets[j+1].low < brackets[j].high
        j += 1
    end
    return j
end

"""
Choose the next round's points, and return how many. An eigenvalue that is alone in its bracket owns
one, which is its guess if that fits. Other brackets are cut evenly, and finer if lanes would idle.
"""
function choose_points!((; brackets, guesses, points, owners))
    lanes, open = lane_count(SliceLanes), 0
    for j in eachindex(brackets)
        open += is_open(brackets[j]) & (j == 1 || brackets[j-1].high <= brackets[j].low)
    end
    count, j, idle_share = 0, 1, max(lanes ÷ max(open, 1), 1)
    while j <= length(brackets)
        bracket, last = brackets[j], j
        if is_open(bracket)
            last = last_sharing(brackets, j)
            wanted = last == j ? 1 : max((last - j + 1) ÷ 3, idle_share)
            pieces = min(wanted + 1, float_count(bracket))
            step = float_count(bracket) ÷ pieces
            for k in 1:pieces-1
                points[count+k] = reinterpret(Float64, reinterpret(Int64, bracket.low) + k * step)
                owners[count+k] = last == j ? j : 0
            end
            count += pieces - 1
            last == j && bracket.low < guesses[j] < bracket.high && (points[count] = guesses[j])
        end
        j = last + 1
    end
    return count
end

function evaluate_points!(state, count::Int, crew::Crew)
    (; d², e², points, counts, slopes, squares), F = state, SliceLanes
    registers = register_of(F, count)
    foreach(k -> points[k] = points[count], count+1:registers*lane_count(F))
    parts = min(part_count(count * length(d²)), registers)
    in_parts(crew, parts) do part
        for p in part_range(registers, part, parts)
            found = count_and_slope(d², e², unsafe_load(Ptr{SliceLanes}(points.data), p))
            map((counts, slopes, squares), found) do target, x
                unsafe_store!(Ptr{SliceLanes}(target.data), x, p)
            end
        end
    end
end

"This share of d² moves a pivot only if that is zero."
const PIVOT_NUDGE = eps()^2 / 64

"The count of eigenvalues below `x`, the slope there, and the sum of its terms' squares."
@inline function count_and_slope(d²::Span{Float64}, e²::Span{Float64}, x::F) where {F}
    count = slope = squares = zero(F)
    t = growth = -x     # the pivot less d², and x times its derivative
    @plain for j in eachindex(d²)
        pivot = (F(d²[j]) + t) + F(PIVOT_NUDGE * d²[j])
        inverse = one(F) / pivot
        term = growth * inverse
        t = muladd(F(e²[j]) * t, inverse, -x)
        growth = muladd(F(d²[j] * e²[j]) * inverse, term, -x)
        count += select(below(pivot, zero(F)), one(F), zero(F))
        slope, squares = slope + term, muladd(term, term, squares)
    end
    return count, slope, squares
end

"Counts may contradict each other within rounding of an eigenvalue, which then counts as found."
function narrow_brackets!((; brackets, points, counts), count::Int)
    n = length(brackets)
    for k in 1:count
        x, under = points[k], unsafe_trunc(Int, counts[k])
        for j in under+1:n
            (; low, high) = brackets[j]
            low < x || break
            brackets[j] = Bracket(smaller(x, high), high)
        end
        for j in under:-1:1
            (; low, high) = brackets[j]
            high > x || break
            brackets[j] = Bracket(low, larger(x, low))
        end
    end
end

"A slope may be this much smaller than its terms, which each have a few ε of relative error."
const MOST_CANCELLATION = 2.0^8

"""
Close the bracket of the owner of point `k` if Newton's step is right to half an ulp, or else guess
again. All other eigenvalues are at least a relative `distance` away, so they add at most
n / `distance` to the slope.
"""
function follow_slope!((; brackets, latest, guesses, points, owners, slopes, squares), k::Int)
    j, n, x, slope = owners[k], length(brackets), points[k], slopes[k]
    room = smaller(j > 1 ? x - brackets[j-1].high : x, j < n ? brackets[j+1].low - x : x)
    distance, size = room / x, abs(slope)
    if size * distance * smaller(size * eps(), 1.0) >= 4n &&
        squares[k] <= (MOST_CANCELLATION * size)^2 < Inf
        λ = x - x / slope
        brackets[j] = Bracket(λ, λ)
        return
    end
    guesses[j] = pole_through(Probe(x, slope), latest[j])
    latest[j] = Probe(x, slope)
    return
end

"The λ for which x / (x - λ) + constant goes through both probes, on the side of the `latest`."
function pole_through(latest::Probe, earlier::Probe)
    rise, run = latest.slope - earlier.slope, earlier.x - latest.x
    discriminant = muladd(rise + 1, rise + 1, 4rise * (latest.x / run))
    discriminant >= 0 || return NaN
    return latest.x - 2latest.x / (rise + 1 + copysign(sqrt(discriminant), rise + 1))
end
