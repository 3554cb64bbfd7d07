using BatchedLinalg, Test
using Main.Families, Main.Suite

test_accuracy(HOST_BACKEND)

@testset "the kernels for large blocks, on small ones" begin
    test_accuracy(HOST_BACKEND; drivers=(:auto,), tuning=LARGE_BLOCKS)
end
