# From the caller's raw numbers to tensors that are known to stay inside their arrays.

"Operands are the bits of a word. NumPy allows as many."
const MOST_OPERANDS = 64

"A set of operands."
const Members = UInt64

member(operand::Int) = Members(1) << (operand - 1)

"Reads a table from its start."
struct Reader
    words::Table
    used::Span{Int}
end

Reader(job::Job, name::Symbol) = Reader(option(job, name), repeated(job.allocations, 0, 1))

is_done(reader::Reader) = reader.used[1] == length(reader.words)

function take!(reader::Reader, count::Int)
    first = reader.used[1]
    require(0 <= count <= length(reader.words) - first, "the network is cut short")
    reader.used[1] += count
    return slice(reader.words, first+1:first+count)
end

function take_count!(reader::Reader)
    count = take!(reader, 1)[1]
    require(0 <= count < typemax(Label), "a count in the network is out of range")
    return count
end

"A count, and so many rows of this `width`."
take_rows!(reader::Reader, width::Int=1) = take!(reader, take_count!(reader) * width)

struct Network
    legs::Span{Leg}             # by index
    holders::Span{Members}      # by index
    output::Span{Int}           # the index on each axis of the result
    operands::Span{Tensor}      # the buffer of each has its number
    subscripts::Span{Table}
    blocks::Span{Table}         # as given
    nonzeros::Span{Table}       # as given, or `UNLISTED`
end

const UNLISTED = Table(C_NULL, -1)

is_listed(nonzeros::Table) = nonzeros.length >= 0

operand_count(network::Network) = length(network.operands)

all_members(network::Network) = typemax(Members) >> (MOST_OPERANDS - operand_count(network))

"Whether the contraction of these `members` still has this `index`."
is_open(network::Network, members::Members, index::Int) =
    network.holders[index] & members != 0 &&
    (network.holders[index] & ~members != 0 || index in network.output)

function Network(memory::Allocations, job::Job)
    count, arrays = job.inputs[1].count, views(job.inputs[1])
    require(1 <= count <= MOST_OPERANDS, "the number of operands is out of range")
    legs, reader = read_legs(memory, job), Reader(job, :subscripts)
    subscripts = tabulate(_ -> read_indices(memory, reader, length(legs)), memory, Table, count + 1)
    holders, rows = repeated(memory, Members(0), length(legs)), Reader(job, :blocks)
    blocks, operands = allocate(memory, Table, count), allocate(memory, Tensor, count)
    for operand in 1:count
        foreach(index -> holders[index] |= member(operand), subscripts[operand])
        blocks[operand] = take_rows!(rows, 1 + length(subscripts[operand]))
        operands[operand] = given_tensor(memory, legs, subscripts[operand], blocks[operand],
            operand, arrays[operand].rows)
    end
    nonzeros, listed = repeated(memory, UNLISTED, count), Reader(job, :nonzeros)
    while !is_done(listed)
        operand = take_count!(listed) + 1
        require(operand <= count, "a constant is no operand")
        nonzeros[operand] = take_rows!(listed, 3)
    end
    return Network(legs, holders, subscripts[end], operands, subscripts, blocks, nonzeros)
end

function read_legs(memory::Allocations, job::Job)
    reader, legs = Reader(job, :sizes), Growing{Leg}(memory)
    while !is_done(reader)
        sizes = take_rows!(reader)
        require(all(size -> 0 <= size < MOST_ENTRIES, sizes), "a size is out of range")
        add!(legs, Leg(length(legs) + 1, sizes))
    end
    return contents(legs)
end

function read_indices(memory::Allocations, reader::Reader, count::Int)
    given = take_rows!(reader)
    require(all(index -> 0 <= index < count, given), "a subscript has no sizes")
    return tabulate(axis -> given[axis] + 1, memory, Int, length(given))
end

"""
The tensor whose `rows` each have an offset and a label per axis, in an array of this `size`. Axes
with one index become one, their diagonal.
"""
function given_tensor(memory::Allocations, legs::Span{Leg}, indices::Span{Int}, rows::Table,
    buffer::Int, size::Int)
    rank = length(indices)
    firsts = tabulate(axis -> something(findfirst(==(indices[axis]), indices)), memory, Int, rank)
    distinct = positions_where(axis -> firsts[axis] == axis, memory, rank)
    offset(row) = rows[(row-1)*(rank+1)+1]
    label(row, axis) = rows[(row-1)*(rank+1)+1+axis] + 1
    side(row, axis) = legs[indices[axis]].sizes[label(row, axis)]
    diagonal = positions_where(memory, length(rows) ÷ (rank + 1)) do row
        require(all(axis -> label(row, axis) in 1:length(legs[indices[axis]].sizes), 1:rank),
            "a label has no size")
        entries = prod(axis -> Float64(side(row, axis)), 1:rank; init=1.0)
        require(0 <= offset(row) <= size - entries, "a block leaves its array")
        all(axis -> label(row, axis) == label(row, firsts[axis]), 1:rank)
    end
    pattern = Pattern(tabulate(i -> legs[indices[distinct[i]]], memory, Leg, length(distinct)),
        Labels(memory, length(distinct), length(diagonal)))
    tensor, strides = plain_tensor(memory, pattern, buffer), allocate(memory, Int, rank)
    for (block, row) in enumerate(diagonal)
        fill!(strides, 0)
        tensor.windows[block, 0], stride = offset(row), 1
        for axis in rank:-1:1
            strides[firsts[axis]] += stride
            stride *= side(row, axis)
        end
        for (axis, given) in enumerate(distinct)
            pattern.labels[block, axis] = label(row, given)
            set_stride!(tensor, block, axis, strides[given])
        end
    end
    return tensor
end

"""
Call `f(row, position, value)` for each listed nonzero of an `operand`, with the row of its block as
that was given, and the number of the block's entries before it.
"""
function each_nonzero(f::F, network::Network, operand::Int) where {F}
    rows, listed = network.blocks[operand], network.nonzeros[operand]
    indices, count = network.subscripts[operand], length(listed) ÷ 3
    for start in 0:length(indices)+1:length(rows)-1
        row = slice(rows, start+1:start+1+length(indices))
        entries = prod(axis -> network.legs[indices[axis]].sizes[row[1+axis]+1],
            1:length(indices); init=1)
        next = first_listed_from(listed, row[1])
        while next <= count && row[1] <= listed[3next-2] < row[1] + entries
            parts = reinterpret(Float64, listed[3next-1]), reinterpret(Float64, listed[3next])
            f(row, listed[3next-2] - row[1], ComplexF64(parts...))
            next += 1
        end
    end
end

"The number of the first nonzero at this `position` or beyond."
function first_listed_from(listed::Table, position::Int)
    low, high = 1, length(listed) ÷ 3 + 1
    while low < high
        middle = (low + high) ÷ 2
        listed[3middle-2] < position ? (low = middle + 1) : (high = middle)
    end
    return low
end
