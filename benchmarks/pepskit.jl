# julia --project=ENVIRONMENT benchmarks/pepskit.jl
#
# PEPSKit's CTMRG with and without `BatchedAlgorithm`, and the largest permutation and products of
# its step alone. All is warm and on one thread, the sides take turns, and the best round counts.

using BatchedLinalg, LinearAlgebra, PEPSKit, Printf, Random, TensorKit

const PHYSICAL = U1Space(-1 => 1, 1 => 1)

"The spaces of the state's bonds and of the environment's."
const BONDS = [
    (U1Space(-1 => 1, 0 => 2, 1 => 1), U1Space(-2 => 4, -1 => 7, 0 => 10, 1 => 7, 2 => 4)),
    (U1Space(-1 => 2, 0 => 2, 1 => 2), U1Space(-2 => 6, -1 => 11, 0 => 14, 1 => 11, 2 => 6))]

const STEPS, EARLIER_STEPS = 4, 8

"The ratio of one weight on a bond to the one before."
const BOND_FALL = 0.3

"Print a row for two functions, whose results must agree."
function compare(name, theirs, ours; rounds)
    theirs() ≈ ours() || error("the results differ for $name")
    times = [(@elapsed(theirs()), @elapsed(ours())) for _ in 1:rounds]
    stock, batched = minimum(first, times), minimum(last, times)
    @printf("| %s | %.3f ms | %.3f ms | %.2f× |\n", name, 1e3stock, 1e3batched, stock / batched)
end

"The spectra of all corners after some steps."
function corner_spectra(network, start; keywords...)
    alg = SimultaneousCTMRG(; miniter=STEPS, maxiter=STEPS, verbosity=0, keywords...)
    environment, _ = leading_boundary(start, network, alg)
    return mapreduce(corner -> svd_vals(corner).data, vcat, environment.corners)
end

"The `state` with weights on its bonds that fall as those of a ground state do."
function with_bond_weights(state)
    function weighted(tensor)
        roots = map(axis -> bond_roots(domain(tensor)[axis]), 1:4)
        return tensor * foldl(⊗, roots)
    end
    return InfinitePEPS(map(weighted, state.A))
end

function bond_roots(V)
    roots = id(V)
    for (sector, part) in blocks(roots)
        part .*= sqrt.(BOND_FALL .^ (abs(sector.charge) .+ 2 .* (0:size(part, 1)-1)))
    end
    return roots
end

function compare_ctmrg(name, V, E)
    state = InfinitePEPS(randn, Float64, PHYSICAL, V; unitcell=(2, 2))
    start = CTMRGEnv(randn, Float64, state, E)
    decomposition_alg = SVDAdjoint(fwd_alg=BatchedAlgorithm(threads=1))
    function row(work, state, start)
        network = InfiniteSquareNetwork(state)
        compare("$STEPS steps of CTMRG, $work, $name", () -> corner_spectra(network, start),
            () -> corner_spectra(network, start; decomposition_alg); rounds=3)
    end
    # From a random environment the spectra are flat, and most of the norm is discarded.
    row("from a random environment", state, start)
    for (work, peps) in ("later" => state, "later, with bond weights" => with_bond_weights(state))
        later, _ = leading_boundary(start, peps, SimultaneousCTMRG(; miniter=EARLIER_STEPS,
            maxiter=EARLIER_STEPS, verbosity=0, decomposition_alg))
        row(work, peps, later)
    end
end

function compare_permutation(name, V, E)
    t, order = randn(E ⊗ E' ⊗ V ⊗ V' ← V ⊗ V' ⊗ PHYSICAL), ((1, 2, 5, 3), (4, 6, 7))
    theirs, ours = permute(t, order), permute(t, order)
    compare("a permutation, $name", () -> permute!(theirs, t, order),
        () -> permute!(ours, t, order, true, false, BatchedBackend()); rounds=20)
end

function compare_product(name, A, B)
    theirs, ours = A * B, A * B
    lists() = map(t -> [block(t, c) for c in blocksectors(A) ∩ blocksectors(B)], (A, B, ours))
    compare(name, () -> mul!(theirs, A, B), () -> (batched_matmul!(lists()...; threads=1); ours);
        rounds=20)
end

function main()
    BLAS.set_num_threads(1)
    println("| Work | Stock | Ours | Gain |\n|---|--:|--:|--:|")
    for (V, E) in BONDS
        Random.seed!(1)
        name, corner = "D = $(dim(V)), χ = $(dim(E))", randn(E ⊗ V ⊗ V' ← E ⊗ V ⊗ V')
        compare_ctmrg(name, V, E)
        compare_permutation(name, V, E)
        compare_product("corner × corner, $name", corner, corner)
        compare_product("corner × site, $name", randn(E ⊗ E' ⊗ V ⊗ V' ← V ⊗ V'),
            randn(V ⊗ V' ← V ⊗ V' ⊗ PHYSICAL))
    end
end

abspath(PROGRAM_FILE) == (@__FILE__) && main()
