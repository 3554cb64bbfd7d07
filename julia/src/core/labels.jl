# The labels of a block-sparse tensor as integers, and the ways in which blocks are sorted by them.
# All of these take time in proportion to the number of blocks.

const Label = Int32

"A row of `rank` labels for each of `count` blocks."
struct Labels
    entries::Span{Label}
    rank::Int
    count::Int
end

Labels(memory::Allocations, rank::Int, count::Int) =
    Labels(allocate(memory, Label, rank * count), rank, count)

@inline Base.getindex(labels::Labels, block::Int, axis::Int) =
    Int(labels.entries[(block-1)*labels.rank+axis])
@inline Base.setindex!(labels::Labels, label::Int, block::Int, axis::Int) =
    labels.entries[(block-1)*labels.rank+axis] = label % Label

"Copy one block's labels on these `axes` into a row of `target`, after its first `skipped`."
@inline function copy_labels!(target::Labels, row::Int, skipped::Int, source::Labels, block::Int,
    axes::AbstractVector{Int})
    @plain for i in 1:length(axes)
        target[row, skipped+i] = source[block, axes[i]]
    end
end

"Items by the number that each has, in their order. Those with the number 0 are left out."
struct Buckets
    ends::Span{Int}     # after a 0, where each bucket ends
    items::Span{Int}
end

function Buckets(memory::Allocations, numbers::Span{Int}, count::Int)
    ends = repeated(memory, 0, count + 2)
    for number in numbers
        number > 0 && (ends[number+2] += 1)
    end
    for i in 3:count+2
        ends[i] += ends[i-1]
    end
    items = allocate(memory, Int, ends[count+2])
    for item in 1:length(numbers)
        numbers[item] > 0 && (items[ends[numbers[item]+1]+=1] = item)
    end
    return Buckets(slice(ends, 1:count+1), items)
end

Base.length(buckets::Buckets) = length(buckets.ends) - 1
@inline Base.getindex(buckets::Buckets, number::Int) =
    slice(buckets.items, buckets.ends[number]+1:buckets.ends[number+1])

"The distinct tuples that blocks have on some axes, numbered as they first appear."
struct Tuples
    labels::Labels
    axes::Span{Int}
    numbers::Span{Int}      # for each block
    leaders::Span{Int}      # for each tuple, its first block
    slots::Span{Label}      # of leaders
    radices::Span{Int}      # for each axis, if every tuple has a slot; else they are hashed
    is_hashed::Bool
end

function Tuples(memory::Allocations, labels::Labels, axes::Span{Int})
    numbers, leaders = allocate(memory, Int, labels.count), allocate(memory, Int, labels.count)
    radices = tabulate(memory, Int, length(axes)) do i
        maximum(block -> labels[block, axes[i]], 1:labels.count; init=0) + 1
    end
    possible, hashed = prod(Float64, radices; init=1.0), nextpow(2, 2labels.count + 2)
    is_hashed = possible > 4hashed
    slots = repeated(memory, Label(0), is_hashed ? hashed : unsafe_trunc(Int, possible) + 1)
    tuples, count = Tuples(labels, axes, numbers, leaders, slots, radices, is_hashed), 0
    for block in 1:labels.count
        slot = slot_for(tuples, labels, axes, block)
        if slots[slot] == 0
            count += 1
            slots[slot], leaders[count], numbers[block] = block % Label, block, count
        else
            numbers[block] = numbers[Int(slots[slot])]
        end
    end
    return Tuples(labels, axes, numbers, slice(leaders, 1:count), slots, radices, is_hashed)
end

Base.length(tuples::Tuples) = length(tuples.leaders)

Buckets(memory::Allocations, tuples::Tuples) = Buckets(memory, tuples.numbers, length(tuples))

"The slot of the tuple that this `block` has on these `axes`, or an empty one where it could go."
@inline function slot_for(tuples::Tuples, labels::Labels, axes::Span{Int}, block::Int)
    tuples.is_hashed && return hashed_slot(tuples, labels, axes, block)
    slot, is_known = 0, true
    @plain for i in 1:length(axes)
        label = labels[block, axes[i]]
        slot, is_known = slot * tuples.radices[i] + label, is_known & (label < tuples.radices[i])
    end
    return is_known ? slot + 1 : length(tuples.slots)
end

@inline function hashed_slot(tuples::Tuples, labels::Labels, axes::Span{Int}, block::Int)
    digest, mask = UInt(0), length(tuples.slots) - 1
    @plain for i in 1:length(axes)
        digest = (digest + labels[block, axes[i]] % UInt) * 0x9e3779b97f4a7c15
    end
    slot = (digest >> 32) % Int & mask
    while (leader = Int(tuples.slots[slot+1])) != 0
        difference = 0
        @plain for i in 1:length(axes)
            difference |= labels[block, axes[i]] ⊻ tuples.labels[leader, tuples.axes[i]]
        end
        difference == 0 && break
        slot = (slot + 1) & mask
    end
    return slot + 1
end

"For each row of `labels`, the number that its tuple on these `axes` has among `tuples`, or 0."
look_up(memory::Allocations, tuples::Tuples, labels::Labels, axes::Span{Int}) =
    tabulate(memory, Int, labels.count) do block
        leader = Int(tuples.slots[slot_for(tuples, labels, axes, block)])
        leader == 0 ? 0 : tuples.numbers[leader]
    end

"The tuples themselves, a row each."
function Labels(memory::Allocations, tuples::Tuples)
    distinct = Labels(memory, length(tuples.axes), length(tuples))
    for row in 1:length(tuples)
        copy_labels!(distinct, row, 0, tuples.labels, tuples.leaders[row], tuples.axes)
    end
    return distinct
end

"""
Number the `count` rows of a sparse matrix so that those with the same columns get the same number,
and return that with how many classes there are. `rows` has the row of each block, and `columns`
has the blocks by column. In a symmetric tensor the classes are the sectors of the fused charge.
"""
function row_classes(memory::Allocations, rows::Span{Int}, count::Int, columns::Buckets)
    # Each column splits the rows that have it off their classes.
    classes, last_columns = repeated(memory, 1, count), repeated(memory, 0, count)
    split_at = repeated(memory, 0, length(columns.items) + 1)
    split_into, made = allocate(memory, Int, length(split_at)), 1
    for column in 1:length(columns), block in columns[column]
        row = rows[block]
        last_columns[row] == column && continue
        class, last_columns[row] = classes[row], column
        split_at[class] == column || ((split_at[class], split_into[class]) = (column, made += 1))
        classes[row] = split_into[class]
    end
    renumbered, found = fill!(slice(split_at, 1:made), 0), 0
    for row in 1:count
        renumbered[classes[row]] == 0 && (renumbered[classes[row]] = found += 1)
        classes[row] = renumbered[classes[row]]
    end
    return classes, found
end
