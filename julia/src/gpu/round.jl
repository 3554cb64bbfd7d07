# One round: one table goes up, every group runs, the status words come down, and the host waits.

"Let each block that has a method try it, and set its status."
function run_round!(caller::Caller, queue::Queue, job::Job, methods::Span{GpuMethod},
    tuning::Tuning)
    with_handles(queue.gpu, queue.stream, any(is_vendors, methods)) do handles
        budget = GROUP_BYTES
        while !run_within!(caller, queue, handles, job, methods, budget, tuning)
            budget ÷= 4
        end
    end
end

"Return false if the workspace cannot be had, but smaller groups would need less."
function run_within!(caller::Caller, queue::Queue, handles::SolverHandles, job::Job,
    methods::Span{GpuMethod}, budget::Int, tuning::Tuning)
    return with_allocations() do allocations
        round = on_gpu(() -> plan_round(queue.gpu, handles, job, methods, budget, allocations),
            queue.gpu)
        workspace = allocate_on_device(caller, round.device_bytes)::DevicePointer
        if workspace == C_NULL
            any(group -> !is_own(group.method) && length(group.members) > 1, round.groups) &&
                return false
            fail(OUT_OF_MEMORY; detail=round.device_bytes)
        end
        tables = round_layout(Arena(workspace), job, length(round.order))
        run_on_device!(caller, queue, handles, job, round, tables, allocations)
        for group in round.groups
            group.method == ON_HOST &&
                factor_on_host!(caller, queue, job, slice(round.order, group.members), tables.rest,
                    tuning)
        end
        free_on_device(caller, workspace)
        return true
    end
end

"What `run_on_device!` allocates on the host."
tables_bytes(round::Round) = allocation_bytes(Item, length(round.order)) +
    allocation_bytes(Status, length(round.order)) + allocation_bytes(Bool, length(round.groups)) +
    allocation_bytes(Asymmetry, length(round.order)) +
    allocation_bytes(UInt8, round.host_work_bytes)

function run_on_device!(caller::Caller, queue::Queue, handles::SolverHandles, job::Job,
    round::Round, tables, allocations::Allocations)
    groups = slice(round.groups, 1:count(group -> group.method != ON_HOST, round.groups))
    isempty(groups) && return
    order = slice(round.order, 1:last(groups[end].members))
    items, status =
        allocate(allocations, Item, length(order)), allocate(allocations, Status, length(order))
    has_run = allocate(allocations, Bool, length(groups))
    host_work = allocate(allocations, UInt8, round.host_work_bytes)
    foreach(i -> items[i] = Item(job, order[i]), eachindex(order))

    run_and_wait(queue) do
        upload(queue, tables.items.data, items)
        for (index, group) in enumerate(groups)
            start = first(group.members)
            batch = Batch(pointer(tables.items, start), pointer(tables.status, start),
                pointer(tables.asymmetries, start), family(job.options.operation),
                job.options.fix_gauge, Int(job.options.triangle))
            is_own(group.method) &&
                launch_own(queue, job.options, group, batch, slice(items, group.members))
            has_run[index] = is_own(group.method) ||
                launch_vendors(queue, handles, job.options, group, batch, tables.rest, host_work)
            check_interrupt(caller)
        end
        download(queue, status, tables.status.data)
    end

    for (index, group) in enumerate(groups), i in group.members
        job.status[order[i]] = has_run[index] ? status[i] : NOT_CONVERGED
    end
    # Asymmetries matter only if one is positive, or if a block that is still to come may have one.
    is_settled = first_fault(job.status) == SUCCESS && all(own -> own.defect == 0, job.asymmetries)
    isempty(job.asymmetries) || is_settled ||
        fetch_asymmetries!(queue, job, order, tables.asymmetries.data, allocations)
    return
end

function fetch_asymmetries!(queue::Queue, job::Job, order::Span{Int}, remote::Ptr, allocations)
    asymmetries = allocate(allocations, Asymmetry, length(order))
    run_and_wait(() -> download(queue, asymmetries, remote), queue)
    for (i, block) in enumerate(order)
        # A block that no driver took may not have been measured. It comes again.
        job.status[block] == NOT_CONVERGED || (job.asymmetries[block] = asymmetries[i])
        job.status[block] == NOT_HERMITIAN && (job.status[block] = SUCCESS)
    end
end
