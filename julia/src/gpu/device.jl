# What the process knows and keeps of each GPU. All of it is set up at first use.

"A solver library's handle and parameter objects. Only one call at a time may use them."
struct SolverHandles
    main::Ptr{Cvoid}
    gesvdj::Ptr{Cvoid}
    syevj::Ptr{Cvoid}
    general::Ptr{Cvoid}
end

const NO_HANDLES = SolverHandles(C_NULL, C_NULL, C_NULL, C_NULL)

const Kernels = NTuple{length(DEVICE_KERNEL_NAMES),Ptr{Cvoid}}

@enum Verdict::UInt8 UNTESTED PASSED FAILED

mutable struct Gpu
    const platform::Platform
    const ordinal::Int
    const runtime::Ptr{Cvoid}
    const lock::PollingLock
    "CUDA's primary context, which the array libraries use too."
    context::Ptr{Cvoid}
    "The compiler's option. hipRTC needs none: it compiles for the current device."
    architecture::String
    shared_bytes::Int
    "By dtype."
    const kernels::Vector{Kernels}
    "Of the self-check, by dtype and method."
    const verdicts::Matrix{Verdict}
    solver::Ptr{Cvoid}
    blas::Ptr{Cvoid}
    solver_version::Int
    const idle_handles::Vector{SolverHandles}
end

const GPUS = Gpu[]
const GPUS_LOCK = PollingLock()

vendor(gpu::Gpu) = vendor(gpu.platform)

function call_runtime(gpu::Gpu, name::String, arguments::Vararg{Any,N}) where {N}
    code = call_named(gpu.runtime, name, arguments...)
    code == 0 || fail_in_runtime(gpu, name, code)
    return nothing
end

@noinline function fail_in_runtime(gpu::Gpu, name::String, code::Cint)
    code == RUNTIME_OUT_OF_MEMORY && fail(OUT_OF_MEMORY)
    text = runtime_error_text(gpu.platform, gpu.runtime, code)
    fail(gpu.shared_bytes == 0 ? MISSING_LIBRARY : DEVICE_FAULT; message=name * " failed: " * text)
end

function find_gpu(device::Device)
    return exclusively(GPUS_LOCK) do
        for gpu in GPUS
            (gpu.platform, gpu.ordinal) == (device.platform, device.ordinal) && return gpu
        end
        return last(push!(GPUS, open_gpu(device)))
    end
end

function open_gpu(device::Device)
    names, dtypes = vendor(device.platform), length(instances(DType))
    gpu = Gpu(device.platform, device.ordinal, find_library(names.runtime, names.solver),
        PollingLock(), C_NULL, "", 0, fill(map(_ -> C_NULL, DEVICE_KERNEL_NAMES), dtypes),
        fill(UNTESTED, dtypes, length(instances(GpuMethod))), C_NULL, C_NULL, 0, SolverHandles[])
    device.platform == CUDA ? open_cuda!(gpu) : open_hip!(gpu)
    return gpu
end

function attribute(gpu::Gpu, name::String, code::Int, device::Int)
    value = Ref{Cint}(0)
    call_runtime(gpu, name, value, code, device)
    return Int(value[])
end

function open_cuda!(gpu::Gpu)
    major, minor, optional_shared_memory = 75, 76, 97
    device, context = Ref{Cint}(0), Ref{Ptr{Cvoid}}(C_NULL)
    call_runtime(gpu, "cuInit", Cuint(0))
    call_runtime(gpu, "cuDeviceGet", device, gpu.ordinal)
    call_runtime(gpu, "cuDevicePrimaryCtxRetain", context, device[])
    query(code) = attribute(gpu, "cuDeviceGetAttribute", code, Int(device[]))
    gpu.context = context[]
    gpu.architecture = "-arch=sm_" * string(query(major)) * string(query(minor))
    gpu.shared_bytes = query(optional_shared_memory)
    return nothing
end

function open_hip!(gpu::Gpu)
    shared_memory_per_block = 74
    # hipRTC's __syncthreads_or takes some for itself.
    gpu.shared_bytes =
        attribute(gpu, "hipDeviceGetAttribute", shared_memory_per_block, gpu.ordinal) - 256
    return nothing
end

"Run `f()` with the GPU current. That is a property of the thread, so `f` must not yield."
@inline function on_gpu(f::F, gpu::Gpu) where {F}
    previous = enter(gpu)
    try
        return f()
    finally
        restore(gpu, previous)
    end
end

function enter(gpu::Gpu)
    previous = Ref{Cint}(0)
    if gpu.platform == CUDA
        call_runtime(gpu, "cuCtxPushCurrent_v2", gpu.context)
    else
        call_runtime(gpu, "hipGetDevice", previous)
        call_runtime(gpu, "hipSetDevice", gpu.ordinal)
    end
    return previous[]
end

restore(gpu::Gpu, previous::Cint) = gpu.platform == CUDA ?
    call_named(gpu.runtime, "cuCtxPopCurrent_v2", Ref{Ptr{Cvoid}}(C_NULL)) :
    call_named(gpu.runtime, "hipSetDevice", previous)

function device_kernels(gpu::Gpu, dtype::DType)
    return exclusively(gpu.lock) do
        slot = Int(dtype) + 1
        if first(gpu.kernels[slot]) == C_NULL
            gpu.kernels[slot] = on_gpu(() -> load_kernels(gpu, dtype), gpu)
        end
        return gpu.kernels[slot]
    end
end

function load_kernels(gpu::Gpu, dtype::DType)
    names, most_dynamic_shared_memory = vendor(gpu), 8
    code, loaded = compile_kernels(names, dtype, gpu.architecture), Ref{Ptr{Cvoid}}(C_NULL)
    GC.@preserve code call_runtime(gpu, names.load_module, loaded, pointer(code))
    return map(DEVICE_KERNEL_NAMES) do name
        kernel = Ref{Ptr{Cvoid}}(C_NULL)
        call_runtime(gpu, names.get_kernel, kernel, loaded[], name)
        gpu.platform == CUDA && call_runtime(
            gpu, "cuFuncSetAttribute", kernel[], most_dynamic_shared_memory, gpu.shared_bytes)
        kernel[]
    end
end
