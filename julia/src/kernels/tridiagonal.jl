# The eigenvalues of a real symmetric tridiagonal matrix T, by LAPACK, in double precision.
#
# sterf resolves the small values of graded matrices best, but works on squares. Where those become
# subnormal it returns wrong values, large ones too, and reports success. So its values are checked,
# and steqr takes over if they fail. Underflow can stall that too. The last resort gives up the
# entries below ε‖T‖, which are the cause.

"steqr neglects couplings whose squares underflow. A block scaled to 1 is multiplied by this first."
const STEQR_HEADROOM = 2.0^36

@inline eigenvalue_scratch(arena::Arena, n::Int) =
    (d=carve(arena, Float64, n), e=carve(arena, Float64, n), spare=carve(arena, Float64, n))

largest_entry(d::Span, e::Span) = maximum(j -> max(abs(d[j]), abs(e[j])), eachindex(d); init=0.0)

"Put the eigenvalues of the T in `buffers` into `values`, ascending. Return whether that worked."
function tridiagonal_eigenvalues!(values::Span{Float64}, buffers)
    (; d, e, spare), n = buffers, length(values)
    for (rational, floor) in ((true, 0.0), (false, 0.0), (false, eps() * largest_entry(d, e)))
        entry(x) = abs(x) <= floor ? 0.0 : STEQR_HEADROOM * x
        foreach(j -> (values[j] = entry(d[j]); spare[j] = entry(e[j])), 1:n)
        info = rational ? lapack(Val(:sterf), Float64, n, values, spare) :
            lapack(Val(:steqr), Float64, 'N', n, values, spare, C_NULL, 1, C_NULL)
        foreach(j -> values[j] /= STEQR_HEADROOM, 1:n)
        info == 0 && all_finite(values) && are_eigenvalues(values, d, e) && return true
    end
    return false
end

"""
Whether the jth eigenvalue of T lies within 8 n ε ‖T‖ of `values[j]`, for every j. The proof is
Sylvester's: the negative pivots of T - x count the eigenvalues below x.
"""
function are_eigenvalues(values::Span{Float64}, d::Span{Float64}, e::Span{Float64})
    F, n, norm = Lanes{8,Float64}, length(values), largest_entry(d, e)
    norm == 0 && return true
    margin, tiny = F(8n * eps() * max(norm, -values[1], values[n])), F(eps()^2 * norm)
    for before in 0:lane_count(F):n-1
        numbers = from_lanes(l -> min(before + l, n), F)
        x = from_lanes(l -> values[min(before + l, n)], F)
        any_lane(at_most(numbers, count_below(x - margin, d, e, tiny))) && return false
        any_lane(below(count_below(x + margin, d, e, tiny), numbers)) && return false
    end
    return true
end

function count_below(x::F, d::Span{Float64}, e::Span{Float64}, tiny::F) where {F}
    taken = negatives = zero(F)
    @plain for j in eachindex(d)
        pivot = F(d[j]) - x - taken
        pivot = select(below(abs(pivot), tiny), tiny, pivot)
        negatives += select(below(pivot, zero(F)), one(F), zero(F))
        taken = F(e[j]^2) / pivot
    end
    return negatives
end
