# Zygote keeps one mutable gradient for each dictionary, to which indexing adds and from which
# `setindex!` takes. Given a second one, it lets that overwrite the first. So our results are
# `SectorDict`s, which are only ever read by indexing, and we read our arguments by indexing too.

with_sector_dicts(result) = result
with_sector_dicts(result::AbstractDict) = SectorDict(result)
with_sector_dicts(result::NamedTuple) = map(with_sector_dicts, result)

const OnContainers = Union{Factorization,typeof(batched_matmul),typeof(batched_tensordot)}

function ChainRulesCore.rrule(config::Reverse, f::OnContainers, arguments...; keywords...)
    readings = map(argument -> read_by_indexing(config, argument), arguments)
    result, pullback = ChainRulesCore.rrule(f, map(first, readings)...; keywords...)
    function indexing_pullback(g)
        tangents = Base.tail(pullback(g))
        return NoTangent(), map((reading, tangent) -> last(reading)(tangent), readings, tangents)...
    end
    return result, indexing_pullback
end

"The `argument`, a dictionary as its pairs, and the way back for the tangent of that."
read_by_indexing(_, argument) = argument, identity

function read_by_indexing(config::Reverse, dict::AbstractDict)
    isempty(dict) && return SectorDict(dict), Returns(NoTangent())
    pairs, pullback = rrule_via_ad(config, pairs_in_order, dict)
    return pairs, tangent -> as_summand(pullback(tangent)[2])
end

"""
The tangent of a dictionary, as the sum of these `terms`. Zygote adds it to any other with `+`, so
it is not overwritten. Zygote's mutable gradient counts once, however often it is added.
"""
struct DictTangent
    terms::Vector{AbstractDict}
end

as_summand(tangent) = tangent
as_summand(tangent::AbstractDict) = DictTangent([tangent])

Base.:+(a::DictTangent, b::DictTangent) = DictTangent(unique(objectid, [a.terms; b.terms]))
Base.:+(a::DictTangent, b::AbstractDict) = a + as_summand(b)
Base.:+(a::AbstractDict, b::DictTangent) = as_summand(a) + b

Base.keys(tangent::DictTangent) = keys(pairs(tangent))
Base.haskey(tangent::DictTangent, key) = any(term -> haskey(term, key), tangent.terms)

function Base.getindex(tangent::DictTangent, key)
    haskey(tangent, key) || throw(KeyError(key))
    parts = [plain(get(term, key, nothing)) for term in tangent.terms]
    return all(isnothing, parts) ? nothing : sum(filter(!isnothing, parts))
end

Base.get(tangent::DictTangent, key, default) = haskey(tangent, key) ? tangent[key] : default
Base.pairs(tangent::DictTangent) =
    Dict(key => tangent[key] for term in tangent.terms for key in keys(term))
Base.values(tangent::DictTangent) = values(pairs(tangent))
Base.length(tangent::DictTangent) = length(keys(tangent))
Base.show(io::IO, tangent::DictTangent) = print(io, "DictTangent(", pairs(tangent), ")")

function Base.iterate(tangent::DictTangent, remaining=Iterators.Stateful(pairs(tangent)))
    return isempty(remaining) ? nothing : (popfirst!(remaining), remaining)
end

plain(tangent::DictTangent) = pairs(tangent)

ChainRulesCore.rrule(::typeof(sectors), dict::AbstractDict) =
    sectors(dict), Returns((NoTangent(), NoTangent()))

ChainRulesCore.rrule(config::Reverse, ::typeof(collect), dict::SectorDict) =
    rrule_via_ad(config, pairs_in_order, dict)

# Zygote's rule for a comprehension would iterate by itself, and so make a second gradient.
ChainRulesCore.rrule(config::Reverse, ::Type{Base.Generator}, f, dict::SectorDict) =
    rrule_via_ad(config, over_pairs, f, dict)

over_pairs(f, dict::SectorDict) = Base.Generator(f, pairs_in_order(dict))
