"Random networks of block-sparse tensors, and their contraction by the definition."
module Networks

using BatchedLinalg, LinearAlgebra, Random

export LEG, as_array, conserving, dense, random_tensor

Base.Experimental.@optlevel 0

"Of all blocks that these `legs` allow, about this `share`, in any order."
function random_blocks(rng, T::Type, legs; share=0.7)
    chosen = shuffle(rng, [pairs for pairs in Iterators.product(legs...) if rand(rng) < share])
    N = length(legs)
    return Pair{NTuple{N,Int},Array{T,N}}[
        map(first, pairs) => randn(rng, T, map(last, pairs)) for pairs in chosen]
end

const LEG = [1 => 2, 0 => 1, 2 => 3]

"With `LEG` on each axis."
random_tensor(rng, rank::Int; T=Float64, share=0.7) =
    BlockTensor(random_blocks(rng, T, fill(LEG, rank); share))

"With three such axes, and the blocks whose last label is the sum of the others."
conserving(rng, T::Type) = BlockTensor(filter(((key, _),) -> key[1] + key[2] == key[3],
    random_blocks(rng, T, fill(LEG, 3); share=1)))

as_array(tensor::BlockTensor) = to_dense(tensor, fill(LEG, length(block_legs(tensor))))

"The dense array of any dictionary of blocks, without the package's help."
function dense(blocks, legs)
    @nospecialize
    array = zeros(ComplexF64, (sum(last, leg) for leg in legs)...)
    for (key, block) in blocks
        ranges = map(enumerate(key)) do (axis, label)
            position = findfirst(pair -> first(pair) == label, legs[axis])
            sum(last, legs[axis][1:position-1]; init=0) .+ (1:size(block, axis))
        end
        view(array, ranges...) .= block
    end
    return array
end

"The sum over all values of all indices. `sides` has the number of those for each letter."
function naive_einsum(subscripts::String, arrays::Vector, sides::Dict{Char,Int})
    inputs, output = split(subscripts, "->")
    letters = unique(filter(isletter, inputs))
    counts = [sides[letter] for letter in letters]
    # For each term of the sum, the position in an array with these subscripts.
    function positions(named)
        found, stride = ones(Int, prod(counts)), 1
        for letter in named
            i = findfirst(==(letter), letters)
            found .+= stride .* ((0:prod(counts)-1) .÷ max(prod(counts[1:i-1]), 1) .% counts[i])
            stride *= counts[i]
        end
        return found
    end
    terms = mapreduce((named, X) -> vec(X)[positions(named)], .*, split(inputs, ','), arrays)
    result = zeros(ComplexF64, (sides[letter] for letter in output)...)
    foreach((position, term) -> result[position] += term, positions(output), terms)
    return result
end

"""
Subscripts with traces, outer products and third holders, each letter's leg with labels of size
zero too, and the operands' blocks, which have these `types`.
"""
function random_network(rng, types; most_axes=3)
    holders, output = [Char[] for _ in 1:rand(rng, 1:4)], Char[]
    letters = 'a':'a'+rand(rng, 0:4)
    for letter in letters, is_open in (rand(rng) < 0.4, false)
        roomy = filter(named -> length(named) < most_axes, holders)
        isempty(roomy) && push!(roomy, last(push!(holders, Char[])))
        push!(is_open && length(output) < most_axes ? output : rand(rng, roomy), letter)
    end
    rand(rng) < 0.4 && push!(holders, [rand(rng, letters)])
    foreach(named -> shuffle!(rng, named), [holders; [output]])
    legs = Dict(letter => [label => rand(rng, (0, 1, 1, 2, 2, 3)) for label in randperm(rng, 2)]
                for letter in letters)
    operands = Any[random_blocks(rng, rand(rng, types), [legs[letter] for letter in named])
                   for named in holders]
    subscripts = join(map(String, holders), ',') * "->" * String(output)
    return (; subscripts, operands, legs=[[legs[letter] for letter in named] for named in holders],
        output_legs=[legs[letter] for letter in output],
        sides=Dict{Char,Int}(letter => sum(last, leg) for (letter, leg) in legs))
end

"A slope by the pullback `f` of a factorization by axes, and the same by finite differences."
function slopes_by_axes(rng, f, rule::NamedTuple)
    T = conserving(rng, Float64)
    direction = randn(rng, length(T.data))
    run(step) = f(with_data(T, T.data + step * direction); axes=([1, 3], [2]), rule...)
    entries(X) = X isa BlockTensor ? X.data : X isa Number ? X : mapreduce(entries, vcat, X)
    result, pullback = run(0.0)
    squares(X) = abs2.(entries(X))
    cotangent = result isa BlockTensor ? squares(result) : map(squares, result)
    difference = entries(first(run(1e-6))) - entries(first(run(-1e-6)))
    return dot(pullback(cotangent).data, direction), dot(squares(result), difference) / 2e-6
end

"Check `count` random networks: plain, with constants, and the gradient by each operand."
function test_networks(check, seed::Int, count::Int, types; keywords...)
    rng = Xoshiro(seed)
    for _ in 1:count
        (; subscripts, operands, legs, output_legs, sides) = random_network(rng, types; keywords...)
        as_dense(result) = result isa BlockTensor ? dense(result, output_legs) : result
        is_near(a, b) = isapprox(a, b; rtol=1e-4, atol=1e-4)
        arrays = Any[dense(X, leg) for (X, leg) in zip(operands, legs)]
        expected = naive_einsum(subscripts, arrays, sides)
        tensors = Any[BlockTensor(X) for X in operands]
        result, pullback = batched_einsum_pullback(subscripts, tensors...)
        check(is_near(as_dense(result), expected), subscripts)
        constants = findall(_ -> rand(rng, Bool), operands)
        free = setdiff(eachindex(operands), constants)
        H = Contraction(subscripts, tensors...; constants)
        again, constant_pullback = batched_einsum_pullback(H, tensors[free]...)
        check(is_near(as_dense(again), expected), subscripts)
        # The map is linear in each operand, so a difference of any size is exact.
        for (positions, gradients) in ((keys(operands), pullback(result)),
                (free, constant_pullback(result))), (i, gradient) in zip(positions, gradients)

            direction = with_data(tensors[i], randn!(rng, similar(tensors[i].data)))
            moved = setindex!(copy(arrays), dense(direction, legs[i]), i)
            slope = real(dot(expected, naive_einsum(subscripts, moved, sides)))
            found = real(dot(gradient.data, direction.data))
            check(isapprox(found, slope; rtol=1e-3, atol=1e-3), subscripts)
        end
    end
end

end
