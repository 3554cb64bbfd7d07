# What the core needs of a Julia array. The GPU extensions add methods to the first five functions.

struct Device
    platform::Platform
    ordinal::Int
    stream::Ptr{Cvoid}
end

const HOST_DEVICE = Device(CPU, 0, C_NULL)

"The device of an array, with the current stream."
device_of(A::AbstractArray) = parent(A) === A ? HOST_DEVICE : device_of(parent(A))

"Whether `data_pointer` and `strides` describe the array."
is_strided(A::AbstractArray) = A isa StridedArray

data_pointer(A::AbstractArray) = Ptr{UInt8}(pointer(A))

"Run `f()` with the device of the array current, its solver libraries loaded."
on_device_of(f, A::AbstractArray) = parent(A) === A ? f() : on_device_of(f, parent(A))

"Whether `error` is how the array's library reports exhausted memory."
is_out_of_memory(error::Exception) = error isa OutOfMemoryError

"Run `f()` where the `arrays` lie, and report exhausted memory alike for every library."
function using_device(f, device::Device, arrays::Vector)
    device.platform == CPU && return f()
    try
        return on_device_of(f, arrays[1])
    catch error
        error isa Exception && is_out_of_memory(error) ? throw(OutOfMemoryError()) : rethrow()
    end
end

const Permuted = Union{LinearAlgebra.Transpose{<:Number,<:AbstractMatrix},
    LinearAlgebra.Adjoint{<:Real,<:AbstractMatrix},PermutedDimsArray}

is_strided(A::Permuted) = is_strided(parent(A))
data_pointer(A::Permuted) = data_pointer(parent(A))

"A new dense array on the device of `like`."
function new_array(like::AbstractArray, ::Type{T}, dims::Dims) where {T}
    on_host = like isa Array || device_of(like).platform == CPU
    return on_host ? Array{T}(undef, dims) : similar(like, T, dims)
end

"`A` itself if the core can read it as `T`, or else a copy that it can."
function readable(::Type{T}, A::AbstractArray) where {T}
    eltype(A) === T && is_strided(A) && return A
    return copyto!(new_array(A, T, size(A)), A)
end

"Fill `operand` from `arrays`: its blocks, or one stack of them. A block has the first `ndim` axes."
function describe!(operand::Operand, arrays::Vector, ndim::Int)
    filled, axes = 0, Val(ndim)
    for A in arrays
        filled = describe_blocks!(operand, filled, A, axes)::Int
    end
end

# A function of its own, so that the loop over a stack is compiled for the array's type.
function describe_blocks!(operand::Operand, filled::Int, A::AbstractArray, ::Val{ndim}) where {ndim}
    data, bytes = data_pointer(A), strides(A) .* sizeof(eltype(A))
    for index in CartesianIndices(ntuple(i -> size(A, ndim + i), Val(ndims(A) - ndim)))
        offset = sum(i -> (index[i] - 1) * bytes[ndim+i], 1:length(index); init=0)
        set_record!(operand[filled+=1], data + offset, i -> size(A, i), i -> bytes[i], ndim)
    end
    return filled
end

"The type in which blocks of element type `T` are computed, or `nothing`."
working_type(::Type{T}) where {T<:LinearAlgebra.BlasFloat} = T
working_type(::Type{<:Integer}) = Float64
working_type(::Type{<:Complex{<:Integer}}) = ComplexF64
working_type(::Type) = nothing

const WORKING_TYPES = (Float32, Float64, ComplexF32, ComplexF64)

dtype_of(::Type{T}) where {T} = DType(findfirst(==(T), WORKING_TYPES) - 1)
