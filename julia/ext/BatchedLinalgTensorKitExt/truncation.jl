# Truncations that skip the vectors which they drop. The factors are made once the core has decided
# their spaces, and it then writes straight into them.

const SvdTrunc, EighTrunc = typeof(MAK.svd_trunc!), typeof(MAK.eigh_trunc!)

limits_for(::SvdTrunc, strategy, t) = limits_of(strategy, t)
# Only under `truncspace` does TensorKit order the eigenvalues by magnitude.
limits_for(::EighTrunc, strategy, t) = nothing

whole(::SvdTrunc) = MAK.svd_compact
whole(::EighTrunc) = MAK.eigh_full

batched(::SvdTrunc) = batched_svd_trunc
batched(::EighTrunc) = batched_eigh_trunc

new_values(t, bond) =
    DiagonalTensorMap(similar(t.data, real(scalartype(t)), reduceddim(bond)), bond)

new_factors(::SvdTrunc, t, bond) =
    (similar(t, codomain(t) ← bond), new_values(t, bond), similar(t, bond ← domain(t)))
new_factors(::EighTrunc, t, bond) = (new_values(t, bond), similar(t, codomain(t) ← bond))

"The rule for all blocks, in which each tensor is a group with its own `limits`."
function joint_rule(limits, places)
    by_group(name) = all(rule -> getfield(rule, name) === nothing, limits) ? nothing :
        Dict(i => getfield(rule, name) for (i, rule) in enumerate(limits))
    per_block = all(rule -> rule.block_maxrank === nothing, limits) ? nothing :
        [limit for (i, rule) in enumerate(limits)
         for limit in @something(rule.block_maxrank, fill(nothing, count(==(i) ∘ first, places)))]
    return (; groups=map(first, places), weights=[dim(c) for (_, c) in places],
        maxrank=by_group(:maxrank), atol=by_group(:atol), block_maxrank=per_block)
end

"For each tensor its kept factors and its error."
function cut_within(f!::F, tensors, limits, alg::Batched) where {F}
    f! isa EighTrunc && foreach(checksquare, tensors)
    places = block_places(i -> blocksectors(tensors[i]), tensors)
    positions = tensors isa Tuple ? (1,) : LinearIndices(tensors)
    factors(ranks) = map(tensors, positions) do t, i
        dimensions =
            Pair{sectortype(t),Int}[c => rank for ((j, c), rank) in zip(places, ranks) if j == i]
        new_factors(f!, t, spacetype(t)(dimensions))
    end
    kept = Ref{Base.promote_op(factors, Vector{Int})}()
    out = Decided() do ranks
        kept[] = factors(collect(ranks))
        factor_views(kept[], places)
    end
    R = real(scalartype(first(tensors)))
    errors = batched(f!)(named_blocks(tensors, places); out, joint_rule(limits, places)...,
        gauge_keywords(; alg.kwargs...)...).error::Dict{Int,R}
    return map((cut, i) -> (cut..., get(errors, i, zero(valtype(errors)))), kept[], positions)
end

"The same by TensorKit's own rule, from the whole `factors`."
function cut_whole(f!::F, factors::Tuple, strategy) where {F}
    kept, indices = MAK.truncate(f!, factors, strategy)
    values = factors[f! isa SvdTrunc ? 2 : 1]
    return (kept..., MAK.truncation_error!(MAK.diagview(values), indices))
end

function cut_tensors(f!::F, tensors, strategies, alg::Batched) where {F}
    limits = map((strategy, t) -> limits_for(f!, strategy, t), strategies, tensors)
    any(isnothing, limits) || all(isempty ∘ blocksectors, tensors) ||
        return cut_within(f!, tensors, limits, alg)
    factors = tensors isa Tuple ? (whole(f!)(only(tensors), alg),) : whole(f!)(tensors, alg)
    return map((uncut, strategy) -> cut_whole(f!, uncut, strategy), factors, strategies)
end

"`f` on each of the `tensors`, with one strategy for all or an array that has one for each."
function cut_each(f::F, f!::G, tensors::Tensors, (; alg, trunc)::Truncating) where {F,G}
    trunc isa AbstractArray && size(trunc) != size(tensors) &&
        refuse("trunc has size $(size(trunc)); pass one strategy, or one for each tensor")
    strategies = trunc isa AbstractArray ? trunc : fill(trunc, size(tensors))
    singly(tensors) =
        map((t, strategy) -> f(t, MAK.TruncatedAlgorithm(alg, strategy)), tensors, strategies)
    jointly(tensors) =
        can_join(tensors) ? cut_tensors(f!, tensors, strategies, alg) : singly(tensors)
    return shortcut(jointly, singly, tensors)
end

for f in (:svd_trunc, :eigh_trunc)
    f!, bare, bare! = Symbol(f, :!), Symbol(f, :_no_error), Symbol(f, :_no_error!)
    @eval begin
        MAK.$f!(t::TensorMap{<:BlasFloat}, _, alg::Truncating) =
            only(cut_tensors(MAK.$f!, (t,), (alg.trunc,), alg.alg))
        MAK.$bare!(t::TensorMap{<:BlasFloat}, out, alg::Truncating) =
            Base.front(MAK.$f!(t, out, alg))

        MAK.$f(t::TensorMap{<:BlasFloat}, alg::Truncating) = MAK.$f!(t, alg)
        MAK.$bare(t::TensorMap{<:BlasFloat}, alg::Truncating) = MAK.$bare!(t, alg)

        MAK.$f(tensors::Tensors, alg::Truncating) = cut_each(MAK.$f, MAK.$f!, tensors, alg)
        MAK.$bare(tensors::Tensors, alg::Truncating) = map(Base.front, MAK.$f(tensors, alg))
        MAK.$f!(tensors::Tensors, alg::Truncating) = MAK.$f(tensors, alg)
        MAK.$bare!(tensors::Tensors, alg::Truncating) = MAK.$bare(tensors, alg)
    end
    for g! in (f!, bare!)
        @eval MAK.select_algorithm(::typeof(MAK.$g!), ::Tensors, alg::Batched; trunc=nothing) =
            MAK.TruncatedAlgorithm(alg, trunc isa AbstractArray ?
                map(MAK.select_truncation, trunc) : MAK.select_truncation(trunc))
    end
end
