# Every public function has one result type for given argument types, and with given outputs a call
# on one thread leaves the heap alone.

using BatchedLinalg, LinearAlgebra, Test
using Main.Families

infers(f, arguments...) = isconcretetype(Base.promote_op(f, map(typeof, arguments)...))

function allocated(f::F, arguments::Vararg{Any,N}) where {F,N}
    f(arguments...; threads=1)
    return @allocated f(arguments...; threads=1)
end

const BLOCKS = [[2.0 1; 1 3], [4.0;;]]
const STACK, PACKED = ones(ComplexF32, 2, 2, 3), pack(BLOCKS)
const CONTAINERS =
    (BLOCKS, Dict(enumerate(BLOCKS)), STACK, PACKED, collect(pairs(BLOCKS)), BLOCKS[1])

# The functions share their code, so each takes one container in turn.
@testset "$f" for ((f, operation), blocks) in zip(FUNCTIONS, Iterators.cycle(CONTAINERS))
    @test infers(f, blocks)
    @test infers(getfield(BatchedLinalg, Symbol(f, :_pullback)), blocks)
    is_truncating(operation) && continue
    @test allocated(getfield(BatchedLinalg, Symbol(f, :!)), blocks, f(blocks; threads=1)) == 0
end

@testset "eig" begin
    @test infers(batched_eig_full_pullback, STACK) && infers(batched_eig_vals_pullback, BLOCKS)
    @test allocated(batched_eig_full!, BLOCKS, batched_eig_full(BLOCKS)) == 0
end

@testset "solve" begin
    @test infers(batched_solve, STACK, STACK) && infers(batched_solve_pullback, BLOCKS, BLOCKS)
    @test allocated(batched_solve!, BLOCKS, BLOCKS, zero.(BLOCKS)) == 0
end

@testset "keywords" begin
    @test infers(A -> batched_svd_trunc(A; maxrank=2, groups=[:a, :b], absorb=:left), BLOCKS)
    @test infers(A -> batched_eigh_trunc(A; maxrank=2, padded=true), BLOCKS)
    @test infers(S -> truncation_ranks(S; atol=0.1), [[1.0]])
    @test infers(shapes -> plan(batched_svd_vals, shapes, Float64), [(2, 2)])
end

@testset "products and copies" begin
    moves, tensor = Moves([2 2], [0], [1 2], [0], [2 1]), Dict((0, 0) => BLOCKS[1])
    @test infers(batched_matmul_pullback, BLOCKS, BLOCKS)
    @test infers(batched_copy_pullback, PACKED.data, moves)
    @test infers(batched_tensordot_pullback, tensor, tensor, ((1,), (2,)))
    @test infers(pack, BLOCKS) && infers(Packed, PACKED.data, PACKED.shapes)
    @test allocated(batched_matmul!, PACKED, PACKED, pack(BLOCKS)) == 0
    @test allocated(batched_copy!, PACKED.data, moves, zeros(4)) == 0
end

@testset "values may go into a Diagonal" begin
    U, S, Vh = zero.(BLOCKS), [Diagonal(zeros(2)), Diagonal(zeros(1))], zero.(BLOCKS)
    @test batched_svd_compact!(BLOCKS, (U, S, Vh)).S === S
    @test U .* S .* Vh ≈ BLOCKS
end
