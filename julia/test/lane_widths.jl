# The registers of NEON, AVX2 and AVX-512, whichever this machine has. Each width is compiled afresh.

using BatchedLinalg, Test
using Main.Suite

@testset "$bytes bytes" for bytes in setdiff((16, 32, 64), BatchedLinalg.REGISTER_BYTES)
    test_accuracy(HOST_BACKEND; drivers=(:auto,), tuning=BatchedLinalg.Tuning{bytes}())
end
