# What cuSOLVER and rocSOLVER have in common: the library, its handles and their workspace.

# Loading takes tenths of a second, which a process that stays on our kernels is spared.
function load_solver!(queue::Queue)
    (; gpu, caller) = queue
    gpu.solver == C_NULL || return
    refuse_capture(queue, MUST_SET_UP)
    ask(caller, LOAD_SOLVER)
    exclusively(gpu.lock) do
        gpu.solver == C_NULL || return
        solver = find_library(vendor(gpu).solver, vendor(gpu).compiler)
        gpu.platform == ROCM && learn_rocsolver!(gpu, solver)
        gpu.solver = solver
        return
    end
end

"Lend `f` handles for the stream. Their work must have ended when it returns."
@inline function borrow_handles(f::F, gpu::Gpu, stream::Ptr{Cvoid}) where {F}
    handles = on_gpu(() -> take_handles(gpu), gpu)
    try
        library = gpu.platform == CUDA ? gpu.solver : gpu.blas
        check_solver_setup(gpu,
            on_gpu(() -> call_named(library, vendor(gpu).set_stream, handles.main, stream), gpu))
        return f(handles)
    finally
        # rocBLAS would keep the address of workspace that is about to be freed.
        gpu.platform == ROCM && on_gpu(() -> set_rocblas_workspace(gpu, handles, C_NULL, 0), gpu)
        exclusively(() -> push!(gpu.idle_handles, handles), gpu.lock)
    end
end

take_handles(gpu::Gpu) = exclusively(gpu.lock) do
    isempty(gpu.idle_handles) || return pop!(gpu.idle_handles)
    return gpu.platform == CUDA ? create_cusolver_handles(gpu) : create_rocblas_handle(gpu)
end

function create_handle(gpu::Gpu, library::Ptr{Cvoid}, name::String)
    handle = Ref{Ptr{Cvoid}}(C_NULL)
    check_solver_setup(gpu, call_named(library, name, handle))
    return handle[]
end

"Throw unless a vendor's `library` has returned success. `what` says what it has done otherwise."
function check_status(status::Cint, library::LibraryName, out_of_memory::Int, what::String)
    status == out_of_memory && fail(OUT_OF_MEMORY)
    status == 0 || fail(DEVICE_FAULT;
        message=library.base * " " * what * " (status " * string(status) * ")")
    return nothing
end

check_solver_setup(gpu::Gpu, status::Cint) =
    check_status(status, vendor(gpu).solver, vendor(gpu).solver_out_of_memory, "cannot be set up")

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

"What a vendor's driver is called with, besides its own arguments."
struct Solver
    gpu::Gpu
    handles::SolverHandles
    dtype::DType
    work::Work
end

is_query(solver::Solver) = solver.work.device == C_NULL

"The name of a driver that goes by another for complex elements."
by_kind(solver::Solver, real::String, complex::String) = is_complex(solver.dtype) ? complex : real
