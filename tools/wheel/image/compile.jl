# Run by a Julia that writes a trimmed image. It is juliac's own script, whose driver would call Pkg
# and so the registry, and then what lets the runtime start with fewer libraries.

append!(empty!(ARGS), [joinpath(@__DIR__, "entry.jl"), "--output-lib", "true"])
include(joinpath(unsafe_string(Base.JLOptions().julia_bindir), "..", "share", "julia", "juliac",
    "juliac-buildscript.jl"))

# The core has no big numbers.
for unused in (Base.GMP, Base.MPFR)
    @eval unused __init__() = time_ns()  # an empty method would get no code
end

# Julia would load libgfortran under its usual name, which other libraries of the process ask for.
@eval BatchedLinalg.LinearAlgebra.OpenBLAS_jll function __init__()
    global libopenblas_handle = dlopen("libopenblas64_-batched-linalg.so")
    global libopenblas_path = dlpath(libopenblas_handle)
end
