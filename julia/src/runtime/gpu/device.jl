# What the process knows and keeps of each GPU. All of it is set up at first use.

"A solver library's handle and parameter objects. Only one call at a time may use them."
struct SolverHandles
    main::Ptr{Cvoid}
    gesvdj::Ptr{Cvoid}
    syevj::Ptr{Cvoid}
    general::Ptr{Cvoid}
end

const NO_HANDLES = SolverHandles(C_NULL, C_NULL, C_NULL, C_NULL)

const DevicePointer = Ptr{UInt8}

"A table on the device. See tables.jl."
struct Resident
    digest::Int
    start::Int  # it keeps growing; the place in the ring is its remainder
    bytes::Int
    stream::UInt
    users::Int
    last_use::Ptr{Cvoid}  # an event
end

mutable struct TableRing
    device::DevicePointer
    mirror::Ptr{UInt8}  # pinned
    const slots::Vector{Resident}
    "The tables are numbered as they come. These are the first and last that are still there."
    oldest::Int
    newest::Int
    free_from::Int
    side_stream::Ptr{Cvoid}  # see `wait_for_last_use`
end

"Pinned memory on the host, and an event that tells when it has been filled."
struct Staging
    data::Ptr{UInt8}
    bytes::Int
    filled::Ptr{Cvoid}
end

mutable struct Gpu
    const platform::Platform
    const ordinal::Int
    const runtime::Ptr{Cvoid}
    const lock::PollingLock
    context::Ptr{Cvoid}  # CUDA's primary context, which the array libraries use too
    target::Target
    shared_bytes::Int
    processors::Int
    double_slowdown::Int  # of its arithmetic, against single precision
    "Both by name and dtype: our kernels, and whether a kernel or driver has passed its check."
    const kernels::Dict{Tuple{String,DType},Ptr{Cvoid}}
    const verdicts::Dict{Tuple{String,DType},Bool}
    solver::Ptr{Cvoid}
    blas::Ptr{Cvoid}
    solver_version::Int
    const idle_handles::Vector{SolverHandles}
    const idle_blas::Vector{Ptr{Cvoid}}
    const idle_staging::Vector{Staging}
    const tables::TableRing
end

const GPUS = Gpu[]
const GPUS_LOCK = PollingLock()

"After a fork, no holder of a lock exists."
release_gpus() = (reset!(GPUS_LOCK); foreach(gpu -> reset!(gpu.lock), GPUS))

vendor(gpu::Gpu) = vendor(gpu.platform)

@inline function call_runtime(gpu::Gpu, name::String, arguments::Vararg{Any,N}) where {N}
    code = call_named(gpu.runtime, name, arguments...)
    code == 0 || fail_in_runtime(gpu, name, code)
    return nothing
end

# Both runtimes use this code for exhausted memory.
const RUNTIME_OUT_OF_MEMORY = 2

@noinline function fail_in_runtime(gpu::Gpu, name::String, code::Cint)
    code == RUNTIME_OUT_OF_MEMORY && fail(OUT_OF_MEMORY)
    (; platform, runtime, shared_bytes), text = gpu, Ref{Ptr{UInt8}}(C_NULL)
    platform == CUDA ? call_c(find_symbol(runtime, "cuGetErrorString"), code, text) :
        (text[] = ccall(required_symbol(runtime, "hipGetErrorString"), Ptr{UInt8}, (Cint,), code))
    cause = text[] == C_NULL ? "unknown error" : unsafe_string(text[])
    fail(shared_bytes == 0 ? MISSING_LIBRARY : DEVICE_FAULT;
        message=name * " failed: " * cause * " (" * string(code) * ")")
end

find_gpu((; platform, ordinal)::Settings) = exclusively(GPUS_LOCK) do
    known = findfirst(gpu -> (gpu.platform, gpu.ordinal) == (platform, ordinal), GPUS)
    known === nothing || return GPUS[known]
    runtime = find_library(vendor(platform).runtime, vendor(platform).solver)
    gpu = Gpu(platform, ordinal, runtime, PollingLock(), C_NULL, Target("", 0), 0, 0, 2,
        fieldtype(Gpu, :kernels)(), fieldtype(Gpu, :verdicts)(), C_NULL, C_NULL, 0, SolverHandles[],
        Ptr{Cvoid}[], Staging[], TableRing(C_NULL, C_NULL, Resident[], 1, 0, 0, C_NULL))
    open!(gpu)
    return last(push!(GPUS, gpu))
end

const CUDA_MAJOR, CUDA_MINOR, CUDA_DOUBLE_SLOWDOWN, CUDA_SHARED_MEMORY = 75, 76, 87, 97
const HIP_SHARED_MEMORY = 74

function open!(gpu::Gpu)
    device, context, value = Ref{Cint}(gpu.ordinal), Ref{Ptr{Cvoid}}(C_NULL), Ref{Cint}(0)
    query(code) = (call_runtime(gpu, vendor(gpu).attribute, value, code, device[]); Int(value[]))
    if gpu.platform == CUDA
        call_runtime(gpu, "cuInit", Cuint(0))
        call_runtime(gpu, "cuDeviceGet", device, gpu.ordinal)
        call_runtime(gpu, "cuDevicePrimaryCtxRetain", context, device[])
        gpu.context = context[]
        capability = 10query(CUDA_MAJOR) + query(CUDA_MINOR)
        gpu.target = Target("-arch=sm_" * string(capability), capability)
        gpu.double_slowdown = query(CUDA_DOUBLE_SLOWDOWN)
    else
        gpu.target = Target(hip_architecture(gpu), 0)
    end
    gpu.processors = max(query(vendor(gpu).processors), 1)
    # hipRTC's __syncthreads_or takes some for itself.
    gpu.shared_bytes = gpu.platform == CUDA ? query(CUDA_SHARED_MEMORY) :
        query(HIP_SHARED_MEMORY) - 256
end

"""
hipRTC's option, such as `--offload-arch=gfx90a:xnack-`. The name is searched for among the device's
properties, whose layout is not ours to rely on. They begin with a name of 256 bytes for people.
"""
function hip_architecture(gpu::Gpu)
    properties = zeros(UInt8, 8192)
    GC.@preserve properties begin
        call_c(find_symbol(gpu.runtime, "hipGetDevicePropertiesR0600"), pointer(properties),
            gpu.ordinal)
        for at in 257:length(properties)-1
            text = unsafe_string(pointer(properties, at))
            startswith(text, "gfx") && sizeof(text) >= 6 && return "--offload-arch=" * text
        end
    end
    return ""
end

"Run `f()` with the GPU current. That is a property of the thread, so `f` must not yield."
@inline function on_gpu(f::F, gpu::Gpu) where {F}
    previous, on_cuda = Ref{Cint}(0), gpu.platform == CUDA
    on_cuda || call_runtime(gpu, "hipGetDevice", previous)
    on_cuda ? call_runtime(gpu, "cuCtxPushCurrent_v2", gpu.context) :
        call_runtime(gpu, "hipSetDevice", gpu.ordinal)
    ordinal = previous[]
    try
        return f()
    finally
        on_cuda ? call_named(gpu.runtime, "cuCtxPopCurrent_v2", Ref{Ptr{Cvoid}}(C_NULL)) :
            call_named(gpu.runtime, "hipSetDevice", ordinal)
    end
end

"Memory of our own, or null: `pinned` on the host, or else on the current GPU."
function allocate_directly(gpu::Gpu, bytes::Int; pinned::Bool)
    address, names = Ref{Ptr{UInt8}}(C_NULL), vendor(gpu)
    status = pinned ? call_named(gpu.runtime, names.allocate_pinned, address, Wide(bytes), 0) :
        call_named(gpu.runtime, names.allocate, address, Wide(bytes))
    # HIP would report the failure again, to the array library.
    status == 0 || gpu.platform == CUDA || call_named(gpu.runtime, "hipGetLastError")
    return status == 0 ? address[] : Ptr{UInt8}(0)
end

function create_event(gpu::Gpu)
    event, without_timing = Ref{Ptr{Cvoid}}(C_NULL), 2
    call_runtime(gpu, vendor(gpu).create_event, event, without_timing)
    return event[]
end

"The GPU has to be current."
function load_program!(gpu::Gpu, program::Program, dtype::DType)
    names, most_dynamic_shared_memory, loaded = vendor(gpu), 8, Ref{Ptr{Cvoid}}(C_NULL)
    function load(code, must)
        status = GC.@preserve code call_named(gpu.runtime, names.load_module, loaded, pointer(code))
        status == 0 || !must || fail_in_runtime(gpu, names.load_module, status)
        return status == 0
    end
    keeping_locale(() -> with_compiled(load, names, program.source, dtype, gpu.target))
    for name in program.kernels
        kernel = Ref{Ptr{Cvoid}}(C_NULL)
        call_runtime(gpu, names.get_kernel, kernel, loaded[], name)
        gpu.platform == CUDA && call_runtime(
            gpu, "cuFuncSetAttribute", kernel[], most_dynamic_shared_memory, gpu.shared_bytes)
        gpu.kernels[name, dtype] = kernel[]
    end
end
