# The gradient of one block from the cotangents of its SVD, which may cover only the first r
# vectors. docs/gradients.md has the formula. It serves Julia, and torch's first order on the CPU.

@inline function pullback_scratch(arena::Arena, ::Type{T}, m::Int, n::Int, r::Int) where {T}
    k = min(m, n)
    return (U=carve(arena, T, m, k), V=carve(arena, T, n, k), gU=carve(arena, T, m, r),
        gV=carve(arena, T, n, r), P=carve(arena, T, k, r), Q=carve(arena, T, k, r),
        gA=carve(arena, T, m, n), s=carve(arena, real(T), k), gs=carve(arena, real(T), r),
        limits=carve(arena, real(T), k))
end

"Set `gA` from the other tiles, of which `s`, `gU`, `gV`, `P` and `Q` are overwritten."
function svd_pullback!(tiles, turns_phases::Bool, broadening::Float64)
    (; U, V, gU, gV, P, Q, gA, s, gs, limits) = tiles
    (m, n), (k, r), R = size(gA), size(P), eltype(s)
    # Divisions come last and are by numbers of order 1, so only a result that must can overflow.
    unit = s[1] == 0 ? zero(R) : inv(max(s[1], floatmin(R)))
    foreach(i -> s[i] *= unit, 1:k)
    for j in 1:r
        scale_column!(gU, j, unit)
        scale_column!(gV, j, unit)
        turns_phases && add_torque!(gU, U, j, torque(V, gV, j))
    end
    set_gap_limits!(limits, s, gU, gV)
    multiply!(P, 'C', U, 'N', gU, false)
    multiply!(Q, 'C', V, 'N', gV, false)

    # P and Q become the coefficients of U and V in gA = gU V[:, 1:r]ᴴ + U[:, 1:r] gVᴴ.
    over(x, i, j) = guarded_reciprocal(x, max(limits[i], limits[j]), broadening)
    tilt(j, overhangs) = overhangs ? over(s[j], j, j) : zero(R)
    for j in 1:r
        left, right = tilt(j, m > k), tilt(j, n > k)
        for i in j:k
            p, q = P[i, j], Q[i, j]
            pᴴ, qᴴ = i <= r ? (conj(P[j, i]), conj(Q[j, i])) : (zero(p), zero(q))
            together = ((p + q) - (pᴴ + qᴴ)) * (over(s[j] - s[i], i, j) / 2)
            against = ((p - q) - (pᴴ - qᴴ)) * (over(s[j] + s[i], i, j) / 2)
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
    multiply!(gU, 'N', U, 'N', P, true)
    multiply!(gA, 'N', gU, 'C', leading(V, n, r), false)
    r < n || return
    multiply!(gV, 'N', V, 'N', Q, true)
    multiply!(gA, 'N', leading(U, m, r), 'C', gV, true)
    return
end

function set_gap_limits!(limits::Span{R}, s::Span{R}, gU::Tile, gV::Tile) where {R}
    largest(X, j) = j > X.cols ? zero(R) : mapreduce(largest_part, larger, column(X, j))
    foreach(j -> limits[j] = max(largest(gU, j), largest(gV, j)), eachindex(s))
    heaviest, side = maximum(limits), max(gU.rows, gV.rows)
    foreach(j -> limits[j] = gap_limit(s[j], limits[j] / heaviest, side), eachindex(s))
end
