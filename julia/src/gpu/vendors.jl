# The names by which the vendors differ. Functions in the same field take the same arguments.

Base.@kwdef struct Vendor
    runtime::LibraryName
    compiler::LibraryName
    solver::LibraryName
    load_module::String
    get_kernel::String
    launch::String
    upload::String
    download::String
    fill_bytes::String
    wait::String
    create_program::String
    compile_program::String
    log_size::String
    log::String
    code_size::String
    code::String
    destroy_program::String
    "Thread blocks are multiples of this. AMD's warps have 64 threads, or 32."
    warp::Int
end

const NVIDIA = Vendor(;
    runtime=LibraryName("libcuda", [".1"]),
    compiler=LibraryName("libnvrtc", [".13", ".12", ""]),
    solver=LibraryName("libcusolver", [".12", ".11", ""]),
    load_module="cuModuleLoadData",
    get_kernel="cuModuleGetFunction",
    launch="cuLaunchKernel",
    upload="cuMemcpyHtoDAsync_v2",
    download="cuMemcpyDtoHAsync_v2",
    fill_bytes="cuMemsetD8Async",
    wait="cuStreamSynchronize",
    create_program="nvrtcCreateProgram",
    compile_program="nvrtcCompileProgram",
    log_size="nvrtcGetProgramLogSize",
    log="nvrtcGetProgramLog",
    code_size="nvrtcGetCUBINSize",
    code="nvrtcGetCUBIN",
    destroy_program="nvrtcDestroyProgram",
    warp=32)

const AMD = Vendor(;
    runtime=LibraryName("libamdhip64", [".7", ".6", ""]),
    compiler=LibraryName("libhiprtc", [".7", ".6", ""]),
    solver=LibraryName("librocsolver", [".0", ""]),
    load_module="hipModuleLoadData",
    get_kernel="hipModuleGetFunction",
    launch="hipModuleLaunchKernel",
    upload="hipMemcpyHtoDAsync",
    download="hipMemcpyDtoHAsync",
    fill_bytes="hipMemsetD8Async",
    wait="hipStreamSynchronize",
    create_program="hiprtcCreateProgram",
    compile_program="hiprtcCompileProgram",
    log_size="hiprtcGetProgramLogSize",
    log="hiprtcGetProgramLog",
    code_size="hiprtcGetCodeSize",
    code="hiprtcGetCode",
    destroy_program="hiprtcDestroyProgram",
    warp=64)

vendor(platform::Platform) = platform == CUDA ? NVIDIA : AMD

# Both runtimes use this code for exhausted memory.
const RUNTIME_OUT_OF_MEMORY = 2

function runtime_error_text(platform::Platform, runtime::Ptr{Cvoid}, code::Cint)
    text = Ref{Ptr{UInt8}}(C_NULL)
    if platform == CUDA
        call_c(find_symbol(runtime, "cuGetErrorString"), code, text)
    else
        text[] = ccall(required_symbol(runtime, "hipGetErrorString"), Ptr{UInt8}, (Cint,), code)
    end
    return (text[] == C_NULL ? "unknown error" : unsafe_string(text[])) * " (" * string(code) * ")"
end
