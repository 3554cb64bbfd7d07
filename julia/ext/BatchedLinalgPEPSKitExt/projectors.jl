# Projectors from the enlarged corners, whose product is formed only where that is faster.

const Corners = Tuple{Vararg{TensorMap{T}}} where {T<:BlasFloat}
const DirectSvd = SVDAdjoint{<:MAK.TruncatedAlgorithm{<:Direct}}

"Contracting a tensor with `corner` is multiplying it by this."
function twisted(corner::TensorMap)
    BraidingStyle(sectortype(corner)) isa Fermionic || return corner
    return twist(corner, filter(axis -> isdual(space(corner, axis)), codomainind(corner)))
end

"""
A corner is D² times as wide as the bond that is kept of it. From these ratios on, iterating on two
corners, and on four, beats their product with the spectra that CTMRG has.
"""
const LEAST_ENLARGEMENT = (two=120, four=60)

function may_iterate(corners::Tuple)
    least = length(corners) == 2 ? LEAST_ENLARGEMENT.two : LEAST_ENLARGEMENT.four
    return dim(codomain(first(corners))) >= least * dim(space(first(corners), 1))
end

"PEPSKit's projectors, and their `info`."
function direct_projectors(corners::NTuple{N,TensorMap}, alg::SVDAdjoint) where {N}
    factors = (first(corners), map(twisted, Base.tail(corners))...)
    U, S, V, error = truncate_unit_product(factors, alg.fwd_alg, may_iterate(corners))
    # The bond that is cut lies in the middle. The projectors leave out its twist.
    before, after = factors[1:N÷2], (corners[N÷2+1], factors[N÷2+2:N]...)
    inverse_root = PEPSKit.sdiag_pow(S, -0.5)
    P_left = foldr(*, after; init=V') * inverse_root
    P_right = inverse_root * foldl(*, before; init=U')
    return (P_left, P_right), (; U, S, V, truncation_error=error / norm(S))
end

"Whether two results of `compute_projector` agree in all that does not depend on their gauge."
function same_projectors((ours, our_info), (theirs, their_info))
    joined((P_left, P_right), info) = P_left * info.S * P_right
    unit(info) = info.S / norm(info.S)
    return keys(our_info) == keys(their_info) && unit(our_info) ≈ unit(their_info) &&
        joined(ours, our_info) ≈ joined(theirs, their_info)
end

"`by_pepskit` is its own method."
function checked_projectors(by_pepskit::F, corners::Corners, alg) where {F}
    ours(corners) = direct_projectors(corners, alg.decomposition_alg)
    tiny() = map(miniature, corners)
    agrees() = same_projectors(ours(tiny()), by_pepskit(tiny(), alg))
    is_finite() = all(isfinite ∘ norm, first(by_pepskit(tiny(), alg)))
    return passes(agrees, PROJECTORS, typeof((corners, alg)), is_finite) ? ours(corners) :
        by_pepskit(corners, alg)
end

for Kind in (HalfInfiniteProjector, FullInfiniteProjector)
    require_method(PEPSKit.compute_projector, Tuple{Any,Kind})
    @eval PEPSKit.compute_projector(corners::Corners, alg::$Kind{<:DirectSvd}) =
        checked_projectors(corners, alg) do corners, alg
            invoke(PEPSKit.compute_projector, Tuple{Any,$Kind}, corners, alg)
        end
end
