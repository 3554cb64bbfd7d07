# The core as a shared library that needs no compiler at run time.

include("../../julia/src/BatchedLinalg.jl")

Base.@ccallable batched_linalg_connect()::Ptr{Cvoid} = BatchedLinalg.connect_pointer()
