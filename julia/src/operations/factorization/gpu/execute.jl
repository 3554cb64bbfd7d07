# A batch on a GPU: rounds until every block has succeeded or has no method left. A block is
# unfinished while its status is NOT_CONVERGED.

function run_on_gpu((; family, form)::Factorization, caller::Caller, job::Job)
    pipeline = Pipeline(family, caller, job)
    provide_outputs!(caller, job)
    batch = Batch(Options(form, job), job, Factors(job))
    factor_on_gpu!(pipeline, batch)
    refuse_unhermitian!(batch, job)
    fill_failed_on_gpu!(pipeline.queue, job)
end

"Factor a batch whose outputs are set."
function factor_on_gpu!(pipeline::Pipeline, batch::Batch)
    each_round(pipeline, batch) do chosen
        for position in eachindex(pipeline.methods)
            position in chosen && !is_sound(pipeline, batch.options.form, position) && return false
        end
        run_round!(pipeline, batch, chosen)
        return true
    end
end

"""
Give each unfinished block its next method, and call `attempt(chosen)`, until none has one. That
returns false if it has found a method unsound, and so has tried nothing.
"""
function each_round(attempt::F, (; queue, methods)::Pipeline, batch::Batch) where {F}
    count, options = length(batch.inputs), batch.options
    chosen, tried = ntuple(_ -> allocate(batch.allocations, Int, count; zeroed=true), Val(2))
    for block in 1:count
        m, n = size(oriented_input(batch, block))
        entries = m * max(n, basis_size(options.form, m, n))
        entries > 0 && (batch.status[block] = NOT_CONVERGED)
        # The kernels count entries with 32 bits, as do most of the vendors' drivers.
        entries < 2^30 || fail(OUT_OF_MEMORY)
    end
    while true
        unsound = sum(i -> (verdict(queue, methods[i]) === false) << i, eachindex(methods))
        previous, method = (-1, -1, 0), 0
        for block in 1:count
            case = (size(oriented_input(batch, block))..., tried[block] | unsound)
            is_open = batch.status[block] == NOT_CONVERGED
            is_open && case != previous &&
                ((previous, method) = (case, next_method(methods, queue.gpu, options, case...)))
            chosen[block] = is_open ? method : 0
        end
        any(>(0), chosen) || return
        attempt(chosen) && foreach(block -> tried[block] |= 1 << chosen[block], 1:count)
    end
end

function fill_failed_on_gpu!(queue::Queue, job::Job)
    (; status, outputs), filled = job.results, 0
    job.settings.gives_nan != 0 && first_fault(status) != SUCCESS || return
    fills = allocate(job.allocations, Transfer, count(!=(SUCCESS), status) * length(outputs))
    for (slot, output) in zip(job.description.outputs, outputs), block in eachindex(status)
        status[block] == SUCCESS && continue
        fills[filled+=1] = Transfer(NO_VIEW, views(output)[block], slot.is_real; filler=NaN)
    end
    table = require_on_device(queue, bytecount(fills))
    run_and_wait(() -> transfer(queue, fills, table), queue)
end
