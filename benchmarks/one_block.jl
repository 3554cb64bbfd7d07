# julia --project benchmarks/one_block.jl [side...]
#
# One square block on given outputs against `LinearAlgebra.svd`, each on one thread. A time is the
# least mean over a few rounds, in which the two take turns.

using BatchedLinalg, LinearAlgebra, Printf, Random

const SIDES = [1:6; 8; 10; 12; 16; 20; 25; 26; 32; 40; 50; 64; 80; 100; 128; 160; 200; 256; 300]
const ROUNDS, ROUND_SECONDS = 5, 0.005

seconds_each(f::F, calls::Int) where {F} = @elapsed(foreach(_ -> f(), 1:calls)) / calls

function compare(A::Matrix)
    out = batched_svd_compact(A)
    ours() = batched_svd_compact!(A, out; threads=1)
    theirs() = svd(A)
    ours().S ≈ theirs().S || error("the values differ for $(summary(A))")
    calls = ceil(Int, ROUND_SECONDS / minimum(_ -> seconds_each(theirs, 1), 1:2))
    rounds = [(seconds_each(ours, calls), seconds_each(theirs, calls)) for _ in 1:ROUNDS]
    return minimum(first, rounds), minimum(last, rounds)
end

BLAS.set_num_threads(1)
println("| Side | Float64 | `svd` | Gain | ComplexF64 | `svd` | Gain |\n", "|--:"^7, "|")
for side in (isempty(ARGS) ? SIDES : parse.(Int, ARGS))
    print("| $side |")
    for T in (Float64, ComplexF64)
        ours, theirs = compare(randn(Xoshiro(side), T, side, side))
        @printf(" %.2f µs | %.2f µs | %.2f× |", 1e6ours, 1e6theirs, theirs / ours)
    end
    println()
end
