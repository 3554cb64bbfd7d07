"A stand-in for CUDA.jl 6.3, with the names that the extension uses."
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

unsafe_free!(A::CuArray) = Sim.free(A)

# The solver is loaded by its first call, from a folder that has no NVRTC.
module cuSOLVER
import SimulatedArrays as Sim

const FOLDER = Ref("")

function version()
    if isempty(FOLDER[])
        FOLDER[] = mktempdir()
        for soname in ("libcusolver.so.12", "libcublas.so.13")
            symlink(joinpath(Sim.FOLDER, soname), joinpath(FOLDER[], soname))
        end
        Sim.Libdl.dlopen(joinpath(FOLDER[], "libcusolver.so.12"))
    end
    return v"12.4.2"
end
end

# NVRTC has a package of its own, which does not load it.
module CUDACore
module CUDA_Compiler
import SimulatedArrays as Sim
const libnvrtc_path = joinpath(Sim.FOLDER, "libnvrtc.so.13")
end
end

__init__() = Sim.load("libcuda.so.1")

end
