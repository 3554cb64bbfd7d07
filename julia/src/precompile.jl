# The code behind the entry points has no dynamic dispatch, so naming them compiles all of it.

haskey(ENV, "BATCHED_LINALG_PROGRESS") && Core.println(Core.stderr, "sources read")

"Names all that Python evaluates or calls."
function reach_entry_points(runs::Bool)
    runs || return
    @noinline PythonBinding.publish_entry_points(UInt(0))
    @noinline PythonBinding.abandon_calls()
    return
end

if ccall(:jl_generating_output, Cint, ()) == 0 || Base.JLOptions().incremental == 0
    # No package image is being written. A trimmed build finds the code by itself.
elseif v"1.12-" <= VERSION < v"1.13-" && "--compile=min" in Base.julia_cmd().exec
    # This is how Python has the core compiled, in half the time. Julia compiles all that has run,
    # with all that it calls. After `precompile` it would infer everything a second time, and also
    # compile what is only ever inlined, and what has run only to build our tables.
    empty!(Base.newly_inferred)
    reach_entry_points(false)
else
    # `precompile` does not look behind a C function.
    let P = PythonBinding
        precompile(P.call, ntuple(Returns(P.PyObject), 5))
        precompile(P.serve, (Ptr{P.Context}, Service, Int))
        precompile(XlaBinding.serve, (Ptr{XlaBinding.Context}, Service, Int))
        precompile(P.connect, (Int, P.PyObject, P.PyObject))
        precompile(P.publish_entry_points, (UInt,))
        foreach(f -> precompile(f, ()), (P.abandon_calls, P.describe, CApi.describe))
        precompile(CpuRuntime.serve, (CpuRuntime.PoolPointer,))
    end
    # The Julia binding is dynamic, so it has to be run.
    for T in (Float64, ComplexF64)
        batched_svd_compact([ones(T, 2, 2)]; threads=1)
        batched_svd_trunc([ones(T, 2, 2)]; maxrank=1, threads=1)
    end
end
