# The `host` method: gather blocks into one buffer, copy it, factor on the CPU, and copy back.

input_bytes(batch::Batch, block::Int) =
    prod(size(batch.inputs[block])) * element_bytes(batch.options.dtype)

inputs_bytes(batch::Batch, members::Span{Int}) = sum(block -> input_bytes(batch, block), members)

"The buffer is the same on both sides: the inputs, and then the staged outputs."
function host_method_bytes(batch::Batch, members::Span{Int})
    outputs = sum(FACTOR_ROLES) do factor
        has_factor(batch.options.form, factor) || return 0
        entries = sum(block -> prod(factor_shape(batch, factor, block)), members)
        aligned(entries * element_bytes(factor_dtype(batch.options.dtype, factor)))
    end
    return aligned(inputs_bytes(batch, members)) + outputs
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

"""
Queue the way of the `members` to the host, and return them as a batch in the `staging`. Later work
on the stream may use the `workspace`.
"""
function send_to_host(queue::Queue, batch::Batch, members::Span{Int}, staging::Staging,
    workspace::DevicePointer, allocations::Allocations)
    copy = host_batch(batch, members, staging.data, allocations)
    from = origin_of(batch.inputs)
    here, there = (from, staging.data, from, from), (from, workspace, from, from)
    gathers = map!(allocate(allocations, Transfer, length(members)), eachindex(members)) do i
        Transfer(Placed(batch.inputs[members[i]], here, 1), Placed(copy.inputs[i], here, 2), false)
    end
    transfer(queue, gathers, there)
    fetch_into(queue, staging, Span{UInt8}(staging.data, inputs_bytes(batch, members)), workspace)
    return copy
end

"Factor that `copy` once it has arrived, and queue the way of its factors back."
function factor_on_host!((; family, queue)::Pipeline, batch::Batch, members::Span{Int}, copy::Batch,
    staging::Staging, workspace::DevicePointer)
    start = staging.data + aligned(inputs_bytes(batch, members))
    results, schedule = Span{UInt8}(start, stage_outputs!(copy, start)), plan_batch(family, copy)
    wait_until_filled(queue.gpu, staging)
    factor_on_cpu!(family, queue.caller, copy, schedule)
    foreach(i -> batch.status[members[i]] = copy.status[i], eachindex(members))
    foreach(i -> batch.asymmetries[members[i]] = copy.asymmetries[i], eachindex(copy.asymmetries))

    scatters, count = allocate(copy.allocations, Transfer, 3length(members)), 0
    here = (start, Base.tail(origins_of(batch))...)
    for factor in FACTOR_ROLES, (i, view) in enumerate(copy.outputs[factor])
        target = Placed(batch.outputs[factor][members[i]], here, origin_number(factor))
        scatters[count+=1] = Transfer(Placed(view, here, 1), target, factor == VALUES)
    end
    upload(queue, workspace, results)
    transfer(queue, slice(scatters, 1:count), (workspace, Base.tail(here)...))
end
