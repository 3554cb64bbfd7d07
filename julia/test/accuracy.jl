using BatchedLinalg, Test
using Main.Suite

test_accuracy(HOST_BACKEND)

@testset "the kernels for large blocks, on small ones" begin
    tuning = BatchedLinalg.HostTuning(lanes_side=0, panel_bytes=0, panel_qr_bytes=0,
        thin_panel_bytes=0)
    test_accuracy(HOST_BACKEND; drivers=(:auto,), tuning)
end
