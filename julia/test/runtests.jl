# julia --project -O0 --threads=2 julia/test/runtests.jl [part...]
#
# Runs every part, or those named. -O0 spares optimizing the tests; the precompiled core stays as it
# is. Add `--check-bounds=yes` to check each access of the kernels.

using Test

include("Suite.jl")
using .Suite

const PARTS = ["structure", "new_operation", "accuracy", "hostile", "interface", "failures",
    "eig", "solve", "products", "allocations", "inference", "docs", "gradients", "chain_rules",
    "lane_widths", "contention"]

@testset "BatchedLinalg" begin
    @testset "$part" for part in (isempty(ARGS) ? PARTS : ARGS)
        # A module each, so that the parts share no names.
        Base.include(Core.eval(Main, :(module $(gensym(part)) end)), joinpath(@__DIR__, "$part.jl"))
    end
end
