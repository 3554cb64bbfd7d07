# The cut of whole factors, against the truncation that is made in one call.

function test_cuts((; to_device, to_host)::Backend)
    on_host(result) = [map(to_host, list) for list in containers(result)]
    shapes = [(4, 3), (2, 5), (0, 2), (3, 3), (6, 6)]
    @testset "$f" for (f, operation) in filter(is_truncating ∘ last, FUNCTIONS)
        blocks = sample_blocks(operation, ComplexF64, shapes)
        fill!(blocks[4], NaN)
        given = map(to_device, blocks)
        factors = BatchedLinalg.factorize(operation.whole, given; on_error=:nan)
        scaling = is_svd(operation) ? (normalize=true, absorb=:both) : (;)
        for padded in (false, true)
            rule = (; maxrank=4, groups=[1, 1, 1, 2, 1], padded, on_error=:nan, scaling...)
            cut = BatchedLinalg.factorize(operation.cut, factors...; rule...)
            plain = f(given; rule...)
            @test on_host(cut) == on_host(plain)
            @test cut.error[1] == plain.error[1] > 0 && isnan(cut.error[2])
        end
    end

    D, V = view(to_device([4.0, 9, 2, 9]), 1:2:3), transpose(to_device([1.0 2; 3 4]))
    cut(; rule...) = BatchedLinalg.factorize(BatchedLinalg.EIGH_TRUNC.cut, [D], [V]; rule...)
    decided(width) = cut(; block_maxrank=2, padded=true, divisor=8, width)
    @test on_host(decided(3)) == [[[0.5, 0.25, 0]], [[1 3 0; 2 4 0]]]
    @test_throws "than its width" decided(1)
end
