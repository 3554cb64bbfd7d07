# What a group of a vendor's driver puts on the stream: pack, the driver, unpack and verify.

"A driver's view of `count` tiles. Without a workspace it only asks for the sizes."
struct DriverCall
    solver::Solver
    queue::Queue
    form::Form
    batch::DeviceBatch
    tiles::Tiles
    "Arrays that some drivers fill and we do not read."
    spare::@NamedTuple{scalars::DevicePointer, integers::DevicePointer, counts::DevicePointer}
    count::Int
    tile_bytes::Int
end

function DriverCall(queue::Queue, handles::SolverHandles, (; form, dtype)::Options,
    method::GpuMethod, group::GpuGroup, batch::DeviceBatch, workspace::DevicePointer, host_work)
    (; rows, cols), count, arena = group, length(group.members), Arena(workspace)
    @inline per_block(bytes) = carve(arena, UInt8, bytes * count).data
    element, k = element_bytes(dtype), min(rows, cols)
    # Several drivers write U and V even if told not to. Other bases are formed in A, if they fit.
    left_cols = has_two_bases(form) ? (form.is_full || method.squares_U ? rows : cols) :
        basis_size(form, rows, cols) > cols ? rows : 0
    tiles = Tiles(per_block(rows * cols * element), per_block(rows * left_cols * element),
        per_block(has_two_bases(form) * cols * cols * element), per_block(k * real_bytes(dtype)),
        per_block(sizeof(Cint)), per_block(MEASURES_BYTES),
        per_block(max(cols, left_cols) * NOTE_BYTES), rows, cols, left_cols)
    spare = (scalars=per_block(k * element), integers=per_block(k * sizeof(Cint)),
        counts=per_block(sizeof(Cint)))
    work = workspace == C_NULL ? SIZE_QUERY :
        Work(remainder(arena), group.work.device_bytes, host_work.data, group.work.host_bytes)
    return DriverCall(Solver(queue.gpu, handles, dtype, work), queue, form, batch, tiles, spare,
        count, arena.used)
end

"Run a driver that takes one tile on each in turn, as `driver(solver, tiles, scalars)`."
function each_tile(driver::F, call::DriverCall) where {F}
    (; A, U, V, values, info, measures, notes, rows, cols, left_cols) = call.tiles
    k, dtype, reply = min(rows, cols), call.solver.dtype, SolverReply(true, 0, 0)
    for before in 0:(is_query(call.solver) ? 0 : call.count - 1)
        step = before * element_bytes(dtype)
        tile = Tiles(A + step * rows * cols, U + step * rows * left_cols, V + step * cols * cols,
            values + before * k * real_bytes(dtype), info + before * sizeof(Cint), measures, notes,
            rows, cols, left_cols)
        reply.succeeded && (reply = driver(call.solver, tile, call.spare.scalars + step * k))
    end
    return reply
end

"Launch a kernel with a thread block per tile, unless the call only asks for sizes."
@inline function launch_on_tiles(call::DriverCall, program::Program, name::String,
    arguments::Vararg{Any,N}) where {N}
    (; queue, batch, tiles, count) = call
    is_query(call.solver) || launch(queue, program, name,
        Geometry(count, max(tiles.rows, tiles.cols)), batch, tiles, arguments...)
    return nothing
end

"Store what a driver with values has left in the tiles, if its `reply` is good. See unpack.cu."
function unpack_tiles(call::DriverCall, reply::SolverReply; returns_V=false, repairs=false)
    reply.succeeded && launch_on_tiles(call, TILE_KERNELS, "unpack", Int(returns_V), Int(repairs))
    return reply
end

"Return false if the driver refused the group."
function launch_vendors(family::Family, method::GpuMethod, call::DriverCall)
    (; queue, batch, tiles, form) = call
    launch_on_tiles(call, TILE_KERNELS, "pack")
    on_gpu(() -> run_driver(family, method, call), queue.gpu).succeeded || return false
    columns = form.has_vectors ? max(tiles.cols, basis_size(form, tiles.rows, tiles.cols)) : 1
    launch(queue, TILE_KERNELS, "verify", by_column_teams(call.count, columns), batch, tiles,
        tolerance(method, queue.dtype))
    return true
end
