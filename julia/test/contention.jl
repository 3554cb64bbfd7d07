# Short sweeps give up their workers only after several stalls. A sleep stands for a lost core.

using BatchedLinalg, Test
using BatchedLinalg.CpuRuntime: FREE_STALLS, MOST_STALL, PAID_OFF_AT, REPAYMENT, debt, noting_stalls

stall() = noting_stalls(() -> Libc.systemsleep(2e-9MOST_STALL))

@testset "stalls run up a bounded debt, which time pays off" begin
    PAID_OFF_AT[], start = 0, time_ns() % Int
    stall()
    @test MOST_STALL <= debt(start) && debt(time_ns() % Int) <= FREE_STALLS
    foreach(_ -> stall(), 1:10)
    now = time_ns() % Int
    @test debt(now) <= FREE_STALLS + MOST_STALL
    @test debt(now + REPAYMENT * (FREE_STALLS + MOST_STALL)) == 0
end

@testset "a sweep that goes alone gives the same bits" begin
    blocks = [sin.(reshape(1:n^2, n, n) .^ 2) for n in (40, 200, 60)]
    PAID_OFF_AT[] = 0
    together = batched_svd_compact(blocks; threads=2)
    PAID_OFF_AT[] = typemax(Int)
    @test batched_svd_compact(blocks; threads=2) == together
    PAID_OFF_AT[] = 0
end
