# The second step of values_first.jl: the vectors of the real, reduced matrix B, and from those the
# block's, a strip at a time. The scratch holds B's vectors first, and then serves the strips.

"""
The first `count` left or right vectors of B. Twisted factorizations leave them in `lanes`. LAPACK
leaves all of them in `columns`, from which `order` picks.
"""
struct InnerVectors{F,R}
    lanes::Tile{F}
    columns::Tile{R}
    order::Span{Int}
    count::Int
end

@inline function inner_entries(::Type{R}, inner::InnerVectors, i::Int, skipped::Int) where {R}
    inner.columns.cols == 0 && return vector_entries(R, inner.lanes, i, skipped)
    return from_lanes(l -> inner.columns[i, inner.order[min(skipped + l, inner.count)]], R)
end

@inline panel_strips(arena::Arena, ::Type{V}, form::Form, m::Int, n::Int) where {V} =
    (carve_strip(arena, V, m), carve_strip(arena, V, has_two_bases(form) ? n : 0))

strip_bytes(::Type{V}, form::Form, m::Int, n::Int) where {V} =
    layout_bytes(arena -> panel_strips(arena, V, form, m, n))

"Each part of the loop over the strips has its own. A thin block has few, each of which is large."
function strip_parts(form::Form, m::Int, n::Int)
    count = max(basis_size(form, m, n), 1)
    return min(part_count(m * count), cld(count, 32))
end

"Where the strips start: after B's vectors, over what only served to find those."
function inner_bytes(::Type{T}, form::Form, n::Int, tuning::Tuning) where {T}
    form.has_values || return 0
    F, both = in_precision(real(T), lanes_type(Float64, tuning)), has_two_bases(form)
    return max(layout_bytes(arena -> twisted_results(arena, F, n, n, both)),
        layout_bytes(arena -> divided_results(arena, real(T), n, both)))
end

"The scratch for all that follows the reduction to side `n`, with so many bytes of `strips`."
function solving_bytes(::Type{T}, form::Form, n::Int, strips::Int, tuning::Tuning) where {T}
    form.has_values || return strips
    values = max(values_bytes(n), layout_bytes(arena -> eigenvalue_scratch(arena, n)))
    form.has_vectors || return values
    F, both = lanes_type(Float64, tuning), has_two_bases(form)
    return max(values, inner_bytes(T, form, n, tuning) + strips,
        layout_bytes(arena -> twisted_scratch(arena, F, n, n, both)),
        layout_bytes(arena -> divided_scratch(arena, real(T), n, both)))
end

"Where a reduction drops its noise, a vector ends once its entries are below this share of ε."
const NEGLIGIBLE_SHARE = 1.0f0 / 32

"The second step on a panel, for a family with values."
function panel_vectors!(reduction::PanelReduction{T,V}, batch::Batch, group::Group, tuning::Tuning,
    scratch) where {T,V}
    (; partial, Q, B, places, pivots), form = reduction, batch.options.form
    negligible = (partial.terms[1].noise > 0) * NEGLIGIBLE_SHARE * eps(real(T))
    inner = inner_vectors!(real(T), batch, group, B, tuning, scratch)
    P, room = right_reflectors(Arena(scratch + inner_bytes(T, form, group.cols, tuning)), reduction,
        form)
    is_parked(reduction, form) && park!(Q.vectors, P.vectors, partial.stage[1].steps; back=true)
    measure_overlaps!(Q, side(B))
    has_two_bases(form) && measure_overlaps!(P, side(B))
    by_panel_strips(V, batch, group, inner, places, room) do U, W, _
        reflect_strip!(U, Q, side(B), negligible)
        W.cols > 0 && reflect_strip!(W, P, side(B), negligible)
        unpivot!(U, W, pivots)
    end
end

"B's left and right vectors, as many as the outputs want. A Hermitian block has only one set."
function inner_vectors!(::Type{R}, batch::Batch, group::Group, B::Bidiagonal, tuning::Tuning,
    scratch) where {R}
    block, both = group.members[1], has_two_bases(batch.options.form)
    F, count = lanes_type(Float64, tuning), min(oriented_outputs(batch, block)[1].cols, side(B))
    twisted = twisted_scratch(Arena(scratch), F, side(B), count, both)
    divided = divided_scratch(Arena(scratch), R, side(B), both)
    left, right = leading(divided.U, side(B), 0), leading(divided.U, side(B), 0)
    is_twisted = count > 0 && (both || isfinite(B.shift[1])) &&
        twisted_vectors!(B, count, both, near_factor(R), twisted, group.crew)
    (; U, W) = rounded_results!(R, twisted, scratch, is_twisted * count)
    if count > 0 && !is_twisted
        divide() = divided_vectors!(B, both, divided)
        # Undivided, it takes no buffer of BLAS's, and the gate would take longer.
        found = side(B) <= UNDIVIDED_SIDE ? divide() : with_blas(divide, side(B))
        found || give_up!(batch, block)
        left, right = divided.U, transpose(divided.Wᵀ)
    end
    return InnerVectors(both ? U : W, left, B.order, count), InnerVectors(W, right, B.order, count)
end

"`by_strips` for a panel, with the help of the crew. The strips lie in `room`."
function by_panel_strips(transform!::F, ::Type{V}, batch::Batch, group::Group,
    inner::NTuple{2,InnerVectors}, places::Span{Int}, room::Ptr{UInt8}) where {F,V}
    (; rows, cols, members), form = group, batch.options.form
    parts, bytes = strip_parts(form, rows, cols), strip_bytes(V, form, rows, cols)
    in_parts(group.crew, parts) do part
        strips = panel_strips(Arena(room + (part - 1) * bytes), V, form, rows, cols)
        by_strips(transform!, batch, members[1], inner, strips, places, part, parts)
    end
end

"""
Load B's vectors into the strips `U` and `W`, let `transform!(U, W, skipped)` make the block's of
them, and store those, until the outputs are full. One `part` takes only its share of the turns.
"""
function by_strips(transform!::F, batch::Batch, block::Int, inner::NTuple{2,InnerVectors},
    strips::NTuple{2,Tile{V}}, places::Span{Int}, part::Int, parts::Int) where {F,V}
    batch.status[block] == SUCCESS || return
    (; form, fix_gauge), (X, Y) = batch.options, oriented_outputs(batch, block)
    led_by_W = real(V)(is_transposed(batch, block) * strips[2].cols)
    U, width = strips[1], strip_vectors(V)
    for skipped in (part-1)*width:parts*width:X.cols-1
        W = leading(strips[2], strips[2].rows, has_two_bases(form) && skipped < Y.cols ? U.cols : 0)
        load_strip!(U, inner[1], skipped)
        load_strip!(W, inner[2], skipped)
        transform!(U, W, skipped)
        fix_gauge && fix_gauge!(U, W, led_by_W)
        store_strip!(X, U, skipped, places)
        store_strip!(Y, W, skipped, places)
    end
end

"""
Fill `X` with the vectors after the first `skipped`: those of `inner`, padded with zeros, and then
the unit vectors.
"""
function load_strip!(X::Tile{V}, inner::InnerVectors, skipped::Int) where {V}
    R, count = real(V), inner.count
    for c in 1:X.cols
        before = skipped + (c - 1) * lane_count(V)
        numbers = lane_numbers(V, 1) + R(before)
        filled = before < count ? min(inner.lanes.rows, X.rows) : 0
        unit(i) = (@inline; select(same(numbers, R(i)), one(R), zero(R)))
        @plain for i in 1:filled
            X[i, c] = embed(V,
                select(at_most(numbers, R(count)), inner_entries(R, inner, i, before), unit(i)))
        end
        @plain for i in filled+1:X.rows
            X[i, c] = zero(V)
        end
        for i in max(filled, before)+1:min(before + lane_count(V), X.rows)
            X[i, c] = embed(V, unit(i))
        end
    end
end
