# Applies a panel's reflectors to a strip: a few vectors, one per lane, which stay in L1 while all
# reflectors pass. Four reflectors act at once, so each load of the strip feeds four products.

"Registers across a strip: eight real sums hide the latency of the multiply-add."
strip_width(::Type{V}) where {V} = 2 ÷ planes(V)

strip_vectors(::Type{V}) where {V} = strip_width(V) * lane_count(V)

@inline carve_strip(arena::Arena, ::Type{V}, rows::Int) where {V} =
    carve(arena, V, rows, strip_width(V))

"H₁ H₂ ⋯ with Hⱼ = I - τ[j] v vᴴ and v in column j. `τ` is zero from the last to a whole bundle."
struct Reflectors{T,V}
    vectors::Panel{T,V}
    τ::Span{T}
    overlaps::Tile{T}   # [a, j]: the inner product of the `a`th vector of j's bundle with j's
end

"With room for `count` reflectors, but for the vectors of only `cols`."
@inline carve_reflectors(arena::Arena, ::Type{V}, rows::Int, cols::Int, count::Int=cols) where {V} =
    Reflectors(carve_panel(arena, V, rows, cols), carve(arena, scalar_type(V), count + BUNDLE),
        carve(arena, scalar_type(V), BUNDLE, count + BUNDLE))

"Prepare the first `count` reflectors for `reflect_strip!`."
function measure_overlaps!(Q::Reflectors{T,V}, count::Int) where {T,V}
    pairs = ((1, 2), (1, 3), (2, 3), (1, 4), (2, 4), (3, 4))
    for first in 1:BUNDLE:count
        v, sums = columns_from(Q.vectors, first, Val(BUNDLE)), map(Returns(zero(V)), pairs)
        @plain for p in covering(V, first, Q.vectors.rows)
            x = registers_at(v, p)
            sums = map(((a, b), sum) -> (@inline; madd(conj(x[a]), x[b], sum)), pairs, sums)
        end
        map(((a, b), sum) -> (@inline; Q.overlaps[a, first+b-1] = sum_lanes(sum)), pairs, sums)
    end
end

"The last row in which any vector of the strip has more than a `negligible` entry."
function last_row(C::Tile{V}, negligible::Real) where {V}
    for i in C.rows:-1:1, c in 1:C.cols
        any_lane(below(real(V)(negligible), largest_part(C[i, c]))) && return i
    end
    return 0
end

"""
`C = H₁ H₂ ⋯ C`, with the first `count` reflectors and any that share a bundle with them. One that
would meet only `negligible` entries is left out. That saves up to a third where the values decay,
since the vectors of the large ones then end early.
"""
function reflect_strip!(C::Tile{V}, Q::Reflectors{T,V}, count::Int, negligible::Real) where {T,V}
    last = last_row(C, negligible)
    for first in reverse(1:BUNDLE:min(count, last))
        reflect_by_bundle!(C, last, Q, first, false)
        last = C.rows
    end
end

"Apply the bundle at `first`, or its adjoint, to the strip `C`, which is zero after row `last`."
@inline function reflect_by_bundle!(C::Tile{V}, last::Int, Q::Reflectors{T,V}, first::Int,
    adjoint::Bool) where {T,V}
    width, v = Val(strip_width(V)), columns_from(Q.vectors, first, Val(BUNDLE))
    entries(i) = (@inline; ntuple(a -> (@inline; splat(V, v[a][i])), Val(BUNDLE)))
    sums = ntuple(Returns(ntuple(Returns(zero(V)), Val(BUNDLE))), width)
    @plain for i in first:last
        sums = let sums = sums, row = entries(i)
            ntuple(c -> (@inline; add_products(sums[c], row, C[i, c])), width)
        end
    end
    steps = let sums = sums
        ntuple(c -> (@inline; (adjoint ? adjoint_steps : bundle_steps)(Q, first, sums[c])), width)
    end
    @plain for i in first:C.rows
        row = entries(i)
        ntuple(c -> (@inline; C[i, c] = chain(row, steps[c], C[i, c])), width)
    end
end

@inline add_products(sums::NTuple{count}, row::Tuple, x) where {count} =
    ntuple(a -> (@inline; madd(conj(row[a]), x, sums[a])), Val(count))

"The multiples of a bundle's vectors that it adds to x, given their products `sums` with x."
@inline function bundle_steps(Q::Reflectors, first::Int, sums::NTuple{BUNDLE,V}) where {V}
    @inline function step(a, later...)
        overlaps = ntuple(b -> (@inline; splat(V, Q.overlaps[a, first+a+b-1])), Val(length(later)))
        return splat(V, -Q.τ[first+a-1]) * chain(overlaps, later, sums[a])
    end
    fourth = step(4)
    third = step(3, fourth)
    second = step(2, third, fourth)
    return step(1, second, third, fourth), second, third, fourth
end

"The same for the adjoint, in which the first reflector acts first."
@inline function adjoint_steps(Q::Reflectors, first::Int, sums::NTuple{BUNDLE,V}) where {V}
    @inline function step(a, earlier...)
        overlap(b) = (@inline; splat(V, conj(Q.overlaps[b, first+a-1])))
        overlaps = ntuple(overlap, Val(length(earlier)))
        return splat(V, -conj(Q.τ[first+a-1])) * chain(overlaps, earlier, sums[a])
    end
    one = step(1)
    two = step(2, one)
    three = step(3, one, two)
    return one, two, three, step(4, one, two, three)
end

@inline plane_pointer(C::Tile{V}, i::Int, c::Int, plane::Int) where {V} =
    Ptr{real(V)}(pointer(C, i, c)) + plane * sizeof(real(V))

"So many strips for `as_strip`, which moves whole bundles of rows."
@inline carve_strips(arena::Arena, ::Type{V}, rows::Int, count::Int) where {V} =
    carve(arena, V, aligned(rows, BUNDLE), count * strip_width(V))

"Let `transform!` change the columns of `A` that start at `from`, in strip number `index`."
@inline function as_strip(transform!::F, A::Panel{T,V}, from::Int, strips::Tile{V},
    index::Int) where {F,T,V}
    columns = column_range(A, from:min(from + strip_vectors(V) - 1, A.cols))
    room = trailing(strips, 1, (index - 1) * strip_width(V) + 1)
    strip = leading(room, A.rows, strip_width(V))
    columns_to_strip!(strip, columns)
    transform!(strip)
    strip_to_columns!(columns, strip)
    return nothing
end

"Put each column of `A` into a lane of the strip `C`."
function columns_to_strip!(C::Tile{V}, A::Panel{T,V}) where {T,V}
    for c in 1:C.cols, plane in 0:planes(V)-1
        @plain for i in 1:BUNDLE:A.rows
            rows = load_runs(lane_addresses(A, i, c, plane), real(V), Val(BUNDLE))
            target = plane_pointer(C, i, c, plane)
            ntuple(k -> unsafe_store!(target, rows[k], (k - 1) * planes(V) + 1), Val(BUNDLE))
        end
    end
end

"The reverse. Lanes that repeat the last column have come to the same numbers."
function strip_to_columns!(A::Panel{T,V}, C::Tile{V}) where {T,V}
    for c in 1:C.cols, plane in 0:planes(V)-1
        @plain for i in 1:BUNDLE:A.rows
            source = plane_pointer(C, i, c, plane)
            rows = ntuple(k -> unsafe_load(source, (k - 1) * planes(V) + 1), Val(BUNDLE))
            store_runs!(lane_addresses(A, i, c, plane), rows)
        end
    end
end
