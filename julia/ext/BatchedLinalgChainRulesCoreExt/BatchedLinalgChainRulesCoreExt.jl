"Forwards ChainRules' `rrule` to the package's pullbacks, and translates between their tangents."
module BatchedLinalgChainRulesCoreExt

using BatchedLinalg
using BatchedLinalg: FUNCTIONS, SectorDict, as_gradient, block_at, block_position, dense_gradient,
    filled, key_at, like_input, operand_like, pairs_in_order, sectors, shortcut, without_gaps
using ChainRulesCore: ChainRulesCore, AbstractThunk, AbstractZero, HasReverseMode, NoTangent,
    RuleConfig, Tangent, backing, rrule_via_ad, unthunk
using LinearAlgebra: dot, norm

const Factorization = Union{map(typeof, collect(keys(FUNCTIONS)))...}
const Reverse = RuleConfig{>:HasReverseMode}

for f in keys(FUNCTIONS)
    @eval with_pullback(::typeof($f)) = $(Symbol(f, :_pullback))
end

check_differentiable(blocks) = blocks isa Union{AbstractArray,AbstractDict,Tuple} ||
    throw(ArgumentError("cannot differentiate by a $(typeof(blocks)); `collect` the blocks first"))

function ChainRulesCore.rrule(f::Factorization, containers...; keywords...)
    foreach(check_differentiable, containers)
    result, pullback = with_pullback(f)(containers...; keywords...)
    function tangents_pullback(g)
        gradients = length(containers) == 1 ? (pullback(plain(g)),) : pullback(plain(g))
        return NoTangent(), map(tangent_of, containers, gradients)...
    end
    return with_sector_dicts(result), tangents_pullback
end

function ChainRulesCore.rrule(::typeof(batched_product_svd_trunc), factors; keywords...)
    result, pullback = batched_product_svd_trunc_pullback(factors; keywords...)
    foreach(check_differentiable, factors)
    function factors_pullback(g)
        tangents = map(tangent_of, Tuple(factors), pullback(plain(g)))
        return NoTangent(), listed_tangent(factors, tangents)
    end
    return with_sector_dicts(result), factors_pullback
end

"The tangent of a `list`, from those of its members."
listed_tangent(list::Tuple, tangents) = Tangent{typeof(list)}(tangents...)
listed_tangent(::AbstractVector, tangents) = collect(tangents)

function ChainRulesCore.rrule(::typeof(batched_matmul), A, B; keywords...)
    C, pullback = batched_matmul_pullback(A, B; keywords...)
    return with_sector_dicts(C),
        g -> (NoTangent(), map(tangent_of, (A, B), pullback(plain(g)))...)
end

function ChainRulesCore.rrule(::typeof(batched_tensordot), A, B, axes; keywords...)
    C, pullback = batched_tensordot_pullback(A, B, axes; keywords...)
    return with_sector_dicts(C),
        g -> (NoTangent(), map(tangent_of, (A, B), pullback(plain(g)))..., NoTangent())
end

function ChainRulesCore.rrule(::typeof(batched_copy), source, moves::Moves; keywords...)
    target, pullback = batched_copy_pullback(source, moves; keywords...)
    return target, g -> (NoTangent(), pullback(filled(plain(g), target)), NoTangent())
end

function ChainRulesCore.rrule(::typeof(pack), blocks; keywords...)
    packed = pack(blocks; keywords...)
    return packed, g -> (NoTangent(), tangent_of(blocks, map(copy, filled(plain(g), packed))))
end

"The cotangent of the `data` of `packed`."
data_tangent(g, packed::Packed) = g isa Tangent ? unthunk(g.data) :
    as_gradient(packed, filled(plain(g), packed)).data

function ChainRulesCore.rrule(::Type{Packed}, data, shapes; keywords...)
    packed = Packed(data, shapes; keywords...)
    return packed, g -> (NoTangent(), data_tangent(unthunk(g), packed), NoTangent())
end

function ChainRulesCore.rrule(::typeof(with_data), A::Packed, data)
    packed = with_data(A, data)
    return packed, g -> (NoTangent(), NoTangent(), data_tangent(unthunk(g), packed))
end

function ChainRulesCore.rrule(config::Reverse, ::typeof(shortcut), _, slow, arguments...)
    result, pullback = rrule_via_ad(config, slow, arguments...)
    return result, g -> (NoTangent(), NoTangent(), pullback(g)...)
end

"A ChainRules cotangent as tuples, containers and `nothing`."
plain(x) = x
plain(::AbstractZero) = nothing
plain(x::AbstractThunk) = plain(unthunk(x))
plain(x::Tangent) = plain(backing(x))
# That of a `sector => factor` pair, from a comprehension over a dictionary.
plain(x::NamedTuple{(:first, :second)}) = plain(x.second)
plain(x::NamedTuple{(:second,)}) = plain(x.second)
plain(x::Union{AbstractArray{<:Number},Packed}) = x
plain(x::Union{Tuple,NamedTuple,AbstractArray}) = map(plain, x)
plain(x::AbstractDict) = Dict(key => plain(value) for (key, value) in x)

"The pullback's `gradients` as a tangent of `blocks`."
tangent_of(::AbstractArray{<:Number}, gradients) = gradients
tangent_of(blocks::AbstractArray, gradients) =
    reshape(item_tangents(blocks, gradients), size(blocks))
tangent_of(blocks::Packed, gradients) = Tangent{typeof(blocks)}(; gradients.data)
tangent_of(blocks::Tuple, gradients) = Tangent{typeof(blocks)}(item_tangents(blocks, gradients)...)
tangent_of(blocks::Dict, gradients) = Tangent{typeof(blocks)}(gradients)
tangent_of(::AbstractDict, gradients) = gradients

item_tangents(_, gradients::Vector) = gradients
item_tangents(pairs, gradients::AbstractDict) =
    [Tangent{typeof(pair)}(; second=gradients[first(pair)]) for pair in pairs]

include("dict_tangent.jl")
include("dictionaries.jl")
include("block_tensors.jl")

end
