# Containers of factors and cotangents in, a container of gradients out. Between them an operation's
# `pull_back` works on the host, block by block.

"What a pullback remembers of an input."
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

"A further input, with its items in the order of the `leading` one."
function Primal(given, leading::Primal)
    primal = Primal(given)
    primal.container isa Keyed || return primal
    container = with_keys(primal.container, leading.container.keys)
    items = per_block(container, primal.count, primal.blocks, "an input")
    return Primal(container, primal.blocks, primal.count, items)
end

"One entry per block, from a container of `ndim`-dimensional ones. An absent one is `nothing`."
function entries((; container, count)::Primal, given, ndim::Int, name)
    given === nothing && return fill(nothing, count)
    if container isa Stacked && given isa AbstractArray{<:Number}
        size(given)[ndim+1:end] == container.axes || throw(DimensionMismatch(
            "$name has size $(size(given)); give it that of the factor"))
        stack, whole_axes = on_host(given), ntuple(Returns(:), ndim)
        return vec([view(stack, whole_axes..., i) for i in CartesianIndices(container.axes)])
    end
    container isa Keyed && given isa AbstractDict &&
        return [get(given, key, nothing) for key in container.keys]
    return per_block(container, count, given, name)
end

"For each of the `slots`, its blocks in `result`, on the host."
host_factors(primal::Primal, slots::Vector{Slot}, result::NamedTuple) =
    [map(on_host, entries(primal, result[slot.name], length(slot.sides), string(slot.name)))
     for slot in slots]

on_host(X::AbstractArray) = X isa Array ? X : Array(device_of(X).platform == CPU ? X : copy(X))
on_host(X::Packed) = with_data(X, on_host(X.data))

"The `gradients` of one input's blocks, on its device and in its kind of container."
function like_blocks((; container, blocks, items)::Primal, gradients::Vector)
    stays = isempty(items) || device_of(items[1]).platform == CPU
    moved(X) = stays ? X : copyto!(new_array(items[1], eltype(X), size(X)), X)
    container isa Stacked || return wrap(container, map(moved ∘ like_input, items, gradients))
    T = working_type(eltype(blocks))
    return moved(reshape(T[x for G in gradients for x in like_input(blocks, G)], size(blocks)))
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
The gradients of each input, from the `factors` and the `cotangents`, which have a list of blocks
per slot. A truncation gives its `ranks`.
"""
function gradients_of(operation, primals::Vector{Primal}, factors, cotangents, keywords::Dict,
    ranks::Vector{Int}=zeros(Int, primals[1].count))
    common = (get(keywords, :fix_gauge, true) == true, broadening_in(keywords), powers_in(keywords))
    gradients = map(zip(factors...), zip(cotangents...), ranks) do block_factors, given, rank
        pull_back(operation, block_factors, given, PullbackOptions(common..., rank))
    end
    length(primals) == 1 && return [like_blocks(only(primals), gradients)]
    return [like_blocks(primal, getindex.(gradients, i)) for (i, primal) in enumerate(primals)]
end

"A pullback, under one type whatever it has captured."
struct Pullback <: Function
    pull::Any
end

(pullback::Pullback)(cotangents) = pullback.pull(cotangents)

"What `factorize` returns, and its pullback."
function with_pullback(signature::Typed, given::Vararg{Any,N}; keywords...) where {N}
    containers = map(X -> X isa Union{AbstractArray,AbstractDict} ? X : collect(X), given)
    result, pull = differentiate(signature, containers, values(keywords))
    return public_result(result), Pullback(public_pullback(pull, containers, result))
end

"""
The pullback as users call it, from `pull`, which takes a cotangent for each name in `result` and
gives a gradient for each of the `containers`, and knows lists in place of `Packed`.
"""
Base.@nospecializeinfer function public_pullback(@nospecialize(pull),
    @nospecialize(containers::Tuple), @nospecialize(result::NamedTuple))
    return function (given)
        named = named_cotangents(length(result) == 1 ? (given,) : given, keys(result))
        listed = map(named, result) do g, output
            output isa Packed && g !== nothing ? collect(filled(g, output)) : g
        end
        gradients = map(containers, Tuple(pull(listed))) do input, gradient
            input isa Packed ? as_gradient(input, gradient) : gradient
        end
        return length(gradients) == 1 ? only(gradients) : gradients
    end
end

"`with_pullback` for values alone. Their derivatives need the vectors, which `whole` gives too."
function values_with_pullback(signature::Typed, whole::Typed, blocks; keywords...)
    check_names(signature.operation.description, keywords)
    result, pullback = with_pullback(whole, blocks; keywords...)
    name = only(keys(signature.outputs))
    return result[name], Pullback(g -> pullback(NamedTuple{(name,)}((g,))))
end

function differentiate(signature::Typed, containers::Tuple, keywords::NamedTuple)
    result = named_result(signature, containers, nothing, keywords)
    return result, Base.inferencebarrier(pullback_of)(signature.operation, containers, result,
        Dict{Symbol,Any}(pairs(keywords)))
end

"What `pull_back` starts from: some slots, and their containers by name."
function saved_factors(operation::Operation, containers::Tuple, result::NamedTuple, keywords::Dict)
    @nospecialize
    source = whole(operation)
    factors = source === operation ? result : factorize(source, containers...; keywords...)
    return source.description.outputs, factors
end

function pullback_of(operation::Operation, containers::Tuple, result::NamedTuple, keywords::Dict)
    @nospecialize
    leading, outputs = Primal(first(containers)), operation.description.outputs
    primals = Primal[leading; [Primal(other, leading) for other in Base.tail(containers)]]
    slots, saved = saved_factors(operation, containers, result, keywords)
    return function (given::NamedTuple)
        cotangents = map((g, likes, slot) -> dense_cotangents(leading, g, likes, slot),
            Tuple(given), host_factors(leading, outputs, result), outputs)
        factors = host_factors(leading, slots, saved)
        return gradients_of(operation, primals, factors, cotangents, keywords)
    end
end
