# Scaling by powers of two, which is exact, and keeps the squares of any block in range.

"A power of two per lane, in two halves: as one factor it could overflow."
struct Scale{V}
    first::V
    second::V
end

@inline (scale::Scale)(x) = x * scale.first * scale.second

Base.inv(scale::Scale{V}) where {V} = Scale(one(V) / scale.first, one(V) / scale.second)

"2^power, for a power in the normal range."
@inline function power_of_two(::Type{T}, power::Int) where {T<:HardwareFloat}
    biased = (power + Base.exponent_bias(T)) % Base.uinttype(T)
    return reinterpret(T, biased << Base.significand_bits(T))
end

"The scale that brings `largest` into [1, 2)."
@inline function normalizing_scale(largest::V) where {V}
    T = float_type(V)
    power(i) = lane(largest, i) == 0 ? 0 : -exponent(lane(largest, i))
    return Scale(from_lanes(i -> power_of_two(T, power(i) ÷ 2), V),
        from_lanes(i -> power_of_two(T, power(i) - power(i) ÷ 2), V))
end
