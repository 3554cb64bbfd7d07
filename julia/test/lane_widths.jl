# The registers of NEON, AVX2 and AVX-512, whichever this machine has. Each is compiled afresh.

using BatchedLinalg, Test
using Main.Families, Main.Suite

@testset "$bytes bytes" for bytes in setdiff((16, 32, 64), BatchedLinalg.Kernels.REGISTER_BYTES)
    test_accuracy(HOST_BACKEND; drivers=(:auto,), tuning=Tuning{bytes}())
end
