# julia --project julia/test/fuzz.jl [MATRICES [SEED]]
#
# Runs hostile matrices through every function, kernel and element type, and prints each one that
# breaks the accuracy contract. A round's seed alone decides its matrices.

include("Families.jl")
include("HostileMatrices.jl")
include("HostileCuts.jl")

using BatchedLinalg, LinearAlgebra, Random

const BATCH = 2000
const TYPES = (Float32, Float64, ComplexF32, ComplexF64)

function fuzz(wanted::Int, seed::Int)
    BLAS.set_num_threads(1)
    cases = [(f, operation, T, route, keywords)
             for (f, operation) in Families.FUNCTIONS
             for T in TYPES
             for (route, keywords) in HostileMatrices.cpu_routes(operation)]
    done, wrong, worst = 0, 0, 0.0
    while done < wanted
        rng = Xoshiro(seed)
        for (f, operation, T, route, keywords) in cases
            error, failed, tried =
                HostileMatrices.try_batch(rng, operation, T, BATCH; threads=1, keywords...)
            foreach(A -> println("WRONG: $f on $route, seed $seed: ", repr(A)), failed)
            done, wrong, worst = done + tried, wrong + length(failed), max(worst, error)
        end
        for (f, operation) in Families.FUNCTIONS, T in TYPES
            Families.is_truncating(operation) || continue
            error, failed = HostileCuts.try_cuts(rng, operation, T, BATCH)
            foreach(own -> println("WRONG: $f $T, `try_cut` with Xoshiro($own)"), failed)
            done, wrong, worst = done + BATCH, wrong + length(failed), max(worst, error)
        end
        println("seed $seed: $done matrices, $wrong wrong, worst error ",
            round(worst; digits=1), " p ε")
        flush(stdout)
        seed += 1
    end
    return wrong
end

argument(position, default) = length(ARGS) < position ? default : parse(Int, ARGS[position])

exit(fuzz(argument(1, 50_000_000), argument(2, 1)) == 0 ? 0 : 1)
