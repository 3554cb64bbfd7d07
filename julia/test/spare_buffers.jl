# The buffers that a step of PEPSKit's CTMRG lends to its temporaries.

using BatchedLinalg, Test
using BatchedLinalg: borrow, give_back, new_result, with_loans, with_spare_buffers

@testset "a buffer serves again once it is given back, on any task" begin
    with_spare_buffers() do
        first, second = borrow(Float32, 100), borrow(Float32, 100)
        @test first.buffer !== second.buffer
        give_back(first)
        shorter = fetch(Threads.@spawn borrow(Float32, 60))
        @test shorter.buffer === first.buffer && length(shorter) == 60
        @test borrow(Float32, 60).buffer !== first.buffer
    end
end

@testset "results are borrowed only on request, and fit closely" begin
    with_spare_buffers() do
        spare = borrow(ComplexF32, 100)
        give_back(spare)
        @test !new_result(ComplexF32, 100).is_borrowed
        (short, long), loans = with_loans(() -> map(n -> new_result(ComplexF32, n), (50, 95)))
        @test short.buffer !== spare.buffer && long.buffer === spare.buffer
        @test length(loans) == 2 && loans[2] === long
    end
end

@testset "buffers last until the next step, or the next collection" begin
    lent() = with_spare_buffers() do
        vector = borrow(Float64, 1000)
        give_back(vector)
        return WeakRef(vector.buffer)
    end
    # In a function of its own, so that no reference stays behind here.
    @noinline are_one(a::WeakRef, b::WeakRef) = a.value !== nothing && a.value === b.value
    GC.enable(false)
    buffer, again = lent(), lent()
    @test are_one(buffer, again)
    GC.enable(true)
    GC.gc()
    @test buffer.value === nothing
end
