# What the pullbacks for Julia share. They work on one block, in arrays on the host. `gX` is the
# cotangent of `X`, and docs/gradients.md states the mathematics.

"""
    pull_back(operation, factors, cotangents, fix_gauge, broadening)

The gradient of one block, from the factors of `whole(operation)` and the cotangents of its own.
"""
function pull_back end

"The factorization that gives all that the pullback of `operation` needs."
whole(operation::Operation) = operation

"Measures a block's values in units of the largest, `c`, and keeps their reciprocals finite."
struct Guard{R}
    unit::R     # 1/c, or 0 in a zero block
    side::Int
    broadening::R   # negative for none
end

function Guard(entries::AbstractArray, side::Int, broadening::Float64)
    R = real(eltype(entries))
    largest = maximum(abs, entries; init=zero(R))
    return Guard(sign(largest) / max(largest, floatmin(R)), side, R(broadening))
end

Base.broadcastable(guard::Guard) = Ref(guard)

"The `gap_limit` of each of the `values`, of which the first have cotangents of these `sizes`."
function gap_limits(guard::Guard, values::AbstractVector, sizes::AbstractVector)
    weights = [sizes; zeros(eltype(values), length(values) - length(sizes))]
    return gap_limit.(values .* guard.unit, weights ./ maximum(weights; init=0), guard.side)
end

column_sizes(X) = vec(maximum(largest_part, X; dims=1, init=zero(real(eltype(X)))))

"The guarded `c/x`. Cotangents are multiplied by `1/c` first, so that nothing overflows early."
over(guard::Guard, x, limit) = guarded_reciprocal(x * guard.unit, limit, guard.broadening)

# Halving first keeps sums and differences of values near overflow finite.
reciprocal_sum(guard::Guard, a, b, limit) =
    guarded_reciprocal((a / 2 + b / 2) * guard.unit * 2, limit, guard.broadening)

"Add to `gU` what reaches the vectors `U` through gauge fixing, and return it."
function through_gauge(U::Matrix{T}, gU::Matrix{T}) where {T}
    tile(X) = Tile{T}(pointer(X), size(X)..., sizeof(T), size(X, 1) * sizeof(T))
    GC.@preserve U gU foreach(j -> add_torque!(tile(gU), tile(U), j, zero(real(T))), axes(U, 2))
    return gU
end

"""
The cotangent of the first `count` columns of the unitary `X`. The others only follow those, so as
to stay orthogonal to them.
"""
fold_extra(X, gX, count::Int) =
    gX[:, 1:count] .- X[:, count+1:end] * (gX[:, count+1:end]' * X[:, 1:count])
