"Stands in for the package where there is no registry: only the names that our extension uses."
module ChainRulesCore

function rrule end
function rrule_via_ad end

abstract type RuleConfig{Capabilities} end
struct HasReverseMode end

abstract type AbstractZero end
struct NoTangent <: AbstractZero end
struct ZeroTangent <: AbstractZero end

abstract type AbstractThunk end

struct Thunk <: AbstractThunk
    compute::Function
end

unthunk(thunk::Thunk) = thunk.compute()

"The tangent of a `Primal`: a tuple, named tuple or dictionary of its parts' tangents."
struct Tangent{Primal,Parts}
    parts::Parts
end

function with_parts(::Type{Primal}, parts) where {Primal}
    Primal <: AbstractDict && !(parts isa AbstractDict) &&
        throw(ArgumentError("the tangent of a dictionary must be backed by one"))
    return Tangent{Primal,typeof(parts)}(parts)
end

Tangent{Primal}(parts...; named...) where {Primal} =
    with_parts(Primal, isempty(parts) ? NamedTuple(named) : parts)
Tangent{Primal}(parts::Dict) where {Primal<:Dict} = with_parts(Primal, parts)

backing(tangent::Tangent) = tangent.parts

end
