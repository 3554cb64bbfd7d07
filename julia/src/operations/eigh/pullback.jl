"The pullback of `(A + A') / 2 = V * Diagonal(D) * V'`. `gV` may cover only the first vectors."
function pull_back(::Factorization{<:EighFamily}, (D, V), (gD, gV), fix_gauge, broadening)
    columns, kept = V .* transpose(gD), axes(gV, 2)
    if !isempty(kept)
        guard = Guard(D, length(D), broadening)
        gV = fix_gauge ? through_gauge(V[:, kept], gV .* guard.unit) : gV .* guard.unit
        limits = gap_limits(guard, D, column_sizes(gV))
        over_gaps =
            reciprocal_sum.(guard, transpose(D[kept]), .-D, max.(limits, transpose(limits[kept])))
        # Only the skew part turns the vectors. The rest would cancel, but from a far greater size.
        turn = V' * gV
        turn[kept, :] = (turn[kept, :] .- turn[kept, :]') ./ 2
        columns[:, kept] .+= V * (turn .* over_gaps)
    end
    half = columns * V' ./ 2
    return half .+ half'
end
