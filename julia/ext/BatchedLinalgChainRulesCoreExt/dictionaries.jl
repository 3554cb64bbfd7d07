# Zygote keeps one mutable gradient for each dictionary, to which indexing adds and from which
# `setindex!` takes. Given a second one, it lets that overwrite the first. So our results are
# `SectorDict`s, which are only ever read by indexing, and we read our arguments by indexing too.

with_sector_dicts(result) = result
with_sector_dicts(result::AbstractDict) = SectorDict(result)
with_sector_dicts(result::NamedTuple) = map(with_sector_dicts, result)

const OnContainers = Union{Factorization,typeof(batched_matmul),typeof(batched_tensordot),
    typeof(batched_einsum),Contraction,Type{BlockTensor}}

function ChainRulesCore.rrule(config::Reverse, f::OnContainers, arguments...; keywords...)
    readings = map(argument -> read_by_indexing(config, argument), arguments)
    result, pullback = ChainRulesCore.rrule(f, map(first, readings)...; keywords...)
    stores = storing_pullbacks(config, result)
    function indexing_pullback(g)
        tangents = Base.tail(pullback(g))
        foreach(store -> store(NoTangent()), stores)
        return NoTangent(), map((reading, tangent) -> last(reading)(tangent), readings, tangents)...
    end
    return result, indexing_pullback
end

function ChainRulesCore.rrule(config::Reverse, f::typeof(batched_product_svd_trunc),
    factors::Union{Tuple,AbstractVector}; keywords...)
    readings = map(factor -> read_by_indexing(config, factor), Tuple(factors))
    result, pullback = ChainRulesCore.rrule(f, map(first, readings); keywords...)
    stores = storing_pullbacks(config, result)
    function indexing_pullback(g)
        tangents = backing(pullback(g)[2])
        foreach(store -> store(NoTangent()), stores)
        return NoTangent(), listed_tangent(factors, map(|>, tangents, map(last, readings)))
    end
    return result, indexing_pullback
end

"The `argument`, a dictionary as its pairs, and the way back for the tangent of that."
read_by_indexing(_, argument) = argument, identity

function read_by_indexing(config::Reverse, dict::AbstractDict)
    isempty(dict) && return SectorDict(dict), Returns(NoTangent())
    pairs, pullback = rrule_via_ad(config, pairs_in_order, dict)
    function reading_pullback(tangents)
        gathered = pullback(tangents)[2]
        gathered isa AbstractDict || return gathered    # from a differentiator of another kind
        added = Dict(zip(first.(pairs), tangents))
        return DictTangent([Contribution(Dict(pairs), added, gathered)], [])
    end
    return pairs, reading_pullback
end

"""
The pullbacks of storing each block of a `result`. They take its gradient out of Zygote's, where the
next backward pass, as of a Jacobian, would find it again.
"""
storing_pullbacks(_, result) = []
storing_pullbacks(config::Reverse, result::NamedTuple) =
    mapreduce(part -> storing_pullbacks(config, part), vcat, result)
storing_pullbacks(config::Reverse, result::SectorDict) =
    Any[rrule_via_ad(config, setindex!, result, block, key)[2] for (key, block) in result]

ChainRulesCore.rrule(::typeof(sectors), dict::AbstractDict) =
    sectors(dict), Returns((NoTangent(), NoTangent()))

ChainRulesCore.rrule(config::Reverse, ::typeof(collect), dict::SectorDict) =
    rrule_via_ad(config, pairs_in_order, dict)

# Zygote's rule for a comprehension would iterate by itself, and so make a second gradient.
ChainRulesCore.rrule(config::Reverse, ::Type{Base.Generator}, f, dict::SectorDict) =
    rrule_via_ad(config, over_pairs, f, dict)

over_pairs(f, dict::SectorDict) = Base.Generator(f, pairs_in_order(dict))
