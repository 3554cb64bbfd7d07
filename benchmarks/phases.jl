# julia --project benchmarks/phases.jl [side...]
#
# The phases of one large Gaussian block on a panel, on one thread: each one's time, and its rate as
# a share of BLAS's product. A reduction also reads and writes the trailing matrix in each step, so
# its traffic stands beside that of scaling the whole block in place.

using BatchedLinalg, LinearAlgebra, Printf, Random
using BatchedLinalg.Jobs: Arena, ALONE, allocate, carve, column_major, remainder, with_allocations
using BatchedLinalg: Kernels as K

const SECTION_COLUMNS = BatchedLinalg.Operations.Factorizations.HostTuning().section_columns

"The least time of `f`, with an untimed `prepare` before each call."
best(f, prepare=Returns(nothing)) = minimum(_ -> (prepare(); @elapsed f()), 1:3)

function phases(A::Matrix{T}, arena::Arena) where {T}
    n, V = size(A, 1), K.lanes_type(T, Val(K.REGISTER_BYTES))
    Q, P = K.carve_reflectors(arena, V, n, n), K.carve_reflectors(arena, V, n, n)
    partial, B, R = K.carve_partial(arena, n), K.carve_bidiagonal(arena, n), carve(arena, T, n, n)
    strip, sections = K.carve_strip(arena, V, n), K.carve_sections(arena, V, n, n, SECTION_COLUMNS)
    scratch = remainder(arena)
    load(X) = () -> begin
        GC.@preserve X K.load_block!(Q.vectors, column_major(pointer(X), n, n, sizeof(T)), ALONE)
        K.set_out!(partial, K.TO_THE_END)
        K.begin_reduction!(partial, K.Scale(1.0, 1.0), norm(X), 0.0, n * n, ishermitian(X))
    end
    qr = best(() -> K.triangularize!(Q, R, sections, ALONE), load(A))
    tri = best(() -> K.tridiagonalize!(Q.vectors, Q.τ, partial, ALONE, scratch), load(A + A'))
    reduce!() = K.bidiagonalize!(Q.vectors, P.vectors, Q.τ, P.τ, partial, ALONE, scratch)
    bi = best(reduce!, load(A))
    K.take_over!(B, partial)
    values = best(() -> K.find_values!(B, 0, ALONE, scratch))
    buffers = K.twisted_scratch(Arena(scratch), K.Lanes{8,Float64}, n, n, true)
    twisted = best(() -> K.twisted_vectors!(B, n, true, K.near_factor(Float64), buffers, ALONE))
    foreach(reflectors -> K.measure_overlaps!(reflectors, n), (Q, P))
    strips = best() do
        for _ in 1:K.strip_vectors(V):n, reflectors in (Q, P)
            K.set_identity!(strip)
            strip[n, 1] = strip[1, 1]   # so that no reflector is left out
            K.reflect_strip!(strip, reflectors, n, 0.0)
        end
    end
    # Each with its multiplications and the entries that it moves, in units of n³.
    return [
        ("reduction to a bidiagonal matrix", bi, 4 / 3, 2 / 3),
        ("to a tridiagonal one", tri, 2 / 3, 1 / 3),
        ("to a triangle", qr, 2 / 3, 0),
        ("the values", values, 0, 0),
        ("the bidiagonal matrix's vectors", twisted, 0, 0),
        ("reflecting both sets of vectors", strips, 2, 0)]
end

BLAS.set_num_threads(1)
println("| Block | Phase | Time | Of the peak | Traffic |\n|---|---|--:|--:|--:|")
for n in (isempty(ARGS) ? [1200] : parse.(Int, ARGS)), T in (Float64, ComplexF64)
    A = randn(Xoshiro(n), T, n, n)
    C = similar(A)
    product, scaling = best(() -> mul!(C, A, A)), best(() -> rmul!(vec(C), -1.0))
    rows = with_allocations() do memory
        phases(A, Arena(allocate(memory, UInt8, 8 * sizeof(A) + (8 << 20)).data))
    end
    for (name, seconds, products, moved) in rows
        share = products > 0 ? @sprintf("%.0f%%", 100products * product / seconds) : ""
        traffic = moved > 0 ? @sprintf("%.0f GB/s of %.0f", moved * n * sizeof(A) / seconds / 1e9,
            2sizeof(A) / scaling / 1e9) : ""
        @printf("| %s, %d | %s | %.0f ms | %s | %s |\n", T, n, name, 1e3seconds, share, traffic)
    end
end
