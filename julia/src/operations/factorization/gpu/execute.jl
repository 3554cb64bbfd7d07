# A batch on a GPU: rounds until every block has succeeded or has no method left. A block is
# unfinished while its status is NOT_CONVERGED.

function run_on_gpu((; family, form)::Factorization, caller::Caller, job::Job, _)
    pipeline = Pipeline(family, caller, job)
    provide_outputs!(caller, job)
    batch = Batch(Options(form, job), job, Factors(job))
    factor_on_gpu!(pipeline, batch, job.settings.gives_nan != 0)
    refuse_unhermitian!(batch, job)
    fill_failed_on_gpu!(pipeline.queue, job)
end

"""
Factor a batch whose outputs are set, and return whether that was deferred. Then all blocks count as
successes here, and those that fail get NaN for all their factors.
"""
function factor_on_gpu!(pipeline::Pipeline, batch::Batch, may_defer::Bool)
    defers, methods = fill!(allocate(batch.allocations, Bool, 1), may_defer), pipeline.methods
    each_round(pipeline, batch) do chosen
        form = batch.options.form
        for position in eachindex(methods)
            position in chosen && !can_serve(pipeline, form, position) && return false
        end
        defers[1] = defers[1] && all(i -> i == 0 || is_ours(methods[i]), chosen) &&
            can_defer(pipeline, form, maximum(chosen))
        run_round!(pipeline, batch, chosen, defers[1])
        return true
    end
    return defers[1]
end

"""
Give each unfinished block its next method, and call `attempt(chosen)`, until none has one. That
returns false if it has found a method unsound, and so has tried nothing.
"""
function each_round(attempt::F, pipeline::Pipeline, batch::Batch) where {F}
    (; queue, methods), count, options = pipeline, length(batch.inputs), batch.options
    chosen, tried = ntuple(_ -> allocate(batch.allocations, Int, count; zeroed=true), Val(2))
    for block in 1:count
        m, n = size(oriented_input(batch, block))
        entries = m * max(n, basis_size(options.form, m, n))
        entries > 0 && (batch.status[block] = NOT_CONVERGED)
        # The kernels count entries with 32 bits, as do most of the vendors' drivers.
        entries < 2^30 || fail(OUT_OF_MEMORY)
    end
    while true
        unsound = sum(i -> (verdict(queue, methods[i].name) === false) << i, eachindex(methods))
        previous, method = (-1, -1, 0), 0
        for block in 1:count
            case = (size(oriented_input(batch, block))..., tried[block] | unsound)
            is_open = batch.status[block] == NOT_CONVERGED
            is_open && case != previous &&
                ((previous, method) = (case, next_method(methods, queue, options, case...)))
            chosen[block] = is_open ? method : 0
        end
        any(>(0), chosen) || return
        all(iszero, tried) && place!(pipeline, batch, chosen, unsound)
        attempt(chosen) && foreach(block -> tried[block] |= 1 << chosen[block], 1:count)
    end
end

function fill_failed_on_gpu!(queue::Queue, job::Job)
    (; status, outputs), filled = job.results, 0
    job.settings.gives_nan != 0 && first_fault(status) != SUCCESS || return
    fills = allocate(job.allocations, Transfer, count(!=(SUCCESS), status) * length(outputs))
    origins = ntuple(i -> origin_of(views(outputs[min(i, length(outputs))])), Val(4))
    for (i, slot) in enumerate(job.description.outputs), block in eachindex(status)
        status[block] == SUCCESS && continue
        fills[filled+=1] = Transfer(Placed(NO_VIEW, origins, 1),
            Placed(views(outputs[i])[block], origins, i), slot.element == REAL)
    end
    transfer(queue, fills, origins)
    wait_for(queue)
end
