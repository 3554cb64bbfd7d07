# The kinds of container, in and out. `items` is the blocks, or the one stack or `Packed` of them.

include("iterators.jl")

struct Listed end

"Blocks under these `keys`. If they are `hashed`, they came as a `Dict` and go back as one."
struct Keyed{hashed,K}
    keys::K
end

Keyed{hashed}(keys) where {hashed} = Keyed{hashed,typeof(keys)}(keys)

with_keys(::Keyed{hashed}, keys) where {hashed} = Keyed{hashed}(keys)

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

"One thing, which an error calls by this `name`."
struct Named
    name::String
end

"A dictionary that iterates in the order in which its sectors came."
struct SectorDict{K,V} <: AbstractDict{K,V}
    keys::Vector{K}
    entries::Dict{K,V}
end

SectorDict(dict::AbstractDict{K,V}) where {K,V} =
    SectorDict(collect(K, keys(dict)), Dict{K,V}(dict))

sectors(dict::SectorDict) = dict.keys
sectors(dict::AbstractDict) = collect(keys(dict))

Base.length(dict::SectorDict) = length(sectors(dict))
Base.get(dict::SectorDict, key, default) = get(dict.entries, key, default)

# Zygote gathers a dictionary's gradient by key where it is indexed, and cannot add any other to
# that one. So every way of reading a `SectorDict` is by indexing.
function Base.iterate(dict::SectorDict, i=1)
    i > length(dict) && return nothing
    key = sectors(dict)[i]
    return key => dict[key], i + 1
end

pairs_in_order(dict::AbstractDict) = map(key -> key => dict[key], sectors(dict))

Base.map(f, dict::SectorDict) = map(f, pairs_in_order(dict))

function Base.setindex!(dict::SectorDict, value, key)
    haskey(dict.entries, key) || push!(dict.keys, key)
    dict.entries[key] = value
    return dict
end

"The `items`, under the narrowest element type that they share."
narrowed(items) = isconcretetype(eltype(items)) ? items : map(identity, collect(items))

"Take a container of `ndim`-dimensional blocks apart, into its kind and an iterable of items."
Base.@constprop :aggressive function unwrap(stack::AbstractArray{<:Number}, ndim::Int)
    ndims(stack) >= ndim || refuse(
        "an array of size $(size(stack)) holds no $ndim-dimensional blocks; pass a vector of them")
    return Stacked(ntuple(i -> size(stack, ndim + i), Val(ndims(stack) - ndim))), (stack,)
end

function unwrap(blocks::Packed{T,N}, ndim::Int) where {T,N}
    N == ndim || isempty(blocks) || refuse("the blocks have $N axes; pass $ndim-dimensional ones")
    return Flat(blocks.order), (blocks,)
end

"These hold their items. Another container might make them on demand, and nothing would keep them."
const Holding = Union{Vector,Tuple,Base.ValueIterator{<:Union{Dict,SectorDict}}}

held(items) = items isa Holding && isconcretetype(eltype(items)) ? items : vec(collect(items))

unwrap(blocks::AbstractDict, ::Int) =
    Keyed{blocks isa Dict}(narrowed(keys(blocks))), narrowed(held(values(blocks)))

function unwrap(blocks, ::Int)
    items = narrowed(held(blocks))
    P = eltype(items)
    P <: Pair && P !== Union{} || return Listed(), items
    keys = narrowed(Mapped{fieldtype(P, 1)}(first, items))
    has_repeats(keys) && refuse("a sector occurs twice; give each block its own")
    return Keyed{false}(keys), narrowed(Mapped{fieldtype(P, 2)}(last, items))
end

# A few keys are compared with each other, which needs no set on the heap.
has_repeats(keys) =
    length(keys) > 64 ? !allunique(keys) : any(key -> count(isequal(key), keys) > 1, keys)

"`unwrap`, with the items and any keys in vectors of their own."
function unwrap_as_vectors(blocks, ndim::Int)
    container, items = unwrap(blocks, ndim)
    return container isa Keyed ? with_keys(container, collect(container.keys)) : container,
        collect(items)
end

"Whether containers of these kinds can be inputs of one call."
are_alike(a, b) = any(Kind -> a isa Kind && b isa Kind, (Union{Listed,Flat}, Keyed, Stacked))

"The kind of the results for inputs of these kinds: that of the first, but `Flat` only if all are."
joint_kind(kind) = kind
joint_kind(kind, next, others...) = joint_kind(next isa Listed ? next : kind, others...)

item_blocks(::Union{Listed,Keyed}, items) = length(items)
item_blocks(::Flat, items) = length(only(items))
item_blocks(container::Stacked, _) = prod(container.axes)

"What the user calls block number `i`."
block_name(::Union{Listed,Flat}, i::Int) = i
block_name(container::Keyed, i::Int) = first(Iterators.drop(container.keys, i - 1))
block_name(::Stacked{1}, i::Int) = i
block_name(container::Stacked, i::Int) = Tuple(CartesianIndices(container.axes)[i])

block_label(container, i::Int) = "block $(repr(block_name(container, i)))"
block_label(container::Rows, i::Int) = "$(container.noun) $i"
block_label(container::Named, ::Int) = container.name

"What a message calls item number `i`."
item_label(container, i::Int) =
    container isa Union{Stacked,Flat} ? "the array" : block_label(container, i)

"Put one item per block into the container's kind. A stack's go into a vector."
wrap(::Union{Listed,Stacked,Flat}, items::Vector) = items
wrap(::Stacked{0}, items::Vector) = only(items)

function wrap(container::Keyed{hashed}, items::Vector) where {hashed}
    entries = Dict{eltype(container.keys),eltype(items)}(zip(container.keys, items))
    return hashed ? entries : SectorDict(collect(container.keys), entries)
end

is_keyed(blocks) = blocks isa AbstractDict || eltype(blocks) <: Pair

as_dictionary(pairs) = pairs isa Union{Dict,SectorDict} ? pairs : Dict(pairs)

"The container `given` as a dictionary, from its kind and its `items`."
by_key(given, container::Keyed, items) =
    given isa Union{Dict,SectorDict} ? given : wrap(container, collect(items))

"An iterable with one item per block, from the argument `name`."
function each_block(container, count::Int, argument, name::Union{String,Symbol})
    if container isa Keyed && is_keyed(argument)
        entries = as_dictionary(argument)
        for (i, key) in enumerate(container.keys)
            haskey(entries, key) || refuse("$name has no entry for ", block_label(container, i))
        end
        return Mapped{valtype(entries)}(key -> entries[key], container.keys)
    end
    is_iterable = argument isa Union{AbstractArray,Tuple} ||
        !(argument isa Union{Number,AbstractDict}) && applicable(iterate, argument)
    is_iterable || refuse("$name must have one entry per block, in the blocks' order")
    items = held(argument)
    length(items) == count || refuse("$name has $(length(items)) entries for $count blocks")
    return items
end

per_block(arguments...) = collect(each_block(arguments...))

"Check the items, and return the type in which they are computed together."
function common_type(container, items, ndim::Int)
    isempty(items) && return declared_type(eltype(items))
    isconcretetype(eltype(items)) && return item_type(container, first(items), 1, ndim)
    return mapreduce(((i, A),) -> item_type(container, A, i, ndim), promote_type, enumerate(items))
end

function common_device(container, items)
    device = isempty(items) ? HOST_DEVICE : device_of(first(items))
    for (i, A) in enumerate(items)
        device_of(A) == device || refuse(
            item_label(container, i), " is on another device than the first block; move it there")
    end
    return device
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
function declared_type(::Type{A}) where {A}
    is_known = A <: AbstractArray && A !== Union{}
    return something(is_known ? working_type(eltype(A)) : nothing, Float64)
end

function all_readable(::Type{T}, items, device::Device) where {T}
    isconcretetype(eltype(items)) && is_readable(T, eltype(items)) && return items
    return using_device(() -> [readable(T, A) for A in items], device, items)
end

"An array to make the results like. Those of an empty batch lie on the host."
first_array(arrays) = isempty(arrays) ? NO_ARRAY : first(arrays)

const NO_ARRAY = zeros(0, 0)
