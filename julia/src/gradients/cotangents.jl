# Containers of factors and cotangents in, a container of gradients out.

"What a pullback remembers of its input."
struct Primal{C,B}
    container::C
    blocks::B       # can be iterated more than once
    count::Int
    is_real::Vector{Bool}
end

function Primal(given)
    blocks = given isa Union{AbstractArray,AbstractDict} ? given : collect(given)
    container, items = unwrap(blocks, 2)
    is_real = Bool[eltype(item) <: Real for item in items]
    return Primal(container, blocks, block_count(container, items), is_real)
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

factor_entries(primal::Primal, result::NamedTuple, name::Symbol) =
    entries(primal, result[name], field_ndim(name), string(name))

field_ndim(name::Symbol) = name in (:S, :D) ? 1 : 2

"The cotangents of a result with these `names`, from a tuple of all or a named tuple of some."
function named_cotangents(given, names::Tuple)
    given === nothing && return named_cotangents((;), names)
    given isa Tuple && length(given) == length(names) && return NamedTuple{names}(given)
    given isa NamedTuple && issubset(keys(given), names) &&
        return NamedTuple{names}(map(name -> get(given, name, nothing), names))
    listed = join(names, ", ")
    refuse("the cotangents must be a tuple ($listed), or a named tuple of some of these")
end

"For each block a dense cotangent of the type and size of its factor in `likes`."
function dense_cotangents(primal::Primal, given, likes::Vector, name::Symbol)
    label = "the cotangent of $name"
    listed = entries(primal, given, field_ndim(name), label)
    return map(eachindex(likes), likes, listed) do i, like, entry
        dense = similar(like)
        entry === nothing && return fill!(dense, 0)
        entry isa AbstractArray && size(entry) == size(like) || throw(DimensionMismatch(
            "$label for block $(repr(block_name(primal.container, i))) is $(summary(entry)); " *
            "pass an array of size $(size(like)), or `nothing` for zero"))
        return eltype(like) <: Real ? dense .= real.(entry) : dense .= entry
    end
end

"The gradients of the blocks, in their kind of container."
function wrap_gradients((; container, blocks, is_real)::Primal, gradients::Vector)
    container isa Stacked ||
        return wrap(container, map((g, r) -> r ? real(g) : g, gradients, is_real))
    stack = new_array(blocks, working_type(eltype(blocks)), size(blocks))
    for (index, gradient) in zip(CartesianIndices(container.axes), gradients)
        stack[:, :, index] = gradient
    end
    return stack
end

checked_broadening(broadening) = limit(:broadening, broadening; unset=nothing)
