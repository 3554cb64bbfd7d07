# From a solver's tiles to the caller's arrays: order, gauge, scale and crop.

"How many values each lane's block has."
@inline value_counts(::Type{V}, batch::Batch, members::Span{Int}) where {V} =
    per_member(block -> oriented_input(batch, block).cols, V, members)

"Set `places[j]` to the position of value j in its block's output. Padding goes last."
function rank_values!(places::Span{V}, keys::Span{V}, values::Span{V}, batch, members) where {V}
    count = value_counts(V, batch, members)
    descending = batch.options.form.by_magnitude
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

"""
Write a lane's column j to `places[j]`, or to j past the end of `places`, if the target reaches that
far. Padding and what a truncation drops lie beyond it.
"""
@inline function store_columns!(target::View, X::Tile{V}, lane::Int, places::Span) where {V}
    for j in 1:X.cols
        place = j <= length(places) ? unsafe_trunc(Int, load_lane(pointer(places, j), lane)) : j
        place <= target.cols || continue
        @plain for i in 1:target.rows
            # Never -0.0: the sign of a zero depends on the padding, and on the other lanes.
            unsafe_store!(address(scalar_type(V), target, i, place),
                load_lane(pointer(X, i, j), lane) + zero(scalar_type(V)))
        end
    end
end

"Store the values, in order, of the members that have not failed. `keys` is scratch."
function unpack_values!(batch::Batch, members, values::Span{V}, places, keys, unscale) where {V}
    rank_values!(places, keys, values, batch, members)
    for j in eachindex(values)
        keys[j] = unscale(values[j]) + zero(V)  # LAPACK may return -0.0
        flag!(batch, members, same(abs(keys[j]), V(Inf)), OVERFLOW)
    end
    as_row = Tile{V}(keys.data, 1, length(keys), sizeof(V), sizeof(V))
    for (i, block) in enumerate(members)
        target = transpose(batch.outputs.values[block])
        batch.status[block] == SUCCESS && store_columns!(target, as_row, i, places)
    end
end

function unpack_vectors!(batch::Batch, members, U::Tile{V}, W::Tile{V}, places::Span) where {V}
    led_by_W(block) = is_transposed(batch, block) * oriented_input(batch, block).cols
    batch.options.fix_gauge && fix_gauge!(U, W, per_member(led_by_W, V, members))
    for (i, block) in enumerate(members)
        batch.status[block] == SUCCESS || continue
        X, Y = oriented_outputs(batch, block)
        store_columns!(X, U, i, places)
        store_columns!(Y, W, i, places)
    end
end

"Write a strip's vectors, which follow `skipped` others, to their `places`, if there are any."
function store_strip!(target::View, X::Tile{V}, skipped::Int, places::Span{Int}) where {V}
    T, N = scalar_type(V), lane_count(V)
    place(k) = isempty(places) ? k : places[k]
    for c in 1:X.cols
        numbers = skipped+(c-1)*N+1:min(skipped + c * N, target.cols)
        if 1 < N == length(numbers) &&
            all(k -> place(k) - k == place(numbers[1]) - numbers[1], numbers)
            store_lanes!(window(target, 1:target.rows, place(numbers[1]):place(numbers[N])),
                column(X, c))
            continue
        end
        for (l, k) in enumerate(numbers)
            j = place(k)
            @plain for i in 1:target.rows
                unsafe_store!(address(T, target, i, j), load_lane(pointer(X, i, c), l))
            end
        end
    end
end
