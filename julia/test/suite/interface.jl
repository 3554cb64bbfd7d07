# Containers, given outputs, truncation and errors, as far as they are the same on every device.

in_place(f) = getfield(BatchedLinalg, Symbol(f, :!))

"The exception that `f()` throws, or `nothing`."
function thrown(@nospecialize(f))
    try
        f()
    catch error
        return error
    end
    return nothing
end

containers(@nospecialize(result)) =
    result isa NamedTuple ? Any[X for (name, X) in pairs(result) if name != :error] : Any[result]

function test_interface(backend::Backend)
    @testset "$f" for (f, operation) in FUNCTIONS
        test_function(backend, f, operation)
    end
    @testset "containers" test_containers(backend)
    @testset "truncation" test_truncation(backend)
    @testset "cuts" test_cuts(backend)
    @testset "faulty blocks" test_faulty_blocks(backend)
    @testset "errors" test_errors(backend)
end

function test_function(backend::Backend, @nospecialize(f), operation)
    (; to_device, to_host) = backend
    blocks = sample_blocks(operation, ComplexF64, [(4, 3), (2, 5), (0, 2), (3, 0), (6, 6)])
    given = map(to_device, blocks)
    result = f(given)
    test_contract(operation, blocks, result; to_host)
    @test map(to_host, given) == blocks
    @test all(isempty, containers(f(empty(given))))
    planned = plan(f, size.(blocks), ComplexF64; device=given[1])
    @test containers(planned.shapes) == [size.(list) for list in containers(result)]

    layers = sample_blocks(operation, ComplexF64, fill((3, 4), 5))
    stacked = f(to_device(stack(layers)))
    if is_truncating(operation)
        test_contract(operation, layers, stacked; to_host)
        return
    end
    slices(X) = collect(eachslice(to_host(X); dims=ndims(X)))
    sliced = stacked isa NamedTuple ? map(slices, stacked) : slices(stacked)
    test_contract(operation, layers, sliced)

    blank(list) = [to_device(fill(eltype(X)(NaN), size(X))) for X in list]
    out = result isa NamedTuple ? map(blank, result) : blank(result)
    @test all(containers(in_place(f)(given, out)) .=== containers(out))
    test_contract(operation, blocks, out; to_host)
end

function test_containers((; to_device, to_host)::Backend)
    A, B = to_device([3.0 4; 4 3]), to_device([0.0 2 0])
    values_of(blocks) = [key => to_host(S) for (key, S) in pairs(batched_svd_vals(blocks))]
    matches(found, expected) = all(first.(found) .== first.(expected)) &&
        all(last.(found) .≈ last.(expected))
    for listed in ([A, B], (A, B), (X for X in (A, B)), Any[A, B])
        @test batched_svd_vals(listed) isa Vector
        @test matches(values_of(listed), [1 => [7, 1], 2 => [2]])
    end
    sectors = [:z => A, :b => B, :y => A, :a => B]
    @test matches(values_of(sectors), [:z => [7, 1], :b => [2], :y => [7, 1], :a => [2]])
    @test matches(sort(values_of(Dict(-1 => A, 1 => B)); by=first), [-1 => [7, 1], 1 => [2]])
    @test to_host(batched_svd_vals(A)) ≈ [7, 1]
    @test size.(Tuple(batched_svd_full(to_device(ones(2, 3, 4, 5))))) ==
          ((2, 2, 4, 5), (2, 4, 5), (3, 3, 4, 5))
    @test size(batched_qr_compact(to_device(ones(3, 2, 0))).Q) == (3, 2, 0)
    out = Dict(:b => to_device(zeros(1)), :a => to_device(zeros(2)))
    @test batched_svd_vals!([:a => A, :b => B], out) === out
    @test to_host(out[:a]) ≈ [7, 1] && to_host(out[:b]) ≈ [2]
end

function test_truncation((; to_device, to_host)::Backend)
    blocks = map(to_device, [diagm([0.6, -0.1]), diagm([0.2, -0.5])])
    kept = batched_svd_trunc(blocks; maxrank=4, weights=[1, 3])
    @test map(to_host, kept.S) ≈ [[0.6], [0.5]] && kept.error ≈ √0.13
    kept = batched_eigh_trunc(blocks; atol=0.15)
    @test map(to_host, kept.D) ≈ [[0.6], [-0.5, 0.2]] && kept.error ≈ 0.1
    kept = batched_svd_trunc(blocks; groups=[:a, :b], maxrank=Dict(:a => 0, :b => 1))
    @test size.(kept.U) == [(2, 0), (2, 1)]
    @test kept.error[:a] ≈ √0.37 && kept.error[:b] ≈ 0.2
    for (absorb, power...) in ((nothing, 0, 0), (:left, 1, 0), (:right, 0, 1), (:both, 0.5, 0.5),
        (:inverse, -0.5, -0.5))

        (; U, S, Vh, error) = batched_svd_trunc(blocks; maxrank=2, normalize=true, absorb)
        value = 0.5 / √0.61
        @test to_host(S[2]) ≈ [value] && error ≈ √0.05
        @test to_host(U[2]) ≈ [0; value^power[1];;] && to_host(Vh[2]) ≈ [0 -value^power[2]]
    end
    kept = batched_svd_trunc(blocks; groups=[:a, :b], atol=Dict(:a => 0.3, :b => 0.1))
    @test map(to_host, kept.S) ≈ [[0.6], [0.5, 0.2]]
    kept = batched_svd_trunc(to_device(diagm([4.0, 0])); absorb=:inverse)
    @test to_host(kept.U) ≈ to_host(kept.Vh) ≈ diagm([0.5, 0])
    layers = to_device(cat(diagm([6.0, 5, 1]), diagm([2.0, 4, 3]); dims=3))
    kept = batched_svd_trunc(layers; maxrank=2, padded=true)
    @test to_host(kept.S) ≈ [6 0; 5 0] && kept.error ≈ √30
    @test to_host(kept.U) ≈ cat([1 0; 0 1; 0 0], zeros(3, 2); dims=3)
    @test plan(batched_eigh_trunc, (3, 3, 2), Float64; maxrank=2, padded=true).shapes.V == (3, 2, 2)
    spectra = [:a => to_device([0.6, 0.1]), :b => to_device([0.5, 0.2])]
    ranks, error = truncation_ranks(spectra; block_maxrank=Dict(:b => 0, :a => 5))
    @test collect(ranks) == [:a => 2, :b => 0] && error ≈ √0.29
end

function test_errors((; to_device, to_host)::Backend)
    good, nan, skew = map(to_device, ([2.0 0; 0 1], [1 NaN; 0 1], [1.0 2; 0 1]))
    for (f, _) in FUNCTIONS
        error = thrown(() -> f([:a => good, :b => nan, :c => nan]))
        @test error isa NonFiniteError && error.index == :b
    end
    stack = ones(2, 2, 3, 2)
    stack[1, 1, 2, 2] = Inf
    @test thrown(() -> batched_svd_compact(to_device(stack))).index == (2, 2)
    error = thrown(() -> batched_svd_vals([good, to_device(fill(floatmax(), 2, 2))]))
    @test error isa NonFiniteError && error.index == 2
    @test occursin("block 2 overflows", sprint(showerror, error))
    error = thrown(() -> batched_eigh_vals([good, skew]))
    @test error isa NotHermitianError && error.index == 2
    @test_throws DimensionMismatch batched_eigh_full([to_device(ones(2, 3))])
    @test_throws ":auto, :host" batched_qr_compact([good]; driver=:gesvd)
    @test_throws "overlaps an input" batched_qr_compact!([good], ([good], [skew]))
    @test_throws "another output" batched_qr_compact!([good], ([skew], [skew]))
    @test_throws "size (2,)" batched_svd_vals!([good], [to_device(zeros(3))])
    @test_throws "Float64" batched_svd_vals!([good], [to_device(zeros(Float32, 2))])
    @test to_host(batched_svd_vals([good])[1]) ≈ [2, 1]
end

function test_faulty_blocks((; to_device, to_host)::Backend)
    stack = cat((k * [2.0 1; 1 2] for k in 1:6)...; dims=3)
    stack[1, 1, 2], stack[2, 2, 5] = NaN, Inf
    @test thrown(() -> batched_eigh_vals(to_device(stack))).indices == [2, 5]
    D = to_host(batched_eigh_vals(to_device(stack); on_error=:nan))
    @test D[:, [1, 3, 4, 6]] ≈ [1, 3] * [1 3 4 6] && all(isnan, D[:, [2, 5]])
    (; S, error) = batched_svd_trunc(to_device(stack); maxrank=3, on_error=:nan)
    @test length.(S) == [0, 0, 1, 1, 0, 1] && isnan(error)

    lower = to_device([5.0 0; 4 5])
    @test_throws "uplo" batched_eigh_vals(lower)
    @test to_host(batched_eigh_vals(lower; uplo=:L)) ≈ [1, 9]
    @test to_host(batched_eigh_full(lower; uplo=:U).D) ≈ [5, 5]

    sectors = map(to_device, [[0.5 0.25; 0.25 0.5], [2e-18 1e-17; -4e-18 0]])
    @test map(to_host, batched_eigh_trunc(sectors; maxrank=2).D) ≈ [[0.75, 0.25], Float64[]]
    @test thrown(() -> batched_eigh_trunc(sectors; groups=[:a, :b])).indices == [2]
end
