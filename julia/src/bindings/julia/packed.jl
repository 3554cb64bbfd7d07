export Packed, with_data

"""
    Packed(data, shapes; offsets=nothing, order=:F)

Blocks of these `shapes` in the one vector `data`, which is not copied. They lie back to back unless
`offsets` gives the number of entries before each. `order=:C` means row-major blocks. It is a vector
of views, and every function that takes one gives each factor as a `Packed`.
"""
struct Packed{T,N,D<:AbstractVector{T}} <: AbstractVector{AbstractArray{T,N}}
    data::D
    shapes::Vector{Dims{N}}
    offsets::Vector{Int}
    order::Symbol
end

function Packed(data::AbstractVector, shapes; offsets=nothing, order=:F)
    order = (:F, :C)[choice(:order, order, (:F, :C))+1]
    listed = shapes isa AbstractMatrix ? eachrow(shapes) : shapes
    allequal(map(length, listed)) || refuse("all shapes must have the same number of axes")
    sizes = Dims{axis_count(listed)}[Tuple(shape) for shape in listed]
    lengths = [all(>=(0), size) ? prod(big, size; init=big(1)) : big(-1) for size in sizes]
    starts = offsets === nothing ? cumsum(lengths) .- lengths : collect(offsets)
    length(starts) == length(sizes) || refuse("offsets must have one entry per block")
    outside = findfirst(i -> lengths[i] < 0 || !(0 <= starts[i] <= length(data) - lengths[i]),
        eachindex(sizes))
    outside === nothing || refuse("block $outside, of size $(sizes[outside]) at offset ",
        "$(starts[outside]), leaves the $(length(data)) entries of data; check shapes and offsets")
    return Packed(data, sizes, Vector{Int}(starts), order)
end

function axis_count(shapes)
    eltype(shapes) <: Tuple && isconcretetype(eltype(shapes)) && return fieldcount(eltype(shapes))
    return isempty(shapes) ? 2 : length(first(shapes))
end

"The layout of `A` on another vector."
function with_data(A::Packed, data::AbstractVector)
    length(data) >= length(A.data) || return Packed(data, A.shapes; A.offsets, A.order)
    return Packed(data, A.shapes, A.offsets, A.order)
end

"Blocks of these sizes, back to back in a new vector on the device of `like`."
function new_packed(like, ::Type{T}, sizes::Vector{<:Dims}, order::Symbol) where {T}
    data = new_array(like, T, (sum(prod, sizes; init=0),))
    return Packed(data, sizes, back_to_back(sizes), order)
end

"The offsets of blocks of these `sizes`."
function back_to_back(sizes::Vector{<:Dims})
    lengths = map(prod, sizes)
    return cumsum(lengths) .- lengths
end

Base.size(A::Packed) = size(A.shapes)

function Base.getindex(A::Packed{T,N}, i::Int) where {T,N}
    flat = view(A.data, A.offsets[i] .+ (1:prod(A.shapes[i])))
    A.order === :F && return reshape(flat, A.shapes[i])
    return PermutedDimsArray(reshape(flat, reverse(A.shapes[i])), ntuple(axis -> N + 1 - axis, N))
end

"The strides, in entries, of a block of this `size`."
dense_strides(size::Dims{N}, order::Symbol) where {N} =
    ntuple(Val(N)) do axis
        prod(ntuple(i -> (order === :F ? i < axis : i > axis) ? size[i] : 1, Val(N)))
    end

device_of(A::Packed) = device_of(A.data)
on_device_of(f, A::Packed) = on_device_of(f, A.data)
new_array(like::Packed, ::Type{T}, dims::Dims) where {T} = new_array(like.data, T, dims)
is_readable(::Type{T}, ::Type{Packed{S,N,D}}) where {T,S,N,D} = is_readable(T, D)
readable(::Type{T}, A::Packed) where {T} = with_data(A, readable(T, A.data))

function describe_blocks!(operand::Operand, filled::Int, A::Packed, ndim::Int)
    (; data, shapes, offsets, order) = A
    start, step = data_pointer(data), only(strides(data)) * sizeof(eltype(data))
    for (block, (size, offset)) in enumerate(zip(shapes, offsets))
        block_strides = dense_strides(size, order)
        set_record!(operand[filled+block], start + offset * step, i -> size[i],
            i -> block_strides[i] * step, ndim)
    end
    return filled + length(A)
end
