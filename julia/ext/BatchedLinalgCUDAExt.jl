"CUDA.jl supplies pointer, stream and allocator. All else is the core's."
module BatchedLinalgCUDAExt

import BatchedLinalg
import CUDA

# CUDA.jl 6 renamed the module.
const Solver = isdefined(CUDA, :cuSOLVER) ? CUDA.cuSOLVER : CUDA.CUSOLVER

function BatchedLinalg.device_of(A::CUDA.CuArray)
    device = CUDA.device(A)
    # A task has a stream for each device, and tells only that of its current one.
    stream = CUDA.device!(CUDA.stream, device)
    return BatchedLinalg.Device(BatchedLinalg.Jobs.CUDA, CUDA.deviceid(device), stream.handle)
end

# Taking the pointer also waits for any other stream that has used the array.
BatchedLinalg.data_pointer(A::CUDA.StridedCuArray) = Ptr{UInt8}(convert(UInt, pointer(A)))

function BatchedLinalg.on_device_of(f, A::CUDA.CuArray)
    return CUDA.device!(CUDA.device(A)) do
        Solver.version()    # with a local toolkit, the first call loads the library
        f()
    end
end

BatchedLinalg.is_out_of_memory(::CUDA.OutOfGPUMemoryError) = true

end
