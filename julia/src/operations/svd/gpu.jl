const JACOBI_PROGRAM = factoring_program(joinpath.(@__DIR__, ["steps.cuh", "jacobi.cu"])...)
const BLOCKED_PROGRAM = blocked_program(joinpath.(@__DIR__, ["steps.cuh", "block_jacobi.cu"])...)

const OWN_JACOBI = GpuMethod(; name="jacobi", maker=OWN, drivers=[JACOBI])
const BLOCKED_JACOBI = blocked_method("block_jacobi", [JACOBI, BLOCK_JACOBI])

# On an H200, gesvdj took half the time of gesvd or less, up to side 600.
const CUDA_METHODS = [OWN_JACOBI,
    GpuMethod(; name="gesvdjBatched", drivers=[GESVDJ], takes_padding=true, squares_U=true,
        most_rows=32),
    GpuMethod(; name="gesvdj", drivers=[GESVDJ]),
    GpuMethod(; name="gesvd", drivers=[GESVD]),
    GpuMethod(; name="gesvda", drivers=[GESVDA], is_lossy=true, needs_full_rank=true),
    GpuMethod(; name="gesvdp", drivers=[GESVDP], is_lossy=true),
    BLOCKED_JACOBI, ON_HOST]

const ROCM_METHODS = [OWN_JACOBI,
    # Before version 3.35 it has killed the context with an illegal address.
    GpuMethod(; name="gesvd", drivers=[GESVD], takes_padding=true, sound_from=3_035),
    GpuMethod(; name="gesvdx", drivers=[GESVDX], takes_padding=true),
    GpuMethod(; name="gesvdj", drivers=[GESVDJ], takes_padding=true, is_lossy=true),
    GpuMethod(; name="gesdd", drivers=[GESDD], takes_padding=true, is_lossy=true,
        symbol="rocsolver_dgesdd_strided_batched"),
    BLOCKED_JACOBI, ON_HOST]

gpu_methods(::SvdFamily, platform::Platform) = platform == CUDA ? CUDA_METHODS : ROCM_METHODS

# One team per pair of columns.
launch_our_kernel(family::SvdFamily, queue::Queue, batch, count::Int, cols::Int, shared::Int) =
    launch(queue, JACOBI_PROGRAM, "jacobi_svd", Geometry(count, 1, cld(cols, 2), shared), batch,
        family.tuning.jacobi_sweeps)

function launch_blocked(::SvdFamily, call::BlockedCall)
    launch_per_block(call, BLOCKED_PROGRAM, "begin_block_svd")
    launch_per_block(call, BLOCKED_PROGRAM, "order_block_svd", rotate_panels(call, BLOCKED_PROGRAM))
    call.form.has_vectors || return
    launch_per_column(call, BLOCKED_PROGRAM, "expand_block_svd")
    launch_per_block(call, BLOCKED_PROGRAM, "store_block_svd")
end

function run_driver(::SvdFamily, (; name, is_lossy)::GpuMethod, call::DriverCall)
    # These two give no square U, which the repair then completes.
    full = call.form.is_full && !(name in ("gesvda", "gesvdx"))
    on_cuda = call.queue.gpu.platform == CUDA
    reply = on_cuda ? run_cusolver(name, call, full) :
        with_real_zero(zero -> run_rocsolver(name, call, full, zero), call.solver)
    # gesvdx's vectors of small values are not orthonormal.
    return unpack_tiles(call, reply; returns_V=on_cuda && name != "gesvd",
        repairs=is_lossy || name == "gesvdx" || call.form.is_full != full)
end

arguments((; A, values, U, V, rows, cols)::Tiles) = (rows, cols, A, rows, values, U, rows, V, cols)

function run_cusolver(name::String, call::DriverCall, full::Bool)
    (; solver, tiles, count), job = call, Int(call.form.has_vectors)
    parameters, thin = solver.handles.gesvdj, Int(!full)
    name == "gesvdjBatched" && return typed_cusolver(solver, name, (job, arguments(tiles)...),
        (tiles.info, parameters, count); query_trailing=(parameters, count))
    if name == "gesvda"
        (; A, values, U, V, info, rows, cols, left_cols) = tiles
        leading = (job, cols, rows, cols, A, rows, Wide(rows * cols), values, Wide(cols),
            U, rows, Wide(rows * left_cols), V, cols, Wide(cols * cols))
        return typed_cusolver(solver, "gesvdaStridedBatched", leading, (info, C_NULL, count);
            query_trailing=(count,))
    end
    return each_tile(call) do _, tile, scalars
        name == "gesvdj" && return typed_cusolver(solver, name, (job, thin, arguments(tile)...),
            (tile.info, parameters); query_trailing=(parameters,))
        letter = Int8(job == 0 ? 'N' : full ? 'A' : 'S')
        name == "gesvd" && return typed_cusolver(solver, name, (letter, letter, arguments(tile)...),
            (scalars, tile.info); query=(tile.rows, tile.cols))
        m, n = Wide(tile.rows), Wide(tile.cols)
        T, R = type_code(solver.dtype), type_code(real_dtype(solver.dtype))
        # The size of the perturbation that gesvdp reports shows in our own check of the result.
        return generic_cusolver(solver, name, (job, thin, m, n, T, tile.A, m, R, tile.values,
            T, tile.U, m, T, tile.V, n, T), (tile.info, Ref(0.0)))
    end
end

const SVECT_ALL, SVECT_THIN, SVECT_NONE, OUT_OF_PLACE, SRANGE_ALL = 191, 192, 194, 201, 261

function run_rocsolver(name::String, call::DriverCall, full::Bool, zero::Real)
    (; A, U, V, values, info, rows, cols, left_cols), solver = call.tiles, call.solver
    (; scalars, integers, counts), k, last = call.spare, Wide(cols), (info, call.count)
    thin = call.form.has_vectors ? SVECT_THIN : SVECT_NONE
    jobs, input = (full ? SVECT_ALL : thin, thin), (rows, cols, A, rows, Wide(rows * cols))
    factors = (values, k, U, rows, Wide(rows * left_cols), V, cols, Wide(cols * cols))
    name == "gesvd" && return call_rocsolver(solver, name, STRIDED,
        jobs..., input..., factors..., scalars, k, OUT_OF_PLACE, last...)
    name == "gesvdx" && return call_rocsolver(solver, name, STRIDED, jobs..., SRANGE_ALL, input...,
        zero, zero, 1, cols, counts, factors..., integers, k, last...)
    # A tolerance of zero means machine precision.
    name == "gesvdj" && return call_rocsolver(solver, name, STRIDED,
        jobs..., input..., zero, scalars, ROCSOLVER_SWEEPS, counts, factors..., last...)
    return call_rocsolver(solver, name, STRIDED, jobs..., input..., factors..., last...)
end
