# Which blocks a tensor has, and which the contraction of two has. No address is known here.

"An axis: the network's index on it, and the size of each of its labels."
struct Leg
    index::Int
    sizes::Span{Int}
    is_long::Bool   # whether any size exceeds 1
end

Leg(index::Int, sizes::Span{Int}) = Leg(index, sizes, any(>(1), sizes))

"Blocks with distinct labels, on legs with distinct indices."
struct Pattern
    legs::Span{Leg}
    labels::Labels
end

Base.length(pattern::Pattern) = pattern.labels.count
rank_of(pattern::Pattern) = length(pattern.legs)

"The pattern of the number 1."
const ONE = Pattern(Span{Leg}(), Labels(Span{Label}(), 0, 1))

"The axis with this `index`, or 0."
axis_of(pattern::Pattern, index::Int) =
    something(findfirst(leg -> leg.index == index, pattern.legs), 0)

has_index(pattern::Pattern, index::Int) = axis_of(pattern, index) > 0

@inline axes_where(f::F, memory::Allocations, pattern::Pattern) where {F} =
    positions_where(axis -> f(pattern.legs[axis]), memory, rank_of(pattern))

all_axes(memory::Allocations, pattern::Pattern) = tabulate(identity, memory, Int, rank_of(pattern))

other_axes(memory::Allocations, pattern::Pattern, axes::Span{Int}) =
    positions_where(!in(axes), memory, rank_of(pattern))

"The axes of `pattern` that have the indices of these `axes` of the `other`."
matching_axes(memory::Allocations, pattern::Pattern, other::Pattern, axes::Span{Int}) =
    tabulate(i -> axis_of(pattern, other.legs[axes[i]].index), memory, Int, length(axes))

@inline side_of(pattern::Pattern, block::Int, axis::Int) =
    pattern.legs[axis].sizes[pattern.labels[block, axis]]

"The product of a block's sides on these `axes`. It is a float, which cannot overflow."
@inline function extent(pattern::Pattern, block::Int, axes::AbstractVector{Int}=1:rank_of(pattern))
    product = 1.0
    @plain for i in 1:length(axes)
        product *= side_of(pattern, block, axes[i])
    end
    return product
end

entry_count(pattern::Pattern) = sum(block -> extent(pattern, block), 1:length(pattern); init=0.0)

"The legs on some axes of one pattern, and then those on some of another."
joined_legs(memory::Allocations, A::Pattern, in_A::Span{Int}, B::Pattern, in_B::Span{Int}) =
    tabulate(memory, Leg, length(in_A) + length(in_B)) do i
        i <= length(in_A) ? A.legs[in_A[i]] : B.legs[in_B[i-length(in_A)]]
    end

"The distinct `tuples` of a pattern, as a pattern."
Pattern(memory::Allocations, pattern::Pattern, tuples::Tuples) =
    Pattern(joined_legs(memory, pattern, tuples.axes, ONE, Table()), Labels(memory, tuples))

"Which blocks of A meet which of B: those with the same tuple on the indices that both have."
struct Meeting
    A::Pattern
    B::Pattern
    inner::Tuples           # of B
    partners::Span{Int}     # for each block of A, its tuple among those, or 0
end

function Meeting(memory::Allocations, A::Pattern, B::Pattern)
    shared = axes_where(leg -> has_index(B, leg.index), memory, A)
    inner = Tuples(memory, B.labels, matching_axes(memory, B, A, shared))
    return Meeting(A, B, inner, look_up(memory, inner, A.labels, shared))
end

function multiplications(memory::Allocations, (; A, B, inner, partners)::Meeting)
    outer, widths = other_axes(memory, B, inner.axes), repeated(memory, 0.0, length(inner))
    for block in 1:length(B)
        widths[inner.numbers[block]] += extent(B, block, outer)
    end
    return sum(i -> partners[i] == 0 ? 0.0 : extent(A, i) * widths[partners[i]], 1:length(A);
        init=0.0)
end

"""
The blocks of a contraction, counted but not yet listed. Each class of A's rows has a block in every
column of B that it meets, so no block is found twice.
"""
struct Outcome
    rows::Pattern
    columns::Pattern
    classes::Buckets        # of the rows
    met::Buckets            # the columns of each class
    count::Float64
    entries::Float64
end

"The result has the legs that `keeps` accepts. One that both factors have comes from A."
function Outcome(keeps::F, memory::Allocations, (; A, B, inner, partners)::Meeting) where {F}
    rows = Tuples(memory, A.labels, axes_where(keeps, memory, A))
    columns = Tuples(memory, B.labels,
        axes_where(leg -> keeps(leg) && !has_index(A, leg.index), memory, B))
    return Outcome(memory, Meeting(A, B, inner, partners), rows, columns)
end

function Outcome(memory::Allocations, meeting::Meeting, rows::Tuples, columns::Tuples)
    (; A, B, inner, partners) = meeting
    classes = Buckets(memory, row_classes(memory, rows.numbers, length(rows),
        Buckets(memory, partners, length(inner)))...)
    row_blocks, inner_blocks = Buckets(memory, rows), Buckets(memory, inner)
    row_pattern, column_pattern = Pattern(memory, A, rows), Pattern(memory, B, columns)
    met, ends = Growing{Int}(memory, length(columns)), repeated(memory, 0, length(classes) + 1)
    last_class, count, entries = repeated(memory, 0, length(columns)), 0.0, 0.0
    for class in 1:length(classes)
        height, width = sum(row -> extent(row_pattern, row), classes[class]; init=0.0), 0.0
        for i in row_blocks[classes[class][1]]
            partners[i] == 0 && continue
            for j in inner_blocks[partners[i]]
                column = columns.numbers[j]
                last_class[column] == class && continue
                last_class[column] = class
                add!(met, column)
                width += extent(column_pattern, column)
            end
        end
        ends[class+1] = length(met)
        count += Float64(length(classes[class])) * (ends[class+1] - ends[class])
        entries += height * width
    end
    return Outcome(row_pattern, column_pattern, classes, Buckets(ends, contents(met)), count,
        entries)
end

function Pattern(memory::Allocations, (; rows, columns, classes, met, count)::Outcome)
    legs = joined_legs(memory, rows, all_axes(memory, rows), columns, all_axes(memory, columns))
    labels, block = Labels(memory, length(legs), unsafe_trunc(Int, count)), 0
    for class in 1:length(classes), row in classes[class], column in met[class]
        block += 1
        copy_labels!(labels, block, 0, rows.labels, row, 1:rank_of(rows))
        copy_labels!(labels, block, rank_of(rows), columns.labels, column, 1:rank_of(columns))
    end
    return Pattern(legs, labels)
end

"The blocks in the order of their labels, with the last of the `axes` the most significant."
function sorted_blocks(memory::Allocations, pattern::Pattern, axes::Span{Int})
    order, spare = tabulate(identity, memory, Int, length(pattern)), allocate(memory, Int,
        length(pattern))
    for axis in axes
        starts = allocate(memory, Int, length(pattern.legs[axis].sizes))
        distribute!(spare, order, starts, block -> pattern.labels[block, axis])
        order, spare = spare, order
    end
    return order
end
