"""
With `BatchedAlgorithm` as its decomposition, a step of CTMRG finds its projectors without the
product of large corners, permutes by `BatchedBackend` and reuses its temporaries.
"""
module BatchedLinalgPEPSKitExt

using BatchedLinalg: Routed, current_loans, give_back, shortcut, truncate_unit_product, with_loans,
    with_spare_buffers
using LinearAlgebra: BlasFloat, norm
using PEPSKit
using TensorKit: BraidingStyle, DiagonalTensorMap, Fermionic, GradedSpace, TensorKit, TensorMap,
    codomain, codomainind, dim, isdual, sectortype, space, twist
import MatrixAlgebraKit as MAK

include("../shared/hooks.jl")
include("../shared/miniatures.jl")

"We call this general method of PEPSKit's from our own, or count on PEPSKit calling ours instead."
require_method(f, types::Type) =
    hasmethod(f, types) || error("`$f` has no method for the arguments that it had")

const STEPS = Hook(PEPSKit, "ctmrg_iteration")

attach(() -> foreach(include, ("storage.jl", "steps.jl")), STEPS)

# These act only within our steps.
if !is_lost(STEPS)
    const PROJECTORS = Hook(PEPSKit, "compute_projector")
    attach(() -> include("projectors.jl"), PROJECTORS)
    include("temporaries.jl")
end

end
