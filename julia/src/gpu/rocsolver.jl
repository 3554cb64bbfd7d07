# rocSOLVER's drivers. Their workspace belongs to the rocBLAS handle, and its size is learnt by
# making the very call while the handle is in query mode.

const ROCBLAS = LibraryName("librocblas", [".5", ".4", ""])
const ROCBLAS_OUT_OF_MEMORY = 5
const ROCBLAS_SIZE_REPLIES = (0, 9, 10)

const ROCBLAS_LOWER = 122
const SVECT_ALL, SVECT_THIN, SVECT_NONE = 191, 192, 194
const OUT_OF_PLACE = 201
const EVECT_ORIGINAL, EVECT_NONE = 211, 213
const ESORT_ASCENDING = 252
const SRANGE_ALL = 261
const ROCSOLVER_SWEEPS = 100

const STRIDED = "_strided_batched"

"Find rocBLAS, and rocSOLVER's version as 1000 major + minor. An unknown one counts as old."
function learn_rocsolver!(gpu::Gpu, solver::Ptr{Cvoid})
    gpu.blas = find_library(ROCBLAS, AMD.solver)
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

create_rocblas_handle(gpu::Gpu) =
    SolverHandles(create_handle(gpu, gpu.blas, "rocblas_create_handle"), C_NULL, C_NULL, C_NULL)

set_rocblas_workspace(gpu::Gpu, handles::SolverHandles, address::Ptr, bytes::Int) = call_named(
    gpu.blas, "rocblas_set_workspace", handles.main,
    bytes == 0 ? C_NULL : Ptr{Cvoid}(address), Wide(bytes))

rocsolver_symbol(gpu::Gpu, dtype::DType, name::String, suffix::String) =
    find_symbol(gpu.solver, "rocsolver_", "sdcz"[Int(dtype)+1], name, suffix)

function call_rocsolver(call::SolverCall, name::String, suffix::String,
    arguments::Vararg{Any,N}) where {N}
    (; gpu, handles, work) = call
    driver = rocsolver_symbol(gpu, call.dtype, name, suffix)
    if is_query(call)
        bytes = Ref(0)
        call_named(gpu.blas, "rocblas_start_device_memory_size_query", handles.main)
        status = call_c(driver, handles.main, arguments...)
        call_named(gpu.blas, "rocblas_stop_device_memory_size_query", handles.main, bytes)
        return SolverReply(status in ROCBLAS_SIZE_REPLIES, bytes[], 0)
    end
    status = set_rocblas_workspace(gpu, handles, work.device, work.device_bytes)
    return SolverReply(status == 0 ? call_c(driver, handles.main, arguments...) : status)
end

# Some drivers take a real number by value, in the precision of the elements.
run_rocsolver(method::GpuMethod, call::SolverCall) = real_dtype(call.dtype) == FLOAT32 ?
    run_rocsolver(method, call, 0.0f0) : run_rocsolver(method, call, 0.0)

function run_rocsolver(method::GpuMethod, call::SolverCall, zero::Real)
    (; A, U, V, values, info, rows, cols, left_cols) = call.tiles
    (; scalars, integers, counts) = call.spare
    k, last = Wide(min(rows, cols)), (info, call.count)
    matrix = (A, rows, Wide(rows * cols))
    # A tolerance of zero means machine precision.
    iteration = (zero, scalars, ROCSOLVER_SWEEPS, counts)
    method == ROC_GEQRF &&
        return call_rocsolver(call, "geqrf", STRIDED, rows, cols, matrix..., scalars, k, call.count)

    eigh = (call.wants_vectors ? EVECT_ORIGINAL : EVECT_NONE, ROCBLAS_LOWER, cols, matrix...)
    method == ROC_SYEVD && return call_rocsolver(call, by_kind(call, "syevd", "heevd"), STRIDED,
        eigh..., values, k, scalars, k, last...)
    method == ROC_SYEVJ && return call_rocsolver(call, by_kind(call, "syevj", "heevj"), STRIDED,
        ESORT_ASCENDING, eigh..., iteration..., values, k, last...)

    thin = call.wants_vectors ? SVECT_THIN : SVECT_NONE
    jobs, input = (call.wants_full ? SVECT_ALL : thin, thin), (rows, cols, matrix...)
    factors = (values, k, U, rows, Wide(rows * left_cols), V, cols, Wide(cols * cols))
    method == ROC_GESVD && return call_rocsolver(call, "gesvd", STRIDED,
        jobs..., input..., factors..., scalars, k, OUT_OF_PLACE, last...)
    method == ROC_GESVDX && return call_rocsolver(call, "gesvdx", STRIDED,
        jobs..., SRANGE_ALL, input..., zero, zero, 1, cols, counts, factors..., integers, k,
        last...)
    method == ROC_GESVDJ && return call_rocsolver(call, "gesvdj", STRIDED,
        jobs..., input..., iteration..., factors..., last...)
    return call_rocsolver(call, "gesdd", STRIDED, jobs..., input..., factors..., last...)
end

function rocsolver_orgqr(call::SolverCall)
    (; A, rows, cols) = call.tiles
    k = min(rows, cols)
    return call_rocsolver(call, by_kind(call, "orgqr", "ungqr"), "", rows, k, k, A, rows,
        call.spare.scalars)
end
