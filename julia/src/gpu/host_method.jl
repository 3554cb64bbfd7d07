# The `host` method: gather blocks into one buffer, copy it, factor on the CPU, and copy back.

"The buffer is the same on both sides: the transfers, the inputs, then the staged outputs."
@inline host_layout(arena::Arena, job::Job, members::Span{Int}) = (
    table=carve(arena, Transfer, length(returned_factors(job.options.operation)) * length(members)),
    inputs=carve(arena, UInt8, sum(block -> input_bytes(job, block), members)),
    outputs=remainder(arena))

input_bytes(job::Job, block::Int) = prod(size(job.inputs[block])) * element_bytes(job.options.dtype)

function host_method_bytes(job::Job, members::Span{Int})
    (; operation, dtype) = job.options
    outputs = sum(returned_factors(operation)) do factor
        entries =
            sum(block -> prod(factor_shape(operation, factor, size(job.inputs[block])...)), members)
        aligned(entries * element_bytes(factor_dtype(dtype, factor)))
    end
    return layout_bytes(arena -> host_layout(arena, job, members)) + outputs
end

"A job for the CPU on the `members`, whose inputs lie end to end from `start` on."
function host_job(job::Job, members::Span{Int}, start::Ptr{UInt8}, allocations::Allocations)
    inputs = allocate(allocations, View, length(members))
    for (i, block) in enumerate(members)
        inputs[i] =
            column_major(start, size(job.inputs[block])..., element_bytes(job.options.dtype))
        start += input_bytes(job, block)
    end
    return Job(Options(job.options; driver=AUTO), inputs, allocations)
end

function factor_on_host!(caller::Caller, queue::Queue, job::Job, members::Span{Int},
    workspace::DevicePointer, tuning::Tuning)
    with_allocations() do allocations
        buffer = allocate(allocations, UInt8, host_method_bytes(job, members))
        (; table, inputs, outputs) = host_layout(Arena(buffer.data), job, members)
        copy = host_job(job, members, inputs.data, allocations)
        results = Span{UInt8}(outputs, stage_outputs!(copy, outputs))
        to_device = Int(workspace) - Int(buffer.data)

        for (i, block) in enumerate(members)
            table[i] = Transfer(job.inputs[block], shifted(copy.inputs[i], to_device), LEFT)
        end
        run_and_wait(queue) do
            transfer(queue, slice(table, 1:length(members)), workspace)
            download(queue, inputs, inputs.data + to_device)
        end

        factor_on_cpu!(caller, copy, tuning)
        foreach(i -> job.status[members[i]] = copy.status[i], eachindex(members))
        foreach(i -> job.asymmetries[members[i]] = copy.asymmetries[i], eachindex(copy.asymmetries))

        for (position, factor) in enumerate(returned_factors(job.options.operation)),
            i in eachindex(members)

            table[(position-1)*length(members)+i] = Transfer(
                shifted(copy.outputs[factor][i], to_device), job.outputs[factor][members[i]],
                factor)
        end
        run_and_wait(queue) do
            upload(queue, outputs + to_device, results)
            transfer(queue, table, workspace)
        end
    end
    return nothing
end
