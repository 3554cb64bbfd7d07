# The code behind the entry points has no dynamic dispatch, so naming them compiles all of it. What
# is reached through a C function has to be named too.
let P = PythonBinding
    precompile(P.call, ntuple(Returns(P.PyObject), 5))
    precompile(P.serve, (Ptr{P.Context}, Service, Int))
    precompile(XlaBinding.serve, (Ptr{XlaBinding.Context}, Service, Int))
    precompile(P.connect, (Int, P.PyObject, P.PyObject))
    precompile(P.publish_entry_points, (UInt,))
    foreach(f -> precompile(f, ()), (P.abandon_calls, P.describe, CApi.describe))
    precompile(CpuRuntime.serve, (CpuRuntime.PoolPointer,))
end

# The Julia binding is dynamic, so it has to be run. A trimmed build has no use for it.
if ccall(:jl_generating_output, Cint, ()) == 1 && Base.JLOptions().incremental == 1
    for T in (Float64, ComplexF64)
        batched_svd_compact([ones(T, 2, 2)]; threads=1)
        batched_svd_trunc([ones(T, 2, 2)]; maxrank=1, threads=1)
    end
end
