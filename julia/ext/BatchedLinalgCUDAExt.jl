"CUDA.jl supplies pointer, stream and allocator. All else is the core's."
module BatchedLinalgCUDAExt

import BatchedLinalg
import CUDA
import Libdl

# CUDA.jl 6 renamed the one module, and split off the other.
const Solver = isdefined(CUDA, :cuSOLVER) ? CUDA.cuSOLVER : CUDA.CUSOLVER
const CoreModule = isdefined(CUDA, :CUDACore) ? CUDA.CUDACore : CUDA

function BatchedLinalg.device_of(A::CUDA.CuArray)
    device = CUDA.device(A)
    # A task has a stream for each device, and tells only that of its current one.
    stream = CUDA.device!(CUDA.stream, device)
    return BatchedLinalg.Device(BatchedLinalg.Jobs.CUDA, CUDA.deviceid(device), stream.handle)
end

# Taking the pointer also waits for any other stream that has used the array.
BatchedLinalg.data_pointer(A::CUDA.StridedCuArray) = Ptr{UInt8}(convert(UInt, pointer(A)))

const HAS_SOUGHT_COMPILER = Ref(false)

"From CUDA.jl 6.3 on, NVRTC has a package that does not load it. A toolkit's lies with its solver."
function load_compiler()
    HAS_SOUGHT_COMPILER[] && return
    package = isdefined(CoreModule, :CUDA_Compiler) ? CoreModule.CUDA_Compiler : CoreModule
    isdefined(package, :libnvrtc_path) && Libdl.dlopen(package.libnvrtc_path; throw_error=false)
    HAS_SOUGHT_COMPILER[] = true
    return
end

function BatchedLinalg.on_device_of(f, A::CUDA.CuArray)
    load_compiler()
    return CUDA.device!(CUDA.device(A)) do
        Solver.version()    # with a local toolkit, the first call loads the library
        f()
    end
end

BatchedLinalg.free_workspace!(A::CUDA.CuArray) = CUDA.unsafe_free!(A)

BatchedLinalg.is_out_of_memory(::CUDA.OutOfGPUMemoryError) = true

end
