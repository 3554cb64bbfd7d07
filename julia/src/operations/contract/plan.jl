# From a job to its program, and to what the caller learns of it.

"The rows of labels that the result has, from 0, and their number."
function result_labels(memory::Allocations, job::Job, network::Network, root::Pattern)
    rank, reader = length(network.output), Reader(job, :result)
    if !is_done(reader)
        count = take_count!(reader)
        return take!(reader, count * rank), count
    end
    rank == 0 && return Table(), 1     # A number is zero if no blocks meet.
    axes = tabulate(i -> axis_of(root, network.output[i]), memory, Int, rank)
    require(all(>(0), axes), "the result has an index that no operand has")
    labels = allocate(memory, Int, rank * length(root))
    for (row, block) in enumerate(sorted_blocks(memory, root, axes)), i in 1:rank
        labels[(row-1)*rank+i] = root.labels[block, axes[i]] - 1
    end
    return labels, length(root)
end

"The job's widths, and a row with the offset and the labels for each block of the result."
function lay_out_result(memory::Allocations, job::Job, network::Network, root::Pattern)
    (labels, count), rank = result_labels(memory, job, network, root), length(network.output)
    rows, entries = allocate(memory, Int, (rank + 1) * count), 0.0
    for row in 0:count-1
        rows[row*(rank+1)+1], size = unsafe_trunc(Int, min(entries, MOST_ENTRIES)), 1.0
        for axis in 1:rank
            label, sizes = labels[row*rank+axis], network.legs[network.output[axis]].sizes
            require(0 <= label < length(sizes), "a label of the result has no size")
            rows[row*(rank+1)+1+axis], size = label, size * sizes[label+1]
        end
        entries += size
    end
    check_size(job, entries)
    widths = allocate(job.allocations, Int, 2 + length(labels))
    widths[1], widths[2] = unsafe_trunc(Int, entries), count
    copyto!(slice(widths, 3:length(widths)), labels)
    return widths, rows
end

"A plan makes thousands of short-lived tables. Most fit these bytes, which stay in the cache."
const NETWORK_BYTES, SLICE_BYTES = 3 << 20, 1 << 20

answer(::ResultBlocks, job::Job) = with_pool(NETWORK_BYTES) do memory
    network = Network(memory, job)
    first(lay_out_result(memory, job, network, contraction_tree(memory, job, network)[end].pattern))
end

"The program, and the job's widths."
write_program(job::Job) = with_pool(memory -> write_program(memory, job), NETWORK_BYTES)

@noinline function write_program(memory::Allocations, job::Job)
    network = Network(memory, job)
    tree = contraction_tree(memory, job, network)
    widths, rows = lay_out_result(memory, job, network, tree[end].pattern)
    chains = cut_into_chains(memory, network, tree, Limits(job))
    for chain in chains
        chain.root == length(tree) || check_size(job, tree[chain.root].entries)
    end
    writer, tensors = Writer(memory, job), allocate(memory, Tensor, length(tree))
    pool = allocate(memory, UInt8, SLICE_BYTES)
    foreach(i -> tensors[i] = without_zero_blocks(memory, network, i), 1:operand_count(network))
    for chain in chains
        target, entries = chain.root < length(tree) ?
            dense_tensor(memory, tree[chain.root].pattern, new_buffer!(writer, SHARED)) :
            (given_tensor(memory, network.legs, network.output, rows, writer.result, widths[1]),
            widths[1])
        reserve!(writer, target.buffer, entries)
        lower!(memory, writer, network, tree, chain, tensors, target, constant_members(job), pool)
        tensors[chain.root] = target
    end
    program = Program(writer)
    check_size(job, Float64(widths[1]) + room_for(program, SHARED) + room_for(program, KEPT) +
        scratch_entries(program))
    return program, widths
end

function constant_members(job::Job)
    operands = option(job, :constants)
    require(all(in(0:job.inputs[1].count-1), operands), "a constant is no operand")
    return job.settings.platform != CPU ? Members(0) :
        mapreduce(operand -> member(operand + 1), |, operands; init=Members(0))
end

"Have the result made, check it, and return it."
function provide_result!(caller::Caller, job::Job, widths::Span{Int})
    require(job.results.outputs[1].count == 1, "the result is one array")
    provide_outputs!(caller, job, widths)
    result = views(job.results.outputs[1])[1]
    require(result.rows == widths[1], "the result has another size than was planned")
    return result
end

"Where a run's buffers lie."
struct Places
    buffers::Span{Buffer}
    operands::Span{View}
    result::View
    shared::Ptr{UInt8}
    kept::Ptr{UInt8}
    element::Int
end

"A buffer as a vector. The scratch is that of this `task`."
function vector_of(places::Places, buffer::Int, task::Task, scratch::Ptr{UInt8})
    (; home, place, entries), element = places.buffers[buffer], places.element
    home == OPERAND && return places.operands[place]
    home == RESULT && return places.result
    home == SCRATCH && return View(scratch + (place - 1) * task.halves[1] * element,
        task.halves[place], 1, element, 0)
    start = home == KEPT ? places.kept : places.shared
    return View(start + place * element, entries, 1, element, 0)
end

const NO_TASK = Task(Span{Stage}(), (0, 0), 0.0)

"A matrix of a `Product`, in this `vector`."
@inline placed((; data, rows, cols, row_stride, col_stride)::View, vector::View) =
    View(vector.data + Int(data) * vector.row_stride, rows, cols, row_stride * vector.row_stride,
        col_stride * vector.row_stride)

"The plan's tables count as workspace, beside these `bytes`."
function summarized(job::Job, program::Program, widths::Span{Int}, bytes::Int)
    rows, tables = allocate(job.allocations, PlanRow, 2), repeated(job.allocations, bytes, 1)
    rows[1], rows[2] = PlanRow(as_name("moves"), 0, 0, 1), PlanRow(as_name("products"), 0, 0, 0)
    larger(row, count, m, n) =
        PlanRow(row.kernel, row.blocks + count, max(row.rows, m), max(row.cols, n))
    each_stage(program) do (; moves, products)
        for move in moves
            rows[1] = larger(rows[1], 1, move.entries, 1)
            tables[1] += sizeof(move) + move.count * sizeof(Axis)
        end
        foreach(product -> rows[2] = larger(rows[2], 1, size(product.C)...), products)
        tables[1] += bytecount(products) + sizeof(Stage) + sizeof(Task) + 6ALIGNMENT
    end
    flops = program.multiplications * (is_complex(job.settings.dtype) ? 8 : 2)
    buffers =
        (room_for(program, SHARED) + room_for(program, KEPT)) * element_bytes(job.settings.dtype)
    return Summary(tables[1] + buffers + bytecount(widths), flops, rows, widths)
end
