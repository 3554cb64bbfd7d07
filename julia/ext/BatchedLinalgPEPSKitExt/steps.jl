# Which way a step takes. PEPSKit has no back end to choose, so ours runs on `Routed` storage.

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
# MatrixAlgebraKit sorts the keywords.
const Marked{Names} = MAK.Algorithm{:Batched,<:NamedTuple{Names}}

"As the user gave it."
const Outer = Marked{(:driver, :fixgauge, :threads)}
"In a step through which no derivative passes."
const Direct = Marked{(:driver, :fixgauge, :is_direct, :threads)}
"In a step that is differentiated, or that has to agree with one that is."
const Differentiable = Marked{(:driver, :fixgauge, :is_differentiable, :threads)}

function marked(alg, mark::NamedTuple)
    (; driver, fixgauge, threads) = alg.projector_alg.decomposition_alg.fwd_alg.kwargs
    return @set alg.projector_alg.decomposition_alg.fwd_alg =
        MAK.Algorithm{:Batched}(; driver, fixgauge, threads, mark...)
end

differentiable(alg) = marked(alg, (; is_differentiable=true))

const Edge{S} = TensorMap{T,S,N,1,Vector{T}} where {T<:BlasFloat,N}

direct_step(network, env, alg) =
    PEPSKit.ctmrg_iteration(network, env, marked(alg, (; is_direct=true)))

function direct_step(network, env::CTMRGEnv{<:Any,<:Edge{<:GradedSpace}}, alg)
    result = with_spare_buffers() do
        PEPSKit.ctmrg_iteration(map_buffers(routed, network), map_buffers(routed, env),
            marked(alg, (; is_direct=true)))
    end
    return map_buffers(restored, result)
end

const Projector =
    Union{HalfInfiniteProjector{<:SVDAdjoint{<:Outer}},FullInfiniteProjector{<:SVDAdjoint{<:Outer}}}

for Scheme in (SimultaneousCTMRG{<:Projector}, SequentialCTMRG{<:Projector},
    C4vCTMRG{<:C4vEighProjector{<:EighAdjoint{<:Outer}}})

    @eval PEPSKit.ctmrg_iteration(network::InfiniteSquareNetwork, env::CTMRGEnv{<:Any,<:Edge},
        alg::$Scheme) = shortcut(direct_step, PEPSKit.ctmrg_iteration, network, env,
        ignore_derivatives(() -> differentiable(alg)))
end

# The fixed-point gradient finds its gauge from one step, and applies it to the same step under
# differentiation. Rounding decides the basis of a multiplet and the signs of the weakest vectors,
# so the two have to agree bit for bit. Both get the algorithm that this function returns.
PEPSKit._set_fixed_truncation(alg::SimultaneousCTMRG{<:Projector}) =
    PEPSKit._set_fixed_truncation(differentiable(alg))

# As PEPSKit's rule does it.
function MAK.svd_trunc!(t::TensorMap,
    alg::SVDAdjoint{<:MAK.TruncatedAlgorithm{<:Differentiable},<:PEPSKit.FullPullback})
    U, S, Vh = MAK.svd_compact!(t, alg.fwd_alg.alg)
    kept, indices = MAK.truncate(MAK.svd_trunc!, (U, S, Vh), alg.fwd_alg.trunc)
    return (kept..., MAK.truncation_error(MAK.diagview(S), indices))
end
