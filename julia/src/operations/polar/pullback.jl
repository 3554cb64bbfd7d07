"It divides by sums of values only, never by their gaps, and so is exact at equal values."
function pull_back(polar::PolarDecomposition, (U, S, Vh), cotangents, _, broadening)
    (U, Vh), (gW, gP) = as_left(polar, U, Vh), as_left(polar, cotangents...)
    guard = Guard(S, max(size(gW)...), broadening)
    limits, gW, gP = gap_limits(guard, S, one.(S)), gW .* guard.unit, (gP .+ gP') ./ 2
    X, G = U' * gW * Vh', Vh * gP * Vh'
    turn = X .- G .* transpose(S .* guard.unit)
    over_sums = reciprocal_sum.(guard, S, transpose(S), max.(limits, transpose(limits)))
    rows, over_values = ((turn .- turn') .* over_sums .+ G) * Vh, over.(guard, S, limits)
    length(S) < size(gW, 2) &&
        (rows .+= over_values .* (U' * gW .- X * Vh) .+ 2 .* (Vh * gP .- G * Vh))
    gradient = U * rows
    length(S) < size(gW, 1) && (gradient .+= ((gW * Vh' .- U * X) .* transpose(over_values)) * Vh)
    return polar.is_left ? gradient : permutedims(gradient)
end
