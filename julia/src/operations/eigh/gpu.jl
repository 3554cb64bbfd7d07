const JACOBI_PROGRAM = factoring_program(joinpath(@__DIR__, "jacobi.cu"))
const BLOCKED_PROGRAM = blocked_program(joinpath(@__DIR__, "block_jacobi.cu"))

const OWN_JACOBI = GpuMethod(; name="jacobi_eigh", maker=OWN, drivers=[JACOBI])
const BLOCKED_JACOBI = blocked_method("block_jacobi_eigh", [JACOBI, BLOCK_JACOBI])

const CUDA_METHODS = [OWN_JACOBI,
    # It is slow beyond that side.
    GpuMethod(; name="syevjBatched", drivers=[SYEVJ], takes_padding=true, most_rows=32),
    GpuMethod(; name="XsyevBatched", takes_padding=true, symbol="cusolverDnXsyevBatched"),
    GpuMethod(; name="syevd", drivers=[SYEVD]),
    BLOCKED_JACOBI, ON_HOST]

const ROCM_METHODS = [OWN_JACOBI,
    GpuMethod(; name="syevd", drivers=[SYEVD], takes_padding=true),
    GpuMethod(; name="syevj", drivers=[SYEVJ], takes_padding=true),
    BLOCKED_JACOBI, ON_HOST]

gpu_methods(::EighFamily, platform::Platform) = platform == CUDA ? CUDA_METHODS : ROCM_METHODS

gpu_cost_shares(::EighFamily) = GPU_COSTS.eigh

# About two 2×2 pieces per thread.
launch_our_kernel(family::EighFamily, queue::Queue, batch, count::Int, cols::Int, shared::Int) =
    launch(queue, JACOBI_PROGRAM, "jacobi_eigh", Geometry(count, 1, cld(cols^2, 8TEAM), shared),
        batch, family.tuning.jacobi_sweeps)

function launch_blocked(::EighFamily, call::BlockedCall)
    launch_per_block(call, BLOCKED_PROGRAM, "begin_block_eigh")
    launches = rotate_panels(call, BLOCKED_PROGRAM)
    launch_per_column(call, BLOCKED_PROGRAM, "measure_block_eigh")
    launch_per_block(call, BLOCKED_PROGRAM, "store_block_eigh", launches)
end

run_driver(::EighFamily, (; name)::GpuMethod, call::DriverCall) =
    unpack_tiles(call, call.queue.gpu.platform == CUDA ? run_cusolver(name, call) :
        with_real_zero(zero -> run_rocsolver(name, call, zero), call.solver))

const CUSOLVER_LOWER = 0

function run_cusolver(name::String, call::DriverCall)
    (; solver, tiles, count), job = call, (Int(call.form.has_vectors), CUSOLVER_LOWER)
    arguments((; A, values, cols)) = (job..., cols, A, cols, values)
    name == "syevd" && return each_tile(call) do _, tile, _
        typed_cusolver(solver, by_kind(solver, "syevd", "heevd"), arguments(tile), (tile.info,))
    end
    last = (solver.handles.syevj, count)
    name == "syevjBatched" && return typed_cusolver(solver, by_kind(solver, name, "heevjBatched"),
        arguments(tiles), (tiles.info, last...); query_trailing=last)
    # One version of XsyevBatched returns wrong vectors unless its workspace is zero.
    set_zero(call.queue, solver.work.device, solver.work.device_bytes)
    n, T, R = Wide(tiles.cols), type_code(solver.dtype), type_code(real_dtype(solver.dtype))
    return generic_cusolver(solver, "syevBatched", (job..., n, T, tiles.A, n, R, tiles.values, T),
        (tiles.info, Wide(count)); query_trailing=(Wide(count),))
end

const ROCBLAS_LOWER, EVECT_ORIGINAL, EVECT_NONE, ESORT_ASCENDING = 122, 211, 213, 252

function run_rocsolver(name::String, call::DriverCall, zero::Real)
    (; A, values, info, cols), (; scalars, counts), solver = call.tiles, call.spare, call.solver
    n, job = Wide(cols), call.form.has_vectors ? EVECT_ORIGINAL : EVECT_NONE
    problem = (job, ROCBLAS_LOWER, cols, A, cols, Wide(cols * cols))
    name == "syevd" && return call_rocsolver(solver, by_kind(solver, name, "heevd"), STRIDED,
        problem..., values, n, scalars, n, info, call.count)
    # A tolerance of zero means machine precision.
    return call_rocsolver(solver, by_kind(solver, name, "heevj"), STRIDED, ESORT_ASCENDING,
        problem..., zero, scalars, ROCSOLVER_SWEEPS, counts, values, n, info, call.count)
end
