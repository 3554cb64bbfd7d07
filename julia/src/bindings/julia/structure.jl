# Which blocks a `BlockTensor` has, and where they lie in its vector.

"The labels of one axis, and their sizes. A label's position here is its *code*."
struct Leg
    labels::Vector{Any}
    sizes::Vector{Int}
end

Leg() = Leg([], Int[])

Base.:(==)(a::Leg, b::Leg) = a === b || a.sizes == b.sizes && isequal(a.labels, b.labels)
Base.hash(leg::Leg, seed::UInt) = hash(leg.labels, hash(leg.sizes, seed))

"It never changes, except that `positions` is filled when a block is first looked up."
struct Structure
    legs::Vector{Leg}
    codes::Matrix{Int}      # a column per block
    offsets::Vector{Int}
    lengths::Vector{Int}
    reach::Int
    is_back_to_back::Bool
    hash::UInt
    positions::Dict{Any,Int}
end

"Without `offsets`, the blocks lie back to back."
function Structure(legs::Vector{Leg}, codes::Matrix{Int}, offsets=nothing)
    lengths = block_lengths([leg.sizes for leg in legs], codes)
    adjacent = cumsum(lengths) .- lengths
    starts::Vector{Int} = something(offsets, adjacent)
    return Structure(legs, codes, starts, lengths, maximum(starts .+ lengths; init=0),
        starts == adjacent, hash((legs, codes, starts)), Dict{Any,Int}())
end

"`sizes` has, for each axis, that of each code."
block_lengths(sizes::Vector{Vector{Int}}, codes::Matrix{Int}) =
    Int[prod(axis -> sizes[axis][block[axis]], keys(sizes); init=1) for block in eachcol(codes)]

Base.:(==)(a::Structure, b::Structure) =
    a === b || a.offsets == b.offsets && a.codes == b.codes && a.legs == b.legs
Base.hash(structure::Structure, seed::UInt) = hash(structure.hash, seed)
Base.length(structure::Structure) = length(structure.offsets)
Base.ndims(structure::Structure) = length(structure.legs)

"A block's key, as a tuple and in `positions`, takes about this much."
const KEY_BYTES = 128

held_bytes(structure::Structure) = sizeof(structure.codes) + 512 +
    KEY_BYTES * (length(structure) + sum(leg -> length(leg.labels), structure.legs; init=0))

block_key(structure::Structure, block::Int, rank=ndims(structure)) =
    ntuple(axis -> structure.legs[axis].labels[structure.codes[axis, block]], rank)

block_shape(structure::Structure, block::Int, rank=ndims(structure)) =
    ntuple(axis -> structure.legs[axis].sizes[structure.codes[axis, block]], rank)

"A row of sides for each block."
shape_table((; legs, codes)::Structure) =
    Int[legs[axis].sizes[codes[axis, block]] for block in axes(codes, 2), axis in eachindex(legs)]

const POSITIONS_LOCK = ReentrantLock()

"The number of the block with this `key`, or 0."
function block_position(structure::Structure, @nospecialize(key))
    (; positions) = structure
    @lock POSITIONS_LOCK for block in length(positions)+1:length(structure)
        positions[block_key(structure, block)] = block
    end
    return get(positions, key, 0)
end

"The same blocks, back to back."
densely(structure::Structure) =
    structure.is_back_to_back ? structure : Structure(structure.legs, structure.codes)

"An empty dictionary may not tell how many axes it has, and then has any number."
with_rank(structure::Structure, rank::Int) = length(structure) + ndims(structure) > 0 ? structure :
    Structure(fill(Leg(), rank), zeros(Int, rank, 0))

are_identical(a::Vector, b::Vector) = a === b || all(i -> a[i] === b[i], eachindex(a, b))

have_identical_labels(a::Vector{Leg}, b::Vector{Leg}) =
    all(axis -> are_identical(a[axis].labels, b[axis].labels), eachindex(a, b))

"What is cached serves all labels that are equal, such as `1` and `1.0`. A call gets its own back."
function with_legs(structure::Structure, legs::Vector{Leg})
    have_identical_labels(structure.legs, legs) && return structure
    (; codes, offsets, lengths, reach, is_back_to_back, hash) = structure
    return Structure(legs, codes, offsets, lengths, reach, is_back_to_back, hash, Dict{Any,Int}())
end

"The `labels` sorted, or `nothing` if they have no order."
function sorted_labels(labels::Vector)
    try
        return sort(narrowed(labels))
    catch error
        error isa MethodError ? nothing : rethrow()
    end
end

function check_keys(keys::Vector, shapes::Vector, name::String)
    for (key, shape) in zip(keys, shapes)
        key isa Tuple && length(key) == length(shape) == length(shapes[1]) ||
            refuse("block $(repr(key)) of $name has size $shape; each block needs a tuple with a ",
                "label per axis, and as many axes as the first")
    end
end

"That of blocks with these `keys` and `shapes`, in a tensor that errors call by this `name`."
function keyed_structure(keys::Vector, shapes::Vector{Dims{N}}, offsets, name::String) where {N}
    check_keys(keys, shapes, name)
    legs, codes = Leg[], zeros(Int, N, length(keys))
    for axis in 1:N
        given = [key[axis] for key in keys]
        distinct = unique(given)
        labels = something(sorted_labels(distinct), distinct)
        code_by_label = Dict(zip(labels, eachindex(labels)))
        sizes = fill(-1, length(labels))
        for (block, label) in enumerate(given)
            code, side = code_by_label[label], shapes[block][axis]
            sizes[code] in (-1, side) || refuse("label $(repr(label)) has the sizes ",
                "$(sizes[code]) and $side on axis $axis of $name; give it one size")
            codes[axis, block], sizes[code] = code, side
        end
        push!(legs, Leg(labels, sizes))
    end
    return Structure(legs, codes, offsets)
end

"One leg for several that have to agree. The labels of the first keep their codes."
struct Numbering
    leg::Leg
    codes::Dict{Any,Int}
    places::Vector{String}  # where each label was first seen
end

Numbering() = Numbering(Leg(), Dict{Any,Int}(), String[])

"The new code for each label of the `leg`. Errors name its `place`."
function add_leg!(numbering::Numbering, leg::Leg, place::String)
    (; labels, sizes) = numbering.leg
    codes = zeros(Int, length(leg.labels))
    for (i, (label, size)) in enumerate(zip(leg.labels, leg.sizes))
        code = codes[i] = get!(numbering.codes, label, length(labels) + 1)
        if code > length(labels)
            push!(labels, label)
            push!(sizes, size)
            push!(numbering.places, place)
        end
        sizes[code] == size || refuse("label $(repr(label)) has size $(sizes[code]) on ",
            "$(numbering.places[code]), but size $size on $place; give it one size")
    end
    return codes
end

"The codes of a structure's blocks, after adding each leg to the numbering for its axis."
function renumbered!(numberings::Vector{Numbering}, structure::Structure, name::String)
    codes = similar(structure.codes)
    for (axis, leg) in enumerate(structure.legs)
        table = add_leg!(numberings[axis], leg, "axis $axis of $name")
        codes[axis, :] = table[structure.codes[axis, :]]
    end
    return codes
end

numbered_legs(numberings::Vector{Numbering}) = Leg[numbering.leg for numbering in numberings]

"""
For each `given` block its position among the `known` ones, or 0, and the union of both: the known
blocks, and then the others. Errors call the two by these `names`.
"""
function compare(given::Structure, known::Structure, names::NTuple{2,String})
    rank = max(ndims(given), ndims(known))
    left, right = with_rank(given, rank), with_rank(known, rank)
    ndims(left) == ndims(right) || refuse("$(names[1]) has $(ndims(left)) axes and $(names[2]) ",
        "$(ndims(right)); give both as many")
    numberings = [Numbering() for _ in 1:rank]
    known_codes = renumbered!(numberings, right, names[2])
    given_codes = renumbered!(numberings, left, names[1])
    position_by_codes = Dict(codes => i for (i, codes) in enumerate(eachcol(known_codes)))
    positions = Int[get(position_by_codes, codes, 0) for codes in eachcol(given_codes)]
    united = Structure(numbered_legs(numberings), [known_codes given_codes[:, positions.==0]])
    return (; positions, united)
end
