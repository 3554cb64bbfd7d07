using .Operations.Copy: COPY

export Moves, batched_copy, batched_copy!, batched_copy_pullback, pack

"""
    Moves(shapes, source_offsets, source_strides, target_offsets, target_strides; scale=nothing)

A table for [`batched_copy`](@ref), with a row per move. Each copies a strided piece of one vector
into another, times `scale`. `shapes` and the strides are n×r matrices, in entries, and an offset is
the number of entries before a piece. It is checked and planned once, for any number of calls.
"""
struct Moves
    table::Matrix{Int}      # a column per move
    scale::Any
    reach::NTuple{2,Int}    # in the source, and in the target
    plans::Dict{Tuple,KeptPlan}
    lock::ReentrantLock
end

move_rank(table::Matrix) = (size(table, 1) - 2) ÷ 3

function Moves(shapes::AbstractMatrix{<:Integer}, source_offsets::AbstractVector{<:Integer},
    source_strides::AbstractMatrix{<:Integer}, target_offsets::AbstractVector{<:Integer},
    target_strides::AbstractMatrix{<:Integer}; scale=nothing)
    size(shapes) == size(source_strides) == size(target_strides) &&
        size(shapes, 1) == length(source_offsets) == length(target_offsets) ||
        refuse("shapes and strides must be n×r, and the offsets have n entries")
    table = Matrix{Int}([source_offsets target_offsets shapes source_strides target_strides]')
    scale_words(scale, size(table, 2), Float64)
    keywords = Keywords(COPY.description, Listed(), 1,
        Dict{Symbol,Any}(:moves => table, :rank => move_rank(table)))
    reach = with_job(COPY.description, Rows("move"), 1, Float64, HOST_DEVICE, keywords) do job
        views(job.inputs[1])[1] = View(C_NULL, typemax(Int), 1, 0, 0)
        Tuple(summarize_job(COPY, job, plan_job(COPY, job)).widths)
    end
    return Moves(table, deepcopy(scale), reach, Dict(), ReentrantLock())
end

Base.length(moves::Moves) = size(moves.table, 2)

"The moves the other way, with the conjugate factors if it `conjugates`."
function reversed((; table, scale, reach)::Moves, conjugates::Bool)
    axes = 1:move_rank(table)
    rows = [2; 1; 2 .+ axes; 2 + 2length(axes) .+ axes; 2 + length(axes) .+ axes]
    return Moves(table[rows, :], conjugates && scale !== nothing ? conj(scale) : scale,
        reverse(reach), Dict(), ReentrantLock())
end

"So many plans at most stay with a table, for differing types, sizes and keywords."
const PLANS_PER_TABLE = 8

"""
    batched_copy(source, moves; size=nothing, out=nothing, accumulate=false, conj=false,
                 threads=nothing)

The vector that is the sum of the [`Moves`](@ref) from `source`: zero where none lands, and added up
where they overlap. `size` defaults to the least that holds them all. `accumulate` adds to `out`.
"""
function batched_copy(source::AbstractVector, moves::Moves; size=nothing, out=nothing,
    accumulate=false, conj=false, threads=nothing)
    S, device, _ = prepare(Stacked(()), [source], 1)
    scale, T = scale_words(moves.scale, length(moves), S)
    check_out(out === nothing ? nothing : [out], accumulate, T, device)
    size = something(size, out === nothing ? moves.reach[2] : length(out))
    size isa Integer && size >= 0 && (out === nothing || Base.size(out) == (size,)) ||
        refuse("size must be the target's length, not $(repr(size))")
    given = Dict{Symbol,Any}(pairs((; moves=moves.table, rank=move_rank(moves.table), size, scale,
        accumulate, conj, threads)))
    input = using_device(() -> readable(T, source), device, [source])
    run(kept) = run_tabled(_ -> (1, [new_array(source, T, (Int(size),))]), COPY, "move",
        [(1, [input])], out === nothing ? nothing : (1, [out]), T, device, given; kept)[2][1]
    # A source that is too short goes the way that names the move.
    length(source) >= moves.reach[1] || return run(nothing)
    key = (T, size, threads, device.platform)
    kept = @lock moves.lock get(moves.plans, key, nothing)
    kept === nothing || return (delete!(given, :moves); run(kept)) # planned already
    fresh = KeptPlan()
    target = run(fresh)
    @lock moves.lock begin
        length(moves.plans) < PLANS_PER_TABLE || empty!(moves.plans)
        moves.plans[key] = fresh
    end
    return target
end

function plan(::typeof(batched_copy), moves::Moves, T::Type; device=:cpu, size=moves.reach[2],
    threads=nothing)
    given = Dict{Symbol,Any}(pairs((; moves=moves.table, rank=move_rank(moves.table), size, threads)))
    T = scale_words(moves.scale, length(moves), T)[2]
    return plan_tabled(_ -> (size,), COPY, "move", [[(moves.reach[1], 1)]], T, device, given)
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

as_rows(tuples::Vector{Dims{N}}) where {N} = [own[axis] for own in tuples, axis in 1:N]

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
    items = vec(collect(blocks))
    choice(:order, order, (:F, :C))
    T, _, arrays = prepare(Listed(), items, isempty(items) ? 2 : ndims(items[1]))
    isempty(items) && return Packed(T[], Dims{2}[]; order)
    packed = new_packed(arrays[1], T, [size(A) for A in arrays], order)
    for (A, offset) in zip(arrays, packed.offsets)
        laid = order === :F ? A : permutedims(A, ndims(A):-1:1)
        copyto!(packed.data, offset + 1, laid isa DenseArray ? laid : copy(laid), 1, length(A))
    end
    return packed
end
