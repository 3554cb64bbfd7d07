"All blocks of a `TensorMap`, or of an array of them, in one call."
module BatchedLinalgTensorKitExt

using BatchedLinalg
using BatchedLinalg: Decided, Limits, factor_blocks!, gauge_keywords, refuse, shortcut
import BatchedLinalg: limits_of
using LinearAlgebra: BlasFloat, checksquare
using TensorKit: AbstractTensorMap, AdjointTensorMap, DiagonalTensorMap, TensorKit, TensorMap,
    block, blocks, blocksectors, codomain, dim, domain, scalartype, sectortype, spacetype, ←
import MatrixAlgebraKit as MAK

const Batched = MAK.Algorithm{:Batched}
const Truncating = MAK.TruncatedAlgorithm{<:Batched}

include("factorizations.jl")
include("truncation.jl")

end
