# The eigenpairs of [a b; c d] in closed form. The iteration ends in such blocks, and a block of
# side 2 needs nothing else.

"Stands for the modulus, which it exceeds by √2 at most."
@inline rough_size(x::Real) = abs(x)
@inline rough_size(x::Complex) = abs(real(x)) + abs(imag(x))

"""
The two `values` and their `vectors`, for entries of a size up to about 1, where `c` is not tiny. Of
a real block's conjugates, that with the positive imaginary part comes first.
"""
@inline function solve_two_by_two(a::T, b::T, c::T, d::T) where {T}
    C, scale = complex(T), normalizing_scale(max(rough_size(a - d), rough_size(b), rough_size(c)))
    half_gap, upper, lower = scale(a - d) / 2, scale(b), scale(c)
    discriminant, unscale = half_gap * half_gap + upper * lower, inv(scale)
    if T <: Real && discriminant < 0
        offset = C(half_gap, sqrt(-discriminant))
        value = d + unscale(offset)
        return (values=(value, conj(value)),
            vectors=((offset, C(lower)), (conj(offset), C(lower))))
    end
    # The values lie `far` and `near` from d. The first offset comes without cancellation, and the
    # second from it. Each value is then a diagonal entry and a correction, however small it is.
    root = sqrt(discriminant)
    far = real(conj(half_gap) * root) >= 0 ? half_gap + root : half_gap - root
    near = abs2(far) < floatmin(real(T)) ? 2half_gap - far :
        -(upper * lower) * conj(far) / abs2(far)
    return (values=(C(a - unscale(near)), C(d + unscale(near))),
        vectors=((C(far), C(lower)), (C(upper), C(-far))))
end

"Fill `found` for a block of side 2, unless it is not finite or all but triangular. Return whether."
@inline function eig_of_two_by_two!(found::Eigenpairs, A::Tile{T}) where {T}
    entries = (A[1, 1], A[1, 2], A[2, 1], A[2, 2])
    size = sum(map(rough_size, entries))
    coupling = smaller(rough_size(entries[2]), rough_size(entries[3]))
    coupling > size * sqrt(safe_square(T)) || return false
    scale = normalizing_scale(size)
    (; values, vectors) = solve_two_by_two(map(scale, entries)...)
    found.values[1], found.values[2] = map(inv(scale), values)
    if found.vectors.cols > 0
        found.vectors[1, 1], found.vectors[2, 1] = vectors[1]
        found.vectors[1, 2], found.vectors[2, 2] = vectors[2]
    end
    return true
end
