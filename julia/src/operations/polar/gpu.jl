# The SVD into staging, and one launch for all products. polar.cu is the other side.

const POLAR_PROGRAM = Program(joinpath(@__DIR__, "polar.cu"))

"U, Vh, S, W and P."
const Item = NTuple{5,Placed}

function run_on_gpu(polar::PolarDecomposition, caller::Caller, job::Job, _)
    (; family, form), items = polar.svd, allocate(job.allocations, Item, block_count(job))
    pipeline, staged = Pipeline(family, caller, job), staged_batch(Options(form, job), job)
    provide_outputs!(caller, job)
    queue, (; left, values, right) = pipeline.queue, staged.outputs
    first, second = views(job.results.outputs[1]), views(job.results.outputs[2])
    staging = require_on_device(queue, staging_bytes(staged))
    stage_outputs!(staged, staging)
    # Then the NaN of a failed block spreads through the products.
    is_deferred = factor_on_gpu!(pipeline, staged, job.settings.gives_nan != 0)
    (will_raise(job) || isempty(items)) && return
    origins = (staging, origin_of(first), origin_of(second), staging)
    for block in eachindex(items)
        matrices = (as_left(polar, left[block], right[block])..., values[block],
            as_left(polar, first[block], second[block])...)
        numbers = polar.is_left ? (1, 1, 1, 2, 3) : (1, 1, 1, 3, 2)
        items[block] = map((view, number) -> Placed(view, origins, number), matrices, numbers)
    end
    can_launch(queue, "polar_factors", polar_probe) ? launch_products(queue, items, origins) :
        products_by_host(queue, items, origins, job.results.status)
    is_deferred || wait_for(queue)
    fill_failed_on_gpu!(queue, job)
end

function launch_products(queue::Queue, items::Span{Item}, origins::Origins)
    entries = maximum(items) do (_, _, _, W, P)
        max(prod(size(W.relative)), prod(size(P.relative)))
    end
    with_table(queue, items) do table
        launch(queue, POLAR_PROGRAM, "polar_factors", by_entries(length(items), entries), table,
            origins)
    end
end

summarize_on_gpu(polar::PolarDecomposition, job::Job, planned) =
    extended(summarize_on_gpu(polar.svd, job, planned),
        block_count(job) * (2sizeof(Item) + STAGED_BYTES_PER_BLOCK) +
        staging_bytes(staged_batch(Options(polar.svd.form, job), job)), product_flops(polar, job))
