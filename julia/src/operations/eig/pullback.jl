# With P = V⁻¹ dA V and Fᵢⱼ = 1 / (dⱼ - dᵢ): dD = diag P, and dV is V (F ∘ P), less each column's
# part along its own vector, which keeps the norm at 1. A defective block has no derivative.

"The gradient of one block, which is complex for a real one too."
function pull_back(::Eigendecomposition, (D, V), (gD, gV), (; fix_gauge, broadening))
    middle = Matrix(LinearAlgebra.Diagonal(gD))
    if !iszero(gV)
        guard = Guard(maximum(abs, D), length(D), broadening)
        y = D .* guard.unit
        gV = fix_gauge ? through_gauge(V, gV .* guard.unit) : gV .* guard.unit
        turn = V' * (gV .- V .* sum(conj(V) .* gV; dims=1))
        sizes = column_sizes(gV)
        to_weights = unit_for(max(maximum(sizes), maximum(abs, gD)))
        weights = max.(sizes, transpose(sizes)) .* to_weights
        numerators = largest_part.(turn) .* to_weights
        middle .+= turn .* conj.(over_complex_gap.(guard, transpose(y), y, weights, numerators))
    end
    # A defective block that the loss does not depend on must not spoil the others' gradients.
    iszero(middle) && return middle
    all(isfinite, V) || return fill!(middle, NaN)
    return LinearAlgebra.lu!(Matrix(V'); check=false) \ (middle * V')
end

"The guarded 1/(a - b), by the rule of `over_gap` for its modulus."
function over_complex_gap(guard::Guard{R}, a::Complex{R}, b::Complex{R}, weight::R,
    numerator::R) where {R}
    y = max(abs(a), abs(b))
    least = max(least_relative_gap(R) * max(y, weight), numerator / MOST_GROWTH)
    return conj(sign(a - b)) * guarded_reciprocal(guard, abs(a - b), y, least)
end
