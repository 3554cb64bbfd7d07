# The SVD into staging, and one launch for all products. polar.cu is the other side.

const POLAR_PROGRAM = Program(joinpath(@__DIR__, "polar.cu"))

"U, Vh, S, W and P."
const Item = NTuple{5,View}

table_bytes(job::Job) = aligned(block_count(job) * sizeof(Item))

function run_on_gpu(polar::PolarDecomposition, caller::Caller, job::Job)
    (; family, form), items = polar.svd, allocate(job.allocations, Item, block_count(job))
    pipeline, staged = Pipeline(family, caller, job), staged_batch(Options(form, job), job)
    provide_outputs!(caller, job)
    queue, (; left, values, right), outputs = pipeline.queue, staged.outputs, job.results.outputs
    table = require_on_device(queue, table_bytes(job) + staging_bytes(staged))
    stage_outputs!(staged, table + table_bytes(job))
    factor_on_gpu!(pipeline, staged)
    (will_raise(job) || isempty(items)) && return
    for block in eachindex(items)
        items[block] = (as_left(polar, left[block], right[block])..., values[block],
            as_left(polar, views(outputs[1])[block], views(outputs[2])[block])...)
    end
    entries = maximum(item -> max(item[4].rows, item[5].rows) * item[5].cols, items)
    run_and_wait(queue) do
        upload(queue, table, items)
        launch(queue, POLAR_PROGRAM, "polar_factors", by_entries(length(items), entries), table)
    end
    fill_failed_on_gpu!(queue, job)
end

summarize_on_gpu(polar::PolarDecomposition, job::Job) = extended(summarize_on_gpu(polar.svd, job),
    2table_bytes(job) + block_count(job) * STAGED_BYTES_PER_BLOCK +
    staging_bytes(staged_batch(Options(polar.svd.form, job), job)), product_flops(polar, job))
