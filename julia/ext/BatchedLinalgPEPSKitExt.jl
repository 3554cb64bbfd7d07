"""
With `BatchedAlgorithm` as its decomposition, a step of CTMRG also permutes by `BatchedBackend` and
reuses its temporaries. PEPSKit takes no back end, so the step runs on `Routed` storage.
"""
module BatchedLinalgPEPSKitExt

using BatchedLinalg: Routed, shortcut, with_spare_buffers
using LinearAlgebra: BlasFloat
using PEPSKit: C4vCTMRG, C4vEighProjector, CTMRGEnv, EighAdjoint, FullInfiniteProjector,
    HalfInfiniteProjector, InfiniteSquareNetwork, PEPSKit, SVDAdjoint, SequentialCTMRG,
    SimultaneousCTMRG, @set, ignore_derivatives
using TensorKit: DiagonalTensorMap, GradedSpace, TensorMap
import MatrixAlgebraKit as MAK

"`x` with `f` applied to the buffer of each tensor in it."
map_buffers(f, x) = x
map_buffers(f, x::Union{Tuple,NamedTuple,Array}) = map(part -> map_buffers(f, part), x)
map_buffers(f, env::CTMRGEnv) = CTMRGEnv(map_buffers(f, env.corners), map_buffers(f, env.edges))
map_buffers(f, network::InfiniteSquareNetwork) = InfiniteSquareNetwork(map_buffers(f, network.A))
map_buffers(f, d::DiagonalTensorMap) = DiagonalTensorMap(f(d.data), d.domain)

function map_buffers(f, t::TensorMap{T,S,N₁,N₂}) where {T,S,N₁,N₂}
    data = f(t.data)
    return TensorMap{T,S,N₁,N₂,typeof(data)}(data, t.space)
end

routed(data) = data isa Vector ? Routed(data) : data
restored(data) = data isa Routed ? (data.is_borrowed ? Vector(data) : data.buffer) : data

# The step that we start gets an algorithm with a further keyword, so that it does not come here.
const Outer = MAK.Algorithm{:Batched,<:NamedTuple{(:driver, :fixgauge, :threads)}}

inner(alg) = @set alg.projector_alg.decomposition_alg.fwd_alg = MAK.Algorithm{:Batched}(;
    alg.projector_alg.decomposition_alg.fwd_alg.kwargs..., is_inner=true)

function routed_step(network, env, alg)
    result = with_spare_buffers() do
        PEPSKit.ctmrg_iteration(map_buffers(routed, network), map_buffers(routed, env), alg)
    end
    return map_buffers(restored, result)
end

const Projector =
    Union{HalfInfiniteProjector{<:SVDAdjoint{<:Outer}},FullInfiniteProjector{<:SVDAdjoint{<:Outer}}}
const SymmetricEdge = TensorMap{T,<:GradedSpace,N,1,Vector{T}} where {T<:BlasFloat,N}

for Scheme in (SimultaneousCTMRG{<:Projector}, SequentialCTMRG{<:Projector},
    C4vCTMRG{<:C4vEighProjector{<:EighAdjoint{<:Outer}}})

    @eval PEPSKit.ctmrg_iteration(network::InfiniteSquareNetwork,
        env::CTMRGEnv{<:Any,<:SymmetricEdge}, alg::$Scheme) =
        shortcut(routed_step, PEPSKit.ctmrg_iteration, network, env,
            ignore_derivatives(() -> inner(alg)))
end

end
