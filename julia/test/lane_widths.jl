# The lanes of NEON, AVX2 and AVX-512, whichever this machine has. Each is compiled afresh, so it
# runs in a process that does not optimize.

using BatchedLinalg, Test

@testset "$bytes bytes" for bytes in setdiff((16, 32, 64), BatchedLinalg.REGISTER_BYTES)
    script = """
        include($(repr(joinpath(@__DIR__, "Suite.jl"))))
        using BatchedLinalg, .Suite
        test_accuracy(HOST_BACKEND; drivers=(:auto,), tuning=BatchedLinalg.Tuning{$bytes}())
        """
    command = `$(Base.julia_cmd()) -O0 --project=$(Base.active_project()) -e $script`
    @test success(pipeline(command; stdout, stderr))
end
