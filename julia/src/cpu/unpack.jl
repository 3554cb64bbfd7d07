# From a solver's tiles to the caller's arrays: order, gauge, scale and crop.

"Set `places[j]` to the position of value j in its block's output. Padding goes last."
function rank_values!(places::Span{V}, keys::Span{V}, values::Span{V}, job::Job, members) where {V}
    operation = job.options.operation
    count = per_member(block -> oriented_input(job, block).cols, V, members)
    descending = operation == EIGH_TRUNC || is_svd(operation)
    for j in eachindex(values)
        keys[j] = select(at_most(V(j), count), descending ? -abs(values[j]) : values[j], V(Inf))
    end
    for j in eachindex(values)
        key, place = keys[j], one(V)
        @plain for i in 1:j-1
            place += select(at_most(keys[i], key), one(V), zero(V))
        end
        @plain for i in j+1:length(keys)
            place += select(below(keys[i], key), one(V), zero(V))
        end
        places[j] = place
    end
end

"The row and the phase of the first entry of column `j` within √ε of the largest magnitude."
@inline function gauge_entry(X::Tile{V}, j::Int) where {V}
    R = real(V)
    largest = zero(R)
    @plain for i in 1:X.rows
        largest = larger(largest, abs2(X[i, j]))
    end
    tied = largest * abs2(one(R) - sqrt(epsilon(V)))
    row, entry = zero(R), zero(V)
    @plain for i in X.rows:-1:1
        hit = at_most(tied, abs2(X[i, j]))
        row, entry = select(hit, R(i), row), select(hit, X[i, j], entry)
    end
    # A strip may have lanes without a vector.
    return row, select(same(largest, zero(R)), embed(V, one(R)), entry / modulus(entry))
end

"Multiply column `j` by `phase`, and remove the imaginary rounding error from `row`."
@inline function turn_column!(X::Tile{V}, j::Int, phase::V, row) where {V}
    V <: Real && return scale_column!(X, j, phase)
    @plain for i in 1:X.rows
        x = X[i, j] * phase
        X[i, j] = select(same(real(V)(i), row), embed(V, real(x)), x)
    end
end

"Fix the gauge on the caller's left factor, which is `W` in the `transposed` lanes."
function fix_gauge!(U::Tile{V}, W::Tile{V}, transposed) where {V}
    no_row = zero(real(V))
    for j in 1:U.cols
        row, phase = gauge_entry(U, j)
        if j <= W.cols
            w_row = no_row
            if any_lane(transposed)
                w_row, w_phase = gauge_entry(W, j)
                row, w_row = select(transposed, no_row, row), select(transposed, w_row, no_row)
                phase = select(transposed, conj(w_phase), phase)
            end
            turn_column!(W, j, phase, w_row)
        end
        turn_column!(U, j, conj(phase), row)
    end
end

@inline transposed_lanes(::Type{V}, job::Job, members) where {V} = same(one(real(V)),
    per_member(block -> is_transposed(job.options.operation, job.inputs[block]), V, members))

@inline function place_of(places::Span, j::Int, lane::Int)
    return j <= length(places) ? unsafe_trunc(Int, load_lane(pointer(places, j), lane)) : j
end

"""
Write a lane's column j to `places[j]`, or to j past the end of `places`, if the target reaches that
far. Padding and what a truncation drops lie beyond it.
"""
@inline function store_columns!(target::View, X::Tile{V}, lane::Int, places::Span) where {V}
    for j in 1:X.cols
        place = place_of(places, j, lane)
        place <= target.cols || continue
        @plain for i in 1:target.rows
            unsafe_store!(address(scalar_type(V), target, i, place),
                load_lane(pointer(X, i, j), lane))
        end
    end
end

"Store the values, in order, of the members that have not failed. `keys` is scratch."
function unpack_values!(job::Job, members, values::Span{V}, places, keys, unscale::Scale) where {V}
    rank_values!(places, keys, values, job, members)
    for j in eachindex(values)
        keys[j] = unscale(values[j]) + zero(V)  # LAPACK may return -0.0
        flag!(job, members, same(abs(keys[j]), V(Inf)), OVERFLOW)
    end
    as_row = Tile{V}(keys.data, 1, length(keys), sizeof(V), sizeof(V))
    for (i, block) in enumerate(members)
        target = transpose(job.outputs.values[block])
        job.status[block] == SUCCESS && store_columns!(target, as_row, i, places)
    end
end

function unpack_vectors!(job::Job, members, U::Tile{V}, W::Tile{V}, places::Span) where {V}
    job.options.fix_gauge && fix_gauge!(U, W, transposed_lanes(V, job, members))
    for (i, block) in enumerate(members)
        job.status[block] == SUCCESS || continue
        X, Y = oriented_outputs(job, block)
        store_columns!(X, U, i, places)
        store_columns!(Y, W, i, places)
    end
end

"Store Q and the R that lies in the upper triangle of `A`, with R's diagonal made nonnegative."
function unpack_qr!(job::Job, members, Q::Tile{V}, A::Tile{V}, unscale::Scale) where {V}
    Rᵀ = transpose(leading(A, Q.cols, A.cols))
    for j in 1:Q.cols
        sign = copysign(one(real(V)), real(A[j, j]))
        scale_column!(Q, j, sign)
        @plain for i in 1:Rᵀ.rows
            Rᵀ[i, j] = i < j ? zero(V) : unscale(Rᵀ[i, j] * sign)
        end
    end
    flag!(job, members, not(survey(transpose(Rᵀ))[2]), OVERFLOW)
    for (i, block) in enumerate(members)
        job.status[block] == SUCCESS || continue
        X, Y = oriented_outputs(job, block)
        store_columns!(X, Q, i, Span{real(V)}())
        store_columns!(Y, Rᵀ, i, Span{real(V)}())
    end
end

"Write a strip's vectors, which follow `skipped` others, to their `places`, if there are any."
function store_strip!(target::View, X::Tile{V}, skipped::Int, places::Span{Int}) where {V}
    T, N = scalar_type(V), lane_count(V)
    for c in 1:X.cols
        before = skipped + (c - 1) * N
        if isempty(places) && before + N <= target.cols && target.col_stride == sizeof(T)
            @plain for i in 1:target.rows
                x, row = X[i, c], address(T, target, i, before + 1)
                ntuple(l -> (@inline; unsafe_store!(row, lane(x, l), l)), Val(N))
            end
            continue
        end
        for l in 1:min(N, target.cols - before)
            place = isempty(places) ? before + l : places[before+l]
            @plain for i in 1:target.rows
                unsafe_store!(address(T, target, i, place), load_lane(pointer(X, i, c), l))
            end
        end
    end
end

"Store R with its diagonal made nonnegative."
function store_triangle!(job::Job, block::Int, Rᵀ::Panel{T}, unscale::Scale) where {T}
    target, finite = oriented_outputs(job, block)[2], true
    for j in 1:Rᵀ.cols
        sign = copysign(one(real(T)), real(Rᵀ[j, j]))
        @plain for i in 1:Rᵀ.rows
            x = i < j ? zero(T) : unscale(Rᵀ[i, j] * sign)
            unsafe_store!(address(T, target, i, j), x)
            finite &= isfinite(x)
        end
    end
    finite || (job.status[block] = OVERFLOW)
    return
end

"Store Q with the signs that `store_triangle!` took from R."
function store_basis!(target::View, Q::Panel{T}, Rᵀ::Panel{T}) where {T}
    for j in 1:target.cols
        sign = copysign(one(real(T)), real(Rᵀ[j, j]))
        @plain for i in 1:target.rows
            unsafe_store!(address(T, target, i, j), Q[i, j] * sign)
        end
    end
end

"Give a strip of Q the signs that `store_triangle!` took from R."
function follow_signs!(X::Tile{V}, Rᵀ::Panel{T,V}, skipped::Int) where {T,V}
    for c in 1:X.cols
        diagonal = from_lanes(real(V)) do l
            j = min(skipped + (c - 1) * lane_count(V) + l, Rᵀ.cols)
            real(Rᵀ[j, j])
        end
        scale_column!(X, c, copysign(one(real(V)), diagonal))
    end
end

"A block with a zero side has no values, but the square factor of its full SVD is not empty."
function unpack_empty!(::Type{T}, job::Job, block::Int) where {T}
    X, _ = oriented_outputs(job, block)
    for j in 1:X.cols
        @plain for i in 1:X.rows
            unsafe_store!(address(T, X, i, j), T(i == j))
        end
    end
end

function fill_nan!(::Type{T}, target::View) where {T}
    for j in 1:target.cols, i in 1:target.rows
        unsafe_store!(address(T, target, i, j), one(T) * real(T)(NaN))
    end
end

"Copy what a truncation keeps from the `staged` factors to the job's outputs."
function unpack_truncated!(::Type{T}, job::Job, staged::Outputs, block::Int, absorb::Absorb,
    divisor::Norm) where {T}
    R, target = real(T), job.outputs.values[block]
    for j in 1:target.rows
        value = R(normalized(unsafe_load(address(R, staged.values[block], j)), divisor))
        unsafe_store!(address(R, target, j), value)
        share = absorb == ABSORB_BOTH ? sqrt(value) : value
        copy_column!(T, job.outputs.left[block], staged.left[block], j,
            absorb == ABSORB_LEFT || absorb == ABSORB_BOTH ? share : one(R))
        isempty(staged.right) && continue
        copy_column!(T, transpose(job.outputs.right[block]), transpose(staged.right[block]), j,
            absorb == ABSORB_RIGHT || absorb == ABSORB_BOTH ? share : one(R))
    end
end

@inline function copy_column!(::Type{T}, target::View, source::View, j::Int, factor) where {T}
    target === source && factor == 1 && return
    @plain for i in 1:target.rows
        unsafe_store!(address(T, target, i, j), factor * unsafe_load(address(T, source, i, j)))
    end
end
