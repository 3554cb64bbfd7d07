# What the public `plan` shows for a GPU. The rows and flops are those of the first round. The
# workspace, on the device and the host together, also covers the rounds that failures would cause.

function summarize_on_gpu((; family, form)::Factorization, job::Job, _)
    pipeline, count, allocations = Pipeline(family, NOBODY, job), block_count(job), job.allocations
    batch = Batch(Options(form, job), views(job.inputs[1]), allocations)
    placement = allocate(allocations, Int, count; zeroed=true)
    shown = fill!(allocate(allocations, Summary, 1),
        Summary(0, 0.0, Span{PlanRow}(), Table(), placement))
    each_round(pipeline, batch) do chosen
        round = with_handles(pipeline, chosen) do handles
            on_gpu(() -> plan_round(pipeline, handles, batch, chosen, GROUP_BYTES, allocations),
                pipeline.queue.gpu)
        end
        latest, earlier = summarize_round(pipeline, batch, round), shown[1]
        (; flops, rows) = isempty(earlier.rows) ? latest : earlier
        bytes = max(latest.workspace_bytes, earlier.workspace_bytes)
        shown[1] = Summary(bytes, flops, rows, Table(), placement)
        isempty(earlier.rows) || return true
        for (row, group) in enumerate(round.groups), block in slice(round.order, group.members)
            placement[block] = row
        end
        return true
    end
    # A table is there twice if the ring has no room for it. A block may need four transfers.
    tables = 2(sizeof(Item) + 4sizeof(Transfer))
    per_block = tables + 4sizeof(Int) + sizeof(GpuGroup) + 2sizeof(ShapeRun) + 2sizeof(Status)
    return extended(shown[1], count * per_block + 2asymmetry_bytes(batch))
end

function summarize_round((; family, methods)::Pipeline, batch::Batch, round::Round)
    rows, flops, on_host = allocate(batch.allocations, PlanRow, length(round.groups)), 0.0, 0
    for (index, group) in enumerate(round.groups)
        method, members = methods[group.method], slice(round.order, group.members)
        rows[index] = PlanRow(as_name(method.name), length(members), group.rows, group.cols)
        for block in members
            m, n = method.maker == VENDOR ? (group.rows, group.cols) :
                size(oriented_input(batch, block))
            flops += group_flops(family, batch.options, 1, m, n, rows[index].kernel)
        end
        method.maker == THE_HOST || continue
        copy = host_batch(batch, members, Ptr{UInt8}(0), batch.allocations)
        workspace = summarize_batch(family, copy, plan_batch(family, copy)).workspace_bytes
        tables = 2length(members) * STAGED_BYTES_PER_BLOCK
        on_host = max(on_host, host_method_bytes(batch, members) + workspace + tables)
    end
    return Summary(round.device_bytes + round.host_work_bytes + on_host, flops, rows, Table())
end
