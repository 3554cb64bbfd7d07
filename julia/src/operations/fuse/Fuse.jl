"""
A block-sparse tensor as one matrix. Blocks that share a row or a column belong to one sector, and
each sector is a dense matrix. The answer says where everything lies in those, and has the moves.
"""
module Fuse

using ...Jobs: Allocations, Description, Job, Label, Labels, Option, Question, Span, Table,
    Tuples, INTEGERS, MOST_ENTRIES, TOO_LARGE, allocate, chosen, element_bytes, fail, option,
    repeated, require, slice, stable_sort!, tabulate, with_allocations
import ...Jobs: answer

# All count from 0, and blocks and sectors are in C order. `blocks` has for each block its offset,
# its labels and its sides. `rows` and `columns` share out the axes. If the matrix is `square`, rows
# and columns with the same labels are the same, and lie in the same order.
#
# The answer has, one after another:
#
#   - the numbers of sectors, of row tuples and of column tuples;
#   - for each sector, as they first appear among the blocks, its rows and columns;
#   - for each row tuple and then for each column tuple: its sector, its start and its labels,
#     sorted by those;
#   - for each block its move into the sectors, which lie back to back, as `copy` takes it.
struct Fusing <: Question
    description::Description
end

const FUSE = Fusing(Description(:fuse, "tensor[n] -> sectors[s]";
    options=[Option.((:blocks, :rows, :columns), INTEGERS)..., Option(:square, (false, true))]))

const OPERATIONS = (FUSE,)

struct Blocks
    words::Table
    rank::Int
end

Base.length(blocks::Blocks) = length(blocks.words) ÷ (1 + 2blocks.rank)
word(blocks::Blocks, block::Int, position::Int) = blocks.words[(block-1)*(1+2blocks.rank)+position]
offset_of(blocks::Blocks, block::Int) = word(blocks, block, 1)
label_of(blocks::Blocks, block::Int, axis::Int) = word(blocks, block, 2 + axis)
side_of(blocks::Blocks, block::Int, axis::Int) = word(blocks, block, 2 + blocks.rank + axis)

"The row tuples or the column tuples, and where each lies."
struct Lines
    tuples::Tuples
    sizes::Span{Int}
    sectors::Span{Int}
    starts::Span{Int}
end

"The tuples of each block on each of these lists of axes in turn."
function Lines(memory::Allocations, blocks::Blocks, lists::Tuple{Vararg{Table}})
    rank, each = length(lists[1]), length(lists)
    labels = Labels(memory, rank, each * length(blocks))
    block_of(row) = (row - 1) ÷ each + 1
    axes_of(row) = lists[(row-1)%each+1]
    for row in 1:labels.count, axis in 1:rank
        labels[row, axis] = label_of(blocks, block_of(row), axes_of(row)[axis])
    end
    tuples = Tuples(memory, labels, tabulate(identity, memory, Int, rank))
    sizes = tabulate(memory, Int, length(tuples)) do tuple
        row = tuples.leaders[tuple]
        prod(axis -> side_of(blocks, block_of(row), axis), axes_of(row); init=1)
    end
    return Lines(tuples, sizes, ntuple(_ -> allocate(memory, Int, length(tuples)), Val(2))...)
end

function answer(::Fusing, job::Job)
    row_axes, column_axes = option(job, :rows), option(job, :columns)
    blocks = Blocks(option(job, :blocks), length(row_axes) + length(column_axes))
    is_square = chosen(job, :square) == 1
    require(length(blocks.words) % (1 + 2blocks.rank) == 0 && length(blocks) < typemax(Label) ÷ 2 &&
        all(axis -> (axis in row_axes) != (axis in column_axes), 0:blocks.rank-1) &&
        (!is_square || length(row_axes) == length(column_axes)), "the axes do not fit the blocks")
    return with_allocations() do memory
        rows = is_square ? Lines(memory, blocks, (row_axes, column_axes)) :
            Lines(memory, blocks, (row_axes,))
        columns = is_square ? rows : Lines(memory, blocks, (column_axes,))
        lines = tabulate(memory, NTuple{2,Int}, length(blocks)) do block
            is_square ? (rows.tuples.numbers[2block-1], rows.tuples.numbers[2block]) :
                (rows.tuples.numbers[block], columns.tuples.numbers[block])
        end
        count = find_sectors!(memory, rows, columns, lines, is_square)
        written_out(memory, job, blocks, rows, columns, lines, count)
    end
end

"Give all rows and columns their sectors, by union and find, and return how many there are."
function find_sectors!(memory::Allocations, rows::Lines, columns::Lines, lines::Span{NTuple{2,Int}},
    is_square::Bool)
    before_columns = is_square ? 0 : length(rows.tuples)
    parents = tabulate(identity, memory, Int, before_columns + length(columns.tuples))
    for (row, column) in lines
        parents[root!(parents, before_columns + column)] = root!(parents, row)
    end
    sectors, count = repeated(memory, 0, length(parents)), 0
    for (row, _) in lines
        sectors[root!(parents, row)] == 0 && (sectors[root!(parents, row)] = count += 1)
    end
    map!(row -> sectors[root!(parents, row)], rows.sectors, 1:length(rows.tuples))
    map!(i -> sectors[root!(parents, before_columns + i)], columns.sectors,
        1:length(columns.tuples))
    return count
end

function root!(parents::Span{Int}, node::Int)
    while parents[node] != node
        node = parents[node] = parents[parents[node]]
    end
    return node
end

"Place the `lines` in their sectors, and write a row for each into `table`. Return the totals."
function place_lines!(memory::Allocations, table::Table, lines::Lines, sectors::Int)
    totals, (; labels, leaders) = repeated(memory, 0, sectors), lines.tuples
    function precedes(a, b)
        lines.sectors[a] == lines.sectors[b] || return lines.sectors[a] < lines.sectors[b]
        axis = findfirst(i -> labels[leaders[a], i] != labels[leaders[b], i], 1:labels.rank)
        return axis !== nothing && labels[leaders[a], axis] < labels[leaders[b], axis]
    end
    order, spare = ntuple(_ -> tabulate(identity, memory, Int, length(leaders)), Val(2))
    for (position, line) in enumerate(stable_sort!(order, spare, precedes))
        sector, before = lines.sectors[line], (position - 1) * (2 + labels.rank)
        lines.starts[line] = totals[sector]
        table[before+1], table[before+2] = sector - 1, totals[sector]
        foreach(axis -> table[before+2+axis] = labels[leaders[line], axis], 1:labels.rank)
        totals[sector] += lines.sizes[line]
    end
    return totals
end

function written_out(memory::Allocations, job::Job, blocks::Blocks, rows::Lines, columns::Lines,
    lines::Span{NTuple{2,Int}}, sectors::Int)
    words_for(x::Lines) = length(x.tuples) * (2 + x.tuples.labels.rank)
    move_words = 2 + 3blocks.rank
    ends = cumsum((3 + 2sectors, words_for(rows), words_for(columns), length(blocks) * move_words))
    table = allocate(job.allocations, Int, ends[4])
    table[1], table[2], table[3] = sectors, length(rows.tuples), length(columns.tuples)
    heights = place_lines!(memory, slice(table, ends[1]+1:ends[2]), rows, sectors)
    widths = place_lines!(memory, slice(table, ends[2]+1:ends[3]), columns, sectors)
    entries = sum(i -> Float64(heights[i]) * widths[i], 1:sectors; init=0.0)
    bytes = entries * element_bytes(job.settings.dtype)
    entries < MOST_ENTRIES || fail(TOO_LARGE; detail=unsafe_trunc(Int, min(bytes, 9e18)))
    offsets = repeated(memory, 0, sectors + 1)
    for sector in 1:sectors
        table[2+2sector], table[3+2sector] = heights[sector], widths[sector]
        offsets[sector+1] = offsets[sector] + heights[sector] * widths[sector]
    end
    for (block, (row, column)) in enumerate(lines)
        move = slice(table, ends[3]+(block-1)*move_words+1:ends[3]+block*move_words)
        sides, from, to = ntuple(i -> slice(move, 3+(i-1)*blocks.rank:2+i*blocks.rank), Val(3))
        width = widths[rows.sectors[row]]
        move[1] = offset_of(blocks, block)
        move[2] = offsets[rows.sectors[row]] + rows.starts[row] * width + columns.starts[column]
        map!(axis -> side_of(blocks, block, axis), sides, 0:blocks.rank-1)
        set_strides!(from, sides, 0:blocks.rank-1, 1)
        set_strides!(to, sides, option(job, :rows), width)
        set_strides!(to, sides, option(job, :columns), 1)
    end
    return table
end

"In C order over these `axes`."
function set_strides!(strides::Table, sides::Table, axes::AbstractVector{Int}, unit::Int)
    for i in length(axes):-1:1
        strides[axes[i]+1] = unit
        unit *= sides[axes[i]+1]
    end
end

end
