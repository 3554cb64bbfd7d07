export BlockTensor, block_legs

"""
    BlockTensor(blocks)
    BlockTensor(data, labels, shapes; offsets=nothing)
    BlockTensor(array, legs)

A read-only dictionary from tuples of labels, one per axis, to views of the one vector `data`. An
absent block is zero. Labels are only compared, and each has one size on its axis.

- `blocks` is such a dictionary, or its pairs, and is copied.
- `data` is not copied. `labels` and `shapes` have a tuple or a matrix's row per block. The blocks
  are column-major, and lie back to back unless `offsets` gives the number of entries before each.
- Of a dense `array`, the blocks that are not all zeros are copied. `legs` has for each axis the
  pairs `label => size`, in the array's order. Those of a `Dict` count as sorted by label.

It has [`with_data`](@ref), [`block_legs`](@ref), [`to_dense`](@ref), `conj`, `norm`, `+` and `-`
over the union of the blocks, and `*` and `/` by a number.
"""
struct BlockTensor{T,N,D<:AbstractVector{T}} <: AbstractDict{NTuple{N,Any},AbstractArray{T,N}}
    structure::Structure
    data::D
end

on_structure(structure::Structure, data::AbstractVector{T}, ::Val{N}=Val(ndims(structure))) where
    {T,N} = BlockTensor{T,N,typeof(data)}(structure, data)

BlockTensor(blocks) = copied_tensor(blocks, "the tensor")

function BlockTensor(data::AbstractVector, labels, shapes; offsets=nothing)
    keys = labels isa AbstractMatrix ? map(Tuple, eachrow(labels)) : vec(collect(labels))
    layout = Packed(data, shapes isa AbstractMatrix && size(shapes, 1) == 0 ?
        Dims{size(shapes, 2)}[] : shapes; offsets)
    length(keys) == length(layout) ||
        refuse("there are labels for $(length(keys)) blocks and shapes for $(length(layout)); ",
            "give both for each block")
    allunique(keys) || refuse("several blocks have the labels ", repr(first_repeat(keys)),
        "; add them up")
    structure = keyed_structure(keys, layout.shapes, layout.offsets, "the tensor")
    return on_structure(structure, checked_data(data, structure), Val(block_rank(layout)))
end

function first_repeat(keys)
    seen = Set()
    return keys[findfirst(key -> key in seen || (push!(seen, key); false), keys)]
end

block_rank(::Union{Packed{T,N},BlockTensor{T,N}}) where {T,N} = N

function checked_data(data::AbstractVector, structure::Structure)
    Base.require_one_based_indexing(data)
    item_type(Stacked(()), data, 1, 1)
    length(data) >= structure.reach ||
        refuse("data has $(length(data)) entries; the blocks need $(structure.reach)")
    return data
end

"The blocks of `tensor` on another vector."
with_data(tensor::BlockTensor{T,N}, data::AbstractVector) where {T,N} =
    on_structure(tensor.structure, checked_data(data, tensor.structure), Val(N))

"The keys and the arrays of a dictionary or its pairs, which errors call by this `name`."
function labelled(tensor, name::String)
    container, blocks = unwrap_as_vectors(tensor, 0)
    container isa Keyed || isempty(blocks) || refuse("$name must map tuples of labels to arrays")
    keys = container isa Keyed ? container.keys : Tuple[]
    for (key, X) in zip(keys, blocks)
        key isa Tuple && X isa AbstractArray && length(key) == ndims(X) == ndims(blocks[1]) ||
            refuse("block $(repr(key)) of $name needs an array, with a label for each axis")
    end
    return keys, blocks
end

tells_rank(blocks::Vector{A}) where {A} =
    isconcretetype(A) && A <: AbstractArray || !isempty(blocks)

"A copy with the blocks back to back."
function copied_tensor(blocks, name::String)
    keys, arrays = labelled(blocks, name)
    # The narrowest type leaves that of a result to the other operands.
    packed = tells_rank(arrays) ? pack(arrays) : Packed(Float32[], Dims{0}[])
    structure = keyed_structure(keys, packed.shapes, nothing, name)
    return on_structure(structure, packed.data, Val(block_rank(packed)))
end

function copied_tensor(tensor::BlockTensor{T,N}, name::String) where {T,N}
    structure = densely(tensor.structure)
    return on_structure(structure, rearranged(tensor, structure, (name, name)), Val(N))
end

as_tensor(operand, name::String) = operand isa BlockTensor ? operand : copied_tensor(operand, name)

"""
    block_legs(tensor)

For each axis, an ordered dictionary from labels to sizes. Some labels may have no block.
"""
block_legs(tensor::BlockTensor{T,N}) where {T,N} = ntuple(Val(N)) do axis
    (; labels, sizes) = tensor.structure.legs[axis]
    wrap(Keyed{false}(narrowed(labels)), sizes)
end

function block_at((; structure, data)::BlockTensor{T,N}, block::Int) where {T,N}
    flat = view(data, structure.offsets[block] .+ (1:structure.lengths[block]))
    return reshape(flat, block_shape(structure, block, Val(N)))
end

key_at(tensor::BlockTensor{T,N}, block::Int) where {T,N} =
    block_key(tensor.structure, block, Val(N))

Base.length(tensor::BlockTensor) = length(tensor.structure)
Base.haskey(tensor::BlockTensor, key) = block_position(tensor.structure, key) > 0
Base.copy(tensor::BlockTensor) = BlockTensor(tensor)

Base.iterate(tensor::BlockTensor, block::Int=1) =
    block > length(tensor) ? nothing : (key_at(tensor, block) => block_at(tensor, block), block + 1)

"The block with this `key`, or `default()`."
function block_or(default::F, tensor::BlockTensor, key) where {F}
    block = block_position(tensor.structure, key)
    return block == 0 ? default() : block_at(tensor, block)
end

Base.get(tensor::BlockTensor, key, default) = block_or(Returns(default), tensor, key)
Base.get(default::Base.Callable, tensor::BlockTensor, key) = block_or(default, tensor, key)
Base.getindex(tensor::BlockTensor, key) = block_or(() -> throw(KeyError(key)), tensor, key)

Base.show(io::IO, tensor::BlockTensor{T,N,D}) where {T,N,D} =
    print(io, "BlockTensor of $(length(tensor)) blocks with $N axes in one $D")

Base.show(io::IO, ::MIME"text/plain", tensor::BlockTensor) = show(io, tensor)

# Its blocks are parts of one tensor, so what takes each block by itself would be silently wrong.
refuse_tensor() = refuse("a BlockTensor has no meaning here; pass Dict(tensor) to have each ",
    "block taken by itself")

unwrap(::BlockTensor, ::Int) = refuse_tensor()
as_dictionary(::BlockTensor) = refuse_tensor()
pack(::BlockTensor; order=:F) = refuse_tensor()
