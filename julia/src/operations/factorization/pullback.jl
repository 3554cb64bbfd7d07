# What the pullbacks for Julia share. They work on one block, in arrays on the host. `gX` is the
# cotangent of `X`, and docs/gradients.md states the mathematics.

"""
    pull_back(operation, factors, cotangents, options::PullbackOptions)

The gradient of one block, from the factors of `whole(operation)` and the cotangents of the outputs.
An operation with several inputs gives a tuple, with a gradient for each.
"""
function pull_back end

"The factorization that gives all that the pullback of `operation` needs."
whole(operation::Operation) = operation

column_sizes(X) = vec(maximum(largest_part, X; dims=1, init=zero(real(eltype(X)))))

"Add to `gU` what reaches the vectors `U` through gauge fixing, and return it."
function through_gauge(U::Matrix{T}, gU::Matrix{T}) where {T}
    tile(X) = Tile{T}(pointer(X), size(X)..., sizeof(T), size(X, 1) * sizeof(T))
    GC.@preserve U gU for j in axes(U, 2)
        add_phase_cotangent!(tile(gU), tile(U), j, zero(real(T)))
    end
    return gU
end

"""
The cotangent of the first `count` columns of the unitary `X`. The others only follow those, so as
to stay orthogonal to them.
"""
fold_extra(X, gX, count::Int) =
    gX[:, 1:count] .- X[:, count+1:end] * (gX[:, count+1:end]' * X[:, 1:count])
