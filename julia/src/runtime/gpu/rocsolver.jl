# How rocSOLVER's drivers are called. Their workspace belongs to the rocBLAS handle, and its size is
# learnt by making the very call while the handle is in query mode.

const ROCBLAS_SIZE_REPLIES = (0, 9, 10)

const ROCSOLVER_SWEEPS = 100
const STRIDED = "_strided_batched"

"Find rocBLAS, and rocSOLVER's version as 1000 major + minor. An unknown one counts as old."
function learn_rocsolver!(gpu::Gpu, solver::Ptr{Cvoid})
    gpu.blas = find_library(vendor(ROCM).blas, vendor(ROCM).solver)
    text, major, minor = zeros(UInt8, 256), Ref{Cint}(0), Ref{Cint}(0)
    GC.@preserve text begin
        call_c(find_symbol(solver, "rocsolver_get_version_string"), pointer(text),
            Wide(length(text)))
        @ccall sscanf(pointer(text)::Ptr{UInt8}, "%d.%d"::Cstring; major::Ref{Cint},
            minor::Ref{Cint})::Cint
    end
    gpu.solver_version = 1000major[] + minor[]
    return nothing
end

create_rocblas_handle(gpu::Gpu) = SolverHandles(create_blas_handle(gpu), C_NULL, C_NULL, C_NULL)

set_rocblas_workspace(gpu::Gpu, handles::SolverHandles, address::Ptr, bytes::Int) = call_named(
    gpu.blas, "rocblas_set_workspace", handles.main,
    bytes == 0 ? C_NULL : Ptr{Cvoid}(address), Wide(bytes))

function call_rocsolver(solver::Solver, name::String, suffix::String,
    arguments::Vararg{Any,N}) where {N}
    (; gpu, handles, work) = solver
    driver = find_symbol(gpu.solver, "rocsolver_", "sdcz"[Int(solver.dtype)+1], name, suffix)
    if is_query(solver)
        bytes = Ref(0)
        call_named(gpu.blas, "rocblas_start_device_memory_size_query", handles.main)
        status = call_c(driver, handles.main, arguments...)
        call_named(gpu.blas, "rocblas_stop_device_memory_size_query", handles.main, bytes)
        return SolverReply(status in ROCBLAS_SIZE_REPLIES, bytes[], 0)
    end
    status = set_rocblas_workspace(gpu, handles, work.device, work.device_bytes)
    return SolverReply(status == 0 ? call_c(driver, handles.main, arguments...) : status)
end

"Call `f` with a zero in the precision of the elements, which some drivers take by value."
with_real_zero(f::F, solver::Solver) where {F} =
    real_dtype(solver.dtype) == FLOAT32 ? f(0.0f0) : f(0.0)
