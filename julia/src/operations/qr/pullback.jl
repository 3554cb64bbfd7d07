"LQ is the QR factorization of the transpose."
function pull_back((; form)::Factorization{<:QrFamily}, factors, cotangents, _, broadening)
    form.orientation == AS_GIVEN && return qr_gradient(factors, cotangents, broadening)
    transposed(pair) = map(permutedims, reverse(pair))
    return permutedims(qr_gradient(transposed(factors), transposed(cotangents), broadening))
end

"What a diagonal entry of `R` divides is as large as its column of `gQ` or the later rows."
function diagonal_limits(guard::Guard, diagonal, R, gQ)
    rows, sizes = column_sizes(transpose(R)) .* guard.unit, column_sizes(gQ)
    later = column_sizes(rows .* (axes(R, 1) .>= axes(R, 1)'))
    weights = max.(later, sizes ./ max(maximum(sizes; init=0), floatmin(guard.unit)))
    return gap_limit.(diagonal .* guard.unit, weights, guard.side)
end

function qr_gradient((Q, R), (gQ, gR), broadening)
    guard, square = Guard(R, max(size(Q, 1), size(R, 2)), broadening), 1:minimum(size(R))
    gQ, gR = fold_extra(Q, gQ, length(square)) .* guard.unit, LinearAlgebra.triu(gR[square, :])
    Q, R = Q[:, square], R[square, :]
    inner = Q' * gQ
    gturn = inner .- gR * (R .* guard.unit)'
    gdivided = Q * ((gturn .- gturn') .* ((square .> square') .+ (square .>= square')) ./ 2)
    size(Q, 1) > size(Q, 2) && (gdivided .+= gQ .- Q * inner)
    # Back substitution, in which each division by a diagonal entry is guarded.
    diagonal = real.(R[LinearAlgebra.diagind(R)])
    over_diagonal = over.(guard, diagonal, diagonal_limits(guard, diagonal, R, gQ))
    triangle = LinearAlgebra.UnitUpperTriangular(R[:, square] .* guard.unit .* over_diagonal)
    gradient = Q * gR
    gradient[:, square] .+= LinearAlgebra.rdiv!(gdivided .* transpose(over_diagonal), triangle')
    return gradient
end
