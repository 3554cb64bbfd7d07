# How cuSOLVER's drivers are called. Each has a `_bufferSize` twin with nearly the same arguments.

create_cusolver_handles(gpu::Gpu) = SolverHandles(
    create_handle(gpu, gpu.solver, "cusolverDnCreate"),
    create_handle(gpu, gpu.solver, "cusolverDnCreateGesvdjInfo"),
    create_handle(gpu, gpu.solver, "cusolverDnCreateSyevjInfo"),
    create_handle(gpu, gpu.solver, "cusolverDnCreateParams"))

"""
Call a driver that is named by its element type, whose workspace counts elements:

    name(handle, leading..., work, size, trailing...)
    name_bufferSize(handle, query..., &size, query_trailing...)
"""
@inline function typed_cusolver(solver::Solver, name::String, leading::Tuple, trailing::Tuple;
    query::Tuple=leading, query_trailing::Tuple=())
    (; gpu, handles, dtype, work) = solver
    symbol(suffix) = find_symbol(gpu.solver, "cusolverDn", "SDCZ"[Int(dtype)+1], name, suffix)
    if is_query(solver)
        size = Ref{Cint}(0)
        status = call_c(symbol("_bufferSize"), handles.main, query..., size, query_trailing...)
        return SolverReply(status == 0 && size[] >= 0, size[] * element_bytes(dtype), 0)
    end
    size = work.device_bytes ÷ element_bytes(dtype)
    return SolverReply(call_c(symbol(""), handles.main, leading..., work.device, size, trailing...))
end

"The same for a driver that takes type codes, and whose two workspaces count bytes."
@inline function generic_cusolver(solver::Solver, name::String, leading::Tuple, trailing::Tuple;
    query_trailing::Tuple=())
    (; gpu, handles, work) = solver
    symbol(suffix) = find_symbol(gpu.solver, "cusolverDn", 'X', name, suffix)
    if is_query(solver)
        device, host = Ref(0), Ref(0)
        status = call_c(symbol("_bufferSize"), handles.main, handles.general, leading..., device,
            host, query_trailing...)
        return SolverReply(status == 0, device[], host[])
    end
    return SolverReply(call_c(symbol(""), handles.main, handles.general, leading..., work.device,
        Wide(work.device_bytes), work.host, Wide(work.host_bytes), trailing...))
end

"CUDA's number for an element type."
type_code(dtype::DType) = (0, 1, 4, 5)[Int(dtype)+1]
