# Every operation, driver and element type on every kind of matrix. Unlike kinds of nearby shapes
# come in one call, so they share lane groups.

const SHAPES = [(1, 1), (2, 2), (3, 4), (7, 1), (6, 7), (8, 8), (13, 10), (11, 16), (20, 33)]
const LARGE_SHAPES = [(33, 33), (70, 21), (66, 72)]

const SVD_DRIVERS = (
    cpu=(:auto, :gesvdj, :gesvdx, :gesvd, :gesdd),
    cuda=(:auto, :device, :gesvdj, :gesvd, :gesvda, :gesvdp, :block_jacobi, :host),
    rocm=(:auto, :device, :gesvdj, :gesvdx, :gesvd, :gesdd, :block_jacobi, :host))
const LOSSY_DRIVERS = (cpu=(), cuda=(:gesvda, :gesvdp), rocm=(:gesvdj, :gesdd))

"Labels and blocks, for a share of all pairs of shape and kind."
function kind_table(@nospecialize(T::Type), hermitian::Bool, scale::Float64)
    rng, labels, blocks = Xoshiro(1), String[], Matrix{T}[]
    for (shapes, share) in ((SHAPES, scale), (LARGE_SHAPES, scale / 3))
        for (i, (m, n)) in enumerate(shapes), (j, kind) in enumerate(KINDS)
            (i + j) % round(Int, 1 / share) == 0 || continue
            push!(labels, kind)
            push!(blocks, matrix_of_kind(kind, rng, T, m, n, hermitian))
        end
    end
    return labels, blocks
end

"""
    test_accuracy(backend; types=TYPES, drivers=all of the platform's, tuning=the host's)
"""
function test_accuracy(backend::Backend; types=TYPES, drivers=SVD_DRIVERS[backend.platform],
    tuning=HostTuning())
    @testset "$T" for T in types
        tables = [kind_table(T, hermitian, backend.scale) for hermitian in (false, true)]
        @testset "$f $driver" for (f, operation) in FUNCTIONS,
            driver in (is_svd(operation) ? drivers : drivers ∩ (:auto, :host, :device))

            labels, blocks = tables[1+is_eigh(operation)]
            # Each block is cut on its own scale.
            halves = Int[cld(minimum(size(A)), 2) for A in blocks]
            rule = is_truncating(operation) ? (groups=1:length(blocks), block_maxrank=halves) : (;)
            result = BatchedLinalg.factorize(tuned(operation, tuning),
                map(backend.to_device, blocks); driver, rule...)
            lossy = driver in LOSSY_DRIVERS[backend.platform]
            test_contract(operation, blocks, result; backend.to_host, lossy, labels)
            is_truncating(operation) &&
                @test length.(haskey(result, :S) ? result.S : result.D) == halves
        end
    end
end
