# julia -O1 tests/interop/julia_libraries.jl ENVIRONMENT [part...]
#
# The extensions against the real packages, which CI cannot install. The environment needs
# BatchedLinalg, MatrixAlgebraKit, TensorKit, PEPSKit and Zygote, and for MatrixAlgebraKit's own
# suite TestExtras and StableRNGs. Runs every part, or those named.

const PARTS = ["matrixalgebrakit", "batches", "tensorkit", "zygote", "pepskit", "changed_libraries"]

isempty(ARGS) && error("pass the path of a Julia environment, and then any of $PARTS")
Base.set_active_project(joinpath(abspath(ARGS[1]), "Project.toml"))

using Test

@testset verbose = true "Julia's libraries" begin
    @testset "$part" for part in (length(ARGS) == 1 ? PARTS : ARGS[2:end])
        Base.include(Core.eval(Main, :(module $(gensym(part)) end)),
            joinpath(@__DIR__, "julia", "$part.jl"))
    end
end

println("Julia $VERSION")
for package in sort!(Base.loaded_modules_array(); by=nameof)
    occursin(r"Kit$|^TensorOperations$|^Strided$|^Zygote$|^ChainRulesCore$", string(package)) &&
        println(package, " ", pkgversion(package))
end
