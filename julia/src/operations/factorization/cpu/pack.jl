# From the caller's blocks into a tile, one block per lane, zero-padded, checked and scaled.

"One number per lane, from the blocks in `members`. Idle lanes get 0."
@inline per_member(f::F, ::Type{V}, members::Span{Int}) where {F,V} =
    from_lanes(i -> i <= length(members) ? f(members[i]) : 0, real(V))

@inline function flag!(batch::Batch, members::Span{Int}, failed, status::Status)
    any_lane(failed) || return
    for (i, block) in enumerate(members)
        lane(failed, i) && batch.status[block] == SUCCESS && (batch.status[block] = status)
    end
end

"""
Load the `members` into `A`, scaled so that no square overflows, and return the scale that undoes
it. A block with NaN or Inf is flagged and replaced by zeros, so it cannot stall its neighbours.
"""
function pack!(A::Tile{V}, batch::Batch, members::Span{Int}; rescale=true) where {V}
    R = real(V)
    padded = length(members) < lane_count(V) ||
        any(block -> size(oriented_input(batch, block)) != size(A), members)
    padded && set_zero!(A)
    if padded || !load_all_lanes!(A, batch, members)
        foreach(i -> load_lane!(A, i, oriented_input(batch, members[i])), eachindex(members))
    end
    mirror_triangle!(A, batch.options.triangle)
    largest, finite = survey(A)
    flag!(batch, members, not(finite), NONFINITE_INPUT)
    scale = normalizing_scale(rescale ? select(finite, largest, zero(R)) : one(R))
    @plain for j in 1:A.cols, i in 1:A.rows
        A[i, j] = select(finite, scale(A[i, j]), zero(V))
    end
    take_hermitian_part!(A, batch, members, inv(scale))
    return inv(scale)
end

@inline function load_lane!(A::Tile{V}, lane::Int, block::View) where {V}
    # Walk the block in the order of its memory.
    if abs(block.col_stride) < abs(block.row_stride)
        A, block = transpose(A), transpose(block)
    end
    @plain for j in 1:block.cols, i in 1:block.rows
        store_lane!(pointer(A, i, j), unsafe_load(address(scalar_type(V), block, i, j)), lane)
    end
end

"Load blocks of A's shape and of equal strides, a few entries at a time. Return whether they are."
function load_all_lanes!(A::Tile{V}, batch::Batch, members::Span{Int}) where {V}
    lane_count(V) > 1 || return false
    strides_of(input::View) = (input.row_stride, input.col_stride)
    steps(block) = strides_of(oriented_input(batch, block))
    by_rows = steps(members[1])[1] != sizeof(scalar_type(V))
    target, (along, across) = by_rows ? (transpose(A), reverse(steps(members[1]))) :
        (A, steps(members[1]))
    along == sizeof(scalar_type(V)) && target.rows >= BUNDLE &&
        all(block -> steps(block) == steps(members[1]), members) || return false
    starts = ntuple(l -> (@inline; batch.inputs[members[l]].data), Val(lane_count(V)))
    for j in 1:target.cols, top in 1:BUNDLE:target.rows
        i = min(top, target.rows - BUNDLE + 1)  # the last run overlaps the one before
        xs = load_runs(l -> starts[l] + (i - 1) * along + (j - 1) * across, V, Val(BUNDLE))
        ntuple(k -> (@inline; target[i+k-1, j] = xs[k]), Val(BUNDLE))
    end
    return true
end

"Each lane's largest real or imaginary part, and whether all its entries are finite."
@inline function survey(A::Tile{V}) where {V}
    largest, poison = zero(real(V)), zero(V)
    for j in 1:A.cols
        column_largest, column_poison = zero(real(V)), zero(V)
        @plain for i in 1:A.rows
            column_largest = larger(column_largest, largest_part(A[i, j]))
            column_poison += A[i, j] - A[i, j]
        end
        largest, poison = larger(largest, column_largest), poison + column_poison
    end
    return largest, same(real(poison) + imag(poison), zero(real(V)))
end

function line_abs2(X::Tile{T}, j::Int) where {T}
    X.row_stride == sizeof(T) || return column_abs2(X, j)
    parts = Span{real(T)}(pointer(X, 1, j), X.rows * sizeof(T) ÷ sizeof(real(T)))
    return inner(parts, parts)
end

"Whether a factor `R` shows that its block was finite, and so far from extreme as to need no scale."
function is_moderate(R::Tile{T}) where {T}
    lines = abs(R.row_stride) > abs(R.col_stride) ? transpose(R) : R
    squares = sum(j -> line_abs2(lines, j), 1:lines.cols; init=zero(real(T)))
    limit = sqrt(floatmax(real(T)))
    return inv(limit) < squares < limit
end

"Fill `sizes`, and return whether all entries are finite."
function survey!(sizes::LineSizes, A::Panel{T,V}) where {T,V}
    rows = fill!(Span{real(V)}(sizes.rows.data, register_of(V, A.rows)), zero(real(V)))
    poison = zero(V)
    for j in 1:A.cols
        largest, column_poison = zero(real(V)), zero(V)
        @plain for p in eachindex(rows)
            x = register(column(A, j), p)
            largest, rows[p] = larger(largest, largest_part(x)), larger(rows[p], largest_part(x))
            column_poison += x - x
        end
        sizes.cols[j], poison = reduce_lanes(larger, largest), poison + column_poison
    end
    return iszero(sum_lanes(poison))
end

"""
Load one block into a panel, as `pack!` does, and measure its scaled lines. Return its
scaled Frobenius norm as well.
"""
function pack!(A::Panel{T,V}, sizes::LineSizes, batch::Batch, group::Group) where {T,V}
    member, block, parts = group.members, group.members[1], registers(A)
    load_block!(A, oriented_input(batch, block), group.crew)
    mirror_triangle!(A, batch.options.triangle)
    survey!(sizes, A) || (batch.status[block] = NONFINITE_INPUT)
    largest = batch.status[block] == SUCCESS ? reduce(larger, sizes.cols) : one(real(T))
    scale = normalizing_scale(largest)
    for lines in (sizes.rows, sizes.cols), i in eachindex(lines)
        lines[i] = scale(lines[i])
    end
    wide_scale, squares = Scale(splat(V, scale.first), splat(V, scale.second)), zero(real(V))
    for j in 1:parts.cols
        column_squares = zero(real(V))
        @plain for p in 1:parts.rows
            parts[p, j] = x = wide_scale(parts[p, j])
            column_squares = add_abs2(x, column_squares)
        end
        squares += column_squares
    end
    if batch.status[block] == SUCCESS && !isempty(batch.asymmetries)
        take_hermitian_part!(A, batch, member, inv(scale))
        survey!(sizes, A)
    end
    return inv(scale), sqrt(sum_lanes(squares))
end
