"All blocks of a `TensorMap`, or of an array of them, in one call."
module BatchedLinalgTensorKitExt

using BatchedLinalg
using BatchedLinalg: Decided, HostVector, Limits, Routed, PLAN_CACHE, as_rows, borrow,
    dense_strides, factor_blocks!, gauge_keywords, give_back, new_packed, new_result, refuse,
    rescaled, shortcut
import BatchedLinalg: held_bytes, limits_of
using LinearAlgebra: BlasFloat, checksquare, mul!
import LinearAlgebra: norm, transpose!
using TensorKit: AbelianTreeTransformer, AbstractTensorMap, AdjointTensorMap, DiagonalTensorMap,
    GenericTreeTransformer, TO, TensorKit, TensorMap, block, blocks, blocksectors, codomain, dim,
    domain, scalartype, sectortype, spacetype, ←
import MatrixAlgebraKit as MAK

const Batched = MAK.Algorithm{:Batched}
const Truncating = MAK.TruncatedAlgorithm{<:Batched}

include("factorizations.jl")
include("truncation.jl")
include("products.jl")
include("permutations.jl")
include("routed.jl")

end
