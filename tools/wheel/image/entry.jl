# The core as a shared library that needs no compiler at run time.

include("../../../julia/src/BatchedLinalg.jl")

Base.@ccallable batched_linalg_entry_points()::Ptr{Cvoid} =
    BatchedLinalg.PythonBinding.entry_points()
