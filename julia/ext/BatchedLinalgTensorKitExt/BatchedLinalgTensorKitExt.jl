"All blocks of a `TensorMap`, or of an array of them, in one call."
module BatchedLinalgTensorKitExt

using BatchedLinalg
using BatchedLinalg: Decided, HostVector, Limits, Routed, PLAN_CACHE, as_rows, borrow,
    dense_strides, factor_blocks!, gauge_keywords, give_back, new_packed, new_result, refuse,
    rescaled, shortcut
import BatchedLinalg: held_bytes, limits_of
using LinearAlgebra: BlasFloat, LinearAlgebra, checksquare, mul!
import LinearAlgebra: norm
using TensorKit: AbstractTensorMap, AdjointTensorMap, DiagonalTensorMap, GradedSpace, TO, TensorKit,
    TensorMap, block, blocks, blocksectors, codomain, dim, domain, dual, numin, numind, numout,
    reduceddim, scalartype, sectorscalartype, sectortype, space, spacetype, subblocks, ←
import MatrixAlgebraKit as MAK

const Batched = MAK.Algorithm{:Batched}
const Truncating = MAK.TruncatedAlgorithm{<:Batched}

include("../shared/hooks.jl")
include("../shared/miniatures.jl")
include("factorizations.jl")
include("truncation.jl")
include("products.jl")
attach(() -> include("truncspace.jl"), Hook(TensorKit, "truncspace"))
include("recouplings.jl")
include("moves.jl")
include("permutations.jl")
include("routed.jl")

end
