"The pullback of `(A + A') / 2 = V * Diagonal(D) * V'`. `gV` may cover only the first vectors."
function pull_back(::Factorization{<:EighFamily}, (D, V), (gD, gV), (; fix_gauge, broadening))
    columns, kept = V .* transpose(gD), axes(gV, 2)
    if !isempty(kept)
        guard = Guard(maximum(abs, D), length(D), broadening)
        y = D .* guard.unit
        gV = fix_gauge ? through_gauge(V[:, kept], gV .* guard.unit) : gV .* guard.unit
        # Only the skew part turns the vectors. The rest would cancel, but from a far greater size.
        turn = V' * gV
        turn[kept, :] = (turn[kept, :] .- turn[kept, :]') ./ 2
        sizes = [column_sizes(gV); zero(D[length(kept)+1:end])]
        to_weights = unit_for(max(maximum(sizes), maximum(abs, gD)))
        weights = max.(sizes, transpose(sizes[kept])) .* to_weights
        numerators = largest_part.(turn) .* to_weights
        over_gaps = over_gap.(guard, transpose(y[kept]), y, weights, numerators)
        columns[:, kept] .+= V * (turn .* over_gaps)
    end
    half = columns * V' ./ 2
    return half .+ half'
end
