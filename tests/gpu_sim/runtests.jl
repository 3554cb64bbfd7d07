# Julia's accuracy and interface suites, through the extensions, on the simulated devices.

using Test

push!(LOAD_PATH, joinpath(@__DIR__, "stand_ins", "julia"))
ENV["BATCHED_LINALG_KERNEL_CACHE"] = ""
using BatchedLinalg
import AMDGPU, CUDA
import SimulatedArrays as Sim

include("../../julia/test/Suite.jl")
using .Suite

function test_extension(upload, package::Module, second_device)
    host = ComplexF64[1 2im 0 1; 3 4 1im 0; 0 1 5 2; 1im 0 2 7]
    expected(A) = batched_svd_vals(Matrix{ComplexF64}(A))
    matches(A, like) = Array(batched_svd_vals(A; driver=:gesvd)) ≈ expected(like)

    @testset "wrappers" for wrap in (transpose, adjoint, A -> view(A, 4:-1:2, 1:2:3))
        @test matches(wrap(upload(host)), wrap(host))
    end
    @testset "an upload that is pending on another task's stream" begin
        @test matches(fetch(@async upload(host)), host)
    end
    @testset "a device that is not the current one" begin
        A = package.device!(() -> upload(host), second_device)
        @test matches(A, host) && matches(A', host')
        @test package.device(batched_svd_vals(A)) == second_device
        @test_throws "another device" batched_svd_vals([upload(host), A])
    end
    @testset "one launch and one wait" begin
        blocks = [upload(host[1:m, 1:n]) for m in 1:4 for n in 1:4]
        batched_svd_compact(blocks; driver=:jacobi)
        before = Sim.counters()
        batched_svd_compact(blocks; driver=:jacobi)
        @test all(name -> Sim.counters()[name] == before[name] + 1, ("launches", "waits"))
    end
    @testset "no wait, and where each block goes" begin
        blocks = [upload(host), upload(fill(NaN * im, 2, 2))]
        batched_svd_compact(blocks; on_error=:nan)
        before = Sim.counters()["waits"]
        (; S) = batched_svd_compact(blocks; on_error=:nan)
        @test Sim.counters()["waits"] == before
        @test Array(S[1]) ≈ expected(host) && all(isnan, Array(S[2]))
        shapes = [fill((4, 4), 99); (150, 150)]
        @test plan(batched_svd_compact, shapes, Float64; device=blocks[1]).placement ==
            [fill(:jacobi, 99); :host]
    end
    @testset "a graph frees its workspace, and so runs twice" begin
        A, wide, twice = upload(host), upload(ones(2, 2048)), upload(zeros(2, 2))
        values = batched_svd_vals(A; on_error=:nan)
        function work()
            batched_svd_vals!(A, values; on_error=:nan)
            batched_matmul!([wide], [wide], [twice]; transb=:T, accumulate=true)
        end
        work()
        launch = Sim.capturing(work, A)
        copyto!(A, 2host)
        foreach(_ -> launch(), 1:2)
        @test Array(values) ≈ 2expected(host) && Array(twice) == fill(3 * 2048, 2, 2)
    end
    @testset "an operation without GPU code goes to the host" begin
        operation = only(filter(BatchedLinalg.OPERATIONS) do operation
            operation.description.name === :svd_compact_pullback
        end)
        factors = batched_svd_compact([host, host[1:3, 1:2], host[1:0, :]])
        inputs = (factors..., map(list -> reverse.(list), factors)...)
        strided(X) = X isa Matrix ? transpose(upload(permutedims(X))) : upload(X)
        on_device = map(list -> map(strided, list), inputs)
        gradients = BatchedLinalg.factorize(operation, on_device...)
        @test map(Array, gradients) == BatchedLinalg.factorize(operation, inputs...)
        @test_throws "compute on the host" Sim.capturing(gradients[1]) do
            BatchedLinalg.factorize(operation, on_device...; out=gradients)
        end
    end
    @testset "eig on the host, $T" for T in (Float32, ComplexF64)
        blocks = [randn(T, n, n) for n in (3, 0, 9, 1, 2)]
        blocks[end][1] = NaN
        on_device = [transpose(upload(permutedims(X))) for X in blocks]
        result = batched_eig_full(on_device; on_error=:nan)
        @test isequal(map(list -> Array.(list), result), batched_eig_full(blocks; on_error=:nan))
        @test thrown(() -> batched_eig_vals(on_device)).indices == [5]
        D, pullback = batched_eig_vals_pullback(upload(blocks[1]))
        @test Array(pullback(upload(ones(T, 3)))) ≈ [1 0 0; 0 1 0; 0 0 1]
        @test plan(batched_eig_vals, size.(blocks[1:2]), T; device=D).placement == [:host, :empty]
    end
    @testset "solve on the host, $T" for T in (Float64, ComplexF32)
        A = [randn(T, 3, 3), zeros(T, 0, 0), randn(T, 9, 9), randn(T, 2, 2), zeros(T, 2, 2)]
        B = [randn(T, size(X, 1), c) for (X, c) in zip(A, (2, 1, 5, 0, 1))]
        on_device = (map(upload, A), [transpose(upload(permutedims(X))) for X in B])
        X, pullback = batched_solve_pullback(on_device...; on_error=:nan)
        solutions, on_host = batched_solve_pullback(A, B; on_error=:nan)
        @test isequal(Array.(X), solutions)
        @test isequal(map(list -> Array.(list), pullback(X)), on_host(solutions))
        @test_throws SingularError batched_solve(on_device...)
        @test_throws "different devices" batched_solve(A, on_device[2])
    end
    @test isempty(Sim.violations())

    A = upload(host)
    @testset "$setting" for (setting, error) in (("memory_limit", OutOfMemoryError),
        ("illegal_address", DeviceError), ("wrong_stream", NonFiniteError))
        pending = upload(host)
        Sim.configure(setting, 1)
        @test_throws error batched_svd_compact(setting == "wrong_stream" ? pending : A)
        Sim.reset()
        @test matches(A, host)
    end
    @testset "a driver that fails its self-check" begin
        Sim.inject("wrong_vectors", "gesvd")
        B = package.device!(() -> upload(real(host)), second_device)
        @test @test_logs (:warn, r"gesvd .* self-check") matches(B, real(host))
        Sim.reset()
    end
end

@testset verbose = true "$platform" for (platform, upload, package, second_device) in (
    (:cuda, CUDA.CuArray, CUDA, CUDA.CuDevice(1)),
    (:rocm, AMDGPU.ROCArray, AMDGPU, AMDGPU.HIPDevice(1)))

    backend = Backend(; to_device=upload, platform, scale=0.05)
    @test_logs test_accuracy(backend)
    test_interface(backend)
    Suite.test_products(backend)
    Suite.test_tensors(backend)
    @testset "the SVD of a product, $T" for T in (Float64, ComplexF32)
        Suite.test_product_svd(backend, T)
    end
    test_extension(upload, package, second_device)
end
