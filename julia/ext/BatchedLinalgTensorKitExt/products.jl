# The truncated SVD of a product of tensors, which is formed only where that pays.

"What `limits_of` needs to know of a product once that is divided by its norm."
struct UnitProduct{I}
    sectors::Vector{I}
end

norm(::UnitProduct) = 1.0
TensorKit.blocksectors(product::UnitProduct) = product.sectors
TensorKit.sectortype(::UnitProduct{I}) where {I} = I

function BatchedLinalg.truncate_unit_product(factors::Tuple, alg::Truncating, may_iterate::Bool)
    result = may_iterate ? truncate_unformed(factors, alg) : nothing
    return @something result truncate_formed(factors, alg)
end

function truncate_formed(factors::Tuple, alg::Truncating)
    product = temporary_product(factors...)
    result = MAK.svd_trunc!(TensorKit.scale!(product, inv(norm(product))), alg)
    TO.tensorfree!(product, TO.DefaultAllocator())
    return result
end

function temporary_product(A::TensorMap, B::TensorMap, others::TensorMap...)
    pA, pB = map(t -> (TensorKit.codomainind(t), TensorKit.domainind(t)), (A, B))
    pAB = (first(pA), TensorKit.numout(A) .+ ntuple(identity, TensorKit.numin(B)))
    C = TO.tensoralloc_contract(scalartype(A), A, pA, false, B, pB, false, pAB, Val(true))
    mul!(C, A, B)
    isempty(others) && return C
    product = temporary_product(C, others...)
    TO.tensorfree!(C, TO.DefaultAllocator())
    return product
end

"The result is `nothing` if it takes the formed product to tell what `trunc` keeps."
function truncate_unformed(factors::NTuple{N,TensorMap{T}}, (; alg, trunc)::Truncating) where {N,T}
    outer = codomain(first(factors)) ← domain(last(factors))
    sectors = collect(sectortype(outer), blocksectors(outer))
    limits = limits_of(trunc, UnitProduct(sectors))
    (limits === nothing || isempty(sectors)) && return nothing
    kept, error = cut_product(factors, outer, sectors, limits, alg)
    # The core's error is an estimate, within a factor of two, and so the norm is known this well.
    least, scale, most = map(factor -> hypot(norm(kept[2]), factor * error), (0.5, 1, 2))
    floatmin(real(T)) < scale < Inf || return nothing
    if limits.atol !== nothing
        any(value -> limits.atol * least < value <= limits.atol * most, kept[2].data) &&
            return nothing
        kept, error = cut_further(kept, error, MAK.trunctol(; atol=limits.atol * scale))
    end
    U, S, Vh = kept
    S.data ./= scale
    return U, S, Vh, real(T)(error / scale)
end

"The product's largest value is at most its norm, so as `rtol` the limit `atol` keeps enough."
function cut_product(factors::Tuple, outer, sectors::Vector, limits::Limits, alg::Batched)
    like = first(factors)
    function new_kept(ranks::Vector{Int})
        bond = spacetype(like)(sectors .=> ranks)
        return similar(like, codomain(outer) ← bond), new_values(like, bond),
            similar(like, bond ← domain(outer))
    end
    kept = Ref{Base.promote_op(new_kept, Vector{Int})}()
    out = Decided() do ranks
        kept[] = new_kept(collect(ranks))
        map(t -> [block(t, c) for c in sectors], kept[])
    end
    named = map(t -> [c => block(t, c) for c in sectors], factors)
    (; error) = batched_product_svd_trunc(named; out, weights=map(dim, sectors), limits.maxrank,
        rtol=limits.atol, limits.block_maxrank, gauge_keywords(; alg.kwargs...)...)
    return kept[], error::real(scalartype(like))
end

function cut_further(kept::Tuple, error::Real, strategy)
    factors..., further = cut_whole(MAK.svd_trunc!, kept, strategy)
    return factors, hypot(error, further)
end
