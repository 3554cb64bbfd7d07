# The pullbacks for one block.

"Measures a block's values in units of the largest, `c`, and keeps their reciprocals finite."
struct Guard{R}
    unit::R     # 1/c, or 0 in a zero block
    side::Int
    broadening::R   # negative for none
end

function Guard(entries::AbstractArray, side::Int, broadening)
    R = real(eltype(entries))
    largest = maximum(abs, entries; init=zero(R))
    return Guard(sign(largest) / max(largest, floatmin(R)), side, R(something(broadening, -1)))
end

Base.broadcastable(guard::Guard) = Ref(guard)

"The `gap_limit` of each of the `values`, of which the first have cotangents of these `sizes`."
function gap_limits(guard::Guard, values::AbstractVector, sizes::AbstractVector)
    weights = fill!(similar(values), 0)
    weights[eachindex(sizes)] = sizes
    return gap_limit.(values .* guard.unit, weights ./ maximum(weights; init=0), guard.side)
end

column_sizes(X) = vec(maximum(largest_part, X; dims=1, init=zero(real(eltype(X)))))

"The guarded `c/x`. Cotangents are multiplied by `1/c` first, so that nothing overflows early."
reciprocal(guard::Guard, x, limit) = guarded_reciprocal(x * guard.unit, limit, guard.broadening)

# Halving first keeps sums and differences of values near overflow finite.
reciprocal_sum(guard::Guard, a, b, limit) =
    guarded_reciprocal((a / 2 + b / 2) * guard.unit * 2, limit, guard.broadening)

"For row i and column j of `kept`, the larger of the two limits."
pair_limits(limits::AbstractVector, kept) = max.(limits, transpose(limits[kept]))

"The derivative of the loss by the phase of each column, as a row."
torques(U, gU) = imag.(sum(conj.(U) .* gU; dims=1))

"""
`gU` plus what reaches `U` through gauge fixing. A change that would move a column's pivot off the
real axis is followed by a turn through the angle `-imag(dU[pivot]) / U[pivot]`.
"""
function through_gauge(U, gU, torque)
    squares, rows = abs2.(U), axes(U, 1)
    tied = maximum(squares; dims=1) .* (1 - sqrt(eps(real(eltype(U)))))^2
    pivots = minimum(ifelse.(squares .>= tied, rows, typemax(Int)); dims=1)
    return ifelse.(rows .== pivots, gU .- im .* torque ./ real.(U), gU)
end

"The first columns of `X - X'`, where `X` is square and zero beyond the given `columns`."
function skew(columns)
    first = axes(columns, 2)
    result = copy(columns)
    result[first, :] .-= columns[first, :]'
    return result
end

"`columns` with its leading square made skew-Hermitian."
function half_skew(columns)
    result = skew(columns)
    result[axes(columns, 2), :] ./= 2
    return result
end

"The pullback of `A = U * Diagonal(S) * Vh`. `gU` and `gVh` may cover only the first vectors."
function svd_gradient((U, S, Vh), (gU, gS, gVh), fix_gauge::Bool, broadening)
    columns = U .* transpose(gS)
    kept, rest = axes(gU, 2), size(gU, 2)+1:length(S)
    isempty(kept) && return columns * Vh
    guard = Guard(S, max(size(U, 1), size(Vh, 2)), broadening)
    U₁, S₁, V₁ = U[:, kept], transpose(S[kept]), copy(Vh[kept, :]')
    gU, gV = gU .* guard.unit, gVh' .* guard.unit
    if fix_gauge && eltype(U) <: Complex
        gU = through_gauge(U₁, gU, torques(U₁, gU) .+ torques(V₁, gV))
    end
    P, Q = U' * gU, Vh * gV
    limits = gap_limits(guard, S, max.(column_sizes(gU), column_sizes(gV)))
    together = skew(P .+ Q) .* reciprocal_sum.(guard, S₁, .-S, pair_limits(limits, kept)) ./ 2
    against = skew(P .- Q) .* reciprocal_sum.(guard, S₁, S, pair_limits(limits, kept)) ./ 2
    over_values = reciprocal.(guard, S₁, transpose(limits[kept]))
    columns[:, kept] .+= U * (together .+ against)
    size(U, 1) > length(S) && (columns[:, kept] .+= (gU .- U * P) .* over_values)
    right = Vh[rest, :]' * (together .- against)[rest, :]
    size(Vh, 2) > length(S) && (right .+= (gV .- Vh' * Q) .* over_values)
    return columns * Vh .+ U₁ * right'
end

"The extra vectors of a full SVD only follow the others, so as to stay orthogonal to them."
function full_svd_gradient((U, S, Vh), (gU, gS, gVh), fix_gauge::Bool, broadening)
    kept = eachindex(S)
    function fold_extra(X, gX, gauged::Bool)
        extra, gextra = X[:, length(S)+1:end], gX[:, length(S)+1:end]
        if gauged && !isempty(extra)
            gextra = through_gauge(extra, gextra, torques(extra, gextra))
        end
        return gX[:, kept] .- extra * (gextra' * X[:, kept])
    end
    gU₁, gV₁ = fold_extra(U, gU, fix_gauge && eltype(U) <: Complex),
        fold_extra(copy(Vh'), copy(gVh'), false)
    return svd_gradient((U[:, kept], S, Vh[kept, :]), (gU₁, gS, gV₁'), fix_gauge, broadening)
end

"The pullback of `(A + A') / 2 = V * Diagonal(D) * V'`. `gV` may cover only the first vectors."
function eigh_gradient((D, V), (gD, gV), fix_gauge::Bool, broadening)
    columns, kept = V .* transpose(gD), axes(gV, 2)
    if !isempty(kept)
        guard, V₁ = Guard(D, length(D), broadening), V[:, kept]
        gV = gV .* guard.unit
        fix_gauge && eltype(V) <: Complex && (gV = through_gauge(V₁, gV, torques(V₁, gV)))
        limits = pair_limits(gap_limits(guard, D, column_sizes(gV)), kept)
        over_gaps = reciprocal_sum.(guard, transpose(D[kept]), .-D, limits)
        # Only the skew part turns the vectors. The rest would cancel, but from a far greater size.
        columns[:, kept] .+= V * (half_skew(V' * gV) .* over_gaps)
    end
    half = columns * V' ./ 2
    return half .+ half'
end

"What a diagonal entry of `R` divides is as large as its column of `gQ` or the later rows."
function diagonal_limits(guard::Guard, diagonal, R, gQ)
    rows, sizes = column_sizes(transpose(R)) .* guard.unit, column_sizes(gQ)
    later = column_sizes(rows .* (axes(R, 1) .>= axes(R, 1)'))
    weights = max.(later, sizes ./ max(maximum(sizes; init=0), floatmin(guard.unit)))
    return gap_limit.(diagonal .* guard.unit, weights, guard.side)
end

"The pullback of `A = Q * R`."
function qr_gradient((Q, R), (gQ, gR), broadening)
    guard, square = Guard(R, max(size(Q, 1), size(R, 2)), broadening), axes(R, 1)
    gQ, gR = gQ .* guard.unit, LinearAlgebra.triu(gR)
    inner = Q' * gQ
    gturn = inner .- gR * (R .* guard.unit)'
    gdivided = Q * ((gturn .- gturn') .* ((square .> square') .+ (square .>= square')) ./ 2)
    size(Q, 1) > size(Q, 2) && (gdivided .+= gQ .- Q * inner)
    # Back substitution, in which each division by a diagonal entry is guarded.
    diagonal = real.(R[LinearAlgebra.diagind(R)])
    over_diagonal = reciprocal.(guard, diagonal, diagonal_limits(guard, diagonal, R, gQ))
    triangle = LinearAlgebra.UnitUpperTriangular(R[:, square] .* guard.unit .* over_diagonal)
    gradient = Q * gR
    gradient[:, square] .+= LinearAlgebra.rdiv!(gdivided .* transpose(over_diagonal), triangle')
    return gradient
end

"The pullback of `A = L * Q`, which is the QR factorization of the transpose."
function lq_gradient(factors, cotangents, broadening)
    transposed(pair) = map(permutedims, reverse(pair))
    return permutedims(qr_gradient(transposed(factors), transposed(cotangents), broadening))
end
