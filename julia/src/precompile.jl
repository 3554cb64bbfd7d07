# The code behind the entry points has no dynamic dispatch, so naming them compiles all of it.
for entry in (factorize_entry, ranks_entry, plan_entry, pullback_entry)
    precompile(entry, ntuple(Returns(PyObject), 5))
end
precompile(serve, (PoolPointer,))
precompile(connect, (Ptr{Ptr{Cvoid}}, Int, PyObject, PyObject))
precompile(publish_connect, (UInt,))
precompile(abandon_calls, ())

# The Julia front end is dynamic, so it has to be run. A trimmed build has no use for it.
if ccall(:jl_generating_output, Cint, ()) == 1 && Base.JLOptions().incremental == 1
    for T in (Float64, ComplexF64)
        batched_svd_compact([ones(T, 2, 2)]; threads=1)
        batched_svd_trunc([ones(T, 2, 2)]; maxrank=1, threads=1)
    end
end
