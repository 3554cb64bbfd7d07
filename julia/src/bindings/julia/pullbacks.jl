# Containers of factors and cotangents in, a container of gradients out. Between them an operation's
# `pull_back` works on the host, block by block.

"What a pullback remembers of its input."
struct Primal{C,B}
    container::C
    blocks::B
    count::Int
    items::Vector
end

function Primal(given)
    blocks = given isa Packed ? collect(given) : given
    container, items = unwrap_as_vectors(blocks, 2)
    return Primal(container, blocks, item_blocks(container, items), items)
end

"One entry per block, from a container of `ndim`-dimensional ones. An absent one is `nothing`."
function entries((; container, count)::Primal, given, ndim::Int, name)
    given === nothing && return fill(nothing, count)
    if container isa Stacked && given isa AbstractArray{<:Number}
        size(given)[ndim+1:end] == container.axes || throw(DimensionMismatch(
            "$name has size $(size(given)); give it that of the factor"))
        return vec([view(given, ntuple(_ -> :, ndim)...,
            index) for index in CartesianIndices(container.axes)])
    end
    container isa Keyed && given isa AbstractDict &&
        return [get(given, key, nothing) for key in container.keys]
    return per_block(container, count, given, name)
end

"For each output, its blocks on the host."
host_factors(primal::Primal, description::Description, result::NamedTuple) =
    [map(on_host, entries(primal, result[slot.name], length(slot.sides), string(slot.name)))
     for slot in description.outputs]

on_host(X::AbstractArray) = X isa Array ? X : Array(device_of(X).platform == CPU ? X : copy(X))
on_host(X::Packed) = with_data(X, on_host(X.data))

"Arrays of the host, one per block, on the blocks' device and in their kind of container."
function like_blocks((; container, items)::Primal, arrays::Vector, stack_size=nothing, T=nothing)
    stays = isempty(items) || device_of(items[1]).platform == CPU
    moved(X) = stays ? X : copyto!(new_array(items[1], eltype(X), size(X)), X)
    stack_size === nothing && return wrap(container, map(moved, arrays))
    return moved(reshape(T[x for X in arrays for x in X], stack_size))
end

"The cotangents of a result with these `names`, from a tuple of all or a named tuple of some."
function named_cotangents(given, names::Tuple)
    given === nothing && return named_cotangents((;), names)
    given isa Tuple && length(given) == length(names) && return NamedTuple{names}(given)
    given isa NamedTuple && issubset(keys(given), names) &&
        return NamedTuple{names}(map(name -> get(given, name, nothing), names))
    listed = join(names, ", ")
    refuse("the cotangents must be a tuple ($listed), or a named tuple of some of these")
end

"For each block a cotangent on the host, of the type and size of its factor in `likes`."
function dense_cotangents(primal::Primal, given, likes::Vector, slot::Slot)
    label, ndim = "the cotangent of $(slot.name)", length(slot.sides)
    return map(eachindex(likes), likes, entries(primal, given, ndim, label)) do i, like, g
        g === nothing && return zero(like)
        g isa AbstractArray && size(g) == size(like) || throw(DimensionMismatch(
            "$label for $(block_label(primal.container, i)) is $(summary(g)); " *
            "pass an array of size $(size(like)), or `nothing` for zero"))
        return similar(like) .= eltype(like) <: Real ? real(on_host(g)) : on_host(g)
    end
end

"""
The gradients of the blocks, from the whole `factors` and the `cotangents`, a list per output. A
truncation gives its `ranks`.
"""
function gradients_of(operation, primal::Primal, factors, cotangents, keywords::Dict,
    ranks::Vector{Int}=zeros(Int, primal.count))
    common = (get(keywords, :fix_gauge, true) == true, broadening_in(keywords), powers_in(keywords))
    gradients = map(zip(factors...), zip(cotangents...), ranks) do block_factors, given, rank
        pull_back(operation, block_factors, given, PullbackOptions(common..., rank))
    end
    (; container, blocks, items) = primal
    container isa Stacked &&
        return like_blocks(primal, gradients, size(blocks), working_type(eltype(blocks)))
    return like_blocks(primal, map((g, A) -> eltype(A) <: Real ? real(g) : g, gradients, items))
end

"A pullback, under one type whatever it has captured."
struct Pullback <: Function
    pull::Any
end

(pullback::Pullback)(cotangents) = pullback.pull(cotangents)

function with_pullback(signature::Typed, given; keywords...)
    blocks = given isa Union{AbstractArray,AbstractDict} ? given : collect(given)
    result, pull = differentiate(signature, blocks, values(keywords))
    return result, Pullback(blocks isa Packed ? through_packing(pull, blocks, result) : pull)
end

"The values from the `result` of a whole factorization, whose vectors their pullback needs."
only_values(result::NamedTuple, pullback::Pullback, ::Val{name}) where {name} =
    result[name], Pullback(g -> pullback(NamedTuple{(name,)}((g,))))

function differentiate(signature::Typed, blocks, keywords::NamedTuple)
    result = factorize(signature, blocks, nothing, keywords)
    return result, Base.inferencebarrier(pullback_of)(signature.operation, Primal(blocks), result,
        Dict{Symbol,Any}(pairs(keywords)))
end

function pullback_of(operation::Operation, primal::Primal, result::NamedTuple, keywords::Dict)
    @nospecialize
    description, names = operation.description, keys(result)
    all_factors = whole(operation) === operation ? result :
        factorize(whole(operation), primal.blocks; keywords...)
    return function (given)
        cotangents = map((g, likes, slot) -> dense_cotangents(primal, g, likes, slot),
            Tuple(named_cotangents(given, names)), host_factors(primal, description, result),
            description.outputs)
        factors = host_factors(primal, whole(operation).description, all_factors)
        return gradients_of(operation, primal, factors, cotangents, keywords)
    end
end
