# Non-convergence, which no known input causes reliably, is forced: in our kernels by allowing no
# iterations, in LAPACK by putting a failing routine in the place of the real one.

using BatchedLinalg, LinearAlgebra, Test
using BatchedLinalg: EIGH_FULL, EIGH_VALS, factorize
using Main.Families, Main.Suite

const SHAPES = [fill((6, 5), 8); (3, 7); (30, 34); (100, 90)]
const NO_ITERATIONS = HostTuning(sweeps_per_value=0, jacobi_sweeps=0)

const SABOTAGED_CALLS = Threads.Atomic{Int}(0)

"Destroy the copy of the block, as a real attempt would, and report no convergence."
function sabotage(A::Ptr{Float64}, info::Ptr{Int})
    Threads.atomic_add!(SABOTAGED_CALLS, 1)
    unsafe_store!(A, NaN)
    unsafe_store!(info, 1)
    return nothing
end

"A stand-in for a routine that has the matrix and `info` at these places among its arguments."
macro failing_routine(matrix, info)
    arguments = [Symbol(:argument, i) for i in 1:info]
    routine = Core.eval(__module__, :(($(arguments...),) ->
        sabotage(Ptr{Float64}($(arguments[matrix])), Ptr{Int}($(arguments[info])))))
    return :(@cfunction($routine, Cvoid, ($(fill(Ptr{Cvoid}, info)...),)))
end

const FAILING = Dict(
    "dgesdd_" => @failing_routine(4, 14), "dgesvd_" => @failing_routine(5, 14),
    "dsyevd_" => @failing_routine(4, 11), "dsyev_" => @failing_routine(4, 9),
    "dsterf_" => @failing_routine(2, 4), "dsteqr_" => @failing_routine(3, 8),
    "dgeevx_" => @failing_routine(6, 23))

"Run `f()` while the named routines fail, and check that one of them was called."
function with_failing(f, names...)
    real_routines = [BLAS.lbt_get_forward(name, :ilp64) for name in names]
    SABOTAGED_CALLS[] = 0
    try
        foreach(name -> BLAS.lbt_set_forward(name, FAILING[name], :ilp64), names)
        f()
    finally
        foreach((name, real) -> BLAS.lbt_set_forward(name, real, :ilp64), names, real_routines)
    end
    @test SABOTAGED_CALLS[] > 0
end

function test_recovery(operation, T=Float64; shapes=SHAPES, tuning=HostTuning(), keywords...)
    blocks = sample_blocks(operation, T, shapes)
    original = deepcopy(blocks)
    rule = is_truncating(operation) ? (; maxrank=120) : (;)
    result = factorize(tuned(operation, tuning), blocks; rule..., keywords...)
    test_contract(operation, original, result)
    @test blocks == original
end

@testset "$f $T retries on LAPACK" for (f, operation) in FUNCTIONS, T in TYPES
    is_qr(operation) && continue
    for driver in (is_svd(operation) ? (:auto, :gesvdj, :gesvdx) : (:auto,))
        test_recovery(operation, T; driver, tuning=NO_ITERATIONS)
    end
end

@testset "$f retries a failure of LAPACK" for (f, operation) in FUNCTIONS
    if is_svd(operation)
        with_failing(() -> test_recovery(operation; driver=:gesdd), "dgesdd_")
        with_failing(() -> test_recovery(operation; driver=:gesvd), "dgesvd_")
    elseif operation == EIGH_FULL
        with_failing(() -> test_recovery(operation; tuning=LARGE_BLOCKS), "dsyevd_")
    elseif operation == EIGH_VALS
        with_failing(() -> test_recovery(operation; driver=:syevd), "dsterf_")
    end
end

@testset "$f $driver fails once the fallback has" for (f, operation) in FUNCTIONS,
    driver in (:auto, :gesvdj, :gesdd, :gesvd)

    is_svd(operation) || (is_eigh(operation) && driver == :auto) || continue
    blocks = string.(0:8) .=> sample_blocks(operation, Float64, [(0, 0); SHAPES[1:8]])
    with_failing(keys(FAILING)...) do
        error = thrown(() -> factorize(tuned(operation, NO_ITERATIONS), blocks; driver))
        @test error isa ConvergenceError && error.index == "1"
        @test error.indices == string.(1:8)
        result = factorize(tuned(operation, NO_ITERATIONS), blocks; driver, on_error=:nan)
        if is_truncating(operation)
            @test isnan(result.error) && all(isempty, values(result[1]))
        else
            factors = result isa NamedTuple ? result : (result,)
            @test all(X -> all(isnan, X), X for factor in factors for X in values(factor))
        end
    end
    test_recovery(operation; driver)
end

@testset "$f fails only once LAPACK has" for f in (batched_eig_full, batched_eig_vals)
    (; Eig) = BatchedLinalg.Operations
    description, blocks = BatchedLinalg.FUNCTIONS[f].description, [[2.0 1 1; 1 3 1; 2 1 5]]
    stalling = Eig.Eigendecomposition(description, Eig.EigTuning(sweeps_per_value=0))
    values_in(result) = only(result isa NamedTuple ? result.D : result)
    @test values_in(factorize(stalling, blocks)) ≈ values_in(f(blocks))
    with_failing("dgeevx_") do
        @test_throws ConvergenceError factorize(stalling, blocks)
        @test all(isnan, values_in(factorize(stalling, blocks; on_error=:nan)))
    end
end
