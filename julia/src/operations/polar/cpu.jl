# Two sweeps. The SVD leaves U and Vh in the leading parts of the outputs, so nothing is staged but
# the values. Then each block copies them out, and multiplies a strip of columns at a time.

const PRODUCT_KERNEL, STRIP_COLUMNS = Kernel("products"; can_share=true), 128

@inline function product_scratch(arena::Arena, ::Type{T}, m::Int, n::Int) where {T}
    k = min(m, n)
    return (U=carve(arena, T, m, k), V=carve(arena, T, n, k),
        strip=carve(arena, T, max(m, n), min(k, STRIP_COLUMNS)))
end

function plan_on_cpu(polar::PolarDecomposition, job::Job)
    shape(block) = sides_of(polar, views(job.inputs[1])[block])
    bytes = maximum(1:block_count(job); init=0) do block
        with_eltype(job.settings.dtype) do T
            layout_bytes(arena -> product_scratch(arena, T, shape(block)...))
        end
    end
    products = schedule_each(PRODUCT_KERNEL, job, bytes) do block
        m, n = shape(block)
        (m, n, 400 + Float64(m + n) * n * (2 + min(m, n) / 10))     # a call, copies and products
    end
    factoring = plan_batch(polar.svd.family, Batch(Options(polar.svd.form, job), job))
    return keep(job.allocations, (factoring, products))
end

schedules(planned::Ptr) = unsafe_load(Ptr{NTuple{2,Schedule}}(planned))

values_bytes(job::Job) =
    real_bytes(job.settings.dtype) * sum(A -> min(size(A)...), views(job.inputs[1]); init=0)

function summarize_on_cpu(polar::PolarDecomposition, job::Job, planned::Ptr)
    factoring, products = schedules(planned)
    svd = summarize_batch(polar.svd.family, Batch(Options(polar.svd.form, job), job), factoring)
    tables = block_count(job) * (STAGED_BYTES_PER_BLOCK + sizeof(Int) + 2sizeof(Group))
    return extended(svd, max(sweep_bytes(products) - sweep_bytes(factoring), 0) + tables +
        values_bytes(job), product_flops(polar, job))
end

struct FormingFactors
    outputs::Span{Operand}
    values::Span{View}
    status::Span{Status}
    is_left::Bool
end

function run_on_cpu(polar::PolarDecomposition, caller::Caller, job::Job, planned::Ptr)
    provide_outputs!(caller, job)
    (; family, form), (factoring, products) = polar.svd, schedules(planned)
    parts, dtype = Factors(job.allocations, form, block_count(job)), job.settings.dtype
    next = allocate(job.allocations, UInt8, values_bytes(job)).data
    for (block, A) in enumerate(views(job.inputs[1]))
        k, (left, right) = min(size(A)...), map(i -> views(job.results.outputs[i])[block], (1, 2))
        parts.left[block] = View(left.data, left.rows, k, left.row_stride, left.col_stride)
        parts.right[block] = View(right.data, k, right.cols, right.row_stride, right.col_stride)
        parts.values[block] = View(next, k, 1, real_bytes(dtype), 0)
        next += k * real_bytes(dtype)
    end
    with_allocations() do scratch   # which is freed before the products take theirs
        batch = Batch(Options(form, job), views(job.inputs[1]), parts, job.results.status, scratch)
        factor_on_cpu!(family, caller, batch, factoring)
    end
    will_raise(job) && return
    task = FormingFactors(job.results.outputs, parts.values, job.results.status, polar.is_left)
    sweep!(task, caller, products, dtype, new_scratch(products, job.allocations))
    fill_failed_on_cpu!(job)
end

function run_group!(task::FormingFactors, ::Type{T}, group::Group, _, scratch) where {T}
    block, (m, n) = group.members[1], (group.rows, group.cols)
    task.status[block] == SUCCESS || return
    W, P = as_left(task, views(task.outputs[1])[block], views(task.outputs[2])[block])
    min(m, n) == 0 && return fill_view!(T, P, 0.0)
    (; U, V, strip) = product_scratch(Arena(scratch), T, m, n)
    load_padded!(U, W, false)
    load_padded!(V, transpose(P), true)
    with_products(group.crew, max(m, n)) do product!
        store_product!(product!, W, U, V, strip, false)
        # As a Gram matrix, P is semidefinite up to the rounding of one product.
        root(j) = sqrt(unsafe_load(address(real(T), task.values[block], j)))
        foreach(j -> scale_column!(V, j, root(j)), 1:V.cols)
        store_product!(product!, P, V, V, strip, true)
    end
end

"`target = X Yᴴ`. If that `is_hermitian`, its lower triangle is computed and mirrored."
function store_product!(product!, target::View, X::Tile{T}, Y::Tile{T}, strip,
    is_hermitian::Bool) where {T}
    for first in 1:strip.cols:Y.rows
        top, count = is_hermitian ? first : 1, min(strip.cols, Y.rows - first + 1)
        part = leading(strip, X.rows - top + 1, count)
        product!(part, 'N', trailing(X, top, 1), 'C', trailing(Y, first, 1), false)
        for j in first:first+count-1, i in (is_hermitian ? j : 1):X.rows
            x = part[i-top+1, j-first+1]
            unsafe_store!(address(T, target, i, j), x)
            is_hermitian && unsafe_store!(address(T, target, j, i), i == j ? T(real(x)) : conj(x))
        end
    end
end
