# The pullbacks for one block.

"Measures a block's values in units of the largest, `c`, and keeps their reciprocals finite."
struct Guard{R,B<:Union{R,Nothing}}
    unit::R     # 1/c, or 0 in a zero block
    broadening::B
end

function Guard(entries::AbstractArray, broadening)
    R = real(eltype(entries))
    largest = maximum(abs, entries; init=zero(R))
    unit = sign(largest) / max(largest, floatmin(R))
    return Guard(unit, broadening === nothing ? nothing : max(R(broadening), floatmin(R)))
end

Base.broadcastable(guard::Guard) = Ref(guard)

"The guarded `c/x`. Cotangents are multiplied by `1/c` first, so that nothing overflows early."
reciprocal(guard::Guard, x) = scaled_reciprocal(x * guard.unit, guard.broadening)

scaled_reciprocal(y::R, ::Nothing) where {R} = abs(y) <= eps(R)^R(3 / 4) ? zero(R) : inv(y)
scaled_reciprocal(y, broadening) = y / (y^2 + broadening)

# Halving first keeps sums and differences of values near overflow finite.
reciprocal_sum(guard::Guard, a, b) =
    scaled_reciprocal((a / 2 + b / 2) * guard.unit * 2, guard.broadening)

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

"The pullback of `A = U * Diagonal(S) * Vh`. `gU` and `gVh` may cover only the first vectors."
function svd_gradient((U, S, Vh), (gU, gS, gVh), fix_gauge::Bool, broadening)
    columns = U .* transpose(gS)
    kept, rest = axes(gU, 2), size(gU, 2)+1:length(S)
    isempty(kept) && return columns * Vh
    guard, U₁, S₁, V₁ = Guard(S, broadening), U[:, kept], transpose(S[kept]), copy(Vh[kept, :]')
    gU, gV = gU .* guard.unit, gVh' .* guard.unit
    if fix_gauge && eltype(U) <: Complex
        gU = through_gauge(U₁, gU, torques(U₁, gU) .+ torques(V₁, gV))
    end
    P, Q = U' * gU, Vh * gV
    together = skew(P .+ Q) .* reciprocal_sum.(guard, S₁, .-S) ./ 2
    against = skew(P .- Q) .* reciprocal_sum.(guard, S₁, S) ./ 2
    columns[:, kept] .+= U * (together .+ against)
    size(U, 1) > length(S) && (columns[:, kept] .+= (gU .- U * P) .* reciprocal.(guard, S₁))
    right = Vh[rest, :]' * (together .- against)[rest, :]
    size(Vh, 2) > length(S) && (right .+= (gV .- Vh' * Q) .* reciprocal.(guard, S₁))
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
        guard, V₁ = Guard(D, broadening), V[:, kept]
        gV = gV .* guard.unit
        fix_gauge && eltype(V) <: Complex && (gV = through_gauge(V₁, gV, torques(V₁, gV)))
        columns[:, kept] .+= V * ((V' * gV) .* reciprocal_sum.(guard, transpose(D[kept]), .-D))
    end
    half = columns * V' ./ 2
    return half .+ half'
end

"The pullback of `A = Q * R`."
function qr_gradient((Q, R), (gQ, gR), broadening)
    guard, square = Guard(R, broadening), axes(R, 1)
    gQ, gR = gQ .* guard.unit, LinearAlgebra.triu(gR)
    inner = Q' * gQ
    gturn = inner .- gR * (R .* guard.unit)'
    gdivided = Q * ((gturn .- gturn') .* ((square .> square') .+ (square .>= square')) ./ 2)
    size(Q, 1) > size(Q, 2) && (gdivided .+= gQ .- Q * inner)
    # Back substitution, in which each division by a diagonal entry is guarded.
    over_diagonal = reciprocal.(guard, real.(R[LinearAlgebra.diagind(R)]))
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
