const QR_PROGRAM = factoring_program(joinpath(@__DIR__, "qr.cu"))
const METHODS = [GpuMethod(; name="householder", maker=OWN), GpuMethod(; name="geqrf"), ON_HOST]

gpu_methods(::QrFamily, _) = METHODS

gpu_cost_shares(::QrFamily) = GPU_COSTS.qr

launch_our_kernel(::QrFamily, queue::Queue, batch, count::Int, cols::Int, shared::Int) =
    launch(queue, QR_PROGRAM, "householder_qr", Geometry(count, 1, cols, shared), batch)

# geqrf leaves reflectors, which orgqr multiplies out. No vendor batches that.
function run_driver(::QrFamily, ::GpuMethod, call::DriverCall)
    (; A, rows, cols, left_cols), on_cuda = call.tiles, call.queue.gpu.platform == CUDA
    k, name = min(rows, cols), by_kind(call.solver, "orgqr", "ungqr")
    factoring = on_cuda ? each_tile(cusolver_geqrf, call) :
        call_rocsolver(call.solver, "geqrf", STRIDED, rows, cols, A, rows, Wide(rows * cols),
            call.spare.scalars, Wide(k), call.count)
    factoring.succeeded || return factoring
    launch_on_tiles(call, QR_PROGRAM, "unpack_triangle")
    forming = each_tile(call) do solver, tile, τ
        basis = (rows, max(k, left_cols), k, left_cols > 0 ? tile.U : tile.A, rows, τ)
        on_cuda ? typed_cusolver(solver, name, basis, (tile.info,)) :
            call_rocsolver(solver, name, "", basis...)
    end
    forming.succeeded && launch_on_tiles(call, QR_PROGRAM, "unpack_basis")
    return SolverReply(forming.succeeded, max(factoring.device_bytes, forming.device_bytes), 0)
end

cusolver_geqrf(solver::Solver, (; A, info, rows, cols)::Tiles, τ) =
    typed_cusolver(solver, "geqrf", (rows, cols, A, rows, τ), (info,); query=(rows, cols, A, rows))
