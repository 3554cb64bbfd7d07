# The gradient of one block from the cotangents of its SVD, which may cover only the first r
# vectors. docs/gradients.md has the formula. It serves Julia, and the first order of torch and JAX
# on the CPU.

@inline function pullback_scratch(arena::Arena, ::Type{T}, m::Int, n::Int, r::Int) where {T}
    k = min(m, n)
    return (U=carve(arena, T, m, k), V=carve(arena, T, n, k), gU=carve(arena, T, m, r),
        gV=carve(arena, T, n, r), P=carve(arena, T, k, r), Q=carve(arena, T, k, r),
        gA=carve(arena, T, m, n), s=carve(arena, real(T), k), gs=carve(arena, real(T), r),
        weights=carve(arena, real(T), k))
end

"What a pullback has to know of the call."
struct PullbackOptions
    fix_gauge::Bool
    broadening::Float64         # negative for none
    powers::NTuple{2,Float64}   # of the values, as a truncation's U and V absorb them
    kept::Int                   # so many vectors do
end

PullbackOptions(fix_gauge::Bool, broadening::Float64) =
    PullbackOptions(fix_gauge, broadening, (0.0, 0.0), 0)

"""
Set `gA` from the other tiles, of which `s`, `gU`, `gV`, `P` and `Q` are overwritten. `product!`
acts as `multiply!`.
"""
function svd_pullback!(product!::F, tiles, options::PullbackOptions) where {F}
    (; U, V, gU, gV, P, Q, gA, s, gs, weights) = tiles
    (m, n), (k, r), R = size(gA), size(P), eltype(s)
    # Divisions come last and are by numbers of order 1, so only a result that must can overflow.
    guard = Guard(s[1], max(m, n), options.broadening)
    foreach(i -> s[i] *= guard.unit, 1:k)
    for j in 1:r
        scale_column!(gU, j, guard.unit)
        scale_column!(gV, j, guard.unit)
        options.fix_gauge && add_phase_cotangent!(gU, U, j, phase_cotangent(V, gV, j))
    end
    to_weights = set_weights!(weights, gU, gs, gV)
    product!(P, 'C', U, 'N', gU, false)
    product!(Q, 'C', V, 'N', gV, false)

    # P and Q become the coefficients of U and V in gA = gU V[:, 1:r]ᴴ + U[:, 1:r] gVᴴ.
    tilt(j, overhangs) = overhangs ? over_value(guard, s[j], weights[j]) : zero(R)
    absorbs = options.broadening < 0 && options.powers != (0.0, 0.0)
    for j in 1:r
        left, right = tilt(j, m > k), tilt(j, n > k)
        for i in j:k
            p, q, weight = P[i, j], Q[i, j], larger(weights[i], weights[j])
            pᴴ, qᴴ = i <= r ? (conj(P[j, i]), conj(Q[j, i])) : (zero(p), zero(q))
            together, against = ((p + q) - (pᴴ + qᴴ)) / 2, ((p - q) - (pᴴ - qᴴ)) / 2
            # `absorb` makes up for a turn, so there all values that nearly agree count as equal.
            numerator = larger(largest_part(together) * to_weights, absorbs ? s[j] : zero(R))
            over = over_gap(guard, s[j], s[i], weight, numerator)
            together, against = together * over, against * over_sum(guard, s[j], s[i], weight)
            if absorbs && over == 0 && j < i <= options.kept
                a, b = R.(options.powers)
                together = ((a * p + b * q) * over_value(guard, s[j], weights[j]) +
                            (a * pᴴ + b * qᴴ) * over_value(guard, s[i], weights[i])) / 2
            end
            if j < i <= r
                P[j, i] = conj(together - against) - conj(pᴴ) * tilt(i, m > k)
                Q[j, i] = -conj(qᴴ) * tilt(i, n > k)
            end
            P[i, j] = together + against - p * left + (i == j ? gs[j] : zero(R))
            Q[i, j] = (i > r ? together - against : zero(q)) - q * right
        end
        scale_column!(gU, j, left)
        scale_column!(gV, j, right)
    end
    product!(gU, 'N', U, 'N', P, true)
    product!(gA, 'N', gU, 'C', leading(V, n, r), false)
    r < n || return
    product!(gV, 'N', V, 'N', Q, true)
    product!(gA, 'N', leading(U, m, r), 'C', gV, true)
    return
end

"Fill in each value's weight, and return the factor that scales a cotangent to one."
function set_weights!(weights::Span{R}, gU::Tile, gs::Span{R}, gV::Tile) where {R}
    largest(X, j) = j > X.cols ? zero(R) : mapreduce(largest_part, larger, column(X, j))
    foreach(j -> weights[j] = max(largest(gU, j), largest(gV, j)), eachindex(weights))
    factor = unit_for(max(maximum(weights), maximum(abs, gs)))
    foreach(j -> weights[j] *= factor, eachindex(weights))
    return factor
end
