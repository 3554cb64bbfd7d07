# Where a library changes under a hook, one warning names that hook, and the results stay right.
# The changes are methods that this file adds to the libraries, so it has to run last.

using BatchedLinalg, LinearAlgebra, PEPSKit, Random, TensorKit, Test
using BatchedLinalg: Routed

const Steps = Base.get_extension(BatchedLinalg, :BatchedLinalgPEPSKitExt)
const Tensors = Base.get_extension(BatchedLinalg, :BatchedLinalgTensorKitExt)

lost() = [hook.name for part in (Tensors, Steps) for hook in part.HOOKS if part.is_lost(hook)]

"Test that `is_right()` holds twice, and that only the first time a warning names the `hook`."
function test_loss(is_right, hook::String)
    foreach(hook -> empty!(hook.passed), [Tensors.HOOKS; Steps.HOOKS])
    before = lost()
    @test @test_logs (:warn, Regex("leaves `$hook` to")) is_right()
    @test @test_logs is_right()
    @test setdiff(lost(), before) == [hook]
end

Random.seed!(1)

const V = U1Space(-1 => 1, 0 => 1, 1 => 1)
const STATE = InfinitePEPS(randn, Float64, U1Space(-1 => 1, 1 => 1), V; unitcell=(2, 2))
const ENVIRONMENT = CTMRGEnv(randn, Float64, STATE, U1Space(-1 => 2, 0 => 3, 1 => 2))

function spectra_after_step(; keywords...)
    after, _ = PEPSKit.ctmrg_iteration(InfiniteSquareNetwork(STATE), ENVIRONMENT,
        SimultaneousCTMRG(; keywords...))
    return mapreduce(corner -> svd_vals(corner).data, vcat, after.corners)
end

const EXPECTED = spectra_after_step()

is_right_step() =
    spectra_after_step(decomposition_alg=SVDAdjoint(fwd_alg=BatchedAlgorithm())) ≈ EXPECTED

const RoutedMap = TensorMap{T,S,N₁,N₂,Routed{T}} where {T,S,N₁,N₂}
const RoutedEnv = CTMRGEnv{<:RoutedMap}

# Its projectors get another normalization.
function PEPSKit.contract_projectors(U::RoutedMap, S, V, first_corner, second_corner)
    P_left, P_right =
        invoke(PEPSKit.contract_projectors, NTuple{5,Any}, U, S, V, first_corner, second_corner)
    return 2P_left, P_right
end

@testset "projectors that mean something else" begin
    test_loss(is_right_step, "compute_projector")
end

# It reads the enlarged corners once more, at the end of a step.
const ENLARGED = Ref{Any}()

function PEPSKit.simultaneous_projectors(corners::Array{E,3}, env::RoutedEnv,
    alg::PEPSKit.ProjectorAlgorithm) where {E}
    ENLARGED[] = corners
    return invoke(PEPSKit.simultaneous_projectors,
        Tuple{Array{E,3},CTMRGEnv,PEPSKit.ProjectorAlgorithm}, corners, env, alg)
end

function PEPSKit.ctmrg_iteration(network, env::RoutedEnv, alg::SimultaneousCTMRG)
    after, info =
        invoke(PEPSKit.ctmrg_iteration, Tuple{Any,CTMRGEnv,SimultaneousCTMRG}, network, env, alg)
    first(after.corners).data .+= 0 * sum(norm, ENLARGED[])
    return after, info
end

@testset "temporaries that are read later" begin
    test_loss(is_right_step, "renormalize_simultaneously")
end

PEPSKit.ctmrg_iteration(network::InfiniteSquareNetwork, ::RoutedEnv, ::SimultaneousCTMRG) =
    error("only vectors")

@testset "a step that refuses our storage" begin
    test_loss(is_right_step, "storage")
end

# The order of a tensor's pieces comes to depend on their sizes.
function TensorKit.subblocks(t::TensorMap{Float64,<:GradedSpace{Z3Irrep}})
    parts = collect(invoke(subblocks, Tuple{AbstractTensorMap}, t))
    return sort!(parts; by=length ∘ last)
end

@testset "pieces in another order" begin
    W = Z3Space(0 => 3, 1 => 1, 2 => 2)
    t, p = randn(W ⊗ W ← W), ((3, 1), (2,))
    test_loss(() -> permute(t, p; backend=BatchedBackend()) ≈ permute(t, p), "permutations")
    @test svd_vals(t; alg=BatchedAlgorithm()).data ≈ svd_vals(t).data
end
