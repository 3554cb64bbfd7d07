# The kinds of container, in and out. `items` is the blocks, or the one stack or `Packed` of them.

struct Listed end

struct Keyed{K}
    keys::Vector{K}
    hashed::Bool    # came as a `Dict`, and goes back as one
end

struct Stacked{N}
    axes::Dims{N}
end

struct Flat
    order::Symbol
end

"The rows of a table, which an error calls by this `noun`."
struct Rows
    noun::String
end

"A dictionary that iterates in the order in which its sectors came."
struct SectorDict{K,V} <: AbstractDict{K,V}
    keys::Vector{K}
    entries::Dict{K,V}
end

sectors(dict::SectorDict) = dict.keys

Base.length(dict::SectorDict) = length(sectors(dict))
Base.get(dict::SectorDict, key, default) = get(dict.entries, key, default)

# Zygote gathers a dictionary's gradient by key where it is indexed. Iterating by way of indexing
# lets both add to the same one.
function Base.iterate(dict::SectorDict, i=1)
    i > length(dict) && return nothing
    key = sectors(dict)[i]
    return key => dict[key], i + 1
end

pairs_in_order(dict::SectorDict) = map(key -> key => dict[key], sectors(dict))

# Zygote turns a comprehension into `map`.
Base.map(f, dict::SectorDict) = map(f, pairs_in_order(dict))

function Base.setindex!(dict::SectorDict, value, key)
    haskey(dict.entries, key) || push!(dict.keys, key)
    dict.entries[key] = value
    return dict
end

"Take a container of `ndim`-dimensional blocks apart, into its kind and its items."
function unwrap(stack::AbstractArray{<:Number}, ndim::Int)
    ndims(stack) >= ndim || refuse(
        "an array of size $(size(stack)) holds no $ndim-dimensional blocks; pass a vector of them")
    return Stacked(size(stack)[ndim+1:end]), [stack]
end

function unwrap(blocks::Packed{T,N}, ndim::Int) where {T,N}
    N == ndim || isempty(blocks) || refuse("the blocks have $N axes; pass $ndim-dimensional ones")
    return Flat(blocks.order), [blocks]
end

function unwrap(blocks, ::Int)
    items = vec(collect(blocks))
    blocks isa AbstractDict || (!isempty(items) && all(item -> item isa Pair, items)) ||
        return Listed(), items
    allunique(map(first, items)) || refuse("a sector occurs twice; give each block its own")
    return Keyed(map(first, items), blocks isa Dict), map(last, items)
end

item_blocks(::Union{Listed,Keyed}, items) = length(items)
item_blocks(::Flat, items) = length(only(items))
item_blocks(container::Stacked, _) = prod(container.axes)

"What the user calls block number `i`."
block_name(::Union{Listed,Flat}, i::Int) = i
block_name(container::Keyed, i::Int) = container.keys[i]
block_name(::Stacked{1}, i::Int) = i
block_name(container::Stacked, i::Int) = Tuple(CartesianIndices(container.axes)[i])

block_label(container, i::Int) = "block $(repr(block_name(container, i)))"
block_label(container::Rows, i::Int) = "$(container.noun) $i"

"What a message calls item number `i`."
item_label(container, i::Int) =
    container isa Union{Stacked,Flat} ? "the array" : block_label(container, i)

"Whether the results are stacks too. A truncation's ranks differ, unless it is `padded`."
function gives_stacks(description::Description, container, padded::Bool)
    container isa Stacked || return false
    is_ragged = decides_ranks(description) && !padded
    is_ragged && length(container.axes) > 1 &&
        refuse("a truncation takes one batch axis at most; reshape the array, or pass padded=true")
    return !is_ragged
end

"Put one item per block into the container's kind. A stack's go into a vector."
wrap(::Union{Listed,Stacked,Flat}, items::Vector) = items
wrap(::Stacked{0}, items::Vector) = only(items)

function wrap(container::Keyed{K}, items::Vector{V}) where {K,V}
    entries = Dict{K,V}(zip(container.keys, items))
    return container.hashed ? entries : SectorDict(copy(container.keys), entries)
end

"One item per block, from the argument `name`."
function per_block(container, count::Int, argument, name::String)
    if container isa Keyed && (argument isa AbstractDict || eltype(argument) <: Pair)
        entries = argument isa AbstractDict ? argument : Dict(argument)
        absent = findfirst(key -> !haskey(entries, key), container.keys)
        absent === nothing || refuse("$name has no entry for ", block_label(container, absent))
        return [entries[key] for key in container.keys]
    end
    (argument isa Union{Number,AbstractDict} || !applicable(iterate, argument)) &&
        refuse("$name must have one entry per block, in the blocks' order")
    items = vec(collect(argument))
    length(items) == count || refuse("$name has $(length(items)) entries for $count blocks")
    return items
end

"Check the items, and return their common element type, their device and readable arrays."
function prepare(container, items::Vector, ndim::Int)
    isempty(items) && return declared_type(eltype(items)), HOST_DEVICE, items
    T, device = item_type(container, items[1], 1, ndim), device_of(items[1])
    for (i, A) in enumerate(items)
        own = item_type(container, A, i, ndim)
        T = T === own ? T : promote_type(T, own)
        device_of(A) == device || refuse(
            item_label(container, i), " is on another device than the first block; move it there")
    end
    return T, device, using_device(() -> all_readable(T, items), device, items)
end

"The working type of item number `i`, if that is an array that can be factored."
function item_type(container, A, i::Int, ndim::Int)
    A isa Packed && return item_type(container, A.data, i, 1)
    A isa AbstractArray && (container isa Stacked || ndims(A) == ndim) ||
        refuse(item_label(container, i), " is a $(typeof(A)); pass $ndim-dimensional arrays")
    A isa Array || nameof(parentmodule(typeof(A))) !== :SparseArrays ||
        refuse(item_label(container, i), " is sparse; convert it with `Array`")
    T = working_type(eltype(A))
    T === nothing && refuse(item_label(container, i), " has element type $(eltype(A)); ",
        "convert it to Float32, Float64, ComplexF32 or ComplexF64")
    return T
end

"The working type of an empty batch whose items would be of type `A`."
function declared_type(A::Type)
    is_known = A <: AbstractArray && A !== Union{}
    return something(is_known ? working_type(eltype(A)) : nothing, Float64)
end

all_readable(::Type{T}, items::Vector) where {T} = map(A -> readable(T, A), items)
