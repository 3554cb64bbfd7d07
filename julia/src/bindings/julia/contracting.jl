# A network on integer labels, as a map from flat vectors to one. operations/contract plans and runs
# it, and has the format of the tables.

using .Operations.Contract: CONTRACT, MOST_OPERANDS, RESULT_BLOCKS

"A tensor in a network: the index on each axis, and each block's codes and offset."
struct Indexed
    indices::Vector{Int}
    codes::Matrix{Int}
    offsets::Vector{Int}
    reach::Int
end

"With the blocks back to back. `sizes` has, for each index, that of each code."
function Indexed(indices::Vector{Int}, codes::Matrix{Int}, sizes::Vector{Vector{Int}})
    lengths = block_lengths(sizes[indices], codes)
    return Indexed(indices, codes, cumsum(lengths) .- lengths, sum(lengths))
end

"All about a contraction but its arrays. The result has these `codes`, or else all that it reaches."
Base.@kwdef struct Wiring
    sizes::Vector{Vector{Int}}
    operands::Vector{Indexed}
    output::Vector{Int}
    codes::Union{Matrix{Int},Nothing} = nothing
    path::Vector{Vector{Int}} = []
    constants::Vector{Int} = []
    nonzeros::Vector{Int} = []
end

# The core counts from 0, and a column-major block is one in C order with its axes reversed.
core_axes(indices::Vector{Int}) = reverse(indices) .- 1
core_codes(codes::Matrix{Int}) = codes[end:-1:1, :] .- 1

function core_options((; sizes, operands, output, codes, path, constants, nonzeros)::Wiring)
    counted(table) = Int[size(table, ndims(table)); vec(table)]
    joined(tables) = mapreduce(counted, append!, tables; init=Int[])
    return (; sizes=joined(sizes),
        subscripts=joined(map(core_axes, [[X.indices for X in operands]; [output]])),
        blocks=joined([X.offsets'; core_codes(X.codes)] for X in operands),
        path=joined(step .- 1 for step in path),
        result=codes === nothing ? Int[] : counted(core_codes(codes)),
        nonzeros, constants=constants .- 1)
end

reaches(wiring::Wiring) = [X.reach for X in wiring.operands]

function result_codes(wiring::Wiring)
    wiring.codes === nothing || return wiring.codes
    options = (; core_options(wiring)..., constants=nothing)
    widths = ask(RESULT_BLOCKS, "the contraction", reaches(wiring), options)
    return reshape(widths[3:end], length(wiring.output), widths[2])[end:-1:1, :] .+ 1
end

"Beyond so many entries, a constant's nonzeros are listed only if they are a minority, and few."
const SMALL_CONSTANT, MOST_NONZEROS = 4096, 2^20

"The core's table for the constant at this `position`, or none if it is dense."
function listed_nonzeros(position::Int, entries::Vector)
    nonzeros = count(!iszero, entries)
    length(entries) > SMALL_CONSTANT && nonzeros > min(length(entries) ÷ 2, MOST_NONZEROS) &&
        return Int[]
    words = [position - 1, nonzeros]
    for place in findall(!iszero, entries)
        push!(words, place - 1, reinterpret.(Int, reim(ComplexF64(entries[place])))...)
    end
    return words
end

"The plan for one element type and device. It serves any thread count."
struct ContractionPlan
    kept::KeptPlan
    constants::Dict{Int,Any}    # by position, in that element type
    flops::Float64
    workspace_bytes::Int
end

"A wiring with its plans. Those count towards the entry of `PLAN_CACHE` under the `cache_key`."
struct Contracting
    wiring::Wiring
    result::Indexed
    cache_key::Any
    plans::Dict{Tuple{DType,Platform,Int},ContractionPlan}
    adjoints::Dict{Int,Contracting}
    lock::ReentrantLock
end

Contracting(wiring::Wiring, cache_key) = Contracting(wiring,
    Indexed(wiring.output, result_codes(wiring), wiring.sizes), cache_key, Dict(), Dict(),
    ReentrantLock())

"Without the plans, which are counted when they are made."
held_bytes((; wiring, result)::Contracting) =
    4096 + sum(X -> sizeof(X.codes) + sizeof(X.offsets), [wiring.operands; result])

"About what a move or a product takes in a plan."
const RECORD_BYTES = 160

"The plan in type `T` on the device of `like`. It reads the constants among the `vectors`."
function kept_plan(contracting::Contracting, T::Type, like, device::Device, vectors::Vector)
    (; wiring, plans), key = contracting, (dtype_of(T), device.platform, device.ordinal)
    made, records = @lock contracting.lock begin
        known = get(plans, key, nothing)
        # A plan's memory does not survive serialization.
        known === nothing || known.kept.planned == C_NULL || return known
        fresh = using_device(() -> new_plan(wiring, T, like, device, vectors), device, (like,))
        plans[key] = first(fresh)
        fresh
    end
    grow!(PLAN_CACHE, contracting.cache_key, held_bytes(contracting) + RECORD_BYTES * records)
    return made
end

"The plan, and the number of its moves and products."
function new_plan(wiring::Wiring, T::Type, like, device::Device, vectors::Vector)
    @nospecialize T like
    constants = Dict{Int,Any}(i => operand_beside(like, T, vectors[i]) for i in wiring.constants)
    kept, lengths = KeptPlan(), reaches(wiring)
    return with_job(CONTRACT.description, Named("the contraction"), length(lengths), T, device,
        core_options(wiring)) do job
        describe_sizes!(job.inputs[1], tuple.(lengths, 1))
        foreach(((i, vector),) -> describe_blocks!(job.inputs[1], i - 1, vector, 1), constants)
        planned = GC.@preserve constants plan_into!(kept, CONTRACT, job)
        (; flops, workspace_bytes, rows) = GC.@preserve kept summarize_job(CONTRACT, job, planned)
        records = sum(row -> Int(row.blocks), rows; init=0)
        ContractionPlan(kept, constants, flops, workspace_bytes), records
    end::Tuple{ContractionPlan,Int}
end

"The `vector` as the core reads it. An empty one may come from any device."
operand_beside(like, ::Type{T}, vector::AbstractVector) where {T} =
    isempty(vector) ? new_array(like, T, (0,)) : readable(T, vector)

"The type in which these `vectors` are contracted, and one that lies on their device."
function type_and_place(vectors::Vector)
    leader = something(findfirst(!isempty, vectors), 1)
    device = device_of(vectors[leader])
    for (position, vector) in enumerate(vectors)
        isempty(vector) || device_of(vector) == device ||
            refuse("operand $position is on another device than operand $leader; move it there")
    end
    return mapreduce(working_type ∘ eltype, promote_type, vectors)::Type, vectors[leader]
end

"Fill the vector `out` from the `vectors` of all operands."
function contract!(out::AbstractVector, contracting::Contracting, vectors::Vector{Any}, threads)
    (T, like), keywords = type_and_place(vectors), (; threads=thread_count(threads))
    isempty(out) && return out
    device = device_of(like)::Device
    check_out((out,), false, T, device)
    # The plan trusts these lengths, and a caller may have resized a vector.
    for (position, (; reach)) in enumerate(contracting.wiring.operands)
        length(vectors[position]) >= reach || refuse("the data of operand $position has ",
            "$(length(vectors[position])) entries; its blocks need $reach")
    end
    (; kept, constants) = kept_plan(contracting, T, like, device, vectors)
    inputs = using_device(device, (like,)) do
        Any[get(() -> operand_beside(like, T, vector), constants, position)
            for (position, vector) in enumerate(vectors)]
    end
    run_tabled(nothing, CONTRACT, "result", ((length(inputs), inputs),), (1, (out,)), T, device,
        keywords, kept)
    return out
end

"The result in a new array, by default a vector."
function contracted(contracting::Contracting, vectors::Vector{Any}, threads,
    dims::Dims=(contracting.result.reach,))
    T, like = type_and_place(vectors)
    out = array_beside(like, T, dims)
    contract!(vec(out), contracting, vectors, threads)
    return out
end

"The same network, with the result in the place of this operand, and that left open."
function adjoint_network(contracting::Contracting, position::Int)
    (; sizes, operands, constants, nonzeros) = contracting.wiring
    (; indices, codes) = operands[position]
    return @lock contracting.lock get!(contracting.adjoints, position) do
        swapped = setindex!(copy(operands), contracting.result, position)
        Contracting(Wiring(; sizes, operands=swapped, output=indices, codes, constants, nonzeros),
            contracting.cache_key)
    end
end

"""
The gradient by each block of the operand at this `position`, back to back. Conjugating the
`cotangent` and the result spares conjugating all other operands.
"""
function operand_gradient(contracting::Contracting, vectors::Vector{Any}, position::Int,
    cotangent::AbstractVector, threads)
    swapped = setindex!(copy(vectors), conj(cotangent), position)
    return conj(contracted(adjoint_network(contracting, position), swapped, threads))
end
