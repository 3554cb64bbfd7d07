# How pivots are compared, and divided by. All of it serves plain numbers and lanes alike.

"As in LAPACK, which takes no root for this."
@inline pivot_size(x::Real) = abs(x)
@inline pivot_size(x::Complex) = abs(real(x)) + abs(imag(x))

"Whether `Divisor` can take a pivot of this `size`. NaN fails."
@inline is_in_range(size::R) where {R} = at_most(size, R(floatmax(float_type(R)) / 8))

"""
Divides as `x * turn / length`, where a real `turn` is 1. Unlike a product with the reciprocal, that
cannot overflow for a tiny pivot, and gives exactly 1 for the pivot itself, so equal rows cancel.
"""
struct Divisor{T,R}
    turn::T
    length::R
end

@inline Divisor(pivot::Real) = Divisor(one(pivot), pivot)

@inline function Divisor(pivot::Complex)
    scale = normalizing_scale(pivot_size(pivot))
    turn = Complex(scale(real(pivot)), -scale(imag(pivot)))
    return Divisor(turn, real(unfused_product(pivot, turn)))
end

# A fused product would leave the rounding error of one term where two cancel.
@inline unfused_product(a::Complex, b::Complex) =
    Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)

@inline divided(x::R, by::Divisor{R}) where {R<:Real} = x / by.length
@inline divided(x::C, by::Divisor{C}) where {C<:Complex} = unfused_product(x, by.turn) / by.length
