# julia --project julia/test/fuzz.jl [MATRICES [SEED]]
#
# Runs hostile matrices through every function, kernel and element type, and prints each one that
# breaks the accuracy contract or gets a wrong gradient. A round's seed alone decides its matrices.

include("Families.jl")
include("HostileMatrices.jl")
include("HostileCuts.jl")
include("HostileGradients.jl")
include("HostileProducts.jl")
include("HostileSpectra.jl")
include("EigChecks.jl")
include("SolveChecks.jl")

using BatchedLinalg, LinearAlgebra, Random

const BATCH, GRADIENTS, PRODUCTS = 2000, 500, 250
const TYPES = (Float32, Float64, ComplexF32, ComplexF64)

Base.@kwdef mutable struct Tally
    done::Int = 0
    wrong::Int = 0
    worst::Float64 = 0.0
end

"Count the outcome of one trial, and print what has failed in it."
function record!(tally::Tally, label::String, error, failed::Vector, tried::Int)
    foreach(case -> println("WRONG: $label: ", repr(case)), failed)
    tally.done += tried
    tally.wrong += length(failed)
    tally.worst = max(tally.worst, error)
end

Base.show(io::IO, (; done, wrong, worst)::Tally) =
    print(io, "$done matrices, $wrong wrong, worst error ", round(worst; digits=1), " p ε")

function fuzz(wanted::Int, seed::Int)
    BLAS.set_num_threads(1)
    factors, gradients = Tally(), Tally()
    while factors.done < wanted
        rng = Xoshiro(seed)
        for (f, operation) in Families.FUNCTIONS, T in TYPES
            for (route, keywords) in HostileMatrices.cpu_routes(operation)
                label, settings = "$f on $route, seed $seed", (; threads=1, keywords...)
                record!(factors, label,
                    HostileMatrices.try_batch(rng, operation, T, BATCH; settings...)...)
                Families.has_vectors(operation) || continue
                trial = HostileGradients.try_gradients(rng, operation, T, GRADIENTS; settings...)
                record!(gradients, "the gradient of $label", trial...)
            end
            Families.is_truncating(operation) && record!(factors, "$f $T, the seed of `try_cut`",
                HostileCuts.try_cuts(rng, operation, T, BATCH)..., BATCH)
        end
        for operation in (EigChecks.EIG_FULL, EigChecks.EIG_VALS), T in TYPES,
            (route, tuning) in EigChecks.ROUTES

            record!(factors, "$(operation.description.name) on $route, seed $seed",
                EigChecks.try_batch(rng, operation, T, BATCH, tuning)...)
        end
        for (route, operation) in SolveChecks.ROUTES, T in TYPES
            record!(factors, "solve by $route, seed $seed",
                SolveChecks.try_batch(rng, operation, T, BATCH)...)
        end
        for T in TYPES
            record!(factors, "a product of $T, the seed of `try_product`",
                HostileProducts.try_products(rng, T, PRODUCTS)..., PRODUCTS)
        end
        record!(factors, "a sliced spectrum", 0.0, HostileSpectra.try_spectra(rng, BATCH)...)
        println("seed $seed: $factors; gradients of $gradients")
        flush(stdout)
        seed += 1
    end
    return factors.wrong + gradients.wrong
end

argument(position, default) = length(ARGS) < position ? default : parse(Int, ARGS[position])

exit(fuzz(argument(1, 50_000_000), argument(2, 1)) == 0 ? 0 : 1)
