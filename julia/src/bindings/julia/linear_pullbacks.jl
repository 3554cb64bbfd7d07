# What the pullbacks of products, copies and packed factorizations need of containers.

"`f` on each array of a container, in a container of the same kind."
map_arrays(f, X::AbstractArray{<:Number}) = f(X)

function map_arrays(f, blocks)
    container, items = unwrap_as_vectors(blocks, 2)
    return wrap(container, map(f, items))
end

entry_type(X::Packed) = working_type(eltype(X.data))
entry_type(X) =
    mapreduce(working_type ∘ eltype, promote_type, unwrap_as_vectors(X, 0)[2]; init=Float32)

zero_array(like::AbstractArray, T::Type) = fill!(new_array(like, T, size(like)), 0)

zeros_like(X, T::Type) = map_arrays(A -> zero_array(A, T), X)

function zeros_like(X::Packed, T::Type)
    packed = new_packed(X, T, X.shapes, X.order)
    return with_data(packed, fill!(packed.data, 0))
end

"A cotangent of the result `C`, with zeros in place of `nothing` and of absent keys."
filled(g, C::AbstractArray{<:Number}) = @something g zero_array(C, eltype(C))
filled(g, C::Vector{<:AbstractArray}) = g === nothing ? filled.(g, C) : filled.(collect(g), C)
filled(g::Packed, ::Packed) = g
filled(g::AbstractVector{<:Number}, C::Packed) = with_data(C, g)
filled(g::NamedTuple, C::Packed) = filled(g.data, C)
filled(g, C::Packed) = pack(filled(g, collect(C)); C.order)
filled(g, C::AbstractDict) =
    map_entries((key, X) -> filled(get(something(g, Dict()), key, nothing), X), C)

function map_entries(f, dict)
    container, items = unwrap_as_vectors(dict, 2)
    return wrap(container, map(f, container.keys, items))
end

"The gradient by `X`, from one for each of its blocks. Blocks of a `Packed` may share entries."
as_gradient(X::AbstractArray{<:Number}, G) = like_input(X, G)

function as_gradient(X::Packed, G)
    packed = filled(G, X)
    summed = batched_copy(packed.data, block_moves(packed, X); size=length(X.data))
    return with_data(X, like_input(X.data, summed))
end

function as_gradient(X, G)
    container, items = unwrap_as_vectors(X, 2)
    return wrap(container, map(like_input, items, per_block(container, length(items), G, "G")))
end
