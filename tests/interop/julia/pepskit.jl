# PEPSKit with `BatchedAlgorithm` against stock PEPSKit: steps of CTMRG, and gradients.

using BatchedLinalg, LinearAlgebra, PEPSKit, Random, TensorKit, Test, Zygote
using PEPSKit: ctmrg_iteration

const SVD = SVDAdjoint(fwd_alg=BatchedAlgorithm())

"The physical space, and those of the state's and the environment's bonds."
const MODELS = [
    "U(1)" => (Float64, U1Space(-1 => 1, 1 => 1), U1Space(-1 => 1, 0 => 1, 1 => 1),
        U1Space(-1 => 2, 0 => 3, 1 => 2)),
    "SU(2)" => (Float64, SU2Space(1 => 1), SU2Space(0 => 1, 1 // 2 => 1),
        SU2Space(0 => 2, 1 // 2 => 2, 1 => 1)),
    "fermions" => (ComplexF64, Vect[FermionParity](0 => 1, 1 => 1),
        Vect[FermionParity](0 => 1, 1 => 1), Vect[FermionParity](0 => 3, 1 => 3)),
    "no symmetry" => (Float64, ℂ^2, ℂ^2, ℂ^6)]

function start(T, P, V, E; unitcell=(2, 2))
    Random.seed!(1)
    state = InfinitePEPS(randn, T, P, V; unitcell)
    return state, CTMRGEnv(randn, T, state, E)
end

function same_steps(Scheme, state, environment, decomposition_alg; keywords...)
    steps(; more...) = first(leading_boundary(environment, state,
        Scheme(; miniter=3, maxiter=3, verbosity=0, keywords..., more...)))
    ours, theirs = steps(; decomposition_alg), steps()
    spectra(tensors) = mapreduce(t -> svd_vals(t).data, vcat, tensors)
    return typeof(ours) == typeof(theirs) && spectra(ours.corners) ≈ spectra(theirs.corners) &&
        spectra(ours.edges) ≈ spectra(theirs.edges) &&
        network_value(state, ours) ≈ network_value(state, theirs)
end

@testset "$name" for (name, model) in MODELS
    @test same_steps(SimultaneousCTMRG, start(model...)..., SVD)
end

const STATE, ENVIRONMENT = start(last(MODELS[1])...)

@testset "other schemes" begin
    @test same_steps(SequentialCTMRG, STATE, ENVIRONMENT, SVD)
    @test same_steps(SimultaneousCTMRG, STATE, ENVIRONMENT, SVD;
        projector_alg=:FullInfiniteProjector, trunc=truncrank(6))
end

"The `state` with weights on its bonds, each of which is `fall` times the one before."
function with_bond_weights(state, fall)
    function bond_roots(V)
        roots = id(V)
        for (sector, part) in blocks(roots)
            part .*= sqrt.(fall .^ (abs(sector.charge) .+ 2 .* (0:size(part, 1)-1)))
        end
        return roots
    end
    weighted(tensor) = tensor * foldl(⊗, map(axis -> bond_roots(domain(tensor)[axis]), 1:4))
    return InfinitePEPS(map(weighted, state.A))
end

# The projectors divide by the roots of tiny values. At D = 8 the largest blocks iterate.
@testset "a converged run, $projector_alg" for (projector_alg, V, fall) in (
    (:HalfInfiniteProjector, U1Space(-1 => 2, 0 => 2, 1 => 2), 0.04),
    (:FullInfiniteProjector, U1Space(-1 => 2, 0 => 4, 1 => 2), 0.2))

    Random.seed!(1)
    state = with_bond_weights(InfinitePEPS(rand, Float64, U1Space(0 => 2), V), fall)
    environment = CTMRGEnv(rand, Float64, state, U1Space(-1 => 6, 0 => 12, 1 => 6))
    network = InfiniteSquareNetwork(state)
    function converged(; keywords...)
        alg, current, before = SimultaneousCTMRG(; projector_alg, keywords...), environment, nothing
        for sweep in 1:200
            current, _ = ctmrg_iteration(network, current, alg)
            spectra = mapreduce(corner -> svd_vals(corner).data, vcat, current.corners)
            sweep > 1 && norm(spectra - before) < 1e-9 &&
                return (; sweep, spectra, value=network_value(network, current))
            before = spectra
        end
        error("no convergence")
    end
    ours, theirs = converged(; decomposition_alg=SVD), converged()
    @test abs(ours.sweep - theirs.sweep) <= 1
    @test ours.spectra ≈ theirs.spectra atol = 1e-10
    @test ours.value ≈ theirs.value rtol = 1e-10
end

@testset "C4v, by eigh" begin
    Random.seed!(1)
    state = symmetrize!(InfinitePEPS(randn, Float64, Z2Space(0 => 2), Z2Space(0 => 2, 1 => 1)),
        RotateReflect())
    @test same_steps(C4vCTMRG, state, initialize_random_c4v_env(state, Z2Space(0 => 4, 1 => 4)),
        EighAdjoint(fwd_alg=BatchedAlgorithm()))
end

@testset "a block that is not finite is named, and the next step works" begin
    alg, broken = SimultaneousCTMRG(; decomposition_alg=SVD), deepcopy(ENVIRONMENT)
    broken.corners[1].data[1] = NaN
    @test_throws NonFiniteError ctmrg_iteration(InfiniteSquareNetwork(STATE), broken, alg)
    @test same_steps(SimultaneousCTMRG, STATE, ENVIRONMENT, SVD)
end

@testset "the gradient through a step" begin
    state, environment = start(last(MODELS[1])...; unitcell=(1, 1))
    function loss(state, alg)
        after, _ = ctmrg_iteration(InfiniteSquareNetwork(state), environment, alg)
        return sum(corner -> norm(corner' * corner)^2, after.corners)
    end
    gradient_with(alg) = only(only(gradient(state -> loss(state, alg), state)).A)
    ours, direction = SimultaneousCTMRG(; decomposition_alg=SVD), randn!(similar(state[1, 1]))
    found = gradient_with(ours)
    @test found ≈ gradient_with(SimultaneousCTMRG()) rtol = 1e-7
    moved(step) = loss(InfinitePEPS(state[1, 1] + step * direction), ours)
    @test real(dot(found, direction)) ≈ (moved(1e-6) - moved(-1e-6)) / 2e-6 rtol = 1e-5
end

@testset "the fixed-point gradient" begin
    Random.seed!(1)
    V = U1Space(-1 => 1, 0 => 1, 1 => 1)
    state = with_bond_weights(InfinitePEPS(rand, Float64, U1Space(0 => 2), V), 0.2)
    environment = CTMRGEnv(rand, Float64, state, U1Space(-1 => 2, 0 => 3, 1 => 2))
    alg_rrule = PEPSKit.FixedPointGradient(; solver_alg=(; alg=:GeomSum, tol=1e-10, maxiter=200))
    function loss(state, alg)
        after, _ = PEPSKit.hook_pullback(leading_boundary, environment, state, alg; alg_rrule)
        return sum(corner -> norm(corner' * corner)^2, after.corners)
    end
    gradient_with(alg) = only(only(gradient(state -> loss(state, alg), state)).A)
    ours = SimultaneousCTMRG(; tol=1e-12, verbosity=0, decomposition_alg=SVD)
    found, direction = gradient_with(ours), randn!(similar(state[1, 1]))
    moved(step) = loss(InfinitePEPS(state[1, 1] + step * direction), ours)
    @test real(dot(found, direction)) ≈ (moved(1e-5) - moved(-1e-5)) / 2e-5 rtol = 1e-5

    # It takes its gauge from a plain step, and applies that to a differentiated one.
    fixed = PEPSKit._set_fixed_truncation(ours)
    step(state) = first(ctmrg_iteration(InfiniteSquareNetwork(state), environment, fixed))
    @test step(state).edges == first(pullback(step, state)).edges
end

include("pepskit_projectors.jl")

@testset "no hook was lost" begin
    @test !any(Extension.is_lost, [Extension.HOOKS; Tensors.HOOKS])
end
