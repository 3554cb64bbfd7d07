# Which way a step takes.

const ignore_derivatives = PEPSKit.ignore_derivatives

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
    return PEPSKit.@set alg.projector_alg.decomposition_alg.fwd_alg =
        MAK.Algorithm{:Batched}(; driver, fixgauge, threads, mark...)
end

differentiable(alg) = marked(alg, (; is_differentiable=true))

const Edge{S} = TensorMap{T,S,N,1,Vector{T}} where {T<:BlasFloat,N}

direct_step(network, env, alg) = plain_step(network, env, marked(alg, (; is_direct=true)))

function direct_step(network, env::CTMRGEnv{<:Any,<:Edge{<:GradedSpace}}, alg)
    arguments = (network, env, marked(alg, (; is_direct=true)))
    return can_route(arguments...) ? routed_step(arguments...) : seldom(plain_step, arguments...)
end

const Projector =
    Union{HalfInfiniteProjector{<:SVDAdjoint{<:Outer}},FullInfiniteProjector{<:SVDAdjoint{<:Outer}}}

"Take over the steps of a `Scheme`, if a sample shows that its algorithm can be marked."
function take_over(Scheme::Type, new_scheme, Adjoint::Type)
    ours = MAK.Algorithm{:Batched}(; driver=:auto, fixgauge=true, threads=nothing)
    sample = new_scheme(; decomposition_alg=Adjoint(; fwd_alg=ours))
    sample isa Scheme && !(differentiable(sample) isa Scheme) ||
        error("$new_scheme holds its decomposition in another way")
    require_method(PEPSKit.ctmrg_iteration, Tuple{Any,CTMRGEnv,typeof(sample)})
    @eval PEPSKit.ctmrg_iteration(network::InfiniteSquareNetwork, env::CTMRGEnv{<:Any,<:Edge},
        alg::$Scheme) = shortcut(direct_step, PEPSKit.ctmrg_iteration, network, env,
        ignore_derivatives(() -> differentiable(alg)))
end

# The fixed-point gradient finds its gauge from one step, and applies it to the same step under
# differentiation. Rounding decides the basis of a multiplet and the signs of the weakest vectors,
# so the two have to agree bit for bit. Both get the algorithm that this function returns. It
# is defined before any step is taken over, since without it the gradient would be wrong.
require_method(PEPSKit._set_fixed_truncation, Tuple{SimultaneousCTMRG})
PEPSKit._set_fixed_truncation(alg::SimultaneousCTMRG{<:Projector}) =
    PEPSKit._set_fixed_truncation(differentiable(alg))

# As PEPSKit's rule does it.
function MAK.svd_trunc!(t::TensorMap,
    alg::SVDAdjoint{<:MAK.TruncatedAlgorithm{<:Differentiable},<:PEPSKit.FullPullback})
    U, S, Vh = MAK.svd_compact!(t, alg.fwd_alg.alg)
    kept, indices = MAK.truncate(MAK.svd_trunc!, (U, S, Vh), alg.fwd_alg.trunc)
    return (kept..., MAK.truncation_error(MAK.diagview(S), indices))
end

take_over(SimultaneousCTMRG{<:Projector}, SimultaneousCTMRG, SVDAdjoint)

attach(Hook(PEPSKit, "SequentialCTMRG")) do
    take_over(SequentialCTMRG{<:Projector}, SequentialCTMRG, SVDAdjoint)
end

attach(Hook(PEPSKit, "C4vCTMRG")) do
    take_over(C4vCTMRG{<:C4vEighProjector{<:EighAdjoint{<:Outer}}}, C4vCTMRG, EighAdjoint)
end
