"Forwards ChainRules' `rrule` to the package's pullbacks, and translates between their tangents."
module BatchedLinalgChainRulesCoreExt

using BatchedLinalg: FUNCTIONS, SectorDict, pairs_in_order, sectors, with_pullback
using ChainRulesCore: ChainRulesCore, AbstractThunk, AbstractZero, HasReverseMode, NoTangent,
    RuleConfig, Tangent, backing, rrule_via_ad, unthunk

const Factorization = Union{map(typeof, collect(keys(FUNCTIONS)))...}

function ChainRulesCore.rrule(f::Factorization, blocks; keywords...)
    blocks isa Union{AbstractArray,AbstractDict,Tuple} || throw(ArgumentError(
        "cannot differentiate by a $(typeof(blocks)); `collect` the blocks first"))
    result, pullback = with_pullback(FUNCTIONS[f], blocks; keywords...)
    return result, cotangent -> (NoTangent(), tangent_of(blocks, pullback(plain(cotangent))))
end

ChainRulesCore.rrule(::typeof(sectors), dict::SectorDict) =
    sectors(dict), Returns((NoTangent(), NoTangent()))

ChainRulesCore.rrule(config::RuleConfig{>:HasReverseMode}, ::typeof(collect), dict::SectorDict) =
    rrule_via_ad(config, pairs_in_order, dict)

"A ChainRules cotangent as tuples, containers and `nothing`."
plain(x) = x
plain(::AbstractZero) = nothing
plain(x::AbstractThunk) = plain(unthunk(x))
plain(x::Tangent) = plain(backing(x))
# That of a `sector => factor` pair, from a comprehension over a dictionary.
plain(x::NamedTuple{(:first, :second)}) = plain(x.second)
plain(x::NamedTuple{(:second,)}) = plain(x.second)
plain(x::AbstractArray{<:Number}) = x
plain(x::Union{Tuple,NamedTuple,AbstractArray}) = map(plain, x)
plain(x::AbstractDict) = Dict(key => plain(value) for (key, value) in x)

"The pullback's `gradients` as a tangent of `blocks`."
tangent_of(::AbstractArray{<:Number}, gradients) = gradients
tangent_of(blocks::AbstractArray, gradients) =
    reshape(item_tangents(blocks, gradients), size(blocks))
tangent_of(blocks::Tuple, gradients) = Tangent{typeof(blocks)}(item_tangents(blocks, gradients)...)
tangent_of(blocks::Dict, gradients) = Tangent{typeof(blocks)}(gradients)
tangent_of(::AbstractDict, gradients) = gradients

item_tangents(_, gradients::Vector) = gradients
item_tangents(pairs, gradients::AbstractDict) =
    [Tangent{typeof(pair)}(; second=gradients[first(pair)]) for pair in pairs]

end
