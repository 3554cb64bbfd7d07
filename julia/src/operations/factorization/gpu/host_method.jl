# The `host` method: gather blocks into one buffer, copy it, factor on the CPU, and copy back.

"The buffer is the same on both sides: the transfers, the inputs, then the staged outputs."
@inline host_layout(arena::Arena, batch::Batch, members::Span{Int}) = (
    table=carve(arena, Transfer, 3length(members)),
    inputs=carve(arena, UInt8, sum(block -> input_bytes(batch, block), members)),
    outputs=remainder(arena))

input_bytes(batch::Batch, block::Int) =
    prod(size(batch.inputs[block])) * element_bytes(batch.options.dtype)

function host_method_bytes(batch::Batch, members::Span{Int})
    outputs = sum(instances(Factor)) do factor
        has_factor(batch.options.form, factor) || return 0
        entries = sum(block -> prod(factor_shape(batch, factor, block)), members)
        aligned(entries * element_bytes(factor_dtype(batch.options.dtype, factor)))
    end
    return layout_bytes(arena -> host_layout(arena, batch, members)) + outputs
end

"A batch for the CPU of the `members`, whose inputs lie end to end from `start` on."
function host_batch(batch::Batch, members::Span{Int}, start::Ptr{UInt8}, memory::Allocations)
    (; form, dtype, threads, fix_gauge, triangle) = batch.options
    views = allocate(memory, View, length(members))
    for (i, block) in enumerate(members)
        views[i] = column_major(start, size(batch.inputs[block])..., element_bytes(dtype))
        start += input_bytes(batch, block)
    end
    return Batch(Options(form, dtype, AUTO, threads, fix_gauge, triangle, false), views, memory)
end

function factor_on_host!((; family, queue)::Pipeline, batch::Batch, members::Span{Int},
    workspace::DevicePointer, allocations::Allocations)
    buffer = allocate(allocations, UInt8, host_method_bytes(batch, members))
    (; table, inputs, outputs) = host_layout(Arena(buffer.data), batch, members)
    copy = host_batch(batch, members, inputs.data, allocations)
    results = Span{UInt8}(outputs, stage_outputs!(copy, outputs))
    to_device = Int(workspace) - Int(buffer.data)

    for (i, block) in enumerate(members)
        table[i] = Transfer(batch.inputs[block], shifted(copy.inputs[i], to_device), false)
    end
    run_and_wait(queue) do
        transfer(queue, slice(table, 1:length(members)), workspace)
        download(queue, inputs, inputs.data + to_device)
    end

    factor_on_cpu!(family, queue.caller, copy, plan_batch(family, copy))
    foreach(i -> batch.status[members[i]] = copy.status[i], eachindex(members))
    foreach(i -> batch.asymmetries[members[i]] = copy.asymmetries[i], eachindex(copy.asymmetries))

    count = 0
    for factor in instances(Factor), (i, view) in enumerate(copy.outputs[factor])
        table[count+=1] =
            Transfer(shifted(view, to_device), batch.outputs[factor][members[i]], factor == VALUES)
    end
    copies = slice(table, 1:count)
    run_and_wait(queue) do
        upload(queue, outputs + to_device, results)
        transfer(queue, copies, workspace)
    end
end
