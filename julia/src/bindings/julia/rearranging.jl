# Copies between the structures of block tensors, and to and from dense arrays.

export to_dense

"From the blocks of a source to the same ones of a target."
struct Rearrangement
    moves::Moves{Nothing}
    stray::Int      # a block of the source that the target lacks, or 0
    lacking::Int    # and the other way round
    bytes::Int
end

held_bytes(rearrangement::Rearrangement) = rearrangement.bytes

"Errors call the `source` and the `target` by these `names`."
function rearrangement(source::Structure, target::Structure, names::NTuple{2,String})
    return get!(PLAN_CACHE, (:rearrangement, source, target)) do
        (; positions) = compare(source, target, names)
        kept = findall(>(0), positions)
        units = ones(Int, length(kept), 1)
        moves = Moves(reshape(source.lengths[kept], :, 1), source.offsets[kept], units,
            target.offsets[positions[kept]], units)
        Rearrangement(moves, something(findfirst(iszero, positions), 0),
            something(findfirst(!in(Set(positions)), 1:length(target)), 0),
            held_bytes(moves) + held_bytes(source) + held_bytes(target))
    end::Rearrangement
end

"The vector with the `tensor`'s blocks where the `target` has them, added up where those overlap."
rearranged(tensor::BlockTensor, target::Structure, names; size=target.reach, keywords...) =
    batched_copy(tensor.data, rearrangement(tensor.structure, target, names).moves; size,
        keywords...)

"`new_array`, while the device of `like` is the current one."
array_beside(like::AbstractArray, ::Type{T}, dims::Dims) where {T} =
    using_device(() -> new_array(like, T, dims), device_of(like), (like,))

"From a caller's pairs `label => size` for each axis."
function checked_legs(legs, rank::Int)
    legs isa Union{Tuple,AbstractVector} && length(legs) == rank ||
        refuse("legs must have the pairs `label => size` for each of $rank axes")
    return Leg[checked_leg(leg, axis) for (axis, leg) in enumerate(legs)]
end

function checked_leg(leg, axis::Int)
    leg isa Union{Tuple,AbstractVector,AbstractDict} && all(pair -> pair isa Pair, leg) ||
        refuse("axis $axis of legs is $(repr(leg)); pass a vector of pairs `label => size`")
    labels, size_by_label = Any[first(pair) for pair in leg], Dict{Any,Any}(leg)
    allunique(labels) ||
        refuse("label $(repr(first_repeat(labels))) stands twice on axis $axis of legs; drop one")
    for (label, size) in size_by_label
        size isa Integer && size >= 0 ||
            refuse("label $(repr(label)) on axis $axis has size $(repr(size)); give a whole number")
    end
    ordered = leg isa Dict ? sorted_labels(labels) : labels
    ordered === nothing && refuse("the labels on axis $axis of legs have no order; pass a vector ",
        "of pairs in place of the Dict")
    return Leg(ordered, [size_by_label[label] for label in ordered])
end

dense_size(legs::Vector{Leg}) = Tuple(sum(leg.sizes) for leg in legs)

"The moves from a structure's blocks into a dense array with these `legs`."
function moves_into_dense(structure::Structure, legs::Vector{Leg})
    return get!(PLAN_CACHE, (:into_dense, structure, legs)) do
        numberings = [Numbering() for _ in legs]
        foreach(axis -> add_leg!(numberings[axis], legs[axis], "axis $axis of legs"), keys(legs))
        codes, shapes = renumbered!(numberings, structure, "the tensor"), shape_table(structure)
        offsets, stride = zeros(Int, length(structure)), 1
        block_strides, array_strides = ones(Int, size(shapes)), similar(shapes)
        for (axis, (; sizes)) in enumerate(legs)
            stray = findfirst(>(length(sizes)), codes[axis, :])
            stray === nothing || refuse("legs lacks the label ",
                repr(block_key(structure, stray)[axis]), " on axis $axis; add it")
            offsets .+= (cumsum(sizes) .- sizes)[codes[axis, :]] .* stride
            array_strides[:, axis] .= stride
            block_strides[:, axis+1:end] .*= shapes[:, axis]
            stride *= sum(sizes)
        end
        Moves(shapes, structure.offsets, block_strides, offsets, array_strides)
    end::Moves{Nothing}
end

"The `tensor`'s structure, and the legs that a caller's `legs` stand for."
function dense_layout(tensor::BlockTensor, legs)
    legs === nothing && return tensor.structure, tensor.structure.legs
    structure = with_rank(tensor.structure, legs isa Union{Tuple,AbstractVector} ? length(legs) : 0)
    return structure, checked_legs(legs, ndims(structure))
end

"""
    to_dense(tensor, legs=block_legs(tensor))

One array, with the labels in the order of `legs`, which are as for [`BlockTensor`](@ref).
"""
function to_dense(tensor::BlockTensor{T}, legs=nothing) where {T}
    structure, wanted = dense_layout(tensor, legs)
    array = array_beside(tensor.data, working_type(T), dense_size(wanted))
    batched_copy!(tensor.data, moves_into_dense(structure, wanted), vec(array))
    return array
end

"A vector of this `size`, with the blocks of a `structure` out of an `array` with these `legs`."
out_of_dense(array::AbstractArray, structure::Structure, legs::Vector{Leg}, size::Int) =
    batched_copy(vec(array), reversed(moves_into_dense(structure, legs), false); size)

function BlockTensor(array::AbstractArray{<:Number,N}, legs) where {N}
    checked = checked_legs(legs, N)
    size(array) == dense_size(checked) || refuse("the array has size $(size(array)), but the ",
        "sizes in legs add up to $(dense_size(checked)); make them agree")
    structure = Structure(checked, nonzero_blocks(on_host(array), checked))
    return on_structure(structure, out_of_dense(array, structure, checked, structure.reach), Val(N))
end

"The codes of the blocks that have an entry other than zero."
function nonzero_blocks(array::Array{T,N}, legs::Vector{Leg}) where {T,N}
    ranges = ntuple(Val(N)) do axis
        (; sizes) = legs[axis]
        range.(cumsum(sizes) .- sizes .+ 1, cumsum(sizes))
    end
    found = [Tuple(codes) for codes in CartesianIndices(map(length, ranges))
             if any(!iszero, view(array, map(getindex, ranges, Tuple(codes))...))]
    return Int[codes[axis] for axis in 1:N, codes in found]
end
