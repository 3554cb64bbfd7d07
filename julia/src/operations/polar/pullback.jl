"It divides by sums of values only, never by their gaps, and so is exact at equal values."
function pull_back(polar::PolarDecomposition, (U, S, Vh), cotangents, options)
    (U, Vh), (gW, gP) = as_left(polar, U, Vh), as_left(polar, cotangents...)
    guard = Guard(maximum(S; init=zero(eltype(S))), max(size(gW)...), options.broadening)
    y, gW, gP = S .* guard.unit, gW .* guard.unit, (gP .+ gP') ./ 2
    weight = one(guard.unit)    # W holds all vectors at full size
    X, G = U' * gW * Vh', Vh * gP * Vh'
    turn = X .- G .* transpose(y)
    over_sums = over_sum.(guard, y, transpose(y), weight)
    rows, over_values = ((turn .- turn') .* over_sums .+ G) * Vh, over_value.(guard, y, weight)
    length(S) < size(gW, 2) &&
        (rows .+= over_values .* (U' * gW .- X * Vh) .+ 2 .* (Vh * gP .- G * Vh))
    gradient = U * rows
    length(S) < size(gW, 1) && (gradient .+= ((gW * Vh' .- U * X) .* transpose(over_values)) * Vh)
    return polar.is_left ? gradient : permutedims(gradient)
end
