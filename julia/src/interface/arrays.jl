# What the core needs of a Julia array. The GPU extensions add methods to the first five functions.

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

"Write a view for each block of `A`, from `views[first]` on. A block has the first `ndim` axes."
function describe!(views::Span{View}, first::Int, A::AbstractArray, ndim::Int)
    element = sizeof(eltype(A))
    data, steps = data_pointer(A), strides(A) .* element
    cols, col_stride = ndim == 1 ? (1, 0) : (size(A, 2), steps[min(2, end)])
    ndims(A) == ndim && return views[first] = View(data, size(A, 1), cols, steps[1], col_stride)
    for (i, index) in enumerate(CartesianIndices(size(A)[ndim+1:end]))
        offset = sum((Tuple(index) .- 1) .* steps[ndim+1:end])
        views[first+i-1] = View(data + offset, size(A, 1), cols, steps[1], col_stride)
    end
end

function describe!(views::Span{View}, arrays::Vector, ndim::Int)
    for (i, A) in enumerate(arrays)
        describe!(views, i, A, ndim)
    end
    return views
end

"The type in which blocks of element type `T` are computed, or `nothing`."
working_type(::Type{T}) where {T<:LinearAlgebra.BlasFloat} = T
working_type(::Type{<:Integer}) = Float64
working_type(::Type{<:Complex{<:Integer}}) = ComplexF64
working_type(::Type) = nothing

const WORKING_TYPES = (Float32, Float64, ComplexF32, ComplexF64)

dtype_of(::Type{T}) where {T} = DType(findfirst(==(T), WORKING_TYPES) - 1)
