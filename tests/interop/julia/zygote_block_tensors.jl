# Gradients of block tensors and of truncated products through the real Zygote.

using BatchedLinalg, LinearAlgebra, Random, Test, Zygote

@testset "block tensors and products" begin
    rng, leg = Xoshiro(1), [0 => 2, 1 => 3]
    tensor(X) = BlockTensor(X, (leg, leg))
    square(x) = sum(abs2, x)
    start = randn(rng, 5, 5)
    T = tensor(start)
    H = Contraction("ab,bc->ac", T, T; constants=[1])
    function arithmetic(A)
        return norm(2A - conj(A) / 3 + batched_einsum("ab,bc->ac", A, A; threads=1))
    end
    function lookups(A)
        return square(A[0, 1]) + norm(A) + square(conj(A)[(0, 1)]) +
            square(get(A, (0, 0), nothing)) + square(get(() -> 0, A, (1, 0)))
    end
    function looped(A)
        total = 0.0
        for (_, block) in A
            total += square(block)
        end
        return total
    end
    restored((U, S, Vh, error)) =
        error + square(S.data) + sum(to_dense(batched_einsum("ax,x,xb->ab", U, S, Vh)))
    function from_dict(X)
        blocks = Dict((0, 0) => X)
        return norm(BlockTensor(blocks)) + norm(batched_einsum("ab,bc->ac", blocks, blocks)) +
            square(blocks[(0, 0)])
    end
    function product_of_dicts(X)
        blocks = Dict(:a => X, :b => 2X)
        (; U, S) = batched_product_svd_trunc([blocks, blocks, Dict(:a => X)]; maxrank=2)
        return sum(U[:a]) + sum(S[:a]) + square(blocks[:b])
    end
    losses = [
        "a trace" => X -> batched_einsum("ab,ba->", tensor(X), tensor(X))[],
        "arithmetic" => arithmetic ∘ tensor,
        "a Contraction" => X -> square(to_dense(H(H(tensor(X))))) + square(H(tensor(X)).data),
        "one made inside" => X -> norm(Contraction("ab,bc->ac", T, T; constants=[1])(tensor(X))),
        "lookups" => lookups ∘ tensor,
        "a loop" => looped ∘ tensor,
        "values" => X -> sum(square, values(tensor(X))),
        "a generator" => X -> sum(square(block) for (_, block) in tensor(X)),
        "keys" => (A -> sum(square(A[key]) for key in keys(A))) ∘ tensor,
        "svd" => X -> restored(batched_svd_trunc(tensor(X); axes=([2], [1]), maxrank=2)),
        "eigh" => X -> sum(batched_eigh_vals(tensor(X + X')).data .^ 3),
        "a Dict" => from_dict,
        "tensordot" => X -> norm(batched_tensordot(tensor(X), tensor(X), 1)),
        "flat data" => X -> norm(with_data(T, vec(X))) +
            norm(BlockTensor(vec(X), [0 0; 1 1], [2 2; 3 3]; offsets=[0, 2])),
        "a product of tensors" => X -> restored(
            batched_product_svd_trunc((tensor(X), T, tensor(X)); trans=(:N, :N, :T), maxrank=2)),
        "a product of matrices" => X -> sum(batched_product_svd_trunc([X, X]; maxrank=2).U),
        "a product of Dicts" => product_of_dicts]
    @testset "$name" for (name, loss) in losses
        direction = randn(rng, 5, 5)
        slope = (loss(start + 1e-6direction) - loss(start - 1e-6direction)) / 2e-6
        @test dot(only(gradient(loss, start)), direction) ≈ slope rtol = 1e-6
    end
end
