# The way of an operation that has no code for a GPU: its inputs are gathered into one buffer and
# fetched, its plan for the CPU runs on them, and its outputs go back the same way.

const MUST_USE_HOST = "compute on the host; make this call outside of the graph"

"""
The `job` for the CPU, on dense blocks whose addresses are still open. Only the tables of the job's
results that lie on the host are shared with it.
"""
function job_on_host(job::Job)
    (; description, settings, allocations), count = job, block_count(job)
    (; dtype, driver, threads, gives_nan, is_stack, groups) = settings
    driver == DEVICE && fail(UNKNOWN_DRIVER)
    is_matrix(slot) = length(slot.sides) <= 2
    require(!description.truncates && !description.is_tabled &&
        all(is_matrix, description.inputs) && all(is_matrix, description.outputs),
        "this operation stays on the host")
    inputs, outputs = map((description.inputs, description.outputs)) do slots
        operands = new_operands(allocations, slots, count)
        for (slot, operand) in zip(slots, operands)
            set_shapes!(operand, slot, dtype, job.inputs, Table())
        end
        operands
    end
    return Job(description, Settings(dtype, CPU, 0, driver, threads, gives_nan, is_stack, groups),
        job.options, inputs, Results(outputs, job.results.status, Table(), Span{Float64}()),
        allocations)
end

"Lay the blocks of the `operands` end to end from `start` on, and return the bytes that they span."
function lay_out!(operands::Span{Operand}, start::Ptr{UInt8})
    offset = 0
    for operand in operands
        for (block, view) in enumerate(views(operand))
            set_start!(operand[block], start + offset)
            offset += view.rows * view.row_stride
        end
        offset = aligned(offset)
    end
    return offset
end

dense_bytes(operands::Span{Operand}) = lay_out!(operands, Ptr{UInt8}(0))

"""
Queue the copies between the caller's `operands` and the `workspace`, in which their blocks lie as
those of `dense` do in the `buffer` on the host. A copy that `gathers` goes into the workspace.
"""
@noinline function transfer_operands(queue::Queue, job::Job, slots::Vector{Slot},
    operands::Span{Operand}, dense::Span{Operand}, buffer::Span{UInt8}, workspace::DevicePointer,
    gathers::Bool)
    for (slot, operand, copy) in zip(slots, operands, dense)
        origin, is_real = origin_of(views(operand)), slot.element == REAL
        here, there = (origin, buffer.data, origin, origin), (origin, workspace, origin, origin)
        transfers = allocate(job.allocations, Transfer, operand.count)
        for block in eachindex(transfers)
            given = Placed(views(operand)[block], here, 1)
            staged = Placed(views(copy)[block], here, 2)
            transfers[block] =
                gathers ? Transfer(given, staged, is_real) : Transfer(staged, given, is_real)
        end
        # A kernel is compiled for one dtype, and serves its real counterpart too.
        dtype = is_real ? queue.dtype : slot_dtype(slot, queue.dtype)
        transfer(Queue(queue.gpu, queue.caller, dtype, queue.is_captured), transfers, there)
    end
end

"The same caller without the bits of these services, for a job whose outputs are ours."
without((; serve, context, services, stream)::Caller, dropped::Int) =
    Caller(serve, context, services & ~dropped, 0, stream)

function run_on_gpu(operation::Operation, caller::Caller, job::Job, _)
    queue, host, (; description) = Queue(caller, job), job_on_host(job), job
    refuse_capture(queue, MUST_USE_HOST)
    provide_outputs!(caller, job)
    input_bytes, output_bytes = dense_bytes(host.inputs), dense_bytes(host.results.outputs)
    workspace = require_on_device(queue, max(input_bytes, output_bytes))
    with_staging(queue.gpu, input_bytes + output_bytes, job.allocations) do staging
        inputs = Span{UInt8}(staging.data, input_bytes)
        outputs = Span{UInt8}(staging.data + input_bytes, output_bytes)
        lay_out!(host.inputs, inputs.data)
        lay_out!(host.results.outputs, outputs.data)
        run_and_wait(queue) do
            transfer_operands(queue, job, description.inputs, job.inputs, host.inputs, inputs,
                workspace, true)
            download(queue, inputs, workspace)
        end
        planned = Ptr{Cvoid}(plan_on_cpu(operation, host))
        run_on_cpu(operation, without(caller, bits(PROVIDE_OUTPUTS)), host, planned)
        will_raise(job) || run_and_wait(queue) do
            upload(queue, workspace, outputs)
            transfer_operands(queue, job, description.outputs, job.results.outputs,
                host.results.outputs, outputs, workspace, false)
        end
    end
end

function summarize_on_gpu(operation::Operation, job::Job, _)
    host = job_on_host(job)
    planned = Ptr{Cvoid}(plan_on_cpu(operation, host))
    return summary_with_trip(summarize_on_cpu(operation, host, planned), host)
end

"The `summary` of the job on the `host`, with what its way there and back takes, in one row."
@noinline function summary_with_trip(summary::Summary, host::Job)
    (; inputs, allocations), outputs, blocks = host, host.results.outputs, views(host.inputs[1])
    placement = map!(!isempty, allocate(allocations, Int, length(blocks)), blocks)
    longest(axis) = maximum(block -> size(block)[axis], blocks; init=0)
    row = PlanRow(as_name("host"), sum(placement), longest(1), longest(2))
    # A table is there twice if the ring has no room for it.
    tables = 2length(blocks) * (length(inputs) + length(outputs)) * sizeof(Transfer)
    buffers = 2 * (dense_bytes(inputs) + dense_bytes(outputs))
    return Summary(summary.workspace_bytes + job_bytes(host) + tables + buffers, summary.flops,
        fill!(allocate(allocations, PlanRow, min(row.blocks, 1)), row), Table(), placement)
end
