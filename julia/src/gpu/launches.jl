# What one group puts on the stream.

const GPU_JACOBI_SWEEPS = 40

function launch_own(queue::Queue, options::Options, group::GpuGroup, batch::Batch,
    items::Span{Item})
    shared = maximum(item -> shared_bytes(options, size(item.A)...), items)
    if group.method == OWN_JACOBI
        # One team per pair of columns.
        geometry = Geometry(length(items), 1, cld(group.cols, 2), shared)
        launch(queue, JACOBI_SVD, geometry, batch, GPU_JACOBI_SWEEPS)
    else
        launch(queue, HOUSEHOLDER_QR, Geometry(length(items), 1, group.cols, shared), batch)
    end
end

"Pack, run the driver, unpack and verify. Return false if the driver refused the group."
function launch_vendors(queue::Queue, handles::SolverHandles, options::Options, group::GpuGroup,
    batch::Batch, workspace::DevicePointer, host_work::Span{UInt8})
    (; method, members, rows, cols) = group
    group.work.succeeded || return false
    layout = tiles_layout(Arena(workspace), options, group)
    work = Work(layout.work, group.work.device_bytes, host_work.data, group.work.host_bytes)
    call = SolverCall(queue.gpu, handles, options, group, layout, work)
    geometry, tiles = Geometry(length(members), max(rows, cols)), layout.tiles

    launch(queue, PACK, geometry, batch, tiles)
    # One version of XsyevBatched returns wrong vectors unless its workspace is zero.
    method == CU_SYEV_BATCHED && work.device_bytes > 0 &&
        set_zero(queue, work.device, work.device_bytes)
    run_solver(method, call).succeeded || return false
    if is_geqrf(method)
        launch(queue, UNPACK_TRIANGLE, geometry, batch, tiles)
        form_Q(call).succeeded || return false
        launch(queue, UNPACK_BASIS, geometry, batch, tiles)
    else
        repairs = is_lossy(method) || (options.operation == SVD_FULL && !call.wants_full)
        launch(queue, UNPACK, geometry, batch, tiles, Int(returns_V(method)), Int(repairs))
    end
    launch_verify(queue, options, group, batch, tiles)
    return true
end

# Few teams per thread block spread a large matrix over the device.
const VERIFYING_TEAMS = 8

function launch_verify(queue::Queue, options::Options, group::GpuGroup, batch::Batch, tiles::Tiles)
    columns = !has_vectors(options.operation) ? 1 : options.operation == SVD_FULL ? group.rows :
        group.cols
    geometry = Geometry(length(group.members), cld(columns, VERIFYING_TEAMS), VERIFYING_TEAMS,
        REDUCTION_BYTES)
    launch(queue, VERIFY, geometry, batch, tiles, tolerance(group.method, options.dtype))
end
