# A short run of what fuzz.jl runs at length.

using Random, Test
using Main.Families, Main.Suite

include("HostileMatrices.jl")
include("HostileCuts.jl")
include("HostileGradients.jl")
include("HostileProducts.jl")
include("HostileSpectra.jl")

@testset "$f $T on $route" for (f, operation) in FUNCTIONS, T in TYPES,
    (route, keywords) in HostileMatrices.cpu_routes(operation)

    _, failed = HostileMatrices.try_batch(Xoshiro(1), operation, T, 400; keywords...)
    @test failed == []
end

@testset "the gradient of $f $T on $route" for (f, operation) in FUNCTIONS,
    T in (Float32, ComplexF64), (route, keywords) in HostileMatrices.cpu_routes(operation)

    has_vectors(operation) || continue
    @test HostileGradients.try_gradients(Xoshiro(1), operation, T, 60; keywords...)[2] == []
end

@testset "joint cuts of $f $T" for (f, operation) in FUNCTIONS, T in TYPES
    is_truncating(operation) && @test HostileCuts.try_cuts(Xoshiro(1), operation, T, 150)[2] == []
end

@testset "sliced spectra" begin
    failed, sliced = HostileSpectra.try_spectra(Xoshiro(1), 600)
    @test failed == [] && sliced > 300
end

@testset "products of $T" for T in TYPES
    @test HostileProducts.try_products(Xoshiro(1), T, 100)[2] == []
end
