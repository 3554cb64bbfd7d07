"LQ is the QR factorization of the transpose."
function pull_back((; form)::Factorization{<:QrFamily}, factors, cotangents, (; broadening))
    form.orientation == AS_GIVEN && return qr_gradient(factors, cotangents, broadening)
    transposed(pair) = map(permutedims, reverse(pair))
    return permutedims(qr_gradient(transposed(factors), transposed(cotangents), broadening))
end

"What a diagonal entry of `R` divides is as large as its column of `gQ` or the later rows."
function diagonal_weights(guard::Guard, R, gQ)
    rows, sizes = column_sizes(transpose(R)) .* guard.unit, column_sizes(gQ)
    later = column_sizes(rows .* (axes(R, 1) .>= axes(R, 1)'))
    return max.(later, sizes .* unit_for(maximum(sizes; init=zero(guard.unit))))
end

function qr_gradient((Q, R), (gQ, gR), broadening)
    largest, square = maximum(abs, R; init=zero(real(eltype(R)))), 1:minimum(size(R))
    guard = Guard(largest, max(size(Q, 1), size(R, 2)), broadening)
    gQ, gR = fold_extra(Q, gQ, length(square)) .* guard.unit, LinearAlgebra.triu(gR[square, :])
    Q, R = Q[:, square], R[square, :]
    inner = Q' * gQ
    gturn = inner .- gR * (R .* guard.unit)'
    gdivided = Q * ((gturn .- gturn') .* ((square .> square') .+ (square .>= square')) ./ 2)
    size(Q, 1) > size(Q, 2) && (gdivided .+= gQ .- Q * inner)
    # Back substitution, in which each division by a diagonal entry is guarded.
    diagonal = real.(R[LinearAlgebra.diagind(R)])
    over_diagonal = over_value.(guard, diagonal .* guard.unit, diagonal_weights(guard, R, gQ))
    triangle = LinearAlgebra.UnitUpperTriangular(R[:, square] .* guard.unit .* over_diagonal)
    gradient = Q * gR
    gradient[:, square] .+= LinearAlgebra.rdiv!(gdivided .* transpose(over_diagonal), triangle')
    return gradient
end
