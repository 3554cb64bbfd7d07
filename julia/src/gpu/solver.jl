# What cuSOLVER and rocSOLVER have in common: the library, its handles, and a group's arguments.

function load_solver!(gpu::Gpu)
    exclusively(gpu.lock) do
        gpu.solver == C_NULL || return
        solver = find_library(vendor(gpu).solver, vendor(gpu).compiler)
        gpu.platform == ROCM && learn_rocsolver!(gpu, solver)
        gpu.solver = solver
        return
    end
end

"""
Whether the solver library has the method. Only these two are younger than the libraries we accept.
"""
function is_present(gpu::Gpu, method::GpuMethod, dtype::DType)
    is_vendors(method) || return true
    load_solver!(gpu)
    method == CU_SYEV_BATCHED && return find_symbol(gpu.solver, "cusolverDnXsyevBatched") != C_NULL
    return method != ROC_GESDD || rocsolver_symbol(gpu, dtype, "gesdd", STRIDED) != C_NULL
end

"Lend `f` handles for the stream, if they are `needed`. Their work must have ended when it returns."
@inline function with_handles(f::F, gpu::Gpu, stream::Ptr{Cvoid}, needed::Bool) where {F}
    needed || return f(NO_HANDLES)
    handles = on_gpu(() -> take_handles(gpu), gpu)
    try
        status = on_gpu(gpu) do
            gpu.platform == CUDA ?
                call_named(gpu.solver, "cusolverDnSetStream", handles.main, stream) :
            call_named(gpu.blas, "rocblas_set_stream", handles.main, stream)
        end
        check_solver_setup(gpu, status)
        return f(handles)
    finally
        # rocBLAS would keep the address of workspace that is about to be freed.
        gpu.platform == ROCM && on_gpu(() -> set_rocblas_workspace(gpu, handles, C_NULL, 0), gpu)
        exclusively(() -> push!(gpu.idle_handles, handles), gpu.lock)
    end
end

function take_handles(gpu::Gpu)
    return exclusively(gpu.lock) do
        isempty(gpu.idle_handles) || return pop!(gpu.idle_handles)
        return gpu.platform == CUDA ? create_cusolver_handles(gpu) : create_rocblas_handle(gpu)
    end
end

function create_handle(gpu::Gpu, library::Ptr{Cvoid}, name::String)
    handle = Ref{Ptr{Cvoid}}(C_NULL)
    check_solver_setup(gpu, call_named(library, name, handle))
    return handle[]
end

function check_solver_setup(gpu::Gpu, status::Cint)
    status == (gpu.platform == CUDA ? CUSOLVER_OUT_OF_MEMORY : ROCBLAS_OUT_OF_MEMORY) &&
        fail(OUT_OF_MEMORY)
    status == 0 || fail(DEVICE_FAULT;
        message=vendor(gpu).solver.base * " cannot be set up (status " * string(status) * ")")
    return nothing
end

"Workspace for a driver. A call with no `device` address computes nothing, and returns the sizes."
struct Work
    device::DevicePointer
    device_bytes::Int
    host::Ptr{UInt8}
    host_bytes::Int
end

const SIZE_QUERY = Work(C_NULL, 0, C_NULL, 0)

struct SolverReply
    succeeded::Bool
    device_bytes::Int
    host_bytes::Int
end

SolverReply(status::Cint) = SolverReply(status == 0, 0, 0)

"Arrays that some drivers fill and we do not read, with room for `min(rows, cols)` per block."
struct Spare
    scalars::DevicePointer
    integers::DevicePointer
    counts::DevicePointer
end

"A driver's view of `count` tiles."
struct SolverCall
    gpu::Gpu
    handles::SolverHandles
    dtype::DType
    tiles::Tiles
    spare::Spare
    count::Int
    wants_vectors::Bool
    wants_full::Bool
    work::Work
end

is_query(call::SolverCall) = call.work.device == C_NULL

"The call for tile number `i` alone."
function single_tile(call::SolverCall, i::Int)
    (; A, U, V, values, info, measures, notes, rows, cols, left_cols) = call.tiles
    (; scalars, integers, counts) = call.spare
    step, k = (i - 1) * element_bytes(call.dtype), min(rows, cols)
    tiles = Tiles(A + step * rows * cols, U + step * rows * left_cols, V + step * cols * cols,
        values + (i - 1) * k * real_bytes(call.dtype), info + (i - 1) * sizeof(Cint), measures,
        notes, rows, cols, left_cols)
    return SolverCall(call.gpu, call.handles, call.dtype, tiles,
        Spare(scalars + step * k, integers, counts),
        1, call.wants_vectors, call.wants_full, call.work)
end

"Run a driver that takes one tile on each in turn."
function each_tile(driver::F, call::SolverCall) where {F}
    reply = driver(single_tile(call, 1))
    for i in 2:(is_query(call) ? 1 : call.count)
        reply.succeeded && (reply = driver(single_tile(call, i)))
    end
    return reply
end

"Factor the tiles. For a QR, this leaves reflectors, which `form_Q` then multiplies out."
run_solver(method::GpuMethod, call::SolverCall) =
    call.gpu.platform == CUDA ? run_cusolver(method, call) : run_rocsolver(method, call)

form_Q(call::SolverCall) =
    call.gpu.platform == CUDA ? each_tile(cusolver_orgqr, call) : each_tile(rocsolver_orgqr, call)
