# One round: every group runs, the status words come down, and the host waits. One on our kernels
# alone may instead be *deferred*: the device gives NaN to what has failed, and nobody waits.

"Let each block try its `chosen` method, if it has one, and set its status."
function run_round!(pipeline::Pipeline, batch::Batch, chosen::Span{Int}, defers::Bool)
    defers || refuse_capture(pipeline.queue, MUST_WAIT)
    with_handles(pipeline, chosen) do handles
        budget = GROUP_BYTES
        while !run_within!(pipeline, handles, batch, chosen, defers, budget)
            budget ÷= 4
        end
    end
end

@inline with_handles(f::F, (; queue, methods)::Pipeline, chosen::Span{Int}) where {F} =
    any(position -> position > 0 && methods[position].maker == VENDOR, chosen) ?
    borrow_handles(f, queue.gpu, queue.caller.stream) : f(NO_HANDLES)

"Return false if the workspace cannot be had, but smaller groups would need less."
function run_within!(pipeline::Pipeline, handles::SolverHandles, batch::Batch, chosen::Span{Int},
    defers::Bool, budget::Int)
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
        (; form, fix_gauge, triangle), origins = batch.options, origins_of(batch)
        items = round_items(pipeline, batch, round, origins, allocations)
        with_table(queue, items) do table
            all = DeviceBatch(table, tables.status.data, tables.asymmetries.data, origins,
                form.is_hermitian, form.by_magnitude, fix_gauge, triangle)
            running = RunningRound(round, items, all, tables.rest, allocations)
            defers ? run_deferred!(pipeline, batch, running) :
                run_and_judge!(pipeline, handles, batch, running)
        end
        ask(queue.caller, FREE, workspace)
        return true
    end
end

"An item for each block that stays on the device. Those come first in the round's order."
function round_items((; methods, groups)::Pipeline, batch::Batch, round::Round, origins::Origins,
    allocations::Allocations)
    items, count = allocate(allocations, Item, length(round.order)), 0
    for group in round.groups
        maker, offset = methods[group.method].maker, 0
        maker == THE_HOST || for block in slice(round.order, group.members)
            items[count+=1] = Item(batch, block, origins, entry(groups, block, 1), offset)
            maker == BLOCKED && (offset += blocked_bytes(batch, block))
        end
    end
    return slice(items, 1:count)
end

struct RunningRound
    round::Round
    items::Span{Item}
    all::DeviceBatch
    workspace::DevicePointer  # of one group after another
    allocations::Allocations
end

function launch_our_groups((; family, queue, methods)::Pipeline, options::Options,
    (; round, items, all, workspace)::RunningRound)
    for (; method, members, rows, cols) in round.groups
        from_group = skipping(all, first(members) - 1)
        if methods[method].maker == OWN
            shared = maximum(i -> shared_bytes(options, size(items[i].A.relative)...), members)
            launch_our_kernel(family, queue, from_group, length(members), cols, shared)
        elseif methods[method].maker == BLOCKED
            launch_blocked(family, BlockedCall(queue, options.form, from_group, workspace,
                length(members), rows, cols))
        end
    end
end

function run_deferred!(pipeline::Pipeline, batch::Batch, running::RunningRound)
    launch_our_groups(pipeline, batch.options, running)
    # Each of our programs has this kernel, so it is loaded by now.
    launch(pipeline.queue, TILE_KERNELS, "fill_failed", Geometry(length(running.items), TEAM),
        running.all, Float64(NOISE_ULPS))
    fill!(batch.status, SUCCESS)
    return
end

"Our kernels are queued right behind the first blocks for the host, so that both work at once."
function run_ours_and_host!(pipeline::Pipeline, batch::Batch, running::RunningRound,
    staging::Staging)
    (; round, items, workspace), is_first = running, true
    for group in round.groups
        last(group.members) > length(items) || continue
        members, launches = slice(round.order, group.members), is_first
        with_allocations() do allocations
            copy = send_to_host(pipeline.queue, batch, members, staging, workspace, allocations)
            launches && launch_our_groups(pipeline, batch.options, running)
            factor_on_host!(pipeline, batch, members, copy, staging, workspace)
        end
        is_first = false
    end
    is_first && launch_our_groups(pipeline, batch.options, running)
    return
end

function run_and_judge!(pipeline::Pipeline, handles::SolverHandles, batch::Batch,
    running::RunningRound)
    (; family, queue, methods), (; round, all, workspace, allocations) = pipeline, running
    order = slice(round.order, eachindex(running.items))
    status = allocate(allocations, Status, length(order))
    is_refused = fill!(allocate(allocations, Bool, length(round.groups)), false)
    host_work = allocate(allocations, UInt8, round.host_work_bytes)

    with_staging(queue.gpu, round.staging_bytes, allocations) do staging
        run_and_wait(queue) do
            run_ours_and_host!(pipeline, batch, running, staging)
            for (index, group) in enumerate(round.groups)
                method, from_group = methods[group.method], skipping(all, first(group.members) - 1)
                method.maker == VENDOR || continue
                call = DriverCall(queue, handles, batch.options, method, group, from_group,
                    workspace, host_work)
                is_refused[index] = !(group.work.succeeded && launch_vendors(family, method, call))
                ask(queue.caller, CHECK_INTERRUPT)
            end
            download(queue, status, all.status)
        end
    end

    for (index, group) in enumerate(round.groups), i in group.members
        i <= length(order) || break
        batch.status[order[i]] = is_refused[index] ? NOT_CONVERGED : status[i]
    end
    # Asymmetries matter only if one is positive, or if a block that is still to come may have one.
    (isempty(batch.asymmetries) || isempty(order)) && return
    has_defect = any(asymmetry -> asymmetry.defect > 0, batch.asymmetries)
    (has_defect || first_fault(batch.status) != SUCCESS) &&
        fetch_asymmetries!(queue, batch, order, all.asymmetries, allocations)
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
