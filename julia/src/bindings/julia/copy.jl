using .Operations.Copy: COPY

export Moves, batched_copy, batched_copy!, batched_copy_pullback, pack

"""
    Moves(shapes, source_offsets, source_strides, target_offsets, target_strides; scale=nothing)

A table for [`batched_copy`](@ref), with a row per move. Each copies a strided piece of one vector
into another, times `scale`. `shapes` and the strides are n×r matrices, in entries, and an offset is
the number of entries before a piece. It is checked and planned once, for any number of calls.
"""
struct Moves{S}
    table::Matrix{Int}      # a column per move
    factors::Scales{S}
    reach::NTuple{2,Int}    # in the source, and in the target
    plans::Dict{NTuple{4,Int},KeptPlan}
    lock::ReentrantLock
end

Moves(table::Matrix{Int}, factors::Scales, reach::NTuple{2,Int}) =
    Moves(table, factors, reach, Dict{NTuple{4,Int},KeptPlan}(), ReentrantLock())

move_rank(table::Matrix) = (size(table, 1) - 2) ÷ 3

function Moves(shapes::AbstractMatrix{<:Integer}, source_offsets::AbstractVector{<:Integer},
    source_strides::AbstractMatrix{<:Integer}, target_offsets::AbstractVector{<:Integer},
    target_strides::AbstractMatrix{<:Integer}; scale=nothing)
    size(shapes) == size(source_strides) == size(target_strides) &&
        size(shapes, 1) == length(source_offsets) == length(target_offsets) ||
        refuse("shapes and strides must be n×r, and the offsets have n entries")
    table = Matrix{Int}([source_offsets target_offsets shapes source_strides target_strides]')
    factors = deepcopy(checked_scales(scale, size(table, 2)))
    keywords = (; moves=table, rank=move_rank(table))
    reach = with_job(COPY.description, Rows("move"), 1, Float64, HOST_DEVICE, keywords) do job
        views(job.inputs[1])[1] = View(C_NULL, typemax(Int), 1, 0, 0)
        (; widths) = summarize_job(COPY, job, plan_job(COPY, job))
        (widths[1], widths[2])
    end
    return Moves(table, factors, reach)
end

Base.length(moves::Moves) = size(moves.table, 2)

"The table, a few plans of it, and the records around them."
held_bytes(moves::Moves) = 4sizeof(moves.table) + 2048

"The moves times `factor`. Plans do not depend on the scale, so the two share them."
function rescaled((; table, factors, reach, plans, lock)::Moves, factor::Number)
    return Moves(table, Scales(something(factors.scale, true) * factor), reach, plans, lock)
end

"The moves the other way, with the conjugate factors if it `conjugates`."
function reversed((; table, factors, reach)::Moves, conjugates::Bool)
    axes, (; scale) = 1:move_rank(table), factors
    rows = [2; 1; 2 .+ axes; 2 + 2length(axes) .+ axes; 2 + length(axes) .+ axes]
    return Moves(table[rows, :], Scales(conjugates && scale !== nothing ? conj(scale) : scale),
        reverse(reach))
end

"The plans of a table, for differing types, sizes and keywords, go with it. So many stay at most."
const PLANS_PER_TABLE = 8

"In place of a table that is planned already."
const NO_MOVES = zeros(Int, 0, 0)

"""
    batched_copy(source, moves; size=nothing, out=nothing, accumulate=false, conj=false,
                 threads=nothing)

The vector that is the sum of the [`Moves`](@ref) from `source`: zero where none lands, and added up
where they overlap. `size` defaults to the least that holds them all. `accumulate` adds to `out`.
"""
function batched_copy(source::AbstractVector, moves::Moves; size=nothing, out=nothing,
    accumulate=false, conj=false, threads=nothing)
    T = scaled_type(common_type(Stacked(()), (source,), 1), moves.factors)
    device = device_of(source)
    check_out(out === nothing ? nothing : (out,), accumulate, T, device)
    wanted = something(size, out === nothing ? moves.reach[2] : length(out))
    wanted isa Integer && wanted >= 0 && (out === nothing || Base.size(out) == (wanted,)) ||
        refuse("size must be the target's length, not $(repr(wanted))")
    options = (; size=Int(wanted), accumulate, conj, threads=thread_count(threads))
    return run_moves(T, only(all_readable(T, (source,), device)), moves, out, device, options)
end

function run_moves(::Type{T}, source, moves::Moves, out, device::Device, options) where {T}
    function run(table, kept)
        keywords = (; moves=table, rank=move_rank(moves.table), scale=moves.factors, options...)
        _, targets = run_tabled(_ -> (1, (new_array(source, T, (options.size,)),)), COPY, "move",
            ((1, (source,)),), out === nothing ? nothing : (1, (out,)), T, device, keywords, kept)
        return only(targets)
    end
    key = (Int(dtype_of(T)), options.size, options.threads, Int(device.platform))
    kept = @lock moves.lock get(moves.plans, key, nothing)
    # A source that is too short is planned anew, which names the move.
    kept === nothing || length(source) < moves.reach[1] || return run(NO_MOVES, kept)
    fresh = KeptPlan()
    target = run(moves.table, fresh)
    @lock moves.lock begin
        length(moves.plans) < PLANS_PER_TABLE ||
            delete!(moves.plans, argmin(known -> moves.plans[known].last_use, keys(moves.plans)))
        moves.plans[key] = fresh
    end
    return target
end

function plan(::typeof(batched_copy), moves::Moves, T::Type; device=:cpu, size=moves.reach[2],
    threads=nothing)
    return plan_tabled(_ -> (size,), COPY, "move", [[(moves.reach[1], 1)]],
        scaled_type(T, moves.factors), device,
        (; moves=moves.table, rank=move_rank(moves.table), size, threads))
end

"`batched_copy!(source, moves, out; keywords...)` is [`batched_copy`](@ref) into `out`."
batched_copy!(source, moves, out; keywords...) = batched_copy(source, moves; out, keywords...)

"[`batched_copy`](@ref), and the function from the target's cotangent to that of `source`."
function batched_copy_pullback(source, moves::Moves; size=nothing, conj=false, threads=nothing)
    pullback(g) = like_input(source,
        batched_copy(g, reversed(moves, !conj); size=length(source), conj, threads))
    return batched_copy(source, moves; size, conj, threads), pullback
end

"A real input has a real gradient."
like_input(input::AbstractArray, gradient) =
    eltype(input) <: Real && eltype(gradient) <: Complex ? real(gradient) : gradient

as_rows(tuples::Vector{Dims{N}}) where {N} = [row[axis] for row in tuples, axis in 1:N]

"The moves from each block of `A`, with its axes in this `order`, to that block of `B`."
function block_moves(A::Packed{T,N}, B::Packed, order=1:N) where {T,N}
    strides_of(X::Packed) = as_rows(Dims{N}[dense_strides(size, X.order) for size in X.shapes])
    return Moves(as_rows(A.shapes)[:, order], A.offsets, strides_of(A)[:, order], B.offsets,
        strides_of(B))
end

"""
    pack(blocks; order=:F)

A copy of the `blocks`, which have one number of axes, as a [`Packed`](@ref).
"""
function pack(blocks; order=:F)
    items = narrowed(vec(collect(blocks)))
    layout = (:F, :C)[choice(:order, order, (:F, :C))+1]
    N = isconcretetype(eltype(items)) && eltype(items) <: AbstractArray ? ndims(eltype(items)) :
        isempty(items) ? 2 : ndims(items[1])
    T = common_type(Listed(), items, N)
    return packed_copy(T, all_readable(T, items, common_device(Listed(), items)), Val(N), layout)
end

function packed_copy(::Type{T}, arrays, ::Val{N}, order::Symbol) where {T,N}
    packed = new_packed(first_array(arrays), T, Dims{N}[size(A) for A in arrays], order)
    for (A, offset) in zip(arrays, packed.offsets)
        laid = order === :F ? A : permutedims(A, N:-1:1)
        copyto!(packed.data, offset + 1, laid isa DenseArray ? laid : copy(laid), 1, length(A))
    end
    return packed
end
