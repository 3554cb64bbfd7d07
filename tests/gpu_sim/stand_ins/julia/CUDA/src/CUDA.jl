"A stand-in for CUDA.jl 6, with the names that the extension uses."
module CUDA

import SimulatedArrays as Sim

const CuArray = Sim.DeviceArray{0}
const CuDevice = Sim.Device{0}
# The real package's `reshape` gives a `CuArray`.
const StridedCuArray{T,N} = Union{CuArray{T,N},Base.ReshapedArray{T,N,<:CuArray},
    SubArray{T,N,<:CuArray,<:Tuple{Vararg{Base.RangeIndex}}}}

struct OutOfGPUMemoryError <: Exception end
Sim.out_of_memory(::CuDevice) = OutOfGPUMemoryError()

struct CUstream_st end
struct CuStream
    handle::Ptr{CUstream_st}
end

device(A::CuArray) = A.device
device!(f::Function, device::CuDevice) = Sim.with_device(f, device)
deviceid(device::CuDevice) = device.ordinal
stream() = CuStream(Sim.reported_stream(0))

struct CuPtr{T}
    address::UInt
end

Base.convert(::Type{T}, pointer::CuPtr) where {T<:Integer} = T(pointer.address)
Base.unsafe_convert(::Type{Ptr{T}}, ::CuArray{T}) where {T} =
    throw(ArgumentError("cannot take the CPU address of GPU memory"))

function Base.pointer(A::StridedCuArray{T}) where {T}
    skipped = A isa SubArray ? Base.first_index(A) - 1 : 0
    return CuPtr{T}(UInt(Sim.take_address(parent(A))) + skipped * sizeof(T))
end

# As with a local toolkit: the solver is loaded by its first call, and NVRTC never.
module cuSOLVER
import SimulatedArrays as Sim
version() = (Sim.load("libcusolver.so.12"); v"12.4.2")
end

__init__() = Sim.load("libcuda.so.1")

end
