# What the core needs of a Julia array. The GPU extensions add methods to the first five functions.

struct Device
    platform::Platform
    ordinal::Int
    stream::Ptr{Cvoid}
end

const HOST_DEVICE = Device(CPU, 0, C_NULL)

"The device of an array, with the current stream."
device_of(A::AbstractArray) = parent(A) === A ? HOST_DEVICE : device_of(parent(A))

data_pointer(A::AbstractArray) = Ptr{UInt8}(pointer(A))

"Run `f()` with the device of the array current, its solver libraries loaded."
on_device_of(f, A::AbstractArray) = parent(A) === A ? f() : on_device_of(f, parent(A))

"Whether `error` is how the array's library reports exhausted memory."
is_out_of_memory(error::Exception) = error isa OutOfMemoryError

"Free workspace in the order of its stream. A graph that leaves it to the collector runs only once."
free_workspace!(::AbstractArray) = nothing

"Run `f()` where the `arrays` lie, and report exhausted memory alike for every library."
function using_device(f::F, device::Device, arrays) where {F}
    device.platform == CPU && return f()
    try
        return on_device_of(f, first(arrays))
    catch error
        error isa Exception && is_out_of_memory(error) ? throw(OutOfMemoryError()) : rethrow()
    end
end

const Permuted = Union{LinearAlgebra.Transpose{<:Number,<:AbstractMatrix},
    LinearAlgebra.Adjoint{<:Real,<:AbstractMatrix},PermutedDimsArray}

"Whether `data_pointer` and `strides` describe the arrays of this type."
is_strided(::Type{A}) where {A} =
    A <: Permuted ? is_strided(fieldtype(A, :parent)) : A <: StridedArray

data_pointer(A::Permuted) = data_pointer(parent(A))

"A new dense array on the device of `like`."
function new_array(like::AbstractArray, ::Type{T}, dims::Dims) where {T}
    on_host = like isa Array || device_of(like).platform == CPU
    return on_host ? Array{T}(undef, dims) : similar(like, T, dims)
end

"Whether the core can read arrays of the type `A` in place, as `T`."
is_readable(::Type{T}, ::Type{A}) where {T,A} = A <: AbstractArray{T} && is_strided(A)

is_writable(::Type{T}, A, device::Device) where {T} =
    is_readable(T, typeof(A)) && !(A isa Packed) && device_of(A) == device

"`A` itself if the core can read it as `T`, or else a copy that it can."
readable(::Type{T}, A::AbstractArray) where {T} =
    is_readable(T, typeof(A)) ? A : copyto!(new_array(A, T, size(A)), A)

"A `Diagonal` may stand for the vector of values in an output."
diagonal_or_self(A) = A isa LinearAlgebra.Diagonal ? A.diag : A

"Fill `operand` from `arrays`: its blocks, or one stack of them. A block has the first `ndim` axes."
function describe!(operand::Operand, arrays, ndim::Int)
    filled = 0
    for A in arrays
        filled = describe_blocks!(operand, filled, A, ndim)::Int
    end
end

describe_blocks!(operand::Operand, filled::Int, A::LinearAlgebra.Diagonal, ndim::Int) =
    describe_blocks!(operand, filled, A.diag, ndim)

function describe_blocks!(operand::Operand, filled::Int, A::AbstractArray{T,N},
    ndim::Int) where {T,N}
    data, bytes = data_pointer(A), strides(A) .* sizeof(T)
    for index in CartesianIndices(ntuple(i -> i > ndim ? size(A, i) : 1, Val(N)))
        offset = sum((Tuple(index) .- 1) .* bytes)
        set_record!(operand[filled+=1], data + offset, i -> size(A, i), i -> bytes[i], ndim)
    end
    return filled
end

"The type in which blocks of element type `T` are computed, or `nothing`."
working_type(::Type{T}) where {T<:LinearAlgebra.BlasFloat} = T
working_type(::Type{<:Integer}) = Float64
working_type(::Type{<:Complex{<:Integer}}) = ComplexF64
working_type(::Type) = nothing

dtype_of(::Type{T}) where {T} = DType((real(T) === Float64) + 2 * (T <: Complex))
