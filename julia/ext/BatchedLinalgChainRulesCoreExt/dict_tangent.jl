"""
What one call adds to the gradient of a dictionary: the `added` tangents of the `blocks` that it
read. They have also gone into Zygote's mutable gradient, `gathered`.
"""
struct Contribution
    blocks::Dict
    added::Dict
    gathered::AbstractDict
end

"""
The tangent of a dictionary that went into our `calls`. Zygote adds any `others` to it with `+`,
where it would let one plain dictionary overwrite another. It is read like a dictionary.
"""
struct DictTangent
    calls::Vector{Contribution}
    others::Vector{AbstractDict}
end

Base.:+(a::DictTangent, b::DictTangent) =
    DictTangent([a.calls; b.calls], unique(objectid, [a.others; b.others]))
Base.:+(a::DictTangent, b::AbstractDict) = a + DictTangent([], [b])
Base.:+(a::AbstractDict, b::DictTangent) = b + a

"The dictionaries whose entries for `key` add up to the tangent."
function terms((; calls, others)::DictTangent, key)
    gathered = first(calls).gathered
    # If the caller has indexed the dictionary, that gradient is here, with our part in it.
    any(other -> other === gathered, others) && return others
    # A block that was replaced takes its gradient along, and only `gathered` shows what is left.
    block(call) = get(call.blocks, key, nothing)
    is_replaced = !haskey(gathered, key) || any(call -> block(call) !== block(first(calls)), calls)
    # Else it is of no use, since Zygote lets it pile up over several backward passes.
    return AbstractDict[others; is_replaced ? [gathered] : [call.added for call in calls]]
end

function Base.getindex(tangent::DictTangent, key)
    haskey(tangent, key) || throw(KeyError(key))
    parts = [plain(get(term, key, nothing)) for term in terms(tangent, key)]
    return all(isnothing, parts) ? nothing : sum(filter(!isnothing, parts))
end

holders((; calls, others)::DictTangent) = AbstractDict[first(calls).gathered; others]

Base.haskey(tangent::DictTangent, key) = any(holder -> haskey(holder, key), holders(tangent))
Base.get(tangent::DictTangent, key, default) = haskey(tangent, key) ? tangent[key] : default
Base.pairs(tangent::DictTangent) =
    Dict(key => tangent[key] for holder in holders(tangent) for key in keys(holder))
Base.keys(tangent::DictTangent) = keys(pairs(tangent))
Base.values(tangent::DictTangent) = values(pairs(tangent))
Base.length(tangent::DictTangent) = length(keys(tangent))
Base.show(io::IO, tangent::DictTangent) = print(io, "DictTangent(", pairs(tangent), ")")

function Base.iterate(tangent::DictTangent, remaining=Iterators.Stateful(pairs(tangent)))
    return isempty(remaining) ? nothing : (popfirst!(remaining), remaining)
end

plain(tangent::DictTangent) = pairs(tangent)
