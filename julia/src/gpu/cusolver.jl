# cuSOLVER's drivers. Each has a `_bufferSize` twin that takes nearly the same arguments.

const CUSOLVER_OUT_OF_MEMORY = 2
const CUSOLVER_LOWER = 0

create_cusolver_handles(gpu::Gpu) = SolverHandles(
    create_handle(gpu, gpu.solver, "cusolverDnCreate"),
    create_handle(gpu, gpu.solver, "cusolverDnCreateGesvdjInfo"),
    create_handle(gpu, gpu.solver, "cusolverDnCreateSyevjInfo"),
    create_handle(gpu, gpu.solver, "cusolverDnCreateParams"))

function run_cusolver(method::GpuMethod, call::SolverCall)
    method == CU_GESVDJ_BATCHED && return cusolver_gesvdj_batched(call)
    method == CU_GESVDJ && return each_tile(cusolver_gesvdj, call)
    method == CU_GESVD && return each_tile(cusolver_gesvd, call)
    method == CU_GESVDA && return cusolver_gesvda(call)
    method == CU_GESVDP && return each_tile(cusolver_gesvdp, call)
    method == CU_SYEVJ_BATCHED && return cusolver_syevj_batched(call)
    method == CU_SYEV_BATCHED && return cusolver_syev_batched(call)
    method == CU_SYEVD && return each_tile(cusolver_syevd, call)
    return each_tile(cusolver_geqrf, call)
end

"""
Call a driver that is named by its element type, whose workspace counts elements:

    name(handle, leading..., work, size, trailing...)
    name_bufferSize(handle, query..., &size, query_trailing...)
"""
@inline function typed_cusolver(call::SolverCall, name::String, leading::Tuple, trailing::Tuple;
    query::Tuple=leading, query_trailing::Tuple=())
    (; gpu, handles, dtype, work) = call
    symbol(suffix) = find_symbol(gpu.solver, "cusolverDn", "SDCZ"[Int(dtype)+1], name, suffix)
    if is_query(call)
        size = Ref{Cint}(0)
        status = call_c(symbol("_bufferSize"), handles.main, query..., size, query_trailing...)
        return SolverReply(status == 0 && size[] >= 0, size[] * element_bytes(dtype), 0)
    end
    size = work.device_bytes ÷ element_bytes(dtype)
    return SolverReply(call_c(symbol(""), handles.main, leading..., work.device, size, trailing...))
end

"The same for a driver that takes type codes, and whose two workspaces count bytes."
@inline function generic_cusolver(call::SolverCall, name::String, leading::Tuple, trailing::Tuple;
    query_trailing::Tuple=())
    (; gpu, handles, work) = call
    symbol(suffix) = find_symbol(gpu.solver, "cusolverDn", 'X', name, suffix)
    if is_query(call)
        device, host = Ref(0), Ref(0)
        status = call_c(symbol("_bufferSize"), handles.main, handles.general, leading..., device,
            host, query_trailing...)
        return SolverReply(status == 0, device[], host[])
    end
    return SolverReply(call_c(symbol(""), handles.main, handles.general, leading..., work.device,
        Wide(work.device_bytes), work.host, Wide(work.host_bytes), trailing...))
end

type_code(dtype::DType) = (0, 1, 4, 5)[Int(dtype)+1]
job_code(call::SolverCall) = Int(call.wants_vectors)
by_kind(call::SolverCall, real::String, complex::String) = is_complex(call.dtype) ? complex : real

function svd_arguments(call::SolverCall)
    (; A, values, U, V, rows, cols) = call.tiles
    return (rows, cols, A, rows, values, U, rows, V, cols)
end

function eigh_arguments(call::SolverCall)
    (; A, values, cols) = call.tiles
    return (job_code(call), CUSOLVER_LOWER, cols, A, cols, values)
end

function cusolver_gesvdj_batched(call::SolverCall)
    last = (call.handles.gesvdj, call.count)
    return typed_cusolver(call, "gesvdjBatched", (job_code(call), svd_arguments(call)...),
        (call.tiles.info, last...); query_trailing=last)
end

function cusolver_gesvdj(call::SolverCall)
    economy, parameters = Int(!call.wants_full), call.handles.gesvdj
    return typed_cusolver(call, "gesvdj", (job_code(call), economy, svd_arguments(call)...),
        (call.tiles.info, parameters); query_trailing=(parameters,))
end

function cusolver_gesvd(call::SolverCall)
    job = Int8(!call.wants_vectors ? 'N' : call.wants_full ? 'A' : 'S')
    return typed_cusolver(call, "gesvd", (job, job, svd_arguments(call)...),
        (call.spare.scalars, call.tiles.info); query=(call.tiles.rows, call.tiles.cols))
end

function cusolver_gesvda(call::SolverCall)
    (; A, values, U, V, info, rows, cols, left_cols) = call.tiles
    leading = (job_code(call), cols, rows, cols, A, rows, Wide(rows * cols), values, Wide(cols),
        U, rows, Wide(rows * left_cols), V, cols, Wide(cols * cols))
    return typed_cusolver(call, "gesvdaStridedBatched", leading, (info, C_NULL, call.count);
        query_trailing=(call.count,))
end

function cusolver_gesvdp(call::SolverCall)
    (; A, values, U, V, info, rows, cols) = call.tiles
    m, n, T, R = Wide(rows), Wide(cols), type_code(call.dtype), type_code(real_dtype(call.dtype))
    leading = (job_code(call), Int(!call.wants_full), m, n, T, A, m, R, values, T, U, m, T, V, n, T)
    # The size of the perturbation that it reports shows in our own check of the result.
    return generic_cusolver(call, "gesvdp", leading, (info, Ref(0.0)))
end

function cusolver_syevj_batched(call::SolverCall)
    last = (call.handles.syevj, call.count)
    return typed_cusolver(call, by_kind(call, "syevjBatched", "heevjBatched"), eigh_arguments(call),
        (call.tiles.info, last...); query_trailing=last)
end

function cusolver_syev_batched(call::SolverCall)
    (; A, values, info, cols) = call.tiles
    n, T, R = Wide(cols), type_code(call.dtype), type_code(real_dtype(call.dtype))
    return generic_cusolver(call, "syevBatched",
        (job_code(call), CUSOLVER_LOWER, n, T, A, n, R, values, T),
        (info, Wide(call.count)); query_trailing=(Wide(call.count),))
end

cusolver_syevd(call::SolverCall) =
    typed_cusolver(call, by_kind(call, "syevd", "heevd"), eigh_arguments(call), (call.tiles.info,))

function cusolver_geqrf(call::SolverCall)
    (; A, info, rows, cols) = call.tiles
    matrix = (rows, cols, A, rows)
    return typed_cusolver(call, "geqrf", (matrix..., call.spare.scalars), (info,); query=matrix)
end

function cusolver_orgqr(call::SolverCall)
    (; A, info, rows, cols) = call.tiles
    k = min(rows, cols)
    return typed_cusolver(call, by_kind(call, "orgqr", "ungqr"),
        (rows, k, k, A, rows, call.spare.scalars), (info,))
end
