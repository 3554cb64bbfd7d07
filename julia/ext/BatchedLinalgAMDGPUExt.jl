"AMDGPU.jl supplies pointer, stream and allocator. All else is the core's."
module BatchedLinalgAMDGPUExt

import AMDGPU
import BatchedLinalg
import Libdl

function BatchedLinalg.device_of(A::AMDGPU.ROCArray)
    device = AMDGPU.device(A)
    # A task has a stream for each device, and tells only that of its current one.
    stream = AMDGPU.device!(AMDGPU.stream, device)
    handle = Base.unsafe_convert(AMDGPU.HIP.hipStream_t, stream)
    # HIP counts devices from 0, AMDGPU.jl from 1.
    return BatchedLinalg.Device(BatchedLinalg.Jobs.ROCM, AMDGPU.device_id(device) - 1, handle)
end

# Base's `pointer` serves as it is. It also waits for any other stream that has used the array.

function BatchedLinalg.on_device_of(f, A::AMDGPU.ROCArray)
    # AMDGPU.jl finds the solver but does not load it. The core reports one that is missing.
    isempty(AMDGPU.librocsolver) || Libdl.dlopen(AMDGPU.librocsolver; throw_error=false)
    return AMDGPU.device!(() -> f(), AMDGPU.device(A))
end

BatchedLinalg.free_workspace!(A::AMDGPU.ROCArray) = AMDGPU.unsafe_free!(A)

BatchedLinalg.is_out_of_memory(error::AMDGPU.HIP.HIPError) =
    error.code == AMDGPU.HIP.hipErrorOutOfMemory

# Once it has collected garbage and retried in vain, the allocator throws no type of its own.
BatchedLinalg.is_out_of_memory(error::ErrorException) = occursin("HIP pool used", error.msg)

end
