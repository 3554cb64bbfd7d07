# Reads the subscripts and the path of a contraction.

"The index on each axis of the operands and of the output. Indices count from 1."
struct Subscripts
    operands::Vector{Vector{Int}}
    output::Vector{Int}
end

index_count(subscripts::Subscripts) = maximum(Iterators.flatten(subscripts.operands); init=0)

operand_names(count::Int) = ["operand $position" for position in 1:count]

"For a call with so many operands."
function Subscripts(text::AbstractString, count::Int)
    sides = split(replace(text, " " => ""), "->"; limit=2)
    length(sides) == 2 ||
        refuse("subscripts $(repr(text)) have no output; end them with \"->\" and its indices")
    operands, output = map(collect, split(sides[1], ',')), collect(sides[2])
    length(operands) == count || refuse("subscripts $(repr(text)) name $(length(operands)) ",
        "operands, but there are $count; pass one for each")
    count <= MOST_OPERANDS || refuse("there are $count operands; contract $MOST_OPERANDS at most")
    places = Dict{Char,Vector{String}}()
    for (name, letters) in zip([operand_names(count); "the output"], [operands; [output]]),
        (axis, letter) in enumerate(letters)

        isletter(letter) || refuse("axis $axis of $name has the subscript $(repr(letter)); name ",
            "each axis by a letter, without an ellipsis")
        letters === output && letter in output[1:axis-1] &&
            refuse("axis $axis of the output repeats the index $(repr(letter)); drop it")
        push!(get!(Vector{String}, places, letter), "axis $axis of $name")
    end
    distinct = unique(reduce(vcat, [operands; [output]]))
    for letter in distinct
        2 <= length(places[letter]) <= 2 + Base.count(==([letter]), operands) ||
            refuse("the index $(repr(letter)) stands on ", join(places[letter], ", "),
                "; each index stands twice, and beyond that only on a tensor of one axis")
    end
    indices(letters) = Vector{Int}(indexin(letters, distinct))
    return Subscripts(map(indices, operands), indices(output))
end

"Those of a tensordot, which contracts the `inner` axes of two tensors with these `ranks`."
function Subscripts(ranks::NTuple{2,Int}, inner::NTuple{2,Vector{Int}})
    left, right = collect(1:ranks[1]), zeros(Int, ranks[2])
    right[inner[2]] = inner[1]
    opened = ranks[1] .+ (1:ranks[2]-length(inner[2]))
    right[right.==0] = opened
    return Subscripts([left, right], [setdiff(left, inner[1]); opened])
end

"The steps, with positions from 1. None stand for a search."
function checked_path(optimize, count::Int)
    optimize in (nothing, true, false, :greedy, :optimal) && return Vector{Int}[]
    is_list(x) = x isa Union{Tuple,AbstractVector}
    is_list(optimize) && all(step -> is_list(step) && all(x -> x isa Integer, step), optimize) ||
        refuse("optimize must be nothing or a path such as [(1, 2), (1, 2)], not ", repr(optimize))
    left = count
    for (position, step) in enumerate(optimize)
        !isempty(step) && allunique(step) && step ⊆ 1:left || refuse("step $position of optimize ",
            "is $(repr(step)); name distinct ones of the $left tensors that are left, from 1")
        left -= length(step) - 1
    end
    left == 1 || refuse("$left tensors are left after the steps of optimize; add steps")
    return Vector{Int}[collect(step) for step in optimize]
end
