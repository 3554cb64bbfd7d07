# How a gradient divides by a gap between values. All numbers are in units of the block's largest
# value. docs/gradients.md has the reasons and the constants, and _derivatives/guard.py the same.

"""
The gap up to which the value `y` of a block with the longer `side` counts as equal to another.

That is what rounding can do to it. But a vector whose cotangent has shrunk with its value, to a
`weight` of the largest cotangent, brings no error that a much smaller gap would magnify.
"""
@inline function gap_limit(y::R, weight::R, side::Int) where {R}
    ε = eps(R)
    rounding = min(sqrt(R(side)) * ε * (2 + 16abs(y)), sqrt(ε * sqrt(ε)))
    # A NaN, from cotangents that are all zero, does not pass.
    weight <= 64abs(y) || return rounding
    return clamp(sqrt(ε) * abs(y), 2sqrt(floatmin(R)), rounding)
end

"1/y, or 0 if |y| is within `limit`. A `broadening` that is not negative smooths it instead."
@inline function guarded_reciprocal(y::R, limit::R, broadening::Real) where {R}
    broadening >= 0 && return y / (y * y + max(R(broadening), floatmin(R)))
    return abs(y) <= limit ? zero(R) : inv(y)
end
