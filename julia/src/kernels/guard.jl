# How a gradient divides. docs/gradients.md has the rule and its reasons, and _formulas/guard.py
# the same code. All divisors are in units of the block's largest value. A value's *weight* is the
# size of its vectors' cotangents, in units of the block's largest cotangent.

struct Guard{R}
    unit::R         # 1 over the largest value, or 0 in a zero block
    root_side::R    # of the longer side
    broadening::R   # negative for none
end

Guard(largest::R, side::Int, broadening::Float64) where {R<:Real} =
    Guard(unit_for(largest), sqrt(R(side)), R(broadening))

Base.broadcastable(guard::Guard) = Ref(guard)

"The factor that scales `largest` to 1, or 0 where it is 0."
unit_for(largest::Real) = sign(largest) / max(largest, floatmin(largest))

"A quotient by a divisor within rounding may exceed the largest cotangent by this factor."
const MOST_GROWTH = 256

"""
1/x, or 0 if |x| is at most `least` and rounding can move the value `y` that far. A broadening
smooths it instead.
"""
@inline function guarded_reciprocal(guard::Guard{R}, x::R, y::R, least::R) where {R}
    guard.broadening >= 0 && return x / (x * x + max(guard.broadening, floatmin(R)))
    ε, floor = eps(R), floatmin(R) / eps(R)
    rounding = smaller(guard.root_side * ε * (2 + 16y), sqrt(ε * sqrt(ε)))
    return abs(x) <= smaller(larger(least, floor), rounding) ? zero(R) : inv(x)
end

"The guarded 1/y."
@inline over_value(guard::Guard, y, weight) =
    guarded_reciprocal(guard, y, abs(y), weight / MOST_GROWTH)

"The guarded 1/(a + b) of two values that are not negative, and have at most this `weight`."
@inline over_sum(guard::Guard, a, b, weight) =
    guarded_reciprocal(guard, a + b, larger(a, b), weight / MOST_GROWTH)

"The guarded 1/(a - b). `numerator` is the size of what it will multiply, in units of weights."
@inline function over_gap(guard::Guard{R}, a::R, b::R, weight::R, numerator::R) where {R}
    y = larger(abs(a), abs(b))
    # Below this, the numerator's rounding errors would leave the quotient too few digits.
    least = least_relative_gap(R) * larger(y, weight)
    return guarded_reciprocal(guard, a - b, y, larger(least, numerator / MOST_GROWTH))
end

@eval least_relative_gap(::Type{R}) where {R} =
    R === Float32 ? $(eps(Float32)^(2.0f0 / 3)) : $(eps(Float64)^(2 / 3))
