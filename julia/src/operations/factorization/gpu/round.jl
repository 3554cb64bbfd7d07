# One round: one table goes up, every group runs, the status words come down, and the host waits.

"Let each block try its `chosen` method, if it has one, and set its status."
function run_round!(pipeline::Pipeline, batch::Batch, chosen::Span{Int})
    with_handles(pipeline, chosen) do handles
        budget = GROUP_BYTES
        while !run_within!(pipeline, handles, batch, chosen, budget)
            budget ÷= 4
        end
    end
end

@inline with_handles(f::F, (; queue, methods)::Pipeline, chosen::Span{Int}) where {F} =
    any(position -> position > 0 && methods[position].maker == VENDOR, chosen) ?
    borrow_handles(f, queue.gpu, queue.caller.stream) : f(NO_HANDLES)

"Return false if the workspace cannot be had, but smaller groups would need less."
function run_within!(pipeline::Pipeline, handles::SolverHandles, batch::Batch, chosen::Span{Int},
    budget::Int)
    (; queue, methods) = pipeline
    return with_allocations() do allocations
        round = on_gpu(() -> plan_round(pipeline, handles, batch, chosen, budget, allocations),
            queue.gpu)
        workspace = DevicePointer(ask(queue.caller, ALLOCATE, round.device_bytes))
        if workspace == C_NULL
            can_shrink(group) = methods[group.method].maker != OWN && length(group.members) > 1
            return any(can_shrink, round.groups) ? false :
                fail(OUT_OF_MEMORY; detail=round.device_bytes)
        end
        tables = round_layout(Arena(workspace), batch, length(round.order))
        on_device = count(group -> methods[group.method].maker != THE_HOST, round.groups)
        on_device > 0 && run_on_device!(pipeline, handles, batch, round,
            slice(round.groups, 1:on_device), tables, allocations)
        for group in slice(round.groups, on_device+1:length(round.groups))
            members = slice(round.order, group.members)
            with_allocations(own -> factor_on_host!(pipeline, batch, members, tables.rest, own))
        end
        ask(queue.caller, FREE, workspace)
        return true
    end
end

function run_on_device!((; family, queue, methods)::Pipeline, handles::SolverHandles, batch::Batch,
    round::Round, groups::Span{GpuGroup}, tables, allocations::Allocations)
    options, order = batch.options, slice(round.order, 1:last(groups[end].members))
    items = map!(block -> Item(batch, block), allocate(allocations, Item, length(order)), order)
    status = allocate(allocations, Status, length(order))
    has_run = allocate(allocations, Bool, length(groups))
    host_work = allocate(allocations, UInt8, round.host_work_bytes)

    run_and_wait(queue) do
        upload(queue, tables.items.data, items)
        for (index, group) in enumerate(groups)
            start, method = first(group.members), methods[group.method]
            own = DeviceBatch(pointer(tables.items, start), pointer(tables.status, start),
                pointer(tables.asymmetries, start), options.form.is_hermitian,
                options.form.by_magnitude, options.fix_gauge, options.triangle)
            if method.maker == OWN
                shared = maximum(i -> shared_bytes(options, size(items[i].A)...), group.members)
                launch_own(family, queue, own, length(group.members), group.cols, shared)
            end
            call = DriverCall(queue, handles, options, method, group, own, tables.rest, host_work)
            has_run[index] =
                method.maker == OWN || group.work.succeeded && launch_vendors(family, method, call)
            ask(queue.caller, CHECK_INTERRUPT)
        end
        download(queue, status, tables.status.data)
    end

    for (index, group) in enumerate(groups), i in group.members
        batch.status[order[i]] = has_run[index] ? status[i] : NOT_CONVERGED
    end
    # Asymmetries matter only if one is positive, or if a block that is still to come may have one.
    isempty(batch.asymmetries) ||
        (first_fault(batch.status) == SUCCESS && all(own -> own.defect == 0, batch.asymmetries)) ||
        fetch_asymmetries!(queue, batch, order, tables.asymmetries.data, allocations)
    return
end

function fetch_asymmetries!(queue::Queue, batch::Batch, order::Span{Int}, remote::Ptr, allocations)
    asymmetries = allocate(allocations, Asymmetry, length(order))
    run_and_wait(() -> download(queue, asymmetries, remote), queue)
    for (i, block) in enumerate(order)
        # A block that no driver took may not have been measured. It comes again.
        batch.status[block] == NOT_CONVERGED || (batch.asymmetries[block] = asymmetries[i])
        batch.status[block] == NOT_HERMITIAN && (batch.status[block] = SUCCESS)
    end
end
