"""
With `BatchedAlgorithm` as its decomposition, a step of CTMRG finds its projectors without the
product of large corners, permutes by `BatchedBackend` and reuses its temporaries.
"""
module BatchedLinalgPEPSKitExt

using BatchedLinalg: Routed, current_loans, give_back, shortcut, truncate_unit_product, with_loans,
    with_spare_buffers
using LinearAlgebra: BlasFloat, norm
using PEPSKit: C4vCTMRG, C4vEighProjector, CTMRGEnv, EighAdjoint, EnlargedCorner,
    FullInfiniteProjector, HalfInfiniteProjector, InfiniteSquareNetwork, PEPSKit, SVDAdjoint,
    SequentialCTMRG, SimultaneousCTMRG, @set, ignore_derivatives
using TensorKit: BraidingStyle, DiagonalTensorMap, Fermionic, GradedSpace, TensorKit, TensorMap,
    codomain, codomainind, dim, isdual, sectortype, space, twist
import MatrixAlgebraKit as MAK

include("steps.jl")
include("projectors.jl")
include("temporaries.jl")

end
