# julia --project -O0 --threads=2 julia/test/runtests.jl [part...]
#
# Runs every part, or those named, or the `quick` or the `slow` ones. -O0 spares optimizing the tests;
# the precompiled core stays as it is.
# Add `--check-bounds=yes` to check each access of the kernels.

using Test

include("Suite.jl")
using .Suite

const PARTS = ["structure", "new_operation", "accuracy", "hostile", "interface", "failures",
    "eig", "solve", "products", "contractions", "block_tensors", "product_svd", "allocations",
    "spare_buffers", "inference", "docs", "gradients", "chain_rules", "lane_widths", "contention"]
const SLOW_PARTS = ["hostile", "block_tensors", "product_svd", "lane_widths"]

chosen_parts() = isempty(ARGS) ? PARTS : ARGS == ["slow"] ? SLOW_PARTS :
    ARGS == ["quick"] ? setdiff(PARTS, SLOW_PARTS) : ARGS

@testset "BatchedLinalg" begin
    @testset "$part" for part in chosen_parts()
        # A module each, so that the parts share no names.
        Base.include(Core.eval(Main, :(module $(gensym(part)) end)), joinpath(@__DIR__, "$part.jl"))
    end
end
