"A stand-in for AMDGPU.jl 2, with the names that the extension uses."
module AMDGPU

import SimulatedArrays as Sim

module HIP
struct ihipStream_t end
const hipStream_t = Ptr{ihipStream_t}

@enum hipError_t hipErrorOutOfMemory = 2

struct HIPError <: Exception
    code::hipError_t
end
end

const ROCArray = Sim.DeviceArray{1}
const HIPDevice = Sim.Device{1}

Sim.out_of_memory(::HIPDevice) = ErrorException("no memory could be freed\n- HIP pool used: all")

struct HIPStream
    stream::HIP.hipStream_t
end

Base.unsafe_convert(::Type{HIP.hipStream_t}, stream::HIPStream) = stream.stream
Base.unsafe_convert(::Type{Ptr{T}}, A::ROCArray{T}) where {T} = Sim.take_address(A)

device(A::ROCArray) = A.device
device!(f::Function, device::HIPDevice) = Sim.with_device(f, device)
device_id(device::HIPDevice) = device.ordinal + 1
stream() = HIPStream(Sim.reported_stream(1))
unsafe_free!(A::ROCArray) = Sim.free(A)

# Only the runtime is loaded. The solver is merely found, and hipRTC not even that.
const librocsolver = joinpath(Sim.FOLDER, "librocsolver.so.0")
__init__() = Sim.load("libamdhip64.so.7")

end
